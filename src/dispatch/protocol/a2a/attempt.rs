//! Sends one message to an agent and follows the resulting task, either by reading its event stream
//! or by polling it.

use std::sync::Arc;
use std::time::Duration;

use reqwest::Request;
use serde_json::json;

use super::task::{A2aTask, TaskState, TaskUpdate, UNPARSED_FIELDS, UpdateKind};
use super::wire::{Binding, Interface, Operation, TaskIds, Version};
use crate::dispatch::protocol::answer_limit::AnswerLimit;
use crate::dispatch::protocol::cleanup::CleanupGuard;
use crate::dispatch::protocol::endpoint::{AgentEndpoint, error_code, reserve_for_parsing};
use crate::dispatch::protocol::events::{EventReader, incomplete_reply};
use crate::dispatch::{Call, CallError, Deltas, Reply};
use crate::outbound::Retry;

/// Polling starts fast, for agents that answer immediately. The interval then grows by half each
/// time, so that waiting adds at most about 50% to the task's own duration.
const MIN_POLL_INTERVAL: Duration = Duration::from_millis(10);
const MAX_POLL_INTERVAL: Duration = Duration::from_secs(1);
/// How many consecutive failed polls are retried. A poll is safe to repeat, and a transient error
/// should not lose a running task.
const MAX_POLL_FAILURES: u32 = 3;

/// One attempt to send a message. Dropping it before it finishes cancels the task.
pub(super) struct MessageAttempt<'a> {
    endpoint: &'a Arc<AgentEndpoint>,
    interface: &'a Interface,
    call: &'a Call,
    deltas: &'a Deltas,
    task: A2aTask,
    limit: AnswerLimit,
    cancel: Option<CleanupGuard>,
    /// Whether the agent has accepted the message.
    pub was_accepted: bool,
    pub error_code: Option<i64>,
}

impl<'a> MessageAttempt<'a> {
    pub(super) fn new(
        endpoint: &'a Arc<AgentEndpoint>,
        interface: &'a Interface,
        call: &'a Call,
        deltas: &'a Deltas,
    ) -> Self {
        let wraps_data = (interface.version, interface.binding) == (Version::V03, Binding::Rest);
        Self {
            endpoint,
            interface,
            call,
            deltas,
            task: A2aTask::new(wraps_data),
            limit: AnswerLimit::new(endpoint, &call.lease),
            cancel: None,
            was_accepted: false,
            error_code: None,
        }
    }

    pub(super) async fn run(
        &mut self,
        text: String,
        ids: &TaskIds,
        streams: bool,
    ) -> Result<(), CallError> {
        self.cancel_on_drop(ids.task_id.as_deref())?;
        let operation = if streams {
            Operation::Stream(&text, ids)
        } else {
            Operation::Send(&text, ids)
        };
        let request = self.request(operation);
        // Only the request's body is charged, so the text must not be kept while the agent works.
        drop(text);
        let mut result = match request {
            Ok(request) => {
                self.perform(request, streams && ids.task_id.is_some())
                    .await
            }
            Err(error) => Err(error),
        };
        if result.is_ok() {
            result = self.poll().await;
        }
        // If the message was never accepted, the existing task is still waiting for its answer and
        // must not be cancelled.
        if (result.is_ok() || !self.was_accepted)
            && let Some(cancel) = self.cancel.take()
        {
            cancel.disarm();
        }
        result
    }

    fn cancel_on_drop(&mut self, task_id: Option<&str>) -> Result<(), CallError> {
        if let (None, Some(id)) = (&self.cancel, task_id) {
            let cancel = self.request(Operation::Cancel(id))?;
            self.cancel = Some(CleanupGuard::new(self.endpoint, cancel));
        }
        Ok(())
    }

    fn request(&self, operation: Operation) -> Result<Request, CallError> {
        self.interface.request(operation, self.endpoint, self.call)
    }

