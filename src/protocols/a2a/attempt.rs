//! Sends one message to an agent and follows the resulting task, either by reading its event stream
//! or by polling it.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::{Instant, sleep, timeout};

use super::codes::{METHOD_NOT_FOUND, TASK_NOT_FOUND, UNSUPPORTED_OPERATION};
use super::parts::PartReader;
use super::task::A2aTask;
use super::update::{TaskState, TaskUpdate, UpdateKind};
use super::version::Version;
use super::wire::{Binding, Interface, Operation, TaskIds, UserMessage};
use crate::dispatch::{Call, CallError, CallErrorCode, Deltas};
use crate::outbound::{Request, Retry, with_retries};
use crate::protocols::cleanup::CleanupGuard;
use crate::protocols::endpoint::{AgentEndpoint, error_code};
use crate::protocols::events::{EventReader, incomplete_reply};

/// Polling starts fast, for agents that answer immediately. The interval then grows by half each
/// time, so that waiting adds at most about 50% to the task's own duration.
const MIN_POLL_INTERVAL: Duration = Duration::from_millis(10);
const MAX_POLL_INTERVAL: Duration = Duration::from_secs(1);
/// How many consecutive failed polls are retried. A poll is safe to repeat, and a transient error
/// should not lose a running task.
const MAX_POLL_FAILURES: u32 = 3;
/// How long to wait for another message after one that belongs to no task. The stream should end
/// there, but some agents send an answer as several messages, and some never close the stream.
const NEXT_MESSAGE_WAIT: Duration = Duration::from_secs(1);
/// How long reading the stored task may delay an answer that has already arrived.
const STORED_TASK_WAIT: Duration = Duration::from_secs(5);

/// The request that a reply belongs to.
#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    Message,
    /// A streamed answer to the task's question.
    StreamedAnswer,
    Poll,
    /// A read of a task that is known to have ended.
    StoredTask,
}

/// One attempt to send a message. Dropping it before it finishes cancels the task.
pub(super) struct MessageAttempt<'a> {
    endpoint: &'a Arc<AgentEndpoint>,
    interface: &'a Interface,
    call: &'a Call,
    deltas: &'a Deltas,
    pub task: A2aTask<'a>,
    /// The request that cancels the task.
    cancel: CleanupGuard,
    /// Whether the agent has accepted the message.
    pub was_accepted: bool,
    pub error_code: Option<i64>,
}

impl<'a> MessageAttempt<'a> {
    pub(super) fn new(
        endpoint: &'a Arc<AgentEndpoint>,
        interface: &'a Interface,
        ids: &TaskIds,
        call: &'a Call,
        deltas: &'a Deltas,
    ) -> Self {
        let wraps_data = (interface.version, interface.binding) == (Version::V03, Binding::Rest);
        Self {
            endpoint,
            interface,
            call,
            deltas,
            task: A2aTask::new(ids.clone(), PartReader::new(endpoint, wraps_data)),
            cancel: CleanupGuard::default(),
            was_accepted: false,
            error_code: None,
        }
    }

    pub(super) async fn run(&mut self, text: String, streams: bool) -> Result<(), CallError> {
        let result = self.send_and_follow(text, streams).await;
        // If the message was never accepted, the existing task is still waiting for its answer and
        // must not be cancelled.
        if result.is_ok() || !self.was_accepted {
            self.cancel.disarm();
        }
        result?;
        if self.task.may_be_incomplete() && self.task.ids.task_id.is_some() {
            self.complete_from_stored_task().await?;
        }
        Ok(())
    }

