//! Serves one client's connection, and records in the pool what it is doing.

use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::http::header::CONNECTION;
use axum::http::{HeaderValue, Request};
use axum::response::Response;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{copy, sink};
use tokio::net::TcpStream;
use tokio_util::task::task_tracker::TaskTrackerToken;
use tower::Service;

use super::pool::{Activity, Close, Phase, Slot};
use super::request_body::RequestBody;
use super::write_timeout::WriteTimeout;

/// Limits a request's headers, and how much of a body or a stream a connection buffers.
pub(super) const BUFFER_BYTES: usize = 64 * 1024;
/// How long the rest of a refused request is read and discarded.
const LINGER: Duration = Duration::from_secs(2);

/// `router` returns the routes for each new request, and `timeout` is `limits.client_timeout_ms`.
pub(super) async fn serve(
    mut stream: TcpStream,
    router: impl Fn() -> axum::Router,
    timeout: Duration,
    slot: &Slot,
    open: TaskTrackerToken,
) {
    stream.set_nodelay(true).ok();
    let served = {
        let (reader, writer) = stream.split();
        let writer = WriteTimeout::new(writer, timeout, &slot.activity);
        let service = service_fn(|request| Box::pin(respond(router(), request, slot)));
        let mut builder = http1::Builder::new();
        builder
            .timer(TokioTimer::new())
            .header_read_timeout(timeout)
            .max_buf_size(BUFFER_BYTES);
        let io = TokioIo::new(tokio::io::join(reader, writer));
        let mut connection = pin!(builder.serve_connection(io, service));
        loop {
            tokio::select! {
                biased;
                served = connection.as_mut() => break served,
                close = slot.closing() => match close {
                    Close::AfterRequest => connection.as_mut().graceful_shutdown(),
                    Close::Now => return,
                },
            }
        }
    };
    drop(open);
    // Closing with unread bytes resets the connection, and the client may never see our error.
    if served.is_ok() {
        let mut sink = sink();
        let discarding = tokio::time::timeout(LINGER, copy(&mut stream, &mut sink));
        tokio::select! { _ = discarding => {}, Close::Now = slot.closing() => {} }
    }
}

/// Afterwards the connection is either ready for the next request, or the response says that it
/// will close.
async fn respond(
    mut routes: axum::Router,
    request: Request<Incoming>,
    slot: &Slot,
) -> Result<Response, Infallible> {
    let idle = IdleOnDrop(Arc::clone(&slot.activity));
    let (request, unread) = RequestBody::wrap(request, &slot.activity);
    let mut response = routes.call(request).await?;
    if !unread.drain().await || slot.is_pool_nearly_full() {
        let headers = response.headers_mut();
        headers.insert(CONNECTION, HeaderValue::from_static("close"));
    }
    // The closure lives for as long as the body does.
    let holding_idle = move |error| {
        let _ = &idle;
        error
    };
    Ok(response.map(|body| Body::new(body.map_err(holding_idle))))
}

struct IdleOnDrop(Arc<Activity>);

impl Drop for IdleOnDrop {
    fn drop(&mut self) {
        self.0.enter(Phase::Idle);
    }
}
