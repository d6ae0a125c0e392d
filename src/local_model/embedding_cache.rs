//! The embeddings of agents' texts that are in memory. All the users of a text share one embedding,
//! which `overlaps` relies on to recognise a shared example.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};

use super::TextHash;
use super::embedding::Embedding;
use crate::mutex::lock;

pub(super) struct EmbeddingCache {
    table: Mutex<Table>,
    /// One of these is held while a text is encoded, so that concurrent callers do not each encode
    /// it. The first byte of the text's hash selects the lock, so other texts rarely have to wait.
    encoding: [Mutex<()>; 256],
}

/// Weak references to the embeddings that are still in use.
#[derive(Default)]
struct Table {
    embeddings: HashMap<TextHash, Weak<Embedding>>,
    len_after_last_prune: usize,
}

impl EmbeddingCache {
    pub(super) fn new() -> Self {
        Self {
            table: Mutex::default(),
            encoding: std::array::from_fn(|_| Mutex::default()),
        }
    }

    pub(super) fn get(&self, hash: &TextHash) -> Option<Arc<Embedding>> {
        lock(&self.table).embeddings.get(hash)?.upgrade()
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
        let mut table = lock(&self.table);
        table.embeddings.insert(hash, Arc::downgrade(&embedding));
        if table.embeddings.len() > 2 * table.len_after_last_prune {
            table.embeddings.retain(|_, it| it.strong_count() > 0);
            table.len_after_last_prune = table.embeddings.len();
        }
        Ok(embedding)
    }

    pub(super) fn hashes(&self) -> Vec<TextHash> {
        lock(&self.table).embeddings.keys().copied().collect()
    }
}
