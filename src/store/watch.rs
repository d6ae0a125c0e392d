//! Hears of other replicas' writes as they happen. Notices can be lost, so readers poll too.

use std::convert::Infallible;
use std::time::Duration;

use sqlx::PgPool;
use sqlx::postgres::PgListener;
use tokio::sync::Notify;

use super::{Pool, Store};

const CHANNEL: &str = "decision_router";
pub(super) const NOTIFY: &str = "NOTIFY decision_router";
const RECONNECT_PAUSE: Duration = Duration::from_secs(1);

impl Store {
    /// Rings `changed` for each notice of a write, for as long as it is polled.
    pub(crate) async fn watch(&self, changed: &Notify) -> Infallible {
        let Pool::Postgres(pool) = &self.pool else {
            return std::future::pending().await;
        };
        loop {
            let Err(error) = listen(pool, changed).await;
            tracing::debug!(%error, "not listening for other replicas' writes");
            tokio::time::sleep(RECONNECT_PAUSE).await;
        }
    }
}

async fn listen(pool: &PgPool, changed: &Notify) -> Result<Infallible, sqlx::Error> {
    let mut listener = PgListener::connect_with(pool).await?;
    listener.listen(CHANNEL).await?;
    loop {
        listener.recv().await?;
        changed.notify_one();
    }
}
