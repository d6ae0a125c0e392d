//! Tests of the `Idempotency-Key` header.

mod storage;

use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use crate::protocols::peers::Peer;
use crate::support::{Events, Mock, Model, Reply, Seen, TestApp, eventually, routing};

const CHAT: &str = "/v1/chat/completions";
const KEYS: &str = "[[keys]]\nname = 'ann'\nkey = 'the-key-of-ann-0123456789'\nrole = 'admin'\n\
    [[keys]]\nname = 'bob'\nkey = 'the-key-of-bob-0123456789'\nrole = 'admin'\n";
const ANN: &str = "the-key-of-ann-0123456789";
const BOB: &str = "the-key-of-bob-0123456789";

fn keyed(app: &TestApp, path: &str, key: &str, body: &Value) -> RequestBuilder {
    let request = app.request(Method::POST, path).body(body.to_string());
    request.header("idempotency-key", key)
}

async fn route(app: &TestApp, key: &str, body: &Value) -> Reply {
    Reply::to(keyed(app, "/route", key, body)).await
}

/// Sends a request in the background. Dropping the handle disconnects the client.
fn begin(request: RequestBuilder) -> AbortOnDropHandle<Reply> {
    AbortOnDropHandle::new(tokio::spawn(Reply::to(request)))
}

fn ask(agent: &str) -> Value {
    json!({"input": "file a ticket", "agent": agent})
}

/// A request to this agent on each route, plain and streamed.
fn every_kind(agent: &str) -> Vec<(&'static str, Value)> {
    let model = format!("agent/{agent}");
    let messages = json!([{"role": "user", "content": "file a ticket"}]);
    let kinds = [false, true].map(|stream| {
        [
            (
                "/route",
                json!({"input": "file a ticket", "agent": agent, "stream": stream}),
            ),
            (
                CHAT,
                json!({"model": model, "messages": messages, "stream": stream}),
            ),
            (
                "/v1/responses",
                json!({"model": model, "input": messages, "stream": stream}),
            ),
        ]
    });
    kinds.concat()
}

/// Registers the agent `slow`, which answers the calls whose number is below the one that is sent on
/// the returned channel.
async fn slow_agent(app: &TestApp) -> (Mock, watch::Sender<usize>) {
    let (release, released) = watch::channel(0);
    let agent = Mock::start(move |seen: Seen| {
        let mut released = released.clone();
        async move {
            released.wait_for(|calls| *calls > seen.number).await.ok();
            format!("ticket {}", seen.number)
        }
    })
    .await;
    app.register(agent.named(&["slow"])).await;
    (agent, release)
}

async fn in_flight_reaches(app: &TestApp, count: u32) {
    let line = format!("\nrouter_in_flight {count}\n");
    eventually(async || app.get("/metrics").await.text.contains(&line)).await;
}

#[tokio::test]
async fn a_repeat_gets_the_same_answer_or_error_on_every_route_even_after_a_restart() {
    let (mut app, _model, agents) = routing("", &["a", "fail"]).await;
    let requests = [every_kind("a"), every_kind("fail")].concat();
    let mut replies = Vec::new();
    for (key, (path, body)) in requests.iter().enumerate() {
        replies.push(Reply::to(keyed(&app, path, &key.to_string(), body)).await);
    }
    let statuses = Vec::from_iter(replies.iter().map(|reply| reply.status));
    assert_eq!(statuses[..6], [200; 6]);
    assert_eq!(statuses[6..], [502, 424, 424, 200, 200, 200]);
    for _ in 0..2 {
        for (key, ((path, body), first)) in requests.iter().zip(&replies).enumerate() {
            let repeat = Reply::to(keyed(&app, path, &key.to_string(), body)).await;
            assert_eq!((repeat.status, &repeat.text), (first.status, &first.text));
            for header in ["content-type", "x-should-retry"] {
                assert_eq!(repeat.header(header), first.header(header));
            }
            assert_eq!(first.header("idempotent-replayed"), "");
            assert_eq!(repeat.header("idempotent-replayed"), "true");
        }
        app = app.restart().await;
    }
    assert_eq!(agents.seen().len(), requests.len());
}

#[tokio::test]
async fn a_replay_asks_no_model_and_adds_no_turn_or_decision() {
    let (app, model, agents) = routing("", &["a", "b"]).await;
    let body = json!({"input": "a=0.9", "conversation_id": "c"});
    let first = route(&app, "k", &body).await.expect(200);
    // The standard form of the header is the same key.
    assert_eq!(route(&app, "\"k\"", &body).await.expect(200), first);
    assert_eq!((model.seen().len(), agents.seen().len()), (1, 1));
    let conversation = app.get("/conversations/c").await.expect(200);
    assert_eq!(conversation["history"].as_array().unwrap().len(), 2);
    let decisions = app.get("/decisions").await.expect(200);
    assert_eq!(decisions["decisions"].as_array().unwrap().len(), 1);

    app.delete("/agents/a").await.expect(204);
    assert_eq!(route(&app, "k", &body).await.expect(200), first);
}

