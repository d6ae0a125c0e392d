//! An answer that arrives as several passages, which may grow side by side or be sent again
//! whole. Of all that, only text that can be the start of the final answer is passed on.

use indexmap::IndexMap;

use crate::dispatch::{CallError, CallErrorCode, Deltas};

/// What stands between two passages.
const GAP: &str = "\n\n";

#[derive(Default)]
struct Passage {
    text: String,
    is_whole: bool,
}

#[derive(Default)]
pub(super) struct Passages {
    passages: IndexMap<String, Passage>,
    /// The passage that is being passed on, and how many of its bytes have been.
    cursor: (usize, usize),
    passed: String,
    /// Whether text was changed after it had been passed on.
    rewritten: bool,
}

impl Passages {
    pub(super) fn append(&mut self, id: &str, text: &str, is_whole: bool) {
        let passage = self.passages.entry(id.to_owned()).or_default();
        passage.text.push_str(text);
        passage.is_whole = is_whole;
    }

    pub(super) fn replace(&mut self, id: &str, text: String, is_whole: bool) {
        let entry = self.passages.entry(id.to_owned());
        let (index, passage) = (entry.index(), entry.or_default());
        let (current, passed) = self.cursor;
        self.rewritten |= (index < current && text != passage.text)
            || (index == current && text.get(..passed) != passage.text.get(..passed));
        *passage = Passage { text, is_whole };
    }

    /// The text that can newly be passed on. A passage waits for the one before it to be whole.
    fn fresh(&mut self) -> &str {
        let start = self.passed.len();
        while !self.rewritten
            && let Some((_, passage)) = self.passages.get_index(self.cursor.0)
        {
            let (index, passed) = self.cursor;
            if passed == 0 && !passage.text.is_empty() && !self.passed.is_empty() {
                self.passed.push_str(GAP);
            }
            self.passed.push_str(&passage.text[passed..]);
            self.cursor = (index, passage.text.len());
            if !passage.is_whole || index + 1 == self.passages.len() {
                break;
            }
            self.cursor = (index + 1, 0);
        }
        &self.passed[start..]
    }

    pub(super) async fn relay(&mut self, deltas: &Deltas) {
        if deltas.is_wanted() {
            deltas.send(self.fresh()).await;
        }
    }

    /// The whole answer, with `last` as its last passage.
    pub(super) fn text(&self, last: &str) -> Result<String, CallError> {
        let texts = self.passages.values().map(|passage| passage.text.as_str());
        let texts: Vec<&str> = texts.chain([last]).filter(|t| !t.is_empty()).collect();
        let text = texts.join(GAP);
        if !text.starts_with(&self.passed) {
            let message = "changed text that had been streamed already; call it without stream";
            return Err(CallError::of(CallErrorCode::BadReply, message));
        }
        Ok(text)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_passage_waits_for_the_one_before_it() {
        let mut passages = Passages::default();
        passages.append("a", "one", false);
        passages.append("b", "two", false);
        assert_eq!(passages.fresh(), "one");
        passages.replace("a", "one!".into(), true);
        assert_eq!(passages.fresh(), "!\n\ntwo");
        assert_eq!(passages.text("?").unwrap(), "one!\n\ntwo\n\n?");
    }

    #[test]
    fn rewriting_is_an_error_only_once_the_text_has_been_streamed() {
        let mut passages = Passages::default();
        passages.append("a", "first draft", false);
        passages.replace("a", "draft".into(), false);
        assert_eq!(passages.fresh(), "draft");
        passages.replace("a", "the real thing".into(), true);
        assert_eq!(passages.fresh(), "");
        assert_eq!(passages.text("").unwrap_err().code, CallErrorCode::BadReply);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_streamed_answer_is_the_plain_one_and_starts_with_its_deltas(
            steps in prop::collection::vec(("[abc]", "[xé]{0,2}", any::<(bool, bool)>()), 0..8),
        ) {
            let (mut plain, mut streamed) = (Passages::default(), Passages::default());
            let mut deltas = String::new();
            for (id, text, (append, is_whole)) in steps {
                for passages in [&mut plain, &mut streamed] {
                    match append {
                        true => passages.append(&id, &text, is_whole),
                        false => passages.replace(&id, text.clone(), is_whole),
                    }
                }
                deltas.push_str(streamed.fresh());
            }
            let plain = plain.text("").unwrap();
            prop_assert_eq!(streamed.text("").ok(), plain.starts_with(&deltas).then_some(plain));
        }
    }
}
