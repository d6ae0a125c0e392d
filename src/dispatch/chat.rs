//! The parts of a chat that pass between an OpenAI client and an `openai` agent, and that no other
//! protocol has: tools and their calls, images and response formats.

use indexmap::IndexMap;
use serde_json::value::RawValue;

use crate::agent::Content;

/// What an `openai` agent gets of a client's request besides its text.
#[derive(Debug, Default)]
pub(crate) struct ForwardedChat {
    /// The client's messages other than its system messages, in the chat completions format. This
    /// is empty if they hold only text, which the call's input and history then convey.
    pub messages: Vec<Box<RawValue>>,
    /// Whether `messages` take the place of the call's history, and not only of its input.
    pub has_history: bool,
    /// Fields of the request, such as `tools`.
    pub fields: IndexMap<&'static str, Box<RawValue>>,
    /// Whether the client's `tool_choice` demands a tool call.
    pub forces_tool: bool,
}

impl ForwardedChat {
    pub(crate) fn offers_tools(&self) -> bool {
        self.fields.contains_key("tools")
    }

    pub(crate) fn bytes(&self) -> usize {
        let values = self.messages.iter().chain(self.fields.values());
        values.map(|json| json.get().len()).sum()
    }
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
