//! Reads an error from a reply body, in any of the shapes that model servers use.

use itertools::Itertools;
use serde_json::Value;

/// The fields that may hold the message, in order of preference. Other fields, such as `input`, are
/// ignored because they may echo the request.
const MESSAGE_FIELDS: [&str; 7] = [
    "error",
    "message",
    "detail",
    "msg",
    "errors",
    "error_type",
    "code",
];

/// The other fields that may name the cause. OpenRouter passes a provider's error on in `metadata.raw`.
const CAUSE_FIELDS: [&str; 3] = ["type", "metadata", "raw"];

/// The words with which servers refuse an input, whatever the request's options. OpenRouter turns
/// the refusal of one question into a 502 for the whole call.
const INPUT_REFUSALS: [&str; 3] = [
    "content filter",
    "content policy",
    "refused to answer question",
];

/// The error codes that OpenAI and Anthropic use with these statuses.
const NAMED_STATUSES: [(&str, u16); 6] = [
    ("invalid_api_key", 401),
    ("authentication", 401),
    ("rate_limit", 429),
    ("insufficient_quota", 429),
    ("server_error", 500),
    ("overloaded", 503),
];

pub(super) fn refuses_input(body: &str) -> bool {
    names_refusal(&serde_json::from_str(body).unwrap_or_else(|_| body.into()))
}

fn names_refusal(value: &Value) -> bool {
    match value {
        Value::String(text) => {
            let text = text.to_lowercase().replace('_', " ");
            INPUT_REFUSALS.iter().any(|words| text.contains(words))
        }
        Value::Array(items) => items.iter().any(names_refusal),
        value => {
            let keys = MESSAGE_FIELDS.iter().chain(&CAUSE_FIELDS);
            keys.filter_map(|&key| value.get(key)).any(names_refusal)
        }
    }
}

/// Returns the HTTP status that an error under status 200 stands for, if it shows one.
pub(super) fn status(body: &str) -> Option<u16> {
    let body: Value = serde_json::from_str(body).ok()?;
    let error = &body.get(0).unwrap_or(&body)["error"];
    let codes = [&error["code"], &error["type"]].map(ToString::to_string);
    let number = codes[0].trim_matches('"').parse().ok();
    let is_named = |name: &str| codes.iter().any(|code| code.contains(name));
    let named = NAMED_STATUSES.iter().find(|(name, _)| is_named(name));
    let number = number.filter(|code| (400..600).contains(code));
    number.or(named.map(|&(_, status)| status))
}

/// Returns the server's error message, if the body is JSON in a known shape.
pub(super) fn message(body: &str) -> Option<String> {
    extract_message(&serde_json::from_str(body).ok()?)
}

fn extract_message(value: &Value) -> Option<String> {
    let text = match value {
        Value::String(text) => text.trim().to_owned(),
        Value::Array(items) => items.iter().filter_map(extract_message).join("; "),
        Value::Object(fields) => {
            let mut candidates = MESSAGE_FIELDS.iter().filter_map(|&key| fields.get(key));
            let text = candidates.find_map(extract_message)?;
            // OpenRouter's own message only says that the provider returned an error.
            let passed_on = || message(fields.get("metadata")?.get("raw")?.as_str()?);
            if let Some(cause) = passed_on() {
                return Some(format!("{text}: {cause}"));
            }
            let param = fields.get("param").and_then(Value::as_str);
            if let Some(param) = param.filter(|param| !text.contains(param)) {
                return Some(format!("{param}: {text}"));
            }
            match fields.get("loc").and_then(Value::as_array) {
                Some(segments) => format!("{}: {text}", path(segments)),
                None => text,
            }
        }
        _ => return None,
    };
    (!text.is_empty()).then_some(text)
}

fn path(segments: &[Value]) -> String {
    let text = |it: &Value| it.as_str().map_or_else(|| it.to_string(), Into::into);
    segments.iter().map(text).join(".")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_message_is_found_in_every_known_shape() {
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
            assert_eq!(message(&body.to_string()).as_deref(), Some("why"), "{body}");
        }
    }

    #[test]
    fn schema_violations_are_listed_without_the_echoed_request() {
        let body = json!({"detail": [
            {"loc": ["body", "state"], "msg": "Field required", "input": "private"},
            {"loc": ["body", 0], "msg": "Too short"},
        ]});
        assert_eq!(
            message(&body.to_string()).unwrap(),
            "body.state: Field required; body.0: Too short"
        );
    }

    #[test]
    fn a_refused_input_is_found_in_the_message_the_code_or_a_passed_on_error() {
        let filtered = json!({"error": {"message": "No", "code": "content_filter"}});
        for body in [
            json!({"error": {"message": "Failed", "metadata": {"raw": filtered.to_string()}}}),
            json!([{"error": {"message": "No", "type": "content_policy_violation"}}]),
            json!({"detail": "Blocked by the Content Filter"}),
            filtered,
        ] {
            assert!(refuses_input(&body.to_string()), "{body}");
        }
        assert!(refuses_input("Blocked by the content filter"));
    }

    #[test]
    fn a_body_without_an_error_message_gives_none() {
        for body in ["", "<html>", "{}", r#"{"errors": [], "error": null}"#] {
            assert_eq!(message(body), None, "{body}");
        }
    }
}
