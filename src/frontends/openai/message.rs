//! Parses a message in the chat completions format. It extracts the fields that routing needs, and
//! keeps the JSON so that the message can be forwarded to an `openai` agent.

use std::borrow::Cow;

use indexmap::IndexMap;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use serde_json::value::RawValue;
use utoipa::ToSchema;

use super::call_id;
use crate::agent::{Content, Role, Turn};
use crate::json::{self, Invalid};
use crate::routing::without_file_data;

/// The text of a user message that holds only images or files.
pub(super) const ATTACHMENT_TEXT: &str = "[attachment]";
pub(super) const CONTENT_RULE: &str = "must be text or a list of parts";

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Author {
    #[serde(alias = "developer")]
    System,
    User,
    Assistant,
    Tool,
    #[serde(other)]
    Other,
}

#[derive(Deserialize, ToSchema)]
pub(super) struct ChatMessage<'a> {
    #[schema(value_type = String, example = "user")]
    role: Author,
    /// Text, or a list of parts.
    #[serde(borrow)]
    #[schema(value_type = Option<serde_json::Value>)]
    content: Option<&'a RawValue>,
    #[schema(value_type = Option<Vec<Object>>)]
    tool_calls: Option<Vec<IgnoredAny>>,
    tool_call_id: Option<String>,
}

#[derive(Deserialize)]
struct TextPart {
    #[serde(alias = "refusal")]
    text: String,
}

pub(super) struct Message<'a> {
    /// Where the message is in the client's request, such as `messages[2]`.
    pub field: String,
    pub author: Author,
    pub text: String,
    /// Whether it has parts that are not text, such as images.
    pub has_attachments: bool,
    calls_tools: bool,
    pub tool_call_id: Option<String>,
    json: Cow<'a, RawValue>,
}

impl<'a> Message<'a> {
    pub(super) fn parse(field: String, json: Cow<'a, RawValue>) -> Result<Self, Invalid> {
        let json = without_files(&json).map_or(json, Cow::Owned);
        let message: ChatMessage = serde_json::from_str(json.get())
            .map_err(|error| Invalid::field(&field, format!("is not a message: {error}")))?;
        let content = message
            .content
            .map_or(Some((String::new(), false)), read_content);
        let (mut text, has_attachments) =
            content.ok_or_else(|| Invalid::field(&format!("{field}.content"), CONTENT_RULE))?;
        let is_list = message.content.is_some_and(|it| it.get().starts_with('['));
        if is_list && has_attachments && message.role == Author::User && text.trim().is_empty() {
            text = ATTACHMENT_TEXT.to_owned();
        }
        Ok(Self {
            field,
            author: message.role,
            text,
            has_attachments,
            calls_tools: message.tool_calls.is_some_and(|calls| !calls.is_empty()),
            tool_call_id: message.tool_call_id,
            json,
        })
    }

    pub(super) fn involves_tool(&self) -> bool {
        self.calls_tools || matches!(self.author, Author::Tool | Author::Other)
    }

    /// Returns the message for an `openai` agent, with the ids that the agents gave their tool calls.
    pub(super) fn forwarded(&self) -> Content {
        let parse = || serde_json::from_str(self.json.get());
        let Some(Ok(Value::Object(mut message))) = self.involves_tool().then(parse) else {
            return Content::from_json(&self.json);
        };
        restore_id(message.get_mut("tool_call_id"));
        let calls = message.get_mut("tool_calls").and_then(Value::as_array_mut);
        for call in calls.into_iter().flatten() {
            restore_id(call.get_mut("id"));
        }
        Value::Object(message).into()
    }

    /// `None` for tool calls and their results, which only an `openai` agent can use.
    pub(super) fn into_turn(self) -> Option<Turn> {
        let role = match self.author {
            Author::System => Role::System,
            Author::User => Role::User,
            Author::Assistant => Role::Assistant,
            Author::Tool | Author::Other => return None,
        };
        // Even an empty message of the user's begins an exchange.
        (role == Role::User || !self.text.is_empty()).then(|| Turn::new(role, self.text))
    }
}

/// If this is an assistant's message that holds files, returns it with only their names. It may be in
/// either of the two formats.
pub(super) fn without_files(message: &RawValue) -> Option<Box<RawValue>> {
    let has_files = message.get().contains("](data:");
    if !has_files || json::lookup(message, ["role"])?.get() != r#""assistant""# {
        return None;
    }
    let content = json::lookup(message, ["content"])?;
    let content = json::map_strings(content, |text| without_file_data(text).into_owned());
    let patch = json::raw(&IndexMap::from([("content", content)]));
    Some(json::merge_patch(message, &patch))
}

fn restore_id(id: Option<&mut Value>) {
    if let Some(Value::String(id)) = id
        && let Some((own_id, _)) = call_id::split(id)
    {
        *id = own_id.to_owned();
    }
}

/// Returns the text, and whether the content also has parts that are not text. Content of another
/// type counts as such a part, so that it is refused only in the message that is routed.
fn read_content(content: &RawValue) -> Option<(String, bool)> {
    match content.get().as_bytes().first() {
        Some(b'"') => Some((serde_json::from_str(content.get()).ok()?, false)),
        Some(b'[') => {
            let parts: Vec<&RawValue> = serde_json::from_str(content.get()).ok()?;
            let texts = parts.iter().map(|part| serde_json::from_str(part.get()));
            let texts: Vec<String> = texts.flatten().map(|part: TextPart| part.text).collect();
            Some((texts.join("\n"), texts.len() < parts.len()))
        }
        _ => Some((String::new(), true)),
    }
}
