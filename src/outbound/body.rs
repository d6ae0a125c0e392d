//! A reply's body as it was sent. A connection can be reused only once its body has ended, so a body
//! that is dropped early is drained in the background, and no reader needs to wait for its end.

use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Limited};
use hyper::body::{Body, Incoming};
use tokio::runtime::Handle;
use tokio::sync::Semaphore;

/// A server's last write may wait 40 ms for a delayed ACK. An agent learns of a cancelled call when
/// its connection closes, which this delays too.
const DRAIN_TIMEOUT: Duration = Duration::from_millis(100);
const MAX_DRAINED_BYTES: usize = 16 * 1024;
/// These connections belong to no request, so nothing else limits their number.
static DRAINS: Semaphore = Semaphore::const_new(64);

/// Holds `None` once the body has ended.
#[derive(Debug)]
pub(crate) struct ReplyBody(pub(super) Option<Incoming>);

impl ReplyBody {
    /// How many bytes are still to come, if the server has said so.
    pub(crate) fn bytes_left(&self) -> Option<u64> {
        self.0.as_ref()?.size_hint().exact()
    }

    /// Returns the next data frame that is not empty, skipping trailers.
    pub(super) async fn chunk(&mut self) -> Result<Option<Bytes>, hyper::Error> {
        while let Some(body) = &mut self.0 {
            match body.frame().await.transpose()?.map(|it| it.into_data()) {
                Some(Ok(chunk)) if !chunk.is_empty() => return Ok(Some(chunk)),
                Some(_) => {}
                None => self.0 = None,
            }
        }
        Ok(None)
    }
}

impl Drop for ReplyBody {
    fn drop(&mut self) {
        if let Some(body) = self.0.take_if(|body| !body.is_end_stream())
            && let (Ok(runtime), Ok(permit)) = (Handle::try_current(), DRAINS.try_acquire())
        {
            let rest = Limited::new(body, MAX_DRAINED_BYTES).collect();
            runtime.spawn(async move {
                drop(tokio::time::timeout(DRAIN_TIMEOUT, rest).await);
                drop(permit);
            });
        }
    }
}
