//! The routes for monitoring. The two probes need no key, and are answered even under overload.

use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use utoipa::ToSchema;

use super::{Problem, State};
use crate::server::json_response;
use crate::service::{Monitor, ServiceError};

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
        (status = 503, description = "The server is shutting down"),
    )
)]
pub(super) async fn ready(service: State) -> Result<Response, Problem> {
    if service.is_draining() {
        return Err(ServiceError::ShuttingDown.into());
    }
    Ok(live().await)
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
