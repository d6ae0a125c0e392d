//! A local model that learns from a remote one, with the real encoder.

use std::sync::{Arc, Mutex};

use axum::http::StatusCode;
use axum::response::IntoResponse;
use reqwest::Method;
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use super::{decide, label, labels, metric, outcome, replica};
use crate::support::{Mock, Model, Ran, Reply, Seen, TestApp, command, each, eventually};

const LEARN: &str = "[[models]]\nkind = 'local'\nlearn = true\n";
const WEATHER: &str = "Will it rain tomorrow";
const REFUND: &str = "I want a refund for my invoice";
/// The descriptions suggest billing, but the teacher sends it to accounts.
const VOUCHER: &str = "How do I pay with a gift voucher";

/// Sends each input to the agent of the last rule whose word it holds, or else to nobody. It fails
/// for an input with the word "outage".
struct Teacher {
    server: Mock,
    agents: Mock,
    rules: Arc<Mutex<Vec<(&'static str, &'static str)>>>,
}

impl Teacher {
    async fn start() -> Self {
        let rules = vec![
            ("rain", "weather"),
            ("refund", "billing"),
            ("voucher", "accounts"),
        ];
        let rules = Arc::new(Mutex::new(rules));
        let shared = Arc::clone(&rules);
        let server = Mock::start(move |mut seen: Seen| {
            let input = seen.json["state"]["request"].to_string();
            let rules = shared.lock().unwrap();
            let rule = rules.iter().rfind(|(word, _)| input.contains(word));
            let agent = rule.map_or("none", |rule| rule.1);
            seen.json["state"]["request"] = format!("{agent}=0.97").into();
            std::future::ready(if input.contains("outage") {
                StatusCode::BAD_REQUEST.into_response()
            } else {
                Model::answer(&seen)
            })
        });
        Self {
            server: server.await,
            agents: Mock::agents().await,
            rules,
        }
    }

    fn config(&self, local: &str) -> String {
        format!("{LEARN}{local}\n{}", Model::config_for(&self.server))
    }

    async fn router(&self, local: &str, rest: &str) -> TestApp {
        let app = TestApp::start(&format!("{}{rest}", self.config(local))).await;
        self.register_agents(&app).await;
        app
    }

    async fn register_agents(&self, app: &TestApp) {
        let mut records = self.agents.named(&["weather", "billing", "accounts"]);
        records[0]["description"] = "Weather forecasts".into();
        records[1]["description"] = "Invoices, payments and refunds".into();
        records[2]["description"] = "Logins, passwords and profiles".into();
        app.register(records).await;
    }
}

async fn reload(app: &TestApp, config: &str) {
    std::fs::write(app.dir().join("router.toml"), config).unwrap();
    let reply = Reply::to(app.request(Method::POST, "/config/reload")).await;
    reply.expect(200);
}

/// Also waits until the router has learned from the requests so far.
async fn status(app: &TestApp) -> Value {
    app.get("/learning").await.expect(200)["routers"][0].take()
}

/// Routes a text that is new to the cache and to the labels.
async fn ask(app: &TestApp, text: &str) -> Value {
    decide(
        app,
        json!({"input": format!("{text}, {}?", fastrand::u32(..))}),
    )
    .await
}

/// Returns the number of requests until the local model had a threshold.
async fn train(app: &TestApp) -> usize {
    for (count, text) in (1..=300).zip([WEATHER, REFUND, VOUCHER].iter().cycle()) {
        assert_eq!(ask(app, text).await["model"], "double-1");
        if status(app).await["threshold"].is_number() {
            return count;
        }
    }
    panic!("{}", status(app).await)
}

