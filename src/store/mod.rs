//! Stores agents, their generated examples, conversations, runs, decisions, labels and vectors in SQLite or
//! PostgreSQL. Records are JSON text, which the layers above write and read, except that of a label. Each
//! query is written once and runs on both databases.

/// Runs the same code on whichever database the store has, with a timeout. Every access is one
/// transaction, except for a read of SQLite, which needs none.
macro_rules! transaction {
    ($store:expr, $access:expr, $limit:expr, |$connection:ident| $body:expr) => {{
        use sqlx::Connection;
        let operation = async {
            match &$store.database {
                $crate::store::Database::Sqlite(pools, _) if $access == Access::Read => {
                    let mut pooled = pools.readers.acquire().await?;
                    let $connection = &mut *pooled;
                    Ok($body)
                }
                $crate::store::Database::Sqlite(pools, file) => {
                    let mut pooled = pools.writers.acquire().await?;
                    let begin = $store.begin_sqlite_write(file.as_ref(), $access);
                    let mut transaction = pooled.begin_with(begin).await?;
                    let $connection = &mut *transaction;
                    let value = $body;
                    transaction.commit().await?;
                    Ok(value)
                }
                $crate::store::Database::Postgres(pools) => {
                    let pool = match $access {
                        Access::Read => &pools.readers,
                        _ => &pools.writers,
                    };
                    let begin = $crate::store::postgres::begin($access, $limit);
                    let mut transaction = pool.begin_with(begin).await?;
                    let $connection = &mut *transaction;
                    let value = $body;
                    transaction.commit().await?;
                    Ok(value)
                }
            }
        };
        $store.run($access, $limit, Box::pin(operation)).await
    }};
}

/// Builds a statement that ends in a list of ids.
macro_rules! query_by_ids {
    ($start:expr, $ids:expr) => {{
        let mut query = sqlx::QueryBuilder::new(format!("{} IN (", $start));
        let mut list = query.separated(", ");
        for id in $ids {
            list.push_bind(id);
        }
        query.push(")");
        query
    }};
}

/// Brings [`Store::is_erased`] up to date. With `lock`, it stays so until the transaction ends, because
/// no erasure can run meanwhile.
macro_rules! read_erasures {
    ($store:expr, $connection:ident, lock) => {
        let lock = sqlx::query("UPDATE router_erasure_state SET version = version");
        lock.execute(&mut *$connection).await?;
        read_erasures!($store, $connection);
    };
    ($store:expr, $connection:ident) => {
        let known = $store.erasures.version();
        let select = sqlx::query_as($crate::store::erasure::SELECT_NEW).bind(known);
        let rows = select.fetch_all(&mut *$connection).await?;
        $store.erasures.add(rows);
    };
}

mod agents;
mod answers;
mod columns;
mod conversations;
mod decisions;
mod erasure;
mod examples;
mod health;
mod label;
mod labels;
mod listing;
mod open;
mod origin;
mod postgres;
mod retention;
mod runs;
mod scoped_router;
mod sqlite;
mod statement;
#[cfg(test)]
mod tests;
mod url;
mod vectors;
mod watch;

use std::time::Duration;

pub(crate) use agents::AgentRow;
pub(crate) use answers::AnswerRow;
pub(crate) use columns::{Cursor, Page};
pub(crate) use conversations::{ConversationWrite, ExchangeRow, now_millis};
pub(crate) use decisions::{DecisionColumns, DecisionFilter};
pub(crate) use erasure::Erased;
pub(crate) use examples::ExamplesRow;
pub(crate) use label::{LabelRecord, LabelSource, StoredLabel};
pub(crate) use labels::{LabelFilter, LabelVectorRow};
pub(crate) use origin::{Origin, Subject};
pub(crate) use runs::{NewRun, RunRow};
pub(crate) use scoped_router::ScopedRouter;
use sqlx::{Pool, Postgres, Sqlite, SqliteConnection};
use tokio::sync::Mutex;

pub(crate) use self::url::StoreUrl;

/// A database that takes this long for one row is treated as down.
const ROW_TIMEOUT: Duration = Duration::from_secs(3);
/// Long enough to read or write the largest registry, or to wait for SQLite's single writer.
const BULK_TIMEOUT: Duration = Duration::from_secs(60);
/// The number of rows in one statement. It keeps round trips few, and stays far below either
/// database's limit on parameters.
const BATCH_ROWS: usize = 500;
/// How many conversations a caller should update at once. More would leave no connection for other
/// writes, or make them wait in a long queue.
pub(crate) const CONCURRENT_SAVES: u32 = 4;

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

type Result<T, E = StoreError> = std::result::Result<T, E>;

#[derive(Clone, Copy, PartialEq)]
enum Access {
    Read,
    /// A write of agents, examples or vectors.
    Write,
    /// A write that traffic causes, which must leave disk space for the other kinds.
    Save,
    /// A save that a power failure may lose, and that so need not wait for the disk.
    UnsyncedSave,
    /// A deletion. It may succeed on a full disk, so it does not show that writes work.
    Delete,
}

/// Reads have their own connections, so they never wait behind a write that is blocked.
struct Pools<D: sqlx::Database> {
    readers: Pool<D>,
    writers: Pool<D>,
}

impl<D: sqlx::Database> Pools<D> {
    async fn close(&self) {
        self.readers.close().await;
        self.writers.close().await;
    }
}

enum Database {
    /// An in-memory database has no file.
    Sqlite(Pools<Sqlite>, Option<sqlite::File>),
    Postgres(Pools<Postgres>),
}

pub(crate) struct Store {
    database: Database,
    health: health::Health,
    digest_key: aws_lc_rs::hmac::Key,
    erasures: erasure::Erasures,
    /// Keeps an in-memory database alive. It is deleted when its last connection closes, and a pool
    /// may close any of its own connections.
    _memory_connection: Option<Mutex<SqliteConnection>>,
}

impl Store {
    /// Closes the connections. For SQLite this checkpoints the write-ahead log, so that the
    /// database file is complete by itself.
    pub(crate) async fn close(&self) {
        let close = async {
            match &self.database {
                Database::Sqlite(pools, _) => pools.close().await,
                Database::Postgres(pools) => pools.close().await,
            }
        };
        tokio::time::timeout(ROW_TIMEOUT, close).await.ok();
    }
}
