//! Tests of a router that is an agent of another.

use serde_json::json;

use super::{send, summary};
use crate::support::rpc::register_varied;
use crate::support::{TestApp, each, routing};

async fn register(upper: &TestApp, name: &str, url: &str) {
    upper
        .register(json!({"name": name, "url": url, "protocol": "a2a"}))
        .await;
}

#[tokio::test]
async fn a_lower_router_answers_asks_and_hands_back_what_nobody_fits() {
    let (lower, _model, _agents) = routing("[routing]\nmin_probability = 0.5", &["payroll"]).await;
    let _varied = register_varied(&lower).await;
    let (upper, _upper_model, _upper_agents) = routing("", &["desk"]).await;
    register(&upper, "hr", &format!("{}/a2a", lower.url)).await;
    assert!(
        upper.get("/agents/hr").await.json["description"]
            .as_str()
            .unwrap()
            .contains("payroll")
    );

    let answered = upper.route(json!({"input": "hr=0.9 payroll=0.9"})).await;
    assert_eq!(
        (&answered["output"], &answered["results"][0]["warnings"]),
        (&json!("payroll answers"), &json!(null))
    );
    let handed_back = upper.route(json!({"input": "hr=0.9 none=0.8"})).await;
    assert_eq!(
        each(&handed_back["results"], "status"),
        json!(["declined", "ok"])
    );
    assert_eq!(handed_back["output"], "desk answers");

    let asked = upper
        .route(json!({"input": "hr=0.9 asker=0.9", "conversation_id": "c"}))
        .await;
    assert_eq!(
        json!([asked["status"], asked["output"]]),
        json!(["input_required", "Which currency?"])
    );
    let paid = upper
        .route(json!({"input": "EUR", "conversation_id": "c"}))
        .await;
    assert_eq!(
        json!([paid["status"], paid["output"]]),
        json!(["ok", "Paid in EUR"])
    );
}

#[tokio::test]
async fn data_and_files_pass_through_two_routers_both_ways() {
    let (lower, _model, _agents) = routing("", &["other"]).await;
    let varied = register_varied(&lower).await;
    let (upper, _upper_model, _upper_agents) = routing("", &["desk"]).await;
    register(&upper, "art", &lower.url).await;
    let parts = json!([{"text": "art=0.9 painter=0.9"}, {"data": {"size": 2}}, {"raw": "SGk=", "filename": "a.txt"}]);
    let task = send(&upper, "", json!({"parts": parts})).await;
    assert_eq!(
        task["artifacts"][0]["parts"],
        json!([{"raw": "UE5H", "mediaType": "image/png"}])
    );
    assert_eq!(
        varied.last().json["parts"],
        json!([{"data": {"size": 2}}, {"file": {"name": "a.txt", "data": "SGk="}}])
    );
}

#[tokio::test]
async fn a_lower_routers_partial_answer_gives_a_warning() {
    let (lower, _model, _agents) =
        routing("[routing]\nactivation_threshold = 0.5", &["a", "failing"]).await;
    let (upper, _upper_model, _upper_agents) = routing("", &["desk"]).await;
    register(&upper, "lower", &lower.url).await;
    let reply = upper
        .route(json!({"input": "lower=0.9 a=0.9 failing=0.9"}))
        .await;
    assert!(
        reply["results"][0]["warnings"][0]
            .as_str()
            .unwrap()
            .contains("not all of its own agents")
    );
}

#[tokio::test]
async fn a_loop_stops_and_names_itself() {
    let (app, _model, _agents) = routing("", &["other"]).await;
    register(&app, "itself", &app.url).await;
    let looped = app.post("/route", json!({"input": "itself=0.9"})).await;
    assert!(looped.problem(508, "routing_loop").contains("in a circle"));
    let task = send(&app, "itself=0.9", json!({})).await;
    assert!(
        matches!(summary(&task), ("FAILED", cause) if cause.starts_with("the request went round"))
    );
}
