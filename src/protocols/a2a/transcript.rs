//! Joins a series of an agent's messages into one answer. A2A does not say how messages relate:
//! agents send whole paragraphs, single tokens, or the growing text again each time.

use super::parts::{Attachments, Contents};
use crate::protocols::text_accumulator::SEPARATOR;

const SENTENCE_ENDS: [char; 7] = ['.', '!', '?', '…', '。', '！', '？'];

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

    pub(super) fn size(&self) -> usize {
        let ends = self.ends.capacity() * size_of::<usize>();
        self.text.len() + self.draft.len() + ends + self.attachments.size()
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
        let last = self.texts().last().unwrap_or_default().trim_end();
        let is_finished = starts_sentence(last) && last.ends_with(SENTENCE_ENDS);
        let restates_end =
            is_sentence(&next.text) && self.text.trim_end().ends_with(next.text.trim_end());
        let is_adjacent = next.text.starts_with(' ') || (self.text.ends_with(' ') && !is_finished);
        is_adjacent && !restates_end && !self.is_repeated_in(&next.text)
    }

    pub(super) fn joined(&self) -> String {
        self.join().text
    }

    pub(super) fn join(&self) -> Joined {
        let texts = without_restated(self.texts().collect());
        let Some((last, earlier)) = texts.split_last() else {
            return Joined::default();
        };
        let pairs = || texts.windows(2).map(|pair| (pair[0], pair[1]));
        let grows = pairs().all(|(a, b)| b.len() > a.len() && b.starts_with(a));
        if grows || (earlier.len() > 1 && earlier.concat() == *last) {
            return Joined {
                text: (*last).to_owned(),
                doubtful_repeats: earlier.concat(),
            };
        }
        let breaks = pairs().filter(|(a, b)| is_sentence(a) || starts_sentence(b));
        let are_paragraphs =
            !pairs().any(|(a, b)| has_space_between(a, b)) && 2 * breaks.count() > earlier.len();
        Joined {
            text: texts.join(if are_paragraphs { SEPARATOR } else { "" }),
            ..Joined::default()
        }
    }
}

#[derive(Default)]
pub(super) struct Joined {
    pub text: String,
    /// The messages that were left out as repeats, although they are short enough to be pieces:
    /// "1" and "10" may mean 10 or 110.
    pub doubtful_repeats: String,
}

/// Removes the messages that a later sentence says again.
fn without_restated(mut texts: Vec<&str>) -> Vec<&str> {
    let mut kept = Vec::new();
    while let Some(text) = texts.pop() {
        if is_sentence(text) {
            let restated = count_versions(&texts, text).max(count_pieces(&texts, text));
            texts.truncate(texts.len() - restated);
        }
        kept.push(text);
    }
    kept.reverse();
    kept
}

/// Counts the last of `earlier` that are `whole` itself, or `whole` while it was still growing.
fn count_versions(earlier: &[&str], whole: &str) -> usize {
    let (mut shortest, mut count) = (whole, 0);
    for text in earlier.iter().rev() {
        // Equal pieces that end in white space are repeated words or lines of one text.
        let is_piece = *text == whole && whole.ends_with(char::is_whitespace);
        if is_piece || !(shortest.starts_with(text) || shortest == text.trim_end()) {
            break;
        }
        (shortest, count) = (text, count + 1);
    }
    count
}

/// Counts the last of `earlier` if several of them add up to `whole`.
fn count_pieces(earlier: &[&str], whole: &str) -> usize {
    let mut rest = whole.trim_end();
    for (index, piece) in earlier.iter().rev().enumerate() {
        let piece = if index == 0 { piece.trim_end() } else { piece };
        if index > 0 && piece.trim_start() == rest {
            return index + 1;
        }
        match rest.strip_suffix(piece) {
            Some(start) if !start.is_empty() => rest = start,
            _ => break,
        }
    }
    0
}

/// Whether a text can stand alone, which a token or the middle of a text cannot.
pub(super) fn is_sentence(text: &str) -> bool {
    let words = text.trim_end();
    let has_end = words.ends_with(SENTENCE_ENDS) && words.contains(char::is_alphabetic);
    !text.starts_with(char::is_whitespace) && (has_end || words.contains(' '))
}

pub(super) fn starts_sentence(text: &str) -> bool {
    text.starts_with(char::is_uppercase) && is_sentence(text)
}

/// Pieces of one text have white space at some of their boundaries, and paragraphs have none.
pub(super) fn has_space_between(first: &str, second: &str) -> bool {
    first.ends_with(char::is_whitespace) || second.starts_with(char::is_whitespace)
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
