//! Writes a chat completion, whole or in chunks.

use std::sync::Arc;

use axum::response::sse::Event;
use serde::Serialize;

use crate::agent::Content;
use crate::dispatch::ToolCall;
use crate::frontends::openai::OpenAiError;
use crate::frontends::openai::answer::{AnswerDetails, ReplyWriter, unix_time};
use crate::routing::Decision;
use crate::server::sse::json_event;

/// A whole completion, or one chunk of a streamed one.
#[derive(Serialize)]
struct Completion {
    id: Arc<str>,
    object: &'static str,
    created: u64,
    model: Arc<str>,
    choices: Vec<CompletionChoice>,
    #[serde(skip_serializing_if = "Option::is_none")]
    usage: Option<CompletionUsage>,
    #[serde(skip_serializing_if = "Option::is_none")]
    decision: Option<Decision>,
}

#[derive(Serialize)]
struct CompletionChoice {
    index: u32,
    #[serde(flatten)]
    content: ChoiceContent,
    finish_reason: Option<&'static str>,
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
enum ChoiceContent {
    Message(AssistantMessage),
    Delta(AssistantMessage),
}

#[derive(Default, Serialize)]
struct AssistantMessage {
    #[serde(skip_serializing_if = "Option::is_none")]
    role: Option<&'static str>,
    /// `Some(None)` is null, which is the content of a message that only calls tools.
    #[serde(skip_serializing_if = "Option::is_none")]
    content: Option<Option<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning_content: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tool_calls: Vec<CompletionToolCall>,
}

#[derive(Serialize)]
struct CompletionToolCall {
    /// Only a chunk has this.
    #[serde(skip_serializing_if = "Option::is_none")]
    index: Option<usize>,
    id: String,
    r#type: &'static str,
    function: CalledFunction,
    #[serde(skip_serializing_if = "Option::is_none")]
    extra_content: Option<Content>,
}

#[derive(Serialize)]
struct CalledFunction {
    name: String,
    arguments: String,
}

impl CompletionToolCall {
    fn new(index: Option<usize>, call: ToolCall) -> Self {
        Self {
            index,
            id: call.id,
            r#type: "function",
            function: CalledFunction {
                name: call.name,
                arguments: call.arguments,
            },
            extra_content: call.extra_content,
        }
    }
}

#[derive(Serialize)]
struct CompletionUsage {
    prompt_tokens: u64,
    completion_tokens: u64,
    total_tokens: u64,
}

impl CompletionUsage {
    fn of(details: &AnswerDetails) -> Self {
        let usage = details.usage;
        Self {
            prompt_tokens: usage.input_tokens,
            completion_tokens: usage.output_tokens,
            total_tokens: usage.input_tokens.saturating_add(usage.output_tokens),
        }
    }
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
    id: Arc<str>,
    created: u64,
    model: Arc<str>,
    include_usage: bool,
    /// How many warnings the decision had in the first chunk.
    sent_warnings: usize,
}

impl CompletionWriter {
    pub(super) fn new(id: &str, model: String, include_usage: bool) -> Self {
        Self {
            id: format!("chatcmpl-{id}").into(),
            created: unix_time(),
            model: model.into(),
            include_usage,
            sent_warnings: 0,
        }
    }

    fn completion(
        &self,
        content: ChoiceContent,
        finish_reason: Option<&'static str>,
    ) -> Completion {
        Completion {
            id: Arc::clone(&self.id),
            object: match content {
                ChoiceContent::Message(_) => "chat.completion",
                ChoiceContent::Delta(_) => "chat.completion.chunk",
            },
            created: self.created,
            model: Arc::clone(&self.model),
            choices: vec![CompletionChoice {
                index: 0,
                content,
                finish_reason,
            }],
            usage: None,
            decision: None,
        }
    }

    fn chunk(&self, delta: AssistantMessage) -> Completion {
        self.completion(ChoiceContent::Delta(delta), None)
    }
}

impl ReplyWriter for CompletionWriter {
    type Event = Event;

    fn whole(self, text: String, details: AnswerDetails) -> impl Serialize {
        let (usage, reason) = (CompletionUsage::of(&details), finish_reason(&details));
        let has_content = !text.is_empty() || details.tool_calls.is_empty();
        let calls = details.tool_calls.into_iter();
        let message = AssistantMessage {
            role: Some("assistant"),
            content: Some(has_content.then_some(text)),
            reasoning_content: details.reasoning,
            tool_calls: calls
                .map(|call| CompletionToolCall::new(None, call))
                .collect(),
        };
        Completion {
            usage: Some(usage),
            decision: Some(details.decision),
            ..self.completion(ChoiceContent::Message(message), Some(reason))
        }
    }

    fn start(&mut self, decision: Decision) -> Vec<Event> {
        self.sent_warnings = decision.warnings.len();
        let first = Completion {
            decision: Some(decision),
            ..self.chunk(AssistantMessage {
                role: Some("assistant"),
                content: Some(Some(String::new())),
                ..AssistantMessage::default()
            })
        };
        vec![json_event(None, &first)]
    }

    fn text(&mut self, text: String) -> Vec<Event> {
        let delta = AssistantMessage {
            content: Some(Some(text)),
            ..AssistantMessage::default()
        };
        vec![json_event(None, &self.chunk(delta))]
    }

    fn end(&mut self, mut details: AnswerDetails) -> Vec<Event> {
        let (usage, reason) = (CompletionUsage::of(&details), finish_reason(&details));
        let calls = details.tool_calls.into_iter().enumerate();
        let mut chunks: Vec<Completion> = calls
            .map(|(index, call)| {
                let tool_calls = vec![CompletionToolCall::new(Some(index), call)];
                self.chunk(AssistantMessage {
                    reasoning_content: details.reasoning.take(),
                    tool_calls,
                    ..AssistantMessage::default()
                })
            })
            .collect();
        // Whatever changes a decision after the first chunk also adds a warning to it.
        let has_changed = details.decision.warnings.len() != self.sent_warnings;
        chunks.push(Completion {
            decision: has_changed.then_some(details.decision),
            ..self.completion(
                ChoiceContent::Delta(AssistantMessage::default()),
                Some(reason),
            )
        });
        chunks.extend(self.include_usage.then(|| Completion {
            choices: Vec::new(),
            usage: Some(usage),
            ..self.chunk(AssistantMessage::default())
        }));
        let events = chunks.into_iter().map(|chunk| json_event(None, &chunk));
        events.chain([Event::default().data("[DONE]")]).collect()
    }

    fn fail(&mut self, error: &OpenAiError) -> Vec<Event> {
        vec![json_event(None, &error.body())]
    }
}