#[tokio::test]
async fn the_local_model_takes_over_what_it_learned_for_every_replica_and_after_a_restart() {
    let teacher = Teacher::start().await;
    let app = teacher.router("audit_rate = 0", "").await;
    let mut requests = train(&app).await;
    assert!(requests >= 50, "{requests}");
    // The number in a text moves its confidence, so some of them are still below the threshold.
    let voucher = loop {
        let request = json!({"input": format!("{VOUCHER}, {}?", fastrand::u32(..))});
        let decision = decide(&app, request.clone()).await;
        assert_eq!(decision["selected"], json!(["accounts"]));
        if decision["model"] == "local" {
            break request;
        }
        requests += 1;
        assert!(teacher.server.seen().len() < 100, "it did not take over");
    };
    assert_eq!(teacher.server.seen().len(), requests);

    let learned = status(&app).await;
    assert_eq!(learned["labels"], json!({"feedback": 0, "model": requests}));
    assert!(learned["agreement"].as_f64().unwrap() >= 0.95);
    assert_eq!(learned["local_share"], 1.0 / (requests + 1) as f64);
    for field in ["local_share", "agreement", "sample_size", "threshold"] {
        let value = metric(&app, &format!("router_learning_{field}{{router=\"\"}}")).await;
        assert_eq!(learned[field].as_f64(), Some(value));
    }

    let other = replica(&app, &teacher.config("audit_rate = 0")).await;
    let app = app.restart().await;
    assert_eq!(status(&app).await, learned);
    for router in [&app, &other] {
        assert_eq!(decide(router, voucher.clone()).await["model"], "local");
        assert!(!router.log_with("listening").await.contains("encoded"));
    }
    // Agreement was not measured for another kind of question, or for other candidates.
    for mut request in [
        json!({"min_probability": 0.5}),
        json!({"agents": ["weather", "billing"]}),
    ] {
        request["input"] = WEATHER.into();
        assert_eq!(decide(&app, request).await["model"], "double-1");
    }

    label(&app, WEATHER, &["weather"]).await;
    app.delete("/feedback?source=model").await.expect(204);
    let forgotten = status(&app).await;
    assert_eq!(forgotten["labels"], json!({"feedback": 1, "model": 0}));
    assert_eq!(forgotten["threshold"], Value::Null);
}

#[tokio::test]
async fn agreeing_on_a_repeated_input_lets_the_local_model_answer_no_other() {
    let teacher = Teacher::start().await;
    for cache in ["", "[cache]\nttl_secs = 0\n"] {
        let app = teacher.router("", cache).await;
        eventually(async || decide(&app, json!({"input": WEATHER})).await["model"] == "local")
            .await;
        assert_eq!(ask(&app, REFUND).await["model"], "double-1");
    }
}

#[tokio::test]
async fn templated_requests_are_taken_over_without_lowering_the_threshold_for_the_rest() {
    const OPENINGS: [&str; 5] = ["Kindly send", "We need", "Where is", "Waiting on", "Cancel"];
    const OWNERS: [&str; 4] = ["my", "our", "that", "another"];
    const GOODS: [&str; 7] = [
        "garden chairs",
        "printer ink",
        "train tickets",
        "winter boots",
        "piano lessons",
        "cat food",
        "hotel rooms",
    ];
    for setting in ["learn = true", "target_agreement = 0.95"] {
        let teacher = Teacher::start().await;
        // The local model cannot know that these refunds are an exception.
        teacher.rules.lock().unwrap().push(("another", "accounts"));
        let local = format!("[[models]]\nkind = 'local'\n{setting}\naudit_rate = 0\n");
        let app = TestApp::start(&(local + &Model::config_for(&teacher.server))).await;
        teacher.register_agents(&app).await;
        for round in 0..28 {
            for number in round * 9..(round + 1) * 9 {
                let input = format!("Will it rain in district {number}?");
                let decision = decide(&app, json!({"input": input})).await;
                assert!(round < 20 || decision["model"] == "local", "{setting}");
            }
            let (opening, owner) = (OPENINGS[round % 5], OWNERS[round % 4]);
            let input = format!("{opening} {owner} refund: {}", GOODS[round % 7]);
            let expected = if round % 4 == 3 {
                "accounts"
            } else {
                "billing"
            };
            let decision = decide(&app, json!({"input": input})).await;
            assert_eq!(
                decision["selected"],
                json!([expected]),
                "{setting}: {input}"
            );
            status(&app).await;
        }
    }
}

