//! Keeps a client's retries from making an agent act twice, with or without an idempotency key.

use axum::http::HeaderMap;
use axum::response::Response;

use super::answer::{ReplyWriter, respond};
use super::{OpenAi, OpenAiError};
use crate::routing::Request;
use crate::server::{self, AdmittedRequest};
use crate::service::Service;

/// OpenAI's clients number every attempt from 0, so a request without this needs no remembering.
const RETRY_COUNT: &str = "x-stainless-retry-count";

/// Makes the request to route, and the writer of its reply, in one of the API's formats.
type Read<W> = fn(&Service, &HeaderMap, &AdmittedRequest) -> Result<(Request, W), OpenAiError>;

/// Answers a request, unless it repeats one that may have acted.
pub(super) async fn once<W: ReplyWriter>(
    OpenAi(service): OpenAi,
    headers: HeaderMap,
    admitted: AdmittedRequest,
    read: Read<W>,
) -> Result<Response, OpenAiError> {
    let conversation_id = headers.get("x-conversation-id").cloned();
    let conversation_id = conversation_id.as_ref().map_or(&[][..], |id| id.as_bytes());
    if let Some(count) = headers.get(RETRY_COUNT)
        && admitted.arrival.idempotency_key.is_none()
    {
        let count = count.to_str().unwrap_or_default();
        let is_retry = count.parse::<u32>().is_ok_and(|it| it > 0);
        let digest = admitted.digest(conversation_id);
        service.begin_attempt(&admitted.arrival, digest, is_retry)?;
    }
    let handler = |admitted: AdmittedRequest| async move {
        let (request, writer) = read(&service, &headers, &admitted)?;
        drop(admitted.json);
        respond(service, admitted.arrival, admitted.log, request, writer).await
    };
    server::once(admitted, conversation_id, handler).await
}
