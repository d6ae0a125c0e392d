//! Turns a chat, which came in either format, into a request to route.

use std::sync::Arc;

use axum::http::HeaderMap;
use indexmap::IndexMap;
use serde_json::Value;
use serde_json::value::RawValue;

use super::message::{ATTACHMENT_TEXT, Author, CONTENT_RULE, Message};
use super::{OpenAiError, call_id};
use crate::agent::{Content, Role, Turn};
use crate::dispatch::{ChatExchange, ForwardedChat};
use crate::json::{self, Invalid};
use crate::routing::{
    ChatFeatures, JsonFormat, Request, RequiredFeature, RouteRequest, ToolResult,
};
use crate::server::AdmittedRequest;
use crate::service::Service;

pub(super) const ONE_ANSWER_RULE: &str = "must be 1: an agent acts once, and gives one answer";
const ENDING_RULE: &str = "must be a user message or a tool result, since it is the last one: an agent cannot continue an assistant's message";

/// A client's request, with every value in the chat completions format.
pub(super) struct Chat<'a> {
    pub model: &'a str,
    pub stream: bool,
    pub messages: Vec<Message<'a>>,
    /// What the client's format calls `messages`.
    pub messages_field: &'static str,
    pub user: Option<Content>,
    pub metadata: Option<Content>,
    pub tools: Vec<Box<RawValue>>,
    pub tool_choice: Option<Value>,
    pub parallel_tool_calls: Option<bool>,
    pub response_format: Option<Box<RawValue>>,
    /// What the client's format calls `response_format`.
    pub format_field: &'static str,
    pub options: IndexMap<&'static str, Box<RawValue>>,
    pub reports_usage: bool,
    pub warnings: Vec<String>,
}

