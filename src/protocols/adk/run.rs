//! Builds a reply from the events of one run.

use std::collections::HashMap;
use std::mem::take;

use indexmap::IndexMap;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use super::tools::{AdkToolCall, AdkToolResult, EARLIER_RESULTS, PendingCall, is_empty_result};
use crate::agent::Content;
use crate::dispatch::{CallError, Reply, ReplyParts};
use crate::json;
use crate::protocols::endpoint::AgentEndpoint;
use crate::protocols::events::incomplete_reply;
use crate::protocols::file_set::{FileSet, SentFile};
use crate::protocols::text_accumulator::TextAccumulator;

/// The finish reason, and the error code, of an answer that reached the model's token limit.
pub(in crate::protocols) const MAX_TOKENS: &str = "MAX_TOKENS";
/// The fields of a part that describe it, or that are a step on the way to the answer.
const IGNORED_PART_FIELDS: [&str; 8] = [
    "executableCode",
    "mediaResolution",
    "partMetadata",
    "thought",
    "thoughtSignature",
    "toolCall",
    "toolResponse",
    "videoMetadata",
];
/// The approximate maximum memory of a pending call, apart from its id. It holds only excerpts.
const PENDING_CALL_BYTES: usize = 2048;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct AdkEvent<'a> {
    author: Option<String>,
    #[serde(borrow)]
    content: Option<AdkContent<'a>>,
    partial: Option<bool>,
    turn_complete: Option<bool>,
    output: Option<Content>,
    #[serde(borrow)]
    actions: Option<&'a RawValue>,
    grounding_metadata: Option<&'a RawValue>,
    long_running_tool_ids: Option<Vec<String>>,
    finish_reason: Option<Content>,
    error: Option<Content>,
    error_code: Option<Content>,
    error_message: Option<String>,
}

#[derive(Deserialize)]
struct AdkContent<'a> {
    #[serde(borrow)]
    parts: Option<Vec<&'a RawValue>>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct AdkPart<'a> {
    text: Option<String>,
    thought: Option<bool>,
    #[serde(alias = "fileData")]
    inline_data: Option<SentFile>,
    #[serde(borrow)]
    function_call: Option<AdkToolCall<'a>>,
    function_response: Option<AdkToolResult>,
    code_execution_result: Option<AdkToolResult>,
}

impl AdkEvent<'_> {
    /// Returns why the model stopped early. ADK copies the finish reason to the error code of a
    /// streamed answer, but not always to that of a plain one.
    fn stop_reason(&self) -> Option<&str> {
        let codes = self.error_code.iter().chain(&self.finish_reason);
        let mut codes = codes.map(Content::as_str);
        codes.find(|code| !matches!(*code, "" | "STOP" | "FINISH_REASON_UNSPECIFIED"))
    }

    fn failure(&self, endpoint: &AgentEndpoint) -> Option<CallError> {
        let message = self.error_message.as_deref().unwrap_or_default();
        match (&self.error, self.stop_reason()) {
            (Some(error), _) => Some(endpoint.agent_error_from_json(error)),
            (None, Some(MAX_TOKENS)) => None,
            (None, Some(code)) => {
                let what = format!("reported the error {}", endpoint.excerpt(code));
                Some(endpoint.agent_error(&what, message))
            }
            (None, None) if message.is_empty() => None,
            (None, None) => Some(endpoint.reported_error(None, message)),
        }
    }
}

/// A value that an event carried beside its text.
enum RunResult {
    Tool(Content),
    Workflow(Content),
}

/// The accumulated result of the events of one run.
#[derive(Default)]
pub(super) struct AdkRun {
    pub text: TextAccumulator,
    pub event_count: usize,
    /// Whether the server's only event says that it does not have the session.
    pub lacks_session: bool,
    /// For each author with partial events, the segment that is waiting for the final event, which
    /// repeats all of their text.
    unfinished: HashMap<String, usize>,
    /// The total length of the keys of `unfinished` and `pending_calls`.
    key_bytes: usize,
    last_segment: usize,
    /// The last result, unless text has followed it.
    result: Option<RunResult>,
    /// How many tool results had any content.
    tool_result_count: usize,
    /// The last output of a workflow that text or a tool result has followed.
    earlier_output: Option<Content>,
    files: FileSet,
    pending_calls: IndexMap<String, PendingCall>,
    /// The last failure, and the segment that it interrupted.
    failure: Option<(CallError, usize)>,
    parts: ReplyParts,
}

