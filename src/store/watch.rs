//! Listens for PostgreSQL notifications of other replicas' writes. Notifications can be lost, so
//! readers also poll.

use std::convert::Infallible;
use std::io;
use std::time::Duration;

use sqlx::postgres::PgListener;
use sqlx::{Executor, PgPool};
use tokio::sync::Notify;
use tokio::time::timeout;

use super::{Database, ROW_TIMEOUT, Store, postgres};

const LISTEN: &str = "LISTEN decision_router";
pub(super) const NOTIFY: &str = "NOTIFY decision_router";
const RECONNECT_DELAY: Duration = Duration::from_secs(1);
/// A dead connection looks the same as an idle one, so it is tested after this long without a
/// notification.
const IDLE_CHECK_INTERVAL: Duration = Duration::from_secs(30);

impl Store {
    /// Notifies `changed` of each write, for as long as this future is polled.
    pub(crate) async fn watch(&self, changed: &Notify) -> Infallible {
        let Database::Postgres(pools) = &self.database else {
            return std::future::pending().await;
        };
        loop {
            // A listener never returns a dead connection to its pool, so it gets a pool of its own.
            let listener_pool = postgres::pool((*pools.readers.connect_options()).clone(), 1);
            let Err(error) = listen(&listener_pool, changed).await;
            tracing::debug!(%error, "not listening for other replicas' writes");
            tokio::time::sleep(RECONNECT_DELAY).await;
        }
    }
}

async fn listen(pool: &PgPool, changed: &Notify) -> Result<Infallible, sqlx::Error> {
    let mut listener = PgListener::connect_with(pool).await?;
    loop {
        // Repeating `LISTEN` has no effect, but it needs a reply and so tests the connection.
        let listening = timeout(ROW_TIMEOUT, listener.execute(LISTEN)).await;
        listening.map_err(io::Error::from)??;
        while let Ok(notification) = timeout(IDLE_CHECK_INTERVAL, listener.try_recv()).await {
            notification?.ok_or(io::Error::from(io::ErrorKind::ConnectionAborted))?;
            changed.notify_one();
        }
    }
}
