//! Gives each agent its profile, and encodes only the texts that are neither in memory nor stored.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};

use futures_util::{StreamExt, TryStreamExt, stream};
use sha2::{Digest, Sha256};
use tokio::sync::Mutex;

use super::encoding::Encoding;
use super::lanes::Lanes;
use super::profile::{Anchor, Profile, Source, anchor_texts};
use super::{TextHash, VectorStore};
use crate::decision::{Candidate, ModelError, Questions};

/// Texts for one visit to the store: about a second of encoding, all that a crash can cost.
const BATCH_TEXTS: usize = 256;
/// Texts for one turn on a lane. A request that arrives during an import waits for no more.
const JOB_TEXTS: usize = 2;

type Encodings = HashMap<TextHash, Arc<Encoding>>;
/// An agent with the texts of its anchors.
type Unbuilt = (Arc<Candidate>, Vec<(Source, String)>);

pub(super) struct Catalog {
    lanes: Arc<Lanes>,
    store: Option<Arc<dyn VectorStore>>,
    /// Marks what this catalog keeps in memos.
    owner: u64,
    /// Locked while a batch is encoded, so that racing callers do not each encode it. Deciding
    /// among prepared agents never takes the lock.
    live: Mutex<Live>,
    store_swept: AtomicBool,
}

/// The encodings that some profile still holds.
#[derive(Default)]
struct Live {
    encodings: HashMap<TextHash, Weak<Encoding>>,
    after_last_sweep: usize,
}

impl Catalog {
    pub(super) fn new(lanes: Arc<Lanes>, store: Option<Arc<dyn VectorStore>>) -> Self {
        Self {
            lanes,
            store,
            owner: fastrand::u64(..),
            live: Mutex::default(),
            store_swept: AtomicBool::new(false),
        }
    }

    /// The candidates' profiles, in their order.
    pub(super) async fn for_questions(
        &self,
        questions: &Questions,
    ) -> Result<Arc<Vec<Arc<Profile>>>, ModelError> {
        if let Some(profiles) = questions.memo.get(self.owner) {
            return Ok(profiles);
        }
        let profiles = self.profiles(&questions.candidates).await?;
        Ok(questions.memo.get_or(self.owner, || profiles))
    }

    /// The agents' profiles, in their order. Each is built once, and lives with its agent.
    pub(super) async fn profiles(
        &self,
        agents: &[Arc<Candidate>],
    ) -> Result<Vec<Arc<Profile>>, ModelError> {
        let built = |agent: &Arc<Candidate>| agent.memo.get::<Profile>(self.owner);
        let unbuilt: Vec<_> = agents.iter().filter(|it| built(it).is_none()).collect();
        let mut unbuilt = unbuilt.into_iter().peekable();
        while unbuilt.peek().is_some() {
            let (mut batch, mut texts) = (Vec::new(), 0);
            while texts < BATCH_TEXTS
                && let Some(agent) = unbuilt.next()
            {
                let anchors = anchor_texts(agent);
                texts += anchors.len();
                batch.push((Arc::clone(agent), anchors));
            }
            self.build(batch).await?;
        }
        let profiles: Option<_> = agents.iter().map(built).collect();
        profiles.ok_or_else(|| ModelError::new("an agent was left without a profile"))
    }

    /// The first time, drops the stored vectors of texts that none of these agents has.
    pub(super) async fn sweep_store_once(&self, agents: &[Arc<Candidate>]) {
        if let Some(store) = &self.store
            && !self.store_swept.swap(true, Ordering::Relaxed)
            && !agents.is_empty()
        {
            let live = self.live.lock().await;
            let texts: Vec<TextHash> = live.encodings.keys().copied().collect();
            store.retain(&self.lanes.encoder.id, &texts).await;
        }
    }

