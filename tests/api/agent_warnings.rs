//! Tests of the warning for an agent whose `timeout_ms` no request can reach.

use reqwest::Method;
use serde_json::{Value, json};

use crate::support::{Mock, Model, Ran, TestApp, command, each, routing};

const TIMEOUTS: &str = "[routing]\ntimeout_ms = 1000\n[routers.slow]\ntimeout_ms = 5000\n";
const WARNING: &str = "timeout_ms is 5001, but a request ends after 5000 ms";

fn warns(agent: &Value) -> bool {
    let warning = agent["warnings"][0].as_str();
    warning.is_some_and(|warning| warning.starts_with(WARNING))
}

#[tokio::test]
async fn a_write_that_sets_a_timeout_above_every_routers_succeeds_with_a_warning() {
    let (app, _model, agents) = routing(TIMEOUTS, &[]).await;
    let agent = |name, timeout| json!({"name": name, "url": agents.url, "timeout_ms": timeout});
    let created = app.register(agent("a", 5001)).await;
    assert!(warns(&created), "{created}");
    app.log_with(&format!("the agent a: {WARNING}")).await;
    let replaced = app.send(Method::PUT, "/agents/a", created).await;
    assert!(warns(&replaced.expect(200)));

    let with_default = json!({"name": "c", "url": agents.url});
    let list = json!([agent("b", 5000), with_default, agent("d", 5001)]);
    let list = app.register(list).await;
    assert_eq!(each(&list, "warnings")[0], Value::Null);
    assert_eq!(each(&list, "warnings")[1], Value::Null);
    assert!(warns(&list[2]));

    let patch = async |change| app.send(Method::PATCH, "/agents/c", change).await;
    let unrelated = patch(json!({"enabled": false})).await.expect(200);
    assert_eq!(unrelated.get("warnings"), None);
    assert!(warns(&patch(json!({"timeout_ms": 5001})).await.expect(200)));

    let mut import = command();
    import.args(["agents", "import", "-", "--server", &app.url]);
    let file = json!([agent("e", 5001)]).to_string();
    let imported = Ran::of(&mut import, file.as_bytes()).await.exits(0);
    imported.says(&format!("warning: the agent e: {WARNING}"));
}

#[tokio::test]
async fn such_an_agent_in_the_config_file_is_reported_at_start_up_and_by_check() {
    let (model, agents) = (Model::start().await, Mock::agents().await);
    let agent = |name| format!("[[agents]]\nname = '{name}'\nurl = '{}'\n", agents.url);
    let (model_config, a, b) = (model.config(), agent("a"), agent("b"));
    let app = TestApp::start(&format!(
        "{model_config}{TIMEOUTS}{a}{b}timeout_ms = 5001\n"
    ))
    .await;
    let log = app.log_with(&format!("the agent b: {WARNING}")).await;
    assert!(!log.contains("the agent a:"), "{log}");

    let mut check = command();
    check.args(["check", "--config", "router.toml"]);
    let checked = Ran::of(check.current_dir(app.dir()), b"").await.exits(0);
    checked.says(&format!("warning: the agent b: {WARNING}"));
}
