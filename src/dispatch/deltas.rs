//! The bounded channel that carries an agent's text to a streaming caller.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use super::{Call, Delivery};

/// Longer text is split, so that each event stays small.
const MAX_DELTA_BYTES: usize = 16 * 1024;

/// Receives the deltas of a request. Sending waits while the reader is behind.
#[async_trait::async_trait]
pub(crate) trait DeltaSink: Send + Sync {
    async fn delta(&self, agent: &str, text: &str);

    /// Whether a question must not pass for an answer. Such a reader takes from the result whatever is
    /// known to be a question, or has not been streamed.
    fn tells_questions_apart(&self) -> bool {
        false
    }
}

/// Streams an agent's text to the caller as it is produced. The default value discards the text.
/// Only the service streams, so an agent in another program can ignore this argument.
#[derive(Clone, Default)]
pub struct Deltas(Option<Arc<DeltaStream>>);

struct DeltaStream {
    sink: Arc<dyn DeltaSink>,
    agent: String,
    delivery: Arc<Delivery>,
    sent: AtomicUsize,
    /// Whether the agent ever had to wait for the reader.
    backpressured: AtomicBool,
}

impl Deltas {
    pub(crate) fn new(sink: Arc<dyn DeltaSink>, agent: &str, call: &Call) -> Self {
        Self(Some(Arc::new(DeltaStream {
            sink,
            agent: agent.to_owned(),
            delivery: Arc::clone(&call.delivery),
            sent: AtomicUsize::new(0),
            backpressured: AtomicBool::new(false),
        })))
    }

    /// Whether the caller reads the deltas. If not, the agent does not need to stream its answer.
    pub(crate) fn is_wanted(&self) -> bool {
        self.0.is_some()
    }

    /// Sends the next piece of text, and waits while the reader is behind.
    pub(crate) async fn send(&self, mut text: &str) {
        let Some(stream) = &self.0 else { return };
        if stream.delivery.is_question() && stream.sink.tells_questions_apart() {
            return;
        }
        while !text.is_empty() {
            let (piece, rest) = text.split_at(text.floor_char_boundary(MAX_DELTA_BYTES));
            let mut sending = stream.sink.delta(&stream.agent, piece);
            if futures_util::poll!(&mut sending).is_pending() {
                stream.backpressured.store(true, Relaxed);
                sending.await;
            }
            stream.sent.fetch_add(piece.len(), Relaxed);
            text = rest;
        }
    }

    /// Sends what the agent has not streamed of its whole text.
    pub(crate) async fn send_rest(&self, text: &str) {
        let Some(stream) = &self.0 else { return };
        if !stream.sink.tells_questions_apart() {
            self.send(text.get(self.sent()..).unwrap_or_default()).await;
        }
    }

    /// The bytes of text sent so far.
    pub(crate) fn sent(&self) -> usize {
        self.0.as_ref().map_or(0, |it| it.sent.load(Relaxed))
    }

    pub(crate) fn was_backpressured(&self) -> bool {
        matches!(&self.0, Some(stream) if stream.backpressured.load(Relaxed))
    }
}
