//! Follows a task through what an agent sends, in any version and binding, to its answer.

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::Value;

use super::wire::Thread;
use crate::agent::Content;
use crate::dispatch::CallError;
use crate::dispatch::protocol::passages::Passages;
use crate::json;

/// A JSON-RPC response, a task, a message or an update. The versions wrap these differently but
/// name their members alike, so one type reads them all.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Update {
    pub error: Option<Value>,
    #[serde(
        alias = "task",
        alias = "message",
        alias = "statusUpdate",
        alias = "artifactUpdate"
    )]
    result: Option<Box<Update>>,
    /// A task's id, or that of a JSON-RPC request, which may be a number.
    id: Option<Value>,
    task_id: Option<String>,
    context_id: Option<String>,
    status: Option<Status>,
    artifacts: Option<Vec<Parts>>,
    artifact: Option<Parts>,
    append: Option<bool>,
    last_chunk: Option<bool>,
    #[serde(alias = "content")]
    parts: Option<Vec<Part>>,
}

#[derive(Deserialize)]
struct Status {
    state: Option<String>,
    message: Option<Parts>,
}

/// An artifact, or the message of a status.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Parts {
    artifact_id: Option<String>,
    #[serde(alias = "content")]
    parts: Option<Vec<Part>>,
}

#[derive(Deserialize)]
struct Part {
    text: Option<String>,
    data: Option<Content>,
    url: Option<String>,
    file: Option<File>,
    metadata: Option<Marks>,
}

#[derive(Deserialize)]
struct File {
    #[serde(alias = "fileWithUri")]
    uri: Option<String>,
}

/// ADK sends its reasoning and its tool calls as ordinary parts, with these marks.
#[derive(Deserialize)]
struct Marks {
    adk_thought: Option<Value>,
    adk_type: Option<Value>,
}

/// What some parts hold.
#[derive(Default)]
struct Said {
    text: String,
    data: Vec<Content>,
}

impl Said {
    fn new(parts: Option<Vec<Part>>, data_is_wrapped: bool) -> Self {
        let mut said = Self::default();
        for part in parts.into_iter().flatten() {
            let is_aside =
                |marks: Marks| marks.adk_thought == Some(true.into()) || marks.adk_type.is_some();
            if part.metadata.is_some_and(is_aside) {
                continue;
            }
            said.text.extend(part.text);
            if let Some(link) = part.url.or(part.file.and_then(|file| file.uri)) {
                let before = if said.text.is_empty() { "" } else { "\n" };
                said.text.extend([before, &link, "\n"]);
            }
            said.data.extend(part.data.map(|data| {
                let wrapped = data.as_json().filter(|_| data_is_wrapped);
                let inner = wrapped.and_then(|json| json::lookup(json, ["data"]));
                inner.map(Content::from_json).unwrap_or(data)
            }));
        }
        said
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum State {
    #[default]
    Working,
    Asking,
    Completed,
    /// With the words for how it ended.
    Failed(&'static str),
}

impl State {
    fn named(name: &str) -> Self {
        let name = name.to_ascii_lowercase().replace('_', "-");
        match name.trim_start_matches("task-state-") {
            "completed" => Self::Completed,
            "input-required" | "auth-required" => Self::Asking,
            "failed" => Self::Failed("its task failed"),
            "rejected" => Self::Failed("rejected the task"),
            "canceled" | "cancelled" => Self::Failed("its task was cancelled"),
            _ => Self::Working,
        }
    }
}

#[derive(Default)]
pub(super) struct Task {
    pub ids: Thread,
    pub state: State,
    pub artifacts: Passages,
    /// 0.3 over HTTP+JSON puts a part's data inside a second `data`.
    data_is_wrapped: bool,
    data: IndexMap<String, Vec<Content>>,
    message: Said,
}

/// What an update was.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    WholeTask,
    Artifact,
    Other,
}

impl Task {
    pub(super) fn new(data_is_wrapped: bool) -> Self {
        Self {
            data_is_wrapped,
            ..Self::default()
        }
    }

    /// Returns `None` for a document that is nothing of A2A's.
    pub(super) fn take(&mut self, mut update: Update) -> Option<Kind> {
        while let Some(inner) = update.result.take() {
            update = *inner;
        }
        let filled = |id: &String| !id.is_empty();
        let own_id = update.id.as_ref().and_then(Value::as_str).map(String::from);
        let own_id = own_id.filter(|_| update.status.is_some());
        let kind = match (&own_id, &update.artifact) {
            (Some(_), _) => Kind::WholeTask,
            (None, Some(_)) => Kind::Artifact,
            (None, None) => Kind::Other,
        };
        let task_id = own_id.or(update.task_id).filter(filled);
        self.ids.task_id = task_id.or(self.ids.task_id.take());
        self.ids.context_id = update
            .context_id
            .filter(filled)
            .or(self.ids.context_id.take());

        if let Some(status) = update.status {
            let state = State::named(&status.state.unwrap_or_default());
            // Some agents give their answer while working, and then complete without a word.
            if status.message.is_some() || (self.state, state) != (State::Working, State::Completed)
            {
                let parts = status.message.and_then(|message| message.parts);
                self.message = Said::new(parts, self.data_is_wrapped);
            }
            self.state = state;
            for (place, artifact) in update.artifacts.into_iter().flatten().enumerate() {
                self.take_artifact(artifact, place, false, false);
            }
        } else if let Some(artifact) = update.artifact {
            let (append, last) = (update.append == Some(true), update.last_chunk == Some(true));
            self.take_artifact(artifact, 0, append, last);
        } else {
            self.message = Said::new(Some(update.parts?), self.data_is_wrapped);
            self.state = State::Completed;
        }
        Some(kind)
    }

    fn take_artifact(&mut self, artifact: Parts, place: usize, append: bool, last: bool) {
        let id = artifact.artifact_id.unwrap_or_else(|| place.to_string());
        let said = Said::new(artifact.parts, self.data_is_wrapped);
        if append {
            self.artifacts.append(&id, &said.text, last);
            self.data.entry(id).or_default().extend(said.data);
        } else {
            self.artifacts.replace(&id, said.text, last);
            self.data.insert(id, said.data);
        }
    }

    /// The message of the latest status.
    pub(super) fn reason(&self) -> &str {
        &self.message.text
    }

    /// A question follows what the task has made so far. Otherwise the artifacts are the answer,
    /// and the message is only if there are none.
    pub(super) fn output(&self) -> Result<Content, CallError> {
        let (message, asks) = (&self.message, self.state == State::Asking);
        let text = self.artifacts.text(if asks { &message.text } else { "" })?;
        let mut data: Vec<&Content> = self.data.values().flatten().collect();
        if asks || (text.is_empty() && data.is_empty()) {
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

    fn follow(updates: &[Value]) -> Task {
        let mut task = Task::default();
        for update in updates {
            task.take(serde_json::from_str(&update.to_string()).unwrap())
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
        follow(updates).output().unwrap().to_value()
    }

    #[test]
    fn an_answer_sent_as_a_status_and_as_an_artifact_counts_once() {
        let (parts, done) = (
            json!([{"text": "hi"}]),
            json!({"status": {"state": "completed"}}),
        );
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
    fn data_wins_over_text_and_keeps_every_digit() {
        let mut task = Task::default();
        let message = r#"{"parts":[{"text":"see"},{"data":{"n":12345678901234567890123}}]}"#;
        task.take(serde_json::from_str(message).unwrap());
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
            assert_eq!(follow(&updates).state, State::Asking);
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
