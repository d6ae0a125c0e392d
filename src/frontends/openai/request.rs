//! Turns a chat completion request into a request to route.

use axum::http::HeaderMap;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use utoipa::ToSchema;

use super::{OpenAi, OpenAiError};
use crate::agent::{Role, Turn};
use crate::json::Invalid;
use crate::routing::RouteRequest;
use crate::service::Principal;

#[derive(Deserialize, ToSchema)]
#[schema(as = OpenAiChatRequest, example = json!({
    "model": "router", "messages": [{"role": "user", "content": "I was charged twice"}]
}))]
pub(super) struct ChatRequest {
    /// `router`, `router/NAME` for a named router, or `agent/NAME` for one agent.
    model: String,
    #[schema(inline, min_items = 1)]
    messages: Vec<ChatMessage>,
    stream: Option<bool>,
    #[schema(inline)]
    stream_options: Option<StreamOptions>,
}

#[derive(Deserialize, ToSchema)]
struct ChatMessage {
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

impl ChatMessage {
    /// Returns the text, and whether the content consists of nothing else.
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

impl ChatRequest {
    pub(super) fn parse(json: &RawValue) -> Result<Self, Invalid> {
        serde_json::from_str(json.get()).map_err(|error| {
            Invalid::field("", format!("is not a chat completion request: {error}"))
        })
    }

    pub(super) fn to_route_request(
        &self,
        headers: &HeaderMap,
        openai: &OpenAi,
        principal: &Principal,
    ) -> Result<RouteRequest, OpenAiError> {
        let last = self
            .messages
            .iter()
            .rposition(|message| message.role == "user");
        let last = last.ok_or_else(|| Invalid::field("messages", "must hold a user message"))?;
        let (input, only_text) = self.messages[last].text();
        let invalid = |rule| Invalid::field(&format!("messages[{last}].content"), rule).into();
        if !only_text {
            return Err(invalid(
                "must hold only text: images and files cannot be routed",
            ));
        }
        if input.trim().is_empty() {
            return Err(invalid("must not be blank"));
        }

        let mut request = RouteRequest::new(input);
        match self.model.split_once('/') {
            None if self.model == "router" => {}
            Some(("router", name)) if openai.service.router_names().any(|known| known == name) => {
                request.router = Some(name.to_owned());
            }
            Some(("agent", name)) if openai.service.has_enabled_agent(principal, name) => {
                request.agent = Some(name.to_owned());
            }
            _ => return Err(OpenAiError::model_not_found()),
        }
        request.stream = self.stream.unwrap_or(false);
        request.conversation_id = headers
            .get("x-conversation-id")
            .filter(|id| !id.is_empty())
            .map(|id| String::from_utf8_lossy(id.as_bytes()).into_owned());

        let mut history = Vec::new();
        for (index, message) in self.messages.iter().enumerate() {
            match message.turn() {
                Some(turn) if turn.role == Role::System => request.instructions.push(turn),
                Some(turn) if index < last => history.push(turn),
                _ => {}
            }
        }
        openai.authors.attribute(principal.name(), &mut history);
        // A client that names a conversation and sends only its new message gets the stored history.
        request.history = (!history.is_empty()).then(|| history.into());
        Ok(request)
    }

    pub(super) fn includes_usage(&self) -> bool {
        let options = self.stream_options.as_ref();
        options.is_some_and(|options| options.include_usage == Some(true))
    }

    /// Returns the name that the reply repeats, and frees the messages.
    pub(super) fn into_model(self) -> String {
        self.model
    }
}
