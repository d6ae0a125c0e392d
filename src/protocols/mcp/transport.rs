//! The HTTP transport for rmcp's client. It applies the router's address guard and size limits, and
//! sends the headers of the one call that it serves.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use futures_util::stream::{self, BoxStream, StreamExt};
use hyper::Method;
use hyper::header::{ACCEPT, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue, LOCATION};
use rmcp::model::{
    ClientJsonRpcMessage, ClientNotification, ClientRequest, ErrorCode, ErrorData, RequestId,
    ServerJsonRpcMessage,
};
use rmcp::transport::streamable_http_client::{
    SseError, StreamableHttpClient, StreamableHttpError, StreamableHttpPostResponse as PostResponse,
};
use sse_stream::Sse;
use tokio_util::sync::CancellationToken;
use url::Url;

use super::rewrite::{for_rmcp, repeat_id};
use crate::dispatch::{Call, CallError, Delivery};
use crate::json;
use crate::outbound::{ReplyLimit, Request, Response, read_error_body, without_query};
use crate::protocols::endpoint::AgentEndpoint;
use crate::protocols::events::{EventReader, incomplete_reply};

const SESSION_ID: HeaderName = HeaderName::from_static("mcp-session-id");
const LAST_EVENT_ID: HeaderName = HeaderName::from_static("last-event-id");

type ExtraHeaders = HashMap<HeaderName, HeaderValue>;
type TransportError = StreamableHttpError<CallError>;
type EventStream = BoxStream<'static, Result<Sse, SseError>>;

#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    Discover,
    CallTool,
    Other,
}

/// The state that a call shares with the background tasks in which rmcp runs.
pub(super) struct TransportState {
    pub endpoint: Arc<AgentEndpoint>,
    url: Url,
    headers: HeaderMap,
    pub limit: ReplyLimit,
    delivery: Arc<Delivery>,
    idempotency_key: Option<HeaderValue>,
    /// The first failure, kept as a [`CallError`] because rmcp would wrap it or retry.
    pub failure: OnceLock<CallError>,
    /// Cancelled when the call has failed or finished, which aborts every pending request.
    pub finished: CancellationToken,
    /// Cancelled once the server has been notified that a request is cancelled.
    pub cancel_sent: CancellationToken,
}

impl TransportState {
    pub(super) fn new(
        endpoint: &Arc<AgentEndpoint>,
        call: Option<&Call>,
    ) -> Result<Self, CallError> {
        let url = match call {
            Some(call) => endpoint.url(call)?,
            None => endpoint.sample_url().clone(),
        };
        let mut headers = endpoint.headers(&url, call)?;
        let accepted = HeaderValue::from_static("application/json, text/event-stream");
        headers.insert(ACCEPT, accepted);
        Ok(Self {
            endpoint: Arc::clone(endpoint),
            url,
            headers,
            limit: endpoint.limit(call),
            delivery: call.map(|it| Arc::clone(&it.delivery)).unwrap_or_default(),
            idempotency_key: call.and_then(|it| it.idempotency_key.clone()),
            failure: OnceLock::new(),
            finished: CancellationToken::new(),
            cancel_sent: CancellationToken::new(),
        })
    }

    fn request(&self, method: Method, session: Option<&str>, headers: ExtraHeaders) -> Request {
        let mut request = Request::new(method, self.url.clone());
        let request_headers = &mut request.headers;
        request_headers.clone_from(&self.headers);
        request_headers.extend(headers);
        request_headers.extend(session.and_then(|id| Some((SESSION_ID, id.parse().ok()?))));
        request
    }

    fn fail(&self, error: CallError) -> TransportError {
        let _ = self.failure.set(error.clone());
        self.finished.cancel();
        TransportError::Client(error)
    }

    async fn until_finished<T>(
        &self,
        work: impl Future<Output = Result<T, CallError>>,
    ) -> Result<T, TransportError> {
        match self.finished.run_until_cancelled(work).await {
            Some(result) => result.map_err(|error| self.fail(error)),
            None => Err(TransportError::TransportChannelClosed),
        }
    }

    async fn send_rpc(
        self: &Arc<Self>,
        request: Request,
        id: RequestId,
        purpose: Purpose,
    ) -> Result<PostResponse, CallError> {
        let key = self.idempotency_key.as_ref();
        let request = request.with_idempotency_key(key.filter(|_| purpose == Purpose::CallTool));
        let mut response = self.endpoint.send_any_status(request).await?;
        if purpose == Purpose::CallTool {
            self.delivery.mark_answer(&mut response)?;
        }
        let status = response.status().as_u16();
        let is_discovery = purpose == Purpose::Discover;
        if status == 400 || (is_discovery && matches!(status, 403..=406 | 415 | 422 | 500 | 501)) {
            let error = rpc_error_from(response).await;
            return Ok(PostResponse::Json(
                ServerJsonRpcMessage::error(error, Some(id)),
                None,
            ));
        }
        if !response.status().is_success() {
            return Err(self.status_error(response).await);
        }
        let session = response.headers().get(SESSION_ID);
        let session = session.and_then(|id| id.to_str().ok()).map(String::from);
        let mut events = EventReader::new(response, self.limit.clone());
        if events.is_stream {
            return Ok(PostResponse::Sse(self.stream(events), session));
        }
        const EXPECTED: &str = "an MCP response to the request";
        let data = events.next().await?.ok_or_else(incomplete_reply)?;
        let data = for_rmcp(data);
        let message = match self.endpoint.parse(&data, EXPECTED)? {
            // An error's id may be null, or one that was never sent.
            ServerJsonRpcMessage::Error(error) => {
                ServerJsonRpcMessage::error(error.error, Some(id))
            }
            ServerJsonRpcMessage::Response(reply) if reply.id.to_string() == id.to_string() => {
                ServerJsonRpcMessage::Response(reply)
            }
            _ => return Err(self.endpoint.unexpected_reply(&data, EXPECTED)),
        };
        Ok(PostResponse::Json(message, session))
    }

