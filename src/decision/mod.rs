//! Decision models: the questions that a model is asked, the trait that answers them, and its remote
//! implementation.

mod answer;
mod call_context;
mod corrections;
mod query;
pub(crate) mod remote;
pub(crate) mod span;

use std::sync::Arc;

pub use answer::{Answer, ModelError, Relevance, Usage};
pub(crate) use answer::{Choice, Fault, Ignored, Verdict};
pub(crate) use call_context::{CallContext, RequestLimits};
pub(crate) use corrections::{AgentCorrections, Corrections};
pub(crate) use query::Memo;
pub use query::{Ask, Candidate, Query, Questions};
pub(crate) use remote::Llm;
pub(crate) use span::ModelApi;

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
