//! Reads replies within their caps.

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::Body as _;
use reqwest::Body;

use super::{Lease, Response, describe};

/// Enough of an error reply to explain it.
const ERROR_REPLY_BYTES: usize = 16 * 1024;

#[derive(Debug, thiserror::Error)]
pub(crate) enum ReadError {
    #[error("the reply is larger than {0} bytes")]
    TooLarge(usize),
    #[error("the router has no memory left for the reply (limits.max_buffered_bytes)")]
    Overloaded,
    #[error("the reply broke off: {0}")]
    Broken(String),
}

/// A reply's body, which may not pass its cap or the memory that the request can lease.
pub(crate) struct CappedBody {
    body: Body,
    lease: Lease,
    max: usize,
    read: usize,
}

impl CappedBody {
    pub(crate) fn new(response: Response, max: usize, lease: &Lease) -> Self {
        Self {
            body: response.into_body(),
            lease: lease.clone(),
            max,
            read: 0,
        }
    }

    /// The next bytes, or `None` at the end.
    pub(crate) async fn chunk(&mut self) -> Result<Option<Bytes>, ReadError> {
        let to_come = self.body.size_hint().lower();
        if to_come > (self.max - self.read) as u64 {
            return Err(self.give_up(ReadError::TooLarge(self.max)));
        }
        match next_chunk(&mut self.body).await {
            Ok(None) => Ok(None),
            Ok(Some(chunk)) if chunk.len() > self.max - self.read => {
                Err(self.give_up(ReadError::TooLarge(self.max)))
            }
            Ok(Some(chunk)) if self.lease.take(chunk.len()) => {
                self.read += chunk.len();
                Ok(Some(chunk))
            }
            Ok(Some(_)) => Err(self.give_up(ReadError::Overloaded)),
            Err(error) => Err(self.give_up(ReadError::Broken(describe(error)))),
        }
    }

    /// The whole body.
    pub(crate) async fn bytes(mut self) -> Result<Vec<u8>, ReadError> {
        let mut body = Vec::new();
        while let Some(chunk) = self.chunk().await? {
            body.extend_from_slice(&chunk);
        }
        Ok(body)
    }

    /// What was read is of no use now, so other requests may have its memory.
    fn give_up(&mut self, error: ReadError) -> ReadError {
        self.lease.give_back(std::mem::take(&mut self.read));
        error
    }
}

/// The start of an error reply, as far as it can be read.
pub(crate) async fn start_of(response: Response) -> String {
    let (mut rest, mut body) = (response.into_body(), Vec::new());
    while body.len() < ERROR_REPLY_BYTES
        && let Ok(Some(chunk)) = next_chunk(&mut rest).await
    {
        body.extend_from_slice(&chunk[..chunk.len().min(ERROR_REPLY_BYTES)]);
    }
    String::from_utf8_lossy(&body).into_owned()
}

/// Passes over trailers.
async fn next_chunk(body: &mut Body) -> reqwest::Result<Option<Bytes>> {
    while let Some(frame) = body.frame().await {
        if let Ok(chunk) = frame?.into_data() {
            return Ok(Some(chunk));
        }
    }
    Ok(None)
}
