//! The embeddings of agents' texts that are in memory. All the users of a text share one embedding,
//! which `overlaps` relies on to recognise a shared example.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};

use super::TextHash;
use super::embedding::Embedding;
use crate::mutex::lock;

pub(super) struct EmbeddingCache {
    table: Mutex<HashMap<TextHash, Weak<Embedding>>>,
    /// One of these is held while a text is encoded, so that concurrent callers do not each encode
    /// it. The first byte of the text's hash selects the lock, so other texts rarely have to wait.
    encoding: [Mutex<()>; 256],
}

impl EmbeddingCache {
    pub(super) fn new() -> Self {
        Self {
            table: Mutex::default(),
            encoding: std::array::from_fn(|_| Mutex::default()),
        }
    }

    pub(super) fn get(&self, hash: &TextHash) -> Option<Arc<Embedding>> {
        lock(&self.table).get(hash)?.upgrade()
    }

    /// Returns the text's embedding, and calls `create` only if there is none. It blocks while
    /// another thread creates the same embedding.
    pub(super) fn get_or_create<E>(
        &self,
        hash: TextHash,
        create: impl FnOnce() -> Result<Embedding, E>,
    ) -> Result<Arc<Embedding>, E> {
        let _encoding = lock(&self.encoding[usize::from(hash[0])]);
        if let Some(embedding) = self.get(&hash) {
            return Ok(embedding);
        }
        let embedding = Arc::new(create()?);
        lock(&self.table).insert(hash, Arc::downgrade(&embedding));
        Ok(embedding)
    }

    /// Forgets the texts whose embeddings are no longer in use, and returns their hashes.
    pub(super) fn take_unused(&self) -> Vec<Vec<u8>> {
        let mut table = lock(&self.table);
        let unused = table.extract_if(|_, embedding| embedding.strong_count() == 0);
        unused.map(|(hash, _)| hash.into()).collect()
    }

    pub(super) fn hashes(&self) -> Vec<TextHash> {
        lock(&self.table).keys().copied().collect()
    }
}
