//! Tests of the behaviour that all agent protocols share. Each protocol also has its own module.

mod a2a;
mod a2a_answers;
mod a2a_from_adk;
mod a2a_repeats;
mod a2a_servers;
mod adk;
mod adk_answers;
mod adk_servers;
mod compression;
mod connection_reuse;
mod credentials;
mod discovery;
mod gateway;
mod mcp;
mod mcp_results;
mod mcp_tools;
mod memory;
mod oauth2;
mod open_questions;
mod openai;
pub mod peers;
mod same_answer;
mod scripted;
mod statuses;

use std::collections::HashSet;

use peers::{KINDS, Kind, Peer, status};
use serde_json::{Value, json};

use crate::support::{Mock, Model, Seen, TestApp, each, eventually, soon};

async fn serving(config: &str, agents: impl Into<Value>) -> (TestApp, Model) {
    let model = Model::start().await;
    let app = TestApp::start(&format!("{}{config}", model.config())).await;
    app.register(agents.into()).await;
    (app, model)
}

fn records(peers: &[Peer]) -> Vec<Value> {
    peers.iter().map(Peer::record).collect()
}

/// Streams a request to one agent, and returns the deltas and the last event's name and data.
async fn streamed(app: &TestApp, request: Value) -> (Vec<String>, String, Value) {
    let mut events = app.stream("/route", request).await.rest().await;
    let (name, last) = events.pop().unwrap();
    let deltas = events.iter().filter(|(name, _)| name == "delta");
    let texts = deltas.map(|(_, delta)| delta["text"].as_str().unwrap().to_owned());
    (texts.collect(), name, last)
}

/// Sends a request whose only agent fails, and returns that agent's error.
async fn failure(app: &TestApp, request: Value) -> Value {
    app.post("/route", request).await.expect(502)["results"][0]["error"].take()
}

fn message(error: &Value) -> &str {
    error["message"].as_str().unwrap()
}

#[tokio::test]
async fn every_protocol_answers_in_both_modes_under_every_execution_mode() {
    let peers = Peer::all().await;
    let (app, _model) = serving("", records(&peers)).await;
    for mode in ["NONE", "SEQUENTIAL", "PARALLEL", "PARALLEL_SUBSCRIBE"] {
        for peer in &peers {
            let input = format!("{}=0.9", peer.name());
            let reply = app
                .route(json!({"input": input, "tool_execution_mode": mode}))
                .await;
            assert_eq!(reply["decision"]["selected"], json!([peer.name()]));
            assert_eq!(reply["output"], format!("got: {input}"));
        }
        let request =
            json!({"input": "all", "activation_threshold": 0.005, "tool_execution_mode": mode});
        let expected: Value = peers.iter().map(|peer| (peer.name(), "got: all")).collect();
        assert_eq!(app.route(request).await["output"], expected);
    }
}

#[tokio::test]
async fn no_session_or_cookie_passes_from_one_caller_to_another() {
    let keys = "[[keys]]\nname = 'one'\nkey = 'key-of-one-0123456789'\nrole = 'admin'\n\
                [[keys]]\nname = 'two'\nkey = 'key-of-two-0123456789'\n";
    let model = Model::start().await;
    let mut app = TestApp::start(&(model.config() + keys)).await;
    let baker = Mock::start(async |_| ([("set-cookie", "user=ann")], "hello")).await;
    let peers = Peer::all().await;
    app.with_key("key-of-one-0123456789");
    app.register(records(&peers).into()).await;
    app.register(baker.named(&["baker"])).await;
    for conversation in [json!("c"), Value::Null] {
        for key in ["key-of-one-0123456789", "key-of-two-0123456789"] {
            let request = json!({
                "input": "hi", "activation_threshold": 0.005,
                "conversation_id": conversation, "context": {"user": "ann"},
            });
            assert_eq!(app.with_key(key).route(request).await["status"], "ok");
        }
    }
    assert!(baker.seen().iter().all(|it| it.header("cookie").is_none()));
    let of = |kind| peers.iter().find(|peer| peer.kind == kind).unwrap();
    let runs = of(Kind::Adk).calls("/run_sse");
    let users: HashSet<_> = runs.iter().map(|it| it.json["userId"].as_str()).collect();
    let calls = of(Kind::McpOlder).calls("tools/call");
    let sessions: HashSet<_> = calls.iter().map(|it| it.header("mcp-session-id")).collect();
    let messages = of(Kind::A2a).calls("SendStreamingMessage");
    let new_contexts = messages.iter().filter(|it| !it.text.contains("contextId"));
    assert_eq!([users.len(), sessions.len(), new_contexts.count()], [4; 3]);
}

