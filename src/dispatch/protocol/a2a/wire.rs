//! How each version and binding of A2A spells a request.

use reqwest::header::{ACCEPT, HeaderValue};
use reqwest::{Method, Request};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use uuid::Uuid;

use crate::dispatch::protocol::endpoint::{Endpoint, below};
use crate::dispatch::{Call, CallError};
use crate::outbound::parse_url;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Version {
    #[serde(rename = "1.0")]
    V1,
    #[serde(rename = "0.3")]
    V03,
}

impl Version {
    /// Cards of 0.2 are common, and 0.3 changed none of the messages that the router sends.
    pub(super) fn named(name: &str) -> Option<Self> {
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
    pub(super) fn named(name: &str) -> Option<Self> {
        Self::deserialize(Value::from(name.to_ascii_uppercase())).ok()
    }
}

/// The way to an agent, as its card gives it. The store keeps this.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Interface {
    pub url: String,
    pub binding: Binding,
    pub version: Version,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tenant: Option<String>,
    pub streams: bool,
    /// Whether the card announces structured output.
    pub gives_data: bool,
}

/// Where a conversation stands with an agent. The store keeps this.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Thread {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub context_id: Option<String>,
    /// The task that waits for an answer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub task_id: Option<String>,
}

#[derive(Clone, Copy)]
pub(super) enum Operation<'a> {
    Send(&'a str, &'a Thread),
    Stream(&'a str, &'a Thread),
    Get(&'a str),
    Cancel(&'a str),
}

impl Interface {
    pub(super) fn request(
        &self,
        operation: Operation,
        endpoint: &Endpoint,
        call: &Call,
    ) -> Result<Request, CallError> {
        let url = parse_url(&self.url).map_err(CallError::new)?;
        let params = self.params(operation);
        let (method, url, body) = match self.binding {
            Binding::Rpc => {
                let (id, method) = (Uuid::now_v7(), self.rpc_method(operation));
                let body = json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params});
                (Method::POST, url, Some(body))
            }
            Binding::Rest => {
                let prefix = match self.version {
                    Version::V1 => self.tenant.as_deref(),
                    Version::V03 => Some("v1"),
                };
                let at = |path: &[&str]| below(&url, prefix.into_iter().chain(path.to_vec()));
                match operation {
                    Operation::Send(..) => (Method::POST, at(&["message:send"]), Some(params)),
                    Operation::Stream(..) => (Method::POST, at(&["message:stream"]), Some(params)),
                    Operation::Get(id) => (Method::GET, at(&["tasks", id]), None),
                    Operation::Cancel(id) => {
                        let url = at(&["tasks", &format!("{id}:cancel")]);
                        (Method::POST, url, Some(json!({})))
                    }
                }
            }
        };
        let body = body.map(|body| body.to_string().into_bytes());
        let mut request = endpoint.request(method, url, body, Some(call))?;
        let headers = request.headers_mut();
        if self.version == Version::V1 {
            headers.insert("a2a-version", HeaderValue::from_static("1.0"));
        }
        if matches!(operation, Operation::Stream(..)) {
            headers.insert(ACCEPT, HeaderValue::from_static("text/event-stream"));
        }
        Ok(request)
    }

    fn rpc_method(&self, operation: Operation) -> &'static str {
        let (current, older) = match operation {
            Operation::Send(..) => ("SendMessage", "message/send"),
            Operation::Stream(..) => ("SendStreamingMessage", "message/stream"),
            Operation::Get(_) => ("GetTask", "tasks/get"),
            Operation::Cancel(_) => ("CancelTask", "tasks/cancel"),
        };
        match self.version {
            Version::V1 => current,
            Version::V03 => older,
        }
    }

    fn params(&self, operation: Operation) -> Value {
        let mut params = match operation {
            Operation::Get(id) => json!({"id": id, "historyLength": 0}),
            Operation::Cancel(id) => json!({"id": id}),
            Operation::Send(text, thread) | Operation::Stream(text, thread) => {
                // A new task must give its id at once, or it could not be cancelled. A task that
                // is known must not: it would show the question that is only now being answered.
                let waits = matches!(operation, Operation::Stream(..)) || thread.task_id.is_some();
                let configuration = match self.version {
                    Version::V1 => json!({"historyLength": 0, "returnImmediately": !waits}),
                    Version::V03 => json!({"historyLength": 0, "blocking": waits}),
                };
                json!({"message": self.message(text, thread), "configuration": configuration})
            }
        };
        if let Some(tenant) = &self.tenant {
            params["tenant"] = tenant.as_str().into();
        }
        params
    }

    fn message(&self, text: &str, thread: &Thread) -> Value {
        let mut message = match (self.version, self.binding) {
            (Version::V1, _) => json!({"role": "ROLE_USER", "parts": [{"text": text}]}),
            (Version::V03, Binding::Rest) => {
                json!({"role": "ROLE_USER", "content": [{"text": text}]})
            }
            (Version::V03, Binding::Rpc) => {
                json!({"kind": "message", "role": "user", "parts": [{"kind": "text", "text": text}]})
            }
        };
        message["messageId"] = Uuid::now_v7().to_string().into();
        for (name, id) in [
            ("contextId", &thread.context_id),
            ("taskId", &thread.task_id),
        ] {
            if let Some(id) = id {
                message[name] = id.as_str().into();
            }
        }
        message
    }
}
