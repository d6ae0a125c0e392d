//! An agent's reply, and the rule by which every protocol builds one: whatever the agent returned
//! reaches the output, the text or the files, or is named in a warning.

use std::borrow::Cow;

use percent_encoding::percent_encode_byte;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::{CallError, CallErrorCode, ChatUsage, ToolCall};
use crate::agent::Content;
use crate::json;

/// An agent may send any number of things that cannot be shown, so the warnings are capped.
const MAX_WARNINGS: usize = 8;
/// The JSON of a file or a warning, apart from its strings.
const ENTRY_BYTES: usize = 64;

/// An agent's answer.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Reply {
    /// Text, or structured data.
    pub output: Content,
    /// Whether the output is a question to the user, whose answer should be routed to this agent.
    pub input_required: bool,
    /// Whether the agent releases the conversation that it holds.
    pub(crate) is_done: bool,
    /// State that is passed as [`Call::state`](super::Call::state) to the agent's next call in this
    /// conversation.
    pub(crate) state: Option<Value>,
    /// Text that came beside a structured output.
    pub text: Option<Content>,
    /// Files and images.
    pub files: Vec<ReplyFile>,
    /// Whether the agent stopped at its token limit.
    pub truncated: bool,
    /// Anything that the agent returned and that was left out.
    pub warnings: Vec<String>,
    /// The calls that the client is to run, if it offered tools.
    pub(crate) tool_calls: Vec<ToolCall>,
    /// The reasoning behind those calls, which the agent may need back with their results.
    pub(crate) reasoning: String,
    pub(crate) usage: ChatUsage,
}

/// A file or an image that an agent returned.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct ReplyFile {
    /// The file's name, if the agent gave one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// The media type, if the agent gave one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub media_type: Option<String>,
    /// Where the file is, or its content.
    #[serde(flatten)]
    pub source: FileSource,
}

/// Where a file is, or its content.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum FileSource {
    /// A link, which the router does not follow.
    Url(String),
    /// The content in standard base64.
    #[schema(value_type = String)]
    Data(std::sync::Arc<str>),
}

impl FileSource {
    /// Returns the link, or the content in base64.
    pub(crate) fn as_str(&self) -> &str {
        match self {
            Self::Url(url) => url,
            Self::Data(data) => data,
        }
    }

    /// Like [`Self::as_str`], for a text that may be read as Markdown. It percent-encodes whatever
    /// would end the link there, or start markup.
    pub(crate) fn to_text(&self) -> Cow<'_, str> {
        let is_unsafe = |c: char| c.is_ascii_control() || " ()<>\\`*".contains(c);
        if !self.as_str().contains(is_unsafe) {
            return self.as_str().into();
        }
        let mut text = String::new();
        for c in self.as_str().chars() {
            if is_unsafe(c) {
                text += percent_encode_byte(c as u8);
            } else {
                text.push(c);
            }
        }
        text.into()
    }
}

impl ReplyFile {
    /// Creates a file. A name or a media type that is empty counts as absent.
    pub fn new(source: FileSource, name: Option<String>, media_type: Option<String>) -> Self {
        Self {
            name: name.filter(|name| !name.is_empty()),
            media_type: media_type.filter(|media_type| !media_type.is_empty()),
            source,
        }
    }

    /// Returns the label that refers to the file in a text.
    pub(crate) fn label(&self) -> &str {
        let known = self.name.as_deref().or(self.media_type.as_deref());
        known.unwrap_or("file")
    }

    /// Returns the media type, or that of arbitrary bytes if it is absent or malformed.
    pub(crate) fn mime(&self) -> mime::Mime {
        let given = self.media_type.as_deref().and_then(|it| it.parse().ok());
        given.unwrap_or(mime::APPLICATION_OCTET_STREAM)
    }

    pub(crate) fn is_image(&self) -> bool {
        self.mime().type_() == mime::IMAGE
    }

    /// Returns the link, or the content as a `data:` URL.
    pub(crate) fn to_url(&self) -> String {
        let target = self.source.to_text();
        match self.source {
            FileSource::Url(_) => target.into_owned(),
            FileSource::Data(_) => format!("data:{};base64,{target}", self.mime().essence_str()),
        }
    }

