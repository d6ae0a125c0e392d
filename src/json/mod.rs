//! Functions that work on JSON as text. Inputs and outputs pass through the router without being
//! parsed into a tree, which preserves every digit of their numbers and keeps memory use
//! proportional to their size in bytes.

mod fields;
mod invalid;
mod lookup;
mod spelling;

use std::borrow::Cow;
use std::io;
use std::ops::Range;

use indexmap::IndexMap;
use serde::Serialize;
use serde_json::value::RawValue;

pub(crate) use fields::{Fields, check_count, check_millis, from_null};
pub use invalid::{FieldError, Invalid};
pub(crate) use lookup::{lookup, pointer};
pub(crate) use spelling::{nearest, unknown_field};

/// The most values that a request or a protocol message may have.
pub(crate) const MAX_VALUES: usize = 1_000_000;
/// About what a parsed value takes beyond its text, with the spare capacity of its container.
pub(crate) const BYTES_PER_VALUE: usize = 96;

/// Removes the byte order mark that Windows editors write at the start of a file.
pub(crate) fn without_bom(bytes: &[u8]) -> &[u8] {
    bytes.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(bytes)
}

/// Serialises one of our own types, all of which have string keys and so cannot fail.
pub(crate) fn raw(value: &impl Serialize) -> Box<RawValue> {
    serde_json::value::to_raw_value(value).unwrap_or_default()
}

/// Returns the JSON name of an enum variant, so that logs use the same names as replies.
pub(crate) fn name(variant: &impl Serialize) -> &'static str {
    serde_variant::to_variant_name(variant).unwrap_or_default()
}

/// Appends one of our own types to a buffer; see [`raw`] for why it cannot fail.
pub(crate) fn write(out: &mut impl io::Write, value: &(impl Serialize + ?Sized)) {
    let written = serde_json::to_writer(out, value);
    debug_assert!(written.is_ok());
}

/// Returns the length of one of our own types as JSON, without holding that text.
pub(crate) fn length(value: &impl Serialize) -> usize {
    struct Counter(usize);
    impl io::Write for Counter {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.0 += bytes.len();
            Ok(bytes.len())
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    let mut counter = Counter(0);
    write(&mut counter, value);
    counter.0
}

/// Returns the byte range of each string literal in a JSON text, including keys. A range includes
/// the quotes.
pub(crate) fn literals(json: &str) -> impl Iterator<Item = Range<usize>> {
    let mut offset = 0;
    std::iter::from_fn(move || {
        let start = offset + json.get(offset..)?.find('"')?;
        let mut end = start + 1;
        loop {
            end += json.get(end..)?.find('"')?;
            let escapes = json.as_bytes()[..end].iter().rev();
            let escaped = escapes.take_while(|&&byte| byte == b'\\').count() % 2 == 1;
            end += 1;
            if !escaped {
                offset = end;
                return Some(start..end);
            }
        }
    })
}

/// Returns the byte range of each string value (not key) in a JSON text, including the quotes.
pub(crate) fn string_values(json: &str) -> impl Iterator<Item = Range<usize>> {
    literals(json).filter(|span| !json[span.end..].trim_start().starts_with(':'))
}

/// Returns the JSON with `change` applied to each of its string values.
pub(crate) fn map_strings(json: &RawValue, change: impl Fn(&str) -> String) -> Box<RawValue> {
    map_literals(json.get(), string_values(json.get()), change).unwrap_or_else(|| json.to_owned())
}

/// Applies `change` to the strings at `spans`, and returns `None` if that changes none. Only those
/// that change are written again, so the rest keeps its exact spelling.
pub(crate) fn map_literals(
    json: &str,
    spans: impl Iterator<Item = Range<usize>>,
    change: impl Fn(&str) -> String,
) -> Option<Box<RawValue>> {
    let mut out = String::new();
    let mut copied_to = 0;
    for span in spans {
        let text = decoded(&json[span.clone()]);
        let changed = change(&text);
        if changed != text {
            out.extend([&json[copied_to..span.start], raw(&changed).get()]);
            copied_to = span.end;
        }
    }
    (copied_to > 0).then(|| RawValue::from_string(out + &json[copied_to..]).unwrap_or_default())
}

/// Returns the text of a string literal, or its undecoded contents if it is not valid Unicode.
pub(crate) fn decoded(literal: &str) -> Cow<'_, str> {
    let contents = &literal[1..literal.len() - 1];
    if contents.contains('\\') {
        serde_json::from_str(literal).map_or(contents.into(), Cow::Owned)
    } else {
        contents.into()
    }
}

/// Returns the text as it is written inside a string literal.
pub(crate) fn escaped(text: &str) -> String {
    let literal = raw(&text);
    literal.get()[1..literal.get().len() - 1].to_owned()
}

