//! Tests of `[llm]`, with a mock chat server in place of a provider.

mod commands;
mod examples;
mod hand_over;
mod providers;

use axum::response::Response;
use serde_json::{Value, json};

use crate::support::{Mock, Seen, TestApp, eventually, json_reply};

/// The agents are never called, or the reply does not matter.
const URL: &str = "http://127.0.0.1:9/";

/// Only its generated examples lead to `zeta`.
fn agents() -> Value {
    json!([
        {"name": "weather", "url": URL, "description": "Weather forecasts"},
        {"name": "zeta", "url": URL, "description": "The second floor's desk"},
    ])
}

const RAIN: &str = "Will it rain tomorrow?";
const FROZEN: &str = "My laptop has frozen";

fn recorded_examples(agent: &str) -> Value {
    match agent {
        "weather" => json!([
            "Is it sunny?",
            "Do I need an umbrella?",
            "forecast for Oslo"
        ]),
        "zeta" => json!([
            "laptop froze again",
            "My computer is stuck",
            "The screen is frozen"
        ]),
        other => json!([format!("A question for {other}")]),
    }
}

fn last_message(seen: &Seen) -> &str {
    let messages = seen.json["messages"].as_array().unwrap();
    messages.last().unwrap()["content"].as_str().unwrap()
}

/// Returns what a call for examples is about, or `None` for a decision.
fn example_request(seen: &Seen) -> Option<Value> {
    serde_json::from_str(last_message(seen)).ok()
}

fn example_requests(server: &Mock) -> Vec<Value> {
    server.seen().iter().filter_map(example_request).collect()
}

fn completion(choice: Value) -> Response {
    let usage = json!({"prompt_tokens": 120, "completion_tokens": 7});
    json_reply(json!({"choices": [choice], "usage": usage}))
}

fn says(content: impl ToString) -> Response {
    completion(json!({"message": {"content": content.to_string()}}))
}

/// A model without logprobs that writes the recorded examples, and sends rain to `weather` and all
/// else to `zeta`.
fn answer(seen: &Seen) -> Response {
    match example_request(seen) {
        Some(request) => {
            says(json!({"examples": recorded_examples(request["agent"].as_str().unwrap())}))
        }
        None if last_message(seen).contains("rain") => says(json!({"weather": 0.9})),
        None => says(json!({"zeta": 0.9})),
    }
}

async fn llm() -> Mock {
    Mock::start(async |seen: Seen| answer(&seen)).await
}

/// Other keys of `[llm]`, or other tables, may follow.
fn config(server: &Mock) -> String {
    format!("[llm]\nmodel = 'double'\nurl = '{}'\n", server.url)
}

/// Waits until no agent is waiting for examples, and returns the agents.
async fn all_written(app: &TestApp) -> Value {
    eventually(async || !app.get("/agents").await.text.contains("\"generation\"")).await;
    app.get("/agents").await.json["agents"].take()
}

async fn decide(app: &TestApp, input: &str) -> Value {
    app.route(json!({"input": input, "dry_run": true})).await["decision"].take()
}
