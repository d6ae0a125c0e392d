//! Tasks, which are stored runs that their key can read and cancel on any replica.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Polling, Runs, TTL_MS};
use crate::conversation::Asked;
use crate::dispatch::Part;
use crate::json;
use crate::service::{Arrival, Service, ServiceError};
use crate::store::{RunRow, now_millis};

/// The stored state of a task whose replica has yet to stop it.
const CANCELING: &str = "canceling";
const LOST: &str = "the task's server stopped or could not reach the store; the outcome is unknown, so check whether the agent acted before you ask anew";
const NOT_KEPT: &str = "the answer was not kept (limits.max_run_bytes_per_key)";

/// The names are stored.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum TaskState {
    Working,
    InputRequired,
    Completed,
    /// No agent took the request on.
    Rejected,
    Failed,
    Canceled,
}

#[derive(Clone)]
pub(crate) struct Task {
    pub id: String,
    pub conversation_id: String,
    pub state: TaskState,
    /// When the state last changed, as a Unix time in milliseconds.
    pub time_ms: i64,
    pub reply: TaskReply,
}

/// This is stored.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct TaskReply {
    /// The id of the request that started or resumed the task, which is also that of its decision.
    pub request_id: String,
    pub answer: Vec<Part>,
    /// The agent's question, or why there is no answer.
    pub message: Vec<Part>,
    pub metadata: Value,
    /// Set while the task waits for input.
    pub asked: Option<Asked>,
}

impl TaskReply {
    pub(super) fn saying(text: &str) -> Self {
        Self {
            message: vec![Part::Text(text.into())],
            ..Self::default()
        }
    }
}

impl Runs {
    pub(super) async fn task_row(
        &self,
        arrival: &Arrival,
        id: &str,
    ) -> Result<RunRow, ServiceError> {
        let message = "there is no such task: it has expired, or belongs to another key";
        let row = self.store.task(arrival.principal.name(), id).await?;
        row.ok_or_else(|| ServiceError::NotFound(message.into()))
    }

    /// Returns the task without its stored reply.
    pub(super) fn task_of(&self, row: &RunRow) -> Task {
        let stored = serde_json::from_value(row.task_state.as_str().into());
        let (state, reply) = match stored.unwrap_or(TaskState::Working) {
            TaskState::Working if !self.is_running(row) => {
                (TaskState::Failed, TaskReply::saying(LOST))
            }
            state => (state, TaskReply::default()),
        };
        Task {
            id: row.id.clone(),
            conversation_id: row.conversation_id.clone(),
            state,
            time_ms: row.expires_at - TTL_MS,
            reply,
        }
    }

    pub(crate) async fn task(&self, arrival: &Arrival, id: &str) -> Result<Task, ServiceError> {
        let row = self.task_row(arrival, id).await?;
        self.whole_task(arrival, &row).await
    }

    async fn whole_task(&self, arrival: &Arrival, row: &RunRow) -> Result<Task, ServiceError> {
        let mut task = self.task_of(row);
        if row.alive_until.is_none() && task.state != TaskState::Canceled {
            let reply = self.kept_reply(row, arrival).await?;
            let reply = reply.and_then(|it| serde_json::from_slice(&it).ok());
            task.reply = reply.unwrap_or_else(|| TaskReply::saying(NOT_KEPT));
        }
        Ok(task)
    }

    /// Returns the latest tasks of a conversation, newest first, without their replies.
    pub(crate) async fn tasks_in(
        &self,
        arrival: &Arrival,
        id: &str,
    ) -> Result<Vec<Task>, ServiceError> {
        let rows = self.store.tasks_in(arrival.principal.name(), id).await?;
        Ok(rows.iter().map(|row| self.task_of(row)).collect())
    }

    /// Waits until a task is not working.
    pub(crate) async fn task_at_rest(
        &self,
        arrival: &Arrival,
        id: &str,
    ) -> Result<Task, ServiceError> {
        let mut polling = Polling::default();
        loop {
            match self.task(arrival, id).await? {
                task if task.state == TaskState::Working => polling.pause().await,
                task => return Ok(task),
            }
        }
    }
}

impl Service {
    /// Returns the task once it has ended. Its state is not `Canceled` if it ended by itself first.
    pub(crate) async fn cancel_task(
        &self,
        arrival: &Arrival,
        id: &str,
    ) -> Result<Task, ServiceError> {
        let (runs, mut polling) = (self.runs(), Polling::default());
        loop {
            let row = runs.task_row(arrival, id).await?;
            let task = runs.whole_task(arrival, &row).await?;
            let state = match task.state {
                TaskState::Working => CANCELING,
                TaskState::InputRequired => json::name(&TaskState::Canceled),
                _ => return Ok(task),
            };
            if let Some(asked) = &task.reply.asked {
                let (conversations, owner) = (&self.shared.conversations, arrival.principal.name());
                let closing = conversations.close_questions(owner, &task.conversation_id, asked);
                closing.await?;
            }
            if row.task_state != state {
                let until = now_millis() + TTL_MS;
                runs.store.change_task(&row, state, until, None).await?;
            }
            runs.cancel_if_here(id);
            polling.pause().await;
        }
    }
}
