//! Labels, which come from feedback or from a model's answers, and the measured agreement that lets
//! the local model answer alone.
//!
//! Requests read immutable views, and hand their `observation`s to a `queue`. In the background, the
//! `learner` writes labels and each router's `progress` to the store, and the `index` reads back what
//! any replica has written.

mod agreement;
mod eviction;
mod feedback;
mod history;
mod index;
mod label;
mod label_set;
mod learner;
mod observation;
mod progress;
mod queue;
mod templates;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
pub(crate) use feedback::Feedback;
pub(crate) use index::{LabelError, LabelSettings, RouterLabels};
use index::{LabelIndex, Result, Views};
pub(crate) use label::{Label, MAX_INPUT_BYTES};
pub(crate) use observation::{
    Comparison, Event, Fingerprint, Observation, RequestKind, RouterAgents,
};
use progress::LearningProgress;
pub(crate) use progress::Status;
use queue::Queue;
pub(crate) use templates::Wording;
use tokio::sync::Mutex;
use tokio::time::sleep;

use crate::agent::{Scope, Threshold};
use crate::chain::{Chain, LearningSettings};
use crate::store::Store;
pub(crate) use crate::store::{LabelRecord, LabelSource, ScopedRouter, StoredLabel};

/// Short enough that another replica's label is in use within a second.
const POLL_INTERVAL: Duration = Duration::from_millis(300);
/// The pause between batches, which limits the transactions that learning adds to the store.
const BATCH_INTERVAL: Duration = Duration::from_millis(100);
/// Feedback overrides a model, so it deletes the learned labels of other agents that are this similar.
const OVERRULED_COSINE: f32 = 0.75;

/// Returns the fingerprint that a router has now.
pub(crate) type CurrentFingerprint = Box<dyn Fn(&ScopedRouter) -> Fingerprint + Send + Sync>;

pub(crate) struct Learning {
    store: Arc<Store>,
    chain: Arc<Chain>,
    current_fingerprint: CurrentFingerprint,
    /// `None` unless a model has `learn` or `target_agreement`. Labels are used either way.
    pub settings: Option<LearningSettings>,
    /// The agreement to reach.
    target: f64,
    /// The learning model's `accept_above`, or 0.
    min_threshold: f64,
    max_feedback: usize,
    pub queue: Arc<Queue>,
    /// This lock serialises this replica's writes.
    index: Mutex<LabelIndex>,
    views: Arc<Views>,
    progress: ArcSwap<HashMap<ScopedRouter, LearningProgress>>,
}

impl Learning {
    /// Loads the stored labels, or takes them from the `running` instance that a reload replaces.
    pub(crate) async fn open(
        store: Arc<Store>,
        chain: Arc<Chain>,
        current_fingerprint: CurrentFingerprint,
        label_settings: LabelSettings,
        max_feedback: usize,
        running: Option<&Self>,
    ) -> Result<Arc<Self>> {
        let learner = chain.learner().map(|index| &chain.stages()[index]);
        let settings = learner.and_then(|stage| stage.learning);
        let accept_above = learner.and_then(|stage| stage.accept_above);
        let index = LabelIndex::new(Arc::clone(&store), Arc::clone(&chain), label_settings);
        let learning = Self {
            views: Arc::clone(&index.views),
            index: index.into(),
            store,
            chain,
            current_fingerprint,
            settings,
            target: settings.map_or(1.0, |it| it.target_agreement),
            min_threshold: accept_above.map_or(0.0, Threshold::get),
            max_feedback,
            queue: running.map_or_else(Queue::new, |it| Arc::clone(&it.queue)),
            progress: ArcSwap::default(),
        };
        let mut index = learning.index.lock().await;
        if let Some(running) = running
            && index.take_over(&running.index).await?
        {
            let mut progress = HashMap::clone(&running.progress.load());
            progress
                .values_mut()
                .for_each(|it| it.set_target(learning.target));
            learning.progress.store(Arc::new(progress));
        } else {
            learning.refresh(&mut index).await?;
        }
        // The limit may have been lowered. If this fails, the next batch enforces it.
        learning.enforce_limit(&mut index).await.ok();
        drop(index);
        Ok(Arc::new(learning))
    }

    /// Learns, and syncs with the other replicas' writes, until the future is dropped.
    pub(crate) async fn run(self: Arc<Self>) {
        let learn = async {
            loop {
                self.queue.wait().await;
                self.spawn_batch().await.ok();
                sleep(BATCH_INTERVAL).await;
            }
        };
        let poll = async {
            loop {
                sleep(POLL_INTERVAL).await;
                // The registry's sync already reports a store that is down.
                if let Err(error) = self.catch_up().await {
                    tracing::debug!(%error, "the labels are not up to date");
                }
            }
        };
        tokio::join!(learn, poll);
    }

