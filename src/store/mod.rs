//! Keeps agents, conversations and vectors in SQLite or PostgreSQL. Records are JSON that the
//! layers above write and read; each query is written once, for both databases.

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

/// A database that takes this long over one row is as good as down.
const ROW_TIMEOUT: Duration = Duration::from_secs(3);
/// Enough to read or write the largest registry, or to queue for SQLite's one connection.
const BULK_TIMEOUT: Duration = Duration::from_secs(60);
/// While an operation lasts, how often the database is asked whether it is still there.
const CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// Rows in one statement: few round trips, and far below either database's limit on parameters.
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
    /// What the last poll of the version found.
    up: AtomicBool,
    /// A database in memory ends with its last connection, and a pool may drop any of its own.
    _keeper: Option<Mutex<SqliteConnection>>,
}

impl Store {
    pub(crate) fn is_up(&self) -> bool {
        self.up.load(Relaxed)
    }

    /// Leaves a SQLite file whole by itself, with its write-ahead log folded in.
    pub(crate) async fn close(&self) {
        let closing = async { on_pool!(self, |pool| pool.close().await) };
        tokio::time::timeout(ROW_TIMEOUT, closing).await.ok();
    }

    /// The statement that opens a transaction which will write.
    fn begin(&self) -> &'static str {
        match self.pool {
            Pool::Sqlite(_) => "BEGIN IMMEDIATE",
            Pool::Postgres(_) => postgres::BEGIN,
        }
    }

    /// Runs an operation, which fails as soon as a remote database is known to be down.
    async fn within<T>(
        &self,
        limit: Duration,
        operation: impl Future<Output = Result<T, StoreError>>,
    ) -> Result<T, StoreError> {
        if matches!(self.pool, Pool::Sqlite(_)) {
            return self.timed(limit, operation).await;
        }
        if !self.is_up() {
            return Err(StoreError::Down);
        }
        tokio::select! {
            biased;
            outcome = self.timed(limit, operation) => outcome,
            outcome = Box::pin(self.lost()) => outcome,
        }
    }

    /// Fails once the database stops answering. Only a quick question tells a long operation from
    /// a link that has fallen silent.
    async fn lost<T>(&self) -> Result<T, StoreError> {
        loop {
            tokio::time::sleep(CHECK_INTERVAL).await;
            self.version().await?;
        }
    }

    async fn timed<T>(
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
