//! Keeps the snapshot up with what other replicas write to the store.

use std::sync::Arc;
use std::time::Duration;

use indexmap::IndexMap;
use tokio::sync::Notify;

use super::{Contents, Entry, Registry, RegistryError};
use crate::agent::AgentSpec;
use crate::store::{Store, StoreError};

/// Even a write whose notice was lost is routable within a second.
const POLL_INTERVAL: Duration = Duration::from_millis(400);

impl Registry {
    /// Follows the store for as long as it is polled, through outages too.
    pub(crate) async fn sync(self: Arc<Self>) {
        let Some(store) = &self.store else { return };
        let changed = Notify::new();
        let polling = async {
            let mut failing = false;
            loop {
                tokio::time::timeout(POLL_INTERVAL, changed.notified())
                    .await
                    .ok();
                let polled = self.poll(store).await;
                match (&polled, failing) {
                    (Err(error), false) => {
                        tracing::error!(%error, "cannot follow the store; routing goes on with the agents known");
                    }
                    (Ok(()), true) => tracing::warn!("following the store again"),
                    _ => {}
                }
                failing = polled.is_err();
            }
        };
        tokio::select! {
            never = store.watch(&changed) => match never {},
            () = polling => {}
        }
    }

    async fn poll(&self, store: &Store) -> Result<(), RegistryError> {
        let version = store.version().await?;
        // A writer catches up by itself, and the poll must go on noticing outages meanwhile.
        match self.contents.try_lock() {
            Ok(mut contents) if contents.version != version => self.catch_up(&mut contents).await,
            _ => Ok(()),
        }
    }

    pub(super) async fn catch_up(&self, contents: &mut Contents) -> Result<(), RegistryError> {
        if let Some(next) = self.caught_up(contents).await? {
            self.adopt(contents, next).await?;
        }
        Ok(())
    }

    /// The contents with the store's agents as they are now, unless nothing has changed.
    pub(super) async fn caught_up(
        &self,
        contents: &Contents,
    ) -> Result<Option<Contents>, StoreError> {
        let Some(store) = &self.store else {
            return Ok(None);
        };
        let version = store.version_if_up().await?;
        if version == contents.version {
            return Ok(None);
        }
        // After a restore from a backup, revisions that we know may mean other records.
        let known = if version > contents.version {
            contents.version
        } else {
            0
        };
        let mut rows = store.agents(known).await?;
        let have = |key: &str, revision| {
            contents
                .stored
                .get(key)
                .is_some_and(|entry| entry.revision == revision)
        };
        if rows
            .iter()
            .any(|row| row.record.is_empty() && !have(&row.key, row.revision))
        {
            rows = store.agents(0).await?;
        }
        let mut stored = IndexMap::with_capacity(rows.len());
        for row in rows {
            let earlier = contents.stored.get(&row.key);
            let entry = match earlier {
                Some(earlier) if row.record.is_empty() => Arc::clone(earlier),
                _ => {
                    let (place, earlier) =
                        ((row.position, row.revision), earlier.map(|entry| &**entry));
                    let spec = AgentSpec::from_stored(&row.record);
                    let entry =
                        spec.and_then(|spec| Entry::stored(spec, place, earlier, &self.rules));
                    Arc::new(entry.map_err(|why| {
                        StoreError::Unreadable(format!("agent {}: {why}", row.key))
                    })?)
                }
            };
            stored.insert(row.key, entry);
        }
        Ok(Some(Contents {
            fixed: contents.fixed.clone(),
            stored,
            version,
        }))
    }
}
