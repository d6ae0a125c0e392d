//! A circuit breaker. Calls to an upstream that keeps failing get an immediate error instead of
//! each waiting for a timeout.

use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use serde::Serialize;
use tokio::time::Instant;
use utoipa::ToSchema;

use crate::json::Fields;
use crate::mutex::lock;

/// The `[breaker]` settings.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct BreakerSettings {
    /// The number of consecutive failures that opens the breaker. With 0, it never opens.
    pub failures: u32,
    /// How long the breaker stays open before it lets one call through as a probe.
    pub cooldown: Duration,
}

impl Default for BreakerSettings {
    fn default() -> Self {
        // Five consecutive failures are unlikely to be chance, and a restart takes about five
        // seconds.
        Self {
            failures: 5,
            cooldown: Duration::from_secs(5),
        }
    }
}

impl BreakerSettings {
    pub(crate) fn read(fields: &mut Fields) -> Self {
        let default = Self::default();
        Self {
            failures: fields.get("failures").unwrap_or(default.failures),
            cooldown: fields.millis("cooldown_ms").unwrap_or(default.cooldown),
        }
    }
}

/// The state of a circuit breaker. `closed`: calls are allowed. `open`: calls fail immediately.
/// `half_open`: one call is allowed, to test whether the upstream has recovered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum BreakerState {
    Closed,
    Open,
    HalfOpen,
}

#[derive(Debug)]
pub(crate) struct Breaker {
    /// The upstream's name in log messages, such as "the agent billing".
    upstream: String,
    settings: BreakerSettings,
    inner: Mutex<BreakerInner>,
}

#[derive(Debug, Default)]
struct BreakerInner {
    failures: u32,
    open_until: Option<Instant>,
    /// The ticket of the probe that the breaker is waiting for. The probe's permit keeps it alive.
    probe: Weak<()>,
}

impl Breaker {
    pub(crate) fn new(upstream: String, settings: BreakerSettings) -> Self {
        Self {
            upstream,
            settings,
            inner: Mutex::default(),
        }
    }

    /// Returns a permit for one call, or `None` if the breaker is open or a probe is in flight.
    pub(crate) fn admit(&self) -> Option<Permit<'_>> {
        let mut inner = lock(&self.inner);
        let mut probe = None;
        if let Some(until) = inner.open_until {
            if inner.probe.strong_count() > 0 || Instant::now() < until {
                return None;
            }
            inner.probe = Arc::downgrade(probe.insert(Arc::new(())));
        }
        Some(Permit {
            breaker: self,
            probe,
        })
    }

    pub(crate) fn state(&self) -> BreakerState {
        match lock(&self.inner).open_until {
            None => BreakerState::Closed,
            Some(until) if Instant::now() < until => BreakerState::Open,
            Some(_) => BreakerState::HalfOpen,
        }
    }

    /// Returns a handle through which the permit's call reports its first bytes, if it is a probe.
    pub(crate) fn probe(self: &Arc<Self>, permit: &Permit) -> Option<Probe> {
        permit.probe.as_ref().map(|ticket| Probe {
            breaker: Arc::clone(self),
            ticket: Arc::downgrade(ticket),
        })
    }

    fn close(&self, inner: &mut BreakerInner) {
        inner.failures = 0;
        inner.probe = Weak::new();
        if inner.open_until.take().is_some() {
            tracing::warn!("{} answers again, and its breaker is closed", self.upstream);
        }
    }
}

/// The call that tests whether an upstream has recovered. A long answer must not keep all other
/// calls out, so it succeeds at its first bytes, and from then on is an ordinary call.
#[derive(Clone, Debug)]
pub(crate) struct Probe {
    breaker: Arc<Breaker>,
    ticket: Weak<()>,
}

impl Probe {
    pub(crate) fn answer_began(&self) {
        let mut inner = lock(&self.breaker.inner);
        if self.ticket.strong_count() > 0 && self.ticket.ptr_eq(&inner.probe) {
            self.breaker.close(&mut inner);
        }
    }
}

/// Whether an HTTP status says that the upstream is down. Any other status, including 500, can be
/// caused by one caller's input, and must not keep the other callers out.
pub(crate) fn is_outage_status(status: u16) -> bool {
    matches!(status, 502..=504)
}

/// A permit for one call. If it is dropped without an outcome, as when the client disconnects, the
/// call counts as neither a success nor a failure.
pub(crate) struct Permit<'a> {
    breaker: &'a Breaker,
    /// The ticket, if this call is the probe. Dropping it lets another call become the probe.
    probe: Option<Arc<()>>,
}

impl Permit<'_> {
    pub(crate) fn succeeded(self) {
        self.breaker.close(&mut lock(&self.breaker.inner));
    }

    pub(crate) fn failed(self) {
        let BreakerSettings { failures, cooldown } = self.breaker.settings;
        let mut inner = lock(&self.breaker.inner);
        inner.failures = inner.failures.saturating_add(1);
        // Calls that started before the breaker opened must not delay the probe when they fail.
        let ticket = self.probe.as_ref().map(Arc::as_ptr);
        let may_open = ticket == Some(inner.probe.as_ptr()) || inner.open_until.is_none();
        if may_open && failures > 0 && inner.failures >= failures {
            let previous = inner.open_until.replace(Instant::now() + cooldown);
            if previous.is_none() {
                let upstream = &self.breaker.upstream;
                tracing::warn!("{upstream} keeps failing, so its breaker is open");
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const COOLDOWN: Duration = Duration::from_secs(5);

    fn tripped() -> Breaker {
        let breaker = Breaker::new(
            "it".into(),
            BreakerSettings {
                failures: 2,
                cooldown: COOLDOWN,
            },
        );
        breaker.admit().unwrap().failed();
        breaker.admit().unwrap().succeeded();
        breaker.admit().unwrap().failed();
        assert_eq!(breaker.state(), BreakerState::Closed);
        breaker.admit().unwrap().failed();
        breaker
    }

    #[tokio::test(start_paused = true)]
    async fn consecutive_failures_open_it_and_one_successful_probe_closes_it() {
        let breaker = tripped();
        assert!(breaker.admit().is_none());
        tokio::time::advance(COOLDOWN).await;
        assert_eq!(breaker.state(), BreakerState::HalfOpen);
        let probe = breaker.admit().unwrap();
        assert!(breaker.admit().is_none());
        probe.succeeded();
        assert_eq!(breaker.state(), BreakerState::Closed);
    }

    #[tokio::test(start_paused = true)]
    async fn a_probe_whose_answer_has_begun_is_an_ordinary_call() {
        let breaker = Arc::new(tripped());
        tokio::time::advance(COOLDOWN).await;
        let permit = breaker.admit().unwrap();
        let probe = breaker.probe(&permit).unwrap();
        probe.answer_began();
        assert_eq!(breaker.state(), BreakerState::Closed);

        breaker.admit().unwrap().failed();
        breaker.admit().unwrap().failed();
        tokio::time::advance(COOLDOWN).await;
        let _next_probe = breaker.admit().unwrap();
        probe.answer_began();
        permit.failed();
        assert_eq!(breaker.state(), BreakerState::HalfOpen);
        assert!(breaker.admit().is_none());
    }

    #[tokio::test(start_paused = true)]
    async fn an_abandoned_probe_allows_another_and_a_failed_one_reopens_it() {
        let breaker = tripped();
        tokio::time::advance(COOLDOWN).await;
        drop(breaker.admit().unwrap());
        breaker.admit().unwrap().failed();
        assert_eq!(breaker.state(), BreakerState::Open);
    }
}
