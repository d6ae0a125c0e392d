//! The `local` model: a sentence encoder in process.

use std::sync::Arc;

use serde::Serialize;
use utoipa::ToSchema;

use super::{Answer, Candidate, DecisionModel, ModelError, Query};
use crate::json::Fields;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct LocalSettings {
    /// A hub model or a folder, in place of the pinned default.
    pub model: Option<String>,
}

impl LocalSettings {
    /// Reads every key of a `[[models]]` entry but `kind` and `accept_above`.
    pub(crate) fn read(fields: &mut Fields) -> Self {
        Self {
            model: fields.get("model"),
        }
    }
}

/// The SHA-256 of a text.
pub(crate) type TextHash = [u8; 32];

/// Keeps encoded texts, so that a restart or another replica need not encode them again. It is
/// only a cache: where it fails, texts are encoded anew.
#[async_trait::async_trait]
pub(crate) trait VectorStore: Send + Sync {
    /// The vectors that it has among those asked for, in any order.
    async fn load(&self, encoder: &str, texts: &[TextHash]) -> Vec<(TextHash, Vec<u8>)>;
    async fn save(&self, encoder: &str, vectors: &[(TextHash, &[u8])]);
    /// Drops this encoder's vectors of all other texts. Worth doing once, at start-up.
    async fn retain(&self, encoder: &str, texts: &[TextHash]);
}

/// Two agents that would take each other's traffic.
#[derive(Debug, Serialize, ToSchema)]
pub(crate) struct Overlap {
    /// The two agents.
    pub agents: Vec<String>,
    /// From 0 to 1: how much of their traffic is at stake.
    pub score: f64,
    /// The texts that show it.
    pub examples: Vec<OverlapExample>,
}

/// An agent's own text that another agent would get.
#[derive(Debug, Serialize, ToSchema)]
pub(crate) struct OverlapExample {
    pub text: String,
    /// The agent that it belongs to.
    pub agent: String,
    /// The agent that would get it.
    pub goes_to: String,
}

pub(crate) struct LocalModel {}

impl LocalModel {
    /// Loads the encoder, after downloading it if need be.
    pub(crate) async fn load(
        _settings: &LocalSettings,
        _vectors: Option<Arc<dyn VectorStore>>,
    ) -> Result<Self, ModelError> {
        Err(ModelError::new("no encoder is built in"))
    }

    /// The places of the `count` likeliest candidates, ascending. The last agent is among them.
    pub(crate) async fn shortlist(
        &self,
        _query: &Query,
        count: usize,
    ) -> Result<Vec<usize>, ModelError> {
        Ok((0..count).collect())
    }

    /// The worst `limit` pairs, worst first.
    pub(crate) async fn overlaps(
        &self,
        _agents: Vec<Arc<Candidate>>,
        _limit: usize,
    ) -> Result<Vec<Overlap>, ModelError> {
        Ok(Vec::new())
    }
}

#[async_trait::async_trait]
impl DecisionModel for LocalModel {
    fn name(&self) -> &str {
        "local"
    }

    async fn decide(&self, _query: &Query) -> Result<Answer, ModelError> {
        Err(ModelError::new("no encoder is built in"))
    }

    fn reads_questions(&self) -> bool {
        false
    }
}
