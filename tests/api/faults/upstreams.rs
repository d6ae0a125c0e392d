//! Tests with models and agents that hang, trickle, reset, or send endless or malformed replies.

use std::io;
use std::time::Duration;

use futures_util::future::join_all;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

use super::{assert_memory_under, failure, held_model, in_flight_reaches};
use crate::support::{Mock, Model, TestApp, json_reply, routing};

/// Each kind of fault, with the error code that it produces for an agent.
const FAULTS: [(&str, &str); 11] = [
    ("hang", "agent_timeout"),
    ("trickle-head", "agent_timeout"),
    ("trickle-body", "agent_timeout"),
    ("reset", "agent_unreachable"),
    ("not-http", "agent_unreachable"),
    ("endless-head", "agent_unreachable"),
    ("cut-short", "bad_reply"),
    ("bad-chunk", "bad_reply"),
    ("endless-body", "reply_too_large"),
    ("huge-length", "reply_too_large"),
    ("endless-error", "agent_error"),
];

/// Starts a server that produces the fault named in each request's path.
async fn faulty_server() -> (String, AbortOnDropHandle<()>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let serving = tokio::spawn(async move {
        let mut connections = JoinSet::new();
        while let Ok((stream, _)) = listener.accept().await {
            connections.spawn(misbehave(stream));
        }
    });
    (url, AbortOnDropHandle::new(serving))
}

