//! Caches the metadata that is needed to call an agent. It comes from discovery at registration or,
//! failing that, from the agent's first call.

use std::sync::Arc;

use arc_swap::ArcSwapOption;
use serde::de::DeserializeOwned;

use crate::agent::AgentSpec;
use crate::dispatch::{CallError, CallErrorCode};
use crate::outbound::Retry;

pub(super) struct DiscoveryCache<T>(ArcSwapOption<T>);

impl<T: DeserializeOwned> DiscoveryCache<T> {
    pub(super) fn from_spec(spec: &AgentSpec) -> Self {
        let stored = spec.discovered.as_ref();
        let metadata = stored.and_then(|metadata| T::deserialize(metadata).ok());
        Self(ArcSwapOption::from_pointee(metadata))
    }

    /// If this returns `None`, each concurrent call runs its own discovery, so that none waits for
    /// another's timeout or fails because of another's credentials.
    pub(super) fn get(&self) -> Option<Arc<T>> {
        self.0.load_full()
    }

    /// Replaces the cached metadata with what a call has found out.
    pub(super) fn insert(&self, metadata: T) -> Arc<T> {
        let metadata = Arc::new(metadata);
        self.0.store(Some(Arc::clone(&metadata)));
        metadata
    }

    /// Clears the cache after an error which suggests that the agent was upgraded or moved. The
    /// error is made retryable, and the next attempt runs discovery again.
    pub(super) fn invalidate(&self, mut error: CallError) -> CallError {
        if error.code == CallErrorCode::Overloaded {
            return error;
        }
        self.0.store(None);
        if error.retry == Retry::Never {
            error.retry = Retry::Soon;
        }
        error
    }
}
