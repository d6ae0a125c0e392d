//! Sends each request to the agents best suited to it, as chosen by a decision model.
//!
//! This is the core of the `decision-router` service, for programs that bring their own
//! [`DecisionModel`] and their own in-process agents ([`AgentCaller`]). The routing rules and the
//! [`ToolExecutionMode`]s are those of the service.
//!
//! ```
//! use decision_router::{
//!     Agent, AgentCaller, Answer, Call, CallError, DecisionModel, Deltas, ModelError, Output,
//!     Query, Reply, Router, async_trait,
//! };
//!
//! /// Chooses the agent that the input mentions.
//! struct ByName;
//!
//! #[async_trait]
//! impl DecisionModel for ByName {
//!     fn name(&self) -> &str {
//!         "by-name"
//!     }
//!
//!     async fn decide(&self, query: &Query) -> Result<Answer, ModelError> {
//!         let mut candidates = query.questions.candidates.iter();
//!         let index = candidates.position(|agent| query.input.as_str().contains(&agent.name));
//!         Ok(Answer::chosen(Some(index.unwrap_or(0))))
//!     }
//! }
//!
//! struct FixedReply(&'static str);
//!
//! #[async_trait]
//! impl AgentCaller for FixedReply {
//!     async fn call(&self, _: Call, _: Deltas) -> Result<Reply, CallError> {
//!         Ok(Reply::new(self.0))
//!     }
//! }
//!
//! # #[tokio::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let router = Router::builder()
//!     .model(ByName)
//!     .agent(Agent::new("support", FixedReply("Try again.")).description("Bugs and outages"))
//!     .agent(Agent::new("billing", FixedReply("Refunded.")).description("Invoices and refunds"))
//!     .build()
//!     .await?;
//!
//! let outcome = router.route("a billing question").await?;
//! assert_eq!(outcome.decision.selected, ["billing"]);
//! assert_eq!(outcome.output, Output::One("Refunded.".into()));
//! # Ok(())
//! # }
//! ```

mod agent;
mod budget;
mod chain;
#[doc(hidden)]
pub mod cli;
mod config;
mod conversation;
mod decision;
mod dispatch;
mod eval;
mod examples;
mod frontends;
mod json;
mod learning;
mod limits;
mod local_model;
mod mutex;
mod outbound;
mod protocols;
mod registry;
mod routing;
mod server;
mod service;
mod store;
mod truncate;

pub use agent::{Content, Role, Turn};
pub use async_trait::async_trait;
pub use decision::{
    Answer, Ask, Candidate, DecisionModel, ModelError, Query, Questions, Relevance, Usage,
};
pub use dispatch::{
    AgentCaller, AgentResult, Call, CallError, CallErrorCode, Deltas, Fallback, FallbackCause,
    FileSource, OnError, Reply, ReplyFile, ResultStatus, ToolExecutionMode, UnknownMode,
};
pub use json::{FieldError, Invalid};
pub use routing::{
    Agent, Decision, Mode, Outcome, Output, Reason, RouteError, RouteRequest, Router,
    RouterBuilder, ShareHistory, Status,
};

/// Returns a proptest configuration with a fixed seed, so that every run tries the same cases.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}
