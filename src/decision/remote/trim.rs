//! Shortens an input to its head and tail, where people say what they want.

use std::borrow::Cow;

use serde_json::value::RawValue;

use crate::agent::Content;
use crate::json;
use crate::truncate::GAP;

/// Any fewer, and the gap would leave no word on either side.
pub(super) const FEWEST_CHARS: usize = 16;

/// The text in at most `max` characters, which is [`FEWEST_CHARS`] or more.
pub(super) fn text(text: &str, max: usize) -> Cow<'_, str> {
    if text.len() <= max || text.chars().nth(max).is_none() {
        return text.into();
    }
    let kept = max.saturating_sub(GAP.len());
    let bytes = |chars: &mut dyn Iterator<Item = char>, count: usize| -> usize {
        chars.take(count).map(char::len_utf8).sum()
    };
    let head = bytes(&mut text.chars(), kept.div_ceil(2));
    let tail = bytes(&mut text.chars().rev(), kept / 2);
    [&text[..head], GAP, &text[text.len() - tail..]]
        .concat()
        .into()
}

/// A shorter input, if this one has more than `max` characters. An object keeps its shape and
/// loses the middle of its longest strings. If that is not enough, it is trimmed as text.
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
    let (mut room, mut lengths, mut done) = (Some(max), Vec::new(), 0);
    let mut spend = |shape: &str| {
        room = room.and_then(|room| room.checked_sub(shape.chars().count()));
        room
    };
    for span in json::string_values(whole) {
        // The quotes belong to the shape. Its size bounds the list of lengths.
        if spend(&whole[done..=span.start]).is_none() {
            return as_text();
        }
        lengths.push(decoded(&whole[span.clone()]).chars().count());
        done = span.end - 1;
    }
    let Some(room) = spend(&whole[done..]) else {
        return as_text();
    };
    match fair_share(lengths, room)? {
        cap if cap < FEWEST_CHARS => as_text(),
        cap => with_strings_capped(whole, cap).or_else(as_text),
    }
}

/// The length to which the longest must be cut for all to fit the room; `None` if they do.
fn fair_share(mut lengths: Vec<usize>, mut room: usize) -> Option<usize> {
    lengths.sort_unstable();
    for (done, &length) in lengths.iter().enumerate() {
        let share = room / (lengths.len() - done);
        if length > share {
            return Some(share);
        }
        room -= length;
    }
    None
}

fn with_strings_capped(whole: &str, cap: usize) -> Option<Content> {
    let (mut out, mut done) = (String::new(), 0);
    for span in json::string_values(whole) {
        if let Cow::Owned(trimmed) = text(&decoded(&whole[span.clone()]), cap) {
            out.push_str(&whole[done..span.start]);
            out.push_str(json::raw(&trimmed).get());
            done = span.end;
        }
    }
    out.push_str(&whole[done..]);
    Some(Content::from_json(&RawValue::from_string(out).ok()?))
}

/// The text of a string literal. One with half a surrogate pair counts as it is written.
fn decoded(literal: &str) -> Cow<'_, str> {
    let written = &literal[1..literal.len() - 1];
    match written.contains('\\') {
        true => serde_json::from_str(literal).map_or(written.into(), Cow::Owned),
        false => written.into(),
    }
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
        assert_eq!(content(&Content::from_body(input.as_bytes()), 28), None);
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
            max in FEWEST_CHARS..300,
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
