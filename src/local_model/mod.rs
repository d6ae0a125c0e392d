//! The `local` decision model, which runs a sentence encoder in the router's own process.
//!
//! `files` and `hub` locate the encoder's files. `pool` runs the `encoder`, and uses `backlog` to
//! shed load. `index` builds a `profile` of embeddings for each agent, to which `labels` adds the
//! labelled requests. For a request, `classifier` uses `message` to find the sender's own words,
//! `segment` to choose the parts of those to embed, `features` to compare them with the profiles,
//! and `scoring` and `follow_up` to compute the probabilities. Their `weights` come from the
//! `encoder_profile`, which `fit` writes. `wording` tells requests, statements and questions apart.

/// Declares regular expressions that are compiled when they are first used.
macro_rules! patterns {
    ($($(#[$doc:meta])* $name:ident = $($part:literal)+;)+) => {$(
        $(#[$doc])*
        static $name: std::sync::LazyLock<regex::Regex> = std::sync::LazyLock::new(|| {
            regex::Regex::new(concat!($($part),+)).expect("the pattern is valid")
        });
    )+};
}

mod backlog;
mod classifier;
mod clauses;
mod cost;
mod embedding;
mod embedding_cache;
mod encoder;
mod encoder_profile;
mod features;
mod files;
pub(crate) mod fit;
mod follow_up;
mod hashed_file;
mod hub;
mod index;
mod json_text;
mod label_encoding;
mod labels;
mod message;
mod mixer;
mod overlaps;
mod pool;
mod profile;
mod readability;
mod scoring;
mod segment;
#[cfg(test)]
mod tests;
mod text;
mod threads;
mod weights;
mod wording;

use std::sync::Arc;
use std::sync::atomic::Ordering;

use classifier::Classifier;
use decision_router_math::top_k;
use index::ProfileIndex;
use labels::Classes;
pub(crate) use labels::{GroupsByClass, LabelGroups, LabelVector, NOBODY};
pub(crate) use overlaps::Overlap;
use pool::{Cores, EncoderPool};
pub(crate) use wording::{asks_question, is_reaction, opens_topic};

use crate::decision::{Answer, Candidate, DecisionModel, ModelError, Query};
use crate::json::Fields;
use crate::store::Store;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct LocalSettings {
    /// `multilingual`, a hub model or a folder, to use instead of the default encoder.
    pub model: Option<String>,
    /// Whether quoted mail, signatures and the like are set aside.
    pub clean_input: bool,
}

impl Default for LocalSettings {
    fn default() -> Self {
        Self::read(&mut Fields::default())
    }
}

impl LocalSettings {
    /// Reads every key of a `[[models]]` entry that configures the encoder.
    pub(crate) fn read(fields: &mut Fields) -> Self {
        Self {
            model: fields.get("model"),
            clean_input: fields.get("clean_input").unwrap_or(true),
        }
    }
}

/// The SHA-256 of a text.
type TextHash = [u8; 32];

/// The candidates that a remote model is asked about.
#[derive(Debug)]
pub(crate) struct Shortlist {
    /// In ascending order.
    pub indices: Vec<usize>,
    pub warning: Option<&'static str>,
}

pub(crate) struct LocalModel {
    name: String,
    /// Its index among the encoders of its chain.
    position: usize,
    settings: LocalSettings,
    pool: Arc<EncoderPool>,
    index: Arc<ProfileIndex>,
}

impl LocalModel {
    /// Creates the local model at `position` among those of its chain. It shares the cores with the
    /// `earlier` models, and the encoder too if one of them has the same. Otherwise it loads the
    /// encoder, downloading it first if necessary.
    pub(crate) async fn load(
        settings: &LocalSettings,
        position: usize,
        store: Option<&Arc<Store>>,
        earlier: &[Arc<Self>],
    ) -> Result<Self, ModelError> {
        let same = earlier
            .iter()
            .find(|it| it.settings.model == settings.model);
        let index = match same {
            Some(same) => Arc::clone(&same.index),
            None => {
                let shared = earlier.first().map(|it| Arc::clone(&it.pool.cores));
                let cores = shared.unwrap_or_else(Cores::all);
                let pool = EncoderPool::load(settings.model.as_deref(), cores).await?;
                Arc::new(ProfileIndex::new(pool, store.cloned()))
            }
        };
        Ok(Self {
            name: match position {
                0 => "local".into(),
                count => format!("local-{}", count + 1),
            },
            position,
            settings: settings.clone(),
            pool: Arc::clone(&index.pool),
            index,
        })
    }

    /// Makes decisions wait for the encoder however busy it is.
    pub(crate) fn disable_load_shedding(&self) {
        self.pool.sheds_load.store(false, Ordering::Relaxed);
    }

    /// Returns the `count` most probable candidates. The agent that answered last is always included.
    pub(crate) async fn shortlist(
        &self,
        query: &Query,
        count: usize,
    ) -> Result<Shortlist, ModelError> {
        self.classify(query, move |it| it.shortlist(count)).await
    }

    /// Returns the indices of the `count` of `others` whose descriptions are nearest to the agent's,
    /// nearest first.
    pub(crate) async fn nearest(
        &self,
        agent: &Arc<Candidate>,
        others: &[Arc<Candidate>],
        count: usize,
    ) -> Result<Vec<usize>, ModelError> {
        let own = self.index.profiles(std::slice::from_ref(agent)).await?;
        let others = self.index.profiles(others).await?;
        let own = own[0].summary();
        let cosines = Vec::from_iter(others.iter().map(|it| own.cosine(it.summary())));
        Ok(top_k(&cosines, count))
    }

    async fn classify<T: Send + 'static>(
        &self,
        query: &Query,
        task: impl FnOnce(&Classifier) -> Result<T, ModelError> + Send + 'static,
    ) -> Result<T, ModelError> {
        let agents = self.index.for_questions(&query.questions).await?;
        let (owned, clean) = (query.clone(), self.settings.clean_input);
        let position = self.position as u64;
        let job = move |worker: &_| {
            let labels = owned.labels.as_ref().and_then(|it| it.get(position));
            let classes = Classes::of(agents, labels.as_ref(), &owned.questions, position);
            task(&Classifier::new(worker, &owned, &classes, clean)?)
        };
        self.pool.run_decision(query, job).await
    }
}

#[async_trait::async_trait]
impl DecisionModel for LocalModel {
    fn name(&self) -> &str {
        &self.name
    }

    async fn decide(&self, query: &Query) -> Result<Answer, ModelError> {
        self.classify(query, |classifier| classifier.answer()).await
    }

    async fn prepare(&self, agents: &[Arc<Candidate>]) -> Result<(), ModelError> {
        self.index.profiles(agents).await?;
        self.index.prune(agents).await;
        Ok(())
    }

    fn reads_questions(&self) -> bool {
        false
    }
}
