//! Tests of what stored runs keep, of their limits, and of a store that fails.

use serde_json::json;
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{ConnectOptions, SqliteConnection};

use super::{ANN, BOB, KEYS, ask, begin, keyed, route, slow_agent};
use crate::support::{Mock, Model, Seen, TestApp, eventually, routing};

async fn connect(app: &TestApp) -> SqliteConnection {
    let options = SqliteConnectOptions::new().filename(app.dir().join("decision-router.db"));
    options.connect().await.unwrap()
}

async fn execute(store: &mut SqliteConnection, statement: &'static str) {
    sqlx::raw_sql(statement).execute(store).await.unwrap();
}

async fn number(store: &mut SqliteConnection, select: &'static str) -> i64 {
    sqlx::query_scalar(select).fetch_one(store).await.unwrap()
}

/// Starts a router with two API keys, and the agent `a`, whose answer has as many bytes as its input says.
async fn with_limits(limits: &str) -> (TestApp, Mock) {
    let agent = Mock::start(async |seen: Seen| {
        "x".repeat(seen.json["input"].as_str().unwrap().parse().unwrap())
    })
    .await;
    let config = format!("{}{KEYS}[limits]\n{limits}", Model::config_for(&agent));
    let mut app = TestApp::start(&config).await;
    app.with_key(ANN).register(agent.named(&["a"])).await;
    (app, agent)
}

fn sized(bytes: usize) -> serde_json::Value {
    json!({"input": bytes.to_string(), "agent": "a"})
}

#[tokio::test]
async fn a_run_holds_neither_the_request_nor_its_key_and_expires_after_a_day() {
    let (app, _model, agents) = routing("", &["a"]).await;
    let body = json!({"input": "private input", "agent": "a", "context": {"user": "private user"}});
    route(&app, "private key", &body).await.expect(200);
    for file in ["decision-router.db", "decision-router.db-wal"] {
        let bytes = std::fs::read(app.dir().join(file)).unwrap();
        assert!(!String::from_utf8_lossy(&bytes).contains("private "));
    }
    let store = &mut connect(&app).await;
    execute(
        store,
        "UPDATE router_runs SET expires_at = expires_at - 23 * 3600000",
    )
    .await;
    route(&app, "private key", &body).await.expect(200);
    assert_eq!(agents.seen().len(), 1);
    execute(
        store,
        "UPDATE router_runs SET expires_at = expires_at - 3600000",
    )
    .await;
    route(&app, "private key", &body).await.expect(200);
    assert_eq!(agents.seen().len(), 2);

    execute(store, "UPDATE router_runs SET expires_at = 0").await;
    let _app = app.restart().await;
    eventually(async || number(store, "SELECT COUNT(*) FROM router_runs").await == 0).await;
}

#[tokio::test]
async fn a_run_that_is_erased_while_it_runs_stores_no_reply() {
    let (app, _model, _agents) = routing("", &["a"]).await;
    let (agent, release) = slow_agent(&app).await;
    let of_user = json!({"input": "x", "agent": "slow", "context": {"user": "ann"}});
    let of_conversation = json!({"input": "x", "agent": "slow", "conversation_id": "c"});
    let runs = [
        begin(keyed(&app, "/route", "user", &of_user)),
        begin(keyed(&app, "/route", "conversation", &of_conversation)),
    ];
    agent.arrived(2).await;
    let erased = app.post("/erase", json!({"user": "ann"})).await.expect(200);
    assert_eq!(erased["runs"], 1);
    app.delete("/conversations/c").await;
    release.send_replace(2);
    for run in runs {
        run.await.unwrap().expect(200);
    }
    let kept = "SELECT COUNT(*) FROM router_runs \
        WHERE reply IS NOT NULL OR user_digest <> '' OR conversation_id <> ''";
    assert_eq!(number(&mut connect(&app).await, kept).await, 0);
    for (key, body) in [("user", &of_user), ("conversation", &of_conversation)] {
        let repeat = begin(keyed(&app, "/route", key, body)).await.unwrap();
        repeat.problem(424, "outcome_unknown");
    }
    assert_eq!(agent.seen().len(), 2);
}

