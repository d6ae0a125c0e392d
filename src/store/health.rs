//! Tracks whether the database answers and accepts writes, and limits the time of each operation.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use sqlx::Row;
use tokio::sync::Notify;

use super::{Access, BULK_TIMEOUT, Database, ROW_TIMEOUT, Result, Store, StoreError};

/// How often the database is checked for liveness while an operation is running.
const HEALTH_CHECK_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Health {
    /// Whether the last poll of the registry version failed.
    unreachable: AtomicBool,
    /// Whether the last write failed.
    unwritable: AtomicBool,
    write_failed: Notify,
}

impl Store {
    /// Whether the database both answers and accepts writes.
    pub(crate) fn is_up(&self) -> bool {
        !self.health.unreachable.load(Relaxed) && self.is_writable()
    }

    pub(crate) fn is_writable(&self) -> bool {
        !self.health.unwritable.load(Relaxed)
    }

    /// Waits until a write has failed since the last call. Only one task may wait for this.
    pub(crate) async fn write_failed(&self) {
        self.health.write_failed.notified().await;
    }

    /// Returns the registry's version. This query also serves as the health check that marks the
    /// database as reachable or not.
    pub(crate) async fn version(&self) -> Result<i64> {
        const SELECT: &str = "SELECT version FROM router_registry";
        // A simple query is one round trip, and a transaction by itself.
        const POSTGRES_SELECT: &str =
            "SET LOCAL lock_timeout = '3s'; SELECT version FROM router_registry";
        let read = async {
            Ok(match &self.database {
                Database::Sqlite(pools, _) => {
                    sqlx::query_scalar(SELECT).fetch_one(&pools.readers).await?
                }
                Database::Postgres(pools) => {
                    let row = sqlx::raw_sql(POSTGRES_SELECT).fetch_one(&pools.readers);
                    row.await?.try_get(0)?
                }
            })
        };
        let version = self.with_timeout(ROW_TIMEOUT, read).await;
        self.health.unreachable.store(version.is_err(), Relaxed);
        version
    }

    /// Returns the version, or fails immediately if the database is known to be down.
    pub(crate) async fn version_if_up(&self) -> Result<i64> {
        self.run(Access::Read, BULK_TIMEOUT, self.version()).await
    }

    /// Runs an operation with a timeout, and fails as soon as a remote database is known to be
    /// down.
    pub(super) async fn run<T>(
        &self,
        access: Access,
        limit: Duration,
        operation: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let operation = self.with_timeout(limit, operation);
        let outcome = if matches!(self.database, Database::Sqlite(..)) {
            operation.await
        } else if self.health.unreachable.load(Relaxed) {
            return Err(StoreError::Down);
        } else {
            tokio::select! {
                biased;
                outcome = operation => outcome,
                outcome = Box::pin(self.wait_for_outage()) => outcome,
            }
        };
        self.record_outcome(access, outcome.as_ref().err());
        outcome
    }

    fn record_outcome(&self, access: Access, error: Option<&StoreError>) {
        match (access, error) {
            (Access::Read, _) | (Access::Delete, None) | (_, Some(StoreError::Unreadable(_))) => {}
            (_, None) => {
                if self.health.unwritable.swap(false, Relaxed) {
                    tracing::warn!("the store accepts writes again");
                }
            }
            (_, Some(error)) => {
                if !self.health.unwritable.swap(true, Relaxed) {
                    tracing::error!(%error, "cannot write to the store");
                }
                self.health.write_failed.notify_one();
            }
        }
    }

    /// Returns an error once the database stops responding. A quick query is the only way to tell a
    /// slow operation from a dead connection.
    async fn wait_for_outage<T>(&self) -> Result<T> {
        loop {
            tokio::time::sleep(HEALTH_CHECK_INTERVAL).await;
            self.version().await?;
        }
    }

    async fn with_timeout<T>(
        &self,
        limit: Duration,
        operation: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let limit = match self.database {
            Database::Sqlite(..) => BULK_TIMEOUT,
            Database::Postgres(_) => limit,
        };
        let outcome = tokio::time::timeout(limit, operation).await;
        outcome.unwrap_or(Err(StoreError::Down))
    }
}
