//! A request's progress as a stream of events. Deltas wait for the reader, which slows their agent
//! down. The few other events never wait, so a reader cannot hold a request past its deadline.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};

use super::{Decision, Outcome, RouteError};
use crate::dispatch::{AgentResult, DeltaSink};
use crate::outbound::{Charge, Lease};

/// Enough to cover a short pause of the reader, while keeping memory bounded.
const MAX_QUEUED_DELTAS: u32 = 16;

pub(crate) enum RouteEvent {
    Decision(Box<Decision>),
    Delta { agent: String, text: String },
    Result(Box<AgentResult>),
    End(Box<Result<Outcome, RouteError>>),
}

/// A delta holds its permit and its memory until the reader takes it from the queue.
struct Queued {
    event: RouteEvent,
    _permit: Option<OwnedSemaphorePermit>,
    _charge: Option<Charge>,
}

pub(crate) struct EventSender {
    queue: mpsc::UnboundedSender<Queued>,
    delta_permits: Arc<Semaphore>,
}

pub(crate) struct EventReceiver(mpsc::UnboundedReceiver<Queued>);

impl EventSender {
    pub(crate) fn channel() -> (Arc<Self>, EventReceiver) {
        let (queue, receiver) = mpsc::unbounded_channel();
        let sender = Self {
            queue,
            delta_permits: Arc::new(Semaphore::new(MAX_QUEUED_DELTAS as usize)),
        };
        (Arc::new(sender), EventReceiver(receiver))
    }

    pub(crate) fn send(&self, event: RouteEvent) {
        self.enqueue(Queued {
            event,
            _permit: None,
            _charge: None,
        });
    }

    fn enqueue(&self, queued: Queued) {
        // A reader that has disconnected needs no more events.
        self.queue.send(queued).ok();
    }
}

#[async_trait::async_trait]
impl DeltaSink for EventSender {
    async fn delta(&self, agent: &str, text: &str, lease: &Lease) {
        // A delta that the budget has no room for takes the whole queue, so that a stream slows
        // down instead of failing, and never has more than one delta that is not charged.
        let charge = Charge::new(lease, text.len()).ok();
        let permits = if charge.is_some() {
            1
        } else {
            MAX_QUEUED_DELTAS
        };
        let permit = Arc::clone(&self.delta_permits)
            .acquire_many_owned(permits)
            .await;
        let event = RouteEvent::Delta {
            agent: agent.to_owned(),
            text: text.to_owned(),
        };
        self.enqueue(Queued {
            event,
            _permit: permit.ok(),
            _charge: charge,
        });
    }

    fn result(&self, result: &AgentResult) {
        self.send(RouteEvent::Result(Box::new(result.clone())));
    }
}

impl EventReceiver {
    pub(crate) async fn next(&mut self) -> Option<RouteEvent> {
        self.0.recv().await.map(|queued| queued.event)
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;
    use crate::outbound::Budget;

    #[tokio::test]
    async fn queued_deltas_are_charged_and_one_that_does_not_fit_waits_for_an_empty_queue() {
        let lease = Budget::new(5).lease();
        let (sender, mut receiver) = EventSender::channel();
        let is_queued = || sender.delta("a", "text", &lease).now_or_never().is_some();
        assert!(is_queued());
        assert!(!is_queued());
        receiver.next().await.unwrap();

        assert!(lease.take(5));
        assert!(is_queued());
        assert!(!is_queued());
    }
}
