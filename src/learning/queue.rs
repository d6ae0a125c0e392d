//! The bounded queues through which requests hand work to the learner without waiting.

use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use futures_util::future::BoxFuture;
use futures_util::{StreamExt, stream};
use tokio::sync::{Notify, mpsc};

use super::observation::Observation;
use crate::mutex::lock;

/// A few seconds of work for the encoder, and at most 16 MiB of inputs.
const MAX_OBSERVATIONS: usize = 1024;
/// Audits must leave most of a provider's rate limit to the requests that are waiting for it.
const CONCURRENT_AUDITS: usize = 8;

/// Asks the next model about an answer that the local one has already given.
pub(crate) type Audit = BoxFuture<'static, Option<Observation>>;

pub(crate) struct Queue {
    observations: Mutex<Vec<Observation>>,
    arrived: Notify,
    audits: mpsc::Sender<Audit>,
    pending_audits: tokio::sync::Mutex<mpsc::Receiver<Audit>>,
    /// The observations and audits that were lost to a full queue or to a failure.
    pub dropped: AtomicU64,
}

impl Queue {
    pub(super) fn new() -> Self {
        let (audits, pending_audits) = mpsc::channel(CONCURRENT_AUDITS);
        Self {
            observations: Mutex::default(),
            arrived: Notify::new(),
            audits,
            pending_audits: pending_audits.into(),
            dropped: AtomicU64::new(0),
        }
    }

    pub(crate) fn observe(&self, observation: Observation) {
        let mut observations = lock(&self.observations);
        if observations.len() < MAX_OBSERVATIONS {
            observations.push(observation);
            self.arrived.notify_one();
        } else {
            self.dropped.fetch_add(1, Relaxed);
        }
    }

    pub(crate) fn audit(&self, audit: Audit) {
        if self.audits.try_send(audit).is_err() {
            self.dropped.fetch_add(1, Relaxed);
        }
    }

    pub(super) async fn wait(&self) {
        self.arrived.notified().await;
    }

    pub(super) fn take(&self) -> Vec<Observation> {
        std::mem::take(&mut lock(&self.observations))
    }

    /// Runs the audits until the future is dropped.
    pub(super) async fn run_audits(&self) {
        let mut pending = self.pending_audits.lock().await;
        let audits = stream::poll_fn(|context| pending.poll_recv(context));
        let run = |audit: Audit| async {
            match audit.await {
                Some(observation) => self.observe(observation),
                None => drop(self.dropped.fetch_add(1, Relaxed)),
            }
        };
        audits.for_each_concurrent(CONCURRENT_AUDITS, run).await;
    }
}
