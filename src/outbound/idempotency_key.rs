//! A caller's idempotency key, and the keys that agents get in its place.

use hyper::header::{HeaderName, HeaderValue};
use sha2::{Digest, Sha256};

pub(crate) const IDEMPOTENCY_KEY: HeaderName = HeaderName::from_static("idempotency-key");

/// A digest of the key and its owner, so that two callers never share one.
#[derive(Clone, Copy)]
pub(crate) struct IdempotencyKey(pub [u8; 32]);

impl IdempotencyKey {
    pub(crate) fn new(owner: &str, key: &str) -> Self {
        Self(digest_of([owner.as_bytes(), key.as_bytes()]))
    }

    /// The key is a UUID, because some APIs accept nothing longer.
    pub(crate) fn for_agent(&self, name: &str) -> Option<HeaderValue> {
        let digest = digest_of([&self.0, name.as_bytes()]);
        let uuid = uuid::Builder::from_custom_bytes(*digest.first_chunk()?).into_uuid();
        uuid.to_string().parse().ok()
    }
}

/// Returns a digest that also depends on where each part ends.
pub(crate) fn digest_of<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> [u8; 32] {
    let mut digest = Sha256::new();
    for part in parts {
        digest.update((part.len() as u64).to_be_bytes());
        digest.update(part);
    }
    digest.finalize().into()
}
