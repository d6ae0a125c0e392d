//! Drains the body of a request that was refused before its body was read. Otherwise hyper would
//! close the connection without notice, and the client's next request on it would fail.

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
use tower::Service;

/// A body that is this small and arrives this quickly costs less to read than a new connection.
const MAX_DRAINED_BYTES: u64 = 64 * 1024;
const DRAIN_TIMEOUT: Duration = Duration::from_millis(20);

/// Handles a request. Afterwards the connection is either ready for the next one, or the response
/// says that it will close.
pub(super) async fn handle(
    mut routes: axum::Router,
    request: Request<Incoming>,
) -> Result<Response, Infallible> {
    let (sender, mut unread) = oneshot::channel();
    let request = request.map(|body| ReturnOnDrop(Some((body, sender))));
    let mut response = routes.call(request).await?;
    if let Ok(rest) = unread.try_recv()
        && !Box::pin(drain(rest)).await
    {
        let headers = response.headers_mut();
        headers.insert(CONNECTION, HeaderValue::from_static("close"));
    }
    Ok(response)
}

/// Returns whether the whole body was read.
async fn drain(rest: Incoming) -> bool {
    let bytes = rest.size_hint().exact();
    bytes.is_some_and(|bytes| bytes <= MAX_DRAINED_BYTES)
        && matches!(
            tokio::time::timeout(DRAIN_TIMEOUT, rest.collect()).await,
            Ok(Ok(_))
        )
}

/// A body that sends its unread part back if it is dropped before its end.
struct ReturnOnDrop(Option<(Incoming, oneshot::Sender<Incoming>)>);

impl Body for ReturnOnDrop {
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

impl Drop for ReturnOnDrop {
    fn drop(&mut self) {
        if let Some((rest, sender)) = self.0.take_if(|(body, _)| !body.is_end_stream()) {
            sender.send(rest).ok();
        }
    }
}
