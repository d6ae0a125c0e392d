//! Shared test support: the router as a child process, and mock models and agents for it to call.

mod app;
mod mock;
mod model;
mod reply;
pub mod rpc;
mod run;

use std::time::Duration;

pub use app::{TestApp, command};
pub use mock::{Mock, Seen, json_reply};
pub use model::Model;
pub use reply::{Events, Reply};
pub use run::Ran;

/// The timeout for every wait. It is far longer than anything takes, even on a busy machine,
/// because its only purpose is to end a test that would otherwise hang.
pub const PATIENCE: Duration = Duration::from_secs(90);

/// Waits for an expected event, and panics if it does not happen within [`PATIENCE`].
pub async fn soon<T>(event: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, event)
        .await
        .expect("the awaited event never came")
}

/// Polls until the condition is true. Use it for state that has no change notification.
pub async fn eventually(mut condition: impl AsyncFnMut() -> bool) {
    soon(async {
        while !condition().await {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    })
    .await;
}

/// Starts a router with a [`Model`], and registers the named agents from [`Mock::agents`].
pub async fn routing(config: &str, names: &[&str]) -> (TestApp, Model, Mock) {
    let model = Model::start().await;
    let agents = Mock::agents().await;
    let app = TestApp::start(&format!("{}{config}", model.config())).await;
    app.register(agents.named(names)).await;
    (app, model, agents)
}

/// Returns the given field of each item in a list.
pub fn each(list: &serde_json::Value, field: &str) -> serde_json::Value {
    list.as_array()
        .unwrap()
        .iter()
        .map(|item| item[field].clone())
        .collect()
}
