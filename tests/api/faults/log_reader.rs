//! Tests with a log reader that stalls, or that keeps up.

use futures_util::future::join_all;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::support::{TestApp, routing, soon};

const JSON_LOG: &str = "[server]\nlog_format = 'json'\n";
/// Their lines fill a pipe, but not the router's queue.
const FEW: usize = 1000;
/// Their lines fill the queue too.
const MANY: usize = 5000;

/// Sends cheap requests that each log a line of about 300 bytes, and checks that all are answered.
async fn log_lines(app: &TestApp, count: usize) {
    let start = format!(
        "GET /nowhere HTTP/1.1\r\nx-request-id: {}\r\n",
        "x".repeat(128)
    );
    let requests = format!("{start}\r\n").repeat(count - 1) + &start + "connection: close\r\n\r\n";
    let mut stream = TcpStream::connect(app.address).await.unwrap();
    let (mut reader, mut writer) = stream.split();
    let mut replies = String::new();
    let exchange = async {
        tokio::try_join!(
            writer.write_all(requests.as_bytes()),
            reader.read_to_string(&mut replies)
        )
    };
    soon(exchange).await.unwrap();
    assert_eq!(replies.matches("HTTP/1.1 404").count(), count);
}

/// Returns how many lines of [`log_lines`] a log has, and how many lines it reports as lost.
fn written_and_lost(log: &str) -> (usize, usize) {
    let lines: Vec<Value> = log.lines().map(|line| line.parse().unwrap()).collect();
    let written = lines.iter().filter(|line| line["status"] == 404).count();
    let lost: u64 = lines.iter().filter_map(|line| line["lines"].as_u64()).sum();
    (written, lost as usize)
}

#[tokio::test]
async fn a_stalled_reader_delays_no_request_and_is_told_how_many_lines_it_lost() {
    let (app, _model, _agents) = routing(JSON_LOG, &["a"]).await;
    app.pause_log(true);
    log_lines(&app, MANY).await;
    app.get("/healthz").await.expect(200);
    app.route(json!({"input": "hi"})).await;

    app.pause_log(false);
    let (written, lost) = written_and_lost(&app.log_with("log lines were lost").await);
    // The line about `/route` is logged after its reply, and so perhaps after the pause.
    assert!([MANY, MANY + 1].contains(&(written + lost)));
    app.delete("/agents/a").await.expect(204);
    app.log_with("DELETE").await;
}

#[cfg(unix)]
#[tokio::test]
async fn every_line_is_written_before_the_exit() {
    let (mut app, _model, _agents) = routing(JSON_LOG, &["a"]).await;
    app.pause_log(true);
    join_all((0..4).map(|_| log_lines(&app, FEW / 4))).await;
    app.terminate().await;
    app.pause_log(false);
    assert!(app.exited().await.success());
    let log = app.log_with("shutting down").await;
    assert_eq!(written_and_lost(&log), (FEW, 0));
}

#[cfg(unix)]
#[tokio::test]
async fn a_stalled_reader_does_not_prevent_the_exit() {
    use crate::support::eventually;

    for signals in [1, 2] {
        let (mut app, _model, _agents) = routing("", &["hanging"]).await;
        app.pause_log(true);
        log_lines(&app, FEW).await;
        let mut _stream = None;
        if signals == 2 {
            _stream = Some(app.stream("/route", json!({"input": "hi"})).await);
            app.terminate().await;
            eventually(async || TcpStream::connect(app.address).await.is_err()).await;
        }
        app.terminate().await;
        assert_eq!(app.exited().await.code(), Some(signals - 1));
    }
}
