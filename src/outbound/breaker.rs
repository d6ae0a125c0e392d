//! A circuit breaker: an upstream that keeps failing costs a quick error, not a timeout each time.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use serde::Serialize;
use tokio::time::Instant;
use utoipa::ToSchema;

use crate::json::Fields;

/// The `[breaker]` settings.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct BreakerSettings {
    /// Failures in a row that open it; 0 means never.
    pub failures: u32,
    /// How long it stays open before one call may probe.
    pub cooldown: Duration,
}

impl Default for BreakerSettings {
    fn default() -> Self {
        // Five in a row is hardly chance, and five seconds is about one restart.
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

/// `closed`: calls go through. `open`: they fail at once. `half_open`: one may go, as a probe.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum BreakerState {
    Closed,
    Open,
    HalfOpen,
}

#[derive(Debug)]
pub(crate) struct Breaker {
    /// Whose it is, as the log says: "the agent billing".
    of: String,
    settings: BreakerSettings,
    record: Mutex<Record>,
}

#[derive(Debug, Default)]
struct Record {
    failures: u32,
    open_until: Option<Instant>,
    probing: bool,
}

impl Breaker {
    pub(crate) fn new(of: String, settings: BreakerSettings) -> Self {
        Self {
            of,
            settings,
            record: Mutex::default(),
        }
    }

    /// Leave to make one call, unless the breaker is open.
    pub(crate) fn admit(&self) -> Option<Permit<'_>> {
        let mut record = self.record();
        let probe = match record.open_until {
            None => false,
            Some(until) if record.probing || Instant::now() < until => return None,
            Some(_) => true,
        };
        record.probing |= probe;
        Some(Permit {
            breaker: self,
            probe,
        })
    }

    pub(crate) fn state(&self) -> BreakerState {
        match self.record().open_until {
            None => BreakerState::Closed,
            Some(until) if Instant::now() < until => BreakerState::Open,
            Some(_) => BreakerState::HalfOpen,
        }
    }

    fn record(&self) -> MutexGuard<'_, Record> {
        self.record.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// One admitted call. Dropped without a verdict, as on a hang-up, it counts for nothing.
pub(crate) struct Permit<'a> {
    breaker: &'a Breaker,
    probe: bool,
}

impl Permit<'_> {
    pub(crate) fn succeeded(self) {
        let mut record = self.breaker.record();
        record.failures = 0;
        if record.open_until.take().is_some() {
            tracing::warn!(
                "{} answers again, and its breaker is closed",
                self.breaker.of
            );
        }
    }

    pub(crate) fn failed(self) {
        let BreakerSettings { failures, cooldown } = self.breaker.settings;
        let mut record = self.breaker.record();
        record.failures = record.failures.saturating_add(1);
        // Stragglers from before it opened must not put off the probe.
        let may_open = self.probe || record.open_until.is_none();
        if may_open && failures > 0 && record.failures >= failures {
            let was = record.open_until.replace(Instant::now() + cooldown);
            if was.is_none() {
                tracing::warn!("{} keeps failing, so its breaker is open", self.breaker.of);
            }
        }
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        if self.probe {
            self.breaker.record().probing = false;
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
    async fn failures_in_a_row_open_it_and_one_good_probe_closes_it() {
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
    async fn an_abandoned_probe_makes_way_and_a_failed_one_reopens() {
        let breaker = tripped();
        tokio::time::advance(COOLDOWN).await;
        drop(breaker.admit().unwrap());
        breaker.admit().unwrap().failed();
        assert_eq!(breaker.state(), BreakerState::Open);
    }
}
