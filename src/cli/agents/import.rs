//! `decision-router agents import` and `remove`, which send one request and print the server's report.

use std::collections::HashSet;
use std::path::PathBuf;

use clap::Args;
use hyper::Method;
use indexmap::IndexSet;

use super::{AgentJson, field};
use crate::cli::client::Client;
use crate::cli::terminal::{counted, sanitize};
use crate::cli::{Failure, note, print, warn};
use crate::eval::{AGENTS, TextFile};
use crate::json;
use crate::registry::StepAction;
use crate::service::{ImportReport, ImportRequest};

pub(super) const EXAMPLES: &str = "\
Examples:
  decision-router agents import agents.json
  decision-router agents import agents.csv --prune --dry-run

An agent is {\"name\": \"billing\", \"url\": \"http://127.0.0.1:9001/\"}, the same in YAML, or a CSV row
under a header such as name,url,description,examples. In a cell, put each example on its own line or
separate them with |, separate tags with commas, and write headers and body as JSON.

Without --prune, agents that are not in the file are left unchanged. Stored headers are kept unless
the file gives new values. Importing the same file again changes nothing. ${VAR} is not expanded.";

#[derive(Args)]
pub(super) struct ImportArgs {
    /// JSON, JSON Lines, YAML or CSV; - is standard input
    file: PathBuf,
    /// Show what would change, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Also remove the stored agents that the key manages and the file lacks
    #[arg(long)]
    prune: bool,
    /// Let --prune remove agents that have corrections, and delete those too
    #[arg(long, requires = "prune")]
    delete_corrections: bool,
}

pub(super) async fn run(client: &Client, args: &ImportArgs) -> Result<(), Failure> {
    let file = TextFile::open(&args.file, &AGENTS).map_err(Failure::usage)?;
    let records = file.records(&AGENTS).map_err(Failure::usage)?;
    let mut labels = Vec::new();
    for (line, record) in &records {
        let agent = serde_json::from_str(record.get()).unwrap_or_default();
        warn_of_variables(&agent);
        labels.push(file.error_at(*line, label(&agent)).to_string());
    }
    let request = ImportRequest {
        agents: records.iter().map(|(_, record)| &**record).collect(),
        remove: Vec::new(),
        prune: args.prune,
        delete_corrections: args.delete_corrections,
        dry_run: args.dry_run,
    };
    let report = send(client, &request, &labels).await?;
    for step in &report.agents {
        let dropped = step.dropped_examples.iter().filter(|_| !args.dry_run);
        step.warnings.iter().chain(dropped).for_each(warn);
    }
    let steps = || report.agents.iter();
    let count = |action| steps().filter(|it| it.action == action).count();
    let (added, replaced) = (count(StepAction::Add), count(StepAction::Replace));
    let (unchanged, skipped) = (count(StepAction::Keep), count(StepAction::Skip));
    let removed = report.removed.len();
    let summary = if args.dry_run {
        format!("Dry run: {added} to add, {replaced} to replace, {removed} to remove")
    } else if args.prune {
        format!("{added} added, {replaced} replaced, {removed} removed")
    } else {
        format!("{added} added, {replaced} replaced")
    };
    let details = if args.dry_run { plan } else { removals };
    print(&sanitize(&details(&report)))?;
    print(&format!("{summary}, {unchanged} unchanged.\n"))?;
    if skipped == 0 {
        return Ok(());
    }
    let mut message = format!("{} not imported", counted(skipped, "agent"));
    if args.prune {
        message += ", so none is removed";
    }
    Err(Failure::new(Failure::PARTIAL, message))
}

pub(super) async fn remove(
    client: &Client,
    names: Vec<String>,
    delete_corrections: bool,
) -> Result<(), Failure> {
    let request = ImportRequest {
        remove: names,
        delete_corrections,
        ..ImportRequest::default()
    };
    let report = send(client, &request, &[]).await?;
    print(&sanitize(&removals(&report)))
}

/// Sends the request. An error about one of its agents is printed after that agent's label.
async fn send(
    client: &Client,
    request: &ImportRequest<'_>,
    labels: &[String],
) -> Result<ImportReport, Failure> {
    let body = json::compact(json::raw(request).get());
    let reply = client.send(Method::PATCH, "/agents", Some(body)).await?;
    let mut refused = HashSet::new();
    let mut corrected = String::new();
    for error in reply.problem.iter().flat_map(|problem| &problem.errors) {
        let path = error.field.strip_prefix("agents[");
        if let Some((index, field)) = path.and_then(|path| path.split_once(']'))
            && let Some(label) = index.parse().ok().and_then(|it: usize| labels.get(it))
        {
            let reason = format!("{field} {}", error.message);
            let reason = reason.trim_start_matches(['.', ' ']);
            note(&format!("{label}: {reason}"));
            refused.insert(index);
        } else if error.field == "delete_corrections" {
            corrected += &format!("\n  --delete-corrections {}", error.message);
        }
    }
    if !refused.is_empty() {
        let count = counted(refused.len(), "agent");
        return Err(Failure::usage(format!(
            "the server found errors in {count}, so nothing was imported"
        )));
    }
    if !corrected.is_empty() {
        return Err(Failure::usage(format!(
            "nothing was changed, because this would delete corrections:{corrected}\n\
             `decision-router feedback export` saves a copy."
        )));
    }
    client.read(&reply)
}

fn plan(report: &ImportReport) -> String {
    let mut text = String::new();
    for step in &report.agents {
        if step.action == StepAction::Add {
            text += &format!("add      {}\n", step.name);
        } else if step.action == StepAction::Replace {
            text += &format!("replace  {}: {}\n", step.name, step.changed.join(", "));
            if let Some(dropped) = &step.dropped_examples {
                text += &format!("         {dropped}\n");
            }
        }
    }
    text.extend(report.removed.iter().map(|it| format!("remove   {it}\n")));
    text
}

fn removals(report: &ImportReport) -> String {
    String::from_iter(report.removed.iter().map(|it| format!("Removed {it}.\n")))
}

/// Identifies an agent in a message, even if its name has yet to be discovered.
fn label(agent: &AgentJson) -> String {
    let known = ["name", "tool", "url"].map(|name| field::<String>(agent, name));
    let known = known.into_iter().find(|text| !text.is_empty());
    known.unwrap_or_else(|| "the agent".into())
}

/// The config file expands `${VAR}`, but an import does not, so an agent that is copied from there
/// would be sent that text in place of its key. Examples are not checked, because they quote users.
fn warn_of_variables(agent: &AgentJson) {
    for (field, value) in agent.iter().filter(|(field, _)| *field != "examples") {
        let names = variable_names(value.get()).into_iter();
        let variables = Vec::from_iter(names.map(|name| format!("${{{name}}}"))).join(", ");
        if !variables.is_empty() {
            warn(format!(
                "{} has {variables} in its {field}, which an import does not expand; write the \
                 value instead, or define the agent in the config file.",
                label(agent),
            ));
        }
    }
}

/// Returns the name in each `${NAME}` and `${NAME:-default}`.
fn variable_names(text: &str) -> IndexSet<&str> {
    let names = text.split("${").skip(1).filter_map(|after| {
        let end = after.find(|c: char| !c.is_ascii_alphanumeric() && c != '_')?;
        let (name, rest) = after.split_at(end);
        (!name.is_empty() && (rest.starts_with('}') || rest.starts_with(":-"))).then_some(name)
    });
    names.collect()
}
