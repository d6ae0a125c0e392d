//! Tests of the `mcp` protocol.

use std::collections::HashSet;

use axum::response::IntoResponse;
use futures_util::future::join_all;
use serde_json::json;

use super::peers::{Kind, Peer, error, events, result, status, tool};
use super::{failure, message, serving};
use crate::support::{Model, Seen, TestApp, eventually, json_reply};

fn is_call(seen: &Seen) -> bool {
    seen.json["method"] == "tools/call"
}

#[tokio::test]
async fn the_tool_list_names_and_describes_the_agent_and_a_call_is_one_request() {
    let peer = Peer::start(Kind::Mcp).await;
    let (app, _model) = serving(
        "",
        json!({"protocol": "mcp", "url": peer.url, "tool": "echo"}),
    )
    .await;
    assert_eq!(app.get("/agents/echo").await.json["description"], "Repeats");
    let before = peer.seen().len();
    assert_eq!(app.route(json!({"input": "hi"})).await["output"], "got: hi");
    assert_eq!(peer.seen().len(), before + 1);

    for (tool, advice) in [
        ("ecko", "its tools are [other, echo]"),
        ("other", "give a body"),
    ] {
        let reply = app
            .post(
                "/agents",
                json!({"protocol": "mcp", "url": peer.url, "tool": tool}),
            )
            .await;
        assert!(
            reply.problem(422, "invalid_request").contains(advice),
            "{}",
            reply.text
        );
    }
}

#[tokio::test]
async fn a_current_server_that_refuses_the_probe_is_not_mistaken_for_an_older_one() {
    let peer = Peer::with(Kind::Mcp, |seen| {
        Some(status(400, error(seen, -32021, "needs sampling")))
    })
    .await;
    let app = TestApp::start(&Model::start().await.config()).await;
    let reply = app.post("/agents", peer.record()).await;
    assert!(
        reply
            .problem(422, "invalid_request")
            .contains("needs sampling")
    );
    assert!(peer.calls("initialize").is_empty());
}

#[tokio::test]
async fn an_older_server_that_answers_the_probe_with_something_else_gets_the_handshake() {
    for (answer, streams) in [
        (json!({}), false),
        (json!({}), true),
        (json!({"ok": 1}), false),
    ] {
        let peer = Peer::with(Kind::McpOlder, move |seen| {
            let reply = result(seen, answer.clone());
            let respond = || {
                if streams {
                    events(&[reply])
                } else {
                    json_reply(reply)
                }
            };
            (seen.json["method"] == "server/discover").then(respond)
        })
        .await;
        let (app, _model) = serving("", peer.record()).await;
        assert_eq!(app.route(json!({"input": "hi"})).await["output"], "got: hi");
    }
}

#[tokio::test]
async fn concurrent_calls_never_share_a_session_and_leave_none_behind() {
    let peer = Peer::start(Kind::McpOlder).await;
    let (app, _model) = serving("", peer.record()).await;
    let replies = join_all((0..8).map(|n| app.route(json!({"input": format!("n{n}")})))).await;
    for (n, reply) in replies.iter().enumerate() {
        assert_eq!(reply["output"], format!("got: n{n}"));
    }
    let calls = peer.calls("tools/call");
    let sessions: HashSet<_> = calls
        .iter()
        .map(|seen| seen.header("mcp-session-id"))
        .collect();
    assert_eq!(sessions.len(), 8);
    assert_eq!(calls[0].header("mcp-protocol-version"), Some("2025-06-18"));
    eventually(async || peer.calls("DELETE").len() == peer.calls("initialize").len()).await;
}

