//! Tracks the state and output of a task from the updates that an agent sends, in any version and
//! binding.

use indexmap::IndexMap;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::wire::TaskIds;
use crate::agent::Content;
use crate::dispatch::protocol::answer_limit::AnswerSize;
use crate::dispatch::protocol::text_accumulator::TextAccumulator;
use crate::dispatch::{CallError, Deltas};
use crate::json;

/// The fields of an update that may be large, and that are skipped or kept as text.
pub(super) const UNPARSED_FIELDS: [&str; 3] = ["data", "history", "metadata"];
/// What a data part takes besides its text.
const DATA_PART_BYTES: usize = 64;

/// A JSON-RPC response, a task, a message or an update. The protocol versions wrap these
/// differently but use the same field names, so one type can parse them all.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct TaskUpdate {
    pub error: Option<Content>,
    #[serde(
        alias = "task",
        alias = "message",
        alias = "statusUpdate",
        alias = "artifactUpdate"
    )]
    result: Option<Box<TaskUpdate>>,
    /// A task's id, or that of a JSON-RPC request, which may be a number.
    id: Option<Content>,
    task_id: Option<String>,
    context_id: Option<String>,
    status: Option<TaskStatus>,
    artifacts: Option<Vec<PartList>>,
    artifact: Option<PartList>,
    append: Option<bool>,
    last_chunk: Option<bool>,
    #[serde(alias = "content")]
    parts: Option<Vec<A2aPart>>,
}

#[derive(Deserialize)]
struct TaskStatus {
    state: Option<String>,
    message: Option<PartList>,
}

/// An artifact, or the message of a status.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PartList {
    artifact_id: Option<String>,
    #[serde(alias = "content")]
    parts: Option<Vec<A2aPart>>,
}

#[derive(Deserialize)]
struct A2aPart {
    text: Option<String>,
    data: Option<Content>,
    url: Option<String>,
    file: Option<FileLink>,
    metadata: Option<PartMetadata>,
}

#[derive(Deserialize)]
struct FileLink {
    #[serde(alias = "fileWithUri")]
    uri: Option<String>,
}

/// ADK sends its reasoning and its tool calls as ordinary parts, marked with this metadata.
#[derive(Deserialize)]
struct PartMetadata {
    adk_thought: Option<Content>,
    adk_type: Option<IgnoredAny>,
}

/// The combined text and data of a list of parts.
#[derive(Default)]
struct PartContents {
    text: String,
    data: Vec<Content>,
}

impl PartContents {
    fn new(parts: Option<Vec<A2aPart>>, data_is_wrapped: bool) -> Self {
        let mut contents = Self::default();
        for part in parts.into_iter().flatten() {
            let is_internal = |metadata: PartMetadata| {
                metadata.adk_thought == Some(Value::Bool(true).into())
                    || metadata.adk_type.is_some()
            };
            if part.metadata.is_some_and(is_internal) {
                continue;
            }
            contents.text.extend(part.text);
            if let Some(link) = part.url.or(part.file.and_then(|file| file.uri)) {
                let separator = if contents.text.is_empty() { "" } else { "\n" };
                contents.text.extend([separator, &link, "\n"]);
            }
            contents.data.extend(part.data.map(|data| {
                let wrapped = data.as_json().filter(|_| data_is_wrapped);
                let inner = wrapped.and_then(|json| json::lookup(json, ["data"]));
                inner.map(Content::from_json).unwrap_or(data)
            }));
        }
        contents
    }
}

