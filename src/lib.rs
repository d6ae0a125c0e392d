//! Sends each request to the agents best suited to it.

mod agent;
mod decision;
mod dispatch;
mod json;
mod limits;
mod outbound;
mod registry;
mod routing;
mod store;

pub use agent::{Content, Role, Turn};
pub use async_trait::async_trait;
pub use decision::{
    Answer, Ask, Candidate, DecisionModel, ModelError, Query, Questions, Relevance, Usage,
};
pub use dispatch::{
    AgentCaller, Call, CallError, CallErrorCode, Deltas, Fallback, FallbackCause, Reply,
};
pub use dispatch::{AgentResult, OnError, ResultStatus, ToolExecutionMode, UnknownMode};
pub use json::{FieldError, Invalid};
pub use routing::{
    Agent, Decision, Mode, Outcome, Output, Reason, RouteError, RouteRequest, Router,
    RouterBuilder, Status,
};

/// Property tests try the same cases on every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}
