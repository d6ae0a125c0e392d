//! Tests of the `a2a` protocol.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::response::Response;
use serde_json::{Value, json};

use super::peers::{Kind, Peer, card, error, events, result, status};
use super::{failure, message, serving, streamed};
use crate::support::{Mock, Model, Seen, TestApp, eventually, json_reply};

fn task(state: &str, parts: Value) -> Value {
    json!({"id": "t1", "status": {"state": state}, "artifacts": [{"artifactId": "a", "parts": parts}]})
}

/// Starts an agent whose card has this field changed, and which answers calls with `answer`.
async fn agent_with(
    field: &'static str,
    value: Value,
    answer: impl Fn(&Seen) -> Option<Response> + Send + Sync + 'static,
) -> Peer {
    let mut card = card(Kind::A2a);
    card[field] = value;
    Peer::with(Kind::A2a, move |seen| match seen.number {
        0 => Some(json_reply(card.clone())),
        _ => answer(seen),
    })
    .await
}

#[tokio::test]
async fn a_url_is_enough_given_fields_win_and_the_card_is_read_once() {
    let peer = Peer::start(Kind::A2a).await;
    let (app, _model) = serving("", json!({"protocol": "a2a", "url": peer.url})).await;
    let found = app.get("/agents/Billing Co").await.expect(200);
    assert_eq!(found["description"], "Invoices\nRefunds");
    assert_eq!(found["examples"], json!(["I paid twice"]));
    let given = json!({"protocol": "a2a", "url": peer.url, "name": "mine", "description": "Mine", "examples": ["x"]});
    let stored = app.register(given.clone()).await;
    for field in ["name", "description", "examples"] {
        assert_eq!(stored[field], given[field]);
    }
    let app = app.restart().await;
    assert_eq!(
        app.route(json!({"input": "hi", "agent": "mine"})).await["output"],
        "got: hi"
    );
    assert_eq!(peer.calls("GET").len(), 2);
}

#[tokio::test]
async fn an_answer_returns_to_the_same_agent_task_and_context() {
    for kind in [Kind::A2a, Kind::A2aOlder, Kind::A2aRest] {
        let peer = Peer::start(kind).await;
        let other = Peer::start(Kind::Openai).await;
        let (app, _model) = serving("", [other.record(), peer.record()]).await;
        let say = async |input: &str| {
            let reply = app
                .route(json!({"input": input, "conversation_id": "c"}))
                .await;
            let sent = peer.last().json;
            let sent = &sent.get("params").unwrap_or(&sent)["message"];
            (reply, json!([sent["taskId"], sent["contextId"]]))
        };
        let (asked, ids) = say(&format!("{}=0.9 convert", peer.name())).await;
        assert_eq!(
            json!([asked["status"], asked["output"], ids]),
            json!(["input_required", "Which currency?", [null, null]])
        );

        let (answered, ids) = say("EUR").await;
        assert_eq!(answered["decision"]["reason"], "continuation");
        assert_eq!(
            json!([answered["output"], ids]),
            json!(["got: EUR", ["t1", "c1"]])
        );

        let (_, ids) = say(&format!("{}=0.9", peer.name())).await;
        assert_eq!(ids, json!([null, "c1"]));
        // A task that has ended or is waiting for input is never cancelled.
        assert_eq!(peer.calls("POST").len(), 3);
    }
}

#[tokio::test]
async fn a_later_request_is_not_treated_as_the_answer_to_an_abandoned_question() {
    let peer = Peer::start(Kind::A2a).await;
    let other = Peer::start(Kind::Openai).await;
    let (app, _model) = serving("", [other.record(), peer.record()]).await;
    let side = (&other, "news");
    for (agent, input) in [(&peer, "convert"), side, side, side, (&peer, "invoice")] {
        let input = format!("{}=0.9 {input}", agent.name());
        let reply = app
            .route(json!({"input": input, "conversation_id": "c"}))
            .await;
        assert_eq!(reply["decision"]["reason"], "model");
    }
    let sent = peer.calls("SendStreamingMessage").pop().unwrap().json;
    let sent = &sent["params"]["message"];
    assert_eq!(
        json!([sent["taskId"], sent["contextId"]]),
        json!([null, "c1"])
    );
    eventually(async || peer.calls("CancelTask").len() == 1).await;
}

