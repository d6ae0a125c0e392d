//! The summary of one routed request that the decision log keeps. Its short names are stored inline,
//! because many small allocations that outlive their requests slow down the allocator.

use std::collections::BTreeSet;
use std::sync::Arc;

use compact_str::CompactString;
use serde::{Serialize, Serializer};
use utoipa::ToSchema;
use utoipa::openapi::schema::{ObjectBuilder, OneOfBuilder, Schema, Type};
use utoipa::openapi::{Ref, RefOr};

use super::ErrorCode;
use super::ending::{EndedRequest, Ending, UNDECIDED};
use crate::agent::{Content, Scope, Turn, name_key};
use crate::dispatch::{AgentResult, FallbackCause};
use crate::routing::{Decision, Mode, Reason};
use crate::store::{DecisionColumns, Origin, now_millis};
use crate::{json, truncate};

/// With thousands of agents, all but the first few probabilities are near zero.
const MAX_PROBABILITIES: usize = 10;
const MAX_INPUT_BYTES: usize = 2048;
const MAX_TURN_BYTES: usize = 1024;
const MAX_CANDIDATES: usize = 200;
/// About what a record takes in memory apart from its texts, and what each name adds to that.
const RECORD_BYTES: usize = 512;
const NAME_BYTES: usize = 48;

/// The records of one key and the same teams. A full log makes room in its largest group, so that a
/// busy key or team does not push out the records of the others.
pub(super) type RecordGroup = (Option<Arc<str>>, BTreeSet<String>);

/// A summary of one routed request.
#[derive(Serialize, ToSchema)]
pub(crate) struct DecisionRecord {
    /// The `id` of the reply.
    pub(super) id: String,
    /// When the request ended, in milliseconds since 1970.
    pub(super) time_ms: i64,
    /// The name of the caller's key.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>)]
    key: Option<Arc<str>>,
    /// The tags that the key was limited to.
    #[serde(skip_serializing_if = "Scope::is_unlimited")]
    #[schema(value_type = Option<Vec<String>>)]
    key_tags: Scope,
    /// The tags of the teams whose agents were called.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    teams: BTreeSet<String>,
    /// The caller's own `x-request-id`, if it sent one.
    #[serde(skip_serializing_if = "Option::is_none")]
    request_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    conversation_id: Option<String>,
    /// What the model decided on, if `server.record_inputs` is on. A long input is truncated.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<serde_json::Value>)]
    input: Option<Content>,
    /// Whether `input` was truncated.
    input_truncated: bool,
    /// Present and true if the model decided on a `decision_input`, which no agent got.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    has_decision_input: bool,
    /// Present and true if `split_input` gave each agent only a part of the input.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    split: bool,
    /// Present and true if there were earlier turns.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    has_history: bool,
    /// The turns that a model is shown, shortened, if `server.record_inputs` is on.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    history: Vec<Turn>,
    /// The candidates, if the request narrowed them to at most 200.
    #[serde(skip_serializing_if = "Option::is_none")]
    agents: Option<Vec<String>>,
    /// Present and true if the request narrowed its candidates, but to more than `agents` can list.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    agents_omitted: bool,
    /// Present and true if the request changed the question's wording.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    own_question: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    router: Option<String>,
    dry_run: bool,
    mode: Mode,
    #[schema(required, schema_with = reason_schema)]
    reason: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    fallback_cause: Option<FallbackCause>,
    #[schema(required, value_type = Option<String>)]
    model: Option<CompactString>,
    /// The time spent on deciding.
    duration_ms: f64,
    #[schema(value_type = Vec<String>)]
    selected: Vec<CompactString>,
    /// Which round of calls `selected` belongs to. It is left out for the first.
    #[serde(skip_serializing_if = "Option::is_none")]
    round: Option<usize>,
    /// The agents that declined, in the order of their calls.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    declined: Vec<String>,
    /// The request's `exclude_agents`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    excluded: Vec<String>,
    /// The other selected agents that gave no output.
    failed: Vec<String>,
    /// The ten highest probabilities, highest first.
    #[serde(serialize_with = "as_map")]
    #[schema(value_type = indexmap::IndexMap<String, f64>)]
    probabilities: Vec<(CompactString, f64)>,
    /// The lowest probability among the selected agents, or the highest of all if the model selected none.
    #[schema(required)]
    probability: Option<f64>,
    /// The code of the error that the caller got, if the request failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<ErrorCode>,
    /// Present and true if the client disconnected before the request ended.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    abandoned: bool,
    /// Stored for the feedback on this decision, and never shown.
    #[serde(skip_serializing_if = "is_anonymous")]
    #[schema(ignore, value_type = Object)]
    pub(super) origin: Origin,
}

fn is_anonymous(origin: &Origin) -> bool {
    origin.subjects().next().is_none()
}

