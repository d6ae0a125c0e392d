//! Tests of data and files, in a message and in its answer.

use serde_json::{Value, json};

use super::{call, send, summary};
use crate::support::rpc::{message, register_varied};
use crate::support::{Mock, Seen, TestApp, json_reply, routing};

async fn send_parts(app: &TestApp, agent: &str, mut parts: Vec<Value>) -> Value {
    parts.insert(0, json!({"text": format!("{agent}=0.9")}));
    send(app, "", json!({"parts": parts})).await
}

fn image() -> Value {
    json!({"raw": "UE5H", "mediaType": "image/png"})
}

fn linked_report() -> Value {
    json!({"url": "https://example.com/r.pdf", "mediaType": "application/pdf"})
}

#[tokio::test]
async fn an_answer_keeps_its_data_and_files_in_each_version() {
    let (app, _model, _agents) = routing("[routing]\nactivation_threshold = 0.5", &["a"]).await;
    let _varied = register_varied(&app).await;
    let counted = send(&app, "counter=0.9", json!({})).await;
    assert_eq!(
        counted["artifacts"][0]["parts"],
        json!([{"data": {"count": 3}}])
    );
    let both = call(
        &app,
        "message/send",
        message("a=0.9 painter=0.9", json!({})),
    )
    .await;
    let parts = &both["artifacts"][0]["parts"];
    assert!(
        parts[0]["text"]
            .as_str()
            .unwrap()
            .starts_with("### a\n\na answers")
    );
    assert_eq!(
        parts[1],
        json!({"file": {"bytes": "UE5H", "mimeType": "image/png"}, "kind": "file"})
    );
}

#[tokio::test]
async fn an_object_alone_is_the_input_even_for_an_agent_that_takes_no_parts() {
    let (app, _model, agents) = routing("", &["other"]).await;
    app.register(
        json!({"name": "t", "url": format!("{}/t", agents.url), "body": {"q": "{{input.q}}"}}),
    )
    .await;
    let task = send(&app, "", json!({"parts": [{"data": {"q": "t=0.9"}}]})).await;
    assert_eq!(summary(&task), ("COMPLETED", "t answers"));
    assert_eq!(agents.last().json, json!({"q": "t=0.9"}));
}

#[tokio::test]
async fn each_protocol_gets_the_parts_in_its_own_form() {
    let (app, _model, _agents) = routing("", &["other"]).await;
    let server = Mock::start(async |seen: Seen| match &*seen.path {
        "/run_sse" => json_reply(json!([{"content": {"parts": [{"text": "seen"}]}}])),
        _ => json_reply(json!({"id": "s", "choices": [{"message": {"content": "seen"}}]})),
    })
    .await;
    app.register(json!([
        {"name": "chat", "url": server.url, "protocol": "openai", "model": "m"},
        {"name": "app", "url": server.url, "protocol": "adk", "app": "a"},
        {"name": "hook", "url": server.url, "body": {"name": "{{parts.0.file.url}}"}},
    ]))
    .await;
    let data = json!({"data": {"n": 1}});
    let pdf = json!({"raw": "UERG", "mediaType": "application/pdf", "filename": "r.pdf"});
    assert_eq!(
        summary(&send_parts(&app, "chat", vec![data.clone(), image(), pdf]).await),
        ("COMPLETED", "seen")
    );
    assert_eq!(
        server.last().json["messages"][0]["content"],
        json!([
            {"type": "text", "text": "chat=0.9"},
            {"type": "text", "text": r#"{"n":1}"#},
            {"type": "image_url", "image_url": {"url": "data:image/png;base64,UE5H"}},
            {"type": "file", "file": {"filename": "r.pdf", "file_data": "data:application/pdf;base64,UERG"}},
        ])
    );
    send_parts(&app, "app", vec![data, image(), linked_report()]).await;
    assert_eq!(
        server.last().json["newMessage"]["parts"],
        json!([
            {"text": "app=0.9"},
            {"text": r#"{"n":1}"#},
            {"inlineData": {"mimeType": "image/png", "data": "UE5H"}},
            {"fileData": {"mimeType": "application/pdf", "fileUri": "https://example.com/r.pdf"}},
        ])
    );
    send_parts(&app, "hook", vec![linked_report()]).await;
    assert_eq!(
        server.last().json,
        json!({"name": "https://example.com/r.pdf"})
    );
}

#[tokio::test]
async fn a_part_that_the_agent_cannot_take_is_refused_before_any_call() {
    let (app, _model, agents) = routing("", &["other"]).await;
    app.register(json!([
        {"name": "hook", "url": agents.url, "body": {"q": "{{input}}"}},
        {"name": "lookup", "url": format!("{}/?q={{{{input}}}}", agents.url), "method": "GET"},
        {"name": "chat", "url": agents.url, "protocol": "openai", "model": "m"},
    ]))
    .await;
    for (agent, part, cause) in [
        (
            "hook",
            image(),
            "a file, which hook cannot take: it needs a body that uses {{parts}}",
        ),
        (
            "lookup",
            json!({"data": [1]}),
            "data, which lookup cannot take",
        ),
        ("chat", linked_report(), "send the file's content"),
    ] {
        let task = send_parts(&app, agent, vec![part]).await;
        assert!(
            matches!(summary(&task), ("REJECTED", text) if text.contains(cause)),
            "{task}"
        );
    }
    assert!(agents.seen().is_empty());
}
