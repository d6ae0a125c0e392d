//! Remembers who gave each answer to a chat client that names no conversation. Every replica keeps the
//! latest records in memory, and shares its own through a log in the store, which it writes in the
//! background.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use compact_str::CompactString;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};

use crate::mutex::lock;
use crate::store::{AnswerRow, Origin, Store, StoreError, now_millis};

/// How many records with state are kept at least, and how many without. This many take 8 MB.
pub(super) const KEPT: usize = 50_000;
/// Takes the place of two different records with one digest, since neither can be trusted.
const CONFLICT: &str = "{}";
/// Under load, the records that arrive in this time share a transaction.
const WRITE_INTERVAL: Duration = Duration::from_millis(50);
/// An idle replica reads the log this often, so that a request finds little left to read.
const READ_INTERVAL: Duration = Duration::from_secs(1);

/// A row needs no allocation of its own here. Many small ones that live long slow every request down.
#[derive(Default)]
struct Memory {
    /// The rows with state and then those without, so that ordinary chats cannot displace the former.
    /// Each kind has its newer rows first, which take the place of the older when there are enough.
    rows: [[HashMap<CompactString, AnswerRow>; 2]; 2],
    /// Most rows have one of a few records.
    records: HashSet<Arc<str>>,
    unwritten: Vec<AnswerRow>,
}

pub(super) struct Answers {
    store: Arc<Store>,
    ttl: Duration,
    memory: Mutex<Memory>,
    has_unwritten: Notify,
    writing: tokio::sync::Mutex<()>,
    /// When the latest complete read of the log began.
    read_at: tokio::sync::Mutex<Instant>,
    /// The id up to which the log is in memory.
    last_id: AtomicI64,
}

impl Answers {
    pub(super) fn new(store: Arc<Store>, ttl: Duration) -> Self {
        Self {
            store,
            ttl,
            memory: Mutex::default(),
            has_unwritten: Notify::new(),
            writing: Default::default(),
            read_at: Instant::now().into(),
            last_id: AtomicI64::new(0),
        }
    }

    /// Returns a row, and keeps it from being forgotten while its chat goes on.
    pub(super) fn get(&self, digest: &str, origin: &Origin) -> Option<AnswerRow> {
        let (row, is_old) = self.find(&lock(&self.memory), digest)?;
        if is_old {
            self.add(digest, &row.record, row.has_state, origin);
        }
        Some(row)
    }

    pub(super) fn add(&self, digest: &str, record: &str, has_state: bool, origin: &Origin) {
        let row = AnswerRow {
            digest: digest.into(),
            origin: origin.clone(),
            has_state,
            record: record.into(),
        };
        let mut memory = lock(&self.memory);
        if let Some(row) = self.insert(&mut memory, row)
            && memory.unwritten.len() < KEPT
        {
            memory.unwritten.push(row);
            self.has_unwritten.notify_one();
        }
    }

    /// Also says whether the row is soon to be forgotten.
    fn find(&self, memory: &Memory, digest: &str) -> Option<(AnswerRow, bool)> {
        let mut all = memory.rows.iter().flat_map(|kind| kind.iter().enumerate());
        all.find_map(|(generation, rows)| {
            let (row, ttl) = (rows.get(digest)?, self.ttl.as_millis() as i64);
            let age = now_millis() - row.origin.began_us / 1000;
            let is_valid = age < ttl && !self.store.is_erased(&row.origin);
            is_valid.then(|| (row.clone(), generation > 0 || age > ttl / 2))
        })
    }

    /// Merges a row with any earlier one, and returns the result unless that adds nothing.
    fn insert(&self, memory: &mut Memory, mut row: AnswerRow) -> Option<AnswerRow> {
        if let Some((earlier, is_old)) = self.find(memory, &row.digest) {
            row.has_state |= earlier.has_state;
            if row.record != earlier.record {
                row.record = CONFLICT.into();
            }
            if !is_old && (&row.record, row.has_state) == (&earlier.record, earlier.has_state) {
                return None;
            }
        }
        let [newer, older] = &mut memory.rows[usize::from(!row.has_state)];
        if newer.len() >= KEPT {
            *older = std::mem::take(newer);
            memory.records.clear();
        }
        let shared = memory.records.get(&row.record).cloned();
        row.record = shared.unwrap_or(row.record);
        memory.records.insert(Arc::clone(&row.record));
        newer.insert(row.digest.clone(), row.clone());
        Some(row)
    }

    /// Reads all that other replicas have written until now. Concurrent callers share one query.
    pub(super) async fn catch_up(&self) -> Result<(), StoreError> {
        let asked_at = Instant::now();
        tokio::task::yield_now().await;
        let mut read_at = self.read_at.lock().await;
        while *read_at <= asked_at {
            let began = Instant::now();
            let (rows, has_more) = self.store.answers_after(self.last_id.load(Relaxed)).await?;
            for row in rows {
                self.last_id.fetch_max(row.origin.began_us, Relaxed);
                self.insert(&mut lock(&self.memory), row);
            }
            if !has_more {
                *read_at = began;
            }
        }
        Ok(())
    }

    /// Writes the queued rows, which stay in the queue until they are stored.
    pub(super) async fn flush(&self) -> Result<(), StoreError> {
        let _writing = self.writing.lock().await;
        let rows = lock(&self.memory).unwritten.clone();
        if !rows.is_empty() {
            let ids = self.store.append_answers(&rows).await?;
            lock(&self.memory).unwritten.drain(..rows.len());
            // A replica need not read its own rows back.
            let _ = (self.last_id).compare_exchange(ids.start, ids.end, Relaxed, Relaxed);
        }
        Ok(())
    }

    /// Reads and writes the log until the future is dropped. The store reports its own failures.
    pub(super) async fn run(&self) {
        loop {
            self.catch_up().await.ok();
            let _ = timeout(READ_INTERVAL, self.has_unwritten.notified()).await;
            self.flush().await.ok();
            sleep(WRITE_INTERVAL).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::StoreUrl;

    #[tokio::test]
    async fn replicas_share_rows_trust_no_conflict_and_keep_state_under_ordinary_traffic() {
        let store = Arc::new(Store::open(&StoreUrl::Memory).await.unwrap());
        let origin = store.origin("", None, None);
        let [one, other] =
            [(); 2].map(|()| Answers::new(Arc::clone(&store), Duration::from_secs(600)));
        one.add("held", "a", true, &origin);
        one.add("both", "a", true, &origin);
        other.add("both", "b", false, &origin);
        one.flush().await.unwrap();
        other.catch_up().await.unwrap();
        for number in 0..=2 * KEPT {
            other.add(&number.to_string(), "a", false, &origin);
        }
        let found = |digest: &str| {
            other
                .get(digest, &origin)
                .map(|it| (it.record, it.has_state))
        };
        assert_eq!(found("held"), Some(("a".into(), true)));
        assert_eq!(found("both"), Some((CONFLICT.into(), true)));
        assert_eq!(found("0"), None);
        assert_eq!(found(&KEPT.to_string()), Some(("a".into(), false)));
    }
}
