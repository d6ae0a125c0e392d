//! A file's contents together with their SHA-256 digest.

use std::path::Path;

use sha2::{Digest, Sha256};

#[derive(Debug)]
pub(super) struct HashedFile {
    pub bytes: Vec<u8>,
    pub sha256: String,
}

impl HashedFile {
    pub(super) fn new(bytes: Vec<u8>) -> Self {
        let sha256 = hex::encode(Sha256::digest(&bytes));
        Self { bytes, sha256 }
    }

    pub(super) async fn read(path: &Path) -> std::io::Result<Self> {
        let path = path.to_owned();
        tokio::task::spawn_blocking(|| std::fs::read(path).map(Self::new)).await?
    }
}
