//! Tests of agents that are deleted or disabled while a request is under way.

use std::sync::Arc;

use reqwest::{Method, StatusCode};
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use crate::support::{Mock, Model, Seen, TestApp, each, routing};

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

#[tokio::test]
async fn a_request_whose_only_agent_is_deleted_during_the_decision_says_so() {
    let gate = Arc::new(Semaphore::new(0));
    let waiting = gate.clone();
    let model = Mock::start(move |seen: Seen| {
        let gate = waiting.clone();
        async move {
            gate.acquire().await.unwrap().forget();
            Model::answer(&seen)
        }
    })
    .await;
    let router = "[routers.safe]\nfallback_agent = 'desk'\nfallback_on_unavailable = true";
    let app = TestApp::start(&format!("{}{router}", Model::config_for(&model))).await;
    let agents = Mock::agents().await;
    app.register(agents.named(&["a", "b", "other", "desk"]))
        .await;
    let ask = |model, input| {
        let request = json!({"model": model, "messages": [{"role": "user", "content": input}]});
        app.post("/v1/chat/completions", request)
    };
    let (failed, recovered, ()) =
        tokio::join!(ask("router", "a=0.9"), ask("router/safe", "b=0.9"), async {
            model.arrived(2).await;
            app.delete("/agents/a").await.expect(204);
            app.delete("/agents/b").await.expect(204);
            gate.add_permits(2);
        });
    let message = failed.expect(502)["error"]["message"].to_string();
    assert!(message.contains("a was deleted or disabled"), "{message}");
    assert_eq!(
        recovered.expect(200)["decision"]["warnings"],
        json!(["b was deleted or disabled before it could be called"])
    );
}
