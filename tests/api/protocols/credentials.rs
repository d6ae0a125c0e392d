//! Tests of agents that repeat what they were sent. Credentials are replaced, and nothing else is.

use axum::response::IntoResponse;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use super::peers::{KINDS, Kind, Peer, card, events, status};
use super::{failure, message, records, serving, streamed};
use crate::support::{Mock, Seen, json_reply};

const KEY: &str = "sk-0123456789/abcdef";

fn with_headers(mut record: Value, headers: Value) -> Value {
    record["headers"] = headers;
    record
}

fn http_agent(server: &Mock, headers: Value) -> Value {
    json!({"name": "a", "url": server.url, "headers": headers})
}

/// Each peer sends `got: ` and the input as two events, so the second key is split between them.
#[tokio::test]
async fn a_key_is_replaced_in_every_protocols_answer_even_if_it_spans_two_events() {
    let peers = Peer::all().await;
    let headers = json!({"x-api-key": KEY, "x-other-token": "ot: 9f8e7d6c"});
    let agents = records(&peers).into_iter();
    let agents: Value = agents.map(|it| with_headers(it, headers.clone())).collect();
    let (app, _model) = serving("", agents).await;
    for peer in &peers {
        let input = format!("9f8e7d6c and {KEY}, not sk-01");
        let request = json!({"input": input, "agent": peer.name()});
        let expected = "g<redacted> and <redacted>, not sk-01";
        assert_eq!(app.route(request.clone()).await["output"], expected);
        let (deltas, _, done) = streamed(&app, request).await;
        assert_eq!(deltas.concat(), expected, "{:?}", peer.kind);
        assert_eq!(done["output"], expected);
    }
}

#[tokio::test]
async fn a_key_is_replaced_in_the_reasoning_that_comes_with_a_tool_call() {
    let peer = Peer::with(Kind::Openai, |_| {
        let call = json!({"id": "c", "function": {"name": "f", "arguments": "{}"}});
        let message = json!({"reasoning_content": format!("I have {KEY}"), "tool_calls": [call]});
        Some(json_reply(json!({"choices": [{"message": message}]})))
    })
    .await;
    let (app, _model) = serving("", with_headers(peer.record(), json!({"x-api-key": KEY}))).await;
    let request = json!({
        "model": "agent/Openai", "messages": [{"role": "user", "content": "hi"}],
        "tools": [{"type": "function", "function": {"name": "f"}}],
    });
    let reply = app.post("/v1/chat/completions", request).await.expect(200);
    assert_eq!(
        reply["choices"][0]["message"]["reasoning_content"],
        "I have <redacted>"
    );
}

#[tokio::test]
async fn a_key_is_replaced_in_an_http_agents_text_data_and_files() {
    let server = Mock::start(
        async |seen: Seen| match seen.json["input"].as_str().unwrap() {
            "text" => format!("your key is {KEY}").into_response(),
            "letters" => events(&Vec::from_iter(KEY.chars().map(|c| json!({"t": c})))),
            "data" => r#"{"\u0073k-0123456789\/abcdef":["is sk-0123456789\/abcdef",1.10]}"#
                .into_response(),
            _ => ([("content-type", "application/pdf")], KEY).into_response(),
        },
    )
    .await;
    let plain = http_agent(&server, json!({"X-Api-Key": KEY}));
    let mut pointed = plain.clone();
    (pointed["name"], pointed["output_pointer"]) = ("pointed".into(), "/t".into());
    let (app, _model) = serving("", [plain, pointed]).await;
    for (agent, input, expected) in [
        ("a", "text", "your key is <redacted>"),
        ("pointed", "letters", "<redacted>"),
    ] {
        let request = json!({"input": input, "agent": agent});
        assert_eq!(app.route(request.clone()).await["output"], expected);
        assert_eq!(streamed(&app, request).await.0.concat(), expected);
    }
    let ask = |input| app.post("/route", json!({"input": input, "agent": "a"}));
    let data = ask("data").await.text;
    let expected = r#"{"<redacted>":["is <redacted>",1.10]}"#;
    assert!(data.contains(expected), "{data}");
    let file = ask("file").await.json["results"][0]["files"][0]["data"].take();
    assert_eq!(file, STANDARD.encode("<redacted>"));
}

#[tokio::test]
async fn every_kind_of_credential_is_replaced_in_answers_and_errors() {
    let server = Mock::start(async |seen: Seen| {
        let code = if seen.json["input"] == "fail" {
            400
        } else {
            200
        };
        status(code, json!(format!("{} {:?}", seen.path, seen.headers)))
    })
    .await;
    let headers = json!({
        "Authorization": "Bearer {{context.token}}", "Ocp-Apim-Subscription-Key": "hush-one",
        "Cookie": "lang=en; sid=hush-two", "X-Upstream": "Basic hush-three", "apikey": "hush4",
    });
    let mut record = http_agent(&server, headers);
    record["url"] = format!("{}/?code=hush%2Bfive&v=2", server.url).into();
    let (app, _model) = serving("", record).await;
    for input in ["answer", "fail"] {
        let request = json!({"input": input, "context": {"token": "hush-of-the-user"}});
        let text = app.post("/route", request).await.text;
        assert!(text.contains("apikey") && !text.contains("hush"), "{text}");
    }
}

