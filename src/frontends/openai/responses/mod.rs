//! `POST /v1/responses`.

mod input;
mod object;
mod request;
mod writer;

use axum::http::HeaderMap;
use axum::response::Response;

use self::request::ResponseRequest;
use self::writer::ResponseWriter;
use super::{OpenAiError, State, retries};
use crate::routing::Request;
use crate::server::sse::ServerSentEvent;
use crate::server::{AdmittedRequest, IdempotencyHeader};
use crate::service::Service;

/// Route a chat in the Responses format
///
/// Does the same as `POST /v1/chat/completions`. The router stores no responses, so each request
/// holds the whole chat or names a conversation in its header. Apart from sampling and length
/// options, fields that are not listed here are ignored.
#[utoipa::path(
    post, path = "/v1/responses", tag = "OpenAI-compatible", operation_id = "create_response",
    request_body = ResponseRequest,
    params(IdempotencyHeader, ("X-Conversation-Id" = Option<String>, Header, description = "The same as `conversation_id`")),
    responses(
        (status = 200, description = "A response, with the router's `decision` as an extra field", content(
            (Object = "application/json"), (ServerSentEvent = "text/event-stream"),
        )),
        (status = 400, description = "The request is not valid, or the selected agents cannot honour it"),
        (status = 404, description = "`model_not_found`"),
        (status = 409, description = "`no_agents`"),
        (status = 422, description = "`idempotency_key_reused`"),
        (status = 424, description = "`agents_failed` or `outcome_unknown`: an agent may have acted, so do not retry"),
        (status = 502, description = "`decision_failed`, or `agents_failed` if a retry is safe"),
        (status = 504, description = "`decision_timeout`, or `agents_failed` if a retry is safe"),
        (status = 508, description = "`routing_loop`"),
    )
)]
pub(super) async fn create(
    axum::extract::State(openai): State,
    headers: HeaderMap,
    admitted: AdmittedRequest,
) -> Result<Response, OpenAiError> {
    retries::once(openai, headers, admitted, read).await
}

fn read(
    service: &Service,
    headers: &HeaderMap,
    admitted: &AdmittedRequest,
) -> Result<(Request, ResponseWriter), OpenAiError> {
    let (json, arrival) = (&admitted.json, &admitted.arrival);
    let recent = service.recent_messages(&arrival.principal);
    let body = ResponseRequest::parse(json)?;
    let chat = body.to_chat(json, &recent, &arrival.admission.lease)?;
    let request = chat.into_request(service, headers, admitted)?;
    let recent = body.allows_storing().then(|| recent.answering(&request));
    let writer = ResponseWriter::new(&arrival.id, body.into_echo(), recent);
    Ok((request, writer))
}