    async fn send_and_follow(&mut self, text: String, streams: bool) -> Result<(), CallError> {
        self.cancel_on_drop()?;
        let message = UserMessage {
            id: &self.task.user_message_id,
            text: &text,
            ids: &self.task.ids,
        };
        let (operation, purpose) = match (streams, &message.ids.task_id) {
            (true, Some(_)) => (Operation::Stream(message), Purpose::StreamedAnswer),
            (true, None) => (Operation::Stream(message), Purpose::Message),
            (false, _) => (Operation::Send(message), Purpose::Message),
        };
        let key = self.call.idempotency_key.as_ref();
        let request = self.request(operation)?.with_idempotency_key(key);
        // The text must not stay in memory while the agent works.
        drop(text);
        self.perform(request, purpose).await?;
        match self.poll().await {
            Err(error) if streams && self.has_no_stored_task(&error) => {
                let cut_off = incomplete_reply();
                let message = format!("{cut_off}, and its task cannot be polled: {error}");
                Err(CallError::of(CallErrorCode::BadReply, message))
            }
            result => result,
        }
    }

    fn cancel_on_drop(&mut self) -> Result<(), CallError> {
        self.cancel.disarm();
        if let Some(id) = &self.task.ids.task_id {
            let cancel = self.request(Operation::Cancel(id))?;
            self.cancel = CleanupGuard::new(self.endpoint, cancel);
        }
        Ok(())
    }

    fn request(&self, operation: Operation) -> Result<Request, CallError> {
        self.interface.request(operation, self.endpoint, self.call)
    }

    /// Sends a request and applies its reply to the task, which may still be working afterwards.
    async fn perform(&mut self, request: Request, purpose: Purpose) -> Result<(), CallError> {
        self.error_code = None;
        let response = match self.endpoint.send_input(request, self.call).await {
            Err(error) if error.is_decline => return Err(self.task.decline()),
            response => response?,
        };
        let mut events = EventReader::new(response, self.endpoint.limit(Some(self.call)));
        let mut last = None;
        let mut is_stale = false;
        loop {
            let next = if last.is_some() && !self.task.exists {
                self.next_message(&mut events).await
            } else {
                events.next().await
            };
            let data = match next {
                Ok(Some(data)) => data,
                Ok(None) => break,
                // A task outlives its stream, which a proxy may cut. The 0.3 SDK also drops the
                // connection when an agent throws before its first event.
                Err(error) if error.is_cut_off() && events.is_stream => {
                    return last.map(drop).ok_or_else(incomplete_reply);
                }
                Err(error) => return Err(error),
            };
            if is_stale {
                self.task.resume();
            }
            let kind = self.apply_update(&data, purpose)?;
            drop(data);
            events.keep(self.task.size())?;
            // An agent that announces structured output may replace its text with that output.
            if !self.interface.gives_data && !matches!(self.task.state, TaskState::Failed(_)) {
                self.task.artifacts.send_deltas(self.deltas).await;
            }
            // When the message answers a question, the stream may begin with a snapshot of the task
            // that is still in the input-required state.
            is_stale = purpose == Purpose::StreamedAnswer
                && (last, kind) == (None, UpdateKind::Snapshot)
                && self.task.state == TaskState::InputRequired;
            last = Some(kind);
            if !events.is_stream || (self.task.state != TaskState::Working && !is_stale) {
                break;
            }
        }
        if last.ok_or_else(incomplete_reply)? == UpdateKind::Message {
            self.task.state = TaskState::Completed;
        }
        Ok(())
    }

    /// Reads what follows a message that belongs to no task, and that is an answer in itself.
    async fn next_message(
        &mut self,
        events: &mut EventReader,
    ) -> Result<Option<String>, CallError> {
        match timeout(NEXT_MESSAGE_WAIT, events.next()).await {
            Ok(next) if !next.as_ref().is_err_and(CallError::is_cut_off) => next,
            _ => {
                let warning = "the agent did not end its stream after its message, so there may \
                               have been more";
                self.task.warn(warning.into());
                Ok(None)
            }
        }
    }

