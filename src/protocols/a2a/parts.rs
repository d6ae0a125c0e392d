//! Sorts the parts of an artifact or a message into text, data and files, and sets aside those that
//! are not part of the answer.

use base64::prelude::{BASE64_STANDARD as STANDARD, Engine};
use serde::Deserialize;
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};

use super::update::{Marks, PartList};
use crate::agent::Content;
use crate::dispatch::{FileSource, Part, ReplyFile, ReplyParts};
use crate::json;
use crate::protocols::adk::{AdkToolCall, AdkToolResult, PendingCall, is_empty_result};
use crate::protocols::endpoint::AgentEndpoint;
use crate::protocols::file_set::{FileSet, SentFile};

/// The memory overhead of each data part.
const DATA_PART_BYTES: usize = 64;

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct A2aPart<'a> {
    kind: Option<String>,
    text: Option<String>,
    #[serde(borrow)]
    data: Option<&'a RawValue>,
    /// Version 0.3 nests a file's fields, which version 1.0 has in the part itself.
    file: Option<SentFile>,
    url: Option<String>,
    raw: Option<String>,
    filename: Option<String>,
    media_type: Option<String>,
    metadata: Marks<'a>,
}

impl A2aPart<'_> {
    fn take_file(&mut self) -> Option<ReplyFile> {
        let file = self.file.take().unwrap_or_else(|| SentFile {
            uri: self.url.take(),
            bytes: self.raw.take(),
            name: self.filename.take(),
            mime_type: self.media_type.take(),
        });
        file.into_file()
    }
}

/// Reads one part of a client's message, unless it is neither text, data nor a file.
pub(crate) fn read_part(json: &RawValue) -> Option<Part> {
    let mut part: A2aPart = serde_json::from_str(json.get()).ok()?;
    let data = part.data.map(|data| Part::Data(Content::from_json(data)));
    let is_valid = |file: &ReplyFile| match &file.source {
        FileSource::Data(data) => STANDARD.decode(&**data).is_ok(),
        FileSource::Url(_) => true,
    };
    let other = data.or_else(|| part.take_file().filter(is_valid).map(Part::File));
    other.or(part.text.map(|text| Part::Text(text.into())))
}

/// What an artifact or a message contributes to the answer.
#[derive(Default)]
pub(super) struct Contents {
    /// The text parts, and the link of each linked file on a line of its own.
    pub text: String,
    /// Whether the text holds more than links.
    pub has_words: bool,
    /// Pieces that are marked as partial, and that no whole text has followed.
    pub draft: String,
    pub data: Vec<Content>,
    data_bytes: usize,
    pub files: FileSet,
}

impl Contents {
    pub(super) fn is_empty(&self) -> bool {
        self.text.is_empty() && self.draft.is_empty() && !self.has_attachments()
    }

    pub(super) fn has_attachments(&self) -> bool {
        !self.data.is_empty() || !self.files.is_empty()
    }

    pub(super) fn extend(&mut self, other: Self) {
        if other.has_words {
            self.draft.clear();
        }
        self.text.push_str(&other.text);
        self.has_words |= other.has_words;
        self.draft.push_str(&other.draft);
        self.data.extend(other.data);
        self.data_bytes += other.data_bytes;
        self.files.extend(other.files);
    }

    /// Makes the draft a part of the text, once no whole text can follow.
    pub(super) fn keep_draft(&mut self) {
        self.text.push_str(&std::mem::take(&mut self.draft));
    }

    pub(super) fn size(&self) -> usize {
        self.text.len() + self.draft.len() + self.data_bytes + self.files.size()
    }

    /// Returns a short digest that identifies an artifact or a message with this data and these
    /// files. It is stored, so the way it is computed must not change.
    pub(super) fn digest(&self, id: &str, text: &str) -> String {
        let mut digest = Sha256::new();
        let data = self.data.iter().map(Content::as_str);
        for field in [id, text].into_iter().chain(data) {
            digest.update(field);
            digest.update("\0");
        }
        self.files.digests().for_each(|file| digest.update(file));
        hex::encode(&digest.finalize()[..8])
    }

    fn add_text(&mut self, text: &str, is_partial: bool) {
        if is_partial {
            self.draft.push_str(text);
        } else if !text.is_empty() {
            self.draft.clear();
            self.text.push_str(text);
            self.has_words = true;
        }
    }
}

/// Reads all the parts of one task, and remembers what it has set aside.
pub(super) struct PartReader<'a> {
    pub endpoint: &'a AgentEndpoint,
    /// Version 0.3 over HTTP+JSON nests a part's data inside a second `data` field.
    data_is_wrapped: bool,
    /// Holds the warnings, and whether there was reasoning or an empty text.
    pub reply: ReplyParts,
    /// The result of ADK's last tool call, which is the output if there is nothing else.
    pub tool_result: Option<Content>,
    pub has_earlier_tool_results: bool,
    pub pending_call: Option<PendingCall>,
}

