//! `decision-router eval`, which evaluates and tunes routing on labelled cases.

mod text;

use std::fs::File;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use clap::Args;
use serde_json::json;

use super::settings::{SettingFlags, to_fields};
use super::terminal::progress_bar;
use super::{Failure, print, print_json};
use crate::config::{Config, Overrides, RoutingFlags};
use crate::eval::{AGENTS, CASES, EvalError, EvalOptions, Evaluation, Report, TextFile, Tuning};
use crate::json::{self, FieldError, Fields, nearest};

pub(super) const EXAMPLES: &str = "\
Examples:
  decision-router eval --agents agents.json --cases cases.jsonl
  decision-router eval --agents agents.json --cases cases.jsonl --llm openai/gpt-6-luna
  decision-router eval --agents agents.yaml --cases cases.csv --tune
  decision-router eval --agents agents.json --cases cases.csv --group-by language
  decision-router eval --config router.toml --cases cases.csv --min-score 0.9

A case is {\"input\": \"I was charged twice\", \"expected\": [\"billing\"]}, or a CSV row under the
header input,expected. An empty `expected` means that no agent should be selected.";

#[derive(Args)]
pub(super) struct EvalArgs {
    /// The agents, as JSON, JSON Lines, YAML or CSV (see `agents import --help`); they need no url [default: the config file's]
    #[arg(long, value_name = "FILE")]
    agents: Option<PathBuf>,
    /// The labelled cases, as JSON, JSON Lines, YAML or CSV; - is standard input
    #[arg(long, value_name = "FILE")]
    cases: PathBuf,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
    /// Also score the cases by their value in this field or column
    #[arg(long, value_name = "FIELD")]
    group_by: Option<String>,
    /// Write each case with its result to this file, as JSON Lines
    #[arg(long, value_name = "FILE", value_parser = parse_json_path)]
    save_results: Option<PathBuf>,
    /// Propose settings, and measure their gain on held-out cases. Asks the models several times per case
    #[arg(long)]
    tune: bool,
    /// Write the agents with their tuned thresholds to this file, as JSON for `agents import`
    #[arg(long, value_name = "FILE", requires = "tune", value_parser = parse_json_path)]
    save_agents: Option<PathBuf>,
    /// Exit with 1 below this score, such as 0.9 or 90%: end-to-end accuracy, or F1 in threshold mode
    #[arg(long, value_name = "SCORE", value_parser = parse_score)]
    min_score: Option<f64>,
    /// How many cases are decided at once [default: one per core; 8 with a remote model]
    #[arg(long, value_name = "N")]
    concurrency: Option<NonZeroUsize>,
    #[command(
        flatten,
        next_help_heading = "Settings (each overrides the config file)"
    )]
    shared: RoutingFlags,
    #[command(flatten)]
    settings: SettingFlags,
}

fn parse_score(text: &str) -> Result<f64, &'static str> {
    let score = match text.strip_suffix('%') {
        Some(percent) => format!("{}e-2", percent.trim()).parse(),
        None => text.parse(),
    };
    let score = score.ok().filter(|score| (0.0..=1.0).contains(score));
    score.ok_or("must be from 0 to 1, such as 0.9, or a percentage, such as 90%")
}

/// Refuses a name that promises another format, which may be the user's own spreadsheet.
fn parse_json_path(path: &str) -> Result<PathBuf, &'static str> {
    let extension = path.rsplit('.').next().unwrap_or_default().to_lowercase();
    if path == "-" || matches!(&*extension, "csv" | "tsv" | "xlsx" | "yaml" | "yml") {
        return Err("this writes a file of JSON or JSON Lines; end its name in .json or .jsonl");
    }
    Ok(path.into())
}

impl From<EvalError> for Failure {
    fn from(error: EvalError) -> Self {
        match error {
            EvalError::Start(_) | EvalError::NoProbabilities | EvalError::Write(..) => {
                Self::failed(error)
            }
            _ => Self::usage(error),
        }
    }
}

pub(super) async fn run(args: EvalArgs) -> Result<(), Failure> {
    let open = |path, kind| TextFile::open(path, kind).map_err(Failure::usage);
    let agents = args.agents.as_deref().map(|path| open(path, &AGENTS));
    let progress = progress_bar(0, "decisions");
    let options = EvalOptions {
        config: load_config(&args)?,
        router: args.settings.router.clone(),
        agents: agents.transpose()?,
        cases: open(&args.cases, &CASES)?,
        concurrency: args.concurrency.map(usize::from),
        group_by: args.group_by.clone(),
        tune: args.tune,
        example_progress: progress_bar(0, "agents' examples"),
        progress: progress.clone(),
    };
    if let Some(path) = &args.save_results {
        check_results_file(path, &args)?;
    }
    let evaluation = Evaluation::prepare(options).await?;
    let report = evaluation.run(args.save_results.as_deref()).await;
    progress.finish_and_clear();
    let report = report?;
    if args.json {
        print_json(&report)?;
    } else {
        print(&text::report(&report))?;
    }
    if let (Some(path), Some(tuning)) = (&args.save_agents, &report.tuning) {
        save_agents(path, args.agents.as_deref(), &evaluation, tuning)?;
    }
    check_score(&report, args.min_score)
}

