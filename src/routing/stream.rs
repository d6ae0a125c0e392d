//! A request's progress as events. Deltas wait for the reader, which slows their agent down;
//! the few other events never wait, so a reader cannot hold a request past its deadline.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};

use super::{Decision, Outcome, RouteError};
use crate::dispatch::{AgentResult, DeltaSink};

/// Deltas that may wait for the reader: enough to ride out a pause, and a fixed bound on memory.
const WAITING_DELTAS: usize = 16;

pub(crate) enum Event {
    Decision(Box<Decision>),
    Delta { agent: String, text: String },
    Result(Box<AgentResult>),
    End(Box<Result<Outcome, RouteError>>),
}

type Queued = (Event, Option<OwnedSemaphorePermit>);

pub(crate) struct Sink {
    queue: mpsc::UnboundedSender<Queued>,
    room: Arc<Semaphore>,
}

pub(crate) struct Events(mpsc::UnboundedReceiver<Queued>);

impl Sink {
    pub(crate) fn channel() -> (Arc<Self>, Events) {
        let (queue, events) = mpsc::unbounded_channel();
        (
            Arc::new(Self {
                queue,
                room: Arc::new(Semaphore::new(WAITING_DELTAS)),
            }),
            Events(events),
        )
    }

    pub(crate) fn send(&self, event: Event) {
        // A reader that has left needs no more events.
        self.queue.send((event, None)).ok();
    }
}

#[async_trait::async_trait]
impl DeltaSink for Sink {
    async fn delta(&self, agent: &str, text: &str) {
        let room = Arc::clone(&self.room).acquire_owned().await.ok();
        let event = Event::Delta {
            agent: agent.to_owned(),
            text: text.to_owned(),
        };
        self.queue.send((event, room)).ok();
    }

    fn result(&self, result: &AgentResult) {
        self.send(Event::Result(Box::new(result.clone())));
    }
}

impl Events {
    pub(crate) async fn next(&mut self) -> Option<Event> {
        self.0.recv().await.map(|(event, _room)| event)
    }
}
