//! The background task that deletes expired conversations, evicts the oldest ones when a limit is
//! exceeded or the disk is full, and retries a store whose writes fail.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::sleep;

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
    /// The bytes that this replica has added since the last sweep began.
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
        let limit = self
            .settings
            .max_bytes_per_key
            .min(self.settings.max_total_bytes);
        if self.growth.fetch_add(bytes, Relaxed) + bytes > limit / GROWTH_DIVISOR {
            self.due.notify_one();
        }
    }

    pub(super) fn record_full_disk(&self) {
        self.disk_full.store(true, Relaxed);
    }

    pub(super) async fn run(&self) {
        loop {
            if let Err(error) = self.sweep().await {
                tracing::debug!(%error, "conversations are left for the next sweep");
            }
            if !self.store.is_writable() {
                self.store.probe_writes().await.ok();
            }
            tokio::select! {
                () = sleep(SWEEP_INTERVAL) => {}
                () = self.due.notified() => {}
                () = self.store.write_failed() => sleep(RETRY_INTERVAL).await,
            }
        }
    }

    async fn sweep(&self) -> Result<(), StoreError> {
        self.growth.store(0, Relaxed);
        let disk_full = self.disk_full.swap(false, Relaxed);
        // The deletions may succeed even if this fails.
        self.store.checkpoint().await.ok();
        self.store.delete_expired_conversations().await?;

        let mut usage = self.store.conversation_usage().await?;
        let per_key = self.settings.max_bytes_per_key;
        let over_limit = usage.iter().filter(|(_, bytes)| **bytes > per_key);
        let owners: HashMap<_, _> = over_limit
            .map(|(owner, _)| (owner.clone(), per_key))
            .collect();
        if !owners.is_empty() || usage.values().sum::<u64>() > self.settings.max_total_bytes {
            self.evict(owners, &self.counts.evicted_by_key_limit)
                .await?;
            usage = self.store.conversation_usage().await?;
        }
        if disk_full && let Some(limit) = self.limit_for_full_disk(&usage).await? {
            self.evict(HashMap::from([limit]), &self.counts.evicted_by_full_disk)
                .await?;
            usage = self.store.conversation_usage().await?;
        }
        self.counts
            .stored_bytes
            .store(usage.values().sum(), Relaxed);
        Ok(())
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

    /// Enforces the total limit, and the given limits of owners, whose evictions go to `count`.
    async fn evict(
        &self,
        owners: HashMap<String, u64>,
        count: &AtomicU64,
    ) -> Result<(), StoreError> {
        let total = self.settings.max_total_bytes;
        let cutoffs = self.store.cutoffs(&StorageLimits { owners, total }).await?;
        for (owner, cutoff) in cutoffs.owners {
            let deleted = self.store.delete_conversations_until(cutoff, Some(&owner));
            count.fetch_add(deleted.await?, Relaxed);
        }
        if let Some(cutoff) = cutoffs.total {
            let deleted = self.store.delete_conversations_until(cutoff, None).await?;
            self.counts
                .evicted_by_total_limit
                .fetch_add(deleted, Relaxed);
        }
        Ok(())
    }
}
