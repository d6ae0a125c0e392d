//! Joins a series of an agent's messages into one answer. A2A does not say how messages relate:
//! agents send whole paragraphs, single tokens, or the growing text again each time.

use super::parts::{Attachments, Contents};
use crate::dispatch::protocol::answer_limit::AnswerSize;
use crate::dispatch::protocol::text_accumulator::SEPARATOR;

/// The texts are kept in one string, because there may be a message for every token.
#[derive(Default)]
pub(super) struct Transcript {
    text: String,
    /// Where the text of each message ends.
    ends: Vec<usize>,
    /// Pieces that are marked as partial, and that no whole text has followed.
    draft: String,
    pub attachments: Attachments,
}

impl Transcript {
    pub(super) fn push(&mut self, message: Contents) {
        if message.has_words {
            self.draft.clear();
        }
        self.draft.push_str(&message.draft);
        self.push_text(&message.text);
        self.attachments.extend(message.attachments);
    }

    fn push_text(&mut self, text: &str) {
        if !text.is_empty() {
            self.text.push_str(text);
            self.ends.push(self.text.len());
        }
    }

    pub(super) fn extend(&mut self, other: Self) {
        if !other.text.is_empty() || !other.draft.is_empty() {
            self.draft.clear();
        }
        other.texts().for_each(|text| self.push_text(text));
        self.attachments.extend(other.attachments);
    }

    fn texts(&self) -> impl Iterator<Item = &str> + Clone {
        let starts = [&0].into_iter().chain(&self.ends);
        let texts = starts
            .zip(&self.ends)
            .map(|(&start, &end)| &self.text[start..end]);
        texts.chain(Some(&*self.draft).filter(|draft| !draft.is_empty()))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.text.is_empty() && self.draft.is_empty() && self.attachments.is_empty()
    }

    pub(super) fn size(&self) -> AnswerSize {
        let ends = AnswerSize::overhead(self.ends.capacity() * size_of::<usize>());
        AnswerSize::content(self.text.len() + self.draft.len()) + ends + self.attachments.size()
    }

    /// Whether `text` holds every message's text, in order.
    pub(super) fn is_repeated_in(&self, text: &str) -> bool {
        let rest = self.texts().try_fold(text, |rest, message| {
            let message = message.trim();
            rest.find(message)
                .map(|start| &rest[start + message.len()..])
        });
        rest.is_some() || text.contains(self.joined().trim())
    }

    /// Whether `next` is the rest of a text that these messages began.
    pub(super) fn is_continued_by(&self, next: &Self) -> bool {
        (self.text.ends_with(' ') || next.text.starts_with(' ')) && !self.is_repeated_in(&next.text)
    }

    pub(super) fn joined(&self) -> String {
        let last = self.texts().last().unwrap_or_default();
        let mut pairs = self.texts().zip(self.texts().skip(1));
        let grows = |(a, b): (&str, &str)| b.len() > a.len() && b.starts_with(a);
        let repeats_pieces = self.ends.len() > 2 && self.text.strip_suffix(last) == Some(last);
        if pairs.clone().all(grows) || repeats_pieces {
            last.to_owned()
        } else if pairs.all(|(a, b)| are_separate(a, b)) {
            let mut texts: Vec<&str> = self.texts().collect();
            texts.dedup();
            texts.join(SEPARATOR)
        } else {
            self.texts().collect()
        }
    }
}

/// Whether two consecutive messages look like paragraphs. Pieces of one text have white space at
/// some of their boundaries, or are too short to hold a sentence.
fn are_separate(first: &str, second: &str) -> bool {
    let is_sentence = first.contains(' ') || first.ends_with(['.', '!', '?', '…', '。']);
    is_sentence && !first.ends_with(char::is_whitespace) && !second.starts_with(char::is_whitespace)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn transcript(texts: &[&str]) -> Transcript {
        let mut transcript = Transcript::default();
        texts.iter().for_each(|text| transcript.push_text(text));
        transcript
    }

    #[test]
    fn pieces_are_concatenated_and_paragraphs_are_separated() {
        for (texts, expected) in [
            (&["It", " is", " 3.", "5", "."][..], "It is 3.5."),
            (&["Hel", "lo wor", "ld"], "Hello world"),
            (&["ha", "ha", "!"], "haha!"),
            (&["你好", "。", "再见"], "你好。再见"),
            (&["One. ", "Two."], "One. Two."),
            (&["Found it.", "It costs 5"], "Found it.\n\nIt costs 5"),
            (&["first part", "second part"], "first part\n\nsecond part"),
            (&[], ""),
        ] {
            assert_eq!(transcript(texts).joined(), expected);
        }
    }

    #[test]
    fn text_that_is_sent_again_counts_once() {
        for texts in [
            &["It", "It is", "It is 5."][..],
            &["It ", "is 5.", "It is 5."],
            &["It is 5.", "It is 5."],
        ] {
            assert_eq!(transcript(texts).joined(), "It is 5.");
            assert!(transcript(texts).is_repeated_in("It is 5."));
            assert!(!transcript(texts).is_repeated_in("It is 6."));
        }
    }
}
