//! The HTTP transport for rmcp's client. It applies the router's address guard and size limits, and
//! sends the headers of the one call that it serves.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use futures_util::stream::{self, BoxStream, StreamExt};
use hyper::Method;
use hyper::header::{ACCEPT, CONTENT_TYPE, HeaderName, HeaderValue, LOCATION};
use rmcp::model::ClientNotification::CancelledNotification;
use rmcp::model::{
    ClientJsonRpcMessage, ClientRequest, ErrorCode, ErrorData, RequestId, ServerJsonRpcMessage,
};
use rmcp::transport::streamable_http_client::{
    SseError, StreamableHttpClient, StreamableHttpError, StreamableHttpPostResponse as PostResponse,
};
use sse_stream::Sse;
use tokio_util::sync::CancellationToken;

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

/// The state that a call shares with the background tasks in which rmcp runs.
pub(super) struct TransportState {
    pub endpoint: Arc<AgentEndpoint>,
    /// The URL and the headers that all the requests share.
    base: Request,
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
        let mut base = endpoint.request(Method::POST, url, None, call)?;
        let accepted = HeaderValue::from_static("application/json, text/event-stream");
        base.headers.insert(ACCEPT, accepted);
        Ok(Self {
            endpoint: Arc::clone(endpoint),
            base,
            limit: endpoint.limit(call),
            delivery: call.map(|it| Arc::clone(&it.delivery)).unwrap_or_default(),
            idempotency_key: call.and_then(|it| it.idempotency_key.clone()),
            failure: OnceLock::new(),
            finished: CancellationToken::new(),
            cancel_sent: CancellationToken::new(),
        })
    }

    fn request(&self, method: Method, session: Option<&str>, headers: ExtraHeaders) -> Request {
        let session = session.and_then(|id| Some((SESSION_ID, id.parse().ok()?)));
        let mut request = self.base.clone();
        request.method = method;
        request.headers.extend(headers);
        request.headers.extend(session);
        request
    }

    async fn until_finished<T>(
        &self,
        work: impl Future<Output = Result<T, CallError>>,
    ) -> Result<T, TransportError> {
        let result = self.finished.run_until_cancelled(work).await;
        let result = result.ok_or(TransportError::TransportChannelClosed)?;
        result.map_err(|error| {
            let _ = self.failure.set(error.clone());
            self.finished.cancel();
            TransportError::Client(error)
        })
    }

    async fn send_rpc(
        self: &Arc<Self>,
        request: Request,
        id: RequestId,
        rpc: &ClientRequest,
    ) -> Result<PostResponse, CallError> {
        let is_call = matches!(rpc, ClientRequest::CallToolRequest(_));
        let is_discovery = matches!(rpc, ClientRequest::DiscoverRequest(_));
        let key = self.idempotency_key.as_ref().filter(|_| is_call);
        let request = request.with_idempotency_key(key);
        let mut response = self.endpoint.upstream.send(request).await?;
        if is_call {
            self.delivery.mark_answer(&mut response)?;
        }
        let status = response.status().as_u16();
        if status == 400 || (is_discovery && matches!(status, 403..=406 | 415 | 422 | 500 | 501)) {
            let message = ServerJsonRpcMessage::error(rpc_error_from(response).await, Some(id));
            return Ok(PostResponse::Json(message, None));
        }
        let response = self.successful(response).await?;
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
    async fn successful(&self, response: Response) -> Result<Response, CallError> {
        let is_redirect = response.status().is_redirection();
        let location = response.headers().get(LOCATION).filter(|_| is_redirect);
        let target = location.and_then(|it| self.base.url.join(it.to_str().ok()?).ok());
        let mut result = self.endpoint.successful(response).await;
        if let (Err(error), Some(target)) = (&mut result, target) {
            let target = self.endpoint.excerpt(&without_query(&target));
            error.message += &format!("; it redirects to {target}");
        }
        result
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
        Box::pin(stream::unfold((Arc::clone(self), events), next).fuse())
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
            ClientJsonRpcMessage::Request(rpc) => {
                let sent = state.send_rpc(request, own_id.unwrap_or(rpc.id), &rpc.request);
                return state.until_finished(sent).await;
            }
            ClientJsonRpcMessage::Notification(notice)
                if matches!(notice.notification, CancelledNotification(_)) =>
            {
                let _ = state.endpoint.send(request).await;
                state.cancel_sent.cancel();
            }
            _ => drop(state.until_finished(state.endpoint.send(request)).await?),
        }
        Ok(PostResponse::Accepted)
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
        let last = last.ok_or(TransportError::ServerDoesNotSupportSse)?;
        headers.insert(LAST_EVENT_ID, last);
        let request = state.request(Method::GET, session.as_deref(), headers);
        let response = state.until_finished(state.endpoint.send(request)).await?;
        Ok(state.stream(EventReader::new(response, state.limit.clone())))
    }
}
