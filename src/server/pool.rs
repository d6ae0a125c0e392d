//! The open connections. When there are too many, it evicts those that have waited longest for
//! their clients, so that a new client can always connect.

use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tokio::net::TcpSocket;
use tokio::sync::Notify;

use super::activity::{Activity, Wait};
use crate::mutex::lock;

/// How long a client is safe from eviction. One that opens many connections at once can take this
/// long to send its requests.
const GRACE: Duration = Duration::from_millis(500);
/// The grace period once the pool has been full for all of [`GRACE`]. New clients then queue behind
/// the stalled ones, and wait this long for every `max_connections` of those.
const SHORT_GRACE: Duration = Duration::from_millis(100);
/// How often a full pool looks for connections whose grace period has ended.
const RETRY_INTERVAL: Duration = Duration::from_millis(10);
/// Enough to accept a probe, a scrape and a few admins at the same time.
const SPARE_FILES: usize = 8;

pub(super) struct Pool {
    max_connections: usize,
    connections: Mutex<HashMap<u64, Arc<Handle>>>,
    /// The size of `connections`, which every reply reads.
    count: AtomicUsize,
    next_id: AtomicU64,
    one_closed: Notify,
    /// Held only to be released when calls to agents have used up all other files.
    spare_files: Mutex<Vec<TcpSocket>>,
}

/// What a connection shares with the pool.
struct Handle {
    activity: Arc<Activity>,
    command: Mutex<Option<Command>>,
    commanded: Notify,
}

#[derive(Clone, Copy)]
pub(super) enum Command {
    /// Close now, unless this wait has ended in the meantime.
    Evict(Wait),
    /// Close after the current request.
    Drain,
}

/// A connection's entry in the pool, which is removed when this is dropped.
pub(super) struct Slot {
    pool: Arc<Pool>,
    id: u64,
    handle: Arc<Handle>,
}

/// A period in which the pool repeatedly goes over its limit.
#[derive(Clone, Copy)]
pub(super) struct Pressure {
    began: Instant,
    last_seen: Instant,
}

impl Pool {
    pub(super) fn new(max_connections: usize) -> Arc<Self> {
        let pool = Self {
            max_connections,
            connections: Mutex::default(),
            count: AtomicUsize::new(0),
            next_id: AtomicU64::new(0),
            one_closed: Notify::new(),
            spare_files: Mutex::default(),
        };
        pool.refill_spare_files();
        Arc::new(pool)
    }

    pub(super) fn insert(self: &Arc<Self>) -> Slot {
        let id = self.next_id.fetch_add(1, Relaxed);
        let handle = Arc::new(Handle {
            activity: Arc::new(Activity::new()),
            command: Mutex::new(None),
            commanded: Notify::new(),
        });
        lock(&self.connections).insert(id, Arc::clone(&handle));
        self.count.fetch_add(1, Relaxed);
        let pool = Arc::clone(self);
        Slot { pool, id, handle }
    }

    /// Evicts connections until the pool is within its limit.
    pub(super) async fn make_room(&self, pressure: &mut Option<Pressure>) {
        if !self.is_over_limit() {
            return;
        }
        let ongoing = pressure.filter(|pressure| pressure.last_seen.elapsed() < GRACE);
        let began = ongoing.map_or_else(Instant::now, |pressure| pressure.began);
        if ongoing.is_none() {
            tracing::warn!(
                max_connections = self.max_connections,
                "too many connections are open; closing idle and stalled ones"
            );
        }
        while self.is_over_limit() {
            let one_closed = self.one_closed.notified();
            let is_sustained = began.elapsed() >= GRACE;
            self.evict(if is_sustained { SHORT_GRACE } else { GRACE });
            if self.is_over_limit() {
                tokio::time::timeout(RETRY_INTERVAL, one_closed).await.ok();
            }
        }
        let last_seen = Instant::now();
        *pressure = Some(Pressure { began, last_seen });
    }

    /// Closes a spare file for a new connection and returns true. If none is left, it evicts
    /// connections and returns false, because those close their files only later.
    pub(super) fn free_a_file(&self) -> bool {
        let is_free = lock(&self.spare_files).pop().is_some();
        if !is_free {
            self.evict(GRACE);
        }
        is_free
    }

    pub(super) fn refill_spare_files(&self) {
        let mut spare = lock(&self.spare_files);
        let missing = SPARE_FILES - spare.len();
        spare.extend((0..missing).map_while(|_| TcpSocket::new_v4().ok()));
    }

    /// Tells every connection to close after its current request.
    pub(super) fn drain(&self) {
        for handle in lock(&self.connections).values() {
            handle.send(Command::Drain);
        }
    }

    fn is_over_limit(&self) -> bool {
        self.count.load(Relaxed) > self.max_connections
    }

    /// The most connections that are evicted at once. Evicting one at a time would scan the whole
    /// pool for each.
    fn headroom(&self) -> usize {
        self.max_connections.div_ceil(16)
    }

    fn evict(&self, grace: Duration) {
        let connections = lock(&self.connections);
        let waiting = connections
            .values()
            .filter_map(|handle| Some((handle.activity.current_wait()?, handle)));
        let (mut idle, mut stalled): (Vec<_>, Vec<_>) =
            waiting.partition(|(wait, _)| wait.is_idle());
        // A flood of idle connections must not cost a slow client its request.
        if stalled.len() <= idle.len() {
            stalled.clear();
        }
        let now = Instant::now();
        let is_overdue = |(wait, _): &(Wait, _)| now - wait.since >= grace;
        idle.retain(is_overdue);
        stalled.retain(is_overdue);
        let mut victims = if idle.is_empty() { stalled } else { idle };
        victims.sort_unstable_by_key(|(wait, _)| wait.since);
        for (wait, handle) in victims.into_iter().take(self.headroom()) {
            handle.send(Command::Evict(wait));
        }
    }
}

impl Handle {
    fn send(&self, command: Command) {
        *lock(&self.command) = Some(command);
        self.commanded.notify_one();
    }
}

impl Slot {
    pub(super) fn activity(&self) -> &Arc<Activity> {
        &self.handle.activity
    }

    /// Whether the pool is nearly full. A connection should then close after its reply: the client
    /// is told of that, whereas an eviction could race with its next request.
    pub(super) fn is_pool_nearly_full(&self) -> bool {
        self.pool.count.load(Relaxed) > self.pool.max_connections - self.pool.headroom()
    }

    pub(super) async fn next_command(&self) -> Command {
        loop {
            self.handle.commanded.notified().await;
            if let Some(command) = lock(&self.handle.command).take() {
                return command;
            }
        }
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.pool.refill_spare_files();
        lock(&self.pool.connections).remove(&self.id);
        self.pool.count.fetch_sub(1, Relaxed);
        self.pool.one_closed.notify_waiters();
    }
}
