//! A mock `openai` agent that calls tools, and a router that has it among its agents.

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use super::MANY;
use crate::protocols::peers::events;
use crate::support::{Mock, Model, Seen, TestApp, json_reply, routing};

pub struct Setup {
    pub app: TestApp,
    pub model: Model,
    /// Serves the agents `llm` and `other_llm`.
    pub llm: Mock,
    /// Serves the `http` agent `plain`.
    pub plain: Mock,
}

pub async fn setup() -> Setup {
    let (app, model, plain) = routing(MANY, &["plain"]).await;
    let llm = register(&app).await;
    Setup {
        app,
        model,
        llm,
        plain,
    }
}

/// Registers the agents `llm` and `other_llm`, and returns their server.
pub async fn register(app: &TestApp) -> Mock {
    let llm = Mock::start(async |seen: Seen| respond(&seen.json)).await;
    let record = |name| json!({"name": name, "protocol": "openai", "url": llm.url, "model": name});
    app.register(json!([record("llm"), record("other_llm")]))
        .await;
    llm
}

/// Registers the agent `thinker`. It sends its reasoning with its tool calls, and refuses their
/// results unless that comes back too.
pub async fn register_thinker(app: &TestApp) -> Mock {
    let thinker = Mock::start(async |seen: Seen| {
        let (messages, is_stream) = (&seen.json["messages"], seen.json["stream"] == true);
        if messages[1].is_object() {
            return match messages[1]["reasoning_content"].as_str() {
                Some("Two cities.") => respond(&seen.json),
                _ => (StatusCode::BAD_REQUEST, "reasoning_content is missing").into_response(),
            };
        }
        let message =
            |reasoning| json!({"reasoning_content": reasoning, "tool_calls": tool_calls()});
        if !is_stream {
            return json_reply(json!({"choices": [{"message": message("Two cities.")}]}));
        }
        events(&[
            json!({"choices": [{"delta": {"reasoning_content": "Two "}}]}),
            json!({"choices": [{"delta": message("cities."), "finish_reason": "tool_calls"}]}),
        ])
    })
    .await;
    let record = json!({"name": "thinker", "protocol": "openai", "url": thinker.url, "model": "m"});
    app.register(record).await;
    thinker
}

/// If it is offered tools, it calls `weather` for two cities. It repeats the last tool result, and
/// stops at its token limit if the input mentions an essay.
fn respond(request: &Value) -> Response {
    let last = request["messages"].as_array().unwrap().last().unwrap();
    let content = last["content"].as_str().unwrap_or("a picture");
    let calls = |id: &str, index| json!({"index": index, "id": id, "type": "function", "function": {"name": "weather", "arguments": "{\"city\":"}});
    let more = |city: &str, index| json!({"index": index, "function": {"arguments": format!("\"{city}\"}}")}});
    let (deltas, finish_reason) = if last["role"] == "user" && request["tools"].is_array() {
        let mut signed = calls("call_0", 0);
        signed["extra_content"] = json!({"signature": "s"});
        let pieces = [signed, calls("call_1", 1), more("Oslo", 0), more("Rome", 1)];
        (
            pieces.map(|piece| json!({"tool_calls": [piece]})).to_vec(),
            "tool_calls",
        )
    } else {
        let reason = if content.contains("essay") {
            "length"
        } else {
            "stop"
        };
        (
            vec![json!({"content": "got: "}), json!({"content": content})],
            reason,
        )
    };
    let usage = json!({"prompt_tokens": 100, "completion_tokens": 20});
    if request["stream"] == true {
        let choices = deltas.into_iter().map(|delta| json!({"delta": delta}));
        let choices = choices.chain([json!({"delta": {}, "finish_reason": finish_reason})]);
        let chunks = choices.map(|choice| json!({"choices": [choice], "usage": null}));
        let last = json!({"choices": [], "usage": usage});
        let last = (request["stream_options"]["include_usage"] == true).then_some(last);
        let events = chunks.chain(last).map(|chunk| format!("data: {chunk}\n\n"));
        return (
            [("content-type", "text/event-stream")],
            events.collect::<String>(),
        )
            .into_response();
    }
    let message = match finish_reason {
        "tool_calls" => json!({"content": null, "tool_calls": tool_calls()}),
        _ => json!({"content": format!("got: {content}")}),
    };
    let choice = json!({"message": message, "finish_reason": finish_reason});
    json_reply(json!({"choices": [choice], "usage": usage}))
}

/// The calls that the agent makes.
pub fn tool_calls() -> Value {
    json!([
        {"id": "call_0", "type": "function", "function": {"name": "weather", "arguments": "{\"city\":\"Oslo\"}"}, "extra_content": {"signature": "s"}},
        {"id": "call_1", "type": "function", "function": {"name": "weather", "arguments": "{\"city\":\"Rome\"}"}},
    ])
}

pub fn tools() -> Value {
    json!([{"type": "function", "function": {"name": "weather", "parameters": {"type": "object"}}}])
}

pub fn with(mut request: Value, fields: Value) -> Value {
    request
        .as_object_mut()
        .unwrap()
        .extend(fields.as_object().unwrap().clone());
    request
}

/// Returns the field that a request is refused for, which is the same with and without streaming.
pub async fn refused_field(app: &TestApp, path: &str, request: Value) -> Value {
    let mut plain = app.post(path, request.clone()).await.expect(400);
    let streamed = app.post(path, with(request, json!({"stream": true}))).await;
    assert_eq!(streamed.expect(400), plain);
    plain["error"]["param"].take()
}
