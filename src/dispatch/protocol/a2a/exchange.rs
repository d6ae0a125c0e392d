//! One message to an agent, and all that follows from it: its events, or the polls of its task.

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;

use super::task::{Kind, State, Task, Update};
use super::wire::{Binding, Interface, Operation, Thread, Version};
use crate::dispatch::protocol::endpoint::Endpoint;
use crate::dispatch::protocol::events::{Events, cut_short};
use crate::dispatch::protocol::farewell::Farewell;
use crate::dispatch::{Call, CallError, Deltas, Reply};
use crate::outbound::Retry;

/// Polls start fast, for agents that answer at once, and slow down by half each time, so that
/// waiting adds at most about half to a task's own time.
const FIRST_POLL: Duration = Duration::from_millis(10);
const SLOWEST_POLL: Duration = Duration::from_secs(1);
/// A poll is safe to repeat, and a task is worth more than a hiccup on the way to it.
const POLL_FAILURES: u32 = 3;

/// Dropped midway, it cancels the task.
pub(super) struct Exchange<'a> {
    endpoint: &'a Arc<Endpoint>,
    interface: &'a Interface,
    call: &'a Call,
    deltas: &'a Deltas,
    task: Task,
    cancel: Option<Farewell>,
    /// Whether the agent has taken the message on.
    pub has_begun: bool,
    pub error_code: Option<i64>,
}

impl<'a> Exchange<'a> {
    pub(super) fn new(
        endpoint: &'a Arc<Endpoint>,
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
            task: Task::new(wraps_data),
            cancel: None,
            has_begun: false,
            error_code: None,
        }
    }

    pub(super) async fn run(
        &mut self,
        text: &str,
        thread: &Thread,
        streams: bool,
    ) -> Result<(), CallError> {
        self.guard(thread.task_id.as_deref())?;
        let operation = match streams {
            true => Operation::Stream(text, thread),
            false => Operation::Send(text, thread),
        };
        let mut result = self.perform(operation).await.map(drop);
        if result.is_ok() {
            result = self.poll().await;
        }
        // A task that was never reached still waits for its answer.
        if (result.is_ok() || !self.has_begun)
            && let Some(cancel) = self.cancel.take()
        {
            cancel.call_off();
        }
        result
    }

    fn guard(&mut self, task_id: Option<&str>) -> Result<(), CallError> {
        if let (None, Some(id)) = (&self.cancel, task_id) {
            let cancel = self
                .interface
                .request(Operation::Cancel(id), self.endpoint, self.call)?;
            self.cancel = Some(Farewell::new(self.endpoint, cancel));
        }
        Ok(())
    }

    /// Sends a request and takes in its reply. Returns the bytes that a poll has leased.
    async fn perform(&mut self, operation: Operation<'_>) -> Result<usize, CallError> {
        let request = self
            .interface
            .request(operation, self.endpoint, self.call)?;
        let response = self.endpoint.send(request).await?;
        let mut events = Events::new(self.endpoint, response, &self.call.lease);
        let is_answer = matches!(operation, Operation::Stream(_, to) if to.task_id.is_some());
        let mut last = None;
        loop {
            let data = match events.next().await {
                Ok(Some(data)) => data,
                Ok(None) => break,
                // The 0.3 SDK drops the connection when an agent throws before its first event.
                Err(error) if error.outage && last.is_none() && events.is_stream => break,
                Err(error) => return Err(error),
            };
            let kind = self.take(&data)?;
            // Text that data may yet replace as the output is not streamed.
            if !self.interface.gives_data && !matches!(self.task.state, State::Failed(_)) {
                self.task.artifacts.relay(self.deltas).await;
            }
            // The stream for an answer may open with the task as it was, still asking.
            let is_recap = last.is_none() && is_answer && kind == Kind::WholeTask;
            last = Some(kind);
            let is_settled = match self.task.state {
                State::Working => false,
                State::Asking => !is_recap && kind != Kind::Artifact,
                State::Completed | State::Failed(_) => true,
            };
            if is_settled || !events.is_stream {
                let leased = events.leased;
                events.close().await;
                return Ok(leased);
            }
        }
        match self.task.state {
            State::Asking if last == Some(Kind::WholeTask) => Ok(0),
            _ => Err(cut_short()),
        }
    }

    fn take(&mut self, data: &str) -> Result<Kind, CallError> {
        const SHAPE: &str = "an A2A task or message";
        let update: Update = self.endpoint.parse(data, SHAPE)?;
        if let Some(error) = &update.error {
            self.error_code = error["code"].as_i64();
            return Err(self.endpoint.reported_json(error));
        }
        let kind = self.task.take(update);
        let kind = kind.ok_or_else(|| self.endpoint.unexpected(data, SHAPE))?;
        self.has_begun = true;
        self.guard(self.task.ids.task_id.clone().as_deref())?;
        Ok(kind)
    }

    async fn poll(&mut self) -> Result<(), CallError> {
        let (mut pause, mut failures) = (FIRST_POLL, 0);
        while self.task.state == State::Working {
            let id = self.task.ids.task_id.clone().ok_or_else(cut_short)?;
            tokio::time::sleep(pause).await;
            pause = SLOWEST_POLL.min(pause + pause / 2);
            match self.perform(Operation::Get(&id)).await {
                Ok(bytes) if self.task.state == State::Working => {
                    // Each poll repeats the last, so together they must not use up the budget.
                    self.call.lease.give_back(bytes);
                    failures = 0;
                }
                Ok(_) => {}
                Err(error) if error.retry != Retry::Never && failures < POLL_FAILURES => {
                    (pause, failures) = (SLOWEST_POLL.min(pause * 4), failures + 1);
                }
                // Another attempt would start the task a second time.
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

    pub(super) fn reply(self, before: Thread) -> Result<Reply, CallError> {
        let task = self.task;
        if let State::Failed(how) = task.state {
            return Err(self.endpoint.reported(how, task.reason()));
        }
        let (output, asks) = (task.output()?, task.state == State::Asking);
        let thread = Thread {
            context_id: task.ids.context_id.or(before.context_id),
            task_id: task.ids.task_id.filter(|_| asks),
        };
        let reply = if asks {
            Reply::question(output)
        } else {
            Reply::new(output)
        };
        Ok(reply.with_state(json!(thread)))
    }
}
