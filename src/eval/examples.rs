//! Gives the agents under evaluation the examples that a server would have the LLM write. They are
//! cached on disk, so that a second run costs nothing and gives the same figures.

use std::path::{Path, PathBuf};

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
    let agents = Vec::from_iter(
        all.all()
            .filter_map(|it| Some((it, it.missing_examples()?))),
    );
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
    if let Some(cause) = failures.first().filter(|_| written.is_empty()) {
        return Err(EvalError::Start(format!(
            "no examples were written: {cause}"
        )));
    }
    let used = registry.use_generated(&written).await;
    used.map_err(|error| EvalError::Start(error.to_string()))?;
    progress.finish_and_clear();

    let (model, count) = (writer.llm.name(), written.len());
    let generated =
        (count > 0).then(|| format!("agents with examples that {model} wrote: {count}"));
    let failed = failures.first().map(|cause| {
        format!(
            "agents for which no examples were written: {} ({cause})",
            failures.len()
        )
    });
    Ok(generated.into_iter().chain(failed).collect())
}

async fn cached_or_written(
    writer: &ExampleWriter,
    agent: &Entry,
    id: &str,
    all: &Snapshot,
) -> Result<Vec<String>, String> {
    let file = cache_file(writer, id);
    if let Some(examples) = file.as_deref().and_then(read_cached) {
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

fn cache_file(writer: &ExampleWriter, id: &str) -> Option<PathBuf> {
    let model = stable_hash(&writer.llm.identity());
    let file = format!("decision-router/examples/{model:016x}/{id}.json");
    Some(dirs::cache_dir()?.join(file))
}

fn read_cached(file: &Path) -> Option<Vec<String>> {
    serde_json::from_slice(&std::fs::read(file).ok()?).ok()
}
