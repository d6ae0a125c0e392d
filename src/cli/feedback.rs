//! `decision-router feedback`, which works with the labels of a running router.

use std::collections::BTreeMap;

use clap::{Args, Subcommand};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::client::{Client, Connection, Needs, encoded};
use super::terminal::{counted, sanitize};
use super::{Failure, note, print};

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
        /// Only the labels that were given as feedback, or learned from a model [default: both]
        #[arg(long, value_parser = ["feedback", "model"])]
        source: Option<String>,
        /// The labels of [routers.NAME], instead of the default router's
        #[arg(long, value_name = "NAME")]
        router: Option<String>,
    },
}

#[derive(Deserialize)]
struct Export {
    cases: Vec<Box<RawValue>>,
    left_out: BTreeMap<String, usize>,
}

pub(super) async fn run(args: FeedbackArgs) -> Result<(), Failure> {
    let client = Client::new(&args.connection, Needs::Admin)?;
    let Action::Export { source, router } = args.action;
    let source = source.unwrap_or_default();
    let router = encoded(&router.unwrap_or_default());
    let path = format!("/feedback/export?limit=1000&source={source}&router={router}");
    let Export { cases, left_out } = client.get(&path).await?;
    let lines = String::from_iter(cases.iter().flat_map(|case| [case.get(), "\n"]));
    print(&sanitize(&lines))?;
    note(&format!("Exported {}.", counted(cases.len(), "case")));
    for (reason, count) in left_out {
        note(&format!("Left out {count} {reason}."));
    }
    Ok(())
}
