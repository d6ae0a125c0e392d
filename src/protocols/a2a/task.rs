//! Tracks a task through the updates that an agent sends, and builds the reply from it.

use hyper::StatusCode;
use serde_json::json;
use serde_json::value::RawValue;

use super::answer;
use super::artifacts::Artifacts;
use super::messages::{Message, Messages};
use super::parts::PartReader;
use super::update::{PartList, TaskState, TaskUpdate, UpdateKind};
use super::wire::TaskIds;
use crate::agent::Content;
use crate::dispatch::{CallError, Reply};
use crate::protocols::adk::{EARLIER_RESULTS, MAX_TOKENS};

/// How many digests of delivered artifacts and messages are stored with a conversation.
const MAX_DELIVERED: usize = 32;

pub(super) struct A2aTask<'a> {
    pub ids: TaskIds,
    pub state: TaskState,
    pub artifacts: Artifacts,
    pub messages: Messages,
    pub user_message_id: String,
    /// Whether the agent has sent a task, as opposed to only messages.
    pub exists: bool,
    /// Whether the history of the ended task has been read.
    has_history: bool,
    /// The code with which ADK reported that its model failed.
    error_code: Option<String>,
    has_looped: bool,
    reader: PartReader<'a>,
}

impl<'a> A2aTask<'a> {
    /// `ids` are those that the user's message is sent with.
    pub(super) fn new(ids: TaskIds, reader: PartReader<'a>) -> Self {
        Self {
            ids,
            state: TaskState::Working,
            artifacts: Artifacts::default(),
            messages: Messages::default(),
            user_message_id: uuid::Uuid::now_v7().to_string(),
            exists: false,
            has_history: false,
            error_code: None,
            has_looped: false,
            reader,
        }
    }

    pub(super) fn apply(&mut self, mut update: TaskUpdate, kind: UpdateKind) {
        if let Some(id) = update.context_id.take().filter(|id| !id.is_empty()) {
            self.ids.context_id = Some(id);
        }
        self.exists |= kind != UpdateKind::Message;
        if let Some(state) = update.state() {
            self.apply_status(state, &update, kind);
            let artifacts = update.artifacts.unwrap_or_default();
            self.artifacts
                .apply_snapshot(&artifacts, &self.ids.delivered, &mut self.reader);
            let is_unread = state == TaskState::Completed && !self.has_history;
            let wants_history = is_unread || self.may_be_incomplete();
            if let Some(history) = update.history.filter(|_| wants_history) {
                self.apply_history(history);
            }
        } else if let Some(artifact) = &update.artifact {
            self.artifacts
                .apply_chunk(artifact, &update, &mut self.reader);
        } else {
            let list = PartList {
                parts: update.parts,
                metadata: update.metadata,
                ..PartList::default()
            };
            if let Some(message) = Message::read(&list, false, &[], &mut self.reader) {
                self.messages.add_closing(message);
            }
        }
    }

    fn apply_status(&mut self, state: TaskState, update: &TaskUpdate, kind: UpdateKind) {
        let list = update.status.as_ref().and_then(|it| it.message.as_ref());
        let marks = update.metadata;
        self.state = state;
        self.has_looped = marks.has_looped();
        if marks.is_partial_answer() {
            self.warn("the agent is a router, and not all of its own agents answered".into());
        }
        let has_failed = matches!(state, TaskState::Failed(_));
        let own_marks = list.map(|list| list.metadata).unwrap_or_default();
        let error_code = own_marks.error_code().or(marks.error_code());
        if has_failed && error_code == Some(MAX_TOKENS) {
            // ADK fails a task whose model reached its token limit, after sending the text so far.
            self.state = TaskState::Completed;
            self.reader.reply.truncated = true;
            return;
        }
        if has_failed {
            self.error_code = error_code.map(|code| self.reader.endpoint.excerpt(code));
            self.messages.reopen();
        } else if let Some(code) = own_marks.error_code() {
            // ADK announces an error in a working status, and repeats it if the task fails.
            if code != MAX_TOKENS {
                let code = self.reader.endpoint.excerpt(code);
                let warning = format!("the agent reported the error {code}, and carried on");
                self.warn(warning);
            }
            return;
        }
        // The status of a task that has just been submitted may hold the user's own message.
        let list = list.filter(|list| state != TaskState::Working || !list.is_from_user());
        // A status may keep the question of the last turn, unless the agent asks it again.
        let delivered = match state {
            TaskState::InputRequired => &[][..],
            _ => &self.ids.delivered,
        };
        let read = |list| Message::read(list, marks.is_partial(), delivered, &mut self.reader);
        match list.and_then(read) {
            Some(message) if state == TaskState::Working => {
                let max_bytes = self.reader.endpoint.client.max_reply_bytes;
                self.messages
                    .add_earlier(message, kind == UpdateKind::Snapshot, max_bytes);
            }
            Some(message) => self.messages.close_with(message),
            None => {}
        }
    }

