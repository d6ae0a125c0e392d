//! A label says which agents should get one input of one router.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::ScopedRouter;
use crate::agent::{Content, TextKey, Turn, stable_hash};
use crate::local_model::{LabelVector, NOBODY};
use crate::store::{LabelRow, Origin, now_millis};
use crate::{json, truncate};

/// The size of the longest input that can have a label. It is enough for a long mail.
pub(crate) const MAX_INPUT_BYTES: usize = 16 * 1024;
/// The size to which an example is truncated, which is more than a remote model is shown.
const EXAMPLE_BYTES: usize = 1024;

/// Where a label comes from: `feedback`, or the answer of the `model` that the local one learns from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum LabelSource {
    Feedback,
    Model,
}

/// The part of a label that the store keeps as JSON.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct LabelRecord {
    pub input: Content,
    /// If false, the label is only a test case.
    pub teach: bool,
    /// The turns that the model saw before the input.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub history: Vec<Turn>,
    /// The name keys of the candidates, if the request narrowed them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub candidates: Option<Vec<String>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub decision_id: Option<String>,
    /// From 0 to 1: how far the local model was from giving this answer by itself.
    #[serde(default)]
    pub novelty: f32,
    /// One minus the confidence of its source, or 0 if the source gave none.
    #[serde(default)]
    pub doubt: f32,
    /// Whether its source answered a yes/no question about each agent, and so could have named several.
    #[serde(default)]
    pub is_multi_select: bool,
    /// The request that its text came from. The store keeps this apart, and does not read it back.
    #[serde(skip)]
    pub origin: Origin,
}

impl LabelRecord {
    /// Creates the record of a label that teaches, for an input by itself.
    pub(crate) fn new(input: Content) -> Self {
        Self {
            input,
            teach: true,
            history: Vec::new(),
            candidates: None,
            decision_id: None,
            novelty: 0.0,
            doubt: 0.0,
            is_multi_select: false,
            origin: Origin::default(),
        }
    }
}

/// A label in full, as it is written to and read from the store.
#[derive(Clone, Debug)]
pub(crate) struct StoredLabel {
    pub id: String,
    pub router: ScopedRouter,
    pub source: LabelSource,
    /// The name keys of the expected agents. It is empty if nobody fits.
    pub agents: Vec<String>,
    pub time_ms: i64,
    pub record: LabelRecord,
}

impl StoredLabel {
    pub(crate) fn new(
        router: &ScopedRouter,
        source: LabelSource,
        agents: Vec<String>,
        record: LabelRecord,
    ) -> Self {
        Self {
            id: TextKey::of(&record.input).id_for(&router.id()),
            router: router.clone(),
            source,
            agents,
            time_ms: now_millis(),
            record,
        }
    }

    /// Returns `None` for a row that this release cannot read.
    pub(super) fn from_row(row: LabelRow) -> Option<Self> {
        let mut sources = [LabelSource::Feedback, LabelSource::Model].into_iter();
        let source = sources.find(|source| json::name(&source) == row.source);
        let parsed = source.zip(serde_json::from_str(&row.record).ok());
        let Some((source, record)) = parsed else {
            tracing::warn!(
                id = row.id,
                "a stored label cannot be read, and is not used"
            );
            return None;
        };
        Some(Self {
            id: row.id,
            router: ScopedRouter::new(&row.router, &row.scope),
            source,
            agents: row.agents,
            time_ms: row.time_ms,
            record,
        })
    }

    pub(super) fn to_row(&self) -> LabelRow {
        LabelRow {
            id: self.id.clone(),
            router: self.router.name.clone(),
            scope: self.router.scope.clone(),
            source: json::name(&self.source).to_owned(),
            agents: self.agents.clone(),
            time_ms: self.time_ms,
            version: 0,
            record: json::raw(&self.record).get().to_owned(),
            origin: self.record.origin.clone(),
        }
    }

    /// Whether the label says anything about other inputs. A follow-up such as "yes, please" means
    /// nothing by itself, and "nobody fits" among some of the agents says nothing about the rest.
    pub(crate) fn generalizes(&self) -> bool {
        let record = &self.record;
        record.teach && record.history.is_empty() && !self.rejects_only_some()
    }

