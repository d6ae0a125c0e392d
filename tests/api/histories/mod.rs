//! Tests that a later turn can succeed whatever is in the history.

mod files;
mod messages;
mod sequences;
mod strict;

use serde_json::{Value, json};

const CHAT: &str = "/v1/chat/completions";

fn user(content: impl Into<Value>) -> Value {
    json!({"role": "user", "content": content.into()})
}

fn assistant(content: impl Into<Value>) -> Value {
    json!({"role": "assistant", "content": content.into()})
}
