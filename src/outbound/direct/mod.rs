//! Sends requests on hyper's own connections, with or without TLS.
//!
//! reqwest's redirect and retry layers, and the general pool of hyper-util beneath them, parse and
//! format each URL several times, which would cost more than all the routing rules do.

#[cfg(test)]
mod tests;

use std::error::Error;
use std::io;
use std::sync::Arc;

use hyper::body::Incoming;
use hyper::client::conn::{http1, http2};
use hyper::header::{HOST, HeaderValue};
use hyper::rt::{Read, Write};
use hyper_rustls::HttpsConnector;
use hyper_util::client::legacy::connect::{Connection, HttpConnector};
use hyper_util::rt::TokioExecutor;
use reqwest::{Body, Request};
use rustls::ClientConfig;
use tower::ServiceExt;
use tower::util::MapResponse;
use url::{Position, Url};

use super::SendError;
use super::connection::TcpConnection;
use super::pool::{ConnectionPool, Origin, Sender};
use super::resolver::Resolver;
use super::timeouts::{CONNECT_TIMEOUT, IdleTimeouts, KEEPALIVE, KEEPALIVE_PROBES};

/// A connection's read buffer is outside the memory budget, and by default grows to 400 KB. This is
/// also the limit for a reply's headers, and as much as the router accepts in a request.
const MAX_PLAIN_BUFFER_BYTES: usize = 64 * 1024;
/// Without this, an HTTP/2 connection whose packets are dropped would get every call for many minutes.
#[cfg(target_os = "linux")]
const MAX_UNACKNOWLEDGED: std::time::Duration = std::time::Duration::from_secs(30);
/// How many times a request is sent again after an HTTP/2 server has said that it did not process it.
const MAX_REFUSALS: usize = 2;

type Response = hyper::Response<Incoming>;

pub(super) struct DirectClient {
    connector: HttpConnector<Resolver>,
    tls: Arc<ClientConfig>,
    idle: IdleTimeouts,
    pool: Arc<ConnectionPool>,
}

impl DirectClient {
    pub(super) fn new(resolver: Resolver, tls: Arc<ClientConfig>, idle: IdleTimeouts) -> Self {
        let mut connector = HttpConnector::new_with_resolver(resolver);
        connector.enforce_http(false);
        connector.set_connect_timeout(Some(CONNECT_TIMEOUT));
        connector.set_nodelay(true);
        connector.set_keepalive(Some(KEEPALIVE));
        connector.set_keepalive_interval(Some(KEEPALIVE));
        connector.set_keepalive_retries(Some(KEEPALIVE_PROBES));
        Self {
            connector,
            tls,
            idle,
            pool: Arc::default(),
        }
    }

    /// A request is sent again only if the server is known not to have processed it.
    pub(super) async fn send(
        self: &Arc<Self>,
        request: &mut Request,
    ) -> Result<Response, SendError> {
        let origin = self.origin(request.url());
        let mut refusals_left = MAX_REFUSALS;
        loop {
            let (sender, is_reused) = match origin.take() {
                Some(sender) => (sender, true),
                None => Box::pin(self.connect_or_reuse(request.url(), &origin)).await?,
            };
            let mut sender = match sender {
                Sender::Http1(sender) => sender,
                Sender::Http2(sender) => {
                    match Box::pin(send_http2(request, &origin, &sender, refusals_left > 0)).await?
                    {
                        Some(response) => return Ok(response),
                        None => {
                            refusals_left -= 1;
                            continue;
                        }
                    }
                }
            };
            let sent = sender.try_send_request(take_http1(request, &origin)?);
            let mut error = match sent.await {
                Ok(response) => {
                    origin.put_back(sender);
                    return Ok(response);
                }
                Err(error) => error,
            };
            let Some(unsent) = error.take_message() else {
                return Err(SendError::after_connecting(error.error()));
            };
            // Nothing was written. That is routine only if the server has closed an idle connection.
            if !is_reused {
                return Err(SendError::while_connecting(error.error()));
            }
            let (head, body) = unsent.into_parts();
            (*request.headers_mut(), *request.body_mut()) = (head.headers, Some(body));
        }
    }

    fn origin(&self, url: &Url) -> Arc<Origin> {
        let host = || {
            let host = HeaderValue::from_str(&url[Position::BeforeHost..Position::AfterPort]);
            host.unwrap_or(HeaderValue::from_static(""))
        };
        let idle_timeout = match url.scheme() {
            "http" => self.idle.plain,
            _ => self.idle.tls_or_proxy,
        };
        self.pool
            .origin(&url[..Position::AfterPort], host, idle_timeout)
    }

