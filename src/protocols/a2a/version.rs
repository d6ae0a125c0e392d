//! How each version of A2A spells the same things in JSON-RPC, for the router as a client and as a server.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::dispatch::{FileSource, Part};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Version {
    #[serde(rename = "1.0")]
    V1,
    #[serde(rename = "0.3")]
    V03,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum RpcMethod {
    Send,
    Stream,
    Get,
    List,
    Cancel,
    Subscribe,
}

/// Each method with its names in 1.0 and in 0.3, in the order of the variants.
const METHODS: [(RpcMethod, [&str; 2]); 6] = [
    (RpcMethod::Send, ["SendMessage", "message/send"]),
    (
        RpcMethod::Stream,
        ["SendStreamingMessage", "message/stream"],
    ),
    (RpcMethod::Get, ["GetTask", "tasks/get"]),
    (RpcMethod::List, ["ListTasks", "tasks/list"]),
    (RpcMethod::Cancel, ["CancelTask", "tasks/cancel"]),
    (
        RpcMethod::Subscribe,
        ["SubscribeToTask", "tasks/resubscribe"],
    ),
];

impl RpcMethod {
    /// The versions share no name, so a name also gives the version.
    pub(crate) fn from_name(name: &str) -> Option<(Self, Version)> {
        let (method, [v1, _]) = METHODS.iter().find(|(_, names)| names.contains(&name))?;
        Some((
            *method,
            if name == *v1 {
                Version::V1
            } else {
                Version::V03
            },
        ))
    }
}

impl Version {
    /// Version 0.2 is treated as 0.3. Cards that declare 0.2 are common, and 0.3 changed none of
    /// the messages that the router sends.
    pub(crate) fn from_name(name: &str) -> Option<Self> {
        match name.split('.').collect::<Vec<_>>()[..] {
            ["1", ..] => Some(Self::V1),
            ["0", "2" | "3", ..] => Some(Self::V03),
            _ => None,
        }
    }

    pub(super) fn method_name(self, method: RpcMethod) -> &'static str {
        METHODS[method as usize].1[self as usize]
    }

    /// Spells a role or a state, given its name in 0.3 and its prefix in 1.0.
    pub(crate) fn constant(self, prefix: &str, name: &str) -> String {
        match self {
            Self::V1 => format!("{prefix}_{}", name.to_ascii_uppercase().replace('-', "_")),
            Self::V03 => name.to_owned(),
        }
    }

    /// Finishes an object: 0.3 names its kind, and neither version allows null for an absent field.
    pub(crate) fn object(self, kind: &str, mut object: Value) -> Value {
        if self == Self::V03 {
            object["kind"] = kind.into();
        }
        without_nulls(object)
    }

    pub(crate) fn message<'a>(
        self,
        role: &str,
        id: &str,
        parts: impl IntoIterator<Item = &'a Part>,
    ) -> Value {
        let mut message = json!({"messageId": id, "role": self.constant("ROLE", role)});
        message["parts"] = self.parts(parts);
        self.object("message", message)
    }

    pub(crate) fn parts<'a>(self, parts: impl IntoIterator<Item = &'a Part>) -> Value {
        parts.into_iter().map(|part| self.part(part)).collect()
    }

    fn part(self, part: &Part) -> Value {
        let file = match part {
            Part::Text(text) => return self.object("text", json!({"text": text})),
            // Version 0.3 allows only objects.
            Part::Data(data) if self == Self::V03 && !data.is_object() => {
                return self.object("data", json!({"data": {"value": data.to_value()}}));
            }
            Part::Data(data) => return self.object("data", json!({"data": data.to_value()})),
            Part::File(file) => file,
        };
        let [link, content, name, media_type] = match self {
            Self::V1 => ["url", "raw", "filename", "mediaType"],
            Self::V03 => ["uri", "bytes", "name", "mimeType"],
        };
        let source = match file.source {
            FileSource::Url(_) => link,
            FileSource::Data(_) => content,
        };
        let fields =
            json!({source: file.source.as_str(), name: file.name, media_type: file.media_type});
        match self {
            Self::V1 => without_nulls(fields),
            Self::V03 => self.object("file", json!({"file": without_nulls(fields)})),
        }
    }
}

fn without_nulls(mut object: Value) -> Value {
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|name, value| !value.is_null() || name == "data");
    }
    object
}
