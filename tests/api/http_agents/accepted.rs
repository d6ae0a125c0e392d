//! Tests of agents that answer with 202 and finish later.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::json;

use super::{SSE, Setup, assert_fails, assert_warns, chunked, framed, ok};
use crate::support::{Mock, Seen, json_reply};

fn at(status: u16, location: &str) -> Response {
    let status = StatusCode::from_u16(status).unwrap();
    (status, [("location", location.to_owned())]).into_response()
}

#[tokio::test]
async fn the_location_is_polled_with_the_agents_headers_until_it_has_the_result() {
    let agent = Mock::start(async |seen: Seen| match seen.number {
        0 => at(202, "runs/1?sig=x"),
        1 => (StatusCode::ACCEPTED, r#"{"answer": "still running"}"#).into_response(),
        2 => StatusCode::SERVICE_UNAVAILABLE.into_response(),
        3 => at(
            202,
            &format!("http://{}/runs/2", seen.header("host").unwrap()),
        ),
        4 => at(303, "/results/2"),
        _ => json_reply(json!({"answer": "done"})),
    });
    let fields =
        json!({"url": "/api/start", "headers": {"x-key": "s3cret"}, "output_pointer": "/answer"});
    let setup = Setup::new("", agent.await, fields).await;
    assert_eq!(setup.say("c", "go").await, ok("done"));
    let seen = setup.agent.seen();
    let requests = Vec::from_iter(seen.iter().map(|it| format!("{} {}", it.method, it.path)));
    let first = "GET /api/runs/1?sig=x";
    assert_eq!(
        requests,
        [
            "POST /api/start",
            first,
            first,
            first,
            "GET /runs/2",
            "GET /results/2"
        ]
    );
    assert!(seen.iter().all(|it| it.header("x-key") == Some("s3cret")));
}

#[tokio::test]
async fn a_body_is_the_answer_unless_it_lacks_the_output_pointer() {
    for (pointer, output) in [
        (Some("/ticket"), "T-1"),
        (Some("/answer"), "done"),
        (None, ""),
    ] {
        let agent = Mock::start(async |seen: Seen| match &*seen.method {
            "POST" => (
                StatusCode::ACCEPTED,
                [("location", "/run")],
                json_reply(json!({"ticket": "T-1"})),
            )
                .into_response(),
            _ => json_reply(json!({"answer": "done"})),
        });
        let setup = Setup::new("", agent.await, json!({"output_pointer": pointer})).await;
        let result = setup.result("go".into()).await;
        match output {
            "done" => assert_eq!(result, ok("done")),
            "" => assert_eq!(result["output"], json!({"ticket": "T-1"})),
            _ => assert_warns(&result, output, "its Location was not polled"),
        }
        assert_eq!(setup.agent.last().method == "GET", output == "done");
    }
}

#[tokio::test]
async fn a_polled_result_may_be_a_stream() {
    let agent = Mock::start(async |seen: Seen| match &*seen.method {
        "POST" => at(202, "/run"),
        _ => chunked(
            SSE,
            framed(SSE, &[json!({"t": "a"}), json!({"t": "b"})]).as_bytes(),
            5,
        ),
    });
    let setup = Setup::new("", agent.await, json!({"output_pointer": "/t"})).await;
    assert_eq!(setup.result("go".into()).await, ok("ab"));
}

#[tokio::test]
async fn no_poll_comes_before_retry_after_has_passed() {
    let arrivals = Arc::new(Mutex::new(Vec::new()));
    let recorded = Arc::clone(&arrivals);
    let agent = Mock::start(move |seen: Seen| {
        recorded.lock().unwrap().push(Instant::now());
        std::future::ready(match seen.json["input"].as_str() {
            Some(seconds) => {
                ([("retry-after", seconds.to_owned())], at(202, "/run")).into_response()
            }
            None => "done".into_response(),
        })
    });
    let setup = Setup::new("", agent.await, json!({})).await;
    assert_eq!(setup.say("c", "1").await, ok("done"));
    let times = arrivals.lock().unwrap().clone();
    assert!(times[1] - times[0] >= Duration::from_secs(1));

    assert_fails(
        &setup.say("c", "3600").await,
        "agent_timeout",
        "polled in 3600 s",
    );
    assert_eq!(setup.agent.seen().len(), 3);
}

#[tokio::test]
async fn polling_ends_at_the_deadline() {
    let agent = Mock::start(async |_| at(202, "/run")).await;
    let setup = Setup::new("", agent, json!({"timeout_ms": 500})).await;
    assert_fails(&setup.say("c", "go").await, "agent_timeout", "within 0.5 s");
}

#[tokio::test]
async fn a_failed_poll_is_an_error() {
    let agent = Mock::start(async |seen: Seen| match &*seen.method {
        "POST" => at(202, "/run"),
        _ => (StatusCode::NOT_FOUND, "no such run").into_response(),
    });
    let setup = Setup::new("", agent.await, json!({})).await;
    let cause = "a poll for the result failed: answered 404 Not Found: no such run";
    assert_fails(&setup.say("c", "go").await, "agent_error", cause);
}

#[tokio::test]
async fn another_origin_is_never_polled() {
    let elsewhere = Mock::agents().await;
    let target = format!("{}/run?sig=hush", elsewhere.url);
    let agent = Mock::start(move |seen: Seen| {
        std::future::ready(match seen.json["input"].as_str() {
            Some("later") => at(202, "/run"),
            Some("receipt") => (
                StatusCode::ACCEPTED,
                [("location", target.clone())],
                "queued",
            )
                .into_response(),
            _ => at(202, &target),
        })
    });
    let setup = Setup::new("", agent.await, json!({"headers": {"x-key": "s3cret"}})).await;
    let cause = format!("another origin, {}, which is not polled", elsewhere.url);
    for input in ["at once", "later"] {
        assert_fails(&setup.result(input.into()).await, "bad_reply", &cause);
    }
    assert_warns(&setup.result("receipt".into()).await, "queued", &cause);
    assert!(elsewhere.seen().is_empty());
}

#[tokio::test]
async fn an_accepted_request_without_a_result_has_a_warning() {
    let agent = Mock::start(async |seen: Seen| match seen.json["input"].as_str() {
        Some("empty") => StatusCode::ACCEPTED.into_response(),
        Some("receipt") => (StatusCode::ACCEPTED, "Accepted").into_response(),
        Some(_) => at(202, "/run"),
        None => StatusCode::NO_CONTENT.into_response(),
    });
    let setup = Setup::new("", agent.await, json!({})).await;
    assert_warns(
        &setup.result("empty".into()).await,
        "",
        "without a Location",
    );
    assert_warns(
        &setup.result("receipt".into()).await,
        "Accepted",
        "without a Location",
    );
    assert_warns(
        &setup.result("polled".into()).await,
        "",
        "without sending an answer",
    );
}
