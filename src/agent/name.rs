//! Validates and compares agent names.

use itertools::Itertools;
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

const MAX_CHARS: usize = 64;

/// Many scripts write vowels and tones as combining marks, so those count as letters.
fn is_allowed(c: char) -> bool {
    c.is_alphanumeric() || is_combining_mark(c) || matches!(c, '_' | '.' | '-' | ' ')
}

pub(crate) fn check_name(name: &str) -> Result<(), String> {
    let chars = name.chars().count();
    if !(1..=MAX_CHARS).contains(&chars) {
        Err(format!(
            "must have 1 to {MAX_CHARS} characters, got {chars}"
        ))
    } else if let Some(bad) = name.chars().find(|&c| !is_allowed(c)) {
        Err(format!(
            "must hold only letters, digits, inner spaces and _ . -, got {bad:?}"
        ))
    } else if name.trim() != name {
        Err("must not start or end with a space".into())
    } else if name.chars().all(|c| c == '.') {
        Err("must not be dots alone".into())
    } else {
        Ok(())
    }
}

/// Returns the key by which names are compared. It ignores letter case and differences in the
/// Unicode encoding of accents.
pub(crate) fn name_key(name: &str) -> String {
    if name.is_ascii() {
        return name.to_ascii_lowercase();
    }
    name.to_uppercase().to_lowercase().nfc().collect()
}

/// Derives a valid name from the title that an agent reports for itself, if that is possible.
pub(crate) fn name_from_title(title: &str) -> Option<String> {
    let words = title.split(|c| c == ' ' || !is_allowed(c));
    let name = words.filter(|word| !word.is_empty()).join(" ");
    let name: String = name.chars().take(MAX_CHARS).collect();
    let name = name.trim_end();
    check_name(name).ok().map(|()| name.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_of_any_script_are_valid() {
        for name in [
            "billing",
            "Travel Desk",
            "v1.2_x-y",
            "請求",
            "हिन्दी",
            "ที่พัก",
            "cafe\u{301}",
        ] {
            assert_eq!(check_name(name), Ok(()), "{name}");
        }
        for name in ["", "..", " a", "a ", "a/b", "a\n", "<b>", &"a".repeat(65)] {
            assert!(check_name(name).is_err(), "{name}");
        }
    }

    #[test]
    fn names_that_differ_only_in_case_or_normalisation_share_a_key() {
        assert_eq!(name_key("CAFÉ"), name_key("cafe\u{301}"));
        assert_eq!(name_key("Straße"), name_key("STRASSE"));
    }

    #[test]
    fn a_title_becomes_a_valid_name() {
        assert_eq!(
            name_from_title("Flights & Hotels (beta)").unwrap(),
            "Flights Hotels beta"
        );
        assert_eq!(name_from_title("!!"), None);
    }
}
