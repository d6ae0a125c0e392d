//! Tests of requests with `"stream": true`.

use std::io;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};

use axum::body::Body;
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use tokio::sync::mpsc;

use crate::support::{Mock, Seen, TestApp, eventually, routing, soon};

type Chunks = mpsc::UnboundedSender<io::Result<&'static [u8]>>;

/// Starts a router whose only agent answers its first call with the chunks that the test sends.
async fn manually_streamed_agent() -> (TestApp, Mock, Chunks) {
    let (app, _model, _) = routing("", &[]).await;
    let (chunks, receiver) = mpsc::unbounded_channel();
    let receiver = Mutex::new(Some(receiver));
    let agent = Mock::start(move |_| {
        let mut receiver = receiver
            .lock()
            .unwrap()
            .take()
            .expect("it was called again");
        async { Body::from_stream(stream::poll_fn(move |cx| receiver.poll_recv(cx))) }
    })
    .await;
    app.register(json!({"name": "a", "url": agent.url, "retries": 2}))
        .await;
    (app, agent, chunks)
}

fn text_of(events: &[(String, Value)], agent: &str) -> String {
    let deltas = events
        .iter()
        .filter(|(name, data)| name == "delta" && data["agent"] == agent);
    deltas
        .map(|(_, data)| data["text"].as_str().unwrap())
        .collect()
}

#[tokio::test]
async fn the_decision_comes_first_and_text_as_it_arrives() {
    let (app, _agent, chunks) = manually_streamed_agent().await;
    let mut events = app.stream("/route", json!({"input": "x"})).await;
    let (name, decision) = events.next().await.unwrap();
    assert_eq!((&*name, &decision["selected"]), ("decision", &json!(["a"])));
    for (chunk, text) in [
        (&b"Hello caf\xC3"[..], "Hello caf"),
        (b"\xA9\n\nbye", "é\n\nbye"),
    ] {
        chunks.send(Ok(chunk)).unwrap();
        assert_eq!(
            events.next().await.unwrap(),
            ("delta".into(), json!({"agent": "a", "text": text}))
        );
    }
    drop(chunks);
    let rest = events.rest().await;
    let ends: Vec<_> = rest
        .iter()
        .map(|(name, data)| (name.as_str(), data["output"].as_str().unwrap()))
        .collect();
    assert_eq!(
        ends,
        [
            ("result", "Hello café\n\nbye"),
            ("done", "Hello café\n\nbye")
        ]
    );
}

#[tokio::test]
async fn the_deltas_add_up_to_the_plain_reply_in_every_mode() {
    let (app, _model, _) = routing("[routing]\nactivation_threshold = 0.5", &[]).await;
    let agents = Mock::start(async |seen: Seen| match seen.path.as_str() {
        "/long" => "é".repeat(100_000),
        "/quoted" => r#""a JSON\nstring""#.into(),
        _ => "{\n \"n\": 1\n}".into(),
    })
    .await;
    app.register(agents.named(&["long", "quoted", "data"]))
        .await;
    for mode in ["SEQUENTIAL", "PARALLEL", "PARALLEL_SUBSCRIBE"] {
        let request = json!({"input": "long=0.9 quoted=0.9 data=0.9", "tool_execution_mode": mode});
        let plain = app.route(request.clone()).await;
        let events = app.stream("/route", request).await.rest().await;
        assert_eq!(text_of(&events, "long"), plain["output"]["long"]);
        assert_eq!(text_of(&events, "quoted"), "a JSON\nstring");
        assert_eq!(text_of(&events, "data"), "");
        assert_eq!(events.last().unwrap().1["output"], plain["output"]);
    }
}

