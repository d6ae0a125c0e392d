//! The HTTP client for models and agents.
//!
//! reqwest brings TLS, HTTP/2 and proxies. A call that needs none of them, as most inside a
//! cluster do, goes straight to the hyper client that reqwest is built on. That spares it the
//! layers for redirects and retries, which parse its URL twice and cannot be taken out.

use std::error::Error;
use std::time::Duration;

use hyper::header::{ACCEPT, HeaderValue, USER_AGENT};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::proxy::matcher::Matcher;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use reqwest::{Body, ClientBuilder, Proxy, Request, redirect};
use url::Url;

use super::AddressGuard;
use super::resolver::Resolver;

/// How the router introduces itself.
pub(crate) const PRODUCT: &str = concat!("decision-router/", env!("CARGO_PKG_VERSION"));
/// A host that drops packets should fail well before a slow answer would.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Often enough that no NAT forgets a connection on which a slow answer is awaited.
const KEEPALIVE: Duration = Duration::from_secs(15);
/// A peer that misses this many keep-alive probes is gone.
const KEEPALIVE_PROBES: u32 = 3;
/// A failed call to a model is safe to repeat, and a new TLS connection is slow.
const MODEL_IDLE_TIMEOUT: Duration = Duration::from_secs(90);
/// Shorter than the 5 s after which uvicorn and Node close an idle connection: a request sent
/// just as they do so would fail, and is not safe to repeat.
const AGENT_IDLE_TIMEOUT: Duration = Duration::from_secs(4);

pub(crate) type Response = hyper::Response<Body>;
type PlainClient = hyper_util::client::legacy::Client<HttpConnector<Resolver>, Body>;

/// Follows no redirect, which would take custom headers, and so keys, to another origin.
pub(crate) struct HttpClient {
    general: reqwest::Client,
    /// `None` if calls go through a proxy.
    plain: Option<PlainClient>,
}

impl HttpClient {
    /// The operator chose a model's URL, so it has no address guard, and the usual proxy
    /// variables count.
    pub(crate) fn for_model(url: Option<&Url>) -> reqwest::Result<Self> {
        let uri = url.and_then(|url| url.as_str().parse().ok());
        let direct = uri.is_some_and(|uri| Matcher::from_system().intercept(&uri).is_none());
        let builder = ClientBuilder::new();
        Self::new(builder, direct, Resolver::Open, MODEL_IDLE_TIMEOUT)
    }

    fn for_agents(proxy: Option<&Url>) -> reqwest::Result<Self> {
        let mut builder = ClientBuilder::new().no_proxy();
        if let Some(proxy) = proxy {
            builder = builder.proxy(Proxy::all(proxy.clone())?);
        }
        let direct = proxy.is_none();
        Self::new(builder, direct, Resolver::Guarded, AGENT_IDLE_TIMEOUT)
    }

    fn new(
        builder: ClientBuilder,
        direct: bool,
        resolver: Resolver,
        idle_timeout: Duration,
    ) -> reqwest::Result<Self> {
        let general = builder
            .dns_resolver(resolver)
            .connect_timeout(CONNECT_TIMEOUT)
            .tcp_keepalive(KEEPALIVE)
            .tcp_keepalive_interval(KEEPALIVE)
            .tcp_keepalive_retries(KEEPALIVE_PROBES)
            .pool_idle_timeout(idle_timeout)
            .redirect(redirect::Policy::none());
        Ok(Self {
            general: general.build()?,
            plain: direct.then(|| plain_client(resolver, idle_timeout)),
        })
    }

    /// The reply, whatever its status. The error is the cause, and holds no URL.
    pub(crate) async fn send(&self, mut request: Request) -> Result<Response, String> {
        for (name, default) in [(USER_AGENT, PRODUCT), (ACCEPT, "*/*")] {
            let header = request.headers_mut().entry(name);
            header.or_insert(HeaderValue::from_static(default));
        }
        match &self.plain {
            Some(plain) if request.url().scheme() == "http" => {
                let reply = plain.request(request.try_into().map_err(describe)?).await;
                Ok(reply.map_err(|error| root_cause(&error))?.map(Body::wrap))
            }
            _ => Ok(self
                .general
                .execute(request)
                .await
                .map_err(describe)?
                .into()),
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
        .build(connector)
}

/// The client for agents, with the rules that hold for all of them.
pub(crate) struct AgentClient {
    pub http: HttpClient,
    pub guard: AddressGuard,
    pub max_reply_bytes: usize,
}

impl AgentClient {
    pub(crate) fn new(
        guard: AddressGuard,
        proxy: Option<&Url>,
        max_reply_bytes: usize,
    ) -> reqwest::Result<Self> {
        Ok(Self {
            http: HttpClient::for_agents(proxy)?,
            guard,
            max_reply_bytes,
        })
    }
}

/// The root cause of a failed exchange, which unlike reqwest's own text holds no URL.
pub(crate) fn describe(error: reqwest::Error) -> String {
    root_cause(&error.without_url())
}

fn root_cause(error: &dyn Error) -> String {
    let causes = std::iter::successors(Some(error), |&cause| cause.source());
    causes.last().map(ToString::to_string).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use axum::http::{HeaderMap, StatusCode, Uri};
    use reqwest::Method;

    use super::*;
    use crate::outbound::start_of;

    /// One that takes the direct way, and one that leaves everything to reqwest.
    fn both_ways() -> [HttpClient; 2] {
        [true, false].map(|direct| {
            let builder = ClientBuilder::new().no_proxy().tls_certs_only([]);
            HttpClient::new(builder, direct, Resolver::Guarded, AGENT_IDLE_TIMEOUT).unwrap()
        })
    }

    fn post(url: &str) -> Request {
        let mut request = Request::new(Method::POST, url.parse().unwrap());
        *request.body_mut() = Some("hello".into());
        request
    }

    #[tokio::test]
    async fn both_ways_send_the_same_and_follow_no_redirect() {
        let echo = async |uri: Uri, headers: HeaderMap, body: String| {
            let mut lines = Vec::from_iter(headers.iter().map(|header| format!("{header:?}")));
            lines.sort();
            let seen = format!("{uri} {body} {}", lines.join(" "));
            (StatusCode::FOUND, [("location", "/elsewhere")], seen)
        };
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let port = listener.local_addr().unwrap().port();
        tokio::spawn(axum::serve(listener, axum::Router::new().fallback(echo)).into_future());
        for client in both_ways() {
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
    async fn both_ways_give_a_failure_its_cause_and_not_its_url() {
        let unheard = tokio::net::TcpSocket::new_v4().unwrap();
        unheard.bind(([127, 0, 0, 1], 0).into()).unwrap();
        let url = format!("http://{}/?key=secret", unheard.local_addr().unwrap());
        for client in both_ways() {
            let cause = client.send(post(&url)).await.unwrap_err();
            assert!(
                cause.contains("refused") && !cause.contains("secret"),
                "{cause}"
            );
        }
    }

    #[tokio::test]
    async fn an_https_url_is_never_called_in_the_clear() {
        use tokio::io::AsyncReadExt;
        const TLS_HANDSHAKE: u8 = 22;

        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("https://{}/", listener.local_addr().unwrap());
        for client in both_ways() {
            let first_byte = async { listener.accept().await.unwrap().0.read_u8().await.unwrap() };
            let (first_byte, reply) = tokio::join!(first_byte, client.send(post(&url)));
            assert_eq!((first_byte, reply.is_err()), (TLS_HANDSHAKE, true));
        }
    }
}
