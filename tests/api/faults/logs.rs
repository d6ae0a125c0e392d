//! Tests of what the log contains, and of what it must never contain.

use axum::http::StatusCode;
use axum::response::IntoResponse;
use reqwest::Method;
use serde_json::{Value, json};

use super::{begin, metric};
use crate::support::{Mock, Model, Reply, Seen, TestApp, eventually, routing};

/// Returns the log at its most verbose level, after requests that succeed and fail in many ways.
/// Every value that must stay out of the log contains the word `private`.
async fn log_after_mixed_requests(format: &str) -> String {
    let server = Mock::start(async |seen: Seen| {
        let echo = format!("{} {:?} {}", seen.path, seen.headers, seen.text);
        match &seen.path {
            path if path.starts_with("/model") && !seen.text.contains("fail") => {
                Model::answer(&seen)
            }
            path if path.starts_with("/fine") => echo.into_response(),
            _ => (StatusCode::BAD_REQUEST, echo).into_response(),
        }
    })
    .await;
    let url = &server.url;
    let config = format!(
        r#"
        server = {{ log_format = "{format}" }}
        keys = [{{ name = "ops", key = "private-key", role = "admin" }}]
        models = [{{ kind = "systemone", model = "m", url = "{url}/model?k=private-query", api_key = "${{MODEL_KEY}}" }}]
        agents = [{{ name = "cardless", protocol = "a2a", url = "{url}/card?k=private-query", enabled = false }}]
        "#
    );
    let env = [("RUST_LOG", "trace"), ("MODEL_KEY", "private-model-key")];
    let mut app = TestApp::start_with(&config, &env).await;
    app.key = Some("private-key".into());
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let gone = format!("http://{}", closed.local_addr().unwrap());
    for (name, url) in [("fine", url.as_str()), ("broken", url), ("gone", &gone)] {
        let url = format!("{url}/{name}?k=private-query&q={{{{input}}}}");
        app.register(json!({"name": name, "url": url, "headers": {"x-key": "private-header"}}))
            .await;
    }
    for input in ["fine=0.98", "broken=0.98", "gone=0.98", "fail"] {
        for stream in [false, true] {
            let input = format!("{input} private-input");
            let request = json!({
                "input": input, "stream": stream, "context": {"user": "private-context"}, "conversation_id": "private-id"
            });
            app.post("/route", request).await;
        }
    }
    app.post("/route", json!({"private-field": "private-value"}))
        .await;
    for path in [
        "/agents?tag=private-query",
        "/conversations/private-id",
        "/private-path",
    ] {
        app.get(path).await;
    }
    Reply::to(
        app.client
            .get(format!("{}/agents", app.url))
            .bearer_auth("private-guess"),
    )
    .await;

    let last = app
        .request(Method::POST, "/route")
        .header("x-request-id", "job-17");
    Reply::to(last.body(r#"{"input": "private-input", "agent": "broken"}"#)).await;
    app.delete("/agents/fine").await.expect(204);
    let log = app.log_with("DELETE").await;
    assert!(!log.contains("private"), "{log}");
    log
}

#[tokio::test]
async fn a_plain_log_names_the_request_and_contains_nothing_private() {
    let log = log_after_mixed_requests("plain").await;
    let lines: Vec<_> = log
        .lines()
        .filter(|line| line.contains("request_id=\"job-17\""))
        .collect();
    assert_eq!(lines.len(), 2, "{log}");
    assert!(
        lines[0].contains("agent=\"broken\"") && lines[1].contains("status=502"),
        "{log}"
    );
}

#[tokio::test]
async fn a_json_log_has_one_object_per_line_and_contains_nothing_private() {
    let log = log_after_mixed_requests("json").await;
    let lines = log
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap());
    let lines: Vec<_> = lines
        .filter(|line| line["request_id"] == "job-17")
        .collect();
    let fields =
        |line: &Value| json!([line["level"], line["agent"], line["route"], line["status"]]);
    assert_eq!(
        lines.iter().map(fields).collect::<Value>(),
        json!([["WARN", "broken", null, 400], ["INFO", null, "/route", 502]])
    );
}

#[tokio::test]
async fn a_request_is_logged_and_counted_by_how_it_ended() {
    let (app, _model, agents) = routing("", &["a", "failing", "hanging"]).await;
    let counted = async |status: u16, count: f64| {
        let series = format!(r#"router_requests_total{{route="/route",status="{status}"}}"#);
        eventually(async || metric(&app, &series).await == count).await;
    };
    let to = |agent| json!({"input": "hi", "agent": agent});

    let waiting = begin(&app, to("hanging"));
    agents.arrived(1).await;
    drop(waiting);
    counted(499, 1.0).await;
    app.log_with("the client hung up").await;
    drop(app.stream("/route", to("hanging")).await);
    counted(499, 2.0).await;

    app.stream("/route", to("failing")).await.rest().await;
    counted(502, 1.0).await;
    app.log_with(r#"status=502 code="agents_failed""#).await;
    app.stream("/route", to("a")).await.rest().await;
    counted(200, 1.0).await;
}

#[tokio::test]
async fn a_mistyped_log_level_does_not_silence_the_log() {
    let model = Model::start().await;
    let app = TestApp::start_with(&model.config(), &[("RUST_LOG", "bogus==x")]).await;
    app.log_with("RUST_LOG is not valid").await;
}

#[tokio::test]
async fn probes_are_never_logged_and_at_the_level_warn_only_failures_are() {
    let model = Model::start().await;
    let agents = Mock::agents().await;
    // The harness needs the line that gives the address.
    for (level, lines) in [("info", 7), ("warn,decision_router::cli::serve=info", 2)] {
        let config = format!("{}[breaker]\nfailures = 1\n", model.config());
        let app = TestApp::start_with(&config, &[("RUST_LOG", level)]).await;
        app.register(agents.named(&["a", "unavailable"])).await;
        app.get("/healthz").await;
        app.get("/readyz").await;
        app.route(json!({"input": "hi", "agent": "a"})).await;
        app.post("/route", json!({"input": "hi", "agent": "unavailable"}))
            .await;
        let logged = async || {
            let log = app.log_with("").await;
            let (_, after_start) = log.split_once("listening on").unwrap();
            after_start
                .lines()
                .skip(1)
                .map(String::from)
                .collect::<Vec<_>>()
        };
        eventually(async || logged().await.len() >= lines).await;
        let logged = logged().await;
        let warnings = logged.iter().filter(|line| line.contains("WARN")).count();
        assert_eq!((logged.len(), warnings), (lines, 2), "{logged:#?}");
    }
}

#[tokio::test]
async fn a_request_id_that_is_too_long_or_not_visible_is_replaced_by_the_replys_id() {
    let (app, _model, agents) = routing("", &["a"]).await;
    for (sent, is_kept) in [
        ("x".repeat(128), true),
        ("x".repeat(129), false),
        ("a b".into(), false),
    ] {
        let request = app
            .request(Method::POST, "/route")
            .header("x-request-id", &sent);
        let reply = Reply::to(request.body(r#"{"input": "hi"}"#)).await;
        let expected = if is_kept {
            &sent
        } else {
            reply.json["id"].as_str().unwrap()
        };
        assert_eq!(reply.header("x-request-id"), expected);
        assert_eq!(agents.last().header("x-request-id"), Some(expected));
        app.log_with(&format!("request_id=\"{expected}\"")).await;
    }
}
