//! One message of a chat completion request, in a form that can be merged with its neighbours.

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Map, Value, json};

use crate::agent::Content;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Message {
    pub role: String,
    /// Texts, and parts as the client wrote them. None of them is blank.
    #[serde(deserialize_with = "read_content", serialize_with = "write_content")]
    pub content: Vec<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool_calls: Option<Vec<Value>>,
    #[serde(flatten)]
    pub other_fields: Map<String, Value>,
}

impl Message {
    pub(super) fn new(role: &str, text: &str) -> Self {
        Self {
            role: role.into(),
            content: Vec::from_iter((!text.trim().is_empty()).then(|| text.into())),
            ..Self::default()
        }
    }

    pub(super) fn parse(json: &Content) -> Self {
        let parsed = serde_json::from_str(json.as_str());
        parsed.unwrap_or_else(|_| Self::new("user", "[unreadable message]"))
    }

    pub(super) fn text(&self) -> String {
        Vec::from_iter(self.content.iter().filter_map(text_of)).join("\n")
    }
}

fn text_of(part: &Value) -> Option<&str> {
    part.get("text").unwrap_or(part).as_str()
}

fn read_content<'de, D: Deserializer<'de>>(content: D) -> Result<Vec<Value>, D::Error> {
    let mut parts = match Value::deserialize(content)? {
        Value::Array(parts) => parts,
        Value::Null => Vec::new(),
        text @ Value::String(_) => vec![text],
        other => vec![other.to_string().into()],
    };
    parts.retain(|part| text_of(part).is_none_or(|text| !text.trim().is_empty()));
    Ok(parts)
}

/// Texts alone become one text, which is the only form that some servers take.
fn write_content<S: Serializer>(parts: &[Value], out: S) -> Result<S::Ok, S::Error> {
    match Option::<Vec<&str>>::from_iter(parts.iter().map(Value::as_str)) {
        Some(texts) if texts.is_empty() => out.serialize_none(),
        Some(texts) => out.serialize_str(&texts.join("\n\n")),
        None => out.collect_seq(parts.iter().map(|part| match part {
            Value::String(text) => json!({"type": "text", "text": text}),
            part => part.clone(),
        })),
    }
}
