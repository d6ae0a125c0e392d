//! `decision-router agents import` and `remove`, which send one request and print the server's report.

use std::collections::HashSet;
use std::path::PathBuf;

use clap::Args;
use hyper::Method;
use indexmap::IndexSet;

use super::{AgentJson, agent_count, field};
use crate::cli::client::Client;
use crate::cli::terminal::sanitize;
use crate::cli::{Failure, note, print};
use crate::eval::TextFile;
use crate::json;
use crate::registry::StepAction;
use crate::service::{ImportReport, ImportRequest};

pub(super) const EXAMPLES: &str = "\
Examples:
  decision-router agents import agents.json
  decision-router agents import agents.json --prune --dry-run

Without --prune, agents that are not in the file are left unchanged. Stored headers are kept unless
the file gives new values. Importing the same file again changes nothing. ${VAR} is not expanded.";

#[derive(Args)]
pub(super) struct ImportArgs {
    /// JSON or JSON Lines; - is standard input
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
    let file = TextFile::open(&args.file).map_err(Failure::usage)?;
    // A failed export leaves an empty file or pipe, whereas an export of no agents is `[]`.
    if file.is_blank() {
        return Err(Failure::usage(file.error("is empty")));
    }
    let records = file.records("agents", "name").map_err(Failure::usage)?;
    let mut labels = Vec::new();
    for record in &records {
        let agent = serde_json::from_str(record.json.get()).unwrap_or_default();
        warn_of_variables(&agent);
        labels.push(file.error_at(record.line, label(&agent)).to_string());
    }
    let request = ImportRequest {
        agents: records.iter().map(|record| record.json).collect(),
        remove: Vec::new(),
        prune: args.prune,
        delete_corrections: args.delete_corrections,
        dry_run: args.dry_run,
    };
    let report = send(client, &request, &labels).await?;
    for step in &report.agents {
        let dropped = step.dropped_examples.iter().filter(|_| !args.dry_run);
        for warning in step.warnings.iter().chain(dropped) {
            note(&format!("warning: {warning}"));
        }
    }
    let count = |action| {
        report
            .agents
            .iter()
            .filter(|it| it.action == action)
            .count()
    };
    let (added, replaced) = (count(StepAction::Add), count(StepAction::Replace));
    let (unchanged, skipped) = (count(StepAction::Keep), count(StepAction::Skip));
    let removed = report.removed.len();
    if args.dry_run {
        print_plan(&report)?;
        print(&format!(
            "Dry run: {added} to add, {replaced} to replace, {removed} to remove, {unchanged} unchanged.\n"
        ))?;
    } else {
        print_removed(&report)?;
        let removed = if args.prune {
            format!("{removed} removed, ")
        } else {
            String::new()
        };
        print(&format!(
            "{added} added, {replaced} replaced, {removed}{unchanged} unchanged.\n"
        ))?;
    }
    if skipped == 0 {
        return Ok(());
    }
    let pruning = if args.prune {
        ", so none is removed"
    } else {
        ""
    };
    let message = format!("{} not imported{pruning}", agent_count(skipped));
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
    print_removed(&send(client, &request, &[]).await?)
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
            && let Some(label) = index
                .parse()
                .ok()
                .and_then(|index: usize| labels.get(index))
        {
            let reason = format!("{field} {}", error.message);
            note(&format!(
                "{label}: {}",
                reason.trim_start_matches(['.', ' '])
            ));
            refused.insert(index);
        } else if error.field == "delete_corrections" {
            corrected += &format!("\n  --delete-corrections {}", error.message);
        }
    }
    if !refused.is_empty() {
        let count = agent_count(refused.len());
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
    client.check(&reply)?;
    client.parse(&reply)
}

fn print_plan(report: &ImportReport) -> Result<(), Failure> {
    let mut text = String::new();
    for step in &report.agents {
        if step.action == StepAction::Add {
            text += &format!("add      {}\n", step.name);
        } else if step.action == StepAction::Replace {
            text += &format!("replace  {}: {}\n", step.name, step.changed.join(", "));
            text.extend(
                step.dropped_examples
                    .iter()
                    .map(|it| format!("         {it}\n")),
            );
        }
    }
    text.extend(report.removed.iter().map(|it| format!("remove   {it}\n")));
    print(&sanitize(&text))
}

fn print_removed(report: &ImportReport) -> Result<(), Failure> {
    let lines = report.removed.iter().map(|it| format!("Removed {it}.\n"));
    print(&sanitize(&String::from_iter(lines)))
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
        let names = variable_names(value.get());
        if !names.is_empty() {
            let variables = Vec::from_iter(names.iter().map(|name| format!("${{{name}}}")));
            note(&format!(
                "warning: {} has {} in its {field}, which an import does not expand; write the \
                 value instead, or define the agent in the config file.",
                label(agent),
                variables.join(", "),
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
