//! The documents that an agent sends, in any version and binding.

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::agent::Content;
use crate::json;

/// A JSON-RPC response, a task, a message or an update. The protocol versions wrap these
/// differently but use the same field names, so one type can parse them all.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct TaskUpdate<'a> {
    pub error: Option<Content>,
    #[serde(
        borrow,
        alias = "task",
        alias = "message",
        alias = "statusUpdate",
        alias = "artifactUpdate"
    )]
    result: Option<Box<TaskUpdate<'a>>>,
    /// A task's id, or that of a JSON-RPC request, which may be a number.
    id: Option<Content>,
    task_id: Option<String>,
    pub context_id: Option<String>,
    pub status: Option<TaskStatus<'a>>,
    pub artifacts: Option<Vec<PartList<'a>>>,
    /// Kept as text, because it is not needed until the task has completed or asks for input.
    pub history: Option<&'a RawValue>,
    pub artifact: Option<PartList<'a>>,
    pub append: Option<bool>,
    pub last_chunk: Option<bool>,
    #[serde(alias = "content")]
    pub parts: Option<Vec<&'a RawValue>>,
    pub metadata: Marks<'a>,
}

#[derive(Deserialize)]
pub(super) struct TaskStatus<'a> {
    state: Option<String>,
    #[serde(borrow)]
    pub message: Option<PartList<'a>>,
}

/// An artifact or a message.
#[derive(Default, Deserialize)]
pub(super) struct PartList<'a> {
    #[serde(rename = "artifactId")]
    pub artifact_id: Option<String>,
    #[serde(rename = "messageId")]
    pub message_id: Option<Content>,
    pub role: Option<Content>,
    #[serde(borrow, alias = "content")]
    pub parts: Option<Vec<&'a RawValue>>,
    pub metadata: Marks<'a>,
}

impl PartList<'_> {
    pub(super) fn is_from_user(&self) -> bool {
        let role = self.role.as_ref().map(Content::as_str);
        matches!(role, Some("user" | "ROLE_USER"))
    }
}

/// What an update contains.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum UpdateKind {
    /// The whole task.
    Snapshot,
    Status,
    Artifact,
    Message,
}

impl TaskUpdate<'_> {
    /// Removes the wrappers around an update.
    pub(super) fn unwrapped(mut self) -> Self {
        while let Some(inner) = self.result.take() {
            self = *inner;
        }
        self
    }

    /// Returns `None` if the document is not an A2A update.
    pub(super) fn kind(&self) -> Option<UpdateKind> {
        match (&self.status, &self.artifact, &self.parts) {
            (Some(_), ..) if self.own_id().is_some() => Some(UpdateKind::Snapshot),
            (Some(_), ..) => Some(UpdateKind::Status),
            (None, Some(_), _) => Some(UpdateKind::Artifact),
            (None, None, Some(_)) => Some(UpdateKind::Message),
            (None, None, None) => None,
        }
    }

    fn own_id(&self) -> Option<&str> {
        self.status.as_ref().and(self.id.as_ref()?.as_text())
    }

    pub(super) fn task_id(&self) -> Option<&str> {
        let id = self.own_id().or(self.task_id.as_deref());
        id.filter(|id| !id.is_empty())
    }

    pub(super) fn state(&self) -> Option<TaskState> {
        let name = self.status.as_ref()?.state.as_deref();
        Some(TaskState::from_name(name.unwrap_or_default()))
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum TaskState {
    Working,
    InputRequired,
    Completed,
    /// Holds the error message that describes how the task ended.
    Failed(&'static str),
}

impl TaskState {
    pub(super) const REJECTED: Self = Self::Failed("rejected the task");

    fn from_name(name: &str) -> Self {
        let name = name.to_ascii_lowercase().replace('_', "-");
        match name.trim_start_matches("task-state-") {
            "completed" => Self::Completed,
            "input-required" | "auth-required" => Self::InputRequired,
            "failed" => Self::Failed("its task failed"),
            "rejected" => Self::REJECTED,
            "canceled" | "cancelled" => Self::Failed("its task was cancelled"),
            _ => Self::Working,
        }
    }
}

/// The metadata with which frameworks mark what is not part of the answer. The values may be of
/// any type, because other agents are free to use the same keys.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(transparent)]
pub(super) struct Marks<'a>(#[serde(borrow)] Option<&'a RawValue>);

impl<'a> Marks<'a> {
    fn get(self, key: &str) -> Option<&'a str> {
        let value = json::lookup(self.0?, [key])?.get().trim_matches('"');
        Some(value).filter(|value| !matches!(*value, "" | "null" | "false"))
    }

    /// `thought` is the mark of ADK for Java, and `type` that of Pydantic AI.
    pub(super) fn is_reasoning(self) -> bool {
        [self.get("adk_thought"), self.get("thought")].contains(&Some("true"))
            || self.get("type") == Some("thinking")
    }

    /// Whether this is a piece of a text that will be sent again as a whole.
    pub(super) fn is_partial(self) -> bool {
        self.get("adk_partial") == Some("true")
    }

    pub(super) fn is_long_running(self) -> bool {
        self.get("adk_is_long_running") == Some("true")
    }

    /// Whether this comes from one of several agents that may run in parallel.
    pub(super) fn is_in_branch(self) -> bool {
        self.get("adk_branch").is_some()
    }

    /// Whether the agent is a router, whose task failed because the request has gone round in a circle.
    pub(super) fn has_looped(self) -> bool {
        self.get("code") == Some("routing_loop")
    }

    /// Whether the agent is a router, and has answered only a part of the request.
    pub(super) fn is_partial_answer(self) -> bool {
        self.get("status") == Some("partial") && self.get("agents").is_some()
    }

    pub(super) fn error_code(self) -> Option<&'a str> {
        self.get("adk_error_code")
    }

    /// Returns the kind of step that a part records, such as `function_call`. Early versions of ADK
    /// for Java put it in `type`.
    pub(super) fn step(self) -> Option<&'a str> {
        let is_step = |kind: &&str| matches!(*kind, "function_call" | "function_response");
        self.get("adk_type").or(self.get("type").filter(is_step))
    }
}
