//! Reads reply bodies within their size limit and the shared memory budget.

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::Body as _;
use reqwest::Body;

use super::{Charge, Lease, OverBudget, Probe, Response, describe};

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

impl From<OverBudget> for ReadError {
    fn from(_: OverBudget) -> Self {
        Self::Overloaded
    }
}

/// A reply body that fails once it exceeds its size limit or the memory that the request can lease.
/// What was read stays charged until this is dropped.
pub(crate) struct CappedBody {
    body: Body,
    charge: Charge,
    max: usize,
    read: usize,
    /// From the response's extensions. It succeeds at the first bytes, and not at the headers, which
    /// a streaming server sends before it does any work.
    probe: Option<Probe>,
}

impl CappedBody {
    pub(crate) fn new(mut response: Response, max: usize, lease: &Lease) -> Self {
        Self {
            probe: response.extensions_mut().remove(),
            body: response.into_body(),
            charge: Charge::empty(lease),
            max,
            read: 0,
        }
    }

    /// Returns the next chunk, or `None` at the end of the body.
    pub(crate) async fn chunk(&mut self) -> Result<Option<Bytes>, ReadError> {
        let chunk = self.uncharged_chunk().await?;
        self.charge.add(chunk.as_ref().map_or(0, Bytes::len))?;
        Ok(chunk)
    }

    /// Like [`Self::chunk`], for a reader that discards most of the body and charges for the rest.
    pub(crate) async fn uncharged_chunk(&mut self) -> Result<Option<Bytes>, ReadError> {
        let room = self.max - self.read;
        if self.body.size_hint().lower() > room as u64 {
            return Err(ReadError::TooLarge(self.max));
        }
        match next_chunk(&mut self.body).await {
            Ok(Some(chunk)) if chunk.len() > room => Err(ReadError::TooLarge(self.max)),
            Ok(chunk) => {
                self.read += chunk.as_ref().map_or(0, Bytes::len);
                self.probe.take().iter().for_each(Probe::answer_began);
                Ok(chunk)
            }
            Err(error) => Err(ReadError::Broken(describe(error))),
        }
    }

    /// Reads the rest of the body.
    pub(crate) async fn read_to_end(&mut self) -> Result<Vec<u8>, ReadError> {
        let mut body = Vec::new();
        while let Some(chunk) = self.chunk().await? {
            body.extend_from_slice(&chunk);
        }
        Ok(body)
    }

    /// Reads the whole body, which stays charged until the request ends.
    pub(crate) async fn bytes(mut self) -> Result<Vec<u8>, ReadError> {
        let body = self.read_to_end().await?;
        self.charge.keep();
        Ok(body)
    }

    /// Reads and discards the rest of the body, which lets another call reuse the connection.
    pub(crate) async fn drain(mut self) -> Result<(), ReadError> {
        while self.uncharged_chunk().await?.is_some() {}
        Ok(())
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
