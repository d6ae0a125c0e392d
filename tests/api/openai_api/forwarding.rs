//! Tests of tools, images and response formats in chat completions, and of answers that are more
//! than text.

use reqwest::Method;
use serde_json::{Value, json};

use super::llm::{Setup, refused_field, register_thinker, setup, tool_calls, tools, with};
use super::{CHAT, answer, chat, streamed_text};
use crate::support::{Mock, Reply, TestApp, each, json_reply};

fn user(content: impl Into<Value>) -> Value {
    json!({"role": "user", "content": content.into()})
}

fn with_image(text: &str) -> Value {
    user(json!([
        {"type": "text", "text": text},
        {"type": "image_url", "image_url": {"url": "data:image/png;base64,AA==", "detail": "low"}},
    ]))
}

fn tool_round(question: &str) -> Vec<Value> {
    vec![
        user(question),
        json!({"role": "assistant", "content": null, "tool_calls": tool_calls()}),
        json!({"role": "tool", "tool_call_id": "call_0", "content": "rain"}),
        json!({"role": "tool", "tool_call_id": "call_1", "content": "sun"}),
    ]
}

fn routed(messages: impl Into<Value>) -> Value {
    json!({"model": "router", "messages": messages.into()})
}

/// Returns the choice of a plain completion, after asserting that the chunks add up to the same.
async fn choice(app: &TestApp, request: Value) -> (Value, Value) {
    let mut plain = app.post(CHAT, request.clone()).await.expect(200);
    let chunks = app.stream(CHAT, request).await.rest().await;
    let choice = plain["choices"][0].take();
    let message = &choice["message"];
    assert_eq!(
        streamed_text(&chunks),
        message["content"].as_str().unwrap_or_default()
    );
    assert_eq!(
        chunks[chunks.len() - 2].1["choices"][0]["finish_reason"],
        choice["finish_reason"]
    );
    let calls = chunks
        .iter()
        .filter_map(|(_, chunk)| chunk["choices"][0]["delta"]["tool_calls"].get(0));
    let expected = message["tool_calls"]
        .as_array()
        .into_iter()
        .flatten()
        .enumerate();
    let expected = expected.map(|(index, call)| with(call.clone(), json!({"index": index})));
    assert_eq!(Vec::from_iter(calls.cloned()), Vec::from_iter(expected));
    let decision = chunks
        .iter()
        .filter_map(|(_, chunk)| chunk.get("decision"))
        .next_back();
    assert_eq!(decision.unwrap()["warnings"], plain["decision"]["warnings"]);
    (choice, plain["decision"].take())
}

#[tokio::test]
async fn reasoning_comes_with_tool_calls_and_goes_back_only_to_its_agent() {
    let Setup { app, llm, .. } = &setup().await;
    let thinker = register_thinker(app).await;
    let request = with(chat("agent/thinker", "Rain?"), json!({"tools": tools()}));
    let chunks = app.stream(CHAT, request.clone()).await.rest().await;
    let deltas = chunks
        .iter()
        .map(|(_, chunk)| &chunk["choices"][0]["delta"]);
    let streamed: String = deltas
        .filter_map(|it| it["reasoning_content"].as_str())
        .collect();
    assert_eq!(streamed, "Two cities.");

    let (first, _) = choice(app, request.clone()).await;
    let id = &first["message"]["tool_calls"][0]["id"];
    let result = json!({"role": "tool", "tool_call_id": id, "content": "rain"});
    let messages = json!({"messages": [user("Rain?"), first["message"], result]});
    let (second, _) = choice(app, with(request, messages)).await;
    assert_eq!(
        second["message"],
        json!({"role": "assistant", "content": "got: rain"})
    );

    let later = json!([
        user("Rain?"),
        first["message"],
        result,
        second["message"],
        user("And?")
    ]);
    for (model, server, gets_it) in [
        ("agent/thinker", &thinker, true),
        ("agent/other_llm", llm, false),
    ] {
        app.post(CHAT, json!({"model": model, "messages": later}))
            .await;
        let sent = server.seen().pop().unwrap().text;
        assert!(sent.contains("And?") && sent.contains("Oslo"), "{sent}");
        assert_eq!(sent.contains("Two cities."), gets_it, "{sent}");
    }
}