#[tokio::test]
async fn a_body_makes_the_arguments_and_a_pointer_picks_the_output() {
    let peer = Peer::with(Kind::Mcp, |seen| {
        let data =
            json!({"content": [], "structuredContent": {"echo": seen.json["params"]["arguments"]}});
        is_call(seen).then(|| json_reply(result(seen, data)))
    })
    .await;
    let mut record = peer.record();
    record["body"] = json!({"n": "{{input.n}}", "by": "{{context.user}}"});
    record["output_pointer"] = "/echo".into();
    let (app, _model) = serving("", record).await;
    let reply = app
        .route(json!({"input": {"n": 2}, "context": {"user": "ann"}}))
        .await;
    assert_eq!(reply["output"], json!({"n": 2, "by": "ann"}));
    assert_eq!(
        failure(&app, json!({"input": {"n": 2}})).await["code"],
        "template_failed"
    );
}

#[tokio::test]
async fn an_argument_that_the_schema_marks_goes_in_a_header_too() {
    let peer = Peer::with(Kind::Mcp, |seen| {
        let tools =
            json!({"tools": [tool("echo", json!({"type": "string", "x-mcp-header": "Text"}))]});
        (seen.json["method"] == "tools/list").then(|| json_reply(result(seen, tools)))
    })
    .await;
    let (app, _model) = serving("", peer.record()).await;
    app.route(json!({"input": "é"})).await;
    assert_eq!(
        peer.last().header("mcp-param-text"),
        Some("=?base64?w6k=?=")
    );
}

#[tokio::test]
async fn unexpected_replies_end_a_call_at_once_with_their_cause() {
    for kind in [Kind::Mcp, Kind::McpOlder] {
        let peer = Peer::with(kind, |seen| {
            Some(match seen.json["params"]["arguments"]["text"].as_str()? {
                "null id" => json_reply(json!({"jsonrpc": "2.0", "id": null, "error": {"code": -32602, "message": "Unknown tool"}})),
                "other id" => json_reply(json!({"jsonrpc": "2.0", "id": 99, "result": {"content": []}})),
                "accepted" => axum::http::StatusCode::ACCEPTED.into_response(),
                "moved" => ([("location", "/elsewhere")], status(307, json!({}))).into_response(),
                _ => status(421, json!("Invalid Host header")),
            })
        })
        .await;
        let (app, _model) = serving("", peer.record()).await;
        for (input, cause) in [
            ("null id", "reported error -32602: Unknown tool"),
            ("other id", "not an MCP response"),
            ("accepted", "ended before"),
            ("moved", "redirects are not followed"),
            ("host", "421 Misdirected Request: \"Invalid Host header\""),
        ] {
            let error = failure(&app, json!({"input": input})).await;
            assert!(message(&error).contains(cause), "{kind:?}: {error}");
        }
        assert!(peer.calls("/elsewhere").is_empty());
    }
}

#[tokio::test]
async fn a_reply_that_an_older_server_pauses_is_resumed() {
    let peer = Peer::with(Kind::McpOlder, |seen| {
        if is_call(seen) {
            let paused = format!("id: {}\nretry: 1\ndata:\n\n", seen.json["id"]);
            return Some(([("content-type", "text/event-stream")], paused).into_response());
        }
        let id: u64 = seen.header("last-event-id")?.parse().unwrap();
        let content = json!([{"type": "text", "text": "at last"}]);
        Some(events(&[
            json!({"jsonrpc": "2.0", "id": id, "result": {"content": content}}),
        ]))
    })
    .await;
    let (app, _model) = serving("", peer.record()).await;
    assert_eq!(app.route(json!({"input": "hi"})).await["output"], "at last");
}

