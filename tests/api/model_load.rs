//! Tests of the decision models under load: overload, bursts and long imports.

use futures_util::StreamExt;
use futures_util::future::join_all;
use futures_util::stream::FuturesUnordered;
use reqwest::{Method, StatusCode};
use serde_json::{Value, json};
use tokio::sync::Notify;

use crate::support::{Mock, Model, Ran, Reply, TestApp, command, eventually, soon};

const LOCAL: &str = "[[models]]\nkind = \"local\"\n";
/// Makes the router log how many texts it encodes.
const ENCODING_LOG: (&str, &str) = ("RUST_LOG", "info,decision_router::local_model=debug");

fn agent(name: &str, description: &str) -> Value {
    json!({"name": name, "description": description, "url": "http://agent.invalid/"})
}

fn three_agents() -> Value {
    json!([
        agent("weather", "Weather forecasts"),
        agent("flights", "Books flights"),
        agent("billing", "Invoices, payments and refunds"),
    ])
}

async fn start(config: &str) -> TestApp {
    let app = TestApp::start_with(config, &[ENCODING_LOG]).await;
    app.register(three_agents()).await;
    app
}

async fn selected(app: &TestApp, input: &str) -> Value {
    app.route(json!({"input": input, "dry_run": true})).await["decision"]["selected"].take()
}

/// Returns a request whose input fills the encoder's window eight times.
fn slow_request() -> Value {
    let input = format!("{}. ", "1-2-3 ".repeat(30)).repeat(8);
    json!({"input": input, "dry_run": true})
}

/// Overloads the encoder, and returns the first reply that is not the local model's decision.
async fn first_shed_reply(app: &TestApp) -> Reply {
    let mut load = Load::new(|| app.post("/route", slow_request()));
    soon(load.next_shed_reply()).await
}

/// Sends two more requests for each one that the local model decides. The queue grows until the
/// router sheds, and then stays full, however fast the machine is.
struct Load<F, R> {
    send: F,
    in_flight: FuturesUnordered<R>,
}

impl<F: Fn() -> R, R: Future<Output = Reply>> Load<F, R> {
    fn new(send: F) -> Self {
        Self {
            send,
            in_flight: FuturesUnordered::new(),
        }
    }

    async fn next_shed_reply(&mut self) -> Reply {
        loop {
            match self.in_flight.next().await {
                Some(reply) if reply.json["decision"]["model"] != "local" => return reply,
                _ => self.in_flight.extend([(self.send)(), (self.send)()]),
            }
        }
    }
}

#[tokio::test]
async fn a_full_encoder_answers_503_and_recovers() {
    let app = start("").await;
    let reply = first_shed_reply(&app).await;
    assert!(reply.problem(503, "overloaded").contains("local encoder"));
    assert_eq!(reply.header("retry-after"), "1");
    let request = json!({"input": "Will it rain?", "dry_run": true});
    eventually(async || app.post("/route", request.clone()).await.status == 200).await;
}

#[tokio::test]
async fn a_full_encoder_answers_503_while_the_other_model_is_skipped() {
    let limit = (StatusCode::TOO_MANY_REQUESTS, [("retry-after", "600")]);
    let limited = Mock::start(move |_| std::future::ready(limit)).await;
    let app = start(&format!("{}{LOCAL}", Model::config_for(&limited))).await;
    app.route(json!({"input": "Will it rain?", "dry_run": true}))
        .await;
    first_shed_reply(&app).await.problem(503, "overloaded");
}

#[tokio::test]
async fn a_full_encoder_hands_over_to_the_next_model() {
    let remote = Model::start().await;
    let app = start(&format!("{LOCAL}{}", remote.config())).await;
    let decision = &first_shed_reply(&app).await.expect(200)["decision"];
    assert_eq!(decision["model"], "double-1");
    assert!(decision["warnings"].to_string().contains("local encoder"));
}

#[tokio::test]
async fn a_full_encoder_hands_over_to_the_fallback_agent() {
    let app = start("[routing]\nfallback_agent = 'billing'").await;
    let decision = &first_shed_reply(&app).await.expect(200)["decision"];
    assert_eq!(decision["selected"], json!(["billing"]));
    assert_eq!(decision["fallback_cause"], "decision_failed");
}

#[tokio::test]
async fn one_key_cannot_keep_admins_and_other_keys_from_the_encoder() {
    const ADMIN: &str = "the-admin-key-0123456789";
    const BUSY: &str = "the-busy-key-0123456789";
    let keys = [("ROUTER_ADMIN_KEY", ADMIN), ("ROUTER_API_KEY", BUSY)];
    let mut app = TestApp::start_with("", &keys).await;
    app.key = Some(ADMIN.into());
    app.register(three_agents()).await;

    let is_full = Notify::new();
    let mut load = Load::new(|| {
        let request = app.client.post(format!("{}/route", app.url));
        Reply::to(request.bearer_auth(BUSY).body(slow_request().to_string()))
    });
    let busy_key = async {
        loop {
            let reply = load.next_shed_reply().await;
            assert!(reply.problem(503, "overloaded").contains("local encoder"));
            is_full.notify_waiters();
        }
    };
    let others = async {
        for _ in 0..3 {
            is_full.notified().await;
            assert_eq!(selected(&app, "Will it rain?").await, json!(["weather"]));
        }
        app.register(agent("time", "Tells the time")).await;
        assert_eq!(selected(&app, "What time is it?").await, json!(["time"]));
    };
    tokio::select! {
        _ = busy_key => {}
        () = soon(others) => {}
    }
}

