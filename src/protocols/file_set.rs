//! Collects the files of an answer. A streaming agent often sends a file twice, in a partial event
//! and again in the complete one, so each file is kept once.

use std::sync::Arc;

use indexmap::IndexMap;
use serde::Deserialize;
use sha2::{Digest, Sha256};

use crate::dispatch::{FileSource, ReplyFile};

#[derive(Default)]
pub(super) struct FileSet {
    by_digest: IndexMap<[u8; 32], ReplyFile>,
    bytes: usize,
}

impl FileSet {
    pub(super) fn insert(&mut self, file: ReplyFile) {
        let source = file.source.as_str();
        let name = file.name.as_deref().unwrap_or_default();
        let digest = Sha256::new_with_prefix(name).chain_update("\0");
        self.insert_with(digest.chain_update(source).finalize().into(), file);
    }

    fn insert_with(&mut self, digest: [u8; 32], file: ReplyFile) {
        self.by_digest.entry(digest).or_insert_with(|| {
            self.bytes += file.bytes();
            file
        });
    }

    pub(super) fn extend(&mut self, other: Self) {
        for (digest, file) in other.by_digest {
            self.insert_with(digest, file);
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.by_digest.is_empty()
    }

    pub(super) fn digests(&self) -> impl Iterator<Item = &[u8; 32]> {
        self.by_digest.keys()
    }

    pub(super) fn size(&self) -> usize {
        self.bytes
    }

    pub(super) fn into_files(self) -> Vec<ReplyFile> {
        self.by_digest.into_values().collect()
    }
}

/// A file as A2A and ADK send it.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct SentFile {
    #[serde(alias = "fileWithUri", alias = "fileUri")]
    pub uri: Option<String>,
    #[serde(alias = "fileWithBytes", alias = "data")]
    pub bytes: Option<String>,
    #[serde(alias = "displayName")]
    pub name: Option<String>,
    pub mime_type: Option<String>,
}

impl SentFile {
    /// Returns `None` if it has neither a link nor any content.
    pub(super) fn into_file(self) -> Option<ReplyFile> {
        let link = self.uri.filter(|uri| !uri.is_empty()).map(FileSource::Url);
        let source = link.or_else(|| self.bytes.as_deref().map(inline_source))?;
        Some(ReplyFile::new(source, self.name, self.mime_type))
    }
}

/// Converts a file's content to standard base64. ADK for Python uses the URL-safe alphabet, and
/// Protocol Buffers' JSON allows either alphabet, with or without padding.
pub(super) fn inline_source(base64: &str) -> FileSource {
    let mut standard = base64.replace('-', "+").replace('_', "/");
    standard.retain(|character| !matches!(character, '\r' | '\n'));
    while !standard.len().is_multiple_of(4) {
        standard.push('=');
    }
    FileSource::Data(Arc::from(standard))
}
