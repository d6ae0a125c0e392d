//! Reads a reply as a whole: as JSON, as text or as a file.

use std::borrow::Cow;

use serde::de::IgnoredAny;

use super::ReplyReader;
use super::media::{Media, MediaKind};
use super::record::{Record, starts_with_records};
use crate::agent::Content;
use crate::dispatch::{CallError, CallErrorCode, Deltas, ReplyParts};
use crate::outbound::{CappedBody, ReadError};
use crate::protocols::endpoint::apply_output_pointer;
use crate::protocols::events::event_data;
use crate::truncate;

/// A reply that could still be JSON after this many bytes is read to its end without streaming.
const SNIFF_BYTES: usize = 1024;
const RAW_STREAM_WARNING: &str = "the output is the agent's raw stream of records; set \
    output_pointer to the field of a record that holds its text";

impl ReplyReader<'_> {
    pub(super) fn read_document(
        &mut self,
        body: &[u8],
        media: &Media,
    ) -> Result<ReplyParts, CallError> {
        let mut parts = ReplyParts::default();
        let Some(text) = decode(body, media)? else {
            let file = (!body.is_empty()).then(|| media.file(body, self.endpoint));
            parts.files.extend(file);
            return Ok(parts);
        };
        // The limit was applied to the encoded bytes, and the text can be three times as large.
        let max_bytes = self.endpoint.client.max_reply_bytes;
        if text.len() > max_bytes {
            return Err(ReadError::TooLarge(max_bytes).into());
        }
        let whole = Content::from_body(&text);
        if let Some(json) = whole.as_json() {
            self.observe_state(Record(json));
        } else if self.pointer.is_none() && is_stream(&text, media) {
            parts.warn(RAW_STREAM_WARNING.into());
            self.observe_raw_stream(&text, media);
        }
        parts.add(self.select(whole)?);
        Ok(parts)
    }

    fn observe_raw_stream(&mut self, text: &str, media: &Media) {
        let wants_state = self.endpoint.spec.state_pointer.is_some();
        let mut observe = |data: &str| {
            if let Some(record) = Record::parse(data) {
                self.observe_state(record);
            }
        };
        match media.kind {
            _ if !wants_state => {}
            MediaKind::Events => event_data(text).for_each(|data| observe(&data)),
            _ => text.lines().for_each(observe),
        }
    }

    /// Applies the pointer. A document may have an `error` field for its own reasons, so that counts as
    /// a failure only if the pointer finds no answer beside it.
    fn select(&self, whole: Content) -> Result<Content, CallError> {
        let selected = apply_output_pointer(whole.clone(), self.pointer);
        let Some(record) = self.pointer.and(whole.as_json()).map(Record) else {
            return selected;
        };
        let has_failed = match &selected {
            Ok(answer) if !matches!(answer.as_str(), "" | "null") => record.is_n8n_error(),
            _ => record.reports_error(),
        };
        if has_failed {
            return Err(record.to_error(self.endpoint));
        }
        selected
    }
}

/// Returns `None` if the body is a file.
fn decode<'a>(body: &'a [u8], media: &Media) -> Result<Option<Cow<'a, str>>, CallError> {
    if media.kind == MediaKind::File {
        return Ok(None);
    }
    let text = media.charset.decode(body);
    match text.and_then(|text| reject_binary(&text).map(|()| text)) {
        Err(_) if media.kind == MediaKind::Unknown => Ok(None),
        text => text.map(Some),
    }
}

fn is_stream(text: &str, media: &Media) -> bool {
    match media.kind {
        MediaKind::Events | MediaKind::JsonLines => !text.is_empty(),
        _ => starts_with_records(text),
    }
}

/// Rejects binary data that happens to decode, as any bytes do in a single-byte charset. Images,
/// archives and compressed replies all have a zero byte near their start.
fn reject_binary(text: &str) -> Result<(), CallError> {
    if truncate::head(text, SNIFF_BYTES).contains('\0') {
        let message = "its reply is not text; a file needs a Content-Type such as image/png or \
                       application/octet-stream";
        return Err(CallError::of(CallErrorCode::BadReply, message));
    }
    Ok(())
}

/// Reads the whole body, and streams it as text as soon as it can no longer be JSON. Streaming
/// stops at the last chunk or the first that needs conversion, and the dispatcher sends the rest once
/// the whole body has been decoded.
pub(super) async fn read_and_stream(
    body: &mut CappedBody,
    media: &Media,
    deltas: &Deltas,
) -> Result<Vec<u8>, CallError> {
    let charset = &media.charset;
    let mut received = Vec::new();
    let mut sent_bytes = 0;
    let mut is_text = false;
    let mut is_sniffing = true;
    while body.read_into(&mut received).await? {
        if is_sniffing {
            is_sniffing = received.len() < SNIFF_BYTES;
            let start = charset.verbatim_text(&received, 0);
            reject_binary(start)?;
            is_text = is_text || rules_out_json(start.as_bytes());
        }
        if is_text && !body.is_at_end() {
            let unsent = charset.verbatim_text(&received, sent_bytes);
            deltas.send(unsent).await;
            sent_bytes += unsent.len();
        }
    }
    Ok(received)
}

fn rules_out_json(start: &[u8]) -> bool {
    // The parser reports a number that is truncated after its sign, decimal point or exponent as
    // invalid rather than incomplete, so those trailing bytes are ignored.
    let last_unambiguous = start.iter().rposition(|byte| !b"+-.eE".contains(byte));
    let start = &start[..last_unambiguous.map_or(0, |last| last + 1)];
    serde_json::from_slice::<IgnoredAny>(start).is_err_and(|error| !error.is_eof())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocols::charset::Charset;

    #[test]
    fn no_prefix_of_a_json_reply_is_mistaken_for_text() {
        for json in [
            r#" {"a": [true, null, -1.5e+3], "é\u00e9": "\n"} "#,
            "-12.5E-3",
            "false",
        ] {
            for end in 0..=json.len() {
                assert!(
                    !rules_out_json(
                        Charset::Undeclared
                            .verbatim_text(&json.as_bytes()[..end], 0)
                            .as_bytes()
                    ),
                    "{json} at {end}"
                );
            }
        }
        assert!(rules_out_json(b"Hello"));
        assert!(rules_out_json(b"42 is"));
    }
}
