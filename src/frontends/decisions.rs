//! The latest decisions, kept in this replica's memory, and `GET /decisions`.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::SystemTime;

use axum::response::Response;
use serde::{Deserialize, Serialize, Serializer};
use utoipa::{IntoParams, ToSchema};

use super::access::Admin;
use super::body::reply;
use super::params::{Params, page_size};
use super::{Problem, State};
use crate::agent::{Content, name_key};
use crate::dispatch::{AgentResult, FallbackCause};
use crate::json::Invalid;
use crate::routing::{Decision, Mode, Reason, Request, RequestContext};
use crate::truncate;

/// With the two bounds below, a few megabytes at most.
const KEPT: usize = 1000;
/// The contenders; with thousands of agents, the rest are all near zero.
const KEPT_PROBABILITIES: usize = 10;
const KEPT_INPUT_BYTES: usize = 2048;

#[derive(Default)]
pub(super) struct DecisionLog(Mutex<VecDeque<Arc<DecisionRecord>>>);

/// A decision, in brief.
#[derive(Serialize, ToSchema)]
pub(super) struct DecisionRecord {
    /// The `id` of the reply.
    id: String,
    /// When the request ended, in milliseconds since 1970.
    time_ms: u64,
    /// What the model judged, if `server.record_inputs` is on. Of a long input, the start.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<serde_json::Value>)]
    input: Option<Content>,
    /// Whether `input` is only the start.
    input_truncated: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    router: Option<String>,
    dry_run: bool,
    mode: Mode,
    reason: Reason,
    #[serde(skip_serializing_if = "Option::is_none")]
    fallback_cause: Option<FallbackCause>,
    #[schema(required)]
    model: Option<String>,
    duration_ms: f64,
    selected: Vec<String>,
    /// The selected agents that gave no output.
    failed: Vec<String>,
    /// The ten highest, highest first.
    #[serde(serialize_with = "as_map")]
    #[schema(value_type = indexmap::IndexMap<String, f64>)]
    probabilities: Vec<(String, f64)>,
    /// The lowest probability among the selected agents; if the model selected none, the highest of all.
    #[schema(required)]
    probability: Option<f64>,
}

fn as_map<S: Serializer>(pairs: &[(String, f64)], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(pairs.iter().map(|(name, p)| (name, p)))
}

impl DecisionLog {
    pub(super) fn record(
        &self,
        origin: &RequestContext,
        request: &Request,
        decision: &Decision,
        results: &[AgentResult],
        with_input: bool,
    ) {
        let mut ranked: Vec<(&String, f64)> = decision
            .probabilities
            .iter()
            .map(|(name, p)| (name, *p))
            .collect();
        if ranked.len() > KEPT_PROBABILITIES {
            ranked.select_nth_unstable_by(KEPT_PROBABILITIES, |a, b| b.1.total_cmp(&a.1));
            ranked.truncate(KEPT_PROBABILITIES);
        }
        ranked.sort_by(|a, b| b.1.total_cmp(&a.1));
        let of_selected = decision
            .selected
            .iter()
            .filter_map(|name| decision.probabilities.get(name).copied());
        let (judged, text) = (request.judged(), request.judged().as_str());
        let input_truncated = with_input && text.len() > KEPT_INPUT_BYTES;
        let record = Arc::new(DecisionRecord {
            id: origin.id.clone(),
            time_ms: SystemTime::UNIX_EPOCH
                .elapsed()
                .map_or(0, |since| since.as_millis() as u64),
            input: with_input.then(|| match input_truncated {
                true => truncate::head(text, KEPT_INPUT_BYTES).into(),
                false => judged.clone(),
            }),
            input_truncated,
            router: request.router.clone(),
            dry_run: request.dry_run,
            mode: decision.mode,
            reason: decision.reason,
            fallback_cause: decision.fallback_cause,
            model: decision.model.clone(),
            duration_ms: decision.duration_ms,
            selected: decision.selected.clone(),
            failed: results
                .iter()
                .filter(|result| result.reply.is_none())
                .map(|result| result.agent.clone())
                .collect(),
            probability: of_selected
                .reduce(f64::min)
                .or(ranked.first().map(|(_, p)| *p)),
            probabilities: ranked
                .into_iter()
                .map(|(name, p)| (name.clone(), p))
                .collect(),
        });
        let mut records = self.records();
        records.truncate(KEPT - 1);
        records.push_front(record);
    }

    fn records(&self) -> MutexGuard<'_, VecDeque<Arc<DecisionRecord>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct DecisionFilter {
    /// How many to list.
    #[param(minimum = 1, maximum = 1000, default = 100)]
    limit: Option<usize>,
    /// Only those that selected this agent.
    agent: Option<String>,
    /// Only those that went, or did not go, to the fallback agent.
    fallback: Option<bool>,
    /// Only those in which the model selected, or did not select, nobody.
    no_match: Option<bool>,
    /// Only those whose `probability` is below this.
    #[param(minimum = 0, maximum = 1)]
    below: Option<f64>,
}

#[derive(Serialize, ToSchema)]
struct Decisions {
    /// The newest first.
    decisions: Vec<Arc<DecisionRecord>>,
    /// Whether `server.record_inputs` is on.
    records_inputs: bool,
}

/// List the latest decisions
///
/// Each replica keeps its own last 1,000 in memory.
#[utoipa::path(
    get, path = "/decisions", tag = "Routing", operation_id = "list_decisions", params(DecisionFilter),
    responses((status = 200, description = "The decisions that pass every filter", body = Decisions))
)]
pub(super) async fn list(
    _: Admin,
    app: State,
    Params(filter): Params<DecisionFilter>,
) -> Result<Response, Problem> {
    let limit = page_size(filter.limit)?;
    if let Some(bar) = filter.below.filter(|bar| !(0.0..=1.0).contains(bar)) {
        let rule = format!("must be a probability from 0 to 1, got {bar}");
        return Err(Invalid::field("below", rule).into());
    }
    let agent = filter.agent.as_deref().map(name_key);
    let all = app.decisions.records().clone();
    let passing = all.into_iter().filter(|record| {
        let no_match =
            record.selected.is_empty() || record.fallback_cause == Some(FallbackCause::NoMatch);
        agent
            .as_ref()
            .is_none_or(|agent| record.selected.iter().any(|name| name_key(name) == *agent))
            && filter
                .fallback
                .is_none_or(|wanted| wanted == (record.reason == Reason::Fallback))
            && filter.no_match.is_none_or(|wanted| wanted == no_match)
            && filter
                .below
                .is_none_or(|bar| record.probability.is_some_and(|p| p < bar))
    });
    Ok(reply(&Decisions {
        decisions: passing.take(limit).collect(),
        records_inputs: app.server.record_inputs,
    }))
}
