//! An A2A or ADK agent that replays the events it is given, and the builders of those events.

use std::sync::{Arc, Mutex};

use axum::response::Response;
use serde_json::{Value, json};

use super::peers::{Kind, Peer, error, events, result};
use super::{serving, streamed};
use crate::support::{Model, Seen, TestApp, json_reply};

#[derive(Clone, Debug, Default)]
pub struct Script {
    pub events: Vec<Value>,
    /// A2A: the task that `GetTask` returns. Without one, the agent does not keep its tasks.
    pub stored: Option<Value>,
    /// ADK: whether partial events are sent only when the call asks for them.
    pub obeys_streaming: bool,
}

impl Script {
    pub fn of(events: impl Into<Vec<Value>>) -> Self {
        Self {
            events: events.into(),
            ..Self::default()
        }
    }

    pub fn storing(self, task: Value) -> Self {
        Self {
            stored: Some(task),
            ..self
        }
    }

    fn answer(&self, seen: &Seen) -> Option<Response> {
        if seen.path == "/run_sse" {
            let sends_pieces = !self.obeys_streaming || seen.json["streaming"] == true;
            let mut sent = self.events.clone();
            sent.retain(|event| sends_pieces || event["partial"] != true);
            return Some(events(&sent));
        }
        Some(match (seen.json["method"].as_str()?, self.stored.clone()) {
            ("SendStreamingMessage", _) => {
                let results = self.events.iter().map(|event| result(seen, event.clone()));
                events(&results.collect::<Vec<_>>())
            }
            ("GetTask", Some(mut task)) => {
                if seen.json["params"]["historyLength"] == 0 {
                    task["history"] = json!([]);
                }
                json_reply(result(seen, task))
            }
            _ => json_reply(error(seen, -32001, "Task not found")),
        })
    }
}

/// A router whose only agent follows a script.
pub struct Scripted {
    pub app: TestApp,
    pub peer: Peer,
    script: Arc<Mutex<Script>>,
    _model: Model,
}

impl Scripted {
    pub async fn start(kind: Kind) -> Self {
        Self::with_config(kind, "").await
    }

    pub async fn with_config(kind: Kind, config: &str) -> Self {
        let script = Arc::new(Mutex::new(Script::default()));
        let shared = Arc::clone(&script);
        let peer = Peer::with(kind, move |seen| shared.lock().unwrap().answer(seen)).await;
        let (app, _model) = serving(config, peer.record()).await;
        Self {
            app,
            peer,
            script,
            _model,
        }
    }

    pub fn set(&self, script: Script) {
        *self.script.lock().unwrap() = script;
    }

    /// Returns the result of a plain call, and the deltas and the result of a streamed one.
    pub async fn call_both_ways(&self, script: Script) -> (Value, Vec<String>, Value) {
        self.set(script);
        let request = json!({"input": "hi", "agent": self.peer.name()});
        let plain = self.app.post("/route", request.clone()).await.json;
        let (deltas, _, last) = streamed(&self.app, request).await;
        (answer_of(&plain), deltas, answer_of(&last))
    }

    /// Returns the result, which must be the same for a plain and for a streamed call.
    pub async fn result(&self, script: Script) -> Value {
        let (plain, deltas, streamed) = self.call_both_ways(script).await;
        assert_eq!(plain, streamed);
        if plain["status"] != "error" {
            assert_eq!(deltas.concat(), text_of(&plain));
        }
        plain
    }

    /// Returns the message of the error that both kinds of call end with.
    pub async fn error(&self, script: Script) -> String {
        let result = self.result(script).await;
        assert_eq!(result["status"], "error", "{result}");
        result["error"]["message"].as_str().unwrap().to_owned()
    }
}

/// Returns the output, and the fields of the only result that describe the answer.
pub fn answer_of(reply: &Value) -> Value {
    let fields = ["status", "text", "files", "truncated", "warnings", "error"];
    let values = fields.map(|field| (field, &reply["results"][0][field]));
    let values = values.into_iter().chain([("output", &reply["output"])]);
    let present = values.filter(|(_, value)| !value.is_null());
    present
        .map(|(field, value)| (field, value.clone()))
        .collect()
}

/// Returns the text that a result's deltas must add up to.
pub fn text_of(result: &Value) -> &str {
    let text = result["output"].as_str().or(result["text"].as_str());
    text.unwrap_or_default()
}

/// The result of a call that has this output and nothing else.
pub fn ok(output: impl Into<Value>) -> Value {
    json!({"status": "ok", "output": output.into()})
}

pub fn text(text: &str) -> Value {
    json!([{"text": text}])
}

pub fn agent_message(id: &str, parts: Value) -> Value {
    json!({"messageId": id, "role": "ROLE_AGENT", "parts": parts})
}

pub fn user_message(words: &str) -> Value {
    json!({"messageId": words, "role": "ROLE_USER", "parts": text(words)})
}

/// Builds an A2A task in a state such as `WORKING`, with these further fields.
pub fn task(state: &str, mut fields: Value) -> Value {
    fields["id"] = "t1".into();
    fields["contextId"] = "c1".into();
    fields["status"]["state"] = format!("TASK_STATE_{state}").into();
    fields
}

pub fn submitted() -> Value {
    json!({"task": task("SUBMITTED", json!({}))})
}

pub fn state(state: &str) -> Value {
    json!({"statusUpdate": {"taskId": "t1", "status": {"state": format!("TASK_STATE_{state}")}}})
}

/// Builds a status with a message, whose id is made from its parts.
pub fn says(state_name: &str, parts: Value) -> Value {
    let mut event = state(state_name);
    event["statusUpdate"]["status"]["message"] = agent_message(&parts.to_string(), parts);
    event
}

/// A stream in which a task does these things and then completes.
pub fn completing(events: impl Into<Vec<Value>>) -> Script {
    Script::of([vec![submitted()], events.into(), vec![state("COMPLETED")]].concat())
}

pub fn artifact(id: &str, parts: Value) -> Value {
    json!({"artifactId": id, "parts": parts})
}

/// Builds an update that replaces an artifact.
pub fn replace(id: &str, parts: Value) -> Value {
    json!({"artifactUpdate": {"taskId": "t1", "artifact": artifact(id, parts)}})
}

pub fn append(id: &str, parts: Value) -> Value {
    let mut event = replace(id, parts);
    event["artifactUpdate"]["append"] = true.into();
    event
}

pub fn last_chunk(mut event: Value) -> Value {
    event["artifactUpdate"]["lastChunk"] = true.into();
    event
}

/// ADK for Go marks a piece in its part, its artifact and its event, and never appends it.
pub fn go_piece(mut part: Value) -> Value {
    let mark = json!({"adk_partial": true});
    part["metadata"]["adk_partial"] = true.into();
    let mut event = replace("pieces", json!([part]));
    event["artifactUpdate"]["metadata"] = mark.clone();
    event["artifactUpdate"]["artifact"]["metadata"] = mark;
    event
}

/// ADK for Java marks a piece only in its part.
pub fn java_piece(id: &str, piece: &str) -> Value {
    append(
        id,
        json!([{"text": piece, "metadata": {"adk_partial": true}}]),
    )
}

/// Builds an event of ADK's own API.
pub fn adk_event(author: &str, parts: Value) -> Value {
    json!({"author": author, "content": {"role": "model", "parts": parts}})
}

pub fn adk_piece(author: &str, piece: &str) -> Value {
    with(adk_event(author, text(piece)), "partial", true)
}

pub fn with(mut object: Value, field: &str, value: impl Into<Value>) -> Value {
    object[field] = value.into();
    object
}
