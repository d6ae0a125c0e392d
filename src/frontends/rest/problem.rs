//! Renders errors as problem details (RFC 9457).

use axum::response::{IntoResponse, Response};
use serde::Serialize;
use utoipa::ToSchema;

use crate::dispatch::AgentResult;
use crate::json::FieldError;
use crate::routing::{Decision, RouteError};
use crate::server::HttpError;
use crate::service::{ErrorCode, ServiceError};

/// The error that the REST handlers return.
pub(crate) struct Problem(HttpError);

impl<E: Into<HttpError>> From<E> for Problem {
    fn from(error: E) -> Self {
        Self(error.into())
    }
}

/// An error in the format of RFC 9457.
#[derive(Serialize, ToSchema)]
#[schema(as = Problem, example = json!({
    "status": 422, "title": "Unprocessable Entity", "code": "invalid_request",
    "detail": "activation_threshold must be strictly between 0 and 1, got 1.5",
    "errors": [{"field": "activation_threshold", "message": "must be strictly between 0 and 1, got 1.5"}]
}))]
pub(in crate::frontends) struct ProblemDetails<'a> {
    /// The HTTP status.
    status: u16,
    title: &'static str,
    code: ErrorCode,
    /// What went wrong, and how to fix it.
    detail: String,
    /// One entry for each invalid value.
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    errors: &'a [FieldError],
    /// The decision, if agents were selected and none answered.
    #[serde(skip_serializing_if = "Option::is_none")]
    decision: Option<&'a Decision>,
    /// The result of each call, if agents were selected and none answered.
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    results: &'a [AgentResult],
}

impl ProblemDetails<'_> {
    pub(in crate::frontends) const MEDIA_TYPE: &'static str = "application/problem+json";
}

impl Problem {
    pub(super) fn details(&self) -> ProblemDetails<'_> {
        let Self(error) = self;
        let status = error.status();
        let (decision, results) = match error {
            HttpError::Service(ServiceError::Route(RouteError::AgentsFailed {
                decision,
                results,
            })) => (Some(&**decision), results.as_slice()),
            _ => (None, &[][..]),
        };
        ProblemDetails {
            status: status.as_u16(),
            title: status.canonical_reason().unwrap_or_default(),
            code: error.code(),
            detail: error.message(),
            errors: error.field_errors(),
            decision,
            results,
        }
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let Self(error) = &self;
        error.response(error.status(), ProblemDetails::MEDIA_TYPE, &self.details())
    }
}
