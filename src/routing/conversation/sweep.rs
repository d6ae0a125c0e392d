//! The background task that deletes expired conversations, evicts the oldest ones when a limit is
//! exceeded or the disk is full, and retries a store whose writes fail.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::{Instant, sleep, sleep_until};

use super::settings::ConversationSettings;
use crate::store::{StorageLimits, Store, StoreError};

const SWEEP_INTERVAL: Duration = Duration::from_secs(60);
/// The pause between sweeps while writes fail.
const RETRY_INTERVAL: Duration = Duration::from_millis(500);
/// Measuring reads every row, so it is repeated only after growth by this fraction of a limit.
const GROWTH_DIVISOR: u64 = 16;
/// On a full disk, this fraction of the conversations' space is freed for new turns.
const FULL_DISK_DIVISOR: u64 = 8;

#[derive(Default)]
pub(crate) struct ConversationCounts {
    pub unsaved_turns: AtomicU64,
    pub stored_bytes: AtomicU64,
    pub evicted_by_key_limit: AtomicU64,
    pub evicted_by_total_limit: AtomicU64,
    pub evicted_by_full_disk: AtomicU64,
}

pub(super) struct Sweeper {
    store: Arc<Store>,
    settings: ConversationSettings,
    pub counts: ConversationCounts,
    /// The bytes that this replica has added since the last measurement began.
    growth: AtomicU64,
    /// Whether a save has found the disk full since the last sweep began.
    disk_full: AtomicBool,
    due: Notify,
}

impl Sweeper {
    pub(super) fn new(store: Arc<Store>, settings: ConversationSettings) -> Self {
        Self {
            store,
            settings,
            counts: ConversationCounts::default(),
            growth: AtomicU64::new(0),
            disk_full: AtomicBool::new(false),
            due: Notify::new(),
        }
    }

    pub(super) fn record_growth(&self, bytes: u64) {
        self.growth.fetch_add(bytes, Relaxed);
        if self.has_grown() {
            self.due.notify_one();
        }
    }

    fn has_grown(&self) -> bool {
        let settings = &self.settings;
        let limit = settings.max_bytes_per_key.min(settings.max_total_bytes);
        self.growth.load(Relaxed) > limit / GROWTH_DIVISOR
    }

    pub(super) fn record_full_disk(&self) {
        self.disk_full.store(true, Relaxed);
    }

    pub(super) async fn run(&self) {
        let mut next_measurement = Instant::now();
        loop {
            let is_due = Instant::now() >= next_measurement || self.has_grown();
            if is_due {
                self.growth.store(0, Relaxed);
                next_measurement = Instant::now() + SWEEP_INTERVAL;
            }
            if let Err(error) = self.sweep(is_due).await {
                tracing::debug!(%error, "conversations are left for the next sweep");
            }
            if !self.store.is_writable() {
                self.store.probe_writes().await.ok();
            }
            tokio::select! {
                () = sleep_until(next_measurement) => {}
                () = self.due.notified() => {}
                () = self.store.write_failed() => sleep(RETRY_INTERVAL).await,
            }
        }
    }

    /// Deletes the expired conversations. Measures the rest and evicts some only if that is due, or
    /// if they have filled the disk.
    async fn sweep(&self, is_due: bool) -> Result<(), StoreError> {
        let disk_full = self.disk_full.swap(false, Relaxed);
        // The deletions may succeed even if this fails.
        self.store.checkpoint().await.ok();
        let expired = self.store.delete_expired_conversations().await;
        let disk_full = disk_full && self.store.reusable_bytes().await?.is_some();
        if !is_due && !disk_full {
            return expired.map(drop);
        }
        // A store that refuses writes can still be measured.
        let mut usage = self.measure().await?;
        expired?;

        let per_key = self.settings.max_bytes_per_key;
        let over_limit = usage.iter().filter(|(_, bytes)| **bytes > per_key);
        let owners: HashMap<_, _> = over_limit
            .map(|(owner, _)| (owner.clone(), per_key))
            .collect();
        if !owners.is_empty() || usage.values().sum::<u64>() > self.settings.max_total_bytes {
            self.evict(owners, "key", &self.counts.evicted_by_key_limit)
                .await?;
            usage = self.measure().await?;
        }
        if disk_full && let Some(limit) = self.limit_for_full_disk(&usage).await? {
            let counter = &self.counts.evicted_by_full_disk;
            self.evict(HashMap::from([limit]), "disk", counter).await?;
            self.measure().await?;
        }
        Ok(())
    }

    /// Returns the size of each owner's conversations, and updates the metric of their total.
    async fn measure(&self) -> Result<HashMap<String, u64>, StoreError> {
        let usage = self.store.conversation_usage().await?;
        let total = usage.values().sum();
        self.counts.stored_bytes.store(total, Relaxed);
        Ok(usage)
    }

    /// Returns the owner that uses the most space and the size to reduce it to, unless deleting
    /// more would not help.
    async fn limit_for_full_disk(
        &self,
        usage: &HashMap<String, u64>,
    ) -> Result<Option<(String, u64)>, StoreError> {
        let Some(reusable) = self.store.reusable_bytes().await? else {
            return Ok(None);
        };
        let wanted = usage.values().sum::<u64>() / FULL_DISK_DIVISOR;
        let missing = wanted.saturating_sub(reusable);
        let largest = usage.iter().max_by_key(|(_, bytes)| **bytes);
        let limit = largest.map(|(owner, bytes)| (owner.clone(), bytes - missing.min(bytes / 2)));
        Ok(limit.filter(|_| missing > 0))
    }

    /// Enforces the total limit and the given limits of owners. Evictions for an owner's limit are
    /// logged under `owner_limit_name` and added to `owner_counter`.
    async fn evict(
        &self,
        owners: HashMap<String, u64>,
        owner_limit_name: &str,
        owner_counter: &AtomicU64,
    ) -> Result<(), StoreError> {
        let (total, ttl) = (self.settings.max_total_bytes, self.settings.ttl);
        let limits = StorageLimits { owners, total, ttl };
        for excess in self.store.excess(limits).await? {
            let (limit, counter) = match excess.owner {
                Some(_) => (owner_limit_name, owner_counter),
                None => ("total", &self.counts.evicted_by_total_limit),
            };
            let count = self.store.delete_excess(&excess, ttl).await?;
            if count > 0 {
                counter.fetch_add(count, Relaxed);
                let (key, limit_bytes) = (excess.owner.as_deref(), excess.limit);
                tracing::warn!(limit, limit_bytes, key, count, "conversations were evicted");
            }
        }
        Ok(())
    }
}
