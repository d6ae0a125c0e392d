//! Reads a reply that may have one JSON value on each line (NDJSON). Some servers, such as n8n,
//! label that as `application/json`, so the format is detected from the first lines.

use bytes::BytesMut;

use super::media::{Media, MediaKind};
use super::record::Record;
use crate::dispatch::CallError;
use crate::outbound::{CappedBody, ReadError, ReplyLimit, Response};
use crate::protocols::events::{stream_body, stream_error};

pub(super) enum Detected<'a> {
    Records(Box<JsonLines<'a>>),
    /// The whole body, which is not a series of records.
    Document(BytesMut),
}

/// Applies the limit to the lines that have not been returned yet.
pub(super) struct JsonLines<'a> {
    media: &'a Media,
    /// `None` once the body has been read to its end.
    body: Option<CappedBody>,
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
        response: Response,
        media: &'a Media,
        limit: ReplyLimit,
    ) -> Result<Detected<'a>, CallError> {
        let mut lines = Self {
            media,
            body: Some(stream_body(response, limit.clone())),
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
        let is_labelled = self.media.kind == MediaKind::JsonLines;
        let mut end = self.line_end(0).await?;
        if !is_labelled {
            end = self.line_end(end).await?;
        }
        let start = self
            .media
            .charset
            .decode(&self.buffer[..end])
            .unwrap_or_default();
        if starts_with_records(&start) || (is_labelled && Record::parse(&start).is_some()) {
            return Ok(true);
        }
        while self.read_chunk().await? {}
        Ok(false)
    }

    /// Returns the next line that is not blank, with its line break if it has one.
    pub(super) async fn next(&mut self) -> Result<Option<String>, CallError> {
        let end = self.line_end(0).await.map_err(|error| match error {
            ReadError::TooLarge(max) if max == self.limit.max_bytes => error.into(),
            _ => stream_error(error),
        })?;
        let line = self.buffer.split_to(end);
        let text = self.media.charset.decode(line.trim_ascii_start())?;
        Ok((!text.is_empty()).then(|| text.into_owned()))
    }

    /// Returns where the first line from `start` on that is not blank ends, or else the body.
    async fn line_end(&mut self, mut start: usize) -> Result<usize, ReadError> {
        let mut has_text = false;
        loop {
            let ends_line = |byte: &u8| {
                has_text |= !byte.is_ascii_whitespace();
                has_text && *byte == b'\n'
            };
            if let Some(offset) = self.buffer[start..].iter().position(ends_line) {
                self.limit.hold(start + offset + 1)?;
                return Ok(start + offset + 1);
            }
            start = self.buffer.len();
            if !self.read_chunk().await? {
                return Ok(start);
            }
        }
    }

    /// Adds to the buffer, all of which counts towards the limit. Returns false at the body's end.
    async fn read_chunk(&mut self) -> Result<bool, ReadError> {
        self.limit.hold(self.buffer.len())?;
        if let Some(body) = &mut self.body {
            match body.chunk().await? {
                Some(chunk) => self.buffer.extend_from_slice(&chunk),
                None => self.body = None,
            }
        }
        Ok(self.body.is_some())
    }
}
