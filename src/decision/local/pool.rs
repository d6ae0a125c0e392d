//! A thread pool that runs the encoder outside the async runtime's threads. It runs one job per
//! core at a time, in order of arrival.
//!
//! A short text gains little from several cores, so each job runs on a single thread.

use std::num::NonZero;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use rten::ThreadPool;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::embedding::Embedding;
use super::encoder::Encoder;
use super::files::ModelFiles;
use crate::decision::ModelError;

pub(super) struct EncoderPool {
    pub encoder: Encoder,
    pub size: usize,
    /// The number of texts that have been encoded so far.
    pub passes: AtomicU64,
    permits: Arc<Semaphore>,
    /// The idle threads. They form a stack so that light traffic stays on the thread whose CPU
    /// caches are warm.
    idle: Mutex<Vec<Arc<ThreadPool>>>,
}

/// The handle through which a running job uses the encoder.
pub(super) struct EncoderWorker {
    pool: Arc<EncoderPool>,
    thread: Arc<ThreadPool>,
    cancellation: CancellationToken,
}

impl EncoderPool {
    /// Blocks while the encoder loads.
    pub(super) fn load(files: ModelFiles) -> Result<Self, String> {
        let size = std::thread::available_parallelism().map_or(1, NonZero::get);
        let thread = new_thread();
        Ok(Self {
            encoder: Encoder::load(files, &thread)?,
            size,
            passes: AtomicU64::new(0),
            permits: Arc::new(Semaphore::new(size)),
            idle: Mutex::new(vec![thread]),
        })
    }

    /// Runs a job on the pool. If this future is dropped, a queued job does not start, and a
    /// running job stops before it encodes its next text.
    pub(super) async fn run<T: Send + 'static>(
        self: &Arc<Self>,
        job: impl FnOnce(&EncoderWorker) -> Result<T, ModelError> + Send + 'static,
    ) -> Result<T, ModelError> {
        let permit = Arc::clone(&self.permits).acquire_owned().await;
        let cancellation = CancellationToken::new();
        let _cancel_on_drop = cancellation.clone().drop_guard();
        let pool = Arc::clone(self);
        let work = tokio::task::spawn_blocking(move || {
            let _permit = permit;
            let thread = pool.idle().pop().unwrap_or_else(new_thread);
            let worker = EncoderWorker {
                pool,
                thread,
                cancellation,
            };
            let result = worker.thread.run(|| job(&worker));
            worker.pool.idle().push(worker.thread);
            result
        });
        let join_error = |_| ModelError::new("the local model failed unexpectedly on this input");
        work.await.map_err(join_error)?
    }

    fn idle(&self) -> std::sync::MutexGuard<'_, Vec<Arc<ThreadPool>>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn new_thread() -> Arc<ThreadPool> {
    Arc::new(ThreadPool::with_num_threads(1))
}

impl EncoderWorker {
    pub(super) fn encode(&self, text: &str) -> Result<Embedding, ModelError> {
        if self.cancellation.is_cancelled() {
            return Err(ModelError::new("the request was cancelled"));
        }
        self.pool.passes.fetch_add(1, Ordering::Relaxed);
        let embedding = self.pool.encoder.encode(text, &self.thread);
        embedding.map_err(ModelError::new)
    }
}
