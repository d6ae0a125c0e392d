//! Tests that `limits.max_buffered_bytes` counts what a request causes to be allocated, and not
//! only what it sends.

use serde_json::{Value, json};

use super::{assert_memory_under, begin, held_model, in_flight_reaches, metric};
use crate::support::{Mock, Model, Reply, TestApp, eventually, routing};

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
    assert!((MB..MB + MB / 5).contains(&buffered(&app).await));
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
    let held = begin(&app, tagged(100_000));
    agents.arrived(1).await;
    assert!(buffered(&app).await > 100_000 * size_of::<String>());
    drop(held);
    in_flight_reaches(&app, 0).await;

    assert_out_of_memory(&app.post("/route", tagged(900_000)).await);
    let message = json!({"role": "user", "content": vec![0; 1_900_000]});
    let chat = json!({"model": "router", "messages": [message]});
    assert_out_of_memory(&app.post("/v1/chat/completions", chat).await);
    assert_memory_under(&app, 100);
}

#[tokio::test]
async fn an_input_stays_charged_only_at_its_size_as_text() {
    let (app, _model, agents) = routing("", &["hanging"]).await;
    let numbers = json!({"numbers": vec![0; MB / 2]});
    let _held = begin(&app, json!({"input": "hi", "decision_input": numbers}));
    agents.arrived(1).await;
    assert!(buffered(&app).await < 2 * MB);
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
async fn the_list_of_models_is_charged() {
    let (app, _model, agents) = routing(&budget(MB), &["first"]).await;
    app.get("/v1/models").await.expect(200);
    for batch in 0..8 {
        let agent = |n| json!({"name": format!("{batch}-{n:060}"), "url": agents.url});
        app.register((0..1000).map(agent).collect()).await;
    }
    assert_out_of_memory(&app.get("/v1/models").await);
}
