//! `GET /key`.

use axum::response::Response;

use crate::server::json_response;
use crate::service::{KeyView, Principal};

/// Read the caller's own key
#[utoipa::path(
    get, path = "/key", tag = "Operating", operation_id = "read_key",
    responses((status = 200, description = "The key's name, role and tags", body = KeyView))
)]
pub(super) async fn read(principal: Principal) -> Response {
    json_response(&principal.key())
}
