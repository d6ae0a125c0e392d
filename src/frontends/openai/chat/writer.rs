//! Writes a chat completion, whole or in chunks.

use std::sync::Arc;

use axum::response::sse::Event;
use serde::Serialize;
use serde_json::{Value, json};

use crate::decision::Usage;
use crate::dispatch::ToolCall;
use crate::frontends::openai::OpenAiError;
use crate::frontends::openai::answer::{AnswerDetails, ReplyWriter, unix_time};
use crate::routing::Decision;
use crate::server::sse::json_event;

/// A whole completion, or one chunk of a streamed one.
#[derive(Clone, Default, Serialize)]
struct Completion {
    id: Arc<str>,
    object: &'static str,
    created: u64,
    model: Arc<str>,
    choices: Vec<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    usage: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    decision: Option<Decision>,
}

fn tool_call(call: ToolCall) -> Value {
    let function = json!({"name": call.name, "arguments": call.arguments});
    let mut written = json!({"id": call.id, "type": "function", "function": function});
    if let Some(extra_content) = call.extra_content {
        written["extra_content"] = extra_content.to_value();
    }
    written
}

fn usage(usage: Usage) -> Value {
    json!({
        "prompt_tokens": usage.input_tokens,
        "completion_tokens": usage.output_tokens,
        "total_tokens": usage.input_tokens.saturating_add(usage.output_tokens),
    })
}

fn finish_reason(details: &AnswerDetails) -> &'static str {
    if details.truncated {
        "length"
    } else if details.tool_calls.is_empty() {
        "stop"
    } else {
        "tool_calls"
    }
}

pub(super) struct CompletionWriter {
    /// A chunk with only the fields that all have in common.
    empty: Completion,
    include_usage: bool,
    /// How many warnings the decision had in the first chunk.
    sent_warnings: usize,
}

impl CompletionWriter {
    pub(super) fn new(id: &str, model: String, include_usage: bool) -> Self {
        let empty = Completion {
            id: format!("chatcmpl-{id}").into(),
            object: "chat.completion.chunk",
            created: unix_time(),
            model: model.into(),
            ..Completion::default()
        };
        Self {
            empty,
            include_usage,
            sent_warnings: 0,
        }
    }

    fn chunk(&self, delta: Value, finish_reason: Option<&str>) -> Completion {
        let mut choice = json!({"index": 0, "delta": null, "finish_reason": finish_reason});
        choice["delta"] = delta;
        let mut chunk = self.empty.clone();
        chunk.choices.push(choice);
        chunk
    }
}

impl ReplyWriter for CompletionWriter {
    type Event = Event;

    fn whole(self, text: String, details: AnswerDetails) -> impl Serialize {
        let message = json!({"role": "assistant", "content": null});
        let mut choice =
            json!({"index": 0, "message": message, "finish_reason": finish_reason(&details)});
        // `json!` would copy these, and they may be long.
        let message = &mut choice["message"];
        if !text.is_empty() || details.tool_calls.is_empty() {
            message["content"] = text.into();
        }
        if let Some(reasoning) = details.reasoning {
            message["reasoning_content"] = reasoning.into();
        }
        if !details.tool_calls.is_empty() {
            message["tool_calls"] = details.tool_calls.into_iter().map(tool_call).collect();
        }
        Completion {
            object: "chat.completion",
            choices: vec![choice],
            usage: Some(usage(details.usage)),
            decision: Some(details.decision),
            ..self.empty
        }
    }

    fn start(&mut self, decision: Decision) -> Vec<Event> {
        self.sent_warnings = decision.warnings.len();
        let mut first = self.chunk(json!({"role": "assistant", "content": ""}), None);
        first.decision = Some(decision);
        vec![json_event(None, &first)]
    }

    fn text(&mut self, text: String) -> Vec<Event> {
        let chunk = self.chunk(json!({"content": text}), None);
        vec![json_event(None, &chunk)]
    }

    fn end(&mut self, details: AnswerDetails) -> Vec<Event> {
        let reason = finish_reason(&details);
        let reasoning = details.reasoning.map(|it| json!({"reasoning_content": it}));
        let mut chunks = Vec::from_iter(reasoning.map(|delta| self.chunk(delta, None)));
        for (index, mut call) in details.tool_calls.into_iter().map(tool_call).enumerate() {
            call["index"] = index.into();
            chunks.push(self.chunk(json!({"tool_calls": [call]}), None));
        }
        // Only a later round or a warning changes a decision after the first chunk.
        let has_changed =
            details.decision.warnings.len() != self.sent_warnings || details.decision.round > 1;
        chunks.push(Completion {
            decision: has_changed.then_some(details.decision),
            ..self.chunk(json!({}), Some(reason))
        });
        chunks.extend(self.include_usage.then(|| Completion {
            usage: Some(usage(details.usage)),
            ..self.empty.clone()
        }));
        let events = chunks.into_iter().map(|chunk| json_event(None, &chunk));
        events.chain([Event::default().data("[DONE]")]).collect()
    }

    fn fail(&mut self, error: &OpenAiError) -> Vec<Event> {
        vec![json_event(None, &error.body())]
    }
}
