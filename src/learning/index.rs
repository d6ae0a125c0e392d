//! The labels in memory, kept in sync with the store. Routing reads an immutable view of each router's
//! labels, and never waits for a change to them.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arc_swap::ArcSwap;
use itertools::Itertools;
use tokio::sync::Mutex;

use super::feedback::Feedback;
use super::label::{Label, MAX_INPUT_BYTES};
use super::label_set::LabelSet;
use crate::agent::{Content, Scope, TextKey};
use crate::chain::Chain;
use crate::decision::{Memo, ModelError};
use crate::local_model::{LabelGroups, LabelVector};
use crate::store::{LabelSource, LabelVectorRow, ScopedRouter, Store, StoreError, StoredLabel};

#[derive(Debug, thiserror::Error)]
pub(crate) enum LabelError {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("the local model could not encode a label: {0}")]
    Model(#[from] ModelError),
    #[error(
        "there are already {0} feedback labels (limits.max_feedback); delete some, or raise the limit"
    )]
    Full(usize),
}

pub(super) type Result<T, E = LabelError> = std::result::Result<T, E>;

/// The labels that count in one router's decisions, for the keys of one scope.
#[derive(Default)]
pub(crate) struct RouterLabels {
    pub feedback: Arc<Feedback>,
    /// How many feedback labels were given for exactly this scope.
    pub own_feedback: usize,
    /// The [`LabelGroups`] of each encoder, keyed by its index in the chain.
    pub groups: Arc<Memo>,
    /// The labels that came from a model.
    pub learned: Arc<LabelSet>,
}

impl RouterLabels {
    pub(crate) fn has_learned(&self, input: &Content) -> bool {
        input.as_str().len() <= MAX_INPUT_BYTES
            && self.learned.by_text.contains_key(&TextKey::of(input))
    }
}

pub(super) type Views = ArcSwap<HashMap<ScopedRouter, Arc<RouterLabels>>>;

/// The settings that the views depend on.
pub(crate) struct LabelSettings {
    /// The name key of each router's fallback agent.
    pub fallbacks: HashMap<String, String>,
    /// The scopes of the keys.
    pub scopes: Vec<Scope>,
}

impl LabelSettings {
    fn fallback(&self, router: &str) -> Option<&str> {
        self.fallbacks.get(router).map(String::as_str)
    }
}

pub(super) struct LabelIndex {
    store: Arc<Store>,
    chain: Arc<Chain>,
    settings: LabelSettings,
    /// By id.
    labels: HashMap<String, Arc<Label>>,
    /// The same labels, by the source and the router that they were given for.
    sets: HashMap<(LabelSource, ScopedRouter), Arc<LabelSet>>,
    /// The store's version when it was last read.
    pub version: i64,
    /// The sets that have changed. These outlive a refresh that fails or is cancelled, so that the next
    /// one completes it.
    changes: HashSet<(LabelSource, ScopedRouter)>,
    /// Routing reads these without the index's lock.
    pub views: Arc<Views>,
}

impl LabelIndex {
    pub(super) fn new(store: Arc<Store>, chain: Arc<Chain>, settings: LabelSettings) -> Self {
        Self {
            store,
            chain,
            settings,
            labels: HashMap::new(),
            version: 0,
            sets: HashMap::new(),
            changes: HashSet::new(),
            views: Arc::default(),
        }
    }

    /// Takes over the labels of the index that a reload replaces. Returns false if their
    /// vectors are of other encoders, so that they have to be read from the store.
    pub(super) async fn take_over(&mut self, previous: &Mutex<Self>) -> Result<bool, ModelError> {
        let previous = previous.lock().await;
        let encoders =
            |it: &Self| Vec::from_iter(it.chain.encoders().iter().map(|it| it.label_encoder()));
        if encoders(self) != encoders(&previous) {
            return Ok(false);
        }
        let labels = previous.labels.clone();
        self.version = previous.version;
        drop(previous);
        for (id, label) in labels {
            self.insert(id, label);
        }
        self.publish().await?;
        Ok(true)
    }

    pub(super) fn get(&self, id: &str) -> Option<&Arc<Label>> {
        self.labels.get(id)
    }

    /// Returns the labels that came from a model, with their ids.
    pub(super) fn learned(&self) -> impl Iterator<Item = (&String, &Label)> {
        let all = self.labels.iter().map(|(id, label)| (id, &**label));
        all.filter(|(_, label)| label.source == LabelSource::Model)
    }

