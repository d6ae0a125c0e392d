//! Tests that input at each default limit is accepted, and that input beyond it is refused with an
//! error that names the limit.

use reqwest::Method;
use serde_json::{Value, json};

use super::{assert_memory_under, begin, failure, in_flight_reaches};
use crate::support::{Mock, Reply, Seen, TestApp, routing};

const KIB: usize = 1024;
const MIB: usize = 1024 * KIB;
/// Several times the memory that one request of the largest size needs.
const MEMORY_CAP_MIB: usize = 256;
/// Enough for a hundred errors of 400 characters, each in the list and again in the detail.
const REFUSAL_BYTES: usize = 100 * KIB;

async fn post(app: &TestApp, path: &str, body: String) -> Reply {
    Reply::to(app.request(Method::POST, path).body(body)).await
}

#[track_caller]
fn assert_refused(reply: &Reply, status: u16, limit: &str) {
    assert!(
        reply.status == status && reply.text.len() < REFUSAL_BYTES,
        "{:.500}",
        reply.text
    );
    assert!(
        reply.text.contains(&format!("limits.{limit}")),
        "{}",
        reply.text
    );
}

#[tokio::test]
async fn a_request_may_be_as_large_and_as_deep_as_its_limits_and_no_more() {
    let (app, _model, agents) = routing("", &["a", "b"]).await;
    let sized = |bytes: usize| format!(r#"{{"input":"a=0.99 {}"}}"#, "x".repeat(bytes - 19));
    post(&app, "/route", sized(4 * MIB)).await.expect(200);
    assert_eq!(agents.last().text.len(), 4 * MIB);
    assert_refused(
        &post(&app, "/route", sized(4 * MIB + 1)).await,
        413,
        "max_body_bytes",
    );

    let nested = |depth: usize| {
        format!(
            r#"{{"input":{}"a=0.99"{}}}"#,
            r#"{"k":"#.repeat(depth - 1),
            "}".repeat(depth - 1)
        )
    };
    let deepest = nested(128).replacen('{', r#"{"agent":"a","conversation_id":"c","#, 1);
    assert_eq!(post(&app, "/route", deepest).await.status, 200);
    for depth in [129, 500_000] {
        assert_refused(
            &post(&app, "/route", nested(depth)).await,
            400,
            "max_json_depth",
        );
    }

    for field in ["choice_question", "relevance_question_template"] {
        let asking = |bytes: usize| json!({"input": "a=0.99", field: format!("{}{{{{name}}}}", "?".repeat(bytes - 8))});
        app.route(asking(2 * KIB)).await;
        assert_refused(
            &app.post("/route", asking(2 * KIB + 1)).await,
            422,
            "max_question_bytes",
        );
    }
    assert_memory_under(&app, MEMORY_CAP_MIB);
}

#[tokio::test]
async fn a_body_full_of_small_mistakes_gets_a_short_refusal() {
    let (app, _model, _agents) = routing("", &["a", "b"]).await;
    let many = |item: &str| vec![item; 1_000_000 / (item.len() + 1)].join(",");
    let unknown: Vec<_> = (0..80_000).map(|n| format!(r#""k{n}":0"#)).collect();
    for (path, body) in [
        (
            "/route",
            format!(r#"{{"input":"hi","history":[{}]}}"#, many("{}")),
        ),
        (
            "/route",
            format!(r#"{{"input":"hi","agents":[{}]}}"#, many(r#""z""#)),
        ),
        (
            "/route",
            format!(r#"{{"input":"hi",{}}}"#, unknown.join(",")),
        ),
        ("/agents", format!("[{}]", many("{}"))),
        (
            "/agents/a/examples",
            format!(r#"{{"examples":[{}]}}"#, many(r#""""#)),
        ),
    ] {
        let start = body[..40].to_owned();
        let reply = post(&app, path, body).await;
        assert!(
            reply.status == 422 && reply.text.len() < REFUSAL_BYTES,
            "{start}: {:.500}",
            reply.text
        );
        assert_memory_under(&app, MEMORY_CAP_MIB);
    }
}

#[tokio::test]
async fn an_agents_texts_and_reply_may_be_as_large_as_their_limits_and_no_more() {
    let (app, _model, _agents) = routing("", &["a"]).await;
    let echo = Mock::start(async |seen: Seen| {
        "x".repeat(seen.json["input"].as_str().unwrap().parse().unwrap())
    })
    .await;
    let agent = |description: usize, example: usize| json!({"name": "big", "url": echo.url, "description": "d".repeat(description), "examples": ["e".repeat(example)]});
    assert_refused(
        &app.post("/agents", agent(8 * KIB + 1, 1)).await,
        422,
        "max_description_bytes",
    );
    assert_refused(
        &app.post("/agents", agent(1, 2 * KIB + 1)).await,
        422,
        "max_example_bytes",
    );
    app.register(agent(8 * KIB, 2 * KIB)).await;

    let asking_for = |bytes: usize| json!({"input": bytes.to_string(), "agent": "big"});
    assert_eq!(
        app.route(asking_for(16 * MIB)).await["output"]
            .as_str()
            .unwrap()
            .len(),
        16 * MIB
    );
    assert_eq!(
        failure(&app, asking_for(16 * MIB + 1)).await,
        "reply_too_large"
    );
    assert_memory_under(&app, MEMORY_CAP_MIB);
}

#[tokio::test]
async fn a_full_registry_routes_and_accepts_nothing_more() {
    let (app, _model, agents) = routing("", &["a"]).await;
    app.delete("/agents/a").await.expect(204);
    let examples: Vec<_> = (0..10).map(|n| format!("e{n}")).collect();
    let agent = |n| json!({"name": format!("a{n}"), "url": format!("{}/a{n}", agents.url), "examples": examples});
    let all: Value = (0..10_000).map(agent).collect();
    app.register(all).await;

    let one_more = app.post("/agents", agents.named(&["extra"])).await;
    assert_refused(&one_more, 422, "max_agents");
    let one_more = app
        .post("/agents/a0/examples", json!({"examples": ["extra"]}))
        .await;
    assert_refused(&one_more, 422, "max_examples");
    let reply = app
        .route(json!({"input": "a9999=0.99", "agents": ["a0", "a9999"]}))
        .await;
    assert_eq!(reply["output"], "a9999 answers");
    assert_memory_under(&app, MEMORY_CAP_MIB);
}

#[tokio::test]
async fn the_total_size_of_buffered_bodies_is_limited() {
    let config = "[limits]\nmax_buffered_bytes = 3500000\n";
    let (app, _model, agents) = routing(config, &["hanging", "fine"]).await;
    let large = |agent| json!({"input": "x".repeat(1_300_000), "agent": agent, "dry_run": true});
    let held = begin(
        &app,
        json!({"input": "hi", "decision_input": "x".repeat(1_300_000), "agent": "hanging"}),
    );
    agents.arrived(1).await;
    assert_refused(
        &app.post("/route", large("fine")).await,
        503,
        "max_buffered_bytes",
    );
    app.route(json!({"input": "small", "agent": "fine"})).await;
    drop(held);
    in_flight_reaches(&app, 0).await;
    app.route(large("fine")).await;
}

#[tokio::test]
async fn the_copies_that_a_fan_out_makes_of_a_large_input_count_too() {
    let names: Vec<_> = (0..60).map(|n| format!("a{n}")).collect();
    let names: Vec<_> = names.iter().map(String::as_str).collect();
    let (app, _model, agents) = routing("[limits]\nmax_buffered_bytes = 5000000\n", &names).await;
    let request = |mode| json!({"input": "x".repeat(1_000_000), "activation_threshold": 0.005, "tool_execution_mode": mode});
    let reply = app.post("/route", request("PARALLEL")).await;
    assert_refused(&reply, 503, "max_buffered_bytes");
    assert!(agents.seen().is_empty());

    let mut sequential = request("SEQUENTIAL");
    sequential["max_agents"] = 6.into();
    assert_eq!(app.route(sequential).await["status"], "ok");
}