    async fn build(&self, agents: Vec<Unbuilt>) -> Result<(), ModelError> {
        let texts = agents.iter().flat_map(|(_, anchors)| anchors);
        let texts: Vec<&str> = texts.map(|(_, text)| text.as_str()).collect();
        let mut encodings = Vec::with_capacity(texts.len());
        for batch in texts.chunks(BATCH_TEXTS) {
            encodings.extend(self.encodings(batch).await?);
        }
        let owner = self.owner;
        let assemble = move |_: &_| {
            let mut encodings = encodings.into_iter();
            for (agent, texts) in agents {
                let anchors = texts.into_iter().zip(&mut encodings);
                let anchors = anchors.map(|((source, _), encoding)| Anchor { source, encoding });
                let profile = Profile::new(anchors.collect());
                agent.memo.get_or(owner, || profile);
            }
            Ok(())
        };
        self.lanes.run(assemble).await
    }

    /// One encoding for each text, in their order.
    async fn encodings(&self, texts: &[&str]) -> Result<Vec<Arc<Encoding>>, ModelError> {
        let hashes: Vec<TextHash> = texts.iter().map(|it| Sha256::digest(it).into()).collect();
        let mut live = self.live.lock().await;
        let mut found = live.among(&hashes);
        let missing = |found: &Encodings| {
            let mut seen = HashSet::new();
            let all = hashes.iter().zip(texts);
            let missing = all.filter(|(hash, _)| !found.contains_key(*hash) && seen.insert(*hash));
            missing
                .map(|(hash, text)| (*hash, text.to_string()))
                .collect()
        };
        found.extend(self.load(missing(&found)).await?);
        found.extend(self.encode(missing(&found)).await?);
        live.add(&found);
        Ok(hashes.iter().map(|hash| Arc::clone(&found[hash])).collect())
    }

    async fn load(&self, texts: Vec<(TextHash, String)>) -> Result<Encodings, ModelError> {
        let Some(store) = self.store.as_ref().filter(|_| !texts.is_empty()) else {
            return Ok(Encodings::new());
        };
        let texts: HashMap<TextHash, String> = texts.into_iter().collect();
        let hashes: Vec<TextHash> = texts.keys().copied().collect();
        let stored = store.load(&self.lanes.encoder.id, &hashes).await;
        let dimensions = self.lanes.encoder.dimensions;
        let decode = move |(hash, bytes): (TextHash, Vec<u8>)| {
            let encoding = Encoding::from_bytes(texts.get(&hash)?, &bytes, dimensions)?;
            Some((hash, Arc::new(encoding)))
        };
        let decode_all = move |_: &_| Ok(stored.into_iter().filter_map(decode).collect());
        self.lanes.run(decode_all).await
    }

    async fn encode(&self, texts: Vec<(TextHash, String)>) -> Result<Encodings, ModelError> {
        if texts.is_empty() {
            return Ok(Encodings::new());
        }
        let jobs: Vec<Vec<_>> = texts.chunks(JOB_TEXTS).map(<[_]>::to_vec).collect();
        let run = |job: Vec<(TextHash, String)>| {
            self.lanes.run(move |lane| {
                let encode = |(hash, text): (_, String)| Ok((hash, Arc::new(lane.encode(&text)?)));
                job.into_iter().map(encode).collect::<Result<Vec<_>, _>>()
            })
        };
        let jobs = stream::iter(jobs).map(run);
        let encoded = jobs.buffer_unordered(self.lanes.count).try_concat().await?;
        tracing::debug!("encoded {} new texts", encoded.len());
        if let Some(store) = &self.store {
            let bytes: Vec<Vec<u8>> = encoded.iter().map(|(_, it)| it.to_bytes()).collect();
            let rows = encoded.iter().zip(&bytes);
            let rows: Vec<_> = rows.map(|((hash, _), bytes)| (*hash, &**bytes)).collect();
            store.save(&self.lanes.encoder.id, &rows).await;
        }
        Ok(encoded.into_iter().collect())
    }
}

impl Live {
    fn among(&self, hashes: &[TextHash]) -> Encodings {
        let held = |hash: &TextHash| Some((*hash, self.encodings.get(hash)?.upgrade()?));
        hashes.iter().filter_map(held).collect()
    }

    fn add(&mut self, encodings: &Encodings) {
        let weak = encodings
            .iter()
            .map(|(hash, it)| (*hash, Arc::downgrade(it)));
        self.encodings.extend(weak);
        if self.encodings.len() > 2 * self.after_last_sweep {
            self.encodings.retain(|_, it| it.strong_count() > 0);
            self.after_last_sweep = self.encodings.len();
        }
    }
}
