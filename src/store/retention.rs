//! Queries that measure the stored conversations and delete the oldest. Every turn renews a
//! conversation's expiry time, so that time also orders them by age.

use std::collections::HashMap;

use futures_util::TryStreamExt;

use super::conversations::{ROW_OVERHEAD_BYTES, now_millis};
use super::{Access, BULK_TIMEOUT, Store, StoreError};

/// Few enough that a deletion needs little space in the log, and holds up other writes only briefly.
const DELETE_BATCH_ROWS: usize = 100;

pub(crate) struct StorageLimits {
    /// The limits of the owners that exceed theirs.
    pub owners: HashMap<String, u64>,
    pub total: u64,
}

/// For each limit that is exceeded, the expiry time of the newest conversation that does not fit.
/// Replicas that enforce a limit at the same time find the same cutoff, so they do not delete twice
/// as much.
#[derive(Default)]
pub(crate) struct Cutoffs {
    pub owners: HashMap<String, i64>,
    pub total: Option<i64>,
}

impl Store {
    /// Returns the size in bytes of each owner's conversations.
    pub(crate) async fn conversation_usage(&self) -> Result<HashMap<String, u64>, StoreError> {
        const SELECT: &str = "SELECT owner, COUNT(*), SUM(octet_length(record)) \
            FROM router_conversations GROUP BY owner";
        let rows: Vec<(String, i64, i64)> =
            transaction!(self, Access::Read, BULK_TIMEOUT, |connection| {
                sqlx::query_as(SELECT).fetch_all(connection).await?
            })?;
        let usage = rows
            .into_iter()
            .map(|(owner, count, bytes)| (owner, count as u64 * ROW_OVERHEAD_BYTES + bytes as u64));
        Ok(usage.collect())
    }

    /// Finds the conversations that exceed the limits. Those that exceed their owner's limit do not
    /// count towards the total, so they cannot displace another owner's.
    pub(crate) async fn cutoffs(&self, limits: &StorageLimits) -> Result<Cutoffs, StoreError> {
        const SELECT: &str = "SELECT owner, expires_at, octet_length(record) \
            FROM router_conversations ORDER BY expires_at DESC";
        let mut cutoffs = Cutoffs::default();
        let mut owners_room = limits.owners.clone();
        let mut total_bytes = 0;
        transaction!(self, Access::Read, BULK_TIMEOUT, |connection| {
            let mut rows = sqlx::query_as::<_, (String, i64, i32)>(SELECT).fetch(connection);
            while let Some((owner, expires_at, bytes)) = rows.try_next().await? {
                let bytes = bytes as u64 + ROW_OVERHEAD_BYTES;
                if let Some(room) = owners_room.get_mut(&owner) {
                    let fits = bytes <= *room;
                    *room = room.saturating_sub(bytes);
                    if !fits {
                        cutoffs.owners.entry(owner).or_insert(expires_at);
                        continue;
                    }
                }
                total_bytes += bytes;
                if total_bytes > limits.total {
                    cutoffs.total.get_or_insert(expires_at);
                }
            }
            cutoffs
        })
    }

    /// Deletes the expired conversations, and returns how many there were.
    pub(crate) async fn delete_expired_conversations(&self) -> Result<u64, StoreError> {
        self.delete_conversations_until(now_millis(), None).await
    }

    /// Deletes the conversations that expire at or before `cutoff`, of one owner or of all. Returns
    /// how many there were.
    pub(crate) async fn delete_conversations_until(
        &self,
        cutoff: i64,
        owner: Option<&str>,
    ) -> Result<u64, StoreError> {
        // The outer condition spares a conversation that got a turn after the subquery ran. Its
        // `+ 0` makes the database find the rows by their primary key.
        const DELETE: &str = "DELETE FROM router_conversations \
            WHERE expires_at + 0 <= $2 AND (owner, id) IN (\
                SELECT owner, id FROM router_conversations \
                WHERE expires_at BETWEEN $1 AND $2 AND owner = COALESCE($3, owner) \
                ORDER BY expires_at LIMIT $4) \
            RETURNING expires_at";
        let mut deleted = 0;
        let mut from = 0;
        loop {
            let batch: Vec<i64> = transaction!(self, Access::Delete, BULK_TIMEOUT, |connection| {
                let delete = sqlx::query_scalar(DELETE).bind(from).bind(cutoff);
                let delete = delete.bind(owner).bind(DELETE_BATCH_ROWS as i64);
                delete.fetch_all(connection).await?
            })?;
            deleted += batch.len() as u64;
            match batch.into_iter().max() {
                Some(latest) => from = latest,
                None => return Ok(deleted),
            }
        }
    }
}