    /// Names the target of a redirect, which usually differs from the URL only by a slash.
    async fn status_error(&self, response: Response) -> CallError {
        let is_redirect = response.status().is_redirection();
        let location = response.headers().get(LOCATION).filter(|_| is_redirect);
        let target = location.and_then(|location| self.url.join(location.to_str().ok()?).ok());
        let mut error = self.endpoint.status_error(response).await;
        if let Some(target) = target {
            let target = self.endpoint.excerpt(&without_query(&target));
            error.message = format!("{}; it redirects to {target}", error.message);
        }
        error
    }

    fn stream(self: &Arc<Self>, events: EventReader) -> EventStream {
        let next = |(state, mut events): (Arc<Self>, EventReader)| async move {
            let event = state.until_finished(events.next_event()).await.ok()??;
            let event = Sse {
                event: None,
                data: Some(for_rmcp(event.data)).filter(|data| !data.is_empty()),
                id: event.id,
                retry: event.retry,
            };
            Some((Ok(event), (state, events)))
        };
        stream::unfold((Arc::clone(self), events), next)
            .fuse()
            .boxed()
    }
}

/// Extracts the JSON-RPC error from an error response. Older servers reject `server/discover` in
/// many different ways, and rmcp uses the error code to decide whether to fall back to the older
/// handshake.
async fn rpc_error_from(response: Response) -> ErrorData {
    let status = response.status();
    let body = read_error_body(response).await;
    match serde_json::from_str(&body) {
        Ok(ServerJsonRpcMessage::Error(reply)) => reply.error,
        _ => ErrorData::new(ErrorCode::INVALID_REQUEST, format!("{status} {body}"), None),
    }
}

#[derive(Clone)]
pub(super) struct McpHttpClient(pub Arc<TransportState>);

impl StreamableHttpClient for McpHttpClient {
    type Error = CallError;

    async fn post_message(
        &self,
        _uri: Arc<str>,
        mut message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        _auth: Option<String>,
        mut headers: ExtraHeaders,
    ) -> Result<PostResponse, TransportError> {
        let state = &self.0;
        let mut own_id = None;
        if let ClientJsonRpcMessage::Request(rpc_request) = &mut message
            && let ClientRequest::CallToolRequest(call) = &rpc_request.request
            && (call.params.request_state.is_some() || call.params.input_responses.is_some())
        {
            own_id = Some(rpc_request.id.clone());
            rpc_request.id = repeat_id(&rpc_request.id);
        }
        let mut body = Vec::new();
        json::write(&mut body, &message);
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        let mut request = state.request(Method::POST, session.as_deref(), headers);
        request.body = body.into();
        match message {
            ClientJsonRpcMessage::Request(rpc_request) => {
                let purpose = match rpc_request.request {
                    ClientRequest::DiscoverRequest(_) => Purpose::Discover,
                    ClientRequest::CallToolRequest(_) => Purpose::CallTool,
                    _ => Purpose::Other,
                };
                let id = own_id.unwrap_or(rpc_request.id);
                state
                    .until_finished(state.send_rpc(request, id, purpose))
                    .await
            }
            ClientJsonRpcMessage::Notification(notification)
                if matches!(
                    notification.notification,
                    ClientNotification::CancelledNotification(_)
                ) =>
            {
                let _ = state.endpoint.send(request).await;
                state.cancel_sent.cancel();
                Ok(PostResponse::Accepted)
            }
            _ => state
                .until_finished(state.endpoint.send(request))
                .await
                .map(|_| PostResponse::Accepted),
        }
    }

    async fn delete_session(
        &self,
        _uri: Arc<str>,
        session: Arc<str>,
        _auth: Option<String>,
        headers: ExtraHeaders,
    ) -> Result<(), TransportError> {
        // A server may refuse this, and then lets the session expire by itself.
        let request = self.0.request(Method::DELETE, Some(&session), headers);
        let _ = self.0.endpoint.send(request).await;
        Ok(())
    }

    /// Resumes a response stream that the server has paused. The standalone stream for
    /// server-initiated messages is not opened, because a single call has no use for it.
    async fn get_stream(
        &self,
        _uri: Arc<str>,
        session: Option<Arc<str>>,
        last_event_id: Option<String>,
        _auth: Option<String>,
        mut headers: ExtraHeaders,
    ) -> Result<EventStream, TransportError> {
        let state = &self.0;
        let last = last_event_id.and_then(|id| id.parse().ok());
        headers.insert(
            LAST_EVENT_ID,
            last.ok_or(TransportError::ServerDoesNotSupportSse)?,
        );
        let request = state.request(Method::GET, session.as_deref(), headers);
        let response = state.until_finished(state.endpoint.send(request)).await?;
        Ok(state.stream(EventReader::new(response, state.limit.clone())))
    }
}
