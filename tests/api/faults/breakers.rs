//! Tests of circuit breakers: what opens them, what must not, and how they close.

use std::sync::Arc;
use std::sync::atomic::AtomicU16;
use std::sync::atomic::Ordering::Relaxed;

use axum::body::Body;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};

use super::{begin, failure, held_model, metric};
use crate::support::{Mock, Model, Seen, TestApp, each, eventually, routing};

/// A breaker that opens after two failures, and stays open for longer than any test runs.
const LONG_COOLDOWN: &str = "[breaker]\nfailures = 2\ncooldown_ms = 3600000\n";
const SHORT_COOLDOWN: &str = "[breaker]\nfailures = 2\ncooldown_ms = 50\n";

/// Starts a mock model or agent that answers with the status that the test has set.
async fn switchable(status: u16) -> (Mock, Arc<AtomicU16>) {
    let status = Arc::new(AtomicU16::new(status));
    let current = Arc::clone(&status);
    let server = Mock::start(move |seen: Seen| {
        std::future::ready(match current.load(Relaxed) {
            200 if seen.path == "/" => Model::answer(&seen),
            status => StatusCode::from_u16(status).unwrap().into_response(),
        })
    });
    (server.await, status)
}

async fn router_with_model(model: &Mock, config: &str) -> (TestApp, Mock) {
    let config = format!("{}retries = 0\n{config}", Model::config_for(model));
    let app = TestApp::start(&config).await;
    let agents = Mock::agents().await;
    app.register(agents.named(&["a", "b"])).await;
    (app, agents)
}

fn to(agent: &str) -> Value {
    json!({"input": "hi", "agent": agent})
}

async fn breaker(app: &TestApp, agent: &str) -> Value {
    app.get(&format!("/agents/{agent}")).await.expect(200)["breaker"].take()
}

#[tokio::test]
async fn an_open_breaker_fails_without_calling_its_agent_while_the_others_work() {
    let (app, _model, agents) = routing(LONG_COOLDOWN, &["unavailable", "fine"]).await;
    for code in ["agent_error", "agent_error", "circuit_open"] {
        assert_eq!(failure(&app, to("unavailable")).await, code);
    }
    assert_eq!(agents.seen().len(), 2);
    app.route(to("fine")).await;
    let listed = app.get("/agents").await.expect(200);
    assert_eq!(
        each(&listed["agents"], "breaker"),
        json!(["open", "closed"])
    );
    assert_eq!(
        metric(&app, "router_agent_breaker_open{agent=\"unavailable\"}").await,
        1.0
    );

    let patch = async |change| {
        let reply = app
            .send(reqwest::Method::PATCH, "/agents/unavailable", change)
            .await;
        reply.expect(200)["breaker"].take()
    };
    assert_eq!(patch(json!({"description": "Reworded"})).await, "open");
    assert_eq!(
        patch(json!({"url": format!("{}/moved", agents.url)})).await,
        "closed"
    );
    app.route(to("unavailable")).await;
}

#[tokio::test]
async fn an_agents_breaker_closes_by_itself_once_a_probe_succeeds() {
    let (app, _model, _agents) = routing(SHORT_COOLDOWN, &["other"]).await;
    let (agent, status) = switchable(503).await;
    app.register(agent.named(&["a"])).await;
    for _ in 0..2 {
        failure(&app, to("a")).await;
    }
    for answer in [503, 200] {
        eventually(async || breaker(&app, "a").await == "half_open").await;
        status.store(answer, Relaxed);
        app.post("/route", to("a")).await;
        assert_eq!(breaker(&app, "a").await == "closed", answer == 200);
    }
    assert_eq!(agent.seen().len(), 4);
}

