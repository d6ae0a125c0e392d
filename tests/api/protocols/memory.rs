//! Tests of what a reply counts towards the memory budget and the reply size limit.

use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use super::peers::{Kind, Peer};
use super::{failure, message, serving, streamed};
use crate::support::{Mock, Seen};

const BUDGET: &str = "[limits]\nmax_buffered_bytes = 1000000\n";
const EVENTS: usize = 5000;

/// Answers the input `long` with [`EVENTS`] events of over 400 bytes, each of which carries `token`.
fn long_stream(kind: Kind, token: &str, seen: &Seen) -> Option<Response> {
    if !seen.text.contains(r#""long""#) {
        return None;
    }
    let result = |result| json!({"jsonrpc": "2.0", "id": seen.json["id"], "result": result});
    let parts = |text: &str| json!([{"text": text}]);
    let whole = token.repeat(EVENTS);
    let (mut event, last) = match kind {
        Kind::Openai => (
            json!({"choices": [{"delta": {"content": token}}]}),
            json!({"choices": [{"delta": {}, "finish_reason": "stop"}]}),
        ),
        Kind::Adk => (
            json!({"author": "a", "partial": true, "content": {"parts": parts(token)}}),
            json!({"author": "a", "content": {"parts": parts(&whole)}}),
        ),
        Kind::A2a => (
            result(json!({"artifactUpdate": {
                "taskId": "t1", "append": true,
                "artifact": {"artifactId": "a", "parts": parts(token)},
            }})),
            result(json!({"statusUpdate": {
                "taskId": "t1", "status": {"state": "TASK_STATE_COMPLETED"},
            }})),
        ),
        _ => (
            json!({"jsonrpc": "2.0", "method": "notifications/progress", "params": {
                "progressToken": 0, "progress": 1, "message": token,
            }}),
            result(json!({"content": [{"type": "text", "text": whole}]})),
        ),
    };
    event["padding"] = "p".repeat(400).into();
    let body = format!("data: {event}\n\n").repeat(EVENTS) + &format!("data: {last}\n\n");
    Some(([("content-type", "text/event-stream")], body).into_response())
}

fn request(peer: &Peer) -> Value {
    json!({"input": "long", "agent": peer.name()})
}

#[tokio::test]
async fn a_stream_counts_for_its_text_and_not_for_the_events_that_carried_it() {
    for kind in [Kind::Openai, Kind::Adk, Kind::A2a, Kind::Mcp] {
        let peer = Peer::with(kind, move |seen| long_stream(kind, "word", seen)).await;
        let config = format!("{BUDGET}max_reply_bytes = 100000\n");
        let (app, _model) = serving(&config, peer.record()).await;
        let text = "word".repeat(EVENTS);
        assert!(
            app.route(request(&peer)).await["output"] == text,
            "{kind:?}"
        );
        let (deltas, last, body) = streamed(&app, request(&peer)).await;
        assert_eq!(last, "done", "{body}");
        assert!(deltas.concat() == text, "{kind:?}");
    }
}

#[tokio::test]
async fn the_text_of_a_stream_is_held_to_the_budget_and_to_the_size_limit() {
    for kind in [Kind::Openai, Kind::Adk, Kind::A2a, Kind::Mcp] {
        let peer = Peer::with(kind, move |seen| long_stream(kind, &"x".repeat(300), seen)).await;
        for (limit, code) in [
            ("max_buffered_bytes", "overloaded"),
            ("max_reply_bytes", "reply_too_large"),
        ] {
            let config = format!("[limits]\n{limit} = 1000000\n");
            let (app, _model) = serving(&config, peer.record()).await;
            let error = failure(&app, request(&peer)).await;
            assert_eq!(error["code"], code, "{kind:?}: {error}");
        }
    }
}

#[tokio::test]
async fn a_text_reply_counts_at_its_size_as_json() {
    let agent = Mock::start(async |seen: Seen| {
        let character = seen.json["input"].as_str().unwrap();
        format!("text {}", character.repeat(300_000))
    })
    .await;
    let config = format!("{BUDGET}[breaker]\nfailures = 1\n");
    let (app, _model) = serving(&config, agent.named(&["a"])).await;
    let error = failure(&app, json!({"input": "\u{1b}"})).await;
    assert_eq!(error["code"], "overloaded", "{error}");
    assert!(message(&error).contains("limits.max_buffered_bytes"));
    app.route(json!({"input": "x"})).await;
}

#[tokio::test]
async fn a_message_is_charged_at_its_parsed_size_and_may_have_a_million_values() {
    for (values, config, code) in [
        (100_000, BUDGET, "overloaded"),
        (1_000_001, "", "reply_too_large"),
    ] {
        for kind in [Kind::Openai, Kind::Adk, Kind::A2a, Kind::Mcp] {
            let peer = Peer::with(kind, move |seen| {
                let body = || {
                    json!({"numbers": vec![0; values]})
                        .to_string()
                        .into_response()
                };
                seen.text.contains(r#""long""#).then(body)
            })
            .await;
            let (app, _model) = serving(config, peer.record()).await;
            let error = failure(&app, request(&peer)).await;
            assert_eq!(error["code"], code, "{kind:?}: {error}");
        }
    }
}
