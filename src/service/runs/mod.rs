//! Stored runs, which let a request with an idempotency key act only once. Its key is claimed in the
//! store before anything else happens, and its reply is stored there for its repeats. A reply is
//! bytes in whichever format its front end chooses. A task is a stored run that is found by its id.

mod sweep;
mod task;
mod task_run;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::{sleep, timeout};
use tokio_util::task::TaskTracker;
use tokio_util::task::task_tracker::TaskTrackerToken;

use self::sweep::Sweeper;
pub(crate) use self::task::{Task, TaskState};
pub(crate) use self::task_run::TaskEvent;
use super::{Arrival, ServiceError};
use crate::budget::Lease;
use crate::limits::Limits;
use crate::mutex::lock;
use crate::outbound::IdempotencyKey;
use crate::routing::{Effect, Effects};
use crate::store::{NewRun, RunRow, Store, now_millis};

const TTL_MS: i64 = 24 * 60 * 60 * 1000;
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(2);
/// A run without a heartbeat for this long has lost its replica. It allows for a few slow writes, and
/// for clocks that differ.
const ALIVE_MS: i64 = 10_000;
/// A run is looked at again after this pause, and then half as often each time.
const FIRST_POLL: Duration = Duration::from_millis(20);
const SLOWEST_POLL: Duration = Duration::from_millis(500);
/// How long a reply waits to be stored before it is sent anyway.
const SAVE_WAIT: Duration = Duration::from_secs(1);
/// Beyond this many, a key that could not be released stays claimed.
const MAX_UNRELEASED: usize = 10_000;

const NOT_KEPT: &str =
    "the first request with this Idempotency-Key has finished, but its reply was not kept";
const LOST: &str = "the first request with this Idempotency-Key left no reply, because its server stopped or could not reach the store";

pub(crate) struct Runs {
    store: Arc<Store>,
    sweeper: Sweeper,
    /// This replica's runs by their ids, each with the signal that cancels it if it is a task.
    running: Mutex<HashMap<String, Arc<Notify>>>,
    /// The ids of the runs that called no agent, and may still be in the store.
    unreleased: Mutex<Vec<String>>,
    tracker: TaskTracker,
}

pub(crate) enum Claim {
    /// The key is new. The caller must route the request to its end, even if its client leaves.
    New(Run),
    /// The reply of the run that has the key.
    Replay(Vec<u8>),
}

/// Paces the looks at a run that is elsewhere.
#[derive(Default)]
struct Polling(Duration);

impl Polling {
    async fn pause(&mut self) {
        self.0 = (self.0 * 2).clamp(FIRST_POLL, SLOWEST_POLL);
        sleep(self.0).await;
    }
}

impl Runs {
    pub(super) fn new(store: &Arc<Store>, limits: &Limits) -> Arc<Self> {
        Arc::new(Self {
            store: Arc::clone(store),
            sweeper: Sweeper::new(store, limits),
            running: Mutex::default(),
            unreleased: Mutex::default(),
            tracker: TaskTracker::new(),
        })
    }

    /// Starts a run, or waits for the reply of the one that has this key. `request_digest` covers
    /// everything that a repeat must have in common with the first request.
    pub(crate) async fn claim(
        self: &Arc<Self>,
        arrival: &Arrival,
        key: IdempotencyKey,
        request_digest: &[u8],
    ) -> Result<Claim, ServiceError> {
        let mut polling = Polling::default();
        loop {
            match self.store.run_with_key(&key.0).await? {
                None => {
                    let owner = arrival.principal.name();
                    self.sweeper.admit(owner)?;
                    // This comes first, because a write that fails or is dropped may still take effect.
                    let run = self.run(&arrival.id, arrival);
                    let row = NewRun {
                        id: &arrival.id,
                        key_digest: &key.0,
                        request_digest,
                        owner,
                        expires_at: now_millis() + TTL_MS,
                        alive_until: now_millis() + ALIVE_MS,
                        ..NewRun::default()
                    };
                    // Another request may have just claimed the key.
                    if self.store.insert_run(row).await? {
                        return Ok(Claim::New(run));
                    }
                }
                Some(row) if row.request_digest != request_digest => {
                    return Err(ServiceError::KeyReused);
                }
                Some(row) if self.is_running(&row) => {}
                Some(row) => {
                    let reply = self.kept_reply(&row, arrival).await?;
                    let cause = row.alive_until.map_or(NOT_KEPT, |_| LOST);
                    return Ok(Claim::Replay(
                        reply.ok_or(ServiceError::OutcomeUnknown(cause))?,
                    ));
                }
            }
            polling.pause().await;
        }
    }

    fn is_running(&self, row: &RunRow) -> bool {
        let is_alive = |until| until > now_millis() || lock(&self.running).contains_key(&row.id);
        row.alive_until.is_some_and(is_alive)
    }