    fn apply_update(&mut self, data: &str, purpose: Purpose) -> Result<UpdateKind, CallError> {
        const EXPECTED: &str = "an A2A task or message";
        let update: TaskUpdate = self.endpoint.parse(data, EXPECTED)?;
        if let Some(error) = &update.error {
            self.error_code = error_code(error);
            return Err(self.endpoint.agent_error_from_json(error));
        }
        let update = update.unwrapped();
        let kind = update.kind();
        let kind = kind.ok_or_else(|| self.endpoint.unexpected_reply(data, EXPECTED))?;
        // A store may be updated a little later than the stream.
        let is_behind = match update.state() {
            None | Some(TaskState::Working) => true,
            Some(TaskState::InputRequired) => self.task.state == TaskState::Completed,
            Some(_) => false,
        };
        if purpose == Purpose::StoredTask && is_behind {
            return Err(incomplete_reply());
        }
        self.was_accepted = true;
        let known_id = self.task.ids.task_id.as_deref();
        if let Some(id) = update.task_id().filter(|&id| known_id != Some(id)) {
            self.task.ids.task_id = Some(id.to_owned());
            self.task.ids.delivered.clear();
            self.cancel_on_drop()?;
        }
        self.task.apply(update, kind);
        Ok(kind)
    }

    async fn poll(&mut self) -> Result<(), CallError> {
        let is_polled = self.task.state == TaskState::Working;
        let mut interval = MIN_POLL_INTERVAL;
        while self.task.state == TaskState::Working {
            self.task.messages.may_have_gaps = true;
            sleep(interval).await;
            interval = MAX_POLL_INTERVAL.min(interval + interval / 2);
            self.get_task(Purpose::Poll, MAX_POLL_FAILURES).await?;
        }
        if is_polled && !self.task.artifacts.unfinished.is_empty() {
            let warning = "the agent's stream ended during an artifact that its stored task lacks, \
                           so the answer may be incomplete";
            self.task.warn(warning.into());
        }
        Ok(())
    }

    /// Reads the task, and retries transient failures.
    async fn get_task(&mut self, purpose: Purpose, retries: u32) -> Result<(), CallError> {
        let id = self.task.ids.task_id.clone().ok_or_else(incomplete_reply)?;
        let operation = match purpose {
            Purpose::StoredTask => Operation::GetWithHistory(&id),
            _ => Operation::Get(&id),
        };
        let deadline = Some(self.call.deadline);
        // A closure cannot lend `self` to the futures that it returns.
        let this = Mutex::new(self);
        let attempt = |_| async {
            let mut this = this.lock().await;
            let request = this.request(operation)?;
            this.perform(request, purpose).await
        };
        let outcome = with_retries(retries, deadline, |error| error.retry, attempt).await;
        // Retrying the call would start the task a second time.
        outcome.map_err(|error| CallError {
            retry: Retry::Never,
            ..error
        })
    }

    /// Looks for the answer in the stored task. Some agents stream only its state, and some keep
    /// the answer in its history. A failure loses no answer that has already arrived.
    async fn complete_from_stored_task(&mut self) -> Result<(), CallError> {
        let is_empty = self.task.is_empty();
        let lacks_closing = self.task.messages.closing.is_empty();
        let retries = if lacks_closing { MAX_POLL_FAILURES } else { 0 };
        let time_left = self.call.deadline.saturating_duration_since(Instant::now());
        let reading = self.get_task(Purpose::StoredTask, retries);
        let result = if is_empty {
            reading.await
        } else {
            let result = timeout(STORED_TASK_WAIT.min(time_left / 2), reading).await;
            result.unwrap_or_else(|_| Err(CallError::new("did not answer in time")))
        };
        let error = match result {
            Err(error) if !self.has_no_stored_task(&error) => error,
            _ => return Ok(()),
        };
        if is_empty {
            let message = format!("sent no answer, and its stored task cannot be read: {error}");
            return Err(CallError { message, ..error });
        }
        if lacks_closing {
            self.task.warn(format!(
                "the agent's stored task may hold more, but cannot be read: {error}"
            ));
        }
        // The reply is built from what has been read, so that must still be within the limits.
        let limit = self.endpoint.limit(Some(self.call));
        Ok(limit.hold(self.task.size())?)
    }

    /// Whether a failure to read the task means that the agent does not keep its tasks.
    fn has_no_stored_task(&self, error: &CallError) -> bool {
        matches!(
            self.error_code,
            Some(TASK_NOT_FOUND | UNSUPPORTED_OPERATION | METHOD_NOT_FOUND)
        ) || matches!(error.status, Some(404 | 405 | 501))
    }
}
