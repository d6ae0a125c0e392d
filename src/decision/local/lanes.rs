//! Runs the encoder off the async threads: one job for each core, first come first served.
//!
//! A short text gains little from several cores, so each job has one thread to itself.

use std::num::NonZero;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use rten::ThreadPool;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::encoder::Encoder;
use super::encoding::Encoding;
use super::files::Files;
use crate::decision::ModelError;

pub(super) struct Lanes {
    pub encoder: Encoder,
    pub count: usize,
    /// How many texts were encoded so far.
    pub passes: AtomicU64,
    turns: Arc<Semaphore>,
    /// A stack, so that light traffic stays on the thread whose caches are warm.
    idle: Mutex<Vec<Arc<ThreadPool>>>,
}

/// A job's use of the encoder.
pub(super) struct Lane {
    lanes: Arc<Lanes>,
    thread: Arc<ThreadPool>,
    abandoned: CancellationToken,
}

impl Lanes {
    /// Blocks while the encoder loads.
    pub(super) fn load(files: Files) -> Result<Self, String> {
        let count = std::thread::available_parallelism().map_or(1, NonZero::get);
        let thread = new_thread();
        Ok(Self {
            encoder: Encoder::load(files, &thread)?,
            count,
            passes: AtomicU64::new(0),
            turns: Arc::new(Semaphore::new(count)),
            idle: Mutex::new(vec![thread]),
        })
    }

    /// Once this future is dropped, the job does not start, or ends at its next text.
    pub(super) async fn run<T: Send + 'static>(
        self: &Arc<Self>,
        job: impl FnOnce(&Lane) -> Result<T, ModelError> + Send + 'static,
    ) -> Result<T, ModelError> {
        let turn = Arc::clone(&self.turns).acquire_owned().await;
        let abandoned = CancellationToken::new();
        let _when_dropped = abandoned.clone().drop_guard();
        let lanes = Arc::clone(self);
        let work = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            let thread = lanes.idle().pop().unwrap_or_else(new_thread);
            let lane = Lane {
                lanes,
                thread,
                abandoned,
            };
            let result = lane.thread.run(|| job(&lane));
            lane.lanes.idle().push(lane.thread);
            result
        });
        let broken = |_| ModelError::new("the local model broke down on this input");
        work.await.map_err(broken)?
    }

    fn idle(&self) -> std::sync::MutexGuard<'_, Vec<Arc<ThreadPool>>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn new_thread() -> Arc<ThreadPool> {
    Arc::new(ThreadPool::with_num_threads(1))
}

impl Lane {
    pub(super) fn encode(&self, text: &str) -> Result<Encoding, ModelError> {
        if self.abandoned.is_cancelled() {
            return Err(ModelError::new("nobody waits for the answer any more"));
        }
        self.lanes.passes.fetch_add(1, Ordering::Relaxed);
        let encoding = self.lanes.encoder.encode(text, &self.thread);
        encoding.map_err(ModelError::new)
    }
}
