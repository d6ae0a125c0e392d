//! Reads a reply as a series of documents: the data of each server-sent event, or the whole body
//! if it is no stream. Agents answer either way, whichever was asked for.

use std::collections::VecDeque;
use std::time::Duration;

use reqwest::header::CONTENT_TYPE;

use super::endpoint::Endpoint;
use crate::dispatch::{CallError, CallErrorCode};
use crate::json;
use crate::outbound::{CappedBody, Lease, Response, Retry};

/// A stream's end follows its last event at once, and reading it keeps the connection open for
/// the next call. This is all that a server which lingers may cost.
const END_GRACE: Duration = Duration::from_millis(10);

#[derive(Debug, Default, PartialEq)]
pub(super) struct Event {
    pub data: String,
    pub id: Option<String>,
    /// How many milliseconds to wait before resuming the stream.
    pub retry: Option<u64>,
}

/// Splits bytes into events, by the rules of the HTML standard.
#[derive(Default)]
struct Parser {
    line: Vec<u8>,
    after_cr: bool,
    event: Event,
    ready: VecDeque<Event>,
}

impl Parser {
    fn feed(&mut self, bytes: &[u8]) {
        for piece in bytes.split_inclusive(|byte| matches!(byte, b'\r' | b'\n')) {
            let after_cr = std::mem::replace(&mut self.after_cr, piece.ends_with(b"\r"));
            match piece {
                b"\n" if after_cr => {}
                [line @ .., b'\r' | b'\n'] => {
                    self.line.extend_from_slice(line);
                    self.end_line();
                }
                _ => self.line.extend_from_slice(piece),
            }
        }
    }

    fn end_line(&mut self) {
        let line = String::from_utf8_lossy(json::without_bom(&self.line));
        let (field, value) = line.split_once(':').unwrap_or((&line, ""));
        let value = value.strip_prefix(' ').unwrap_or(value);
        match field {
            "data" => self.event.data.extend([value, "\n"]),
            "id" => self.event.id = Some(value.to_owned()),
            "retry" => self.event.retry = value.parse().ok(),
            _ if line.is_empty() && self.event != Event::default() => {
                self.event.data.pop();
                self.ready.push_back(std::mem::take(&mut self.event));
            }
            _ => {}
        }
        self.line.clear();
    }

    /// Some servers leave out the blank line after their last event. A line without its own
    /// end was cut, and is dropped.
    fn end(&mut self) {
        if self.line.is_empty() {
            self.end_line();
        }
    }
}

pub(super) struct Events {
    /// `None` once it has ended.
    body: Option<CappedBody>,
    parser: Parser,
    pub is_stream: bool,
    /// The bytes of the lease that a reply which is no stream has taken.
    pub leased: usize,
}

impl Events {
    pub(super) fn new(endpoint: &Endpoint, response: Response, lease: &Lease) -> Self {
        let kind = response.headers().get(CONTENT_TYPE);
        let kind = kind.and_then(|kind| kind.to_str().ok()?.split(';').next());
        Self {
            is_stream: kind.is_some_and(|k| k.trim().eq_ignore_ascii_case("text/event-stream")),
            body: Some(endpoint.body(response, lease)),
            parser: Parser::default(),
            leased: 0,
        }
    }

    pub(super) async fn next_event(&mut self) -> Result<Option<Event>, CallError> {
        if let Some(body) = self.body.take_if(|_| !self.is_stream) {
            let body = body.bytes().await?;
            self.leased = body.len();
            return Ok(Some(Event {
                data: String::from_utf8_lossy(json::without_bom(&body)).into_owned(),
                ..Event::default()
            }));
        }
        while self.parser.ready.is_empty()
            && let Some(body) = &mut self.body
        {
            match body.chunk().await? {
                Some(chunk) => self.parser.feed(&chunk),
                None => {
                    self.body = None;
                    self.parser.end();
                }
            }
        }
        Ok(self.parser.ready.pop_front())
    }

    /// The next document that is not blank.
    pub(super) async fn next(&mut self) -> Result<Option<String>, CallError> {
        while let Some(event) = self.next_event().await? {
            if !event.data.trim().is_empty() {
                return Ok(Some(event.data));
            }
        }
        Ok(None)
    }

    /// Ends a reply whose last event has been read.
    pub(super) async fn close(self) {
        if let Some(body) = self.body {
            let _ = tokio::time::timeout(END_GRACE, body.bytes()).await;
        }
    }
}

/// The reply ended in good order, but before the protocol says that the answer is whole. Agents
/// do this when one request makes them throw, so it is no outage.
pub(super) fn cut_short() -> CallError {
    let message = "its reply ended before the answer was complete";
    CallError {
        retry: Retry::Soon,
        ..CallError::of(CallErrorCode::BadReply, message)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn parse<'a>(chunks: impl IntoIterator<Item = &'a [u8]>) -> Vec<Event> {
        let mut parser = Parser::default();
        chunks.into_iter().for_each(|chunk| parser.feed(chunk));
        parser.end();
        parser.ready.into()
    }

    fn data(stream: &str) -> Vec<String> {
        let events = parse([stream.as_bytes()]);
        events.into_iter().map(|event| event.data).collect()
    }

    #[test]
    fn comments_names_and_unknown_fields_are_skipped() {
        let stream = "\u{feff}data:a\n\n: ping\n\nevent: x\nodd\ndata:  b\ndata: c\n\n";
        assert_eq!(data(stream), ["a", " b\nc"]);
    }

    #[test]
    fn a_last_event_counts_only_if_its_line_is_whole() {
        assert_eq!(data("data: a\n"), ["a"]);
        assert_eq!(data("data: a\n\ndata: b\ndata: c"), ["a"]);
    }

    #[test]
    fn an_event_without_data_still_says_where_to_resume() {
        let event = &parse([&b"id: 7\nretry: 50\n\n"[..]])[0];
        assert_eq!((event.id.as_deref(), event.retry), (Some("7"), Some(50)));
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
                let read: Vec<_> = parse([first, second]).into_iter().map(|e| e.data).collect();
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
