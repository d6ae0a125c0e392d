//! `POST /v1/chat/completions`.

mod request;
mod writer;

use axum::http::HeaderMap;
use axum::response::Response;

use self::request::ChatRequest;
use self::writer::CompletionWriter;
use super::{OpenAiError, State, retries};
use crate::routing::Request;
use crate::server::sse::ServerSentEvent;
use crate::server::{AdmittedRequest, IdempotencyHeader};
use crate::service::Service;

/// Route a chat
///
/// Routes on the text of the last user message, with the earlier messages as history. System
/// messages go to the agents, and not to the decision model. Tools, images, a response format
/// and sampling and length options are passed on if one agent with the protocol `openai` is selected.
/// Other fields that are not listed here are ignored.
#[utoipa::path(
    post, path = "/v1/chat/completions", tag = "OpenAI-compatible", operation_id = "create_chat_completion",
    request_body = ChatRequest,
    params(IdempotencyHeader, ("X-Conversation-Id" = Option<String>, Header, description = "The same as `conversation_id`")),
    responses(
        (status = 200, description = "A chat completion, with the router's `decision` as an extra field", content(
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
pub(super) async fn complete(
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
) -> Result<(Request, CompletionWriter), OpenAiError> {
    let (json, arrival) = (&admitted.json, &admitted.arrival);
    let body = ChatRequest::parse(json)?;
    let request = body
        .to_chat(json)?
        .into_request(service, headers, admitted)?;
    let include_usage = body.includes_usage();
    let writer = CompletionWriter::new(&arrival.id, body.into_model(), include_usage);
    Ok((request, writer))
}
