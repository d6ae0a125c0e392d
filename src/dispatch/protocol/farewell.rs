//! A last request to an agent, which goes out even though the call's future is dropped.

use std::sync::Arc;
use std::time::Duration;

use reqwest::Request;
use tokio::runtime::Handle;

use super::endpoint::Endpoint;

/// Nobody waits for a farewell, so this only keeps them from piling up behind a stuck agent.
const FAREWELL_TIMEOUT: Duration = Duration::from_secs(5);

/// Sends its request when it is dropped.
pub(super) struct Farewell(Option<(Arc<Endpoint>, Request)>);

impl Farewell {
    pub(super) fn new(endpoint: &Arc<Endpoint>, request: Request) -> Self {
        Self(Some((Arc::clone(endpoint), request)))
    }

    pub(super) fn call_off(mut self) {
        self.0 = None;
    }
}

impl Drop for Farewell {
    fn drop(&mut self) {
        if let Some((endpoint, request)) = self.0.take() {
            in_background(async move { drop(endpoint.send(request).await) });
        }
    }
}

/// Runs some tidying up, unless the runtime itself is going away.
pub(super) fn in_background(work: impl Future<Output = ()> + Send + 'static) {
    if let Ok(runtime) = Handle::try_current() {
        runtime.spawn(async { tokio::time::timeout(FAREWELL_TIMEOUT, work).await });
    }
}
