//! However a request ends, it appears once in `/decisions` and in the metrics.

use serde_json::{Value, json};

use super::{begin, held_model, metric};
use crate::support::{Mock, Model, TestApp, each, eventually, routing};

/// Waits until the list has this many records, and returns them oldest first.
async fn records(app: &TestApp, count: usize) -> Vec<Value> {
    let mut records = Vec::new();
    eventually(async || {
        let mut list = app.get("/decisions").await.expect(200);
        records = std::mem::take(list["decisions"].as_array_mut().unwrap());
        records.len() >= count
    })
    .await;
    assert_eq!(records.len(), count, "{records:?}");
    records.reverse();
    records
}

fn summary(record: &Value) -> Value {
    let fields = ["reason", "selected", "failed", "error", "abandoned"];
    fields.iter().map(|field| record[field].clone()).collect()
}

async fn undecided(app: &TestApp, cause: &str) -> f64 {
    let series =
        format!(r#"router_decisions_total{{model="",reason="undecided",cause="{cause}"}}"#);
    metric(app, &series).await
}

#[tokio::test]
async fn a_request_that_gets_no_decision_is_recorded_with_its_error() {
    let (app, _model, _agents) = routing("[server]\nrecord_inputs = true\n", &["a", "b"]).await;
    let chat = json!({"model": "router", "messages": [{"role": "user", "content": "down"}]});
    for (path, request, status) in [
        ("/route", json!({"input": "down"}), 502),
        ("/route", json!({"input": "down", "stream": true}), 502),
        ("/v1/chat/completions", chat, 502),
        ("/route", json!({"input": "hi", "tags": ["none"]}), 409),
    ] {
        app.post(path, request).await.expect(status);
    }
    let records = Value::from(records(&app, 4).await);
    assert_eq!(
        summary(&records[0]),
        json!(["undecided", [], [], "decision_failed", null])
    );
    assert_eq!(
        each(&records, "error"),
        json!([
            "decision_failed",
            "decision_failed",
            "decision_failed",
            "no_agents"
        ])
    );
    assert_eq!(
        each(&records, "input"),
        json!(["down", "down", "down", "hi"])
    );
    assert_eq!(undecided(&app, "decision_failed").await, 3.0);
    assert_eq!(undecided(&app, "no_agents").await, 1.0);
    // No model said that none of the agents fits.
    let no_match = app.get("/decisions?no_match=true").await.expect(200);
    assert_eq!(no_match["decisions"], json!([]));
}

#[tokio::test]
async fn a_request_that_times_out_or_is_abandoned_while_deciding_is_recorded() {
    let ((model, _release), agents) = (held_model().await, Mock::agents().await);
    let app = TestApp::start(&Model::config_for(&model)).await;
    app.register(agents.named(&["a", "b"])).await;

    let waiting = begin(&app, json!({"input": "abandoned"}));
    model.arrived(1).await;
    drop(waiting);
    records(&app, 1).await;
    let late = app
        .post("/route", json!({"input": "late", "timeout_ms": 50}))
        .await;
    late.problem(504, "decision_timeout");

    let records = records(&app, 2).await;
    assert_eq!(
        summary(&records[0]),
        json!(["undecided", [], [], null, true])
    );
    assert_eq!(
        summary(&records[1]),
        json!(["undecided", [], [], "decision_timeout", null])
    );
    assert_eq!(undecided(&app, "abandoned").await, 1.0);
}

#[tokio::test]
async fn a_disconnect_during_the_calls_keeps_the_decision_and_the_results_so_far() {
    let (app, _model, agents) = routing("", &["first", "hanging", "last"]).await;
    for (round, stream) in [false, true].into_iter().enumerate() {
        let waiting = begin(
            &app,
            json!({
                "input": "first=0.9 hanging=0.8 last=0.7", "activation_threshold": 0.5,
                "tool_execution_mode": "SEQUENTIAL", "stream": stream,
            }),
        );
        agents.arrived(2 * (round + 1)).await;
        drop(waiting);
        let record = records(&app, round + 1).await.pop().unwrap();
        assert_eq!(
            summary(&record),
            json!([
                "model",
                ["first", "hanging", "last"],
                ["hanging", "last"],
                null,
                true
            ])
        );
        assert_eq!(record["probability"], 0.7);
    }
    for (agent, status) in [
        ("first", "ok"),
        ("hanging", "cancelled"),
        ("last", "skipped"),
    ] {
        let series = format!(r#"router_agent_results_total{{agent="{agent}",status="{status}"}}"#);
        assert_eq!(metric(&app, &series).await, 2.0, "{agent}");
    }
    assert_eq!(metric(&app, "router_decisions_total").await, 2.0);
}

#[tokio::test]
async fn failed_agents_are_recorded_with_the_error_and_an_invalid_request_is_not_recorded() {
    let (app, _model, _agents) = routing("", &["failing"]).await;
    app.post("/route", json!({"input": "hi", "agent": "unknown"}))
        .await
        .expect(422);
    app.post("/route", json!({"input": "hi"})).await.expect(502);
    assert_eq!(
        summary(&records(&app, 1).await[0]),
        json!([
            "only_candidate",
            ["failing"],
            ["failing"],
            "agents_failed",
            null
        ])
    );
}

#[tokio::test]
async fn every_route_in_the_openapi_file_is_counted_under_its_own_path() {
    let (app, _model, _agents) = routing("", &[]).await;
    let api = app.get("/openapi.json").await.expect(200);
    let described = api["paths"].as_object().unwrap().keys().map(String::as_str);
    for route in described.chain(["/", "/openapi.yaml", "/console/{file}"]) {
        app.get(&route.replace(['{', '}'], "")).await;
        let series = format!(r#"router_requests_total{{route="{route}","#);
        eventually(async || metric(&app, &series).await > 0.0).await;
    }
    let other = r#"router_requests_total{route="other","#;
    assert_eq!(metric(&app, other).await, 0.0);
    app.get("/agents/a/b/c").await.expect(404);
    eventually(async || metric(&app, other).await == 1.0).await;
}
