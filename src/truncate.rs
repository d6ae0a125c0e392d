//! Shortens text, and never inside a character.

use std::borrow::Cow;

/// Stands where the middle of a text was, for a reader who should know.
pub(crate) const GAP: &str = " [...] ";

/// At most the first `bytes` of the text.
pub(crate) fn head(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

/// At most the last `bytes` of the text.
pub(crate) fn tail(text: &str, bytes: usize) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(bytes))..]
}

/// The text, or if it has more than `bytes`, half as many of each end with `gap` between them.
pub(crate) fn ends(text: &str, bytes: usize, gap: &str) -> String {
    match text.len() <= bytes {
        true => text.to_owned(),
        false => [head(text, bytes / 2), gap, tail(text, bytes / 2)].concat(),
    }
}

/// The first `chars` characters, and dots if there were more.
pub(crate) fn preview(text: &str, chars: usize) -> Cow<'_, str> {
    match text.char_indices().nth(chars) {
        Some((end, _)) => format!("{}...", &text[..end]).into(),
        None => text.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cut_inside_a_character_leaves_that_character_out() {
        assert_eq!((head("aéb", 2), tail("aéb", 2)), ("a", "b"));
        assert_eq!(ends("aé-éb", 4, GAP), "a [...] b");
        assert_eq!(preview("ééé", 2), "éé...");
    }

    #[test]
    fn a_text_that_fits_is_left_whole() {
        assert_eq!((head("aé", 9), tail("aé", 9)), ("aé", "aé"));
        assert_eq!(ends("abc", 3, GAP), "abc");
        assert_eq!(preview("ééé", 3), "ééé");
    }
}
