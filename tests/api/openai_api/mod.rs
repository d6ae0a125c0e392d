//! Tests of the OpenAI-compatible API.

mod authors;
mod forwarding;
mod llm;
mod markdown;
mod options;
mod responses;
mod retries;

use reqwest::Method;
use serde_json::{Value, json};

use crate::support::{Events, Mock, Reply, TestApp, each, json_reply, routing};

const CHAT: &str = "/v1/chat/completions";
const MANY: &str = "[routers.many]\nactivation_threshold = 0.5";

fn chat(model: &str, input: &str) -> Value {
    json!({"model": model, "messages": [{"role": "user", "content": input}]})
}

fn streamed_text(chunks: &[(String, Value)]) -> String {
    let deltas = chunks
        .iter()
        .map(|(_, chunk)| &chunk["choices"][0]["delta"]);
    deltas
        .filter_map(|delta| delta["content"].as_str())
        .collect()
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
    let streamed = streamed_text(&events);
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
        answer(&app, chat("router/many", "a=0.9 c=0.9")).await,
        "### a\n\na answers\n\n### c\n\nc answers"
    );
}

#[tokio::test]
async fn a_failed_agents_words_become_neither_chat_text_nor_an_errors_message() {
    let (app, _model, _agents) = routing(MANY, &["a", "c"]).await;
    let refusal = || {
        (
            reqwest::StatusCode::UNAUTHORIZED,
            json_reply(json!({"error": "bad token"})),
        )
    };
    let locked = Mock::start(move |_| std::future::ready(refusal())).await;
    app.register(locked.named(&["locked"])).await;
    let send = |model, stream: bool| {
        let mut request = chat(model, "a=0.9 locked=0.9");
        request["stream"] = stream.into();
        app.request(Method::POST, CHAT)
            .header("x-request-id", "req-7")
            .body(request.to_string())
    };

    let expected =
        "### a\n\na answers\n\n### locked\n\nThis agent could not answer (request id req-7).";
    let plain = Reply::to(send("router/many", false)).await;
    assert_eq!(plain.json["choices"][0]["message"]["content"], expected);
    assert!(!plain.text.contains("bad token"));
    let chunks = Events::to(send("router/many", true)).await.rest().await;
    assert_eq!(streamed_text(&chunks), expected);

    let plain = Reply::to(send("agent/locked", false)).await.expect(424);
    let (_, last) = Events::to(send("agent/locked", true))
        .await
        .rest()
        .await
        .pop()
        .unwrap();
    for error in [&plain["error"], &last["error"]] {
        assert_eq!(
            error["message"],
            "no selected agent answered: locked answered with the status 401 (request id req-7)"
        );
        assert!(error["detail"].as_str().unwrap().contains("bad token"));
    }
}

#[tokio::test]
async fn user_metadata_and_configured_headers_become_the_context_and_a_header_wins() {
    let (app, model, agents) = routing(
        "[server]\ncontext_headers = { X-User-Id = 'user', x-team = 'team' }",
        &["a", "b"],
    )
    .await;
    let url = format!("{}/{{{{context.user}}}}", agents.url);
    app.register(json!([{"name": "personal", "url": url}]))
        .await;
    let mut request = chat("agent/personal", "hi");
    request["user"] = "u-7".into();
    assert_eq!(answer(&app, request).await, "u-7 answers");

    let identity = json!({"user": "u-7", "metadata": {"plan": "pro"}});
    let messages = json!([{"role": "user", "content": "a=0.9"}]);
    for (path, mut body) in [
        (CHAT, json!({"model": "router", "messages": messages})),
        (
            "/v1/responses",
            json!({"model": "router", "input": "a=0.9"}),
        ),
        ("/route", json!({"input": "a=0.9", "context": identity})),
    ] {
        if path != "/route" {
            body.as_object_mut()
                .unwrap()
                .extend(identity.as_object().unwrap().clone());
        }
        let request = || app.request(Method::POST, path).body(body.to_string());
        Reply::to(request()).await.expect(200);
        assert_eq!(agents.last().json["context"], identity, "{path}");

        let named = request()
            .header("x-user-id", "Zoë \"z\"".as_bytes())
            .header("x-team", "7");
        Reply::to(named).await.expect(200);
        let expected = json!({"user": "Zoë \"z\"", "metadata": {"plan": "pro"}, "team": "7"});
        assert_eq!(agents.last().json["context"], expected, "{path}");

        let two_users = request().header("x-user-id", "a").header("x-user-id", "b");
        let refused = Reply::to(two_users).await;
        assert!(
            refused
                .text
                .contains("x-user-id is a header that must have only one value"),
            "{}",
            refused.text
        );
    }
    assert!(model.seen().iter().all(|seen| !seen.text.contains("u-7")));
}

#[tokio::test]
async fn a_page_on_another_origin_can_read_whether_to_retry() {
    let (app, _model, _agents) =
        routing("[server]\ncors_origins = ['https://chat.test']", &["fail"]).await;
    let request = app
        .request(Method::POST, CHAT)
        .header("origin", "https://chat.test");
    let reply = Reply::to(request.body(chat("router", "x").to_string())).await;
    assert_eq!(reply.header("x-should-retry"), "false");
    assert!(
        reply
            .header("access-control-expose-headers")
            .contains("x-should-retry")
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
        (chat("agent/fail", "x"), 424, "agents_failed", "false"),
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

#[tokio::test]
async fn an_agent_that_declines_leaves_no_trace_in_the_message() {
    let config = format!("{MANY}\n[server]\nno_match_message = 'Pass.'");
    let names = ["decline1", "a", "decline2", "b", "decline3"];
    let (app, _model, _agents) = routing(&config, &names).await;
    let all_decline = "decline1=0.9 decline2=0.8 decline3=0.7";
    for (model, input, expected) in [
        ("router", "decline1=0.6 b=0.3", "b answers"),
        ("router", all_decline, "Pass."),
        ("agent/decline1", "a=0.9", "Pass."),
        ("router/many", all_decline, "Pass."),
        ("router/many", "decline1=0.9 b=0.9", "### b\n\nb answers"),
        (
            "router/many",
            &format!("{all_decline} a=0.9 b=0.9"),
            "### a\n\na answers\n\n### b\n\nb answers",
        ),
    ] {
        assert_eq!(answer(&app, chat(model, input)).await, expected);
        let request = json!({"model": model, "input": input});
        let plain = app.post("/v1/responses", request.clone()).await.expect(200);
        let mut events = app.stream("/v1/responses", request).await.rest().await;
        for response in [plain, events.pop().unwrap().1["response"].take()] {
            assert_eq!(response["output"][0]["content"][0]["text"], expected);
        }
    }
    let chunks = app.stream(CHAT, chat("router", "decline1=0.6 b=0.3")).await;
    let chunks = chunks.rest().await;
    let mut decisions = chunks.iter().filter_map(|(_, chunk)| chunk.get("decision"));
    assert_eq!(decisions.next_back().unwrap()["selected"], json!(["b"]));
}
