//! Keeps the stored runs within their limits. A key that was forgotten early could act twice, so the
//! oldest replies are dropped instead, and new keys are refused if the keys alone fill a limit.

use std::collections::HashMap;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::Notify;

use crate::limits::Limits;
use crate::mutex::lock;
use crate::service::ServiceError;
use crate::store::{Store, StoreError};

const SWEEP_INTERVAL: Duration = Duration::from_secs(60);
/// The size that is counted for each run in addition to its reply: its row and its indexes.
const KEY_BYTES: i64 = 400;
/// Measuring reads every row, so it is repeated early only after growth by this fraction of a limit.
/// No reply may be larger than that either, so that one cannot displace all the others.
const GROWTH_DIVISOR: i64 = 16;

pub(super) struct Sweeper {
    store: Arc<Store>,
    max_bytes_per_key: i64,
    max_bytes: i64,
    /// The size of each owner's runs without their replies: as last measured, and this replica's since.
    key_bytes: Mutex<HashMap<String, i64>>,
    /// The bytes that this replica has added since the last sweep began.
    growth: AtomicI64,
    due: Notify,
}

impl Sweeper {
    pub(super) fn new(store: &Arc<Store>, limits: &Limits) -> Self {
        let signed = |bytes: usize| bytes.try_into().unwrap_or(i64::MAX);
        Self {
            store: Arc::clone(store),
            max_bytes_per_key: signed(limits.max_run_bytes_per_key.min(limits.max_run_bytes)),
            max_bytes: signed(limits.max_run_bytes),
            key_bytes: Mutex::default(),
            growth: AtomicI64::new(0),
            due: Notify::new(),
        }
    }

    pub(super) fn max_reply_bytes(&self) -> usize {
        (self.max_bytes_per_key / GROWTH_DIVISOR) as usize
    }

    /// Checks that there is room for another of this owner's runs.
    pub(super) fn admit(&self, owner: &str) -> Result<(), ServiceError> {
        let key_bytes = lock(&self.key_bytes);
        let is_full = key_bytes.get(owner).unwrap_or(&0) + KEY_BYTES > self.max_bytes_per_key
            || key_bytes.values().sum::<i64>() + KEY_BYTES > self.max_bytes;
        if is_full {
            return Err(ServiceError::TooManyRuns);
        }
        Ok(())
    }

    /// Counts a run that is kept.
    pub(super) fn record(&self, owner: &str, reply_bytes: usize) {
        *lock(&self.key_bytes).entry(owner.into()).or_default() += KEY_BYTES;
        let bytes = KEY_BYTES + reply_bytes as i64;
        if self.growth.fetch_add(bytes, Relaxed) + bytes > self.max_reply_bytes() as i64 {
            self.due.notify_one();
        }
    }

    pub(super) async fn run(&self) {
        loop {
            self.growth.store(0, Relaxed);
            if let Err(error) = self.sweep().await {
                tracing::debug!(%error, "stored runs are left for the next sweep");
            }
            let due = tokio::time::timeout(SWEEP_INTERVAL, self.due.notified());
            due.await.ok();
        }
    }

    async fn sweep(&self) -> Result<(), StoreError> {
        self.store.delete_expired_runs().await?;
        let mut key_bytes = HashMap::new();
        let (mut total_room, mut total_replies) = (self.max_bytes, 0);
        // Each owner's limit comes first, so that its excess cannot displace another's replies.
        for (owner, runs, replies) in self.store.run_usage().await? {
            let room = (self.max_bytes_per_key - runs * KEY_BYTES).max(0);
            self.make_room(Some(&owner), replies, room).await?;
            total_room -= runs * KEY_BYTES;
            total_replies += replies.min(room);
            key_bytes.insert(owner, runs * KEY_BYTES);
        }
        *lock(&self.key_bytes) = key_bytes;
        self.make_room(None, total_replies, total_room.max(0)).await
    }

    async fn make_room(&self, key: Option<&str>, used: i64, room: i64) -> Result<(), StoreError> {
        if used > room {
            let count = self.store.drop_run_replies(key, room).await?;
            tracing::warn!(key, count, "the oldest replies of stored runs were dropped");
        }
        Ok(())
    }
}
