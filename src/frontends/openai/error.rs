//! Renders errors in the format that OpenAI's clients understand.

use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use itertools::Itertools;
use serde::Serialize;
use utoipa::ToSchema;

use crate::dispatch::{AgentResult, CallErrorCode};
use crate::json;
use crate::routing::{Effect, RouteError};
use crate::server::{HttpError, SHOULD_RETRY};
use crate::service::{ErrorCode, ServiceError};

const NO_SUCH_MODEL: &str =
    "there is no such model: use router, router/NAME or agent/NAME, as GET /v1/models lists them";

/// The error that this front end's handlers return.
pub(in crate::frontends) struct OpenAiError {
    cause: HttpError,
    /// OpenAI's own code for this error, if it has one that clients look for.
    openai_code: Option<&'static str>,
    /// Replaces the cause's message, if that may quote an agent.
    neutral_message: Option<String>,
    effect: Effect,
}

impl<E: Into<HttpError>> From<E> for OpenAiError {
    fn from(error: E) -> Self {
        Self {
            cause: error.into(),
            openai_code: None,
            neutral_message: None,
            effect: Effect::None,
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
pub(super) struct ErrorFields {
    pub message: String,
    r#type: &'static str,
    pub param: Option<String>,
    pub code: &'static str,
    /// If an agent failed, the whole cause. It may quote the agent, so it is not for end users.
    #[serde(skip_serializing_if = "Option::is_none")]
    detail: Option<String>,
}

impl OpenAiError {
    pub(super) fn model_not_found() -> Self {
        Self {
            openai_code: Some("model_not_found"),
            ..HttpError::NotFound(NO_SUCH_MODEL).into()
        }
    }

    /// Chat UIs show an error's message to the user, so it does not repeat what an agent said.
    pub(super) fn of_routing(error: ServiceError, effect: Effect, request_id: &str) -> Self {
        let neutral_message = match &error {
            ServiceError::Route(RouteError::AgentsFailed { results, .. })
                if error.code() == ErrorCode::AgentsFailed =>
            {
                let failures = results.iter().filter_map(describe_failure).join("; ");
                Some(format!(
                    "no selected agent answered: {failures} (request id {request_id})"
                ))
            }
            _ => None,
        };
        Self {
            neutral_message,
            effect,
            ..error.into()
        }
    }

    fn status(&self) -> StatusCode {
        match self.cause.code() {
            // The other routers in the loop recognise it by its status.
            ErrorCode::RoutingLoop => self.cause.status(),
            // SDKs retry every 5xx status.
            _ if self.effect == Effect::Unrepeatable => StatusCode::FAILED_DEPENDENCY,
            ErrorCode::InvalidRequest => StatusCode::BAD_REQUEST,
            _ => self.cause.status(),
        }
    }

    pub(super) fn fields(&self) -> ErrorFields {
        // In a stream, the Vercel AI SDK retries every type of error but those of the 4xx statuses.
        let kind = match self.status().as_u16() {
            401 => "authentication_error",
            403 => "permission_error",
            429 => "rate_limit_error",
            500.. => "server_error",
            _ => "invalid_request_error",
        };
        let field = self.cause.field_errors().first().map(|error| &error.field);
        let (message, detail) = match self.neutral_message.clone() {
            Some(neutral) => (neutral, Some(self.cause.message())),
            None => (self.cause.message(), None),
        };
        ErrorFields {
            message,
            r#type: kind,
            param: field.filter(|field| !field.is_empty()).cloned(),
            code: self.openai_code.unwrap_or(json::name(&self.cause.code())),
            detail,
        }
    }

    pub(super) fn body(&self) -> ErrorBody {
        ErrorBody {
            error: self.fields(),
        }
    }
}

fn describe_failure(result: &AgentResult) -> Option<String> {
    let (agent, Some(error)) = (&result.agent, &result.error) else {
        return result.cause().map(String::from);
    };
    if let Some(status) = error.status {
        return Some(format!("{agent} answered with the status {status}"));
    }
    Some(match error.code {
        CallErrorCode::AgentUnreachable | CallErrorCode::CircuitOpen => {
            format!("{agent} is unavailable")
        }
        CallErrorCode::AgentError => format!("{agent} reported a failure"),
        CallErrorCode::BadReply if !error.is_not_json => {
            format!("{agent} sent a reply that cannot be used")
        }
        // The router wrote all of these messages.
        _ => error.message.clone(),
    })
}

impl IntoResponse for OpenAiError {
    fn into_response(self) -> Response {
        let (status, body) = (self.status(), self.body());
        let mut response = self.cause.response(status, ErrorBody::MEDIA_TYPE, &body);
        // SDKs retry a failed call by themselves, which is safe only if no agent has seen it.
        let is_temporary = matches!(status.as_u16(), 408 | 429 | 502..=504);
        if !is_temporary || self.effect != Effect::None {
            let headers = response.headers_mut();
            headers.insert(SHOULD_RETRY, HeaderValue::from_static("false"));
        }
        response
    }
}
