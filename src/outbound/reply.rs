//! Reads reply bodies within their size limit and the shared memory budget, both of which apply to
//! the decompressed bytes.

use bytes::Bytes;

use super::decompress::Decompressed;
use super::redact::{NOT_TEXT, is_binary};
use super::{Probe, ReadError, Response};
use crate::budget::Lease;

/// Enough of an error reply to explain it.
const MAX_ERROR_REPLY_BYTES: usize = 16 * 1024;

/// A request's estimate includes this much of each reply, so a small answer is never lost to a
/// budget that filled up while the agent worked.
pub(crate) const SMALL_REPLY_BYTES: usize = 16 * 1024;

/// How much of its replies a call may hold. The most that it has held stays charged until the last
/// clone is dropped.
#[derive(Clone, Debug)]
pub(crate) struct ReplyLimit {
    pub max_bytes: usize,
    lease: Lease,
}

impl ReplyLimit {
    pub(crate) fn new(max_bytes: usize, lease: Lease) -> Self {
        Self { max_bytes, lease }
    }

    /// The limit of a reply that belongs to no request.
    pub(crate) fn uncharged(max_bytes: usize) -> Self {
        Self::new(max_bytes, Lease::default())
    }

    /// Fails unless this much of a reply is within both the size limit and the memory budget.
    pub(crate) fn hold(&self, bytes: usize) -> Result<(), ReadError> {
        if bytes > self.max_bytes {
            return Err(ReadError::TooLarge(self.max_bytes));
        }
        self.charge(bytes)
    }

    pub(crate) fn charge(&self, bytes: usize) -> Result<(), ReadError> {
        let charged = self.lease.grow_to(bytes.saturating_sub(SMALL_REPLY_BYTES));
        charged.map_err(|_| ReadError::Overloaded)
    }
}

/// A reply body that fails once it exceeds its limit.
pub(crate) struct CappedBody {
    body: Decompressed,
    pub limit: ReplyLimit,
    /// The most that may be read. It exceeds the limit for a stream, most of which is discarded.
    pub max_length: usize,
    read: usize,
    /// The breaker's probe, if this call is one. It succeeds at the body's first bytes, and not at the
    /// headers, which a streaming server sends before it does any work.
    probe: Option<Probe>,
}

impl CappedBody {
    pub(crate) fn new(response: Response, limit: ReplyLimit) -> Self {
        let (mut head, body) = response.into_parts();
        Self {
            body: Decompressed::new(&head.headers, body),
            max_length: limit.max_bytes,
            limit,
            read: 0,
            probe: head.extensions.remove(),
        }
    }

    /// Returns the next chunk, or `None` at the end of the body. The caller must pass the size of
    /// what it keeps to [`ReplyLimit::hold`].
    pub(crate) async fn chunk(&mut self) -> Result<Option<Bytes>, ReadError> {
        let room = self.max_length - self.read;
        if self.body.min_bytes_left() > room as u64 {
            return Err(ReadError::TooLarge(self.max_length));
        }
        let chunk = self.body.chunk().await?;
        let length = chunk.as_ref().map_or(0, Bytes::len);
        if length > room {
            return Err(ReadError::TooLarge(self.max_length));
        }
        self.read += length;
        self.limit.charge(self.read.min(self.body.window_bytes()))?;
        self.probe.take().iter().for_each(Probe::answer_began);
        Ok(chunk)
    }

    /// Whether it is certain that nothing follows.
    pub(crate) fn is_at_end(&self) -> bool {
        self.body.raw.bytes_left() == Some(0)
    }

    /// Appends the next chunk to `buffer`. Returns false at the end of the body.
    pub(crate) async fn read_into(&mut self, buffer: &mut Vec<u8>) -> Result<bool, ReadError> {
        let Some(chunk) = self.chunk().await? else {
            return Ok(false);
        };
        self.limit.hold(buffer.len() + chunk.len())?;
        buffer.extend_from_slice(&chunk);
        Ok(true)
    }

    /// Reads the rest of the body.
    pub(crate) async fn read_to_end(&mut self) -> Result<Vec<u8>, ReadError> {
        let mut body = Vec::new();
        while self.read_into(&mut body).await? {}
        Ok(body)
    }
}

/// Returns the start of an error reply's body, or a description of a body that is not text. If the
/// reply breaks off, returns what was read until then.
pub(crate) async fn read_error_body(response: Response) -> String {
    let mut rest = CappedBody::new(response, ReplyLimit::uncharged(usize::MAX));
    let mut body = Vec::new();
    while body.len() < MAX_ERROR_REPLY_BYTES {
        match rest.chunk().await {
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
