//! Keeps a client's retries from making an agent act twice, with or without an idempotency key.

use axum::http::HeaderMap;
use axum::response::Response;

use super::{OpenAi, OpenAiError};
use crate::server::{self, AdmittedRequest};

/// OpenAI's clients number every attempt from 0, so a request without this needs no remembering.
const RETRY_COUNT: &str = "x-stainless-retry-count";

/// Answers a request with `handler`, unless it repeats one that may have acted.
pub(super) async fn once<F>(
    openai: OpenAi,
    headers: HeaderMap,
    admitted: AdmittedRequest,
    handler: impl FnOnce(OpenAi, HeaderMap, AdmittedRequest) -> F,
) -> Result<Response, OpenAiError>
where
    F: Future<Output = Result<Response, OpenAiError>> + Send + 'static,
{
    let conversation_id = headers.get("x-conversation-id").cloned();
    let conversation_id = conversation_id.as_ref().map_or(&[][..], |id| id.as_bytes());
    if let Some(count) = headers.get(RETRY_COUNT)
        && admitted.arrival.idempotency_key.is_none()
    {
        let is_retry = count
            .to_str()
            .is_ok_and(|it| it.parse().is_ok_and(|it: u32| it > 0));
        let digest = admitted.digest(conversation_id);
        (openai.service).begin_attempt(&admitted.arrival, digest, is_retry)?;
    }
    let handler = |admitted| handler(openai, headers, admitted);
    server::once(admitted, conversation_id, handler).await
}
