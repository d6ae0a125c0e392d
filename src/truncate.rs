//! Truncates text, always at a character boundary.

use std::borrow::Cow;

/// Replaces the middle of a truncated text when the reader needs to know that some was removed.
pub(crate) const GAP: &str = " [...] ";

/// Returns at most the first `bytes` bytes of the text.
pub(crate) fn head(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

/// Returns at most the last `bytes` bytes of the text.
pub(crate) fn tail(text: &str, bytes: usize) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(bytes))..]
}

/// Returns the whole text if it has at most `bytes` bytes. Otherwise returns up to `bytes / 2`
/// bytes from each end, with `gap` between them.
pub(crate) fn ends(text: &str, bytes: usize, gap: &str) -> String {
    if text.len() <= bytes {
        text.to_owned()
    } else {
        [head(text, bytes / 2), gap, tail(text, bytes / 2)].concat()
    }
}

/// Returns the first `chars` characters, followed by `...` if the text is longer.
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
    fn truncating_inside_a_character_drops_that_character() {
        assert_eq!((head("aéb", 2), tail("aéb", 2)), ("a", "b"));
        assert_eq!(ends("aé-éb", 4, GAP), "a [...] b");
        assert_eq!(preview("ééé", 2), "éé...");
    }

    #[test]
    fn a_text_within_the_limit_is_unchanged() {
        assert_eq!((head("aé", 9), tail("aé", 9)), ("aé", "aé"));
        assert_eq!(ends("abc", 3, GAP), "abc");
        assert_eq!(preview("ééé", 3), "ééé");
    }
}
