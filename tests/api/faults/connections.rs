//! Tests with more connections than the limit on open files allows.

use futures_util::future::join_all;
use reqwest::Method;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::begin;
use super::clients::{POST, connect_and_send};
use crate::support::{Mock, Model, TestApp, eventually, routing, soon};

/// The limit on open files, and the requests and connections that it allows.
const FILES: usize = 120;
const REQUESTS: usize = 16;
const CONNECTIONS: usize = 24;
/// Longer than a test waits, so that no timeout frees a connection.
const NEVER_MS: u32 = 600_000;
const PROBE: &str = "GET /healthz HTTP/1.1\r\nhost: localhost\r\n\r\n";

async fn start(files: usize) -> (TestApp, Model, Mock) {
    let (model, agents) = (Model::start().await, Mock::agents().await);
    let config = format!(
        "{}[limits]\nclient_timeout_ms = {NEVER_MS}\n[routing]\ntimeout_ms = {NEVER_MS}\nmax_agents = {files}\n",
        model.config()
    );
    let mut app = TestApp::start_with_file_limit(&config, files).await;
    // Each request must get a new connection, as a probe does.
    let client = reqwest::Client::builder().no_proxy().tls_certs_only([]);
    app.client = client.pool_max_idle_per_host(0).build().unwrap();
    let mut records = agents.named(&["hanging", "a"]);
    records[0]["timeout_ms"] = NEVER_MS.into();
    app.register(records).await;
    (app, model, agents)
}

async fn open(app: &TestApp, count: usize, start: &str) -> Vec<TcpStream> {
    let mut streams = Vec::new();
    for _ in 0..count {
        streams.push(connect_and_send(app, start).await);
    }
    streams
}

fn route_request(agent: &str) -> String {
    let body = json!({"input": "hi", "agent": agent}).to_string();
    format!("{POST}content-length: {}\r\n\r\n{body}", body.len())
}

async fn status(stream: &mut TcpStream) -> u16 {
    let mut start = [0; "HTTP/1.1 200".len()];
    soon(stream.read_exact(&mut start)).await.unwrap();
    str::from_utf8(&start[9..]).unwrap().parse().unwrap()
}

async fn assert_operators_get_in(app: &TestApp) {
    for path in ["/healthz", "/readyz", "/metrics", "/agents"] {
        app.get(path).await.expect(200);
    }
}

#[tokio::test]
async fn hundreds_of_idle_connections_at_1024_files_lock_nobody_out() {
    rlimit::increase_nofile_limit(u64::MAX).unwrap();
    let (app, _model, _agents) = start(1024).await;
    let mut idle = Vec::new();
    for more in [320, 180] {
        idle.extend(open(&app, more, "").await);
        assert_operators_get_in(&app).await;
    }
    app.log_with("max_in_flight=300").await;
    app.log_with("too many connections").await;
}

#[tokio::test]
async fn a_small_memory_budget_bounds_the_idle_connections() {
    rlimit::increase_nofile_limit(u64::MAX).unwrap();
    let config = format!("[limits]\nclient_timeout_ms = {NEVER_MS}\nmax_buffered_bytes = 1000000");
    let (app, _model, _agents) = routing(&config, &["a"]).await;
    let mut idle = open(&app, 520, "").await;
    assert_eq!(soon(idle[0].read(&mut [0])).await.unwrap(), 0);
    assert_operators_get_in(&app).await;
}

#[tokio::test]
async fn clients_that_stall_at_any_point_make_room_for_others() {
    let in_headers = format!("{POST}x-padding: ");
    let in_body = format!("{POST}content-length: 999\r\n\r\n{{");
    let lingering = "GET /healthz HTTP/1.0\r\n\r\n";
    let cases = ["", PROBE, &in_headers, &in_body, lingering].map(async |sent| {
        let (app, _model, _agents) = start(FILES).await;
        let mut stalled = open(&app, 3 * CONNECTIONS, sent).await;
        assert_operators_get_in(&app).await;
        app.route(json!({"input": "a=0.99"})).await;
        app.send(Method::PATCH, "/agents/a", json!({"enabled": false}))
            .await
            .expect(200);
        soon(stalled[0].read_to_end(&mut Vec::new())).await.ok();
    });
    join_all(cases).await;
}

#[tokio::test]
async fn only_as_many_of_the_oldest_idle_connections_are_closed_as_is_necessary() {
    let (app, _model, _agents) = start(FILES).await;
    let mut idle = open(&app, CONNECTIONS + 4, "").await;
    assert_eq!(soon(idle[0].read(&mut [0])).await.unwrap(), 0);
    for stream in &mut idle[CONNECTIONS / 2..] {
        stream.write_all(PROBE.as_bytes()).await.unwrap();
        assert_eq!(status(stream).await, 200);
    }
}

