//! `GET /overlaps`.

use std::sync::Arc;

use axum::response::Response;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::access::Admin;
use super::body::reply;
use super::params::{Params, page_size};
use super::{Code, Problem, State};
use crate::decision::local::Overlap;

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct OverlapParams {
    /// How many pairs to list.
    #[param(minimum = 1, maximum = 1000, default = 100)]
    limit: Option<usize>,
}

#[derive(Serialize, ToSchema)]
struct Overlaps {
    /// The worst first.
    overlaps: Vec<Overlap>,
}

/// List the agents that overlap
///
/// The pairs of enabled agents that would take each other's traffic, as the local encoder sees it.
#[utoipa::path(
    get, path = "/overlaps", tag = "Agents", operation_id = "list_overlaps", params(OverlapParams),
    responses(
        (status = 200, description = "The pairs, with the examples that show it", body = Overlaps),
        (status = 409, description = "`conflict`: this server has only remote models"),
    )
)]
pub(super) async fn list(
    _: Admin,
    app: State,
    Params(params): Params<OverlapParams>,
) -> Result<Response, Problem> {
    let limit = page_size(params.limit)?;
    let encoder = app.router.chain.encoder().ok_or_else(|| {
        Problem::new(
            Code::Conflict,
            "overlaps are found by the local encoder; add a model of kind local, or a shortlist",
        )
    })?;
    let snapshot = app.router.registry.snapshot();
    let enabled = snapshot.all().filter(|entry| entry.spec.enabled);
    let found = encoder
        .overlaps(
            enabled.map(|entry| Arc::clone(&entry.candidate)).collect(),
            limit,
        )
        .await;
    let overlaps = found.map_err(|error| Problem::new(Code::DecisionFailed, error.to_string()))?;
    Ok(reply(&Overlaps { overlaps }))
}
