//! One stage of the chain: a model together with its shortlist, circuit breaker and counters.

use std::panic::AssertUnwindSafe;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::FutureExt;
use tokio::time::Instant;
use tracing::{Instrument, Span};

use super::LearningSettings;
use crate::agent::Threshold;
use crate::decision::remote::RemoteModel;
use crate::decision::{Answer, DecisionModel, Fault, ModelApi, ModelError, Query, span};
use crate::local_model::LocalModel;
use crate::mutex::lock;
use crate::outbound::{Breaker, BreakerState, Permit, Retry};

/// A mistaken `Retry-After` must not disable a model until the router is restarted.
const MAX_PAUSE: Duration = Duration::from_secs(3600);

pub(crate) struct Stage {
    /// A hash of the settings that its answers depend on. It differs between the stages of a loaded chain.
    pub id: u64,
    pub model: Arc<dyn DecisionModel>,
    /// The same model, if it is remote.
    pub remote: Option<Arc<RemoteModel>>,
    pub api: ModelApi,
    pub accept_above: Option<Threshold>,
    pub learning: Option<LearningSettings>,
    /// The encoder that preselects the candidates, and how many it selects.
    pub shortlist: Option<(Arc<LocalModel>, usize)>,
    /// Only a remote model has a breaker, and only its answers are cached.
    pub breaker: Option<Breaker>,
    /// When the server's last `Retry-After` ends.
    pub paused_until: Mutex<Option<Instant>>,
    pub counts: StageCounters,
}

/// Counters of a model's activity since its stage was created.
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
            id: 0,
            model,
            remote: None,
            api: ModelApi::IN_PROCESS,
            accept_above: None,
            learning: None,
            shortlist: None,
            breaker: None,
            paused_until: Mutex::default(),
            counts: StageCounters::default(),
        }
    }

    /// Whether an answer is accepted without asking the next model. A model that learns also needs
    /// to have a `learned_threshold`, and to reach it.
    pub(super) fn accepts(&self, answer: &Answer, learned_threshold: Option<f64>) -> bool {
        let reaches = |threshold: f64| answer.confidence() >= threshold;
        !answer.is_guess
            && self.accept_above.is_none_or(|it| reaches(it.get()))
            && (self.learning.is_none() || learned_threshold.is_some_and(reaches))
    }

    pub(super) fn breaker_is_open(&self) -> bool {
        let breaker = self.breaker.as_ref();
        breaker.is_some_and(|breaker| breaker.state() == BreakerState::Open)
    }

    /// Asks the model, validates its answer and updates the counters.
    pub(crate) async fn ask(&self, query: &Query) -> Result<Answer, ModelError> {
        let mut call = PendingCall {
            stage: self,
            query,
            permit: None,
            span: Span::none(),
            finished: false,
        };
        let outcome = call.ask_with_shortlist().await;
        call.finished = true;
        match &outcome {
            Ok(answer) => call.record_answer(answer),
            Err(error) => call.record_failure(error.fault),
        }
        outcome
    }

    /// Returns the breaker's permit, or the reason why the model is skipped.
    fn admit(&self, query: &Query) -> Result<Option<Permit<'_>>, ModelError> {
        // A request with nothing to hand over to loses nothing by trying.
        if query.context.can_hand_over
            && let Some(until) = *lock(&self.paused_until)
            && let Some(left) = until.checked_duration_since(Instant::now())
        {
            let seconds = left.as_secs_f64().ceil();
            let message = format!("it is not asked for another {seconds} s (its Retry-After)");
            return Err(ModelError::of(Fault::Paused, message));
        }
        let Some(breaker) = &self.breaker else {
            return Ok(None);
        };
        breaker.admit().map(Some).ok_or_else(|| {
            let message =
                "circuit_open: it keeps failing, so it is not asked until a probe succeeds";
            ModelError::of(Fault::CircuitOpen, message)
        })
    }
}

impl std::fmt::Debug for Stage {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.model.name())
    }
}

/// Counts a call once, however many requests wait for it and even if it is cut off.
struct PendingCall<'a> {
    stage: &'a Stage,
    query: &'a Query,
    permit: Option<Permit<'a>>,
    span: Span,
    finished: bool,
}

