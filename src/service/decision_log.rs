//! The decision log. A request only appends its record to a bounded queue. Without `persist`, that
//! queue is the whole log. With it, a background task moves the records to the store in batches.

use std::cmp::Reverse;
use std::collections::{HashMap, VecDeque};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};

use super::decision_record::{DecisionRecord, RecordGroup};
use crate::config::DecisionLogSettings;
use crate::mutex::lock;
use crate::store::{DecisionFilter, Page, Store, StoreError, Subject, now_millis};

/// The most records that are kept without `persist`, which take a few megabytes.
const MAX_IN_MEMORY: usize = 1000;
/// This holds about ten seconds of records at 2,000 requests a second.
const MAX_QUEUED_BYTES: usize = 16 << 20;
const MAX_BATCH: usize = 500;
/// Records are batched so that no request waits for the store. A crash loses about this much.
const WRITE_INTERVAL: Duration = Duration::from_millis(100);
const RETRY_INTERVAL: Duration = Duration::from_secs(1);
/// Counting the records reads the whole index, so it waits until the log has grown by one part in this
/// many of its limit. The cost for each record is then the same in a log of any size.
const PRUNE_PARTS: usize = 50;
const IDLE_PRUNE_INTERVAL: Duration = Duration::from_secs(60);
/// How long a read, or the shutdown, waits for the queue to be written.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Default)]
struct Queue {
    /// Oldest first in each group. Records that wait to be stored are all in the default group.
    groups: HashMap<RecordGroup, VecDeque<Arc<DecisionRecord>>>,
    count: usize,
    bytes: usize,
}

impl Queue {
    fn records(&self) -> impl Iterator<Item = &Arc<DecisionRecord>> {
        self.groups.values().flatten()
    }

    fn push(&mut self, group: RecordGroup, record: Arc<DecisionRecord>) {
        self.count += 1;
        self.bytes += record.bytes();
        self.groups.entry(group).or_default().push_back(record);
    }

    /// Removes the oldest records of the largest group.
    fn remove_oldest(&mut self, count: usize) {
        let groups = self.groups.values_mut();
        let largest = groups.max_by_key(|it| (it.len(), Reverse(it.front().map(|it| it.time_ms))));
        for record in largest.into_iter().flat_map(|it| it.drain(..count)) {
            self.count -= 1;
            self.bytes -= record.bytes();
        }
        self.groups.retain(|_, records| !records.is_empty());
    }
}

pub(super) struct DecisionLog {
    pub settings: DecisionLogSettings,
    store: Arc<Store>,
    queue: Mutex<Queue>,
    /// Only the holder of this lock removes records that have been written.
    writing: tokio::sync::Mutex<()>,
    /// How many records have been stored since the last pruning.
    growth: AtomicUsize,
    /// The records that were lost because the queue was full.
    pub dropped: AtomicU64,
}

impl DecisionLog {
    pub(super) fn new(settings: DecisionLogSettings, store: Arc<Store>) -> Self {
        Self {
            settings,
            store,
            queue: Mutex::default(),
            writing: Default::default(),
            growth: AtomicUsize::new(0),
            dropped: AtomicU64::new(0),
        }
    }

    pub(super) fn add(&self, record: DecisionRecord) {
        let record = Arc::new(record);
        let mut queue = lock(&self.queue);
        if self.store.is_erased(&record.origin) {
            return;
        }
        if !self.settings.persist {
            queue.push(record.group(), record);
            if queue.count > MAX_IN_MEMORY.min(self.settings.max_records) {
                queue.remove_oldest(1);
            }
        } else if queue.bytes + record.bytes() <= MAX_QUEUED_BYTES {
            queue.push(RecordGroup::default(), record);
        } else {
            self.dropped.fetch_add(1, Relaxed);
        }
    }

    /// Removes the erased records from a log that is in memory. The store skips those that are queued.
    pub(super) fn remove_erased(&self) {
        if !self.settings.persist {
            let mut queue = lock(&self.queue);
            for record in std::mem::take(&mut *queue).groups.into_values().flatten() {
                if !self.store.is_erased(&record.origin) {
                    queue.push(record.group(), record);
                }
            }
        }
    }

