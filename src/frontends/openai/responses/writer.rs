//! Writes a response, whole or as events.

use std::sync::Arc;

use axum::response::sse::Event;
use serde::Serialize;
use serde_json::json;

use super::object::{self, Echo, FunctionCall, OutputItem, OutputText, ResponseObject, Status};
use super::recent_messages::OwnMessages;
use crate::agent::Content;
use crate::frontends::openai::OpenAiError;
use crate::frontends::openai::answer::{AnswerDetails, ReplyWriter, unix_time};
use crate::frontends::openai::error::ErrorFields;
use crate::routing::Decision;
use crate::server::sse::json_event;

#[derive(Serialize)]
pub(super) struct ResponseEvent {
    r#type: &'static str,
    sequence_number: u64,
    #[serde(flatten)]
    position: Option<Position>,
    #[serde(flatten)]
    payload: Payload,
}

/// The item that an event is about.
#[derive(Clone, Serialize)]
struct Position {
    output_index: usize,
    item_id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    content_index: Option<usize>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Payload {
    Response {
        response: Box<ResponseObject>,
    },
    Item {
        item: OutputItem,
    },
    Part {
        part: OutputText,
    },
    TextDelta {
        delta: String,
        logprobs: [(); 0],
    },
    Text {
        text: Content,
        logprobs: [(); 0],
    },
    ArgumentsDelta {
        delta: Content,
    },
    Arguments {
        name: String,
        arguments: Content,
    },
    /// OpenAI documents the fields on the event itself, but sends them under `error`. Clients
    /// differ in which they read.
    Error {
        code: String,
        message: String,
        param: Option<String>,
        error: ErrorFields,
    },
}

impl From<ResponseEvent> for Event {
    fn from(event: ResponseEvent) -> Self {
        json_event(Some(event.r#type), &event)
    }
}

pub(super) struct ResponseWriter {
    /// The request's id, from which those of the response and its items are made.
    id: String,
    response: ResponseObject,
    /// `None` if the client asked that the answer not be stored.
    recent: Option<OwnMessages>,
    /// The text that has been streamed, once the message has been announced.
    text: Option<String>,
    sequence_number: u64,
    events: Vec<ResponseEvent>,
}

impl ResponseWriter {
    pub(super) fn new(id: &str, echo: Echo, recent: Option<OwnMessages>) -> Self {
        let response = ResponseObject {
            id: format!("resp_{id}"),
            created_at: unix_time(),
            status: Status::InProgress,
            echo: Arc::new(echo),
            output: Vec::new(),
            error: None,
            incomplete_details: None,
            usage: None,
            decision: None,
        };
        Self {
            id: id.to_owned(),
            response,
            recent,
            text: None,
            sequence_number: 0,
            events: Vec::new(),
        }
    }

    fn message_id(&self) -> String {
        format!("msg_{}", self.id)
    }

    fn message(&self, status: Status, content: Vec<OutputText>) -> OutputItem {
        OutputItem::Message {
            id: self.message_id(),
            status,
            role: "assistant",
            content,
        }
    }

    /// Fills in the response. Its output is the message followed by the tool calls. An empty
    /// message is left out if there are calls.
    fn complete(&mut self, text: String, details: AnswerDetails) {
        let status = if details.truncated {
            Status::Incomplete
        } else {
            Status::Completed
        };
        self.response.status = status;
        self.response.incomplete_details = details
            .truncated
            .then(|| json!({"reason": "max_output_tokens"}));
        self.response.usage = Some(object::usage(details.usage));
        if !text.is_empty() || details.tool_calls.is_empty() {
            let part = OutputText::new(text);
            if let Some(recent) = &self.recent {
                recent.insert(self.message_id(), part.text.clone());
            }
            self.response.output.push(self.message(status, vec![part]));
        }
        for (index, call) in details.tool_calls.into_iter().enumerate() {
            self.response
                .output
                .push(OutputItem::FunctionCall(FunctionCall {
                    id: format!("fc_{}_{index}", self.id),
                    status,
                    call_id: call.id,
                    name: call.name,
                    arguments: call.arguments.into(),
                    extra_content: call.extra_content,
                }));
        }
        self.response.decision = Some(details.decision);
    }

    fn emit(&mut self, kind: &'static str, position: Option<Position>, payload: Payload) {
        self.events.push(ResponseEvent {
            r#type: kind,
            sequence_number: self.sequence_number,
            position,
            payload,
        });
        self.sequence_number += 1;
    }

    fn emit_response(&mut self, kind: &'static str) {
        let response = Box::new(self.response.clone());
        self.emit(kind, None, Payload::Response { response });
    }

    /// Emits an event about the message, which is always the first item and has one part.
    fn emit_for_message(&mut self, kind: &'static str, payload: Payload) {
        let content_index = (!matches!(payload, Payload::Item { .. })).then_some(0);
        let position = Position {
            output_index: 0,
            item_id: self.message_id(),
            content_index,
        };
        self.emit(kind, Some(position), payload);
    }

    fn announce_message(&mut self) {
        let item = self.message(Status::InProgress, Vec::new());
        self.emit_for_message("response.output_item.added", Payload::Item { item });
        let part = OutputText::new("");
        self.emit_for_message("response.content_part.added", Payload::Part { part });
    }

    fn emit_call(&mut self, output_index: usize, call: FunctionCall) {
        let position = Position {
            output_index,
            item_id: call.id.clone(),
            content_index: None,
        };
        let announced = FunctionCall {
            status: Status::InProgress,
            arguments: "".into(),
            ..call.clone()
        };
        let (name, arguments) = (call.name.clone(), call.arguments.clone());
        for (kind, payload) in [
            (
                "response.output_item.added",
                Payload::Item {
                    item: OutputItem::FunctionCall(announced),
                },
            ),
            (
                "response.function_call_arguments.delta",
                Payload::ArgumentsDelta {
                    delta: arguments.clone(),
                },
            ),
            (
                "response.function_call_arguments.done",
                Payload::Arguments { name, arguments },
            ),
            (
                "response.output_item.done",
                Payload::Item {
                    item: OutputItem::FunctionCall(call),
                },
            ),
        ] {
            self.emit(kind, Some(position.clone()), payload);
        }
    }
}

impl ReplyWriter for ResponseWriter {
    type Event = ResponseEvent;

    fn whole(mut self, text: String, details: AnswerDetails) -> impl Serialize {
        self.complete(text, details);
        self.response
    }

    fn start(&mut self, decision: Decision) -> Vec<ResponseEvent> {
        self.response.decision = Some(decision);
        self.emit_response("response.created");
        self.emit_response("response.in_progress");
        std::mem::take(&mut self.events)
    }

    fn text(&mut self, delta: String) -> Vec<ResponseEvent> {
        if self.text.is_none() {
            self.announce_message();
        }
        self.text.get_or_insert_default().push_str(&delta);
        self.emit_for_message(
            "response.output_text.delta",
            Payload::TextDelta {
                delta,
                logprobs: [],
            },
        );
        std::mem::take(&mut self.events)
    }

    fn end(&mut self, details: AnswerDetails) -> Vec<ResponseEvent> {
        let text = self.text.take();
        if text.is_none() && details.tool_calls.is_empty() {
            self.announce_message();
        }
        self.complete(text.unwrap_or_default(), details);
        for (index, item) in self.response.output.clone().into_iter().enumerate() {
            match item {
                OutputItem::FunctionCall(call) => self.emit_call(index, call),
                OutputItem::Message { ref content, .. } => {
                    for part in content.iter().cloned() {
                        let text = part.text.clone();
                        self.emit_for_message(
                            "response.output_text.done",
                            Payload::Text { text, logprobs: [] },
                        );
                        self.emit_for_message("response.content_part.done", Payload::Part { part });
                    }
                    self.emit_for_message("response.output_item.done", Payload::Item { item });
                }
            }
        }
        self.emit_response(match self.response.status {
            Status::Incomplete => "response.incomplete",
            _ => "response.completed",
        });
        std::mem::take(&mut self.events)
    }

    fn fail(&mut self, error: &OpenAiError) -> Vec<ResponseEvent> {
        let error = error.fields();
        self.response.status = Status::Failed;
        self.response.error = Some(json!({"code": "server_error", "message": error.message}));
        let (code, message, param) = (
            error.code.clone(),
            error.message.clone(),
            error.param.clone(),
        );
        self.emit(
            "error",
            None,
            Payload::Error {
                code,
                message,
                param,
                error,
            },
        );
        self.emit_response("response.failed");
        std::mem::take(&mut self.events)
    }
}
