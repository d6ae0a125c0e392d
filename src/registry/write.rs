//! One write's way into the store and the snapshot.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use tokio::time::Instant;

use super::discovery::{complete, discover, needs_discovery};
use super::edit::Change;
use super::{Contents, Edit, Entry, Registry, RegistryError};
use crate::agent::{StoredAgent, name_key};
use crate::dispatch::protocol::Discovery;
use crate::json::Invalid;
use crate::store::{AgentRow, StoreError};

/// Cards and tool lists that one import fetches at a time.
const CONCURRENT_DISCOVERIES: usize = 16;
/// How long a write starts over while other replicas keep getting in first.
const CONTENTION_TIMEOUT: Duration = Duration::from_secs(30);

/// What was discovered for the record at an index, while it had that identity.
type Discoveries = HashMap<(usize, String), Discovery>;

pub(crate) struct Written {
    pub entries: Vec<Arc<Entry>>,
    /// Whether a name was new.
    pub created: bool,
}

impl Registry {
    /// On success the edit is on disk and routable. It runs on a task of its own, so that a
    /// hang-up cannot come between the commit and the snapshot.
    pub(crate) async fn write(self: &Arc<Self>, edit: Edit) -> Result<Written, RegistryError> {
        let registry = Arc::clone(self);
        let writing = tokio::spawn(async move { registry.write_through(&edit).await });
        writing.await.unwrap_or(Err(StoreError::Down.into()))
    }

    async fn write_through(&self, edit: &Edit) -> Result<Written, RegistryError> {
        let mut discoveries = Discoveries::new();
        let mut give_up_at = None;
        loop {
            let mut contents = self.contents.lock().await;
            self.catch_up(&mut contents).await?;
            let snapshot = self.snapshot();
            let mut change = edit.apply(&snapshot, &self.rules)?;
            let unknown = self.complete_all(edit, &mut change, &discoveries)?;
            if !unknown.is_empty() {
                // Agents may be slow to answer, and other writes need not wait for them.
                drop(contents);
                discoveries.extend(self.discover_all(edit, &change, unknown).await?);
                continue;
            }
            edit.check_fit(&change, &snapshot, &self.rules.limits)?;
            if let Some(written) = self.commit(&mut contents, change).await? {
                return Ok(written);
            }
            if *give_up_at.get_or_insert(Instant::now() + CONTENTION_TIMEOUT) < Instant::now() {
                return Err(StoreError::Down.into());
            }
        }
    }

    /// Fills in what has been discovered, and lists the records that still need it.
    fn complete_all(
        &self,
        edit: &Edit,
        change: &mut Change,
        found: &Discoveries,
    ) -> Result<Vec<usize>, Invalid> {
        let (mut unknown, mut invalid) = (Vec::new(), Invalid::default());
        for (index, spec) in change.specs.iter_mut().enumerate() {
            let discovery = match needs_discovery(spec) {
                true => found.get(&(index, spec.identity())).cloned(),
                false => Some(Discovery::default()),
            };
            match discovery.map(|discovery| complete(spec, discovery, &self.rules.limits)) {
                Some(Err(errors)) => invalid.absorb(&edit.path(index), errors),
                Some(Ok(())) => {}
                None => unknown.push(index),
            }
        }
        invalid.or(unknown)
    }

    async fn discover_all(
        &self,
        edit: &Edit,
        change: &Change,
        indices: Vec<usize>,
    ) -> Result<Discoveries, Invalid> {
        let asking = stream::iter(indices)
            .map(|index| async move { (index, discover(&change.specs[index], &self.rules).await) });
        let mut answers = asking.buffered(CONCURRENT_DISCOVERIES);
        let mut found = Discoveries::new();
        while let Some((index, answer)) = answers.next().await {
            let discovery = answer.map_err(|errors| errors.under(&edit.path(index)))?;
            found.insert((index, change.specs[index].identity()), discovery);
        }
        Ok(found)
    }

    /// `None` if another replica wrote first.
    async fn commit(
        &self,
        contents: &mut Contents,
        change: Change,
    ) -> Result<Option<Written>, RegistryError> {
        let store = self.store.as_ref().ok_or(StoreError::Down)?;
        let mut next = contents.clone();
        next.version += 1;
        let mut rows = Vec::new();
        let mut written = Written {
            entries: Vec::new(),
            created: false,
        };
        for mut spec in change.specs {
            spec.fill_description();
            let key = name_key(&spec.name);
            let earlier = next.stored.get(&key).map(|entry| &**entry);
            let last = next.stored.last().map_or(0, |(_, last)| last.position);
            written.created |= earlier.is_none();
            let agent = StoredAgent {
                spec,
                unknown_fields: earlier
                    .map(|entry| entry.unknown_fields.clone())
                    .unwrap_or_default(),
                unsupported: None,
            };
            let row = AgentRow {
                key,
                position: earlier.map_or(last + 1, |entry| entry.position),
                revision: next.version,
                record: agent.to_record(),
            };
            let entry = Arc::new(Entry::stored(agent, &row, earlier, &self.rules)?);
            rows.push(row);
            next.stored.insert(entry.key.clone(), Arc::clone(&entry));
            written.entries.push(entry);
        }
        if let Some(key) = &change.remove {
            next.stored.shift_remove(key);
        }
        let snapshot = self.prepared(&next).await?;
        if !store
            .commit(contents.version, &rows, change.remove.as_deref())
            .await?
        {
            return Ok(None);
        }
        self.snapshot.store(Arc::new(snapshot));
        *contents = next;
        Ok(Some(written))
    }
}
