//! Finds what a server says went wrong, in any of the shapes that servers use.

use serde_json::Value;

/// Where the words may stand, best first. The members left out, such as `input`, may echo the
/// request.
const TELLING: [&str; 7] = [
    "error",
    "message",
    "detail",
    "msg",
    "errors",
    "error_type",
    "code",
];

/// The server's own words, if the body is JSON in a known shape.
pub(super) fn find(body: &str) -> Option<String> {
    words(&serde_json::from_str(body).ok()?)
}

fn words(value: &Value) -> Option<String> {
    let text = match value {
        Value::String(text) => text.trim().to_owned(),
        Value::Array(items) => {
            let each: Vec<String> = items.iter().filter_map(words).collect();
            each.join("; ")
        }
        Value::Object(members) => {
            let text = TELLING.iter().find_map(|&key| words(members.get(key)?))?;
            match members.get("loc").and_then(Value::as_array) {
                Some(steps) => format!("{}: {text}", path(steps)),
                None => text,
            }
        }
        _ => return None,
    };
    (!text.is_empty()).then_some(text)
}

fn path(steps: &[Value]) -> String {
    let step = |step: &Value| step.as_str().map_or_else(|| step.to_string(), Into::into);
    steps.iter().map(step).collect::<Vec<_>>().join(".")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_known_shape_gives_its_words() {
        for body in [
            json!({"error": "why"}),
            json!({"error": {"message": "why", "type": "t", "param": null, "code": "c"}}),
            json!({"error": {"code": 502, "message": "why"}}),
            json!([{"error": {"code": 400, "message": "why"}}]),
            json!({"object": "error", "message": "why"}),
            json!({"detail": "why"}),
            json!({"detail": {"error_type": "api_usage_error", "message": "why"}}),
            json!({"detail": {"error_type": "why"}}),
            json!({"success": false, "errors": [{"code": 7, "message": "why"}], "messages": []}),
        ] {
            assert_eq!(find(&body.to_string()).as_deref(), Some("why"), "{body}");
        }
    }

    #[test]
    fn schema_violations_are_listed_without_the_echoed_request() {
        let body = json!({"detail": [
            {"loc": ["body", "state"], "msg": "Field required", "input": "private"},
            {"loc": ["body", 0], "msg": "Too short"},
        ]});
        assert_eq!(
            find(&body.to_string()).unwrap(),
            "body.state: Field required; body.0: Too short"
        );
    }

    #[test]
    fn a_body_without_a_complaint_gives_none() {
        for body in ["", "<html>", "{}", r#"{"errors": [], "error": null}"#] {
            assert_eq!(find(body), None, "{body}");
        }
    }
}
