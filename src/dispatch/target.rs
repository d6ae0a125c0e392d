//! Calls one agent, applying its concurrency limit, circuit breaker, timeout and retries.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout_at};

use super::CallErrorCode::{AgentTimeout, CircuitOpen, Overloaded};
use super::{AgentCaller, Call, CallError, Deltas, Executor, Reply};
use crate::outbound::{Breaker, BreakerSettings, Retry, with_retries};

/// An agent's circuit breaker and concurrency limit. They are kept when the agent is edited, unless
/// its address changes.
pub(crate) struct Health {
    pub breaker: Breaker,
    in_flight_permits: Semaphore,
}

impl Health {
    pub(crate) fn new(agent: &str, breaker: BreakerSettings, max_in_flight: usize) -> Self {
        let in_flight_permits = Semaphore::new(max_in_flight.min(Semaphore::MAX_PERMITS));
        Self {
            breaker: Breaker::new(format!("the agent {agent}"), breaker),
            in_flight_permits,
        }
    }
}

/// An agent that is ready to be called.
pub(crate) struct Target {
    pub name: String,
    pub caller: Arc<dyn AgentCaller>,
    pub timeout: Duration,
    pub retries: u32,
    pub health: Arc<Health>,
}

/// Options that apply to a single call.
#[derive(Clone, Copy)]
pub(super) struct Terms<'a> {
    /// The executor that starts the call, or `None` to start it on the request's own task.
    pub worker: Option<&'a Executor>,
    /// Whether missing the request's deadline counts as a failure of the agent.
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
        let Ok(_in_flight) = self.health.in_flight_permits.try_acquire() else {
            let message =
                format!("{name} has too many calls under way (limits.max_in_flight_per_agent)");
            return Err(CallError::of(Overloaded, message));
        };
        let Some(permit) = self.health.breaker.admit() else {
            let message =
                format!("{name} keeps failing, so it is not called until a probe succeeds");
            return Err(CallError::of(CircuitOpen, message));
        };
        let retry_policy = |error: &CallError| {
            if deltas.sent() > 0 {
                Retry::Never
            } else {
                error.retry
            }
        };
        let attempt = || self.attempt(&call, &deltas, terms);
        let outcome = with_retries(self.retries, call.deadline, retry_policy, attempt).await;
        match &outcome {
            Ok(_) => permit.succeeded(),
            Err(error) if error.outage && !deltas.was_backpressured() => permit.failed(),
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
        let agent_deadline = Instant::now() + self.timeout;
        let deadline = agent_deadline.min(call.deadline);
        let pending_reply = call_and_flush(
            Arc::clone(&self.caller),
            Call {
                deadline,
                ..call.clone()
            },
            deltas.clone(),
        );
        let pending_reply = async {
            let Some(worker) = terms.worker else {
                return pending_reply.await;
            };
            let dropped = || {
                Err(CallError::of(
                    Overloaded,
                    "the executor did not run the call",
                ))
            };
            worker
                .start(pending_reply.boxed())
                .await
                .unwrap_or_else(dropped)
        };
        match timeout_at(deadline, pending_reply).await {
            Ok(Ok(reply)) => Ok(reply),
            Ok(Err(error)) => Err(CallError {
                message: format!("{name}: {error}"),
                ..error
            }),
            Err(_) if deadline == agent_deadline => {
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

/// Calls the agent and then sends any text that it has not streamed, so that the deltas contain the
/// whole text whether or not the agent streams.
async fn call_and_flush(
    caller: Arc<dyn AgentCaller>,
    call: Call,
    deltas: Deltas,
) -> Result<Reply, CallError> {
    let pending_reply = AssertUnwindSafe(async { caller.call(call, deltas.clone()).await });
    let reply = pending_reply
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
