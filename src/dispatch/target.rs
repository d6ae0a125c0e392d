//! One agent as the dispatcher calls it: within its slots, breaker, timeout and retries.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout_at};

use super::CallErrorCode::{AgentTimeout, CircuitOpen, Overloaded};
use super::{AgentCaller, Call, CallError, Deltas, Executor, Reply};
use crate::outbound::{Breaker, BreakerSettings, Retry, with_retries};

/// How an agent has been doing. It outlives edits that leave the agent's address alone.
pub(crate) struct Health {
    pub breaker: Breaker,
    slots: Semaphore,
}

impl Health {
    pub(crate) fn new(agent: &str, breaker: BreakerSettings, slots: usize) -> Self {
        let slots = Semaphore::new(slots.min(Semaphore::MAX_PERMITS));
        Self {
            breaker: Breaker::new(format!("the agent {agent}"), breaker),
            slots,
        }
    }
}

pub(crate) struct Target {
    pub name: String,
    pub caller: Arc<dyn AgentCaller>,
    pub timeout: Duration,
    pub retries: u32,
    pub health: Arc<Health>,
}

/// The circumstances of a call.
#[derive(Clone, Copy)]
pub(super) struct Terms<'a> {
    /// Where the call starts, if not on the request's own task.
    pub worker: Option<&'a Executor>,
    /// Whether missing the request's deadline is the agent's own fault.
    pub fair_deadline: bool,
}

impl Target {
    pub(super) async fn call(
        &self,
        call: Call,
        deltas: Deltas,
        terms: Terms<'_>,
    ) -> Result<Reply, CallError> {
        let name = &self.name;
        let Ok(_slot) = self.health.slots.try_acquire() else {
            let message =
                format!("{name} has too many calls under way (limits.max_in_flight_per_agent)");
            return Err(CallError::of(Overloaded, message));
        };
        let Some(permit) = self.health.breaker.admit() else {
            let message =
                format!("{name} keeps failing, so it is not called until a probe succeeds");
            return Err(CallError::of(CircuitOpen, message));
        };
        let advice = |error: &CallError| {
            if deltas.sent() > 0 {
                Retry::Never
            } else {
                error.retry
            }
        };
        let attempt = || self.attempt(&call, &deltas, terms);
        let outcome = with_retries(self.retries, call.deadline, advice, attempt).await;
        match &outcome {
            Ok(_) => permit.succeeded(),
            Err(error) if error.outage && !deltas.was_held_up() => permit.failed(),
            Err(_) => {}
        }
        outcome
    }

    async fn attempt(
        &self,
        call: &Call,
        deltas: &Deltas,
        terms: Terms<'_>,
    ) -> Result<Reply, CallError> {
        let name = &self.name;
        let own_deadline = Instant::now() + self.timeout;
        let deadline = own_deadline.min(call.deadline);
        let answering = answer(
            Arc::clone(&self.caller),
            Call {
                deadline,
                ..call.clone()
            },
            deltas.clone(),
        );
        let answering = async {
            let Some(worker) = terms.worker else {
                return answering.await;
            };
            let dropped = || {
                Err(CallError::of(
                    Overloaded,
                    "the executor did not run the call",
                ))
            };
            worker
                .start(answering.boxed())
                .await
                .unwrap_or_else(dropped)
        };
        match timeout_at(deadline, answering).await {
            Ok(Ok(reply)) => Ok(reply),
            Ok(Err(error)) => Err(CallError {
                message: format!("{name}: {error}"),
                ..error
            }),
            Err(_) if deadline == own_deadline => {
                let seconds = self.timeout.as_secs_f64();
                Err(CallError::outage(
                    AgentTimeout,
                    format!("{name} did not answer within {seconds} s"),
                ))
            }
            Err(_) => {
                let message =
                    format!("{name} had not answered when the request's timeout_ms ran out");
                Err(CallError {
                    outage: terms.fair_deadline,
                    ..CallError::of(AgentTimeout, message)
                })
            }
        }
    }
}

/// The agent's reply, with all of its text sent as deltas whether or not it streams.
async fn answer(
    caller: Arc<dyn AgentCaller>,
    call: Call,
    deltas: Deltas,
) -> Result<Reply, CallError> {
    let calling = AssertUnwindSafe(async { caller.call(call, deltas.clone()).await });
    let reply = calling
        .catch_unwind()
        .await
        .map_err(|_| CallError::new("the call panicked"))??;
    if let Some(unsent) = reply
        .output
        .as_text()
        .and_then(|text| text.get(deltas.sent()..))
    {
        deltas.send(unsent).await;
    }
    Ok(reply)
}
