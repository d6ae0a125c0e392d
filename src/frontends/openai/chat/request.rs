//! Reads a chat completion request.

use std::borrow::Cow;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use serde_json::value::RawValue;
use utoipa::ToSchema;

use crate::agent::Content;
use crate::frontends::openai::message::{ChatMessage, Message};
use crate::frontends::openai::options;
use crate::frontends::openai::request::{Chat, ONE_ANSWER_RULE};
use crate::json::Invalid;

#[derive(Deserialize, ToSchema)]
#[schema(as = OpenAiChatRequest, example = json!({
    "model": "router", "messages": [{"role": "user", "content": "I was charged twice"}]
}))]
pub(super) struct ChatRequest<'a> {
    /// `router`, `router/NAME` for a named router, or `agent/NAME` for one agent.
    model: String,
    #[serde(borrow)]
    #[schema(inline, value_type = Vec<ChatMessage>, min_items = 1)]
    messages: Vec<&'a RawValue>,
    stream: Option<bool>,
    #[schema(inline)]
    stream_options: Option<StreamOptions>,
    /// The agents get this as `context.user`.
    #[schema(value_type = Option<Value>)]
    user: Option<Content>,
    /// The agents get this as `context.metadata`.
    #[schema(value_type = Option<Value>)]
    metadata: Option<Content>,
    #[schema(value_type = Option<Vec<Value>>)]
    tools: Option<Vec<&'a RawValue>>,
    tool_choice: Option<Value>,
    parallel_tool_calls: Option<bool>,
    #[schema(value_type = Option<Value>)]
    response_format: Option<&'a RawValue>,
    /// More than 1 is refused.
    n: Option<f64>,
    /// True is refused.
    logprobs: Option<Value>,
    /// `audio` is refused.
    modalities: Option<Vec<String>>,
    /// Left out with a warning. Use `tools`.
    #[schema(value_type = Option<Vec<Value>>)]
    functions: Option<Vec<IgnoredAny>>,
    /// Naming a function is refused. Use `tool_choice`.
    function_call: Option<Value>,
    /// Left out with a warning.
    #[schema(value_type = Option<Object>)]
    web_search_options: Option<IgnoredAny>,
}

#[derive(Deserialize, ToSchema)]
struct StreamOptions {
    include_usage: Option<bool>,
}

impl<'a> ChatRequest<'a> {
    pub(super) fn parse(json: &'a RawValue) -> Result<Self, Invalid> {
        serde_json::from_str(json.get()).map_err(|error| {
            Invalid::field("", format!("is not a chat completion request: {error}"))
        })
    }

    pub(super) fn to_chat(&self, json: &RawValue) -> Result<Chat<'_>, Invalid> {
        self.check()?;
        let messages = self.messages.iter().enumerate();
        let messages = messages.map(|(index, &json)| {
            Message::parse(format!("messages[{index}]"), Cow::Borrowed(json))
        });
        let mut warnings = Vec::new();
        if self.functions.as_ref().is_some_and(|all| !all.is_empty()) {
            warnings.push("functions were left out: send them as tools".into());
        }
        if self.web_search_options.is_some() {
            warnings.push("web_search_options was left out".into());
        }
        let tools = self.tools.iter().flatten();
        Ok(Chat {
            model: &self.model,
            stream: self.stream.unwrap_or(false),
            messages: messages.collect::<Result<_, _>>()?,
            messages_field: "messages",
            user: self.user.clone(),
            metadata: self.metadata.clone(),
            tools: tools.map(|&tool| tool.to_owned()).collect(),
            tool_choice: self.tool_choice.clone(),
            parallel_tool_calls: self.parallel_tool_calls,
            response_format: self.response_format.map(ToOwned::to_owned),
            format_field: "response_format",
            options: options::read(json, &mut warnings),
            reports_usage: self.stream != Some(true) || self.includes_usage(),
            warnings,
        })
    }

    /// Refuses the options that the router cannot honour, whichever agent answers.
    fn check(&self) -> Result<(), Invalid> {
        let mut invalid = Invalid::default();
        if self.n.is_some_and(|n| n > 1.0) {
            invalid.add("n", ONE_ANSWER_RULE);
        }
        if self.logprobs == Some(Value::Bool(true)) {
            let rule = "must be false: the router does not pass them on";
            invalid.add("logprobs", rule);
        }
        if self.modalities.iter().flatten().any(|it| it == "audio") {
            let rule = "must not hold audio: the router answers in text";
            invalid.add("modalities", rule);
        }
        if self.function_call.as_ref().is_some_and(Value::is_object) {
            let rule = "is not supported: use tools and tool_choice";
            invalid.add("function_call", rule);
        }
        invalid.or(())
    }

    pub(super) fn includes_usage(&self) -> bool {
        let options = self.stream_options.as_ref();
        options.is_some_and(|options| options.include_usage == Some(true))
    }

    /// Returns the model name, which the reply repeats, and frees the rest of the request.
    pub(super) fn into_model(self) -> String {
        self.model
    }
}
