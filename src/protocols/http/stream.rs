//! Joins the values that `output_pointer` selects in a stream of records, and streams their text.

use super::ReplyReader;
use super::record::Record;
use super::state::StateCapture;
use crate::agent::Content;
use crate::dispatch::{CallError, CallErrorCode, ReplyParts};
use crate::json::BYTES_PER_VALUE;
use crate::protocols::endpoint::AgentEndpoint;
use crate::protocols::events::{EventReader, SseEvent, incomplete_reply};
use crate::protocols::text_accumulator::TextAccumulator;

/// The id of the only segment of the text.
const SEGMENT: &str = "";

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

impl ReplyReader<'_> {
    pub(super) async fn read_stream(
        &mut self,
        mut events: EventReader,
        pointer: &str,
    ) -> Result<ReplyParts, CallError> {
        let mut answer = JoinedAnswer {
            endpoint: self.endpoint,
            pointer,
            text: TextAccumulator::default(),
            has_text: false,
            parts: ReplyParts::default(),
            parts_size: 0,
        };
        while let Some(event) = events.next_even_if_unterminated().await? {
            answer.apply(&event, &mut self.state)?;
            events.keep(answer.text.size() + answer.parts_size)?;
            answer.text.send_deltas(self.deltas).await;
        }
        answer.finish()
    }
}

impl JoinedAnswer<'_> {
    fn apply(&mut self, event: &SseEvent, state: &mut StateCapture) -> Result<(), CallError> {
        let record = Record::parse(&event.data);
        match record {
            Some(record) if event.is_error || record.reports_error() => {
                return Err(record.to_error(self.endpoint));
            }
            None if event.is_error => {
                return Err(self.endpoint.reported_error(None, &event.data));
            }
            None if event.data.is_empty() || event.data.trim() == "[DONE]" => {}
            None if event.is_unterminated => return Err(incomplete_reply()),
            // A token of plain text may happen to be JSON, as ` 42` and `[1]` are.
            _ if self.pointer.is_empty() && (record.is_none() || !has_json_form(&event.data)) => {
                self.append(&event.data);
            }
            Some(record) => {
                state.observe(record);
                self.select_from(record);
            }
            None if event.data.trim().is_empty() => {}
            None => {
                let excerpt = self.endpoint.excerpt(&event.data);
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
