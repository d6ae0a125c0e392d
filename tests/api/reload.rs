//! Tests of reloading the config file while the server runs.

use std::sync::atomic::{AtomicBool, Ordering};

use futures_util::future::join_all;
use reqwest::Method;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::protocols::peers::{Kind, Peer};
use crate::support::{Mock, Model, Reply, TestApp, command, each, eventually, routing, soon};

fn key(secret: &str, rest: &str) -> String {
    format!("[[keys]]\nname = 'app'\nkey = '{secret}'\nrole = 'admin'\n{rest}\n")
}

fn agent(name: &str, url: &str) -> String {
    format!("[[agents]]\nname = '{name}'\nurl = '{url}'\n")
}

fn save(app: &TestApp, config: &str) {
    std::fs::write(app.dir().join("router.toml"), config).unwrap();
}

async fn try_reload(app: &TestApp, config: &str) -> Reply {
    save(app, config);
    Reply::to(app.request(Method::POST, "/config/reload")).await
}

async fn reload(app: &TestApp, config: &str) -> Value {
    try_reload(app, config).await.expect(200)
}

#[cfg(unix)]
#[tokio::test]
async fn sighup_rotates_a_key_and_an_invalid_file_changes_nothing() {
    let model = Model::start().await.config();
    let mut app = TestApp::start(&format!("{model}{}", key("old", ""))).await;
    save(&app, &format!("{model}{}", key("new", "")));
    app.signal("HUP").await;
    app.log_with("reloaded the config file").await;
    app.with_key("old").get("/key").await.expect(401);
    app.with_key("new").get("/key").await.expect(200);

    save(&app, &format!("{model}{}", key("newer", "burst = 1")));
    app.signal("HUP").await;
    app.log_with("keys[0].burst needs requests_per_minute")
        .await;
    app.get("/key").await.expect(200);
}

#[tokio::test]
async fn a_file_that_cannot_be_used_is_a_422_that_names_the_cause() {
    let (model, key) = (Model::start().await.config(), key("k", ""));
    let mut app = TestApp::start(&format!("{model}{key}")).await;
    app.with_key("k");
    for (config, cause) in [
        ("[[keys]\nkey = 'hunter2'".into(), "line 1"),
        (String::new(), "router.toml: is empty"),
        (model.clone(), "keys must not all be removed"),
        (format!("{key}[tls]\nca_file = 'gone.pem'"), "gone.pem"),
        (format!("{key}[store]\nurl = 'nowhere'"), "store.url"),
        (
            format!("{key}[[models]]\nkind = 'local'\nmodel = './gone'"),
            "gone",
        ),
    ] {
        let refused = try_reload(&app, &config).await;
        let detail = refused.problem(422, "invalid_request");
        assert!(
            detail.contains(cause) && !detail.contains("hunter2"),
            "{detail}"
        );
    }
    let refused = try_reload(&app, &format!("{key}tags = []")).await;
    let detail = refused.problem(422, "invalid_request");
    assert!(detail.starts_with("router.toml: keys[0].tags"), "{detail}");
    let unchanged = reload(&app, &format!("{model}{key}")).await;
    assert_eq!(unchanged, json!({"changed": [], "needs_restart": []}));
}

#[tokio::test]
async fn a_setting_that_needs_a_restart_is_named_until_there_is_one() {
    let (app, model, _agents) = routing("", &["a"]).await;
    let config = format!(
        "{}[store]\nurl = 'memory'\n[decisions]\npersist = true\n[limits]\nmax_in_flight = 9\nmax_agents = 1",
        model.config()
    );
    let needs_restart = json!(["store.url", "limits.max_in_flight", "decisions.persist"]);
    for changed in [json!(["limits"]), json!([])] {
        let reply = reload(&app, &config).await;
        assert_eq!(
            reply,
            json!({"changed": changed, "needs_restart": needs_restart})
        );
    }
    assert_eq!(app.get("/decisions").await.json["persisted"], Value::Null);
    let second = app
        .post("/agents", json!({"name": "b", "url": model.url}))
        .await;
    assert!(
        second
            .problem(422, "invalid_request")
            .contains("max_agents allows 1")
    );
    let app = app.restart().await;
    assert_eq!(reload(&app, &config).await["needs_restart"], json!([]));
}