impl PendingCall<'_> {
    async fn ask_with_shortlist(&mut self) -> Result<Answer, ModelError> {
        let (stage, query) = (self.stage, self.query);
        self.permit = stage.admit(query)?;
        let total = query.questions.candidates.len();
        // The local model would have to prepare for each subset, so it scores the excluded agents too.
        let excluded = if stage.model.reads_questions() {
            &*query.excluded
        } else {
            &[]
        };
        let (mut indices, warning) = match &stage.shortlist {
            Some((encoder, count)) if count + excluded.len() < total => {
                // After a failure, asking about every candidate would multiply the calls just when
                // load is highest.
                let shortlist = Box::pin(encoder.shortlist(query, count + excluded.len())).await;
                let shortlist = shortlist.map_err(|error| {
                    ModelError::of(error.fault, format!("its shortlist failed: {error}"))
                })?;
                (shortlist.indices, shortlist.warning)
            }
            _ if excluded.is_empty() => return self.ask_model(query).await,
            _ => (Vec::from_iter(0..total), None),
        };
        indices.retain(|index| !excluded.contains(index));
        let shortlisted = Box::new(Query {
            questions: Arc::new(query.questions.subset(&indices)),
            excluded: Vec::new(),
            ..query.clone()
        });
        let mut answer = self.ask_model(&shortlisted).await?;
        answer.warnings.extend(warning.map(String::from));
        answer.verdict.widen(&indices, total);
        Ok(answer)
    }

    /// Only this step reports to the breaker, so a failure of the shortlist never counts.
    async fn ask_model(&mut self, query: &Query) -> Result<Answer, ModelError> {
        let stage = self.stage;
        self.span = span::start(stage.api, stage.model.name());
        let pause_at_start = *lock(&stage.paused_until);
        let decision = AssertUnwindSafe(stage.model.decide(query)).catch_unwind();
        let outcome = match decision.instrument(self.span.clone()).await {
            Ok(outcome) => outcome.and_then(|answer| answer.checked(&query.questions)),
            Err(_) => Err(ModelError::of(Fault::BadAnswer, "it panicked")),
        };
        match (outcome.as_ref().map_err(|it| it.fault), self.permit.take()) {
            (Err(fault), Some(permit)) if fault.is_outage() => permit.failed(),
            // A server that reports a failure of its own is up.
            (Ok(_) | Err(Fault::Status(_)), Some(permit)) => permit.succeeded(),
            _ => {}
        }
        match outcome.as_ref().map_err(|error| error.retry) {
            Err(Retry::After(wait)) => {
                let mut until = lock(&stage.paused_until);
                *until = (*until).max(Some(Instant::now() + wait.min(MAX_PAUSE)));
            }
            // A success ends only the pause that was already set when the call began.
            Ok(_) if pause_at_start.is_some() => {
                lock(&stage.paused_until).take_if(|until| Some(*until) == pause_at_start);
            }
            _ => {}
        }
        outcome
    }

    fn record_answer(&self, answer: &Answer) {
        let counts = &self.stage.counts;
        span::record_answer(&self.span, answer);
        counts.answers.fetch_add(1, Relaxed);
        if let Some(usage) = answer.usage {
            counts.input_tokens.fetch_add(usage.input_tokens, Relaxed);
            counts.output_tokens.fetch_add(usage.output_tokens, Relaxed);
        }
    }

    fn record_failure(&self, fault: Fault) {
        self.stage.counts.failures.fetch_add(1, Relaxed);
        span::record_failure(&self.span, fault);
    }
}

impl Drop for PendingCall<'_> {
    fn drop(&mut self) {
        // A call is dropped before its deadline only because its clients have disconnected.
        if self.finished || Instant::now() < self.query.deadline {
            return;
        }
        self.record_failure(Fault::Timeout);
        // The deadline itself does not count, but it must not hide the failure of an earlier attempt.
        let is_failing = self.query.context.is_failing.load(Relaxed);
        if let Some(permit) = self.permit.take_if(|_| is_failing) {
            permit.failed();
        }
    }
}
