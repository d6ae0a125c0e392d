//! The `Idempotency-Key` header. A stored run's reply is the whole HTTP response, so every route
//! replays in the same way, streamed or not.

use std::sync::Arc;

use axum::body::{Body, to_bytes};
use axum::http::response::Parts;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use tokio::sync::{mpsc, oneshot};
use tracing::Instrument;

use super::response::REPLAYED;
use super::{AdmittedRequest, HttpError, sse};
use crate::json;
use crate::service::{Claim, Run, ServiceError};

/// The header as the OpenAPI file describes it.
#[derive(utoipa::IntoParams)]
#[into_params(parameter_in = Header)]
#[expect(dead_code, reason = "describes the header in the OpenAPI file")]
pub(crate) struct IdempotencyHeader {
    /// Makes the request act only once. It continues if the client leaves, and for 24 hours a
    /// repeat with the same key gets the same reply.
    #[param(
        rename = "Idempotency-Key",
        nullable = false,
        min_length = 1,
        max_length = 255
    )]
    key: Option<String>,
}

/// Answers a request with `handler`, or as its stored run did. For `outside_body`, see
/// [`AdmittedRequest::digest`].
pub(crate) async fn once<F, E>(
    admitted: AdmittedRequest,
    outside_body: &[u8],
    handler: impl FnOnce(AdmittedRequest) -> F,
) -> Result<Response, E>
where
    F: Future<Output = Result<Response, E>> + Send + 'static,
    E: From<HttpError> + IntoResponse,
{
    let Some(key) = admitted.arrival.idempotency_key else {
        return handler(admitted).await;
    };
    let (log, digest) = (Arc::clone(&admitted.log), admitted.digest(outside_body));
    // Boxed, so that the future of a request without a key stays small.
    let claim = Box::pin(log.service.runs().claim(&admitted.arrival, key, &digest)).await;
    let response = match claim.map_err(HttpError::from)? {
        Claim::New(run) => {
            let (client, response) = oneshot::channel();
            let handling = handler(admitted);
            let running = async move {
                let response = handling.await.into_response();
                record(run, response, client).await;
            };
            tokio::spawn(running.in_current_span());
            response.await.ok()
        }
        Claim::Replay(reply) => replay(reply).inspect(|it| log.finish(it.status(), None)),
    };
    Ok(response.ok_or(HttpError::from(ServiceError::Internal))?)
}

/// Passes a response on to its client, and reads it to its end whether or not the client does.
async fn record(mut run: Run, response: Response, client: oneshot::Sender<Response>) {
    let is_stream = sse::is_stream(&response);
    let (head, body) = response.into_parts();
    run.write(head_line(&head).as_bytes());
    if !is_stream {
        let body = to_bytes(body, usize::MAX).await.unwrap_or_default();
        run.write(&body);
        run.finish().await;
        return drop(client.send(Response::from_parts(head, body.into())));
    }
    let (sender, mut receiver) = mpsc::channel(1);
    let forwarded = Body::from_stream(stream::poll_fn(move |cx| receiver.poll_recv(cx)));
    client.send(Response::from_parts(head, forwarded)).ok();
    let mut events = body.into_data_stream();
    while let Some(event) = events.next().await {
        run.write(event.as_deref().unwrap_or_default());
        sender.send(event).await.ok();
    }
    run.finish().await;
}

/// A stored response begins with a line of JSON that holds its status and headers.
fn head_line(head: &Parts) -> String {
    let headers = head.headers.iter();
    let headers = headers.filter_map(|(name, value)| Some((name.as_str(), value.to_str().ok()?)));
    let head = json::raw(&(head.status.as_u16(), Vec::from_iter(headers)));
    format!("{head}\n")
}

fn replay(reply: Vec<u8>) -> Option<Response> {
    let mut body = Bytes::from(reply);
    let head = body.split_to(memchr::memchr(b'\n', &body)? + 1);
    let (status, headers): (u16, Vec<(String, String)>) = serde_json::from_slice(&head).ok()?;
    let mut response = Response::builder().status(status).header(REPLAYED, "true");
    for (name, value) in headers {
        response = response.header(name, value);
    }
    response.body(body.into()).ok()
}