    /// The memory that the file takes, which is also about its length as JSON.
    pub(crate) fn bytes(&self) -> usize {
        let labels = self.name.iter().chain(&self.media_type);
        ENTRY_BYTES + self.source.as_str().len() + labels.map(String::len).sum::<usize>()
    }
}

impl Reply {
    /// Creates a final answer.
    pub fn new(output: impl Into<Content>) -> Self {
        Self {
            output: output.into(),
            input_required: false,
            is_done: false,
            state: None,
            text: None,
            files: Vec::new(),
            truncated: false,
            warnings: Vec::new(),
            tool_calls: Vec::new(),
            reasoning: String::new(),
            usage: ChatUsage::default(),
        }
    }

    /// Creates a reply that asks the user a question.
    pub fn question(output: impl Into<Content>) -> Self {
        Self {
            input_required: true,
            ..Self::new(output)
        }
    }

    /// Attaches state for the agent's next call in this conversation.
    #[must_use]
    pub(crate) fn with_state(mut self, state: Value) -> Self {
        self.state = Some(state);
        self
    }

    /// The text that a stream's deltas add up to: the output, or the text beside it.
    pub(crate) fn whole_text(&self) -> &str {
        let beside = self.text.as_ref().map(Content::as_str);
        self.output.as_text().or(beside).unwrap_or_default()
    }

    /// Reduces the reply to its output, for a caller that will parse it as JSON.
    pub(crate) fn require_json(mut self, agent: &str) -> Result<Self, CallError> {
        let text = self.output.as_text();
        if text.is_some_and(|text| serde_json::from_str::<IgnoredAny>(text).is_err()) {
            return Err(CallError::not_json(agent));
        }
        if self.text.take().is_some() {
            self.warnings
                .push("left out the text beside its JSON".into());
        }
        if !std::mem::take(&mut self.files).is_empty() {
            self.warnings
                .push("left out the files beside its JSON".into());
        }
        Ok(self)
    }

    /// Checks a reply that is to take the place of other answers.
    pub(crate) fn require_whole_answer(self, agent: &str) -> Result<Self, CallError> {
        let fault = match &self {
            it if it.input_required => "asked a question",
            it if it.truncated => "stopped at its token limit",
            it if it.output.as_str().trim().is_empty() => "gave no answer",
            _ => return Ok(self),
        };
        let message = format!("{agent} {fault}");
        Err(CallError::of(CallErrorCode::BadReply, message))
    }

    /// The memory that the reply needs until it has been sent. The response holds it as JSON, in
    /// which a control character takes six bytes.
    pub(crate) fn bytes(&self) -> usize {
        let contents = (&self.output, &self.text, &self.files, &self.warnings);
        json::length(&(contents, &self.reasoning, &self.state))
            + self.tool_calls.iter().map(ToolCall::bytes).sum::<usize>()
    }
}

/// Everything that a remote agent returned in one call, sorted by kind.
#[derive(Default)]
pub(crate) struct ReplyParts {
    /// `Some("")` if the agent sent an empty text, and `None` if it sent no text at all.
    pub text: Option<String>,
    pub data: Vec<Content>,
    pub files: Vec<ReplyFile>,
    pub tool_calls: Vec<ToolCall>,
    pub truncated: bool,
    /// Whether the agent sent its reasoning, which is not part of the answer.
    pub has_reasoning: bool,
    /// Whether the agent waits for the user's answer.
    pub input_required: bool,
    warnings: Vec<String>,
}

impl ReplyParts {
    /// Adds a value as text or as data, whichever it is.
    pub(crate) fn add(&mut self, content: Content) {
        match (content.as_text(), &mut self.text) {
            (None, _) => self.data.push(content),
            (Some(""), Some(_)) => {}
            (Some(more), Some(text)) if !text.is_empty() => text.extend(["\n\n", more]),
            (Some(more), text) => *text = Some(more.to_owned()),
        }
    }

    /// Records something that the agent returned and that cannot be passed on, such as
    /// `a part of the unknown kind "video"`. Any of the agent's words in it must be an excerpt.
    pub(crate) fn leave_out(&mut self, what: &str) {
        self.warn(format!("left out {what}"));
    }

