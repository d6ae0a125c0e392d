//! The error type for a failed call to an agent.

use serde::Serialize;
use utoipa::ToSchema;

use crate::outbound::{ReadError, Retry, SendError, SendFailure};

/// The reason that a call to an agent failed.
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
    /// The reply was incomplete, or did not follow the protocol.
    BadReply,
    /// The reply exceeded the size limit.
    ReplyTooLarge,
    /// The request lacks a value that the agent's template refers to.
    TemplateFailed,
    /// The agent was not called, because repeated failures have opened its circuit breaker.
    CircuitOpen,
    /// The agent or the router had no capacity for another call.
    Overloaded,
}

/// The error from a failed call to an agent.
#[derive(Clone, Debug, PartialEq, Serialize, ToSchema, thiserror::Error)]
#[error("{message}")]
#[non_exhaustive]
pub struct CallError {
    /// The kind of failure.
    pub code: CallErrorCode,
    /// A description of the failure. It is shown to callers, so it contains no secrets.
    pub message: String,
    /// The HTTP status of the agent's reply, if that status was the failure.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<u16>,
    #[serde(skip)]
    pub(crate) retry: Retry,
    /// Whether the agent appears to be down, as opposed to this one request being at fault. Only
    /// such failures count towards its circuit breaker.
    #[serde(skip)]
    pub(crate) outage: bool,
    /// Whether it is certain that the request did not reach the agent.
    #[serde(skip)]
    pub(crate) unsent: bool,
    /// Whether the agent answered, but not in the JSON that the request demands.
    #[serde(skip)]
    pub(crate) is_not_json: bool,
    /// Whether the agent has declined, which ends its call as an error does but is not a failure.
    #[serde(skip)]
    pub(crate) is_decline: bool,
}

impl CallError {
    /// Creates an error for a failure that the agent reports about this particular request.
    pub fn new(message: impl Into<String>) -> Self {
        Self::of(CallErrorCode::AgentError, message)
    }

    /// Says that the request is not for this agent, which has done nothing about it. The call's
    /// result is `declined` and has no error, and the router tries another agent.
    pub fn declined() -> Self {
        Self {
            is_decline: true,
            ..Self::new("declined the request")
        }
    }

    pub(crate) fn of(code: CallErrorCode, message: impl Into<String>) -> Self {
        Self {
            code,
            message: message.into(),
            status: None,
            retry: Retry::Never,
            outage: false,
            unsent: false,
            is_not_json: false,
            is_decline: false,
        }
    }

    /// Creates an error for a request that was stopped before it was sent.
    pub(crate) fn unsent(code: CallErrorCode, message: impl Into<String>) -> Self {
        Self {
            unsent: true,
            ..Self::of(code, message)
        }
    }

    pub(super) fn not_json(agent: &str) -> Self {
        let message = format!("{agent}: its answer is not JSON, which the request demands");
        Self {
            is_not_json: true,
            ..Self::of(CallErrorCode::BadReply, message)
        }
    }

    /// Whether the agent turned this request down, as opposed to being unable to serve it.
    pub(crate) fn is_rejection(&self) -> bool {
        self.code == CallErrorCode::AgentError && self.status.is_none_or(|status| status < 500)
    }

    /// Creates the error for a reply that began and did not finish. Agents do this when a single
    /// request makes them throw an exception, so it does not count as an outage.
    pub(crate) fn cut_off(message: impl Into<String>) -> Self {
        Self {
            retry: Retry::Soon,
            ..Self::of(CallErrorCode::BadReply, message)
        }
    }

    pub(crate) fn is_cut_off(&self) -> bool {
        self.code == CallErrorCode::BadReply && self.retry == Retry::Soon
    }

    /// Returns the same failure with another message, which is made from the present one.
    pub(crate) fn reworded(self, reword: impl FnOnce(&str) -> String) -> Self {
        let message = reword(&self.message);
        Self { message, ..self }
    }
}

impl From<SendError> for CallError {
    fn from(error: SendError) -> Self {
        let code = match error.kind {
            SendFailure::Local => CallErrorCode::Overloaded,
            _ => CallErrorCode::AgentUnreachable,
        };
        Self {
            retry: error.retry,
            outage: error.is_outage(),
            unsent: !error.may_have_arrived(),
            ..Self::of(code, error.to_string())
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
            ReadError::Undecodable(_) => Self::of(CallErrorCode::BadReply, error.to_string()),
            ReadError::Broken(_) => Self::cut_off(error.to_string()),
        }
    }
}
