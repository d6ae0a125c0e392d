//! A label says which agents should get one input of one router.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Origin, ScopedRouter, now_millis};
use crate::agent::{Content, TextKey, Turn};

/// Where a label comes from: `feedback`, or the answer of the `model` that the local one learns from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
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
