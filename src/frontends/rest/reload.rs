//! `POST /config/reload`.

use axum::response::Response;

use super::{Problem, State};
use crate::server::json_response;
use crate::service::{ConfigChanges, Operator};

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