#[tokio::test]
async fn trickling_does_not_keep_a_connection_open() {
    let in_headers = format!("{POST}x-padding: ");
    let in_body = format!("{POST}content-length: 999999\r\n\r\n");
    let cases = [in_headers, in_body].map(async |sent| {
        let (app, _model, _agents) = start(FILES).await;
        let mut slow = open(&app, 2 * CONNECTIONS, &sent).await;
        let trickling = eventually(async || {
            join_all(slow.iter_mut().map(|stream| stream.write_all(b" "))).await;
            false
        });
        tokio::select! { () = trickling => {}, () = assert_operators_get_in(&app) => {} }
    });
    join_all(cases).await;
}

#[tokio::test]
async fn clients_that_do_not_read_their_replies_make_room_for_others() {
    let (app, _model, _agents) = start(FILES).await;
    // Together, these replies are more than the sockets' buffers hold.
    let requests = "GET /openapi.yaml HTTP/1.1\r\n\r\n".repeat(200);
    let _not_reading = open(&app, 2 * CONNECTIONS, &requests).await;
    assert_operators_get_in(&app).await;
}

#[tokio::test]
async fn idle_connections_never_displace_a_request_a_stream_or_a_slow_upload() {
    let (app, _model, agents) = start(FILES).await;
    let hanging = json!({"input": "hi", "agent": "hanging"});
    let _plain = begin(&app, hanging.clone());
    let _stream = app.stream("/route", hanging).await;
    agents.arrived(2).await;
    let body = r#"{"input": "a=0.99"}"#;
    let head = format!(
        "{POST}expect: 100-continue\r\ncontent-length: {}\r\n\r\n",
        body.len()
    );
    let mut upload = connect_and_send(&app, &head).await;
    let mut go_ahead = [0; "HTTP/1.1 100 Continue\r\n\r\n".len()];
    soon(upload.read_exact(&mut go_ahead)).await.unwrap();

    let _idle = open(&app, 4 * CONNECTIONS, "").await;
    assert_eq!(super::metric(&app, "router_in_flight ").await, 2.0);
    upload.write_all(body.as_bytes()).await.unwrap();
    assert_eq!(status(&mut upload).await, 200);
}

#[tokio::test]
async fn while_every_request_is_in_flight_operators_get_in_and_further_requests_are_refused() {
    let (app, _model, agents) = start(FILES).await;
    let _busy = open(&app, REQUESTS, &route_request("hanging")).await;
    agents.arrived(REQUESTS).await;
    let mut excess = open(&app, 2 * CONNECTIONS, &route_request("a")).await;
    for stream in &mut excess {
        assert_eq!(status(stream).await, 503);
    }
    assert_operators_get_in(&app).await;
}

#[tokio::test]
async fn operators_get_in_while_two_keys_hold_all_the_requests_that_they_may() {
    let (model, agents) = (Model::start().await, Mock::agents().await);
    let key = |name| format!("[[keys]]\nname = '{name}'\nkey = '{name}-key'\nrole = 'admin'\n");
    let config = format!(
        "{}{}{}[routing]\ntimeout_ms = {NEVER_MS}\n",
        model.config(),
        key("one"),
        key("two")
    );
    let mut app = TestApp::start_with_file_limit(&config, 400).await;
    app.key = Some("one-key".into());
    let url = format!("{}/hanging", agents.url);
    app.register(json!({"name": "hanging", "url": url, "timeout_ms": NEVER_MS}))
        .await;
    let mut held = Vec::new();
    for key in ["one-key", "two-key"] {
        app.key = Some(key.into());
        loop {
            let request = begin(&app, json!({"input": "hi"}));
            eventually(async || request.is_finished() || agents.seen().len() > held.len()).await;
            if request.is_finished() {
                request.await.unwrap().problem(503, "overloaded");
                break;
            }
            held.push(request);
        }
    }
    assert_eq!(held.len(), 105);
    assert_operators_get_in(&app).await;
}

#[tokio::test]
async fn a_reply_closes_its_connection_only_while_the_server_is_nearly_full() {
    let (app, _model, _agents) = start(FILES).await;
    let closes = async || app.get("/healthz").await.header("connection") == "close";
    assert!(!closes().await);
    let idle = open(&app, CONNECTIONS - 1, "").await;
    eventually(closes).await;
    drop(idle);
    eventually(async || !closes().await).await;
}

#[tokio::test]
async fn operators_get_in_when_calls_to_agents_have_used_up_the_files() {
    let (app, _model, agents) = start(FILES).await;
    let mut records = agents.named(&["hanging"; FILES]);
    for (number, record) in records.as_array_mut().unwrap().iter_mut().enumerate() {
        record["name"] = format!("n{number}").into();
        record["timeout_ms"] = NEVER_MS.into();
    }
    app.register(records).await;
    let to_all =
        json!({"input": "hi", "activation_threshold": 0.005, "tool_execution_mode": "PARALLEL"});
    let mut stream = app.stream("/route", to_all).await;
    while stream.next().await.unwrap().1["error"].is_null() {}
    for _ in 0..5 {
        assert_operators_get_in(&app).await;
    }
}
