//! One stage of the chain: a model together with its shortlist, circuit breaker and counters.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use futures_util::FutureExt;

use super::local::LocalModel;
use super::{Answer, DecisionModel, Fault, ModelError, Query};
use crate::agent::Threshold;
use crate::outbound::Breaker;

pub(crate) struct Stage {
    pub model: Arc<dyn DecisionModel>,
    pub accept_above: Option<Threshold>,
    /// The encoder that preselects the candidates, and how many it selects.
    pub shortlist: Option<(Arc<LocalModel>, usize)>,
    /// Only a remote model has a breaker, and only its answers are cached.
    pub breaker: Option<Breaker>,
    pub counts: StageCounters,
}

/// Counters of a model's activity since start-up.
#[derive(Debug, Default)]
pub(crate) struct StageCounters {
    pub answers: AtomicU64,
    pub failures: AtomicU64,
    pub input_tokens: AtomicU64,
    pub output_tokens: AtomicU64,
    pub cache_hits: AtomicU64,
    pub cache_misses: AtomicU64,
}

impl Stage {
    pub(crate) fn new(model: Arc<dyn DecisionModel>) -> Self {
        Self {
            model,
            accept_above: None,
            shortlist: None,
            breaker: None,
            counts: StageCounters::default(),
        }
    }

    /// Asks the model, validates its answer and updates the counters.
    pub(crate) async fn ask(&self, query: &Query) -> Result<Answer, ModelError> {
        let outcome = self.ask_through_breaker(query).await;
        let StageCounters {
            answers,
            failures,
            input_tokens,
            output_tokens,
            ..
        } = &self.counts;
        let counter = if outcome.is_ok() { answers } else { failures };
        counter.fetch_add(1, Relaxed);
        if let Ok(Answer {
            usage: Some(usage), ..
        }) = &outcome
        {
            input_tokens.fetch_add(usage.input_tokens, Relaxed);
            output_tokens.fetch_add(usage.output_tokens, Relaxed);
        }
        outcome
    }

    /// Records a call that was dropped at the request's deadline. The deadline may pass before the
    /// model's own timeouts and retries end, and a model that hangs must still open its breaker.
    pub(super) fn record_timeout(&self, counts_for_breaker: bool) {
        self.counts.failures.fetch_add(1, Relaxed);
        if let Some(permit) = self
            .breaker
            .as_ref()
            .filter(|_| counts_for_breaker)
            .and_then(Breaker::admit)
        {
            permit.failed();
        }
    }

    async fn ask_through_breaker(&self, query: &Query) -> Result<Answer, ModelError> {
        let Some(breaker) = &self.breaker else {
            return self.ask_with_shortlist(query).await;
        };
        let permit = breaker.admit().ok_or_else(|| {
            let message =
                "circuit_open: it keeps failing, so it is not asked until a probe succeeds";
            ModelError::of(Fault::CircuitOpen, message)
        })?;
        let outcome = self.ask_with_shortlist(query).await;
        match outcome.as_ref().map_err(|error| error.fault) {
            Ok(_) => permit.succeeded(),
            Err(Fault::Unavailable | Fault::Timeout | Fault::Status(500..)) => permit.failed(),
            // A single caller's input can cause the other faults, so they do not count.
            Err(_) => {}
        }
        outcome
    }

    async fn ask_with_shortlist(&self, query: &Query) -> Result<Answer, ModelError> {
        let total = query.questions.candidates.len();
        let Some((encoder, count)) = self.shortlist.as_ref().filter(|(_, count)| *count < total)
        else {
            return self.ask_model(query).await;
        };
        let indices = Box::pin(encoder.shortlist(query, *count)).await?;
        let questions = Arc::new(query.questions.subset(&indices));
        let answer = self
            .ask_model(&Query {
                questions,
                ..query.clone()
            })
            .await?;
        Ok(Answer {
            verdict: answer.verdict.widened(&indices, total),
            ..answer
        })
    }

    async fn ask_model(&self, query: &Query) -> Result<Answer, ModelError> {
        let decision = AssertUnwindSafe(self.model.decide(query)).catch_unwind();
        let answer = decision
            .await
            .map_err(|_| ModelError::of(Fault::BadAnswer, "it panicked"))??;
        let checked = answer.verdict.check(&query.questions);
        checked.map_err(|reason| ModelError::of(Fault::BadAnswer, reason))?;
        Ok(answer)
    }
}

impl std::fmt::Debug for Stage {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.model.name())
    }
}
