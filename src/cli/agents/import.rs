//! `decision-router agents import`, which shows or applies the changes that a file makes to a server's
//! agents. The whole file is validated before the first write.

use std::path::PathBuf;

use clap::Args;
use reqwest::Method;

use super::plan::{ImportPlanner, ImportStep};
use super::removal::{self, Removal};
use super::upload::{Tally, Upload, Uploader, label};
use super::{agent_count, fetch_all, field};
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
    let existing = fetch_all(client, None).await?;
    let key = client.ask(Method::GET, "/key", None).await?;
    let mut planner = ImportPlanner::new(existing, field(&key, "tags"));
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
    // An agent that is left out may be the one that is to replace a removed one.
    let prunes = args.prune && skipped == 0;
    let missing = prunes.then(|| planner.missing_from_file());
    let removals = removal::plan(client, missing.unwrap_or_default()).await?;
    if args.dry_run {
        planner.notes.iter().for_each(|text| note(text));
        show_plan(&steps, &removals)?;
    }
    removal::check(&removals, args.delete_corrections)?;
    if args.dry_run {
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
    let mut removed = String::new();
    if prunes && refused.is_empty() {
        removal::apply(client, &removals)
            .await
            .map_err(interrupted)?;
        removed = format!("{} removed, ", removals.len());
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

/// Fails with `code` if any agents of the file are not imported.
fn left_out(count: usize, code: u8, prunes: bool) -> Result<(), Failure> {
    if count == 0 {
        return Ok(());
    }
    let pruning = if prunes { ", so none is removed" } else { "" };
    let message = format!("{} not imported{pruning}", agent_count(count));
    Err(Failure::new(code, message))
}

fn show_plan(steps: &[(usize, ImportStep)], removals: &[Removal]) -> Result<(), Failure> {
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
    lines.extend(
        removals
            .iter()
            .map(|it| format!("remove   {}", it.description)),
    );
    lines.push(format!(
        "Dry run: {added} to add, {replaced} to replace, {} to remove, {unchanged} unchanged.\n",
        removals.len()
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
