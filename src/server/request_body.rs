//! A request's body, which tells the pool while it is arriving. If the request is refused before
//! its body is read, a small body is drained, so that refusals do not each cost a connection.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use axum::http::Request;
use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::{Body, Frame, Incoming, SizeHint};
use tokio::sync::oneshot;

use super::pool::{Activity, Phase};

/// A body that is this small and arrives this quickly costs less to read than a new connection.
const MAX_DRAINED_BYTES: u64 = 64 * 1024;
const DRAIN_TIMEOUT: Duration = Duration::from_millis(20);

pub(super) struct RequestBody {
    /// `None` at the end of the body.
    unread: Option<(Incoming, oneshot::Sender<Incoming>)>,
    activity: Arc<Activity>,
}

/// Receives the rest of a body that is dropped before its end.
pub(super) struct Unread(oneshot::Receiver<Incoming>);

impl RequestBody {
    pub(super) fn wrap(
        request: Request<Incoming>,
        activity: &Arc<Activity>,
    ) -> (Request<Self>, Unread) {
        activity.enter(Phase::Uploading);
        let (sender, receiver) = oneshot::channel();
        let request = request.map(|body| Self {
            unread: Some((body, sender)),
            activity: Arc::clone(activity),
        });
        (request, Unread(receiver))
    }
}

impl Unread {
    /// Returns whether the whole body has been read.
    pub(super) async fn drain(mut self) -> bool {
        let Ok(rest) = self.0.try_recv() else {
            return true;
        };
        let bytes = rest.size_hint().exact();
        let draining = Box::pin(tokio::time::timeout(DRAIN_TIMEOUT, rest.collect()));
        bytes.is_some_and(|bytes| bytes <= MAX_DRAINED_BYTES) && matches!(draining.await, Ok(Ok(_)))
    }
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
        let frame = ready!(Pin::new(body).poll_frame(cx));
        self.unread.take_if(|_| frame.is_none());
        Poll::Ready(frame)
    }

    fn size_hint(&self) -> SizeHint {
        let rest = self.unread.as_ref().map(|(body, _)| body.size_hint());
        rest.unwrap_or(SizeHint::with_exact(0))
    }
}

/// A handler drops its body as soon as it has read it, or knows that it will not.
impl Drop for RequestBody {
    fn drop(&mut self) {
        self.activity.enter(Phase::Working);
        if let Some((rest, sender)) = self.unread.take_if(|(body, _)| !body.is_end_stream()) {
            sender.send(rest).ok();
        }
    }
}