#[tokio::test]
async fn an_answer_to_a_task_that_is_gone_starts_a_new_one_with_the_history() {
    for code in [-32001, -32004, -32602] {
        let gone = move |seen: &Seen| {
            seen.text
                .contains("taskId")
                .then(|| json_reply(error(seen, code, "gone")))
        };
        let peer = Peer::with(Kind::A2a, gone).await;
        let (app, _model) = serving("", peer.record()).await;
        app.route(json!({"input": "convert", "conversation_id": "c"}))
            .await;
        assert_eq!(
            app.route(json!({"input": "EUR", "conversation_id": "c"}))
                .await["output"],
            "got: Earlier in this conversation:\nuser: convert\nA2a: Which currency?\n\nRequest:\nEUR"
        );
    }
}

#[tokio::test]
async fn a_working_task_is_polled_through_a_transient_error_and_never_sent_again() {
    let peer = agent_with("capabilities", json!({}), |seen| {
        let working = task("TASK_STATE_WORKING", json!([{"text": "one"}]));
        Some(match seen.number {
            1 => json_reply(result(seen, json!({"task": working}))),
            2 => json_reply(result(seen, working)),
            3 => status(503, json!({})),
            _ => json_reply(result(
                seen,
                task(
                    "TASK_STATE_COMPLETED",
                    json!([{"text": "one"}, {"text": " two"}]),
                ),
            )),
        })
    })
    .await;
    let (app, _model) = serving("", peer.record()).await;
    let (deltas, _, done) = streamed(&app, json!({"input": "hi"})).await;
    assert_eq!(
        json!([deltas, done["output"]]),
        json!([["one", " two"], "one two"])
    );
    let [sent] = &peer.calls("SendMessage")[..] else {
        panic!("{:?}", peer.seen())
    };
    assert_eq!(
        sent.json["params"]["configuration"]["returnImmediately"],
        true
    );
    assert_eq!(peer.calls("GetTask").len(), 3);
}

#[tokio::test]
async fn a_task_that_cannot_be_polled_is_cancelled_and_not_started_twice() {
    let peer = agent_with("capabilities", json!({}), |seen| match seen.number {
        1 => Some(json_reply(result(
            seen,
            json!({"task": task("TASK_STATE_SUBMITTED", json!([]))}),
        ))),
        _ => Some(status(503, json!({}))),
    })
    .await;
    let mut record = peer.record();
    record["retries"] = 2.into();
    let (app, _model) = serving("", record).await;
    assert_eq!(failure(&app, json!({"input": "hi"})).await["status"], 503);
    peer.called("CancelTask").await;
    assert_eq!(peer.calls("SendMessage").len(), 1);
}

#[tokio::test]
async fn an_agent_that_cannot_stream_after_all_is_called_without_streaming() {
    let peer = Peer::with(Kind::A2a, |seen| match seen.json["method"].as_str()? {
        "SendMessage" => Some(json_reply(result(
            seen,
            json!({"message": {"parts": [{"text": "plain"}]}}),
        ))),
        _ => Some(json_reply(error(
            seen,
            -32004,
            "Streaming is not supported",
        ))),
    })
    .await;
    let (app, _model) = serving("", peer.record()).await;
    assert_eq!(streamed(&app, json!({"input": "hi"})).await.0, ["plain"]);
}

#[tokio::test]
async fn the_text_of_an_agent_that_announces_data_is_held_back_until_the_end() {
    let peer = agent_with(
        "defaultOutputModes",
        json!(["text/plain", "application/json"]),
        |seen| {
            let text = task("TASK_STATE_WORKING", json!([{"text": "Let me look"}]));
            let data = task(
                "TASK_STATE_COMPLETED",
                json!([{"text": "Here it is"}, {"data": {"n": 1}}]),
            );
            Some(events(
                &[text, data].map(|task| result(seen, json!({"task": task}))),
            ))
        },
    )
    .await;
    let (app, _model) = serving("", peer.record()).await;
    let (deltas, _, done) = streamed(&app, json!({"input": "hi"})).await;
    assert_eq!(
        json!([deltas, done["output"]]),
        json!([["Here it is"], {"n": 1}])
    );
}