    /// Returns the reply of a run that is no longer running.
    async fn kept_reply(
        &self,
        row: &RunRow,
        arrival: &Arrival,
    ) -> Result<Option<Vec<u8>>, ServiceError> {
        // The database's driver holds a copy while it reads.
        let bytes = 2 * row.reply_bytes.unwrap_or(0) as usize;
        arrival.admission.lease.add(bytes)?;
        Ok(self.store.run_reply(&row.id).await?)
    }

    /// Counts the run with this id as one of this replica's.
    fn run(self: &Arc<Self>, id: &str, arrival: &Arrival) -> Run {
        let cancelled = Arc::default();
        lock(&self.running).insert(id.to_owned(), Arc::clone(&cancelled));
        Run {
            runs: Arc::clone(self),
            id: id.to_owned(),
            owner: Arc::clone(arrival.principal.name()),
            effects: Arc::clone(&arrival.effects),
            reply: Some((Vec::new(), arrival.admission.lease.separate())),
            task_state: "",
            cancelled,
            is_released: false,
            _in_flight: self.tracker.token(),
        }
    }

    fn cancel_if_here(&self, id: &str) {
        lock(&self.running).get(id).inspect(|it| it.notify_one());
    }

    /// Waits until this replica has no runs.
    pub(crate) async fn ended(&self) {
        self.tracker.close();
        self.tracker.wait().await;
    }

    /// The background task, which shows that this replica's runs are alive, and sweeps the store.
    pub(super) async fn maintain(self: Arc<Self>) {
        let heartbeat = async {
            loop {
                sleep(HEARTBEAT_INTERVAL).await;
                let running = Vec::from_iter(lock(&self.running).keys().cloned());
                let until = now_millis() + ALIVE_MS;
                self.store.keep_runs_alive(&running, until).await.ok();
                if !running.is_empty() {
                    let ids = self.store.tasks_to_cancel().await.unwrap_or_default();
                    ids.iter().for_each(|id| self.cancel_if_here(id));
                }
                let unreleased = lock(&self.unreleased).clone();
                if self.store.delete_runs(&unreleased).await.is_ok() {
                    lock(&self.unreleased).drain(..unreleased.len());
                }
            }
        };
        tokio::join!(heartbeat, self.sweeper.run());
    }
}

/// A run of this replica. If it is dropped unfinished after an agent may have acted, its outcome
/// becomes unknown.
pub(crate) struct Run {
    runs: Arc<Runs>,
    id: String,
    owner: Arc<str>,
    effects: Arc<Effects>,
    /// The reply so far, or `None` if it has become too large to keep.
    reply: Option<(Vec<u8>, Lease)>,
    /// The state in which a task has ended.
    task_state: &'static str,
    cancelled: Arc<Notify>,
    is_released: bool,
    _in_flight: TaskTrackerToken,
}

impl Run {
    /// Adds to the reply that repeats will get.
    pub(crate) fn write(&mut self, bytes: &[u8]) {
        let max_bytes = self.runs.sweeper.max_reply_bytes();
        self.reply = self.reply.take().and_then(|(mut reply, lease)| {
            // The database's driver makes a copy of the reply.
            let fits = reply.len() + bytes.len() <= max_bytes && lease.add(2 * bytes.len()).is_ok();
            fits.then(|| reply.extend_from_slice(bytes))?;
            Some((reply, lease))
        });
    }

    /// Stores the reply, or releases the key if no agent has acted.
    pub(crate) async fn finish(mut self) {
        let saving = async move {
            let store = &self.runs.store;
            if self.effects.so_far() == Effect::None {
                let ids = std::slice::from_ref(&self.id);
                self.is_released = store.delete_runs(ids).await.is_ok();
                return drop(self);
            }
            let reply = self.reply.as_ref().map(|(reply, _)| &reply[..]);
            let finishing =
                store.finish_run(&self.id, reply, self.task_state, now_millis() + TTL_MS);
            if let Err(error) = finishing.await {
                tracing::warn!(%error, id = self.id, "a run's reply could not be stored");
            }
            let reply_bytes = reply.map_or(0, <[u8]>::len);
            self.runs.sweeper.record(&self.owner, reply_bytes);
        };
        timeout(SAVE_WAIT, tokio::spawn(saving)).await.ok();
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        let mut running = lock(&self.runs.running);
        // A task may have been resumed already.
        if (running.get(&self.id)).is_some_and(|it| Arc::ptr_eq(it, &self.cancelled)) {
            running.remove(&self.id);
        }
        let mut unreleased = lock(&self.runs.unreleased);
        let holds_key = !self.is_released && self.effects.so_far() == Effect::None;
        if holds_key && unreleased.len() < MAX_UNRELEASED {
            unreleased.push(std::mem::take(&mut self.id));
        }
    }
}
