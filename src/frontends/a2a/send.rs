//! `SendMessage` and `SendStreamingMessage`, which start a task or resume one.

use std::sync::Arc;

use axum::response::Response;
use futures_util::{StreamExt, stream};
use serde_json::value::RawValue;
use uuid::Uuid;

use super::params::{read, read_id};
use super::writer::Writer;
use crate::agent::Content;
use crate::dispatch::Part;
use crate::frontends::rpc::RpcError;
use crate::json::{Fields, Invalid};
use crate::protocols::a2a::{codes, read_part};
use crate::routing::RouteRequest;
use crate::server::AdmittedRequest;
use crate::service::{Service, ServiceError, TaskEvent};

/// A client's message, and how it is to be answered.
#[derive(Default)]
pub(super) struct Message {
    parts: Vec<Part>,
    context_id: Option<String>,
    task_id: Option<String>,
    metadata: Option<Content>,
    returns_immediately: bool,
    pub is_streamed: bool,
    pub router: Option<String>,
}

pub(super) fn no_push_notifications() -> RpcError {
    let cause = "push notifications are not offered; stream the task, or poll it";
    RpcError::with_code(
        codes::PUSH_NOT_SUPPORTED,
        ServiceError::Conflict(cause.into()),
    )
}

impl Message {
    pub(super) fn read(params: &RawValue) -> Result<Self, RpcError> {
        let (message, configuration, metadata) = read(params, |it| {
            (
                it.require("message"),
                it.get("configuration"),
                it.get("metadata"),
            )
        })?;
        let message = read(message.unwrap_or(params), Self::read_fields);
        let mut message = message.map_err(|invalid| invalid.prefixed("message"))?;
        message.metadata = metadata;
        if let Some(configuration) = configuration {
            let wants_push = read(configuration, |it| {
                message.returns_immediately =
                    it.get("returnImmediately") == Some(true) || it.get("blocking") == Some(false);
                it.has("taskPushNotificationConfig") || it.has("pushNotificationConfig")
            });
            if wants_push.map_err(|invalid| invalid.prefixed("configuration"))? {
                return Err(no_push_notifications());
            }
        }
        Ok(message)
    }

    fn read_fields(fields: &mut Fields) -> Self {
        let parts: Vec<&RawValue> = fields.require("parts").unwrap_or_default();
        let parts = Option::from_iter(parts.into_iter().map(read_part));
        let parts = parts.ok_or("must each hold text, data, or a file's link or content in base64");
        Self {
            parts: fields.check("parts", parts).unwrap_or_default(),
            context_id: read_id(fields, "contextId"),
            task_id: read_id(fields, "taskId"),
            ..Self::default()
        }
    }

    /// Returns what is routed: the text, or else the first object, or else the names of the files.
    fn input(&self) -> Result<Content, Invalid> {
        let parts = || self.parts.iter();
        let text = Vec::from_iter(parts().filter_map(Part::as_text)).join("\n");
        let labels = parts()
            .filter_map(Part::as_file)
            .map(|it| format!("[{}]", it.label()));
        let inputs = [text.into()]
            .into_iter()
            .chain(parts().filter_map(Part::as_data).cloned());
        let mut inputs = inputs.chain([Vec::from_iter(labels).join("\n").into()]);
        let rule = "must hold a text that is not blank, an object or a file";
        (inputs.find(|it: &Content| it.check_input().is_ok()))
            .ok_or_else(|| Invalid::field("message.parts", rule))
    }

    pub(super) async fn send(
        mut self,
        service: Arc<Service>,
        admitted: AdmittedRequest,
        writer: Writer,
    ) -> Result<Response, RpcError> {
        let input = self.input()?;
        let has_text = self
            .parts
            .iter()
            .filter_map(Part::as_text)
            .any(|it| !it.trim().is_empty());
        self.parts.retain(|part| part.as_text().is_none());
        let mut waiting = None;
        if let Some(id) = &self.task_id {
            let own = &waiting
                .insert(service.runs().task(&admitted.arrival, id).await?)
                .conversation_id;
            if self.context_id.get_or_insert_with(|| own.clone()) != own {
                return Err(Invalid::field("message.contextId", "must be that of the task").into());
            }
        }
        let context_id = (self.context_id).unwrap_or_else(|| Uuid::new_v4().to_string());
        let mut request = RouteRequest {
            stream: self.is_streamed,
            router: self.router,
            answers: waiting.as_ref().and_then(|it| it.reply.asked.clone()),
            ..RouteRequest::with_parts(input, self.parts, &context_id)
        };
        request.overrides.split_input = (!has_text).then_some(false);
        let metadata = self.metadata.map(|it| ("metadata".to_owned(), it));
        let context = metadata.into_iter().chain(admitted.context_fields);
        let request = service.validate(request.with_context_fields(context.collect()))?;
        let (mut task, mut events) = service
            .route_task(admitted.arrival, request, waiting)
            .await?;
        if self.is_streamed {
            let events = stream::poll_fn(move |cx| events.poll_recv(cx));
            return Ok(writer.stream(task, events.map(Ok)));
        }
        while !self.returns_immediately
            && let Some(event) = events.recv().await
        {
            if let TaskEvent::End(ended, error) = event {
                writer.log_end(error);
                task = *ended;
            }
        }
        Ok(writer.result(writer.wrap("task", writer.task(&task))))
    }
}