#[tokio::test]
async fn a_reply_cut_short_is_an_error_and_is_not_sent_again_after_a_delta() {
    let (app, agent, chunks) = manually_streamed_agent().await;
    let mut events = app.stream("/route", json!({"input": "x"})).await;
    chunks.send(Ok(b"The answer is")).unwrap();
    while events.next().await.unwrap().0 != "delta" {}
    chunks.send(Err(io::ErrorKind::Other.into())).unwrap();
    let (name, problem) = events.rest().await.pop().unwrap();
    assert_eq!(
        (&*name, &problem["results"][0]["error"]["code"]),
        ("error", &json!("bad_reply"))
    );
    assert_eq!(agent.seen().len(), 1);
}

#[tokio::test]
async fn an_idle_stream_gets_comments_and_a_client_disconnect_cancels_the_agent() {
    let (app, _agent, chunks) = manually_streamed_agent().await;
    let mut events = app.stream("/route", json!({"input": "x"})).await;
    events.next().await.unwrap();
    assert_eq!(events.next_raw().await.unwrap(), ": keep-alive");
    drop(events);
    soon(chunks.closed()).await;
}

#[tokio::test]
async fn a_stalled_reader_applies_backpressure_and_the_deadline_still_applies() {
    const CHUNK: usize = 64 * 1024;
    const CHUNKS: usize = 4096;
    let (app, _model, _) = routing(
        "[limits]\nmax_reply_bytes = 400_000_000\n[breaker]\nfailures = 1",
        &[],
    )
    .await;
    let sent = Arc::new(AtomicUsize::new(0));
    let count = Arc::clone(&sent);
    let agent = Mock::start(move |_| {
        let count = Arc::clone(&count);
        let text = stream::iter(0..CHUNKS).map(move |_| {
            count.fetch_add(1, SeqCst);
            io::Result::Ok(vec![b'x'; CHUNK])
        });
        async { Body::from_stream(text) }
    })
    .await;
    app.register(json!({"name": "a", "url": agent.url, "timeout_ms": 4000}))
        .await;
    let unread = app.stream("/route", json!({"input": "x"})).await;
    let timed_out = r#"router_agent_results_total{agent="a",status="timeout"} 1"#;
    eventually(async || app.get("/metrics").await.text.contains(timed_out)).await;
    assert!(
        sent.load(SeqCst) < CHUNKS / 4,
        "only the sockets' buffers may fill"
    );
    assert_eq!(app.get("/agents/a").await.json["breaker"], "closed");
    assert_eq!(unread.rest().await.pop().unwrap().1["status"], 504);
}

#[tokio::test]
async fn a_request_that_gets_no_decision_has_an_error_status_instead_of_a_stream() {
    let (app, _model, _agents) = routing("", &["a", "b"]).await;
    app.post("/route", json!({"input": "down", "stream": true}))
        .await
        .problem(502, "decision_failed");
    let dry = app
        .stream("/route", json!({"input": "a=0.99", "dry_run": true}))
        .await
        .rest()
        .await;
    assert_eq!(
        dry.iter().map(|(name, _)| name).collect::<Vec<_>>(),
        ["decision", "done"]
    );
}

#[tokio::test]
async fn the_decision_event_holds_every_setting_that_selected_and_orders_the_calls() {
    let config = "[routing]\nactivation_threshold = 0.4\nmax_agents = 2\nfallback_agent = 'HUMAN'\n\
        tool_execution_mode = 'SEQUENTIAL'";
    let (app, _model, agents) = routing(config, &["a", "human"]).await;
    app.register(json!({"name": "b", "url": agents.url, "activation_threshold": 0.4}))
        .await;
    let mut events = app.stream("/route", json!({"input": "a=0.9"})).await;
    let (_, decision) = events.next().await.unwrap();
    for (field, value) in [
        ("activation_threshold", json!(0.4)),
        ("own_thresholds", json!(["b"])),
        ("max_agents", json!(2)),
        ("fallback_agent", json!("human")),
        ("tool_execution_mode", json!("SEQUENTIAL")),
    ] {
        assert_eq!(decision[field], value);
    }
}
