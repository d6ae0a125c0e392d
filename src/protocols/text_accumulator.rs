//! Accumulates an answer that arrives as several text segments, which may grow concurrently or be
//! resent in full. Only text that can be a prefix of the final answer is streamed to the client.

use indexmap::IndexMap;

use crate::dispatch::{CallError, CallErrorCode, Deltas};

/// The text that is inserted between two segments.
pub(super) const SEPARATOR: &str = "\n\n";
/// The memory overhead of each segment, including its entries in the protocol's own tables.
const SEGMENT_BYTES: usize = 256;

#[derive(Default)]
struct TextSegment {
    text: String,
    is_complete: bool,
}

/// How far the segments have been compared with the streamed text, or added to it.
#[derive(Default)]
struct Cursor {
    segment: usize,
    /// The length of the answer before that segment and its separator.
    segment_start: usize,
    /// The position in that segment.
    offset: usize,
    /// The position in the answer.
    position: usize,
}

#[derive(Default)]
pub(super) struct TextAccumulator {
    segments: IndexMap<String, TextSegment>,
    cursor: Cursor,
    /// The text that has been streamed. It is ahead of the cursor after a draft has been streamed,
    /// or a segment has been resent.
    streamed: String,
    /// Whether any text was changed after it had been streamed.
    rewritten: bool,
    text_bytes: usize,
    segment_bytes: usize,
}

impl TextAccumulator {
    pub(super) fn append(&mut self, id: &str, text: &str, is_complete: bool) {
        let index = self.index_of(id);
        if index < self.cursor.segment && !text.is_empty() {
            self.cursor = Cursor::default();
        }
        let segment = &mut self.segments[index];
        self.text_bytes += text.len();
        segment.text.push_str(text);
        segment.is_complete = is_complete;
    }

    pub(super) fn replace(&mut self, id: &str, text: String, is_complete: bool) {
        let index = self.index_of(id);
        let segment = &mut self.segments[index];
        self.text_bytes -= segment.text.len();
        self.text_bytes += text.len();
        if index == self.cursor.segment {
            self.cursor.offset = 0;
            self.cursor.position = self.cursor.segment_start;
        } else if index < self.cursor.segment && text != segment.text {
            self.cursor = Cursor::default();
        }
        *segment = TextSegment { text, is_complete };
    }

    /// Returns the text of a segment, which is empty if there is no such segment.
    pub(super) fn segment(&self, id: &str) -> &str {
        self.segments.get(id).map_or("", |segment| &segment.text)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.text_bytes == 0
    }

    /// Returns the index of a segment, which is added if it is new.
    fn index_of(&mut self, id: &str) -> usize {
        self.segments.get_index_of(id).unwrap_or_else(|| {
            self.segment_bytes += SEGMENT_BYTES + 2 * id.len();
            let segment = TextSegment::default();
            self.segments.insert_full(id.to_owned(), segment).0
        })
    }

    pub(super) fn size(&self) -> usize {
        self.text_bytes.max(self.streamed.len()) + self.segment_bytes
    }

    /// Returns the text that has become ready to stream since the last call. A segment is held back
    /// until the one before it is complete.
    fn next_delta(&mut self) -> &str {
        let start = self.streamed.len();
        let cursor = &mut self.cursor;
        while !self.rewritten
            && let Some((_, segment)) = self.segments.get_index(cursor.segment)
        {
            let follows_text = cursor.offset == 0 && cursor.position > 0;
            let separator = if follows_text && !segment.text.is_empty() {
                SEPARATOR
            } else {
                ""
            };
            for text in [separator, &segment.text[cursor.offset..]] {
                let ahead = &self.streamed[cursor.position..];
                if let Some(new) = text.strip_prefix(ahead) {
                    self.streamed.push_str(new);
                } else if !ahead.starts_with(text) {
                    self.rewritten = true;
                    return &self.streamed[start..];
                }
                cursor.position += text.len();
            }
            cursor.offset = segment.text.len();
            if !segment.is_complete || cursor.segment + 1 == self.segments.len() {
                break;
            }
            cursor.segment += 1;
            cursor.segment_start = cursor.position;
            cursor.offset = 0;
        }
        &self.streamed[start..]
    }

