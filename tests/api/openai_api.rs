//! Tests of the OpenAI-compatible API.

use reqwest::Method;
use serde_json::{Value, json};

use crate::support::{Reply, TestApp, each, routing};

const CHAT: &str = "/v1/chat/completions";
const MANY: &str = "[routers.many]\nactivation_threshold = 0.5";

fn chat(model: &str, input: &str) -> Value {
    json!({"model": model, "temperature": 1, "messages": [{"role": "user", "content": input}]})
}

/// Returns the assistant's message, after asserting that it is the same with and without streaming.
async fn answer(app: &TestApp, request: Value) -> String {
    let plain = app.post(CHAT, request.clone()).await.expect(200);
    let mut events = app.stream(CHAT, request).await.rest().await;
    assert_eq!(events.pop().unwrap().1, "[DONE]");
    assert_eq!(
        events.last().unwrap().1["choices"][0]["finish_reason"],
        "stop"
    );
    assert!(
        events
            .iter()
            .all(|(name, chunk)| name.is_empty() && chunk["object"] == "chat.completion.chunk")
    );
    let streamed: String = events
        .iter()
        .filter_map(|(_, chunk)| chunk["choices"][0]["delta"]["content"].as_str())
        .collect();
    assert_eq!(plain["choices"][0]["message"]["content"], streamed);
    streamed
}

#[tokio::test]
async fn the_model_name_picks_the_router_a_named_one_or_an_agent() {
    let (app, _model, _agents) = routing(
        &format!("{MANY}\n[server]\nno_match_message = 'Pass.'"),
        &["a", "fail", "c"],
    )
    .await;
    let models = app.get("/v1/models").await.expect(200);
    assert_eq!(
        each(&models["data"], "id"),
        json!(["router", "router/many", "agent/a", "agent/fail", "agent/c"])
    );
    assert_eq!(
        app.get("/v1/models/agent%2Fa").await.expect(200)["id"],
        "agent/a"
    );

    assert_eq!(answer(&app, chat("router", "c=0.98")).await, "c answers");
    assert_eq!(answer(&app, chat("agent/a", "c=0.98")).await, "a answers");
    assert_eq!(answer(&app, chat("router/many", "nothing")).await, "Pass.");
    assert_eq!(
        answer(&app, chat("router/many", "a=0.9 fail=0.9 c=0.9")).await,
        "### a\n\na answers\n\n### fail\n\n[No answer: fail: answered 500 Internal Server Error: it broke]\n\n### c\n\nc answers"
    );
}

#[tokio::test]
async fn system_messages_go_only_to_the_agent_and_earlier_answers_are_attributed_to_their_agent() {
    let (app, model, agents) = routing("", &["alpha", "b"]).await;
    let first = answer(&app, chat("router", "alpha=0.99")).await;
    let messages = json!([
        {"role": "system", "content": "Be terse."},
        {"role": "user", "content": "alpha=0.99"},
        {"role": "assistant", "content": format!("{first}\n")},
        {"role": "user", "content": [{"type": "text", "text": "b=0.99"}]},
    ]);
    app.post(CHAT, json!({"model": "router", "messages": messages}))
        .await
        .expect(200);
    assert!(!model.last().text.contains("Be terse."));
    let history = &agents.last().json["history"];
    assert_eq!(
        each(history, "role"),
        json!(["system", "user", "assistant"])
    );
    assert_eq!(history[2]["agent"], "alpha");
}

#[tokio::test]
async fn a_header_names_the_conversation() {
    let (app, _model, agents) = routing("", &["a"]).await;
    for input in ["one", "two"] {
        let request = app
            .request(Method::POST, CHAT)
            .header("x-conversation-id", "c");
        Reply::to(request.body(chat("router", input).to_string()))
            .await
            .expect(200);
    }
    assert_eq!(
        each(&agents.last().json["history"], "content"),
        json!(["one", "a answers"])
    );
}

#[tokio::test]
async fn usage_is_streamed_only_when_asked_for() {
    let (app, _model, _agents) = routing("", &["a", "b"]).await;
    let mut request = chat("router", "a=0.99");
    request["stream_options"] = json!({"include_usage": true});
    let events = app.stream(CHAT, request).await.rest().await;
    let usage = &events[events.len() - 2].1;
    assert_eq!(
        (&usage["choices"], &usage["usage"]["total_tokens"]),
        (&json!([]), &json!(12))
    );
}

#[tokio::test]
async fn errors_use_the_openai_format_and_forbid_retrying_a_call_that_reached_an_agent() {
    let (app, _model, _agents) = routing("", &["a", "fail"]).await;
    let image = json!({"model": "router", "messages": [{"role": "user", "content": [{"type": "image_url"}]}]});
    for (request, status, code, should_retry) in [
        (chat("gpt-4o", "x"), 404, "model_not_found", "false"),
        (chat("router", " "), 400, "invalid_request", "false"),
        (json!({"model": "router"}), 400, "invalid_request", "false"),
        (image, 400, "invalid_request", "false"),
        (chat("router", "down"), 502, "decision_failed", ""),
        (chat("agent/fail", "x"), 502, "agents_failed", "false"),
    ] {
        let reply = app.post(CHAT, request).await;
        assert_eq!(reply.header("x-should-retry"), should_retry, "{code}");
        assert_eq!(reply.expect(status)["error"]["code"], code);
    }
    let (_, last) = app
        .stream(CHAT, chat("agent/fail", "x"))
        .await
        .rest()
        .await
        .pop()
        .unwrap();
    assert_eq!(last["error"]["code"], "agents_failed");
}
