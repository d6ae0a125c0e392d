//! Routes a request as a task, which goes on whether or not its client stays.

use std::sync::Arc;

use serde_json::json;
use tokio::sync::{mpsc, oneshot};
use tracing::Instrument;
use uuid::Uuid;

use super::task::TaskReply;
use super::{ALIVE_MS, Run, Runs, TTL_MS, Task, TaskState};
use crate::json;
use crate::routing::{ErrorCode, Outcome, Request, RouteEvent, Status};
use crate::service::{Arrival, Service, ServiceError};
use crate::store::{NewRun, now_millis};

pub(crate) enum TaskEvent {
    /// More of the answer, if the request streams.
    Text(String),
    /// The task has ended or waits for input, and has been stored. Holds the error that ended it, if any.
    End(Box<Task>, Option<ServiceError>),
}

impl Runs {
    /// Stores a new task, or takes over the one that is `resumed`.
    async fn begin_task(
        self: &Arc<Self>,
        arrival: &Arrival,
        request: &Request,
        resumed: Option<String>,
    ) -> Result<(Run, Task), ServiceError> {
        arrival.admission.take_slot()?;
        let (now, working) = (now_millis(), json::name(&TaskState::Working));
        let task = Task {
            id: (resumed.clone()).unwrap_or_else(|| Uuid::new_v4().to_string()),
            conversation_id: request.conversation_id.clone().unwrap_or_default(),
            state: TaskState::Working,
            time_ms: now,
            reply: TaskReply {
                request_id: arrival.id.clone(),
                ..TaskReply::default()
            },
        };
        let is_begun = if resumed.is_some() {
            let row = self.task_row(arrival, &task.id).await?;
            let resuming =
                (self.store).change_task(&row, working, now + TTL_MS, Some(now + ALIVE_MS));
            self.task_of(&row).state == TaskState::InputRequired && resuming.await?
        } else {
            self.sweeper.admit(arrival.principal.name())?;
            let row = NewRun {
                id: &task.id,
                key_digest: task.id.as_bytes(),
                request_digest: &[],
                owner: arrival.principal.name(),
                conversation_id: &task.conversation_id,
                user_digest: &self.store.user_digest(request.context.as_ref()),
                task_state: working,
                expires_at: now + TTL_MS,
                alive_until: now + ALIVE_MS,
            };
            self.store.insert_run(row).await?
        };
        if !is_begun {
            let message = "the task does not wait for input; leave out its id to begin another in the same context";
            return Err(ServiceError::Conflict(message.into()));
        }
        arrival.effects.begin_task();
        Ok((self.run(&task.id, arrival), task))
    }
}

impl Service {
    /// Returns the task as it begins, and its events. They need not be read.
    pub(crate) async fn route_task(
        self: Arc<Self>,
        arrival: Arrival,
        request: Request,
        resumed: Option<String>,
    ) -> Result<(Task, mpsc::Receiver<TaskEvent>), ServiceError> {
        let (beginning, begun) = oneshot::channel();
        let (sender, events) = mpsc::channel(1);
        let running = async move {
            let (mut run, mut task) =
                match self.runs().begin_task(&arrival, &request, resumed).await {
                    Ok(begun) => begun,
                    Err(error) => return drop(beginning.send(Err(error))),
                };
            beginning.send(Ok(task.clone())).ok();
            let result = tokio::select! {
                biased;
                result = self.follow(arrival, request, &sender) => Some(result),
                () = run.cancelled.notified() => None,
            };
            let error = self.end(&mut task, result);
            run.task_state = json::name(&task.state);
            run.write(json::raw(&task.reply).get().as_bytes());
            run.finish().await;
            sender
                .send(TaskEvent::End(Box::new(task), error))
                .await
                .ok();
        };
        tokio::spawn(running.in_current_span());
        Ok((begun.await.unwrap_or(Err(ServiceError::Internal))?, events))
    }

    async fn follow(
        self: &Arc<Self>,
        arrival: Arrival,
        request: Request,
        sender: &mpsc::Sender<TaskEvent>,
    ) -> Result<Outcome, ServiceError> {
        if !request.stream {
            return self.route(arrival, &request).await;
        }
        let mut events = self.route_stream(arrival, request).await?;
        loop {
            match events.next().await.ok_or(ServiceError::Internal)? {
                RouteEvent::Delta { text, .. } => drop(sender.send(TaskEvent::Text(text)).await),
                RouteEvent::End(result) => return Ok((*result)?),
                _ => {}
            }
        }
    }

    /// Gives the task its state and its reply, and returns its error. A cancelled one has no result.
    fn end(
        &self,
        task: &mut Task,
        result: Option<Result<Outcome, ServiceError>>,
    ) -> Option<ServiceError> {
        (task.state, task.time_ms) = (TaskState::Canceled, now_millis());
        let reply = &mut task.reply;
        match result? {
            Ok(mut outcome) => {
                outcome.gather_warnings();
                let (status, decision) = (outcome.status, &outcome.decision);
                reply.metadata = json!({
                    "id": outcome.id, "status": status, "agents": decision.selected, "warnings": decision.warnings,
                });
                let no_match = || TaskReply::saying(&self.settings().no_match_message).message;
                match status {
                    Status::NoMatch => {
                        (task.state, reply.message) = (TaskState::Rejected, no_match())
                    }
                    Status::InputRequired => {
                        (task.state, reply.message) =
                            (TaskState::InputRequired, outcome.take_parts());
                    }
                    _ => (task.state, reply.answer) = (TaskState::Completed, outcome.take_parts()),
                }
                None
            }
            Err(error) => {
                task.state = match error.code() {
                    ErrorCode::InvalidRequest | ErrorCode::NoAgents => TaskState::Rejected,
                    _ => TaskState::Failed,
                };
                reply.message = TaskReply::saying(&error.message()).message;
                reply.metadata = json!({"id": reply.request_id, "code": error.code()});
                Some(error)
            }
        }
    }
}
