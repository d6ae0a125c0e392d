//! Chooses the tool argument that receives the request's text, and extracts the output from a
//! tool's result.

use rmcp::model::{CallToolResult, JsonObject};
use serde_json::{Value, json};

use crate::agent::Content;
use crate::dispatch::CallError;
use crate::dispatch::protocol::endpoint::apply_output_pointer;

/// Whether a schema allows the given type. For example, the schema for Python's `str | None` allows
/// a string.
pub(super) fn allows_type(schema: &Value, kind: &str) -> bool {
    let listed = |key: &str| schema[key].as_array().into_iter().flatten();
    schema["type"] == kind
        || listed("type").any(|listed| listed == kind)
        || listed("anyOf").any(|choice| choice["type"] == kind)
}

/// Returns the argument that receives a request's text. This is the only required argument or, if
/// none is required, the only string argument.
pub(super) fn text_argument(schema: &JsonObject) -> Option<String> {
    let properties = schema.get("properties")?.as_object()?;
    let required = schema.get("required").and_then(Value::as_array);
    let mut candidates: Vec<&str> = required
        .into_iter()
        .flatten()
        .filter_map(Value::as_str)
        .collect();
    let is_text = |name: &&str| {
        properties
            .get(*name)
            .is_some_and(|s| allows_type(s, "string"))
    };
    if candidates.is_empty() {
        candidates.extend(properties.keys().map(String::as_str).filter(is_text));
    }
    match candidates[..] {
        [only] if is_text(&only) => Some(only.to_owned()),
        _ => None,
    }
}

/// Returns the text of a result's content blocks, joined with newlines.
pub(super) fn text(result: &CallToolResult) -> String {
    let texts = result.content.iter().filter_map(|block| {
        if let Some(block) = block.as_text() {
            return Some(block.text.clone());
        }
        let block = json!(block);
        let text = block["resource"]["text"].as_str().or(block["uri"].as_str());
        text.map(String::from)
    });
    texts.collect::<Vec<_>>().join("\n")
}

pub(super) fn output(result: CallToolResult, pointer: Option<&str>) -> Result<Content, CallError> {
    let text = text(&result);
    let data = result.structured_content.filter(|data| !data.is_null());
    if pointer.is_some_and(|pointer| !pointer.is_empty()) {
        // Many tools return their JSON as text, so the pointer is tried on the text too.
        let in_data = data.and_then(|data| apply_output_pointer(data.into(), pointer).ok());
        return in_data.map_or_else(
            || {
                apply_output_pointer(
                    Content::from_body(text.trim_start_matches('\u{feff}')),
                    pointer,
                )
            },
            Ok,
        );
    }
    Ok(match data {
        // The Python SDK wraps the string that a tool returns.
        Some(data) if data != json!({"result": text}) => data.into(),
        None if text.is_empty() && !result.content.is_empty() => json!(result.content).into(),
        _ => text.into(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_text_goes_to_the_only_argument_that_can_take_it() {
        let text = json!({"type": "string"});
        let number = json!({"type": "integer"});
        let optional = json!({"anyOf": [text, {"type": "null"}]});
        for (properties, required, expected) in [
            (json!({"q": text, "n": number}), json!([]), Some("q")),
            (json!({"lang": text, "q": text}), json!(["q"]), Some("q")),
            (json!({"q": optional}), Value::Null, Some("q")),
            (json!({"a": text, "b": text}), json!([]), None),
            (json!({"q": text, "n": number}), json!(["q", "n"]), None),
            (json!({"q": text, "n": number}), json!(["n"]), None),
            (json!({}), json!(["q"]), None),
        ] {
            let schema = json!({"properties": properties, "required": required});
            let found = text_argument(schema.as_object().unwrap());
            assert_eq!(found.as_deref(), expected, "{schema}");
        }
    }

    fn output_of(content: Value, data: Value, pointer: Option<&str>) -> Result<Value, CallError> {
        let result = json!({"content": content, "structuredContent": data});
        output(serde_json::from_value(result).unwrap(), pointer).map(|output| output.to_value())
    }

    #[test]
    fn structured_content_is_the_output_unless_it_only_wraps_the_text() {
        let hi = json!([{"type": "text", "text": "hi"}]);
        assert_eq!(
            output_of(hi.clone(), json!({"result": "hi"}), None),
            Ok(json!("hi"))
        );
        assert_eq!(output_of(hi, json!([1]), None), Ok(json!([1])));
        let image = json!([{"type": "image", "data": "AA==", "mimeType": "image/png"}]);
        assert_eq!(output_of(image.clone(), Value::Null, None), Ok(image));
    }

    #[test]
    fn a_pointer_looks_in_the_structured_content_and_then_in_the_text() {
        let at = |pointer| {
            let text = json!([{"type": "text", "text": r#"{"a": 1, "b": 2}"#}]);
            output_of(text, json!({"a": 3}), Some(pointer)).ok()
        };
        assert_eq!(
            [at("/a"), at("/b"), at("/c")],
            [Some(json!(3)), Some(json!(2)), None]
        );
    }
}
