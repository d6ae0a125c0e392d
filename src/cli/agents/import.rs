//! `decision-router agents import`, which shows or applies the changes that a file makes to a server's
//! agents. The whole file is validated before the first write.

use std::path::PathBuf;

use clap::Args;
use reqwest::{Method, StatusCode};

use super::plan::{ImportPlanner, ImportStep};
use super::upload::{Tally, Upload, Uploader, label};
use super::{agent_count, fetch_all, field, remove};
use crate::agent::Scope;
use crate::cli::client::Client;
use crate::cli::terminal::sanitize;
use crate::cli::{Failure, note, print};
use crate::eval::TextFile;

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
    /// Also remove the stored agents that the key manages and the file lacks, with their labels
    #[arg(long)]
    prune: bool,
}

pub(super) async fn run(client: &Client, args: &ImportArgs) -> Result<(), Failure> {
    let file = TextFile::open(&args.file).map_err(Failure::usage)?;
    // A failed export leaves an empty file or pipe, whereas an export of no agents is `[]`.
    if file.is_blank() {
        return Err(Failure::usage(file.error("is empty")));
    }
    let records = file.records("agents", "name").map_err(Failure::usage)?;
    let existing = fetch_all(client, None).await?;
    let mut planner = ImportPlanner::new(existing, key_scope(client).await?);
    let mut steps = Vec::new();
    let mut invalid = Vec::new();
    for record in &records {
        match planner.step(record.json, record.line) {
            Ok(step) => steps.push((record.line, step)),
            Err(reason) => invalid.push((record.line, reason)),
        }
    }
    if !invalid.is_empty() {
        report(&file, &invalid);
        let message = format!(
            "the file has errors in {}, so nothing was imported",
            agent_count(invalid.len())
        );
        return Err(Failure::usage(message));
    }

    let count = |is_counted: fn(&ImportStep) -> bool| {
        steps.iter().filter(|(_, step)| is_counted(step)).count()
    };
    let kept = count(|step| matches!(step, ImportStep::Keep));
    let skipped = count(|step| matches!(step, ImportStep::Skip));
    let missing = args.prune.then(|| planner.missing_from_file());
    if args.dry_run {
        planner.notes.iter().for_each(|text| note(text));
        // An import that leaves an agent out removes none.
        show_plan(
            &steps,
            &missing.filter(|_| skipped == 0).unwrap_or_default(),
        )?;
        return left_out(skipped, Failure::PARTIAL, args.prune);
    }

    let mut uploader = Uploader::new(client, steps.len() - kept - skipped);
    let uploaded = upload_all(&mut uploader, steps).await;
    let Tally {
        added,
        replaced,
        unchanged,
        mut refused,
    } = uploader.finish();
    refused.sort();
    report(&file, &refused);
    uploaded.map_err(interrupted)?;
    planner.notes.iter().for_each(|text| note(text));
    // The agent that was left out may be the one that is to replace a removed one.
    let missing = missing.filter(|_| skipped == 0 && refused.is_empty());
    let mut removed = String::new();
    if let Some(names) = missing {
        remove(client, &names).await.map_err(interrupted)?;
        removed = format!("{} removed, ", names.len());
    }
    let unchanged = unchanged + kept;
    print(&format!(
        "{added} added, {replaced} replaced, {removed}{unchanged} unchanged.\n"
    ))?;
    let code = if refused.len() == records.len() {
        Failure::USAGE
    } else {
        Failure::PARTIAL
    };
    left_out(skipped + refused.len(), code, args.prune)
}

async fn key_scope(client: &Client) -> Result<Scope, Failure> {
    let reply = client.send(Method::GET, "/key", None).await?;
    // A release without this route has no limited keys.
    if reply.status != StatusCode::NOT_FOUND {
        client.check(&reply)?;
    }
    let key = serde_json::from_str(&reply.body).unwrap_or_default();
    Ok(field(&key, "tags"))
}

/// Fails with `code` if any agents of the file are not imported.
fn left_out(count: usize, code: u8, prunes: bool) -> Result<(), Failure> {
    if count == 0 {
        return Ok(());
    }
    let pruning = if prunes { ", so none is removed" } else { "" };
    let message = format!("{} not imported{pruning}", agent_count(count));
    Err(Failure::new(code, message))
}

fn show_plan(steps: &[(usize, ImportStep)], missing: &[String]) -> Result<(), Failure> {
    let mut lines = Vec::new();
    let (mut added, mut replaced, mut unchanged) = (0, 0, 0);
    for (_, step) in steps {
        match step {
            ImportStep::Keep | ImportStep::Discover { is_known: true, .. } => unchanged += 1,
            ImportStep::Create(agent) | ImportStep::Discover { agent, .. } => {
                added += 1;
                lines.push(format!("add      {}", label(agent)));
            }
            ImportStep::Replace {
                agent,
                changes,
                dropped,
            } => {
                replaced += 1;
                lines.push(format!("replace  {}: {}", label(agent), changes.join(", ")));
                lines.extend(dropped.iter().map(|text| format!("         {text}")));
            }
            ImportStep::Skip => {}
        }
    }
    lines.extend(missing.iter().map(|name| format!("remove   {name}")));
    lines.push(format!(
        "Dry run: {added} to add, {replaced} to replace, {} to remove, {unchanged} unchanged.\n",
        missing.len()
    ));
    print(&sanitize(&lines.join("\n")))
}

async fn upload_all(
    uploader: &mut Uploader<'_>,
    steps: Vec<(usize, ImportStep)>,
) -> Result<(), Failure> {
    for (line, step) in steps {
        match step {
            ImportStep::Create(agent) => uploader.create(Upload { line, agent }),
            ImportStep::Discover { agent, is_known } => {
                uploader.discover(&Upload { line, agent }, is_known).await?;
            }
            ImportStep::Replace { agent, dropped, .. } => {
                uploader.replace(&Upload { line, agent }, dropped).await?;
            }
            ImportStep::Keep | ImportStep::Skip => {}
        }
    }
    uploader.flush().await
}

/// Prints each problem with its line in the file.
fn report(file: &TextFile, problems: &[(usize, String)]) {
    for (line, message) in problems {
        note(&file.error_at(*line, message).to_string());
    }
}

fn interrupted(failure: Failure) -> Failure {
    let advice = "Earlier agents of the file may be stored; importing it again is safe.";
    Failure::new(failure.code, format!("{}\n{advice}", failure.message))
}
