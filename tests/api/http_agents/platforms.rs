//! Tests of the n8n and Dify examples in `docs/how-to/http-agents.md`, against stand-ins. These
//! follow n8n's `ChatTrigger.node.ts` and its `sendChunk` calls, and Dify's chat messages API.

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use super::{SSE, Setup, assert_fails, chunked, framed, ok};
use crate::support::{Mock, Seen, json_reply};

const N8N_TYPE: &str = "application/json; charset=utf-8";
const DIFY_CONVERSATION: &str = "0b5a7c52-3d0e-4f6b-9a41-6f2f1f6f3c11";

/// A workflow with a Chat Trigger in streaming mode, and an AI Agent with memory.
fn n8n(seen: &Seen) -> Response {
    assert_eq!(
        (&*seen.path, &seen.json["action"]),
        ("/webhook/ID/chat", &json!("sendMessage"))
    );
    let record = |kind: &str, content: Option<&str>| {
        let metadata =
            json!({"nodeId": "n1", "nodeName": "AI Agent", "itemIndex": 0, "runIndex": 0});
        let mut record = json!({"type": kind, "content": content, "metadata": metadata});
        record
            .as_object_mut()
            .unwrap()
            .retain(|_, value| !value.is_null());
        record
    };
    let start = [record("begin", None), record("item", Some("You said: "))];
    let records = match (
        seen.json["sessionId"].as_str(),
        seen.json["chatInput"].as_str().unwrap(),
    ) {
        (None, _) => vec![record("error", Some("Expected to find the session ID"))],
        (_, "fail") => [
            &start[..],
            &[record("error", Some("The model is overloaded"))],
        ]
        .concat(),
        (_, "fail mutely") => [&start[..], &[record("error", None)]].concat(),
        (_, text) => [start, [record("item", Some(text)), record("end", None)]].concat(),
    };
    chunked(N8N_TYPE, framed(N8N_TYPE, &records).as_bytes(), 64)
}

#[tokio::test]
async fn an_n8n_chat_workflow_answers_and_its_failures_are_errors() {
    let fields = json!({
        "url": "/webhook/ID/chat",
        "body": {"action": "sendMessage", "sessionId": "{{conversation_id}}", "chatInput": "{{input}}"},
        "output_pointer": "/content",
    });
    let setup = Setup::new("", Mock::start(async |seen| n8n(&seen)).await, fields).await;
    assert_eq!(setup.say("c", "hi").await, ok("You said: hi"));
    let streamed = setup
        .streamed(json!({"input": "again", "conversation_id": "c"}))
        .await;
    assert_eq!(streamed, ("You said: again".into(), ok("You said: again")));
    assert_eq!(setup.agent.last().json["sessionId"], "c");

    assert_fails(
        &setup.say("c", "fail").await,
        "agent_error",
        "The model is overloaded",
    );
    assert_fails(
        &setup.say("c", "fail mutely").await,
        "agent_error",
        "AI Agent",
    );
    assert_fails(
        &setup.result("no session".into()).await,
        "agent_error",
        "the session ID",
    );
}

/// A chat app, which issues its own conversation id and refuses any other.
fn dify(seen: &Seen) -> Response {
    let request = &seen.json;
    assert_eq!(
        (&*seen.path, seen.header("authorization")),
        ("/v1/chat-messages", Some("Bearer app-KEY"))
    );
    assert!(request["inputs"].is_object() && request["user"].is_string());
    assert_eq!(request["response_mode"], "streaming");
    let greeting = match request["conversation_id"].as_str() {
        None => "Hello: ",
        Some(DIFY_CONVERSATION) => "Again: ",
        Some(_) => {
            let refusal =
                json!({"code": "not_found", "message": "Conversation Not Exists.", "status": 404});
            return (StatusCode::NOT_FOUND, json_reply(refusal)).into_response();
        }
    };
    let end = json!({"event": "message_end", "metadata": {"usage": {"total_tokens": 9}}});
    let rest = match request["query"].as_str().unwrap() {
        "fail" => vec![
            json!({"event": "error", "status": 400, "code": "provider_quota_exceeded", "message": "No quota"}),
        ],
        "fail a node" => vec![
            json!({"event": "workflow_finished", "data": {"status": "failed", "error": "No quota"}}),
        ],
        "rude" => vec![
            json!({"event": "message_replace", "answer": "I cannot say that."}),
            end,
        ],
        "draw" => vec![
            json!({"event": "message_file", "type": "image", "belongs_to": "assistant", "url": "/files/cat.png"}),
            end,
        ],
        text => vec![json!({"event": "agent_message", "answer": text}), end],
    };
    let start = vec![
        json!({"event": "node_finished", "data": {"status": "succeeded", "error": null}}),
        json!({"event": "agent_thought", "thought": "The user greets me."}),
        json!({"event": "message", "answer": greeting}),
    ];
    let mut records: Vec<Value> = [start, rest].concat();
    for record in &mut records {
        record["conversation_id"] = DIFY_CONVERSATION.into();
    }
    let body = format!("event: ping\n\n{}", framed(SSE, &records));
    chunked("text/event-stream; charset=utf-8", body.as_bytes(), 64)
}

async fn dify_setup() -> Setup {
    let fields = json!({
        "url": "/v1/chat-messages", "headers": {"Authorization": "Bearer app-KEY"},
        "body": {
            "query": "{{input}}", "inputs": {}, "user": "decision-router",
            "response_mode": "streaming", "conversation_id": "{{state}}",
        },
        "output_pointer": "/answer", "state_pointer": "/conversation_id",
    });
    Setup::new("", Mock::start(async |seen| dify(&seen)).await, fields).await
}

#[tokio::test]
async fn a_dify_chat_app_keeps_its_conversation_across_a_failure() {
    let setup = dify_setup().await;
    assert_eq!(setup.result("hi".into()).await, ok("Hello: hi"));
    assert_eq!(setup.say("c", "hi").await, ok("Hello: hi"));
    for input in ["fail", "fail a node"] {
        assert_fails(
            &setup.say("c", input).await,
            "agent_error",
            "reported an error: No quota",
        );
    }
    let streamed = setup
        .streamed(json!({"input": "more", "conversation_id": "c"}))
        .await;
    assert_eq!(streamed, ("Again: more".into(), ok("Again: more")));
    assert_eq!(setup.say("other", "hi").await, ok("Hello: hi"));
}

#[tokio::test]
async fn a_file_from_dify_is_returned_and_text_that_it_withdraws_is_not() {
    let setup = dify_setup().await;
    assert_eq!(
        setup.result("draw".into()).await["files"],
        json!([{"url": "/files/cat.png"}])
    );
    assert_eq!(setup.say("c", "rude").await, ok("I cannot say that."));
    let (_, result) = setup.streamed(json!({"input": "rude"})).await;
    assert_fails(&result, "bad_reply", "changed text that had been streamed");
}