#[tokio::test]
async fn one_caller_cannot_open_an_agents_breaker_but_its_own_timeouts_do() {
    let (app, _model, agents) = routing(LONG_COOLDOWN, &["hanging"]).await;
    let (picky, status) = switchable(400).await;
    app.register(picky.named(&["picky"])).await;
    for (refusal, round) in [400, 404, 429].into_iter().zip(1..) {
        let call = begin(&app, to("hanging"));
        agents.arrived(round).await;
        drop(call);
        agents.ended(round).await;
        status.store(refusal, Relaxed);
        assert_eq!(failure(&app, to("picky")).await, "agent_error");
    }
    for _ in 0..3 {
        let short_deadline = json!({"input": "hi", "agent": "hanging", "timeout_ms": 30});
        assert_eq!(failure(&app, short_deadline).await, "agent_timeout");
    }
    assert_eq!(breaker(&app, "hanging").await, "closed");
    assert_eq!(breaker(&app, "picky").await, "closed");

    let url = format!("{}/hanging", agents.url);
    app.register(json!({"name": "late", "url": url, "timeout_ms": 30}))
        .await;
    for code in ["agent_timeout", "agent_timeout", "circuit_open"] {
        assert_eq!(failure(&app, to("late")).await, code);
    }
}

#[tokio::test]
async fn a_model_with_an_open_breaker_is_not_asked_and_the_error_reports_it() {
    let (model, _) = switchable(503).await;
    let (app, _agents) = router_with_model(&model, LONG_COOLDOWN).await;
    for expected in ["answered 503", "answered 503", "circuit_open"] {
        let reply = app.post("/route", json!({"input": "a=0.9"})).await;
        assert!(
            reply.problem(502, "decision_failed").contains(expected),
            "{}",
            reply.text
        );
    }
    assert_eq!(model.seen().len(), 2);
    assert_eq!(metric(&app, "router_model_breaker_open").await, 1.0);
}

#[tokio::test]
async fn a_models_breaker_closes_by_itself() {
    let (model, status) = switchable(503).await;
    let (app, _agents) = router_with_model(&model, SHORT_COOLDOWN).await;
    let ask = async || app.post("/route", json!({"input": "a=0.99"})).await.status;
    assert_eq!([ask().await, ask().await], [502, 502]);
    assert_eq!(metric(&app, "router_model_breaker_open").await, 1.0);
    status.store(200, Relaxed);
    eventually(async || ask().await == 200).await;
    assert_eq!(metric(&app, "router_model_breaker_open").await, 0.0);
}

#[tokio::test]
async fn one_caller_cannot_open_a_models_breaker() {
    let (model, release) = held_model().await;
    let (app, _agents) = router_with_model(&model, LONG_COOLDOWN).await;
    for round in 1..=3 {
        let call = begin(&app, json!({"input": "a=0.99"}));
        model.arrived(round).await;
        drop(call);
        model.ended(round).await;
    }
    for _ in 0..3 {
        let short_deadline = app
            .post("/route", json!({"input": "a=0.99", "timeout_ms": 30}))
            .await;
        short_deadline.problem(504, "decision_timeout");
    }
    release.send_replace(true);
    for _ in 0..3 {
        let refused = app.post("/route", json!({"input": "down"})).await;
        assert!(
            refused
                .problem(502, "decision_failed")
                .contains("answered 400")
        );
    }
    app.route(json!({"input": "a=0.99"})).await;
}

#[tokio::test]
async fn a_model_that_hangs_is_skipped_for_the_next_under_the_default_timeouts() {
    let (hanging, _release) = held_model().await;
    let next = Model::start().await;
    let app = TestApp::start(&(Model::config_for(&hanging) + &next.config())).await;
    let agents = Mock::agents().await;
    app.register(agents.named(&["a", "b"])).await;
    let ask = |n| app.route(json!({"input": format!("a=0.99 {n}")}));
    join_all((0..5).map(ask)).await;
    assert_eq!(metric(&app, "router_model_breaker_open").await, 1.0);
    ask(5).await;
    assert_eq!(hanging.seen().len(), 5);
}

#[tokio::test]
async fn an_input_too_long_for_a_url_or_a_header_does_not_count_against_the_agent() {
    let (app, _model, agents) = routing(LONG_COOLDOWN, &[]).await;
    app.register(json!([
        {"name": "by-url", "url": format!("{}/a?q={{{{input}}}}", agents.url)},
        {"name": "by-header", "url": format!("{}/a", agents.url), "headers": {"x-q": "{{input}}"}},
    ]))
    .await;
    for agent in ["by-url", "by-header"] {
        for bytes in [33_000, 70_000, 1_000_000] {
            let long = json!({"input": "x".repeat(bytes), "agent": agent});
            assert_eq!(failure(&app, long).await, "template_failed");
        }
        assert_eq!(breaker(&app, agent).await, "closed");
        app.route(json!({"input": "x".repeat(32_000), "agent": agent}))
            .await;
    }
}

