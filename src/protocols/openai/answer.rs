//! Puts an answer together from a chat completion, or from its chunks.

use serde::Deserialize;
use serde::de::IgnoredAny;
use uuid::Uuid;

use crate::agent::Content;
use crate::dispatch::{
    CallError, CallErrorCode, ChatUsage, FileSource, ForwardedChat, Reply, ReplyFile, ReplyParts,
    ToolCall,
};
use crate::json;
use crate::protocols::endpoint::AgentEndpoint;
use crate::protocols::file_set::inline_source;

/// A completion, or a chunk of one.
#[derive(Deserialize)]
struct OpenaiCompletion {
    choices: Option<Vec<OpenaiChoice>>,
    error: Option<Content>,
    /// Perplexity sends its citations here, and not in the message's `annotations`.
    citations: Option<Content>,
    usage: Option<Content>,
}

#[derive(Deserialize)]
struct OpenaiChoice {
    message: Option<OpenaiAnswer>,
    delta: Option<OpenaiAnswer>,
    finish_reason: Option<String>,
}

#[derive(Default, Deserialize)]
struct OpenaiAnswer {
    content: Option<OpenaiContent>,
    refusal: Option<String>,
    tool_calls: Option<Vec<OpenaiToolCall>>,
    /// Generated images, as OpenRouter and LiteLLM send them.
    images: Option<OpenaiImages>,
    /// Servers differ in what they call the reasoning.
    reasoning: Option<Content>,
    reasoning_content: Option<Content>,
    annotations: Option<Content>,
    audio: Option<IgnoredAny>,
    function_call: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum OpenaiContent {
    Text(String),
    Parts(Vec<OpenaiPart>),
}

#[derive(Deserialize)]
#[serde(untagged)]
enum OpenaiImages {
    Parts(Vec<OpenaiPart>),
    Unknown(IgnoredAny),
}

#[derive(Deserialize)]
struct OpenaiPart {
    r#type: Option<String>,
    text: Option<String>,
    refusal: Option<String>,
    image_url: Option<OpenaiImage>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum OpenaiImage {
    Object { url: String },
    Bare(String),
}

/// A tool call, or in a stream a piece of one.
#[derive(Deserialize)]
struct OpenaiToolCall {
    index: Option<u64>,
    id: Option<String>,
    function: Option<OpenaiFunction>,
    extra_content: Option<Content>,
}

#[derive(Default, Deserialize)]
struct OpenaiFunction {
    name: Option<String>,
    /// JSON text, although some servers send the object itself.
    arguments: Option<Content>,
}

#[derive(Default)]
pub(super) struct AnswerSoFar {
    parts: ReplyParts,
    /// Each call is paired with the index that later chunks use to continue it.
    tool_calls: Vec<(Option<u64>, ToolCall)>,
    reasoning: String,
    /// The size of the files, the tool calls and the reasoning.
    other_bytes: usize,
    usage: ChatUsage,
    pub finished: bool,
}

impl AnswerSoFar {
    pub(super) fn text(&self) -> &str {
        self.parts.text.as_deref().unwrap_or_default()
    }

    pub(super) fn size(&self) -> usize {
        self.text().len() + self.other_bytes
    }

    /// Adds a whole completion, or in a stream one chunk.
    pub(super) fn apply(
        &mut self,
        data: String,
        is_stream: bool,
        endpoint: &AgentEndpoint,
    ) -> Result<(), CallError> {
        const EXPECTED: &str = "a chat completion";
        let completion: OpenaiCompletion = endpoint.parse(&data, EXPECTED)?;
        if let Some(error) = completion.error {
            return Err(endpoint.agent_error_from_json(&error));
        }
        let choice = completion.choices.into_iter().flatten().next();
        if !is_stream && choice.as_ref().is_none_or(|it| it.message.is_none()) {
            return Err(endpoint.unexpected_reply(&data, EXPECTED));
        }
        drop(data);
        self.leave_out_citations(completion.citations);
        // Counts in a format of their own are no reason to lose the answer.
        if let Some(usage) = completion.usage {
            self.usage = serde_json::from_str(usage.as_str()).unwrap_or(self.usage);
        }
        // Chunks that carry usage or content filter results have no choices.
        let Some(choice) = choice else { return Ok(()) };
        let reason = choice.finish_reason.unwrap_or_default();
        match &*reason {
            "error" | "content_filter" | "abort" | "insufficient_system_resource" => {
                return Err(CallError::new(format!("stopped its answer: {reason}")));
            }
            "length" | "model_length" | "max_tokens" => self.parts.truncated = true,
            _ => {}
        }
        self.finished |= !is_stream || !reason.is_empty();
        let is_piece = choice.delta.is_some();
        let answer = choice.delta.or(choice.message).unwrap_or_default();
        match answer.content {
            Some(OpenaiContent::Text(piece)) => self.add_text(Some(piece)),
            Some(OpenaiContent::Parts(parts)) => self.add_parts(parts, endpoint),
            None => {}
        }
        self.add_text(answer.refusal);
        match answer.images {
            Some(OpenaiImages::Parts(parts)) => self.add_parts(parts, endpoint),
            Some(OpenaiImages::Unknown(_)) => self.parts.leave_out("images in an unknown format"),
            None => {}
        }
        self.leave_out_citations(answer.annotations);
        for call in answer.tool_calls.into_iter().flatten() {
            self.add_tool_call(call, is_piece);
        }
        let mut reasoning = answer.reasoning.iter().chain(&answer.reasoning_content);
        self.parts.has_reasoning |= reasoning.any(|text| !text.as_str().is_empty());
        if let Some(piece) = &answer.reasoning_content {
            self.other_bytes += piece.as_str().len();
            self.reasoning.push_str(piece.as_str());
        }
        if answer.audio.is_some() {
            self.parts.leave_out("its audio");
        }
        if answer.function_call.is_some() {
            self.parts.leave_out("a function_call");
        }
        Ok(())
    }

