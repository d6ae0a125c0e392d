//! Routes the cases, and keeps the parts of each decision that the metrics and the tuning need.

use std::sync::Arc;

use futures_util::{StreamExt, stream};

use super::{AgentSet, Case, Evaluation};
use crate::decision::Usage;
use crate::dispatch::FallbackCause;
use crate::routing::{Decision, Mode, Router};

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
    /// The value that is compared with `accept_above`.
    pub confidence: f64,
    /// The index in the chain of the model whose answer was accepted.
    pub stage: Option<usize>,
    pub duration_ms: f64,
    pub usage: Usage,
    pub warnings: Vec<String>,
}

impl Prediction {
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
        let each = ranked.iter().map(|&(_, p)| p);
        let confidence = match decision.mode {
            Mode::Choice => each.chain(decision.none_probability).fold(0.0, f64::max),
            Mode::Threshold => each.map(|p| p.max(1.0 - p)).fold(1.0, f64::min),
        };
        ranked.truncate(ranked.partition_point(|&(_, p)| p >= NEGLIGIBLE).max(1));
        ranked.shrink_to_fit();
        let selected = decision.selected.iter();
        let selected = selected.filter(|_| decision.fallback_cause.is_none());
        let mut stages = router.chain.stages().iter();
        let stage = decision
            .stage()
            .and_then(|accepted| stages.position(|stage| Arc::ptr_eq(stage, accepted)));
        Self {
            failure: None,
            selected: selected.filter_map(|name| agents.index_of(name)).collect(),
            ranked,
            none: decision.none_probability,
            confidence,
            stage,
            duration_ms: decision.duration_ms,
            usage: decision.usage.unwrap_or_default(),
            warnings: decision.warnings,
        }
    }
}

impl Evaluation {
    /// Returns one prediction for each case, in the cases' order, under this router's settings.
    pub(super) async fn predict(&self, router: &Arc<Router>) -> Vec<Prediction> {
        self.progress.inc_length(self.cases.len() as u64);
        let attempt = async |(index, case): (usize, &Case)| {
            let mut request = case.request.clone();
            request.settings = router.settings.clone();
            let own = Arc::clone(router);
            // Each case gets its own task, so that the cases spread over the cores.
            let task = tokio::spawn(async move { own.route_valid(&request).await });
            let prediction = match task.await {
                Ok(Ok(outcome)) => {
                    Prediction::from_decision(outcome.decision, router, &self.agents)
                }
                Ok(Err(error)) => Prediction::failed(error),
                Err(error) => Prediction::failed(error),
            };
            self.progress.inc(1);
            (index, prediction)
        };
        let attempts = stream::iter(self.cases.iter().enumerate()).map(attempt);
        let mut predictions: Vec<_> = attempts.buffer_unordered(self.concurrency).collect().await;
        predictions.sort_by_key(|&(index, _)| index);
        predictions
            .into_iter()
            .map(|(_, prediction)| prediction)
            .collect()
    }
}
