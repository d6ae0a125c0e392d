//! Builds a chain from the `[[models]]` entries. After a reload, it takes over the running chain's
//! encoders, stages and cache wherever their settings are the same.

use std::sync::Arc;

use super::cache::AnswerCache;
use super::{CacheSettings, Chain, ModelKind, ModelSettings, Stage};
use crate::agent::stable_hash;
use crate::decision::remote::RemoteModel;
use crate::decision::{DecisionModel, ModelError};
use crate::local_model::{LocalModel, LocalSettings};
use crate::outbound::{Breaker, BreakerSettings, Redactor, Tls};
use crate::store::Store;

pub(crate) struct ChainSettings<'a> {
    pub models: &'a [ModelSettings],
    pub cache: CacheSettings,
    pub breaker: BreakerSettings,
    pub secrets: &'a Redactor,
    pub tls: &'a Tls,
}

impl Chain {
    /// Creates a chain of the configured models, and loads the local encoder if any of them needs it.
    pub(crate) async fn load(
        settings: ChainSettings<'_>,
        store: Option<&Arc<Store>>,
        running: Option<&Self>,
    ) -> Result<Self, ModelError> {
        let loaded = running.map_or(&[][..], Self::encoders);
        let encoders = load_encoders(settings.models, store, loaded).await?;
        let outbound = (settings.breaker, settings.tls.clone());
        let same_outbound = running.is_some_and(|chain| chain.outbound == outbound);
        let reusable = running.iter().flat_map(|chain| &chain.stages);
        let reusable = reusable.filter(|stage| same_outbound || stage.breaker.is_none());
        let mut locals = encoders.iter();
        let mut stages: Vec<Arc<Stage>> = Vec::new();
        for model in settings.models {
            let encoder = match model.kind {
                ModelKind::Local(_) => locals.next(),
                ModelKind::Remote(_) => model.shortlist.and(encoders.first()),
            };
            let encoder_id = encoder.map(|it| (it.name(), it.label_encoder()));
            let mut id = stable_hash(&(model.fingerprint, encoder_id));
            // Identical entries must still get different ids.
            while stages.iter().any(|stage| stage.id == id) {
                id = stable_hash(&id);
            }
            let kept = reusable.clone().find(|stage| stage.id == id).cloned();
            stages.extend(kept.or_else(|| new_stage(id, model, encoder, &settings).map(Arc::new)));
        }
        let cache = running.and_then(|chain| chain.cache.clone());
        let cache = cache.filter(|cache| cache.settings == settings.cache);
        Ok(Self {
            stages,
            cache: cache.or_else(|| AnswerCache::new(settings.cache)),
            encoders,
            outbound,
        })
    }
}

/// Returns one encoder for each local model, or the default one if only a shortlist needs any.
async fn load_encoders(
    models: &[ModelSettings],
    store: Option<&Arc<Store>>,
    loaded: &[Arc<LocalModel>],
) -> Result<Vec<Arc<LocalModel>>, ModelError> {
    let mut wanted = Vec::from_iter(models.iter().filter_map(|model| match &model.kind {
        ModelKind::Local(settings) => Some(settings.clone()),
        ModelKind::Remote(_) => None,
    }));
    if wanted.is_empty() && models.iter().any(|model| model.shortlist.is_some()) {
        wanted.push(LocalSettings::default());
    }
    let mut all = loaded.to_vec();
    for (position, settings) in wanted.iter().enumerate() {
        let encoder = LocalModel::load(settings, position, store, &all).await?;
        all.push(Arc::new(encoder));
    }
    Ok(all.split_off(loaded.len()))
}

/// `encoder` is the local model itself, or a remote model's encoder for its shortlist.
fn new_stage(
    id: u64,
    model: &ModelSettings,
    encoder: Option<&Arc<LocalModel>>,
    chain: &ChainSettings,
) -> Option<Stage> {
    let stage = match &model.kind {
        ModelKind::Local(_) => Stage::new(encoder?.clone()),
        ModelKind::Remote(settings) => {
            let remote = RemoteModel::new((**settings).clone(), chain.secrets, chain.tls);
            let remote = Arc::new(remote);
            let name = format!("the model {}", remote.name());
            Stage {
                remote: Some(Arc::clone(&remote)),
                api: settings.api(),
                shortlist: encoder.cloned().zip(model.shortlist),
                breaker: Some(Breaker::new(name, chain.breaker)),
                ..Stage::new(remote)
            }
        }
    };
    Some(Stage {
        id,
        accept_above: model.accept_above,
        learning: model.learning,
        ..stage
    })
}