fn data_size(data: &[Content]) -> AnswerSize {
    AnswerSize {
        content: data.iter().map(|part| part.as_str().len()).sum(),
        overhead: data.len() * DATA_PART_BYTES,
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum TaskState {
    #[default]
    Working,
    InputRequired,
    Completed,
    /// Holds the error message that describes how the task ended.
    Failed(&'static str),
}

impl TaskState {
    fn from_name(name: &str) -> Self {
        let name = name.to_ascii_lowercase().replace('_', "-");
        match name.trim_start_matches("task-state-") {
            "completed" => Self::Completed,
            "input-required" | "auth-required" => Self::InputRequired,
            "failed" => Self::Failed("its task failed"),
            "rejected" => Self::Failed("rejected the task"),
            "canceled" | "cancelled" => Self::Failed("its task was cancelled"),
            _ => Self::Working,
        }
    }
}

#[derive(Default)]
pub(super) struct A2aTask {
    pub ids: TaskIds,
    pub state: TaskState,
    pub artifacts: TextAccumulator,
    /// Version 0.3 over HTTP+JSON nests a part's data inside a second `data` field.
    data_is_wrapped: bool,
    data: IndexMap<String, Vec<Content>>,
    data_size: AnswerSize,
    message: PartContents,
}

/// What an update contained.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum UpdateKind {
    Snapshot,
    Artifact,
    Other,
}

impl A2aTask {
    pub(super) fn new(data_is_wrapped: bool) -> Self {
        Self {
            data_is_wrapped,
            ..Self::default()
        }
    }

    /// Applies an update to the task. Returns `None` if the document is not an A2A update.
    pub(super) fn apply(&mut self, mut update: TaskUpdate) -> Option<UpdateKind> {
        while let Some(inner) = update.result.take() {
            update = *inner;
        }
        let non_empty = |id: &String| !id.is_empty();
        let own_id = update
            .id
            .as_ref()
            .and_then(Content::as_text)
            .map(String::from);
        let own_id = own_id.filter(|_| update.status.is_some());
        let kind = match (&own_id, &update.artifact) {
            (Some(_), _) => UpdateKind::Snapshot,
            (None, Some(_)) => UpdateKind::Artifact,
            (None, None) => UpdateKind::Other,
        };
        let task_id = own_id.or(update.task_id).filter(non_empty);
        self.ids.task_id = task_id.or(self.ids.task_id.take());
        self.ids.context_id = update
            .context_id
            .filter(non_empty)
            .or(self.ids.context_id.take());

        if let Some(status) = update.status {
            let state = TaskState::from_name(&status.state.unwrap_or_default());
            // Some agents send their answer in a working status and then complete without a
            // message, so the earlier message is kept in that case.
            if status.message.is_some()
                || (self.state, state) != (TaskState::Working, TaskState::Completed)
            {
                let parts = status.message.and_then(|message| message.parts);
                self.message = PartContents::new(parts, self.data_is_wrapped);
            }
            self.state = state;
            for (index, artifact) in update.artifacts.into_iter().flatten().enumerate() {
                self.apply_artifact(artifact, index, false, false);
            }
        } else if let Some(artifact) = update.artifact {
            let append = update.append == Some(true);
            let last = update.last_chunk == Some(true);
            self.apply_artifact(artifact, 0, append, last);
        } else {
            self.message = PartContents::new(Some(update.parts?), self.data_is_wrapped);
            self.state = TaskState::Completed;
        }
        Some(kind)
    }

    fn apply_artifact(&mut self, artifact: PartList, index: usize, append: bool, last: bool) {
        let id = artifact.artifact_id.unwrap_or_else(|| index.to_string());
        let contents = PartContents::new(artifact.parts, self.data_is_wrapped);
        self.data_size = self.data_size + data_size(&contents.data);
        if append {
            self.artifacts.append(&id, &contents.text, last);
            self.data.entry(id).or_default().extend(contents.data);
        } else {
            self.artifacts.replace(&id, contents.text, last);
            let replaced = data_size(&self.data.insert(id, contents.data).unwrap_or_default());
            self.data_size.content -= replaced.content;
            self.data_size.overhead -= replaced.overhead;
        }
    }

    /// A status message arrives in one piece, so the size limit has been applied to it already.
    pub(super) fn size(&self, deltas: &Deltas) -> AnswerSize {
        let ids = self.ids.task_id.iter().chain(&self.ids.context_id);
        let text_bytes: usize = ids.chain([&self.message.text]).map(String::len).sum();
        let data = data_size(&self.message.data);
        let status = AnswerSize::overhead(text_bytes + data.content + data.overhead);
        self.artifacts.size(deltas) + self.data_size + status
    }

    /// Returns the message of the latest status.
    pub(super) fn reason(&self) -> &str {
        &self.message.text
    }

    /// Returns the task's output. If the task needs input, its question is appended to the
    /// artifacts so far. Otherwise the artifacts are the answer, and the status message is used
    /// only if there are none.
    pub(super) fn output(&self) -> Result<Content, CallError> {
        let message = &self.message;
        let needs_input = self.state == TaskState::InputRequired;
        let text = self
            .artifacts
            .text(if needs_input { &message.text } else { "" })?;
        let mut data: Vec<&Content> = self.data.values().flatten().collect();
        if needs_input || (text.is_empty() && data.is_empty()) {
            data = message.data.iter().collect();
        }
        Ok(match data[..] {
            [] if text.is_empty() => message.text.as_str().into(),
            [] => text.into(),
            [one] => one.clone(),
            _ => Content::from_json(&json::raw(&data)),
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn task_after(updates: &[Value]) -> A2aTask {
        let mut task = A2aTask::default();
        for update in updates {
            task.apply(serde_json::from_str(&update.to_string()).unwrap())
                .unwrap();
        }
        task
    }

    fn status(state: &str, parts: Value) -> Value {
        json!({"statusUpdate": {"status": {"state": state, "message": {"parts": parts}}}})
    }

    fn artifact(parts: Value) -> Value {
        json!({"artifactUpdate": {"artifact": {"artifactId": "a", "parts": parts}, "append": true}})
    }

    fn output(updates: &[Value]) -> Value {
        task_after(updates).output().unwrap().to_value()
    }

    #[test]
    fn an_answer_sent_as_a_status_and_as_an_artifact_counts_once() {
        let parts = json!([{"text": "hi"}]);
        let done = json!({"status": {"state": "completed"}});
        let working = status("working", parts.clone());
        assert_eq!(
            output(&[working.clone(), artifact(parts), done.clone()]),
            "hi"
        );
        assert_eq!(output(&[working, done]), "hi");
    }

    #[test]
    fn adks_reasoning_and_tool_calls_are_left_out() {
        let parts = json!([
            {"text": "hmm", "metadata": {"adk_thought": true}},
            {"data": {"name": "f"}, "metadata": {"adk_type": "function_call"}},
            {"text": "hi", "metadata": {"adk_thought": false}},
        ]);
        assert_eq!(output(&[artifact(parts)]), "hi");
    }

    #[test]
    fn data_takes_precedence_over_text_and_keeps_every_digit() {
        let mut task = A2aTask::default();
        let message = r#"{"parts":[{"text":"see"},{"data":{"n":12345678901234567890123}}]}"#;
        task.apply(serde_json::from_str(message).unwrap());
        assert_eq!(
            task.output().unwrap().as_str(),
            r#"{"n":12345678901234567890123}"#
        );
        assert_eq!(
            output(&[artifact(json!([{"data": 1}, {"data": 2}]))]),
            json!([1, 2])
        );
    }

    #[test]
    fn a_file_is_given_by_its_link() {
        let parts = json!([{"text": "see"}, {"url": "http://a/1"}, {"raw": "AA=="}]);
        assert_eq!(output(&[artifact(parts)]), "see\nhttp://a/1\n");
    }

    #[test]
    fn a_question_follows_the_work_so_far() {
        for state in [
            "TASK_STATE_INPUT_REQUIRED",
            "input-required",
            "auth-required",
        ] {
            let updates = [
                artifact(json!([{"text": "Draft"}])),
                status(state, json!([{"text": "OK?"}])),
            ];
            assert_eq!(task_after(&updates).state, TaskState::InputRequired);
            assert_eq!(output(&updates), "Draft\n\nOK?");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn chunks_add_up_to_the_text_of_the_whole_task(
            chunks in prop::collection::vec("[a \n\"é]{0,4}", 0..6),
        ) {
            let parts: Vec<Value> = chunks.iter().map(|text| json!({"text": text})).collect();
            let streamed: Vec<Value> = parts.iter().map(|part| artifact(json!([part]))).collect();
            let whole = json!({"id": 1, "result": {"kind": "task", "id": "t",
                "status": {"state": "completed"}, "artifacts": [{"parts": parts}]}});
            prop_assert_eq!(output(&streamed), chunks.concat());
            prop_assert_eq!(output(&[whole]), chunks.concat());
        }
    }
}
