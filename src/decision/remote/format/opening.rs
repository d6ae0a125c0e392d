//! Tells a chat model's label from a word with the same spelling, as in "I cannot help".

use crate::decision::remote::batch::BatchItem;

/// The labels that can begin a sentence, in English or in the Romance languages.
const WORDS: [&str; 7] = ["A", "E", "I", "O", "U", "Y", "No"];
/// After any of those, these words introduce the reason for an answer, as in "A is the best".
const REASONS: [&str; 4] = ["is", "because", "it", "this"];
/// A model may write this before its label.
const LEAD_IN: &str = "Answer";

/// How a reply begins.
#[derive(Debug, PartialEq)]
pub(super) enum Opening {
    /// With a label that is not the start of a sentence. A reply without text also counts.
    Label,
    /// With the letters of a label, as the start of a sentence.
    Sentence,
    /// With something other than a label.
    Other,
}

impl Opening {
    /// `items` holds what each label stands for, which a model may repeat after the label.
    pub(super) fn of(text: &str, labels: &[&str], items: &[BatchItem]) -> Self {
        let (first, rest) = match first_word(text) {
            (LEAD_IN, rest) => first_word(rest),
            split => split,
        };
        let Some(index) = labels.iter().position(|l| l.eq_ignore_ascii_case(first)) else {
            return if first.is_empty() && rest.is_empty() {
                Self::Label
            } else {
                Self::Other
            };
        };
        let label = labels[index];
        let gaps = [" ", "\u{a0}", "...", "…"];
        let next = match gaps.iter().find_map(|gap| rest.strip_prefix(gap)) {
            Some(next) => next.trim_start_matches([' ', '*', '"', '“']),
            None => rest,
        };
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
        let gives_reason = REASONS.contains(&first_word(continuation).0);
        if continuation.starts_with(char::is_alphanumeric) && !repeats_id && !gives_reason {
            Self::Sentence
        } else {
            Self::Label
        }
    }
}

/// Returns the first word after any punctuation, and the text that follows it.
fn first_word(text: &str) -> (&str, &str) {
    let text = text.trim_start_matches(is_punctuation);
    let end = text.find(|c: char| !c.is_alphanumeric());
    text.split_at(end.unwrap_or(text.len()))
}

/// Whether the answer may still follow this token.
pub(super) fn is_lead_in(token: &str) -> bool {
    matches!(strip_punctuation(token), "" | LEAD_IN)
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
