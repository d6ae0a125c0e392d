//! Tests of the variables that configure the container. `tests/container/run` tests the image.

use crate::support::{Mock, Model, Ran, TestApp, command};

#[tokio::test]
async fn router_listen_overrides_the_config_file_for_the_server_and_its_health_check() {
    let model = Model::start().await;
    let other = Mock::start(async |_| "ok").await;
    let taken = other.url.trim_start_matches("http://");
    let app = TestApp::start(&format!("server.listen = '{taken}'\n{}", model.config())).await;

    let mut health = command();
    health.arg("health");
    health.env("ROUTER_CONFIG", app.dir().join("router.toml"));
    Ran::of(&mut health, b"").await;
    assert_eq!(other.seen().len(), 1);
    health.env("ROUTER_LISTEN", app.address.to_string());
    Ran::of(&mut health, b"").await.exits(0);
    assert_eq!(other.seen().len(), 1);
}
