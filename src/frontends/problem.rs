//! The one place where errors become HTTP problems (RFC 9457).

use std::sync::Arc;

use axum::http::header::{CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use utoipa::ToSchema;

use crate::dispatch::{AgentResult, ResultStatus};
use crate::json::{self, FieldError, Invalid};
use crate::registry::RegistryError;
use crate::routing::{Decision, RouteError};
use crate::store::StoreError;

/// The stable name of a kind of problem. Later releases may add more.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = ProblemCode)]
pub(super) enum Code {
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
}

impl Code {
    fn status(self) -> StatusCode {
        match self {
            Self::MalformedJson => StatusCode::BAD_REQUEST,
            Self::Unauthorized => StatusCode::UNAUTHORIZED,
            Self::Forbidden => StatusCode::FORBIDDEN,
            Self::NotFound => StatusCode::NOT_FOUND,
            Self::MethodNotAllowed => StatusCode::METHOD_NOT_ALLOWED,
            Self::RequestTimeout => StatusCode::REQUEST_TIMEOUT,
            Self::Conflict | Self::NoAgents => StatusCode::CONFLICT,
            Self::PreconditionFailed => StatusCode::PRECONDITION_FAILED,
            Self::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Self::InvalidRequest => StatusCode::UNPROCESSABLE_ENTITY,
            Self::RateLimited => StatusCode::TOO_MANY_REQUESTS,
            Self::InternalError => StatusCode::INTERNAL_SERVER_ERROR,
            Self::DecisionFailed | Self::AgentsFailed => StatusCode::BAD_GATEWAY,
            Self::Overloaded | Self::StoreUnavailable => StatusCode::SERVICE_UNAVAILABLE,
            Self::DecisionTimeout => StatusCode::GATEWAY_TIMEOUT,
            Self::RoutingLoop => StatusCode::LOOP_DETECTED,
        }
    }
}

/// An error, as RFC 9457 describes them.
#[derive(Debug, Serialize, ToSchema)]
#[schema(example = json!({
    "status": 422, "title": "Unprocessable Entity", "code": "invalid_request",
    "detail": "activation_threshold must be strictly between 0 and 1, got 1.5",
    "errors": [{"field": "activation_threshold", "message": "must be strictly between 0 and 1, got 1.5"}]
}))]
pub(super) struct Problem {
    /// The HTTP status.
    pub status: u16,
    title: &'static str,
    pub code: Code,
    /// The cause, and the fix.
    pub detail: String,
    /// Each invalid value.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub errors: Vec<FieldError>,
    /// When agents were selected and none answered: who they were.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub decision: Option<Box<Decision>>,
    /// When agents were selected and none answered: how each call went.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    results: Vec<AgentResult>,
    #[serde(skip)]
    retry_after_secs: u32,
}

impl Problem {
    pub(super) fn new(code: Code, detail: impl Into<String>) -> Self {
        let (errors, decision, results) = Default::default();
        let problem = Self {
            status: 0,
            title: "",
            code,
            detail: detail.into(),
            errors,
            decision,
            results,
            retry_after_secs: 1,
        };
        problem.with_status(code.status())
    }

    pub(super) fn retry_after(self, secs: u32) -> Self {
        Self {
            retry_after_secs: secs,
            ..self
        }
    }

    fn with_status(self, status: StatusCode) -> Self {
        Self {
            status: status.as_u16(),
            title: status.canonical_reason().unwrap_or_default(),
            ..self
        }
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.status).unwrap_or(self.code.status());
        let content_type = [(
            CONTENT_TYPE,
            HeaderValue::from_static("application/problem+json"),
        )];
        let mut response = (status, content_type, json::raw(&self).to_string()).into_response();
        let headers = response.headers_mut();
        match status {
            StatusCode::UNAUTHORIZED => {
                headers.insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"))
            }
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => {
                headers.insert(RETRY_AFTER, self.retry_after_secs.into())
            }
            _ => None,
        };
        // For the log, and for `/v1/*` to put in OpenAI's shape.
        response.extensions_mut().insert(Arc::new(self));
        response
    }
}

impl From<Invalid> for Problem {
    fn from(invalid: Invalid) -> Self {
        let mut detail = invalid.to_string();
        if invalid
            .errors()
            .first()
            .is_some_and(|error| error.field.is_empty())
        {
            detail.insert_str(0, "the body ");
        }
        Self {
            errors: invalid.errors().to_vec(),
            ..Self::new(Code::InvalidRequest, detail)
        }
    }
}

/// The status and the code of the problem that an error becomes.
pub(super) fn classify(error: &RouteError) -> (StatusCode, Code) {
    let code = match error {
        RouteError::Invalid(_) => Code::InvalidRequest,
        RouteError::NoAgents => Code::NoAgents,
        RouteError::DecisionFailed(_) => Code::DecisionFailed,
        RouteError::DecisionTimeout(_) => Code::DecisionTimeout,
        RouteError::Overloaded(_) => Code::Overloaded,
        RouteError::AgentsFailed { results, .. } => {
            let mut statuses = results.iter().filter_map(|it| it.error.as_ref()?.status);
            if statuses.any(|status| status == StatusCode::LOOP_DETECTED) {
                Code::RoutingLoop
            } else if results.iter().any(|it| it.status == ResultStatus::Error) {
                Code::AgentsFailed
            } else {
                return (StatusCode::GATEWAY_TIMEOUT, Code::AgentsFailed);
            }
        }
    };
    (code.status(), code)
}

impl From<RouteError> for Problem {
    fn from(error: RouteError) -> Self {
        let problem = match classify(&error) {
            (_, Code::RoutingLoop) => routing_loop(),
            (status, code) => Self::new(code, error.to_string()).with_status(status),
        };
        match error {
            RouteError::Invalid(invalid) => invalid.into(),
            RouteError::AgentsFailed { decision, results } => Self {
                decision: Some(decision),
                results,
                ..problem
            },
            _ => problem,
        }
    }
}

pub(super) fn routing_loop() -> Problem {
    Problem::new(
        Code::RoutingLoop,
        "the request went round in a circle: an agent's URL leads back to a router that called it",
    )
}

impl From<RegistryError> for Problem {
    fn from(error: RegistryError) -> Self {
        match error {
            RegistryError::Invalid(invalid) => invalid.into(),
            RegistryError::NotFound(detail) => Self::new(Code::NotFound, detail),
            RegistryError::Conflict(detail) => Self::new(Code::Conflict, detail),
            RegistryError::Precondition(detail) => Self::new(Code::PreconditionFailed, detail),
            RegistryError::Store(error) => error.into(),
            RegistryError::Model(_) => Self::new(Code::DecisionFailed, error.to_string()),
        }
    }
}

impl From<StoreError> for Problem {
    fn from(error: StoreError) -> Self {
        // The driver's words may name the database's host and user, so only the log gets them.
        tracing::warn!(%error, "the store failed a request");
        Self::new(
            Code::StoreUnavailable,
            "the store is unavailable; try again shortly (the server's log has the cause)",
        )
    }
}
