//! The open connections. When there are too many, it closes the one that has waited longest for
//! its client, so that a new client can always connect.

use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tokio::net::TcpSocket;
use tokio::sync::Notify;

use crate::mutex::lock;

/// How long a client is safe from being closed. One that opens many connections at once needs some
/// time to send its requests, but new clients wait this long for every full pool of idle ones.
const GRACE: Duration = Duration::from_millis(200);
/// How often a full pool looks for a connection whose grace period has ended.
const RETRY_INTERVAL: Duration = Duration::from_millis(10);
/// Enough to accept a probe, a scrape and a few admins at the same time.
const SPARE_FILES: usize = 8;

#[derive(Default)]
pub(super) struct Pool {
    max_connections: usize,
    /// By the address of each value.
    connections: Mutex<HashMap<usize, Arc<Activity>>>,
    /// The size of `connections`, which every reply reads.
    count: AtomicUsize,
    one_closed: Notify,
    is_draining: AtomicBool,
    /// Held only to be released when calls to agents have used up all other files.
    spare_files: Mutex<Vec<TcpSocket>>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Phase {
    /// No request has begun.
    Idle,
    /// The client has more of a body to send.
    Uploading,
    /// The client waits for the router.
    Working,
}

/// What a connection is doing, which its own task records and the pool reads.
pub(super) struct Activity {
    state: Mutex<State>,
    /// Notified when the connection may have to close.
    wake: Notify,
}

#[derive(Clone, Copy)]
struct State {
    phase: Phase,
    /// Whether the client has left some of a reply unread.
    is_blocked: bool,
    since: Instant,
}

/// A connection's entry in the pool, which is removed when this is dropped.
pub(super) struct Slot {
    pool: Arc<Pool>,
    pub activity: Arc<Activity>,
}

impl Pool {
    pub(super) fn new(max_connections: usize) -> Arc<Self> {
        let pool = Self {
            max_connections,
            ..Self::default()
        };
        pool.refill_spare_files();
        Arc::new(pool)
    }

    pub(super) fn insert(self: &Arc<Self>) -> Slot {
        let activity = Arc::new(Activity {
            state: Mutex::new(State {
                phase: Phase::Idle,
                is_blocked: false,
                since: Instant::now(),
            }),
            wake: Notify::new(),
        });
        lock(&self.connections).insert(Arc::as_ptr(&activity).addr(), Arc::clone(&activity));
        self.count.fetch_add(1, Relaxed);
        let pool = Arc::clone(self);
        Slot { pool, activity }
    }

    pub(super) fn is_over_limit(&self) -> bool {
        self.count.load(Relaxed) > self.max_connections
    }

    /// Closes the longest idle connection, and waits briefly for one to end. Stalled transfers are
    /// closed only if they are the majority, so that idle connections cost nobody a request.
    pub(super) async fn close_one(&self) {
        let one_closed = self.one_closed.notified();
        let (idle, stalled): (Vec<_>, Vec<_>) = lock(&self.connections)
            .values()
            .map(|activity| (*lock(&activity.state), Arc::clone(activity)))
            .filter(|(state, _)| state.waits_for_client())
            .partition(|(state, _)| state.phase == Phase::Idle && !state.is_blocked);
        let majority = if stalled.len() > idle.len() {
            stalled
        } else {
            idle
        };
        if let Some((_, longest)) = majority.iter().min_by_key(|(state, _)| state.since) {
            longest.wake.notify_one();
        }
        tokio::time::timeout(RETRY_INTERVAL, one_closed).await.ok();
    }

    /// Closes a spare file, and returns whether there was one.
    pub(super) fn free_a_file(&self) -> bool {
        lock(&self.spare_files).pop().is_some()
    }

    pub(super) fn refill_spare_files(&self) {
        let mut spare = lock(&self.spare_files);
        let missing = SPARE_FILES - spare.len();
        spare.extend((0..missing).map_while(|_| TcpSocket::new_v4().ok()));
    }

    /// Tells every connection to close after its current request.
    pub(super) fn drain(&self) {
        self.is_draining.store(true, Relaxed);
        for activity in lock(&self.connections).values() {
            activity.wake.notify_one();
        }
    }
}

impl State {
    fn waits_for_client(self) -> bool {
        self.is_blocked || self.phase != Phase::Working
    }
}

impl Activity {
    pub(super) fn enter(&self, phase: Phase) {
        let mut state = lock(&self.state);
        (state.phase, state.since) = (phase, Instant::now());
    }

    pub(super) fn set_blocked(&self, is_blocked: bool) {
        let mut state = lock(&self.state);
        (state.is_blocked, state.since) = (is_blocked, Instant::now());
    }
}

/// How the pool wants a connection to close.
pub(super) enum Close {
    Now,
    AfterRequest,
}

impl Slot {
    /// Whether the pool is nearly full. A connection should then close after its reply: the client
    /// is told of that, whereas closing it later could race with its next request.
    pub(super) fn is_pool_nearly_full(&self) -> bool {
        let max = self.pool.max_connections;
        self.pool.count.load(Relaxed) > max - max.div_ceil(16)
    }

    /// Waits until the connection has to close. Its own task checks its state, so that a request
    /// cannot begin in between.
    pub(super) async fn closing(&self) -> Close {
        loop {
            self.activity.wake.notified().await;
            if self.pool.is_draining.load(Relaxed) {
                return Close::AfterRequest;
            }
            let state = *lock(&self.activity.state);
            if state.waits_for_client() && state.since.elapsed() >= GRACE {
                return Close::Now;
            }
        }
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.pool.refill_spare_files();
        lock(&self.pool.connections).remove(&Arc::as_ptr(&self.activity).addr());
        self.pool.count.fetch_sub(1, Relaxed);
        self.pool.one_closed.notify_waiters();
    }
}
