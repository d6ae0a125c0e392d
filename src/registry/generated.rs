//! Gives agents the examples that an LLM has written for them.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use itertools::{Either, Itertools};

use super::{Contents, Entry, Registry, RegistryError};
use crate::agent::TextKey;
use crate::decision::{Candidate, ModelError};
use crate::store::{ExamplesRow, StoreError};

/// The examples as they were written, each with its key, by [`Entry::examples_id`].
pub(super) type Generated = HashMap<String, Arc<[(TextKey, String)]>>;

/// Examples that have been written, each list under its [`Entry::examples_id`].
type Written = Vec<(String, Vec<String>)>;

impl Contents {
    pub(super) fn add_generated(&mut self, written: &Written) {
        for (id, examples) in written {
            let keyed = examples.iter().map(|it| (TextKey::of_text(it), it.clone()));
            self.generated.insert(id.clone(), keyed.collect());
        }
    }

    /// Brings the agents' candidates up to date with `generated`, and forgets what no agent needs. A
    /// text is left out if it is any agent's own example, or was written for another agent too.
    pub(super) fn attach_generated(&mut self) {
        let mut generated = std::mem::take(&mut self.generated);
        let ids: HashSet<&String> = self.entries().flat_map(|it| &it.examples_id).collect();
        generated.retain(|id, _| ids.contains(id));

        let all = generated.values().flat_map(|examples| examples.iter());
        let mut counts = all.counts_by(|(key, _)| key);
        for entry in self.entries().filter(|_| !generated.is_empty()) {
            for key in &entry.candidate.example_keys()[..entry.spec.examples.len()] {
                counts.remove(key);
            }
        }
        let is_kept = |key: &TextKey| counts.get(key) == Some(&1);
        let fixed = self.fixed.iter_mut().flatten();
        for entry in fixed.chain(self.stored.values_mut()) {
            let written = entry.examples_id.as_ref().and_then(|id| generated.get(id));
            let kept = written.map(|all| all.iter().filter(|it| is_kept(&it.0)).map(|it| &it.1));
            let is_current = match (kept.clone(), &entry.candidate.generated) {
                (Some(kept), Some(current)) => kept.eq(current),
                (kept, current) => kept.is_none() && current.is_none(),
            };
            if !is_current {
                Arc::make_mut(entry).candidate =
                    candidate(entry, kept.map(|it| it.cloned().collect()));
            }
        }
        self.generated = generated;
    }
}

fn candidate(entry: &Entry, generated: Option<Vec<String>>) -> Arc<Candidate> {
    let spec = &entry.spec;
    Arc::new(Candidate {
        generated,
        ..Candidate::new(&spec.name, &spec.description, spec.examples.clone())
    })
}

impl Registry {
    /// Returns these agents' candidates with every example that was written for them. Routing leaves out
    /// those that another agent has too, but they are the plainest sign of an overlap.
    pub(crate) async fn with_all_generated(&self, entries: &[&Arc<Entry>]) -> Vec<Arc<Candidate>> {
        let generated = &self.contents.lock().await.generated;
        let complete = |entry: &&Arc<Entry>| {
            let written = entry.examples_id.as_ref().and_then(|id| generated.get(id));
            let texts = written.map(|all| Vec::from_iter(all.iter().map(|it| it.1.clone())));
            if texts == entry.candidate.generated {
                return Arc::clone(&entry.candidate);
            }
            candidate(entry, texts)
        };
        entries.iter().map(complete).collect()
    }

    /// Routes with these examples once they are encoded.
    pub(crate) async fn use_generated(&self, written: &Written) -> Result<(), ModelError> {
        if written.is_empty() {
            return Ok(());
        }
        // Encoding is slow, so it is done without the lock. `encoded` keeps the embeddings alive.
        let mut encoded = self.contents.lock().await.clone();
        encoded.add_generated(written);
        self.prepare_snapshot(&mut encoded).await?;
        let mut contents = self.contents.lock().await;
        let mut next = contents.clone();
        next.add_generated(written);
        self.publish(&mut contents, next).await
    }

    /// Routes with the stored examples that agents are waiting for, and returns the state of those
    /// that have been attempted and are not written yet.
    pub(crate) async fn load_generated(&self) -> Result<Vec<ExamplesRow>, RegistryError> {
        let (written, attempts) = self.missing_examples(self.snapshot().all()).await?;
        self.use_generated(&written).await?;
        Ok(attempts)
    }

    /// Reads what the store has for the agents that are waiting for examples: those that have been
    /// written, and the state of the other attempts.
    pub(super) async fn missing_examples(
        &self,
        entries: impl Iterator<Item = &Arc<Entry>>,
    ) -> Result<(Written, Vec<ExamplesRow>), StoreError> {
        let Some(store) = &self.store else {
            return Ok(Default::default());
        };
        let ids = Vec::from_iter(entries.filter_map(|entry| entry.missing_examples()));
        let rows = store.examples(&ids).await?.into_iter();
        Ok(rows.partition_map(|row| match row.examples {
            Some(examples) => Either::Left((row.id, examples)),
            None => Either::Right(row),
        }))
    }
}
