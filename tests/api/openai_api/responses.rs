//! Tests of `POST /v1/responses`.

use serde_json::{Value, json};

use super::llm::{Setup, refused_field, register_thinker, setup, tool_calls, tools, with};
use crate::support::{Model, TestApp, each, routing};

const RESPONSES: &str = "/v1/responses";

fn ask(model: &str, input: impl Into<Value>) -> Value {
    json!({"model": model, "input": input.into()})
}

fn text(response: &Value) -> &Value {
    &response["output"][0]["content"][0]["text"]
}

fn weather_tool() -> Value {
    json!({"type": "function", "name": "weather", "parameters": {"type": "object"}, "strict": null})
}

/// Returns the last event's response and the types of all events, after asserting that the deltas
/// and the plain reply agree with it.
async fn respond(app: &TestApp, request: Value) -> (Value, Vec<String>) {
    let plain = app.post(RESPONSES, request.clone()).await.expect(200);
    let events = app.stream(RESPONSES, request).await.rest().await;
    for (number, (name, event)) in events.iter().enumerate() {
        assert_eq!(
            (&event["type"], &event["sequence_number"]),
            (&json!(name), &json!(number))
        );
    }
    let of_type = |kind| {
        events
            .iter()
            .filter(move |(name, _)| name == kind)
            .map(|(_, event)| event)
    };
    let last = events.last().unwrap().1["response"].clone();
    let deltas: String = of_type("response.output_text.delta")
        .map(|it| it["delta"].as_str().unwrap())
        .collect();
    assert_eq!(deltas, text(&last).as_str().unwrap_or_default());
    let items: Value = of_type("response.output_item.done")
        .map(|it| it["item"].clone())
        .collect();
    assert_eq!(items, last["output"]);
    for field in ["type", "status", "content", "call_id", "arguments"] {
        assert_eq!(each(&plain["output"], field), each(&last["output"], field));
    }
    assert_eq!(
        (&plain["status"], &plain["object"]),
        (&last["status"], &json!("response"))
    );
    let mut types: Vec<String> = events
        .into_iter()
        .map(|(name, _)| name.replace("response.", ""))
        .collect();
    types.dedup();
    (last, types)
}

#[tokio::test]
async fn a_text_is_routed_and_answered_in_the_events_that_clients_expect() {
    let Setup {
        app, model, plain, ..
    } = &setup().await;
    let request = with(
        ask("router", "plain=0.9"),
        json!({"instructions": "Be terse.", "include": [], "tools": []}),
    );
    let (response, types) = respond(app, request).await;
    assert_eq!(text(&response), "plain answers");
    assert_eq!(response["decision"]["selected"], json!(["plain"]));
    assert_eq!(
        types,
        [
            "created",
            "in_progress",
            "output_item.added",
            "content_part.added",
            "output_text.delta",
            "output_text.done",
            "content_part.done",
            "output_item.done",
            "completed",
        ]
    );
    assert_eq!(
        plain.last().json["history"],
        json!([{"role": "system", "content": "Be terse."}])
    );
    assert!(!model.last().text.contains("Be terse."));

    let (response, _) = respond(app, ask("router/many", "nobody")).await;
    assert!(
        text(&response).as_str().unwrap().contains("agent"),
        "{response}"
    );
}

#[tokio::test]
async fn an_earlier_answer_is_attributed_to_its_agent_whether_it_is_repeated_or_referred_to() {
    let Setup { app, plain, .. } = &setup().await;
    let (first, _) = respond(app, ask("router", "llm=0.9")).await;
    let message = &first["output"][0];
    for earlier in [
        message.clone(),
        json!({"type": "item_reference", "id": message["id"]}),
    ] {
        let input = json!([
            {"role": "user", "content": "llm=0.9"}, {"type": "reasoning", "id": "rs_1", "summary": []}, earlier,
            {"type": "message", "role": "user", "content": [{"type": "input_text", "text": "plain=0.9"}]},
        ]);
        respond(app, ask("router", input)).await;
        assert_eq!(
            plain.last().json["history"][1],
            json!({"role": "assistant", "content": "got: llm=0.9", "agent": "llm"})
        );
    }
}

