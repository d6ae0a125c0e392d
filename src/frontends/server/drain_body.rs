//! The body of a request that is refused before it has been read. Left alone, it would have the
//! connection closed unannounced, and fail the next request that the client sends on it.

use std::convert::Infallible;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use axum::http::header::CONNECTION;
use axum::http::{HeaderValue, Request};
use axum::response::Response;
use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::{Body, Frame, Incoming, SizeHint};
use tokio::sync::oneshot;

use crate::frontends::middleware::Middleware;

/// A body this small and this prompt costs less to read than a new connection does.
const DISCARDED_BYTES: u64 = 64 * 1024;
const DISCARD_TIMEOUT: Duration = Duration::from_millis(20);

/// The gate's reply, on a connection that either is fit for more requests or says that it closes.
pub(super) async fn answer(
    gate: &Middleware,
    request: Request<Incoming>,
) -> Result<Response, Infallible> {
    let (give_back, mut given_back) = oneshot::channel();
    let request = request.map(|body| axum::body::Body::new(Lent(Some((body, give_back)))));
    let mut response = gate.handle(request).await?;
    if let Ok(rest) = given_back.try_recv()
        && !Box::pin(discard(rest)).await
    {
        let headers = response.headers_mut();
        headers.insert(CONNECTION, HeaderValue::from_static("close"));
    }
    Ok(response)
}

async fn discard(rest: Incoming) -> bool {
    let bytes = rest.size_hint().exact();
    bytes.is_some_and(|bytes| bytes <= DISCARDED_BYTES)
        && matches!(
            tokio::time::timeout(DISCARD_TIMEOUT, rest.collect()).await,
            Ok(Ok(_))
        )
}

/// A body that is given back if it is dropped before its end.
struct Lent(Option<(Incoming, oneshot::Sender<Incoming>)>);

impl Body for Lent {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
    ) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        let Some((body, _)) = &mut self.0 else {
            return Poll::Ready(None);
        };
        let frame = ready!(Pin::new(body).poll_frame(cx));
        if frame.is_none() {
            self.0 = None;
        }
        Poll::Ready(frame)
    }

    fn size_hint(&self) -> SizeHint {
        let rest = self.0.as_ref().map(|(body, _)| body.size_hint());
        rest.unwrap_or(SizeHint::with_exact(0))
    }
}

impl Drop for Lent {
    fn drop(&mut self) {
        if let Some((rest, give_back)) = self.0.take_if(|(body, _)| !body.is_end_stream()) {
            give_back.send(rest).ok();
        }
    }
}
