//! Estimates the memory that JSON takes once it is parsed, which can be fifty times its length, and
//! that text takes once it is escaped.

use serde_json::Value;

use crate::agent::Content;
use crate::json;

/// An item of a list or an entry of a map, with the spare capacity of its container.
const ITEM_BYTES: usize = 96;
/// The smallest allocation of a list or a map, which has room for several items.
const CONTAINER_BYTES: usize = 256;

/// Returns the memory that parsing `json` needs, apart from the text of its strings. Values under
/// the keys in `unparsed` are left out, because the parser skips them or keeps them as text.
pub(crate) fn tree_bytes(json: &str, unparsed: &[&str]) -> usize {
    let (mut bytes, mut depth) = (0, 0_usize);
    // The depth of the object that has the unparsed value which is being skipped.
    let mut skipping = None;
    for (between, literal) in json::split_at_literals(json) {
        for byte in between.bytes() {
            if skipping == Some(depth) && matches!(byte, b',' | b'}' | b']') {
                skipping = None;
            }
            let cost = match byte {
                b'[' | b'{' => {
                    depth += 1;
                    CONTAINER_BYTES
                }
                b']' | b'}' => {
                    depth = depth.saturating_sub(1);
                    0
                }
                b',' => ITEM_BYTES,
                _ => 0,
            };
            bytes += if skipping.is_none() { cost } else { 0 };
        }
        // If this string is a value and not a key, the next separator ends the skipping.
        if skipping.is_none() && unparsed.contains(&literal.trim_matches('"')) {
            skipping = Some(depth);
        }
    }
    bytes
}

/// Returns the memory that a parsed value takes, including its strings.
pub(crate) fn value_bytes(value: &Value) -> usize {
    let item = |value| ITEM_BYTES + value_bytes(value);
    match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(item).sum(),
        Value::Object(fields) => {
            let entries = fields.iter().map(|(key, value)| key.len() + item(value));
            CONTAINER_BYTES + entries.sum::<usize>()
        }
        _ => 0,
    }
}

/// Returns the length of the content as JSON.
pub(crate) fn serialized_bytes(content: &Content) -> usize {
    let Some(text) = content.as_text() else {
        return content.as_str().len();
    };
    let escaped = |byte| match byte {
        b'"' | b'\\' | b'\x08' | b'\t' | b'\n' | b'\x0c' | b'\r' => 2,
        ..0x20 => 6,
        _ => 1,
    };
    "\"\"".len() + text.bytes().map(escaped).sum::<usize>()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_serialized_size_is_what_the_serializer_writes() {
        let texts = ('\0'..='ÿ').map(|character| Content::from(character.to_string()));
        for content in texts.chain([Content::from_body(r#"{"a":"\n"}"#)]) {
            let written = serde_json::to_string(&content).unwrap();
            assert_eq!(serialized_bytes(&content), written.len(), "{written}");
        }
    }

    #[test]
    fn only_the_structure_that_is_parsed_counts() {
        let bytes = |json| tree_bytes(json, &["data"]);
        assert_eq!(bytes(r#""[{,\",""#), 0);
        assert_eq!(bytes("[1,[2],3]"), 2 * CONTAINER_BYTES + 2 * ITEM_BYTES);
        assert_eq!(
            bytes(r#"[{"data":[{"a":1,"b":2},3]},{"data":{},"c":[4,5]}]"#),
            bytes(r#"[{"x":0},{"x":0,"c":[4,5]}]"#)
        );
        assert_eq!(bytes(r#"[["data"],[1,2]]"#), bytes(r#"[["x"],[1,2]]"#));
    }
}
