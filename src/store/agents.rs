//! The stored agents. Every write raises one version number, which both orders the writes of all
//! replicas and tells each what it has missed.

use std::sync::atomic::Ordering::Relaxed;

use sqlx::QueryBuilder;

use super::watch::NOTIFY;
use super::{BATCH_ROWS, BULK_TIMEOUT, Pool, ROW_TIMEOUT, Store, StoreError};

#[derive(Debug, PartialEq)]
pub(crate) struct AgentRow {
    pub key: String,
    pub position: i64,
    pub revision: i64,
    /// Empty when the reader has this revision already.
    pub record: String,
}

impl Store {
    /// The registry's version. This is also how the store learns that its database is down, or back.
    pub(crate) async fn version(&self) -> Result<i64, StoreError> {
        const SELECT: &str = "SELECT version FROM router_registry";
        let reading = async {
            Ok(on_pool!(self, |pool| sqlx::query_scalar(SELECT)
                .fetch_one(pool)
                .await?))
        };
        let version = self.timed(ROW_TIMEOUT, reading).await;
        self.up.store(version.is_ok(), Relaxed);
        version
    }

    /// The version, or an error at once while the database is known to be down.
    pub(crate) async fn version_if_up(&self) -> Result<i64, StoreError> {
        self.within(BULK_TIMEOUT, self.version()).await
    }

    /// Every agent in the order of registration, with the records written after version `known`.
    pub(crate) async fn agents(&self, known: i64) -> Result<Vec<AgentRow>, StoreError> {
        const SELECT: &str = "SELECT name_key, position, revision, \
            CASE WHEN revision > $1 THEN record ELSE '' END FROM router_agents ORDER BY position";
        let reading = async {
            Ok(on_pool!(self, |pool| sqlx::query_as(SELECT)
                .bind(known)
                .fetch_all(pool)
                .await?))
        };
        let rows: Vec<(String, i64, i64, String)> = self.within(BULK_TIMEOUT, reading).await?;
        let rows = rows
            .into_iter()
            .map(|(key, position, revision, record)| AgentRow {
                key,
                position,
                revision,
                record,
            });
        Ok(rows.collect())
    }

    /// Writes and removes agents as version `base + 1`, all or nothing. `false` if the version is
    /// no longer `base`, because another replica wrote first.
    pub(crate) async fn commit(
        &self,
        base: i64,
        rows: &[AgentRow],
        remove: Option<&str>,
    ) -> Result<bool, StoreError> {
        const RAISE: &str = "UPDATE router_registry SET version = version + 1 WHERE version = $1";
        const INSERT: &str = "INSERT INTO router_agents (name_key, position, revision, record) ";
        const OR_REPLACE: &str = " ON CONFLICT (name_key) DO UPDATE \
            SET revision = excluded.revision, record = excluded.record";
        const DELETE: &str = "DELETE FROM router_agents WHERE name_key = $1";
        let writing = async {
            on_pool!(self, |pool| {
                let mut transaction = pool.begin_with(self.begin()).await?;
                let raised = sqlx::query(RAISE)
                    .bind(base)
                    .execute(&mut *transaction)
                    .await?;
                if raised.rows_affected() == 0 {
                    return Ok(false);
                }
                for batch in rows.chunks(BATCH_ROWS) {
                    let mut insert = QueryBuilder::new(INSERT);
                    insert.push_values(batch, |mut values, row| {
                        values.push_bind(&row.key).push_bind(row.position);
                        values.push_bind(row.revision).push_bind(&row.record);
                    });
                    let insert = insert.push(OR_REPLACE).build().persistent(false);
                    insert.execute(&mut *transaction).await?;
                }
                if let Some(key) = remove {
                    sqlx::query(DELETE)
                        .bind(key)
                        .execute(&mut *transaction)
                        .await?;
                }
                if matches!(self.pool, Pool::Postgres(_)) {
                    sqlx::query(NOTIFY).execute(&mut *transaction).await?;
                }
                transaction.commit().await?;
                Ok(true)
            })
        };
        self.within(BULK_TIMEOUT, writing).await
    }
}
