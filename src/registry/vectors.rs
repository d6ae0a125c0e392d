//! Lets the local encoder keep its vectors in the store.

use std::sync::Arc;

use crate::local_model::{TextHash, VectorStore};
use crate::store::{Store, StoreError};

pub(crate) struct StoredVectors(pub Arc<Store>);

/// Logs an error and returns the default value. The vectors are only a cache, so a failure is not
/// fatal.
fn log_and_default<T: Default>(result: Result<T, StoreError>) -> T {
    result.unwrap_or_else(|error| {
        tracing::warn!(%error, "the stored vectors are unavailable; texts may be encoded again");
        T::default()
    })
}

#[async_trait::async_trait]
impl VectorStore for StoredVectors {
    async fn load(&self, encoder: &str, texts: &[TextHash]) -> Vec<(TextHash, Vec<u8>)> {
        let rows = log_and_default(self.0.vectors(encoder, texts).await).into_iter();
        rows.filter_map(|(hash, vector)| Some((hash.try_into().ok()?, vector)))
            .collect()
    }

    async fn save(&self, encoder: &str, vectors: &[(TextHash, &[u8])]) {
        log_and_default(self.0.save_vectors(encoder, vectors).await);
    }

    async fn retain(&self, encoder: &str, texts: &[TextHash]) {
        log_and_default(self.0.retain_vectors(encoder, texts).await);
    }
}
