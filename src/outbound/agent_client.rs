//! The HTTP client, limits and tokens that the calls to all agents share.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use sha2::{Digest, Sha256};
use tokio::time::Instant;
use url::Url;

use super::{AddressGuard, ClientCredentials, HttpClient, Proxies, Tls, TokenSource};
use crate::mutex::lock;

/// An agent's card is fetched before the agent exists, and its first call should find that token.
const KEEP_UNUSED: Duration = Duration::from_secs(60);
/// With this many token sources, the unused ones are dropped whatever their age.
const MAX_WITH_UNUSED: usize = 1024;

/// Each with the time of its creation, by a hash of all the credentials, so that a token is shared
/// only by those who know its secret.
type TokenSources = HashMap<[u8; 32], (Arc<TokenSource>, Instant)>;

pub(crate) struct AgentClient {
    pub http: HttpClient,
    pub guard: AddressGuard,
    pub max_reply_bytes: usize,
    token_sources: Mutex<TokenSources>,
}

impl AgentClient {
    pub(crate) fn new(
        guard: AddressGuard,
        proxy: Option<&Url>,
        tls: &Tls,
        max_reply_bytes: usize,
    ) -> Self {
        let proxies = proxy.map_or(Proxies::None, Proxies::fixed);
        Self {
            http: HttpClient::guarded(guard.clone(), proxies, tls),
            guard,
            max_reply_bytes,
            token_sources: Mutex::default(),
        }
    }

    /// Agents with the same credentials share one token, and keep it when they are edited. Some
    /// authorisation servers charge for each token, and some revoke the last when they issue one.
    pub(crate) fn token_source(&self, credentials: &ClientCredentials) -> Arc<TokenSource> {
        let key: [u8; 32] = Sha256::digest(credentials.exposed().to_string()).into();
        let mut sources = lock(&self.token_sources);
        if let Some((source, _)) = sources.get(&key) {
            return Arc::clone(source);
        }
        let has_room = sources.len() < MAX_WITH_UNUSED;
        sources.retain(|_, (source, created)| {
            Arc::strong_count(source) > 1 || (has_room && created.elapsed() < KEEP_UNUSED)
        });
        let source = TokenSource::new(credentials, self.http.clone());
        sources.insert(key, (Arc::clone(&source), Instant::now()));
        source
    }
}
