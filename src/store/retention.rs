//! Queries that measure the stored conversations and delete the oldest. Every turn renews a
//! conversation's expiry time, so that time also orders them by age. The exception is a
//! conversation that expires later than a turn saved now would. It was saved before the TTL was
//! lowered, so it counts as older than the rest.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::time::Duration;

use futures_util::TryStreamExt;

use super::conversations::{ROW_OVERHEAD_BYTES, now_millis};
use super::{Access, BULK_TIMEOUT, Store, StoreError};

/// Few enough that a deletion holds up other writes only briefly.
const DELETE_BATCH_ROWS: usize = 100;
/// SQLite overwrites what it deletes, and on a full disk that must fit in the space kept for its log.
const DELETE_BATCH_BYTES: i64 = 1 << 20;
/// How far another replica's clock may be ahead without its turns seeming to have a longer TTL.
const CLOCK_SKEW: Duration = Duration::from_secs(5);

pub(crate) struct StorageLimits {
    /// The limit in bytes of each owner that exceeds its limit.
    pub owners: HashMap<String, u64>,
    pub total: u64,
    pub ttl: Duration,
    /// If set, conversations with no turn since this Unix time in milliseconds are left alone, and do
    /// not count.
    pub saved_since: Option<i64>,
}

impl StorageLimits {
    /// The expiry times of the conversations that the limits apply to.
    fn expiry(&self) -> RangeInclusive<i64> {
        match self.saved_since {
            Some(since) => since + self.ttl.as_millis() as i64..=latest_expiry(self.ttl),
            None => 0..=i64::MAX,
        }
    }
}

/// The conversations that do not fit within one limit. Replicas that enforce a limit at the same
/// time find the same cutoffs, so they do not delete twice as much.
pub(crate) struct Excess {
    /// `None` for the total limit.
    pub owner: Option<String>,
    pub limit: u64,
    counted_bytes: u64,
    /// Whether some conversation exceeds the limit by itself.
    has_oversized: bool,
    /// The expiry time of the newest conversation that does not fit.
    cutoff: Option<i64>,
    /// The same among those that were saved with a longer TTL.
    longer_ttl_cutoff: Option<i64>,
}

impl Excess {
    fn new(owner: Option<String>, limit: u64) -> Self {
        Self {
            owner,
            limit,
            counted_bytes: 0,
            has_oversized: false,
            cutoff: None,
            longer_ttl_cutoff: None,
        }
    }

    /// Notes a conversation that exceeds the limit by itself, and returns whether it does.
    fn check_oversized(&mut self, bytes: u64) -> bool {
        self.has_oversized |= bytes > self.limit;
        bytes > self.limit
    }

    /// Counts the next older conversation, and returns whether it fits.
    fn add(&mut self, bytes: u64, expires_at: i64, has_longer_ttl: bool) -> bool {
        self.counted_bytes += bytes;
        if self.counted_bytes <= self.limit {
            return true;
        }
        if has_longer_ttl {
            self.longer_ttl_cutoff.get_or_insert(expires_at);
        } else {
            self.cutoff.get_or_insert(expires_at);
        }
        false
    }
}

/// Returns the latest expiry time that a conversation saved with this TTL can have.
fn latest_expiry(ttl: Duration) -> i64 {
    now_millis() + (ttl + CLOCK_SKEW).as_millis() as i64
}

