//! Calling `http` agents: modes, order, failures, deadlines, retries and templates.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use axum::body::Body;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use futures_util::StreamExt;
use reqwest::Method;
use serde_json::json;
use tokio::sync::{Barrier, Notify};

use crate::support::{Mock, Model, Seen, TestApp, each, json_reply, routing};

const THRESHOLD: &str = "[routing]\nactivation_threshold = 0.5";
const ABC: &str = "a=0.9 b=0.9 c=0.9";

#[tokio::test]
async fn one_failing_agent_leaves_the_others_running() {
    let (app, _model, _agents) = routing(THRESHOLD, &["a", "fail", "c"]).await;
    let reply = app.route(json!({"input": "a=0.9 fail=0.9 c=0.9"})).await;
    assert_eq!(reply["status"], "partial");
    assert_eq!(reply["output"], json!({"a": "a answers", "c": "c answers"}));
    let message = "fail: answered 500 Internal Server Error: it broke";
    assert_eq!(
        reply["results"][1]["error"],
        json!({"code": "agent_error", "message": message, "status": 500})
    );
}

#[tokio::test]
async fn slow_agents_overlap_in_the_parallel_modes() {
    let (app, _model, _) =
        routing(&format!("{THRESHOLD}\n[server]\nworker_threads = 1"), &[]).await;
    let all_called = Arc::new(Barrier::new(3));
    let agents = Mock::start(move |_| {
        let all_called = Arc::clone(&all_called);
        async move { all_called.wait().await.is_leader().to_string() }
    })
    .await;
    app.register(agents.named(&["a", "b", "c"])).await;
    for (mode, in_effect) in [
        ("NONE", "PARALLEL"),
        ("parallel", "PARALLEL"),
        ("Parallel_Subscribe", "PARALLEL_SUBSCRIBE"),
    ] {
        let reply = app
            .route(json!({"input": ABC, "tool_execution_mode": mode}))
            .await;
        assert_eq!(
            (&reply["status"], &reply["tool_execution_mode"]),
            (&json!("ok"), &json!(in_effect))
        );
    }
}

#[tokio::test]
async fn sequential_mode_reads_each_whole_reply_and_passes_it_to_the_next_call() {
    let (app, _model, _) = routing(THRESHOLD, &[]).await;
    let finished = Arc::new(AtomicUsize::new(0));
    let agents = Mock::start(move |_| {
        let (finished, before) = (Arc::clone(&finished), finished.load(SeqCst));
        let late_end = futures_util::stream::once(async move {
            tokio::time::sleep(std::time::Duration::from_millis(30)).await;
            finished.fetch_add(1, SeqCst);
            before.to_string()
        });
        let body = futures_util::stream::iter(["after ".to_owned()]).chain(late_end);
        async { Body::from_stream(body.map(Ok::<_, std::io::Error>)) }
    })
    .await;
    app.register(agents.named(&["a", "b", "c"])).await;
    let reply = app
        .route(json!({"input": ABC, "tool_execution_mode": "SEQUENTIAL", "pass_outputs": true}))
        .await;
    assert_eq!(
        reply["output"],
        json!({"a": "after 0", "b": "after 1", "c": "after 2"})
    );
    assert_eq!(agents.seen()[0].json, json!({"input": ABC}));
    assert_eq!(
        agents.last().json["previous"],
        json!({"a": "after 0", "b": "after 1"})
    );
}