#[tokio::test]
async fn only_a_new_url_of_the_remote_model_resets_the_agreement_on_a_reload() {
    let (teacher, other) = (Teacher::start().await, Teacher::start().await);
    let app = teacher.router("", "").await;
    ask(&app, WEATHER).await;
    let new_key = teacher.config("audit_rate = 0.5") + "api_key = 'rotated'\n";
    for (config, sample_size) in [(new_key, 1), (other.config(""), 0)] {
        status(&app).await;
        reload(&app, &config).await;
        assert_eq!(status(&app).await["sample_size"], sample_size);
    }
}

#[tokio::test]
async fn an_answer_is_dropped_and_counted_only_if_its_routers_own_agents_changed_meanwhile() {
    let gate = Arc::new(Semaphore::new(0));
    let shared = Arc::clone(&gate);
    let model = Mock::start(move |seen: Seen| {
        let gate = Arc::clone(&shared);
        async move {
            gate.acquire().await.unwrap().forget();
            Model::answer(&seen)
        }
    })
    .await;
    let routing = "[routing]\nagents = ['orders', 'returns']\n";
    let config = format!("{LEARN}{}{routing}", Model::config_for(&model));
    let (app, agents) = (TestApp::start(&config).await, Mock::agents().await);
    app.register(agents.named(&["orders", "returns", "payroll"]))
        .await;
    let describe = async |path| {
        let edit = json!({"description": "Something else"});
        app.send(Method::PATCH, path, edit).await.expect(200);
    };
    for (step, learned, dropped) in [(1, 1, 0.0), (2, 2, 0.0), (3, 2, 1.0), (4, 3, 1.0)] {
        let change = async {
            model.arrived(step).await;
            match step {
                1 => describe("/agents/payroll").await,
                3 => describe("/agents/returns").await,
                _ => reload(&app, &config).await,
            }
            gate.add_permits(1);
        };
        let input = format!("orders=0.9 #{step}");
        tokio::join!(decide(&app, json!({"input": input})), change);
        assert_eq!(status(&app).await["labels"]["model"], learned, "{step}");
        assert_eq!(
            metric(&app, "router_learning_dropped_total ").await,
            dropped
        );
    }
}

#[tokio::test]
async fn labels_outlast_a_disabled_agent_and_feedback_that_is_ignored() {
    let teacher = Teacher::start().await;
    let app = teacher.router("", "").await;
    ask(&app, VOUCHER).await;
    for enabled in [false, true] {
        status(&app).await;
        app.send(
            Method::PATCH,
            "/agents/billing",
            json!({"enabled": enabled}),
        )
        .await;
        if !enabled {
            assert_eq!(label(&app, VOUCHER, &["billing"]).await["in_effect"], false);
        }
        ask(&app, WEATHER).await;
    }
    let learned = each(&labels(&app, "source=model").await, "expected");
    assert_eq!(
        learned.as_array().unwrap().last(),
        Some(&json!(["accounts"]))
    );
}

#[tokio::test]
async fn in_threshold_mode_audits_raise_the_threshold_when_the_agreement_falls() {
    let teacher = Teacher::start().await;
    let routing = "[routing]\nactivation_threshold = 0.5\n";
    let app = teacher.router("audit_rate = 1", routing).await;
    train(&app).await;
    eventually(async || {
        let decision = ask(&app, VOUCHER).await;
        assert_eq!(decision["selected"], json!(["accounts"]));
        decision["model"] == "local"
    })
    .await;
    teacher.rules.lock().unwrap().push(("rain", "billing"));
    eventually(async || ask(&app, WEATHER).await["model"] == "double-1").await;
}

#[tokio::test]
async fn a_new_agent_gets_requests_that_were_learned_for_another() {
    let teacher = Teacher::start().await;
    let app = teacher.router("audit_rate = 0", "").await;
    train(&app).await;
    let mut vouchers = teacher.agents.named(&["vouchers"]);
    vouchers[0]["description"] = "Gift cards and coupons".into();
    app.register(vouchers).await;
    teacher.rules.lock().unwrap().push(("voucher", "vouchers"));
    assert_eq!(status(&app).await["threshold"], Value::Null);

    // The agreement is measured again before any request for the new agent arrives.
    eventually(async || ask(&app, WEATHER).await["model"] == "local").await;
    for _ in 0..3 {
        assert_eq!(ask(&app, VOUCHER).await["selected"], json!(["vouchers"]));
    }
    let described = json!({"description": "Rain and sunshine"});
    app.send(Method::PATCH, "/agents/weather", described).await;
    assert_eq!(ask(&app, WEATHER).await["model"], "double-1");
}