#[tokio::test]
async fn a_run_outlives_its_client_and_a_repeat_joins_it() {
    let (app, _model, _agents) = routing("", &["a"]).await;
    let (agent, release) = slow_agent(&app).await;
    for (number, (path, body)) in every_kind("slow").into_iter().enumerate() {
        let request = || keyed(&app, path, &number.to_string(), &body);
        let first = begin(request());
        agent.arrived(number + 1).await;
        drop(first);
        let repeats = [begin(request()), begin(request())];
        // The run keeps its own place.
        in_flight_reaches(&app, 3).await;
        release.send_replace(number + 1);
        for repeat in repeats {
            let reply = repeat.await.unwrap();
            assert!(
                reply.text.contains(&format!("ticket {number}")),
                "{reply:?}"
            );
        }
        assert_eq!(agent.seen().len(), number + 1);
    }
}

#[tokio::test]
async fn requests_that_arrive_together_act_once() {
    let (app, _model, agents) = routing("", &["a"]).await;
    let body = ask("a");
    let replies = futures_util::future::join_all((0..20).map(|_| route(&app, "k", &body))).await;
    assert!(
        replies
            .iter()
            .all(|it| it.status == 200 && it.text == replies[0].text)
    );
    assert_eq!(agents.seen().len(), 1);
}

#[tokio::test]
async fn the_first_client_of_a_stream_gets_each_event_as_it_arises() {
    let (app, _model, _agents) = routing("", &["a"]).await;
    let (_agent, release) = slow_agent(&app).await;
    let body = json!({"input": "x", "agent": "slow", "stream": true});
    let mut events = Events::to(keyed(&app, "/route", "k", &body)).await;
    assert_eq!(events.next().await.unwrap().0, "decision");
    release.send_replace(1);
    assert_eq!(events.rest().await.pop().unwrap().1["output"], "ticket 0");
}

#[tokio::test]
async fn a_key_is_refused_for_another_route_body_conversation_or_context() {
    let config = "[server.context_headers]\nx-user = 'user'";
    let (app, _model, agents) = routing(config, &["a"]).await;
    let body =
        json!({"model": "agent/a", "input": "x", "messages": [{"role": "user", "content": "x"}]});
    let mut other_body = body.clone();
    other_body["user"] = "bob".into();
    Reply::to(keyed(&app, CHAT, "k", &body)).await.expect(200);
    for request in [
        keyed(&app, "/v1/responses", "k", &body),
        keyed(&app, CHAT, "k", &other_body),
        keyed(&app, CHAT, "k", &body).header("x-conversation-id", "c"),
        keyed(&app, CHAT, "k", &body).header("x-user", "bob"),
    ] {
        let error = Reply::to(request).await.expect(422);
        assert_eq!(error["error"]["code"], "idempotency_key_reused");
    }
    route(&app, "k", &ask("a"))
        .await
        .problem(422, "idempotency_key_reused");
    assert_eq!(agents.seen().len(), 1);
}

#[tokio::test]
async fn a_run_in_which_no_agent_acted_frees_its_key() {
    let (app, _model, agents) = routing("", &["a", "b"]).await;
    let declining = Mock::start(async |_| [("x-agent-status", "declined")]).await;
    app.register(declining.named(&["declines"])).await;
    app.register(json!([
        {"name": "away", "url": "http://127.0.0.1:1"},
        {"name": "templated", "url": format!("{}/{{{{context.missing}}}}", agents.url)},
    ]))
    .await;
    for body in [
        ask("away"),
        ask("declines"),
        ask("templated"),
        ask("nobody"),
        json!({"input": "x", "agent": "away", "stream": true}),
        json!({"input": "a=0.9", "dry_run": true}),
        json!({"input": "nothing", "activation_threshold": 0.5}),
        json!({"input": "down"}),
    ] {
        let reply = route(&app, "k", &body).await;
        assert_ne!(
            reply.json["code"], "idempotency_key_reused",
            "before {body}"
        );
    }
    assert_eq!(
        route(&app, "k", &ask("a")).await.expect(200)["output"],
        "a answers"
    );
}

