//! Tests of agents whose card or tool list cannot be fetched at registration.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::json;

use super::peers::{Kind, Peer, status};
use super::{failure, message, serving};
use crate::support::{Mock, Model, Seen, TestApp, eventually};

#[tokio::test]
async fn an_agent_that_cannot_describe_itself_gets_a_422_that_says_what_was_tried() {
    let app = TestApp::start(&Model::start().await.config()).await;
    for (kind, tried) in [
        (Kind::A2a, "/.well-known/agent.json: answered 404"),
        (Kind::Mcp, "/: answered 404"),
    ] {
        let peer = Peer::with(kind, |_| Some(status(404, json!({})))).await;
        let mut record = peer.record();
        record["url"] = format!("{}/?key=hush", peer.url).into();
        let reply = app.post("/agents", record).await;
        let detail = reply.problem(422, "invalid_request");
        assert!(detail.contains(&format!("{}{tried}", peer.url)), "{detail}");
        assert!(!detail.contains("hush"));
    }
    assert_eq!(app.get("/agents").await.json["agents"], json!([]));
}

#[tokio::test]
async fn an_agent_that_needs_a_users_token_is_discovered_on_the_first_call() {
    for kind in [Kind::A2a, Kind::Mcp] {
        let peer = Peer::with(kind, |seen| {
            seen.header("x-token")
                .is_none()
                .then(|| status(401, json!({})))
        })
        .await;
        let mut record = peer.record();
        record["headers"] = json!({"x-token": "{{context.token}}"});
        let (app, _model) = serving("", record).await;
        let reply = app
            .route(json!({"input": "hi", "context": {"token": "t"}}))
            .await;
        assert_eq!(reply["output"], "got: hi");
    }
}

#[tokio::test]
async fn a_config_file_agent_may_start_after_the_router() {
    for (kind, fields, description) in [
        (Kind::A2a, "protocol = 'a2a'", "Invoices\nRefunds"),
        (Kind::McpOlder, "protocol = 'mcp'\ntool = 'echo'", "Repeats"),
    ] {
        let is_up = Arc::new(AtomicBool::new(false));
        let flag = Arc::clone(&is_up);
        let peer = Peer::with(kind, move |_| {
            (!flag.load(Ordering::SeqCst)).then(|| status(503, json!({})))
        })
        .await;
        let model = Model::start().await;
        let config = format!(
            "{}[[agents]]\nname = 'late'\nurl = '{}'\n{fields}",
            model.config(),
            peer.url
        );
        let app = TestApp::start(&config).await;
        let error = failure(&app, json!({"input": "hi"})).await;
        assert!(message(&error).contains("tried"), "{error}");

        is_up.store(true, Ordering::SeqCst);
        assert_eq!(app.route(json!({"input": "hi"})).await["output"], "got: hi");
        eventually(async || app.get("/agents/late").await.json["description"] == description).await;
    }
}

#[tokio::test]
async fn variables_in_a_url_wait_for_a_call_with_mcp_and_are_refused_with_a2a() {
    let peer = Peer::start(Kind::Mcp).await;
    let mut record = peer.record();
    let url = format!("{}/{{{{context.team}}}}", peer.url);
    record["url"] = url.as_str().into();
    let (app, _model) = serving("", record).await;
    let reply = app
        .route(json!({"input": "hi", "context": {"team": "red"}}))
        .await;
    assert_eq!(reply["output"], "got: hi");
    assert!(peer.seen().iter().all(|seen| seen.path == "/red"));

    let reply = app
        .post("/agents", json!({"protocol": "a2a", "url": url}))
        .await;
    assert!(
        reply
            .problem(422, "invalid_request")
            .contains("no variables")
    );
}

#[tokio::test]
async fn a_registration_ends_if_its_client_disconnects_during_discovery() {
    let app = TestApp::start(&Model::start().await.config()).await;
    let peer = Peer::with(Kind::A2a, |_| None).await;
    let (release, released) = tokio::sync::watch::channel(false);
    let (client, target) = (app.client.clone(), peer.url.clone());
    let slow = Mock::start(move |seen: Seen| {
        let (mut released, card) = (
            released.clone(),
            client.get(format!("{target}{}", seen.path)),
        );
        async move {
            released.wait_for(|released| *released).await.ok();
            card.send().await.unwrap().text().await.unwrap()
        }
    })
    .await;
    let record = json!({"name": "slow", "url": slow.url, "protocol": "a2a"});
    tokio::select! {
        reply = app.post("/agents", record) => panic!("{reply:?}"),
        () = slow.arrived(1) => {}
    }
    app.log_with("the client hung up").await;
    release.send_replace(true);
    slow.ended(1).await;
    app.register(peer.record()).await;
    app.get("/agents/slow").await.problem(404, "not_found");
}
