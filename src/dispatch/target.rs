//! Calls one agent, applying its concurrency limit, circuit breaker, timeout and retries.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout_at};

use super::CallErrorCode::{AgentError, AgentTimeout, AgentUnreachable, CircuitOpen, Overloaded};
use super::{AgentCaller, Call, CallError, Deltas, Executor, Reply};
use crate::budget::Lease;
use crate::mutex::lock;
use crate::outbound::{
    Breaker, BreakerSettings, ReadError, Retry, SMALL_REPLY_BYTES, with_retries,
};

/// An agent's circuit breaker and concurrency limit. They are kept when the agent is edited, unless
/// its address changes, and when the config file is reloaded, unless their settings change.
pub(crate) struct Health {
    pub breaker: Arc<Breaker>,
    in_flight_permits: Semaphore,
    pub settings: (BreakerSettings, usize),
}

impl Health {
    pub(crate) fn new(agent: &str, breaker: BreakerSettings, max_in_flight: usize) -> Self {
        let in_flight_permits = Semaphore::new(max_in_flight.min(Semaphore::MAX_PERMITS));
        Self {
            breaker: Arc::new(Breaker::new(format!("the agent {agent}"), breaker)),
            in_flight_permits,
            settings: (breaker, max_in_flight),
        }
    }
}

/// An agent that is ready to be called.
#[derive(Clone)]
pub(crate) struct Target {
    pub name: String,
    pub caller: Arc<dyn AgentCaller>,
    pub timeout: Duration,
    pub retries: u32,
    pub health: Arc<Health>,
}

impl Target {
    /// `worker` starts the call. Without one, it starts on the request's own task. The agent is retried
    /// only while it `is_enabled`.
    pub(crate) async fn call(
        &self,
        call: &Call,
        deltas: Deltas,
        worker: Option<&Executor>,
        is_enabled: impl Fn() -> bool,
    ) -> Result<Reply, CallError> {
        let name = &self.name;
        let Ok(_in_flight) = self.health.in_flight_permits.try_acquire() else {
            let message =
                format!("{name} has too many calls under way (limits.max_in_flight_per_agent)");
            return Err(CallError::unsent(Overloaded, message));
        };
        let Some(permit) = self.health.breaker.admit() else {
            let message =
                format!("{name} keeps failing, so it is not called until a probe succeeds");
            return Err(CallError::unsent(CircuitOpen, message));
        };
        let delivery = &call.delivery;
        if let Some(probe) = self.health.breaker.probe(&permit) {
            delivery.probe.get_or_init(|| probe);
        }
        let is_down = AtomicBool::new(false);
        let retry_policy = |error: &CallError| {
            delivery.received.fetch_or(!error.unsent, Relaxed);
            // An attempt that lacked time or resources does not show whether the agent is down, so
            // the result of the attempt before it still applies.
            if error.outage || !matches!(error.code, AgentTimeout | Overloaded) {
                is_down.store(error.outage, Relaxed);
            }
            if deltas.sent() > 0 || delivery.accepted.load(Relaxed) {
                Retry::Never
            } else {
                error.retry
            }
        };
        let (deltas, is_enabled) = (&deltas, &is_enabled);
        let attempt = |previous: Option<CallError>| async move {
            if previous.is_some() && !is_enabled() {
                let message =
                    format!("{name} failed, and was deleted or disabled before its retry");
                return Err(CallError::unsent(AgentUnreachable, message));
            }
            self.attempt(call, deltas, worker).await
        };
        let outcome = with_retries(self.retries, Some(call.deadline), retry_policy, attempt).await;
        match &outcome {
            Ok(_) => permit.succeeded(),
            Err(_) if is_down.load(Relaxed) && !deltas.was_backpressured() => permit.failed(),
            // An agent that declines, or reports a failure of its own, is up.
            Err(error) if error.code == AgentError && !error.outage => permit.succeeded(),
            Err(_) => {}
        }
        outcome.map_err(|error| CallError {
            unsent: error.unsent && !delivery.received.load(Relaxed),
            ..error
        })
    }

    async fn attempt(
        &self,
        call: &Call,
        deltas: &Deltas,
        worker: Option<&Executor>,
    ) -> Result<Reply, CallError> {
        let name = &self.name;
        lock(&call.delivery.status).take();
        let agent_deadline = Instant::now() + self.timeout;
        let deadline = agent_deadline.min(call.deadline);
        let is_queued = worker.map(|_| Arc::new(AtomicBool::new(true)));
        let pending_reply = async {
            let own_call = || Call {
                deadline,
                lease: call.lease.separate(),
                ..call.clone()
            };
            let Some((worker, is_queued)) = worker.zip(is_queued.clone()) else {
                return call_and_flush(&*self.caller, own_call, &call.lease, deltas).await;
            };
            let (caller, deltas) = (Arc::clone(&self.caller), deltas.clone());
            let (lease, call) = (call.lease.clone(), Box::new(own_call()));
            let pending_reply = Box::pin(async move {
                is_queued.store(false, Relaxed);
                call_and_flush(&*caller, || *call, &lease, &deltas).await
            });
            let dropped = || CallError::unsent(Overloaded, "the executor did not run the call");
            worker.start(pending_reply).await.ok_or_else(dropped)?
        };
        match timeout_at(deadline, pending_reply).await {
            Ok(Ok(reply)) => Ok(call.delivery.with_status(reply)),
            Ok(Err(error)) => Err(error.reworded(|message| format!("{name}: {message}"))),
            Err(_) if deadline == agent_deadline => {
                let seconds = self.timeout.as_secs_f64();
                let message = format!("{name} did not answer within {seconds} s");
                Err(CallError {
                    // A call that never got a worker thread says nothing about the agent.
                    outage: !is_queued.is_some_and(|it| it.load(Relaxed)),
                    retry: Retry::Soon,
                    ..CallError::of(AgentTimeout, message)
                })
            }
            Err(_) => Err(CallError::of(
                AgentTimeout,
                format!("{name} had not answered when the request's timeout_ms ran out"),
            )),
        }
    }
}

/// Calls the agent and then sends any text that it has not streamed, so that the deltas contain the
/// whole text whether or not the agent streams. The reply is all that stays charged after a call.
///
/// The `Call` is built at the last moment, because this future and every one above it would otherwise
/// have to hold it.
async fn call_and_flush(
    caller: &dyn AgentCaller,
    call: impl FnOnce() -> Call,
    lease: &Lease,
    deltas: &Deltas,
) -> Result<Reply, CallError> {
    let pending_reply = AssertUnwindSafe(async {
        let reply = caller.call(call(), deltas.clone());
        reply.await
    });
    let reply = pending_reply.catch_unwind().await;
    let reply = reply.map_err(|_| CallError::new("the call panicked"))??;
    let bytes = reply.bytes().saturating_sub(SMALL_REPLY_BYTES);
    lease.add(bytes).map_err(|_| ReadError::Overloaded)?;
    deltas.send_rest(reply.whole_text()).await;
    Ok(reply)
}
