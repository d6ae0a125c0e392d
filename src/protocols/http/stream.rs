//! Joins the values that `output_pointer` selects in a stream of records, and streams their text.

use super::json_lines::JsonLines;
use super::record::Record;
use super::state::StateCapture;
use crate::agent::Content;
use crate::dispatch::{CallError, CallErrorCode, Deltas, ReplyParts};
use crate::json::BYTES_PER_VALUE;
use crate::outbound::ReplyLimit;
use crate::protocols::endpoint::AgentEndpoint;
use crate::protocols::events::{EventReader, incomplete_reply};
use crate::protocols::text_accumulator::TextAccumulator;

/// The id of the only segment of the text.
const SEGMENT: &str = "";

pub(super) enum RecordSource<'a> {
    Events(EventReader),
    Lines(JsonLines<'a>),
}

/// The data of an event, or a line.
struct RawRecord {
    text: String,
    /// Whether it is an event with the name `error`.
    is_error: bool,
    /// Whether the stream ended without a line break, so that the text may be cut short.
    is_unterminated: bool,
}

impl RecordSource<'_> {
    async fn next(&mut self) -> Result<Option<RawRecord>, CallError> {
        match self {
            Self::Events(events) => {
                let complete = events.next_event().await?;
                let is_unterminated = complete.is_none();
                let event = match complete {
                    Some(event) => Some(event),
                    None => events.unterminated_event()?,
                };
                Ok(event.map(|event| RawRecord {
                    text: event.data,
                    is_error: event.is_error,
                    is_unterminated,
                }))
            }
            Self::Lines(lines) => Ok(lines.next().await?.map(|line| RawRecord {
                text: line.trim_end().to_owned(),
                is_error: false,
                is_unterminated: !line.ends_with('\n'),
            })),
        }
    }
}

struct JoinedAnswer<'a> {
    endpoint: &'a AgentEndpoint,
    pointer: &'a str,
    text: TextAccumulator,
    /// Whether any record had text, even an empty one.
    has_text: bool,
    /// Everything but the text.
    parts: ReplyParts,
    parts_size: usize,
}

pub(super) async fn join(
    endpoint: &AgentEndpoint,
    mut source: RecordSource<'_>,
    pointer: &str,
    limit: &ReplyLimit,
    deltas: &Deltas,
    state: &mut StateCapture<'_>,
) -> Result<ReplyParts, CallError> {
    let mut answer = JoinedAnswer {
        endpoint,
        pointer,
        text: TextAccumulator::default(),
        has_text: false,
        parts: ReplyParts::default(),
        parts_size: 0,
    };
    while let Some(record) = source.next().await? {
        answer.apply(record, state)?;
        limit.hold(answer.text.size() + answer.parts_size)?;
        answer.text.send_deltas(deltas).await;
    }
    answer.finish()
}

impl JoinedAnswer<'_> {
    fn apply(&mut self, raw: RawRecord, state: &mut StateCapture) -> Result<(), CallError> {
        let record = Record::parse(&raw.text);
        match record {
            Some(record) if raw.is_error || record.reports_error() => {
                return Err(record.to_error(self.endpoint));
            }
            None if raw.is_error => {
                return Err(self.endpoint.reported_error(None, &raw.text));
            }
            None if raw.text.is_empty() || raw.text.trim() == "[DONE]" => {}
            None if raw.is_unterminated => return Err(incomplete_reply()),
            // A token of plain text may happen to be JSON, as ` 42` and `[1]` are.
            _ if self.pointer.is_empty() && (record.is_none() || !has_json_form(&raw.text)) => {
                self.append(&raw.text);
            }
            Some(record) => {
                state.observe(record);
                self.select_from(record);
            }
            None if raw.text.trim().is_empty() => {}
            None => {
                let excerpt = self.endpoint.excerpt(&raw.text);
                let what = format!("a record that is not JSON: {excerpt}");
                self.parts.leave_out(&what);
            }
        }
        Ok(())
    }

    fn select_from(&mut self, record: Record) {
        if let Some(file) = record.file() {
            self.parts_size += file.bytes();
            self.parts.files.push(file);
        }
        let Some(value) = record.get(self.pointer).map(Content::from_json) else {
            return;
        };
        match value.as_text() {
            Some(text) if record.replaces_text() => {
                self.has_text = true;
                self.text.replace(SEGMENT, text.to_owned(), false);
            }
            Some(text) => self.append(text),
            None => {
                self.parts_size += value.as_str().len() + BYTES_PER_VALUE;
                self.parts.data.push(value);
            }
        }
    }

    fn append(&mut self, text: &str) {
        self.has_text = true;
        self.text.append(SEGMENT, text, false);
    }

    fn finish(mut self) -> Result<ReplyParts, CallError> {
        if self.has_text {
            self.parts.text = Some(self.text.text()?);
        } else if self.parts.data.is_empty() && self.parts.files.is_empty() {
            let message = format!(
                "no record of its stream has anything at the output_pointer {:?}; remove the \
                 pointer to see the records",
                self.pointer
            );
            return Err(CallError::of(CallErrorCode::BadReply, message));
        }
        Ok(self.parts)
    }
}

/// Whether valid JSON is a string or an object with fields, which no token of plain text is.
fn has_json_form(json: &str) -> bool {
    json.starts_with('"') || (json.starts_with('{') && json.contains(':'))
}