impl Store {
    /// Returns the size in bytes of each owner's conversations.
    pub(crate) async fn conversation_usage(&self) -> Result<HashMap<String, u64>, StoreError> {
        const SELECT: &str = "SELECT owner, COUNT(*), CAST(SUM(bytes) AS BIGINT) \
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

    /// Finds the conversations that exceed each owner's limit, and then the total limit. Those that
    /// exceed their owner's limit do not count towards the total, so they cannot displace another
    /// owner's. One that exceeds a limit by itself displaces nothing.
    pub(crate) async fn excess(&self, limits: &StorageLimits) -> Result<Vec<Excess>, StoreError> {
        const SELECT: &str = "SELECT owner, expires_at, bytes \
            FROM router_conversations WHERE expires_at BETWEEN $1 AND $2 ORDER BY expires_at DESC";
        let owners = limits.owners.iter();
        let mut owners: HashMap<_, _> = owners
            .map(|(owner, &limit)| (owner.clone(), Excess::new(Some(owner.clone()), limit)))
            .collect();
        let mut total = Excess::new(None, limits.total);
        transaction!(self, Access::Read, BULK_TIMEOUT, |connection| {
            let (first, last) = limits.expiry().into_inner();
            let latest = latest_expiry(limits.ttl);
            for (from, to) in [(first, latest), (latest + 1, last)] {
                let select = sqlx::query_as::<_, (String, i64, i64)>(SELECT);
                let mut rows = select.bind(from).bind(to).fetch(&mut *connection);
                while let Some((owner, expires_at, bytes)) = rows.try_next().await? {
                    let bytes = bytes as u64 + ROW_OVERHEAD_BYTES;
                    let mut own = owners.get_mut(&owner);
                    let oversized = own.as_mut().is_some_and(|own| own.check_oversized(bytes))
                        || total.check_oversized(bytes);
                    let has_longer_ttl = expires_at > latest;
                    let add = |excess: &mut Excess| excess.add(bytes, expires_at, has_longer_ttl);
                    if !oversized && own.is_none_or(add) {
                        add(&mut total);
                    }
                }
            }
            owners.into_values().chain([total]).collect()
        })
    }

    /// Deletes the conversations that exceed a limit, and returns how many there were.
    pub(crate) async fn delete_excess(
        &self,
        excess: &Excess,
        limits: &StorageLimits,
    ) -> Result<u64, StoreError> {
        let owner = excess.owner.as_deref();
        let mut deleted = 0;
        if excess.has_oversized {
            let min_bytes = (excess.limit + 1).saturating_sub(ROW_OVERHEAD_BYTES);
            deleted += self
                .delete_conversations(owner, min_bytes, || limits.expiry())
                .await?;
        }
        if let Some(cutoff) = excess.longer_ttl_cutoff {
            // The start moves with the clock, which spares the turns that are saved meanwhile.
            let expiry = || latest_expiry(limits.ttl) + 1..=cutoff;
            deleted += self.delete_conversations(owner, 0, expiry).await?;
        }
        if let Some(cutoff) = excess.cutoff {
            let expiry = || *limits.expiry().start()..=cutoff;
            deleted += self.delete_conversations(owner, 0, expiry).await?;
        }
        Ok(deleted)
    }

    /// Deletes the expired conversations, and returns how many there were.
    pub(crate) async fn delete_expired_conversations(&self) -> Result<u64, StoreError> {
        let now = now_millis();
        self.delete_conversations(None, 0, || 0..=now).await
    }

    /// Deletes the conversations of one owner or of all that have at least `min_bytes` and
    /// whose expiry time is in a range. Returns how many there were.
    async fn delete_conversations(
        &self,
        owner: Option<&str>,
        min_bytes: u64,
        expiry: impl Fn() -> RangeInclusive<i64>,
    ) -> Result<u64, StoreError> {
        // The outer condition spares a conversation that got a turn after the subquery ran. Its
        // `+ 0` makes the database find the rows by their primary key.
        const DELETE: &str = "DELETE FROM router_conversations \
            WHERE expires_at + 0 BETWEEN $1 AND $2 AND (owner, id) IN (\
                SELECT owner, id FROM (\
                    SELECT owner, id, \
                        SUM(bytes) OVER (ORDER BY expires_at, owner, id) - bytes AS bytes_before \
                    FROM (\
                        SELECT owner, id, expires_at, bytes \
                        FROM router_conversations \
                        WHERE expires_at BETWEEN $1 AND $2 AND owner = COALESCE($3, owner) \
                            AND bytes >= $4 \
                        ORDER BY expires_at LIMIT $5) AS oldest) AS batch \
                WHERE bytes_before < $6) \
            RETURNING expires_at";
        let mut deleted = 0;
        let mut from = 0;
        loop {
            let batch: Vec<i64> = transaction!(self, Access::Delete, BULK_TIMEOUT, |connection| {
                let (start, end) = expiry().into_inner();
                let delete = sqlx::query_scalar(DELETE).bind(start.max(from)).bind(end);
                let delete = delete.bind(owner).bind(min_bytes as i64);
                let delete = delete
                    .bind(DELETE_BATCH_ROWS as i64)
                    .bind(DELETE_BATCH_BYTES);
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
