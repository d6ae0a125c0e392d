//! A rolling upgrade, as the older replica sees it: a newer release writes to the same store.

use reqwest::Method;
use serde_json::{Value, json};
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{ConnectOptions, SqliteConnection};

use crate::support::{Mock, TestApp, each, eventually, routing};

async fn database(app: &TestApp) -> SqliteConnection {
    let file = SqliteConnectOptions::new().filename(app.dir().join("decision-router.db"));
    file.connect().await.unwrap()
}

async fn stored(app: &TestApp, name: &str) -> Value {
    let record: String = sqlx::query_scalar("SELECT record FROM router_agents WHERE name_key = $1")
        .bind(name)
        .fetch_one(&mut database(app).await)
        .await
        .unwrap();
    serde_json::from_str(&record).unwrap()
}

/// Sets a field of a stored agent in the way that another replica's write does.
async fn write_as_newer_release(app: &TestApp, name: &str, field: &str, value: Value) {
    let mut record = stored(app, name).await;
    record[field] = value;
    const WRITE: &str = "BEGIN IMMEDIATE;
        UPDATE router_registry SET version = version + 1;
        UPDATE router_agents SET record = $1, revision = (SELECT version FROM router_registry)
        WHERE name_key = $2;
        COMMIT";
    let write = sqlx::query(WRITE).bind(record.to_string()).bind(name);
    write.execute(&mut database(app).await).await.unwrap();
}

fn new_field() -> Value {
    json!({"client_secret": "s3cret-value", "scope": null})
}

#[tokio::test]
async fn an_unknown_field_stops_neither_syncing_nor_start_up_and_is_never_shown() {
    let (app, _model, _agents) = routing("", &["a", "b"]).await;
    write_as_newer_release(&app, "a", "future", new_field()).await;
    write_as_newer_release(&app, "b", "description", json!("Changed")).await;
    eventually(async || app.get("/agents/b").await.json["description"] == "Changed").await;

    let app = app.restart().await;
    assert_eq!(
        app.route(json!({"input": "a=0.9"})).await["output"],
        "a answers"
    );
    assert!(!app.get("/agents").await.text.contains("s3cret"));
    let log = app.log_with("fields that this release does not know").await;
    assert!(log.contains("future") && !log.contains("s3cret"), "{log}");
}

#[tokio::test]
async fn every_edit_keeps_an_unknown_field_and_deleting_the_agent_removes_it() {
    let (app, _model, agents) = routing("", &["a"]).await;
    write_as_newer_release(&app, "a", "future", new_field()).await;
    let fresh = agents.named(&["a"])[0].take();
    for (method, path, body) in [
        (
            Method::PATCH,
            "/agents/a",
            json!({"description": "Patched"}),
        ),
        (
            Method::POST,
            "/agents/a/examples",
            json!({"examples": ["Hello"]}),
        ),
        (Method::PUT, "/agents/a", fresh.clone()),
    ] {
        app.send(method, path, body).await.expect(200);
        assert_eq!(stored(&app, "a").await["future"], new_field(), "{path}");
    }
    app.delete("/agents/a").await.expect(204);
    app.register(fresh).await;
    assert_eq!(stored(&app, "a").await.get("future"), None);
}

#[tokio::test]
async fn an_unknown_field_does_not_follow_its_agent_to_another_host_or_protocol() {
    let (app, _model, _agents) = routing("", &["a"]).await;
    write_as_newer_release(&app, "a", "future", new_field()).await;
    let before = stored(&app, "a").await;
    let elsewhere = Mock::agents().await;
    for patch in [
        json!({"url": elsewhere.url}),
        json!({"protocol": "openai", "model": "m"}),
    ] {
        let reply = app.send(Method::PATCH, "/agents/a", patch).await;
        let detail = reply.problem(409, "conflict");
        assert!(
            detail.contains("newer release") && detail.contains("future"),
            "{detail}"
        );
    }
    assert_eq!(stored(&app, "a").await, before);
}

#[tokio::test]
async fn an_unknown_value_fails_only_its_own_agent_and_is_not_overwritten() {
    let (app, _model, agents) = routing("", &["a", "b", "c"]).await;
    write_as_newer_release(&app, "a", "protocol", json!("future")).await;
    write_as_newer_release(&app, "b", "body", json!({"q": "{{future}}"})).await;
    let app = app.restart().await;

    for name in ["a", "b"] {
        let reply = app
            .post("/route", json!({"input": format!("{name}=0.9")}))
            .await;
        assert!(
            reply
                .problem(502, "agents_failed")
                .contains("newer release")
        );
        let before = stored(&app, name).await;
        let path = format!("/agents/{name}");
        let edit = app
            .send(Method::PATCH, &path, json!({"enabled": false}))
            .await;
        assert!(edit.problem(409, "conflict").contains("future"));
        assert_eq!(stored(&app, name).await, before);
    }
    assert!(agents.seen().is_empty());
    assert_eq!(
        app.route(json!({"input": "c=0.9"})).await["output"],
        "c answers"
    );
    app.delete("/agents/a").await.expect(204);
    let list = app.get("/agents").await.expect(200);
    assert_eq!(each(&list["agents"], "name"), json!(["b", "c"]));
}
