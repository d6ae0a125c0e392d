//! Tests of what becomes of each part of an MCP tool's result.

use serde_json::{Value, json};

use super::peers::{Kind, Peer, events, result};
use super::{failure, message, serving, streamed};
use crate::support::{Seen, TestApp, json_reply};

/// Starts a server whose tool returns its input as the result. The older one replies with events.
async fn mirror(kind: Kind) -> Peer {
    Peer::with(kind, move |seen: &Seen| {
        let text = seen.json["params"]["arguments"]["text"].as_str()?;
        let reply = result(seen, serde_json::from_str(text).unwrap());
        Some(if kind == Kind::Mcp {
            json_reply(reply)
        } else {
            events(&[reply])
        })
    })
    .await
}

/// Returns what the caller gets of a tool's result, which must be the same in a stream.
async fn shown(app: &TestApp, tool_result: Value) -> Value {
    let pick = |mut reply: Value| {
        let mut shown = reply["results"][0].take();
        let fields = shown.as_object_mut().unwrap();
        fields.retain(|name, _| matches!(name.as_str(), "text" | "files" | "warnings"));
        shown["output"] = reply["output"].take();
        shown
    };
    let request = json!({"input": tool_result});
    let plain = pick(app.route(request.clone()).await);
    let (deltas, _, done) = streamed(app, request).await;
    assert_eq!(pick(done), plain);
    let text = plain["output"].as_str().or(plain["text"].as_str());
    assert_eq!(deltas.concat(), text.unwrap_or_default());
    plain
}

fn text(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

#[tokio::test]
async fn images_audio_resources_and_links_are_files() {
    let peer = mirror(Kind::Mcp).await;
    let (app, _model) = serving("", peer.record()).await;
    for (block, file) in [
        (
            json!({"type": "image", "data": "AA==", "mimeType": "image/png"}),
            json!({"media_type": "image/png", "data": "AA=="}),
        ),
        (
            json!({"type": "audio", "data": "AAAA\nAA", "mimeType": "audio/wav"}),
            json!({"media_type": "audio/wav", "data": "AAAAAA=="}),
        ),
        (
            json!({"type": "resource", "resource": {"uri": "file:///a/b%20c.pdf", "blob": "AA=="}}),
            json!({"name": "b c.pdf", "data": "AA=="}),
        ),
    ] {
        let alone = shown(&app, json!({"content": [block]})).await;
        assert_eq!(alone, json!({"output": "", "files": [file]}));
        let beside = shown(&app, json!({"content": [text("Here"), block]})).await;
        assert_eq!(beside, json!({"output": "Here", "files": [file]}));
    }
    let link = json!({"type": "resource_link", "uri": "file:///a.csv", "name": "Sales", "mimeType": "text/csv"});
    let file = json!({"name": "Sales", "media_type": "text/csv", "url": "file:///a.csv"});
    assert_eq!(
        shown(&app, json!({"content": [text("Found:"), link]})).await,
        json!({"output": "Found:\nfile:///a.csv", "files": [file]})
    );
    let notes = json!({"type": "resource", "resource": {"uri": "file:///notes.md", "text": "hi"}});
    assert_eq!(
        shown(&app, json!({"content": [text("Found:"), notes]})).await,
        json!({"output": "Found:\nhi", "files": [{"name": "notes.md", "data": "aGk="}]})
    );
}

#[tokio::test]
async fn text_comes_beside_structured_content_unless_it_only_repeats_it() {
    let peer = mirror(Kind::Mcp).await;
    let (app, _model) = serving("", peer.record()).await;
    let total = json!({"total": 3});
    let copy = text("{\n  \"total\": 3\n}");
    for (content, data, expected) in [
        (json!([copy]), &total, json!({"output": total})),
        (
            json!([text("It is 3."), copy]),
            &total,
            json!({"output": total, "text": "It is 3."}),
        ),
        (
            json!([text("hi")]),
            &json!({"result": "hi"}),
            json!({"output": "hi"}),
        ),
        (
            json!([text("hi")]),
            &json!([1]),
            json!({"output": [1], "text": "hi"}),
        ),
        (
            json!([text("a"), text("b")]),
            &json!({"result": ["a", "b"]}),
            json!({"output": {"result": ["a", "b"]}}),
        ),
    ] {
        let tool_result = json!({"content": content, "structuredContent": data});
        assert_eq!(shown(&app, tool_result).await, expected);
    }
}

#[tokio::test]
async fn a_pointer_picks_the_output_and_leaves_the_files() {
    let peer = mirror(Kind::Mcp).await;
    let mut record = peer.record();
    record["output_pointer"] = "/title".into();
    let (app, _model) = serving("", record).await;
    let image = json!({"type": "image", "data": "AA==", "mimeType": "image/png"});
    let tool_result =
        json!({"content": [text("Drawn"), image], "structuredContent": {"title": "Sales"}});
    assert_eq!(
        shown(&app, tool_result).await,
        json!({"output": "Sales", "files": [{"media_type": "image/png", "data": "AA=="}]})
    );
}

#[tokio::test]
async fn a_block_that_cannot_be_passed_on_is_named() {
    for kind in [Kind::Mcp, Kind::McpOlder] {
        let peer = mirror(kind).await;
        let (app, _model) = serving("", peer.record()).await;
        for (block, warning) in [
            (
                json!({"type": "video", "data": "AA=="}),
                "left out an unknown or malformed content block of type \"video\"",
            ),
            (
                json!({"type": "image", "data": "not base64!", "mimeType": "image/png"}),
                "left out a file whose content is not valid base64",
            ),
        ] {
            let beside = shown(&app, json!({"content": [block, text("Here")]})).await;
            assert_eq!(beside, json!({"output": "Here", "warnings": [warning]}));
            let error = failure(&app, json!({"input": {"content": [block]}})).await;
            assert!(message(&error).ends_with(warning), "{error}");
        }
    }
}

#[tokio::test]
async fn a_result_without_content_has_a_warning_unless_it_is_an_empty_text() {
    let peer = mirror(Kind::Mcp).await;
    let (app, _model) = serving("", peer.record()).await;
    assert_eq!(
        shown(&app, json!({"content": []})).await,
        json!({"output": "", "warnings": ["the agent finished without sending an answer"]})
    );
    assert_eq!(
        shown(&app, json!({"content": [text("")]})).await,
        json!({"output": ""})
    );
    let failed = json!({"content": [], "structuredContent": {"code": "quota"}, "isError": true});
    let error = failure(&app, json!({"input": failed})).await;
    assert!(
        message(&error).ends_with(r#"its tool failed: {"code":"quota"}"#),
        "{error}"
    );
}

#[tokio::test]
async fn a_result_is_decoded_by_its_declared_charset() {
    let peer = Peer::with(Kind::Mcp, |seen| {
        seen.json["params"]["arguments"].as_object()?;
        let reply = result(seen, json!({"content": [text("caf?")]})).to_string();
        let bytes = Vec::from_iter(
            reply
                .bytes()
                .map(|byte| if byte == b'?' { 0xe9 } else { byte }),
        );
        let media_type = [("content-type", "application/json; charset=ISO-8859-1")];
        Some(axum::response::IntoResponse::into_response((
            media_type, bytes,
        )))
    })
    .await;
    let (app, _model) = serving("", peer.record()).await;
    assert_eq!(app.route(json!({"input": "hi"})).await["output"], "café");
}
