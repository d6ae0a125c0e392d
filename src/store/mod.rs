//! Stores agents, conversations and vectors in SQLite or PostgreSQL. Records are JSON text that the
//! layers above write and read. Each query is written once and runs on both databases.

/// Runs the same code on whichever pool the store has.
macro_rules! on_pool {
    ($store:expr, |$pool:ident| $body:expr) => {
        match &$store.pool {
            $crate::store::Pool::Sqlite($pool) => $body,
            $crate::store::Pool::Postgres($pool) => $body,
        }
    };
}

mod agents;
mod conversations;
mod open;
mod postgres;
#[cfg(test)]
mod tests;
mod vectors;
mod watch;

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

pub(crate) use agents::AgentRow;
pub(crate) use open::StoreUrl;
use sqlx::{PgPool, SqliteConnection, SqlitePool};
use tokio::sync::Mutex;

/// A database that takes this long for one row is treated as down.
const ROW_TIMEOUT: Duration = Duration::from_secs(3);
/// Long enough to read or write the largest registry, or to wait for SQLite's single connection.
const BULK_TIMEOUT: Duration = Duration::from_secs(60);
/// How often the database is checked for liveness while an operation is running.
const HEALTH_CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// The number of rows in one statement. It keeps round trips few, and stays far below either
/// database's limit on parameters.
const BATCH_ROWS: usize = 500;

#[derive(Debug, thiserror::Error)]
pub(crate) enum StoreError {
    #[error("the database does not answer")]
    Down,
    #[error("{0}")]
    Database(#[from] sqlx::Error),
    #[error("{0}")]
    File(#[from] std::io::Error),
    #[error(
        "it has format {0}, which a newer release wrote; it was left untouched, so run that release or a later one"
    )]
    Newer(i64),
    #[error("it cannot be migrated: {0}")]
    Migration(sqlx::migrate::MigrateError),
    #[error("a stored record cannot be read: {0}")]
    Unreadable(String),
}

enum Pool {
    Sqlite(SqlitePool),
    Postgres(PgPool),
}

pub(crate) struct Store {
    pool: Pool,
    /// Whether the last poll of the registry version succeeded.
    up: AtomicBool,
    /// Keeps an in-memory database alive. It is deleted when its last connection closes, and a pool
    /// may close any of its own connections.
    _memory_connection: Option<Mutex<SqliteConnection>>,
}

impl Store {
    pub(crate) fn is_up(&self) -> bool {
        self.up.load(Relaxed)
    }

    /// Closes the pool. For SQLite this checkpoints the write-ahead log, so that the database file
    /// is complete by itself.
    pub(crate) async fn close(&self) {
        let close = async { on_pool!(self, |pool| pool.close().await) };
        tokio::time::timeout(ROW_TIMEOUT, close).await.ok();
    }

    /// Returns the statement that begins a write transaction.
    fn begin_statement(&self) -> &'static str {
        match self.pool {
            Pool::Sqlite(_) => "BEGIN IMMEDIATE",
            Pool::Postgres(_) => postgres::BEGIN,
        }
    }

    /// Runs an operation with a timeout, and fails as soon as a remote database is known to be
    /// down.
    async fn run_if_up<T>(
        &self,
        limit: Duration,
        operation: impl Future<Output = Result<T, StoreError>>,
    ) -> Result<T, StoreError> {
        if matches!(self.pool, Pool::Sqlite(_)) {
            return self.with_timeout(limit, operation).await;
        }
        if !self.is_up() {
            return Err(StoreError::Down);
        }
        tokio::select! {
            biased;
            outcome = self.with_timeout(limit, operation) => outcome,
            outcome = Box::pin(self.wait_for_outage()) => outcome,
        }
    }

    /// Returns an error once the database stops responding. A quick query is the only way to tell a
    /// slow operation from a dead connection.
    async fn wait_for_outage<T>(&self) -> Result<T, StoreError> {
        loop {
            tokio::time::sleep(HEALTH_CHECK_INTERVAL).await;
            self.version().await?;
        }
    }

    async fn with_timeout<T>(
        &self,
        limit: Duration,
        operation: impl Future<Output = Result<T, StoreError>>,
    ) -> Result<T, StoreError> {
        let limit = match self.pool {
            Pool::Sqlite(_) => BULK_TIMEOUT,
            Pool::Postgres(_) => limit,
        };
        tokio::time::timeout(limit, operation)
            .await
            .unwrap_or(Err(StoreError::Down))
    }
}
