//! `POST /a2a`, the router as an A2A agent over JSON-RPC, for versions 1.0 and 0.3.

mod card;
mod list;
mod params;
mod send;
mod writer;

use std::sync::Arc;

use axum::extract::State;
use axum::http::HeaderMap;
use axum::response::Response;
use futures_util::{FutureExt, stream};
use serde_json::Value;
use serde_json::value::RawValue;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use self::params::{read, read_id};
use self::writer::Writer;
use super::rpc::{RouterName, Rpc, RpcError};
use crate::json::Invalid;
use crate::protocols::a2a::{RpcMethod, Version, codes};
use crate::server::sse::{self, ServerSentEvent, json_event};
use crate::server::{AdmittedRequest, HttpError, IdempotencyHeader, Params, once};
use crate::service::{ErrorCode, Service, ServiceError, TaskEvent, TaskState};

pub(super) fn routes() -> OpenApiRouter<Rpc> {
    OpenApiRouter::default()
        .routes(routes!(serve))
        .routes(routes!(card::read))
}

/// Serve A2A
///
/// Takes one JSON-RPC request of the Agent2Agent protocol, version 1.0 or 0.3. A context is a
/// conversation, and a task can be read, resumed and cancelled for 24 hours.
#[utoipa::path(
    post, path = "/a2a", tag = "MCP and A2A", operation_id = "a2a", request_body = Object,
    params(RouterName, IdempotencyHeader),
    responses(
        (status = 200, description = "The JSON-RPC response, or a stream of them", content(
            (Object = "application/json"), (ServerSentEvent = "text/event-stream"),
        )),
        (status = 422, description = "The query string is not valid, or `idempotency_key_reused`"),
    )
)]
async fn serve(
    State(Rpc(service)): State<Rpc>,
    Params(RouterName { router }): Params<RouterName>,
    headers: HeaderMap,
    admitted: AdmittedRequest,
) -> Result<Response, RpcError> {
    let router_name = router.clone().unwrap_or_default();
    let handler = |admitted: AdmittedRequest| async move {
        let (log, mut envelope) = (Arc::clone(&admitted.log), Envelope::default());
        let result = answer(service, router, &headers, admitted, &mut envelope).await;
        result.or_else(|mut error| {
            log.fail(error.cause());
            error.id = envelope.id;
            error.code = error.code.or(match error.cause().code() {
                ErrorCode::InvalidRequest => Some(codes::INVALID_PARAMS),
                ErrorCode::NotFound => Some(codes::TASK_NOT_FOUND),
                ErrorCode::Conflict => Some(codes::UNSUPPORTED_OPERATION),
                _ => None,
            });
            if envelope.expects_events && error.code.is_some() {
                return Ok(sse::from_events(stream::iter([json_event(
                    None,
                    &error.body(),
                )])));
            }
            Err(error)
        })
    };
    once(admitted, router_name.as_bytes(), handler).await
}

/// What an error's response needs to know about its request, as far as that has been read.
#[derive(Default)]
struct Envelope {
    id: Value,
    /// A client of version 0.3 cannot read anything else after it has asked for a stream.
    expects_events: bool,
}

async fn answer(
    service: Arc<Service>,
    router: Option<String>,
    headers: &HeaderMap,
    mut admitted: AdmittedRequest,
    envelope: &mut Envelope,
) -> Result<Response, RpcError> {
    let json = std::mem::take(&mut admitted.json);
    let head = read(&json, |fields| {
        envelope.id = fields.require("id").unwrap_or_default();
        if fields.get::<String>("jsonrpc").as_deref() != Some("2.0") {
            fields.reject("jsonrpc", "must be \"2.0\"");
        }
        (
            fields.require("method").unwrap_or_default(),
            fields.get("params"),
        )
    });
    let (name, params): (String, Option<&RawValue>) =
        head.map_err(|invalid| RpcError::with_code(codes::INVALID_REQUEST, invalid))?;
    let (method, version) = method(&name, headers)?;
    envelope.expects_events =
        version == Version::V03 && matches!(method, RpcMethod::Stream | RpcMethod::Subscribe);
    let params = params.filter(|it| it.get().starts_with('{'));
    let params = params.ok_or_else(|| Invalid::field("params", "must be an object"))?;
    let writer = Writer::new(version, envelope.id.clone(), Arc::clone(&admitted.log));
    let (runs, arrival) = (Arc::clone(service.runs()), &admitted.arrival);
    let task_id = || {
        let id = read(params, |fields| read_id(fields, "id"))?;
        id.ok_or_else(|| Invalid::field("id", "is required"))
    };
    match method {
        RpcMethod::Send | RpcMethod::Stream => {
            let mut message = send::Message::read(params)?;
            drop(json);
            (message.router, message.is_streamed) = (router, method == RpcMethod::Stream);
            Box::pin(message.send(service, admitted, writer)).await
        }
        RpcMethod::Get => Ok(writer.result(writer.task(&runs.task(arrival, &task_id()?).await?))),
        RpcMethod::List => Ok(writer.result(list::page(&service, arrival, params, &writer).await?)),
        RpcMethod::Cancel => match service.cancel_task(arrival, &task_id()?).await? {
            task if task.state == TaskState::Canceled => Ok(writer.result(writer.task(&task))),
            _ => Err(RpcError::with_code(codes::TASK_NOT_CANCELABLE, has_ended())),
        },
        RpcMethod::Subscribe => {
            let task = runs.task(arrival, &task_id()?).await?;
            if !matches!(task.state, TaskState::Working | TaskState::InputRequired) {
                return Err(has_ended().into());
            }
            let id = task.id.clone();
            let ending = async move { runs.task_at_rest(&admitted.arrival, &id).await };
            let ending = ending.map(|ended| ended.map(|it| TaskEvent::End(Box::new(it), None)));
            Ok(writer.stream(task, ending.into_stream()))
        }
    }
}

fn has_ended() -> ServiceError {
    ServiceError::Conflict("the task has already ended".into())
}

fn method(name: &str, headers: &HeaderMap) -> Result<(RpcMethod, Version), RpcError> {
    let version = headers.get("a2a-version").filter(|it| !it.is_empty());
    if version.is_some_and(|it| it.to_str().ok().and_then(Version::from_name).is_none()) {
        let invalid = Invalid::field("A2A-Version", "must be 1.0 or 0.3");
        return Err(RpcError::with_code(codes::VERSION_NOT_SUPPORTED, invalid));
    }
    RpcMethod::from_name(name).ok_or_else(|| match name.to_ascii_lowercase() {
        name if name.contains("pushnotification") => send::no_push_notifications(),
        name if name.contains("extended") => {
            let cause = HttpError::NotFound(
                "there is no extended card; send the key when you read the card",
            );
            RpcError::with_code(codes::UNSUPPORTED_OPERATION, cause)
        }
        _ => {
            let cause = HttpError::NotFound("there is no such method in A2A 1.0 or 0.3");
            RpcError::with_code(codes::METHOD_NOT_FOUND, cause)
        }
    })
}
