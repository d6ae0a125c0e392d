//! The registry of agents. Requests read an immutable snapshot and never wait. A write builds the
//! next snapshot in these steps: validate, discover, encode, commit and publish. Writes are
//! serialised, except for discovery and encoding, which are slow.

mod action;
mod discovery;
mod edit;
mod entry;
mod generated;
mod import;
mod snapshot;
mod sync;
mod team_rules;
mod write;

use std::sync::{Arc, OnceLock};

pub(crate) use action::{Action, Precondition};
use arc_swap::ArcSwap;
pub(crate) use edit::{Edit, Editor};
pub(crate) use entry::{Entry, RegistrySettings, Source, Uncallable};
pub(crate) use import::{Import, Step, StepAction};
use indexmap::IndexMap;
pub(crate) use snapshot::Snapshot;
use tokio::sync::Mutex;
pub(crate) use write::WriteResult;

use crate::chain::Chain;
use crate::decision::ModelError;
use crate::json::Invalid;
use crate::store::{Store, StoreError};

#[derive(Debug, thiserror::Error)]
pub(crate) enum RegistryError {
    #[error(transparent)]
    Invalid(#[from] Invalid),
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    Forbidden(String),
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
    /// This lock serialises writes.
    contents: Mutex<Contents>,
    /// This lock serialises large imports. Otherwise each could pass the check of the limits, and
    /// together they could fill the memory with embeddings before all but one were rejected.
    large_import: Mutex<()>,
    chain: Arc<Chain>,
    /// `None` for a router built through the library, whose agents are all given up front.
    store: Option<Arc<Store>>,
    pub rules: RegistrySettings,
    /// The registry that has replaced this one after a reload.
    successor: OnceLock<Arc<Self>>,
}

/// The data from which snapshots are built.
#[derive(Clone, Default)]
struct Contents {
    /// The agents from the config file or the library's builder, in the order given there.
    fixed: Vec<Option<Arc<Entry>>>,
    /// The stored agents by normalised name, in the order of registration.
    stored: IndexMap<String, Arc<Entry>>,
    /// The store's version that `stored` reflects.
    version: i64,
    generated: generated::Generated,
}

impl Contents {
    fn entries(&self) -> impl Iterator<Item = &Arc<Entry>> {
        self.fixed.iter().flatten().chain(self.stored.values())
    }
}

impl Registry {
    /// Opens a registry of the fixed and the stored agents, and prepares the models for them. A
    /// `None` in `fixed` reserves the index of an agent whose name has not been discovered yet.
    pub(crate) async fn open(
        fixed: Vec<Option<Arc<Entry>>>,
        store: Option<Arc<Store>>,
        chain: Arc<Chain>,
        rules: RegistrySettings,
    ) -> Result<Arc<Self>, RegistryError> {
        let registry = Self::empty(store, chain, rules);
        let initial = Contents {
            fixed,
            ..Contents::default()
        };
        let mut next = registry.load_changes(&initial).await?.unwrap_or(initial);
        let (written, _) = registry.missing_examples(next.entries()).await?;
        next.add_generated(&written);
        registry.start_with(next).await
    }

    /// Opens a registry with other fixed agents, models or rules. It takes the stored agents from this
    /// one, so that a reload also works while the store is down.
    pub(crate) async fn reopen(
        &self,
        fixed: Vec<Option<Arc<Entry>>>,
        chain: Arc<Chain>,
        rules: RegistrySettings,
    ) -> Result<Arc<Self>, RegistryError> {
        let mut next = self.contents.lock().await.clone();
        next.fixed = fixed;
        for entry in next.stored.values_mut() {
            *entry = Arc::new(entry.with_rules(&rules, &self.rules)?);
            // On one core, thousands of agents would otherwise hold up the requests.
            tokio::task::coop::consume_budget().await;
        }
        let registry = Self::empty(self.store.clone(), chain, rules);
        registry.start_with(next).await
    }

    fn empty(store: Option<Arc<Store>>, chain: Arc<Chain>, rules: RegistrySettings) -> Self {
        Self {
            snapshot: ArcSwap::default(),
            contents: Mutex::default(),
            large_import: Mutex::default(),
            chain,
            store,
            rules,
            successor: OnceLock::new(),
        }
    }

    async fn start_with(self, next: Contents) -> Result<Arc<Self>, RegistryError> {
        let fixed = next.fixed.iter().flatten();
        for hidden in fixed.filter_map(|entry| next.stored.get(&entry.key)) {
            tracing::warn!(
                agent = hidden.spec.name,
                "a stored agent is hidden by an agent of the same name in the config file"
            );
        }
        self.publish(&mut *self.contents.lock().await, next).await?;
        Ok(Arc::new(self))
    }

    /// Returns the agent at `index` in the config file, unless its name has yet to be discovered.
    pub(crate) async fn configured(&self, index: usize) -> Option<Arc<Entry>> {
        self.contents.lock().await.fixed.get(index)?.clone()
    }

    pub(crate) fn snapshot(&self) -> Arc<Snapshot> {
        self.snapshot.load_full()
    }

    pub(crate) fn hand_over_to(&self, successor: &Arc<Self>) {
        self.successor.get_or_init(|| Arc::clone(successor));
    }

    /// Whether an agent exists and is enabled at this moment, for a request that selected it earlier.
    pub(crate) fn is_enabled(&self, name: &str) -> bool {
        match self.successor.get() {
            Some(successor) => successor.is_enabled(name),
            None => (self.snapshot.load().get(name)).is_some_and(|entry| entry.spec.enabled),
        }
    }

    /// Builds a snapshot of `contents`, and prepares the models for its agents.
    async fn prepare_snapshot(&self, contents: &mut Contents) -> Result<Snapshot, ModelError> {
        contents.attach_generated();
        let snapshot = Snapshot::new(contents.entries());
        let candidates = Vec::from_iter(snapshot.all().map(|it| Arc::clone(&it.candidate)));
        self.chain.prepare(&candidates).await?;
        Ok(snapshot)
    }

    /// Replaces the current contents and snapshot with `next`, without writing to the store.
    async fn publish(&self, contents: &mut Contents, mut next: Contents) -> Result<(), ModelError> {
        self.snapshot
            .store(Arc::new(self.prepare_snapshot(&mut next).await?));
        *contents = next;
        Ok(())
    }
}
