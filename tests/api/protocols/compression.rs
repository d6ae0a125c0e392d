//! Tests of compressed and binary replies, from agents of every protocol and from models.

use std::io;

use async_compression::Level;
use async_compression::tokio::write::{
    BrotliEncoder, DeflateEncoder, GzipEncoder, ZlibEncoder, ZstdEncoder,
};
use axum::body::Body;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;

use super::gateway::{forward, guarding, through};
use super::peers::Peer;
use super::{failure, message, serving, streamed};
use crate::support::{Mock, Model, Seen, TestApp};

const ENCODINGS: [&str; 4] = ["gzip", "deflate", "br", "zstd"];
const PNG: &[u8] = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\x01\xff\xfe\x9c";

async fn compress(encoding: &str, data: &[u8]) -> Vec<u8> {
    macro_rules! with {
        ($encoder:ident) => {{
            let mut encoder = $encoder::with_quality(Vec::new(), Level::Precise(2));
            encoder.write_all(data).await.unwrap();
            encoder.shutdown().await.unwrap();
            encoder.into_inner()
        }};
    }
    match encoding {
        "gzip" => with!(GzipEncoder),
        "deflate" => with!(ZlibEncoder),
        "headerless" => with!(DeflateEncoder),
        "br" => with!(BrotliEncoder),
        _ => with!(ZstdEncoder),
    }
}

async fn compressing(server: &Mock, encoding: &'static str) -> Mock {
    let url = server.url.clone();
    Mock::start(move |seen: Seen| {
        let url = url.clone();
        async move {
            let (head, body) = forward(&url, &seen).await.into_parts();
            let body = Body::from(compress(encoding, &body).await);
            (head, [("content-encoding", encoding)], body)
        }
    })
    .await
}

async fn replying(status: u16, encoding: &'static str, body: Vec<u8>) -> Mock {
    let status = StatusCode::from_u16(status).unwrap();
    Mock::start(move |_| {
        let reply = (
            status,
            [("content-encoding", encoding)],
            Body::from(body.clone()),
        );
        std::future::ready(reply)
    })
    .await
}

/// Makes this server the agent `a`, and returns a request for it.
async fn use_agent(app: &TestApp, server: &Mock) -> Value {
    app.delete("/agents/a").await;
    app.register(server.named(&["a"])).await;
    json!({"input": "hi", "agent": "a"})
}

/// Returns the error of a request that this model has to decide.
async fn model_failure(model: &Mock) -> String {
    let app = TestApp::start(&(Model::config_for(model) + "retries = 0")).await;
    app.register(model.named(&["a", "b"])).await;
    let reply = app.post("/route", json!({"input": "hi"})).await;
    reply.problem(502, "decision_failed").to_owned()
}

#[tokio::test]
async fn every_protocol_with_its_card_or_tool_list_and_the_model_may_be_compressed() {
    let (peers, model, http) = (
        Peer::all().await,
        Model::start().await,
        Mock::agents().await,
    );
    for encoding in ENCODINGS {
        let model = compressing(&model, encoding).await;
        let app = TestApp::start(&Model::config_for(&model)).await;
        let http = compressing(&http, encoding).await;
        app.register(http.named(&["plain"])).await;
        for peer in &peers {
            let gateway = compressing(peer, encoding).await;
            app.register(through(&gateway, peer, peer.record())).await;
            let input = format!("{}=0.9 é", peer.name());
            let expected = format!("got: {input}");
            assert_eq!(app.route(json!({"input": input})).await["output"], expected);
            let (deltas, ..) = streamed(&app, json!({"input": input})).await;
            assert_eq!(deltas.concat(), expected, "{encoding}");
        }
        let request = json!({"input": "plain=0.9"});
        assert_eq!(app.route(request.clone()).await["output"], "plain answers");
        assert_eq!(streamed(&app, request).await.0.concat(), "plain answers");
    }
}

