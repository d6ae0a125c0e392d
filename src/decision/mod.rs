//! Deciding: the questions that a model is asked, the trait that answers them, and the models.

mod answer;
mod cache;
mod chain;
pub(crate) mod local;
mod query;
mod remote;
mod settings;
mod stage;

use std::sync::Arc;

pub use answer::{Answer, ModelError, Relevance, Usage};
pub(crate) use answer::{Choice, Fault, Verdict};
pub(crate) use cache::CacheSettings;
pub(crate) use chain::{Chain, ChainResult, Failure, StageAnswer};
pub(crate) use query::Memo;
pub use query::{Ask, Candidate, Query, Questions};
pub(crate) use settings::{ModelKind, ModelSettings};
pub(crate) use stage::Stage;

/// Judges which agents should get a request.
#[async_trait::async_trait]
pub trait DecisionModel: Send + Sync {
    /// The name that replies, logs and metrics give this model.
    fn name(&self) -> &str;

    /// Answers the questions. The future is dropped at the deadline, or when the caller hangs up.
    async fn decide(&self, query: &Query) -> Result<Answer, ModelError>;

    /// Does ahead of time what deciding among these agents will need. It is given every agent
    /// before a change to them takes effect, and an error refuses the change. Until then,
    /// `decide` is still asked about the earlier agents.
    async fn prepare(&self, _agents: &[Arc<Candidate>]) -> Result<(), ModelError> {
        Ok(())
    }

    /// Whether the wording of a question matters to this model.
    fn reads_questions(&self) -> bool {
        true
    }
}