impl<'a> PartReader<'a> {
    pub(super) fn new(endpoint: &'a AgentEndpoint, data_is_wrapped: bool) -> Self {
        Self {
            endpoint,
            data_is_wrapped,
            reply: ReplyParts::default(),
            tool_result: None,
            has_earlier_tool_results: false,
            pending_call: None,
        }
    }

    /// Forgets everything that has been set aside.
    pub(super) fn reset(&mut self) {
        *self = Self::new(self.endpoint, self.data_is_wrapped);
    }

    /// `is_partial` is true if the event that carried the list is marked as partial, and
    /// `follows_text` is true if the parts are appended to earlier text.
    pub(super) fn read(
        &mut self,
        list: &PartList,
        is_partial: bool,
        follows_text: bool,
    ) -> Contents {
        let is_partial = is_partial || list.metadata.is_partial();
        let is_reasoning = list.metadata.is_reasoning();
        let mut contents = Contents::default();
        for raw in list.parts.iter().flatten() {
            let mut part: A2aPart = serde_json::from_str(raw.get()).unwrap_or_default();
            let is_partial = is_partial || part.metadata.is_partial();
            let data = part.data.map(|data| self.unwrap_data(data));
            if let Some(step) = part.metadata.step() {
                self.read_step(step, part.metadata, data.map_or("", RawValue::get));
            } else if is_reasoning || part.metadata.is_reasoning() {
                self.reply.has_reasoning = true;
            } else {
                let file = part.take_file();
                if part.text.is_none() && data.is_none() && file.is_none() {
                    self.leave_out_unknown(part.kind, raw);
                }
                if let Some(text) = part.text {
                    if text.is_empty() {
                        self.reply.text.get_or_insert_default();
                    }
                    contents.add_text(&text, is_partial);
                }
                // ADK for Go erases its pieces by replacing them with an empty object.
                let data = data.map(Content::from_json);
                if let Some(data) = data.filter(|data| !(is_partial && data.is_empty_object())) {
                    contents.data_bytes += DATA_PART_BYTES + data.as_str().len();
                    contents.data.push(data);
                }
                if let Some(file) = file {
                    // Callers that read only the output rely on finding the link in it.
                    if matches!(file.source, FileSource::Url(_)) && !is_partial {
                        let is_first = contents.text.is_empty() && !follows_text;
                        let separator = if is_first { "" } else { "\n" };
                        contents.text += &format!("{separator}{}\n", file.source.to_text());
                    }
                    contents.files.insert(file);
                }
            }
        }
        contents
    }

    /// Names something that is not passed on, with the start of its content.
    pub(super) fn leave_out(&mut self, what: &str, content: &str) {
        let content = self.endpoint.excerpt(content);
        self.reply.leave_out(&format!("{what}: {content}"));
    }

    fn unwrap_data<'d>(&self, data: &'d RawValue) -> &'d RawValue {
        let wrapped = Some(data).filter(|_| self.data_is_wrapped);
        let inner = wrapped.and_then(|data| json::lookup(data, ["data"]));
        inner.unwrap_or(data)
    }

    fn read_step(&mut self, step: &str, marks: Marks, data: &str) {
        if step == "function_call"
            && let Ok(call) = serde_json::from_str::<AdkToolCall>(data)
        {
            let call = PendingCall::new(&call, self.endpoint);
            let is_paused = self.pending_call.as_ref().is_some_and(|it| it.pauses_run);
            if call.pauses_run || (marks.is_long_running() && !is_paused) {
                self.pending_call = Some(call);
            }
        } else if matches!(step, "function_response" | "code_execution_result")
            && let Ok(result) = serde_json::from_str::<AdkToolResult>(data)
        {
            // A snapshot may show the same result again.
            let earlier = self.tool_result.take();
            self.has_earlier_tool_results |=
                earlier != result.response && earlier.is_some_and(|it| !is_empty_result(&it));
            self.tool_result = result.response;
        }
    }

    fn leave_out_unknown(&mut self, kind: Option<String>, part: &RawValue) {
        match kind.as_deref() {
            // Go omits an empty text.
            Some("text") => {}
            None if json::compact(part.get()) == "{}" => {}
            Some("file" | "data") | None => {
                self.leave_out("a part that cannot be read", part.get())
            }
            Some(kind) => self.leave_out("a part of an unknown kind", kind),
        }
    }
}
