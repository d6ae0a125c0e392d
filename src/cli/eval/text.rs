//! Renders an evaluation's report as text for the terminal.

use console::style;

use crate::cli::terminal::{align, counted, one_line, percent};
use crate::eval::{
    Comparison, Group, Latency, MessageCount, PrecisionRecall, Proportion, Report, Tuning,
};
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
    let mut sections = Vec::new();
    let mut add = |title: &str, body: String| {
        if !body.is_empty() {
            sections.push(format!("{}\n{body}", style(title).bold()));
        }
    };
    let (cases, count) = (counted(report.cases, "case"), report.agents.len());
    let title = format!("{cases}, {count} agents, {} mode", json::name(&report.mode));
    add(&title, metrics(report));
    if let Some(field) = &report.group_by {
        let field = one_line(field, GROUP_COLUMNS);
        add(&format!("By {field}, lowest score first"), groups(report));
    }
    add("Models", models(report));
    if count > AGENTS_SHOWN {
        add("Lowest-scoring agents (--json lists all)", agents(report));
    } else {
        add("Agents", agents(report));
    }
    add("Most confused (expected -> selected)", confusions(report));
    let failures = messages(&report.failures);
    add("Cases without a decision, which count as wrong", failures);
    add("Warnings", messages(&report.warnings));
    let note = |note: &String| format!("  {}\n", one_line(note, MESSAGE_COLUMNS));
    add("Notes", report.notes.iter().map(note).collect());
    add("Tuning", report.tuning.iter().map(tuning).collect());
    sections.join("\n")
}

fn metrics(report: &Report) -> String {
    let row = |title: &str, Proportion { share, count, of }| match of {
        0 => String::new(),
        _ => format!("{title}\t{}\t{count} of {of}\n", percent(share)),
    };
    let measures = &report.measures;
    let mut text = row("Top-1 accuracy", measures.top1);
    text += &row("  on turns that switch agent", report.switches.top1);
    text += &row("  on turns that stay", report.stays.top1);
    text += &row("End-to-end accuracy", measures.end_to_end);
    text += &row("  on turns that switch agent", report.switches.end_to_end);
    text += &row("  on turns that stay", report.stays.end_to_end);
    text += &row("Out of scope, rejected", measures.turned_away);
    if measures.wrongly_turned_away.count > 0 {
        text += &row("In scope, rejected", measures.wrongly_turned_away);
    }
    if report.mode == Mode::Threshold {
        let [precision, recall, f1] = percentages(&measures.retrieval);
        text += &format!("Precision\t{precision}\nRecall\t{recall}\nF1\t{f1}\n");
    }
    if let Some(error) = report.calibration_error {
        text += &format!("Calibration error\t{error:.3}\n");
    }
    if report.undecided.count > 0 {
        text += &row("No decision", report.undecided);
    }
    if let Some(Latency { p50, p95, p99 }) = report.latency_ms {
        text += &format!("Median latency\t{p50:.1} ms\tp95 {p95:.1} ms, p99 {p99:.1} ms\n");
    }
    let (input, output) = (report.usage.input_tokens, report.usage.output_tokens);
    if input + output > 0 {
        text += &format!("Tokens\t{}\t{input} in, {output} out\n", input + output);
    }
    align("  ", "lrl", &text)
}

fn percentages(retrieval: &PrecisionRecall) -> [String; 3] {
    [retrieval.precision, retrieval.recall, retrieval.f1].map(percent)
}

fn groups(report: &Report) -> String {
    let mut groups = Vec::from_iter(&report.groups);
    let score = |group: &Group| group.measures.score(report.mode);
    groups.sort_by(|a, b| score(a).total_cmp(&score(b)));
    let mut text = String::from("\tcases\ttop-1\tend to end\tin scope, rejected\tF1\n");
    for group in groups.iter().take(GROUPS_SHOWN) {
        let value = group.value.as_deref().unwrap_or("(no value)");
        let (value, all) = (one_line(value, GROUP_COLUMNS), &group.measures);
        let shares = [all.top1, all.end_to_end, all.wrongly_turned_away];
        let shares = shares.map(|it| percent(it.share)).join("\t");
        let f1 = percent(all.retrieval.f1);
        text += &format!("{value}\t{}\t{shares}\t{f1}\n", group.cases);
    }
    align("  ", "lrrrrr", &text) + &omitted(groups.len(), GROUPS_SHOWN, "more")
}

fn models(report: &Report) -> String {
    let mut text = String::from("\tanswered\tcorrect\tfailures\n");
    for model in &report.models {
        let name = one_line(&model.name, SAMPLE_COLUMNS);
        let (answered, correct) = (percent(model.answered.share), percent(model.right.share));
        text += &format!("{name}\t{answered}\t{correct}\t{}\n", model.failures);
    }
    align("  ", "lrrr", &text)
}

fn agents(report: &Report) -> String {
    let mut agents = Vec::from_iter(&report.agents);
    let f1 = |f1: Option<f64>| f1.unwrap_or(f64::INFINITY);
    agents.sort_by(|a, b| f1(a.retrieval.f1).total_cmp(&f1(b.retrieval.f1)));
    let mut text = String::from("\texpected\tselected\tprecision\trecall\tF1\n");
    for agent in agents.into_iter().take(AGENTS_SHOWN) {
        let (name, expected, selected) = (&agent.name, agent.expected, agent.selected);
        let shares = percentages(&agent.retrieval).join("\t");
        text += &format!("{name}\t{expected}\t{selected}\t{shares}\n");
    }
    align("  ", "lrrrrr", &text)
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
        let (count, line) = (entry.count, entry.line);
        format!("  {count}, first at line {line}: {message}\n")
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
    let mut text = String::from("\tcurrent\ttuned\tpoints\n");
    for change in measures.before.changes_to(&measures.after) {
        let points = match (change.before, change.after) {
            (Some(from), Some(to)) => format!("{:+.1}", (to - from) * 100.0),
            (None, None) => continue,
            _ => "-".into(),
        };
        let (before, after) = (percent(change.before), percent(change.after));
        let mark = if change.is_worse() { "worse" } else { "" };
        text += &format!("{}\t{before}\t{after}\t{points}\t{mark}\n", change.title);
    }
    align("  ", "lrrrr", &text)
}

fn tuning(tuning: &Tuning) -> String {
    let name = score_name(tuning.mode);
    let (held_out, after) = (percent(tuning.held_out), percent(tuning.after));
    let mut text = format!("Tuned {name} on held-out cases\t{held_out}\n");
    if tuning.after_with_agent_thresholds.is_some() {
        text += &format!("Tuned {name} without the agents' own thresholds\t{after}\n");
    }
    if let Some(cascade) = &tuning.cascade {
        text += &format!(
            "At accept_above = {}, the first model answers\t{}\t{} of them correct\n",
            cascade.accept_above,
            percent(cascade.answered.share),
            percent(cascade.right.share),
        );
    }
    if tuning.failures > 0 {
        text += &format!("Cases on which a model failed\t{}\n", tuning.failures);
    }
    let (measures, details) = (comparison(&tuning.measures), align("  ", "lrl", &text));
    format!("{measures}\n{details}\n{}", tuning.toml)
}