#[tokio::test]
async fn a_body_is_read_whole_as_servers_really_compress_and_label_it() {
    let (app, _model) = serving("", json!([{"name": "a", "url": "http://127.0.0.1:1"}])).await;
    let members = async |encoding| {
        [
            compress(encoding, b"one ").await,
            compress(encoding, b"two").await,
        ]
        .concat()
    };
    let long = "one two ".repeat(20_000);
    for (label, body, expected) in [
        ("X-GZIP", members("gzip").await, "one two"),
        ("zstd", members("zstd").await, "one two"),
        (
            "deflate",
            compress("headerless", b"one two").await,
            "one two",
        ),
        ("gzip", compress("gzip", long.as_bytes()).await, &long),
        ("UTF-8", b"one two".into(), "one two"),
        ("gzip", Vec::new(), ""),
    ] {
        let agent = replying(200, label, body).await;
        let reply = app.route(use_agent(&app, &agent).await).await;
        assert_eq!(reply["output"], expected, "{label}");
    }
}

#[tokio::test]
async fn compressed_text_is_streamed_before_the_reply_ends() {
    let agent = Mock::start(async |_| {
        let mut encoder = GzipEncoder::new(Vec::new());
        encoder.write_all(b"Hello").await.unwrap();
        encoder.flush().await.unwrap();
        let start = stream::iter([io::Result::Ok(encoder.into_inner())]);
        let body = Body::from_stream(start.chain(stream::pending()));
        ([("content-encoding", "gzip")], body)
    })
    .await;
    let (app, _model) = serving("", agent.named(&["a"])).await;
    let mut events = app.stream("/route", json!({"input": "x"})).await;
    assert_eq!(events.next().await.unwrap().0, "decision");
    assert_eq!(events.next().await.unwrap().1["text"], "Hello");
}

#[tokio::test]
async fn the_size_limit_applies_after_decompression() {
    const LIMIT: usize = 100_000;
    let config = format!("[limits]\nmax_reply_bytes = {LIMIT}");
    let (app, _model) = serving(&config, json!([{"name": "a", "url": "http://127.0.0.1:1"}])).await;
    for encoding in ENCODINGS {
        let of_length = async |length| compress(encoding, &vec![b'x'; length]).await;
        let agent = replying(200, encoding, of_length(LIMIT).await).await;
        let reply = app.route(use_agent(&app, &agent).await).await;
        assert_eq!(reply["output"], "x".repeat(LIMIT));

        let huge = of_length(50 * LIMIT).await;
        assert!(huge.len() < LIMIT / 2);
        for body in [of_length(LIMIT + 1).await, huge.clone()] {
            let agent = replying(200, encoding, body).await;
            let error = failure(&app, use_agent(&app, &agent).await).await;
            assert_eq!(error["code"], "reply_too_large", "{encoding}");
        }
        let error = model_failure(&replying(200, encoding, huge).await).await;
        assert!(error.contains("larger than 4194304 bytes"), "{error}");
    }
}

#[tokio::test]
async fn the_size_limit_applies_to_the_decompressed_reply_of_every_protocol() {
    let config = "[limits]\nmax_reply_bytes = 4096";
    let (app, _model) = serving(config, json!([{"name": "a", "url": "http://127.0.0.1:1"}])).await;
    for peer in Peer::all().await {
        let gateway = compressing(&peer, "gzip").await;
        app.register(through(&gateway, &peer, peer.record())).await;
        let request = json!({"input": "x".repeat(400_000), "agent": peer.name()});
        assert_eq!(failure(&app, request).await["code"], "reply_too_large");
    }
}

#[tokio::test]
async fn the_decompressed_bytes_count_towards_the_memory_budget() {
    let config = "[limits]\nmax_buffered_bytes = 2_000_000";
    let (app, _model) = serving(config, json!([{"name": "a", "url": "http://127.0.0.1:1"}])).await;
    for (encoding, length) in [("gzip", 4_000_000), ("zstd", 4_000_000)] {
        let agent = replying(200, encoding, compress(encoding, &vec![b'x'; length]).await).await;
        let reply = app.post("/route", use_agent(&app, &agent).await).await;
        let error = &reply.json["results"][0]["error"];
        assert_eq!(
            error["code"], "overloaded",
            "{encoding}: {:.300}",
            reply.text
        );
    }
}

