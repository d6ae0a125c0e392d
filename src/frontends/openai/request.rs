//! Turns a chat completion request into a request to route.

use axum::http::HeaderMap;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use utoipa::ToSchema;

use super::no_such_model;
use crate::agent::{Role, Turn};
use crate::frontends::{App, Problem};
use crate::json::Invalid;
use crate::routing::{Request, RouteRequest};

#[derive(Deserialize, ToSchema)]
#[schema(as = OpenAiChatRequest, example = json!({
    "model": "router", "messages": [{"role": "user", "content": "I was charged twice"}]
}))]
pub(in crate::frontends) struct ChatRequest {
    /// `router`, `router/NAME` for a named router, or `agent/NAME` for one agent.
    model: String,
    #[schema(inline, min_items = 1)]
    messages: Vec<Message>,
    stream: Option<bool>,
    #[schema(inline)]
    stream_options: Option<StreamOptions>,
}

#[derive(Deserialize, ToSchema)]
struct Message {
    #[schema(example = "user")]
    role: String,
    /// Text, or a list of text parts.
    #[serde(default)]
    content: Value,
}

#[derive(Deserialize, ToSchema)]
struct StreamOptions {
    include_usage: Option<bool>,
}

pub(super) struct Chat {
    pub request: Request,
    pub model: String,
    pub include_usage: bool,
}

impl Message {
    /// The text, and whether that is all of the content.
    fn text(&self) -> (String, bool) {
        match &self.content {
            Value::String(text) => (text.clone(), true),
            Value::Array(parts) => {
                let texts: Vec<&str> = parts
                    .iter()
                    .filter_map(|part| part["text"].as_str())
                    .collect();
                (texts.join("\n"), texts.len() == parts.len())
            }
            other => (String::new(), other.is_null()),
        }
    }

    /// `None` for tool calls and their results, which mean nothing to the agents.
    fn turn(&self) -> Option<Turn> {
        let role = match self.role.as_str() {
            "user" => Role::User,
            "assistant" => Role::Assistant,
            "system" | "developer" => Role::System,
            _ => return None,
        };
        Some(Turn::new(role, self.text().0)).filter(|turn| !turn.content.is_empty())
    }
}

impl Chat {
    pub(super) fn read(
        json: &RawValue,
        headers: &HeaderMap,
        app: &App,
        owner: &str,
    ) -> Result<Self, Problem> {
        let chat: ChatRequest = serde_json::from_str(json.get()).map_err(|error| {
            Invalid::field("", format!("is not a chat completion request: {error}"))
        })?;
        let last = chat
            .messages
            .iter()
            .rposition(|message| message.role == "user");
        let last = last.ok_or_else(|| Invalid::field("messages", "must hold a user message"))?;
        let input = match chat.messages[last].text() {
            (text, true) if !text.trim().is_empty() => text,
            (_, true) => {
                return Err(Invalid::field(
                    &format!("messages[{last}].content"),
                    "must not be blank",
                )
                .into());
            }
            _ => {
                return Err(Invalid::field(
                    &format!("messages[{last}].content"),
                    "must hold only text: images and files cannot be routed",
                )
                .into());
            }
        };
        let mut request = RouteRequest::new(input).with("stream", chat.stream);
        request = match chat.model.split_once('/') {
            None if chat.model == "router" => request,
            Some(("router", name)) if app.router.routers.contains_key(name) => {
                request.with("router", name)
            }
            Some(("agent", name))
                if app
                    .router
                    .registry
                    .snapshot()
                    .get(name)
                    .is_some_and(|a| a.spec.enabled) =>
            {
                request.agent(name)
            }
            _ => return Err(no_such_model()),
        };
        let id = headers
            .get("x-conversation-id")
            .map(|id| String::from_utf8_lossy(id.as_bytes()));
        let mut request = request
            .with("conversation_id", id.filter(|id| !id.is_empty()))
            .checked(&app.router)?;

        let turns = |messages: &[Message]| {
            messages
                .iter()
                .filter_map(Message::turn)
                .collect::<Vec<_>>()
        };
        let is_system = |turn: &Turn| turn.role == Role::System;
        let (mut instructions, mut history): (Vec<_>, Vec<_>) = turns(&chat.messages[..last])
            .into_iter()
            .partition(is_system);
        instructions.extend(
            turns(&chat.messages[last + 1..])
                .into_iter()
                .filter(is_system),
        );
        app.authors.attribute(owner, &mut history);
        request.instructions = instructions;
        // A client that names a conversation and sends only its new message gets the stored history.
        request.history = (!history.is_empty()).then(|| history.into());
        let include_usage = chat
            .stream_options
            .is_some_and(|options| options.include_usage == Some(true));
        Ok(Self {
            request,
            model: chat.model,
            include_usage,
        })
    }
}