    /// Sends a request and applies its reply to the task. `is_answer` says that the request is a
    /// streamed answer to the task's question.
    async fn perform(&mut self, request: Request, is_answer: bool) -> Result<(), CallError> {
        let response = self.call.mark_answer(self.endpoint.send(request).await?);
        let mut events = EventReader::new(self.endpoint, response, &self.call.lease);
        let mut last = None;
        loop {
            let data = match events.next().await {
                Ok(Some(data)) => data,
                Ok(None) => break,
                // The 0.3 SDK drops the connection when an agent throws before its first event.
                Err(error) if error.outage && last.is_none() && events.is_stream => break,
                Err(error) => return Err(error),
            };
            let kind = self.apply_update(&data)?;
            drop(data);
            self.limit.update(self.task.size(self.deltas))?;
            // Text is not streamed if structured data may still replace it as the output.
            if !self.interface.gives_data && !matches!(self.task.state, TaskState::Failed(_)) {
                self.task.artifacts.send_deltas(self.deltas).await;
            }
            // When the message answers a question, the stream may begin with a snapshot of the task
            // that is still in the input-required state.
            let is_stale_snapshot = last.is_none() && is_answer && kind == UpdateKind::Snapshot;
            last = Some(kind);
            let is_finished = match self.task.state {
                TaskState::Working => false,
                TaskState::InputRequired => !is_stale_snapshot && kind != UpdateKind::Artifact,
                TaskState::Completed | TaskState::Failed(_) => true,
            };
            if is_finished || !events.is_stream {
                events.close().await;
                return Ok(());
            }
        }
        match self.task.state {
            TaskState::InputRequired if last == Some(UpdateKind::Snapshot) => Ok(()),
            _ => Err(incomplete_reply()),
        }
    }

    fn apply_update(&mut self, data: &str) -> Result<UpdateKind, CallError> {
        const EXPECTED: &str = "an A2A task or message";
        let _parsing = reserve_for_parsing(data, &UNPARSED_FIELDS, &self.call.lease)?;
        let update: TaskUpdate = self.endpoint.parse(data, EXPECTED)?;
        if let Some(error) = &update.error {
            self.error_code = error_code(error);
            return Err(self.endpoint.agent_error_from_json(error));
        }
        let kind = self.task.apply(update);
        let kind = kind.ok_or_else(|| self.endpoint.unexpected_reply(data, EXPECTED))?;
        self.was_accepted = true;
        self.cancel_on_drop(self.task.ids.task_id.clone().as_deref())?;
        Ok(kind)
    }

    async fn poll(&mut self) -> Result<(), CallError> {
        let mut interval = MIN_POLL_INTERVAL;
        let mut failures = 0;
        while self.task.state == TaskState::Working {
            let id = self.task.ids.task_id.clone().ok_or_else(incomplete_reply)?;
            tokio::time::sleep(interval).await;
            interval = MAX_POLL_INTERVAL.min(interval + interval / 2);
            match self
                .perform(self.request(Operation::Get(&id))?, false)
                .await
            {
                Ok(()) => failures = 0,
                Err(error) if error.retry != Retry::Never && failures < MAX_POLL_FAILURES => {
                    interval = MAX_POLL_INTERVAL.min(interval * 4);
                    failures += 1;
                }
                // Retrying the call would start the task a second time.
                Err(error) => {
                    return Err(CallError {
                        retry: Retry::Never,
                        ..error
                    });
                }
            }
        }
        Ok(())
    }

    pub(super) fn reply(self, previous_ids: TaskIds) -> Result<Reply, CallError> {
        let task = self.task;
        if let TaskState::Failed(summary) = task.state {
            return Err(self.endpoint.agent_error(summary, task.reason()));
        }
        let output = task.output()?;
        let needs_input = task.state == TaskState::InputRequired;
        let ids = TaskIds {
            context_id: task.ids.context_id.or(previous_ids.context_id),
            task_id: task.ids.task_id.filter(|_| needs_input),
        };
        let reply = if needs_input {
            Reply::question(output)
        } else {
            Reply::new(output)
        };
        Ok(reply.with_state(json!(ids)))
    }
}