#[tokio::test]
async fn an_answer_can_be_referred_to_only_by_its_key_and_not_after_store_false() {
    let model = Model::start().await;
    let agents = crate::support::Mock::agents().await;
    let keys = ["one", "two"]
        .map(|name| format!("[[keys]]\nname = '{name}'\nkey = '{name}'\nrole = 'admin'\n"));
    let mut app = TestApp::start(&(model.config() + &keys.concat())).await;
    app.key = Some("one".into());
    app.register(agents.named(&["a"])).await;
    let (kept, _) = respond(&app, ask("router", "hi")).await;
    let (unkept, _) = respond(&app, with(ask("router", "hi"), json!({"store": false}))).await;
    let after = |response: &Value| {
        ask(
            "router",
            json!([{"id": response["output"][0]["id"]}, {"role": "user", "content": "more"}]),
        )
    };
    respond(&app, after(&kept)).await;
    assert_eq!(
        refused_field(&app, RESPONSES, after(&unkept)).await,
        "input[0]"
    );
    app.key = Some("two".into());
    assert_eq!(
        refused_field(&app, RESPONSES, after(&kept)).await,
        "input[0]"
    );
}

#[tokio::test]
async fn function_calls_make_a_round_trip_through_an_openai_agent() {
    let Setup { app, llm, .. } = &setup().await;
    let options = json!({"tools": [weather_tool(), {"type": "web_search"}], "tool_choice": {"type": "function", "name": "weather"}});
    let (first, types) = respond(app, with(ask("router", "llm=0.9"), options)).await;
    assert_eq!(llm.last().json["tools"], tools());
    assert_eq!(
        llm.last().json["tool_choice"],
        json!({"type": "function", "function": {"name": "weather"}})
    );
    assert_eq!(
        each(&first["output"], "arguments"),
        json!([r#"{"city":"Oslo"}"#, r#"{"city":"Rome"}"#])
    );
    assert_eq!(
        types[2..6],
        [
            "output_item.added",
            "function_call_arguments.delta",
            "function_call_arguments.done",
            "output_item.done"
        ]
    );
    assert_eq!(
        first["decision"]["warnings"],
        json!(["the tools that are not functions were left out"])
    );

    let input = json!([
        {"role": "user", "content": "llm=0.9"}, first["output"][0], first["output"][1],
        {"type": "function_call_output", "call_id": first["output"][0]["call_id"], "output": "rain"},
        {"type": "function_call_output", "call_id": first["output"][1]["call_id"], "output": [{"type": "input_text", "text": "sun"}]},
    ]);
    let (second, _) = respond(
        app,
        with(ask("router", input), json!({"tools": [weather_tool()]})),
    )
    .await;
    assert_eq!(
        json!([text(&second), second["decision"]["reason"]]),
        json!(["got: sun", "continuation"])
    );
    assert_eq!(
        llm.last().json["messages"],
        json!([
            {"role": "user", "content": "llm=0.9"},
            {"role": "assistant", "content": null, "tool_calls": tool_calls()},
            {"role": "tool", "content": "rain", "tool_call_id": "call_0"},
            {"role": "tool", "content": "sun", "tool_call_id": "call_1"},
        ])
    );
}

#[tokio::test]
async fn calls_and_their_reasoning_return_to_the_agent_whether_repeated_or_referred_to() {
    let Setup { app, .. } = &setup().await;
    let thinker = register_thinker(app).await;
    let request = |input: Value| {
        with(
            ask("agent/thinker", input),
            json!({"tools": [weather_tool()]}),
        )
    };
    let (first, _) = respond(app, request("Rain?".into())).await;
    let items = first["output"].as_array().unwrap();
    let refer = |item: &Value| json!({"type": "item_reference", "id": item["id"]});
    for earlier in [items.clone(), items.iter().map(refer).collect()] {
        let ids = items.iter().filter_map(|item| item.get("call_id"));
        let results =
            ids.map(|id| json!({"type": "function_call_output", "call_id": id, "output": "sun"}));
        let input = [
            vec![json!({"role": "user", "content": "Rain?"})],
            earlier,
            results.collect(),
        ];
        let (second, _) = respond(app, request(input.concat().into())).await;
        assert_eq!(text(&second), "got: sun");
        assert_eq!(
            thinker.last().json["messages"][1]["tool_calls"],
            tool_calls()
        );
    }
}

#[tokio::test]
async fn images_files_and_a_schema_reach_an_openai_agent_in_its_own_format() {
    let Setup { app, llm, .. } = &setup().await;
    let input = json!([{"role": "user", "content": [
        {"type": "input_text", "text": "llm=0.9"},
        {"type": "input_image", "image_url": "https://a.test/i.png", "detail": "auto", "file_id": null},
        {"type": "input_file", "filename": "a.pdf", "file_data": "data:application/pdf;base64,AA=="},
    ]}]);
    let format = json!({"text": {"format": {"type": "json_schema", "name": "n", "schema": {}, "strict": true}}});
    respond(app, with(ask("router", input), format)).await;
    let sent = llm.last().json;
    assert_eq!(
        sent["messages"][0]["content"],
        json!([
            {"type": "text", "text": "llm=0.9"},
            {"type": "image_url", "image_url": {"url": "https://a.test/i.png", "detail": "auto"}},
            {"type": "file", "file": {"filename": "a.pdf", "file_data": "data:application/pdf;base64,AA=="}},
        ])
    );
    assert_eq!(
        sent["response_format"],
        json!({"type": "json_schema", "json_schema": {"name": "n", "schema": {}, "strict": true}})
    );
}

#[tokio::test]
async fn what_cannot_be_honoured_is_refused_under_its_own_name() {
    let Setup {
        app, llm, plain, ..
    } = &setup().await;
    let asking = |fields| with(ask("agent/llm", "x"), fields);
    let user = json!({"role": "user", "content": "x"});
    let image = |image: Value| json!([{"role": "user", "content": [with(json!({"type": "input_image"}), image)]}]);
    for (request, field) in [
        (
            asking(json!({"previous_response_id": "resp_1"})),
            "previous_response_id",
        ),
        (asking(json!({"conversation": "conv_1"})), "conversation"),
        (asking(json!({"prompt": {"id": "p"}})), "prompt"),
        (asking(json!({"background": true})), "background"),
        (asking(json!({"n": 3})), "n"),
        (asking(json!({"top_logprobs": 2})), "top_logprobs"),
        (
            asking(json!({"include": ["message.output_text.logprobs"]})),
            "include",
        ),
        (
            asking(json!({"tools": [{"type": "web_search"}], "tool_choice": "required"})),
            "tool_choice",
        ),
        (
            asking(json!({"tools": [weather_tool()], "tool_choice": {"type": "web_search"}})),
            "tool_choice",
        ),
        (ask("agent/llm", " "), "input"),
        (ask("agent/llm", 7), "input"),
        (ask("agent/llm", json!([])), "input"),
        (
            ask("agent/llm", json!([user, {"type": "computer_call_output"}])),
            "input[1]",
        ),
        (
            ask(
                "agent/llm",
                json!([user, {"role": "assistant", "content": "So"}]),
            ),
            "input[1]",
        ),
        (
            ask("agent/llm", image(json!({"file_id": "f"}))),
            "input[0].content[0]",
        ),
        (
            ask("agent/plain", image(json!({"image_url": "u"}))),
            "input[0].content",
        ),
        (
            with(
                ask("router/many", "nobody"),
                json!({"text": {"format": {"type": "json_object"}}}),
            ),
            "text.format",
        ),
    ] {
        assert_eq!(
            refused_field(app, RESPONSES, request.clone()).await,
            field,
            "{request}"
        );
    }
    assert_eq!((llm.seen().len(), plain.seen().len()), (0, 0));
}

#[tokio::test]
async fn an_answer_that_reached_the_token_limit_is_incomplete() {
    let Setup { app, .. } = &setup().await;
    let (response, types) = respond(app, ask("agent/llm", "an essay")).await;
    assert_eq!(
        json!([
            response["status"],
            response["incomplete_details"]["reason"],
            types.last()
        ]),
        json!(["incomplete", "max_output_tokens", "incomplete"])
    );
}

#[tokio::test]
async fn a_failed_agent_ends_the_stream_with_an_error_and_a_failed_response() {
    let (app, _model, _agents) = routing("", &["fail"]).await;
    let reply = app.post(RESPONSES, ask("router", "x")).await;
    assert_eq!(reply.header("x-should-retry"), "false");
    assert_eq!(reply.expect(424)["error"]["code"], "agents_failed");
    let events = app.stream(RESPONSES, ask("router", "x")).await.rest().await;
    let [.., (_, error), (_, failed)] = &events[..] else {
        panic!("{events:?}")
    };
    assert_eq!(
        json!([error["type"], error["code"], error["error"]["code"]]),
        json!(["error", "agents_failed", "agents_failed"])
    );
    assert_eq!(
        json!([failed["type"], failed["response"]["status"]]),
        json!(["response.failed", "failed"])
    );
    assert!(!failed.to_string().contains("it broke"));
}
