//! Routes a request as a task, which goes on whether or not its client stays.

use std::sync::Arc;

use futures_util::StreamExt;
use serde_json::json;
use tokio::sync::{mpsc, oneshot};
use tracing::Instrument;
use uuid::Uuid;

use super::task::TaskReply;
use super::{ALIVE_MS, Run, Runs, TTL_MS, Task, TaskState};
use crate::agent::name_key;
use crate::conversation::Asked;
use crate::json;
use crate::routing::{ErrorCode, Outcome, Request, RouteEvent, Status};
use crate::service::{Arrival, RouteStream, Service, ServiceError};
use crate::store::{NewRun, now_millis};

pub(crate) enum TaskEvent {
    /// More of the answer, if the request streams.
    Text(String),
    /// The task has ended or waits for input, and has been stored. Holds the error that ended it, if any.
    End(Box<Task>, Option<ServiceError>),
}

/// A reader that falls further behind gets no more pieces, and so has the rest when the task ends.
const MAX_UNSENT_BYTES: usize = 32 * 1024;

type Begun = oneshot::Sender<Result<Task, ServiceError>>;

impl Runs {
    /// Stores a new task, or takes over the one that is `waiting`.
    async fn begin_task(
        self: &Arc<Self>,
        arrival: &Arrival,
        request: &Request,
        waiting: Option<&Task>,
    ) -> Result<(Run, Task), ServiceError> {
        arrival.admission.take_slot()?;
        let (now, working) = (now_millis(), json::name(&TaskState::Working));
        let task = Task {
            id: waiting.map_or_else(|| Uuid::new_v4().to_string(), |it| it.id.clone()),
            conversation_id: request.conversation_id.clone().unwrap_or_default(),
            state: TaskState::Working,
            time_ms: now,
            reply: TaskReply {
                request_id: arrival.id.clone(),
                ..TaskReply::default()
            },
        };
        let is_begun = if let Some(waiting) = waiting {
            let row = self.task_row(arrival, &task.id).await?;
            let resuming =
                (self.store).change_task(&row, working, now + TTL_MS, Some(now + ALIVE_MS));
            let is_unchanged = self.task_of(&row).time_ms == waiting.time_ms;
            waiting.state == TaskState::InputRequired && is_unchanged && resuming.await?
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

impl Run {
    async fn finish_task(mut self, task: &Task) {
        self.task_state = json::name(&task.state);
        self.write(json::raw(&task.reply).get().as_bytes());
        self.finish().await;
    }
}

impl Service {
    /// Returns the task as it begins, and its events, which need not be read. If this fails, a `waiting`
    /// task still waits.
    pub(crate) async fn route_task(
        self: Arc<Self>,
        arrival: Arrival,
        request: Request,
        waiting: Option<Task>,
    ) -> Result<(Task, mpsc::Receiver<TaskEvent>), ServiceError> {
        let ((begun, task), (sender, events)) = (oneshot::channel(), mpsc::channel(1));
        let running = self.run_task(arrival, request, waiting, begun, sender);
        tokio::spawn(running.in_current_span());
        Ok((task.await.unwrap_or(Err(ServiceError::Internal))?, events))
    }

    async fn run_task(
        self: Arc<Self>,
        arrival: Arrival,
        request: Request,
        waiting: Option<Task>,
        begun: Begun,
        sender: mpsc::Sender<TaskEvent>,
    ) {
        let beginning = self.runs().begin_task(&arrival, &request, waiting.as_ref());
        let (run, mut task) = match beginning.await {
            Ok(begun) => begun,
            Err(error) => return drop(begun.send(Err(error))),
        };
        let mut begun = Some(begun);
        let routing = async {
            let mut announce = || begun.take().map(|it| it.send(Ok(task.clone())).is_ok());
            // An answer can be refused until its agents are selected, and a new task shows its id at once.
            if waiting.is_none() {
                announce();
            }
            let events = self.route_stream(arrival, request).await?;
            announce();
            forward(events, &sender).await
        };
        let result = tokio::select! {
            biased;
            result = routing => Some(result),
            () = run.cancelled.notified() => None,
        };
        let error = self.end(&mut task, result);
        match (begun, error, waiting) {
            (Some(begun), Some(error), Some(waiting)) => {
                run.finish_task(&waiting).await;
                begun.send(Err(error)).ok();
            }
            (begun, error, _) => {
                run.finish_task(&task).await;
                if let Some(begun) = begun {
                    begun.send(Ok(task.clone())).ok();
                }
                let end = TaskEvent::End(Box::new(task), error);
                sender.send(end).await.ok();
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
        let mut outcome = match result? {
            Ok(outcome) => outcome,
            Err(error) => {
                task.state = match error.code() {
                    ErrorCode::InvalidRequest | ErrorCode::NoAgents => TaskState::Rejected,
                    _ => TaskState::Failed,
                };
                reply.message = TaskReply::saying(&error.message()).message;
                reply.metadata = json!({"id": reply.request_id, "code": error.code()});
                return Some(error);
            }
        };
        let parts = outcome.take_parts();
        reply.metadata = outcome.summary();
        reply.metadata["id"] = outcome.id.as_str().into();
        let agents = Vec::from_iter(outcome.askers().map(name_key));
        if outcome.status == Status::NoMatch {
            task.state = TaskState::Rejected;
            reply.message = TaskReply::saying(&self.settings().no_match_message).message;
        } else if agents.is_empty() {
            (task.state, reply.answer) = (TaskState::Completed, parts);
        } else {
            (task.state, reply.message) = (TaskState::InputRequired, parts);
            let time_ms = task.time_ms;
            reply.asked = Some(Asked { agents, time_ms });
        }
        None
    }
}

/// Passes the text on as fast as it is read, without ever making the agents wait for that.
async fn forward(
    events: RouteStream,
    sender: &mpsc::Sender<TaskEvent>,
) -> Result<Outcome, ServiceError> {
    let (mut events, mut unsent) = (std::pin::pin!(events.into_stream()), String::new());
    let mut is_behind = false;
    loop {
        tokio::select! {
            biased;
            permit = sender.reserve(), if !unsent.is_empty() => {
                let text = std::mem::take(&mut unsent);
                permit.map(|it| it.send(TaskEvent::Text(text))).ok();
            }
            event = events.next() => match event.ok_or(ServiceError::Internal)? {
                RouteEvent::Delta { text, .. } => {
                    is_behind |= unsent.len() + text.len() > MAX_UNSENT_BYTES;
                    unsent.extend((!is_behind).then_some(text));
                }
                RouteEvent::End(result) => return Ok((*result)?),
                _ => {}
            },
        }
    }
}