impl AdkRun {
    pub(super) fn apply(&mut self, mut event: AdkEvent, endpoint: &AgentEndpoint) {
        self.event_count += 1;
        let error = event.error.as_ref().map(Content::as_str);
        let error = error.or(event.error_message.as_deref()).unwrap_or_default();
        self.lacks_session = self.event_count == 1 && error.contains("Session not found");
        let author = event.author.take().unwrap_or_default();
        if author == "user" {
            return;
        }
        let earlier_result = self.result.take();
        let parts = event.content.take().and_then(|content| content.parts);
        let mut text = String::new();
        for part in parts.into_iter().flatten() {
            text.extend(self.apply_part(part, &event, endpoint));
        }
        if text.is_empty() && self.result.is_none() {
            self.result = earlier_result;
        } else if let Some(RunResult::Workflow(output)) = earlier_result {
            self.earlier_output = Some(output);
        }
        if let Some(output) = event.output.take() {
            self.result = Some(RunResult::Workflow(output));
            self.earlier_output = None;
        }
        let grounding = event.grounding_metadata;
        if grounding.is_some_and(|it| json::pointer(it, "/groundingChunks/0").is_some()) {
            self.parts.leave_out("its citations");
        }
        let actions = event.actions;
        let saved = actions.and_then(|actions| json::lookup(actions, ["artifactDelta"]));
        if let Some(names) = saved.map(RawValue::get).filter(|names| names.contains('"')) {
            let names = endpoint.excerpt(names);
            let what = format!("files that the app saved as artifacts on its server: {names}");
            self.parts.leave_out(&what);
        }
        self.parts.truncated |= event.stop_reason() == Some(MAX_TOKENS);
        let segment = self.apply_text(author, text, &event);
        if let Some(failure) = event.failure(endpoint) {
            self.failure = Some((failure, segment));
        }
    }

    /// Keeps whatever the part holds, except for its text, which is returned.
    fn apply_part(
        &mut self,
        raw: &RawValue,
        event: &AdkEvent,
        endpoint: &AgentEndpoint,
    ) -> Option<String> {
        let part: AdkPart = serde_json::from_str(raw.get()).unwrap_or_default();
        if part.thought == Some(true) && part.function_call.is_none() {
            self.parts.has_reasoning = true;
        } else if let Some(file) = part.inline_data {
            match file.into_file() {
                Some(file) => self.files.insert(file),
                None => self.parts.leave_out("a file without content or a link"),
            }
        } else if let Some(call) = part.function_call {
            let id = call.id.clone().unwrap_or_default();
            let pending = PendingCall::new(&call, endpoint);
            let mut long_running = event.long_running_tool_ids.iter().flatten();
            if pending.pauses_run || long_running.any(|other| *other == id) {
                let id_bytes = id.len();
                let is_new = self.pending_calls.insert(id, pending).is_none();
                self.key_bytes += if is_new { id_bytes } else { 0 };
            }
        } else if let Some(result) = part.function_response.or(part.code_execution_result) {
            let id = result.id.unwrap_or_default();
            let pending = self.pending_calls.get(&id);
            if pending.is_some_and(|call| !call.pauses_run) {
                self.pending_calls.swap_remove(&id);
                self.key_bytes -= id.len();
            }
            let has_content = result.response.iter().any(|it| !is_empty_result(it));
            self.tool_result_count += usize::from(has_content);
            self.result = result.response.map(RunResult::Tool);
        } else if part.text.is_none() {
            self.leave_out_unknown(raw, endpoint);
        }
        let text = part.text.filter(|_| part.thought != Some(true))?;
        self.parts.text.get_or_insert_default();
        Some(text)
    }

