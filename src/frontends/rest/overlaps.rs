//! `GET /overlaps`.

use axum::response::Response;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{Problem, State};
use crate::local_model::Overlap;
use crate::server::{Params, json_response, page_size};
use crate::service::Admin;

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct OverlapParams {
    /// The maximum number of pairs to list.
    #[param(minimum = 1, maximum = 1000, default = 100)]
    limit: Option<usize>,
}

#[derive(Serialize, ToSchema)]
struct Overlaps {
    /// The pairs, with the most severe overlap first.
    overlaps: Vec<Overlap>,
}

/// List the agents that overlap
///
/// Lists the pairs of enabled agents that would take each other's traffic, according to the local encoder.
#[utoipa::path(
    get, path = "/overlaps", tag = "Agents", operation_id = "list_overlaps", params(OverlapParams),
    responses(
        (status = 200, description = "The pairs, with the examples that overlap", body = Overlaps),
        (status = 409, description = "`conflict`: this server has only remote models"),
    )
)]
pub(super) async fn list(
    admin: Admin,
    service: State,
    Params(params): Params<OverlapParams>,
) -> Result<Response, Problem> {
    let overlaps = service.overlaps(&admin, page_size(params.limit)?).await?;
    Ok(json_response(&Overlaps { overlaps }))
}
