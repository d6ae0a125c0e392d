//! Tests of the `openai` protocol.

use serde_json::{Value, json};

use super::peers::{Kind, Peer, events};
use super::{failure, message, serving, streamed};
use crate::support::json_reply;

fn completion(message: Value, finish_reason: &str) -> Value {
    json!({"choices": [{"message": message, "finish_reason": finish_reason}]})
}

#[tokio::test]
async fn history_goes_as_messages_whose_roles_alternate() {
    let peer = Peer::start(Kind::Openai).await;
    let (app, _model) = serving("", peer.record()).await;
    let history = json!([
        {"role": "user", "content": "one"},
        {"role": "assistant", "content": "two"},
        {"role": "assistant", "content": "three", "agent": "Openai"},
    ]);
    app.route(json!({"input": "four", "history": history}))
        .await;
    assert_eq!(
        peer.last().json,
        json!({"model": "m", "stream": false, "messages": [
            {"role": "user", "content": "one"},
            {"role": "assistant", "content": "two\n\nthree"},
            {"role": "user", "content": "four"},
        ]})
    );
}

#[tokio::test]
async fn a_fallback_agent_is_told_why_it_is_called() {
    let peer = Peer::start(Kind::Openai).await;
    let (app, _model) = serving("[routing]\nfallback_agent = 'Openai'", peer.record()).await;
    assert_eq!(app.route(json!({"input": "hi"})).await["output"], "got: hi");
    let note = "You get this request because no other agent is available.";
    assert_eq!(
        peer.last().json["messages"][0],
        json!({"role": "system", "content": note})
    );
}

#[tokio::test]
async fn every_shape_of_a_completion_is_read_even_in_reply_to_a_stream() {
    let peer = Peer::with(Kind::Openai, |seen| {
        let reply = seen.json["messages"][0]["content"].as_str()?;
        Some(json_reply(serde_json::from_str(reply).unwrap()))
    })
    .await;
    let (app, _model) = serving("", peer.record()).await;
    for (answer, text) in [
        (
            json!({"content": [{"type": "text", "text": "a"}, {"type": "thinking"}, {"text": "b"}]}),
            "ab",
        ),
        (json!({"content": null, "refusal": "I cannot"}), "I cannot"),
        (
            json!({"content": "{\"a\": 1}", "tool_calls": null}),
            "{\"a\": 1}",
        ),
    ] {
        let (deltas, _, done) =
            streamed(&app, json!({"input": completion(answer, "length")})).await;
        assert_eq!((&*deltas.concat(), &done["output"]), (text, &json!(text)));
    }
    for (reply, cause) in [
        (
            completion(json!({"tool_calls": [{"id": "1"}]}), "tool_calls"),
            "runs no tools",
        ),
        (
            completion(json!({"content": "Well,"}), "content_filter"),
            "content_filter",
        ),
        (json!({"choices": []}), "not a chat completion"),
    ] {
        let error = failure(&app, json!({"input": reply})).await;
        assert!(message(&error).contains(cause), "{error}");
    }
}

#[tokio::test]
async fn a_finish_reason_ends_a_stream_as_well_as_done_does() {
    let last = json!({"choices": [{"delta": {"content": "hi"}, "finish_reason": "stop"}]});
    let peer = Peer::with(Kind::Openai, move |_| {
        Some(events(std::slice::from_ref(&last)))
    })
    .await;
    let (app, _model) = serving("", peer.record()).await;
    assert_eq!(
        streamed(&app, json!({"input": "x"})).await.2["output"],
        "hi"
    );
}

#[tokio::test]
async fn system_prompt_comes_first_and_extra_body_is_added_to_each_request() {
    let peer = Peer::start(Kind::Openai).await;
    let mut record = peer.record();
    record["system_prompt"] = "You sell {{things}}.".into();
    record["extra_body"] = json!({"max_tokens": 50, "user": "{{context.user}}"});
    let (app, _model) = serving("", record).await;
    let history = json!([{"role": "system", "content": "Be terse."}]);
    app.route(json!({"input": "hi", "history": history, "context": {"user": "u-7"}}))
        .await;
    assert_eq!(
        peer.last().json,
        json!({"model": "m", "stream": false, "max_tokens": 50, "user": "u-7", "messages": [
            {"role": "system", "content": "You sell {{things}}.\n\nBe terse."},
            {"role": "user", "content": "hi"},
        ]})
    );
    for field in ["model", "messages", "stream"] {
        let mut record = peer.record();
        record["name"] = "other".into();
        record["extra_body"] = json!({field: "x"});
        let reply = app.post("/agents", record).await;
        assert!(reply.problem(422, "invalid_request").contains(field));
    }
}

