//! What the tests share: the router as a process, and the servers that stand around it.

mod app;
mod mock;
mod model;
mod reply;
mod run;

use std::time::Duration;

pub use app::{TestApp, command};
pub use mock::{Mock, Seen, json_reply};
pub use model::Model;
pub use reply::{Events, Reply};
pub use run::Ran;

/// Far longer than anything takes, even on a busy machine; it only ends a test that would hang.
pub const PATIENCE: Duration = Duration::from_secs(90);

/// Waits for an event that should come.
pub async fn soon<T>(event: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, event)
        .await
        .expect("the awaited event never came")
}

/// Asks until the answer is yes, for state that announces no change.
pub async fn eventually(mut holds: impl AsyncFnMut() -> bool) {
    soon(async {
        while !holds().await {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    })
    .await;
}

/// A router with a [`Model`], and the named agents of [`Mock::agents`] registered.
pub async fn routing(config: &str, names: &[&str]) -> (TestApp, Model, Mock) {
    let (model, agents) = (Model::start().await, Mock::agents().await);
    let app = TestApp::start(&format!("{}{config}", model.config())).await;
    app.register(agents.named(names)).await;
    (app, model, agents)
}

/// One member of each item of a list.
pub fn each(list: &serde_json::Value, member: &str) -> serde_json::Value {
    list.as_array()
        .unwrap()
        .iter()
        .map(|item| item[member].clone())
        .collect()
}