#[tokio::test]
async fn each_agent_of_each_caller_gets_a_key_of_its_own_which_its_retries_repeat() {
    let model = Model::start().await;
    let mut app = TestApp::start(&format!("{}{KEYS}", model.config())).await;
    let agents = Mock::agents().await;
    let mut records = agents.named(&["a", "unavailable"]);
    records[1]["retries"] = 1.into();
    app.with_key(ANN).register(records).await;
    let body = json!({"input": "a=0.9 unavailable=0.9", "activation_threshold": 0.5});
    route(app.with_key(ANN), "k", &body).await.expect(200);
    route(app.with_key(BOB), "k", &body).await.expect(200);

    let mut calls_by_key = std::collections::HashMap::<_, Vec<_>>::new();
    for call in agents.seen() {
        let key = call.header("idempotency-key").unwrap().to_owned();
        calls_by_key.entry(key).or_default().push(call.path);
    }
    let mut calls = Vec::from_iter(calls_by_key.values().map(|paths| paths.concat()));
    calls.sort();
    let retried = "/unavailable/unavailable";
    assert_eq!(calls, ["/a", "/a", retried, retried]);

    app.route(ask("a")).await;
    assert_eq!(agents.last().header("idempotency-key"), None);
}

#[tokio::test]
async fn a_bad_key_is_refused_with_the_rule() {
    let (app, _model, agents) = routing("", &["a"]).await;
    let body = ask("a");
    for request in [
        keyed(&app, "/route", "", &body),
        keyed(&app, "/route", "\"\"", &body),
        keyed(&app, "/route", "\"unclosed", &body),
        (app.request(Method::POST, "/route").body(body.to_string()))
            .header("idempotency-key", "clé".as_bytes()),
        keyed(&app, "/route", &"k".repeat(256), &body),
        keyed(&app, "/route", "k", &body).header("idempotency-key", "k"),
    ] {
        let reply = Reply::to(request).await;
        assert!(
            reply
                .problem(400, "invalid_idempotency_key")
                .contains("once, with 1 to 255")
        );
    }
    assert!(agents.seen().is_empty());
    route(&app, &"k".repeat(255), &body).await.expect(200);
}

#[tokio::test]
async fn a_page_may_send_the_header_and_see_that_a_reply_is_replayed() {
    const ORIGIN: &str = "https://chat.example";
    let (app, _model, _agents) =
        routing(&format!("[server]\ncors_origins = ['{ORIGIN}']"), &["a"]).await;
    let preflight = (app
        .request(Method::OPTIONS, "/route")
        .header("origin", ORIGIN))
    .header("access-control-request-method", "POST")
    .header("access-control-request-headers", "idempotency-key");
    assert_eq!(
        Reply::to(preflight)
            .await
            .header("access-control-allow-headers"),
        "idempotency-key"
    );
    route(&app, "k", &ask("a")).await.expect(200);
    let repeat = Reply::to(keyed(&app, "/route", "k", &ask("a")).header("origin", ORIGIN)).await;
    assert_eq!(repeat.header("access-control-allow-origin"), ORIGIN);
    assert!(
        repeat
            .header("access-control-expose-headers")
            .contains("idempotent-replayed")
    );
}

#[cfg(unix)]
#[tokio::test]
async fn a_clean_stop_waits_for_a_run_whose_client_has_left() {
    let (mut app, model, _agents) = routing("", &["a"]).await;
    let (agent, release) = slow_agent(&app).await;
    let first = begin(keyed(&app, "/route", "k", &ask("slow")));
    agent.arrived(1).await;
    drop(first);
    app.terminate().await;
    app.log_with("shutting down").await;
    release.send_replace(1);
    assert!(app.exited().await.success());

    let dir = tempfile::tempdir().unwrap();
    let store = "decision-router.db";
    std::fs::copy(app.dir().join(store), dir.path().join(store)).unwrap();
    let app = TestApp::start_in(dir, &model.config(), &[]).await;
    assert_eq!(
        route(&app, "k", &ask("slow")).await.expect(200)["output"],
        "ticket 0"
    );
}

#[tokio::test]
async fn after_a_crash_a_repeat_says_that_the_outcome_is_unknown_and_calls_nobody() {
    let (app, _model, agents) = routing("", &["hang"]).await;
    let first = tokio::spawn(keyed(&app, "/route", "k", &ask("hang")).send());
    agents.arrived(1).await;
    let app = app.restart().await;
    assert!(first.await.unwrap().is_err());
    let reply = route(&app, "k", &ask("hang")).await;
    assert!(
        reply
            .problem(424, "outcome_unknown")
            .contains("server stopped")
    );
    assert_eq!(agents.seen().len(), 1);
}

#[tokio::test]
async fn in_every_protocol_only_the_request_with_the_input_has_the_key() {
    let (app, _model, _agents) = routing("", &["a"]).await;
    for peer in Peer::all().await {
        app.register(peer.record()).await;
        route(&app, &peer.name(), &ask(&peer.name()))
            .await
            .expect(200);
        let seen = peer.seen();
        let with_key = Vec::from_iter(
            seen.iter()
                .filter(|it| it.header("idempotency-key").is_some()),
        );
        assert_eq!(with_key.len(), 1, "{}", peer.name());
        assert!(with_key[0].text.contains("file a ticket"));
    }
}
