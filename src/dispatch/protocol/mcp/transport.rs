//! The HTTP side of rmcp's client, made to keep the router's rules: the address guard, the size
//! caps, and the headers of the one call that it serves.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use futures_util::stream::{self, BoxStream, StreamExt};
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Method, Request};
use rmcp::model::{
    ClientJsonRpcMessage, ClientNotification, ClientRequest, ErrorCode, ErrorData, RequestId,
    ServerJsonRpcMessage,
};
use rmcp::transport::streamable_http_client::{
    SseError, StreamableHttpClient, StreamableHttpError, StreamableHttpPostResponse as Posted,
};
use sse_stream::Sse;
use tokio_util::sync::CancellationToken;
use url::Url;

use crate::dispatch::protocol::endpoint::{Endpoint, leased};
use crate::dispatch::protocol::events::{Events, cut_short};
use crate::dispatch::{Call, CallError};
use crate::json;
use crate::outbound::{Lease, Response, start_of};

const SESSION_ID: HeaderName = HeaderName::from_static("mcp-session-id");
const LAST_EVENT_ID: HeaderName = HeaderName::from_static("last-event-id");

type Headers = HashMap<HeaderName, HeaderValue>;
type Failure = StreamableHttpError<CallError>;
type EventStream = BoxStream<'static, Result<Sse, SseError>>;

/// rmcp works in tasks of its own, which share this with the call.
pub(super) struct Link {
    pub endpoint: Arc<Endpoint>,
    url: Url,
    headers: HeaderMap,
    lease: Lease,
    /// The first failure, in our own words: rmcp would wrap it, or try again.
    pub failure: OnceLock<CallError>,
    /// Ends every request that still waits, once the call has failed or is over.
    pub over: CancellationToken,
    /// Set once the server has been told that a request is given up.
    pub cancel_sent: CancellationToken,
}

impl Link {
    pub(super) fn new(endpoint: &Arc<Endpoint>, call: Option<&Call>) -> Result<Self, CallError> {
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
            lease: call.map(|call| call.lease.clone()).unwrap_or_default(),
            failure: OnceLock::new(),
            over: CancellationToken::new(),
            cancel_sent: CancellationToken::new(),
        })
    }

    fn request(&self, method: Method, session: Option<&str>, headers: Headers) -> Request {
        let mut request = Request::new(method, self.url.clone());
        let all = request.headers_mut();
        all.clone_from(&self.headers);
        all.extend(headers);
        all.extend(session.and_then(|id| Some((SESSION_ID, id.parse().ok()?))));
        request
    }

    fn fail(&self, error: CallError) -> Failure {
        let _ = self.failure.set(error.clone());
        self.over.cancel();
        Failure::Client(error)
    }

    async fn until_over<T>(
        &self,
        work: impl Future<Output = Result<T, CallError>>,
    ) -> Result<T, Failure> {
        match self.over.run_until_cancelled(work).await {
            Some(result) => result.map_err(|error| self.fail(error)),
            None => Err(Failure::TransportChannelClosed),
        }
    }

    async fn ask(
        self: &Arc<Self>,
        request: Request,
        id: RequestId,
        is_probe: bool,
    ) -> Result<Posted, CallError> {
        let response = self.endpoint.exchange(request).await?;
        let status = response.status().as_u16();
        if status == 400 || (is_probe && matches!(status, 404..=406 | 415 | 422 | 500 | 501)) {
            let error = rejection(response).await;
            return Ok(Posted::Json(
                ServerJsonRpcMessage::error(error, Some(id)),
                None,
            ));
        }
        if !response.status().is_success() {
            return Err(self.endpoint.refusal(response).await);
        }
        let session = response.headers().get(SESSION_ID);
        let session = session.and_then(|id| id.to_str().ok()).map(String::from);
        let mut events = Events::new(&self.endpoint, response, &self.lease);
        if events.is_stream {
            return Ok(Posted::Sse(self.stream(events), session));
        }
        const SHAPE: &str = "an MCP response to the request";
        let data = events.next().await?.ok_or_else(cut_short)?;
        let message = match self.endpoint.parse(&data, SHAPE)? {
            // An error's id may be null, or one that was never sent.
            ServerJsonRpcMessage::Error(error) => {
                ServerJsonRpcMessage::error(error.error, Some(id))
            }
            ServerJsonRpcMessage::Response(reply) if reply.id.to_string() == id.to_string() => {
                ServerJsonRpcMessage::Response(reply)
            }
            _ => return Err(self.endpoint.unexpected(&data, SHAPE)),
        };
        Ok(Posted::Json(message, session))
    }

    fn stream(self: &Arc<Self>, events: Events) -> EventStream {
        let next = |(link, mut events): (Arc<Self>, Events)| async move {
            let event = link.until_over(events.next_event()).await.ok()??;
            let event = Sse {
                event: None,
                data: Some(event.data).filter(|data| !data.is_empty()),
                id: event.id,
                retry: event.retry,
            };
            Some((Ok(event), (link, events)))
        };
        stream::unfold((Arc::clone(self), events), next)
            .fuse()
            .boxed()
    }
}

