//! Tells a chat model's label from a word with the same spelling, as in "I cannot help".

use crate::decision::remote::batch::BatchItem;

/// The labels that can begin a sentence, in English or in the Romance languages.
const WORDS: [&str; 7] = ["A", "E", "I", "O", "U", "Y", "No"];

/// How a reply begins.
#[derive(Debug, PartialEq)]
pub(super) enum Opening {
    /// With a label that stands by itself, or with no text that says otherwise.
    Label,
    /// With the letters of a label, as the start of a sentence.
    Sentence,
    Other,
}

impl Opening {
    /// `items` holds what each label stands for, which a model may repeat after the label.
    pub(super) fn of(text: &str, labels: &[&str], items: &[BatchItem]) -> Self {
        let text = text.trim_start_matches(is_punctuation);
        let end = text.find(|c: char| !c.is_alphanumeric());
        let (first, rest) = text.split_at(end.unwrap_or(text.len()));
        let Some(index) = labels.iter().position(|l| l.eq_ignore_ascii_case(first)) else {
            return if text.is_empty() {
                Self::Label
            } else {
                Self::Other
            };
        };
        let label = labels[index];
        let next = rest.trim_start_matches([' ', '\u{a0}']);
        let continuation = match rest.strip_prefix(['\'', '’', '-']) {
            Some(joined) => joined,
            // After any other label, a comma introduces the reason for the answer.
            None if label == "I" => next.trim_start_matches([',', ' ']),
            None if is_word(label) => next,
            None => "",
        };
        // The reply is cut off after a few tokens, so it may hold only the start of the id.
        let repeats_id = items.get(index).is_some_and(|item| {
            let written = continuation.split([' ', ':']).next().unwrap_or_default();
            let written = strip_punctuation(written);
            item.id.eq_ignore_ascii_case(written) || starts_with(&item.id, continuation)
        });
        if continuation.starts_with(char::is_alphanumeric) && !repeats_id {
            Self::Sentence
        } else {
            Self::Label
        }
    }
}

pub(super) fn is_word(label: &str) -> bool {
    WORDS.contains(&label)
}

/// Strips the whitespace and punctuation around a token.
pub(super) fn strip_punctuation(token: &str) -> &str {
    token.trim_matches(is_punctuation)
}

/// Some servers show a space as the tokenizer's `Ġ` or `▁`.
fn is_punctuation(c: char) -> bool {
    c.is_whitespace() || "Ġ▁*`\"'()[].,:".contains(c)
}

fn starts_with(text: &str, prefix: &str) -> bool {
    let start = text.get(..prefix.len());
    start.is_some_and(|start| start.eq_ignore_ascii_case(prefix))
}
