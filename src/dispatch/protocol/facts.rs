//! What a caller knows about how to talk to its agent: from registration, else from its first call.

use std::sync::Arc;

use arc_swap::ArcSwapOption;
use serde::de::DeserializeOwned;

use crate::agent::AgentSpec;
use crate::dispatch::CallError;
use crate::outbound::Retry;

pub(super) struct Facts<T>(ArcSwapOption<T>);

impl<T: DeserializeOwned> Facts<T> {
    pub(super) fn of(spec: &AgentSpec) -> Self {
        let stored = spec.discovered.as_ref();
        let facts = stored.and_then(|facts| T::deserialize(facts).ok());
        Self(ArcSwapOption::from_pointee(facts))
    }

    /// Calls that start together each ask for themselves, so none waits on another's timeout or
    /// fails by another's credentials.
    pub(super) async fn get_or<F>(&self, ask: impl FnOnce() -> F) -> Result<Arc<T>, CallError>
    where
        F: Future<Output = Result<T, CallError>>,
    {
        if let Some(facts) = self.0.load_full() {
            return Ok(facts);
        }
        let facts = Arc::new(Box::pin(ask()).await?);
        self.0.store(Some(Arc::clone(&facts)));
        Ok(facts)
    }

    /// The error says that the agent may have been upgraded or moved, so the next attempt asks
    /// it again.
    pub(super) fn outdated_by(&self, error: CallError) -> CallError {
        self.0.store(None);
        match error.retry {
            Retry::Never => CallError {
                retry: Retry::Soon,
                ..error
            },
            _ => error,
        }
    }
}
