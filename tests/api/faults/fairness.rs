//! Tests that operators and other keys keep working while one key fills a limit.

use reqwest::Method;
use serde_json::json;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;

use super::{begin, in_flight_reaches, metric};
use crate::support::{Mock, Model, Reply, TestApp, routing};

const KEYS: &str = r#"
    [[keys]]
    name = "ops"
    key = "ops-key"
    role = "admin"
    [[keys]]
    name = "busy"
    key = "busy-key"
    [[keys]]
    name = "quiet"
    key = "quiet-key"
"#;

async fn start_with_keys(limits: &str) -> (TestApp, Model, Mock) {
    let model = Model::start().await;
    let agents = Mock::agents().await;
    let mut app = TestApp::start(&format!("{}{KEYS}[limits]\n{limits}", model.config())).await;
    app.key = Some("ops-key".into());
    app.register(agents.named(&["hanging", "fine"])).await;
    (app, model, agents)
}

async fn route_as(app: &TestApp, key: &str, agent: &str) -> Reply {
    let request = app.client.post(format!("{}/route", app.url));
    let body = json!({"input": "hi", "agent": agent}).to_string();
    Reply::to(request.bearer_auth(key).body(body)).await
}

async fn disable(app: &TestApp, agent: &str) -> Reply {
    let path = format!("/agents/{agent}");
    app.send(Method::PATCH, &path, json!({"enabled": false}))
        .await
}

#[tokio::test]
async fn an_agent_can_be_disabled_at_max_in_flight_on_a_server_without_keys() {
    let (app, _model, agents) = routing("[limits]\nmax_in_flight = 1\n", &["hanging"]).await;
    let _held = begin(&app, json!({"input": "hi"}));
    agents.arrived(1).await;
    app.post("/route", json!({"input": "hi"}))
        .await
        .problem(503, "overloaded");
    disable(&app, "hanging").await.expect(200);
    app.register(agents.named(&["another"])).await;
}

#[tokio::test]
async fn one_key_may_fill_max_in_flight_but_each_other_key_keeps_a_bounded_reserve() {
    let (mut app, _model, agents) = start_with_keys("max_in_flight = 16").await;
    let hanging = json!({"input": "hi", "agent": "hanging"});
    app.key = Some("busy-key".into());
    let busy: Vec<_> = (0..16).map(|_| begin(&app, hanging.clone())).collect();
    agents.arrived(16).await;
    let refused = route_as(&app, "busy-key", "fine").await;
    refused.problem(503, "overloaded");
    route_as(&app, "quiet-key", "fine").await.expect(200);

    app.key = Some("quiet-key".into());
    let _quiet = [begin(&app, hanging.clone()), begin(&app, hanging)];
    agents.arrived(19).await;
    let refused = route_as(&app, "quiet-key", "fine").await;
    refused.problem(503, "overloaded");
    route_as(&app, "ops-key", "fine").await.expect(200);
    app.key = Some("ops-key".into());
    disable(&app, "hanging").await.expect(200);

    drop(busy);
    in_flight_reaches(&app, 2).await;
    route_as(&app, "quiet-key", "fine").await.expect(200);
}

#[tokio::test]
async fn one_keys_stalled_uploads_do_not_lock_out_other_keys_or_operators() {
    const BUDGET: usize = 1 << 20;
    let (app, _model, _agents) = start_with_keys(&format!("max_buffered_bytes = {BUDGET}")).await;
    let upload = format!(
        "POST /route HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer busy-key\r\n\
         Content-Length: 5000\r\n\r\n{}",
        " ".repeat(4000)
    );
    let mut stalled = Vec::new();
    while route_as(&app, "busy-key", "fine").await.status == 200 {
        assert!(stalled.len() < 500, "stalled uploads are not charged");
        let mut stream = TcpStream::connect(app.address).await.unwrap();
        stream.write_all(upload.as_bytes()).await.unwrap();
        stalled.push(stream);
    }

    route_as(&app, "quiet-key", "fine").await.expect(200);
    disable(&app, "hanging").await.expect(200);
    assert!(metric(&app, "router_buffered_bytes ").await > BUDGET as f64 * 0.9);
}
