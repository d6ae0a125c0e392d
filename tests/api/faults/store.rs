//! Tests of a SQLite store that is locked, shared or being backed up, and of the limits on
//! conversations.

use std::cell::Cell;

use futures_util::future::join_all;
use reqwest::Method;
use serde_json::{Value, json};
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{ConnectOptions, SqliteConnection};
use tokio::sync::watch;

use super::{begin, metric};
use crate::support::{Mock, Model, TestApp, each, eventually, routing};

const FILE: &str = "decision-router.db";

async fn connect(app: &TestApp) -> SqliteConnection {
    let options = SqliteConnectOptions::new().filename(app.dir().join(FILE));
    options.connect().await.unwrap()
}

async fn execute(connection: &mut SqliteConnection, statement: &'static str) {
    sqlx::raw_sql(statement).execute(connection).await.unwrap();
}

fn turn(id: &str, input: &str) -> Value {
    json!({"input": input, "agent": "a", "conversation_id": id})
}

async fn exists(app: &TestApp, id: &str) -> bool {
    app.get(&format!("/conversations/{id}")).await.status == 200
}

async fn evicted(app: &TestApp, limit: &str) -> f64 {
    let series = format!("router_conversations_evicted_total{{limit=\"{limit}\"}}");
    metric(app, &series).await
}

#[tokio::test]
async fn a_locked_store_delays_neither_replies_nor_reads_and_is_reported_until_it_recovers() {
    let (app, _model, agents) = routing("", &["a"]).await;
    app.route(turn("c", "first")).await;
    let mut other_program = connect(&app).await;
    execute(&mut other_program, "BEGIN EXCLUSIVE").await;

    // The timeout is shorter than a write's wait for the lock.
    let mut request = turn("c", "second");
    request["timeout_ms"] = 3000.into();
    let replies = join_all((0..12).map(|_| app.route(request.clone()))).await;
    let mut still_saving = 0;
    for reply in replies {
        assert_eq!(reply["output"], "a answers");
        let warnings = reply["decision"]["warnings"].as_array().unwrap();
        let [Value::String(warning)] = &warnings[..] else {
            panic!("{warnings:?}");
        };
        assert!(warning.contains("could not be saved"));
        still_saving += usize::from(warning.contains("may still save it"));
    }
    assert!(still_saving > 0, "every reply waited for its save to fail");
    for call in &agents.seen()[1..] {
        assert_eq!(call.json["history"][0]["content"], "first");
    }
    assert!(exists(&app, "c").await);

    eventually(async || metric(&app, "router_unsaved_turns_total").await == 12.0).await;
    assert_eq!(metric(&app, "router_store_up").await, 0.0);
    let write = app.post("/agents", agents.named(&["b"])).await;
    write.problem(503, "store_unavailable");
    let delete = app.delete("/conversations/c").await;
    delete.problem(503, "store_unavailable");

    execute(&mut other_program, "ROLLBACK").await;
    eventually(async || metric(&app, "router_store_up").await == 1.0).await;
    app.route(turn("c", "third")).await;
    assert_eq!(
        each(
            &app.get("/conversations/c").await.json["history"],
            "content"
        ),
        json!(["first", "a answers", "third", "a answers"])
    );
}