/// The JSON-RPC error in a refusal. Older servers turn `server/discover` away in many ways, and
/// rmcp tells by the error's code whether to go on with the older handshake.
async fn rejection(response: Response) -> ErrorData {
    let (status, body) = (response.status(), start_of(response).await);
    match serde_json::from_str(&body) {
        Ok(ServerJsonRpcMessage::Error(reply)) => reply.error,
        _ => ErrorData::new(ErrorCode::INVALID_REQUEST, format!("{status} {body}"), None),
    }
}

#[derive(Clone)]
pub(super) struct Http(pub Arc<Link>);

impl StreamableHttpClient for Http {
    type Error = CallError;

    async fn post_message(
        &self,
        _uri: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        _auth: Option<String>,
        mut headers: Headers,
    ) -> Result<Posted, Failure> {
        let (link, mut body) = (&self.0, Vec::new());
        json::write(&mut body, &message);
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        let mut request = link.request(Method::POST, session.as_deref(), headers);
        *request.body_mut() = Some(leased(body, &link.lease).map_err(|error| link.fail(error))?);
        match message {
            ClientJsonRpcMessage::Request(asked) => {
                let is_probe = matches!(asked.request, ClientRequest::DiscoverRequest(_));
                link.until_over(link.ask(request, asked.id, is_probe)).await
            }
            ClientJsonRpcMessage::Notification(told)
                if matches!(
                    told.notification,
                    ClientNotification::CancelledNotification(_)
                ) =>
            {
                let _ = link.endpoint.send(request).await;
                link.cancel_sent.cancel();
                Ok(Posted::Accepted)
            }
            _ => link
                .until_over(link.endpoint.send(request))
                .await
                .map(|_| Posted::Accepted),
        }
    }

    async fn delete_session(
        &self,
        _uri: Arc<str>,
        session: Arc<str>,
        _auth: Option<String>,
        headers: Headers,
    ) -> Result<(), Failure> {
        // A server may refuse this, and then lets the session expire by itself.
        let request = self.0.request(Method::DELETE, Some(&session), headers);
        let _ = self.0.endpoint.send(request).await;
        Ok(())
    }

    /// Resumes a reply that the server has paused. The stream for a server's own news is of no
    /// use to a single call.
    async fn get_stream(
        &self,
        _uri: Arc<str>,
        session: Option<Arc<str>>,
        last_event_id: Option<String>,
        _auth: Option<String>,
        mut headers: Headers,
    ) -> Result<EventStream, Failure> {
        let link = &self.0;
        let last = last_event_id.and_then(|id| id.parse().ok());
        headers.insert(LAST_EVENT_ID, last.ok_or(Failure::ServerDoesNotSupportSse)?);
        let request = link.request(Method::GET, session.as_deref(), headers);
        let response = link.until_over(link.endpoint.send(request)).await?;
        Ok(link.stream(Events::new(&link.endpoint, response, &link.lease)))
    }
}