#[tokio::test]
async fn a_field_that_only_accompanies_a_credential_stays_and_a_replacement_gets_a_warning() {
    const TEXT: &str = "Sent to someone@example.com at 9:00 Europe/London";
    let echo = Mock::start(async |seen: Seen| json_reply(seen.json["input"].clone())).await;
    let headers = json!({
        "X-Auth-Email": "someone@example.com", "X-Auth-Key-V2": KEY,
        "Cookie": "tz=Europe/London; session=hush-hush",
    });
    let (app, _model) = serving("", http_agent(&echo, headers)).await;
    let reply = app.route(json!({"input": TEXT})).await;
    assert_eq!(
        json!([reply["output"], reply["results"][0]["warnings"]]),
        json!([TEXT, null])
    );
    let reply = app
        .route(json!({"input": format!("{KEY} hush-hush")}))
        .await;
    assert_eq!(reply["output"], "<redacted> <redacted>");
    assert_eq!(
        reply["results"][0]["warnings"],
        json!(["replaced a credential that the agent repeated"])
    );
}

#[tokio::test]
async fn a_value_that_looks_like_a_key_stays_out_of_errors_whatever_its_header_is_called() {
    let server = Mock::start(async |_| status(403, format!("{KEY} has expired").into())).await;
    let (app, _model) = serving("", http_agent(&server, json!({"X-Acme": KEY}))).await;
    let error = failure(&app, json!({"input": "hi"})).await;
    assert!(
        message(&error).contains("<redacted> has expired"),
        "{error}"
    );
}

#[tokio::test]
async fn the_values_of_ordinary_headers_are_never_replaced() {
    const TEXT: &str = "Your application/json for acme-corporation, card ****4242, was refused";
    let headers = json!({"X-Format": "application/json", "X-Tenant": "acme-corporation"});
    for kind in KINDS {
        let refuse = |seen: &Seen| {
            seen.text
                .contains("say no")
                .then(|| status(403, TEXT.into()))
        };
        let peer = Peer::with(kind, refuse).await;
        let (app, _model) = serving("", with_headers(peer.record(), headers.clone())).await;
        let error = failure(&app, json!({"input": "say no"})).await;
        assert!(message(&error).contains(TEXT), "{error}");
        let reply = app.route(json!({"input": TEXT})).await;
        assert_eq!(reply["output"], format!("got: {TEXT}"));
    }

    let name = [(
        "content-disposition",
        "attachment; filename=acme-invoice.pdf",
    )];
    let server = Mock::start(move |_| async move { (name, b"%PDF\xff".to_vec()) }).await;
    let headers = json!({"Accept": "application/json", "X-Tenant": "acme"});
    let (app, _model) = serving("", http_agent(&server, headers)).await;
    let reply = app.route(json!({"input": "hi"})).await;
    assert_eq!(reply["results"][0]["files"][0]["name"], "acme-invoice.pdf");
}

#[tokio::test]
async fn a_short_word_that_stands_in_for_a_key_stays_in_answers() {
    let peer = Peer::start(Kind::Openai).await;
    let headers = json!({"Authorization": "Bearer ollama"});
    let (app, _model) = serving("", with_headers(peer.record(), headers)).await;
    let reply = app.route(json!({"input": "run ollama"})).await;
    assert_eq!(reply["output"], "got: run ollama");
}

#[tokio::test]
async fn a_key_is_replaced_in_a_card_and_in_a_tool_call() {
    let mut card = card(Kind::A2a);
    card["description"] = format!("Called with {KEY}").into();
    card["skills"][0]["examples"] = json!([KEY]);
    let directory = Mock::start(move |_| std::future::ready(json_reply(card.clone()))).await;
    let caller = Mock::start(async |_| {
        let function = json!({"name": "log", "arguments": json!({"key": KEY}).to_string()});
        let calls = json!([{"id": "c", "type": "function", "function": function}]);
        json_reply(json!({"choices": [{"message": {"tool_calls": calls}}]}))
    })
    .await;
    let headers = json!({"x-api-key": KEY});
    let agents = [
        json!({"name": "a", "protocol": "a2a", "url": directory.url}),
        json!({"name": "b", "protocol": "openai", "url": caller.url, "model": "m"}),
    ];
    let (app, _model) = serving("", agents.map(|it| with_headers(it, headers.clone()))).await;
    let chat = json!({
        "model": "router", "messages": [{"role": "user", "content": "b=0.9"}],
        "tools": [{"type": "function", "function": {"name": "log"}}],
    });
    let called = app.post("/v1/chat/completions", chat).await.expect(200);
    let function = &called["choices"][0]["message"]["tool_calls"][0]["function"];
    assert_eq!(function["arguments"], r#"{"key":"<redacted>"}"#);
    let listed = app.get("/agents/a").await.text;
    assert!(listed.contains("Called with <redacted>"), "{listed}");
    assert!(!listed.contains(KEY), "{listed}");
}
