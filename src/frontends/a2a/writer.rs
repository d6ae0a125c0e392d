//! Writes tasks and their updates as JSON-RPC responses, in the client's version.

use std::sync::Arc;

use axum::http::StatusCode;
use axum::response::Response;
use futures_util::{Stream, StreamExt, stream};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::dispatch::Part;
use crate::frontends::rpc::RpcError;
use crate::json;
use crate::protocols::a2a::Version;
use crate::server::sse::{self, json_event};
use crate::server::{RequestLog, json_response};
use crate::service::{ServiceError, Task, TaskEvent, TaskState};

pub(super) struct Writer {
    version: Version,
    /// The id of the JSON-RPC request.
    id: Value,
    log: Arc<RequestLog>,
    has_streamed: bool,
}

impl Writer {
    pub(super) fn new(version: Version, id: Value, log: Arc<RequestLog>) -> Self {
        Self {
            version,
            id,
            log,
            has_streamed: false,
        }
    }

    pub(super) fn result(&self, result: Value) -> Response {
        json_response(&self.envelope(result))
    }

    fn envelope(&self, result: Value) -> Value {
        let mut response = json!({"jsonrpc": "2.0", "id": self.id});
        response["result"] = result;
        response
    }

    /// Where a result may be one of several kinds, version 1.0 puts it in a field of that name.
    pub(super) fn wrap(&self, field: &str, object: Value) -> Value {
        match self.version {
            Version::V1 => Value::from_iter([(field, object)]),
            Version::V03 => object,
        }
    }

    pub(super) fn state(&self, task: &Task) -> String {
        self.version.constant("TASK_STATE", json::name(&task.state))
    }

    fn status(&self, task: &Task) -> Value {
        let time = Timestamp::from_millisecond(task.time_ms).unwrap_or_default();
        let mut status = json!({"state": self.state(task), "timestamp": time});
        if !task.reply.message.is_empty() {
            let id = format!("{}-{}", task.id, task.reply.request_id);
            status["message"] = self.version.message("agent", &id, &task.reply.message);
            status["message"]["taskId"] = task.id.as_str().into();
            status["message"]["contextId"] = task.conversation_id.as_str().into();
        }
        status
    }

    fn artifact(&self, task: &Task, parts: &[Part]) -> Value {
        let mut artifact = json!({"artifactId": task.reply.request_id, "name": "answer"});
        artifact["parts"] = self.version.parts(parts);
        artifact
    }

    pub(super) fn task(&self, task: &Task) -> Value {
        let mut object = json!({"id": task.id, "contextId": task.conversation_id, "metadata": task.reply.metadata});
        object["status"] = self.status(task);
        if !task.reply.answer.is_empty() {
            object["artifacts"] = vec![self.artifact(task, &task.reply.answer)].into();
        }
        self.version.object("task", object)
    }

    fn chunk(&self, task: &Task, parts: &[Part], is_last: bool) -> Value {
        let mut update = json!({
            "taskId": task.id, "contextId": task.conversation_id, "append": self.has_streamed && !is_last, "lastChunk": is_last,
        });
        update["artifact"] = self.artifact(task, parts);
        self.wrap(
            "artifactUpdate",
            self.version.object("artifact-update", update),
        )
    }

    /// Returns the whole answer, and the final status. The answer replaces its pieces, since ADK keeps only
    /// the last chunk. A question is in the status alone, unless its start has been streamed as an answer.
    fn ending(&self, task: &Task) -> Vec<Value> {
        let answer = match task.state {
            TaskState::InputRequired if self.has_streamed => &task.reply.message,
            _ => &task.reply.answer,
        };
        let mut update = json!({
            "taskId": task.id, "contextId": task.conversation_id, "metadata": task.reply.metadata,
            "final": (self.version == Version::V03).then_some(true),
        });
        update["status"] = self.status(task);
        let update = self.wrap("statusUpdate", self.version.object("status-update", update));
        let chunk = (!answer.is_empty()).then(|| self.chunk(task, answer, true));
        chunk.into_iter().chain([update]).collect()
    }

    /// A task that has failed is a successful response, but an operator needs to know.
    pub(super) fn log_end(&self, error: Option<ServiceError>) {
        match error {
            Some(error) => self.log.fail(&error.into()),
            None => self.log.finish(StatusCode::OK, None),
        }
    }

    /// Streams the task, and then its updates.
    pub(super) fn stream(
        mut self,
        task: Task,
        events: impl Stream<Item = Result<TaskEvent, ServiceError>> + Send + 'static,
    ) -> Response {
        let first = json_event(None, &self.envelope(self.wrap("task", self.task(&task))));
        let rest = events.flat_map(move |event| {
            let results = match event {
                Ok(TaskEvent::Text(text)) => {
                    let chunk = self.chunk(&task, &[Part::Text(text.into())], false);
                    self.has_streamed = true;
                    vec![chunk]
                }
                Ok(TaskEvent::End(task, error)) => {
                    self.log_end(error);
                    self.ending(&task)
                }
                Err(error) => {
                    let mut error = RpcError::from(error);
                    self.log.fail(error.cause());
                    error.id = self.id.clone();
                    return stream::iter(vec![json_event(None, &error.body())]);
                }
            };
            let events = results
                .into_iter()
                .map(|it| json_event(None, &self.envelope(it)));
            stream::iter(Vec::from_iter(events))
        });
        sse::from_events(stream::iter([first]).chain(rest))
    }
}
