//! Builds and caches each agent's profile. A text is encoded only if its embedding is neither in
//! memory nor in the store.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures_util::{StreamExt, TryStreamExt, stream};
use indexmap::IndexMap;
use sha2::{Digest, Sha256};

use super::TextHash;
use super::embedding::Embedding;
use super::embedding_cache::EmbeddingCache;
use super::pool::EncoderPool;
use super::profile::{AgentProfile, ReferenceKind, ReferenceText, reference_texts};
use crate::decision::{Candidate, ModelError, Questions};
use crate::store::{Store, StoreError};

/// How many texts are loaded from or saved to the store at once. A batch takes about a second to
/// encode, which is the most work that a crash can lose.
const TEXTS_PER_BATCH: usize = 256;
/// How many texts one pool job encodes. A write that arrives during an import waits for at most
/// this many at each step.
const TEXTS_PER_JOB: usize = 2;

type Texts = IndexMap<TextHash, String>;
type Embeddings = HashMap<TextHash, Arc<Embedding>>;
/// An agent that has no profile yet, with its reference texts.
type PendingAgent = (Arc<Candidate>, Vec<(ReferenceKind, String)>);

pub(super) struct ProfileIndex {
    pub pool: Arc<EncoderPool>,
    /// Keeps the embeddings for a restarted router, and for other replicas.
    store: Option<Arc<Store>>,
    /// The key that identifies this index's entries in a `Memo`.
    owner: u64,
    cache: Arc<EmbeddingCache>,
    store_pruned: AtomicBool,
}

impl ProfileIndex {
    pub(super) fn new(pool: Arc<EncoderPool>, store: Option<Arc<Store>>) -> Self {
        Self {
            pool,
            store,
            owner: fastrand::u64(..),
            cache: Arc::new(EmbeddingCache::new()),
            store_pruned: AtomicBool::new(false),
        }
    }

    /// Returns the candidates' profiles, in candidate order.
    pub(super) async fn for_questions(
        &self,
        questions: &Questions,
    ) -> Result<Arc<Vec<Arc<AgentProfile>>>, ModelError> {
        if let Some(profiles) = questions.memo.get(self.owner) {
            return Ok(profiles);
        }
        let profiles = self.profiles(&questions.candidates).await?;
        Ok(questions.memo.get_or(self.owner, || profiles))
    }

    /// Returns the agents' profiles, in the same order. Each profile is built once, and lives for
    /// as long as its agent.
    pub(super) async fn profiles(
        &self,
        agents: &[Arc<Candidate>],
    ) -> Result<Vec<Arc<AgentProfile>>, ModelError> {
        let cached_profile = |agent: &Arc<Candidate>| agent.memo.get::<AgentProfile>(self.owner);
        let pending = Vec::from_iter(agents.iter().filter(|it| cached_profile(it).is_none()));
        let mut pending = pending.into_iter().peekable();
        while pending.peek().is_some() {
            let mut batch = Vec::new();
            let mut texts = 0;
            while texts < TEXTS_PER_BATCH
                && let Some(agent) = pending.next()
            {
                let references = reference_texts(agent);
                texts += references.len();
                batch.push((Arc::clone(agent), references));
            }
            self.build(batch).await?;
        }
        let profiles: Option<_> = agents.iter().map(cached_profile).collect();
        profiles.ok_or_else(|| ModelError::new("an agent was left without a profile"))
    }

    /// Deletes the stored vectors of the texts that have gone out of use since the last call. The first
    /// call also deletes those that an earlier process left and that none of these agents uses.
    pub(super) async fn prune(&self, agents: &[Arc<Candidate>]) {
        let unused = self.cache.take_unused();
        let Some(store) = &self.store else { return };
        let encoder = &self.pool.encoder.id;
        log_and_default(store.delete_vectors(encoder, &unused).await);
        if !self.store_pruned.swap(true, Ordering::Relaxed) && !agents.is_empty() {
            log_and_default(store.retain_vectors(encoder, &self.cache.hashes()).await);
        }
    }

