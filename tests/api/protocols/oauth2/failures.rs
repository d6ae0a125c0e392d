//! Tests of token endpoints that fail, and of settings that are refused.

use axum::http::StatusCode;

use super::*;
use crate::support::{Ran, command};

/// Answers in the way that the query names.
async fn failing_issuer() -> Mock {
    Mock::start(async |seen: Seen| {
        let token = format!("{TOKEN_PREFIX}0");
        match seen.path.split_once("?case=").unwrap().1 {
            "refused" => {
                let sent = format!(
                    "got {:?} {} for {SECRET}",
                    seen.header("authorization"),
                    seen.text
                );
                status(
                    401,
                    json!({"error": "invalid_client", "error_description": sent}),
                )
            }
            "scope" => status(400, json!({"error": "invalid_scope"})),
            "missing" => (StatusCode::NOT_FOUND, "no such realm").into_response(),
            "down" => status(503, json!({"access_token": token})),
            "moved" => (StatusCode::FOUND, [("location", "/elsewhere")]).into_response(),
            "form" => format!("access_token={token}").into_response(),
            "renamed" => json_reply(json!({"accessToken": token})),
            "soft" => json_reply(json!({"error": "locked"})),
            "control" => json_reply(json!({"access_token": format!("{token}\r\nx: y")})),
            _ => "x".repeat(100_000).into_response(),
        }
    })
    .await
}

#[tokio::test]
async fn a_failing_token_endpoint_is_named_with_the_cause_and_the_agent_is_not_called() {
    let (issuer, server, model) = (
        failing_issuer().await,
        Mock::agents().await,
        Model::start().await,
    );
    let app = TestApp::start_with(&model.config(), &[("RUST_LOG", "trace")]).await;
    let named = format!(
        "cannot get a token from {}/token (oauth2.token_url): ",
        issuer.url
    );
    for (case, cause) in [
        (
            "refused",
            "it answered 401 Unauthorized: invalid_client: got",
        ),
        ("scope", "it answered 400 Bad Request: invalid_scope"),
        ("missing", "it answered 404 Not Found: no such realm"),
        ("down", "it answered 503 Service Unavailable"),
        ("moved", "it answered 302 Found: redirects are not followed"),
        ("form", "its reply is not JSON"),
        ("renamed", "its reply has no access_token"),
        ("soft", "it reported locked"),
        ("control", "its access_token is not printable ASCII"),
        ("huge", "the reply is larger than 65536 bytes"),
    ] {
        let mut record = agent(&server, &issuer);
        record["name"] = case.into();
        record["oauth2"]["token_url"] = format!("{}/token?case={case}", issuer.url).into();
        app.register(record.clone()).await;
        let reply = app
            .post("/route", json!({"input": "hi", "agent": case}))
            .await;
        let error = &reply.json["results"][0]["error"];
        assert_eq!(
            (&error["code"], &error["status"]),
            (&json!("agent_unreachable"), &Value::Null)
        );
        assert!(
            message(error).contains(&format!("{named}{cause}")),
            "{error}"
        );
        assert_no_secret(&reply.text);
        assert_no_secret(&app.log_with(reply.header("x-request-id")).await);

        for protocol in [
            json!({"protocol": "a2a"}),
            json!({"protocol": "mcp", "tool": "t"}),
        ] {
            let mut described = protocol;
            (described["url"], described["oauth2"]) = (json!(server.url), record["oauth2"].clone());
            let refusal = app.post("/agents", described).await;
            assert_eq!(refusal.status, 422);
            assert!(
                refusal.text.contains(&format!("{named}{cause}")),
                "{}",
                refusal.text
            );
            assert_no_secret(&refusal.text);
        }
    }
    assert_eq!(server.seen().len(), 0);
}

#[tokio::test]
async fn a_models_failing_token_endpoint_is_named() {
    let (issuer, model) = (failing_issuer().await, Model::start().await);
    let oauth2 = oauth2_toml(&issuer).replace("/token", "/token?case=refused");
    let app = TestApp::start(&(model.config() + &oauth2)).await;
    app.register(model.named(&["a", "b"])).await;
    // Enough failures to open the breaker, whose error would hide the cause.
    for _ in 0..5 {
        app.post("/route", json!({"input": "hi"})).await;
    }
    let reply = app.post("/route", json!({"input": "hi"})).await;
    let expected = format!(
        "a token from {}/token (oauth2.token_url): it answered 401",
        issuer.url
    );
    assert!(
        reply.problem(502, "decision_failed").contains(&expected),
        "{}",
        reply.text
    );
    assert_no_secret(&reply.text);
    assert_eq!(model.seen().len(), 0);
}

#[tokio::test]
async fn a_token_endpoint_that_is_down_is_retried_with_the_call() {
    let issuer = Mock::start(async |seen: Seen| match seen.number {
        0 => status(503, json!({})),
        _ => json_reply(json!({"access_token": "second-try", "expires_in": "3599"})),
    })
    .await;
    let server = Mock::agents().await;
    let mut record = agent(&server, &issuer);
    record["retries"] = 1.into();
    let (app, _model) = serving("", record).await;
    assert_eq!(
        app.route(json!({"input": "hi"})).await["output"],
        "a answers"
    );
    assert_eq!((issuer.seen().len(), server.seen().len()), (2, 1));
}

