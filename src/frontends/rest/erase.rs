//! `POST /erase`.

use axum::response::Response;
use utoipa::ToSchema;

use super::{Problem, State};
use crate::agent::Content;
use crate::json::Fields;
use crate::server::{JsonBody, json_response};
use crate::service::{Erased, Operator};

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
