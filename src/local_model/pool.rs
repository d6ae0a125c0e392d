//! Runs the encoder outside the async runtime's threads.
//!
//! Decisions and background work, such as encoding agents' examples, each have their own queue and
//! one thread per core. Neither waits for the other, either can use every core, and the operating
//! system shares the cores when both are busy. Only decisions are ever refused.

use std::num::NonZero;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use rten::ThreadPool;
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;

use super::backlog::{Backlog, MAX_WAIT};
use super::cost;
use super::embedding::Embedding;
use super::encoder::Encoder;
use super::files::{self, DEFAULT_MODEL};
use super::threads::{Slot, Threads, single_thread};
use crate::decision::{Fault, ModelError, Query};

/// The threads and queues that all the encoders of a chain share.
pub(super) struct Cores {
    pub count: usize,
    backlog: Backlog,
    decisions: Arc<Threads>,
    background: Arc<Threads>,
}

impl Cores {
    pub(super) fn all() -> Arc<Self> {
        let count = std::thread::available_parallelism().map_or(1, NonZero::get);
        Arc::new(Self {
            count,
            backlog: Backlog::new(count),
            decisions: Threads::new(count),
            background: Threads::new(count),
        })
    }
}

pub(super) struct EncoderPool {
    pub encoder: Encoder,
    pub cores: Arc<Cores>,
    /// The number of texts that have been encoded so far. Only tests read it.
    pub passes: AtomicU64,
    /// If false, decisions wait for as long as it takes.
    pub sheds_load: AtomicBool,
}

/// The handle through which a running job uses the encoder.
pub(super) struct EncoderWorker {
    pool: Arc<EncoderPool>,
    thread: Arc<ThreadPool>,
    cancellation: CancellationToken,
}

impl EncoderPool {
    /// Loads the encoder that the `model` setting names, downloading it first if necessary.
    pub(super) async fn load(
        model: Option<&str>,
        cores: Arc<Cores>,
    ) -> Result<Arc<Self>, ModelError> {
        let files = files::locate(model.unwrap_or(DEFAULT_MODEL)).await;
        let files = files.map_err(ModelError::new)?;
        let folder = files.folder.display().to_string();
        let loaded = tokio::task::spawn_blocking(|| Encoder::load(files, &single_thread())).await;
        let encoder = loaded.unwrap_or_else(|error| Err(error.to_string()));
        let unusable = |cause| {
            ModelError::new(format!(
                "cannot use the files in {folder}: {cause}. The local model needs a sentence \
                 encoder exported to ONNX, such as {DEFAULT_MODEL}"
            ))
        };
        Ok(Arc::new(Self {
            encoder: encoder.map_err(unusable)?,
            cores,
            passes: AtomicU64::new(0),
            sheds_load: AtomicBool::new(true),
        }))
    }

    /// Runs the job that decides this query, or refuses it if the encoder is overloaded.
    pub(super) async fn run_decision<T: Send + 'static>(
        self: &Arc<Self>,
        query: &Query,
        job: impl FnOnce(&EncoderWorker) -> Result<T, ModelError> + Send + 'static,
    ) -> Result<T, ModelError> {
        let tokens = cost::estimate(query);
        let slot = if self.sheds_load.load(Ordering::Relaxed) {
            let overloaded = || {
                let message = "the local encoder has more requests than it can decide in time";
                ModelError::of(Fault::Overloaded, message)
            };
            let caller = query.lease.account_id();
            let waiting = self.cores.backlog.admit(caller, tokens, query.deadline);
            let _waiting = waiting.ok_or_else(overloaded)?;
            let slot = timeout(MAX_WAIT, self.cores.decisions.slot()).await;
            slot.map_err(|_| overloaded())?
        } else {
            self.cores.decisions.slot().await
        };
        let started = Instant::now();
        let result = self.run(slot, job).await?;
        self.cores.backlog.record(tokens, started.elapsed());
        Ok(result)
    }

    /// Runs a job that is not part of a decision. Callers split long work into short jobs, and
    /// queue at most one per core at a time, so that no caller starves the others.
    pub(super) async fn run_background<T: Send + 'static>(
        self: &Arc<Self>,
        job: impl FnOnce(&EncoderWorker) -> Result<T, ModelError> + Send + 'static,
    ) -> Result<T, ModelError> {
        self.run(self.cores.background.slot().await, job).await
    }

    /// If this future is dropped, the job stops before it encodes its next text.
    async fn run<T: Send + 'static>(
        self: &Arc<Self>,
        slot: Slot,
        job: impl FnOnce(&EncoderWorker) -> Result<T, ModelError> + Send + 'static,
    ) -> Result<T, ModelError> {
        let cancellation = CancellationToken::new();
        let _cancel_on_drop = cancellation.clone().drop_guard();
        let pool = Arc::clone(self);
        let work = slot.run(move |thread| {
            job(&EncoderWorker {
                pool,
                thread: Arc::clone(thread),
                cancellation,
            })
        });
        work.await
    }
}

impl EncoderWorker {
    pub(super) fn encoder(&self) -> &Encoder {
        &self.pool.encoder
    }

    pub(super) fn encode(&self, text: &str) -> Result<Embedding, ModelError> {
        if self.cancellation.is_cancelled() {
            return Err(ModelError::new("the request was cancelled"));
        }
        self.pool.passes.fetch_add(1, Ordering::Relaxed);
        let embedding = self.pool.encoder.encode(text, &self.thread);
        embedding.map_err(ModelError::new)
    }
}