#[tokio::test]
async fn invalid_credentials_are_refused_with_the_field_and_the_rule() {
    let (issuer, server) = (Mock::agents().await, Mock::agents().await);
    let hosts = [&issuer, &server].map(|it| it.url.replace("http://", ""));
    let config = format!("[server]\nallowed_agent_hosts = {hosts:?}");
    let (app, _model) = serving(&config, server.named(&["b"])).await;
    let unlisted = Mock::agents().await;
    for (field, value, rule) in [
        ("token_url", json!(unlisted.url), "allowed_agent_hosts"),
        ("token_url", json!("login"), "http or https URL"),
        (
            "token_url",
            json!(format!("{}/{{{{input}}}}", issuer.url)),
            "no template variables",
        ),
        ("client_id", Value::Null, "is required"),
        ("client_secret", json!(" "), "must not be blank"),
        ("client_secret", json!(["hush"]), "must be a string"),
        (
            "client_secret",
            json!("<redacted>"),
            "must have its real value",
        ),
        ("scopes", json!("read"), "did you mean scope?"),
    ] {
        let mut record = agent(&server, &issuer);
        record["oauth2"][field] = value;
        let reply = app.post("/agents", record).await;
        assert_no_secret(&reply.text);
        let error = &reply.expect(422)["errors"][0];
        assert_eq!(error["field"], format!("oauth2.{field}"));
        assert!(message(error).contains(rule), "{error}");
    }
    let mut record = agent(&server, &issuer);
    record["headers"] = json!({"AUTHORIZATION": "Bearer old"});
    let error = &app.post("/agents", record).await.expect(422)["errors"][0];
    assert!(
        message(error).contains("remove that from headers"),
        "{error}"
    );
}

#[tokio::test]
async fn the_config_file_is_checked_by_the_same_rules() {
    let (issuer, model) = (Mock::agents().await, Model::start().await);
    let (oauth2, url) = (oauth2_toml(&issuer), &model.url);
    let config = format!(
        "server.allowed_agent_hosts = [{:?}]\n{}api_key = 'key'\n{oauth2}[[agents]]\nname = 'a'\nurl = '{url}'\n{oauth2}",
        url.replace("http://", ""),
        model.config()
    );
    let dir = tempfile::tempdir().unwrap();
    std::fs::write(dir.path().join("router.toml"), config).unwrap();
    let mut check = command();
    check
        .args(["check", "--config", "router.toml"])
        .current_dir(dir.path());
    let ran = Ran::of(&mut check, b"").await.exits(2);
    assert_no_secret(&ran.stderr);
    ran.says("models[0].oauth2 sets the Authorization header, so remove api_key")
        .says("agents[0].oauth2.token_url must point at a host and port in");
}

#[tokio::test]
async fn a_stored_token_url_is_not_called_once_the_address_rules_exclude_it() {
    let (issuer, server) = (Issuer::start().await, Mock::agents().await);
    let (app, model) = serving("", agent(&server, &issuer.server)).await;
    let host = server.url.replace("http://", "");
    let config = format!(
        "{}[server]\nallowed_agent_hosts = ['{host}']",
        model.config()
    );
    std::fs::write(app.dir().join("router.toml"), config).unwrap();
    let error = failure(&app.restart().await, json!({"input": "hi"})).await;
    assert!(
        message(&error).contains("token_url): it cannot be called: its URL must point at a host"),
        "{error}"
    );
    assert_eq!(issuer.fetches(), 0);
}

#[tokio::test]
async fn a_wrong_secret_is_not_tried_again_for_each_call() {
    let (issuer, server) = (Issuer::start().await, Mock::agents().await);
    let mut record = agent(&server, &issuer.server);
    record["oauth2"]["client_secret"] = "mistyped".into();
    let (app, _model) = serving("", record).await;
    for _ in 0..50 {
        let error = failure(&app, json!({"input": "hi"})).await;
        assert!(message(&error).contains("invalid_client"), "{error}");
    }
    assert_eq!(issuer.fetches(), 2, "one in a header, and one in the body");

    let corrected = agent(&server, &issuer.server);
    let written = app.send(reqwest::Method::PUT, "/agents/a", corrected).await;
    written.expect(200);
    app.route(json!({"input": "hi"})).await;
}

#[tokio::test]
async fn an_agent_that_answers_401_for_its_own_reasons_does_not_cost_a_token_each_time() {
    let issuer = Issuer::start().await;
    let server = Mock::start(async |seen: Seen| match seen.json["input"].as_str() {
        Some("locked account") => StatusCode::UNAUTHORIZED,
        _ => StatusCode::OK,
    })
    .await;
    let (app, _model) = serving("", agent(&server, &issuer.server)).await;
    for _ in 0..25 {
        let error = failure(&app, json!({"input": "locked account"})).await;
        assert_eq!(error["status"], 401);
        app.route(json!({"input": "hi"})).await;
    }
    assert_eq!((issuer.fetches(), server.seen().len()), (2, 51));
}
