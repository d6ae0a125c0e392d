//! `GET /decisions`.

use std::sync::Arc;

use axum::response::Response;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{Problem, State};
use crate::json::Invalid;
use crate::server::{Params, json_response, page_size};
use crate::service::{Admin, DecisionFilter, DecisionRecord};

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct DecisionParams {
    /// The maximum number of decisions to list.
    #[param(minimum = 1, maximum = 1000, default = 100)]
    limit: Option<usize>,
    /// Lists only the decisions that selected this agent.
    agent: Option<String>,
    /// Lists only the decisions that went to the fallback agent, or only those that did not.
    fallback: Option<bool>,
    /// Lists only the decisions in which the model selected no agent, or only the others.
    no_match: Option<bool>,
    /// Lists only the decisions whose `probability` is below this.
    #[param(minimum = 0, maximum = 1)]
    below: Option<f64>,
}

#[derive(Serialize, ToSchema)]
struct Decisions {
    /// The decisions, newest first.
    decisions: Vec<Arc<DecisionRecord>>,
    /// Whether `server.record_inputs` is on.
    records_inputs: bool,
}

/// List the latest decisions
///
/// Each replica keeps its own last 1,000 in memory, including the requests that failed and those
/// whose client disconnected.
#[utoipa::path(
    get, path = "/decisions", tag = "Routing", operation_id = "list_decisions", params(DecisionParams),
    responses((status = 200, description = "The decisions that match every filter", body = Decisions))
)]
pub(super) async fn list(
    admin: Admin,
    rest: State,
    Params(params): Params<DecisionParams>,
) -> Result<Response, Problem> {
    let filter = DecisionFilter {
        limit: page_size(params.limit)?,
        agent: params.agent,
        fallback: params.fallback,
        no_match: params.no_match,
        below: params.below,
    };
    if let Some(below) = filter.below.filter(|below| !(0.0..=1.0).contains(below)) {
        let rule = format!("must be a probability from 0 to 1, got {below}");
        return Err(Invalid::field("below", rule).into());
    }
    Ok(json_response(&Decisions {
        decisions: rest.service.decisions(&admin, &filter),
        records_inputs: rest.service.settings().record_inputs,
    }))
}
