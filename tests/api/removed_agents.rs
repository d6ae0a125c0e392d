//! Tests of agents that are deleted or disabled while a request is under way.

use std::sync::Arc;

use reqwest::{Method, StatusCode};
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use crate::support::{Mock, Seen, each, routing};

/// Returns agents that wait for a permit before each reply. `/busy` replies with 503.
async fn gated_agents() -> (Mock, Arc<Semaphore>) {
    let gate = Arc::new(Semaphore::new(0));
    let waiting = gate.clone();
    let agents = Mock::start(move |seen: Seen| {
        let gate = waiting.clone();
        async move {
            gate.acquire().await.unwrap().forget();
            let status = if seen.path == "/busy" { 503 } else { 200 };
            (StatusCode::from_u16(status).unwrap(), "done")
        }
    });
    (agents.await, gate)
}

#[tokio::test]
async fn an_agent_that_is_deleted_or_disabled_while_a_request_waits_is_skipped() {
    let (app, _model, _agents) = routing("", &["unused"]).await;
    let (agents, gate) = gated_agents().await;
    app.register(agents.named(&["first", "deleted", "disabled", "last"]))
        .await;
    let request = app.route(json!({
        "input": "first=0.9 deleted=0.9 disabled=0.9 last=0.9", "activation_threshold": 0.5,
        "tool_execution_mode": "SEQUENTIAL", "on_error": "abort",
    }));
    let (reply, ()) = tokio::join!(request, async {
        agents.arrived(1).await;
        app.delete("/agents/deleted").await.expect(204);
        app.post("/config/reload", Value::Null).await.expect(200);
        let off = json!({"enabled": false});
        let disabled = app.send(Method::PATCH, "/agents/disabled", off);
        disabled.await.expect(200);
        gate.add_permits(4);
    });
    assert_eq!(
        each(&reply["results"], "status"),
        json!(["ok", "skipped", "skipped", "ok"])
    );
    assert_eq!(
        reply["results"][1]["warnings"],
        json!(["deleted was deleted or disabled before it could be called"])
    );
    assert_eq!(agents.seen().len(), 2);
}

#[tokio::test]
async fn an_agent_that_is_deleted_during_a_call_is_not_retried() {
    let (app, _model, _agents) = routing("", &["unused"]).await;
    let (agents, gate) = gated_agents().await;
    let mut busy = agents.named(&["busy"]);
    busy[0]["retries"] = 2.into();
    app.register(busy).await;
    let request = app.post("/route", json!({"input": "busy=0.9"}));
    let (reply, ()) = tokio::join!(request, async {
        agents.arrived(1).await;
        app.delete("/agents/busy").await.expect(204);
        gate.add_permits(3);
    });
    assert!(
        reply
            .problem(502, "agents_failed")
            .contains("before its retry")
    );
    assert_eq!(agents.seen().len(), 1);
}
