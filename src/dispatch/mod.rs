//! Calling agents: the trait that the protocols implement, and one call with its limits and its result.

mod call;
mod chat;
mod deltas;
mod error;
mod mode;
mod part;
mod reply;
mod result;
mod span;
mod target;
mod worker;

pub(crate) use call::Delivery;
pub use call::{Call, Fallback, FallbackCause};
pub(crate) use chat::{ChatExchange, ChatMessage, ChatUsage, ForwardedChat, ToolCall};
pub(crate) use deltas::DeltaSink;
pub use deltas::Deltas;
pub use error::{CallError, CallErrorCode};
pub use mode::{OnError, ToolExecutionMode, UnknownMode};
pub(crate) use part::Part;
pub(crate) use reply::ReplyParts;
pub use reply::{FileSource, Reply, ReplyFile};
pub(crate) use result::millis;
pub use result::{AgentResult, ResultStatus};
pub(crate) use span::AgentSpan;
pub(crate) use target::{Health, Target};
pub(crate) use worker::Executor;

/// The interface through which the router calls an agent.
#[async_trait::async_trait]
pub trait AgentCaller: Send + Sync {
    /// Answers one request. Text may be sent through `deltas` as it is produced. That text must be
    /// a prefix of the reply's text, and the router sends the rest. The future is dropped at the
    /// deadline, or when the client disconnects.
    async fn call(&self, call: Call, deltas: Deltas) -> Result<Reply, CallError>;
}
