//! The bounded queue through which requests hand work to the learner without waiting. It outlasts a
//! reload, so that the requests and audits that are still running then are learned from too.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use tokio::sync::{Notify, Semaphore};

use super::observation::Observation;
use crate::mutex::lock;

/// A few seconds of work for the encoder, and at most 16 MiB of inputs.
const MAX_OBSERVATIONS: usize = 1024;
/// Audits must leave most of a provider's rate limit to the requests that are waiting for it.
const CONCURRENT_AUDITS: usize = 8;

pub(crate) struct Queue {
    observations: Mutex<Vec<Observation>>,
    arrived: Notify,
    audits: Semaphore,
    /// The observations and audits that were lost to a full queue, a failure or a change of agents.
    pub dropped: AtomicU64,
}

impl Queue {
    pub(super) fn new() -> Arc<Self> {
        Arc::new(Self {
            observations: Mutex::default(),
            arrived: Notify::new(),
            audits: Semaphore::new(CONCURRENT_AUDITS),
            dropped: AtomicU64::new(0),
        })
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

    /// Asks the next model, in the background, about an answer that the local one has already given.
    pub(crate) fn audit(
        self: &Arc<Self>,
        audit: impl Future<Output = Option<Observation>> + Send + 'static,
    ) {
        let queue = Arc::clone(self);
        tokio::spawn(async move {
            if let Ok(_permit) = queue.audits.try_acquire()
                && let Some(observation) = audit.await
            {
                queue.observe(observation);
            } else {
                queue.dropped.fetch_add(1, Relaxed);
            }
        });
    }

    pub(super) async fn wait(&self) {
        self.arrived.notified().await;
    }

    pub(super) fn take(&self) -> Vec<Observation> {
        std::mem::take(&mut lock(&self.observations))
    }
}
