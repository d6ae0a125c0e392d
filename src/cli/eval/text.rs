//! Renders an evaluation's report as text for the terminal.

use console::style;

use crate::cli::terminal::{one_line, percent, table};
use crate::eval::{Comparison, MessageCount, Proportion, Report, Tuning};
use crate::json;
use crate::routing::Mode;

/// As many as fit on a screen with the rest of the report. `--json` lists all of them.
const AGENTS_SHOWN: usize = 15;
const GROUPS_SHOWN: usize = 30;
const GROUP_COLUMNS: usize = 40;
const MESSAGES_SHOWN: usize = 5;
const SAMPLE_COLUMNS: usize = 84;
const MESSAGE_COLUMNS: usize = 400;

pub(super) fn score_name(mode: Mode) -> &'static str {
    match mode {
        Mode::Choice => "end-to-end accuracy",
        Mode::Threshold => "F1",
    }
}

pub(super) fn report(report: &Report) -> String {
    let mode = json::name(&report.mode);
    let cases = report.cases;
    let plural = if cases == 1 { "" } else { "s" };
    let count = report.agents.len();
    let agents_title = if count > AGENTS_SHOWN {
        "Lowest-scoring agents (--json lists all)"
    } else {
        "Agents"
    };
    let notes = report.notes.iter();
    let notes = notes.map(|note| format!("  {}\n", one_line(note, MESSAGE_COLUMNS)));
    let group_by = one_line(
        report.group_by.as_deref().unwrap_or_default(),
        GROUP_COLUMNS,
    );
    let sections = [
        (
            &*format!("{cases} case{plural}, {count} agents, {mode} mode"),
            metrics(report),
        ),
        (
            &*format!("By {group_by}, lowest score first"),
            groups(report),
        ),
        ("Models", models(report)),
        (agents_title, agents(report)),
        ("Most confused (expected -> selected)", confusions(report)),
        (
            "Cases without a decision, which count as wrong",
            messages(&report.failures),
        ),
        ("Warnings", messages(&report.warnings)),
        ("Notes", notes.collect()),
        (
            "Tuning",
            report.tuning.as_ref().map(tuning).unwrap_or_default(),
        ),
    ];
    let filled = sections.iter().filter(|(_, body)| !body.is_empty());
    let sections = filled.map(|(title, body)| format!("{}\n{body}", style(title).bold()));
    sections.collect::<Vec<_>>().join("\n")
}

fn metrics(report: &Report) -> String {
    let counted = |name: &str, share: Proportion| {
        let detail = format!("{} of {}", share.count, share.of);
        (share.of > 0).then(|| vec![name.to_owned(), percent(share.share), detail])
    };
    let plain = |name: &str, value: String| Some(vec![name.to_owned(), value]);
    let if_any = |name, share: Proportion| counted(name, share).filter(|_| share.count > 0);
    let threshold_mode = report.mode == Mode::Threshold;
    let retrieval = |name, value| plain(name, percent(value)).filter(|_| threshold_mode);
    let input = report.usage.input_tokens;
    let output = report.usage.output_tokens;
    let rows = [
        counted("Top-1 accuracy", report.measures.top1),
        counted("  on turns that switch agent", report.switches.top1),
        counted("  on turns that stay", report.stays.top1),
        counted("End-to-end accuracy", report.measures.end_to_end),
        counted("  on turns that switch agent", report.switches.end_to_end),
        counted("  on turns that stay", report.stays.end_to_end),
        counted("Out of scope, rejected", report.measures.turned_away),
        if_any("In scope, rejected", report.measures.wrongly_turned_away),
        retrieval("Precision", report.measures.retrieval.precision),
        retrieval("Recall", report.measures.retrieval.recall),
        retrieval("F1", report.measures.retrieval.f1),
        report
            .calibration_error
            .and_then(|error| plain("Calibration error", format!("{error:.3}"))),
        if_any("No decision", report.undecided),
        report.latency_ms.as_ref().map(|ms| {
            let tail = format!("p95 {:.1} ms, p99 {:.1} ms", ms.p95, ms.p99);
            vec!["Median latency".into(), format!("{:.1} ms", ms.p50), tail]
        }),
        (input + output > 0).then(|| {
            let parts = format!("{input} in, {output} out");
            vec!["Tokens".into(), (input + output).to_string(), parts]
        }),
    ];
    table("  ", "lrl", &Vec::from_iter(rows.into_iter().flatten()))
}

fn table_with_header(header: &[&str], rows: impl Iterator<Item = Vec<String>>) -> String {
    let columns = header.len();
    let header = header.iter().map(ToString::to_string).collect();
    let rows: Vec<_> = std::iter::once(header).chain(rows).collect();
    table("  ", &format!("l{}", "r".repeat(columns - 1)), &rows)
}