    fn leave_out_unknown(&mut self, part: &RawValue, endpoint: &AgentEndpoint) {
        let fields: Result<IndexMap<String, Option<IgnoredAny>>, _> =
            serde_json::from_str(part.get());
        let Ok(fields) = fields else {
            return self.parts.leave_out("a part that is not an object");
        };
        let unknown = fields
            .iter()
            .find(|(name, value)| value.is_some() && !IGNORED_PART_FIELDS.contains(&name.as_str()));
        if let Some((name, _)) = unknown {
            let kind = endpoint.excerpt(name);
            let what = format!("a part of an unknown kind: {kind}");
            self.parts.leave_out(&what);
        }
    }

    /// Adds an event's text to its author's segment, and returns that segment.
    fn apply_text(&mut self, author: String, text: String, event: &AdkEvent) -> usize {
        let unfinished = self.unfinished.remove(&author);
        self.key_bytes -= unfinished.map_or(0, |_| author.len());
        let segment = unfinished.unwrap_or(self.event_count);
        let (id, has_text) = (segment.to_string(), !text.is_empty());
        let is_partial = event.partial == Some(true);
        // Some models end their pieces with an event that does not repeat them.
        let finish_reason = event.finish_reason.as_ref().map_or("", Content::as_str);
        let ends_pieces = event.turn_complete == Some(true)
            || !finish_reason.is_empty()
            || event.stop_reason().is_some();
        if has_text && !is_partial {
            self.text.replace(&id, text, true);
        } else if has_text || unfinished.is_some() {
            let is_complete = ends_pieces && !is_partial;
            self.text.append(&id, &text, is_complete);
            if !is_complete {
                self.key_bytes += author.len();
                self.unfinished.insert(author, segment);
            }
        }
        if has_text {
            self.last_segment = segment;
            // An app that starts another text after a model error has recovered from that error.
            if let Some((error, _)) = self.failure.take_if(|(_, failed)| *failed < segment) {
                self.parts
                    .warn(format!("the agent {error}, and carried on"));
            }
        }
        segment
    }

    pub(super) fn size(&self) -> usize {
        let result = match &self.result {
            Some(RunResult::Tool(value) | RunResult::Workflow(value)) => value.as_str(),
            None => "",
        };
        let output = self.earlier_output.as_ref().map_or("", Content::as_str);
        let call_bytes = self.pending_calls.len() * PENDING_CALL_BYTES;
        // Only one of these becomes the output.
        let content = self.text.size().max(result.len()).max(output.len());
        content + self.files.size() + self.key_bytes + call_bytes
    }

    pub(super) fn take_reply(&mut self, endpoint: &AgentEndpoint) -> Result<Reply, CallError> {
        if let Some((failure, _)) = self.failure.take() {
            return Err(failure);
        }
        let mut parts = take(&mut self.parts);
        let has_answer = !self.text.is_empty() || !self.files.is_empty();
        for call in self.pending_calls.values() {
            call.report(has_answer, &mut parts)?;
        }
        if self.event_count == 0 || !self.unfinished.is_empty() {
            return Err(incomplete_reply());
        }
        if !self.text.is_empty() {
            parts.text = Some(self.text.text()?);
        }
        let last_text = self.text.segment(&self.last_segment.to_string());
        if let Some(output) = &self.earlier_output
            && !adds_nothing(output, last_text)
            && !parts.text.iter().any(|text| text.contains(output.as_str()))
        {
            let output = endpoint.excerpt(output.as_str());
            parts.leave_out(&format!("an output of the workflow: {output}"));
        }
        match self.result.take() {
            Some(RunResult::Tool(value) | RunResult::Workflow(value))
                if has_answer && adds_nothing(&value, last_text) => {}
            Some(RunResult::Tool(value)) if has_answer => {
                let value = endpoint.excerpt(value.as_str());
                parts.leave_out(&format!("the result of the last tool: {value}"));
            }
            Some(RunResult::Tool(value)) => {
                if self.tool_result_count > usize::from(!is_empty_result(&value)) {
                    parts.leave_out(EARLIER_RESULTS);
                }
                parts.add(value);
            }
            Some(RunResult::Workflow(value)) => parts.add(value),
            None => {}
        }
        parts.files = take(&mut self.files).into_files();
        parts.into_reply()
    }
}

/// Whether a result is empty, or only repeats the text.
fn adds_nothing(result: &Content, text: &str) -> bool {
    is_empty_result(result) || json::compact(result.as_str()) == json::compact(text)
}
