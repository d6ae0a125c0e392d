//! Tests of A2A servers that are strict, that sit behind a proxy, or that lose their connection.

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::peers::{Kind, Peer, card, error, result, status};
use super::scripted::{agent_message, answer_of, artifact, replace, task, text};
use super::serving;
use crate::support::{Mock, Seen, json_reply};

#[tokio::test]
async fn a_server_that_requires_the_accepted_output_modes_gets_an_empty_list() {
    let peer = Peer::with(Kind::A2aOlder, |seen| {
        let modes = &seen.json.get("params")?["configuration"]["acceptedOutputModes"];
        (*modes != json!([])).then(|| json_reply(error(seen, -32600, "Field required")))
    })
    .await;
    let (app, _model) = serving("", peer.record()).await;
    assert_eq!(app.route(json!({"input": "hi"})).await["output"], "got: hi");
}

#[tokio::test]
async fn an_agent_is_found_behind_a_proxy_that_replaces_its_prefix() {
    for (advertised, public, first_call_requests) in [
        ("http://agent.invalid/inner/shop", "/public/shop", 1),
        ("http://agent.invalid/inner/shop/rpc", "/public/shop/rpc", 1),
        ("http://agent.invalid/rpc", "/public/shop/rpc", 1),
        ("http://agent.invalid/store/rpc", "/public/shop/rpc", 2),
        // The proxy passes the host on, so the card has the right origin and the wrong path.
        ("/inner/shop", "/public/shop", 2),
    ] {
        let proxy = Mock::start(move |seen: Seen| async move {
            if seen.path == "/public/shop/.well-known/agent-card.json" {
                json_reply(json!({"name": "shop", "url": advertised, "protocolVersion": "0.3.0"}))
            } else if seen.path == public {
                json_reply(result(&seen, agent_message("m", text("open"))))
            } else {
                status(404, json!({}))
            }
        })
        .await;
        let url = format!("{}/public/shop", proxy.url);
        let (app, _model) = serving("", json!({"protocol": "a2a", "url": url})).await;
        for requests in [first_call_requests, 1] {
            let before = proxy.seen().len();
            assert_eq!(app.route(json!({"input": "hi"})).await["output"], "open");
            assert_eq!(proxy.seen().len() - before, requests, "{advertised}");
        }
    }
}

#[tokio::test]
async fn an_agent_is_registered_by_the_url_of_its_card_whatever_that_is_called() {
    for card_path in ["/agents/shop/agentCard/v1.0", "/shop/v1/card"] {
        let server = Mock::start(move |seen: Seen| async move {
            match &*seen.path {
                "/rpc" => json_reply(result(&seen, agent_message("m", text("open")))),
                path if path == card_path => json_reply(json!({"name": "shop", "url": "/rpc"})),
                _ => status(404, json!({})),
            }
        })
        .await;
        let url = format!("{}{card_path}", server.url);
        let (app, _model) = serving("", json!({"protocol": "a2a", "url": url})).await;
        assert_eq!(app.route(json!({"input": "hi"})).await["output"], "open");
    }
}

#[tokio::test]
async fn a_transport_named_rest_is_http_json() {
    let peer = Peer::with(Kind::A2aRest, |seen| {
        let mut card = card(Kind::A2aRest);
        card["supportedInterfaces"][0]["protocolBinding"] = "REST".into();
        (seen.method == "GET").then(|| json_reply(card))
    })
    .await;
    let (app, _model) = serving("", peer.record()).await;
    assert_eq!(app.route(json!({"input": "hi"})).await["output"], "got: hi");
    assert_eq!(peer.last().path, "/a2a/acme/message:stream");
}

/// Sends one event, and breaks the connection when `cut` is cancelled.
fn breaking_stream(event: &Value, cut: CancellationToken) -> Response {
    let broken = stream::once(async move {
        cut.cancelled().await;
        Err(std::io::Error::other("cut"))
    });
    let body = Body::from_stream(stream::iter([Ok(format!("data: {event}\n\n"))]).chain(broken));
    ([("content-type", "text/event-stream")], body).into_response()
}

#[tokio::test]
async fn a_task_is_polled_when_the_connection_of_its_stream_breaks() {
    let cut = CancellationToken::new();
    let token = cut.clone();
    let peer = Peer::with(Kind::A2a, move |seen| {
        let stored = task(
            "COMPLETED",
            json!({"artifacts": [artifact("a", text("one two"))]}),
        );
        Some(match seen.json["method"].as_str()? {
            "GetTask" => json_reply(result(seen, stored)),
            _ => breaking_stream(&result(seen, replace("a", text("one"))), token.clone()),
        })
    })
    .await;
    let (app, _model) = serving("", peer.record()).await;
    let mut events = app.stream("/route", json!({"input": "hi"})).await;
    assert_eq!(events.next().await.unwrap().0, "decision");
    assert_eq!(events.next().await.unwrap().1["text"], "one");
    cut.cancel();
    let rest = events.rest().await;
    assert_eq!(rest[0].1["text"], " two");
    assert_eq!(rest.last().unwrap().1["output"], "one two");
    assert_eq!(peer.calls("POST").len(), 2);
}

#[tokio::test]
async fn a_message_is_an_answer_even_if_its_stream_stays_open() {
    let peer = Peer::with(Kind::A2a, |seen| {
        let event = result(seen, json!({"message": agent_message("m", text("42"))}));
        (seen.method == "POST").then(|| breaking_stream(&event, CancellationToken::new()))
    })
    .await;
    let (app, _model) = serving("", peer.record()).await;
    let result = answer_of(&app.route(json!({"input": "hi"})).await);
    assert_eq!(result["output"], "42");
    assert!(
        result["warnings"][0]
            .as_str()
            .unwrap()
            .contains("did not end its stream")
    );
}
