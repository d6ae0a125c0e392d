//! Drains the body of a request that was refused before its body was read. Otherwise hyper would
//! close the connection without notice, and the client's next request on it would fail.
//! It also tells the pool while a handler waits for a body.

use std::convert::Infallible;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use axum::http::header::CONNECTION;
use axum::http::{HeaderValue, Request};
use axum::response::Response;
use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::{Body, Frame, Incoming, SizeHint};
use tokio::sync::oneshot;
use tower::Service;

use super::activity::{Activity, Awaited};

/// A body that is this small and arrives this quickly costs less to read than a new connection.
const MAX_DRAINED_BYTES: u64 = 64 * 1024;
const DRAIN_TIMEOUT: Duration = Duration::from_millis(20);
/// An upload counts as stalled until this much more has arrived, so that a trickle does not protect
/// it from eviction. Even a new TCP connection sends more in one round trip.
const PROGRESS_BYTES: usize = 8 * 1024;

/// Handles a request. Afterwards the connection is either ready for the next one, or the response
/// says that it will close.
pub(super) async fn handle(
    mut routes: axum::Router,
    request: Request<Incoming>,
    activity: &Arc<Activity>,
) -> Result<Response, Infallible> {
    let (sender, mut unread) = oneshot::channel();
    let request = request.map(|body| RequestBody {
        unread: Some((body, sender)),
        activity: Arc::clone(activity),
        bytes_since_progress: 0,
    });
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
struct RequestBody {
    unread: Option<(Incoming, oneshot::Sender<Incoming>)>,
    activity: Arc<Activity>,
    bytes_since_progress: usize,
}

impl Body for RequestBody {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context,
    ) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        let Some((body, _)) = &mut self.unread else {
            return Poll::Ready(None);
        };
        let polled = Pin::new(body).poll_frame(cx);
        match &polled {
            Poll::Pending => self.activity.begin_wait(Awaited::Body),
            Poll::Ready(Some(Ok(frame))) => {
                self.bytes_since_progress += frame.data_ref().map_or(0, Bytes::len);
                if self.bytes_since_progress >= PROGRESS_BYTES {
                    self.bytes_since_progress = 0;
                    self.activity.end_wait(Awaited::Body);
                }
            }
            Poll::Ready(Some(Err(_))) => {}
            Poll::Ready(None) => {
                self.unread = None;
                self.activity.end_wait(Awaited::Body);
            }
        }
        polled
    }

    fn size_hint(&self) -> SizeHint {
        let rest = self.unread.as_ref().map(|(body, _)| body.size_hint());
        rest.unwrap_or(SizeHint::with_exact(0))
    }
}

impl Drop for RequestBody {
    fn drop(&mut self) {
        self.activity.end_wait(Awaited::Body);
        if let Some((rest, sender)) = self.unread.take_if(|(body, _)| !body.is_end_stream()) {
            sender.send(rest).ok();
        }
    }
}
