//! Routes the cases, and keeps what the measures need of each decision.

use std::sync::Arc;

use futures_util::{StreamExt, stream};

use super::{Case, Evaluation, Roster};
use crate::decision::Usage;
use crate::dispatch::FallbackCause;
use crate::routing::{Decision, Mode, Router};

/// The lowest bar that tuning tries. What is less probable matters only if it is the best.
const NEGLIGIBLE: f64 = 0.01;

/// What came of one case.
#[derive(Clone, Default)]
pub(super) struct Trial {
    /// Why there is no decision. Such a case counts as wrong in every measure.
    pub failure: Option<String>,
    /// Places in the roster, the fallback agent aside.
    pub selected: Vec<usize>,
    /// The agents that stood a chance, most probable first.
    pub ranked: Vec<(usize, f64)>,
    /// The probability of "none of these".
    pub none: Option<f64>,
    /// What `accept_above` is compared with.
    pub confidence: f64,
    /// The place in the chain of the model whose answer stands.
    pub stage: Option<usize>,
    pub duration_ms: f64,
    pub usage: Usage,
    pub warnings: Vec<String>,
}

impl Trial {
    /// The most probable agent, whether or not it was selected.
    pub(super) fn best(&self) -> Option<usize> {
        let ranked = self.ranked.first().map(|&(place, _)| place);
        ranked.or(self.selected.first().copied())
    }

    fn failed(why: impl ToString) -> Self {
        Self {
            failure: Some(why.to_string()),
            ..Self::default()
        }
    }

    fn of(decision: Decision, router: &Router, roster: &Roster) -> Self {
        if decision.fallback_cause == Some(FallbackCause::DecisionFailed) {
            return Self::failed(decision.warnings.join("; "));
        }
        let known = decision.probabilities.iter();
        let known = known.filter_map(|(name, &p)| Some((roster.place(name)?, p)));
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
            selected: selected.filter_map(|name| roster.place(name)).collect(),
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
    /// One trial for each case, in their order, under this router's settings.
    pub(super) async fn trials(&self, router: &Arc<Router>) -> Vec<Trial> {
        self.progress.inc_length(self.cases.len() as u64);
        let attempt = async |(index, case): (usize, &Case)| {
            let mut request = case.request.clone();
            request.settings = router.settings.clone();
            let own = Arc::clone(router);
            // A task each, so that the cases spread over the cores.
            let task = tokio::spawn(async move { own.route_valid(&request).await });
            let trial = match task.await {
                Ok(Ok(outcome)) => Trial::of(outcome.decision, router, &self.roster),
                Ok(Err(error)) => Trial::failed(error),
                Err(error) => Trial::failed(error),
            };
            self.progress.inc(1);
            (index, trial)
        };
        let attempts = stream::iter(self.cases.iter().enumerate()).map(attempt);
        let mut trials: Vec<_> = attempts.buffer_unordered(self.concurrency).collect().await;
        trials.sort_by_key(|&(index, _)| index);
        trials.into_iter().map(|(_, trial)| trial).collect()
    }
}
