//! The worker threads on which `PARALLEL_SUBSCRIBE` starts its calls.

use std::sync::{Arc, Mutex, mpsc};
use std::task::{Context, Poll, Waker};

use futures_util::future::BoxFuture;
use tokio::runtime::Handle;
use tokio::sync::oneshot;

use crate::mutex::lock;

type WorkerTask = Box<dyn FnOnce() + Send>;

/// Runs tasks on other threads.
#[derive(Clone)]
pub(crate) struct Executor(Arc<dyn Fn(WorkerTask) + Send + Sync>);

/// The default executor uses the runtime's blocking pool.
impl Default for Executor {
    fn default() -> Self {
        Self::new(|task| drop(tokio::task::spawn_blocking(task)))
    }
}

impl Executor {
    pub(crate) fn new(execute: impl Fn(WorkerTask) + Send + Sync + 'static) -> Self {
        Self(Arc::new(execute))
    }

    /// Starts a fixed number of threads, which exit when the last clone of the executor is dropped.
    pub(crate) fn pool(threads: usize) -> std::io::Result<Self> {
        let (queue, tasks) = mpsc::channel::<WorkerTask>();
        let tasks = Arc::new(Mutex::new(tasks));
        for number in 0..threads {
            let tasks = Arc::clone(&tasks);
            let next = move || lock(&tasks).recv().ok();
            let thread = std::thread::Builder::new().name(format!("router-worker-{number}"));
            thread.spawn(move || std::iter::from_fn(next).for_each(|task| task()))?;
        }
        Ok(Self::new(move |task| drop(queue.send(task))))
    }

    /// Polls the future once on a worker thread and from then on in the current task, so that no
    /// thread is occupied while it waits on I/O. Returns `None` if the executor dropped the task.
    pub(super) async fn start<T: Send + 'static>(
        &self,
        mut future: BoxFuture<'static, T>,
    ) -> Option<T> {
        let (sender, receiver) = oneshot::channel();
        let runtime = Handle::current();
        let span = tracing::Span::current();
        (self.0)(Box::new(move || {
            // The request may have ended while this task was queued.
            if !sender.is_closed() {
                let _context = (runtime.enter(), span.enter());
                // A no-op waker is enough, because the future is polled again immediately with the
                // real one.
                let mut context = Context::from_waker(Waker::noop());
                let polled = future.as_mut().poll(&mut context);
                drop(sender.send((polled, future)));
            }
        }));
        match receiver.await.ok()? {
            (Poll::Ready(value), _) => Some(value),
            (Poll::Pending, future) => Some(future.await),
        }
    }
}
