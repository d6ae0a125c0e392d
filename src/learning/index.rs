//! The labels in memory, kept in sync with the store. Routing reads an immutable view of each router's
//! labels, and never waits for a change to them.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arc_swap::ArcSwap;
use tokio::sync::Mutex;

use super::feedback::Feedback;
use super::label::{Label, MAX_INPUT_BYTES};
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
#[derive(Clone, Default)]
pub(crate) struct RouterLabels {
    pub feedback: Arc<Feedback>,
    /// How many feedback labels were given for exactly this scope.
    pub own_feedback: usize,
    /// The [`LabelGroups`] of each encoder, keyed by its index in the chain.
    pub groups: Arc<Memo>,
    /// The inputs whose labels came from a model.
    pub learned: Arc<HashSet<TextKey>>,
}

impl RouterLabels {
    pub(crate) fn has_learned(&self, input: &Content) -> bool {
        input.as_str().len() <= MAX_INPUT_BYTES && self.learned.contains(&TextKey::of(input))
    }
}

pub(super) type Views = ArcSwap<HashMap<ScopedRouter, Arc<RouterLabels>>>;

/// The settings that the views depend on.
#[derive(PartialEq)]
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

/// What has changed in a router since its view was built.
#[derive(Default)]
struct Changes {
    feedback: bool,
    classes: HashSet<String>,
}

pub(super) struct LabelIndex {
    store: Arc<Store>,
    chain: Arc<Chain>,
    settings: LabelSettings,
    /// By id.
    labels: HashMap<String, Arc<Label>>,
    /// The store's version when it was last read.
    pub version: i64,
    /// These outlive a refresh that fails or is cancelled, so that the next one completes it.
    changes: HashMap<ScopedRouter, Changes>,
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
            changes: HashMap::new(),
            views: Arc::default(),
        }
    }

    /// Takes over the labels and the views of the index that a reload replaces. Returns false if their
    /// vectors are of other encoders, so that they have to be read from the store.
    pub(super) async fn take_over(&mut self, previous: &Mutex<Self>) -> Result<bool, ModelError> {
        let previous = previous.lock().await;
        let encoders =
            |it: &Self| Vec::from_iter(it.chain.encoders().iter().map(|it| it.label_encoder()));
        if encoders(self) != encoders(&previous) {
            return Ok(false);
        }
        self.labels = previous.labels.clone();
        self.version = previous.version;
        if self.settings == previous.settings && previous.changes.is_empty() {
            self.views.store(previous.views.load_full());
            return Ok(true);
        }
        drop(previous);
        for label in Vec::from_iter(self.labels.values().cloned()) {
            self.note_change(&label);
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

    /// Returns the ids of the learned labels that pass a comparison with the label `id`, among those of
    /// the routers that it applies to.
    pub(super) fn learned_under(
        &self,
        id: &str,
        passes: impl Fn(&Label, &Label) -> bool,
    ) -> Vec<String> {
        let Some(label) = self.get(id) else {
            return Vec::new();
        };
        let is_match = |it: &Label| label.applies_to(&it.router) && passes(label, it);
        let found = self.learned().filter(|(_, it)| is_match(it));
        found.map(|(id, _)| id.clone()).collect()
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
                self.note_change(&label);
                if let Some(replaced) = self.labels.insert(stored.id, Arc::new(label)) {
                    self.note_change(&replaced);
                }
            }
        }
        if last_deletion > known || is_restored {
            let ids = HashSet::<String>::from_iter(self.store.label_ids().await?);
            let deleted = self.labels.extract_if(|id, _| !ids.contains(id));
            for (_, label) in Vec::from_iter(deleted) {
                self.note_change(&label);
            }
        }
        self.publish().await?;
        self.version = version;
        Ok(())
    }

    /// Rebuilds and replaces the views that have changes.
    async fn publish(&mut self) -> Result<(), ModelError> {
        let mut next = HashMap::clone(&self.views.load());
        for (router, changes) in &self.changes {
            let previous = next.get(router).map(|view| RouterLabels::clone(view));
            let view = self.view(router, changes, previous.unwrap_or_default());
            next.insert(router.clone(), Arc::new(view.await?));
        }
        self.views.store(Arc::new(next));
        self.changes.clear();
        Ok(())
    }

    fn note_change(&mut self, label: &Label) {
        let name = &label.router.name;
        let fallback = self.settings.fallback(name);
        for scope in self.settings.scopes.iter().chain([&label.router.scope]) {
            let router = ScopedRouter::new(name, scope);
            if label.applies_to(&router) {
                let changes = self.changes.entry(router).or_default();
                changes.feedback |= label.source == LabelSource::Feedback;
                let classes = label.classes(fallback);
                changes.classes.extend(classes.map(String::from));
            }
        }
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

    /// Rebuilds the parts of a router's view that have changed.
    async fn view(
        &self,
        router: &ScopedRouter,
        changes: &Changes,
        mut view: RouterLabels,
    ) -> Result<RouterLabels, ModelError> {
        let fallback = self.settings.fallback(&router.name);
        let all = self.labels.values();
        let labels = Vec::from_iter(all.filter(|label| label.applies_to(router)));
        let labels = || labels.iter().copied();
        let feedback = labels().filter(|label| label.source == LabelSource::Feedback);
        if changes.feedback {
            let feedback = Vec::from_iter(feedback);
            view.own_feedback = feedback.iter().filter(|it| it.router == *router).count();
            view.feedback = Arc::new(Feedback::new(feedback, fallback));
        }
        let learned = labels().filter(|label| label.source == LabelSource::Model);
        view.learned = Arc::new(learned.map(|label| label.text).collect());

        let mut labels_by_class = HashMap::<&str, Vec<&Label>>::new();
        for label in labels().filter(|label| !label.vectors.is_empty()) {
            let classes = label.classes(fallback);
            for class in classes.filter(|&class| changes.classes.contains(class)) {
                labels_by_class.entry(class).or_default().push(label);
            }
        }
        // A fixed order makes every replica compute the same probabilities.
        for labels in labels_by_class.values_mut() {
            labels.sort_unstable_by_key(|&label| (label.text, &label.router.scope));
        }
        let exclusivity = exclusivity(labels().map(|label| &**label));
        let previous = std::mem::take(&mut view.groups);
        for (index, encoder) in self.chain.encoders().iter().enumerate() {
            let groups = previous.get::<LabelGroups>(index as u64);
            let mut groups = groups.map(Arc::unwrap_or_clone).unwrap_or_default();
            groups.exclusivity = exclusivity;
            let by_class = &mut groups.by_class;
            by_class.retain(|class, _| !changes.classes.contains(class));
            for (&class, labels) in &labels_by_class {
                let labels = labels.iter();
                let vectors = labels.map(|it| (it.vectors[index].clone(), it.doubt));
                let group = encoder.label_group(vectors.collect()).await?;
                by_class.insert(class.to_owned(), Arc::new(group));
            }
            view.groups.get_or(index as u64, || groups);
        }
        Ok(view)
    }
}

/// Among the labels that could have named several agents, returns the share that name only one. The
/// share is squared, so that a few labels with several agents already lower it a lot. A prior keeps it
/// low while there are few labels.
fn exclusivity<'a>(labels: impl Iterator<Item = &'a Label>) -> f32 {
    const PRIOR_LABELS: f32 = 10.0;
    let (mut single, mut all) = (0.0, PRIOR_LABELS);
    for label in labels.filter(|it| it.is_multi_select && !it.agents.is_empty()) {
        single += f32::from(label.agents.len() == 1);
        all += 1.0;
    }
    (single / all).powi(2)
}
