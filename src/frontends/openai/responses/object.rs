//! The response object and its output items. Typed clients require every field here, even those
//! that the router always leaves empty.

use std::sync::Arc;

use serde::Serialize;
use serde_json::{Value, json};

use crate::agent::Content;
use crate::decision::Usage;
use crate::routing::Decision;

/// Marks an agent's reasoning in `encrypted_content`, the one field of a reasoning item that every
/// client sends back unchanged.
pub(super) const REASONING_PREFIX: &str = "unencrypted:";

/// The fields of the request that the response repeats.
#[derive(Serialize)]
pub(super) struct Echo {
    pub model: String,
    pub metadata: Option<Content>,
    pub parallel_tool_calls: bool,
    pub tool_choice: Value,
    pub tools: Content,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Status {
    InProgress,
    Completed,
    Incomplete,
    Failed,
}

#[derive(Clone, Serialize)]
#[serde(tag = "object", rename = "response")]
pub(super) struct ResponseObject {
    pub id: String,
    pub created_at: u64,
    pub status: Status,
    #[serde(flatten)]
    pub echo: Arc<Echo>,
    pub output: Vec<OutputItem>,
    pub error: Option<Value>,
    pub incomplete_details: Option<Value>,
    pub usage: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub decision: Option<Decision>,
}

#[derive(Clone, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(super) enum OutputItem {
    Message {
        id: String,
        status: Status,
        role: &'static str,
        content: Vec<OutputText>,
    },
    Reasoning {
        id: String,
        summary: [(); 0],
        encrypted_content: Content,
    },
    FunctionCall(FunctionCall),
}

impl OutputItem {
    pub(super) fn id(&self) -> &str {
        match self {
            Self::Message { id, .. } | Self::Reasoning { id, .. } => id,
            Self::FunctionCall(call) => &call.id,
        }
    }
}

#[derive(Clone, Serialize)]
pub(super) struct FunctionCall {
    pub id: String,
    pub status: Status,
    pub call_id: String,
    pub name: String,
    pub arguments: Content,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub extra_content: Option<Content>,
}

#[derive(Clone, Serialize)]
#[serde(tag = "type", rename = "output_text")]
pub(super) struct OutputText {
    pub text: Content,
    pub annotations: [(); 0],
}

pub(super) fn usage(usage: Usage) -> Value {
    json!({
        "input_tokens": usage.input_tokens,
        "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
        "output_tokens": usage.output_tokens,
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": usage.input_tokens.saturating_add(usage.output_tokens),
    })
}
