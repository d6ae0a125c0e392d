//! Connection handling for PostgreSQL. A network connection can stop responding at any moment, and
//! neither side can then wait for TCP to detect it, which takes from minutes to hours.

use std::time::Duration;

use sqlx::postgres::{PgConnectOptions, PgPoolOptions};
use sqlx::{ConnectOptions, Connection, PgConnection, PgPool};

use super::{ROW_TIMEOUT, StoreError};

/// With the listener's connection, a replica uses ten, so nine replicas fit within PostgreSQL's
/// default limit of 100.
const MAX_CONNECTIONS: u32 = 9;
/// A database that is suspended when idle takes a few seconds to resume.
const FIRST_CONNECTION_TIMEOUT: Duration = Duration::from_secs(10);
/// A connection that needs longer for an empty round trip is cheaper to replace than to wait for.
const PING_TIMEOUT: Duration = Duration::from_secs(1);

/// Begins a transaction that the server aborts if the replica stops responding, because its locks
/// would block the other replicas' writes. The isolation level is explicit because a database may
/// default to a stricter one, under which concurrent writes fail instead of waiting for each other.
pub(super) const BEGIN: &str = "BEGIN ISOLATION LEVEL READ COMMITTED; \
    SET LOCAL idle_in_transaction_session_timeout = '5s'";

pub(super) async fn connect(options: PgConnectOptions) -> Result<PgPool, StoreError> {
    let options = options.disable_statement_logging();
    // Connect once without the pool, which would report any connection failure as a plain timeout.
    let first = tokio::time::timeout(FIRST_CONNECTION_TIMEOUT, options.connect()).await;
    first.map_err(|_| StoreError::Down)??.close().await?;
    Ok(pool(options, MAX_CONNECTIONS))
}

/// Builds a pool whose pings have a timeout. The built-in pings have none, so dead connections
/// would keep occupying the pool.
pub(super) fn pool(options: PgConnectOptions, connections: u32) -> PgPool {
    PgPoolOptions::new()
        .max_connections(connections)
        .acquire_timeout(ROW_TIMEOUT)
        .test_before_acquire(false)
        .before_acquire(|connection, _| Box::pin(ping(connection)))
        .after_release(|connection, _| Box::pin(ping(connection)))
        .connect_lazy_with(options)
}

async fn ping(connection: &mut PgConnection) -> Result<bool, sqlx::Error> {
    let answer = tokio::time::timeout(PING_TIMEOUT, connection.ping()).await;
    answer.map_err(std::io::Error::from)?.map(|()| true)
}
