//! The HTTP client, limits and tokens that the calls to all agents share.

use url::Url;

use super::oauth2::TokenSources;
use super::{AddressGuard, HttpClient, Proxies, Tls};

/// The HTTP client for agents, with the address rules and reply size limit that apply to all
/// agents.
pub(crate) struct AgentClient {
    pub http: HttpClient,
    pub guard: AddressGuard,
    pub max_reply_bytes: usize,
    pub token_sources: TokenSources,
}

impl AgentClient {
    pub(crate) fn new(
        guard: AddressGuard,
        proxy: Option<&Url>,
        tls: &Tls,
        max_reply_bytes: usize,
    ) -> Self {
        let http = HttpClient::guarded(proxy.map_or(Proxies::None, Proxies::fixed), tls);
        Self {
            token_sources: TokenSources::new(http.clone(), guard.clone()),
            http,
            guard,
            max_reply_bytes,
        }
    }
}
