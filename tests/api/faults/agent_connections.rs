//! Tests with agents that close their connections, and with host names that get no answer.

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

use super::failure;
use crate::support::{TestApp, routing};

const MAX_BODY_BYTES: usize = 20_000;
const KEEP_ALIVE: Duration = Duration::from_secs(1);

/// A router whose breakers open at the first failure, and one agent that is served by [`serve`].
struct Setup {
    app: TestApp,
    /// The number of requests that the agent has read in full.
    delivered: Arc<AtomicUsize>,
    _server: AbortOnDropHandle<()>,
}

impl Setup {
    async fn start(path: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}{path}", listener.local_addr().unwrap());
        let delivered = Arc::new(AtomicUsize::new(0));
        let counter = Arc::clone(&delivered);
        let server = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                connections.spawn(serve(stream, Arc::clone(&counter)));
            }
        });
        let (app, ..) = routing("[breaker]\nfailures = 1\ncooldown_ms = 3600000\n", &[]).await;
        app.register(json!({"name": "a", "url": url})).await;
        Self {
            app,
            delivered,
            _server: AbortOnDropHandle::new(server),
        }
    }
}

/// Closes the connection without reading a large body, after a 413 unless the path is `/mute`. It
/// also closes it after reading the input `crash`, and when a request comes after [`KEEP_ALIVE`],
/// which is what a client sees when its request crosses the server's close.
async fn serve(stream: TcpStream, delivered: Arc<AtomicUsize>) -> io::Result<()> {
    let mut stream = BufReader::new(stream);
    let mut idle_since: Option<Instant> = None;
    loop {
        let mut head = String::new();
        while stream.read_line(&mut head).await? > "\r\n".len() {}
        let length = head
            .lines()
            .find_map(|line| line.strip_prefix("content-length: "));
        let Some(length) = length.and_then(|length| length.parse().ok()) else {
            return Ok(());
        };
        let has_expired = idle_since.is_some_and(|since| since.elapsed() >= KEEP_ALIVE);
        if has_expired || (length > MAX_BODY_BYTES && head.contains("/mute")) {
            return Ok(());
        }
        if length > MAX_BODY_BYTES {
            let refusal =
                b"HTTP/1.1 413 Too Large\r\nconnection: close\r\ncontent-length: 0\r\n\r\n";
            return stream.write_all(refusal).await;
        }
        let mut body = vec![0; length];
        stream.read_exact(&mut body).await?;
        delivered.fetch_add(1, Relaxed);
        if String::from_utf8_lossy(&body).contains("crash") {
            return Ok(());
        }
        let answer = b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nok";
        stream.write_all(answer).await?;
        idle_since = Some(Instant::now());
    }
}

fn request(input: &str) -> Value {
    json!({"input": input, "agent": "a"})
}

#[tokio::test]
async fn an_agent_that_refuses_a_large_request_and_closes_keeps_its_breaker_closed() {
    for (path, explanation) in [("/", "413"), ("/mute", "too large for it")] {
        let Setup { app, _server, .. } = Setup::start(path).await;
        for bytes in [30_000, 300_000, 4_000_000, 4_000_000, 4_000_000] {
            let reply = app.post("/route", request(&"x".repeat(bytes))).await;
            let detail = reply.problem(502, "agents_failed");
            // Other systems discard a reply that is followed by a reset.
            if cfg!(target_os = "linux") {
                assert!(detail.contains(explanation), "{detail}");
            }
        }
        assert_eq!(app.route(request("small")).await["output"], "ok");
    }
}

#[tokio::test]
async fn a_connection_is_not_reused_when_the_agent_may_be_closing_it() {
    let setup = Setup::start("/").await;
    setup.app.route(request("first")).await;
    tokio::time::sleep(KEEP_ALIVE).await;
    setup.app.route(request("second")).await;
    assert_eq!(setup.delivered.load(Relaxed), 2);
}

#[tokio::test]
async fn a_delivered_request_whose_connection_closes_is_not_sent_again_and_counts_as_a_failure() {
    let setup = Setup::start("/").await;
    setup.app.route(request("first")).await;
    for code in ["agent_unreachable", "circuit_open"] {
        assert_eq!(failure(&setup.app, request("crash")).await, code);
    }
    assert_eq!(setup.delivered.load(Relaxed), 2);
}

#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[tokio::test]
async fn a_host_name_that_gets_no_answer_delays_neither_decisions_nor_other_agents() {
    use crate::support::{Mock, Ran};

    /// Replaces the system's resolver. `silent.test` blocks, and other `.test` names are loopback.
    const RESOLVER: &str = r#"
        #define _GNU_SOURCE
        #include <dlfcn.h>
        #include <stdio.h>
        #include <string.h>
        #include <unistd.h>
        int getaddrinfo(const char *name, const char *port, const void *hints, void *found) {
            if (strcmp(name, "silent.test") == 0) {
                fputs("a lookup is blocked\n", stderr);
                for (;;) pause();
            }
            __typeof__(getaddrinfo) *original = dlsym(RTLD_NEXT, "getaddrinfo");
            return original(strstr(name, ".test") ? "127.0.0.1" : name, port, hints, found);
        }
    "#;
    let dir = tempfile::tempdir().unwrap();
    let library = dir.path().join("resolver.so");
    let mut compiler = tokio::process::Command::new("cc");
    compiler.args(["-shared", "-fPIC", "-xc", "-", "-ldl", "-o"]);
    let compiled = Ran::of(compiler.arg(&library), RESOLVER.as_bytes()).await;
    compiled.exits(0);

    let env = [("LD_PRELOAD", library.to_str().unwrap())];
    let app = TestApp::start_with("[breaker]\nfailures = 0\n", &env).await;
    let agents = Mock::agents().await;
    let url = |host| format!("{}/weather", agents.url.replace("127.0.0.1", host));
    app.register(json!([
        {"name": "billing", "description": "Invoices and refunds", "url": url("silent.test"), "timeout_ms": 50},
        {"name": "weather", "description": "Weather forecasts", "url": url("other.test")},
    ]))
    .await;
    // These are more calls than the runtime has threads for blocking work.
    for _ in 0..12 {
        let calls = (0..50).map(|_| failure(&app, json!({"input": "hi", "agent": "billing"})));
        for code in futures_util::future::join_all(calls).await {
            assert_eq!(code, "agent_timeout");
        }
    }
    let request = json!({"input": "Will it rain?", "tool_execution_mode": "PARALLEL_SUBSCRIBE"});
    assert_eq!(app.route(request).await["output"], "weather answers");
    let log = app.log_with("a lookup is blocked").await;
    assert_eq!(log.matches("a lookup is blocked").count(), 1);
}
