//! Fits an encoder's weights to labelled routing tasks. docs/fitting.md describes the method.
//!
//! `samples` computes the features of each case once. `loss` scores them with the code that makes
//! decisions, `minimize` searches for the weights, and `report` decides the cases with them.

mod loss;
mod minimize;
mod report;
mod samples;

use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, stream};
use indicatif::ProgressBar;

use super::encoder_profile::EncoderProfile;
use super::pool::{Cores, EncoderPool};
use super::weights::Weights;
use super::{LocalSettings, load_pool};
use crate::agent::{Content, Turn};
use crate::decision::{Candidate, ModelError};
pub(crate) use report::{CaseResult, TaskResult};
use samples::SampleSet;

pub(crate) struct Task {
    pub name: String,
    /// How much the task counts in the fit, where 1 is usual.
    pub importance: f32,
    /// Whether the agents' descriptions say too little to be fitted on without their examples.
    pub needs_examples: bool,
    pub agents: Vec<Arc<Candidate>>,
    pub cases: Vec<LabelledCase>,
}

/// Tasks whose names are the same up to the first hyphen come from one source.
pub(crate) fn source(task: &str) -> &str {
    task.split('-').next().unwrap_or_default()
}

#[derive(Clone)]
pub(crate) struct LabelledCase {
    pub input: Content,
    pub history: Vec<Turn>,
    /// The index of the agent that answered last.
    pub last_agent: Option<usize>,
    /// Agent indices. Empty if no agent fits.
    pub expected: Vec<usize>,
}

pub(crate) struct Fitted {
    /// The encoder's profile with the new weights, as TOML.
    pub profile: String,
    pub report: Vec<TaskResult>,
}

pub(crate) async fn fit(
    model: Option<String>,
    tasks: Vec<Task>,
    progress: &ProgressBar,
) -> Result<Fitted, ModelError> {
    let settings = LocalSettings {
        model,
        ..LocalSettings::default()
    };
    let pool = load_pool(&settings, Cores::all()).await?;
    let mut sets = Vec::new();
    for task in &tasks {
        sets.extend(samples::collect(&pool, task).await?);
        progress.inc(1);
    }
    let sets: Arc<[SampleSet]> = sets.into();
    let fit_without = |source| fit_without(&pool, &sets, source);
    let weights = fit_without(None).await?.ok_or_else(|| {
        ModelError::new(
            "the tasks need short, readable cases of each kind: for one agent, for no agent, for \
             several agents, and with a history that names the last agent",
        )
    })?;

    let by_source = || sets.chunk_by(|a, b| a.source() == b.source());
    let held_out = stream::iter(by_source()).map(|it| fit_without(Some(it[0].source().into())));
    let held_out: Vec<_> = held_out.buffered(pool.cores.count).try_collect().await?;
    let rows = by_source().zip(held_out);
    let rows = rows.flat_map(|(sets, held_out)| report::results(sets, &weights, held_out.as_ref()));
    let profile = EncoderProfile {
        weights,
        ..pool.encoder.profile.clone()
    };
    Ok(Fitted {
        profile: toml::to_string(&profile).map_err(|error| ModelError::new(error.to_string()))?,
        report: rows.collect(),
    })
}

/// Returns `None` if the other sources lack a kind of case.
async fn fit_without(
    pool: &Arc<EncoderPool>,
    sets: &Arc<[SampleSet]>,
    source: Option<String>,
) -> Result<Option<Weights>, ModelError> {
    let sets = Arc::clone(sets);
    let job = move |_: &_| {
        let kept = sets
            .iter()
            .filter(|it| Some(it.source()) != source.as_deref());
        Ok(loss::best_weights(&kept.collect::<Vec<_>>()))
    };
    pool.run_background(job).await
}