#[tokio::test]
async fn a_store_that_fails_refuses_new_keys_and_costs_no_first_caller_its_reply() {
    let (app, _model, agents) = routing("", &["a"]).await;
    let (agent, release) = slow_agent(&app).await;
    let first = begin(keyed(&app, "/route", "running", &ask("slow")));
    agent.arrived(1).await;
    let other_program = &mut connect(&app).await;
    execute(other_program, "BEGIN EXCLUSIVE").await;
    release.send_replace(1);
    assert_eq!(first.await.unwrap().expect(200)["output"], "ticket 0");
    app.log_with("reply could not be stored").await;

    route(&app, "new", &ask("a"))
        .await
        .problem(503, "store_unavailable");
    assert!(agents.seen().is_empty());
    app.route(ask("a")).await;

    execute(other_program, "ROLLBACK").await;
    route(&app, "new", &ask("a")).await.expect(200);
    route(&app, "running", &ask("slow"))
        .await
        .problem(424, "outcome_unknown");
    assert_eq!(agent.seen().len(), 1);
}

#[tokio::test]
async fn a_key_that_called_nobody_is_freed_once_the_store_is_back() {
    let (release, released) = tokio::sync::watch::channel(false);
    let model = Mock::start(move |seen: Seen| {
        let mut released = released.clone();
        async move {
            released.wait_for(|released| *released).await.ok();
            Model::answer(&seen)
        }
    })
    .await;
    let app = TestApp::start(&Model::config_for(&model)).await;
    let agents = Mock::agents().await;
    app.register(agents.named(&["a", "b"])).await;
    let first = begin(keyed(&app, "/route", "k", &json!({"input": "down"})));
    model.arrived(1).await;
    let store = &mut connect(&app).await;
    let refuse =
        "CREATE TRIGGER refuse BEFORE DELETE ON router_runs BEGIN SELECT RAISE(FAIL, 'no'); END";
    execute(store, refuse).await;
    release.send_replace(true);
    first.await.unwrap().problem(502, "decision_failed");
    app.log_with("cannot write to the store").await;

    execute(store, "DROP TRIGGER refuse").await;
    let repeat = route(&app, "k", &json!({"input": "down"})).await;
    repeat.problem(502, "decision_failed");
}

#[tokio::test]
async fn at_either_limit_the_oldest_replies_go_and_no_key_acts_twice() {
    for limit in ["max_run_bytes_per_key", "max_run_bytes"] {
        let (app, agent) = with_limits(&format!("{limit} = 64000")).await;
        for key in 0..30 {
            route(&app, &key.to_string(), &sized(3000))
                .await
                .expect(200);
        }
        let store = &mut connect(&app).await;
        let size = "SELECT SUM(length(reply)) FROM router_runs";
        eventually(async || number(store, size).await < 64000).await;
        let oldest = route(&app, "0", &sized(3000)).await;
        assert!(oldest.problem(424, "outcome_unknown").contains("not kept"));
        route(&app, "29", &sized(3000)).await.expect(200);

        // A reply that is too large to keep displaces nothing.
        let output = route(&app, "large", &sized(70000)).await.expect(200)["output"].take();
        assert_eq!(output.as_str().unwrap().len(), 70000);
        route(&app, "large", &sized(70000))
            .await
            .problem(424, "outcome_unknown");
        route(&app, "29", &sized(3000)).await.expect(200);
        assert_eq!(agent.seen().len(), 31);
    }
}

#[tokio::test]
async fn when_keys_alone_fill_a_limit_new_ones_are_refused() {
    for (limit, other_status) in [("max_run_bytes_per_key", 200), ("max_run_bytes", 503)] {
        let (mut app, agent) = with_limits(&format!("{limit} = 2000")).await;
        let mut calls = 0;
        let refused = loop {
            let reply = route(&app, &calls.to_string(), &sized(1)).await;
            if reply.status != 200 || calls == 20 {
                break reply;
            }
            calls += 1;
        };
        assert!(
            refused
                .problem(503, "overloaded")
                .contains("limits.max_run_bytes")
        );
        route(&app, "0", &sized(1))
            .await
            .problem(424, "outcome_unknown");
        assert_eq!(agent.seen().len(), calls);
        assert_eq!(
            route(app.with_key(BOB), "0", &sized(1)).await.status,
            other_status
        );
    }
}

#[tokio::test]
async fn a_replay_is_charged_to_the_memory_budget() {
    let (app, agent) = with_limits("").await;
    route(&app, "k", &sized(3_000_000)).await.expect(200);
    let file = app.dir().join("router.toml");
    let config = std::fs::read_to_string(&file).unwrap();
    // This joins the run if its reply is still being stored.
    route(&app, "k", &sized(3_000_000)).await.expect(200);
    std::fs::write(file, config + "max_buffered_bytes = 2000000").unwrap();
    let app = app.restart().await;
    route(&app, "k", &sized(3_000_000))
        .await
        .problem(503, "overloaded");
    assert_eq!(agent.seen().len(), 1);
}
