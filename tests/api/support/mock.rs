//! A mock server on loopback that records its requests and replies with the test's handler.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::extract::{ConnectInfo, Request};
use axum::http::HeaderMap;
use axum::response::{IntoResponse, Response};
use axum::serve::ListenerExt;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use super::soon;

/// A request that a mock received.
#[derive(Clone, Debug)]
pub struct Seen {
    pub method: String,
    /// The path, including the query.
    pub path: String,
    pub headers: HeaderMap,
    pub text: String,
    /// Null if the body is not JSON.
    pub json: Value,
    /// The number of requests that arrived before this one.
    pub number: usize,
    /// The client's address, which identifies the connection.
    pub client: SocketAddr,
}

impl Seen {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().unwrap())
    }
}

pub struct Mock {
    /// The base URL, such as `http://127.0.0.1:40123`.
    pub url: String,
    seen: watch::Receiver<Vec<Seen>>,
    ended: watch::Receiver<usize>,
    _server: AbortOnDropHandle<()>,
}

pub fn json_reply(value: Value) -> Response {
    ([("content-type", "application/json")], value.to_string()).into_response()
}

/// Counts a handler as ended, whether it finished or its client disconnected.
struct EndGuard(watch::Sender<usize>);

impl Drop for EndGuard {
    fn drop(&mut self) {
        self.0.send_modify(|ended| *ended += 1);
    }
}

impl Mock {
    /// Answers every method and path with `answer`. Its future is dropped if the client
    /// disconnects.
    pub async fn start<F, R>(answer: impl Fn(Seen) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = R> + Send + 'static,
        R: IntoResponse,
    {
        let (record, seen) = watch::channel(Vec::new());
        let (end, ended) = watch::channel(0);
        let answer = Arc::new(answer);
        let routes = axum::Router::new().fallback(move |request: Request| async move {
            let (parts, body) = request.into_parts();
            let body = axum::body::to_bytes(body, usize::MAX)
                .await
                .unwrap_or_default();
            let mut seen = Seen {
                method: parts.method.to_string(),
                path: parts.uri.to_string(),
                headers: parts.headers,
                text: String::from_utf8_lossy(&body).into_owned(),
                json: serde_json::from_slice(&body).unwrap_or_default(),
                number: 0,
                client: parts.extensions.get::<ConnectInfo<_>>().unwrap().0,
            };
            record.send_modify(|all| {
                seen.number = all.len();
                all.push(seen.clone());
            });
            let _guard = EndGuard(end);
            answer(seen).await.into_response()
        });
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        // Otherwise a reply's last write may wait 40 ms, while later calls open other connections.
        let listener = listener.tap_io(|stream| stream.set_nodelay(true).unwrap_or(()));
        let routes = routes.into_make_service_with_connect_info::<SocketAddr>();
        let server = tokio::spawn(async { axum::serve(listener, routes).await.unwrap() });
        Self {
            url,
            seen,
            ended,
            _server: AbortOnDropHandle::new(server),
        }
    }

    /// Serves any number of agents. `/NAME` replies with `"NAME answers"`, except that a name that
    /// starts with `fail` returns 500, one that starts with `unavailable` returns 503, one that
    /// starts with `decline` declines, and one that starts with `hang` never replies.
    pub async fn agents() -> Self {
        Self::start(async |seen: Seen| match &seen.path[1..] {
            name if name.starts_with("fail") => {
                (axum::http::StatusCode::INTERNAL_SERVER_ERROR, "it broke").into_response()
            }
            name if name.starts_with("unavailable") => {
                axum::http::StatusCode::SERVICE_UNAVAILABLE.into_response()
            }
            name if name.starts_with("decline") => {
                ([("x-agent-status", "declined")], "not my area").into_response()
            }
            name if name.starts_with("hang") => std::future::pending().await,
            name => format!("{name} answers").into_response(),
        })
        .await
    }

    /// Returns an agent record for each name, pointing at `/NAME` on this server.
    pub fn named(&self, names: &[&str]) -> Value {
        names
            .iter()
            .map(|name| json!({"name": name, "url": format!("{}/{name}", self.url)}))
            .collect()
    }

    /// Returns the requests received so far.
    pub fn seen(&self) -> Vec<Seen> {
        self.seen.borrow().clone()
    }

    pub fn last(&self) -> Seen {
        self.seen.borrow().last().expect("no request came").clone()
    }

    /// Waits until this many requests have arrived.
    pub async fn arrived(&self, count: usize) {
        soon(self.seen.clone().wait_for(|seen| seen.len() >= count))
            .await
            .unwrap();
    }

    /// Waits until this many requests have been answered, or dropped by their client.
    pub async fn ended(&self, count: usize) {
        soon(self.ended.clone().wait_for(|ended| *ended >= count))
            .await
            .unwrap();
    }
}