#[tokio::test]
async fn an_openai_agents_tool_calls_come_back_and_their_results_return_to_it_without_a_decision() {
    let Setup {
        app, model, llm, ..
    } = &setup().await;
    let options = json!({"tools": tools(), "tool_choice": "required", "parallel_tool_calls": true});
    let (first, _) = choice(app, with(chat("router", "other_llm=0.9"), options.clone())).await;
    assert_eq!(first["finish_reason"], "tool_calls");
    let ids = each(&first["message"]["tool_calls"], "id");
    // The client's own history has the ids that it was given, in place of the agent's.
    let with_client_ids = |json: Value| -> Value {
        let text = json.to_string().replace("\"call_0\"", &ids[0].to_string());
        serde_json::from_str(&text.replace("\"call_1\"", &ids[1].to_string())).unwrap()
    };
    assert_eq!(
        first["message"],
        with_client_ids(json!({"role": "assistant", "content": null, "tool_calls": tool_calls()}))
    );
    let sent = json!({"model": "other_llm", "messages": [user("other_llm=0.9")], "stream": true});
    assert_eq!(llm.last().json, with(sent, options));

    let decisions = model.seen().len();
    let messages = [
        vec![json!({"role": "system", "content": "Be terse."})],
        tool_round("other_llm=0.9"),
    ]
    .concat();
    let (second, decision) = choice(
        app,
        with(
            with_client_ids(routed(messages.clone())),
            json!({"tools": tools()}),
        ),
    )
    .await;
    assert_eq!(
        second["message"],
        json!({"role": "assistant", "content": "got: sun"})
    );
    assert_eq!(
        json!([decision["reason"], decision["selected"]]),
        json!(["continuation", ["other_llm"]])
    );
    assert_eq!(llm.last().json["messages"], json!(messages));
    assert_eq!(model.seen().len(), decisions);
}

#[tokio::test]
async fn a_tool_result_for_a_call_that_no_agent_made_is_routed_again_with_a_warning() {
    let Setup { app, .. } = &setup().await;
    let (answer, decision) = choice(app, routed(tool_round("llm=0.9"))).await;
    assert_eq!(answer["message"]["content"], "got: sun");
    assert!(
        decision["warnings"][0]
            .as_str()
            .unwrap()
            .contains("which agent made it")
    );
}

#[tokio::test]
async fn a_tool_round_trip_is_one_turn_of_a_stored_conversation() {
    let Setup { app, llm, .. } = &setup().await;
    for messages in [
        vec![user("plain=0.9")],
        vec![user("llm=0.9")],
        tool_round("llm=0.9"),
    ] {
        let body = with(routed(messages), json!({"tools": tools()})).to_string();
        let request = app
            .request(Method::POST, CHAT)
            .header("x-conversation-id", "c");
        Reply::to(request.body(body)).await.expect(200);
    }
    let asked = "plain=0.9\n\nFor context, the agent plain answered:\n> plain answers\n\nllm=0.9";
    assert_eq!(
        each(&llm.last().json["messages"], "content"),
        json!([asked, null, "rain", "sun"])
    );
    let history = app.get("/conversations/c").await.expect(200)["history"].take();
    assert_eq!(
        each(&history, "content"),
        json!(["plain=0.9", "plain answers", "llm=0.9", "got: sun"])
    );
}

#[tokio::test]
async fn a_message_with_an_image_is_routed_on_its_text_and_forwarded_whole() {
    let Setup {
        app, model, llm, ..
    } = &setup().await;
    let messages =
        json!([user("hi"), {"role": "assistant", "content": "Hello"}, with_image("llm=0.9")]);
    assert_eq!(
        answer(app, routed(messages.clone())).await,
        "got: a picture"
    );
    assert_eq!(llm.last().json["messages"], messages);
    assert!(!model.last().text.contains("base64"));

    let request = json!({"model": "agent/llm", "messages": [with_image("")]});
    assert_eq!(answer(app, request).await, "got: a picture");
}