    /// Opens a connection, but takes one that is freed first, as under a server's limit on connections.
    /// Also returns whether the connection has been used before.
    async fn connect_or_reuse(
        self: &Arc<Self>,
        url: &Url,
        origin: &Arc<Origin>,
    ) -> Result<(Sender, bool), SendError> {
        let (client, url, shared) = (Arc::clone(self), url.clone(), Arc::clone(origin));
        let mut connecting = Box::pin(async move { client.connect(&url, &shared).await });
        let freed = tokio::select! {
            sender = &mut connecting => return Ok((sender?, false)),
            sender = origin.next_free() => sender,
        };
        // The pool was too small, so the new connection is still needed.
        let origin = Arc::clone(origin);
        tokio::spawn(async move {
            if let Ok(Sender::Http1(sender)) = connecting.await {
                origin.put_back(sender);
            }
        });
        Ok((freed, true))
    }

    async fn connect(&self, url: &Url, origin: &Origin) -> Result<Sender, SendError> {
        let address = url[..Position::AfterPort].parse().map_err(invalid_url)?;
        let mut connector = self.connector.clone();
        let mut http1 = http1::Builder::new();
        if url.scheme() == "http" {
            let stream = connector.oneshot(address).await;
            let stream = stream.map_err(|error| SendError::while_connecting(&error))?;
            http1.max_buf_size(MAX_PLAIN_BUFFER_BYTES);
            return start_http1(&http1, TcpConnection(stream)).await;
        }
        #[cfg(target_os = "linux")]
        connector.set_tcp_user_timeout(Some(MAX_UNACKNOWLEDGED));
        let connector = MapResponse::new(connector, TcpConnection);
        let connecting = HttpsConnector::from((connector, Arc::clone(&self.tls))).oneshot(address);
        let stream = tokio::time::timeout(CONNECT_TIMEOUT, connecting).await;
        let stream =
            stream.unwrap_or_else(|_| Err(io::Error::from(io::ErrorKind::TimedOut).into()));
        let stream = stream.map_err(|error| SendError::while_connecting(&*error))?;
        if !stream.connected().is_negotiated_h2() {
            return start_http1(&http1, stream).await;
        }
        let started = http2::handshake(TokioExecutor::new(), stream).await;
        let (sender, connection) = started.map_err(|error| SendError::while_connecting(&error))?;
        tokio::spawn(connection);
        let sender = Arc::new(sender);
        origin.share(&sender);
        Ok(Sender::Http2(sender))
    }
}

/// Returns `None` if the request was refused and is to be sent again. Servers routinely end an HTTP/2
/// connection after some number of requests, and refuse those that were on their way.
async fn send_http2(
    request: &mut Request,
    origin: &Origin,
    sender: &Arc<http2::SendRequest<Body>>,
    may_repeat: bool,
) -> Result<Option<Response>, SendError> {
    let copy = may_repeat.then(|| request.try_clone()).flatten();
    let url = request.url()[..Position::AfterQuery].parse();
    let message = take(request, url.map_err(invalid_url)?);
    let sent = http2::SendRequest::clone(sender).try_send_request(message);
    let error = match sent.await {
        Ok(response) => return Ok(Some(response)),
        Err(error) => error,
    };
    if error.message().is_none() && !is_refusal(error.error()) {
        return Err(SendError::after_connecting(error.error()));
    }
    origin.retire(sender);
    *request = copy.ok_or_else(|| SendError::while_connecting(error.error()))?;
    Ok(None)
}

async fn start_http1(
    builder: &http1::Builder,
    stream: impl Read + Write + Unpin + Send + 'static,
) -> Result<Sender, SendError> {
    let started = builder.handshake(stream).await;
    let (sender, connection) = started.map_err(|error| SendError::while_connecting(&error))?;
    tokio::spawn(connection);
    Ok(Sender::Http1(sender))
}

fn take_http1(request: &mut Request, origin: &Origin) -> Result<hyper::Request<Body>, SendError> {
    let target = &request.url()[Position::BeforePath..Position::AfterQuery];
    let mut message = take(request, target.parse().map_err(invalid_url)?);
    let host = message.headers_mut().entry(HOST);
    host.or_insert_with(|| origin.host.clone());
    Ok(message)
}

/// Moves a request's headers and body into a message for `target`.
fn take(request: &mut Request, target: hyper::Uri) -> hyper::Request<Body> {
    let mut message = hyper::Request::new(request.body_mut().take().unwrap_or_default());
    *message.method_mut() = request.method().clone();
    *message.uri_mut() = target;
    *message.headers_mut() = std::mem::take(request.headers_mut());
    message
}

fn invalid_url(error: hyper::http::uri::InvalidUri) -> SendError {
    SendError::while_connecting(&error)
}

/// Whether an HTTP/2 server has said that it did not process a request: RFC 9113, section 8.7.
fn is_refusal(error: &hyper::Error) -> bool {
    let cause = error.source().and_then(|it| it.downcast_ref::<h2::Error>());
    cause.is_some_and(|cause| match cause.reason().filter(|_| cause.is_remote()) {
        Some(h2::Reason::NO_ERROR) => cause.is_go_away(),
        Some(h2::Reason::REFUSED_STREAM) => cause.is_reset(),
        _ => false,
    })
}
