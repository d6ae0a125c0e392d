//! Reads a reply that may have one JSON value on each line (NDJSON). Some servers, such as n8n,
//! label that as `application/json`, so the format is detected from the first lines.

use bytes::{Buf, Bytes, BytesMut};

use super::media::{Media, MediaKind};
use super::record::Record;
use crate::dispatch::CallError;
use crate::outbound::{CappedBody, ReadError, ReplyLimit, Response};
use crate::protocols::endpoint::AgentEndpoint;
use crate::protocols::events::{stream_body, stream_error};

pub(super) enum Detected<'a> {
    Records(Box<JsonLines<'a>>),
    /// The whole body, which is not a series of records.
    Document(BytesMut),
}

/// Applies the limit to the lines that have not been returned yet.
pub(super) struct JsonLines<'a> {
    endpoint: &'a AgentEndpoint,
    media: &'a Media,
    /// `None` once the body has been read to its end.
    body: Option<CappedBody>,
    /// The rest of the last chunk, which is still in the connection's buffer.
    unread: Bytes,
    buffer: BytesMut,
    limit: ReplyLimit,
}

/// Whether a text starts like a series of records, although its media type does not say so.
pub(super) fn starts_with_records(text: &str) -> bool {
    let Some((first, rest)) = text.trim_start().split_once('\n') else {
        return false;
    };
    first.starts_with('{') && rest.trim_start().starts_with('{') && Record::parse(first).is_some()
}

impl<'a> JsonLines<'a> {
    pub(super) async fn detect(
        endpoint: &'a AgentEndpoint,
        response: Response,
        media: &'a Media,
        limit: ReplyLimit,
    ) -> Result<Detected<'a>, CallError> {
        let mut lines = Self {
            endpoint,
            media,
            body: Some(stream_body(response, limit.clone())),
            unread: Bytes::new(),
            buffer: BytesMut::new(),
            limit,
        };
        match lines.read_start().await {
            Ok(true) => Ok(Detected::Records(Box::new(lines))),
            Ok(false) => Ok(Detected::Document(lines.buffer)),
            Err(ReadError::TooLarge(_)) => Err(ReadError::TooLarge(lines.limit.max_bytes).into()),
            Err(error) => Err(error.into()),
        }
    }

    /// Reads until the body is known to be a series of records, or else to its end.
    async fn read_start(&mut self) -> Result<bool, ReadError> {
        self.read_line().await?;
        let is_labelled = self.media.kind == MediaKind::JsonLines;
        if !is_labelled && !self.read_line().await? {
            return Ok(false);
        }
        let start = self.media.charset.decode(&self.buffer).unwrap_or_default();
        if starts_with_records(&start) || (is_labelled && Record::parse(&start).is_some()) {
            return Ok(true);
        }
        while self.fill().await? {
            self.take(self.unread.len())?;
        }
        Ok(false)
    }

    /// Returns the next line that is not blank, with its line break if it has one.
    pub(super) async fn next(&mut self) -> Result<Option<String>, CallError> {
        if self.buffer.trim_ascii_start().is_empty() {
            let max_line_bytes = self.limit.max_bytes;
            self.buffer = BytesMut::new();
            self.read_line().await.map_err(|error| match error {
                ReadError::TooLarge(max) if max == max_line_bytes => error.into(),
                _ => stream_error(error),
            })?;
        }
        let blank = self.buffer.len() - self.buffer.trim_ascii_start().len();
        self.buffer.advance(blank);
        let line = self.buffer.split_to(line_length(&self.buffer));
        let text = self.media.charset.decode(&line);
        let text = text.map_err(|error| error.into_call_error(&self.endpoint.redactor))?;
        Ok((!line.is_empty()).then(|| text.into_owned()))
    }

    /// Adds the next line that is not blank to the buffer, after any blank ones. Returns false if
    /// the body has no such line left.
    async fn read_line(&mut self) -> Result<bool, ReadError> {
        let mut start = self.buffer.len();
        while self.fill().await? {
            if start == self.buffer.len() {
                self.take(self.unread.len() - self.unread.trim_ascii_start().len())?;
                start = self.buffer.len();
            }
            self.take(line_length(&self.unread))?;
            if self.buffer[start..].ends_with(b"\n") {
                break;
            }
        }
        Ok(start < self.buffer.len())
    }

    /// Waits until there are unread bytes. Returns false at the end of the body.
    async fn fill(&mut self) -> Result<bool, ReadError> {
        while self.unread.is_empty() {
            let Some(body) = &mut self.body else {
                return Ok(false);
            };
            match body.chunk().await? {
                Some(chunk) => self.unread = chunk,
                None => self.body = None,
            }
        }
        Ok(true)
    }

    /// Moves unread bytes to the buffer.
    fn take(&mut self, length: usize) -> Result<(), ReadError> {
        self.limit.hold(self.buffer.len() + length)?;
        self.buffer.extend_from_slice(&self.unread.split_to(length));
        Ok(())
    }
}

/// Returns the length of the first line, including its line break.
fn line_length(bytes: &[u8]) -> usize {
    memchr::memchr(b'\n', bytes).map_or(bytes.len(), |end| end + 1)
}
