//! The decision log, in memory and in the store.

use reqwest::Method;
use serde_json::{Value, json};
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{ConnectOptions, SqliteConnection};

use super::{RECORDING, metric, replica};
use crate::support::{Mock, Model, Reply, TestApp, each, eventually, routing};

const PERSIST: &str = "[decisions]\npersist = true\n";

async fn inputs(app: &TestApp, query: &str) -> Value {
    let page = app.get(&format!("/decisions?{query}")).await.expect(200);
    each(&page["decisions"], "input")
}

async fn database(app: &TestApp) -> SqliteConnection {
    let file = SqliteConnectOptions::new().filename(app.dir().join("decision-router.db"));
    file.connect().await.unwrap()
}

async fn stored(app: &TestApp) -> i64 {
    let count = sqlx::query_scalar("SELECT COUNT(*) FROM router_decisions");
    count.fetch_one(&mut database(app).await).await.unwrap()
}

#[tokio::test]
async fn filters_and_pages_are_the_same_in_memory_and_in_the_store() {
    const KEYS: &str = "[routers.shop]\n[[keys]]\nname = 'ops'\nkey = 'k1'\nrole = 'admin'\n\
        [[keys]]\nname = 'web'\nkey = 'k2'\n";
    let (model, agents) = (Model::start().await, Mock::agents().await);
    for persist in ["", PERSIST] {
        let mut app =
            TestApp::start(&format!("{}{RECORDING}{KEYS}{persist}", model.config())).await;
        app.key = Some("k1".into());
        app.register(agents.named(&["a_b", "axb", "desk"])).await;
        app.route(json!({"input": "a_b=0.9", "conversation_id": "c1"}))
            .await;
        app.route(json!({"input": "axb=0.6", "router": "shop"}))
            .await;
        let request = app.client.post(format!("{}/route", app.url));
        let request = request.bearer_auth("k2").header("x-request-id", "job-7");
        let body = json!({"input": "none=0.8", "min_probability": 0.5, "fallback_agent": "desk"});
        let id = Reply::to(request.body(body.to_string())).await.expect(200)["id"].take();
        app.post("/route", json!({"input": "down"}))
            .await
            .expect(502);

        for (query, expected) in [
            ("key=web", json!(["none=0.8"])),
            ("request_id=job-7", json!(["none=0.8"])),
            ("router=shop", json!(["axb=0.6"])),
            ("conversation_id=c1", json!(["a_b=0.9"])),
            ("agent=A_B", json!(["a_b=0.9"])),
            ("agent=a", json!([])),
            ("agent_contains=A", json!(["axb=0.6", "a_b=0.9"])),
            ("agent_contains=_", json!(["a_b=0.9"])),
            ("agent_contains=%25", json!([])),
            ("fallback=true", json!(["none=0.8"])),
            ("no_match=false&below=0.9", json!(["axb=0.6"])),
            ("until_ms=1", json!([])),
            ("since_ms=9000000000000", json!([])),
            ("since_ms=1&until_ms=9000000000000&limit=1", json!(["down"])),
        ] {
            assert_eq!(inputs(&app, query).await, expected, "{persist}{query}");
        }
        let first = app.get("/decisions?limit=3").await.expect(200);
        let next = format!(
            "/decisions?cursor={}",
            first["next_cursor"].as_str().unwrap()
        );
        let last = app.get(&next).await.expect(200);
        assert_eq!(each(&last["decisions"], "input"), json!(["a_b=0.9"]));
        assert_eq!(last.get("next_cursor"), None);

        let one = app
            .get(&format!("/decisions/{}", id.as_str().unwrap()))
            .await;
        assert_eq!(one.expect(200), first["decisions"][1]);
        app.get("/decisions/unknown")
            .await
            .problem(404, "not_found");
        for query in ["cursor=7", "key=%00"] {
            let reply = app.get(&format!("/decisions?{query}")).await;
            reply.problem(422, "invalid_request");
        }
    }
}

