//! Tests of how long a model is retried.

use std::future::ready;

use axum::http::StatusCode;

use super::*;
use crate::decision::Fault;

#[tokio::test(start_paused = true)]
async fn a_silent_model_gets_one_timeout_before_a_hand_over_and_otherwise_30_seconds() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", silent.local_addr().unwrap());
    for (can_hand_over, timeout_ms, expected) in
        [(true, 4000, 4), (false, 4000, 30), (false, 45_000, 45)]
    {
        let config = json!({"url": url, "retries": 10, "timeout_ms": timeout_ms});
        let settings = settings(Format::SystemOne, &config).unwrap();
        let model = RemoteModel::new(settings, &Redactor::default(), &Tls::default());
        let mut query = yes_no(&["a"]);
        query.context.can_hand_over = can_hand_over;
        let started = Instant::now();
        model.decide(&query).await.unwrap_err();
        let seconds = started.elapsed().as_secs();
        // The last retry is not started if its backoff would end too late.
        let earliest = if expected == 30 { 20 } else { expected };
        assert!((earliest..=expected).contains(&seconds), "{seconds} s");
    }
}

#[tokio::test]
async fn a_wait_that_would_end_after_30_seconds_is_not_started() {
    let reply = |_| ready((StatusCode::TOO_MANY_REQUESTS, [("retry-after", "31")]).into_response());
    let model = TestModel::new(Format::SystemOne, json!({}), reply).await;
    let error = model.decide(&yes_no(&["a"])).await.unwrap_err();
    assert_eq!((error.fault, model.bodies().len()), (Fault::Status(429), 1));
}