    pub(super) fn count_in_memory(&self, subject: &Subject) -> u64 {
        let is_its =
            |it: &&Arc<DecisionRecord>| it.origin.subjects().any(|it| *it == subject.digest);
        lock(&self.queue).records().filter(is_its).count() as u64
    }

    /// Returns the records that match the filter as JSON, newest first.
    pub(super) async fn list(&self, filter: &DecisionFilter) -> Result<Page<String>, StoreError> {
        let mut filter = filter.clone();
        filter.since_ms = filter.since_ms.max(self.oldest_ms());
        if self.settings.persist {
            self.flush().await;
            return self.store.decisions(&filter).await;
        }
        // Filtering a copy keeps the lock, which every request takes, short.
        let mut records = Vec::from_iter(lock(&self.queue).records().cloned());
        records.retain(|record| filter.matches(&record.columns()));
        records.sort_by(|a, b| (b.time_ms, &b.id).cmp(&(a.time_ms, &a.id)));
        let page = Page::new(records, filter.limit, |it| (it.time_ms, it.id.clone()));
        Ok(page.filter_map(|record| Some(record.to_json())))
    }

    /// Returns one record as JSON.
    pub(super) async fn get(&self, id: &str) -> Result<Option<String>, StoreError> {
        let oldest_ms = self.oldest_ms();
        let is_wanted = |it: &&Arc<DecisionRecord>| it.id == id && it.time_ms >= oldest_ms;
        let queued = lock(&self.queue).records().find(is_wanted).cloned();
        let queued = queued.filter(|it| !self.store.is_erased(&it.origin));
        if queued.is_some() || !self.settings.persist {
            return Ok(queued.map(|record| record.to_json()));
        }
        if let Some(record) = self.store.decision(id, oldest_ms).await? {
            return Ok(Some(record));
        }
        // It may still be in another replica's queue.
        sleep(3 * WRITE_INTERVAL).await;
        self.store.decision(id, oldest_ms).await
    }

    /// Writes and prunes until the future is dropped. Records that were stored earlier are pruned even
    /// if `persist` is now off.
    pub(super) async fn run(self: Arc<Self>) {
        let idle_interval = IDLE_PRUNE_INTERVAL.min(self.settings.ttl);
        let mut next_prune = Instant::now();
        loop {
            let has_grown = self.growth.load(Relaxed) > self.settings.max_records / PRUNE_PARTS;
            if has_grown || Instant::now() >= next_prune {
                self.growth.store(0, Relaxed);
                let (since_ms, max) = (self.oldest_ms(), self.settings.max_records);
                if let Err(error) = self.store.prune_decisions(since_ms, max).await {
                    tracing::debug!(%error, "old decisions are left for the next time");
                }
                next_prune = Instant::now() + idle_interval;
            }
            if !self.settings.persist {
                sleep(idle_interval).await;
                continue;
            }
            sleep(WRITE_INTERVAL).await;
            // The store itself reports that its writes fail.
            if self.write().await.is_err() {
                sleep(RETRY_INTERVAL).await;
            }
        }
    }

    /// Writes the queued records, unless that takes too long. Returns whether it did.
    pub(super) async fn flush(&self) -> bool {
        !self.settings.persist || matches!(timeout(FLUSH_TIMEOUT, self.write()).await, Ok(Ok(())))
    }

    /// Writes the records that are queued now. They stay in the queue until they are stored.
    async fn write(&self) -> Result<(), StoreError> {
        let _writing = self.writing.lock().await;
        let records = Vec::from_iter(lock(&self.queue).records().cloned());
        for batch in records.chunks(MAX_BATCH) {
            let rows = batch.iter().map(|it| (it.columns(), it.to_json()));
            self.store.save_decisions(&Vec::from_iter(rows)).await?;
            lock(&self.queue).remove_oldest(batch.len());
            self.growth.fetch_add(batch.len(), Relaxed);
        }
        Ok(())
    }

    fn oldest_ms(&self) -> i64 {
        now_millis() - self.settings.ttl.as_millis() as i64
    }
}
