//! The probes. They need no key, and are never shed.

use std::sync::atomic::Ordering::Relaxed;

use axum::response::Response;
use serde::Serialize;
use utoipa::ToSchema;

use super::body::reply;
use super::{Code, Problem, State};

#[derive(Serialize, ToSchema)]
struct Health {
    #[schema(example = "ok")]
    status: &'static str,
}

/// Check that the process is alive
#[utoipa::path(
    get, path = "/healthz", tag = "Operating", operation_id = "healthz", security(()),
    responses((status = 200, description = "It is", body = Health))
)]
pub(super) async fn live() -> Response {
    reply(&Health { status: "ok" })
}

/// Check that the server takes requests
///
/// It stays ready through a database outage, since routing goes on.
#[utoipa::path(
    get, path = "/readyz", tag = "Operating", operation_id = "readyz", security(()),
    responses(
        (status = 200, description = "It does", body = Health),
        (status = 503, description = "It is shutting down"),
    )
)]
pub(super) async fn ready(app: State) -> Result<Response, Problem> {
    if app.draining.load(Relaxed) {
        return Err(Problem::new(
            Code::Overloaded,
            "the server is shutting down",
        ));
    }
    Ok(live().await)
}