#[tokio::test]
async fn only_a_plain_request_that_the_next_model_decided_becomes_a_label() {
    let teacher = Teacher::start().await;
    let app = teacher
        .router("", "[routing]\nmin_probability = 0.5\n")
        .await;
    let history = json!([{"role": "assistant", "content": "Sunny", "agent": "weather"}]);
    for mut request in [
        json!({"dry_run": true}),
        json!({"history": history}),
        json!({"agents": ["weather", "billing"]}),
        json!({"choice_question": "Who is the worst for this?"}),
        json!({"agent": "billing"}),
    ] {
        request["input"] = WEATHER.into();
        app.route(request).await;
    }
    let unaided = ask(&app, "Will it rain during the outage").await;
    assert_eq!(
        json!([unaided["model"], unaided["selected"]]),
        json!(["local", ["weather"]])
    );
    assert!(
        unaided["warnings"]
            .to_string()
            .contains("no later model answered")
    );
    assert_eq!(labels(&app, "").await, json!([]));

    // A request's own threshold does not change what is learned.
    app.route(json!({"input": WEATHER, "min_probability": 0.99}))
        .await;
    assert_eq!(
        each(&labels(&app, "").await, "expected"),
        json!([["weather"]])
    );
    app.route(json!({"input": "Sing a song"})).await;
    assert_eq!(
        each(&labels(&app, "").await, "expected"),
        json!([[], ["weather"]])
    );
}

#[tokio::test]
async fn feedback_outranks_the_model_and_stays_past_max_learned() {
    let teacher = Teacher::start().await;
    let app = teacher.router("max_learned = 4", "").await;
    let case = json!({"input": REFUND, "expected": ["accounts"], "teach": false});
    app.post("/feedback", case).await.expect(201);
    assert_eq!(
        outcome(&app, json!({"input": REFUND})).await,
        json!(["model", ["billing"]])
    );
    ask(&app, VOUCHER).await;
    // Labels of one batch have the same time, and this one must be the oldest.
    status(&app).await;
    // A long random number could make a text too unlike the feedback to be overruled by it.
    for number in 0..8 {
        decide(&app, json!({"input": format!("{WEATHER}, {number}?")})).await;
    }
    let learned = each(&labels(&app, "source=model").await, "expected");
    assert_eq!(
        learned,
        json!([["weather"], ["weather"], ["weather"], ["accounts"]])
    );
    assert_eq!(
        each(&labels(&app, "source=feedback").await, "expected"),
        json!([["accounts"]])
    );

    label(&app, WEATHER, &["billing"]).await;
    assert_eq!(
        each(&labels(&app, "source=model").await, "expected"),
        json!([["accounts"]])
    );
}

#[tokio::test]
async fn learning_settings_that_cannot_work_are_refused() {
    const REMOTE: &str = "[[models]]\nkind = 'systemone'\n";
    for (config, cause) in [
        (
            LEARN.to_owned(),
            "models[0].learn needs a model to learn from",
        ),
        (
            format!("{LEARN}{LEARN}{REMOTE}"),
            "models[1].learn can be on for only one",
        ),
        (
            format!("{REMOTE}learn = true"),
            "models[0].learn is not a known field",
        ),
        (
            format!("{LEARN}target_agreement = 95\n{REMOTE}"),
            "strictly between 0 and 1",
        ),
        (
            format!("{LEARN}audit_rate = 5\n{REMOTE}"),
            "audit_rate must be at most 1",
        ),
    ] {
        let dir = tempfile::tempdir().unwrap();
        std::fs::write(dir.path().join("router.toml"), config).unwrap();
        let mut serve = command();
        serve
            .current_dir(&dir)
            .args(["serve", "--config", "router.toml"]);
        Ran::of(&mut serve, b"").await.exits(2).says(cause);
    }
}
