//! Queries for stored conversations. Each conversation is one record with an expiry time.

use std::time::{Duration, SystemTime};

use super::{BULK_TIMEOUT, ROW_TIMEOUT, Store, StoreError};

fn now_millis() -> i64 {
    SystemTime::UNIX_EPOCH
        .elapsed()
        .map_or(0, |since| since.as_millis() as i64)
}

impl Store {
    /// Returns a conversation's record and its expiry time in Unix milliseconds.
    pub(crate) async fn conversation(
        &self,
        owner: &str,
        id: &str,
    ) -> Result<Option<(String, i64)>, StoreError> {
        const SELECT: &str = "SELECT record, expires_at FROM router_conversations \
            WHERE owner = $1 AND id = $2 AND expires_at > $3";
        let read = async {
            on_pool!(self, |pool| {
                let select = sqlx::query_as(SELECT)
                    .bind(owner)
                    .bind(id)
                    .bind(now_millis());
                Ok(select.fetch_optional(pool).await?)
            })
        };
        self.run_if_up(ROW_TIMEOUT, read).await
    }

    /// Rewrites a conversation while holding a lock on its row, so that concurrent updates are
    /// serialised.
    pub(crate) async fn update_conversation(
        &self,
        (owner, id): (&str, &str),
        ttl: Duration,
        update: impl FnOnce(Option<&str>) -> Result<String, StoreError>,
    ) -> Result<(), StoreError> {
        const LOCK: &str = "INSERT INTO router_conversations VALUES ($1, $2, 0, '') \
            ON CONFLICT (owner, id) DO UPDATE SET id = excluded.id RETURNING record, expires_at";
        const UPDATE: &str = "UPDATE router_conversations SET expires_at = $3, record = $4 \
            WHERE owner = $1 AND id = $2";
        let write = async {
            on_pool!(self, |pool| {
                let mut transaction = pool.begin_with(self.begin_statement()).await?;
                let lock = sqlx::query_as(LOCK).bind(owner).bind(id);
                let (old, expires_at): (String, i64) = lock.fetch_one(&mut *transaction).await?;
                let new = update((expires_at > now_millis()).then_some(&old))?;
                let query = sqlx::query(UPDATE).bind(owner).bind(id);
                let query = query.bind(now_millis() + ttl.as_millis() as i64).bind(new);
                query.execute(&mut *transaction).await?;
                Ok(transaction.commit().await?)
            })
        };
        self.run_if_up(ROW_TIMEOUT, write).await
    }

    /// Deletes a conversation, and returns whether it existed.
    pub(crate) async fn delete_conversation(
        &self,
        owner: &str,
        id: &str,
    ) -> Result<bool, StoreError> {
        const DELETE: &str =
            "DELETE FROM router_conversations WHERE owner = $1 AND id = $2 AND expires_at > $3";
        let delete = async {
            on_pool!(self, |pool| {
                let query = sqlx::query(DELETE).bind(owner).bind(id).bind(now_millis());
                Ok(query.execute(pool).await?.rows_affected() > 0)
            })
        };
        self.run_if_up(ROW_TIMEOUT, delete).await
    }

    /// Deletes the expired conversations, and returns how many there were.
    pub(crate) async fn sweep_conversations(&self) -> Result<u64, StoreError> {
        const DELETE: &str = "DELETE FROM router_conversations WHERE expires_at <= $1";
        let delete = async {
            on_pool!(self, |pool| Ok(sqlx::query(DELETE)
                .bind(now_millis())
                .execute(pool)
                .await?
                .rows_affected()))
        };
        self.run_if_up(BULK_TIMEOUT, delete).await
    }
}
