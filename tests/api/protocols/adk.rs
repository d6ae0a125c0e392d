//! Tests of the `adk` protocol.

use serde_json::json;

use super::peers::{Kind, Peer, status};
use super::{failure, serving};
use crate::support::{Seen, eventually};

#[tokio::test]
async fn a_call_outside_a_conversation_leaves_no_session_behind() {
    let peer = Peer::start(Kind::Adk).await;
    let (app, _model) = serving("", peer.record()).await;
    app.route(json!({"input": "hi"})).await;
    let deleted = peer.called("DELETE").await.path;
    let [made, run, _] = &peer.seen()[..] else {
        panic!("{:?}", peer.seen())
    };
    let user = run.json["userId"].as_str().unwrap();
    assert_eq!(made.path, format!("/apps/app/users/{user}/sessions"));
    assert_eq!(made.json["sessionId"], run.json["sessionId"]);
    assert_eq!(
        deleted,
        format!("{}/{}", made.path, run.json["sessionId"].as_str().unwrap())
    );

    // The session is also deleted when a conversation's first turn fails, because nothing would
    // remember it.
    failure(&app, json!({"input": "fail", "conversation_id": "c"})).await;
    eventually(async || peer.calls("DELETE").len() == 2).await;
}

#[tokio::test]
async fn two_calls_outside_a_conversation_never_share_a_user() {
    let peer = Peer::start(Kind::Adk).await;
    let (app, _model) = serving("", peer.record()).await;
    for _ in 0..2 {
        app.route(json!({"input": "hi", "context": {"user": "ann"}}))
            .await;
    }
    let runs = peer.calls("/run_sse");
    assert_ne!(runs[0].json["userId"], runs[1].json["userId"]);
}

#[tokio::test]
async fn each_conversation_keeps_its_own_session_and_user_over_a_restart() {
    let peer = Peer::start(Kind::Adk).await;
    let (app, _model) = serving("", peer.record()).await;
    app.route(json!({"input": "one", "conversation_id": "c"}))
        .await;
    app.route(json!({"input": "other", "conversation_id": "d"}))
        .await;
    let app = app.restart().await;
    let reply = app
        .route(json!({"input": "two", "conversation_id": "c"}))
        .await;
    assert_eq!(reply["output"], "got: two");
    let runs = peer.calls("/run_sse");
    for id in ["sessionId", "userId"] {
        assert_eq!(runs[0].json[id], runs[2].json[id]);
        assert_ne!(runs[0].json[id], runs[1].json[id]);
    }
    assert_eq!(peer.seen().len(), 5);
}

#[tokio::test]
async fn a_lost_session_is_recreated_and_sent_the_history() {
    let peer = Peer::with(Kind::Adk, |seen| match seen.number {
        0 => Some(status(409, json!({"detail": "Session already exists"}))),
        2 => Some(status(404, json!({"detail": "Session not found"}))),
        _ => None,
    })
    .await;
    let (app, _model) = serving("", peer.record()).await;
    app.route(json!({"input": "one", "conversation_id": "c"}))
        .await;
    assert_eq!(
        app.route(json!({"input": "two", "conversation_id": "c"}))
            .await["output"],
        "got: Earlier in this conversation:\nuser: one\nAdk: got: one\n\nRequest:\ntwo"
    );
}

#[tokio::test]
async fn a_run_that_reports_a_lost_session_in_its_stream_is_repeated_and_no_other_is() {
    for (reason, runs) in [("Session not found: s1", 3), ("out of order", 2)] {
        let peer = Peer::with(Kind::Adk, move |seen| match seen.number {
            2 => Some(super::peers::events(&[json!({"error": reason})])),
            _ if seen.method == "GET" => Some(status(404, json!({}))),
            _ => None,
        })
        .await;
        let (app, _model) = serving("", peer.record()).await;
        let turn = json!({"input": "hi", "conversation_id": "c"});
        app.route(turn.clone()).await;
        app.post("/route", turn).await;
        assert_eq!(peer.calls("/run_sse").len(), runs, "{reason}");
    }
}

#[tokio::test]
async fn deleting_a_conversation_deletes_its_session_and_no_other() {
    let peer = Peer::start(Kind::Adk).await;
    let (app, _model) = serving("", peer.record()).await;
    for id in ["c", "d"] {
        app.route(json!({"input": "hi", "conversation_id": id}))
            .await;
    }
    app.delete("/conversations/c").await.expect(204);
    let run = &peer.calls("/run_sse")[0].json;
    let [user, session] = ["userId", "sessionId"].map(|id| run[id].as_str().unwrap());
    let deleted = Vec::from_iter(peer.calls("DELETE").into_iter().map(|it| it.path));
    assert_eq!(
        deleted,
        [format!("/apps/app/users/{user}/sessions/{session}")]
    );
}

#[tokio::test]
async fn a_conversation_is_deleted_even_if_the_agent_keeps_its_session() {
    let refuse = |seen: &Seen| (seen.method == "DELETE").then(|| status(500, json!({})));
    let peer = Peer::with(Kind::Adk, refuse).await;
    let (app, _model) = serving("", peer.record()).await;
    app.route(json!({"input": "hi", "conversation_id": "c"}))
        .await;
    app.delete("/conversations/c").await.expect(204);
    app.get("/conversations/c").await.expect(404);
    app.log_with("session could not be deleted").await;
}
