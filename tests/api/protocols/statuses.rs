//! Tests of how an agent declines, or asks a question, in each protocol.

use axum::http::StatusCode;
use axum::response::IntoResponse;
use serde_json::{Value, json};

use super::peers::{KINDS, Kind, Peer};
use super::scripted::{Script, Scripted, replace, says, submitted, text};
use super::{records, serving, streamed};
use crate::support::{Mock, Seen, TestApp};

/// Asserts that the agent declines, plain and streamed, and that the caller never sees `words`.
async fn assert_declines(app: &TestApp, agent: &str, input: &str, words: &str) {
    let request = json!({"input": input, "agent": agent});
    let plain = app.post("/route", request.clone()).await.json;
    let (deltas, _, last) = streamed(app, request).await;
    assert_eq!(deltas, [""; 0], "{agent}");
    for reply in [plain, last] {
        let result = &reply["results"][0];
        assert_eq!(result["status"], "declined", "{agent}: {reply}");
        assert_eq!(result["error"], Value::Null);
        assert!(!reply.to_string().contains(words), "{reply}");
    }
}

#[tokio::test]
async fn the_header_declines_with_any_http_status_and_is_not_retried_and_opens_no_breaker() {
    let decline = |seen: &Seen| {
        let (_, code) = seen.text.split_once("code-")?;
        let code: StatusCode = code[..3].parse().unwrap();
        Some((code, [("x-agent-status", "Declined")], "go away").into_response())
    };
    let http = Mock::start(move |seen| std::future::ready(decline(&seen).unwrap())).await;
    let peers = KINDS.map(|kind| Peer::with(kind, decline));
    let peers = futures_util::future::join_all(peers).await;
    let mut agents = records(&peers);
    agents.push(json!({"name": "http", "url": http.url}));
    agents.iter_mut().for_each(|it| it["retries"] = 2.into());
    let (app, _model) = serving("[breaker]\nfailures = 1\n", agents.clone()).await;
    let codes = [503, 200, 202, 204, 400, 404];
    for agent in &agents {
        for code in codes {
            let name = agent["name"].as_str().unwrap();
            assert_declines(&app, name, &format!("code-{code}"), "go away").await;
        }
    }
    for mock in peers.iter().map(|peer| &**peer).chain([&http]) {
        let calls = mock
            .seen()
            .into_iter()
            .filter(|it| it.text.contains("code-"));
        assert_eq!(calls.count(), 2 * codes.len());
    }
}

/// Passes every request on to the peer, and adds the header to its reply.
async fn adding_status(peer: &Peer, status: &'static str) -> Mock {
    let url = peer.url.clone();
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]);
    let client = client.build().unwrap();
    Mock::start(move |seen: Seen| {
        let request = client.request(seen.method.parse().unwrap(), format!("{url}{}", seen.path));
        async move {
            let reply = request.headers(seen.headers).body(seen.text).send();
            let reply = reply.await.unwrap();
            let mut headers = reply.headers().clone();
            headers.remove("transfer-encoding");
            headers.insert("x-agent-status", status.parse().unwrap());
            (reply.status(), headers, reply.bytes().await.unwrap())
        }
    })
    .await
}

#[tokio::test]
async fn the_header_makes_any_answer_a_question_and_an_unknown_value_is_a_warning() {
    let peers = Peer::all().await;
    let (app, _model) = serving("", records(&peers)).await;
    for peer in &peers {
        for (said, status, warns) in [
            ("input_required", "input_required", false),
            ("done", "ok", false),
            ("busy", "ok", true),
        ] {
            let proxy = adding_status(peer, said).await;
            let mut agent = peer.record();
            let name = format!("{}-{said}", peer.name());
            agent["url"] = agent["url"]
                .as_str()
                .unwrap()
                .replace(&peer.url, &proxy.url)
                .into();
            agent["name"] = name.as_str().into();
            app.register(agent).await;
            let reply = app.route(json!({"input": "hi", "agent": name})).await;
            assert_eq!([&reply["status"], &reply["output"]], [status, "got: hi"]);
            let warnings = reply["results"][0]["warnings"].to_string();
            assert_eq!(warnings.contains("X-Agent-Status"), warns, "{name}");
        }
    }
}

#[tokio::test]
async fn an_answer_that_starts_with_the_phrase_is_a_decline_and_any_other_arrives_whole() {
    let peers = Peer::all().await;
    let mut agents = records(&peers);
    for agent in &mut agents {
        agent["decline_phrase"] = "Got: not mine".into();
    }
    let (app, _model) = serving("", agents).await;
    for peer in &peers {
        assert_declines(&app, &peer.name(), "not mine, sorry", "sorry").await;
        for input in ["not", "not yours", "not minerals"] {
            let request = json!({"input": input, "agent": peer.name()});
            let (deltas, _, done) = streamed(&app, request).await;
            assert_eq!(deltas.concat(), format!("got: {input}"));
            assert_eq!(done["output"], deltas.concat());
        }
    }
}

#[tokio::test]
async fn text_that_cannot_be_the_phrase_is_streamed_at_once() {
    let peer = Peer::start(Kind::Openai).await;
    let mut agent = peer.record();
    agent["decline_phrase"] = "gone to another department".into();
    let (app, _model) = serving("", agent).await;
    let mut events = app.stream("/route", json!({"input": "hang"})).await;
    assert_eq!(events.next().await.unwrap().0, "decision");
    assert_eq!(events.next().await.unwrap().1["text"], "got: ");
}

#[tokio::test]
async fn the_new_adk_session_of_a_declined_answer_is_deleted() {
    let peer = Peer::start(Kind::Adk).await;
    let mut agent = peer.record();
    agent["decline_phrase"] = "got".into();
    let (app, _model) = serving("", agent).await;
    let request = json!({"input": "hi", "conversation_id": "c"});
    app.post("/route", request).await;
    assert!(peer.called("DELETE").await.path.contains("/sessions/"));
}

#[tokio::test]
async fn a_rejected_a2a_task_is_a_decline_unless_part_of_an_answer_came_first() {
    let agent = Scripted::start(Kind::A2a).await;
    let rejected = says("REJECTED", text("go away"));
    let thinking = says("WORKING", text("Let me see"));
    agent.set(Script::of([submitted(), thinking, rejected.clone()]));
    assert_declines(&agent.app, "A2a", "hi", "go away").await;

    let begun = Script::of([submitted(), replace("a", text("Booked")), rejected]);
    let error = agent.error(begun).await;
    assert_eq!(error, "A2a: declined the request after part of an answer");
}

#[tokio::test]
async fn a_blank_or_long_phrase_is_refused() {
    let peer = Peer::start(Kind::Openai).await;
    let (app, _model) = serving("", peer.record()).await;
    for (phrase, rule) in [
        (" ".into(), "blank"),
        ("x".repeat(257), "at most 256 bytes"),
    ] {
        let agent = json!({"name": "a", "url": peer.url, "decline_phrase": phrase});
        let refused = app.post("/agents", agent).await;
        assert_eq!(refused.status, 422);
        assert!(refused.text.contains(rule), "{}", refused.text);
    }
}
