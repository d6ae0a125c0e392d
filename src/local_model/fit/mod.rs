//! Fits an encoder's weights to labelled routing tasks.
//!
//! Public tasks have many agents with many examples, and most users start with a few agents and
//! none. So each task is also used without examples, and cut into small groups. The weights are
//! fitted in four stages, each of which keeps those of the earlier ones:
//!
//! 1. A choice and "none of these", by the log loss plus a smooth count of the errors at 0.5. That
//!    turns fewer good requests away, and exaggerates the probabilities.
//! 2. Confidence, which corrects that, by the log loss of whether the best agent is right.
//! 3. Yes/no answers, by the first stage's kind of loss.
//! 4. Follow-ups and answers to a question, by the log loss. Most turns stay with their agent, so
//!    one that changes agent counts more.
//!
//! The costs of errors and the importances of the variants were chosen by their results on the same
//! tasks.
//!
//! `samples` computes the features of each case once. `loss` scores them with the code that makes
//! decisions, and `minimize` searches for the weights.

mod loss;
mod minimize;
mod samples;

use std::sync::Arc;

use indicatif::ProgressBar;

use super::pool::{Cores, EncoderPool};
use crate::agent::{Content, Turn};
use crate::decision::{Candidate, ModelError};

pub(crate) struct Task {
    pub name: String,
    /// How much the task counts in the fit, where 1 is usual.
    pub importance: f32,
    /// Whether the agents' descriptions say too little to be fitted on without their examples.
    pub needs_examples: bool,
    pub agents: Vec<Arc<Candidate>>,
    pub cases: Vec<LabelledCase>,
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

/// Returns the encoder's profile with the new weights, as TOML.
pub(crate) async fn fit(
    model: Option<&str>,
    tasks: Vec<Task>,
    progress: &ProgressBar,
) -> Result<String, ModelError> {
    let pool = EncoderPool::load(model, Cores::all()).await?;
    let mut sets = Vec::new();
    for task in &tasks {
        sets.extend(samples::collect(&pool, task).await?);
        progress.inc(1);
    }
    let weights = pool.run_background(move |_: &_| Ok(loss::best_weights(&sets)));
    let weights = weights.await?.ok_or_else(|| {
        ModelError::new(
            "the tasks need short, readable cases of each kind: for one agent, for no agent, for \
             several agents, and with a history that names the last agent",
        )
    })?;
    let mut profile = pool.encoder.profile.clone();
    profile.weights = weights;
    toml::to_string(&profile).map_err(|error| ModelError::new(error.to_string()))
}
