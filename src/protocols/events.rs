//! Reads a reply as a series of documents: the data of each server-sent event, or the whole body if
//! it is not an event stream. Agents may answer in either form, whichever was requested. NDJSON is
//! read as a stream in which each line is an event.
//!
//! The parser is written by hand because neither of the usual crates accepts everything that agents
//! send. Both `sse-stream` 0.2 and `eventsource-stream` 0.2 discard a final event that is not
//! followed by a blank line, which would lose the end of an answer. `sse-stream`, which is a
//! dependency only because rmcp's transport uses its types, also returns an error for an unknown
//! field, a line without a colon or a repeated `id`, all of which the HTML standard allows.
//! `eventsource-stream` drops events that have no `data` field, although their `id` and `retry` are
//! needed to resume an MCP stream, and it panics on a leading byte order mark.

use std::mem::{replace, take};

use bytes::{Buf, Bytes};

use super::charset::{Charset, media_type};
use crate::dispatch::{CallError, CallErrorCode};
use crate::json::{self, BYTES_PER_VALUE, MAX_VALUES};
use crate::outbound::{CappedBody, ReadError, ReplyLimit, Response};

/// A stream may be this many times as long as `max_reply_bytes`, because an event that carries one
/// token is about sixty times as long as that token. `max_reply_bytes` still limits what is kept.
const STREAM_LENGTH_FACTOR: usize = 64;
/// A message up to this size is not measured. Most events are far smaller.
const SMALL_MESSAGE_BYTES: usize = 4 * 1024;

#[derive(Debug, Default, PartialEq)]
pub(super) struct SseEvent<Data = String> {
    pub data: Data,
    /// Whether the event's name is `error`.
    pub is_error: bool,
    pub id: Option<String>,
    /// How many milliseconds to wait before resuming the stream.
    pub retry: Option<u64>,
    /// Whether the stream ended without a line break, so that the data may be cut short.
    pub is_unterminated: bool,
}

/// Splits bytes into events, following the HTML standard.
#[derive(Default)]
struct EventParser {
    /// Whether each line is an event's data instead, as in NDJSON.
    is_json_lines: bool,
    line: Vec<u8>,
    after_cr: bool,
    event: SseEvent<Vec<u8>>,
}

impl EventParser {
    /// Consumes `input` up to the end of the next event, or all of it if it completes none.
    fn next(&mut self, input: &mut &[u8]) -> Option<SseEvent<Vec<u8>>> {
        let is_line_end = |byte: &u8| *byte == b'\n' || (*byte == b'\r' && !self.is_json_lines);
        for piece in input.split_inclusive(is_line_end) {
            *input = &input[piece.len()..];
            let after_cr = replace(&mut self.after_cr, piece.ends_with(b"\r"));
            match piece {
                b"\n" if after_cr && !self.is_json_lines => {}
                [line @ .., end] if is_line_end(end) => {
                    self.line.extend_from_slice(line);
                    if self.is_json_lines {
                        self.event.data = take(&mut self.line).trim_ascii().to_vec();
                    }
                    let ends_event = self.is_json_lines || !self.event.read_field(&self.line);
                    self.line.clear();
                    if ends_event && self.event != SseEvent::default() {
                        self.event.data.pop_if(|byte| *byte == b'\n');
                        return Some(take(&mut self.event));
                    }
                }
                _ => self.line.extend_from_slice(piece),
            }
        }
        None
    }

    /// Handles the end of the stream. Some servers omit the blank line after their last event, so
    /// that event is still delivered.
    fn end(&mut self) -> Option<SseEvent<Vec<u8>>> {
        let is_unterminated = !self.line.is_empty();
        let mut event = self.next(&mut &b"\n\n"[..])?;
        event.is_unterminated = is_unterminated;
        Some(event)
    }
}

impl SseEvent<Vec<u8>> {
    /// Returns false for a blank line, which ends the event.
    fn read_field(&mut self, line: &[u8]) -> bool {
        let line = json::without_bom(line);
        let mut halves = line.splitn(2, |&byte| byte == b':');
        let field = halves.next().unwrap_or_default();
        let value = halves.next().unwrap_or_default();
        let value = value.strip_prefix(b" ").unwrap_or(value);
        match field {
            b"data" => {
                self.data.extend_from_slice(value);
                self.data.push(b'\n');
            }
            b"event" => self.is_error = value == b"error",
            b"id" => self.id = Some(String::from_utf8_lossy(value).into_owned()),
            b"retry" => self.retry = String::from_utf8_lossy(value).parse().ok(),
            _ => {}
        }
        !line.is_empty()
    }

    fn size(&self) -> usize {
        self.data.len() + self.id.as_ref().map_or(0, String::len)
    }
}

