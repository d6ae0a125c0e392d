//! Keeps the snapshot in sync with the changes that other replicas write to the store.

use std::sync::Arc;
use std::time::Duration;

use indexmap::IndexMap;
use tokio::sync::Notify;
use tokio::time::timeout;

use super::{Contents, Entry, Registry, RegistryError};
use crate::agent::StoredAgent;
use crate::store::{AgentRow, Store, StoreError};

/// Short enough that a write is routable within a second, even if its notification was lost.
const POLL_INTERVAL: Duration = Duration::from_millis(400);

impl Registry {
    /// Syncs with the store until the future is dropped. It keeps running during outages.
    pub(crate) async fn sync(self: Arc<Self>) {
        let Some(store) = &self.store else { return };
        let changed = Notify::new();
        let polling = async {
            let mut failing = false;
            loop {
                timeout(POLL_INTERVAL, changed.notified()).await.ok();
                let polled = self.poll(store).await;
                match (&polled, failing) {
                    (Err(error), false) => {
                        tracing::error!(%error, "cannot sync with the store; routing continues with the last known agents");
                    }
                    (Ok(()), true) => tracing::warn!("syncing with the store again"),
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
        // Waiting for the lock would stop the poll from detecting outages, and a writer that holds
        // it catches up by itself.
        let current = match self.contents.try_lock() {
            Ok(contents) if contents.version != version => contents.clone(),
            _ => return Ok(()),
        };
        if let Some(mut next) = self.load_changes(&current).await? {
            // Encoding can be slow, so it is done before the lock is taken.
            self.prepare_snapshot(&mut next).await?;
            let mut contents = self.contents.lock().await;
            if contents.version == current.version {
                next.fixed.clone_from(&contents.fixed);
                next.generated.clone_from(&contents.generated);
                self.publish(&mut contents, next).await?;
            }
        }
        Ok(())
    }

    /// Reads what has been written to the store since the last poll.
    pub(crate) async fn read_store(&self) -> Result<(), RegistryError> {
        self.catch_up(&mut *self.contents.lock().await).await
    }

    pub(super) async fn catch_up(&self, contents: &mut Contents) -> Result<(), RegistryError> {
        if let Some(next) = self.load_changes(contents).await? {
            self.publish(contents, next).await?;
        }
        Ok(())
    }

    /// Returns `contents` updated with the store's current agents, or `None` if nothing has
    /// changed.
    pub(super) async fn load_changes(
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
        // After a restore from a backup, a known revision number may refer to a different record.
        let is_restored = version < contents.version;
        let since_version = if is_restored { 0 } else { contents.version };
        let mut rows = store.agents(since_version).await?;
        let is_missing = |row: &AgentRow| {
            let loaded = contents.stored.get(&row.key).map(|entry| entry.revision);
            row.record.is_empty() && loaded != Some(row.revision)
        };
        if rows.iter().any(is_missing) {
            rows = store.agents(0).await?;
        }
        let mut stored = IndexMap::with_capacity(rows.len());
        for row in rows {
            let previous = contents.stored.get(&row.key);
            let entry = match previous {
                Some(previous) if row.record.is_empty() => Arc::clone(previous),
                _ => Arc::new(self.load_entry(&row, previous.map(|entry| &**entry))?),
            };
            stored.insert(row.key, entry);
        }
        Ok(Some(Contents {
            fixed: contents.fixed.clone(),
            generated: contents.generated.clone(),
            stored,
            version,
        }))
    }

    fn load_entry(&self, row: &AgentRow, previous: Option<&Entry>) -> Result<Entry, StoreError> {
        let entry = StoredAgent::parse(&row.record)
            .and_then(|agent| Entry::stored(agent, row, previous, &self.rules))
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
