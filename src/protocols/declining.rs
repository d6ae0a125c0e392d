//! Recognises an answer that starts with the agent's `decline_phrase`.

use crate::dispatch::Reply;

/// Whether the reply's text starts with the phrase or, if it has no text, its JSON does.
pub(super) fn is_decline(reply: &Reply, phrase: &str) -> bool {
    let text = Some(reply.whole_text()).filter(|text| !text.is_empty());
    compare(text.unwrap_or(reply.output.as_str()), phrase) == Start::Phrase
}

#[derive(PartialEq)]
enum Start {
    Phrase,
    /// The text ends before the phrase does.
    Prefix,
    Other,
}

/// Whether an answer that starts with this text is, or may yet become, a decline.
pub(super) fn may_be_decline(start: &str, phrase: &str) -> bool {
    compare(start, phrase) != Start::Other
}

/// Ignores leading white space and letter case, which a language model varies. The phrase must not
/// end inside a word, or `PASS` would decline "Password changed". Only ASCII counts for that, since
/// some scripts put no spaces between words.
fn compare(text: &str, phrase: &str) -> Start {
    let mut text = text.trim_start().chars();
    for expected in phrase.chars() {
        match text.next() {
            Some(found) if found.to_lowercase().eq(expected.to_lowercase()) => {}
            Some(_) => return Start::Other,
            None => return Start::Prefix,
        }
    }
    let is_in_word = |c: char| c.is_ascii_alphanumeric();
    if phrase.ends_with(is_in_word) && text.next().is_some_and(is_in_word) {
        return Start::Other;
    }
    Start::Phrase
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_phrase_is_found_in_any_case_after_white_space_and_only_as_whole_words() {
        let declines = |text: &str, phrase| is_decline(&Reply::new(text), phrase);
        assert!(declines("PASS", "PASS") && declines("\n Pass. Ask sales.", "PASS"));
        assert!(declines("ÇA NON", "ça non") && declines("不归我管请找销售", "不归我管"));
        for answer in ["Password changed", "I pass", "PAS", ""] {
            assert!(!declines(answer, "PASS"), "{answer}");
        }
        let data = Reply::new(json!({"declined": true}));
        assert!(is_decline(&data, r#"{"declined":true"#));
    }
}
