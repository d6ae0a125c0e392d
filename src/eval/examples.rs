//! Gives the agents under evaluation the examples that a server would have the LLM write. They are
//! cached on disk, so that a second run costs nothing and gives the same figures.

use futures_util::{StreamExt, stream};
use indicatif::ProgressBar;

use super::EvalError;
use crate::agent::stable_hash;
use crate::examples::{CONCURRENT_CALLS, ExampleWriter};
use crate::json;
use crate::registry::{Entry, Registry, Snapshot};

/// Returns notes for the report. It fails if examples are needed and no agent gets any.
pub(super) async fn generate(
    writer: &ExampleWriter,
    registry: &Registry,
    progress: &ProgressBar,
) -> Result<Vec<String>, EvalError> {
    let all = registry.snapshot();
    let agents = all
        .all()
        .filter_map(|it| Some((it, it.missing_examples()?)));
    let agents = Vec::from_iter(agents);
    progress.set_length(agents.len() as u64);
    progress.tick();
    let results = stream::iter(agents).map(async |(agent, id)| {
        let examples = cached_or_written(writer, agent, id, &all).await;
        progress.inc(1);
        examples.map(|examples| (id.to_owned(), examples))
    });
    let results: Vec<_> = results.buffer_unordered(CONCURRENT_CALLS).collect().await;
    let failures = Vec::from_iter(results.iter().filter_map(|it| it.as_ref().err().cloned()));
    let written = Vec::from_iter(results.into_iter().flatten());
    let (mut notes, model, count) = (Vec::new(), writer.llm.name(), written.len());
    if count > 0 {
        notes.push(format!("agents with examples that {model} wrote: {count}"));
    }
    if let Some(cause) = failures.first() {
        if count == 0 {
            return Err(EvalError::Start(format!(
                "no examples were written: {cause}"
            )));
        }
        let what = "agents for which no examples were written";
        notes.push(format!("{what}: {} ({cause})", failures.len()));
    }
    let used = registry.use_generated(&written).await;
    used.map_err(EvalError::start)?;
    progress.finish_and_clear();
    Ok(notes)
}

async fn cached_or_written(
    writer: &ExampleWriter,
    agent: &Entry,
    id: &str,
    all: &Snapshot,
) -> Result<Vec<String>, String> {
    let model = stable_hash(&writer.llm.identity());
    let name = format!("decision-router/examples/{model:016x}/{id}.json");
    let file = dirs::cache_dir().map(|cache| cache.join(name));
    let cached = file.as_ref().and_then(|file| std::fs::read(file).ok());
    if let Some(examples) = cached.and_then(|json| serde_json::from_slice(&json).ok()) {
        return Ok(examples);
    }
    let examples = writer.write(agent, all).await;
    let examples = examples.map_err(|error| writer.describe(error))?;
    // A cache that cannot be written only makes the next run call the LLM again.
    if let Some(file) = file {
        file.parent().map(std::fs::create_dir_all);
        std::fs::write(file, json::raw(&examples).get()).ok();
    }
    Ok(examples)
}