#[tokio::test]
async fn the_series_for_alerts_exist_before_their_first_event() {
    let model = Mock::agents().await;
    let config = format!(
        "[[models]]\nkind = 'systemone'\nurl = '{}/fail'\nmodel = 'm'\n[routers.safe]\nfallback_agent = 'a'",
        model.url
    );
    let app = TestApp::start(&config).await;
    app.register(model.named(&["a", "b", "c"])).await;
    let alerts = async || {
        let text = app.get("/metrics").await.text;
        let is_alert =
            |line: &&str| line.contains("decision_failed") || line.contains("status=\"5");
        let series = text
            .lines()
            .filter(is_alert)
            .map(|line| line.rsplit_once(' ').unwrap());
        let mut series: Vec<_> = series
            .map(|(name, value)| (name.to_owned(), value.parse::<u32>().unwrap()))
            .collect();
        series.sort();
        series.into_iter().unzip::<_, _, Vec<_>, Vec<_>>()
    };
    let (before, counts) = alerts().await;
    assert_eq!(counts.iter().sum::<u32>(), 0);
    let text = app.get("/metrics").await.text;
    assert!(text.contains("\nrouter_unsaved_turns_total 0\n"));
    assert!(text.contains("\nrouter_conversations_evicted_total{limit=\"total\"} 0\n"));

    app.post("/route", json!({"input": "hi"}))
        .await
        .problem(502, "decision_failed");
    app.route(json!({"input": "hi", "router": "safe"})).await;
    eventually(async || alerts().await.1.iter().sum::<u32>() == 3).await;
    assert_eq!(alerts().await.0, before);
}

#[tokio::test]
async fn a_key_over_its_limit_loses_its_oldest_conversations_and_other_keys_lose_none() {
    let model = Model::start().await;
    let agents = Mock::agents().await;
    let keys = ["quiet", "busy"]
        .map(|name| format!("[[keys]]\nname = '{name}'\nkey = '{name}'\nrole = 'admin'\n"));
    let limits = "[conversations]\nmax_bytes_per_key = 55000\nmax_total_bytes = 80000\n";
    let mut app = TestApp::start(&(model.config() + limits + &keys.concat())).await;
    let input = "x".repeat(10_000);
    app.key = Some("quiet".into());
    app.register(agents.named(&["a"])).await;
    app.route(turn("oldest", &input)).await;

    app.key = Some("busy".into());
    for n in 0..20 {
        app.route(turn(&n.to_string(), &input)).await;
    }
    eventually(async || evicted(&app, "key").await >= 15.0).await;
    assert!(!exists(&app, "14").await && exists(&app, "19").await);
    app.key = Some("quiet".into());
    assert!(exists(&app, "oldest").await);
    assert_eq!(evicted(&app, "total").await, 0.0);
}

#[tokio::test]
async fn the_total_limit_evicts_the_conversations_that_have_gone_longest_without_a_turn() {
    let (app, _model, _agents) = routing("[conversations]\nmax_total_bytes = 45000", &["a"]).await;
    for id in ["renewed", "idle", "renewed", "new", "newer"] {
        app.route(turn(id, &"x".repeat(10_000))).await;
    }
    eventually(async || evicted(&app, "total").await == 1.0).await;
    assert!(!exists(&app, "idle").await && exists(&app, "renewed").await);
    let stored = async || metric(&app, "router_conversation_bytes").await;
    eventually(async || (40_000.0..45_000.0).contains(&stored().await)).await;
}

#[tokio::test]
async fn a_store_that_starts_over_a_limit_keeps_what_it_has_and_limits_what_is_new() {
    for (limit, settings) in [
        ("key", "max_bytes_per_key = 35000"),
        ("total", "max_total_bytes = 35000"),
        ("key", "max_bytes_per_key = 35000\nttl_secs = 3600"),
    ] {
        let (app, model, _agents) = routing("", &["a"]).await;
        let input = "x".repeat(10_000);
        for id in ["0", "1", "2", "large", "large", "large", "large"] {
            app.route(turn(id, &input)).await;
        }
        let config = format!("{}[conversations]\n{settings}", model.config());
        std::fs::write(app.dir().join("router.toml"), config).unwrap();
        let app = app.restart().await;
        for id in ["3", "4", "5", "6"] {
            app.route(turn(id, &input)).await;
        }
        eventually(async || !exists(&app, "3").await).await;
        for id in ["0", "1", "2", "large", "4", "5", "6"] {
            assert!(exists(&app, id).await, "{id} with {settings}");
        }
        let log = app.log_with("conversations were evicted").await;
        assert!(log.contains("kept until they expire"), "{log}");
        let warning = log.lines().find(|line| line.contains("were evicted"));
        let warning = warning.unwrap().replace('"', "").replace(':', "=");
        let named = format!("limit={limit}");
        for part in ["WARN", &named, "limit_bytes=35000", "count=1"] {
            assert!(warning.contains(part), "{warning}");
        }
    }
}

