//! The stored conversations: one record each, which expires.

use std::time::{Duration, SystemTime};

use super::{BULK_TIMEOUT, ROW_TIMEOUT, Store, StoreError};

fn now() -> i64 {
    SystemTime::UNIX_EPOCH
        .elapsed()
        .map_or(0, |since| since.as_millis() as i64)
}

impl Store {
    /// A conversation's record and when it expires, in Unix milliseconds.
    pub(crate) async fn conversation(
        &self,
        owner: &str,
        id: &str,
    ) -> Result<Option<(String, i64)>, StoreError> {
        const SELECT: &str = "SELECT record, expires_at FROM router_conversations \
            WHERE owner = $1 AND id = $2 AND expires_at > $3";
        let reading = async {
            on_pool!(self, |pool| {
                let select = sqlx::query_as(SELECT).bind(owner).bind(id).bind(now());
                Ok(select.fetch_optional(pool).await?)
            })
        };
        self.within(ROW_TIMEOUT, reading).await
    }

    /// Rewrites a conversation under a lock on its row, so that racing updates take turns.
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
        let writing = async {
            on_pool!(self, |pool| {
                let mut transaction = pool.begin_with(self.begin()).await?;
                let lock = sqlx::query_as(LOCK).bind(owner).bind(id);
                let (old, expires_at): (String, i64) = lock.fetch_one(&mut *transaction).await?;
                let new = update((expires_at > now()).then_some(&old))?;
                let write = sqlx::query(UPDATE).bind(owner).bind(id);
                let write = write.bind(now() + ttl.as_millis() as i64).bind(new);
                write.execute(&mut *transaction).await?;
                Ok(transaction.commit().await?)
            })
        };
        self.within(ROW_TIMEOUT, writing).await
    }

    /// Whether there was such a conversation.
    pub(crate) async fn delete_conversation(
        &self,
        owner: &str,
        id: &str,
    ) -> Result<bool, StoreError> {
        const DELETE: &str =
            "DELETE FROM router_conversations WHERE owner = $1 AND id = $2 AND expires_at > $3";
        let deleting = async {
            on_pool!(self, |pool| {
                let delete = sqlx::query(DELETE).bind(owner).bind(id).bind(now());
                Ok(delete.execute(pool).await?.rows_affected() > 0)
            })
        };
        self.within(ROW_TIMEOUT, deleting).await
    }

    /// Deletes the conversations that have expired, and says how many.
    pub(crate) async fn sweep_conversations(&self) -> Result<u64, StoreError> {
        const DELETE: &str = "DELETE FROM router_conversations WHERE expires_at <= $1";
        let deleting = async {
            on_pool!(self, |pool| Ok(sqlx::query(DELETE)
                .bind(now())
                .execute(pool)
                .await?
                .rows_affected()))
        };
        self.within(BULK_TIMEOUT, deleting).await
    }
}