#[tokio::test]
async fn no_request_fails_or_mixes_two_configurations_while_they_alternate() {
    let (models, agents) = (
        [Model::start().await, Model::start().await],
        Mock::agents().await,
    );
    let config = |n: usize| {
        let fallback = format!("fallback{n}");
        let agent = agent(&fallback, &format!("{}/{fallback}", agents.url));
        let routing = format!("[routing]\nmin_probability = 0.5\nfallback_agent = '{fallback}'\n");
        [
            models[n].config(),
            agent,
            routing,
            key("k", ""),
            key(&fallback, ""),
        ]
        .concat()
    };
    let mut app = TestApp::start(&config(0)).await;
    app.with_key("k");
    let (app, done) = (&app, &AtomicBool::new(false));
    let client = async |_| {
        while !done.load(Ordering::Relaxed) {
            let reply = app.route(json!({"input": "none=0.9"})).await;
            assert_eq!(reply["decision"]["reason"], "fallback", "{reply}");
        }
    };
    let writer = async {
        for n in (0..).take_while(|_| !done.load(Ordering::Relaxed)) {
            let name = format!("a{n}");
            app.register(agents.named(&[&name])).await;
            app.get(&format!("/agents/{name}")).await.expect(200);
            app.delete(&format!("/agents/{name}")).await.expect(204);
        }
    };
    let reloads = async {
        for n in [1, 0].repeat(10) {
            reload(app, &config(n)).await;
            let reply = app.route(json!({"input": "none=0.9"})).await;
            assert_eq!(reply["output"], format!("fallback{n} answers"));
        }
        done.store(true, Ordering::Relaxed);
    };
    app.register(agents.named(&["stored"])).await;
    tokio::join!(join_all((0..6).map(client)), writer, reloads);
    assert!(models.iter().all(|model| !model.seen().is_empty()));
}

/// Sends a request's head, and returns a future that sends its body and reads the reply.
async fn begin_post(app: &TestApp, path: &str, body: &str) -> impl Future<Output = String> {
    let mut stream = tokio::net::TcpStream::connect(app.address).await.unwrap();
    let head = format!(
        "POST {path} HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\nexpect: 100-continue\r\ncontent-length: {}\r\n\r\n",
        body.len()
    );
    stream.write_all(head.as_bytes()).await.unwrap();
    soon(stream.read_u8()).await.unwrap();
    async move {
        stream.write_all(body.as_bytes()).await.unwrap();
        let mut reply = String::new();
        soon(stream.read_to_string(&mut reply)).await.unwrap();
        reply
    }
}