#[tokio::test]
async fn replicas_share_one_list_that_survives_a_restart() {
    let (app, model, _agents) = routing(&format!("{RECORDING}{PERSIST}"), &["a", "b"]).await;
    let other = replica(&app, &format!("{}{RECORDING}{PERSIST}", model.config())).await;
    app.route(json!({"input": "a=0.9"})).await;
    let id = other.route(json!({"input": "b=0.9"})).await["id"].take();
    let both = json!(["b=0.9", "a=0.9"]);
    eventually(async || inputs(&app, "").await == both).await;
    let feedback = json!({"decision_id": id, "expected": ["a"]});
    app.post("/feedback", feedback).await.expect(201);
    assert_eq!(inputs(&app.restart().await, "").await, both);
}

#[cfg(unix)]
#[tokio::test]
async fn a_shutdown_stores_the_queue_and_no_input_reaches_the_disk_by_default() {
    let (mut app, _model, _agents) = routing(PERSIST, &["a", "b"]).await;
    let history = json!([{"role": "user", "content": "t0ps3cret"}]);
    app.route(json!({"input": "t0ps3cret a=0.9", "history": history}))
        .await;
    app.terminate().await;
    app.exited().await;
    assert_eq!(stored(&app).await, 1);
    for file in std::fs::read_dir(app.dir()).unwrap() {
        let bytes = std::fs::read(file.unwrap().path()).unwrap_or_default();
        assert!(!String::from_utf8_lossy(&bytes).contains("t0ps3cret"));
    }
}

#[tokio::test]
async fn stored_decisions_are_pruned_by_count_and_by_age() {
    let (app, model, _agents) =
        routing(&format!("{RECORDING}{PERSIST}max_records = 2\n"), &["a"]).await;
    for input in ["1", "2", "3", "4"] {
        app.route(json!({"input": input})).await;
    }
    eventually(async || inputs(&app, "").await == json!(["4", "3"])).await;
    // They also expire once `persist` is off again.
    let _other = replica(
        &app,
        &format!("{}[decisions]\nttl_secs = 1\n", model.config()),
    )
    .await;
    eventually(async || stored(&app).await == 0).await;
}

#[tokio::test]
async fn a_blocked_store_delays_no_request_and_what_the_queue_cannot_hold_is_counted() {
    const DROPPED: &str = "router_decision_log_dropped_total";
    let (app, _model, _agents) = routing(&format!("{RECORDING}{PERSIST}"), &["a"]).await;
    let mut blocker = database(&app).await;
    let begin = sqlx::raw_sql("BEGIN IMMEDIATE").execute(&mut blocker);
    begin.await.unwrap();
    let roles = ["user", "assistant"].repeat(3).into_iter();
    let turns =
        Vec::from_iter(roles.map(|role| json!({"role": role, "content": "x".repeat(1024)})));
    let request = json!({"input": "x".repeat(2048), "history": turns, "dry_run": true});
    const REQUESTS: i64 = 2000;
    for _ in 0..REQUESTS {
        app.route(request.clone()).await;
    }
    let dropped = metric(&app, DROPPED).await as i64;
    assert!((1..REQUESTS / 10).contains(&dropped), "{dropped}");
    drop(blocker);
    eventually(async || stored(&app).await == REQUESTS - dropped).await;
}

#[tokio::test]
async fn the_log_line_names_the_key_and_the_selected_agents() {
    let (model, agents) = (Model::start().await, Mock::agents().await);
    let keys =
        "[server]\nlog_format = 'json'\n[[keys]]\nname = 'ops'\nkey = 'k1'\nrole = 'admin'\n";
    let mut app = TestApp::start(&format!("{}{keys}", model.config())).await;
    app.key = Some("k1".into());
    app.register(agents.named(&["a", "b", "hangs"])).await;
    app.route(json!({"input": "a=0.9 b=0.9", "activation_threshold": 0.5}))
        .await;
    app.log_with(r#""key":"ops","agents":"a,b""#).await;

    let mut events = app.stream("/route", json!({"input": "hangs=0.9"})).await;
    events.next().await;
    drop(events);
    app.log_with(r#""status":499,"key":"ops","agents":"hangs""#)
        .await;
    Reply::to(app.request(Method::GET, "/decisions")).await;
    app.log_with(r#""route":"/decisions","status":200,"key":"ops""#)
        .await;
}