#[tokio::test]
async fn a_remote_model_at_max_concurrency_answers_503_after_its_timeout() {
    let silent = Mock::start(|_| std::future::pending::<()>()).await;
    let limits = "max_concurrency = 1\ntimeout_ms = 500\nretries = 0\n";
    let app = start(&(Model::config_for(&silent) + limits)).await;
    let send = |n| app.post("/route", json!({"input": format!("request {n}")}));
    let replies = join_all((0..16).map(send)).await;
    let reply = replies.iter().find(|reply| reply.status == 503).unwrap();
    assert!(reply.problem(503, "overloaded").contains("max_concurrency"));
    assert_eq!(reply.header("retry-after"), "1");
}

#[tokio::test]
async fn a_burst_of_short_requests_is_not_shed() {
    let app = start("").await;
    for agents in join_all((0..32).map(|_| selected(&app, "Will it rain?"))).await {
        assert_eq!(agents, json!(["weather"]));
    }
}

#[tokio::test]
async fn eval_decides_every_case_at_any_concurrency() {
    let dir = tempfile::tempdir().unwrap();
    std::fs::write(dir.path().join("agents.json"), three_agents().to_string()).unwrap();
    // The padding makes each case look expensive, though it is quick to decide.
    let case = json!({"input": format!("{:2000}", "Rain?"), "expected": "weather"});
    let flags = "eval --agents agents.json --cases - --json --concurrency 200";
    let mut command = command();
    command.args(flags.split(' ')).current_dir(dir.path());
    let cases = format!("{case}\n").repeat(200);
    let report = Ran::of(&mut command, cases.as_bytes())
        .await
        .exits(0)
        .json();
    assert_eq!(report["undecided"]["count"], 0, "{report}");
}

/// Returns an agent whose examples would take minutes to encode.
fn huge_agent() -> Value {
    // The first batch is short texts, so that the log soon shows that encoding has begun.
    let example = |n: usize| format!("{n}{}", ".".repeat(if n < 256 { 0 } else { 120 }));
    let mut orders = agent("orders", "Orders");
    orders["examples"] = (0..20_000).map(example).collect();
    orders
}

async fn replica_of(app: &TestApp, config: &str) -> TestApp {
    let store = format!("sqlite://{}/decision-router.db", app.dir().display());
    TestApp::start_with(config, &[("ROUTER_STORE", &store)]).await
}

/// Runs `meanwhile` during the import of a huge agent, and fails if the import ends first.
async fn during_an_import(app: &TestApp, meanwhile: impl Future<Output = ()>) {
    let meanwhile = async {
        app.log_with("encoded 256 new texts").await;
        meanwhile.await;
        app.get("/agents/orders").await.expect(404);
    };
    tokio::select! {
        reply = app.post("/agents", huge_agent()) => panic!("the import ended first: {}", reply.status),
        () = soon(meanwhile) => {}
    }
}

#[tokio::test]
async fn writes_decisions_and_syncing_do_not_wait_for_an_import() {
    let app = start("").await;
    let replica = replica_of(&app, "").await;
    during_an_import(&app, async {
        let disable = json!({"enabled": false});
        let disabled = app.send(Method::PATCH, "/agents/weather", disable).await;
        disabled.expect(200);
        app.delete("/agents/flights").await.expect(204);
        app.register(agent("time", "Tells the time")).await;
        assert_eq!(selected(&app, "What time is it?").await, json!(["time"]));
        app.get("/overlaps").await.expect(200);

        replica.register(agent("recipes", "Cooking recipes")).await;
        eventually(async || app.get("/agents/recipes").await.status == 200).await;
        assert_eq!(selected(&app, "How to cook rice").await, json!(["recipes"]));
    })
    .await;
}

#[tokio::test]
async fn syncing_does_not_hold_the_write_lock_while_it_encodes() {
    let app = start("").await;
    // This replica has no encoder, so it stores no embeddings.
    let remote = Model::start().await;
    let replica = replica_of(&app, &remote.config()).await;
    replica.register(huge_agent()).await;
    app.log_with("encoded 256 new texts").await;
    replica.delete("/agents/orders").await.expect(204);
    soon(app.register(agent("time", "Tells the time"))).await;
    assert_eq!(selected(&app, "What time is it?").await, json!(["time"]));
}

#[tokio::test]
async fn concurrent_writes_are_checked_again_after_encoding() {
    let app = start("[limits]\nmax_agents = 5").await;
    let statuses = async |agents: Vec<Value>| {
        let replies = soon(join_all(
            agents.into_iter().map(|it| app.post("/agents", it)),
        ))
        .await;
        let mut statuses: Vec<u16> = replies.iter().map(|reply| reply.status).collect();
        statuses.sort_unstable();
        statuses
    };
    let same_name = (0..3).map(|n| agent("time", &format!("Clock {n}")));
    assert_eq!(statuses(same_name.collect()).await, [201, 409, 409]);
    let one_too_many = (0..2).map(|n| agent(&format!("shop-{n}"), "Shopping"));
    assert_eq!(statuses(one_too_many.collect()).await, [201, 422]);

    let teach = |n| json!({"examples": [format!("Refund order {n}")]});
    let lessons = (0..12).map(|n| app.post("/agents/billing/examples", teach(n)));
    assert!(join_all(lessons).await.iter().all(|it| it.status == 200));
    let billing = app.get("/agents/billing").await.expect(200);
    assert_eq!(billing["examples"].as_array().unwrap().len(), 12);
}
