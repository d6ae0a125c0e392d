//! Reads reply bodies within their size limit and the shared memory budget, both of which apply to
//! the decompressed bytes.

use bytes::Bytes;

use super::decompress::Decompressed;
use super::redact::{NOT_TEXT, is_binary};
use super::{Charge, Lease, Probe, ReadError, Response};

/// Enough of an error reply to explain it.
const MAX_ERROR_REPLY_BYTES: usize = 16 * 1024;

/// A reply body that fails once it exceeds its size limit or the memory that the request can lease.
/// What was read stays charged until this is dropped.
pub(crate) struct CappedBody {
    body: Decompressed,
    charge: Charge,
    max: usize,
    read: usize,
    /// The breaker's probe, if this call is one. It succeeds at the body's first bytes, and not at the
    /// headers, which a streaming server sends before it does any work.
    probe: Option<Probe>,
}

impl CappedBody {
    pub(crate) fn new(response: Response, max: usize, lease: &Lease) -> Self {
        let (mut head, body) = response.into_parts();
        Self {
            body: Decompressed::new(&head.headers, body),
            charge: Charge::empty(lease),
            max,
            read: 0,
            probe: head.extensions.remove(),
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
        if self.body.min_bytes_left() > room as u64 {
            return Err(ReadError::TooLarge(self.max));
        }
        let chunk = self.body.chunk(self.charge.lease()).await?;
        let length = chunk.as_ref().map_or(0, Bytes::len);
        if length > room {
            return Err(ReadError::TooLarge(self.max));
        }
        self.read += length;
        self.probe.take().iter().for_each(Probe::answer_began);
        Ok(chunk)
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

/// Returns the start of an error reply's body, or a description of a body that is not text. If the
/// reply breaks off, returns what was read until then.
pub(crate) async fn read_error_body(response: Response) -> String {
    let mut rest = CappedBody::new(response, usize::MAX, &Lease::default());
    let mut body = Vec::new();
    while body.len() < MAX_ERROR_REPLY_BYTES {
        match rest.uncharged_chunk().await {
            Ok(Some(chunk)) => {
                body.extend_from_slice(&chunk[..chunk.len().min(MAX_ERROR_REPLY_BYTES)]);
            }
            Err(error @ ReadError::Undecodable(_)) => return error.to_string(),
            Ok(None) | Err(_) => break,
        }
    }
    match String::from_utf8_lossy(&body) {
        text if is_binary(&text) => NOT_TEXT.into(),
        text => text.into_owned(),
    }
}