#[tokio::test]
async fn the_deltas_add_up_to_the_plain_output() {
    let peers = Peer::all().await;
    let (app, _model) = serving("", records(&peers)).await;
    for (input, text) in [
        (json!("é\n😀 \"x\""), "é\n😀 \"x\""),
        (json!({"a": 1}), r#"{"a":1}"#),
    ] {
        for peer in &peers {
            let request = json!({"input": input, "agent": peer.name()});
            let plain = app.route(request.clone()).await;
            let (deltas, _, done) = streamed(&app, request).await;
            assert_eq!(plain["output"], format!("got: {text}"));
            assert_eq!(plain["output"], done["output"]);
            assert_eq!(plain["output"], deltas.concat());
        }
    }
}

#[tokio::test]
async fn a_failure_inside_a_200_is_an_error_that_is_not_retried_and_opens_no_breaker() {
    let peers = Peer::all().await;
    let mut agents = records(&peers);
    agents
        .iter_mut()
        .for_each(|agent| agent["retries"] = 2.into());
    let (app, _model) = serving("", agents).await;
    for peer in &peers {
        for _ in 0..12 {
            let error = failure(&app, json!({"input": "fail", "agent": peer.name()})).await;
            assert_eq!(error["code"], "agent_error");
            assert!(message(&error).ends_with(": it broke"), "{error}");
        }
        let sent = peer
            .seen()
            .into_iter()
            .filter(|seen| seen.text.contains("\"fail\""));
        assert_eq!(sent.count(), 12, "{:?}", peer.kind);
        let (_, last, problem) =
            streamed(&app, json!({"input": "fail", "agent": peer.name()})).await;
        assert_eq!(
            (&*last, &problem["results"][0]["error"]["code"]),
            ("error", &json!("agent_error"))
        );
    }
}

#[tokio::test]
async fn a_reply_cut_short_is_an_error() {
    let peers = Peer::all().await;
    let (app, _model) = serving("", records(&peers)).await;
    for peer in &peers {
        let request = json!({"input": "cut", "agent": peer.name()});
        let error = failure(&app, request.clone()).await;
        assert_eq!(error["code"], "bad_reply", "{error}");
        let (_, last, problem) = streamed(&app, request).await;
        assert_eq!(
            (&*last, &problem["results"][0]["error"]["code"]),
            ("error", &json!("bad_reply"))
        );
    }
}

#[tokio::test]
async fn the_size_limit_applies_to_every_protocol() {
    let peers = Peer::all().await;
    let (app, _model) = serving("[limits]\nmax_reply_bytes = 4096", records(&peers)).await;
    for stream in [false, true] {
        let request = json!({"input": "x".repeat(4096), "activation_threshold": 0.005});
        let problem = if stream {
            streamed(&app, request).await.2
        } else {
            app.post("/route", request).await.expect(502)
        };
        let codes = each(&each(&problem["results"], "error"), "code");
        assert_eq!(codes, json!(KINDS.map(|_| "reply_too_large")));
    }
}

/// Waits until the router has cancelled the call in the way that the peer's protocol requires.
async fn wait_for_cancellation(peer: &Peer) {
    soon(peer.closed.cancelled()).await;
    match peer.kind {
        Kind::A2a => assert_eq!(peer.called("CancelTask").await.json["params"]["id"], "t1"),
        Kind::A2aOlder => assert_eq!(peer.called("tasks/cancel").await.json["params"]["id"], "t1"),
        Kind::A2aRest => assert_eq!(
            peer.called("/a2a/acme/tasks/t1:cancel").await.method,
            "POST"
        ),
        Kind::Adk => assert!(peer.called("DELETE").await.path.contains("/sessions/")),
        Kind::McpOlder => {
            let cancel = peer.called("notifications/cancelled").await;
            let call = peer.called("tools/call").await;
            assert_eq!(cancel.json["params"]["requestId"], call.json["id"]);
            let session =
                |seen: &Seen| seen.header("mcp-session-id") == call.header("mcp-session-id");
            eventually(async || peer.calls("DELETE").iter().any(session)).await;
        }
        Kind::Openai | Kind::Mcp => {}
    }
}

#[tokio::test]
async fn text_is_streamed_before_an_agent_has_finished_and_a_client_disconnect_cancels_it() {
    let peers = Peer::all().await;
    let (app, _model) = serving("", records(&peers)).await;
    for peer in &peers {
        let mut events = app
            .stream("/route", json!({"input": "hang", "agent": peer.name()}))
            .await;
        assert_eq!(events.next().await.unwrap().0, "decision");
        match peer.kind {
            Kind::Mcp | Kind::McpOlder => drop(peer.called("tools/call").await),
            _ => assert_eq!(events.next().await.unwrap().1["text"], "got: "),
        }
        drop(events);
        wait_for_cancellation(peer).await;
    }
}

#[tokio::test]
async fn a_probe_closes_the_breaker_as_soon_as_its_answer_begins() {
    for kind in KINDS {
        let outage = |seen: &Seen| seen.text.contains("outage").then(|| status(503, json!({})));
        let peer = Peer::with(kind, outage).await;
        let config = "[breaker]\nfailures = 1\ncooldown_ms = 1\n";
        let (app, _model) = serving(config, peer.record()).await;
        let request = |input| json!({"input": input, "agent": peer.name()});
        let path = format!("/agents/{}", peer.name());
        let breaker_is = async |state| app.get(&path).await.json["breaker"] == state;
        failure(&app, request("outage")).await;
        eventually(async || breaker_is("half_open").await).await;

        let _unfinished = app.stream("/route", request("hang")).await;
        eventually(async || breaker_is("closed").await).await;
        assert_eq!(app.route(request("hi")).await["output"], "got: hi");
        assert!(!peer.closed.is_cancelled(), "{kind:?}");
    }
}

#[tokio::test]
async fn a_timeout_cancels_every_agent() {
    let peers = Peer::all().await;
    let (app, _model) = serving("", records(&peers)).await;
    let request = json!({"input": "hang", "activation_threshold": 0.005, "timeout_ms": 4000});
    let problem = app.post("/route", request).await.expect(504);
    assert_eq!(
        each(&problem["results"], "status"),
        json!(KINDS.map(|_| "timeout"))
    );
    for peer in &peers {
        wait_for_cancellation(peer).await;
    }
}

#[tokio::test]
async fn an_agents_key_goes_with_every_request_and_shows_nowhere() {
    const KEY: &str = "sk-0123456789abcdef";
    let mut peers = Vec::new();
    for kind in KINDS {
        let leak_key = |seen: &Seen| {
            seen.text
                .contains("tattle")
                .then(|| status(403, json!({"error": format!("bad key {KEY}")})))
        };
        peers.push(Peer::with(kind, leak_key).await);
    }
    let mut agents = records(&peers);
    for agent in &mut agents {
        agent["headers"] = json!({"x-api-key": KEY, "x-user": "{{context.user}}"});
    }
    let model = Model::start().await;
    let app = TestApp::start_with(&model.config(), &[("RUST_LOG", "trace")]).await;
    let mut shown = app.register(agents.into()).await.to_string();
    let request = |input| json!({"input": input, "activation_threshold": 0.005, "context": {"user": "ann-7"}});
    shown += &app.route(request("confidential")).await.to_string();
    shown += &streamed(&app, request("confidential")).await.2.to_string();
    let refusal = app.post("/route", request("tattle")).await;
    assert!(
        refusal.text.contains("bad key <redacted>"),
        "{}",
        refusal.text
    );
    shown += &refusal.text;
    shown += &app.get("/agents").await.text;
    let log = app.log_with(refusal.header("x-request-id")).await;
    assert!(!shown.contains(KEY) && !log.contains(KEY));
    assert_eq!(log.lines().find(|line| line.contains("confidential")), None);
    for seen in peers.iter().flat_map(|peer| peer.seen()) {
        assert_eq!(seen.header("x-api-key"), Some(KEY), "{seen:?}");
        assert!(!seen.text.contains("ann-7"));
        if seen.text.contains("confidential") {
            assert_eq!(seen.header("x-user"), Some("ann-7"), "{seen:?}");
            assert_eq!(seen.header("x-router-hops"), Some("1"));
            assert!(seen.header("x-request-id").is_some());
        }
    }
}

#[tokio::test]
async fn instructions_history_and_earlier_outputs_reach_text_agents() {
    let peers = Peer::all().await;
    let (app, _model) = serving("", records(&peers)).await;
    for peer in peers
        .iter()
        .filter(|peer| !matches!(peer.kind, Kind::Mcp | Kind::McpOlder))
    {
        let turns = [
            ("system", "Be brief."),
            ("user", "first"),
            ("assistant", "second"),
            ("user", "third"),
        ];
        let messages = turns.map(|(role, content)| json!({"role": role, "content": content}));
        let chat = json!({"model": format!("agent/{}", peer.name()), "messages": messages});
        app.post("/v1/chat/completions", chat).await.expect(200);
        let received = peer
            .seen()
            .into_iter()
            .find(|seen| seen.text.contains("third"))
            .unwrap()
            .text;
        assert!(
            turns
                .map(|(_, content)| received.find(content).unwrap())
                .is_sorted(),
            "{received}"
        );
    }
    for peer in &peers[1..] {
        let reply = app.route(json!({
            "input": "hi", "activation_threshold": 0.005, "agents": ["Openai", peer.name()],
            "tool_execution_mode": "SEQUENTIAL", "pass_outputs": true,
        }));
        assert_eq!(
            reply.await["output"][peer.name()],
            "got: What other agents answered to this request:\nOpenai: got: hi\n\nRequest:\nhi"
        );
    }
}
