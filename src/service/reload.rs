//! Replaces a service with one that has the config file's present settings.
//!
//! A service never changes, so a request finishes under the settings that it began with. The next
//! service takes over every part whose settings are the same. Until the last request of the old one
//! has ended, both use the store as two replicas would.

use std::sync::Arc;

use tokio::sync::oneshot;

use super::{Operator, Service, ServiceError};
use crate::config::{ConfigChanges, RereadError};

/// An admin's request to reload, which is the channel on which the result is sent.
pub(crate) type ReloadRequest = oneshot::Sender<Result<ConfigChanges, ServiceError>>;

impl Service {
    /// Has the server reload its config file. On success, the next request has the new settings.
    pub(crate) async fn request_reload(&self, _: &Operator) -> Result<ConfigChanges, ServiceError> {
        let (request, result) = oneshot::channel();
        self.shared.reload_requests.send(request).await.ok();
        result.await.unwrap_or(Err(ServiceError::ShuttingDown))
    }

    /// Starts the next service and passes it to `switch`, which must send it all new requests. If
    /// this fails, nothing has changed.
    pub(crate) async fn reload(
        &self,
        switch: impl FnOnce(Arc<Self>),
    ) -> Result<ConfigChanges, ServiceError> {
        let (config, changes) = self.config.reread().map_err(|error| match error {
            RereadError::NoFile => ServiceError::Conflict(error.to_string()),
            RereadError::Invalid(_) => ServiceError::UnusableConfig(error.to_string()),
        })?;
        let next = Self::build(config, Arc::clone(&self.shared), Some(self)).await;
        let next = next.map_err(|error| ServiceError::UnusableConfig(error.to_string()))?;
        // A write that commits after this catch-up reaches `next` through `update_successors`.
        self.successor.get_or_init(|| Arc::clone(&next));
        next.catch_up().await;
        self.router.registry.hand_over_to(&next.router.registry);
        switch(next);
        self.stop_tasks().await;
        Ok(changes)
    }

    /// Makes a write visible to the requests that follow, if reloads have replaced this service. The
    /// newest service may not be serving yet, so each one is updated.
    pub(super) async fn update_successors(&self) {
        let mut service = self;
        while let Some(next) = service.successor.get() {
            next.catch_up().await;
            service = next;
        }
    }

    /// Reads the latest agents and labels from the store. If this fails, the next poll reads them.
    async fn catch_up(&self) {
        if self.shared.store.is_up() {
            self.router.registry.read_store().await.ok();
            self.learning.catch_up().await.ok();
        }
    }
}
