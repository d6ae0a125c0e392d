//! One JSON value in a reply, and what it means besides any text that it carries. No standard covers
//! this, so the rules are the common conventions and those of Dify and n8n.

use serde_json::value::RawValue;

use crate::dispatch::{CallError, FileSource, ReplyFile};
use crate::json;
use crate::protocols::endpoint::AgentEndpoint;

/// Where agents put the reason for a failure, with the most specific place first.
const REASON_POINTERS: [&str; 5] = [
    "/error/message",
    "/data/error",
    "/message",
    "/error",
    "/content",
];

#[derive(Clone, Copy)]
pub(super) struct Record<'a>(pub &'a RawValue);

impl<'a> Record<'a> {
    /// Returns `None` if the text is not JSON.
    pub(super) fn parse(text: &'a str) -> Option<Self> {
        serde_json::from_str(text).ok().map(Self)
    }

    /// Returns the value at a JSON Pointer, unless it is null.
    pub(super) fn get(self, pointer: &str) -> Option<&'a RawValue> {
        json::pointer(self.0, pointer).filter(|value| value.get() != "null")
    }

    fn text(self, pointer: &str) -> Option<String> {
        serde_json::from_str(self.get(pointer)?.get()).ok()
    }

    fn has(self, pointer: &str, text: &str) -> bool {
        self.text(pointer).is_some_and(|found| found == text)
    }

    pub(super) fn reports_error(self) -> bool {
        let is_set =
            |error: &RawValue| !matches!(error.get(), "false" | "0" | "\"\"" | "{}" | "[]");
        self.get("/error").is_some_and(is_set)
            || self.has("/type", "error")
            || match self.text("/event").as_deref() {
                Some("error") => true,
                Some("workflow_finished") => self.has("/data/status", "failed"),
                _ => false,
            }
    }

    /// If an n8n workflow fails before it has streamed anything, this record is the whole reply. It
    /// has its reason in the field that otherwise holds the answer.
    pub(super) fn is_n8n_error(self) -> bool {
        self.has("/type", "error") && self.get("/metadata/nodeId").is_some()
    }

    pub(super) fn to_error(self, endpoint: &AgentEndpoint) -> CallError {
        let reason = REASON_POINTERS.into_iter().find_map(|at| self.text(at));
        endpoint.reported_error(None, reason.as_deref().unwrap_or(self.0.get()))
    }

    /// Whether this record's text takes the place of all earlier text, as it does when Dify's
    /// moderation withdraws an answer.
    pub(super) fn replaces_text(self) -> bool {
        self.has("/event", "message_replace")
    }

    /// Returns the file that a Dify tool has produced.
    pub(super) fn file(self) -> Option<ReplyFile> {
        if !self.has("/event", "message_file") || self.has("/belongs_to", "user") {
            return None;
        }
        let source = FileSource::Url(self.text("/url")?);
        Some(ReplyFile::new(source, None, None))
    }
}

/// Whether a text starts like NDJSON. Some servers, such as n8n, label that as `application/json`.
pub(super) fn starts_with_records(text: &str) -> bool {
    let (first, rest) = text.trim_start().split_once('\n').unwrap_or_default();
    first.starts_with('{') && rest.trim_start().starts_with('{') && Record::parse(first).is_some()
}
