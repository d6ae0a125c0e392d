//! Reads a request for a response, and converts it to the chat completions format.

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use utoipa::ToSchema;

use super::input;
use super::object::Echo;
use crate::agent::Content;
use crate::budget::Lease;
use crate::frontends::openai::request::{Chat, ONE_ANSWER_RULE};
use crate::frontends::openai::{OpenAiError, options};
use crate::json::{self, Invalid};
use crate::service::OwnMessages;

/// An object whose values stay as the client wrote them.
type RawObject<'a> = IndexMap<String, &'a RawValue>;

#[derive(Deserialize, ToSchema)]
#[schema(as = OpenAiResponseRequest, example = json!({"model": "router", "input": "I was charged twice"}))]
pub(super) struct ResponseRequest<'a> {
    /// `router`, `router/NAME` for a named router, or `agent/NAME` for one agent.
    model: String,
    /// Text, or a list of items.
    #[serde(borrow)]
    #[schema(value_type = Value)]
    input: &'a RawValue,
    /// A system message for the agents.
    instructions: Option<String>,
    stream: Option<bool>,
    /// Unless this is false, the answer is kept in memory for a later `item_reference`.
    store: Option<bool>,
    /// The agents get this as `context.user`.
    #[schema(value_type = Option<Value>)]
    user: Option<Content>,
    /// The agents get this as `context.metadata`.
    #[schema(value_type = Option<Value>)]
    metadata: Option<Content>,
    /// Only functions are passed on.
    #[schema(value_type = Option<Vec<Object>>)]
    tools: Option<Vec<RawObject<'a>>>,
    tool_choice: Option<Value>,
    parallel_tool_calls: Option<bool>,
    #[schema(value_type = Option<Object>)]
    text: Option<TextOptions<'a>>,
    /// Refused.
    previous_response_id: Option<Value>,
    /// Refused.
    conversation: Option<Value>,
    /// Refused.
    prompt: Option<Value>,
    /// True is refused.
    background: Option<bool>,
    /// More than 1 is refused.
    n: Option<f64>,
    /// More than 0 is refused.
    top_logprobs: Option<f64>,
    /// `message.output_text.logprobs` is refused.
    include: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct TextOptions<'a> {
    #[serde(borrow)]
    format: Option<RawObject<'a>>,
}

impl<'a> ResponseRequest<'a> {
    pub(super) fn parse(json: &'a RawValue) -> Result<Self, Invalid> {
        serde_json::from_str(json.get()).map_err(|error| {
            Invalid::field("", format!("is not a request for a response: {error}"))
        })
    }

    pub(super) fn to_chat(
        &self,
        json: &RawValue,
        recent: &OwnMessages,
        lease: &Lease,
    ) -> Result<Chat<'_>, OpenAiError> {
        self.check()?;
        let mut warnings = Vec::new();
        let all_tools = self.tools.as_deref().unwrap_or_default();
        let functions = all_tools.iter().filter(|tool| has_type(tool, "function"));
        let tools: Vec<_> = functions.map(|tool| nested(tool, "function")).collect();
        if tools.len() < all_tools.len() {
            warnings.push("the tools that are not functions were left out".into());
        }
        let format = self.text.as_ref().and_then(|text| text.format.as_ref());
        let response_format = format.map(|format| match has_type(format, "json_schema") {
            true => nested(format, "json_schema"),
            false => json::raw(format),
        });
        let instructions = self.instructions.as_deref();
        Ok(Chat {
            model: &self.model,
            stream: self.stream.unwrap_or(false),
            messages: input::convert(instructions, self.input, recent, lease, &mut warnings)?,
            messages_field: "input",
            user: self.user.clone(),
            metadata: self.metadata.clone(),
            tools,
            tool_choice: self.tool_choice.as_ref().map(convert_choice).transpose()?,
            parallel_tool_calls: self.parallel_tool_calls,
            response_format,
            format_field: "text.format",
            options: options::read(json, &mut warnings),
            reports_usage: true,
            warnings,
        })
    }

    /// Refuses the options that need stored responses or prompts, and those that the router cannot
    /// honour, whichever agent answers.
    fn check(&self) -> Result<(), Invalid> {
        const NO_HISTORY: &str = "is not supported: send the earlier messages in input, or name a conversation in the header X-Conversation-Id";
        let mut invalid = Invalid::default();
        if self.previous_response_id.is_some() {
            invalid.add("previous_response_id", NO_HISTORY);
        }
        if self.conversation.is_some() {
            invalid.add("conversation", NO_HISTORY);
        }
        if self.prompt.is_some() {
            invalid.add("prompt", "is not supported: send instructions");
        }
        if self.background == Some(true) {
            let rule = "must be false: the router stores no responses";
            invalid.add("background", rule);
        }
        if self.n.is_some_and(|n| n > 1.0) {
            invalid.add("n", ONE_ANSWER_RULE);
        }
        if self.top_logprobs.is_some_and(|count| count > 0.0) {
            let rule = "must be 0: the router does not pass them on";
            invalid.add("top_logprobs", rule);
        }
        let mut included = self.include.iter().flatten();
        if included.any(|it| it == "message.output_text.logprobs") {
            let rule = "must not ask for logprobs: the router does not pass them on";
            invalid.add("include", rule);
        }
        invalid.or(())
    }

    pub(super) fn allows_storing(&self) -> bool {
        self.store != Some(false)
    }

    /// Returns the fields that the reply repeats, and frees the rest of the request.
    pub(super) fn into_echo(self) -> Echo {
        Echo {
            model: self.model,
            metadata: self.metadata,
            parallel_tool_calls: self.parallel_tool_calls.unwrap_or(true),
            tool_choice: self.tool_choice.unwrap_or_else(|| "auto".into()),
            tools: Content::from_json(&json::raw(&self.tools.unwrap_or_default())),
        }
    }
}

fn has_type(object: &RawObject, expected: &str) -> bool {
    let kind = object.get("type").map(|json| Content::from_json(json));
    kind.is_some_and(|kind| kind.as_str() == expected)
}

/// Turns `{"type": kind, ...}` into `{"type": kind, kind: {...}}`, and leaves out null fields.
fn nested(object: &RawObject, kind: &str) -> Box<RawValue> {
    let mut fields = object.clone();
    fields.retain(|name, value| name != "type" && value.get() != "null");
    let nested = [("type", json::raw(&kind)), (kind, json::raw(&fields))];
    json::raw(&IndexMap::from(nested))
}

fn convert_choice(choice: &Value) -> Result<Value, Invalid> {
    const RULE: &str = "must not force a tool other than a function: the router runs no tools";
    let function = |tool: &Value| json!({"type": "function", "function": {"name": tool["name"]}});
    match choice["type"].as_str() {
        None if choice.is_string() => Ok(choice.clone()),
        Some(mode @ ("auto" | "none")) => Ok(mode.into()),
        Some("function") => Ok(function(choice)),
        Some("allowed_tools") => {
            let tools = choice["tools"].as_array().into_iter().flatten();
            let functions = tools.filter(|tool| tool["type"] == "function");
            let tools = Vec::from_iter(functions.map(function));
            let allowed = json!({"mode": choice["mode"], "tools": tools});
            Ok(json!({"type": "allowed_tools", "allowed_tools": allowed}))
        }
        _ => Err(Invalid::field("tool_choice", RULE)),
    }
}