#[tokio::test]
async fn results_keep_their_order_when_the_first_agent_is_the_slowest() {
    let (app, _model, _) = routing(THRESHOLD, &[]).await;
    let release = Arc::new(Notify::new());
    let held = Arc::clone(&release);
    let agents = Mock::start(move |seen: Seen| {
        let held = Arc::clone(&held);
        async move {
            if seen.path == "/a" {
                held.notified().await;
            }
            "1"
        }
    })
    .await;
    app.register(agents.named(&["a", "b", "c"])).await;
    let mut events = app.stream("/route", json!({"input": ABC})).await;
    for expected in ["decision", "result", "result"] {
        assert_eq!(events.next().await.unwrap().0, expected);
    }
    release.notify_one();
    let (_, reply) = events.rest().await.pop().unwrap();
    assert_eq!(each(&reply["results"], "agent"), json!(["a", "b", "c"]));
    assert_eq!(reply["output"].to_string(), r#"{"a":1,"b":1,"c":1}"#);
}

#[tokio::test]
async fn abort_cancels_running_calls_and_skips_the_rest() {
    let (app, _model, agents) = routing(THRESHOLD, &["hang", "a", "fail", "c"]).await;
    let failed = app
        .post(
            "/route",
            json!({"input": "hang=0.9 fail=0.9", "on_error": "abort"}),
        )
        .await;
    failed.problem(502, "agents_failed");
    assert_eq!(
        each(&failed.json["results"], "status"),
        json!(["cancelled", "error"])
    );
    assert_eq!(failed.json["decision"]["selected"], json!(["hang", "fail"]));

    let request = json!({"input": "a=0.9 fail=0.9 c=0.9", "on_error": "abort", "tool_execution_mode": "SEQUENTIAL"});
    assert_eq!(
        each(&app.route(request).await["results"], "status"),
        json!(["ok", "error", "skipped"])
    );
    assert!(agents.seen().iter().all(|seen| seen.path != "/c"));
}

#[tokio::test]
async fn a_call_ends_at_the_agent_timeout_or_the_request_timeout() {
    let (app, _model, _agents) = routing(THRESHOLD, &["a", "hang", "c"]).await;
    let request = json!({"input": "a=0.9 hang=0.9 c=0.9", "timeout_ms": 3000, "tool_execution_mode": "SEQUENTIAL"});
    assert_eq!(
        each(&app.route(request).await["results"], "status"),
        json!(["ok", "timeout", "skipped"])
    );

    app.send(Method::PATCH, "/agents/hang", json!({"timeout_ms": 50}))
        .await
        .expect(200);
    let failed = app.post("/route", json!({"input": "hang=0.9"})).await;
    assert!(
        failed
            .problem(504, "agents_failed")
            .ends_with("hang did not answer within 0.05 s")
    );
}

#[tokio::test]
async fn a_client_disconnect_drops_the_upstream_call_and_nothing_is_retried() {
    let model = Mock::start(async |_| std::future::pending::<()>().await).await;
    let agents = Mock::agents().await;
    let app = TestApp::start(&Model::config_for(&model)).await;
    app.register(json!({"name": "hang", "url": format!("{}/hang", agents.url), "retries": 3}))
        .await;
    app.register(agents.named(&["b"])).await;
    for (upstream, request) in [
        (&model, json!({"input": "x"})),
        (&agents, json!({"input": "x", "agent": "hang"})),
    ] {
        let calling = app
            .request(Method::POST, "/route")
            .body(request.to_string())
            .send();
        tokio::select! { _ = calling => panic!("it answered"), () = upstream.arrived(1) => {} }
        upstream.ended(1).await;
    }
    app.route(json!({"input": "x", "agent": "b"})).await;
    assert_eq!((model.seen().len(), agents.seen().len()), (1, 2));
}

#[tokio::test]
async fn a_call_is_retried_only_if_retries_are_set_and_the_error_is_transient() {
    let (app, _model, _) = routing("", &[]).await;
    let agent = Mock::start(async |seen: Seen| match (seen.path.as_str(), seen.number) {
        ("/refuses", _) => StatusCode::BAD_REQUEST,
        (_, 0..=2) => StatusCode::SERVICE_UNAVAILABLE,
        _ => StatusCode::OK,
    })
    .await;
    for (name, retries, status, calls) in [
        ("once", 0, 502, 1),
        ("again", 2, 200, 4),
        ("refuses", 2, 502, 5),
    ] {
        app.register(
            json!({"name": name, "url": format!("{}/{name}", agent.url), "retries": retries}),
        )
        .await;
        app.post("/route", json!({"input": "x", "agent": name}))
            .await
            .expect(status);
        assert_eq!(agent.seen().len(), calls, "{name}");
    }
}

#[tokio::test]
async fn templates_let_an_existing_service_be_an_agent() {
    let (app, _model, _) = routing("", &[]).await;
    let service = Mock::start(async |_| json_reply(json!({"hits": [{"title": "Oslo"}]}))).await;
    app.register(json!({
        "name": "search", "url": format!("{}/v1/{{{{context.user}}}}?q={{{{input.q}}}}", service.url), "method": "put",
        "headers": {"x-user": "id {{context.user}}"}, "body": {"size": "{{input.n}}", "text": "Find {{input.q}}"},
        "output_pointer": "/hits/0/title",
    }))
    .await;
    let request =
        json!({"input": {"q": "a&b \"{{context}}\"", "n": 3}, "context": {"user": "u/1"}});
    assert_eq!(app.route(request).await["output"], "Oslo");
    let seen = service.last();
    assert_eq!(
        (&*seen.method, &*seen.path),
        ("PUT", "/v1/u%2F1?q=a%26b%20%22%7B%7Bcontext%7D%7D%22")
    );
    assert_eq!(seen.header("x-user"), Some("id u/1"));
    assert_eq!(
        seen.json,
        json!({"size": 3, "text": "Find a&b \"{{context}}\""})
    );

    let code = async |context| {
        let failed = app
            .post(
                "/route",
                json!({"input": {"q": "x", "n": 1}, "context": context}),
            )
            .await;
        failed.expect(502)["results"][0]["error"]["code"].clone()
    };
    assert_eq!(code(json!({})).await, "template_failed");
    assert_eq!(
        code(json!({"user": "a\r\nx-admin: 1"})).await,
        "template_failed"
    );
    assert_eq!(service.seen().len(), 1);
    app.send(
        Method::PATCH,
        "/agents/search",
        json!({"output_pointer": "/none"}),
    )
    .await
    .expect(200);
    assert_eq!(code(json!({"user": "u"})).await, "bad_reply");
}

#[tokio::test]
async fn numbers_of_any_length_pass_through_both_ways() {
    let (app, _model, _) = routing("", &[]).await;
    let echo = Mock::start(async |seen: Seen| seen.text).await;
    app.register(echo.named(&["echo"])).await;
    let body = r#"{"input":{"id":123456789012345678901234567890,"price":1.10}}"#;
    let reply = crate::support::Reply::to(app.request(Method::POST, "/route").body(body)).await;
    assert!(
        reply.text.contains(&format!(r#""output":{body}"#)),
        "{}",
        reply.text
    );
}

#[tokio::test]
async fn a_redirect_is_not_followed() {
    let (app, _model, elsewhere) = routing("", &[]).await;
    let target = elsewhere.url.clone();
    let agent = Mock::start(move |_| {
        std::future::ready(axum::response::Redirect::temporary(&target).into_response())
    })
    .await;
    app.register(agent.named(&["moved"])).await;
    let failed = app.post("/route", json!({"input": "x"})).await;
    assert!(
        failed
            .problem(502, "agents_failed")
            .contains("redirects are not followed")
    );
    assert!(elsewhere.seen().is_empty());
}

#[tokio::test]
async fn agents_are_reached_through_a_proxy_only_if_the_config_names_one() {
    let model = Model::start().await;
    let agents = Mock::agents().await;
    let proxy = Mock::start(async |_| "by proxy").await;
    let env = [("HTTP_PROXY", proxy.url.as_str()), ("NO_PROXY", "")];
    for (server, output) in [
        (String::new(), "a answers"),
        (format!("agent_proxy = '{}'", proxy.url), "by proxy"),
    ] {
        let app = TestApp::start_with(&format!("{}[server]\n{server}", model.config()), &env).await;
        app.register(agents.named(&["a"])).await;
        assert_eq!(app.route(json!({"input": "x"})).await["output"], output);
    }
}

#[tokio::test]
async fn a_router_that_is_its_own_agent_stops_after_eight_hops() {
    let (app, _model, _) = routing("", &[]).await;
    app.register(json!({"name": "self", "url": format!("{}/route", app.url), "retries": 2}))
        .await;
    app.post("/route", json!({"input": "x"}))
        .await
        .problem(508, "routing_loop");
    assert!(
        app.get("/metrics")
            .await
            .text
            .contains(r#"router_requests_total{route="/route",status="508"} 9"#)
    );
}
