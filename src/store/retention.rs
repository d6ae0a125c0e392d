//! Queries that measure the stored conversations, and delete the expired and the oldest ones.

use std::collections::HashMap;

use super::conversations::{ROW_OVERHEAD_BYTES, now_millis};
use super::statement::{Params, Statements};
use super::{Access, BULK_TIMEOUT, Result, Store};

const OVERHEAD: i64 = ROW_OVERHEAD_BYTES as i64;
/// Few enough that a deletion holds up other writes only briefly.
const DELETE_BATCH_ROWS: usize = 100;
/// SQLite overwrites what it deletes, and on a full disk that must fit in the space kept for its log.
const DELETE_BATCH_BYTES: i64 = 1 << 20;

/// A conversation's owner, id, time of saving and size.
type Found = (String, String, i64, i64);

impl Store {
    /// Returns the size in bytes of each owner's conversations.
    pub(crate) async fn conversation_usage(&self) -> Result<HashMap<String, u64>> {
        const SELECT: &str = "SELECT owner, CAST(SUM(bytes + $1) AS BIGINT) \
            FROM router_conversations GROUP BY owner";
        let rows = self.select(SELECT, &[&OVERHEAD]).await?;
        let unsigned = |(owner, bytes): (String, i64)| (owner, bytes as u64);
        Ok(rows.into_iter().map(unsigned).collect())
    }

    /// Deletes the oldest conversations of one owner or of all, until the rest fit in `max_bytes`, and
    /// returns how many there were. One that is too large by itself displaces no other. Those with no
    /// turn since the Unix time `since_ms` are left alone, and do not count.
    pub(crate) async fn evict_conversations(
        &self,
        owner: Option<&str>,
        max_bytes: u64,
        since_ms: i64,
    ) -> Result<u64> {
        const SELECT: &str = "SELECT owner, id, saved_at, bytes FROM (\
                SELECT owner, id, saved_at, bytes, \
                    SUM(CASE WHEN bytes + $4 > $2 THEN 0 ELSE bytes + $4 END) \
                        OVER (ORDER BY saved_at DESC, owner, id) AS newer_bytes \
                FROM router_conversations WHERE owner = COALESCE($1, owner) AND saved_at >= $3) AS sized \
            WHERE newer_bytes > $2 OR bytes + $4 > $2 ORDER BY saved_at, owner, id LIMIT 1000000";
        let (owner, max_bytes) = (owner.map(String::from), max_bytes as i64);
        let params: Params = &[&owner, &max_bytes, &(since_ms * 1000), &OVERHEAD];
        let found = self.select(SELECT, params).await?;
        self.delete_conversations(found).await
    }

    /// Deletes the expired conversations, and returns how many there were.
    pub(crate) async fn delete_expired_conversations(&self) -> Result<u64> {
        const SELECT: &str = "SELECT owner, id, saved_at, bytes FROM router_conversations \
            WHERE expires_at <= $1 ORDER BY saved_at, owner, id LIMIT 100000";
        let found = self.select(SELECT, &[&now_millis()]).await?;
        self.delete_conversations(found).await
    }

    /// Spares those that have had a turn since they were found.
    async fn delete_conversations(&self, found: Vec<Found>) -> Result<u64> {
        const DELETE: &str =
            "DELETE FROM router_conversations WHERE owner = $1 AND id = $2 AND saved_at = $3";
        let (mut found, mut deleted) = (found.into_iter(), 0);
        while found.len() > 0 {
            transaction!(self, Access::Delete, BULK_TIMEOUT, |db| {
                let mut room = DELETE_BATCH_BYTES;
                for (owner, id, saved_at, bytes) in found.by_ref().take(DELETE_BATCH_ROWS) {
                    deleted += db.change(DELETE, &[&owner, &id, &saved_at]).await?;
                    room -= bytes;
                    if room <= 0 {
                        break;
                    }
                }
            })?;
        }
        Ok(deleted)
    }
}
