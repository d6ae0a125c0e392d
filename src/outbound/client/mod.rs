//! The HTTP client for every call that the router makes. It speaks HTTP/1.1 alone, so that calls
//! never queue behind a server's limit on the streams of one connection.
//!
//! This is hyper-util's client, which reqwest wraps. reqwest's redirect and retry layers copy the
//! headers and parse the URL of every call, which is a large part of a routed request's time.

#[cfg(test)]
mod tests;

use std::time::Duration;

use bytes::Bytes;
use http_body_util::Full;
use hyper::header::{ACCEPT, HeaderValue, PROXY_AUTHORIZATION, USER_AGENT};
use hyper_util::client::legacy::Client;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use url::Position;

use super::body::ReplyBody;
use super::connector::Connector;
use super::resolver::Resolver;
use super::{AddressGuard, Proxies, Request, SendError, SendFailure, Tls};

const PRODUCT: &str = concat!("decision-router/", env!("CARGO_PKG_VERSION"));
/// A connection's read buffer is outside the memory budget, and by default grows to 400 KB. This is
/// also the limit for a reply's headers, and as much as the router accepts in a request.
const MAX_BUFFER_BYTES: usize = 64 * 1024;
/// Idle connections to a model are kept for long, because a new TLS connection is slow and a call
/// that fails on a stale one is safe to retry.
const LONG_IDLE: Duration = Duration::from_secs(90);
/// A request that is sent just as an agent closes an idle connection is lost, and it cannot be sent
/// again, because the failure looks the same as when the agent has read the request. So the router
/// gives up a connection before any server does: gunicorn waits 2 s, and the least that most can be
/// set to is 1 s. A busy agent's connections are still reused.
const SHORT_TLS_IDLE: Duration = Duration::from_millis(750);
/// A new plain connection costs so little that this also allows for fractions of a second.
const SHORT_PLAIN_IDLE: Duration = Duration::from_millis(250);

pub(crate) type Response = hyper::Response<ReplyBody>;

/// It never follows redirects, because a redirect would send custom headers, including API keys, to
/// another origin. It sends a request again only if none of it was written.
#[derive(Clone)]
pub(crate) struct HttpClient {
    plain: Client<Connector, Full<Bytes>>,
    secure: Client<Connector, Full<Bytes>>,
    proxies: Proxies,
    guard: Option<AddressGuard>,
}

impl HttpClient {
    /// Builds a client for addresses that the operator chose, such as a model's.
    pub(crate) fn trusted(proxies: Proxies, tls: &Tls) -> Self {
        Self::new(None, proxies, tls, [LONG_IDLE; 2])
    }

    /// Builds a client for agents and token endpoints, which never connects to a refused address.
    pub(crate) fn guarded(guard: AddressGuard, proxies: Proxies, tls: &Tls) -> Self {
        let idle = [SHORT_PLAIN_IDLE, SHORT_TLS_IDLE];
        Self::new(Some(guard), proxies, tls, idle)
    }

    fn new(guard: Option<AddressGuard>, proxies: Proxies, tls: &Tls, idle: [Duration; 2]) -> Self {
        let connector = Connector {
            resolver: Resolver::system(guard.is_some()),
            proxies: proxies.clone(),
            tls: tls.clone(),
        };
        let [plain, secure] = idle.map(|idle_timeout| {
            Client::builder(TokioExecutor::new())
                .pool_timer(TokioTimer::new())
                .pool_idle_timeout(idle_timeout)
                .http1_max_buf_size(MAX_BUFFER_BYTES)
                .build(connector.clone())
        });
        Self {
            plain,
            secure,
            proxies,
            guard,
        }
    }

    /// Sends the request and returns the response, whatever its status.
    pub(crate) async fn send(&self, request: Request) -> Result<Response, SendError> {
        let (url, mut headers) = (request.url, request.headers);
        if let Some(Err(rule)) = self.guard.as_ref().map(|guard| guard.check(&url)) {
            let cause = format!("its URL {rule}");
            return Err(SendError::new(SendFailure::Forbidden, cause));
        }
        let uri = url[..Position::AfterQuery].parse();
        let uri = uri.map_err(|error| SendError::new(SendFailure::Unreachable, error))?;
        let product = const { HeaderValue::from_static(PRODUCT) };
        headers.entry(USER_AGENT).or_insert(product);
        let anything = const { HeaderValue::from_static("*/*") };
        headers.entry(ACCEPT).or_insert(anything);
        let is_plain = url.scheme() == "http";
        // With TLS, the proxy's credentials go with the request for a tunnel instead.
        if is_plain
            && let Some(proxy) = self.proxies.intercept(&uri)
            && let Some(credentials) = proxy.basic_auth()
        {
            headers.insert(PROXY_AUTHORIZATION, credentials.clone());
        }
        let body_bytes = request.body.len();
        let mut message = hyper::Request::new(Full::new(request.body));
        *message.method_mut() = request.method;
        *message.uri_mut() = uri;
        *message.headers_mut() = headers;
        let pool = if is_plain { &self.plain } else { &self.secure };
        let sent = pool.request(message).await;
        let response = sent.map_err(|error| SendError::from_client(&error, body_bytes))?;
        Ok(response.map(|body| ReplyBody(Some(body))))
    }
}
