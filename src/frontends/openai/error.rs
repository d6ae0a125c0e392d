//! Problems in the shape that OpenAI's clients understand.

use axum::http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use axum::http::{HeaderValue, StatusCode};
use axum::response::Response;
use serde::Serialize;
use serde_json::{Value, json};
use utoipa::ToSchema;

use crate::frontends::{Code, Problem};
use crate::json;

#[derive(Serialize, ToSchema)]
#[schema(as = OpenAiError)]
pub(in crate::frontends) struct ErrorReply {
    #[schema(inline)]
    error: Error,
}

#[derive(Serialize, ToSchema)]
struct Error {
    message: String,
    r#type: &'static str,
    param: Option<String>,
    #[schema(value_type = String)]
    code: Value,
}

impl From<&Problem> for ErrorReply {
    fn from(problem: &Problem) -> Self {
        let kind = match problem.status {
            401 => "authentication_error",
            403 => "permission_error",
            429 => "rate_limit_error",
            500.. => "server_error",
            _ => "invalid_request_error",
        };
        let code = match problem.code {
            Code::NotFound if problem.detail == super::no_such_model().detail => {
                "model_not_found".into()
            }
            code => json!(code),
        };
        let param = problem
            .errors
            .first()
            .map(|error| error.field.clone())
            .filter(|field| !field.is_empty());
        Self {
            error: Error {
                message: problem.detail.clone(),
                r#type: kind,
                param,
                code,
            },
        }
    }
}

/// Rewrites a problem's response in place.
pub(in crate::frontends) fn reshape(response: &mut Response, problem: &Problem) {
    if problem.code == Code::InvalidRequest {
        *response.status_mut() = StatusCode::BAD_REQUEST;
    }
    // SDKs repeat a failed call by themselves, which is safe only if no agent has seen it.
    let repeatable = matches!(
        problem.code,
        Code::RateLimited
            | Code::Overloaded
            | Code::RequestTimeout
            | Code::DecisionFailed
            | Code::DecisionTimeout
    );
    let headers = response.headers_mut();
    if !repeatable {
        headers.insert("x-should-retry", HeaderValue::from_static("false"));
    }
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    headers.remove(CONTENT_LENGTH);
    *response.body_mut() = json::raw(&ErrorReply::from(problem)).to_string().into();
}
