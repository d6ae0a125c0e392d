//! Tests that `limits.max_buffered_bytes` counts what a request causes to be allocated, and not
//! only what it sends.

use serde_json::{Value, json};

use super::{assert_memory_under, begin, held_model, in_flight_reaches, metric};
use crate::support::{Mock, Model, Reply, Seen, TestApp, eventually, routing};

const MB: usize = 1_000_000;

fn budget(bytes: usize) -> String {
    format!("[limits]\nmax_buffered_bytes = {bytes}\n")
}

async fn buffered(app: &TestApp) -> usize {
    metric(app, "router_buffered_bytes ").await as usize
}

#[track_caller]
fn assert_out_of_memory(reply: &Reply) {
    assert_eq!(reply.status, 503, "{:.500}", reply.text);
    assert!(reply.text.contains("limits.max_buffered_bytes"));
}

/// Returns agents that never answer, all with the same description.
fn hanging_agents(mock: &Mock, count: usize, description: &str) -> Value {
    let url = format!("{}/hanging", mock.url);
    let agent = |n| json!({"name": format!("a{n}"), "url": url, "description": description});
    (0..count).map(agent).collect()
}

/// A request of 200 bytes whose question about each agent is eight times that agent's description.
fn with_own_template() -> Value {
    json!({
        "input": "hi", "activation_threshold": 0.5, "dry_run": true,
        "relevance_question_template": "{{description}}".repeat(8),
    })
}

#[tokio::test]
async fn the_metric_shows_the_budget_in_use_and_returns_to_zero() {
    let (app, _model, agents) = routing("", &["hanging"]).await;
    let held = begin(
        &app,
        json!({"input": "hi", "decision_input": "x".repeat(MB)}),
    );
    agents.arrived(1).await;
    // Once for the request, and once for its call.
    assert!((2 * MB..2 * MB + MB / 3).contains(&buffered(&app).await));
    drop(held);
    eventually(async || buffered(&app).await == 0).await;
}

#[tokio::test]
async fn questions_from_a_requests_own_template_are_charged_before_they_are_rendered() {
    let (app, model, agents) = routing(&budget(10 * MB), &["first"]).await;
    app.register(hanging_agents(&agents, 200, &"d".repeat(8000)))
        .await;
    assert_out_of_memory(&app.post("/route", with_own_template()).await);
    assert!(model.seen().is_empty());

    let mut few = with_own_template();
    few["agents"] = json!(["a0", "a1"]);
    app.route(few).await;
}

#[tokio::test]
async fn no_question_is_rendered_for_the_local_model() {
    let app = TestApp::start(&budget(MB)).await;
    let agents = Mock::agents().await;
    app.register(hanging_agents(&agents, 20, &"x".repeat(8000)))
        .await;
    let mut request = with_own_template();
    app.route(request.clone()).await;
    request["agents"] = (0..20).map(|n| format!("a{n}")).collect();
    app.route(request).await;
}

#[tokio::test]
async fn the_probabilities_of_many_candidates_are_charged() {
    let (model, _release) = held_model().await;
    let app = TestApp::start(&Model::config_for(&model)).await;
    let agents = Mock::agents().await;
    app.register(hanging_agents(&agents, 5000, "d")).await;
    let _held = begin(&app, json!({"input": "hi"}));
    model.arrived(1).await;
    assert!(buffered(&app).await > 5000 * 64);
}

#[tokio::test]
async fn a_long_list_of_short_values_is_charged_at_its_parsed_size() {
    let (app, _model, agents) = routing(&budget(20 * MB), &["hanging", "fine"]).await;
    let tagged = |count| json!({"input": "hi", "agent": "hanging", "tags": vec!["a"; count]});
    let held = begin(&app, tagged(50_000));
    agents.arrived(1).await;
    assert!(buffered(&app).await > 50_000 * size_of::<String>());
    drop(held);
    in_flight_reaches(&app, 0).await;

    assert_out_of_memory(&app.post("/route", tagged(900_000)).await);
    let message = json!({"role": "user", "content": vec![0; 900_000]});
    let chat = json!({"model": "router", "messages": [message]});
    assert_out_of_memory(&app.post("/v1/chat/completions", chat).await);
    assert_memory_under(&app, 100);
}

#[tokio::test]
async fn a_body_with_more_than_a_million_values_is_refused() {
    let (app, _model, _agents) = routing("", &["a"]).await;
    let numbers =
        |count| json!({"input": {"numbers": vec![0; count]}, "agent": "a", "dry_run": true});
    app.route(numbers(999_990)).await;
    let refusal = app.post("/route", numbers(1_000_001)).await;
    assert!(
        refusal.text.contains("more than 1000000 JSON values"),
        "{}",
        refusal.text
    );
    assert_eq!(refusal.status, 400);
}

#[tokio::test]
async fn selecting_from_a_huge_array_or_object_takes_memory_in_proportion_to_the_reply() {
    let agent = Mock::start(async |seen: Seen| match seen.json["input"].as_str() {
        Some("array") => format!("[7{}]", ",0".repeat(8 * MB - 1)),
        _ => {
            let fields = String::from_iter((1..1_300_000).map(|n| format!(r#","{n}":0"#)));
            format!(r#"{{"0":7{fields}}}"#)
        }
    })
    .await;
    let app = TestApp::start(&Model::start().await.config()).await;
    app.register(json!({"name": "a", "url": agent.url, "output_pointer": "/0"}))
        .await;
    for input in ["array", "object"] {
        assert_eq!(app.route(json!({"input": input})).await["output"], 7);
    }
    assert_memory_under(&app, 130);
}

#[tokio::test]
async fn small_requests_are_charged_for_their_connections_and_calls() {
    let (app, _model, agents) = routing("", &["hanging1", "hanging2", "hanging3"]).await;
    let one = begin(&app, json!({"input": "hi", "agent": "hanging1"}));
    agents.arrived(1).await;
    let for_one_call = buffered(&app).await;
    assert!(for_one_call > 10_000);
    drop(one);
    eventually(async || buffered(&app).await == 0).await;

    let _three = begin(&app, json!({"input": "hi", "activation_threshold": 0.001}));
    agents.arrived(4).await;
    assert!(buffered(&app).await > for_one_call + 20_000);
}

#[tokio::test]
async fn a_read_whose_reply_does_not_fit_is_refused() {
    let (app, _model, agents) = routing(&budget(MB), &["first"]).await;
    app.get("/v1/models").await.expect(200);
    for batch in 0..8 {
        let agent = |n| json!({"name": format!("{batch}-{n:060}"), "url": agents.url});
        app.register((0..1000).map(agent).collect()).await;
    }
    assert_out_of_memory(&app.get("/v1/models").await);
    app.get("/agents?limit=1000").await.expect(200);
    app.get("/metrics").await.expect(200);
}