fn groups(report: &Report) -> String {
    if report.groups.is_empty() {
        return String::new();
    }
    let mut groups: Vec<_> = report.groups.iter().collect();
    groups.sort_by(|a, b| {
        a.measures
            .score(report.mode)
            .total_cmp(&b.measures.score(report.mode))
    });
    let rows = groups.iter().take(GROUPS_SHOWN).map(|group| {
        let measures = &group.measures;
        vec![
            one_line(
                group.value.as_deref().unwrap_or("(no value)"),
                GROUP_COLUMNS,
            ),
            group.cases.to_string(),
            percent(measures.top1.share),
            percent(measures.end_to_end.share),
            percent(measures.wrongly_turned_away.share),
            percent(measures.retrieval.f1),
        ]
    });
    let table = table_with_header(
        &[
            "",
            "cases",
            "top-1",
            "end to end",
            "in scope, rejected",
            "F1",
        ],
        rows,
    );
    table + &omitted(groups.len(), GROUPS_SHOWN, "more")
}

fn models(report: &Report) -> String {
    let rows = report.models.iter().map(|model| {
        vec![
            one_line(&model.name, SAMPLE_COLUMNS),
            percent(model.answered.share),
            percent(model.right.share),
            model.failures.to_string(),
        ]
    });
    table_with_header(&["", "answered", "correct", "failures"], rows)
}

fn agents(report: &Report) -> String {
    let mut agents: Vec<_> = report.agents.iter().collect();
    let f1 = |f1: Option<f64>| f1.unwrap_or(f64::INFINITY);
    agents.sort_by(|a, b| f1(a.retrieval.f1).total_cmp(&f1(b.retrieval.f1)));
    let rows = agents.into_iter().take(AGENTS_SHOWN).map(|agent| {
        vec![
            agent.name.clone(),
            agent.expected.to_string(),
            agent.selected.to_string(),
            percent(agent.retrieval.precision),
            percent(agent.retrieval.recall),
            percent(agent.retrieval.f1),
        ]
    });
    table_with_header(
        &["", "expected", "selected", "precision", "recall", "F1"],
        rows,
    )
}

fn confusions(report: &Report) -> String {
    let mut text = String::new();
    for confusion in &report.confusions {
        let [expected, selected] = [&confusion.expected, &confusion.selected]
            .map(|name| name.as_deref().unwrap_or("(no agent)"));
        text += &format!("  {expected} -> {selected}: {}\n", confusion.count);
        for sample in &confusion.samples {
            let input = one_line(&sample.input, SAMPLE_COLUMNS);
            text += &format!("      line {}: {input}\n", sample.line);
        }
    }
    text
}

fn messages(messages: &[MessageCount]) -> String {
    let shown = messages.iter().take(MESSAGES_SHOWN).map(|entry| {
        let message = one_line(&entry.message, MESSAGE_COLUMNS);
        format!(
            "  {}, first at line {}: {message}\n",
            entry.count, entry.line
        )
    });
    String::from_iter(shown) + &omitted(messages.len(), MESSAGES_SHOWN, "other messages")
}

fn omitted(all: usize, shown: usize, what: &str) -> String {
    match all.saturating_sub(shown) {
        0 => String::new(),
        count => format!("  and {count} {what} (--json lists all)\n"),
    }
}

fn comparison(measures: &Comparison) -> String {
    let changes = measures.before.changes_to(&measures.after);
    let known = changes.iter().filter(|it| it.before.or(it.after).is_some());
    let rows = known.map(|it| {
        let points = it
            .before
            .zip(it.after)
            .map(|(from, to)| (to - from) * 100.0);
        vec![
            it.title.to_owned(),
            percent(it.before),
            percent(it.after),
            points.map_or("-".into(), |points| format!("{points:+.1}")),
            if it.is_worse() { "worse" } else { "" }.to_owned(),
        ]
    });
    table_with_header(&["", "current", "tuned", "points", ""], rows)
}

fn tuning(tuning: &Tuning) -> String {
    let name = score_name(tuning.mode);
    let held_out = format!("Tuned {name} on held-out cases");
    let mut rows = vec![vec![held_out, percent(tuning.held_out)]];
    if tuning.after_with_agent_thresholds.is_some() {
        rows.push(vec![
            format!("Tuned {name} without the agents' own thresholds"),
            percent(tuning.after),
        ]);
    }
    rows.extend(tuning.cascade.as_ref().map(|cascade| {
        vec![
            format!(
                "At accept_above = {}, the first model answers",
                cascade.accept_above
            ),
            percent(cascade.answered.share),
            format!("{} of them correct", percent(cascade.right.share)),
        ]
    }));
    if tuning.failures > 0 {
        rows.push(vec![
            "Cases on which a model failed".into(),
            tuning.failures.to_string(),
        ]);
    }
    let (measures, details) = (comparison(&tuning.measures), table("  ", "lrl", &rows));
    format!("{measures}\n{details}\n{}", tuning.toml)
}
