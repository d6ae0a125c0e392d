//! Renders errors in the format that OpenAI's clients understand.

use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use utoipa::ToSchema;

use crate::json;
use crate::outbound::Lease;
use crate::server::HttpError;
use crate::service::ErrorCode;

const NO_SUCH_MODEL: &str =
    "there is no such model: use router, router/NAME or agent/NAME, as GET /v1/models lists them";

/// The error that this front end's handlers return.
pub(in crate::frontends) struct OpenAiError {
    cause: HttpError,
    /// OpenAI's own code for this error, if it has one that clients look for.
    openai_code: Option<&'static str>,
}

impl<E: Into<HttpError>> From<E> for OpenAiError {
    fn from(error: E) -> Self {
        Self {
            cause: error.into(),
            openai_code: None,
        }
    }
}

#[derive(Serialize, ToSchema)]
#[schema(as = OpenAiError)]
pub(in crate::frontends) struct ErrorBody {
    #[schema(inline)]
    error: ErrorFields,
}

impl ErrorBody {
    pub(in crate::frontends) const MEDIA_TYPE: &str = "application/json";
}

#[derive(Serialize, ToSchema)]
struct ErrorFields {
    message: String,
    r#type: &'static str,
    param: Option<String>,
    code: String,
}

impl OpenAiError {
    pub(super) fn model_not_found() -> Self {
        Self {
            cause: HttpError::NotFound(NO_SUCH_MODEL),
            openai_code: Some("model_not_found"),
        }
    }

    pub(super) fn body(&self) -> ErrorBody {
        let kind = match self.cause.status().as_u16() {
            401 => "authentication_error",
            403 => "permission_error",
            429 => "rate_limit_error",
            500.. => "server_error",
            _ => "invalid_request_error",
        };
        let field = self.cause.field_errors().first().map(|error| &error.field);
        ErrorBody {
            error: ErrorFields {
                message: self.cause.message(),
                r#type: kind,
                param: field.filter(|field| !field.is_empty()).cloned(),
                code: self
                    .openai_code
                    .map_or_else(|| json::name(&self.cause.code()), String::from),
            },
        }
    }
}

impl IntoResponse for OpenAiError {
    fn into_response(self) -> Response {
        let code = self.cause.code();
        let status = if code == ErrorCode::InvalidRequest {
            StatusCode::BAD_REQUEST
        } else {
            self.cause.status()
        };
        let mut response = self.cause.response(
            status,
            ErrorBody::MEDIA_TYPE,
            &self.body(),
            Lease::default(),
        );
        // SDKs retry a failed call by themselves, which is safe only if no agent has seen it.
        let safe_to_retry = matches!(
            code,
            ErrorCode::RateLimited
                | ErrorCode::Overloaded
                | ErrorCode::RequestTimeout
                | ErrorCode::DecisionFailed
                | ErrorCode::DecisionTimeout
        );
        if !safe_to_retry {
            let headers = response.headers_mut();
            headers.insert("x-should-retry", HeaderValue::from_static("false"));
        }
        response
    }
}
