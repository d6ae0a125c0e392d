//! The stored decision log, feedback, and learning from a remote model.

mod decision_log;
mod erasure;
mod export;
mod feedback;
mod similar;
mod takeover;

use serde_json::{Value, json};

use crate::support::TestApp;

const RECORDING: &str = "[server]\nrecord_inputs = true\n";

async fn give(app: &TestApp, feedback: Value) -> Value {
    app.post("/feedback", feedback).await.expect(201)
}

async fn label(app: &TestApp, input: &str, expected: &[&str]) -> Value {
    give(app, json!({"input": input, "expected": expected})).await
}

async fn labels(app: &TestApp, query: &str) -> Value {
    app.get(&format!("/feedback?{query}")).await.expect(200)["labels"].take()
}

async fn decide(app: &TestApp, request: Value) -> Value {
    app.route(request).await["decision"].take()
}

/// Returns a decision's reason and its agents.
async fn outcome(app: &TestApp, request: Value) -> Value {
    let decision = decide(app, request).await;
    json!([decision["reason"], decision["selected"]])
}

/// Starts a second router on the same store.
async fn replica(app: &TestApp, config: &str) -> TestApp {
    let file = app.dir().join("decision-router.db");
    TestApp::start(&format!(
        "{config}[store]\nurl = 'sqlite://{}'\n",
        file.display()
    ))
    .await
}

async fn metric(app: &TestApp, series: &str) -> f64 {
    let text = app.get("/metrics").await.text;
    let value = text.lines().find_map(|line| line.strip_prefix(series));
    value.expect(series).trim().parse().unwrap()
}
