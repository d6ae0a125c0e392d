//! The codes by which replies, logs, traces and the decision log name an error.

use serde::Serialize;
use utoipa::ToSchema;

use super::outcome::RouteError;

/// The status with which a router refuses a request that has looped.
const LOOP_DETECTED: u16 = 508;

/// The stable name of a kind of error. Later releases may add more.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = ProblemCode)]
pub(crate) enum ErrorCode {
    MalformedJson,
    Unauthorized,
    Forbidden,
    NotFound,
    MethodNotAllowed,
    RequestTimeout,
    Conflict,
    NoAgents,
    PreconditionFailed,
    TooLarge,
    InvalidRequest,
    RateLimited,
    InternalError,
    DecisionFailed,
    AgentsFailed,
    Overloaded,
    StoreUnavailable,
    DecisionTimeout,
    RoutingLoop,
    InvalidIdempotencyKey,
    IdempotencyKeyReused,
    OutcomeUnknown,
    Starting,
}

impl RouteError {
    pub(crate) fn code(&self) -> ErrorCode {
        match self {
            Self::Invalid(_) => ErrorCode::InvalidRequest,
            Self::NoAgents => ErrorCode::NoAgents,
            Self::DecisionFailed(_) => ErrorCode::DecisionFailed,
            Self::DecisionTimeout(_) => ErrorCode::DecisionTimeout,
            Self::Overloaded(_) => ErrorCode::Overloaded,
            Self::AgentsFailed { results, .. } => {
                let mut statuses = results.iter().filter_map(|it| it.error.as_ref()?.status);
                if statuses.any(|status| status == LOOP_DETECTED) {
                    ErrorCode::RoutingLoop
                } else {
                    ErrorCode::AgentsFailed
                }
            }
        }
    }
}
