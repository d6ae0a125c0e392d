//! The HTTP client for models and agents.
//!
//! A client whose calls may go through a proxy uses reqwest. Any other uses `direct`, which is faster.

use std::sync::Arc;

use hyper::header::{ACCEPT, HeaderValue, USER_AGENT};
use hyper_util::client::proxy::matcher::Matcher;
use reqwest::{Body, ClientBuilder, Proxy, Request, redirect};
use url::Url;

use super::direct::DirectClient;
use super::resolver::Resolver;
use super::timeouts::{
    AGENT_IDLE_TIMEOUTS, CONNECT_TIMEOUT, IdleTimeouts, KEEPALIVE, KEEPALIVE_PROBES,
    MODEL_IDLE_TIMEOUTS,
};
use super::{SendError, Tls, is_loopback};

/// The product name and version that the router identifies itself with, as in `User-Agent`.
pub(crate) const PRODUCT: &str = concat!("decision-router/", env!("CARGO_PKG_VERSION"));

pub(crate) type Response = hyper::Response<Body>;

/// An HTTP client that never follows redirects, because a redirect would send custom headers,
/// including API keys, to another origin.
#[derive(Clone)]
pub(crate) struct HttpClient(Transport);

#[derive(Clone)]
enum Transport {
    Direct(Arc<DirectClient>),
    Proxied(reqwest::Client),
}

impl HttpClient {
    /// Builds the client for a model. The operator chose its URL, so no address guard applies.
    pub(crate) fn for_model(url: Option<&Url>, tls: &Tls) -> Result<Self, SendError> {
        let proxied = url.and_then(system_proxy);
        Self::new(proxied, tls, Resolver::unrestricted(), MODEL_IDLE_TIMEOUTS)
    }

    /// Builds the client for a model's token endpoint, which never connects to a refused address.
    pub(crate) fn for_model_tokens(url: &Url, tls: &Tls) -> Result<Self, SendError> {
        let proxied = system_proxy(url);
        Self::new(proxied, tls, Resolver::guarded(), AGENT_IDLE_TIMEOUTS)
    }

    pub(super) fn for_agents(proxy: Option<&Url>, tls: &Tls) -> Result<Self, SendError> {
        let proxy = proxy.cloned().map(Proxy::all).transpose()?;
        let proxied = proxy.map(|proxy| ClientBuilder::new().no_proxy().proxy(proxy));
        Self::new(proxied, tls, Resolver::guarded(), AGENT_IDLE_TIMEOUTS)
    }

    /// `proxied` holds the proxy settings, if calls may go through one.
    fn new(
        proxied: Option<ClientBuilder>,
        tls: &Tls,
        resolver: Resolver,
        idle: IdleTimeouts,
    ) -> Result<Self, SendError> {
        let tls = tls.client_config();
        let tls = tls.map_err(|error| SendError::while_connecting(&error))?;
        let Some(builder) = proxied else {
            let client = DirectClient::new(resolver, tls, idle);
            return Ok(Self(Transport::Direct(Arc::new(client))));
        };
        let builder = builder
            .tls_backend_preconfigured(Arc::unwrap_or_clone(tls))
            .dns_resolver(resolver)
            .connect_timeout(CONNECT_TIMEOUT)
            .tcp_keepalive(KEEPALIVE)
            .tcp_keepalive_interval(KEEPALIVE)
            .tcp_keepalive_retries(KEEPALIVE_PROBES)
            .pool_idle_timeout(idle.tls_or_proxy)
            .redirect(redirect::Policy::none());
        Ok(Self(Transport::Proxied(builder.build()?)))
    }

    /// Sends the request and returns the response, whatever its status.
    pub(crate) async fn send(&self, mut request: Request) -> Result<Response, SendError> {
        let defaults = const {
            [
                (USER_AGENT, HeaderValue::from_static(PRODUCT)),
                (ACCEPT, HeaderValue::from_static("*/*")),
            ]
        };
        for (name, default) in defaults {
            request.headers_mut().entry(name).or_insert(default);
        }
        match &self.0 {
            Transport::Direct(client) => Ok(client.send(&mut request).await?.map(Body::wrap)),
            Transport::Proxied(client) => Ok(client.execute(request).await?.into()),
        }
    }
}

/// Returns the settings for calls to `url`, if the standard environment variables name a proxy for it.
fn system_proxy(url: &Url) -> Option<ClientBuilder> {
    let uri = url.as_str().parse().ok().filter(|_| !is_loopback(url))?;
    let proxy = Matcher::from_system().intercept(&uri);
    proxy.map(|_| ClientBuilder::new())
}

#[cfg(test)]
mod tests {
    use axum::http::{HeaderMap, StatusCode, Uri};
    use reqwest::Method;

    use super::*;
    use crate::outbound::read_error_body;

    /// Returns one client that calls hyper directly and one that always uses reqwest.
    fn both_clients() -> [HttpClient; 2] {
        [None, Some(ClientBuilder::new().no_proxy())].map(|proxied| {
            HttpClient::new(
                proxied,
                &Tls::default(),
                Resolver::guarded(),
                AGENT_IDLE_TIMEOUTS,
            )
            .unwrap()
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
            assert_eq!(read_error_body(reply).await, expected);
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