    /// Returns the learned labels of each router that this label applies to.
    pub(super) fn learned_under(&self, label: &Label) -> impl Iterator<Item = &LabelSet> {
        let sets = self.sets.iter().filter(|((source, router), _)| {
            *source == LabelSource::Model && applies(label.source, &label.router, router)
        });
        sets.map(|(_, set)| &**set)
    }

    /// Saves labels together with their vectors, so that no replica has to encode them.
    pub(super) async fn save(&self, labels: &[StoredLabel]) -> Result<()> {
        let mut vectors = Vec::new();
        let is_encoded = |id| self.get(id).is_some_and(|it| !it.vectors.is_empty());
        for label in labels {
            if label.generalizes() && !is_encoded(&label.id) {
                for encoder in self.chain.encoders() {
                    vectors.push(LabelVectorRow {
                        label_id: label.id.clone(),
                        encoder: encoder.label_encoder(),
                        vector: encoder.encode_label(&label.record.input).await?.to_bytes(),
                    });
                }
            }
        }
        Ok(self.store.save_labels(labels, &vectors).await?)
    }

    /// Reads what was written up to `version` or later, and publishes the views that it changes.
    pub(super) async fn refresh(&mut self, version: i64, last_deletion: i64) -> Result<()> {
        // A lower version means that the store was restored from a backup.
        let is_restored = version < self.version;
        let known = if is_restored { 0 } else { self.version };
        let mut position = (known + 1, String::new());
        while let Some(labels) = self.store.labels_after(&mut position).await? {
            let mut vectors = self.vectors(&labels).await?;
            for stored in labels {
                let label = Label::new(&stored, vectors.remove(&stored.id).unwrap_or_default());
                self.insert(stored.id, Arc::new(label));
            }
        }
        if last_deletion > known || is_restored {
            let ids = HashSet::<String>::from_iter(self.store.label_ids().await?);
            let deleted = self.labels.keys().filter(|id| !ids.contains(*id));
            for id in Vec::from_iter(deleted.cloned()) {
                self.remove(&id);
            }
        }
        self.publish().await?;
        self.version = version;
        Ok(())
    }

    fn insert(&mut self, id: String, label: Arc<Label>) {
        self.remove(&id);
        let (set, fallback) = self.change_set_of(&label);
        set.insert(&label, fallback);
        self.labels.insert(id, label);
    }

    /// Removes a label from memory. The next refresh publishes that.
    pub(super) fn remove(&mut self, id: &str) {
        if let Some(label) = self.labels.remove(id) {
            let (set, fallback) = self.change_set_of(&label);
            set.remove(&label, fallback);
        }
    }

    /// Returns the set that a label belongs to, and the fallback agent of its router.
    fn change_set_of(&mut self, label: &Label) -> (&mut LabelSet, Option<&str>) {
        let key = (label.source, label.router.clone());
        self.changes.insert(key.clone());
        let set = Arc::make_mut(self.sets.entry(key).or_default());
        (set, self.settings.fallback(&label.router.name))
    }

    /// Replaces the views that the changed sets apply to.
    async fn publish(&mut self) -> Result<(), ModelError> {
        let mut next = HashMap::clone(&self.views.load());
        // For each router, whether its feedback has changed.
        let mut routers = HashMap::<ScopedRouter, bool>::new();
        for key @ (source, own) in &self.changes {
            let set = Arc::make_mut(self.sets.entry(key.clone()).or_default());
            set.regroup(self.chain.encoders()).await?;
            let scopes = self.settings.scopes.iter().chain([&own.scope]);
            let all = scopes.map(|scope| ScopedRouter::new(&own.name, scope));
            for router in all.filter(|router| applies(*source, own, router)) {
                *routers.entry(router).or_default() |= *source == LabelSource::Feedback;
            }
        }
        for (router, has_new_feedback) in routers {
            let mut view = self.view(&router);
            // The questions for the models are prepared again whenever this pointer changes.
            if let Some(previous) = next.get(&router).filter(|_| !has_new_feedback) {
                view.feedback = Arc::clone(&previous.feedback);
            }
            next.insert(router, Arc::new(view));
        }
        self.views.store(Arc::new(next));
        self.changes.clear();
        Ok(())
    }

