//! The `local` model: a sentence encoder in process.
//!
//! `files` and `hub` find the encoder, and `lanes` runs it. `catalog` turns each agent into a
//! `profile`. For a request, `judge` has `reading` pick the passages to encode, `evidence`
//! compare them with the profiles, and `odds` and `follow_up` give the probabilities.

mod algebra;
mod catalog;
mod encoder;
mod encoding;
mod evidence;
mod files;
mod follow_up;
mod hashed_file;
mod hub;
mod judge;
mod lanes;
mod object;
mod odds;
mod overlaps;
mod profile;
mod reading;
#[cfg(test)]
mod tests;
mod text;

use std::sync::Arc;

use catalog::Catalog;
use files::{DEFAULT_MODEL, Origin};
use judge::Judge;
use lanes::Lanes;
pub(crate) use overlaps::Overlap;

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

pub(crate) struct LocalModel {
    lanes: Arc<Lanes>,
    catalog: Catalog,
}

impl LocalModel {
    /// Loads the encoder, after downloading it if need be.
    pub(crate) async fn load(
        settings: &LocalSettings,
        vectors: Option<Arc<dyn VectorStore>>,
    ) -> Result<Self, ModelError> {
        let model = settings.model.as_deref().unwrap_or(DEFAULT_MODEL);
        let origin = Origin::of(model).map_err(ModelError::new)?;
        let files = origin.files().await.map_err(ModelError::new)?;
        let folder = files.folder.clone();
        let loaded = tokio::task::spawn_blocking(|| Lanes::load(files)).await;
        let lanes = loaded.unwrap_or_else(|error| Err(error.to_string()));
        let lanes = lanes.map_err(|cause| {
            ModelError::new(format!(
                "cannot use the files in {}: {cause}. The local model needs a sentence encoder \
                 exported to ONNX, such as {DEFAULT_MODEL}",
                folder.display()
            ))
        })?;
        Ok(Self::new(Arc::new(lanes), vectors))
    }

    fn new(lanes: Arc<Lanes>, vectors: Option<Arc<dyn VectorStore>>) -> Self {
        Self {
            catalog: Catalog::new(Arc::clone(&lanes), vectors),
            lanes,
        }
    }

    /// The places of the `count` likeliest candidates, ascending. The last agent is among them.
    pub(crate) async fn shortlist(
        &self,
        query: &Query,
        count: usize,
    ) -> Result<Vec<usize>, ModelError> {
        let mut ranks = self.judge(query, |judge| judge.ranks()).await?;
        if let Some(last) = judge::last_agent(query) {
            ranks[last] = f32::INFINITY;
        }
        let mut places = algebra::largest(&ranks, count);
        places.sort_unstable();
        Ok(places)
    }

    /// The worst `limit` pairs, worst first.
    pub(crate) async fn overlaps(
        &self,
        agents: Vec<Arc<Candidate>>,
        limit: usize,
    ) -> Result<Vec<Overlap>, ModelError> {
        let profiles = self.catalog.profiles(&agents).await?;
        overlaps::find(&self.lanes, agents, profiles, limit).await
    }

    async fn judge<T: Send + 'static>(
        &self,
        query: &Query,
        ask: fn(&Judge) -> Result<T, ModelError>,
    ) -> Result<T, ModelError> {
        let agents = self.catalog.for_questions(&query.questions).await?;
        let query = query.clone();
        let job = move |lane: &_| ask(&Judge::new(lane, &query, &agents)?);
        self.lanes.run(job).await
    }
}

#[async_trait::async_trait]
impl DecisionModel for LocalModel {
    fn name(&self) -> &str {
        "local"
    }

    async fn decide(&self, query: &Query) -> Result<Answer, ModelError> {
        self.judge(query, |judge| judge.answer()).await
    }

    async fn prepare(&self, agents: &[Arc<Candidate>]) -> Result<(), ModelError> {
        self.catalog.profiles(agents).await?;
        self.catalog.sweep_store_once(agents).await;
        Ok(())
    }

    fn reads_questions(&self) -> bool {
        false
    }
}