/// Returns the data of each event in a stream that has been read whole.
pub(super) fn event_data(stream: &str) -> impl Iterator<Item = String> {
    let (mut parser, mut rest) = (EventParser::default(), stream.as_bytes());
    let events = std::iter::from_fn(move || parser.next(&mut rest).or_else(|| parser.end()));
    events.filter_map(|event| String::from_utf8(event.data).ok())
}

/// Converts the error from reading a stream.
fn stream_error(error: ReadError) -> CallError {
    let ReadError::TooLarge(max) = error else {
        return error.into();
    };
    let message = format!(
        "its stream is longer than {max} bytes ({STREAM_LENGTH_FACTOR} times \
         limits.max_reply_bytes)"
    );
    CallError::of(CallErrorCode::ReplyTooLarge, message)
}

/// Applies the limit to each event. A protocol that keeps parts of several events must pass their
/// size to [`Self::keep`].
pub(super) struct EventReader {
    body: CappedBody,
    /// The rest of the last chunk, which is still in the connection's buffer.
    unparsed: Bytes,
    parser: EventParser,
    charset: Charset,
    pub is_stream: bool,
}

impl EventReader {
    pub(super) fn new(response: Response, limit: ReplyLimit) -> Self {
        let is_stream = media_type(response.headers()).eq_ignore_ascii_case("text/event-stream");
        let charset = Charset::from_headers(response.headers());
        let mut body = CappedBody::new(response, limit);
        if is_stream {
            body.max_length = body.max_length.saturating_mul(STREAM_LENGTH_FACTOR);
        }
        Self {
            body,
            unparsed: Bytes::new(),
            parser: EventParser::default(),
            charset,
            is_stream,
        }
    }

    /// Reads the first `lines` lines that are not blank. If `is_json_lines` accepts them, the reply is
    /// read as NDJSON from its start. Otherwise this returns the whole body.
    pub(super) async fn detect_json_lines(
        &mut self,
        mut lines: usize,
        is_json_lines: impl FnOnce(&str) -> bool,
    ) -> Result<Option<Vec<u8>>, ReadError> {
        let (body, mut has_text) = (&mut self.body, false);
        let mut ends_first_lines = |byte: &u8| {
            has_text |= !byte.is_ascii_whitespace();
            lines -= usize::from(*byte == b'\n' && take(&mut has_text));
            lines == 0
        };
        // Until the body proves to be a stream, a document's limit is the one to report.
        let max_bytes = body.limit.max_bytes;
        let as_document = |error| match error {
            ReadError::TooLarge(_) => ReadError::TooLarge(max_bytes),
            other => other,
        };
        body.max_length = max_bytes.saturating_mul(STREAM_LENGTH_FACTOR);
        let (mut received, mut end) = (Vec::new(), None);
        while end.is_none()
            && let Some(chunk) = body.chunk().await.map_err(as_document)?
        {
            end = (chunk.iter().position(&mut ends_first_lines)).map(|at| received.len() + at + 1);
            received.extend_from_slice(&chunk);
            body.limit.hold(end.unwrap_or(received.len()))?;
        }
        let start = &received[..end.unwrap_or(received.len())];
        if is_json_lines(&self.charset.decode(start).unwrap_or_default()) {
            self.unparsed = received.into();
            (self.is_stream, self.parser.is_json_lines) = (true, true);
            return Ok(None);
        }
        body.limit.hold(received.len())?;
        while body.read_into(&mut received).await.map_err(as_document)? {}
        Ok(Some(received))
    }

    /// A last event without a line break was truncated, and is dropped.
    pub(super) async fn next_event(&mut self) -> Result<Option<SseEvent>, CallError> {
        let event = self.read().await?.filter(|event| !event.is_unterminated);
        event.map(|event| self.decode(event)).transpose()
    }

    /// This is for a protocol that has no other way to notice that its last event was truncated.
    pub(super) async fn next_even_if_unterminated(
        &mut self,
    ) -> Result<Option<SseEvent>, CallError> {
        let event = self.read().await?;
        event.map(|event| self.decode(event)).transpose()
    }

    async fn read(&mut self) -> Result<Option<SseEvent<Vec<u8>>>, CallError> {
        if !self.is_stream {
            let data = self.body.read_to_end().await?;
            return Ok((!data.is_empty()).then(|| SseEvent {
                data,
                ..SseEvent::default()
            }));
        }
        loop {
            let mut rest = &self.unparsed[..];
            let event = self.parser.next(&mut rest);
            self.unparsed.advance(self.unparsed.len() - rest.len());
            if event.is_some() {
                return Ok(event);
            }
            self.keep(self.parser.line.len() + self.parser.event.size())?;
            match self.body.chunk().await.map_err(stream_error)? {
                Some(chunk) => self.unparsed = chunk,
                None => return Ok(self.parser.end()),
            }
        }
    }