#[tokio::test]
async fn a_write_that_outlasts_several_reloads_is_visible_under_each_later_configuration() {
    let (config, agents) = (Model::start().await.config(), Mock::agents().await);
    let app = TestApp::start(&config).await;
    let record = agents.named(&["late"]).to_string();
    let write = begin_post(&app, "/agents", &record).await;
    reload(&app, &config).await;
    let route = begin_post(&app, "/route", r#"{"input": "x"}"#).await;
    reload(&app, &config).await;
    assert!(write.await.contains("201 Created"));
    let reply = route.await;
    assert!(reply.contains("late answers"), "{reply}");
    app.get("/agents/late").await.expect(200);
}

#[tokio::test]
async fn a_request_in_flight_finishes_under_the_old_settings() {
    let (model, agents) = (Model::start().await.config(), Mock::agents().await);
    let config = |name: &str| format!("{model}{}", agent(name, &format!("{}/{name}", agents.url)));
    let app = TestApp::start(&config("old")).await;
    let record = agents.named(&["late"]).to_string();
    let route = begin_post(&app, "/route", r#"{"input": "x"}"#).await;
    let write = begin_post(&app, "/agents", &record).await;
    reload(&app, &config("new")).await;
    assert!(route.await.contains("old answers"));
    assert!(write.await.contains("201 Created"));
    let agents = &app.get("/agents").await.json["agents"];
    assert_eq!(each(agents, "name"), json!(["new", "late"]));
}

#[tokio::test]
async fn breakers_caches_and_rate_limits_carry_over_until_their_settings_change() {
    let down = Mock::start(async |_| axum::http::StatusCode::BAD_GATEWAY).await;
    let (model, agents) = (Model::start().await, Mock::agents().await);
    let config = |failures: u32, ttl: u32, burst: u32| {
        [
            format!("[breaker]\nfailures = {failures}\ncooldown_ms = 600000\n[cache]\nttl_secs = {ttl}\n"),
            format!("{}retries = 0\n{}", Model::config_for(&down), model.config()),
            agent("fixed", &down.url),
            key("k", ""),
            key("limited", &format!("requests_per_minute = 1\nburst = {burst}")),
        ]
        .concat()
    };
    let mut app = TestApp::start(&config(1, 600, 1)).await;
    // A request counts even if it is then found to be invalid.
    let spend = async |app: &TestApp| app.post("/route", json!({})).await.status;
    assert_eq!(spend(app.with_key("limited")).await, 422);
    app.with_key("k").register(agents.named(&["a"])).await;
    app.register(json!({"name": "stored", "url": down.url}))
        .await;
    app.route(json!({"input": "a=0.9"})).await;
    for name in ["fixed", "stored"] {
        app.post("/route", json!({"input": "x", "agent": name}))
            .await
            .expect(502);
    }
    let mut state_after = async |config: String| {
        reload(app.with_key("k"), &config).await;
        let calls = down.seen().len();
        let breakers = each(&app.get("/agents").await.json["agents"], "breaker");
        let cached = app.route(json!({"input": "a=0.9"})).await["decision"]["cached"].take();
        let status = spend(app.with_key("limited")).await;
        json!([breakers, down.seen().len() - calls, cached, status])
    };
    assert_eq!(
        state_after(config(1, 600, 1) + &key("another", "")).await,
        json!([["open", "closed", "open"], 0, true, 429])
    );
    assert_eq!(
        state_after(config(2, 600, 1)).await,
        json!([["closed", "closed", "closed"], 1, true, 429])
    );
    assert_eq!(
        state_after(config(2, 601, 2)).await,
        json!([["closed", "closed", "closed"], 1, false, 422])
    );
}

#[tokio::test]
async fn a_discovered_agent_stays_while_it_is_down() {
    let (peer, model) = (Peer::with(Kind::A2a, |_| None).await, Model::start().await);
    let entry = format!("[[agents]]\nprotocol = 'a2a'\nurl = '{}'\n", peer.url);
    let app = TestApp::start(&format!("{}{entry}", model.config())).await;
    eventually(async || app.get("/agents").await.json["agents"][0].is_object()).await;
    let discovered = app.get("/agents").await.json["agents"][0].take();
    let calls = peer.seen().len();
    reload(
        &app,
        &[model.config(), agent("first", &model.url), entry].concat(),
    )
    .await;
    assert_eq!(app.get("/agents").await.json["agents"][1], discovered);
    assert_eq!(peer.seen().len(), calls);
}

#[tokio::test]
async fn the_encoder_and_the_labels_carry_over_and_serve_a_new_team() {
    let agents = Mock::agents().await;
    let mut app = TestApp::start(&key("k", "")).await;
    let mut records = agents.named(&["weather", "billing"]);
    for index in 0..2 {
        records[index]["tags"] = json!(["shop"]);
    }
    app.with_key("k").register(records).await;
    let feedback = json!({"input": "Will it rain?", "expected": ["billing"]});
    app.post("/feedback", feedback).await.expect(201);
    let similar = json!({"input": "Will it rain today?"});
    let before = app.route(similar.clone()).await["decision"]["probabilities"].take();

    let team = "[[keys]]\nname = 'shop'\nkey = 'shop'\ntags = ['shop']";
    reload(&app, &key("k", team)).await;
    for key in ["shop", "k"] {
        let reply = app.with_key(key).route(similar.clone()).await;
        assert_eq!(reply["decision"]["probabilities"], before);
    }
    let answered = r#"router_model_calls_total{model="local",outcome="answered"} 3"#;
    assert!(app.get("/metrics").await.text.contains(answered));

    reload(
        &app,
        &format!(
            "{}[[models]]\nkind = 'local'\nclean_input = false",
            key("k", "")
        ),
    )
    .await;
    let reply = app.route(json!({"input": "Will it rain?"})).await;
    assert_eq!(reply["decision"]["reason"], "feedback");
}

#[cfg(unix)]
#[tokio::test]
async fn a_config_from_a_pipe_is_not_read_again() {
    use tokio::io::{AsyncBufReadExt, BufReader};

    let mut child = command()
        .args([
            "serve",
            "--config",
            "/dev/stdin",
            "--store",
            "memory",
            "--listen",
            "127.0.0.1:0",
        ])
        .stdin(std::process::Stdio::piped())
        .stderr(std::process::Stdio::piped())
        .spawn()
        .unwrap();
    let config = Model::start().await.config();
    child
        .stdin
        .take()
        .unwrap()
        .write_all(config.as_bytes())
        .await
        .unwrap();
    let mut log = BufReader::new(child.stderr.take().unwrap()).lines();
    let line = soon(log.next_line()).await.unwrap().unwrap();
    let (_, rest) = line.split_once("listening on ").unwrap();
    let url = format!("{}/config/reload", rest.split(' ').next().unwrap());
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    Reply::to(client.post(url)).await.problem(409, "conflict");
}
