//! `decision-router fit`, which fits the local model's weights to an encoder.

use std::path::PathBuf;

use clap::Args;

use super::terminal::progress_bar;
use super::{Failure, print};
use crate::eval::read_tasks;
use crate::local_model::fit::{Task, fit};

#[derive(Args)]
pub(super) struct FitArgs {
    /// Folders of tasks. A task is a folder with agents.json and dev.jsonl, as `eval` reads them
    #[arg(value_name = "FOLDER", required = true)]
    folders: Vec<PathBuf>,
    /// The encoder, as the local model's `model` setting names it [default: the default encoder]
    #[arg(long)]
    model: Option<String>,
    /// Multiply the importance of a task, or of a source's tasks. Can be repeated
    #[arg(long, value_name = "NAME=FACTOR", value_parser = name_and_factor)]
    importance: Vec<(String, f32)>,
    /// Never fit on this task or source with its examples removed. Can be repeated
    #[arg(long, value_name = "NAME")]
    needs_examples: Vec<String>,
}

fn name_and_factor(text: &str) -> Result<(String, f32), &'static str> {
    let (name, factor) = text.split_once('=').unwrap_or_default();
    match factor.parse() {
        Ok(factor @ 0.0..=1000.0) => Ok((name.into(), factor)),
        _ => Err("expected NAME=FACTOR, with a factor from 0 to 1000"),
    }
}

/// Changes the task with this name, or each task of a source, whose name is the part of the task's before
/// the first hyphen.
fn change(tasks: &mut [Task], name: &str, how: impl Fn(&mut Task)) -> Result<(), Failure> {
    let is_named = |task: &Task| task.name == name || task.name.split('-').next() == Some(name);
    if !tasks.iter().any(is_named) {
        let message = format!("there is no task or source {name:?}");
        return Err(Failure::usage(message));
    }
    tasks.iter_mut().filter(|it| is_named(it)).for_each(how);
    Ok(())
}

pub(super) async fn run(args: FitArgs) -> Result<(), Failure> {
    let mut tasks = Vec::new();
    for folder in &args.folders {
        tasks.extend(read_tasks(folder)?);
    }
    tasks.sort_by(|a, b| a.name.cmp(&b.name));
    for (name, factor) in &args.importance {
        change(&mut tasks, name, |task| task.importance *= factor)?;
    }
    for name in &args.needs_examples {
        change(&mut tasks, name, |task| task.needs_examples = true)?;
    }
    tasks.retain(|task| task.importance > 0.0);
    let progress = progress_bar(tasks.len(), "tasks encoded");
    let fitted = fit(args.model.as_deref(), tasks, &progress).await;
    progress.finish_and_clear();
    print(&fitted.map_err(Failure::failed)?)
}
