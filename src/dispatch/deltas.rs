//! The bounded channel that takes an agent's text to a streaming caller.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

/// Keeps one event small, however much text comes at once.
const MAX_DELTA_BYTES: usize = 16 * 1024;

/// Where the deltas of a request go. Sending waits while the reader is behind.
#[async_trait::async_trait]
pub(crate) trait DeltaSink: Send + Sync {
    async fn delta(&self, agent: &str, text: &str);

    /// Told of each result as soon as it is known. It never waits, so no reader holds up a run.
    fn result(&self, _result: &super::AgentResult) {}
}

/// Takes an agent's text as it arises. The default one drops it.
#[derive(Clone, Default)]
pub struct Deltas(Option<Arc<Stream>>);

struct Stream {
    sink: Arc<dyn DeltaSink>,
    agent: String,
    sent: AtomicUsize,
    /// Whether the reader ever kept the agent waiting.
    held_up: AtomicBool,
}

impl Deltas {
    pub(crate) fn new(sink: Arc<dyn DeltaSink>, agent: &str) -> Self {
        let (sent, held_up) = Default::default();
        Self(Some(Arc::new(Stream {
            sink,
            agent: agent.to_owned(),
            sent,
            held_up,
        })))
    }

    /// Whether anybody reads the deltas. If not, an agent may as well answer in one piece.
    pub fn is_wanted(&self) -> bool {
        self.0.is_some()
    }

    /// Sends the next piece of text, and waits while the reader is behind.
    pub async fn send(&self, mut text: &str) {
        let Some(stream) = &self.0 else { return };
        while !text.is_empty() {
            let (piece, rest) = text.split_at(text.floor_char_boundary(MAX_DELTA_BYTES));
            let mut sending = stream.sink.delta(&stream.agent, piece);
            if futures_util::poll!(&mut sending).is_pending() {
                stream.held_up.store(true, Relaxed);
                sending.await;
            }
            stream.sent.fetch_add(piece.len(), Relaxed);
            text = rest;
        }
    }

    /// The bytes of text sent so far.
    pub(crate) fn sent(&self) -> usize {
        self.0
            .as_ref()
            .map_or(0, |stream| stream.sent.load(Relaxed))
    }

    pub(crate) fn was_held_up(&self) -> bool {
        self.0
            .as_ref()
            .is_some_and(|stream| stream.held_up.load(Relaxed))
    }
}
