//! Calling agents: the trait, the protocols that implement it, and the execution modes.

mod call;
mod deltas;
mod error;
pub(crate) mod protocol;

pub use call::{Call, Fallback, FallbackCause, Reply};
pub use deltas::Deltas;
pub use error::{CallError, CallErrorCode};

/// Something that answers requests.
#[async_trait::async_trait]
pub trait AgentCaller: Send + Sync {
    /// Answers one request. Text may be sent through `deltas` as it arises; what is sent must be
    /// the start of the reply's text, and the router sends the rest. The future is dropped at
    /// the deadline, or when the caller hangs up.
    async fn call(&self, call: Call, deltas: Deltas) -> Result<Reply, CallError>;
}
