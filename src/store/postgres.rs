//! Connection handling for PostgreSQL. A network connection can stop responding at any moment, and
//! neither side can then wait for TCP to detect it, which takes from minutes to hours.
//!
//! A pooler such as PgBouncer may give each transaction a different server connection. So nothing
//! depends on a session: statements are unnamed, and are prepared and run within one transaction.

use std::time::Duration;

use sqlx::postgres::{PgConnectOptions, PgPoolOptions};
use sqlx::{AssertSqlSafe, ConnectOptions, Connection, PgConnection, PgPool, Row};

use super::{
    Access, BULK_TIMEOUT, CONCURRENT_SAVES, Database, Pools, ROW_TIMEOUT, Result, StoreError,
};

/// With the listener's connection, a replica uses ten, so nine replicas fit within PostgreSQL's
/// default limit of 100.
const READERS: u32 = 4;
const WRITERS: u32 = CONCURRENT_SAVES + 1;
/// A database that is suspended when idle takes a few seconds to resume.
const FIRST_CONNECTION_TIMEOUT: Duration = Duration::from_secs(10);
/// A connection that needs longer for an empty round trip is cheaper to replace than to wait for.
const PING_TIMEOUT: Duration = Duration::from_secs(1);
/// How long a connection to a read-only server is used, so that not every read has to reconnect.
const READ_ONLY_LIFETIME: Duration = Duration::from_secs(1);
/// An arbitrary key for the advisory lock that serialises migrations.
const MIGRATION_LOCK: i64 = i64::from_be_bytes(*b"d-router");

/// Begins a transaction that the server aborts if the replica stops responding, because its locks
/// would block the other replicas' writes. The server also stops waiting for a lock when the replica
/// does, as abandoned connections would otherwise pile up. The isolation level is explicit because
/// a database may default to a stricter one, under which concurrent writes fail instead of waiting
/// for each other.
pub(super) fn begin(access: Access, limit: Duration) -> AssertSqlSafe<String> {
    let mut begin = format!(
        "BEGIN ISOLATION LEVEL READ COMMITTED; \
        SET LOCAL idle_in_transaction_session_timeout = '5s'; SET LOCAL lock_timeout = {}",
        limit.as_millis()
    );
    if access == Access::UnsyncedSave {
        begin += "; SET LOCAL synchronous_commit = off";
    }
    AssertSqlSafe(begin)
}

/// Indexing a large log takes a while, both for this replica and for one that it waits for.
pub(super) fn begin_migration() -> AssertSqlSafe<String> {
    let AssertSqlSafe(begin) = begin(Access::Write, 10 * BULK_TIMEOUT);
    let begin = begin + "; SET LOCAL statement_timeout = 0";
    let lock = format!("{begin}; SELECT pg_advisory_xact_lock({MIGRATION_LOCK})");
    // Other replicas queue behind a wait for a table, so that one is kept shorter.
    AssertSqlSafe(lock + "; SET LOCAL lock_timeout = '60s'")
}

pub(super) async fn connect(options: PgConnectOptions) -> Result<Database> {
    let options = options
        .disable_statement_logging()
        .statement_cache_capacity(0)
        // PgBouncer refuses this start-up parameter, and no column holds a float.
        .extra_float_digits(None);
    // Connect once without the pool, which would report any connection failure as a plain timeout.
    let first = tokio::time::timeout(FIRST_CONNECTION_TIMEOUT, options.connect()).await;
    first.map_err(|_| StoreError::Down)??.close().await?;
    Ok(Database::Postgres(Pools {
        readers: pool(options.clone(), READERS),
        writers: pool(options, WRITERS),
    }))
}

/// Builds a pool whose checks have a timeout. The built-in pings have none, so dead connections
/// would keep occupying the pool.
pub(super) fn pool(options: PgConnectOptions, connections: u32) -> PgPool {
    PgPoolOptions::new()
        .max_connections(connections)
        .acquire_timeout(ROW_TIMEOUT)
        .test_before_acquire(false)
        .before_acquire(|connection, metadata| Box::pin(is_usable(connection, metadata.age)))
        .after_release(|connection, _| Box::pin(ping(connection)))
        .connect_lazy_with(options)
}

/// After a failover, the old primary may keep its connections open as a read-only server. Only a
/// new connection reaches the new primary.
async fn is_usable(connection: &mut PgConnection, age: Duration) -> Result<bool, sqlx::Error> {
    let show = sqlx::Executor::fetch_one(connection, "SHOW transaction_read_only");
    let answer = tokio::time::timeout(PING_TIMEOUT, show).await;
    let row = answer.map_err(std::io::Error::from)??;
    Ok(row.try_get::<&str, _>(0)? == "off" || age < READ_ONLY_LIFETIME)
}

async fn ping(connection: &mut PgConnection) -> Result<bool, sqlx::Error> {
    let answer = tokio::time::timeout(PING_TIMEOUT, connection.ping()).await;
    answer.map_err(std::io::Error::from)?.map(|()| true)
}
