//! A chat provider that refuses every list of messages that some real one refuses.

use axum::http::StatusCode;
use axum::response::IntoResponse;
use serde_json::{Value, json};

use crate::support::{Mock, Seen, TestApp, json_reply};

/// Registers `openai` agents that answer with "NAME answers", and returns their server.
pub async fn register(app: &TestApp, names: &[&str]) -> Mock {
    let provider = Mock::start(async |seen: Seen| match check(&seen.json["messages"]) {
        Ok(()) => {
            let content = format!("{} answers", seen.json["model"].as_str().unwrap());
            json_reply(json!({"choices": [{"message": {"content": content}}]}))
        }
        Err(rule) => (StatusCode::BAD_REQUEST, rule).into_response(),
    })
    .await;
    let record =
        |name| json!({"name": name, "protocol": "openai", "url": provider.url, "model": name});
    app.register(names.iter().map(record).collect()).await;
    provider
}

pub fn check(messages: &Value) -> Result<(), String> {
    let mut previous = "start";
    let mut open_calls: Vec<&Value> = Vec::new();
    for message in messages.as_array().unwrap() {
        let role = message["role"].as_str().unwrap();
        match (previous, role) {
            ("start", "system")
            | ("start" | "system" | "assistant", "user")
            | ("user" | "tool", "assistant")
                if open_calls.is_empty() => {}
            (_, "tool") if open_calls.contains(&&message["tool_call_id"]) => {
                open_calls.retain(|id| **id != message["tool_call_id"]);
            }
            _ => return Err(format!("{message} cannot follow {previous}")),
        }
        let calls = message["tool_calls"].as_array();
        open_calls.extend(calls.into_iter().flatten().map(|call| &call["id"]));
        if calls.is_some_and(Vec::is_empty) || !is_valid(&message["content"], calls.is_some()) {
            return Err(format!("{message} is empty"));
        }
        previous = role;
    }
    if !matches!(previous, "user" | "tool") || !open_calls.is_empty() {
        return Err("there is nothing to answer".into());
    }
    Ok(())
}

fn is_valid(content: &Value, may_be_null: bool) -> bool {
    let is_valid_part = |part: &Value| {
        part.is_object() && (part["type"] != "text" || is_valid(&part["text"], false))
    };
    match content {
        Value::Null => may_be_null,
        Value::String(text) => !text.trim().is_empty(),
        Value::Array(parts) => !parts.is_empty() && parts.iter().all(is_valid_part),
        _ => false,
    }
}