    /// Whether the label says that nobody fits among candidates that its request had narrowed.
    pub(crate) fn rejects_only_some(&self) -> bool {
        self.agents.is_empty() && self.record.candidates.is_some()
    }
}

/// A label as routing keeps it in memory, without its input.
#[derive(Debug)]
pub(crate) struct Label {
    pub(super) text: TextKey,
    pub router: ScopedRouter,
    pub(super) source: LabelSource,
    /// The name keys of the expected agents.
    pub agents: Vec<String>,
    pub teach: bool,
    pub(super) time_ms: i64,
    pub(super) novelty: f32,
    pub(super) doubt: f32,
    pub(super) is_multi_select: bool,
    pub candidates: Option<Vec<String>>,
    /// A hash of the history.
    history: u64,
    /// The text for a remote model's examples, if this is feedback that generalizes.
    pub(super) example: Option<Arc<str>>,
    /// One for each encoder if the label generalizes, and otherwise none.
    pub(super) vectors: Vec<LabelVector>,
}

impl Label {
    pub(super) fn new(stored: &StoredLabel, vectors: Vec<LabelVector>) -> Self {
        let record = &stored.record;
        let is_example = stored.source == LabelSource::Feedback && stored.generalizes();
        let example = || truncate::ends(record.input.as_str(), EXAMPLE_BYTES, truncate::GAP).into();
        Self {
            text: TextKey::of(&record.input),
            router: stored.router.clone(),
            source: stored.source,
            agents: stored.agents.clone(),
            teach: record.teach,
            time_ms: stored.time_ms,
            novelty: record.novelty,
            doubt: record.doubt,
            is_multi_select: record.is_multi_select,
            candidates: record.candidates.clone(),
            history: stable_hash(&record.history),
            example: is_example.then(example),
            vectors,
        }
    }

    pub(crate) fn id(&self) -> String {
        self.text.id_for(&self.router.id())
    }

    /// Whether the label counts in this router's decisions. Feedback also holds for the keys that
    /// reach only some of the agents that it was given about. A model's answer does not, because its
    /// choice among those may differ.
    pub(super) fn applies_to(&self, router: &ScopedRouter) -> bool {
        self.router.name == router.name
            && match self.source {
                LabelSource::Feedback => self.router.scope.covers(&router.scope),
                LabelSource::Model => self.router.scope == router.scope,
            }
    }

    /// Whether the label was given for a request with these earlier turns.
    pub(crate) fn has_history(&self, history: &[Turn]) -> bool {
        self.history == stable_hash(&history)
    }

    /// Whether `newer` names other agents, for a request with another history or other candidates.
    pub(crate) fn has_other_context(&self, newer: &StoredLabel) -> bool {
        let record = &newer.record;
        self.agents != newer.agents
            && (!self.has_history(&record.history) || self.candidates != record.candidates)
    }

    /// Whether this label says that none of these agents fits.
    pub(crate) fn rejects<'a>(&self, mut keys: impl Iterator<Item = &'a String>) -> bool {
        let considered = self.candidates.as_ref();
        self.agents.is_empty() && considered.is_none_or(|all| keys.all(|key| all.contains(key)))
    }

    /// The name keys of the classes that the label belongs to. The router's fallback agent is not
    /// a candidate, so a label for it means that no candidate fits.
    pub(super) fn classes(&self, fallback: Option<&str>) -> impl Iterator<Item = &str> {
        let agents = self.agents.iter().map(String::as_str);
        let candidates = agents.filter(move |&key| Some(key) != fallback);
        let nobody = candidates.clone().next().is_none().then_some(NOBODY);
        candidates.chain(nobody)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_id_is_the_same_in_every_release() {
        assert_eq!(
            TextKey::of_text("Hello").id_for(&ScopedRouter::from_id("shop").id()),
            "4aa0da09-8150-da83-e24a-ddc80837a3e3"
        );
    }
}