    fn apply_history(&mut self, history: &RawValue) {
        let Ok(history) = serde_json::from_str::<Vec<PartList>>(history.get()) else {
            let what = "a history that is not a list of messages";
            return self.reader.reply.leave_out(what);
        };
        self.has_history = !history.is_empty();
        let id = Some(Content::from(self.user_message_id.as_str()));
        let is_ours = |message: &PartList| message.is_from_user() && message.message_id == id;
        let start = history.iter().rposition(is_ours);
        let start = start.or_else(|| history.iter().rposition(PartList::is_from_user));
        let turn = &history[start.unwrap_or(0)..];
        self.messages
            .apply_history(turn, &self.ids.delivered, &mut self.reader);
    }

    /// Forgets the status of a snapshot that was taken before the agent read the user's answer.
    pub(super) fn resume(&mut self) {
        self.state = TaskState::Working;
        self.messages = Messages::default();
        self.has_history = false;
        self.reader.reset();
    }

    /// Whether the task has ended, and its stored form may hold more of the answer.
    pub(super) fn may_be_incomplete(&self) -> bool {
        let lacks_answer = match self.state {
            TaskState::Completed => self.artifacts.is_empty(),
            TaskState::InputRequired => self.messages.closing.is_empty(),
            TaskState::Working | TaskState::Failed(_) => false,
        };
        lacks_answer && self.exists && !self.has_history
    }

    pub(super) fn is_empty(&self) -> bool {
        self.artifacts.is_empty() && self.artifacts.drafts.is_empty() && self.messages.is_empty()
    }

    pub(super) fn warn(&mut self, warning: String) {
        self.reader.reply.warn(warning);
    }

    pub(super) fn size(&self) -> usize {
        let tool_result = self.reader.tool_result.as_ref().map_or("", Content::as_str);
        self.artifacts.size().max(self.messages.size()) + tool_result.len()
    }

    /// An agent that has begun its answer may have acted, so the request must not go to another. Its
    /// status messages are not an answer.
    pub(super) fn decline(&self) -> CallError {
        if self.artifacts.is_empty() && self.artifacts.drafts.is_empty() {
            return CallError::declined();
        }
        CallError::new("declined the request after part of an answer")
    }

    pub(super) fn into_reply(mut self) -> Result<Reply, CallError> {
        if self.state == TaskState::REJECTED {
            return Err(self.decline());
        }
        if let TaskState::Failed(summary) = self.state {
            let code = self.error_code.map(|code| format!(" with {code}"));
            let summary = format!("{summary}{}", code.unwrap_or_default());
            self.messages.closing.keep_draft();
            let reason = &self.messages.closing.text;
            return Err(CallError {
                status: self
                    .has_looped
                    .then_some(StatusCode::LOOP_DETECTED.as_u16()),
                ..self.reader.endpoint.agent_error(&summary, reason)
            });
        }
        let needs_input = self.state == TaskState::InputRequired;
        let has_answer = !self.is_empty();
        if let Some(call) = self.reader.pending_call.take()
            && (needs_input || call.pauses_run || self.reader.tool_result.is_none())
        {
            call.report(has_answer, &mut self.reader.reply)?;
        }
        if !has_answer {
            match self.reader.tool_result.take() {
                Some(result) => {
                    if self.reader.has_earlier_tool_results {
                        self.reader.reply.leave_out(EARLIER_RESULTS);
                    }
                    self.reader.reply.add(result);
                }
                None if !needs_input => self.artifacts.deliver_again(),
                None => {}
            }
        }
        let mut ids = self.ids;
        if needs_input {
            ids.delivered.extend(self.artifacts.digests());
            ids.delivered.extend(self.messages.latest.take());
            let excess = ids.delivered.len().saturating_sub(MAX_DELIVERED);
            ids.delivered.drain(..excess);
        } else {
            (ids.task_id, ids.delivered) = (None, Vec::new());
        }
        let mut reader = self.reader;
        reader.reply.input_required = needs_input;
        let artifacts = self.artifacts.take_contents(&mut reader);
        answer::combine(artifacts, self.messages, &mut reader)?;
        let reply = reader.reply.into_reply()?;
        self.artifacts.text.check_streamed(reply.whole_text())?;
        Ok(reply.with_state(json!(ids)))
    }
}
