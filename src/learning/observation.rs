//! What routing tells the learner about a decision.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{LabelRecord, ScopedRouter, Wording};
use crate::decision::Candidate;

/// A router's candidates, as one snapshot of the registry has them.
pub(crate) struct RouterAgents {
    pub router: ScopedRouter,
    pub candidates: Vec<Arc<Candidate>>,
    pub fingerprint: Fingerprint,
}

/// Hashes of all that the models' answers depend on, apart from own examples and the request.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Fingerprint {
    /// The agents, the questions and the models' names.
    #[serde(rename = "fingerprint")]
    pub agents: u64,
    /// Where the remote models are. A record of an earlier release lacks it, and holds for any.
    pub servers: Option<u64>,
}

/// Agreement is measured separately for each kind of request.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct RequestKind {
    /// A hash of the mode and its thresholds.
    pub selection: u64,
    pub has_history: bool,
    /// Whether the next model has answered this input before, or it comes from a template. Agreeing on
    /// such inputs says nothing about new ones.
    pub is_repeat: bool,
}

pub(crate) struct Observation {
    pub agents: Arc<RouterAgents>,
    pub kind: RequestKind,
    pub wording: Wording,
    /// A hash of the agents that the local model selected.
    pub answer: u64,
    /// The confidence of the local model's answer.
    pub confidence: f64,
    pub event: Event,
}

pub(crate) enum Event {
    AnsweredAlone,
    HandedOver(Comparison),
    /// The check of an answer that was already observed as [`Self::AnsweredAlone`].
    Audited(Comparison),
}

pub(crate) struct Comparison {
    /// Whether both models selected the same agents.
    pub agreed: bool,
    /// Whether the next model's answer came from the cache.
    pub is_cached: bool,
    /// The next model's answer, with the name keys of its agents, if it is to become a label.
    pub label: Option<(LabelRecord, Vec<String>)>,
}

impl Event {
    pub(super) fn comparison(&self) -> Option<&Comparison> {
        match self {
            Self::AnsweredAlone => None,
            Self::HandedOver(comparison) | Self::Audited(comparison) => Some(comparison),
        }
    }
}
