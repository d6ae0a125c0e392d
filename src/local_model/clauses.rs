//! Splits a text into clauses without losing any character, so that some can be removed and the
//! rest joined again.

use super::text;

pub(super) struct Clause<'a> {
    /// The clause with its punctuation and the white space after it.
    pub text: &'a str,
    /// Its words in lower case, without apostrophes, each followed by one space.
    pub words: String,
}

impl<'a> Clause<'a> {
    pub(super) fn new(text: &'a str) -> Self {
        let joined = text.replace(['\'', '’'], "");
        let words = text::words(&joined).map(|word| word + " ").collect();
        Self { text, words }
    }
}

/// A clause ends at punctuation before a space, and at the end of a line. Text in double quotes is
/// not split.
pub(super) fn split(text: &str) -> Vec<Clause<'_>> {
    let mut clauses = Vec::new();
    let (mut start, mut end, mut in_quotes) = (0, 0, false);
    for word in text.split_inclusive(char::is_whitespace) {
        end += word.len();
        in_quotes ^= word.matches(['"', '“', '”']).count() % 2 == 1;
        let bare = word.trim_end().trim_end_matches(['"', '”', '*', '_', ')']);
        let has_mark =
            bare.ends_with([',', '.', ';', ':', '!', '?']) || matches!(bare, "-" | "–" | "—");
        if (has_mark && !in_quotes) || word.ends_with('\n') || end == text.len() {
            clauses.push(Clause::new(&text[start..end]));
            (start, in_quotes) = (end, false);
        }
    }
    clauses
}

pub(super) fn join(clauses: &[Clause]) -> String {
    clauses.iter().map(|clause| clause.text).collect()
}