    async fn build(&self, agents: Vec<PendingAgent>) -> Result<(), ModelError> {
        let texts = agents.iter().flat_map(|(_, references)| references);
        let texts: Vec<&str> = texts.map(|(_, text)| text.as_str()).collect();
        let mut embeddings = Vec::with_capacity(texts.len());
        for batch in texts.chunks(TEXTS_PER_BATCH) {
            embeddings.extend(self.embeddings(batch).await?);
        }
        let owner = self.owner;
        let assemble = move |_: &_| {
            let mut embeddings = embeddings.into_iter();
            for (agent, texts) in agents {
                let references = texts.into_iter().zip(&mut embeddings);
                let references =
                    references.map(|((kind, _), embedding)| ReferenceText { kind, embedding });
                let profile = AgentProfile::new(references.collect());
                agent.memo.get_or(owner, || profile);
            }
            Ok(())
        };
        self.pool.run_background(assemble).await
    }

    /// Returns one embedding for each text, in the same order.
    async fn embeddings(&self, texts: &[&str]) -> Result<Vec<Arc<Embedding>>, ModelError> {
        let hashes: Vec<TextHash> = texts.iter().map(|it| Sha256::digest(it).into()).collect();
        let cached = |hash: &TextHash| Some((*hash, self.cache.get(hash)?));
        let mut found: Embeddings = hashes.iter().filter_map(cached).collect();
        let missing = |found: &Embeddings| {
            let all = hashes.iter().zip(texts);
            let missing = all.filter(|(hash, _)| !found.contains_key(*hash));
            Texts::from_iter(missing.map(|(hash, text)| (*hash, text.to_string())))
        };
        found.extend(self.load(missing(&found)).await?);
        found.extend(self.encode(missing(&found)).await?);
        Ok(hashes.iter().map(|hash| Arc::clone(&found[hash])).collect())
    }

    async fn load(&self, texts: Texts) -> Result<Embeddings, ModelError> {
        let Some(store) = self.store.as_ref().filter(|_| !texts.is_empty()) else {
            return Ok(Embeddings::new());
        };
        let hashes: Vec<TextHash> = texts.keys().copied().collect();
        let stored = log_and_default(store.vectors(&self.pool.encoder.id, &hashes).await);
        let dimensions = self.pool.encoder.dimensions;
        let cache = Arc::clone(&self.cache);
        let decode = move |(hash, bytes): (Vec<u8>, Vec<u8>)| {
            let (&hash, text) = texts.get_key_value(hash.as_slice())?;
            let create = || Embedding::from_bytes(text, &bytes, dimensions).ok_or(());
            Some((hash, cache.get_or_create(hash, create).ok()?))
        };
        let decode_all = move |_: &_| Ok(stored.into_iter().filter_map(decode).collect());
        self.pool.run_background(decode_all).await
    }

    async fn encode(&self, texts: Texts) -> Result<Embeddings, ModelError> {
        let texts = Vec::from_iter(texts);
        let jobs: Vec<Vec<_>> = texts.chunks(TEXTS_PER_JOB).map(<[_]>::to_vec).collect();
        let run = |job: Vec<(TextHash, String)>| {
            let cache = Arc::clone(&self.cache);
            self.pool.run_background(move |worker| {
                let encode = |(hash, text): (_, String)| {
                    Ok((hash, cache.get_or_create(hash, || worker.encode(&text))?))
                };
                job.into_iter().map(encode).collect::<Result<Vec<_>, _>>()
            })
        };
        let jobs = stream::iter(jobs).map(run);
        let encoded = jobs.buffer_unordered(self.pool.cores.count);
        let encoded = encoded.try_concat().await?;
        if !encoded.is_empty() {
            tracing::debug!("encoded {} new texts", encoded.len());
        }
        if let Some(store) = &self.store {
            let bytes: Vec<Vec<u8>> = encoded.iter().map(|(_, it)| it.to_bytes()).collect();
            let rows = encoded.iter().zip(&bytes);
            let rows: Vec<_> = rows.map(|((hash, _), bytes)| (*hash, &**bytes)).collect();
            log_and_default(store.save_vectors(&self.pool.encoder.id, &rows).await);
        }
        Ok(encoded.into_iter().collect())
    }
}

/// The stored vectors are only a cache, so a failure is not fatal.
fn log_and_default<T: Default>(result: Result<T, StoreError>) -> T {
    result.unwrap_or_else(|error| {
        tracing::warn!(%error, "the stored vectors are unavailable; texts may be encoded again");
        T::default()
    })
}
