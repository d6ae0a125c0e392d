//! Tests of how the replies of `http` agents are decoded.

use axum::body::Body;
use futures_util::StreamExt;
use serde_json::{Value, json};

use crate::support::{Mock, Seen, TestApp, routing};

#[tokio::test]
async fn a_reply_in_latin_1_is_decoded_and_a_binary_reply_labelled_as_text_is_an_error() {
    let (app, _model, _) = routing("", &[]).await;
    let service = Mock::start(async |seen: Seen| {
        let (kind, body): (_, &[u8]) = match seen.json["input"].as_str().unwrap() {
            "latin" => ("text/plain; charset=ISO-8859-1", b"caf\xe9"),
            "mislabelled" => ("text/plain; charset=ISO-8859-1", "café".as_bytes()),
            _ => ("text/plain", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"),
        };
        ([("content-type", kind)], body)
    })
    .await;
    app.register(json!({"name": "a", "url": service.url})).await;
    for input in ["latin", "mislabelled"] {
        let request = json!({"input": input, "context": {}});
        assert_eq!(app.route(request.clone()).await["output"], "café");
        assert_eq!(service.last().json, json!({"input": input}));
        let events = app.stream("/route", request).await.rest().await;
        assert_eq!(events[1].1, json!({"agent": "a", "text": "café"}));
    }
    let failed = app
        .post("/route", json!({"input": "image"}))
        .await
        .expect(502);
    assert_eq!(failed["results"][0]["error"]["code"], "bad_reply");
    let events = app
        .stream("/route", json!({"input": "image"}))
        .await
        .rest()
        .await;
    assert!(events.iter().all(|(name, _)| name != "delta"), "{events:?}");
}

/// Registers an agent that always sends this reply, one byte per chunk.
async fn register_reply(
    app: &TestApp,
    name: &str,
    content_type: &'static str,
    body: &'static [u8],
) -> Mock {
    let agent = Mock::start(move |_| async move {
        let chunks = futures_util::stream::iter(body.chunks(1).map(Ok::<_, std::io::Error>));
        ([("content-type", content_type)], Body::from_stream(chunks))
    })
    .await;
    app.register(agent.named(&[name])).await;
    agent
}

fn streamed_text(events: &[(String, Value)]) -> String {
    let deltas = events.iter().filter(|(name, _)| name == "delta");
    deltas
        .map(|(_, data)| data["text"].as_str().unwrap())
        .collect()
}

/// Checks the output for each content type and body, both with and without streaming.
async fn assert_outputs(cases: &[(&'static str, &'static [u8], Value)]) {
    let (app, _model, _) = routing("", &[]).await;
    for (index, (content_type, body, expected)) in cases.iter().enumerate() {
        let name = format!("a{index}");
        let _agent = register_reply(&app, &name, content_type, body).await;
        let request = json!({"input": "x", "agent": name});
        assert_eq!(
            &app.route(request.clone()).await["output"],
            expected,
            "{content_type}"
        );
        let events = app.stream("/route", request).await.rest().await;
        assert_eq!(
            &events.last().unwrap().1["output"],
            expected,
            "{content_type}"
        );
        assert_eq!(
            streamed_text(&events),
            expected.as_str().unwrap_or(""),
            "{content_type}"
        );
    }
}

#[tokio::test]
async fn a_reply_is_decoded_by_its_byte_order_mark_or_declared_charset() {
    assert_outputs(&[
        (
            "text/plain; charset=windows-1252",
            b"costs \x805",
            json!("costs €5"),
        ),
        (
            "text/plain; charset=ISO-8859-1; format=flowed",
            b"caf\xe9",
            json!("café"),
        ),
        (
            "text/plain;x=\"a;charset=utf-8\";CHARSET=\"Latin1\"",
            b"caf\xe9",
            json!("café"),
        ),
        (
            "text/plain; charset=Shift_JIS",
            b"in \x93\xfa\x96\x7b",
            json!("in 日本"),
        ),
        // These bytes are also valid UTF-8.
        (
            "text/plain; charset=Shift_JIS",
            b"in \xc3\xbd",
            json!("in ﾃｽ"),
        ),
        ("text/plain; charset=utf-16le", b"h\0\xe9\0", json!("hé")),
        ("text/plain", b"\xff\xfeh\0\xe9\0", json!("hé")),
        (
            "text/plain; charset=utf-16",
            b"\xfe\xff\0h\0\xe9",
            json!("hé"),
        ),
        (
            "application/json; charset=utf-8",
            b"\xff\xfe[\x001\0]\0",
            json!([1]),
        ),
    ])
    .await;
}

#[tokio::test]
async fn a_reply_with_a_malformed_content_type_is_still_read() {
    assert_outputs(&[
        ("text/plain; charset=binary", b"hello", json!("hello")),
        ("text/plain; charset=utf8", "café".as_bytes(), json!("café")),
        (
            "text/plain; charset=utf8mb4",
            "café".as_bytes(),
            json!("café"),
        ),
        (
            "text/plain; charset=us-ascii",
            "café".as_bytes(),
            json!("café"),
        ),
        ("text/plain; charset=", "café".as_bytes(), json!("café")),
        ("nonsense", "café".as_bytes(), json!("café")),
        (
            "text/plain ;\tcharset=ISO-8859-1",
            b"caf\xe9",
            json!("café"),
        ),
        (
            "text/plain; charset=Shift_JIS",
            "\u{feff}café".as_bytes(),
            json!("café"),
        ),
        ("application/json", b"\xef\xbb\xbf[1]", json!([1])),
    ])
    .await;
}

#[tokio::test]
async fn a_reply_that_cannot_be_decoded_is_an_error_that_names_the_cause() {
    let (app, _model, _) = routing("", &[]).await;
    let cases: [(_, &[u8], _); 7] = [
        ("text/plain", b"caf\xe9 au lait", "not valid UTF-8"),
        ("application/json", b"\"caf\xc3", "not valid UTF-8"),
        (
            "text/plain; charset=Shift_JIS",
            b"in \x93",
            "not valid Shift_JIS",
        ),
        ("text/plain", b"\xff\xfeh\0i", "not valid UTF-16LE"),
        (
            "text/plain; charset=klingon",
            b"caf\xe9",
            "unknown charset \"klingon\"",
        ),
        ("text/html; charset=ISO-8859-1", b"\x89PNG\0\0", "not text"),
        ("text/plain", b"\0h\0i", "not text"),
    ];
    for (index, (content_type, body, cause)) in cases.into_iter().enumerate() {
        let name = format!("a{index}");
        let _agent = register_reply(&app, &name, content_type, body).await;
        let request = json!({"input": "x", "agent": name});
        let failed = app.post("/route", request.clone()).await.expect(502);
        let error = &failed["results"][0]["error"];
        assert_eq!(error["code"], "bad_reply");
        let message = error["message"].as_str().unwrap();
        assert!(message.contains(cause), "{message}");
        assert!(
            message.bytes().all(|byte| matches!(byte, b' '..=b'~')),
            "{message}"
        );
        let events = app.stream("/route", request).await.rest().await;
        assert_eq!(&events.last().unwrap().1["results"][0]["error"], error);
        assert!(streamed_text(&events).is_ascii(), "{events:?}");
    }
}

#[tokio::test]
async fn the_reply_size_limit_applies_to_the_decoded_text() {
    let (app, _model, _) = routing("[limits]\nmax_reply_bytes = 4096", &[]).await;
    let latin1 = "text/plain; charset=ISO-8859-1";
    let _at_limit = register_reply(&app, "at_limit", latin1, &[0xe9; 2048]).await;
    let _too_large = register_reply(&app, "too_large", latin1, &[0xe9; 2049]).await;
    let reply = app.route(json!({"input": "x", "agent": "at_limit"})).await;
    assert_eq!(reply["output"], "é".repeat(2048));
    let failed = app
        .post("/route", json!({"input": "x", "agent": "too_large"}))
        .await;
    assert_eq!(
        failed.expect(502)["results"][0]["error"]["code"],
        "reply_too_large"
    );
}

#[tokio::test]
async fn ascii_text_is_streamed_as_it_arrives_under_another_charset() {
    let (app, _model, _) = routing("", &[]).await;
    let agent = Mock::start(async |_| {
        let start = futures_util::stream::iter([Ok::<_, std::io::Error>("Hello")]);
        let body = Body::from_stream(start.chain(futures_util::stream::pending()));
        ([("content-type", "text/plain; charset=us-ascii")], body)
    })
    .await;
    app.register(agent.named(&["a"])).await;
    let mut events = app.stream("/route", json!({"input": "x"})).await;
    assert_eq!(events.next().await.unwrap().0, "decision");
    assert_eq!(events.next().await.unwrap().1["text"], "Hello");
}
