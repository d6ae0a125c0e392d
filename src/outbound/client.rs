//! The HTTP client for models and agents.
//!
//! reqwest provides TLS, HTTP/2 and proxies. A call that needs none of them, like most calls inside
//! a cluster, goes directly to the hyper client that reqwest is built on. This skips reqwest's
//! redirect and retry layers, which parse the URL twice and cannot be removed.

use std::time::Duration;

use hyper::header::{ACCEPT, HeaderValue, USER_AGENT};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::proxy::matcher::Matcher;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use reqwest::{Body, ClientBuilder, Proxy, Request, redirect};
use tokio::net::TcpStream;
use tower::util::MapResponse;
use url::Url;

use super::connection::PlainConnection;
use super::resolver::Resolver;
use super::{SendError, Tls};

/// The product name and version that the router identifies itself with, as in `User-Agent`.
pub(crate) const PRODUCT: &str = concat!("decision-router/", env!("CARGO_PKG_VERSION"));
/// A call to a host that drops packets should fail well before a slow answer would time out.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Frequent enough that a NAT does not drop a connection that is waiting for a slow answer.
const KEEPALIVE: Duration = Duration::from_secs(15);
/// A peer that misses this many keep-alive probes is considered dead.
const KEEPALIVE_PROBES: u32 = 3;
/// Idle connections to a model are kept for long, because a new TLS connection is slow and a call
/// that fails on a stale one is safe to retry.
const MODEL_IDLE_TIMEOUTS: IdleTimeouts = IdleTimeouts {
    plain: Duration::from_secs(90),
    tls_or_proxy: Duration::from_secs(90),
};
/// A request that is sent just as the agent closes an idle connection is lost, and it cannot be sent
/// again, because the failure looks the same as when the agent has read the request. So the router
/// gives up a connection before any server does: gunicorn waits 2 s, and the least that most can be
/// set to is 1 s. A busy agent's connections are still reused.
const AGENT_IDLE_TIMEOUTS: IdleTimeouts = IdleTimeouts {
    // A new plain connection costs so little that this also allows for fractions of a second.
    plain: Duration::from_millis(250),
    tls_or_proxy: Duration::from_millis(750),
};
/// A connection's read buffer is outside the memory budget, and by default grows to 400 KB. This is
/// also the limit for a reply's headers, and as much as the router accepts in a request.
const MAX_BUFFER_BYTES: usize = 64 * 1024;

pub(crate) type Response = hyper::Response<Body>;
type PlainConnector =
    MapResponse<HttpConnector<Resolver>, fn(TokioIo<TcpStream>) -> PlainConnection>;
type PlainClient = hyper_util::client::legacy::Client<PlainConnector, Body>;

/// How long an unused connection is kept for another call.
#[derive(Clone, Copy)]
struct IdleTimeouts {
    plain: Duration,
    tls_or_proxy: Duration,
}

/// An HTTP client that never follows redirects, because a redirect would send custom headers,
/// including API keys, to another origin.
#[derive(Clone)]
pub(crate) struct HttpClient {
    reqwest_client: reqwest::Client,
    /// `None` if calls go through a proxy.
    plain: Option<PlainClient>,
}

impl HttpClient {
    /// Builds the client for a model. The operator chose its URL, so no address guard applies, and
    /// the standard proxy environment variables are honoured.
    pub(crate) fn for_model(url: Option<&Url>, tls: &Tls) -> reqwest::Result<Self> {
        let uri = url.and_then(|url| url.as_str().parse().ok());
        let direct = uri.is_some_and(|uri| Matcher::from_system().intercept(&uri).is_none());
        let builder = tls.client_builder();
        Self::new(
            builder,
            direct,
            Resolver::unrestricted(),
            MODEL_IDLE_TIMEOUTS,
        )
    }

    /// Builds the client for a model's token endpoint. It honours the same proxy variables, but
    /// never connects to a refused address.
    pub(crate) fn for_model_tokens(tls: &Tls) -> reqwest::Result<Self> {
        let builder = tls.client_builder();
        Self::new(builder, false, Resolver::guarded(), AGENT_IDLE_TIMEOUTS)
    }

    pub(super) fn for_agents(proxy: Option<&Url>, tls: &Tls) -> reqwest::Result<Self> {
        let mut builder = tls.client_builder().no_proxy();
        if let Some(proxy) = proxy {
            builder = builder.proxy(Proxy::all(proxy.clone())?);
        }
        let direct = proxy.is_none();
        Self::new(builder, direct, Resolver::guarded(), AGENT_IDLE_TIMEOUTS)
    }