    /// Returns each encoder's vector for the labels that generalize, by label id. A label is encoded
    /// only if it was saved by a router with another encoder, or none.
    async fn vectors(&self, labels: &[StoredLabel]) -> Result<HashMap<String, Vec<LabelVector>>> {
        let labels = Vec::from_iter(labels.iter().filter(|label| label.generalizes()));
        let mut vectors = HashMap::<String, Vec<_>>::new();
        if labels.is_empty() {
            return Ok(vectors);
        }
        let ids = Vec::from_iter(labels.iter().map(|label| label.id.as_str()));
        let mut encoded = Vec::new();
        for encoder in self.chain.encoders() {
            let name = encoder.label_encoder();
            let mut stored = self.store.label_vectors(&name, &ids).await?;
            let inputs = labels.iter();
            let inputs = inputs.map(|it| (it.record.input.clone(), stored.remove(&it.id)));
            let decoded = encoder.decode_labels(inputs.collect()).await?;
            for (label, decoded) in labels.iter().zip(decoded) {
                let vector = if let Some(vector) = decoded {
                    vector
                } else {
                    let vector = encoder.encode_label(&label.record.input).await?;
                    encoded.push(LabelVectorRow {
                        label_id: label.id.clone(),
                        encoder: name.clone(),
                        vector: vector.to_bytes(),
                    });
                    vector
                };
                vectors.entry(label.id.clone()).or_default().push(vector);
            }
        }
        if !encoded.is_empty() {
            tracing::info!("encoded {} stored labels", encoded.len());
            // The vectors are only a cache, so a store that refuses writes must not stop the load.
            self.store.save_labels(&[], &encoded).await.ok();
        }
        Ok(vectors)
    }

    fn view(&self, router: &ScopedRouter) -> RouterLabels {
        let own = |source| self.sets.get(&(source, router.clone()));
        let learned = own(LabelSource::Model).cloned().unwrap_or_default();
        let feedback = self.sets.iter().filter(|((source, given_for), _)| {
            *source == LabelSource::Feedback && applies(*source, given_for, router)
        });
        // The widest come first, so that scopes share the profiles that are merged from them. A fixed
        // order also makes every replica compute the same probabilities.
        let feedback =
            feedback.sorted_by_key(|((_, it), _)| (Reverse(it.scope.width()), &it.scope));
        let feedback = Vec::from_iter(feedback.map(|(_, set)| Arc::clone(set)));
        let groups = Arc::new(Memo::default());
        for index in 0..self.chain.encoders().len() {
            let sets = feedback.iter().chain([&learned]);
            groups.get_or(index as u64, || LabelGroups {
                sets: sets
                    .filter_map(|it| it.groups.get(index).cloned())
                    .collect(),
                exclusivity: learned.exclusivity(),
            });
        }
        let fallback = self.settings.fallback(&router.name);
        RouterLabels {
            feedback: Arc::new(Feedback::new(feedback, fallback)),
            own_feedback: own(LabelSource::Feedback).map_or(0, |it| it.by_text.size()),
            groups,
            learned,
        }
    }
}

/// Whether the labels that were given for one router count in the decisions of `router`. Feedback also
/// holds for the keys that reach only some of the agents that it was given about. A model's answer does
/// not, because its choice among those may differ.
fn applies(source: LabelSource, given_for: &ScopedRouter, router: &ScopedRouter) -> bool {
    given_for.name == router.name
        && match source {
            LabelSource::Feedback => given_for.scope.covers(&router.scope),
            LabelSource::Model => given_for.scope == router.scope,
        }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::{LabelRecord, StoreUrl};

    /// Returns how many tables hold a label for all keys, once this many teams follow it.
    async fn copies_of_a_label(teams: usize) -> usize {
        let store = Arc::new(Store::open(&StoreUrl::Memory).await.unwrap());
        let scopes = (0..teams).map(|team| Scope::limited_to([team.to_string()]));
        let settings = LabelSettings {
            fallbacks: HashMap::new(),
            scopes: scopes.collect(),
        };
        let mut index = LabelIndex::new(store, Arc::new(Chain::of(Vec::new())), settings);
        let (router, input) = (ScopedRouter::default(), Content::from("Hello"));
        let record = LabelRecord::new(input.clone());
        let label = StoredLabel::new(&router, LabelSource::Feedback, Vec::new(), record);
        index.save(std::slice::from_ref(&label)).await.unwrap();
        index.refresh(1, 0).await.unwrap();
        let views = index.views.load();
        let followers = views.values().filter_map(|it| it.feedback.get(&input));
        assert_eq!(followers.count(), teams + 1);
        Arc::strong_count(&index.labels[&label.id])
    }

    #[tokio::test]
    async fn a_label_is_not_copied_for_each_team_that_follows_it() {
        assert_eq!(copies_of_a_label(50).await, copies_of_a_label(0).await);
    }
}
