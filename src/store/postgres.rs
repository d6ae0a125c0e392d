//! What a database across a network needs: a link can fall silent at any moment, and neither side
//! may then wait for TCP to notice, which takes from minutes to hours.

use std::time::Duration;

use sqlx::postgres::{PgConnectOptions, PgPoolOptions};
use sqlx::{ConnectOptions, Connection, PgConnection, PgPool};

use super::{ROW_TIMEOUT, StoreError};

/// With the one that listens, that is ten: nine replicas fit within PostgreSQL's default of 100.
const CONNECTIONS: u32 = 9;
/// A database that sleeps when idle takes some seconds to wake.
const FIRST_CONNECTION_TIMEOUT: Duration = Duration::from_secs(10);
/// A connection that needs longer for an empty round trip is cheaper to replace than to wait for.
const PING_TIMEOUT: Duration = Duration::from_secs(1);

/// Has the server end the transaction of a replica that fell silent, whose locks would stop the
/// others' writes. The isolation level is named because a database may default to a stricter one,
/// under which racing writes fail and do not take turns.
pub(super) const BEGIN: &str = "BEGIN ISOLATION LEVEL READ COMMITTED; \
    SET LOCAL idle_in_transaction_session_timeout = '5s'";

pub(super) async fn connect(options: PgConnectOptions) -> Result<PgPool, StoreError> {
    let options = options.disable_statement_logging();
    // A pool would report any failure to connect as a bare timeout.
    let first = tokio::time::timeout(FIRST_CONNECTION_TIMEOUT, options.connect()).await;
    first.map_err(|_| StoreError::Down)??.close().await?;
    Ok(pool(options, CONNECTIONS))
}

/// The pool's own pings wait without limit, so silent connections would keep their places in it.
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
