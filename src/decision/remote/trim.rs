//! Truncates an input to its head and tail, which is where people usually state what they want.

use std::borrow::Cow;

use crate::agent::Content;
use crate::json;
use crate::truncate::GAP;

/// The smallest allowed limit. Below it, the gap marker would leave no room for a word on either
/// side.
pub(super) const MIN_CHARS: usize = 16;

/// Truncates the text to at most `max` characters. `max` must be at least [`MIN_CHARS`].
pub(super) fn text(text: &str, max: usize) -> Cow<'_, str> {
    if text.len() <= max || text.chars().nth(max).is_none() {
        return text.into();
    }
    let kept = max.saturating_sub(GAP.len());
    let offset = |found: Option<(usize, char)>| found.map_or(0, |(offset, _)| offset);
    let head = offset(text.char_indices().nth(kept.div_ceil(2)));
    let tail = offset(text.char_indices().nth_back(kept / 2 - 1));
    [&text[..head], GAP, &text[tail..]].concat().into()
}

/// Returns a truncated input if this one has more than `max` characters. An object keeps its
/// structure and loses the middle of its longest strings. If that is not enough, it is truncated as
/// text.
pub(super) fn content(input: &Content, max: usize) -> Option<Content> {
    let whole = input.as_str();
    if whole.len() <= max {
        return None;
    }
    let as_text = || match text(whole, max) {
        Cow::Borrowed(_) => None,
        Cow::Owned(trimmed) => Some(trimmed.into()),
    };
    if input.as_text().is_some() {
        return as_text();
    }
    // The quotes count as structure, so an object with `max` strings or more cannot fit.
    let spans = json::string_values(whole).take(max);
    let literals = Vec::from_iter(spans.map(|span| &whole[span]));
    let contents: usize = literals.iter().map(|it| it.chars().count() - 2).sum();
    let Some(remaining) = max.checked_sub(whole.chars().count() - contents) else {
        return as_text();
    };
    let lengths = literals.iter().map(|it| json::decoded(it).chars().count());
    match string_length_cap(lengths.collect(), remaining)? {
        cap if cap < MIN_CHARS => as_text(),
        cap => {
            let capped = json::map_strings(input.as_json()?, |it| text(it, cap).into_owned());
            Some(Content::from_json(&capped))
        }
    }
}

/// Returns the length to which the longest strings must be cut for the total to fit in `remaining`,
/// or `None` if it already fits.
fn string_length_cap(mut lengths: Vec<usize>, mut remaining: usize) -> Option<usize> {
    lengths.sort_unstable();
    for (index, &length) in lengths.iter().enumerate() {
        let share = remaining / (lengths.len() - index);
        if length > share {
            return Some(share);
        }
        remaining -= length;
    }
    None
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    #[test]
    fn text_keeps_its_head_and_tail_and_is_counted_in_characters() {
        assert_eq!(text("abcdefghijklmnopqrstuvwxyz", 17), "abcde [...] vwxyz");
        assert_eq!(content(&"é".repeat(16).into(), 16), None);
        assert_eq!(text(&"é".repeat(17), 16), "ééééé [...] éééé");
    }

    #[test]
    fn an_object_loses_only_the_middle_of_its_longest_strings() {
        let diff = format!("start{}end", "\n".repeat(500));
        let input = json!({"title": "Fix the login page", "n": 7, "diff": diff});
        let trimmed = content(&input.into(), 65).unwrap().to_value();
        let diff = "start\n [...] \n\n\nend";
        assert_eq!(
            trimmed,
            json!({"title": "Fix the login page", "n": 7, "diff": diff})
        );
    }

    #[test]
    fn an_escape_counts_as_one_character() {
        let input = format!(r#"{{"a":"{}"}}"#, r"\u00e9".repeat(20));
        assert_eq!(content(&Content::from_body(&input), 28), None);
    }

    #[test]
    fn an_object_without_long_strings_is_trimmed_as_text() {
        let trimmed = content(&json!({"n": vec![1; 500]}).into(), 21).unwrap();
        assert_eq!(trimmed.as_text(), Some(r#"{"n":[1 [...] 1,1,1]}"#));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_object_ends_up_within_the_limit(
            strings in prop::collection::vec("[aé😀 ]{0,90}", 0..6),
            max in MIN_CHARS..300,
        ) {
            let input = Content::from(json!({"list": strings}));
            let fits = |content: &Content| content.as_str().chars().count() <= max;
            match content(&input, max) {
                Some(trimmed) => prop_assert!(fits(&trimmed) && !fits(&input)),
                None => prop_assert!(fits(&input)),
            }
        }
    }
}
