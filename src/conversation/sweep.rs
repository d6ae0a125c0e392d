//! The background task that deletes expired conversations, evicts the oldest ones when a limit is
//! exceeded, and retries a store whose writes fail.

use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::time::{Instant, sleep, sleep_until};

use super::{Conversations, answers};
use crate::store::{StoreError, now_millis};

const SWEEP_INTERVAL: Duration = Duration::from_secs(60);
/// The pause between sweeps while writes fail.
const RETRY_INTERVAL: Duration = Duration::from_millis(500);
/// Measuring reads every row, so it is repeated only after growth by this fraction of a limit.
const GROWTH_DIVISOR: u64 = 16;

impl Conversations {
    pub(super) fn record_growth(&self, bytes: u64) {
        self.growth.fetch_add(bytes, Relaxed);
        if self.has_grown() {
            self.sweep_due.notify_one();
        }
    }

    fn has_grown(&self) -> bool {
        let settings = &self.settings;
        let limit = settings.max_bytes_per_key.min(settings.max_total_bytes);
        self.growth.load(Relaxed) > limit / GROWTH_DIVISOR
    }

    pub(super) async fn keep_sweeping(&self) {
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
            self.store.empty_log().await;
            if !self.store.is_writable() {
                self.store.probe_writes().await.ok();
            }
            tokio::select! {
                () = sleep_until(next_measurement) => {}
                () = self.sweep_due.notified() => {}
                () = self.store.write_failed() => sleep(RETRY_INTERVAL).await,
            }
        }
    }

    /// Deletes the expired conversations. Measures the rest and evicts some only if that is due.
    async fn sweep(&self, is_due: bool) -> Result<(), StoreError> {
        let expired = self.store.delete_expired_conversations().await;
        if !is_due {
            return expired.map(drop);
        }
        // A store that refuses writes can still be measured.
        let usage = self.measure().await?;
        expired?;
        let since = now_millis() - self.settings.ttl.as_millis() as i64;
        self.store.prune_answers(since, 2 * answers::KEPT).await?;

        let per_key = self.settings.max_bytes_per_key;
        let total = self.settings.max_total_bytes;
        let is_over = |owner: &&String| per_key <= total && usage[*owner] > per_key;
        let owners = Vec::from_iter(usage.keys().filter(is_over));
        let is_over_limit = !owners.is_empty() || usage.values().sum::<u64>() > total;
        if self.started_over_limit.set(is_over_limit).is_ok() && is_over_limit {
            tracing::warn!(
                "the stored conversations exceed conversations.max_bytes_per_key or \
                 max_total_bytes; they are kept until they expire, and the limits apply to new ones"
            );
        }
        if is_over_limit {
            // Each owner's limit comes first, so that its excess cannot displace another's.
            for owner in owners {
                self.evict(Some(owner), per_key).await?;
            }
            self.evict(None, total).await?;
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

    async fn evict(&self, key: Option<&str>, limit_bytes: u64) -> Result<(), StoreError> {
        let spares_earlier = self.started_over_limit.get() == Some(&true);
        let since = if spares_earlier { self.started_at } else { 0 };
        let store = &self.store;
        let count = store.evict_conversations(key, limit_bytes, since).await?;
        let (limit, counter) = match key {
            Some(_) => ("key", &self.counts.evicted_by_key_limit),
            None => ("total", &self.counts.evicted_by_total_limit),
        };
        if count > 0 {
            counter.fetch_add(count, Relaxed);
            tracing::warn!(limit, limit_bytes, key, count, "conversations were evicted");
        }
        Ok(())
    }
}
