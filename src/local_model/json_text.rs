//! Extracts the natural-language text from a JSON input, leaving out its syntax, numbers and
//! identifiers.

use super::text;
use crate::json;
use crate::truncate;

/// How many values are read from the start of the input, and how many from its end. Prose and other
/// values are counted separately.
const VALUES_AT_EACH_END: usize = 32;
/// A string with at least this many words is prose, which is more informative than its field name.
const PROSE_WORDS: usize = 3;
/// The length of the prefix that is enough to classify a string or a field name.
const SAMPLE_BYTES: usize = 128;

/// A field's name and its string value, both still escaped and quoted.
#[derive(Clone, Copy)]
struct JsonField<'a> {
    name: Option<&'a str>,
    value: Option<&'a str>,
}

/// Returns the strings in `json`, which must be valid JSON, in their order. If none of them is prose,
/// the field names are included too.
///
/// It does not build a tree, because the input may be megabytes of small values.
pub(super) fn extract_lines(json: &str) -> Vec<String> {
    let mut short = HeadAndTail::default();
    let mut prose = HeadAndTail::default();
    for field in fields(json) {
        let is_prose = |value| text::word_count(truncate::head(value, SAMPLE_BYTES)) >= PROSE_WORDS;
        if field.value.is_some_and(is_prose) {
            prose.push(field);
        } else {
            short.push(field);
        }
    }
    let include_names = prose.fields.is_empty();
    let mut fields = short.fields;
    fields.extend(prose.fields);
    // All the slices point into one string, so sorting by address restores the document order.
    fields.sort_by_key(|field| field.value.or(field.name).map(str::as_ptr));

    let unescape = |literal| serde_json::from_str::<String>(literal).ok();
    let lines = fields.into_iter().filter_map(|field| {
        let name = field.name.filter(|_| include_names).and_then(unescape);
        let name = name.map(|name| text::identifier_to_words(truncate::head(&name, SAMPLE_BYTES)));
        let value = field
            .value
            .and_then(unescape)
            .filter(|it| is_natural_language(it));
        match (name, value) {
            (Some(name), Some(value)) => Some(format!("{name}: {value}")),
            (name, value) => name.or(value),
        }
    });
    lines.collect()
}

/// Returns false for values such as ids, dates, email addresses and URLs.
fn is_natural_language(value: &str) -> bool {
    let sample = truncate::head(value.trim(), SAMPLE_BYTES);
    let technical = |c: char| c.is_ascii_digit() || matches!(c, '@' | '/');
    sample.contains(char::is_alphabetic)
        && (text::word_count(sample) > 1 || !sample.contains(technical))
}

fn fields(json: &str) -> impl Iterator<Item = JsonField<'_>> {
    let mut literals = json::literals(json);
    std::iter::from_fn(move || {
        let first = literals.next()?;
        Some(match json[first.end..].trim_start().strip_prefix(':') {
            Some(after) => JsonField {
                name: Some(&json[first]),
                value: (after.trim_start().starts_with('"'))
                    .then(|| Some(&json[literals.next()?]))
                    .flatten(),
            },
            None => JsonField {
                name: None,
                value: Some(&json[first]),
            },
        })
    })
}

/// Keeps the first and the last `VALUES_AT_EACH_END` fields that are pushed, in no particular
/// order.
#[derive(Default)]
struct HeadAndTail<'a> {
    fields: Vec<JsonField<'a>>,
    seen: usize,
}

impl<'a> HeadAndTail<'a> {
    fn push(&mut self, field: JsonField<'a>) {
        if self.fields.len() < 2 * VALUES_AT_EACH_END {
            self.fields.push(field);
        } else {
            self.fields[VALUES_AT_EACH_END + self.seen % VALUES_AT_EACH_END] = field;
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
            extract_lines(&ticket.to_string()),
            ["Refund", "It says \"paid\" twice\\"]
        );
    }

    #[test]
    fn without_prose_the_names_are_read_too() {
        let json = r#"{"forecastDays" : 3, "city" : "Oslo", "tags": ["rain"]}"#;
        assert_eq!(
            extract_lines(json),
            ["forecast days", "city: Oslo", "tags", "rain"]
        );
    }

    #[test]
    fn prose_is_found_among_thousands_of_values() {
        let noise = vec!["ok"; 5000];
        let lines =
            extract_lines(&json!({"a": noise, "b": "send my refund", "c": noise}).to_string());
        assert!(lines.contains(&"send my refund".into()));
        assert!(lines.len() <= 2 * VALUES_AT_EACH_END + 1);
    }
}
