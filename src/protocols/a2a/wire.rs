//! Builds requests in the wire format of each A2A version and binding.

use hyper::Method;
use hyper::header::{ACCEPT, HeaderValue};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use uuid::Uuid;

use super::version::{RpcMethod, Version};
use crate::dispatch::{Call, CallError, FileSource, Part};
use crate::outbound::{Request, parse_url};
use crate::protocols::endpoint::{AgentEndpoint, with_path_segments};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Binding {
    #[serde(rename = "JSONRPC")]
    Rpc,
    #[serde(rename = "HTTP+JSON")]
    Rest,
}

impl Binding {
    /// Cards spell the names in many ways, such as `json-rpc`, `HTTP_JSON` and `REST`.
    pub(super) fn from_name(name: &str) -> Option<Self> {
        let letters = name.replace(|c: char| !c.is_ascii_alphabetic(), "");
        match &*letters.to_ascii_uppercase() {
            "JSONRPC" => Some(Self::Rpc),
            "HTTPJSON" | "REST" => Some(Self::Rest),
            _ => None,
        }
    }
}

/// How to reach an agent, according to its card. This is stored, so its field names must not
/// change.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Interface {
    pub url: String,
    /// Where else the agent may be, if a proxy changes its path and nothing answers at `url`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub other_urls: Vec<String>,
    pub binding: Binding,
    pub version: Version,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tenant: Option<String>,
    pub streams: bool,
    /// Whether the card announces structured output.
    pub gives_data: bool,
}

/// The ids that link a conversation to the agent's context and task. This is stored, so its field
/// names must not change.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct TaskIds {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub context_id: Option<String>,
    /// The task that is waiting for the user's answer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub task_id: Option<String>,
    /// Digests of that task's artifacts and messages that the user has been given.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub delivered: Vec<String>,
}

/// The user's message.
#[derive(Clone, Copy)]
pub(super) struct UserMessage<'a> {
    pub id: &'a str,
    pub text: &'a str,
    pub ids: &'a TaskIds,
}

#[derive(Clone, Copy)]
pub(super) enum Operation<'a> {
    Send(UserMessage<'a>),
    Stream(UserMessage<'a>),
    Get(&'a str),
    /// The history repeats the input and every status message, so it is asked for only if needed.
    GetWithHistory(&'a str),
    Cancel(&'a str),
}

impl Interface {
    /// Returns this interface with `url` as its only URL.
    pub(super) fn at(&self, url: &str) -> Self {
        Self {
            url: url.to_owned(),
            other_urls: Vec::new(),
            ..self.clone()
        }
    }

    pub(super) fn request(
        &self,
        operation: Operation,
        endpoint: &AgentEndpoint,
        call: &Call,
    ) -> Result<Request, CallError> {
        let url = parse_url(&self.url).map_err(CallError::new)?;
        let params = self.params(operation, call);
        let (method, url, body) = match self.binding {
            Binding::Rpc => {
                let id = Uuid::now_v7();
                let method = self.rpc_method(operation);
                let body = json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params});
                (Method::POST, url, Some(body))
            }
            Binding::Rest => {
                let prefix = match self.version {
                    Version::V1 => self.tenant.as_deref(),
                    Version::V03 => Some("v1"),
                };
                let url_for = |path: &[&str]| {
                    with_path_segments(&url, prefix.into_iter().chain(path.to_vec()))
                };
                match operation {
                    Operation::Send(..) => (Method::POST, url_for(&["message:send"]), Some(params)),
                    Operation::Stream(..) => {
                        (Method::POST, url_for(&["message:stream"]), Some(params))
                    }
                    Operation::Get(id) | Operation::GetWithHistory(id) => {
                        (Method::GET, url_for(&["tasks", id]), None)
                    }
                    Operation::Cancel(id) => {
                        let url = url_for(&["tasks", &format!("{id}:cancel")]);
                        (Method::POST, url, Some(json!({})))
                    }
                }
            }
        };
        let body = body.map(|body| body.to_string().into_bytes());
        let mut request = endpoint.request(method, url, body, Some(call))?;
        let headers = &mut request.headers;
        if self.version == Version::V1 {
            headers.insert("a2a-version", HeaderValue::from_static("1.0"));
        }
        if matches!(operation, Operation::Stream(..)) {
            headers.insert(ACCEPT, HeaderValue::from_static("text/event-stream"));
        }
        Ok(request)
    }

    fn rpc_method(&self, operation: Operation) -> &'static str {
        self.version.method_name(match operation {
            Operation::Send(..) => RpcMethod::Send,
            Operation::Stream(..) => RpcMethod::Stream,
            Operation::Get(_) | Operation::GetWithHistory(_) => RpcMethod::Get,
            Operation::Cancel(_) => RpcMethod::Cancel,
        })
    }

    fn params(&self, operation: Operation, call: &Call) -> Value {
        let mut params = match operation {
            Operation::Get(id) => json!({"id": id, "historyLength": 0}),
            Operation::GetWithHistory(id) | Operation::Cancel(id) => json!({"id": id}),
            Operation::Send(message) | Operation::Stream(message) => {
                // A new task must return its id immediately, or it could not be cancelled. An
                // existing task must not return immediately, because it would still show the
                // question that this message answers.
                let blocking =
                    matches!(operation, Operation::Stream(..)) || message.ids.task_id.is_some();
                let configuration = match self.version {
                    Version::V1 => json!({"historyLength": 0, "returnImmediately": !blocking}),
                    // Some servers require the list of modes. An empty one accepts every mode.
                    Version::V03 => {
                        json!({"historyLength": 0, "blocking": blocking, "acceptedOutputModes": []})
                    }
                };
                json!({"message": self.message(message, call), "configuration": configuration})
            }
        };
        if let Some(tenant) = &self.tenant {
            params["tenant"] = tenant.as_str().into();
        }
        params
    }

    fn message(&self, UserMessage { id, text, ids }: UserMessage, call: &Call) -> Value {
        // An input that came as data goes on as data.
        let is_data = |part: &Part| part.as_data().is_some_and(|data| data.as_str() == text);
        let text = (!call.parts.iter().any(is_data)).then(|| Part::Text(text.into()));
        let parts = text.iter().chain(&*call.parts);
        let mut message = match (self.version, self.binding) {
            (Version::V03, Binding::Rest) => {
                let content = Value::from_iter(parts.map(rest_part_v03));
                json!({"messageId": id, "role": "ROLE_USER", "content": content})
            }
            (version, _) => version.message("user", id, parts),
        };
        for (name, id) in [("contextId", &ids.context_id), ("taskId", &ids.task_id)] {
            if let Some(id) = id {
                message[name] = id.as_str().into();
            }
        }
        message
    }
}

/// Version 0.3 has a form of its own for HTTP+JSON.
fn rest_part_v03(part: &Part) -> Value {
    match part {
        Part::Text(text) => json!({"text": text}),
        Part::Data(data) => json!({"data": {"data": data}}),
        Part::File(file) => {
            let field = match file.source {
                FileSource::Url(_) => "fileWithUri",
                FileSource::Data(_) => "fileWithBytes",
            };
            json!({"file": {field: file.source.as_str(), "mimeType": file.mime().essence_str()}})
        }
    }
}