/// Whether the database or its log has this text anywhere, even in space that is not in use.
fn is_on_disk(app: &TestApp, text: &str) -> bool {
    ["", "-wal"].iter().any(|suffix| {
        let bytes = std::fs::read(app.dir().join(format!("{FILE}{suffix}"))).unwrap();
        memchr::memmem::find(&bytes, text.as_bytes()).is_some()
    })
}

#[tokio::test]
async fn a_replaced_secret_and_a_deleted_agents_secret_are_gone_from_the_files() {
    let (app, _model, agents) = routing("", &["a"]).await;
    let secret = |n: usize| format!("secret-{n}-{}", "x".repeat(n * 37 % 500));
    for n in 0..100 {
        let headers = json!({"x-api-key": secret(n)});
        app.register(json!({"name": format!("n{n}"), "url": agents.url, "headers": headers}))
            .await;
    }
    for n in (0..100).map(|n| n * 7 % 100) {
        assert!(is_on_disk(&app, &secret(n)));
        let path = format!("/agents/n{n}");
        if n % 2 == 0 {
            let change = json!({"headers": {"x-api-key": "new"}});
            app.send(Method::PATCH, &path, change).await.expect(200);
        } else {
            app.delete(&path).await.expect(204);
        }
        assert!(!is_on_disk(&app, &format!("secret-{n}-")), "{n}");
    }
}

#[tokio::test]
async fn a_deleted_conversation_is_gone_from_the_files() {
    let (app, _model, _agents) = routing("", &["a"]).await;
    let text = |n: usize| format!("private-{n}-");
    // The first fits in a page, and the last takes dozens.
    let repeats = [1, 300, 10_000];
    for _ in 0..3 {
        for (n, count) in repeats.into_iter().enumerate() {
            app.route(turn(&n.to_string(), &text(n).repeat(count)))
                .await;
        }
    }
    for n in 0..repeats.len() {
        assert!(is_on_disk(&app, &text(n)));
        app.delete(&format!("/conversations/{n}")).await.expect(204);
        assert!(!is_on_disk(&app, &text(n)), "{n}");
    }
}

#[tokio::test]
async fn an_expired_conversation_is_gone_from_the_files_after_the_sweep() {
    let (app, _model, _agents) = routing("", &["a"]).await;
    app.route(turn("c", &"private ".repeat(2000))).await;
    let expire = "PRAGMA secure_delete = ON; UPDATE router_conversations SET expires_at = 1";
    execute(&mut connect(&app).await, expire).await;
    assert!(is_on_disk(&app, "private"));
    let app = app.restart().await;
    eventually(async || !is_on_disk(&app, "private")).await;
}

#[tokio::test]
async fn a_store_that_refuses_deletions_is_measured_but_not_at_every_retry() {
    let (app, _model, _agents) = routing("", &["a"]).await;
    app.route(turn("c", &"x".repeat(10_000))).await;
    let mut other_program = connect(&app).await;
    let refuse = "CREATE TRIGGER refuse BEFORE DELETE ON router_conversations \
        BEGIN SELECT RAISE(ABORT, 'refused'); END; \
        INSERT INTO router_conversations (owner, id, expires_at, record) VALUES ('', 'expired', 1, '')";
    execute(&mut other_program, refuse).await;
    let app = app.restart().await;
    let stored = async || metric(&app, "router_conversation_bytes").await;
    eventually(async || stored().await > 10_000.0).await;

    let grow = "INSERT INTO router_conversations (owner, id, expires_at, record, bytes) \
        VALUES ('', 'large', 1, hex(zeroblob(500000)), 1000000)";
    execute(&mut other_program, grow).await;
    let retries = async || app.log_with("").await.matches("cannot write").count();
    let before = retries().await;
    eventually(async || retries().await >= before + 3).await;
    assert!(stored().await < 1_000_000.0);
}

