//! Tests of remote models against a mock server on loopback, whose replies each test defines.

mod bodies;
mod chat_answers;
mod failures;
mod formats;
mod labels;
mod refusals;
mod retries;
mod search;
mod splitting;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::http::HeaderMap;
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{Format, RemoteModel, RemoteSettings};
use crate::decision::{Answer, Ask, Candidate, DecisionModel, ModelError, Query, Questions};
use crate::json::{Fields, Invalid};
use crate::outbound::{Redactor, Tls};

struct TestModel {
    model: RemoteModel,
    calls: Arc<Mutex<Vec<(HeaderMap, String)>>>,
}

impl TestModel {
    async fn new<F: Future<Output = Response> + Send>(
        format: Format,
        mut config: Value,
        reply: impl Fn(Value) -> F + Clone + Send + Sync + 'static,
    ) -> Self {
        let calls = Arc::new(Mutex::new(Vec::new()));
        let seen = Arc::clone(&calls);
        let server = axum::Router::new().fallback(async move |headers, body: String| {
            let parsed = serde_json::from_str(&body).unwrap();
            seen.lock().unwrap().push((headers, body));
            reply(parsed).await
        });
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        config["url"] = format!("http://{}/v1", listener.local_addr().unwrap()).into();
        config["model"] = "m".into();
        tokio::spawn(async { axum::serve(listener, server).await });
        let settings = settings(format, &config).unwrap();
        let model = RemoteModel::new(settings, &Redactor::default(), &Tls::default());
        Self { model, calls }
    }

    async fn replying(format: Format, config: Value, reply: Value) -> Self {
        Self::new(format, config, move |_| std::future::ready(ok(&reply))).await
    }

    async fn decide(&self, query: &Query) -> Result<Answer, ModelError> {
        self.model.decide(query).await
    }

    fn bodies(&self) -> Vec<Value> {
        let calls = self.calls.lock().unwrap();
        calls
            .iter()
            .map(|(_, body)| serde_json::from_str(body).unwrap())
            .collect()
    }
}

fn ok(reply: &Value) -> Response {
    reply.to_string().into_response()
}

fn settings(format: Format, config: &Value) -> Result<RemoteSettings, Invalid> {
    let config = crate::json::raw(config);
    Fields::read(&config, |fields| RemoteSettings::read(format, fields))
}

fn query(names: &[impl AsRef<str>], ask: Ask) -> Query {
    let agent = |name: &str| Arc::new(Candidate::new(name, format!("About {name}"), Vec::new()));
    let agents = names.iter().map(|name| agent(name.as_ref())).collect();
    let deadline = Instant::now() + Duration::from_secs(60);
    Query::new("a \"parcel\"", Questions::new(agents, ask).into(), deadline)
}

fn choice(names: &[impl AsRef<str>], allow_none: bool) -> Query {
    query(names, Ask::choice("Who?", allow_none))
}

fn yes_no(names: &[impl AsRef<str>]) -> Query {
    let questions = names.iter().map(|name| format!("{}?", name.as_ref()));
    query(names, Ask::Relevance(questions.collect()))
}

#[test]
fn every_bad_key_is_reported() {
    let config = json!({
        "url": "ftp://x", "api_key": " ", "max_options": 27, "max_questions": 2,
        "extra_body": {"stream": true}, "omit": ["logprobs"], "probabilities": "logprobs",
    });
    let invalid = settings(Format::Chat, &config).unwrap_err();
    let fields: Vec<&str> = invalid.errors().iter().map(|e| &*e.field).collect();
    let expected = "url model api_key max_options max_questions extra_body omit";
    assert_eq!(fields.join(" "), expected);
    assert!(settings(Format::SystemOne, &json!({"top_logprobs": 5})).is_err());
}

#[test]
fn limits_are_the_vendors_on_its_host_and_portable_elsewhere() {
    let limits = |format, config| {
        let settings = settings(format, &config).unwrap();
        (settings.max_options, settings.max_questions)
    };
    let elsewhere = json!({"url": "http://localhost:11434/v1/systemone"});
    assert_eq!(limits(Format::SystemOne, json!({})), (255, 256));
    assert_eq!(limits(Format::SystemOne, elsewhere), (26, 64));
    let five = json!({"model": "m", "probabilities": "logprobs", "top_logprobs": 5});
    assert_eq!(limits(Format::Chat, five), (26, 1));
}

#[test]
fn a_chat_model_on_ollamas_port_has_small_limits_unless_they_are_set() {
    let limits = |mut config: Value, port: u16| {
        config["model"] = json!("m");
        config["url"] = json!(format!("http://ollama:{port}/v1/chat/completions"));
        let settings = settings(Format::Chat, &config).unwrap();
        (settings.max_request_bytes, settings.max_input_chars)
    };
    assert_eq!(limits(json!({}), 11434), (10_240, 3500));
    assert_eq!(limits(json!({}), 8000), (262_144, 16_000));
    let bytes = json!({"max_request_bytes": 50_000});
    assert_eq!(limits(bytes, 11434), (50_000, 3500));
    let chars = json!({"max_input_chars": 8000});
    assert_eq!(limits(chars, 11434), (32_000, 8000));
}

#[test]
fn the_default_size_of_a_request_has_room_for_max_input_chars() {
    let bytes = |config| {
        settings(Format::SystemOne, &config)
            .unwrap()
            .max_request_bytes
    };
    assert_eq!(bytes(json!({})), 65_536);
    assert_eq!(bytes(json!({"max_input_chars": 100_000})), 400_000);
    let both = json!({"max_input_chars": 100_000, "max_request_bytes": 5000});
    assert_eq!(bytes(both), 5000);
}
