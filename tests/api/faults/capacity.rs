//! Tests that work beyond the router's capacity is refused at once, and that capacity is released
//! afterwards.

use reqwest::Method;
use serde_json::json;

use super::{begin, failure, in_flight_reaches};
use crate::support::{Mock, Model, Reply, TestApp, routing};

#[tokio::test]
async fn a_slow_agent_fills_only_its_own_slots() {
    let config = "[limits]\nmax_in_flight_per_agent = 2\n[breaker]\nfailures = 1\n";
    let (app, _model, agents) = routing(config, &["hanging", "fine"]).await;
    let slow = json!({"input": "hi", "agent": "hanging"});
    let calls = [begin(&app, slow.clone()), begin(&app, slow.clone())];
    agents.arrived(2).await;
    let edit = json!({"description": "An edit frees no slot"});
    app.send(Method::PATCH, "/agents/hanging", edit)
        .await
        .expect(200);
    assert_eq!(failure(&app, slow.clone()).await, "overloaded");
    app.route(json!({"input": "hi", "agent": "fine"})).await;

    drop(calls);
    in_flight_reaches(&app, 0).await;
    let _call = begin(&app, slow);
    agents.arrived(4).await;
}

#[tokio::test]
async fn requests_beyond_max_in_flight_are_shed_but_never_the_probes() {
    let (app, model, agents) = routing("[limits]\nmax_in_flight = 2\n", &["hanging", "fine"]).await;
    let slow = json!({"input": "hi", "agent": "hanging"});
    let plain = begin(&app, slow.clone());
    let stream = app.stream("/route", slow).await;
    agents.arrived(2).await;

    let shed = app.post("/route", json!({"input": "fine=0.99"})).await;
    assert!(shed.problem(503, "overloaded").contains("max_in_flight"));
    assert_eq!(shed.header("retry-after"), "1");
    assert!(model.seen().is_empty());
    for path in ["/healthz", "/readyz", "/metrics"] {
        app.get(path).await.expect(200);
    }

    drop((plain, stream));
    in_flight_reaches(&app, 0).await;
    app.route(json!({"input": "fine=0.99"})).await;
}

#[tokio::test]
async fn a_key_over_its_rate_limit_gets_retry_after_and_other_keys_are_unaffected() {
    let config = r#"
        [[keys]]
        name = "ops"
        key = "ops-key"
        role = "admin"
        [[keys]]
        name = "app"
        key = "app-key"
        requests_per_minute = 1
        burst = 2
    "#;
    let model = Model::start().await;
    let agents = Mock::agents().await;
    let mut app = TestApp::start(&format!("{}{config}", model.config())).await;
    app.key = Some("ops-key".into());
    app.register(agents.named(&["a"])).await;
    let ask = async |key: &str| {
        let request = app
            .client
            .post(format!("{}/route", app.url))
            .bearer_auth(key);
        Reply::to(request.body(r#"{"input": "hi"}"#)).await
    };
    for path in ["/key", "/v1/models", "/v1/models/router"] {
        let request = app.client.get(format!("{}{path}", app.url));
        Reply::to(request.bearer_auth("app-key")).await.expect(200);
    }
    assert_eq!(
        [ask("app-key").await.status, ask("app-key").await.status],
        [200, 200]
    );
    let refused = ask("app-key").await;
    refused.problem(429, "rate_limited");
    assert!((1..=60).contains(&refused.header("retry-after").parse::<u32>().unwrap()));
    for method in [reqwest::Method::GET, reqwest::Method::DELETE] {
        let guess = app
            .client
            .request(method, format!("{}/conversations/1", app.url));
        Reply::to(guess.bearer_auth("app-key"))
            .await
            .problem(429, "rate_limited");
    }
    assert_eq!(agents.seen().len(), 2);
    ask("ops-key").await.expect(200);
}
