//! Builds requests in the wire format of each A2A version and binding.

use hyper::Method;
use hyper::header::{ACCEPT, HeaderValue};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use uuid::Uuid;

use crate::dispatch::{Call, CallError};
use crate::outbound::{Request, parse_url};
use crate::protocols::endpoint::{AgentEndpoint, with_path_segments};

pub(super) const TASK_NOT_FOUND: i64 = -32001;
pub(super) const UNSUPPORTED_OPERATION: i64 = -32004;
pub(super) const VERSION_NOT_SUPPORTED: i64 = -32009;
pub(super) const METHOD_NOT_FOUND: i64 = -32601;
pub(super) const INVALID_PARAMS: i64 = -32602;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Version {
    #[serde(rename = "1.0")]
    V1,
    #[serde(rename = "0.3")]
    V03,
}

impl Version {
    /// Version 0.2 is treated as 0.3. Cards that declare 0.2 are common, and 0.3 changed none of
    /// the messages that the router sends.
    pub(super) fn from_name(name: &str) -> Option<Self> {
        match name.split('.').collect::<Vec<_>>()[..] {
            ["1", ..] => Some(Self::V1),
            ["0", "2" | "3", ..] => Some(Self::V03),
            _ => None,
        }
    }
}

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
        let params = self.params(operation);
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
        let (v1, v03) = match operation {
            Operation::Send(..) => ("SendMessage", "message/send"),
            Operation::Stream(..) => ("SendStreamingMessage", "message/stream"),
            Operation::Get(_) | Operation::GetWithHistory(_) => ("GetTask", "tasks/get"),
            Operation::Cancel(_) => ("CancelTask", "tasks/cancel"),
        };
        match self.version {
            Version::V1 => v1,
            Version::V03 => v03,
        }
    }

    fn params(&self, operation: Operation) -> Value {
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
                json!({"message": self.message(message), "configuration": configuration})
            }
        };
        if let Some(tenant) = &self.tenant {
            params["tenant"] = tenant.as_str().into();
        }
        params
    }

    fn message(&self, UserMessage { id, text, ids }: UserMessage) -> Value {
        let mut message = match (self.version, self.binding) {
            (Version::V1, _) => json!({"role": "ROLE_USER", "parts": [{"text": text}]}),
            (Version::V03, Binding::Rest) => {
                json!({"role": "ROLE_USER", "content": [{"text": text}]})
            }
            (Version::V03, Binding::Rpc) => {
                json!({"kind": "message", "role": "user", "parts": [{"kind": "text", "text": text}]})
            }
        };
        message["messageId"] = id.into();
        for (name, id) in [("contextId", &ids.context_id), ("taskId", &ids.task_id)] {
            if let Some(id) = id {
                message[name] = id.as_str().into();
            }
        }
        message
    }
}