/// Splits a JSON text into pairs of the text before a string literal and that literal. The last
/// pair has the rest of the text and an empty literal.
fn split_at_literals(json: &str) -> impl Iterator<Item = (&str, &str)> {
    let mut offset = 0;
    let spans = literals(json).chain(std::iter::once(json.len()..json.len()));
    spans.map(move |span| {
        let between = &json[offset..span.start];
        offset = span.end;
        (between, &json[span])
    })
}

/// What it would cost to parse a JSON text.
#[derive(Default)]
pub(crate) struct Shape {
    /// The maximum nesting depth of arrays and objects.
    pub depth: usize,
    /// The number of values in all arrays and objects. An empty one counts as if it held one.
    pub values: usize,
}

pub(crate) fn shape(json: &str) -> Shape {
    let mut level = 0usize;
    let mut shape = Shape::default();
    for byte in split_at_literals(json).flat_map(|(between, _)| between.bytes()) {
        match byte {
            b'[' | b'{' => {
                level += 1;
                shape.depth = shape.depth.max(level);
                shape.values += 1;
            }
            b',' => shape.values += 1,
            b']' | b'}' => level = level.saturating_sub(1),
            _ => {}
        }
    }
    shape
}

/// Returns the JSON on one line, without the white space between its tokens.
pub(crate) fn compact(json: &str) -> String {
    let mut out = String::with_capacity(json.len());
    for (between, literal) in split_at_literals(json) {
        out.extend(between.split_ascii_whitespace());
        out.push_str(literal);
    }
    out
}

/// Applies a JSON merge patch (RFC 7396).
pub(crate) fn merge_patch(target: &RawValue, patch: &RawValue) -> Box<RawValue> {
    type Object = IndexMap<String, Box<RawValue>>;
    let Ok(changes) = serde_json::from_str::<Object>(patch.get()) else {
        return patch.to_owned();
    };
    let mut fields: Object = serde_json::from_str(target.get()).unwrap_or_default();
    for (name, change) in changes {
        if change.get() == "null" {
            fields.shift_remove(&name);
        } else {
            let field = fields.entry(name).or_default();
            *field = merge_patch(field, &change);
        }
    }
    raw(&fields)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::*;

    fn values() -> impl Strategy<Value = Value> {
        let text = r#"[a \n"\\{}\[\]:,é]{0,6}"#;
        let leaf = prop_oneof![
            any::<i32>().prop_map(Value::from),
            text.prop_map(Value::from)
        ];
        leaf.prop_recursive(4, 24, 4, move |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
                prop::collection::vec((text, inner), 0..4).prop_map(Value::from_iter),
            ]
        })
    }

    fn walk(value: &Value, strings: &mut Vec<String>) -> usize {
        let children: Vec<&Value> = match value {
            Value::Array(items) => items.iter().collect(),
            Value::Object(fields) => fields.values().collect(),
            leaf => {
                strings.extend(leaf.as_str().map(String::from));
                return 0;
            }
        };
        1 + children.iter().map(|c| walk(c, strings)).max().unwrap_or(0)
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn scanning_the_text_agrees_with_walking_the_tree(value in values()) {
            let text = serde_json::to_string_pretty(&value).unwrap();
            let mut strings = Vec::new();
            prop_assert_eq!(shape(&text).depth, walk(&value, &mut strings));
            prop_assert_eq!(compact(&text), value.to_string());
            let found = string_values(&text).map(|span| serde_json::from_str(&text[span]).unwrap());
            prop_assert_eq!(found.collect::<Vec<String>>(), strings);
        }

        #[test]
        fn scanning_malformed_json_does_not_panic(text in r#"[a"\\{}\[\] é]{0,24}"#) {
            prop_assert!(shape(&text).depth <= text.len());
            prop_assert!(compact(&text).len() <= text.len());
        }
    }

    #[test]
    fn a_pointer_follows_escapes_and_indices() {
        let json = raw(&json!({"a/b": [{"~": 7}]}));
        assert_eq!(pointer(&json, "/a~1b/0/~0").unwrap().get(), "7");
        assert_eq!(pointer(&json, "").unwrap().get(), json.get());
        assert!(pointer(&json, "/a~1b/1").is_none());
    }

    #[test]
    fn a_merge_patch_merges_objects_and_replaces_the_rest() {
        let target = raw(&json!({"a": {"b": 1, "c": 2}, "d": [1], "e": 1}));
        let patch = raw(&json!({"a": {"b": null, "f": {"g": null}}, "d": [2], "e": null}));
        let merged = merge_patch(&target, &patch);
        assert_eq!(merged.get(), r#"{"a":{"c":2,"f":{}},"d":[2]}"#);
    }
}
