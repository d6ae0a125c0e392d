//! Everything that can fail an HTTP request, with its status and message. The body of the error
//! response is left to the front end.

use axum::http::header::{CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderName, HeaderValue, StatusCode};
use axum::response::Response;
use serde::Serialize;

use super::json_response;
use crate::dispatch::ResultStatus;
use crate::json::{FieldError, Invalid};
use crate::routing::RouteError;
use crate::service::{ErrorCode, ServiceError};

/// Tells OpenAI's SDKs whether to send a failed request again.
pub(crate) const SHOULD_RETRY: HeaderName = HeaderName::from_static("x-should-retry");

#[derive(Debug, thiserror::Error)]
pub(crate) enum HttpError {
    #[error(transparent)]
    Service(#[from] ServiceError),
    /// The text completes a sentence that starts with "the body".
    #[error("the body {0}")]
    MalformedBody(String),
    #[error("the body is larger than {max} bytes (limits.max_body_bytes)")]
    BodyTooLarge { max: usize },
    #[error("the import is larger than {max} bytes (limits.max_import_bytes)")]
    ImportTooLarge { max: usize },
    #[error("the body did not arrive in time (limits.client_timeout_ms)")]
    BodyTimeout,
    #[error(
        "the Host header names another server; to be reached by that name, add it to server.allowed_hosts (ROUTER_ALLOWED_HOSTS)"
    )]
    ForeignHost,
    #[error("pages of this Origin may not call the server; add it to server.cors_origins")]
    ForeignOrigin,
    #[error(
        "the Idempotency-Key header must be sent once, with 1 to 255 printable ASCII characters such as a UUID"
    )]
    BadIdempotencyKey,
    #[error("{0}")]
    NotFound(&'static str),
    #[error("this route takes only the methods in the Allow header")]
    MethodNotAllowed,
}

impl From<Invalid> for HttpError {
    fn from(invalid: Invalid) -> Self {
        Self::Service(invalid.into())
    }
}

impl HttpError {
    pub(crate) fn code(&self) -> ErrorCode {
        match self {
            Self::Service(error) => error.code(),
            Self::MalformedBody(_) => ErrorCode::MalformedJson,
            Self::BodyTooLarge { .. } | Self::ImportTooLarge { .. } => ErrorCode::TooLarge,
            Self::BodyTimeout => ErrorCode::RequestTimeout,
            Self::ForeignHost | Self::ForeignOrigin => ErrorCode::Forbidden,
            Self::BadIdempotencyKey => ErrorCode::InvalidIdempotencyKey,
            Self::NotFound(_) => ErrorCode::NotFound,
            Self::MethodNotAllowed => ErrorCode::MethodNotAllowed,
        }
    }

    pub(crate) fn status(&self) -> StatusCode {
        match self {
            Self::Service(ServiceError::Route(error)) => route_error_status(error),
            _ => status_of(self.code()),
        }
    }

    /// The cause and the fix, for the caller to read.
    pub(crate) fn message(&self) -> String {
        match self {
            Self::Service(error) => error.message(),
            _ => self.to_string(),
        }
    }

    /// The invalid values, if the request was refused for those.
    pub(crate) fn field_errors(&self) -> &[FieldError] {
        match self {
            Self::Service(ServiceError::Invalid(invalid)) => invalid.errors(),
            _ => &[],
        }
    }

    /// Builds a response around a front end's error body, with the headers that its status needs.
    pub(crate) fn response(
        &self,
        status: StatusCode,
        media_type: &'static str,
        body: &impl Serialize,
    ) -> Response {
        let mut response = json_response(body);
        *response.status_mut() = status;
        let headers = response.headers_mut();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static(media_type));
        if status == StatusCode::UNAUTHORIZED {
            headers.insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        } else if let Self::Service(ServiceError::RateLimited { retry_after_secs }) = self {
            headers.insert(RETRY_AFTER, (*retry_after_secs).into());
        } else if status == StatusCode::SERVICE_UNAVAILABLE {
            headers.insert(RETRY_AFTER, HeaderValue::from_static("1"));
        }
        // The middleware reads this for the request's log line.
        response.extensions_mut().insert(self.code());
        response
    }
}

/// If no agent answered and none of them failed outright, the request timed out.
pub(super) fn route_error_status(error: &RouteError) -> StatusCode {
    if let RouteError::AgentsFailed { results, .. } = error {
        let has = |status| results.iter().any(|result| result.status == status);
        if has(ResultStatus::Timeout) && !has(ResultStatus::Error) {
            return StatusCode::GATEWAY_TIMEOUT;
        }
    }
    status_of(error.code())
}

fn status_of(code: ErrorCode) -> StatusCode {
    match code {
        ErrorCode::MalformedJson | ErrorCode::InvalidIdempotencyKey => StatusCode::BAD_REQUEST,
        ErrorCode::Unauthorized => StatusCode::UNAUTHORIZED,
        ErrorCode::Forbidden => StatusCode::FORBIDDEN,
        ErrorCode::NotFound => StatusCode::NOT_FOUND,
        ErrorCode::MethodNotAllowed => StatusCode::METHOD_NOT_ALLOWED,
        ErrorCode::RequestTimeout => StatusCode::REQUEST_TIMEOUT,
        ErrorCode::Conflict | ErrorCode::NoAgents => StatusCode::CONFLICT,
        ErrorCode::PreconditionFailed => StatusCode::PRECONDITION_FAILED,
        ErrorCode::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
        ErrorCode::InvalidRequest | ErrorCode::IdempotencyKeyReused => {
            StatusCode::UNPROCESSABLE_ENTITY
        }
        // SDKs would retry a 409.
        ErrorCode::OutcomeUnknown => StatusCode::FAILED_DEPENDENCY,
        ErrorCode::RateLimited => StatusCode::TOO_MANY_REQUESTS,
        ErrorCode::InternalError => StatusCode::INTERNAL_SERVER_ERROR,
        ErrorCode::DecisionFailed | ErrorCode::AgentsFailed => StatusCode::BAD_GATEWAY,
        ErrorCode::Overloaded | ErrorCode::StoreUnavailable | ErrorCode::Starting => {
            StatusCode::SERVICE_UNAVAILABLE
        }
        ErrorCode::DecisionTimeout => StatusCode::GATEWAY_TIMEOUT,
        ErrorCode::RoutingLoop => StatusCode::LOOP_DETECTED,
    }
}