#[tokio::test]
async fn what_a_decoder_may_keep_of_a_stream_counts_towards_the_memory_budget() {
    let record = format!("{}\n", json!({"text": "a", "padding": "p".repeat(1000)}));
    let records = record.repeat(4000).into_bytes();
    for (encoding, body, status) in [
        ("identity", records.clone(), 200),
        ("gzip", compress("gzip", &records).await, 200),
        ("zstd", compress("zstd", &records).await, 502),
    ] {
        let agent = replying(200, encoding, body).await;
        let spec = json!({"name": "a", "url": agent.url, "output_pointer": "/text"});
        let (app, _model) = serving("[limits]\nmax_buffered_bytes = 2_000_000", spec).await;
        let reply = app.post("/route", json!({"input": "hi"})).await;
        assert_eq!(reply.status, status, "{:.300}", reply.text);
        assert_eq!(reply.text.contains("max_buffered_bytes"), status == 502);
    }
}

#[tokio::test]
async fn an_unknown_or_corrupt_encoding_is_an_error_that_names_it() {
    let (app, _model) = serving("", json!([{"name": "a", "url": "http://127.0.0.1:1"}])).await;
    let mut wrong_checksum = compress("gzip", b"an answer").await;
    *wrong_checksum.iter_mut().nth_back(6).unwrap() ^= 1;
    let mut cases = vec![
        ("compress", PNG.to_vec(), "is compress, and".to_owned()),
        ("gzip, br", PNG.to_vec(), "is gzip, br, and".to_owned()),
        ("gzip", b"plain text".to_vec(), "not valid gzip".to_owned()),
        ("gzip", wrong_checksum, "not valid gzip".to_owned()),
    ];
    for encoding in ENCODINGS {
        let mut cut_short = compress(encoding, b"an answer that will lose its end").await;
        cut_short.truncate(cut_short.len() - 3);
        cases.push((encoding, cut_short, format!("not valid {encoding}")));
    }
    for (label, body, cause) in cases {
        let server = replying(200, label, body).await;
        let error = failure(&app, use_agent(&app, &server).await).await;
        assert_eq!(error["code"], "bad_reply", "{error}");
        assert!(message(&error).contains(&cause), "{error}");
        let error = model_failure(&server).await;
        assert!(error.contains(&cause), "{error}");
    }
}

#[tokio::test]
async fn a_compressed_error_is_quoted_as_text() {
    let server = replying(500, "gzip", compress("gzip", b"out of toner").await).await;
    let (app, _model) = serving("", server.named(&["a"])).await;
    let error = failure(&app, json!({"input": "hi"})).await;
    assert!(message(&error).ends_with("Error: out of toner"), "{error}");
    assert!(model_failure(&server).await.contains("500: out of toner"));
}

#[tokio::test]
async fn no_error_quotes_binary_bytes_whatever_the_status() {
    let is_clean = |error: &str| error.is_ascii() && !error.contains("IHDR");
    let (app, _model) = serving("", json!([{"name": "a", "url": "http://127.0.0.1:1"}])).await;
    for peer in Peer::all().await {
        let binary = |seen: &Seen| {
            let (_, status) = seen.text.split_once("status ")?;
            let status = StatusCode::from_bytes(&status.as_bytes()[..3]).unwrap();
            Some((status, PNG).into_response())
        };
        let gateway = guarding(&peer, binary).await;
        app.register(through(&gateway, &peer, peer.record())).await;
        for status in [200, 400, 403, 500] {
            let request = json!({"input": format!("status {status}"), "agent": peer.name()});
            let error = failure(&app, request).await;
            assert!(is_clean(message(&error)), "{error}");
        }
    }
    for status in [200, 400, 500] {
        let server = replying(status, "identity", PNG.into()).await;
        let error = model_failure(&server).await;
        assert!(is_clean(&error), "{error}");
        assert!(status == 200 || error.contains("binary data"), "{error}");
        for agent in [
            json!({"protocol": "a2a", "url": server.url}),
            json!({"protocol": "mcp", "url": server.url, "tool": "t"}),
        ] {
            let refusal = app.post("/agents", agent).await;
            assert_eq!(refusal.status, 422);
            assert!(is_clean(&refusal.text), "{}", refusal.text);
        }
    }
}

#[tokio::test]
async fn a_label_that_names_no_compression_is_ignored() {
    let (app, _model) = serving("", json!([{"name": "a", "url": "http://127.0.0.1:1"}])).await;
    for label in ["binary", "8bit", "chunked", "application/json"] {
        let agent = replying(200, label, b"an answer".to_vec()).await;
        let reply = app.route(use_agent(&app, &agent).await).await;
        assert_eq!(reply["output"], "an answer", "{label}");
    }
}
