//! `decision-router feedback`, which works with the labels of a running router.

use std::collections::BTreeMap;

use clap::{Args, Subcommand, ValueEnum};
use reqwest::Method;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::client::{Client, Connection, Needs};
use super::{Failure, note, print};
use crate::json;

pub(super) const EXAMPLES: &str = "\
Examples:
  decision-router feedback export > cases.jsonl
  decision-router feedback export --source model --router support > traffic.jsonl

Then try another model or description on them:
  decision-router agents export > agents.json
  decision-router eval --agents agents.json --cases cases.jsonl";

#[derive(Args)]
pub(super) struct FeedbackArgs {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Subcommand)]
enum Action {
    /// Print one router's labels as cases for `eval`, one on each line
    #[command(after_help = EXAMPLES)]
    Export {
        /// Only the labels from this source [default: both]
        #[arg(long)]
        source: Option<Source>,
        /// The labels of [routers.NAME], instead of the default router's
        #[arg(long, value_name = "NAME")]
        router: Option<String>,
    },
}

#[derive(Clone, Copy, ValueEnum)]
enum Source {
    /// Given through POST /feedback or the console
    Feedback,
    /// Learned from a model's answers
    Model,
}

#[derive(Deserialize)]
struct LabelPage {
    labels: Vec<Label>,
    next_cursor: Option<String>,
}

/// A label as the server lists it. It serialises as a case for `eval`.
#[derive(Deserialize, Serialize)]
struct Label {
    input: Box<RawValue>,
    expected: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    history: Option<Box<RawValue>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    agents: Option<Vec<String>>,
    source: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    key_tags: Option<Vec<String>>,
    #[serde(skip_serializing)]
    router: Option<String>,
    #[serde(default, skip_serializing)]
    orphaned: bool,
}

pub(super) async fn run(args: FeedbackArgs) -> Result<(), Failure> {
    let client = Client::new(&args.connection, Needs::Admin)?;
    let Action::Export { source, router } = args.action;
    let source = match source {
        Some(Source::Feedback) => "feedback",
        Some(Source::Model) => "model",
        None => "",
    };
    // Nothing is printed until every page has arrived, so that a failure leaves no partial file.
    let (mut lines, mut exported) = (String::new(), 0);
    let mut left_out = BTreeMap::<String, usize>::new();
    let mut next = Some(String::new());
    while let Some(cursor) = next {
        let path = format!("/feedback?limit=1000&source={source}&cursor={cursor}");
        let page: LabelPage = client.ask(Method::GET, &path, None).await?;
        for label in page.labels {
            if let Some(reason) = reason_to_leave_out(&label, router.as_deref()) {
                *left_out.entry(reason).or_default() += 1;
            } else {
                lines.extend([json::raw(&label).get(), "\n"]);
                exported += 1;
            }
        }
        next = page.next_cursor;
    }
    print(&super::terminal::sanitize(&lines))?;
    let plural = if exported == 1 { "" } else { "s" };
    note(&format!("Exported {exported} case{plural}."));
    for (reason, count) in left_out {
        note(&format!("Left out {count} {reason}."));
    }
    Ok(())
}

fn reason_to_leave_out(label: &Label, router: Option<&str>) -> Option<String> {
    match label.router.as_deref() {
        own if own == router => label
            .orphaned
            .then(|| "whose agents no longer exist".into()),
        Some(other) => Some(format!("of another router; use --router {other:?}")),
        None => Some("of the default router; omit --router".into()),
    }
}
