//! The routes for operators and for monitoring. The two probes need no key, and are answered even under
//! overload.

use axum::http::header::{CONNECTION, CONTENT_TYPE};
use axum::middleware::map_response;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use serde::Serialize;
use utoipa::ToSchema;

use super::{Problem, State};
use crate::agent::Content;
use crate::json::Fields;
use crate::server::{JsonBody, json_response};
use crate::service::{ConfigChanges, Erased, KeyView, Monitor, Operator, Principal, ServiceError};

/// Read the caller's own key
#[utoipa::path(
    get, path = "/key", tag = "Operating", operation_id = "read_key",
    responses((status = 200, description = "The key's name, role and tags", body = KeyView))
)]
pub(super) async fn key(principal: Principal) -> Response {
    json_response(&principal.key())
}

#[derive(ToSchema)]
#[schema(examples(json!({"user": "ann@example.com"})))]
struct EraseRequest {
    /// The requests' `context.user`, which is usually text. `42` and `"42"` are the same user.
    #[schema(value_type = serde_json::Value)]
    user: Content,
}

/// Erase a user's data
///
/// Deletes every conversation, stored run, decision and label that came from requests with this
/// `context.user`, whichever key made them.
#[utoipa::path(
    post, path = "/erase", tag = "Operating", operation_id = "erase_user", request_body = EraseRequest,
    responses((status = 200, description = "How many were deleted", body = Erased))
)]
pub(super) async fn erase(
    admin: Operator,
    service: State,
    body: JsonBody,
) -> Result<Response, Problem> {
    let request = Fields::read(&body.json, |fields| EraseRequest {
        user: fields.require("user").unwrap_or_else(|| "".into()),
    })?;
    let erased = service.erase_user(&admin, &request.user).await?;
    Ok(json_response(&erased))
}

/// Read the config file again
///
/// SIGHUP does the same. Only the replica that gets this request reloads. Requests in flight finish
/// under the old settings.
#[utoipa::path(
    post, path = "/config/reload", tag = "Operating", operation_id = "reload_config",
    responses(
        (status = 200, description = "The next request has the new settings", body = ConfigChanges),
        (status = 409, description = "`conflict`: the server has no config file"),
        (status = 422, description = "`invalid_request`: the file cannot be used, and nothing has changed"),
    )
)]
pub(super) async fn reload(operator: Operator, service: State) -> Result<Response, Problem> {
    Ok(json_response(&service.request_reload(&operator).await?))
}

#[derive(Serialize, ToSchema)]
struct Health {
    #[schema(example = "ok")]
    status: &'static str,
}

/// Check that the process is alive
#[utoipa::path(
    get, path = "/healthz", tag = "Operating", operation_id = "healthz", security(()),
    responses((status = 200, description = "The process is alive", body = Health))
)]
pub(super) async fn live() -> Response {
    json_response(&Health { status: "ok" })
}

/// Check that the server accepts requests
///
/// It stays ready during a database outage, because routing continues.
#[utoipa::path(
    get, path = "/readyz", tag = "Operating", operation_id = "readyz", security(()),
    responses(
        (status = 200, description = "The server is ready", body = Health),
        (status = 503, description = "The server is starting or shutting down"),
    )
)]
pub(super) async fn ready(service: State) -> Result<Response, Problem> {
    if service.is_draining() {
        return Err(ServiceError::ShuttingDown.into());
    }
    Ok(live().await)
}

/// The routes of a server whose service has yet to start. Each reply closes its connection, so that the
/// client's next request can reach the service.
pub(crate) fn starting() -> axum::Router {
    let close = async |response: Response| ([(CONNECTION, "close")], response);
    axum::Router::new()
        .route("/healthz", get(live))
        .fallback(async || Problem::from(ServiceError::Starting))
        .layer(map_response(close))
}

/// Read the metrics
#[utoipa::path(
    get, path = "/metrics", tag = "Operating", operation_id = "metrics",
    responses((status = 200, description = "The metrics, for Prometheus", body = String, content_type = "application/openmetrics-text"))
)]
pub(super) async fn metrics(monitor: Monitor, service: State) -> Response {
    let media_type = "application/openmetrics-text; version=1.0.0; charset=utf-8";
    ([(CONTENT_TYPE, media_type)], service.metrics(&monitor)).into_response()
}
