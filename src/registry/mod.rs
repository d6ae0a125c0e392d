//! The agents. Requests read an immutable snapshot and never wait; one writer at a time makes the
//! next one: validate, discover, encode, commit, publish.

mod discovery;
mod edit;
mod entry;
mod snapshot;
mod sync;
mod vectors;
mod write;

use std::sync::Arc;

use arc_swap::ArcSwap;
pub(crate) use edit::{Action, Edit, Precondition};
pub(crate) use entry::{Entry, Rules, Source};
use indexmap::IndexMap;
pub(crate) use snapshot::Snapshot;
use tokio::sync::Mutex;
pub(crate) use vectors::StoredVectors;
pub(crate) use write::Written;

use crate::decision::{Chain, ModelError};
use crate::json::Invalid;
use crate::store::{Store, StoreError};

#[derive(Debug, thiserror::Error)]
pub(crate) enum RegistryError {
    #[error(transparent)]
    Invalid(#[from] Invalid),
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    Conflict(String),
    #[error("{0}")]
    Precondition(String),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("the decision model could not prepare for the agents: {0}")]
    Model(#[from] ModelError),
}

pub(crate) struct Registry {
    snapshot: ArcSwap<Snapshot>,
    /// Whoever holds this is the writer.
    contents: Mutex<Contents>,
    chain: Arc<Chain>,
    /// A library's router, whose agents are all given up front, has none.
    store: Option<Arc<Store>>,
    rules: Rules,
}

/// What snapshots are made from.
#[derive(Clone, Default)]
struct Contents {
    /// The agents of the config file, or of the library's builder, by their place there.
    fixed: Vec<Option<Arc<Entry>>>,
    /// The store's agents by their name's key, in the order of registration.
    stored: IndexMap<String, Arc<Entry>>,
    /// The store's version that `stored` reflects.
    version: i64,
}

impl Registry {
    /// A registry of the fixed agents and the store's, ready to be routed on. A `None` keeps the
    /// place of an agent that has yet to say its name.
    pub(crate) async fn open(
        fixed: Vec<Option<Arc<Entry>>>,
        store: Option<Arc<Store>>,
        chain: Arc<Chain>,
        rules: Rules,
    ) -> Result<Arc<Self>, RegistryError> {
        let registry = Self {
            snapshot: ArcSwap::default(),
            contents: Mutex::default(),
            chain,
            store,
            rules,
        };
        let start = Contents {
            fixed,
            ..Contents::default()
        };
        let next = registry.caught_up(&start).await?.unwrap_or(start);
        for (key, stored) in &next.stored {
            if next.fixed.iter().flatten().any(|fixed| fixed.key == *key) {
                let agent = &stored.spec.name;
                tracing::warn!(
                    agent,
                    "a stored agent is hidden by the config file's of the same name"
                );
            }
        }
        registry
            .adopt(&mut *registry.contents.lock().await, next)
            .await?;
        Ok(Arc::new(registry))
    }

    pub(crate) fn snapshot(&self) -> Arc<Snapshot> {
        self.snapshot.load_full()
    }

    /// The snapshot of these contents, with the models ready for it.
    async fn prepared(&self, contents: &Contents) -> Result<Snapshot, ModelError> {
        let snapshot = Snapshot::of(
            contents
                .fixed
                .iter()
                .flatten()
                .chain(contents.stored.values()),
        );
        let candidates: Vec<_> = snapshot
            .all()
            .map(|entry| Arc::clone(&entry.candidate))
            .collect();
        self.chain.prepare(&candidates).await?;
        Ok(snapshot)
    }

    /// Makes contents that need no commit the current ones.
    async fn adopt(&self, contents: &mut Contents, next: Contents) -> Result<(), ModelError> {
        self.snapshot.store(Arc::new(self.prepared(&next).await?));
        *contents = next;
        Ok(())
    }
}
