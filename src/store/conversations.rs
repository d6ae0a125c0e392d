//! Queries for stored conversations. Each conversation is one record with an expiry time.

use std::time::{Duration, SystemTime};

use super::{Access, ROW_TIMEOUT, Store, StoreError};

/// The size that is counted for each conversation in addition to its record: its id and indexes.
pub(super) const ROW_OVERHEAD_BYTES: u64 = 256;
/// Larger than a page, so that the probe needs new space as a real turn does.
const PROBE_BYTES: usize = 16 * 1024;

pub(crate) struct ConversationRow {
    /// `None` if it is larger than the reader asked for.
    pub record: Option<String>,
    pub bytes: usize,
    /// Unix time in milliseconds.
    pub expires_at: i64,
}

/// Returns the Unix time in milliseconds.
pub(crate) fn now_millis() -> i64 {
    SystemTime::UNIX_EPOCH
        .elapsed()
        .map_or(0, |since| since.as_millis() as i64)
}

impl Store {
    /// Returns a conversation, with its record if that has at most `max_bytes`.
    pub(crate) async fn conversation(
        &self,
        owner: &str,
        id: &str,
        max_bytes: usize,
    ) -> Result<Option<ConversationRow>, StoreError> {
        const SELECT: &str = "SELECT CASE WHEN octet_length(record) <= $4 THEN record END, \
            octet_length(record), expires_at FROM router_conversations \
            WHERE owner = $1 AND id = $2 AND expires_at > $3";
        let max_bytes = i64::try_from(max_bytes).unwrap_or(i64::MAX);
        let row: Option<(Option<String>, i32, i64)> =
            transaction!(self, Access::Read, ROW_TIMEOUT, |connection| {
                let select = sqlx::query_as(SELECT).bind(owner).bind(id);
                let select = select.bind(now_millis()).bind(max_bytes);
                select.fetch_optional(connection).await?
            })?;
        Ok(row.map(|(record, bytes, expires_at)| ConversationRow {
            record,
            bytes: bytes as usize,
            expires_at,
        }))
    }

    /// Rewrites a conversation while holding a lock on its row, so that concurrent updates are
    /// serialised. Returns the number of bytes by which it grew.
    pub(crate) async fn update_conversation(
        &self,
        owner: &str,
        id: &str,
        ttl: Duration,
        update: impl FnOnce(Option<&str>) -> Result<String, StoreError>,
    ) -> Result<u64, StoreError> {
        const LOCK: &str = "INSERT INTO router_conversations VALUES ($1, $2, 0, '') \
            ON CONFLICT (owner, id) DO UPDATE SET id = excluded.id RETURNING record, expires_at";
        const UPDATE: &str = "UPDATE router_conversations SET expires_at = $3, record = $4 \
            WHERE owner = $1 AND id = $2";
        transaction!(self, Access::Save, ROW_TIMEOUT, |connection| {
            let lock = sqlx::query_as(LOCK).bind(owner).bind(id);
            let (old, expires_at): (String, i64) = lock.fetch_one(&mut *connection).await?;
            let new = update((expires_at > now_millis()).then_some(&old))?;
            let overhead = if old.is_empty() {
                ROW_OVERHEAD_BYTES
            } else {
                0
            };
            let growth = new.len().saturating_sub(old.len()) as u64 + overhead;
            let query = sqlx::query(UPDATE).bind(owner).bind(id);
            let query = query.bind(now_millis() + ttl.as_millis() as i64).bind(new);
            query.execute(connection).await?;
            growth
        })
    }

    /// Tests whether writes work again, by saving an expired conversation under an id that no
    /// request can have.
    pub(crate) async fn probe_writes(&self) -> Result<(), StoreError> {
        let record = |_: Option<&str>| Ok(" ".repeat(PROBE_BYTES));
        let save = self.update_conversation("", "", Duration::ZERO, record);
        save.await.map(drop)
    }
}