    pub(crate) fn warn(&mut self, warning: String) {
        if self.warnings.len() < MAX_WARNINGS && !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }

    fn has_text(&self) -> bool {
        self.text.as_ref().is_some_and(|text| !text.is_empty())
    }

    /// Whether there is nothing to show.
    pub(crate) fn is_empty(&self) -> bool {
        !self.has_text()
            && self.data.is_empty()
            && self.files.is_empty()
            && self.tool_calls.is_empty()
    }

    /// Builds the reply. The output is the data if there is any, as an array if there are several
    /// values, and otherwise the text.
    pub(crate) fn into_reply(mut self) -> Result<Reply, CallError> {
        let has_text = self.has_text();
        if self.is_empty() {
            self.check_empty()?;
        }
        let text = Content::from(self.text.unwrap_or_default());
        let data = match self.data.as_slice() {
            [] => None,
            [only] => Some(only.clone()),
            several => Some(Content::from_json(&json::raw(&several))),
        };
        Ok(Reply {
            input_required: self.input_required,
            text: (has_text && data.is_some()).then(|| text.clone()),
            files: self.files,
            tool_calls: self.tool_calls,
            truncated: self.truncated,
            warnings: self.warnings,
            ..Reply::new(data.unwrap_or(text))
        })
    }

    /// A reply with nothing to show is an error if there should have been an answer. An agent that
    /// only performs an action may have no answer. That gets a warning, unless the agent sent an
    /// empty text.
    fn check_empty(&mut self) -> Result<(), CallError> {
        if self.truncated {
            let message = "reached its token limit before it gave any answer";
            return Err(CallError::new(message));
        }
        let bad_reply = |message: &str| Err(CallError::of(CallErrorCode::BadReply, message));
        if !self.warnings.is_empty() {
            let lost = self.warnings.join("; ");
            return bad_reply(&format!("sent nothing that can be shown: {lost}"));
        } else if self.has_reasoning {
            return bad_reply("sent its reasoning, but no answer");
        } else if self.input_required {
            self.warn("the agent waits for input, but did not say what it needs".into());
        } else if self.text.is_none() {
            self.warn("the agent finished without sending an answer".into());
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn parts(contents: impl IntoIterator<Item = Value>) -> ReplyParts {
        let mut parts = ReplyParts::default();
        contents.into_iter().for_each(|it| parts.add(it.into()));
        parts
    }

    #[test]
    fn data_is_the_output_and_text_comes_beside_it() {
        let reply = parts([json!("a"), json!({"n": 1}), json!(""), json!("b"), json!(2)]);
        let reply = reply.into_reply().unwrap();
        assert_eq!(reply.output.as_str(), r#"[{"n":1},2]"#);
        assert_eq!(reply.whole_text(), "a\n\nb");

        let reply = parts([json!("a")]).into_reply().unwrap();
        assert_eq!(
            (reply.output.as_text(), reply.text.clone()),
            (Some("a"), None)
        );
    }

    #[test]
    fn only_an_empty_text_is_an_empty_answer_without_a_warning() {
        assert_eq!(parts([json!("")]).into_reply(), Ok(Reply::new("")));
        let warnings = parts([]).into_reply().unwrap().warnings;
        assert_eq!(warnings, ["the agent finished without sending an answer"]);
    }

    #[test]
    fn a_reply_that_has_lost_its_whole_answer_is_an_error() {
        let error = |change: fn(&mut ReplyParts)| {
            let mut parts = parts([json!("")]);
            change(&mut parts);
            parts.into_reply().unwrap_err().message
        };
        assert!(error(|parts| parts.leave_out("a video")).ends_with("left out a video"));
        assert!(error(|parts| parts.truncated = true).contains("token limit"));
        assert!(error(|parts| parts.has_reasoning = true).contains("reasoning"));
    }

    #[test]
    fn what_is_left_out_beside_an_answer_is_named_once() {
        let mut parts = parts([json!("a")]);
        (0..100).for_each(|number| parts.leave_out(&format!("part {}", number / 2)));
        let warnings = parts.into_reply().unwrap().warnings;
        assert_eq!(warnings[..2], ["left out part 0", "left out part 1"]);
        assert_eq!(warnings.len(), MAX_WARNINGS);
    }
}