fn as_map<S: Serializer>(pairs: &[(CompactString, f64)], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(pairs.iter().map(|(name, p)| (name, p)))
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

impl DecisionRecord {
    pub(super) fn new(ended: &EndedRequest, with_input: bool) -> Self {
        let (request, decision) = (ended.request, ended.decision);
        let input = request.model_input();
        let input_truncated = with_input && input.as_str().len() > MAX_INPUT_BYTES;
        let probabilities = decision.map(top_probabilities).unwrap_or_default();
        let selected = decision.iter().flat_map(|it| &it.selected);
        let probability_of = |name| decision?.probabilities.get::<String>(name).copied();
        let lowest_selected = selected.clone().filter_map(probability_of).reduce(f64::min);
        let without_output = ended
            .all_results()
            .filter(|it| it.reply.is_none() && !it.has_no_part);
        let (declined, failed): (Vec<_>, _) = without_output.partition(|it| it.is_declined());
        let names =
            |results: Vec<&AgentResult>| results.iter().map(|it| it.agent.clone()).collect();
        let (context, progress) = (ended.context, ended.progress);
        let candidates = progress.own_candidates.as_ref();
        let listed = candidates.filter(|all| all.len() <= MAX_CANDIDATES);
        let history = progress.history.iter().filter(|_| with_input);
        let history = history.map(|turn| Turn {
            agent: turn.agent.as_deref().map(truncated),
            ..Turn::new(turn.role, truncated(&turn.content))
        });
        Self {
            id: context.id.clone(),
            time_ms: now_millis(),
            key: (!context.owner.is_empty()).then(|| Arc::clone(&context.owner)),
            key_tags: context.scope.clone(),
            teams: progress.teams.clone(),
            request_id: (context.request_id() != context.id).then(|| context.request_id().into()),
            conversation_id: request.conversation_id.clone(),
            has_decision_input: request.decision_input.is_some(),
            split: ended.all_results().any(|it| it.input.is_some()),
            has_history: !progress.history.is_empty(),
            history: history.collect(),
            agents: listed.map(|all| all.iter().map(|it| it.spec.name.clone()).collect()),
            own_question: request.has_own_wording,
            agents_omitted: candidates.is_some() != listed.is_some(),
            input: if input_truncated {
                Some(truncate::head(input.as_str(), MAX_INPUT_BYTES).into())
            } else {
                with_input.then(|| input.clone())
            },
            input_truncated,
            router: request.router.clone(),
            dry_run: request.dry_run,
            mode: Mode::of(&request.settings),
            reason: decision.map_or(UNDECIDED, |it| json::name(&it.reason)),
            fallback_cause: decision.and_then(|decision| decision.fallback_cause),
            model: decision.and_then(|decision| decision.model.as_ref().map(Into::into)),
            duration_ms: ended.decision_ms,
            selected: selected.map(Into::into).collect(),
            round: decision.map(|it| it.round).filter(|&round| round > 1),
            declined: names(declined),
            excluded: request.exclude_agents.clone(),
            failed: names(failed),
            probability: lowest_selected.or(probabilities.first().map(|(_, p)| *p)),
            probabilities,
            error: match ended.ending {
                Ending::Failed(code) => Some(code),
                Ending::Answered | Ending::Abandoned => None,
            },
            abandoned: ended.ending == Ending::Abandoned,
            origin: context.origin.clone(),
        }
    }

    pub(super) fn group(&self) -> RecordGroup {
        (self.key.clone(), self.teams.clone())
    }

    pub(super) fn to_json(&self) -> String {
        Box::<str>::from(json::raw(self)).into()
    }

    pub(super) fn columns(&self) -> DecisionColumns<'_> {
        DecisionColumns {
            id: &self.id,
            time_ms: self.time_ms,
            owner: self.key.as_deref().unwrap_or_default(),
            scope: self.key_tags.clone(),
            teams: Scope::limited_to(self.teams.iter().cloned()),
            router: self.router.as_deref().unwrap_or_default(),
            conversation_id: self.conversation_id.as_deref().unwrap_or_default(),
            request_id: self.request_id.as_ref().unwrap_or(&self.id),
            agents: self.selected.iter().map(|name| name_key(name)).collect(),
            is_fallback: self.reason == json::name(&Reason::Fallback),
            is_no_match: (self.reason != UNDECIDED && self.selected.is_empty())
                || self.fallback_cause == Some(FallbackCause::NoMatch),
            is_declined: !self.declined.is_empty(),
            probability: self.probability,
            origin: &self.origin,
        }
    }

    /// About how much memory the record takes.
    pub(super) fn bytes(&self) -> usize {
        let names = self.selected.len()
            + self.declined.len()
            + self.excluded.len()
            + self.failed.len()
            + self.teams.len()
            + self.probabilities.len()
            + self.agents.as_ref().map_or(0, Vec::len);
        let turns = self.history.iter().map(|turn| turn.content.len());
        let input = self.input.as_ref().map_or(0, |it| it.as_str().len());
        RECORD_BYTES + names * NAME_BYTES + input + turns.sum::<usize>()
    }
}

fn truncated(text: &str) -> String {
    truncate::ends(text, MAX_TURN_BYTES, truncate::GAP)
}

fn top_probabilities(decision: &Decision) -> Vec<(CompactString, f64)> {
    let mut ranked: Vec<(&String, &f64)> = decision.probabilities.iter().collect();
    if ranked.len() > MAX_PROBABILITIES {
        ranked.select_nth_unstable_by(MAX_PROBABILITIES, |a, b| b.1.total_cmp(a.1));
        ranked.truncate(MAX_PROBABILITIES);
    }
    ranked.sort_by(|a, b| b.1.total_cmp(a.1));
    Vec::from_iter(ranked.into_iter().map(|(name, p)| (name.into(), *p)))
}
