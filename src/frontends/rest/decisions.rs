//! The routes that read the decision log.

use axum::response::Response;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{Problem, State};
use crate::agent::name_key;
use crate::json::Invalid;
use crate::server::{Params, PathName, json_response, page_size, page_start};
use crate::service::{Admin, DecisionFilter, Export, LoggedDecision};

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct DecisionParams {
    /// The maximum number of decisions to list.
    #[param(minimum = 1, maximum = 1000, default = 100)]
    limit: Option<usize>,
    /// Lists only the decisions that selected this agent.
    agent: Option<String>,
    /// Lists only the decisions that selected an agent whose name contains this, in any letter case.
    agent_contains: Option<String>,
    /// Lists only the decisions that went to the fallback agent, or only those that did not.
    fallback: Option<bool>,
    /// Lists only the decisions in which the model selected no agent, or only the others.
    no_match: Option<bool>,
    /// Lists only the decisions in which an agent declined, or only the others.
    declined: Option<bool>,
    /// Lists only the decisions whose `probability` is below this.
    #[param(minimum = 0, maximum = 1)]
    below: Option<f64>,
    /// Lists only the decisions for the key of this name.
    key: Option<String>,
    /// Lists only the decisions of this named router.
    router: Option<String>,
    /// Lists only the decisions of this conversation.
    conversation_id: Option<String>,
    /// Lists only the decisions whose reply had this `x-request-id`.
    request_id: Option<String>,
    /// Lists only the decisions from this time on, in milliseconds since 1970.
    since_ms: Option<i64>,
    /// Lists only the decisions before this time, in milliseconds since 1970.
    until_ms: Option<i64>,
    /// The `next_cursor` of the previous page.
    cursor: Option<String>,
}

impl DecisionParams {
    fn into_filter(self) -> Result<DecisionFilter, Invalid> {
        if let Some(below) = self.below.filter(|below| !(0.0..=1.0).contains(below)) {
            let rule = format!("must be a probability from 0 to 1, got {below}");
            return Err(Invalid::field("below", rule));
        }
        let mut before = page_start(self.cursor)?;
        if let Some(until_ms) = self.until_ms.filter(|&it| it <= before.time_ms) {
            before.time_ms = until_ms;
            before.id.clear();
        }
        let key = |name: String| name_key(&name);
        Ok(DecisionFilter {
            limit: page_size(self.limit)?,
            before,
            since_ms: self.since_ms.unwrap_or(0),
            agent: self.agent.map(key),
            agent_part: self.agent_contains.map(key),
            owner: self.key,
            scope: Default::default(),
            router: self.router,
            conversation_id: self.conversation_id,
            request_id: self.request_id,
            fallback: self.fallback,
            no_match: self.no_match,
            declined: self.declined,
            below: self.below,
        })
    }
}

#[derive(Serialize, ToSchema)]
struct Decisions {
    /// The decisions, newest first.
    decisions: Vec<LoggedDecision>,
    /// Pass this as `cursor` to get the next page. It is absent on the last page.
    #[serde(skip_serializing_if = "Option::is_none")]
    next_cursor: Option<String>,
    /// Whether `server.record_inputs` is on.
    records_inputs: bool,
    /// Present and true if `decisions.persist` is on, so that the list covers every replica.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    persisted: bool,
}

/// List the latest decisions
///
/// This includes the requests that failed and those whose client disconnected. Each replica keeps
/// its own last 1,000 in memory, unless `decisions.persist` keeps those of all replicas in the store.
#[utoipa::path(
    get, path = "/decisions", tag = "Routing", operation_id = "list_decisions", params(DecisionParams),
    responses((status = 200, description = "The decisions that match every filter", body = Decisions))
)]
pub(super) async fn list(
    admin: Admin,
    service: State,
    Params(params): Params<DecisionParams>,
) -> Result<Response, Problem> {
    let page = service.decisions(&admin, params.into_filter()?).await?;
    Ok(json_response(&Decisions {
        decisions: page.items,
        next_cursor: page.next.map(|cursor| cursor.to_string()),
        records_inputs: service.settings().record_inputs,
        persisted: service.persists_decisions(),
    }))
}

/// Export one router's decisions as cases
///
/// A case expects the feedback that holds for it, or else the model's choice. Without `router`, it is the
/// default router. The reply is not paged; `limit` is how many are read at a time.
#[utoipa::path(
    get, path = "/decisions/export", tag = "Routing", operation_id = "export_decisions", params(DecisionParams),
    responses((status = 200, description = "The cases", body = Export))
)]
pub(super) async fn export(
    admin: Admin,
    service: State,
    Params(params): Params<DecisionParams>,
) -> Result<Response, Problem> {
    let filter = params.into_filter()?;
    let export = service.export_decisions(&admin, filter).await?;
    Ok(json_response(&export))
}

/// Read a decision
#[utoipa::path(
    get, path = "/decisions/{id}", tag = "Routing", operation_id = "read_decision",
    params(("id" = String, Path, description = "The `id` of the reply to the request")),
    responses((status = 200, description = "The decision", body = LoggedDecision))
)]
pub(super) async fn read(
    admin: Admin,
    service: State,
    PathName(id): PathName,
) -> Result<Response, Problem> {
    Ok(json_response(&service.decision(&admin, &id).await?))
}
