//! Prepares the models for the agents of a write before the write takes the lock to commit, because
//! encoding a large import takes minutes.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::{Entry, Snapshot};
use crate::agent::AgentSpec;
use crate::chain::Chain;
use crate::decision::{Candidate, ModelError};

/// A write with more new descriptions and examples than this, which is about a second of encoding,
/// is a large import.
const LARGE_IMPORT_TEXTS: usize = 256;

/// The candidates that a write adds or changes, by revision.
#[derive(Default)]
pub(super) struct NewCandidates {
    candidates: HashMap<u64, Arc<Candidate>>,
    new_texts: usize,
}

impl NewCandidates {
    /// Collects the `specs` that are new, or whose name, description or examples have changed.
    pub(super) fn of<'a>(specs: impl Iterator<Item = &'a AgentSpec>, agents: &Snapshot) -> Self {
        let mut new = Self::default();
        for spec in specs {
            let candidate = Candidate::new(&spec.name, &spec.description, spec.examples.clone());
            let previous = agents.get(&spec.name).map(|entry| &entry.candidate);
            if previous.is_some_and(|previous| previous.revision == candidate.revision) {
                continue;
            }
            let known: HashSet<_> = previous.iter().flat_map(|it| &it.examples).collect();
            let examples = spec.examples.iter().filter(|it| !known.contains(it));
            new.new_texts += 1 + examples.count();
            new.candidates
                .insert(candidate.revision, Arc::new(candidate));
        }
        new
    }

    pub(super) fn is_empty(&self) -> bool {
        self.candidates.is_empty()
    }

    pub(super) fn is_large_import(&self) -> bool {
        self.new_texts > LARGE_IMPORT_TEXTS
    }

    pub(super) async fn prepare(&self, chain: &Chain) -> Result<(), ModelError> {
        let candidates: Vec<_> = self.candidates.values().cloned().collect();
        chain.prepare(&candidates).await
    }

    /// Gives the entry its prepared candidate. There is none if another write changed the agent in
    /// the meantime, but then the texts of both versions are already encoded.
    pub(super) fn attach(&self, entry: &mut Entry) {
        if let Some(candidate) = self.candidates.get(&entry.candidate.revision) {
            entry.candidate = Arc::clone(candidate);
        }
    }
}
