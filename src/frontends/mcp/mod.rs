//! `POST /mcp`, the router as an MCP server over Streamable HTTP. It keeps no session.

mod descriptions;
mod tools;

use std::sync::{Arc, Mutex};

use axum::body::{Body, to_bytes};
use axum::extract::State;
use axum::http::header::{ACCEPT, CONTENT_TYPE};
use axum::http::request::Parts;
use axum::http::{HeaderValue, Request, StatusCode};
use axum::response::{IntoResponse, Response};
use http_body_util::BodyExt;
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use serde::Deserialize;
use serde::de::IgnoredAny;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use self::tools::Tools;
use super::rpc::{RouterName, Rpc, RpcError};
use crate::json::Invalid;
use crate::server::sse::{self, ServerSentEvent};
use crate::server::{AdmittedRequest, IdempotencyHeader, Params, once};
use crate::service::{ErrorCode, Service, ServiceError};

/// The library reads the body again, parses it, and copies the result to compare it with the headers.
const BODY_COPIES: usize = 3;

pub(super) fn routes() -> OpenApiRouter<Rpc> {
    OpenApiRouter::default().routes(routes!(serve))
}

/// Serve MCP
///
/// Takes one JSON-RPC message of the Model Context Protocol, revision 2026-07-28 or one of 2025. The tools
/// are `ask` and `find_agents`.
#[utoipa::path(
    post, path = "/mcp", tag = "MCP and A2A", operation_id = "mcp", request_body = Object,
    params(RouterName, IdempotencyHeader),
    responses(
        (status = 200, description = "The JSON-RPC response, after any notifications of progress", content(
            (Object = "application/json"), (ServerSentEvent = "text/event-stream"),
        )),
        (status = 202, description = "The message was a notification"),
        (status = "4XX", description = "The message or its headers do not follow the protocol"),
    )
)]
async fn serve(
    State(Rpc(service)): State<Rpc>,
    Params(RouterName { router }): Params<RouterName>,
    head: Parts,
    admitted: AdmittedRequest,
) -> Result<Response, RpcError> {
    let router_name = router.clone().unwrap_or_default();
    let handler = |admitted| answer(service, router, head, admitted);
    once(admitted, router_name.as_bytes(), handler).await
}

async fn answer(
    service: Arc<Service>,
    router: Option<String>,
    mut head: Parts,
    admitted: AdmittedRequest,
) -> Result<Response, RpcError> {
    service.check_router(router.as_deref())?;
    let (body, log) = (String::from(Box::<str>::from(admitted.json)), admitted.log);
    let lease = &admitted.arrival.admission.lease;
    (lease.add(BODY_COPIES * body.len())).map_err(ServiceError::from)?;
    let tools = Arc::new(Tools {
        service,
        router,
        context_fields: admitted.context_fields,
        arrival: Mutex::new(Some(admitted.arrival)),
        log: Arc::clone(&log),
    });
    // As on every other route, these two headers are ignored. Only a request for progress gets a stream.
    let accepted = HeaderValue::from_static("application/json, text/event-stream");
    head.headers.insert(ACCEPT, accepted);
    (head.headers).insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    // The server has checked the host, the origin and the size.
    let config = StreamableHttpServerConfig::default()
        .disable_allowed_hosts()
        .with_max_request_body_bytes(usize::MAX)
        .with_legacy_session_mode(false)
        .with_json_response(true);
    let sessions = Arc::new(NeverSessionManager::default());
    let server = StreamableHttpService::new(move || Ok(Arc::clone(&tools)), sessions, config);
    let response = Box::pin(server.handle(Request::from_parts(head, body))).await;
    let response = response.map(Body::new);
    if sse::is_stream(&response) {
        // The log holds the request's memory, which is in use until the client has read the stream.
        return Ok(response.map(|body| Body::new(body.map_frame(move |frame| (frame, &log).0))));
    } else if log.is_finished() {
        // A tool has given its result, and has recorded how it ended.
        return Ok(response);
    }
    let (head, body) = response.into_parts();
    let body = to_bytes(body, usize::MAX).await.unwrap_or_default();
    let is_rpc_error = serde_json::from_slice::<Failure>(&body).is_ok();
    if is_rpc_error && head.status.is_success() {
        log.finish(
            StatusCode::UNPROCESSABLE_ENTITY,
            Some(ErrorCode::InvalidRequest),
        );
    } else if !is_rpc_error && !head.status.is_success() {
        let rule = format!("does not follow MCP: {}", String::from_utf8_lossy(&body));
        return Ok((
            head.status,
            RpcError::from(Invalid::field("the request", rule)),
        )
            .into_response());
    }
    Ok(Response::from_parts(head, body.into()))
}

/// A JSON-RPC response that is an error.
#[derive(Deserialize)]
struct Failure {
    #[serde(rename = "error")]
    _error: IgnoredAny,
}