#[tokio::test]
async fn content_that_is_neither_text_nor_a_list_is_not_routed_as_an_attachment() {
    let Setup { app, .. } = &setup().await;
    for content in [json!(42), json!(true), json!({"text": "llm=0.9"})] {
        let message = json!({"role": "user", "content": content});
        for (path, field) in [(CHAT, "messages"), ("/v1/responses", "input")] {
            let request = json!({"model": "agent/llm", field: [message]});
            assert_eq!(
                app.post(path, request).await.expect(400)["error"]["message"],
                format!("{field}[0].content must be text or a list of parts")
            );
        }
        let as_history = routed([message, user("plain=0.9")]);
        app.post(CHAT, as_history).await.expect(200);
    }
}

#[tokio::test]
async fn what_the_selected_agents_cannot_honour_is_refused_before_any_is_called() {
    let Setup {
        app, llm, plain, ..
    } = &setup().await;
    let forced = json!({"tools": tools(), "tool_choice": "required"});
    let named = json!({"tools": tools(), "tool_choice": {"type": "function", "function": {"name": "weather"}}});
    let as_json = json!({"response_format": {"type": "json_object"}});
    let both = || chat("router/many", "llm=0.9 other_llm=0.9");
    let prefilled = json!([user("llm=0.9"), {"role": "assistant", "content": "Sure,"}]);
    for (request, field) in [
        (
            with(chat("router", "plain=0.9"), forced.clone()),
            "tool_choice",
        ),
        (with(chat("agent/plain", "x"), named), "tool_choice"),
        (with(both(), forced.clone()), "tool_choice"),
        (with(chat("router/many", "nobody"), forced), "tool_choice"),
        (
            with(chat("agent/llm", "x"), json!({"tool_choice": "required"})),
            "tool_choice",
        ),
        (with(both(), as_json.clone()), "response_format"),
        (
            with(chat("router/many", "nobody"), as_json),
            "response_format",
        ),
        (routed(tool_round("plain=0.9")), "messages[3]"),
        (routed([with_image("plain=0.9")]), "messages[0].content"),
        (routed(prefilled), "messages[1]"),
        (
            routed([user("llm=0.9"), json!({"role": "function", "content": "x"})]),
            "messages[1]",
        ),
        (with(chat("agent/llm", "x"), json!({"n": 3})), "n"),
        (
            with(chat("agent/llm", "x"), json!({"logprobs": true})),
            "logprobs",
        ),
        (
            with(chat("agent/llm", "x"), json!({"modalities": ["audio"]})),
            "modalities",
        ),
        (
            with(
                chat("agent/llm", "x"),
                json!({"function_call": {"name": "f"}}),
            ),
            "function_call",
        ),
    ] {
        assert_eq!(
            refused_field(app, CHAT, request.clone()).await,
            field,
            "{request}"
        );
    }
    assert_eq!((llm.seen().len(), plain.seen().len()), (0, 0));
}

#[tokio::test]
async fn what_an_agent_can_do_without_is_named_in_a_warning() {
    let Setup { app, .. } = &setup().await;
    let after = |earlier: Vec<Value>| routed([earlier, vec![user("plain=0.9")]].concat());
    for (request, left_out) in [
        (
            with(after(vec![]), json!({"tools": tools()})),
            "the tools were left out",
        ),
        (
            after(vec![with_image("look")]),
            "images and files of earlier messages were left out",
        ),
        (
            after(tool_round("x")),
            "tool calls and their results were left out",
        ),
        (
            with(after(vec![]), json!({"web_search_options": {}})),
            "web_search_options was left out",
        ),
    ] {
        let (answer, decision) = choice(app, request).await;
        assert_eq!(answer["message"]["content"], "plain answers");
        assert!(
            decision["warnings"][0].as_str().unwrap().contains(left_out),
            "{decision}"
        );
    }
    let defaults = json!({"tools": [], "tool_choice": "auto", "n": 1, "logprobs": false, "response_format": {"type": "text"}, "user": null});
    let (_, decision) = choice(app, with(after(vec![]), defaults)).await;
    assert_eq!(decision["warnings"], Value::Null);
}

