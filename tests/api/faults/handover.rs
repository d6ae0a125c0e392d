//! Tests of how soon a request moves on from a model that hangs or is rate-limited.

use axum::http::StatusCode;
use axum::response::IntoResponse;
use serde_json::{Value, json};

use super::held_model;
use crate::support::{Mock, Model, Seen, TestApp, eventually};

async fn serving(config: &str) -> (TestApp, Mock) {
    let app = TestApp::start(config).await;
    let agents = Mock::agents().await;
    app.register(agents.named(&["a", "b", "desk"])).await;
    (app, agents)
}

/// Starts a model that answers its first call with 429, and all others properly.
async fn limited_once(seconds: &'static str) -> Mock {
    Mock::start(move |seen: Seen| {
        std::future::ready(match seen.number {
            0 => (StatusCode::TOO_MANY_REQUESTS, [("retry-after", seconds)]).into_response(),
            _ => Model::answer(&seen),
        })
    })
    .await
}

fn warnings(reply: &Value) -> String {
    reply["decision"]["warnings"].to_string()
}

#[tokio::test]
async fn a_rate_limited_model_is_left_at_once_and_skipped_by_later_requests() {
    let limited = limited_once("25").await;
    let next = Model::start().await;
    let (app, _agents) = serving(&(Model::config_for(&limited) + &next.config())).await;
    for (input, reason) in [("b=0.9", "answered 429"), ("b=0.8", "Retry-After")] {
        let reply = app.route(json!({"input": input})).await;
        assert_eq!(reply["output"], "b answers");
        assert!(warnings(&reply).contains(reason), "{reply}");
    }
    assert_eq!((limited.seen().len(), next.seen().len()), (1, 2));
}

#[tokio::test]
async fn a_rate_limited_model_is_asked_again_once_its_time_has_passed() {
    let limited = limited_once("1").await;
    let config = Model::config_for(&limited) + "[routing]\nfallback_agent = \"desk\"\n";
    let (app, _agents) = serving(&config).await;
    let output = async || app.route(json!({"input": "b=0.9"})).await["output"].take();
    assert_eq!(output().await, "desk answers");
    eventually(async || output().await == "b answers").await;
    assert_eq!(limited.seen().len(), 2);
}

#[tokio::test]
async fn a_request_with_nothing_to_hand_over_to_still_asks_a_rate_limited_model() {
    let limited = limited_once("600").await;
    let (app, _agents) = serving(&Model::config_for(&limited)).await;
    let with_fallback = json!({"input": "b=0.9", "fallback_agent": "desk"});
    assert_eq!(app.route(with_fallback).await["output"], "desk answers");
    let reply = app.route(json!({"input": "b=0.9"})).await;
    assert_eq!(reply["output"], "b answers");

    let after_its_answer = json!({"input": "b=0.8", "fallback_agent": "desk"});
    assert_eq!(app.route(after_its_answer).await["output"], "b answers");
}

#[tokio::test]
async fn a_model_that_hangs_is_retried_only_if_there_is_nothing_to_hand_over_to() {
    let other = Model::start().await;
    let unsure = other.config() + "accept_above = 0.99\n";
    let fallback = "[routing]\nfallback_agent = \"desk\"\n";
    for (before, after, output, attempts) in [
        ("", &*other.config(), json!("b answers"), 1),
        (&*unsure, "", json!("b answers"), 1),
        ("", fallback, json!("desk answers"), 1),
        ("", "", Value::Null, 3),
    ] {
        let (hanging, _release) = held_model().await;
        let entry = Model::config_for(&hanging);
        let (app, _agents) = serving(&format!("{before}{entry}timeout_ms = 1000\n{after}")).await;
        let reply = app.post("/route", json!({"input": "b=0.6 a=0.4"})).await;
        assert_eq!(reply.json["output"], output, "{}", reply.text);
        hanging.arrived(attempts).await;
        assert_eq!(hanging.seen().len(), attempts);
    }
}
