//! A request's progress as a stream of events. Deltas wait for the reader, which slows their agent
//! down. The few other events never wait, so a reader cannot hold a request past its deadline.

use std::sync::{Arc, Mutex};

use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};

use super::{Composer, Decision, Outcome, RouteError};
use crate::dispatch::{AgentResult, DeltaSink};
use crate::mutex::lock;

/// Enough to cover a short pause of the reader, while keeping memory bounded.
const MAX_QUEUED_DELTAS: usize = 16;

pub(crate) enum RouteEvent {
    Decision(Box<Decision>),
    /// In a chat, this is more of the one message: it names no agent, and there are no results.
    Delta {
        agent: String,
        text: String,
    },
    Result(Box<AgentResult>),
    End(Box<Result<Outcome, RouteError>>),
}

/// A delta holds its permit until the reader takes it from the queue.
type Queued = (RouteEvent, Option<OwnedSemaphorePermit>);

pub(crate) struct EventSender {
    queue: mpsc::UnboundedSender<Queued>,
    delta_permits: Arc<Semaphore>,
    pub(super) composer: Mutex<Option<Composer>>,
}

pub(crate) struct EventReceiver(mpsc::UnboundedReceiver<Queued>);

impl EventSender {
    pub(crate) fn channel() -> (Arc<Self>, EventReceiver) {
        let (queue, receiver) = mpsc::unbounded_channel();
        let sender = Self {
            queue,
            delta_permits: Arc::new(Semaphore::new(MAX_QUEUED_DELTAS)),
            composer: Mutex::default(),
        };
        (Arc::new(sender), EventReceiver(receiver))
    }

    pub(crate) fn send(&self, event: RouteEvent) {
        self.queue(event, None);
    }

    /// Changes the chat's message, if there is one, and sends what that has added.
    pub(super) fn compose(&self, change: impl FnOnce(&mut Composer)) {
        if let Some(composer) = &mut *lock(&self.composer) {
            change(composer);
            self.send_unsent(composer, None);
        }
    }

    fn queue(&self, event: RouteEvent, permit: Option<OwnedSemaphorePermit>) {
        let mut composer = lock(&self.composer);
        match (&mut *composer, event) {
            (Some(it), RouteEvent::Delta { agent, text }) => it.delta(&agent, &text),
            (Some(it), RouteEvent::Result(result)) => it.result(&result),
            // A reader that has disconnected needs no more events.
            (_, event) => return drop(self.queue.send((event, permit))),
        }
        if let Some(composer) = &mut *composer {
            self.send_unsent(composer, permit);
        }
    }

    fn send_unsent(&self, composer: &mut Composer, permit: Option<OwnedSemaphorePermit>) {
        if let Some(text) = composer.take_unsent() {
            let agent = String::new();
            drop(self.queue.send((RouteEvent::Delta { agent, text }, permit)));
        }
    }
}

#[async_trait::async_trait]
impl DeltaSink for EventSender {
    async fn delta(&self, agent: &str, text: &str) {
        let permit = Arc::clone(&self.delta_permits).acquire_owned().await;
        let (agent, text) = (agent.to_owned(), text.to_owned());
        self.queue(RouteEvent::Delta { agent, text }, permit.ok());
    }

    fn tells_questions_apart(&self) -> bool {
        (lock(&self.composer).as_ref()).is_some_and(|it| it.has_parts)
    }
}

impl EventReceiver {
    pub(crate) async fn next(&mut self) -> Option<RouteEvent> {
        // A reader that is woken by each delta makes a write for each. Yielding first lets the deltas
        // that arrived together leave together, and waits for nothing that has yet to arrive.
        if self.0.is_empty() {
            // On a task of its own, because hyper polls a body twice, which would end the yield.
            tokio::spawn(tokio::task::yield_now()).await.ok();
        }
        self.0.recv().await.map(|(event, _)| event)
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[tokio::test]
    async fn an_agent_waits_while_the_queue_is_full() {
        let (sender, mut receiver) = EventSender::channel();
        let is_queued = || sender.delta("a", "text").now_or_never().is_some();
        assert!((0..MAX_QUEUED_DELTAS).all(|_| is_queued()));
        assert!(!is_queued());
        receiver.next().await.unwrap();
        assert!(is_queued());
    }
}