    pub(super) async fn send_deltas(&mut self, deltas: &Deltas) {
        if deltas.is_wanted() {
            deltas.send(self.next_delta()).await;
        }
    }

    /// Streams the new end of a growing draft, which the segments are expected to repeat. Only the
    /// start of the answer can be streamed in this way, because a later draft's offset is unknown.
    pub(super) async fn send_draft(&mut self, draft: &str, deltas: &Deltas) {
        if deltas.is_wanted()
            && self.is_empty()
            && let Some(new) = draft.get(self.streamed.len()..)
        {
            self.streamed.push_str(new);
            deltas.send(new).await;
        }
    }

    /// Returns the whole answer, or an error if it does not start with the streamed text.
    pub(super) fn text(&self) -> Result<String, CallError> {
        let text = self.joined("");
        self.check_streamed(&text)?;
        Ok(text)
    }

    /// Joins the segments, with `last` as a final one. The caller must pass its finished answer to
    /// [`Self::check_streamed`].
    pub(super) fn joined(&self, last: &str) -> String {
        let texts = self.segments.values().map(|segment| segment.text.as_str());
        let texts: Vec<&str> = texts.chain([last]).filter(|t| !t.is_empty()).collect();
        texts.join(SEPARATOR)
    }

    /// Fails unless `answer` starts with the text that has been streamed.
    pub(super) fn check_streamed(&self, answer: &str) -> Result<(), CallError> {
        if !answer.starts_with(&self.streamed) {
            let message = "changed text that had been streamed already; call it without stream";
            return Err(CallError::of(CallErrorCode::BadReply, message));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_segment_is_not_streamed_until_the_previous_one_is_complete() {
        let mut accumulator = TextAccumulator::default();
        accumulator.append("a", "one", false);
        accumulator.append("b", "two", false);
        assert_eq!(accumulator.next_delta(), "one");
        accumulator.replace("a", "one!".into(), true);
        assert_eq!(accumulator.next_delta(), "!\n\ntwo");
        assert_eq!(accumulator.text().unwrap(), "one!\n\ntwo");
        assert_eq!(accumulator.joined("?"), "one!\n\ntwo\n\n?");
    }

    #[test]
    fn rewriting_is_an_error_only_once_the_text_has_been_streamed() {
        let mut accumulator = TextAccumulator::default();
        accumulator.append("a", "first draft", false);
        accumulator.replace("a", "draft".into(), false);
        assert_eq!(accumulator.next_delta(), "draft");
        accumulator.replace("a", "the real thing".into(), true);
        assert_eq!(accumulator.next_delta(), "");
        assert_eq!(
            accumulator.text().unwrap_err().code,
            CallErrorCode::BadReply
        );
    }

    #[test]
    fn a_segment_that_is_resent_shorter_and_grows_again_is_streamed_once() {
        let mut accumulator = TextAccumulator::default();
        accumulator.append("a", "one two", false);
        assert_eq!(accumulator.next_delta(), "one two");
        accumulator.replace("a", "one".into(), false);
        assert_eq!(accumulator.next_delta(), "");
        accumulator.replace("a", "one two three".into(), true);
        assert_eq!(accumulator.next_delta(), " three");
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_streamed_answer_is_the_plain_one_and_starts_with_its_deltas(
            steps in prop::collection::vec(("[abc]", "[xé]{0,2}", any::<(bool, bool)>()), 0..8),
        ) {
            let mut plain = TextAccumulator::default();
            let mut streamed = TextAccumulator::default();
            let mut deltas = String::new();
            for (id, text, (append, is_complete)) in steps {
                for accumulator in [&mut plain, &mut streamed] {
                    if append {
                        accumulator.append(&id, &text, is_complete);
                    } else {
                        accumulator.replace(&id, text.clone(), is_complete);
                    }
                }
                deltas.push_str(streamed.next_delta());
            }
            let plain = plain.text().unwrap();
            prop_assert_eq!(streamed.text().ok(), plain.starts_with(&deltas).then_some(plain));
        }
    }
}