    async fn refresh(&self, index: &mut LabelIndex) -> Result<()> {
        let (version, last_deletion) = self.store.label_versions().await?;
        if index.version == version {
            return Ok(());
        }
        let mut progress = HashMap::new();
        for (id, record) in self.store.learning_records().await? {
            let parsed = LearningProgress::parse(&record, self.target);
            progress.insert(ScopedRouter::from_id(&id), parsed);
        }
        self.progress.store(Arc::new(progress));
        index.refresh(version, last_deletion).await
    }

    /// Refreshes after a write that saved labels or `deleted` some. If that was the only write since the
    /// last refresh, there is no need to read all the ids and learning records to find what has changed.
    async fn refresh_own_write(&self, index: &mut LabelIndex, deleted: &[String]) -> Result<()> {
        let (version, _) = self.store.label_versions().await?;
        if version != index.version + 1 {
            return self.refresh(index).await;
        }
        for id in deleted {
            index.remove(id);
        }
        index.refresh(version, 0).await
    }

    /// Returns a router's labels, if it has ever had any.
    pub(crate) fn labels(&self, router: &ScopedRouter) -> Option<Arc<RouterLabels>> {
        self.views.load().get(router).cloned()
    }

    /// Returns the narrower scopes whose own feedback on the same input overrides this feedback.
    pub(crate) fn exceptions_to(&self, label: &StoredLabel) -> Vec<Scope> {
        let own = &label.router;
        let views = self.views.load();
        let exceptions = views.iter().filter(|(router, view)| {
            let used = view.feedback.get(&label.record.input);
            router.name == own.name
                && own.scope.covers(&router.scope)
                && used.is_some_and(|it| it.router == **router && it.agents != label.agents)
        });
        let mut scopes = Vec::from_iter(exceptions.map(|(router, _)| router.scope.clone()));
        scopes.sort();
        scopes
    }

    /// The confidence from which the local model answers such a request alone, if there is one yet.
    /// The chain also applies `accept_above`.
    pub(crate) fn threshold(&self, agents: &RouterAgents, kind: RequestKind) -> Option<f64> {
        let progress = self.progress.load();
        progress.get(&agents.router)?.threshold(agents, kind)
    }

    /// Whether a router's requests with this wording come from a template.
    pub(crate) fn is_templated(&self, router: &ScopedRouter, wording: Wording) -> bool {
        (self.progress.load().get(router)).is_some_and(|it| it.is_templated(wording))
    }

    pub(crate) fn status(&self, agents: &RouterAgents) -> Status {
        let all = self.progress.load();
        let progress = all.get(&agents.router);
        let mut status = progress.map(|it| it.status(agents)).unwrap_or_default();
        status.threshold = status.threshold.map(|it| it.max(self.min_threshold));
        status
    }

    /// Saves feedback, and returns the feedback that it replaces. On success, this replica's next
    /// request is routed with it.
    pub(crate) async fn add_feedback(&self, label: &StoredLabel) -> Result<Option<Arc<Label>>> {
        let mut index = self.index.lock().await;
        self.refresh(&mut index).await?;
        let count = (self.views.load().values().map(|it| it.own_feedback)).sum();
        let previous = index.get(&label.id).cloned();
        let previous = previous.filter(|it| it.source == LabelSource::Feedback);
        if count >= self.max_feedback && previous.is_none() {
            return Err(LabelError::Full(count));
        }
        index.save(std::slice::from_ref(label)).await?;
        self.refresh_own_write(&mut index, &[]).await?;
        // Saving has replaced the input's learned label only in the feedback's own scope.
        let same_text = index.get(&label.id).into_iter().flat_map(|saved| {
            let sets = index.learned_under(saved);
            sets.filter_map(|set| set.by_text.get(&saved.text))
        });
        let ids = Vec::from_iter(same_text.map(|learned| learned.id()));
        self.delete_learned(&mut index, &ids).await?;
        Ok(previous)
    }

    /// Deletes the learned labels that the feedback with this id contradicts.
    pub(crate) async fn overrule_learned(&self, id: &str) -> Result<()> {
        let mut index = self.index.lock().await;
        let ids = eviction::contradicted(&index, id, i64::MAX, OVERRULED_COSINE);
        self.delete_learned(&mut index, &ids).await
    }

    /// Deletes a label for a key with this scope, and returns whether the key had such a label.
    pub(crate) async fn delete(&self, id: &str, scope: &Scope) -> Result<bool> {
        let mut index = self.index.lock().await;
        if !scope.is_unlimited() {
            self.refresh(&mut index).await?;
            if !(index.get(id)).is_some_and(|label| scope.covers(&label.router.scope)) {
                return Ok(false);
            }
        }
        let existed = self.store.delete_label(id).await?;
        self.refresh_own_write(&mut index, &[id.into()]).await?;
        Ok(existed)
    }

    /// Deletes all that was learned from a model, including what is still queued.
    pub(crate) async fn delete_all_learned(&self) -> Result<()> {
        let mut index = self.index.lock().await;
        self.queue.take();
        self.store.delete_all_learned().await?;
        self.refresh(&mut index).await
    }

    /// Reads what any replica has written since the last time.
    pub(crate) async fn catch_up(&self) -> Result<()> {
        self.refresh(&mut *self.index.lock().await).await
    }
}
