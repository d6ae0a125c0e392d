//! Lets agents with the same credentials share one token, and keeps it when an agent is edited.
//! Some authorisation servers charge for each token, and some revoke the last when they issue one.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use sha2::{Digest, Sha256};
use tokio::time::Instant;

use super::{ClientCredentials, TokenSource};
use crate::mutex::lock;
use crate::outbound::{AddressGuard, HttpClient};

/// An agent's card is fetched before the agent exists, and its first call should find that token.
const KEEP_UNUSED: Duration = Duration::from_secs(60);
/// With this many sources, the unused ones are dropped whatever their age.
const MAX_WITH_UNUSED: usize = 1024;

struct Entry {
    source: Arc<TokenSource>,
    created: Instant,
}

pub(crate) struct TokenSources {
    http: HttpClient,
    guard: AddressGuard,
    /// By a hash of all the credentials, so that a token is shared only by those who know its secret.
    entries: Mutex<HashMap<[u8; 32], Entry>>,
}

impl TokenSources {
    pub(crate) fn new(http: HttpClient, guard: AddressGuard) -> Self {
        Self {
            http,
            guard,
            entries: Mutex::default(),
        }
    }

    pub(crate) fn get(&self, credentials: &ClientCredentials) -> Arc<TokenSource> {
        let key: [u8; 32] = Sha256::digest(credentials.exposed().to_string()).into();
        let mut entries = lock(&self.entries);
        if let Some(entry) = entries.get(&key) {
            return Arc::clone(&entry.source);
        }
        let has_room = entries.len() < MAX_WITH_UNUSED;
        entries.retain(|_, entry| {
            Arc::strong_count(&entry.source) > 1
                || (has_room && entry.created.elapsed() < KEEP_UNUSED)
        });
        let source = TokenSource::new(credentials, self.http.clone(), self.guard.clone());
        let entry = Entry {
            source: Arc::clone(&source),
            created: Instant::now(),
        };
        entries.insert(key, entry);
        source
    }
}