    fn new(
        builder: ClientBuilder,
        direct: bool,
        resolver: Resolver,
        idle: IdleTimeouts,
    ) -> reqwest::Result<Self> {
        let reqwest_client = builder
            .dns_resolver(resolver.clone())
            .connect_timeout(CONNECT_TIMEOUT)
            .tcp_keepalive(KEEPALIVE)
            .tcp_keepalive_interval(KEEPALIVE)
            .tcp_keepalive_retries(KEEPALIVE_PROBES)
            .pool_idle_timeout(idle.tls_or_proxy)
            .redirect(redirect::Policy::none());
        Ok(Self {
            reqwest_client: reqwest_client.build()?,
            plain: direct.then(|| plain_client(resolver, idle.plain)),
        })
    }

    /// Sends the request and returns the response, whatever its status.
    pub(crate) async fn send(&self, mut request: Request) -> Result<Response, SendError> {
        for (name, default) in [(USER_AGENT, PRODUCT), (ACCEPT, "*/*")] {
            let header = request.headers_mut().entry(name);
            header.or_insert(HeaderValue::from_static(default));
        }
        match &self.plain {
            Some(plain) if request.url().scheme() == "http" => {
                Ok(plain.request(request.try_into()?).await?.map(Body::wrap))
            }
            _ => Ok(self.reqwest_client.execute(request).await?.into()),
        }
    }
}

fn plain_client(resolver: Resolver, idle_timeout: Duration) -> PlainClient {
    let mut connector = HttpConnector::new_with_resolver(resolver);
    connector.set_connect_timeout(Some(CONNECT_TIMEOUT));
    connector.set_nodelay(true);
    connector.set_keepalive(Some(KEEPALIVE));
    connector.set_keepalive_interval(Some(KEEPALIVE));
    connector.set_keepalive_retries(Some(KEEPALIVE_PROBES));
    hyper_util::client::legacy::Client::builder(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .pool_idle_timeout(idle_timeout)
        .http1_max_buf_size(MAX_BUFFER_BYTES)
        .build(PlainConnector::new(connector, PlainConnection))
}

#[cfg(test)]
mod tests {
    use axum::http::{HeaderMap, StatusCode, Uri};
    use reqwest::Method;

    use super::*;
    use crate::outbound::start_of;

    /// Returns one client that calls hyper directly and one that always uses reqwest.
    fn both_clients() -> [HttpClient; 2] {
        [true, false].map(|direct| {
            let builder = ClientBuilder::new().no_proxy().tls_certs_only([]);
            HttpClient::new(builder, direct, Resolver::guarded(), AGENT_IDLE_TIMEOUTS).unwrap()
        })
    }

    fn post(url: &str) -> Request {
        let mut request = Request::new(Method::POST, url.parse().unwrap());
        *request.body_mut() = Some("hello".into());
        request
    }

    #[tokio::test]
    async fn both_clients_send_the_same_request_and_follow_no_redirect() {
        let echo = async |uri: Uri, headers: HeaderMap, body: String| {
            let mut lines = Vec::from_iter(headers.iter().map(|header| format!("{header:?}")));
            lines.sort();
            let seen = format!("{uri} {body} {}", lines.join(" "));
            (StatusCode::FOUND, [("location", "/elsewhere")], seen)
        };
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let port = listener.local_addr().unwrap().port();
        tokio::spawn(axum::serve(listener, axum::Router::new().fallback(echo)).into_future());
        for client in both_clients() {
            let url = format!("http://localhost:{port}/a b?c=d#e");
            let reply = client.send(post(&url)).await.unwrap();
            assert_eq!(reply.status(), 302);
            let expected = format!(
                r#"/a%20b?c=d hello ("accept", "*/*") ("content-length", "5") ("host", "localhost:{port}") ("user-agent", "{PRODUCT}")"#
            );
            assert_eq!(start_of(reply).await, expected);
        }
    }

    #[tokio::test]
    async fn both_clients_report_the_cause_of_a_failure_without_its_url() {
        let not_listening = tokio::net::TcpSocket::new_v4().unwrap();
        not_listening.bind(([127, 0, 0, 1], 0).into()).unwrap();
        let url = format!("http://{}/?key=secret", not_listening.local_addr().unwrap());
        for client in both_clients() {
            let error = client.send(post(&url)).await.unwrap_err();
            assert!(!error.is_local() && !error.is_disconnect());
            let cause = error.to_string();
            assert!(
                cause.contains("refused") && !cause.contains("secret"),
                "{cause}"
            );
        }
    }

    #[tokio::test]
    async fn an_https_url_is_never_called_without_tls() {
        use tokio::io::AsyncReadExt;
        const TLS_HANDSHAKE: u8 = 22;

        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("https://{}/", listener.local_addr().unwrap());
        for client in both_clients() {
            let first_byte = async { listener.accept().await.unwrap().0.read_u8().await.unwrap() };
            let (first_byte, reply) = tokio::join!(first_byte, client.send(post(&url)));
            assert_eq!((first_byte, reply.is_err()), (TLS_HANDSHAKE, true));
        }
    }
}
