//! Joins the values that `output_pointer` selects in a stream of records, and streams their text.

use super::ReplyReader;
use super::record::Record;
use crate::agent::Content;
use crate::dispatch::{CallError, CallErrorCode, ReplyParts};
use crate::json::BYTES_PER_VALUE;
use crate::protocols::events::{EventReader, incomplete_reply};
use crate::protocols::text_accumulator::TextAccumulator;

/// The id of the only segment of the text.
const SEGMENT: &str = "";

#[derive(Default)]
struct JoinedAnswer {
    /// `None` until a record has text, even an empty one.
    text: Option<TextAccumulator>,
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
        let mut answer = JoinedAnswer::default();
        while let Some(event) = events.next_even_if_unterminated().await? {
            let (data, record) = (&event.data, Record::parse(&event.data));
            match record {
                Some(record) if event.is_error || record.reports_error() => {
                    return Err(record.to_error(self.endpoint));
                }
                None if event.is_error => return Err(self.endpoint.reported_error(None, data)),
                None if data.is_empty() || data.trim() == "[DONE]" => {}
                None if event.is_unterminated => return Err(incomplete_reply()),
                // A token of plain text may happen to be JSON, as ` 42` and `[1]` are.
                _ if pointer.is_empty() && (record.is_none() || !has_json_form(data)) => {
                    answer.text().append(SEGMENT, data, false);
                }
                Some(record) => {
                    self.observe_state(record);
                    answer.select_from(record, pointer);
                }
                None if data.trim().is_empty() => {}
                None => {
                    let what =
                        format!("a record that is not JSON: {}", self.endpoint.excerpt(data));
                    answer.parts.leave_out(&what);
                }
            }
            events.keep(answer.text.as_ref().map_or(0, |it| it.size()) + answer.parts_size)?;
            if let Some(text) = &mut answer.text {
                text.send_deltas(self.deltas).await;
            }
        }
        let mut parts = answer.parts;
        parts.text = answer.text.map(|text| text.text()).transpose()?;
        if parts.text.is_none() && parts.is_empty() {
            let message = format!(
                "no record of its stream has anything at the output_pointer {pointer:?}; remove \
                 the pointer to see the records"
            );
            return Err(CallError::of(CallErrorCode::BadReply, message));
        }
        Ok(parts)
    }
}

impl JoinedAnswer {
    fn text(&mut self) -> &mut TextAccumulator {
        self.text.get_or_insert_default()
    }

    fn select_from(&mut self, record: Record, pointer: &str) {
        if let Some(file) = record.file() {
            self.parts_size += file.bytes();
            self.parts.files.push(file);
        }
        let Some(value) = record.get(pointer).map(Content::from_json) else {
            return;
        };
        match value.as_text() {
            Some(text) if record.replaces_text() => {
                self.text().replace(SEGMENT, text.into(), false)
            }
            Some(text) => self.text().append(SEGMENT, text, false),
            None => {
                self.parts_size += value.as_str().len() + BYTES_PER_VALUE;
                self.parts.data.push(value);
            }
        }
    }
}

/// Whether valid JSON is a string or an object with fields, which no token of plain text is.
fn has_json_form(json: &str) -> bool {
    json.starts_with('"') || (json.starts_with('{') && json.contains(':'))
}
