//! Decision models: the questions that a model is asked, the trait that answers them, its local and
//! remote implementations, and the chain that tries them in order.

mod answer;
mod cache;
mod call_context;
mod chain;
mod corrections;
mod load;
pub(crate) mod local;
mod query;
mod remote;
mod settings;
mod span;
mod stage;

use std::sync::Arc;

pub use answer::{Answer, Ignored, ModelError, Relevance, Usage};
pub(crate) use answer::{Choice, Fault, Verdict};
pub(crate) use cache::CacheSettings;
pub(crate) use call_context::RequestLimits;
pub(crate) use chain::{Chain, ChainResult, Failure, StageAnswer};
pub(crate) use corrections::{AgentCorrections, Corrections};
pub(crate) use load::ChainSettings;
pub(crate) use query::Memo;
pub use query::{Ask, Candidate, Query, Questions};
pub(crate) use remote::Llm;
pub(crate) use settings::{LearningSettings, LlmSettings, ModelKind, ModelSettings};
pub(crate) use span::ModelApi;
pub(crate) use stage::Stage;

/// Decides which agents should get a request.
#[async_trait::async_trait]
pub trait DecisionModel: Send + Sync {
    /// The name of this model in replies, logs and metrics.
    fn name(&self) -> &str;

    /// Answers the questions. The future is dropped at the deadline, or when the client
    /// disconnects.
    async fn decide(&self, query: &Query) -> Result<Answer, ModelError>;

    /// Precomputes whatever is needed to decide among these agents.
    ///
    /// It is called with the full list of agents before a change to them takes effect, and an error
    /// rejects the change. Until the change takes effect, `decide` is still called with the
    /// previous agents.
    async fn prepare(&self, _agents: &[Arc<Candidate>]) -> Result<(), ModelError> {
        Ok(())
    }

    /// Whether the wording of a question matters to this model. If it matters to none of a router's
    /// models, their questions may be blank.
    fn reads_questions(&self) -> bool {
        true
    }
}
