//! Hears of other replicas' writes as they happen. Notices can be lost, so readers poll too.

use std::convert::Infallible;
use std::io;
use std::time::Duration;

use sqlx::PgPool;
use sqlx::postgres::PgListener;
use tokio::sync::Notify;
use tokio::time::timeout;

use super::{Pool, ROW_TIMEOUT, Store, postgres};

const LISTEN: &str = "LISTEN decision_router";
pub(super) const NOTIFY: &str = "NOTIFY decision_router";
const RECONNECT_PAUSE: Duration = Duration::from_secs(1);
/// A dead link is as quiet as an idle one, so after this long it is put to the test.
const QUIET: Duration = Duration::from_secs(30);

impl Store {
    /// Rings `changed` for each notice of a write, for as long as it is polled.
    pub(crate) async fn watch(&self, changed: &Notify) -> Infallible {
        let Pool::Postgres(pool) = &self.pool else {
            return std::future::pending().await;
        };
        loop {
            // A listener on a dead link never gives its connection back, so it gets its own pool.
            let own = postgres::pool((*pool.connect_options()).clone(), 1);
            let Err(error) = listen(&own, changed).await;
            tracing::debug!(%error, "not listening for other replicas' writes");
            tokio::time::sleep(RECONNECT_PAUSE).await;
        }
    }
}

async fn listen(pool: &PgPool, changed: &Notify) -> Result<Infallible, sqlx::Error> {
    let mut listener = PgListener::connect_with(pool).await?;
    loop {
        // Asking again changes nothing, but needs an answer.
        let listening = timeout(ROW_TIMEOUT, sqlx::query(LISTEN).execute(&mut listener)).await;
        listening.map_err(io::Error::from)??;
        while let Ok(notice) = timeout(QUIET, listener.try_recv()).await {
            notice?.ok_or(io::Error::from(io::ErrorKind::ConnectionAborted))?;
            changed.notify_one();
        }
    }
}