#[tokio::test]
async fn a_stream_without_events_and_a_reply_of_another_kind_are_errors() {
    let peer =
        Peer::with(
            Kind::A2aOlder,
            |seen| match seen.json["params"]["message"]["parts"][0]["text"].as_str()? {
                "nothing" => Some(events(&[])),
                _ => Some(json_reply(json!({"answer": 42}))),
            },
        )
        .await;
    let (app, _model) = serving("", peer.record()).await;
    for (input, cause) in [("nothing", "ended before"), ("other", "not an A2A task")] {
        let error = failure(&app, json!({"input": input})).await;
        assert!(
            error["code"] == "bad_reply" && message(&error).contains(cause),
            "{error}"
        );
    }
}

#[tokio::test]
async fn the_card_is_read_again_once_the_agent_speaks_another_version() {
    let upgraded = Arc::new(AtomicBool::new(false));
    let flag = Arc::clone(&upgraded);
    let older =
        move |_: &Seen| (!flag.load(Ordering::SeqCst)).then(|| json_reply(card(Kind::A2aOlder)));
    let peer = Peer::with(Kind::A2a, older).await;
    let (app, _model) = serving("", peer.record()).await;
    upgraded.store(true, Ordering::SeqCst);
    assert!(message(&failure(&app, json!({"input": "hi"})).await).contains("-32601"));
    assert_eq!(app.route(json!({"input": "hi"})).await["output"], "got: hi");
}

/// Starts a server that hosts only a card, which points at `agent`.
async fn card_server(agent: &Peer) -> (Mock, Value) {
    let mut card = card(Kind::A2a);
    card["supportedInterfaces"][0]["url"] = format!("{}/a2a", agent.url).into();
    let server = Mock::start(move |_| std::future::ready(json_reply(card.clone()))).await;
    let url = format!("{}/billing.json?key=hush", server.url);
    (
        server,
        json!({"protocol": "a2a", "url": url, "headers": {"x-api-key": "hush"}}),
    )
}

#[tokio::test]
async fn another_origin_that_a_card_names_gets_no_credentials() {
    let peer = Peer::start(Kind::A2a).await;
    let (card_server, record) = card_server(&peer).await;
    let (app, _model) = serving("", record).await;
    assert_eq!(app.route(json!({"input": "hi"})).await["output"], "got: hi");
    assert_eq!(card_server.last().header("x-api-key"), Some("hush"));
    assert!(!format!("{:?}", peer.seen()).contains("hush"));
}

#[tokio::test]
async fn a_card_cannot_lead_outside_the_allowed_hosts() {
    let peer = Peer::start(Kind::A2a).await;
    let (card_server, record) = card_server(&peer).await;
    let host = card_server.url.trim_start_matches("http://");
    let config = format!(
        "{}[server]\nallowed_agent_hosts = ['{host}']",
        Model::start().await.config()
    );
    let reply = TestApp::start(&config).await.post("/agents", record).await;
    assert!(
        reply
            .problem(422, "invalid_request")
            .contains("allowed_agent_hosts")
    );
    assert!(peer.seen().is_empty());
}

#[tokio::test]
async fn the_size_limit_applies_to_a_card() {
    let peer = agent_with("description", "x".repeat(4096).into(), |_| None).await;
    let config = format!(
        "{}[limits]\nmax_reply_bytes = 4096",
        Model::start().await.config()
    );
    let reply = TestApp::start(&config)
        .await
        .post("/agents", peer.record())
        .await;
    assert!(
        reply
            .problem(422, "invalid_request")
            .contains("larger than 4096 bytes")
    );
}