#[tokio::test]
async fn the_deadline_of_the_whole_request_opens_no_breaker() {
    let (model, _never) = held_model().await;
    let config = format!("{LONG_COOLDOWN}[routing]\ntimeout_ms = 500\n");
    let (app, agents) = router_with_model(&model, &config).await;
    app.register(agents.named(&["hanging"])).await;
    for _ in 0..3 {
        assert_eq!(failure(&app, to("hanging")).await, "agent_timeout");
        app.post("/route", json!({"input": "hi"}))
            .await
            .problem(504, "decision_timeout");
    }
    assert_eq!(breaker(&app, "hanging").await, "closed");
    assert_eq!(metric(&app, "router_model_breaker_open").await, 0.0);
}

#[tokio::test]
async fn the_log_says_when_a_breaker_opens_and_closes() {
    let (model, status) = switchable(503).await;
    let (app, _agents) = router_with_model(&model, SHORT_COOLDOWN).await;
    for _ in 0..2 {
        app.post("/route", json!({"input": "a=0.99"})).await;
    }
    let log = app.log_with("keeps failing, so its breaker is open").await;
    assert!(log.contains(r#"code="model_error" status=503"#), "{log}");
    status.store(200, Relaxed);
    eventually(async || app.post("/route", json!({"input": "a=0.99"})).await.status == 200).await;
    app.log_with("answers again, and its breaker is closed")
        .await;
}

#[tokio::test]
async fn a_call_counts_once_however_often_it_is_retried() {
    let (app, _model, agents) = routing(LONG_COOLDOWN, &[]).await;
    app.register(json!({"name": "a", "url": format!("{}/unavailable", agents.url), "retries": 2}))
        .await;
    for (attempts, state) in [(3, "closed"), (6, "open")] {
        assert_eq!(failure(&app, to("a")).await, "agent_error");
        assert_eq!(agents.seen().len(), attempts);
        assert_eq!(breaker(&app, "a").await, state);
    }
}

#[tokio::test]
async fn of_all_statuses_only_502_503_and_504_open_a_breaker() {
    for status in [400, 429, 500, 501, 502, 503, 504, 507, 529] {
        let (server, _) = switchable(status).await;
        let (app, _agents) = router_with_model(&server, LONG_COOLDOWN).await;
        app.register(server.named(&["c"])).await;
        for _ in 0..2 {
            failure(&app, to("c")).await;
            app.post("/route", json!({"input": "a=0.99"})).await;
        }
        let open = f64::from(matches!(status, 502..=504));
        for series in ["router_agent_breaker_open", "router_model_breaker_open"] {
            assert_eq!(metric(&app, series).await, open, "{series}, {status}");
        }
    }
}

#[tokio::test]
async fn a_probe_that_is_answered_with_500_shows_that_the_server_is_back() {
    let (server, status) = switchable(503).await;
    let (app, _agents) = router_with_model(&server, SHORT_COOLDOWN).await;
    app.register(server.named(&["c"])).await;
    let open_after_calls = async || {
        failure(&app, to("c")).await;
        app.post("/route", json!({"input": "a=0.99"})).await;
        metric(&app, "router_agent_breaker_open").await
            + metric(&app, "router_model_breaker_open").await
    };
    eventually(async || open_after_calls().await == 2.0).await;
    status.store(500, Relaxed);
    eventually(async || open_after_calls().await == 0.0).await;
}

#[tokio::test]
async fn a_probe_excludes_other_calls_only_until_its_first_bytes() {
    let (begin_answer, answer_may_begin) = tokio::sync::watch::channel(false);
    let agent = Mock::start(move |seen: Seen| {
        let mut may_begin = answer_may_begin.clone();
        async move {
            match seen.number {
                0 | 1 => StatusCode::BAD_GATEWAY.into_response(),
                2 => {
                    may_begin.wait_for(|may| *may).await.ok();
                    let start = stream::iter([std::io::Result::Ok("It begins")]);
                    Body::from_stream(start.chain(stream::pending())).into_response()
                }
                _ => "done".into_response(),
            }
        }
    })
    .await;
    let (app, _model, _agents) = routing(SHORT_COOLDOWN, &[]).await;
    app.register(agent.named(&["a"])).await;
    for _ in 0..2 {
        failure(&app, to("a")).await;
    }
    eventually(async || breaker(&app, "a").await == "half_open").await;
    let mut probe = app.stream("/route", to("a")).await;
    agent.arrived(3).await;
    assert_eq!(failure(&app, to("a")).await, "circuit_open");

    begin_answer.send_replace(true);
    while probe.next().await.unwrap().0 != "delta" {}
    assert_eq!(app.route(to("a")).await["output"], "done");
}

#[tokio::test]
async fn a_probe_that_gets_only_headers_opens_the_breaker_again() {
    let silent = async |_| Body::from_stream(stream::pending::<std::io::Result<String>>());
    let agent = Mock::start(silent).await;
    let (app, _model, _agents) = routing(SHORT_COOLDOWN, &[]).await;
    app.register(json!({"name": "a", "url": agent.url, "timeout_ms": 500}))
        .await;
    for _ in 0..2 {
        assert_eq!(failure(&app, to("a")).await, "agent_timeout");
    }
    eventually(async || breaker(&app, "a").await == "half_open").await;
    assert_eq!(failure(&app, to("a")).await, "agent_timeout");
    assert_ne!(breaker(&app, "a").await, "closed");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn running_out_of_files_is_an_overload_and_opens_no_breaker() {
    let names: Vec<_> = (0..64).map(|n| format!("a{n}")).collect();
    let names: Vec<_> = names.iter().map(String::as_str).collect();
    let (app, _model, _agents) = routing("[breaker]\nfailures = 1\n", &names).await;
    let open_files = std::fs::read_dir(format!("/proc/{}/fd", app.pid())).unwrap();
    let limit = open_files.count() as u64 + 8;
    let files = rlimit::Resource::NOFILE;
    rlimit::prlimit(app.pid() as i32, files, Some((limit, limit)), None).unwrap();

    let everyone =
        json!({"input": "hi", "activation_threshold": 0.005, "tool_execution_mode": "PARALLEL"});
    let reply = app.route(everyone).await;
    assert_eq!(reply["status"], "partial");
    let results = reply["results"].as_array().unwrap();
    for error in results.iter().filter_map(|result| result.get("error")) {
        assert_eq!(error["code"], "overloaded", "{error}");
        assert!(error["message"].as_str().unwrap().contains("open files"));
    }
    assert_eq!(metric(&app, "router_agent_breaker_open").await, 0.0);
}

#[tokio::test]
async fn a_reply_that_is_cut_off_too_large_or_read_slowly_does_not_count() {
    let agent = Mock::start(async |seen: Seen| {
        let text = stream::repeat_with(|| Ok("x".repeat(65_536)));
        if seen.path == "/cut" {
            let broken = stream::iter([Err(std::io::Error::other("broken"))]);
            Body::from_stream(text.take(20).chain(broken))
        } else {
            Body::from_stream(text)
        }
    })
    .await;
    let config = "[breaker]\nfailures = 1\ncooldown_ms = 3600000\n";
    let (app, _model, _agents) = routing(config, &[]).await;
    app.register(agent.named(&["cut", "endless"])).await;
    assert_eq!(failure(&app, to("cut")).await, "bad_reply");
    assert_eq!(breaker(&app, "cut").await, "closed");
    assert_eq!(failure(&app, to("endless")).await, "reply_too_large");
    assert_eq!(breaker(&app, "endless").await, "closed");

    let config = format!("{config}[limits]\nmax_reply_bytes = 200000000\n");
    let (app, _model, _agents) = routing(&config, &[]).await;
    app.register(json!({"name": "a", "url": agent.url, "timeout_ms": 3000}))
        .await;
    let _unread = app.stream("/route", to("a")).await;
    agent.arrived(3).await;
    let timeouts = r#"router_agent_results_total{agent="a",status="timeout"}"#;
    eventually(async || metric(&app, timeouts).await == 1.0).await;
    assert_eq!(breaker(&app, "a").await, "closed");
}
