//! What the chain tells a model about the request that it is asked for, and whether that model is
//! at fault if the request's deadline cuts its call off.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::time::Instant;

use crate::outbound;

/// What a request allows its models.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Allowance {
    /// The request's `timeout_ms`.
    pub timeout: Duration,
    /// Whether no request can have a longer timeout.
    pub is_longest_timeout: bool,
    /// Whether an agent takes the request even if no model answers.
    pub has_fallback: bool,
    /// Whether to wait for each model as if there were nothing to hand over to.
    pub waits_for_models: bool,
    /// The confidence from which a model that learns may answer alone, if there is one yet.
    pub learned_threshold: Option<f64>,
}

/// The terms of one model's call. Clones share the call's state.
#[derive(Clone, Debug, Default)]
pub(crate) struct Terms {
    /// Whether the request can be served without this model.
    pub can_hand_over: bool,
    /// The request's `timeout_ms`.
    pub timeout: Duration,
    /// How long the server must have been silent for a cut-off to be its fault. `None` if another
    /// request could have given it more time.
    fair_wait: Option<Duration>,
    failing: Arc<AtomicBool>,
}

impl Terms {
    pub(super) fn new(allowance: Allowance, can_hand_over: bool) -> Self {
        let fair_wait = outbound::fair_wait(allowance.timeout);
        Self {
            can_hand_over,
            timeout: allowance.timeout,
            fair_wait: allowance.is_longest_timeout.then_some(fair_wait),
            failing: Arc::default(),
        }
    }

    /// Whether the model is at fault if its call is cut off now.
    pub(super) fn is_failing(&self) -> bool {
        self.failing.load(Relaxed)
    }

    /// Records whether the server's latest reply, or the lack of one, was an outage.
    pub(super) fn set_failing(&self, failing: bool) {
        self.failing.store(failing, Relaxed);
    }

    /// Measures the wait for one reply, until the returned timer is dropped.
    pub(super) fn time_reply(&self) -> ReplyTimer<'_> {
        ReplyTimer {
            terms: self,
            started: Instant::now(),
        }
    }
}

pub(super) struct ReplyTimer<'a> {
    terms: &'a Terms,
    started: Instant,
}

impl Drop for ReplyTimer<'_> {
    fn drop(&mut self) {
        let fair_wait = self.terms.fair_wait;
        if fair_wait.is_some_and(|fair_wait| self.started.elapsed() >= fair_wait) {
            self.terms.set_failing(true);
        }
    }
}