async fn misbehave(mut stream: TcpStream) -> io::Result<()> {
    const OK: &str = "HTTP/1.1 200 OK\r\n";
    let mut request = [0; 8192];
    let length = stream.read(&mut request).await?;
    let fault = str::from_utf8(&request[..length])
        .unwrap()
        .split([' ', '/'])
        .nth(2)
        .unwrap_or("reset");
    let start = match fault {
        "hang" => String::new(),
        "reset" => return stream.set_zero_linger(),
        "not-http" => "220 mail ready\r\n\r\n".into(),
        "trickle-head" | "endless-head" => format!("{OK}x-padding: "),
        "trickle-body" | "endless-body" => format!("{OK}\r\n"),
        "cut-short" => format!("{OK}content-length: 99\r\n\r\n{{"),
        "bad-chunk" => format!("{OK}transfer-encoding: chunked\r\n\r\n1\r\n{{\r\nzz\r\n"),
        "huge-length" => format!("{OK}content-length: 1000000000000\r\n\r\n"),
        "endless-error" => "HTTP/1.1 500 Oops\r\n\r\n".into(),
        "deep" => format!("{OK}\r\n{}", "[".repeat(500_000)),
        _ => format!("{OK}\r\n<html>"),
    };
    stream.write_all(start.as_bytes()).await?;
    while fault.starts_with("trickle") {
        stream.write_all(b"1").await?;
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    while fault.starts_with("endless") {
        stream.write_all(&[b'1'; 65536]).await?;
    }
    if fault != "hang" {
        stream.shutdown().await?;
    }
    tokio::io::copy(&mut stream, &mut tokio::io::sink())
        .await
        .map(drop)
}

/// The timeout is short only for the faults that are meant to exceed it.
fn timeout_ms(fault: &str) -> u32 {
    if fault == "hang" || fault.starts_with("trickle") {
        200
    } else {
        60_000
    }
}

#[tokio::test]
async fn each_kind_of_bad_agent_gets_its_error_and_harms_no_other() {
    let (url, _server) = faulty_server().await;
    let config = "[limits]\nmax_reply_bytes = 1000000\n[breaker]\nfailures = 0\n";
    let (app, _model, _agents) = routing(config, &["fine"]).await;
    for (fault, _) in FAULTS {
        let url = format!("{url}/{fault}");
        app.register(json!({"name": fault, "url": url, "timeout_ms": timeout_ms(fault)}))
            .await;
    }
    for stream in [false, true] {
        let everyone = json!({"input": "hi", "activation_threshold": 0.005});
        let reply = if stream {
            app.stream("/route", everyone)
                .await
                .rest()
                .await
                .pop()
                .unwrap()
                .1
        } else {
            app.route(everyone).await
        };
        assert_eq!(reply["output"], json!({"fine": "fine answers"}));
        for (index, (fault, code)) in FAULTS.into_iter().enumerate() {
            assert_eq!(
                reply["results"][index + 1]["error"]["code"],
                code,
                "{fault}: {reply}"
            );
        }
    }
    in_flight_reaches(&app, 0).await;
    assert_memory_under(&app, 120);
}

#[tokio::test]
async fn endless_replies_together_stay_within_the_buffer_limit_and_release_it() {
    let (url, _server) = faulty_server().await;
    let config = "[limits]\nmax_buffered_bytes = 20000000\n";
    let (app, _model, _agents) = routing(config, &["fine"]).await;
    app.register(json!({"name": "flood", "url": format!("{url}/endless-body")}))
        .await;
    let flood = async || failure(&app, json!({"input": "hi", "agent": "flood"})).await;
    for code in join_all((0..32).map(|_| flood())).await {
        assert!(code == "overloaded" || code == "reply_too_large", "{code}");
    }
    assert_eq!(flood().await, "reply_too_large");
    app.route(json!({"input": "hi", "agent": "fine"})).await;
    assert_memory_under(&app, 200);
}

#[tokio::test]
async fn each_kind_of_bad_model_falls_through_to_the_next() {
    let (url, _server) = faulty_server().await;
    let agents = Mock::agents().await;
    let faults = FAULTS
        .map(|(fault, _)| fault)
        .into_iter()
        .chain(["deep", "html"]);
    let entry = |fault| {
        format!(
            "[[models]]\nkind = 'systemone'\nmodel = '{fault}'\nurl = '{url}/{fault}'\nretries = 0\ntimeout_ms = {}\n",
            timeout_ms(fault)
        )
    };
    let good = Model::start().await;
    let config: String = faults.clone().map(entry).chain([good.config()]).collect();
    let app = TestApp::start(&config).await;
    app.register(agents.named(&["a", "b"])).await;
    let reply = app.route(json!({"input": "b=0.99"})).await;
    assert_eq!(reply["output"], "b answers");
    for (index, fault) in faults.enumerate() {
        let warning = reply["decision"]["warnings"][index].as_str().unwrap();
        assert!(
            warning.starts_with(&format!("the model {fault} failed: ")),
            "{warning}"
        );
        assert!(warning.len() < 1000, "{warning}");
    }
    assert_memory_under(&app, 120);
}

#[tokio::test]
async fn a_cascade_that_runs_out_of_time_blames_no_agent() {
    let unconfident = Model::start().await;
    let (hanging, _never) = held_model().await;
    let first = unconfident.config();
    let second = Model::config_for(&hanging);
    let app = TestApp::start(&format!("{first}accept_above = 0.9\n{second}")).await;
    let agents = Mock::agents().await;
    app.register(agents.named(&["a", "b"])).await;
    app.post("/route", json!({"input": "a=0.6", "timeout_ms": 500}))
        .await
        .problem(504, "decision_timeout");
}

#[tokio::test]
async fn a_choice_with_probabilities_only_for_other_options_is_a_failure() {
    let answer = json!({"type": "choice", "choice": "a", "probabilities": {"b": 0.9}});
    let reply = json!({"answers": {"agent": answer}});
    let model = Mock::start(move |_| std::future::ready(json_reply(reply.clone()))).await;
    let app = TestApp::start(&Model::config_for(&model)).await;
    let agents = Mock::agents().await;
    app.register(agents.named(&["a", "b"])).await;
    let failed = app.post("/route", json!({"input": "hi"})).await;
    assert!(
        failed
            .problem(502, "decision_failed")
            .contains("none for its own choice")
    );
}
