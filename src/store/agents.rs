//! Queries for stored agents. Every write increments a single version number, which orders the
//! writes of all replicas and lets each replica find the changes that it has missed.

use std::sync::atomic::Ordering::Relaxed;

use sqlx::QueryBuilder;

use super::watch::NOTIFY;
use super::{BATCH_ROWS, BULK_TIMEOUT, Pool, ROW_TIMEOUT, Store, StoreError};

#[derive(Debug, PartialEq)]
pub(crate) struct AgentRow {
    pub key: String,
    pub position: i64,
    pub revision: i64,
    /// Empty if the reader already has this revision.
    pub record: String,
}

impl Store {
    /// Returns the registry's version. This query also serves as the health check that marks the
    /// database as up or down.
    pub(crate) async fn version(&self) -> Result<i64, StoreError> {
        const SELECT: &str = "SELECT version FROM router_registry";
        let read = async {
            Ok(on_pool!(self, |pool| sqlx::query_scalar(SELECT)
                .fetch_one(pool)
                .await?))
        };
        let version = self.with_timeout(ROW_TIMEOUT, read).await;
        self.up.store(version.is_ok(), Relaxed);
        version
    }

    /// Returns the version, or fails immediately if the database is known to be down.
    pub(crate) async fn version_if_up(&self) -> Result<i64, StoreError> {
        self.run_if_up(BULK_TIMEOUT, self.version()).await
    }

    /// Returns every agent in order of registration. Only rows written after `known_version`
    /// include their record.
    pub(crate) async fn agents(&self, known_version: i64) -> Result<Vec<AgentRow>, StoreError> {
        const SELECT: &str = "SELECT name_key, position, revision, \
            CASE WHEN revision > $1 THEN record ELSE '' END FROM router_agents ORDER BY position";
        let read = async {
            Ok(on_pool!(self, |pool| sqlx::query_as(SELECT)
                .bind(known_version)
                .fetch_all(pool)
                .await?))
        };
        let rows: Vec<(String, i64, i64, String)> = self.run_if_up(BULK_TIMEOUT, read).await?;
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

    /// Atomically writes and removes agents as version `base + 1`. Returns `false` if the version
    /// is no longer `base`, because another replica wrote first.
    pub(crate) async fn commit(
        &self,
        base: i64,
        rows: &[AgentRow],
        remove: Option<&str>,
    ) -> Result<bool, StoreError> {
        const INCREMENT_VERSION: &str =
            "UPDATE router_registry SET version = version + 1 WHERE version = $1";
        const INSERT: &str = "INSERT INTO router_agents (name_key, position, revision, record) ";
        const OR_REPLACE: &str = " ON CONFLICT (name_key) DO UPDATE \
            SET revision = excluded.revision, record = excluded.record";
        const DELETE: &str = "DELETE FROM router_agents WHERE name_key = $1";
        let write = async {
            on_pool!(self, |pool| {
                let mut transaction = pool.begin_with(self.begin_statement()).await?;
                let incremented = sqlx::query(INCREMENT_VERSION)
                    .bind(base)
                    .execute(&mut *transaction)
                    .await?;
                if incremented.rows_affected() == 0 {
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
        self.run_if_up(BULK_TIMEOUT, write).await
    }
}