/// Loads the configuration. The named router's settings override `routing`, and the flags override
/// both.
fn load_config(args: &EvalArgs) -> Result<Config, Failure> {
    let mut overrides = Overrides {
        routing: args.shared.clone(),
        decides_locally: true,
        ..Overrides::default()
    };
    let mut flags = to_fields(&json!({
        "activation_threshold": overrides.routing.activation_threshold.take(),
        "min_probability": overrides.routing.min_probability.take(),
        "fallback_agent": overrides.routing.fallback_agent.take(),
    }));
    // This command starts no server, so it is safe to run without a key.
    overrides.access.allow_anonymous = true;
    let mut config = Config::load(&overrides).map_err(Failure::usage)?;
    let base = match &args.settings.router {
        None => &config.routing,
        Some(name) => config.routers.get(name).ok_or_else(|| {
            let near = nearest(name, config.routers.keys().map(String::as_str));
            let hint = near.map_or(String::new(), |near| format!("; did you mean {near}?"));
            Failure::usage(format!("the config file has no [routers.{name}]{hint}"))
        })?,
    };
    flags.extend(to_fields(&args.settings));
    flags.shift_remove("router");
    let flags = json::raw(&flags);
    let settings = Fields::read(&flags, |flags| base.read_overrides(flags, &config.limits));
    let flag_error = |it: &FieldError| format!("--{} {}", it.field.replace('_', "-"), it.message);
    config.routing = settings.map_err(|invalid| {
        Failure::usage(Vec::from_iter(invalid.errors().iter().map(flag_error)).join("; "))
    })?;
    Ok(config)
}

/// Finds a mistake before any model is asked, since that may take long and cost money.
fn check_results_file(path: &Path, args: &EvalArgs) -> Result<(), Failure> {
    let config = args.shared.config.as_deref().map(Path::new);
    let inputs = [Some(&*args.cases), args.agents.as_deref(), config];
    if inputs.iter().flatten().any(|it| is_same_file(it, path)) {
        return Err(Failure::usage(
            "--save-results would overwrite a file that eval reads; name another file",
        ));
    }
    let opened = File::options().append(true).create(true).open(path);
    opened.map_err(|error| EvalError::Write(path.to_owned(), error))?;
    Ok(())
}

fn is_same_file(one: &Path, other: &Path) -> bool {
    matches!((one.canonicalize(), other.canonicalize()), (Ok(one), Ok(other)) if one == other)
}

fn save_agents(
    path: &Path,
    source: Option<&Path>,
    evaluation: &Evaluation,
    tuning: &Tuning,
) -> Result<(), Failure> {
    // The saved file contains no secrets, so it must not overwrite a source file that has some.
    let mut secrets = evaluation.agents.specs().flat_map(|it| it.secret_fields());
    if source.is_some_and(|source| is_same_file(source, path)) && secrets.next().is_some() {
        let message = "--save-agents leaves header values and client secrets out; name another file than the one given to --agents";
        return Err(Failure::usage(message));
    }
    let agents = evaluation.agents.specs().map(|spec| {
        let mut changes = json!({});
        if spec.url.is_empty() {
            changes["url"] = json!(null);
        }
        if let Some(threshold) = tuning.agent_thresholds.get(&spec.name) {
            changes["activation_threshold"] = json!(threshold);
        }
        json::merge_patch(&json::raw(&spec.redacted()), &json::raw(&changes))
    });
    // Pretty-printing does not reach inside raw values, so each agent stays on one line.
    let text = serde_json::to_string_pretty(&Vec::from_iter(agents)).map_err(Failure::failed)?;
    std::fs::write(path, text + "\n")
        .map_err(|error| EvalError::Write(path.to_owned(), error).into())
}

/// Fails if no case was decided, or if the score is below `--min-score`.
fn check_score(report: &Report, min_score: Option<f64>) -> Result<(), Failure> {
    let (name, score) = (text::score_name(report.mode), report.score);
    let problem = match (report.failures.first(), min_score) {
        (Some(first), _) if report.undecided.count == report.cases => {
            format!("no case was decided: {}", first.message)
        }
        (_, Some(min)) if score < min => format!("{name} is {score:.4}, below --min-score {min}"),
        _ => return Ok(()),
    };
    Err(Failure::failed(problem))
}