    fn decode(&self, event: SseEvent<Vec<u8>>) -> Result<SseEvent, CallError> {
        self.keep(event.size())?;
        let data = self.charset.decode(&event.data)?;
        self.keep(data.len())?;
        if data.len() > SMALL_MESSAGE_BYTES && !self.parser.is_json_lines {
            let values = json::shape(&data).values;
            if values > MAX_VALUES {
                let message =
                    format!("its reply has a message with more than {MAX_VALUES} JSON values");
                return Err(CallError::of(CallErrorCode::ReplyTooLarge, message));
            }
            let parsed_bytes = data.len() + values * BYTES_PER_VALUE;
            self.body.limit.charge(parsed_bytes)?;
        }
        Ok(SseEvent {
            data: data.into_owned(),
            is_error: event.is_error,
            id: event.id,
            retry: event.retry,
            is_unterminated: event.is_unterminated,
        })
    }

    /// Applies the limit to the answer that has been put together so far.
    pub(super) fn keep(&self, bytes: usize) -> Result<(), CallError> {
        Ok(self.body.limit.hold(bytes)?)
    }

    /// Returns the next document that is not blank.
    pub(super) async fn next(&mut self) -> Result<Option<String>, CallError> {
        while let Some(event) = self.next_event().await? {
            if !event.data.trim().is_empty() {
                return Ok(Some(event.data));
            }
        }
        Ok(None)
    }
}

/// The error for a reply that ended cleanly, but before the protocol marked the answer as complete.
pub(super) fn incomplete_reply() -> CallError {
    CallError::cut_off("its reply ended before the answer was complete")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn parse<'a>(chunks: impl IntoIterator<Item = &'a [u8]>) -> Vec<SseEvent<Vec<u8>>> {
        let mut parser = EventParser::default();
        let mut events = Vec::new();
        for mut chunk in chunks {
            events.extend(std::iter::from_fn(|| parser.next(&mut chunk)));
        }
        events.extend(parser.end().filter(|event| !event.is_unterminated));
        events
    }

    fn data(stream: &str) -> Vec<String> {
        let events = parse([stream.as_bytes()]);
        let data = events.into_iter().map(|event| event.data);
        data.map(|data| String::from_utf8(data).unwrap()).collect()
    }

    #[test]
    fn comments_names_and_unknown_fields_are_skipped() {
        let stream = "\u{feff}data:a\n\n: ping\n\nevent: x\nodd\ndata:  b\ndata: c\n\n";
        assert_eq!(data(stream), ["a", " b\nc"]);
    }

    #[test]
    fn a_final_event_is_kept_only_if_its_last_line_is_complete() {
        assert_eq!(data("data: a\n"), ["a"]);
        assert_eq!(data("data: a\n\ndata: b\ndata: c"), ["a"]);
    }

    #[test]
    fn an_event_without_data_keeps_its_id_and_retry() {
        let event = &parse([&b"id: 7\nretry: 50\n\n"[..]])[0];
        assert_eq!((event.id.as_deref(), event.retry), (Some("7"), Some(50)));
    }

    #[test]
    fn json_lines_end_only_at_line_feeds_wherever_they_are_split() {
        let stream = b"\n {\"a\":\r1}\r\n\r\n2\n3";
        for size in 1..=stream.len() {
            let mut parser = EventParser {
                is_json_lines: true,
                ..EventParser::default()
            };
            let mut lines = Vec::new();
            for mut chunk in stream.chunks(size) {
                lines.extend(std::iter::from_fn(|| Some(parser.next(&mut chunk)?.data)));
            }
            assert_eq!(lines, [&b"{\"a\":\r1}"[..], b"2"]);
            let last = parser.end().unwrap();
            assert_eq!((&*last.data, last.is_unterminated), (&b"3"[..], true));
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn events_split_at_any_byte_read_the_same(
            texts in prop::collection::vec("[a: é😀\n]{0,6}", 0..4),
            end in "\n|\r|\r\n",
        ) {
            let events = texts.iter().map(|text| format!(": hi\ndata: {}\n\n", text.replace('\n', "\ndata: ")));
            let stream = events.collect::<String>().replace('\n', &end);
            for at in 0..=stream.len() {
                let (first, second) = stream.as_bytes().split_at(at);
                let read: Vec<_> = parse([first, second]).into_iter().map(|e| String::from_utf8(e.data).unwrap()).collect();
                prop_assert_eq!(&read, &texts);
            }
        }

        #[test]
        fn any_bytes_read_the_same_whole_or_one_by_one(
            bytes in prop::string::bytes_regex(r"(data:|id:|retry|[\r\n 1]|(?-u:[\x80-\xFF])){0,24}").unwrap(),
        ) {
            prop_assert_eq!(parse([&bytes[..]]), parse(bytes.chunks(1)));
        }
    }
}
