//! How one agent's call went.

use std::time::Duration;

use serde::Serialize;
use utoipa::ToSchema;

use super::{CallError, CallErrorCode, Reply};

/// How one agent's call ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ResultStatus {
    /// It answered.
    Ok,
    /// Its output is a question back.
    InputRequired,
    /// It failed.
    Error,
    /// It ran out of time.
    Timeout,
    /// It was stopped because another call failed.
    Cancelled,
    /// It was never started.
    Skipped,
}

impl ResultStatus {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::InputRequired => "input_required",
            Self::Error => "error",
            Self::Timeout => "timeout",
            Self::Cancelled => "cancelled",
            Self::Skipped => "skipped",
        }
    }
}

/// How one agent's call went.
#[derive(Clone, Debug, Serialize, ToSchema)]
#[non_exhaustive]
pub struct AgentResult {
    /// The agent's name.
    pub agent: String,
    /// How the call ended.
    pub status: ResultStatus,
    /// When it began, counted from the start of the request.
    pub started_ms: f64,
    /// How long it took.
    pub duration_ms: f64,
    /// Why it gave no output.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<CallError>,
    #[serde(skip)]
    pub(crate) reply: Option<Reply>,
}

impl AgentResult {
    /// A call that has not run, or not to its end.
    pub(super) fn unfinished(
        agent: &str,
        status: ResultStatus,
        from: Duration,
        to: Duration,
    ) -> Self {
        Self {
            agent: agent.to_owned(),
            status,
            started_ms: millis(from),
            duration_ms: millis(to.saturating_sub(from)),
            error: None,
            reply: None,
        }
    }

    pub(super) fn finished(
        agent: &str,
        outcome: Result<Reply, CallError>,
        from: Duration,
        to: Duration,
    ) -> Self {
        let status = match &outcome {
            Ok(reply) if reply.input_required => ResultStatus::InputRequired,
            Ok(_) => ResultStatus::Ok,
            Err(error) if error.code == CallErrorCode::AgentTimeout => ResultStatus::Timeout,
            Err(_) => ResultStatus::Error,
        };
        let result = Self::unfinished(agent, status, from, to);
        match outcome {
            Ok(reply) => Self {
                reply: Some(reply),
                ..result
            },
            Err(error) => Self {
                error: Some(error),
                ..result
            },
        }
    }
}

/// Milliseconds, to the microsecond.
pub(crate) fn millis(duration: Duration) -> f64 {
    duration.as_micros() as f64 / 1000.0
}
