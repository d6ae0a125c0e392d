//! A set of threads that run jobs in order of arrival, one job per thread at a time.
//!
//! The threads are not taken from the runtime's blocking pool, which stalled DNS lookups can fill.
//! A short text gains little from several cores, so each job runs on a single thread.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, mpsc};

use rten::ThreadPool;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};

use crate::decision::ModelError;
use crate::mutex::lock;

type Job = Box<dyn FnOnce(&Arc<ThreadPool>) + Send>;

pub(super) struct Threads {
    permits: Arc<Semaphore>,
    /// The idle threads. They form a stack so that light traffic stays on the thread whose CPU
    /// caches are warm. A thread starts when it is first needed, and ends when its sender is dropped.
    idle: Mutex<Vec<mpsc::Sender<Job>>>,
}

/// The right to run one job without waiting.
pub(super) struct Slot {
    threads: Arc<Threads>,
    permit: Option<OwnedSemaphorePermit>,
}

impl Threads {
    pub(super) fn new(count: usize) -> Arc<Self> {
        Arc::new(Self {
            permits: Arc::new(Semaphore::new(count)),
            idle: Mutex::default(),
        })
    }

    /// Waits until a thread is free.
    pub(super) async fn slot(self: &Arc<Self>) -> Slot {
        Slot {
            permit: Arc::clone(&self.permits).acquire_owned().await.ok(),
            threads: Arc::clone(self),
        }
    }
}

impl Slot {
    /// Runs the job. The thread stays taken until the job returns, even if this future is dropped.
    pub(super) async fn run<T: Send + 'static>(
        self,
        job: impl FnOnce(&Arc<ThreadPool>) -> Result<T, ModelError> + Send + 'static,
    ) -> Result<T, ModelError> {
        let Self { threads, permit } = self;
        let idle = lock(&threads.idle).pop();
        let sender = idle.map_or_else(start_thread, Ok)?;
        let (reply, result) = oneshot::channel();
        let own_sender = sender.clone();
        let job: Job = Box::new(move |thread| {
            let outcome = catch_unwind(AssertUnwindSafe(|| job(thread)));
            lock(&threads.idle).push(own_sender);
            drop(permit);
            if let Ok(outcome) = outcome {
                reply.send(outcome).ok();
            }
        });
        sender.send(job).ok();
        let failed = |_| ModelError::new("the local model failed unexpectedly on this input");
        result.await.map_err(failed)?
    }
}

fn start_thread() -> Result<mpsc::Sender<Job>, ModelError> {
    let (sender, jobs) = mpsc::channel::<Job>();
    let work = move || {
        let thread = single_thread();
        // The encoder runs only on a thread of its own pool. Staying on that thread saves two
        // context switches for each pass.
        thread.run(|| jobs.into_iter().for_each(|job| job(&thread)));
    };
    let builder = std::thread::Builder::new().name("encoder".into());
    let failed = |error| ModelError::new(format!("the local model cannot start a thread: {error}"));
    builder.spawn(work).map(|_| sender).map_err(failed)
}

pub(super) fn single_thread() -> Arc<ThreadPool> {
    Arc::new(ThreadPool::with_num_threads(1))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_panic_fails_only_its_own_job() {
        let threads = Threads::new(1);
        let failed = threads.slot().await.run::<()>(|_| panic!()).await;
        assert!(failed.unwrap_err().to_string().contains("unexpectedly"));
        assert_eq!(threads.slot().await.run(|_| Ok(7)).await.unwrap(), 7);
        assert_eq!(lock(&threads.idle).len(), 1);
    }
}
