//! Routes the cases, and keeps the parts of each decision that the metrics and the tuning need.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures_util::{StreamExt, stream};

use super::{AgentSet, Case, Evaluation};
use crate::agent::Threshold;
use crate::chain::ChainResult;
use crate::decision::{Choice, Usage, Verdict};
use crate::dispatch::FallbackCause;
use crate::routing::{Decision, Router, RoutingSettings, planner};

/// The lowest threshold that tuning tries. A less probable agent matters only if it ranks first.
const NEGLIGIBLE: f64 = 0.01;

/// The router's result for one case.
#[derive(Clone, Default)]
pub(super) struct Prediction {
    /// Why there is no decision. Such a case counts as wrong in every metric.
    pub failure: Option<String>,
    /// The indices of the selected agents, not counting the fallback agent.
    pub selected: Vec<usize>,
    /// Agent indices with their probabilities, most probable first, without the negligible ones.
    pub ranked: Vec<(usize, f64)>,
    /// The probability of "none of these".
    pub none: Option<f64>,
    /// The accepted answer. `None` if no model answered.
    pub verdict: Option<RecordedVerdict>,
    /// The value that the chain compares with `accept_above`.
    pub confidence: f64,
    /// The index in the chain of the model whose answer was accepted.
    pub stage: Option<usize>,
    pub duration_ms: f64,
    pub usage: Usage,
    pub warnings: Vec<String>,
}

/// A model's verdict, kept so that tuning can run the planner on it again with other thresholds.
///
/// It leaves out the candidates that no threshold tried by tuning can select. With hundreds of
/// agents those are nearly all, and they would dominate both the memory and the search time.
#[derive(Clone)]
pub(super) struct RecordedVerdict {
    verdict: Verdict,
    /// The agent index of each candidate in `verdict`.
    agents: Vec<usize>,
}

impl RecordedVerdict {
    fn new(result: &ChainResult, agents: &AgentSet) -> Option<Self> {
        let verdict = &result.accepted()?.answer.verdict;
        let chosen = match verdict {
            Verdict::Choice(choice) => choice.chosen,
            Verdict::Relevance(_) => None,
        };
        let candidates = result.questions.candidates.iter();
        let agent_indices: Vec<usize> = candidates
            .map(|candidate| agents.index_of(&candidate.name))
            .collect::<Option<_>>()?;
        let is_selectable = |&(candidate, p): &(usize, f64)| {
            let own = agents.spec(agent_indices[candidate]).activation_threshold;
            p >= NEGLIGIBLE || own.is_some_and(|own| p >= own.get())
        };
        let selectable = planner::probabilities(verdict).filter(is_selectable);
        // The planner breaks ties by the order of the candidates, so that order must be preserved.
        let kept = BTreeSet::from_iter(selectable.map(|(candidate, _)| candidate).chain(chosen));
        Some(Self {
            verdict: subset(verdict, &kept),
            agents: kept.iter().map(|&it| agent_indices[it]).collect(),
        })
    }

    /// The indices of the agents that the planner selects. `per_agent` holds each agent's own
    /// threshold, by agent index.
    pub(super) fn select(
        &self,
        settings: &RoutingSettings,
        per_agent: &[Option<Threshold>],
    ) -> Vec<usize> {
        let own_threshold = |candidate: usize| per_agent[self.agents[candidate]];
        let selected = planner::select(&self.verdict, settings, own_threshold).indices;
        selected.into_iter().map(|it| self.agents[it]).collect()
    }
}

/// Restricts a verdict to the `kept` candidates, which must include the chosen one.
fn subset(verdict: &Verdict, kept: &BTreeSet<usize>) -> Verdict {
    match verdict {
        Verdict::Choice(choice) => Verdict::Choice(Choice {
            chosen: kept.iter().position(|&index| Some(index) == choice.chosen),
            probabilities: kept
                .iter()
                .filter_map(|&index| choice.probabilities.get(index).copied())
                .collect(),
            none: choice.none,
        }),
        Verdict::Relevance(answers) => {
            Verdict::Relevance(kept.iter().map(|&index| answers[index]).collect())
        }
    }
}

impl Prediction {
    /// The selected agents, or `None` if there is no decision.
    pub(super) fn selection(&self) -> Option<&[usize]> {
        self.failure.is_none().then_some(&self.selected)
    }

    /// The most probable agent, whether or not it was selected.
    pub(super) fn best(&self) -> Option<usize> {
        let ranked = self.ranked.first().map(|&(index, _)| index);
        ranked.or(self.selected.first().copied())
    }

    fn failed(error: impl ToString) -> Self {
        Self {
            failure: Some(error.to_string()),
            ..Self::default()
        }
    }

    fn from_decision(decision: Decision, router: &Router, agents: &AgentSet) -> Self {
        if decision.fallback_cause == Some(FallbackCause::DecisionFailed) {
            return Self::failed(decision.warnings.join("; "));
        }
        let known = decision.probabilities.iter();
        let known = known.filter_map(|(name, &p)| Some((agents.index_of(name)?, p)));
        let mut ranked: Vec<_> = known.collect();
        ranked.sort_by(|a, b| b.1.total_cmp(&a.1));
        ranked.truncate(ranked.partition_point(|&(_, p)| p >= NEGLIGIBLE).max(1));
        ranked.shrink_to_fit();
        let selected = decision.selected.iter();
        let selected = selected.filter(|_| decision.fallback_cause.is_none());
        let result = decision.answers.as_deref();
        let accepted = result.and_then(ChainResult::accepted);
        let mut stages = router.chain.stages().iter();
        Self {
            failure: None,
            selected: selected.filter_map(|name| agents.index_of(name)).collect(),
            ranked,
            none: decision.none_probability,
            verdict: result.and_then(|result| RecordedVerdict::new(result, agents)),
            confidence: accepted.map_or(0.0, |it| it.answer.confidence()),
            stage: accepted.and_then(|it| stages.position(|stage| Arc::ptr_eq(stage, &it.stage))),
            duration_ms: decision.duration_ms,
            usage: decision.usage.unwrap_or_default(),
            warnings: decision.warnings,
        }
    }
}

impl Evaluation {
    /// Returns one prediction for each case, in the cases' order, under this router's settings.
    pub(super) async fn predict(&self, router: &Arc<Router>) -> Vec<Prediction> {
        let progress = &self.options.progress;
        progress.inc_length(self.cases.len() as u64);
        let attempt = async |(index, case): (usize, &Case)| {
            let mut request = case.request.clone();
            let own = std::mem::replace(&mut request.settings, router.settings.clone());
            request.settings.agents = own.agents;
            // Otherwise, after one rate limit, most of the cases would skip the model under test.
            request.waits_for_models = true;
            let (task_router, scope) = (Arc::clone(router), case.scope.clone());
            // Each case gets its own task, so that the cases spread over the cores.
            let task = tokio::spawn(async move { task_router.route_valid(&request, scope).await });
            let prediction = match task.await {
                Ok(Ok(it)) => Prediction::from_decision(it.decision, router, &self.agents),
                Ok(Err(error)) => Prediction::failed(error),
                Err(error) => Prediction::failed(error),
            };
            progress.inc(1);
            (index, prediction)
        };
        let attempts = stream::iter(self.cases.iter().enumerate()).map(attempt);
        let attempts = attempts.buffer_unordered(self.concurrency());
        let by_index: BTreeMap<_, _> = attempts.collect().await;
        by_index.into_values().collect()
    }
}