impl Chat<'_> {
    pub(super) fn into_request(
        mut self,
        service: &Service,
        headers: &HeaderMap,
        admitted: &AdmittedRequest,
    ) -> Result<Request, OpenAiError> {
        let last_user = self.last_user_message()?;
        // Fields from headers come last, so that they override those from the body. A proxy sets
        // the headers, whereas the user may have written the body.
        let from_body = [("user", &self.user), ("metadata", &self.metadata)].into_iter();
        let from_body = from_body.filter_map(|(name, value)| Some((name.into(), value.clone()?)));
        let context = from_body.chain(admitted.context_fields.clone()).collect();
        let mut request =
            RouteRequest::new(self.messages[last_user].text.as_str()).with_context_fields(context);
        let principal = &admitted.arrival.principal;
        match self.model.split_once('/') {
            None if self.model == "router" => {}
            Some(("router", name)) if service.router_names().any(|known| known == name) => {
                request.router = Some(name.to_owned());
            }
            Some(("agent", name)) if service.has_enabled_agent(principal, name) => {
                request.agent = Some(name.to_owned());
            }
            _ => return Err(OpenAiError::model_not_found()),
        }
        request.stream = self.stream;
        let conversation_id = headers.get("x-conversation-id");
        request.conversation_id = conversation_id
            .filter(|id| !id.is_empty())
            .map(|id| String::from_utf8_lossy(id.as_bytes()).into_owned());

        let mut features = ChatFeatures {
            warnings: std::mem::take(&mut self.warnings),
            tool_result: self.tool_result(last_user)?,
            reports_usage: self.reports_usage,
            no_match_message: service.settings().no_match_message.clone(),
            ..ChatFeatures::default()
        };
        let mut forwarded = ForwardedChat::default();
        self.add_messages(last_user, &mut features, &mut forwarded);
        self.add_tools(&mut features, &mut forwarded)?;
        self.add_format(&mut features, &mut forwarded);
        if !self.options.is_empty() {
            let names = Vec::from_iter(self.options.keys().copied()).join(", ");
            let options = format!("the sampling and length options ({names})");
            features.optional.push(options);
        }
        forwarded.options = self.options;
        features.forwarded = Arc::new(forwarded);
        request.chat = Some(Arc::new(features));

        let mut history: Vec<Turn> = Vec::new();
        for (index, message) in self.messages.into_iter().enumerate() {
            match message.into_turn() {
                Some(turn) if turn.role == Role::System => request.instructions.push(turn),
                Some(turn) if index < last_user => history.push(turn),
                _ => {}
            }
        }
        // A client that names a conversation and sends only its new message gets the stored history.
        request.history = (!history.is_empty()).then(|| history.into());
        Ok(service.validate(request)?)
    }

    /// Returns the index of the message that is routed.
    fn last_user_message(&self) -> Result<usize, Invalid> {
        let is_from_user = |message: &Message| message.author == Author::User;
        let index = self.messages.iter().rposition(is_from_user);
        let index =
            index.ok_or_else(|| Invalid::field(self.messages_field, "must hold a user message"))?;
        let message = &self.messages[index];
        if message.text.trim().is_empty() {
            let rule = match message.has_attachments {
                true => CONTENT_RULE,
                false => "must not be blank",
            };
            return Err(Invalid::field(&format!("{}.content", message.field), rule));
        }
        Ok(index)
    }

    /// Checks that the chat ends with a user message or a tool result, and returns the tool result
    /// if there is one.
    fn tool_result(&self, last_user: usize) -> Result<Option<ToolResult>, Invalid> {
        let later = &self.messages[last_user + 1..];
        let Some(last) = later.iter().rfind(|it| it.author != Author::System) else {
            return Ok(None);
        };
        if last.author != Author::Tool {
            let rule = match last.author {
                Author::Other => {
                    "must have the role user, or the role tool if it is a function's result"
                }
                _ => ENDING_RULE,
            };
            return Err(Invalid::field(&last.field, rule));
        }
        let id = last.tool_call_id.as_deref().and_then(call_id::split);
        Ok(Some(ToolResult {
            field: last.field.clone(),
            agent_digest: id.map(|(_, digest)| digest.to_owned()),
        }))
    }

    /// Records the features that the messages use. Their JSON is forwarded only if they hold more
    /// than text, such as images or tool calls.
    fn add_messages(
        &self,
        last_user: usize,
        features: &mut ChatFeatures,
        forwarded: &mut ForwardedChat,
    ) {
        let (earlier, current) = self.messages.split_at(last_user);
        let routed = &current[0];
        if let Some(result) = &features.tool_result {
            features.required.push(RequiredFeature {
                field: result.field.clone(),
                what: "is a tool result",
                allows_no_match: false,
            });
        }
        if routed.has_attachments {
            features.required.push(RequiredFeature {
                field: format!("{}.content", routed.field),
                what: "holds an image or a file",
                allows_no_match: true,
            });
            if routed.text == ATTACHMENT_TEXT {
                let warning =
                    "the last user message has no text, and only text is used for routing";
                features.warnings.push(warning.into());
            }
        }
        let is_system = |message: &&Message| message.author == Author::System;
        let mut instructions = self.messages.iter().filter(is_system);
        if instructions.any(|it| it.has_attachments) {
            let warning = "the parts of a system message that are not text were left out";
            features.warnings.push(warning.into());
        }
        let earlier = earlier.iter().filter(|message| !is_system(message));
        if earlier.clone().any(|message| message.has_attachments) {
            let what = "the images and files of earlier messages";
            features.optional.push(what.into());
        }
        if earlier.clone().any(Message::involves_tool) {
            let what = "the earlier tool calls and their results";
            features.optional.push(what.into());
        }
        if !(features.required.is_empty() && features.optional.is_empty()) {
            let earlier = Vec::from_iter(earlier);
            let exchanges = earlier.chunk_by(|_, next| next.author != Author::User);
            forwarded.earlier = exchanges.map(exchange).collect();
            let current = current.iter().filter(|it| !is_system(it));
            forwarded.current = current.map(Message::forwarded).collect();
        }
    }

    fn add_tools(
        &self,
        features: &mut ChatFeatures,
        forwarded: &mut ForwardedChat,
    ) -> Result<(), Invalid> {
        // Some clients write an empty text for no choice, or a mode as an object.
        let choice = self.tool_choice.as_ref().filter(|choice| *choice != "");
        let choice = choice.map(|choice| match &choice["type"] {
            mode if mode == "auto" || mode == "none" => mode,
            _ => choice,
        });
        let mode = choice.map(|choice| choice.pointer("/allowed_tools/mode").unwrap_or(choice));
        forwarded.forces_tool = mode.is_some_and(|mode| mode != "auto" && mode != "none");
        if self.tools.is_empty() {
            if forwarded.forces_tool {
                let rule = "forces a tool call, but tools holds no function";
                return Err(Invalid::field("tool_choice", rule));
            }
            // Servers refuse an empty list of tools, and also the other tool fields if there is no
            // list.
            return Ok(());
        }
        if forwarded.forces_tool {
            features.required.push(RequiredFeature {
                field: "tool_choice".into(),
                what: "forces a tool call",
                allows_no_match: false,
            });
        } else if mode.is_none_or(|mode| mode != "none") {
            features.optional.push("the tools".into());
        }
        let fields = &mut forwarded.fields;
        fields.insert("tools", json::raw(&self.tools));
        fields.extend(choice.map(|it| ("tool_choice", json::raw(it))));
        fields.extend((self.parallel_tool_calls).map(|it| ("parallel_tool_calls", json::raw(&it))));
        Ok(())
    }

    fn add_format(&mut self, features: &mut ChatFeatures, forwarded: &mut ForwardedChat) {
        let Some(format) = self.response_format.take() else {
            return;
        };
        let kind = json::pointer(&format, "/type").map(Content::from_json);
        let kind = kind.as_ref().map_or("text", Content::as_str);
        features.json_format = (kind != "text").then(|| JsonFormat {
            field: self.format_field,
            has_schema: kind != "json_object",
        });
        forwarded.fields.insert("response_format", format);
    }
}

fn exchange(messages: &[&Message]) -> ChatExchange {
    let mut ids = messages.iter().filter_map(|it| it.tool_call_id.as_deref());
    let id = ids.find_map(call_id::split);
    ChatExchange {
        tool_caller: id.map(|(_, digest)| digest.to_owned()),
        agent: None,
        messages: messages.iter().map(|message| message.forwarded()).collect(),
    }
}
