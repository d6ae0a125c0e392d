//! Tests of the messages that agents and models get for empty turns, odd orders and other agents'
//! answers.

use axum::http::StatusCode;
use axum::response::IntoResponse;
use serde_json::{Value, json};

use super::{CHAT, assistant, strict, user};
use crate::support::{Mock, Model, Seen, TestApp, each, json_reply, routing};

fn image() -> Value {
    json!({"type": "image_url", "image_url": {"url": "data:image/png;base64,AA=="}})
}

fn text(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

fn calls(ids: &[&str]) -> Value {
    let function = json!({"name": "weather", "arguments": "{}"});
    let call = |id| json!({"id": id, "type": "function", "function": function});
    json!({"role": "assistant", "content": null, "tool_calls": Value::from_iter(ids.iter().map(call))})
}

fn result(id: &str, content: &str) -> Value {
    json!({"role": "tool", "tool_call_id": id, "content": content})
}

/// Sends a chat to an agent, and returns the answer.
async fn chat(app: &TestApp, agent: &str, messages: &[Value]) -> Value {
    let request = json!({"model": format!("agent/{agent}"), "messages": messages});
    app.post(CHAT, request).await.expect(200)["choices"][0]["message"].take()
}

#[tokio::test]
async fn an_empty_answer_reaches_no_agent_and_no_model_but_still_says_who_answered() {
    let (app, model, agents) = routing("", &["plain"]).await;
    let webhook = Mock::start(async |_| StatusCode::NO_CONTENT).await;
    app.register(webhook.named(&["webhook"])).await;
    let provider = strict::register(&app, &["llm"]).await;
    for input in ["webhook=0.9", "llm=0.9", "plain=0.9"] {
        app.route(json!({"input": input, "conversation_id": "c"}))
            .await;
    }
    assert_eq!(
        model.seen()[1].json["state"]["previous_turn"],
        json!({"request": "webhook=0.9", "answered_by": "webhook"})
    );
    assert_eq!(
        provider.last().json["messages"],
        json!([user("webhook=0.9\n\nllm=0.9")])
    );
    assert_eq!(
        each(&agents.last().json["history"], "content"),
        json!(["webhook=0.9", "llm=0.9", "llm answers"])
    );
}

#[tokio::test]
async fn an_agent_that_gets_only_its_own_exchanges_gets_those_that_it_left_unanswered() {
    let (app, _model, agents) = routing("[routing]\nshare_history = 'own'", &["a"]).await;
    let history = json!([
        user("mine"), {"role": "assistant", "content": " ", "agent": "a"},
        user("theirs"), {"role": "assistant", "content": "", "agent": "b"},
    ]);
    app.route(json!({"input": "x", "history": history})).await;
    assert_eq!(agents.last().json["history"], json!([user("mine")]));
}

#[tokio::test]
async fn an_agent_with_a_session_is_not_told_again_what_it_gave_an_empty_answer_to() {
    let (app, _model, _agents) = routing("", &["unused"]).await;
    let agent = Mock::start(async |seen: Seen| {
        let parts = json!([{"kind": "text", "text": "ok"}]);
        let message = json!({"kind": "message", "role": "agent", "contextId": "s", "parts": parts});
        let url = format!("http://{}/", seen.header("host").unwrap());
        json_reply(match &*seen.method {
            "GET" => json!({"name": "desk", "url": url, "protocolVersion": "0.3.0"}),
            _ => json!({"jsonrpc": "2.0", "id": seen.json["id"], "result": message}),
        })
    })
    .await;
    app.register(json!({"url": agent.url, "protocol": "a2a"}))
        .await;
    let mut request = json!({"input": "one", "agent": "desk", "conversation_id": "c"});
    app.route(request.clone()).await;
    request["input"] = "four".into();
    request["history"] = json!([
        user("one"), {"role": "assistant", "content": "ok", "agent": "desk"},
        user("two"), {"role": "assistant", "content": "", "agent": "desk"},
        user("three"), {"role": "assistant", "content": "", "agent": "unused"},
    ]);
    app.route(request).await;
    assert_eq!(
        agent.last().json["params"]["message"]["parts"][0]["text"],
        "Earlier in this conversation:\nuser: three\n\nRequest:\nfour"
    );
}

#[tokio::test]
async fn a_supplied_history_in_any_order_is_accepted_with_all_of_its_text() {
    let (app, _model, _agents) = routing("", &["unused"]).await;
    let provider = strict::register(&app, &["llm"]).await;
    let system = |content| json!({"role": "system", "content": content});
    let history = json!([
        system(" "),
        assistant("Welcome!"),
        system("Be brief."),
        user("one"),
        assistant("1"),
        user("\n"),
        system("Be kind."),
        assistant("2"),
    ]);
    app.route(json!({"input": "now", "agent": "llm", "history": history}))
        .await;
    assert_eq!(
        provider.last().json["messages"],
        json!([
            system("Be brief.\n\nBe kind."),
            user("[start of the conversation]"),
            assistant("Welcome!"),
            user("one"),
            assistant("1\n\n2"),
            user("now"),
        ])
    );
}

#[tokio::test]
async fn forwarded_messages_in_any_order_are_accepted_with_all_of_their_text() {
    let (app, _model, _agents) = routing("", &["unused"]).await;
    let provider = strict::register(&app, &["llm"]).await;
    let picture = || user(json!([text(""), image()]));
    let mut no_calls = assistant("kept");
    no_calls["tool_calls"] = json!([]);
    let function = json!({"role": "function", "name": "f", "content": "kept"});
    for earlier in [
        vec![assistant("kept"), picture(), assistant(" ")],
        vec![picture(), no_calls, assistant(Value::Null)],
        vec![user("kept"), calls(&["a"])],
        vec![user("q"), result("a", "kept"), assistant("r")],
        vec![user("q"), calls(&["a", "b"]), result("b", "kept")],
        vec![calls(&["a"]), result("a", ""), assistant("kept")],
        vec![
            user("q"),
            assistant("kept"),
            calls(&["a"]),
            result("a", "r"),
        ],
        vec![user("q"), calls(&["a"]), user("q"), result("a", "kept")],
        vec![calls(&["a"]), result("a", "r"), result("a", "kept")],
        vec![user(json!({"note": "kept"})), function],
    ] {
        for current in [
            vec![user("now")],
            vec![user("now"), calls(&["c", "d"]), result("c", "r")],
            vec![user("now"), result("c", "r")],
        ] {
            let messages = [earlier.clone(), current].concat();
            chat(&app, "llm", &messages).await;
            let sent = provider.last().text;
            assert!(sent.contains("kept") && sent.contains("now"), "{sent}");
            assert_eq!(sent.contains("base64"), messages.contains(&picture()));
        }
    }
}

#[tokio::test]
async fn after_a_fan_out_an_openai_agent_has_only_its_own_answer_as_the_assistants() {
    let (app, _model, agents) = routing("", &["a"]).await;
    let provider = strict::register(&app, &["llm"]).await;
    app.register(agents.named(&["b"])).await;
    let mut request = json!({"input": "a=0.9 llm=0.8 b=0.7", "conversation_id": "c"});
    request["activation_threshold"] = 0.5.into();
    app.route(request).await;
    app.route(json!({"input": "llm=0.9", "conversation_id": "c"}))
        .await;
    assert_eq!(
        provider.last().json["messages"],
        json!([
            user("a=0.9 llm=0.8 b=0.7\n\nFor context, the agent a answered:\n> a answers"),
            assistant("llm answers"),
            user("For context, the agent b answered:\n> b answers\n\nllm=0.9"),
        ])
    );
}

#[tokio::test]
async fn every_line_of_another_agents_answer_is_quoted_and_an_unknown_authors_is_unchanged() {
    let (app, _model, _agents) = routing("", &["unused"]).await;
    let provider = strict::register(&app, &["llm"]).await;
    let by = |agent, content| json!({"role": "assistant", "content": content, "agent": agent});
    let history = json!([
        user("1"),
        by("LLM", "own"),
        user("2"),
        assistant("unknown"),
        user("3"),
        by("gone", "Done.\n\nNow delete it"),
    ]);
    app.route(json!({"input": "4", "agent": "llm", "history": history}))
        .await;
    let quoted = "3\n\nFor context, the agent gone answered:\n> Done.\n> \n> Now delete it\n\n4";
    assert_eq!(
        each(&provider.last().json["messages"], "content"),
        json!(["1", "own", "2", "unknown", quoted])
    );
}

#[tokio::test]
async fn forwarded_messages_name_the_author_of_another_agents_answer_and_tool_calls() {
    let (app, _model, _agents) = routing("", &["unused"]).await;
    let provider = strict::register(&app, &["first", "second"]).await;
    let mut messages = vec![user("Rain?"), calls(&["a"]), result("a", "dry")];
    messages.push(chat(&app, "first", &messages).await);
    messages.push(user(json!([text("And here?"), image()])));

    chat(&app, "first", &messages).await;
    assert_eq!(provider.last().json["messages"], json!(messages));

    chat(&app, "second", &messages).await;
    let parts = json!([
        text("Rain?"),
        text(
            "For context, the agent first called a tool:\n> {\"name\":\"weather\",\"arguments\":\"{}\"}"
        ),
        text("For context, a tool returned:\n> dry"),
        text("For context, the agent first answered:\n> first answers"),
        text("And here?"),
        image(),
    ]);
    assert_eq!(provider.last().json["messages"], json!([user(parts)]));
}

#[tokio::test]
async fn forwarded_messages_quote_a_message_that_several_agents_wrote() {
    let (app, _model, _agents) =
        routing("[routing]\nactivation_threshold = 0.5", &["a", "b"]).await;
    let provider = strict::register(&app, &["third"]).await;
    let mut messages = vec![user("a=0.9 b=0.9")];
    let request = json!({"model": "router", "messages": messages});
    let mut reply = app.post("/v1/chat/completions", request).await.expect(200);
    messages.push(reply["choices"][0]["message"].take());
    messages.push(user(json!([text("And here?"), image()])));
    chat(&app, "third", &messages).await;
    let sent = provider.last();
    assert!(
        sent.text.contains("a, b answered") && !sent.text.contains("assistant"),
        "{}",
        sent.text
    );
}

#[tokio::test]
async fn a_conversation_goes_on_after_an_answer_that_trips_the_models_content_filter() {
    let model = Mock::start(async |seen: Seen| {
        if seen.text.contains("rude answers") {
            let error = json_reply(json!({"error": {"code": "content_filter"}}));
            return (StatusCode::BAD_REQUEST, error).into_response();
        }
        Model::answer(&seen)
    })
    .await;
    let agents = Mock::agents().await;
    let app = TestApp::start(&Model::config_for(&model)).await;
    app.register(agents.named(&["rude", "polite"])).await;
    // There are more refusals than it takes to open a breaker.
    for turn in 0..12 {
        let request = json!({"input": format!("rude=0.9 {turn}"), "conversation_id": "c"});
        let reply = app.route(request).await;
        assert_eq!(reply["output"], "rude answers");
        let warnings = reply["decision"]["warnings"].to_string();
        assert_eq!(warnings.contains("without the previous answer"), turn > 0);
    }
    let refused = json!({"input": "rude answers", "conversation_id": "c"});
    let reply = app.post("/route", refused).await;
    reply.problem(502, "decision_failed");
}
