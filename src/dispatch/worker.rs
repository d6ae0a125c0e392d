//! The worker threads on which `PARALLEL_SUBSCRIBE` starts its calls.

use std::sync::{Arc, Mutex, mpsc};
use std::task::{Context, Poll, Waker};

use futures_util::future::BoxFuture;
use tokio::runtime::Handle;
use tokio::sync::oneshot;

type Task = Box<dyn FnOnce() + Send>;

/// Runs tasks on other threads.
#[derive(Clone)]
pub(crate) struct Executor(Arc<dyn Fn(Task) + Send + Sync>);

/// The runtime's blocking pool.
impl Default for Executor {
    fn default() -> Self {
        Self::new(|task| drop(tokio::task::spawn_blocking(task)))
    }
}

impl Executor {
    pub(crate) fn new(execute: impl Fn(Task) + Send + Sync + 'static) -> Self {
        Self(Arc::new(execute))
    }

    /// A fixed number of threads, which end when the last clone of the executor is dropped.
    pub(crate) fn pool(threads: usize) -> std::io::Result<Self> {
        let (queue, tasks) = mpsc::channel::<Task>();
        let tasks = Arc::new(Mutex::new(tasks));
        for number in 0..threads {
            let tasks = Arc::clone(&tasks);
            let next = move || tasks.lock().ok()?.recv().ok();
            let thread = std::thread::Builder::new().name(format!("router-worker-{number}"));
            thread.spawn(move || std::iter::from_fn(next).for_each(|task| task()))?;
        }
        Ok(Self::new(move |task| drop(queue.send(task))))
    }

    /// Polls the future once on a worker, and then here, so that no thread is held while it waits
    /// on I/O. `None` if the executor dropped the task.
    pub(super) async fn start<T: Send + 'static>(
        &self,
        mut future: BoxFuture<'static, T>,
    ) -> Option<T> {
        let (hand_back, handed_back) = oneshot::channel();
        let (runtime, span) = (Handle::current(), tracing::Span::current());
        (self.0)(Box::new(move || {
            // The request may have ended while this waited in a queue.
            if !hand_back.is_closed() {
                let _context = (runtime.enter(), span.enter());
                // The next poll follows at once, and brings the real waker.
                let polled = future
                    .as_mut()
                    .poll(&mut Context::from_waker(Waker::noop()));
                drop(hand_back.send((polled, future)));
            }
        }));
        match handed_back.await.ok()? {
            (Poll::Ready(value), _) => Some(value),
            (Poll::Pending, future) => Some(future.await),
        }
    }
}
