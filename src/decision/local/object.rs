//! The words in a JSON input, without its syntax, numbers and identifiers.

use super::text;
use crate::json;
use crate::truncate;

/// Of each kind of value, the first this many and the last this many are read.
const VALUES_AT_EACH_END: usize = 32;
/// From this many words on, a string is prose, and says more than the member's name does.
const PROSE_WORDS: usize = 3;
/// Enough of a string or a name to tell what kind it is.
const SAMPLE_BYTES: usize = 128;

/// A member's name and its string value, both still escaped and in quotes.
#[derive(Clone, Copy)]
struct Member<'a> {
    name: Option<&'a str>,
    value: Option<&'a str>,
}

/// The strings of valid JSON, one a line. Where there is no prose among them, the members'
/// names are read too. It builds no tree: the input may be megabytes of small values.
pub(super) fn as_lines(json: &str) -> String {
    let (mut terse, mut prose) = (Ends::default(), Ends::default());
    for member in members(json) {
        let is_prose = |value| text::length(truncate::head(value, SAMPLE_BYTES)) >= PROSE_WORDS;
        match member.value.is_some_and(is_prose) {
            true => prose.push(member),
            false => terse.push(member),
        }
    }
    let named = prose.members.is_empty();
    let mut members = terse.members;
    members.extend(prose.members);
    // Slices of one text: their addresses are their order in it.
    members.sort_by_key(|member| member.value.or(member.name).map(str::as_ptr));

    let unescape = |literal| serde_json::from_str::<String>(literal).ok();
    let lines = members.into_iter().filter_map(|member| {
        let name = member.name.filter(|_| named).and_then(unescape);
        let name = name.map(|name| text::plain(truncate::head(&name, SAMPLE_BYTES)));
        let value = member.value.and_then(unescape).filter(|it| is_wordy(it));
        match (name, value) {
            (Some(name), Some(value)) => Some(format!("{name}: {value}")),
            (name, value) => name.or(value),
        }
    });
    lines.collect::<Vec<_>>().join("\n")
}

/// Not an id, a date, an address or a URL.
fn is_wordy(value: &str) -> bool {
    let sample = truncate::head(value.trim(), SAMPLE_BYTES);
    let technical = |c: char| c.is_ascii_digit() || matches!(c, '@' | '/');
    sample.contains(char::is_alphabetic)
        && (text::length(sample) > 1 || !sample.contains(technical))
}

fn members(json: &str) -> impl Iterator<Item = Member<'_>> {
    let mut literals = json::literals(json);
    std::iter::from_fn(move || {
        let first = literals.next()?;
        Some(match json[first.end..].trim_start().strip_prefix(':') {
            Some(after) => Member {
                name: Some(&json[first]),
                value: (after.trim_start().starts_with('"'))
                    .then(|| Some(&json[literals.next()?]))
                    .flatten(),
            },
            None => Member {
                name: None,
                value: Some(&json[first]),
            },
        })
    })
}

/// Keeps the first and the last of the members that it is given, in no particular order.
#[derive(Default)]
struct Ends<'a> {
    members: Vec<Member<'a>>,
    seen: usize,
}

impl<'a> Ends<'a> {
    fn push(&mut self, member: Member<'a>) {
        match self.members.len() < 2 * VALUES_AT_EACH_END {
            true => self.members.push(member),
            false => self.members[VALUES_AT_EACH_END + self.seen % VALUES_AT_EACH_END] = member,
        }
        self.seen += 1;
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn prose_is_read_without_names_numbers_and_identifiers() {
        let ticket = json!({
            "id": "T-1042", "from": "ann@example.com", "attempts": 3, "subject": "Refund",
            "thread": [{"body": "It says \"paid\" twice\\"}],
        });
        assert_eq!(
            as_lines(&ticket.to_string()),
            "Refund\nIt says \"paid\" twice\\"
        );
    }

    #[test]
    fn without_prose_the_names_are_read_too() {
        let json = r#"{"forecastDays" : 3, "city" : "Oslo", "tags": ["rain"]}"#;
        assert_eq!(as_lines(json), "forecast days\ncity: Oslo\ntags\nrain");
    }

    #[test]
    fn prose_is_found_amid_thousands_of_values() {
        let noise = vec!["ok"; 5000];
        let lines = as_lines(&json!({"a": noise, "b": "send my refund", "c": noise}).to_string());
        assert!(lines.contains("send my refund"));
        assert!(lines.lines().count() <= 2 * VALUES_AT_EACH_END + 1);
    }
}
