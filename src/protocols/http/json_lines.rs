//! Recognises a reply that has one JSON value on each line (NDJSON). Some servers, such as n8n,
//! label that as `application/json`, so the format is detected from the first lines.

use std::mem::take;

use super::media::{Media, MediaKind};
use super::record::Record;
use crate::outbound::{ReadError, ReplyLimit, Response};
use crate::protocols::events::{EventReader, stream_body};

pub(super) enum Detected {
    Records(Box<EventReader>),
    /// The whole body, which is not a series of records.
    Document(Vec<u8>),
}

/// Whether a text starts like a series of records, although its media type does not say so.
pub(super) fn starts_with_records(text: &str) -> bool {
    let Some((first, rest)) = text.trim_start().split_once('\n') else {
        return false;
    };
    first.starts_with('{') && rest.trim_start().starts_with('{') && Record::parse(first).is_some()
}

/// Reads until the body is known to be a series of records, or else to its end.
pub(super) async fn detect(
    response: Response,
    media: &Media,
    limit: ReplyLimit,
) -> Result<Detected, ReadError> {
    let is_labelled = media.kind == MediaKind::JsonLines;
    let (mut lines_left, mut has_text) = (if is_labelled { 1 } else { 2 }, false);
    let mut ends_first_lines = |byte: &u8| {
        has_text |= !byte.is_ascii_whitespace();
        lines_left -= usize::from(*byte == b'\n' && take(&mut has_text));
        lines_left == 0
    };
    // Until the body proves to be a stream, a document's limit is the one to report.
    let as_document = |error| match error {
        ReadError::TooLarge(_) => ReadError::TooLarge(limit.max_bytes),
        other => other,
    };
    let mut body = stream_body(response, limit.clone());
    let (mut received, mut end) = (Vec::new(), None);
    while end.is_none()
        && let Some(chunk) = body.chunk().await.map_err(as_document)?
    {
        end = (chunk.iter().position(&mut ends_first_lines)).map(|at| received.len() + at + 1);
        received.extend_from_slice(&chunk);
        limit.hold(end.unwrap_or(received.len()))?;
    }
    let start = &received[..end.unwrap_or(received.len())];
    let start = media.charset.decode(start).unwrap_or_default();
    if starts_with_records(&start) || (is_labelled && Record::parse(&start).is_some()) {
        let rest = end.and(Some(body));
        let lines = EventReader::of_json_lines(received.into(), rest, media.charset.clone(), limit);
        return Ok(Detected::Records(Box::new(lines)));
    }
    limit.hold(received.len())?;
    while end.is_some() && body.read_into(&mut received).await.map_err(as_document)? {}
    Ok(Detected::Document(received))
}