#[tokio::test]
async fn turns_whose_history_does_not_fit_in_memory_are_refused_before_any_agent_is_called() {
    const TURNS: usize = 60;
    let (app, _model, _agents) = routing("[limits]\nmax_buffered_bytes = 8000000", &["a"]).await;
    for _ in 0..4 {
        app.route(turn("c", &"x".repeat(250_000))).await;
    }
    let (release, released) = watch::channel(false);
    let slow = Mock::start(move |_| {
        let mut released = released.clone();
        async move {
            released.wait_for(|released| *released).await.ok();
            "done"
        }
    });
    let slow = slow.await;
    app.register(slow.named(&["slow"])).await;

    let request = json!({"input": "more", "agent": "slow", "conversation_id": "c"});
    let turns: Vec<_> = (0..TURNS).map(|_| begin(&app, request.clone())).collect();
    let refused = || turns.iter().filter(|turn| turn.is_finished()).count();
    eventually(async || refused() + slow.seen().len() == TURNS).await;
    let called = slow.seen().len();
    assert!((1..8).contains(&called), "{called} histories were loaded");

    release.send(true).unwrap();
    let replies = join_all(turns).await.into_iter().map(Result::unwrap);
    let refusals: Vec<_> = replies.filter(|reply| reply.status != 200).collect();
    assert_eq!(refusals.len(), TURNS - called);
    for refusal in refusals {
        assert!(
            refusal
                .problem(503, "overloaded")
                .contains("max_buffered_bytes")
        );
    }
    eventually(async || metric(&app, "router_buffered_bytes").await == 0.0).await;
}

#[tokio::test]
async fn reading_a_conversation_counts_towards_the_memory_budget() {
    let (app, model, _agents) = routing("", &["a"]).await;
    app.route(turn("small", "hi")).await;
    app.route(turn("large", &"x".repeat(250_000))).await;
    let config = model.config() + "[limits]\nmax_buffered_bytes = 200000";
    std::fs::write(app.dir().join("router.toml"), config).unwrap();
    let app = app.restart().await;
    app.get("/conversations/large")
        .await
        .problem(503, "overloaded");
    assert!(exists(&app, "small").await);
}

#[tokio::test]
async fn routers_that_start_together_on_a_new_file_all_serve_it() {
    let model = Model::start().await;
    let agents = Mock::agents().await;
    for _ in 0..3 {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join(FILE);
        let config = format!(
            "{}[store]\nurl = 'sqlite://{}'",
            model.config(),
            file.display()
        );
        let apps = join_all((0..4).map(|_| TestApp::start(&config))).await;
        apps[0].register(agents.named(&["a"])).await;
        eventually(async || apps[3].get("/agents/a").await.status == 200).await;
    }
}

#[tokio::test]
async fn a_backup_under_traffic_finishes_and_restores_everything_acknowledged_before_it() {
    let (app, model, _agents) = routing("", &["a"]).await;
    let saved = Cell::new(0);
    let finished = Cell::new(false);
    let traffic = async {
        while !finished.get() {
            let reply = app
                .route(turn(&saved.get().to_string(), &"x".repeat(50_000)))
                .await;
            assert!(!reply.to_string().contains("could not be saved"));
            saved.set(saved.get() + 1);
        }
    };
    let restored = tempfile::tempdir().unwrap();
    let backup = async {
        eventually(async || saved.get() >= 50).await;
        let copy = restored.path().join(FILE);
        let vacuum = sqlx::query("VACUUM INTO $1").bind(copy.to_str());
        vacuum.execute(&mut connect(&app).await).await.unwrap();
        finished.set(true);
    };
    tokio::join!(traffic, backup);

    let app = TestApp::start_in(restored, &model.config(), &[]).await;
    for n in 0..50 {
        assert!(exists(&app, &n.to_string()).await);
    }
    app.route(turn("0", "again")).await;
    let history = &app.get("/conversations/0").await.json["history"];
    assert_eq!(history[2]["content"], "again");
}