    fn leave_out_citations(&mut self, citations: Option<Content>) {
        if citations.is_some_and(|it| !matches!(&*json::compact(it.as_str()), "" | "[]" | "{}")) {
            self.parts.leave_out("its citations");
        }
    }

    fn add_text(&mut self, piece: Option<String>) {
        if let Some(piece) = piece {
            self.parts.text.get_or_insert_default().push_str(&piece);
        }
    }

    fn add_parts(&mut self, parts: Vec<OpenaiPart>, endpoint: &AgentEndpoint) {
        for part in parts {
            let kind = part.r#type.unwrap_or_default();
            if matches!(&*kind, "thinking" | "redacted_thinking" | "reasoning") {
                self.parts.has_reasoning = true;
            } else if let Some(OpenaiImage::Object { url } | OpenaiImage::Bare(url)) =
                part.image_url
            {
                let file = image(url);
                self.other_bytes += file.bytes();
                self.parts.files.push(file);
            } else if let Some(text) = part.text.or(part.refusal) {
                self.add_text(Some(text));
            } else {
                let what = format!("a part of the kind {:?}", endpoint.excerpt(&kind));
                self.parts.leave_out(&what);
            }
        }
    }

    fn add_tool_call(&mut self, piece: OpenaiToolCall, is_piece: bool) {
        let function = piece.function.unwrap_or_default();
        let id = piece.id.unwrap_or_default();
        // Some servers give every call the index 0, or none, so a new id also starts a new call.
        let continues = |(index, call): &(Option<u64>, ToolCall)| {
            *index == piece.index && (id.is_empty() || call.id.is_empty() || call.id == id)
        };
        let position = self.tool_calls.iter().rposition(continues);
        let position = position.filter(|_| is_piece).unwrap_or_else(|| {
            self.other_bytes += ToolCall::default().bytes();
            self.tool_calls.push((piece.index, ToolCall::default()));
            self.tool_calls.len() - 1
        });
        let (_, call) = &mut self.tool_calls[position];
        self.other_bytes -= call.bytes();
        if call.id.is_empty() {
            call.id = id;
        }
        if call.name.is_empty() {
            call.name = function.name.unwrap_or_default();
        }
        call.arguments
            .extend(function.arguments.as_ref().map(Content::as_str));
        call.extra_content = piece.extra_content.or(call.extra_content.take());
        self.other_bytes += call.bytes();
    }

    /// `chat` is the client's request, if it was forwarded. Only that client can run a tool.
    pub(super) fn into_reply(mut self, chat: Option<&ForwardedChat>) -> Result<Reply, CallError> {
        if chat.is_some_and(ForwardedChat::offers_tools) {
            for (_, mut call) in self.tool_calls {
                if call.name.is_empty() {
                    let message = "sent a tool call that names no function";
                    return Err(CallError::of(CallErrorCode::BadReply, message));
                }
                if call.id.is_empty() {
                    call.id = format!("call_{}", Uuid::now_v7().simple());
                }
                self.parts.tool_calls.push(call);
            }
        } else if !self.tool_calls.is_empty() {
            if self.text().is_empty() {
                let message = "answered with tool calls alone, and the router runs no tools";
                return Err(CallError::new(message));
            }
            self.parts
                .leave_out("its tool calls, since the router runs no tools");
        }
        let ignored_choice =
            chat.is_some_and(|chat| chat.forces_tool) && self.parts.tool_calls.is_empty();
        let mut reply = self.parts.into_reply()?;
        reply.usage = self.usage;
        if !reply.tool_calls.is_empty() {
            reply.reasoning = self.reasoning;
        }
        let warning = || "the agent called no tool, although tool_choice demands one".to_owned();
        reply.warnings.extend(ignored_choice.then(warning));
        Ok(reply)
    }
}

fn image(url: String) -> ReplyFile {
    let inline = url.strip_prefix("data:");
    match inline.and_then(|inline| inline.split_once(";base64,")) {
        Some((media_type, data)) => {
            ReplyFile::new(inline_source(data), None, Some(media_type.into()))
        }
        None => ReplyFile::new(FileSource::Url(url), None, None),
    }
}
