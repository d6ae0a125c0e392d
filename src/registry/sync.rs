//! Keeps the snapshot up with what other replicas write to the store.

use std::sync::Arc;
use std::time::Duration;

use indexmap::IndexMap;
use tokio::sync::Notify;

use super::{Contents, Entry, Registry, RegistryError};
use crate::agent::StoredAgent;
use crate::store::{AgentRow, Store, StoreError};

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
                _ => Arc::new(self.load_entry(&row, earlier.map(|entry| &**entry))?),
            };
            stored.insert(row.key, entry);
        }
        Ok(Some(Contents {
            fixed: contents.fixed.clone(),
            stored,
            version,
        }))
    }

    fn load_entry(&self, row: &AgentRow, earlier: Option<&Entry>) -> Result<Entry, StoreError> {
        let entry = StoredAgent::parse(&row.record)
            .and_then(|agent| Entry::stored(agent, row, earlier, &self.rules))
            .map_err(|why| StoreError::Unreadable(format!("agent {}: {why}", row.key)))?;
        let agent = &entry.spec.name;
        if let Some(error) = &entry.unsupported {
            tracing::error!(agent, %error, "a stored agent needs a newer release; calls to it will fail");
        } else if let Some(fields) = entry.unknown_fields.names() {
            tracing::warn!(
                agent,
                fields,
                "a stored agent has fields that this release does not know; they are kept but not used"
            );
        }
        Ok(entry)
    }
}
