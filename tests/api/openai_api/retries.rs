//! Tests of a client's retries when it sends no idempotency key.

use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};

use super::{CHAT, chat};
use crate::support::{Mock, Reply, TestApp, routing};

fn attempt(app: &TestApp, body: &Value, retry_count: u32) -> RequestBuilder {
    let request = app.request(Method::POST, CHAT).body(body.to_string());
    request.header("x-stainless-retry-count", retry_count)
}

#[tokio::test]
async fn a_failure_is_424_if_an_agent_without_retries_may_have_acted() {
    let (app, _model, agents) =
        routing("[routers.many]\nactivation_threshold = 0.5", &["fail"]).await;
    app.register(json!([
        {"name": "hang", "url": format!("{}/hang", agents.url), "timeout_ms": 50},
        {"name": "safe", "url": format!("{}/fail", agents.url), "retries": 1},
        {"name": "away", "url": "http://127.0.0.1:1"},
    ]))
    .await;
    for (body, status, kind, should_retry) in [
        (
            chat("agent/fail", "x"),
            424,
            "invalid_request_error",
            "false",
        ),
        (
            chat("agent/hang", "x"),
            424,
            "invalid_request_error",
            "false",
        ),
        (
            chat("router/many", "safe=0.9 fail=0.9"),
            424,
            "invalid_request_error",
            "false",
        ),
        (chat("agent/safe", "x"), 502, "server_error", "false"),
        (chat("agent/away", "x"), 502, "server_error", ""),
    ] {
        let reply = app.post(CHAT, body.clone()).await;
        assert_eq!(reply.header("x-should-retry"), should_retry, "{body}");
        let plain = reply.expect(status);
        let (_, streamed) = app.stream(CHAT, body).await.rest().await.pop().unwrap();
        for error in [&plain["error"], &streamed["error"]] {
            assert_eq!(
                (&error["code"], &error["type"]),
                (&json!("agents_failed"), &json!(kind))
            );
        }
    }
    let body = json!({"input": "x", "agent": "fail"});
    app.post("/route", body).await.problem(502, "agents_failed");
}

#[tokio::test]
async fn a_retry_of_what_an_agent_was_sent_is_refused_but_stop_and_regenerate_work() {
    let (app, _model, agents) = routing("", &["hang", "a"]).await;
    let body = chat("agent/hang", "file a ticket");
    for calls in 1..=2 {
        let first = tokio::spawn(attempt(&app, &body, 0).send());
        agents.arrived(calls).await;
        let while_running = Reply::to(attempt(&app, &body, 1)).await;
        first.abort();
        agents.ended(calls).await;
        for retry in [while_running, Reply::to(attempt(&app, &body, 2)).await] {
            assert_eq!(retry.expect(424)["error"]["code"], "outcome_unknown");
        }
        assert_eq!(agents.seen().len(), calls);
    }

    let answered = chat("agent/a", "file a ticket");
    Reply::to(attempt(&app, &answered, 0)).await.expect(200);
    Reply::to(attempt(&app, &answered, 1)).await.expect(424);
    let elsewhere = attempt(&app, &answered, 1).header("x-conversation-id", "other");
    Reply::to(elsewhere).await.expect(200);
}

#[tokio::test]
async fn a_retry_goes_through_if_the_attempt_before_it_cannot_have_acted_twice() {
    let (app, _model, agents) = routing("", &["a"]).await;
    let safe = json!({"name": "safe", "url": format!("{}/safe", agents.url), "retries": 1});
    app.register(safe).await;
    for count in 0..2 {
        Reply::to(attempt(&app, &chat("agent/safe", "x"), count))
            .await
            .expect(200);
    }

    // The user regenerates an answer while the agent is away, and the client retries that.
    let body = chat("agent/a", "x");
    let move_agent = async |url: &str| {
        app.send(Method::PATCH, "/agents/a", json!({"url": url}))
            .await
            .expect(200);
    };
    Reply::to(attempt(&app, &body, 0)).await.expect(200);
    move_agent("http://127.0.0.1:1").await;
    Reply::to(attempt(&app, &body, 0)).await.expect(502);
    let returned = Mock::agents().await;
    move_agent(&returned.url).await;
    Reply::to(attempt(&app, &body, 1)).await.expect(200);
    Reply::to(attempt(&app, &body, 2)).await.expect(424);
    assert_eq!(returned.seen().len(), 1);
}
