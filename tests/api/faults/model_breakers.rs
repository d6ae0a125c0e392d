//! Tests that a model's breaker counts only the model's own failures, and each of them once.

use futures_util::future::join_all;
use serde_json::json;

use super::{begin, held_model, metric};
use crate::support::{Mock, Model, TestApp};

const OPEN: &str = "router_model_breaker_open";
const FAILED: &str = "router_model_calls_total{model=\"double\",outcome=\"failed\"}";

/// `config` continues the model's entry.
async fn serving(model: &Mock, failures: u32, config: &str) -> (TestApp, Mock) {
    let breaker = format!("[breaker]\nfailures = {failures}\ncooldown_ms = 3600000\n");
    let app = TestApp::start(&format!("{breaker}{}{config}", Model::config_for(model))).await;
    let agents = Mock::agents().await;
    app.register(agents.named(&["a", "b", "c"])).await;
    (app, agents)
}

#[tokio::test]
async fn a_shared_call_that_times_out_counts_once_even_if_the_deadline_ends_its_retry() {
    let (model, _release) = held_model().await;
    let config = "timeout_ms = 2000\n[routing]\ntimeout_ms = 4000\n";
    let (app, _agents) = serving(&model, 2, config).await;
    for (calls, open) in [(1, 0.0), (2, 1.0)] {
        let waiters = (0..6).map(|_| begin(&app, json!({"input": "a=0.99"})));
        for reply in join_all(waiters).await {
            reply.unwrap().problem(504, "decision_timeout");
        }
        assert_eq!(model.seen().len(), 2 * calls);
        assert_eq!(metric(&app, FAILED).await, calls as f64);
        assert_eq!(metric(&app, OPEN).await, open);
    }
}

#[tokio::test]
async fn time_spent_on_the_shortlist_is_not_held_against_the_model() {
    let model = Model::start().await;
    let (app, _agents) = serving(&model, 1, "shortlist = 2\n[routing]\ntimeout_ms = 5\n").await;
    let request = |n| json!({"input": format!("{n} {}", "my parcel is late ".repeat(400))});
    let replies = join_all((0..16).map(|n| begin(&app, request(n)))).await;
    assert!(replies.into_iter().any(|it| it.unwrap().status != 200));
    assert_eq!(metric(&app, OPEN).await, 0.0);
}

#[tokio::test]
async fn rate_limits_and_a_wait_for_max_concurrency_do_not_count() {
    let limited = Mock::start(async |_| axum::http::StatusCode::TOO_MANY_REQUESTS).await;
    let (app, _agents) = serving(&limited, 1, "retries = 0\n").await;
    let reply = app.post("/route", json!({"input": "a=0.99"})).await;
    reply.problem(502, "decision_failed");
    assert_eq!(metric(&app, OPEN).await, 0.0);

    let (model, _release) = held_model().await;
    let config = "max_concurrency = 1\ntimeout_ms = 1000\nretries = 0\n";
    let (app, _agents) = serving(&model, 3, config).await;
    let requests = (0..6).map(|n| begin(&app, json!({"input": format!("a=0.99 {n}")})));
    let replies = join_all(requests).await;
    assert!(replies.into_iter().any(|it| it.unwrap().status == 503));
    let reached = model.seen().len();
    assert_eq!(metric(&app, OPEN).await, f64::from(reached >= 3));
}

#[tokio::test]
async fn a_model_that_is_down_counts_and_an_unusable_answer_does_not() {
    let (hanging, _release) = held_model().await;
    let cut_off = Mock::start(async |_| {
        // The start is long enough to be sent before the failure.
        let start = std::iter::repeat_with(|| Ok(" ".repeat(65_536))).take(20);
        let chunks = start.chain([Err(std::io::Error::other("cut"))]);
        axum::body::Body::from_stream(futures_util::stream::iter(chunks))
    })
    .await;
    let mut unreachable = Mock::start(async |_| "").await;
    // A bound socket that does not listen refuses connections.
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind(([127, 0, 0, 1], 0).into()).unwrap();
    unreachable.url = format!("http://{}", closed.local_addr().unwrap());
    let reports_error = Mock::start(async |_| r#"{"error": "no credit"}"#).await;
    let too_large = Mock::start(async |_| " ".repeat(5 << 20)).await;
    for (model, timeout_ms, open) in [
        (hanging, 50, 1.0),
        (cut_off, 60_000, 0.0),
        (unreachable, 60_000, 1.0),
        (reports_error, 60_000, 0.0),
        (too_large, 60_000, 0.0),
    ] {
        let config = format!("retries = 0\ntimeout_ms = {timeout_ms}\n");
        let (app, _agents) = serving(&model, 1, &config).await;
        let reply = app.post("/route", json!({"input": "a=0.99"})).await;
        assert_eq!(metric(&app, FAILED).await, 1.0, "{}", reply.text);
        assert_eq!(metric(&app, OPEN).await, open, "{}", reply.text);
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn running_out_of_files_is_an_overload_and_does_not_count() {
    let (model, _release) = held_model().await;
    let (app, agents) = serving(&model, 1, "max_questions = 1\nretries = 0\n").await;
    let names: Vec<_> = (0..60).map(|n| format!("n{n}")).collect();
    let names: Vec<_> = names.iter().map(String::as_str).collect();
    app.register(agents.named(&names)).await;
    let open_files = std::fs::read_dir(format!("/proc/{}/fd", app.pid())).unwrap();
    let limit = open_files.count() as u64 + 8;
    let files = rlimit::Resource::NOFILE;
    rlimit::prlimit(app.pid() as i32, files, Some((limit, limit)), None).unwrap();

    let request = json!({"input": "hi", "activation_threshold": 0.5});
    let reply = app.post("/route", request).await;
    assert!(reply.problem(503, "overloaded").contains("open files"));
    assert_eq!(metric(&app, OPEN).await, 0.0);
}