#[tokio::test]
async fn a_json_format_is_passed_to_an_openai_agent_and_checked_for_any_other() {
    let Setup { app, llm, .. } = &setup().await;
    let format = json!({"response_format": {"type": "json_schema", "json_schema": {"name": "n", "schema": {}}}});
    answer(app, with(chat("agent/llm", "x"), format.clone())).await;
    assert_eq!(
        llm.last().json["response_format"],
        format["response_format"]
    );

    let structured = Mock::start(async |_| json_reply(json!({"total": 3}))).await;
    app.register(structured.named(&["structured"])).await;
    let (answer, decision) = choice(app, with(chat("agent/structured", "x"), format.clone())).await;
    assert_eq!(answer["message"]["content"], r#"{"total":3}"#);
    assert!(
        decision["warnings"][0]
            .as_str()
            .unwrap()
            .contains("neither passed on nor checked")
    );

    let request = with(chat("agent/plain", "x"), format);
    let error = app.post(CHAT, request.clone()).await.expect(424);
    assert!(
        error["error"]["message"]
            .as_str()
            .unwrap()
            .contains("its answer is not JSON")
    );
    let chunks = app.stream(CHAT, request).await.rest().await;
    assert_eq!(streamed_text(&chunks), "");
    assert_eq!(chunks.last().unwrap().1["error"]["code"], "agents_failed");
}

#[tokio::test]
async fn an_answer_that_reached_the_token_limit_says_so() {
    let Setup { app, .. } = &setup().await;
    for model in ["agent/llm", "router/many"] {
        let (answer, _) = choice(app, chat(model, "plain=0.9 llm=0.9 an essay")).await;
        assert_eq!(answer["finish_reason"], "length");
    }
}

#[tokio::test]
async fn an_agents_files_are_in_the_message_and_its_warnings_in_the_decision() {
    let Setup { app, .. } = &setup().await;
    let message = json!({
        "content": "Here it is.", "audio": {},
        "images": [{"type": "image_url", "image_url": {"url": "data:image/png;base64,AA=="}}],
    });
    let reply = json!({"choices": [{"message": message, "finish_reason": "stop"}]});
    let painter = Mock::start(move |_| std::future::ready(json_reply(reply.clone()))).await;
    app.register(
        json!([{"name": "painter", "protocol": "openai", "url": painter.url, "model": "m"}]),
    )
    .await;
    let (answer, decision) = choice(app, chat("agent/painter", "x")).await;
    assert_eq!(
        answer["message"]["content"],
        "Here it is.\n\n![image/png](data:image/png;base64,AA==)"
    );
    assert_eq!(decision["warnings"], json!(["painter: left out its audio"]));
}

#[tokio::test]
async fn other_spellings_of_auto_force_no_tool() {
    let Setup { app, .. } = &setup().await;
    for auto in [json!(""), json!({"type": "auto"}), json!({"type": "none"})] {
        let request = with(
            chat("agent/plain", "x"),
            json!({"tools": tools(), "tool_choice": auto}),
        );
        let (answer, _) = choice(app, request).await;
        assert_eq!(answer["message"]["content"], "plain answers");
    }
}

#[tokio::test]
async fn a_final_function_message_is_told_which_role_to_use() {
    let Setup { app, .. } = &setup().await;
    let request = routed([user("llm=0.9"), json!({"role": "function", "content": "x"})]);
    let error = app.post(CHAT, request).await.expect(400);
    assert!(
        error["error"]["message"]
            .as_str()
            .unwrap()
            .contains("the role tool"),
        "{error}"
    );
}
