//! Reads reply bodies within their size limit and the shared memory budget.

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::Body as _;
use reqwest::Body;

use super::{Lease, Response, describe};

/// Enough of an error reply to explain it.
const MAX_ERROR_REPLY_BYTES: usize = 16 * 1024;

#[derive(Debug, thiserror::Error)]
pub(crate) enum ReadError {
    #[error("the reply is larger than {0} bytes")]
    TooLarge(usize),
    #[error("the router has no memory left for the reply (limits.max_buffered_bytes)")]
    Overloaded,
    #[error("the reply broke off: {0}")]
    Broken(String),
}

/// A reply body that fails once it exceeds its size limit or the memory that the request can lease.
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

    /// Returns the next chunk, or `None` at the end of the body.
    pub(crate) async fn chunk(&mut self) -> Result<Option<Bytes>, ReadError> {
        let announced = self.body.size_hint().lower();
        if announced > (self.max - self.read) as u64 {
            return Err(self.abort(ReadError::TooLarge(self.max)));
        }
        match next_chunk(&mut self.body).await {
            Ok(None) => Ok(None),
            Ok(Some(chunk)) if chunk.len() > self.max - self.read => {
                Err(self.abort(ReadError::TooLarge(self.max)))
            }
            Ok(Some(chunk)) if self.lease.take(chunk.len()) => {
                self.read += chunk.len();
                Ok(Some(chunk))
            }
            Ok(Some(_)) => Err(self.abort(ReadError::Overloaded)),
            Err(error) => Err(self.abort(ReadError::Broken(describe(error)))),
        }
    }

    /// Reads the whole body.
    pub(crate) async fn bytes(mut self) -> Result<Vec<u8>, ReadError> {
        let mut body = Vec::new();
        while let Some(chunk) = self.chunk().await? {
            body.extend_from_slice(&chunk);
        }
        Ok(body)
    }

    /// Releases the memory of what was read so far, which is useless after an error, so that other
    /// requests can use it.
    fn abort(&mut self, error: ReadError) -> ReadError {
        self.lease.give_back(std::mem::take(&mut self.read));
        error
    }
}

/// Returns the start of an error reply's body. If reading fails, returns what was read until then.
pub(crate) async fn start_of(response: Response) -> String {
    let mut rest = response.into_body();
    let mut body = Vec::new();
    while body.len() < MAX_ERROR_REPLY_BYTES
        && let Ok(Some(chunk)) = next_chunk(&mut rest).await
    {
        body.extend_from_slice(&chunk[..chunk.len().min(MAX_ERROR_REPLY_BYTES)]);
    }
    String::from_utf8_lossy(&body).into_owned()
}

/// Returns the next data frame, skipping trailers.
async fn next_chunk(body: &mut Body) -> reqwest::Result<Option<Bytes>> {
    while let Some(frame) = body.frame().await {
        if let Ok(chunk) = frame?.into_data() {
            return Ok(Some(chunk));
        }
    }
    Ok(None)
}
