//! Turns a batch of observations into labels and measurements.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::task::JoinHandle;
use tokio::time::timeout;

use super::index::{LabelIndex, Result};
use super::observation::Observation;
use super::progress::LearningProgress;
use super::{LabelSource, Learning, ScopedRouter, StoredLabel, eviction};
use crate::json;
use crate::store::now_millis;

/// When the local model fails to select an agent, the labels of other agents are out of date if they are
/// older than that agent and at least this similar to the request.
const OUTDATED_COSINE: f32 = 0.5;
const FLUSH_TIMEOUT: Duration = Duration::from_secs(3);

impl Learning {
    /// Applies the queued observations, unless that takes too long.
    pub(crate) async fn flush(self: &Arc<Self>) {
        timeout(FLUSH_TIMEOUT, self.spawn_batch()).await.ok();
    }

    /// A batch has a task of its own, so that it is not lost if the caller stops waiting.
    pub(super) fn spawn_batch(self: &Arc<Self>) -> JoinHandle<()> {
        let learning = Arc::clone(self);
        tokio::spawn(async move { learning.apply_queue().await })
    }

    async fn apply_queue(&self) {
        let mut index = self.index.lock().await;
        let mut batches = HashMap::<_, Vec<_>>::new();
        for observation in self.queue.take() {
            let agents = &observation.agents;
            let batch = batches.entry((agents.router.clone(), agents.fingerprint));
            batch.or_default().push(observation);
        }
        for ((router, fingerprint), batch) in batches {
            // An answer about earlier agents, or from an earlier model, says nothing about the present.
            if fingerprint != (self.current_fingerprint)(&router) {
                self.queue.dropped.fetch_add(batch.len() as u64, Relaxed);
            } else if let Err(error) = self.learn(&mut index, &router, &batch).await {
                tracing::debug!(%error, "some decisions are not learned from");
                self.queue.dropped.fetch_add(batch.len() as u64, Relaxed);
                // The threshold must still rise if the agreement falls while the store is down.
                let mut all = HashMap::clone(&self.progress.load());
                self.measure(all.entry(router).or_default(), &batch);
                self.progress.store(Arc::new(all));
            }
        }
    }

    fn measure(&self, progress: &mut LearningProgress, batch: &[Observation]) {
        let now_ms = now_millis();
        for observation in batch {
            progress.observe(observation, self.target, now_ms);
        }
    }

    /// `batch` is not empty, and is all about one router with one fingerprint.
    async fn learn(
        &self,
        index: &mut LabelIndex,
        router: &ScopedRouter,
        batch: &[Observation],
    ) -> Result<()> {
        let agents = &batch[0].agents;
        let all = self.progress.load_full();
        if let Some(new_agents) = all.get(router).and_then(|it| it.new_agents(agents))
            && let Some(encoder) = self.chain.encoder()
        {
            let ids = eviction::outdated_by_new_agents(index, encoder, agents, &new_agents).await?;
            self.store.delete_learned_labels(&ids).await?;
            let count = ids.len();
            tracing::info!(
                router = router.id(),
                count,
                "deleted labels that may belong to a new agent"
            );
        }

        let update = |record: Option<&str>| {
            let mut progress = LearningProgress::parse(record.unwrap_or_default(), self.target);
            self.measure(&mut progress, batch);
            json::raw(&progress).get().to_owned()
        };
        let id = router.id();
        self.store.update_learning_record(&id, update).await?;

        let mut labels = Vec::from_iter(batch.iter().filter_map(|it| new_label(index, it)));
        // A test case may also have been given for a wider scope.
        let feedback = self.labels(router).unwrap_or_default().feedback.clone();
        labels.retain(|new| feedback.get(&new.record.input).is_none_or(|it| it.teach));
        if !labels.is_empty() {
            index.save(&labels).await?;
        }
        self.refresh(index).await?;

        let mut ids = Vec::new();
        if let Some(progress) = self.progress.load_full().get(router) {
            let missed = labels.iter().filter(|label| label.record.novelty >= 1.0);
            for (id, label) in missed.filter_map(|it| Some((&it.id, index.get(&it.id)?))) {
                let since_ms = label.agents.iter().map(|key| progress.known_since(key));
                let before_ms = since_ms.max().unwrap_or(0);
                let outdated = eviction::contradicted(index, id, before_ms, OUTDATED_COSINE);
                ids.extend(outdated);
                // Requests must not wait for a whole batch of searches.
                tokio::task::yield_now().await;
            }
        }
        self.delete_learned(index, &ids).await?;
        self.enforce_limit(index).await
    }

    pub(super) async fn enforce_limit(&self, index: &mut LabelIndex) -> Result<()> {
        let max = self.settings.map_or(usize::MAX, |it| it.max_learned);
        let ids = eviction::excess(index.learned(), max);
        self.delete_learned(index, &ids).await
    }

    pub(super) async fn delete_learned(
        &self,
        index: &mut LabelIndex,
        ids: &[String],
    ) -> Result<()> {
        if ids.is_empty() {
            return Ok(());
        }
        self.store.delete_learned_labels(ids).await?;
        self.refresh_own_write(index, ids).await
    }
}

/// Returns the label that an observation gives, unless its input has feedback.
fn new_label(index: &LabelIndex, observation: &Observation) -> Option<StoredLabel> {
    let comparison = observation.event.comparison()?;
    let (record, agents) = comparison.label.clone()?;
    let router = &observation.agents.router;
    let mut label = StoredLabel::new(router, LabelSource::Model, agents, record);
    let previous = index.get(&label.id);
    if previous.is_some_and(|it| it.source == LabelSource::Feedback) {
        return None;
    }
    let predicted = f64::from(comparison.agreed) * observation.confidence;
    // A repeated input is easy only because of its own label.
    label.record.novelty = (1.0 - predicted as f32).max(previous.map_or(0.0, |it| it.novelty));
    Some(label)
}