/// Starts a tool that asks for a city, and reports an expired question if the answer is "Atlantis"
/// or the request was "forgetful".
async fn asking_tool() -> Peer {
    Peer::with(Kind::Mcp, |seen| {
        let schema = json!({"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]});
        let form = json!({"method": "elicitation/create", "params": {"message": "Which city?", "requestedSchema": schema}});
        let question = json!({"resultType": "input_required", "inputRequests": {"k": form}, "requestState": "opaque"});
        let has_forgotten = seen.text.contains("forgetful") && seen.text.contains("opaque");
        if seen.text.contains("Atlantis") || has_forgotten {
            return Some(status(400, error(seen, -32602, "Invalid or expired requestState")));
        }
        (is_call(seen) && !seen.text.contains("opaque")).then(|| json_reply(result(seen, question)))
    })
    .await
}

#[tokio::test]
async fn an_answer_repeats_the_call_with_its_state_and_no_context_is_stored() {
    let peer = asking_tool().await;
    let mut record = peer.record();
    record["body"] = json!({"text": "{{input}}", "token": "{{context.token}}"});
    let (app, _model) = serving("", record).await;
    let say = |input: &str| {
        app.route(
            json!({"input": input, "conversation_id": "c", "context": {"token": "hush-hush"}}),
        )
    };
    for input in ["weather", "Atlantis"] {
        let asked = say(input).await;
        assert_eq!(
            json!([asked["status"], asked["output"]]),
            json!(["input_required", "Which city?"])
        );
    }
    for file in std::fs::read_dir(app.dir()).unwrap() {
        let bytes = std::fs::read(file.unwrap().path()).unwrap();
        assert!(!String::from_utf8_lossy(&bytes).contains("hush-hush"));
    }
    assert_eq!(say("Oslo").await["output"], "got: weather");
    let params = &peer.last().json["params"];
    assert_eq!(params["requestState"], "opaque");
    assert_eq!(
        params["inputResponses"],
        json!({"k": {"action": "accept", "content": {"city": "Oslo"}}})
    );
}

#[tokio::test]
async fn every_repeat_of_a_call_has_an_id_of_its_own() {
    let peer = asking_tool().await;
    let (app, _model) = serving("", peer.record()).await;
    let say = |input| app.route(json!({"input": input, "conversation_id": "c"}));
    for input in ["weather", "Atlantis"] {
        assert_eq!(say(input).await["status"], "input_required");
    }
    assert_eq!(say("Oslo").await["output"], "got: weather");
    let calls = peer.calls("tools/call");
    let ids: HashSet<_> = calls.iter().map(|it| it.json["id"].to_string()).collect();
    assert_eq!((calls.len(), ids.len()), (4, 4));
}

#[tokio::test]
async fn the_word_cancel_cancels_a_form_instead_of_filling_it_in() {
    let peer = asking_tool().await;
    let (app, _model) = serving("", peer.record()).await;
    let say = |input| app.route(json!({"input": input, "conversation_id": "c"}));
    for word in ["cancel", " Cancel! "] {
        assert_eq!(say("weather").await["status"], "input_required");
        assert_eq!(say(word).await["status"], "ok");
        let responses = &peer.last().json["params"]["inputResponses"];
        assert_eq!(*responses, json!({"k": {"action": "cancel"}}));
    }
}

#[tokio::test]
async fn a_cancelled_call_is_not_started_again_if_the_server_has_forgotten_it() {
    let peer = asking_tool().await;
    let (app, _model) = serving("", peer.record()).await;
    let say = |input| json!({"input": input, "conversation_id": "c"});
    app.route(say("forgetful")).await;
    let error = failure(&app, say("cancel")).await;
    assert!(message(&error).contains("expired"), "{error}");
    assert_eq!(peer.calls("tools/call").len(), 2);
}

#[tokio::test]
async fn after_a_change_of_topic_a_request_is_not_mistaken_for_an_answer() {
    let peer = asking_tool().await;
    let other = Peer::start(Kind::Openai).await;
    let (app, _model) = serving("", [peer.record(), other.record()]).await;
    let side = ("Openai", "a joke");
    for (agent, input) in [("Mcp", "weather"), side, side, side, ("Mcp", "tides")] {
        app.route(json!({"input": input, "agent": agent, "conversation_id": "c"}))
            .await;
    }
    let params = &peer.last().json["params"];
    assert_eq!(
        json!([params["arguments"], params["requestState"]]),
        json!([{"text": "tides"}, null])
    );
}
