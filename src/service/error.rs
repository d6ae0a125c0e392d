//! The errors that the service returns. Each front end renders them in its own format.

use crate::budget::OverBudget;
use crate::json::Invalid;
use crate::learning::LabelError;
use crate::registry::RegistryError;
use crate::routing::{ErrorCode, RouteError};
use crate::store::StoreError;

/// Its `Display` text names the cause and the fix, and is safe to show to the caller.
#[derive(Debug, thiserror::Error)]
pub(crate) enum ServiceError {
    #[error("this server needs a key: send Authorization: Bearer KEY")]
    MissingKey,
    #[error("the key is not one of this server's")]
    UnknownKey,
    #[error("this needs a key with the role {0}")]
    WrongRole(&'static str),
    #[error(
        "this key is limited to tags; this concerns every team, and needs an admin key without tags"
    )]
    LimitedAdmin,
    #[error("{0}")]
    Forbidden(String),
    #[error("this key is over its requests_per_minute; try again in {retry_after_secs} s")]
    RateLimited { retry_after_secs: u32 },
    #[error("too many requests are in flight (limits.max_in_flight); try again shortly")]
    TooManyInFlight,
    #[error(transparent)]
    OverBudget(#[from] OverBudget),
    #[error("the server is still starting; try again shortly")]
    Starting,
    #[error("the server is shutting down")]
    ShuttingDown,
    #[error(
        "the request went round in a circle: an agent's URL leads back to a router that called it"
    )]
    RoutingLoop,
    #[error(
        "this Idempotency-Key belongs to a request with another route, body, conversation id or context; use a new key for a new request"
    )]
    KeyReused,
    /// The text says what happened to the earlier request.
    #[error("{0}; the outcome is unknown, so check whether the agent acted before you ask anew")]
    OutcomeUnknown(&'static str),
    #[error(
        "there is no room for another Idempotency-Key or task until some expire; raise limits.max_run_bytes_per_key or max_run_bytes"
    )]
    TooManyRuns,
    #[error(transparent)]
    Invalid(#[from] Invalid),
    #[error("{0}")]
    UnusableConfig(String),
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    Conflict(String),
    #[error("{0}")]
    PreconditionFailed(String),
    #[error("the store is unavailable; try again shortly (the server's log has the cause)")]
    StoreUnavailable,
    /// A model failed at something other than a decision.
    #[error("{0}")]
    Model(String),
    /// Never [`RouteError::Invalid`], which becomes [`Self::Invalid`].
    #[error(transparent)]
    Route(RouteError),
    #[error("the router has a bug; its log has more")]
    Internal,
}

impl ServiceError {
    /// The cause and the fix, for the caller to read.
    pub(crate) fn message(&self) -> String {
        match self {
            Self::Invalid(it) if it.errors().first().is_some_and(|it| it.field.is_empty()) => {
                format!("the body {self}")
            }
            // Each router in the loop would otherwise quote the error of the next.
            _ if self.code() == ErrorCode::RoutingLoop => Self::RoutingLoop.to_string(),
            _ => self.to_string(),
        }
    }

    pub(crate) fn code(&self) -> ErrorCode {
        match self {
            Self::MissingKey | Self::UnknownKey => ErrorCode::Unauthorized,
            Self::WrongRole(_) | Self::LimitedAdmin | Self::Forbidden(_) => ErrorCode::Forbidden,
            Self::RateLimited { .. } => ErrorCode::RateLimited,
            Self::TooManyInFlight
            | Self::TooManyRuns
            | Self::OverBudget(_)
            | Self::ShuttingDown => ErrorCode::Overloaded,
            Self::Starting => ErrorCode::Starting,
            Self::RoutingLoop => ErrorCode::RoutingLoop,
            Self::Invalid(_) | Self::UnusableConfig(_) => ErrorCode::InvalidRequest,
            Self::KeyReused => ErrorCode::IdempotencyKeyReused,
            Self::OutcomeUnknown(_) => ErrorCode::OutcomeUnknown,
            Self::NotFound(_) => ErrorCode::NotFound,
            Self::Conflict(_) => ErrorCode::Conflict,
            Self::PreconditionFailed(_) => ErrorCode::PreconditionFailed,
            Self::StoreUnavailable => ErrorCode::StoreUnavailable,
            Self::Model(_) => ErrorCode::DecisionFailed,
            Self::Route(error) => error.code(),
            Self::Internal => ErrorCode::InternalError,
        }
    }
}

impl From<RouteError> for ServiceError {
    fn from(error: RouteError) -> Self {
        match error {
            RouteError::Invalid(invalid) => Self::Invalid(invalid),
            other => Self::Route(other),
        }
    }
}

impl From<RegistryError> for ServiceError {
    fn from(error: RegistryError) -> Self {
        match error {
            RegistryError::Invalid(invalid) => Self::Invalid(invalid),
            RegistryError::NotFound(message) => Self::NotFound(message),
            RegistryError::Forbidden(message) => Self::Forbidden(message),
            RegistryError::Conflict(message) => Self::Conflict(message),
            RegistryError::Precondition(message) => Self::PreconditionFailed(message),
            RegistryError::Store(error) => error.into(),
            RegistryError::Model(_) => Self::Model(error.to_string()),
        }
    }
}

impl From<LabelError> for ServiceError {
    fn from(error: LabelError) -> Self {
        match error {
            LabelError::Store(error) => error.into(),
            LabelError::Model(_) => Self::Model(error.to_string()),
            LabelError::Full(_) => Self::Conflict(error.to_string()),
        }
    }
}

impl From<StoreError> for ServiceError {
    fn from(error: StoreError) -> Self {
        // The driver's message may name the database's host and user, so only the log gets it.
        tracing::warn!(%error, "the store failed a request");
        Self::StoreUnavailable
    }
}
