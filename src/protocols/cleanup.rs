//! Sends a final request to an agent, such as a cancellation, even if the call's future is dropped.

use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::Handle;

use super::endpoint::AgentEndpoint;
use crate::outbound::Request;

/// Nothing waits for a cleanup request, so this timeout only stops them from accumulating when an
/// agent hangs.
const CLEANUP_TIMEOUT: Duration = Duration::from_secs(5);

/// Sends its request in the background when it is dropped, unless it has been disarmed.
#[derive(Default)]
pub(super) struct CleanupGuard(Option<(Arc<AgentEndpoint>, Request)>);

impl CleanupGuard {
    pub(super) fn new(endpoint: &Arc<AgentEndpoint>, request: Request) -> Self {
        Self(Some((Arc::clone(endpoint), request)))
    }

    pub(super) fn disarm(&mut self) {
        self.0 = None;
    }
}

impl Drop for CleanupGuard {
    fn drop(&mut self) {
        if let Some((endpoint, request)) = self.0.take() {
            spawn_cleanup(async move { drop(endpoint.send(request).await) });
        }
    }
}

/// Runs cleanup work in the background, unless the runtime itself is shutting down.
pub(super) fn spawn_cleanup(work: impl Future<Output = ()> + Send + 'static) {
    if let Ok(runtime) = Handle::try_current() {
        runtime.spawn(async { tokio::time::timeout(CLEANUP_TIMEOUT, work).await });
    }
}
