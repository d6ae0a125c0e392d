//! The most recent decisions, which each replica keeps in its own memory.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::SystemTime;

use serde::{Serialize, Serializer};
use utoipa::ToSchema;
use utoipa::openapi::schema::{ObjectBuilder, OneOfBuilder, Schema, Type};
use utoipa::openapi::{Ref, RefOr};

use super::ErrorCode;
use super::ending::{EndedRequest, Ending, UNDECIDED};
use crate::agent::{Content, name_key};
use crate::dispatch::FallbackCause;
use crate::routing::{Decision, Mode, Reason};
use crate::truncate;

/// With the two limits below, this keeps the log to a few megabytes.
const MAX_RECORDS: usize = 1000;
/// With thousands of agents, all but the first few probabilities are near zero.
const MAX_PROBABILITIES: usize = 10;
const MAX_INPUT_BYTES: usize = 2048;

pub(super) struct DecisionLog {
    /// Newest first.
    records: Mutex<VecDeque<Arc<DecisionRecord>>>,
    record_inputs: bool,
}

/// A summary of one routed request.
#[derive(Serialize, ToSchema)]
pub(crate) struct DecisionRecord {
    /// The `id` of the reply.
    id: String,
    /// When the request ended, in milliseconds since 1970.
    time_ms: u64,
    /// What the model decided on, if `server.record_inputs` is on. A long input is truncated.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<serde_json::Value>)]
    input: Option<Content>,
    /// Whether `input` was truncated.
    input_truncated: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    router: Option<String>,
    dry_run: bool,
    mode: Mode,
    #[serde(serialize_with = "reason_or_undecided")]
    #[schema(required, schema_with = reason_schema)]
    reason: Option<Reason>,
    #[serde(skip_serializing_if = "Option::is_none")]
    fallback_cause: Option<FallbackCause>,
    #[schema(required)]
    model: Option<String>,
    /// The time spent on deciding.
    duration_ms: f64,
    selected: Vec<String>,
    /// The selected agents that gave no output.
    failed: Vec<String>,
    /// The ten highest probabilities, highest first.
    #[serde(serialize_with = "as_map")]
    #[schema(value_type = indexmap::IndexMap<String, f64>)]
    probabilities: Vec<(String, f64)>,
    /// The lowest probability among the selected agents, or the highest of all if the model selected none.
    #[schema(required)]
    probability: Option<f64>,
    /// The code of the error that the caller got, if the request failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<ErrorCode>,
    /// Present and true if the client disconnected before the request ended.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    abandoned: bool,
}

fn as_map<S: Serializer>(pairs: &[(String, f64)], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(pairs.iter().map(|(name, p)| (name, p)))
}

fn reason_or_undecided<S: Serializer>(
    reason: &Option<Reason>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(reason.map_or(UNDECIDED, Reason::name))
}

fn reason_schema() -> impl Into<RefOr<Schema>> {
    let undecided = ObjectBuilder::new()
        .schema_type(Type::String)
        .enum_values(Some([UNDECIDED]));
    OneOfBuilder::new()
        .item(Ref::from_schema_name("Reason"))
        .item(undecided)
        .description(Some(
            "Why the agents were selected, or `undecided` if the request ended without a decision.",
        ))
}

/// Selects records. Each condition that is `None` matches every record.
pub(crate) struct DecisionFilter {
    pub limit: usize,
    pub agent: Option<String>,
    pub fallback: Option<bool>,
    pub no_match: Option<bool>,
    pub below: Option<f64>,
}

impl DecisionLog {
    pub(super) fn new(record_inputs: bool) -> Self {
        Self {
            records: Mutex::default(),
            record_inputs,
        }
    }

    pub(super) fn record(&self, ended: &EndedRequest) {
        let record = Arc::new(DecisionRecord::new(ended, self.record_inputs));
        let mut records = self.lock();
        records.truncate(MAX_RECORDS - 1);
        records.push_front(record);
    }

    pub(super) fn list(&self, filter: &DecisionFilter) -> Vec<Arc<DecisionRecord>> {
        let agent = filter.agent.as_deref().map(name_key);
        // Filtering a copy keeps the lock, which every request takes, short.
        let all = self.lock().clone();
        let matching = all.into_iter().filter(|record| {
            let selected = |key: &String| record.selected.iter().any(|name| name_key(name) == *key);
            let is_fallback = record.reason == Some(Reason::Fallback);
            agent.as_ref().is_none_or(selected)
                && filter.fallback.is_none_or(|wanted| wanted == is_fallback)
                && filter
                    .no_match
                    .is_none_or(|wanted| wanted == record.is_no_match())
                && filter
                    .below
                    .is_none_or(|below| record.probability.is_some_and(|p| p < below))
        });
        matching.take(filter.limit).collect()
    }

    fn lock(&self) -> MutexGuard<'_, VecDeque<Arc<DecisionRecord>>> {
        self.records.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl DecisionRecord {
    fn new(ended: &EndedRequest, with_input: bool) -> Self {
        let EndedRequest {
            request, decision, ..
        } = *ended;
        let input = request.model_input();
        let input_truncated = with_input && input.as_str().len() > MAX_INPUT_BYTES;
        let probabilities = decision.map(top_probabilities).unwrap_or_default();
        let lowest_selected = decision.and_then(|decision| {
            let selected = decision.selected.iter();
            let known = selected.filter_map(|name| decision.probabilities.get(name).copied());
            known.reduce(f64::min)
        });
        let without_output = ended.all_results().filter(|result| result.reply.is_none());
        Self {
            id: ended.context.id.clone(),
            time_ms: SystemTime::UNIX_EPOCH
                .elapsed()
                .map_or(0, |since| since.as_millis() as u64),
            input: if input_truncated {
                Some(truncate::head(input.as_str(), MAX_INPUT_BYTES).into())
            } else {
                with_input.then(|| input.clone())
            },
            input_truncated,
            router: request.router.clone(),
            dry_run: request.dry_run,
            mode: Mode::of(&request.settings),
            reason: decision.map(|decision| decision.reason),
            fallback_cause: decision.and_then(|decision| decision.fallback_cause),
            model: decision.and_then(|decision| decision.model.clone()),
            duration_ms: ended.decision_ms,
            selected: decision
                .map(|decision| decision.selected.clone())
                .unwrap_or_default(),
            failed: without_output.map(|result| result.agent.clone()).collect(),
            probability: lowest_selected.or(probabilities.first().map(|(_, p)| *p)),
            probabilities,
            error: match ended.ending {
                Ending::Failed(code) => Some(code),
                Ending::Answered | Ending::Abandoned => None,
            },
            abandoned: ended.ending == Ending::Abandoned,
        }
    }

    /// Whether a model answered, and selected no agent.
    fn is_no_match(&self) -> bool {
        (self.reason.is_some() && self.selected.is_empty())
            || self.fallback_cause == Some(FallbackCause::NoMatch)
    }
}

fn top_probabilities(decision: &Decision) -> Vec<(String, f64)> {
    let mut ranked: Vec<(&String, &f64)> = decision.probabilities.iter().collect();
    if ranked.len() > MAX_PROBABILITIES {
        ranked.select_nth_unstable_by(MAX_PROBABILITIES, |a, b| b.1.total_cmp(a.1));
        ranked.truncate(MAX_PROBABILITIES);
    }
    ranked.sort_by(|a, b| b.1.total_cmp(a.1));
    ranked
        .into_iter()
        .map(|(name, p)| (name.clone(), *p))
        .collect()
}
