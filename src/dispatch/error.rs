//! Why a call gave no output.

use serde::Serialize;
use utoipa::ToSchema;

use crate::outbound::{ReadError, Retry};

/// The kind of a call's failure.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum CallErrorCode {
    /// No connection could be made, or it broke before the reply began.
    AgentUnreachable,
    /// The agent, or the whole request, ran out of time.
    AgentTimeout,
    /// The agent reported a failure.
    AgentError,
    /// The reply was cut short, or not what the protocol says.
    BadReply,
    /// The reply passed the size limit.
    ReplyTooLarge,
    /// The request lacks something that the agent's template names.
    TemplateFailed,
    /// The agent failed so often that it was not called.
    CircuitOpen,
    /// The agent or the router had no room for another call.
    Overloaded,
}

/// Why a call gave no output.
#[derive(Clone, Debug, PartialEq, Serialize, ToSchema, thiserror::Error)]
#[error("{message}")]
#[non_exhaustive]
pub struct CallError {
    /// The kind of failure.
    pub code: CallErrorCode,
    /// What happened. Callers see it, so it holds no secret.
    pub message: String,
    /// The HTTP status of the agent's reply, if that was the failure.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<u16>,
    #[serde(skip)]
    pub(crate) retry: Retry,
    /// Whether the agent seems to be down, as opposed to this one request being at fault. Only
    /// such failures count towards its breaker.
    #[serde(skip)]
    pub(crate) outage: bool,
}

impl CallError {
    /// A failure that the agent reports about this request.
    pub fn new(message: impl Into<String>) -> Self {
        Self::of(CallErrorCode::AgentError, message)
    }

    pub(crate) fn of(code: CallErrorCode, message: impl Into<String>) -> Self {
        Self {
            code,
            message: message.into(),
            status: None,
            retry: Retry::Never,
            outage: false,
        }
    }

    /// A failure that says the agent is down for now.
    pub(crate) fn outage(code: CallErrorCode, message: impl Into<String>) -> Self {
        Self {
            retry: Retry::Soon,
            outage: true,
            ..Self::of(code, message)
        }
    }
}

impl From<ReadError> for CallError {
    fn from(error: ReadError) -> Self {
        match error {
            ReadError::TooLarge(_) => Self::of(
                CallErrorCode::ReplyTooLarge,
                format!("{error} (limits.max_reply_bytes)"),
            ),
            ReadError::Overloaded => Self::of(CallErrorCode::Overloaded, error.to_string()),
            ReadError::Broken(_) => Self::outage(CallErrorCode::BadReply, error.to_string()),
        }
    }
}
