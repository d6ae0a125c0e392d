//! Tests of the forms in which an `http` agent can reply.

mod accepted;
mod files;
mod platforms;
mod records;
mod state;

use std::convert::Infallible;

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use crate::support::{Mock, Model, Seen, TestApp};

const SSE: &str = "text/event-stream";
const NDJSON: &str = "application/x-ndjson";
const JSON: &str = "application/json";

/// A router with one agent.
struct Setup {
    app: TestApp,
    agent: Mock,
    _model: Model,
}

impl Setup {
    /// Registers `agent` with these fields. Their `url`, if any, is a path on that server.
    async fn new(config: &str, agent: Mock, mut fields: Value) -> Self {
        let model = Model::start().await;
        let app = TestApp::start(&format!("{}{config}", model.config())).await;
        fields["name"] = "a".into();
        fields["url"] = format!("{}{}", agent.url, fields["url"].as_str().unwrap_or("/")).into();
        app.register(fields).await;
        Self {
            app,
            agent,
            _model: model,
        }
    }

    /// The agent replies with whatever [`Self::reply`] asks for.
    async fn scripted(config: &str, fields: Value) -> Self {
        let agent = Mock::start(async |seen: Seen| {
            let input = &seen.json["input"];
            let body = input["body"]
                .as_str()
                .unwrap()
                .repeat(input["times"].as_u64().unwrap_or(1) as usize);
            let chunk_bytes = input["chunk"].as_u64().unwrap_or(3) as usize;
            chunked(
                input["type"].as_str().unwrap(),
                body.as_bytes(),
                chunk_bytes,
            )
        });
        Self::new(config, agent.await, fields).await
    }

    async fn reply(&self, media_type: &str, body: &str) -> Value {
        self.result(json!({"type": media_type, "body": body})).await
    }

    /// Returns the agent's result with its output, after checking that a plain call and a streamed
    /// call agree, and that the deltas add up to the text.
    async fn result(&self, input: Value) -> Value {
        let request = json!({"input": input, "agent": "a"});
        let plain = result_of(self.app.post("/route", request.clone()).await.json);
        let (deltas, streamed) = self.streamed(request).await;
        assert_eq!(plain, streamed, "{input}");
        if plain["status"] == "ok" {
            let text = plain["output"].as_str().or(plain["text"].as_str());
            assert_eq!(deltas, text.unwrap_or_default(), "{input}");
        }
        plain
    }

    async fn streamed(&self, request: Value) -> (String, Value) {
        let mut events = self.app.stream("/route", request).await.rest().await;
        let last = events.pop().unwrap().1;
        let deltas = events.iter().filter(|(name, _)| name == "delta");
        let deltas = deltas.map(|(_, delta)| delta["text"].as_str().unwrap());
        (deltas.collect(), result_of(last))
    }

    async fn say(&self, conversation: &str, input: impl Into<Value>) -> Value {
        let request = json!({"input": input.into(), "agent": "a", "conversation_id": conversation});
        result_of(self.app.post("/route", request).await.json)
    }
}

/// Returns the only result and its output, without the fields that vary.
fn result_of(mut reply: Value) -> Value {
    let mut result = reply["results"][0].take();
    let fields = result.as_object_mut().unwrap_or_else(|| panic!("{reply}"));
    fields.retain(|name, _| !matches!(name.as_str(), "agent" | "started_ms" | "duration_ms"));
    if fields["status"] == "ok" {
        fields.insert("output".into(), reply["output"].take());
    }
    result
}

fn ok(output: impl Into<Value>) -> Value {
    json!({"status": "ok", "output": output.into()})
}

#[track_caller]
fn assert_fails(result: &Value, code: &str, cause: &str) {
    assert_eq!(result["error"]["code"], code, "{result}");
    let message = result["error"]["message"].as_str().unwrap();
    assert!(message.contains(cause), "{message}");
}

#[track_caller]
fn assert_warns(result: &Value, output: impl Into<Value>, warning: &str) {
    assert_eq!(result["output"], output.into(), "{result}");
    assert!(result["warnings"].to_string().contains(warning), "{result}");
}

fn chunked(media_type: &str, body: &[u8], chunk_bytes: usize) -> Response {
    let chunks: Vec<_> = body.chunks(chunk_bytes).map(<[u8]>::to_vec).collect();
    let chunks = futures_util::stream::iter(chunks.into_iter().map(Ok::<_, Infallible>));
    (
        [("content-type", media_type.to_owned())],
        Body::from_stream(chunks),
    )
        .into_response()
}

/// Writes records as server-sent events, or else one on each line.
fn framed(media_type: &str, records: &[Value]) -> String {
    let frame = |record| match media_type {
        SSE => format!("data: {record}\n\n"),
        _ => format!("{record}\n"),
    };
    records.iter().map(frame).collect()
}
