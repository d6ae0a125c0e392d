//! Writes a response, whole or as events.

use std::sync::Arc;

use axum::response::sse::Event;
use serde::Serialize;
use serde_json::{Value, json};

use super::object::{
    self, Echo, FunctionCall, OutputItem, OutputText, REASONING_PREFIX, ResponseObject, Status,
};
use crate::agent::Content;
use crate::frontends::openai::OpenAiError;
use crate::frontends::openai::answer::{AnswerDetails, ReplyWriter, unix_time};
use crate::frontends::openai::message::without_files;
use crate::json;
use crate::routing::Decision;
use crate::server::sse::json_event;
use crate::service::OwnMessages;

#[derive(Serialize)]
pub(super) struct ResponseEvent {
    r#type: &'static str,
    sequence_number: u64,
    #[serde(flatten)]
    position: Option<Position>,
    #[serde(skip_serializing_if = "Option::is_none")]
    content_index: Option<usize>,
    #[serde(flatten)]
    payload: Payload,
}

/// The item that an event is about.
#[derive(Clone, Serialize)]
struct Position {
    output_index: usize,
    item_id: String,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Payload {
    Response { response: Box<ResponseObject> },
    Item { item: OutputItem },
    Part { part: OutputText },
    TextDelta { delta: String, logprobs: [(); 0] },
    Text { text: Content, logprobs: [(); 0] },
    ArgumentsDelta { delta: Content },
    Arguments { name: String, arguments: Content },
    Error(Value),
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
    /// The item that is being written. The message is always the first.
    position: Position,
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
            position: Position {
                output_index: 0,
                item_id: format!("msg_{id}"),
            },
            text: None,
            sequence_number: 0,
            events: Vec::new(),
        }
    }

    fn message(&self, status: Status, content: Vec<OutputText>) -> OutputItem {
        OutputItem::Message {
            id: format!("msg_{}", self.id),
            status,
            role: "assistant",
            content,
        }
    }

    /// Fills in the response. Its output is the message, followed by the tool calls' reasoning and
    /// the calls. An empty message is left out if there are calls.
    fn complete(&mut self, text: String, details: AnswerDetails) {
        let mut status = Status::Completed;
        if details.truncated {
            status = Status::Incomplete;
            self.response.incomplete_details = Some(json!({"reason": "max_output_tokens"}));
        }
        self.response.status = status;
        self.response.usage = Some(object::usage(details.usage));
        let mut output = Vec::new();
        if !text.is_empty() || details.tool_calls.is_empty() {
            let (text, annotations) = (text.into(), []);
            output.push(self.message(status, vec![OutputText { text, annotations }]));
        }
        output.extend(details.reasoning.map(|text| OutputItem::Reasoning {
            id: format!("rs_{}", self.id),
            summary: [],
            encrypted_content: format!("{REASONING_PREFIX}{text}").into(),
        }));
        for (index, call) in details.tool_calls.into_iter().enumerate() {
            output.push(OutputItem::FunctionCall(FunctionCall {
                id: format!("fc_{}_{index}", self.id),
                status,
                call_id: call.id,
                name: call.name,
                arguments: call.arguments.into(),
                extra_content: call.extra_content,
            }));
        }
        if let Some(recent) = &self.recent {
            for item in &output {
                let json = json::raw(item);
                let json = without_files(&json).unwrap_or(json);
                recent.insert(item.id().to_owned(), Content::from_json(&json));
            }
        }
        self.response.output = output;
        self.response.decision = Some(details.decision);
    }

    fn emit(&mut self, kind: &'static str, payload: Payload) {
        use Payload::{Error, Part, Response, Text, TextDelta};
        let is_about_item = !matches!(payload, Response { .. } | Error(_));
        // A message has one part.
        let is_about_part = matches!(payload, Part { .. } | TextDelta { .. } | Text { .. });
        self.events.push(ResponseEvent {
            r#type: kind,
            sequence_number: self.sequence_number,
            position: is_about_item.then(|| self.position.clone()),
            content_index: is_about_part.then_some(0),
            payload,
        });
        self.sequence_number += 1;
    }

    fn emit_response(&mut self, kind: &'static str) {
        let response = Box::new(self.response.clone());
        self.emit(kind, Payload::Response { response });
    }

    fn announce_message(&mut self) {
        let item = self.message(Status::InProgress, Vec::new());
        self.emit("response.output_item.added", Payload::Item { item });
        let (text, annotations) = ("".into(), []);
        let part = OutputText { text, annotations };
        self.emit("response.content_part.added", Payload::Part { part });
    }

    /// Emits the events that an item still lacks. Only a message has been announced before.
    fn emit_item(&mut self, index: usize, item: OutputItem) {
        self.position.output_index = index;
        self.position.item_id = item.id().to_owned();
        match item.clone() {
            OutputItem::Message { content, .. } => {
                for part in content {
                    let (text, logprobs) = (part.text.clone(), []);
                    let payload = Payload::Text { text, logprobs };
                    self.emit("response.output_text.done", payload);
                    self.emit("response.content_part.done", Payload::Part { part });
                }
            }
            item @ OutputItem::Reasoning { .. } => {
                self.emit("response.output_item.added", Payload::Item { item });
            }
            OutputItem::FunctionCall(mut call) => {
                let (name, delta) = (call.name.clone(), call.arguments);
                (call.status, call.arguments) = (Status::InProgress, "".into());
                let (item, arguments) = (OutputItem::FunctionCall(call), delta.clone());
                self.emit("response.output_item.added", Payload::Item { item });
                let payload = Payload::ArgumentsDelta { delta };
                self.emit("response.function_call_arguments.delta", payload);
                let payload = Payload::Arguments { name, arguments };
                self.emit("response.function_call_arguments.done", payload);
            }
        }
        self.emit("response.output_item.done", Payload::Item { item });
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
        let logprobs = [];
        let payload = Payload::TextDelta { delta, logprobs };
        self.emit("response.output_text.delta", payload);
        std::mem::take(&mut self.events)
    }

    fn end(&mut self, details: AnswerDetails) -> Vec<ResponseEvent> {
        let text = self.text.take();
        if text.is_none() && details.tool_calls.is_empty() {
            self.announce_message();
        }
        self.complete(text.unwrap_or_default(), details);
        for (index, item) in self.response.output.clone().into_iter().enumerate() {
            self.emit_item(index, item);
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
        // OpenAI documents the fields on the event itself, but sends them under `error`. Clients
        // differ in which they read.
        let (code, message, param) = (error.code, &error.message, &error.param);
        let fields = json!({"code": code, "message": message, "param": param, "error": error});
        self.emit("error", Payload::Error(fields));
        self.emit_response("response.failed");
        std::mem::take(&mut self.events)
    }
}
