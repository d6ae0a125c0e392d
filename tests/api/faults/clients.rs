//! Tests with clients that stall, send slowly, reset the connection, or send endless or malformed
//! requests.

use std::time::Duration;

use futures_util::future::join_all;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::{assert_memory_under, in_flight_reaches};
use crate::support::{Mock, PATIENCE, Reply, Seen, TestApp, eventually, routing, soon};

pub(super) const POST: &str = "POST /route HTTP/1.1\r\nhost: localhost\r\n";

/// Opens a connection and sends the start of a request.
pub(super) async fn connect_and_send(app: &TestApp, start: &str) -> TcpStream {
    let mut stream = TcpStream::connect(app.address).await.unwrap();
    stream.write_all(start.as_bytes()).await.unwrap();
    stream
}

/// Sends `start`, then sends `repeated` forever, and returns all that the server writes before it
/// closes the connection.
async fn read_until_closed(app: &TestApp, start: &str, repeated: &str) -> String {
    let mut stream = connect_and_send(app, start).await;
    let (mut reader, mut writer) = stream.split();
    let keep_sending = async {
        while !repeated.is_empty() && writer.write_all(repeated.as_bytes()).await.is_ok() {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        std::future::pending().await
    };
    let mut reply = Vec::new();
    tokio::select! { _ = soon(reader.read_to_end(&mut reply)) => {}, () = keep_sending => {} }
    String::from_utf8(reply).unwrap()
}

#[tokio::test]
async fn a_slow_client_is_disconnected() {
    let (app, _model, _agents) = routing("[limits]\nclient_timeout_ms = 1000\n", &["a"]).await;
    let in_headers = format!("{POST}x-padding: ");
    let in_body = format!("{POST}content-length: 999999\r\n\r\n");
    let cases = [
        ("", ""),
        (&in_headers, ""),
        (&in_headers, "x"),
        (&in_body, ""),
        (&in_body, " "),
    ];
    let replies =
        join_all(cases.map(|(start, repeated)| read_until_closed(&app, start, repeated))).await;
    assert_eq!(replies[..3], ["", "", ""]);
    for reply in &replies[3..] {
        assert!(
            reply.starts_with("HTTP/1.1 408") && reply.contains("client_timeout_ms"),
            "{reply}"
        );
    }
}

#[tokio::test]
async fn a_connection_is_closed_when_it_has_been_idle_after_a_reply() {
    let (app, _model, _agents) = routing("[limits]\nclient_timeout_ms = 1000\n", &["a"]).await;
    let probe = "GET /healthz HTTP/1.1\r\nhost: localhost\r\n\r\n";
    let reply = read_until_closed(&app, probe, "").await;
    assert!(
        reply.starts_with("HTTP/1.1 200") && !reply.contains("connection: close"),
        "{reply}"
    );
}

#[tokio::test]
async fn headers_are_accepted_below_64_kib_and_refused_from_128_kib() {
    let (app, _model, _agents) = routing("", &["a"]).await;
    for (bytes, status) in [(64 * 1024 - 1, 200), (128 * 1024, 431)] {
        let start = "GET /healthz HTTP/1.1\r\nconnection: close\r\nx-padding: ";
        let padding = "x".repeat(bytes - start.len() - 4);
        let reply = read_until_closed(&app, &format!("{start}{padding}\r\n\r\n"), "").await;
        assert!(reply.starts_with(&format!("HTTP/1.1 {status}")), "{reply}");
        assert_eq!(reply.ends_with("\r\n\r\n"), status == 431, "{reply}");
    }
}

#[tokio::test]
async fn clients_that_have_not_finished_sending_hold_no_slot() {
    let (app, _model, _agents) = routing("[limits]\nmax_in_flight = 1\n", &["a"]).await;
    let head = format!("{POST}expect: 100-continue\r\ncontent-length: 99\r\n\r\n");
    let mut stalled = Vec::new();
    for _ in 0..20 {
        let mut stream = connect_and_send(&app, &head).await;
        // The server sends this only once the handler has started to read the body.
        let expected = "HTTP/1.1 100 Continue\r\n\r\n";
        let mut received = vec![0; expected.len()];
        soon(stream.read_exact(&mut received)).await.unwrap();
        assert_eq!(str::from_utf8(&received).unwrap(), expected);
        stream.write_all(b"{").await.unwrap();
        stalled.push(stream);
    }
    app.route(json!({"input": "hi"})).await;
}

#[tokio::test]
async fn an_endless_or_malformed_request_receives_an_error_response() {
    let (app, _model, agents) = routing("[limits]\nmax_body_bytes = 100000\n", &["a"]).await;
    let chunked = format!("{POST}transfer-encoding: chunked\r\n\r\n");
    let filler = "x".repeat(0x8000);
    let cases = [
        (chunked.clone(), format!("8000\r\n{filler}\r\n"), 413),
        (
            format!("{POST}content-length: 1000000000000\r\n\r\n"),
            filler.clone(),
            413,
        ),
        (format!("{POST}x-padding: "), filler, 431),
        (format!("{chunked}zz\r\n"), String::new(), 400),
        (
            format!("{POST}content-length: -1\r\n\r\n"),
            String::new(),
            400,
        ),
        ("\x16\x03\x01 not HTTP\r\n\r\n".into(), String::new(), 400),
    ];
    for (start, repeated, status) in cases {
        let reply = read_until_closed(&app, &start, &repeated).await;
        assert!(
            reply.starts_with(&format!("HTTP/1.1 {status}")),
            "{start}: {reply}"
        );
    }
    assert!(agents.seen().is_empty());
    app.route(json!({"input": "hi"})).await;
    assert_memory_under(&app, 120);
}

#[tokio::test]
async fn a_connection_reset_frees_the_slot_and_cancels_the_agent_call() {
    // No timeout may expire while the test waits, or it would free both without the reset.
    let timeout_ms = 2 * PATIENCE.as_secs() * 1000;
    let config = format!("[routing]\ntimeout_ms = {timeout_ms}\n");
    let (app, _model, agents) = routing(&config, &["a"]).await;
    let mut hanging = agents.named(&["hanging"]);
    hanging[0]["timeout_ms"] = timeout_ms.into();
    app.register(hanging).await;
    let body = json!({"input": "hi", "agent": "hanging"}).to_string();
    let stream = connect_and_send(
        &app,
        &format!("{POST}content-length: {}\r\n\r\n{body}", body.len()),
    )
    .await;
    agents.arrived(1).await;
    in_flight_reaches(&app, 1).await;
    stream.set_zero_linger().unwrap();
    drop(stream);
    in_flight_reaches(&app, 0).await;
    agents.ended(1).await;
}

#[tokio::test]
async fn a_client_that_never_reads_its_reply_holds_its_buffer_only_until_the_timeout() {
    let config = "[limits]\nclient_timeout_ms = 2000\nmax_buffered_bytes = 16000000\n";
    let (app, _model, _agents) = routing(config, &["a"]).await;
    let verbose = Mock::start(async |_: Seen| "x".repeat(15_000_000)).await;
    app.register(verbose.named(&["verbose"])).await;
    let body = json!({"input": "hi", "agent": "verbose"}).to_string();
    let mut stream = connect_and_send(
        &app,
        &format!("{POST}content-length: {}\r\n\r\n{body}", body.len()),
    )
    .await;
    // An error reply would be small, and would pass the checks below without holding any memory.
    let mut status = [0; 12];
    soon(stream.read_exact(&mut status)).await.unwrap();
    assert_eq!(str::from_utf8(&status).unwrap(), "HTTP/1.1 200");

    let large = json!({"input": "x".repeat(2_000_000), "agent": "a", "dry_run": true});
    // On a busy machine, the short client timeout may also close this client's connection.
    eventually(async || {
        let upload = app.request(reqwest::Method::POST, "/route");
        let sent = upload.body(large.to_string()).send().await;
        sent.is_ok_and(|reply| reply.status() == 200)
    })
    .await;
    let mut rest = Vec::new();
    soon(stream.read_to_end(&mut rest)).await.ok();
    assert!(rest.len() < 15_000_000);
}

#[tokio::test]
async fn after_an_early_error_the_connection_is_reusable_or_marked_as_closing() {
    let (app, _model, _agents) = routing("", &["a"]).await;
    let unknown_route = "POST /nowhere HTTP/1.1\r\nhost: localhost\r\n";
    for length in [
        "content-length: 2",
        "content-length: 9999999",
        "transfer-encoding: chunked",
    ] {
        let reply = read_until_closed(&app, &format!("{unknown_route}{length}\r\n\r\n"), "").await;
        assert!(reply.contains("connection: close"), "{reply}");
    }
    let next = "GET /healthz HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\n\r\n";
    let both = format!("{unknown_route}content-length: 2\r\n\r\n{{}}{next}");
    let replies = read_until_closed(&app, &both, "").await;
    let (first_reply, _) = replies.split_once("HTTP/1.1 200").unwrap();
    assert!(!first_reply.contains("connection: close"), "{replies}");
}

#[tokio::test]
async fn an_upload_that_is_refused_part_way_still_gets_its_reply() {
    let (app, _model, _agents) = routing("[limits]\nmax_buffered_bytes = 1000000\n", &["a"]).await;
    let body = json!({"input": "x".repeat(2_000_000)}).to_string();
    for _ in 0..20 {
        let request = app.request(reqwest::Method::POST, "/route");
        let reply = Reply::to(request.body(body.clone())).await;
        reply.problem(503, "overloaded");
    }
}
