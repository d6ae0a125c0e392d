//! The parts of a chat that pass between an OpenAI client and an `openai` agent, and that no other
//! protocol has: tools and their calls, images and response formats.

use std::ops::Range;

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::agent::Content;

/// What an `openai` agent gets of a client's request besides its text.
///
/// Messages are in the chat completions format, and exclude system messages. There are none if they
/// would hold only text, which the call's input and history then convey.
#[derive(Clone, Debug, Default)]
pub(crate) struct ForwardedChat {
    /// If there are any, they take the place of the call's history.
    pub earlier: Vec<ChatExchange>,
    /// The messages from the user's last one on, which take the place of the call's input.
    pub current: Vec<Content>,
    /// The fields of the request that the client depends on, such as `tools`.
    pub fields: IndexMap<&'static str, Box<RawValue>>,
    /// Its sampling and length options, which the agent's `extra_body` limits.
    pub options: IndexMap<&'static str, Box<RawValue>>,
    /// Whether the client's `tool_choice` demands a tool call.
    pub forces_tool: bool,
}

/// A user's message, with the answer and the tool calls that followed it.
#[derive(Clone, Debug, Default)]
pub(crate) struct ChatExchange {
    /// The agent that gave the answer, if it is known. Routing sets this.
    pub agent: Option<String>,
    /// The digest of the name of the agent that called tools, if one did.
    pub tool_caller: Option<String>,
    pub messages: Vec<Content>,
}

/// The message that a chat client gets for a request, as it will send it back.
pub(crate) struct ChatMessage {
    pub text: String,
    /// The agents that answered, each with the bytes of the text that are its own.
    pub parts: Vec<(String, Range<usize>)>,
}

impl ChatMessage {
    pub(crate) fn part_of(&self, agent: &str) -> Option<&str> {
        let (_, bytes) = self.parts.iter().find(|(name, _)| name == agent)?;
        Some(&self.text[bytes.clone()])
    }
}

impl ForwardedChat {
    pub(crate) fn offers_tools(&self) -> bool {
        self.fields.contains_key("tools")
    }
}

/// The tokens that an agent says it has used.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub(crate) struct ChatUsage {
    pub prompt_tokens: u64,
    pub completion_tokens: u64,
}

/// An agent's request that the client run one of its functions.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct ToolCall {
    pub id: String,
    pub name: String,
    /// JSON text, as the model wrote it.
    pub arguments: String,
    /// Gemini signs its calls here, and refuses a later request that lacks the signature.
    pub extra_content: Option<Content>,
}

impl ToolCall {
    pub(crate) fn bytes(&self) -> usize {
        let extra = self.extra_content.as_ref().map_or("", Content::as_str);
        size_of::<Self>() + self.id.len() + self.name.len() + self.arguments.len() + extra.len()
    }
}