#[tokio::test]
async fn an_agent_is_asked_to_stream_only_if_the_client_streams_or_its_extra_body_says_so() {
    let peer = Peer::start(Kind::Openai).await;
    let mut always = peer.record();
    always["name"] = "always".into();
    always["extra_body"] = json!({"stream": true});
    let (app, _model) = serving("", vec![peer.record(), always]).await;
    for (agent, streams) in [("Openai", false), ("always", true)] {
        let request = json!({"input": "hi", "agent": agent});
        assert_eq!(app.route(request.clone()).await["output"], "got: hi");
        assert_eq!(peer.last().json["stream"], streams);
        assert_eq!(streamed(&app, request).await.0, ["got: ", "hi"]);
        assert_eq!(peer.last().text.matches(r#""stream""#).count(), 1);
    }
    let messages = json!([{"role": "user", "content": "hi"}]);
    let chat = json!({"model": "agent/always", "messages": messages});
    app.post("/v1/chat/completions", chat).await.expect(200);
    assert_eq!(peer.last().json["stream_options"]["include_usage"], true);

    let mut never = peer.record();
    never["name"] = "never".into();
    never["extra_body"] = json!({"stream": false});
    let problem = app.post("/agents", never).await;
    assert!(
        problem
            .problem(422, "invalid_request")
            .contains("other than true")
    );
}

#[tokio::test]
async fn whatever_comes_beside_the_text_is_returned_or_named() {
    let peer = Peer::with(Kind::Openai, |seen| {
        let reply = seen.json["messages"][0]["content"].as_str()?;
        Some(json_reply(serde_json::from_str(reply).unwrap()))
    })
    .await;
    let (app, _model) = serving("", peer.record()).await;
    let image = json!({"type": "image_url", "image_url": {"url": "data:image/png;base64,AA=="}});
    let url_safe = json!({"image_url": {"url": "data:image/png;base64,ab-_cw"}});
    let call = json!({"id": "1", "function": {"name": "f"}});
    for (answer, reason, field, expected) in [
        (
            json!({"images": [url_safe]}),
            "stop",
            "files",
            json!([{"media_type": "image/png", "data": "ab+/cw=="}]),
        ),
        (json!({"content": "a"}), "length", "truncated", json!(true)),
        (json!({"content": "a"}), "stop", "truncated", json!(null)),
        (
            json!({"images": [image]}),
            "stop",
            "files",
            json!([{"media_type": "image/png", "data": "AA=="}]),
        ),
        (
            json!({"content": "a", "tool_calls": [call]}),
            "tool_calls",
            "warnings",
            json!(["left out its tool calls, since the router runs no tools"]),
        ),
        (
            json!({"content": [{"text": "a"}, {"type": "video"}]}),
            "stop",
            "warnings",
            json!(["left out a part of the kind \"video\""]),
        ),
        (
            json!({"content": null}),
            "stop",
            "warnings",
            json!(["the agent finished without sending an answer"]),
        ),
        (json!({"content": ""}), "stop", "warnings", json!(null)),
    ] {
        let request = json!({"input": completion(answer, reason)});
        assert_eq!(
            app.route(request.clone()).await["results"][0][field],
            expected,
            "{request}"
        );
        assert_eq!(
            streamed(&app, request).await.2["results"][0][field],
            expected
        );
    }
    for (reason, cause) in [
        ("length", "token limit"),
        ("stop", "reasoning, but no answer"),
    ] {
        let reply = completion(json!({"content": "", "reasoning_content": "Hmm"}), reason);
        let error = failure(&app, json!({"input": reply})).await;
        assert!(message(&error).contains(cause), "{error}");
    }
}

#[tokio::test]
async fn citations_and_images_in_any_shape_leave_the_text_whole() {
    let text = || json!({"content": "Rain."});
    let with = |field: &str, value| completion(super::scripted::with(text(), field, value), "stop");
    let mut cited = completion(text(), "stop");
    cited["citations"] = json!(["https://a.test"]);
    for (reply, warnings) in [
        (cited, json!(["left out its citations"])),
        (with("annotations", json!({})), Value::Null),
        (
            with("annotations", json!({"a": 1})),
            json!(["left out its citations"]),
        ),
        (
            with("images", json!(["aGk="])),
            json!(["left out images in an unknown format"]),
        ),
    ] {
        let peer = Peer::with(Kind::Openai, move |_| Some(json_reply(reply.clone()))).await;
        let (app, _model) = serving("", peer.record()).await;
        let routed = app.route(json!({"input": "hi"})).await;
        assert_eq!(routed["output"], "Rain.");
        assert_eq!(routed["results"][0]["warnings"], warnings);
    }
}
