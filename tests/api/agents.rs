//! Tests of the agent registry's routes.

use reqwest::Method;
use serde_json::{Value, json};

use crate::support::{Mock, Model, Reply, Seen, TestApp, each, routing};

async fn names(app: &TestApp, query: &str) -> Value {
    each(
        &app.get(&format!("/agents{query}")).await.expect(200)["agents"],
        "name",
    )
}

#[tokio::test]
async fn a_new_agent_has_its_defaults_and_can_be_put_back_as_it_was_read() {
    let (app, _model, agents) = routing("", &[]).await;
    let created = app
        .post("/agents", json!({"name": "Café desk", "url": agents.url}))
        .await;
    let location = created.header("location").to_owned();
    let expected = json!({
        "name": "Café desk", "url": agents.url, "description": "Café desk", "examples": [], "protocol": "http",
        "headers": {}, "tags": [], "enabled": true, "timeout_ms": 60000, "retries": 0,
        "source": "api", "revision": created.json["revision"], "breaker": "closed",
    });
    assert_eq!(created.expect(201), expected);

    let mut read = app.get(&location).await.expect(200);
    read["description"] = "Coffee".into();
    assert_eq!(
        app.send(Method::PUT, &location, read).await.expect(200)["description"],
        "Coffee"
    );
    assert_eq!(app.delete("/agents/CAFÉ DESK").await.status, 204);
    app.get(&location).await.problem(404, "not_found");
    app.delete(&location).await.problem(404, "not_found");
    let put = app
        .send(Method::PUT, "/agents/new", json!({"url": agents.url}))
        .await;
    assert_eq!(put.expect(201)["name"], "new");
}

#[tokio::test]
async fn an_array_of_agents_is_stored_atomically() {
    let (app, _model, agents) = routing("", &["a"]).await;
    assert!(
        app.post("/agents", agents.named(&["b", "A"]))
            .await
            .problem(409, "conflict")
            .contains("\"a\" is taken")
    );
    app.post("/agents", agents.named(&["b", "B"]))
        .await
        .problem(409, "conflict");
    let invalid = app
        .post(
            "/agents",
            json!([agents.named(&["b"])[0], {"name": "c/d", "url": "ftp://x"}]),
        )
        .await;
    assert_eq!(
        each(&invalid.expect(422)["errors"], "field"),
        json!(["[1].name", "[1].url"])
    );
    assert_eq!(names(&app, "").await, json!(["a"]));
}

#[tokio::test]
async fn each_bad_field_is_named_and_nothing_changes() {
    let (app, _model, agents) = routing("", &["a"]).await;
    let before = app.get("/agents").await.json;
    for (field, value, expected) in [
        ("name", json!(".."), "dots alone"),
        (
            "url",
            json!("http://user:pass@127.0.0.1/"),
            "user or password",
        ),
        ("url", json!("http://{{input}}/"), "never in its host"),
        ("url", json!(null), "is required"),
        ("descripton", json!("x"), "did you mean description?"),
        ("description", json!("x".repeat(8193)), "at most 8192 bytes"),
        (
            "examples",
            json!(["ok", " "]),
            "examples[1] must not be blank",
        ),
        ("examples", json!("one"), "must be a list"),
        ("protocol", json!("grpc"), "`http`"),
        ("protocol", json!("openai"), "model is required"),
        ("tool", json!("x"), "applies only to protocol mcp"),
        ("headers", json!({"x": "a\nb"}), "line breaks"),
        ("headers", json!({"x": "<redacted>"}), "real value"),
        ("headers", json!({"Content-Length": "1"}), "sets itself"),
        ("activation_threshold", json!(1), "strictly between 0 and 1"),
        ("timeout_ms", json!(0), "at least 1"),
        ("method", json!("FETCH"), "one of GET"),
        ("body", json!({"q": "{{query}}"}), "{{query}}"),
        ("output_pointer", json!("text"), "JSON Pointer"),
    ] {
        let mut agent = agents.named(&["b"])[0].clone();
        agent[field] = value.clone();
        for refusal in [
            app.post("/agents", agent).await,
            app.send(Method::PATCH, "/agents/a", json!({field: value}))
                .await,
        ] {
            assert!(
                refusal.problem(422, "invalid_request").contains(expected),
                "{field}: {}",
                refusal.text
            );
        }
    }
    let renamed = app
        .send(Method::PATCH, "/agents/a", json!({"name": "b"}))
        .await;
    assert!(
        renamed
            .problem(422, "invalid_request")
            .contains("the name in the path")
    );
    assert_eq!(app.get("/agents").await.json, before);
}

#[tokio::test]
async fn pages_follow_the_order_of_registration_through_edits_and_deletes() {
    let (app, _model, _agents) = routing("", &["e", "d", "c", "b", "a"]).await;
    let first = app.get("/agents?limit=2").await.expect(200);
    assert_eq!(each(&first["agents"], "name"), json!(["e", "d"]));
    app.delete("/agents/d").await.expect(204);
    app.send(Method::PATCH, "/agents/c", json!({"tags": ["x"]}))
        .await
        .expect(200);
    let rest = app
        .get(&format!(
            "/agents?limit=3&cursor={}",
            first["next_cursor"].as_str().unwrap()
        ))
        .await
        .expect(200);
    assert_eq!(
        (each(&rest["agents"], "name"), &rest["next_cursor"]),
        (json!(["c", "b", "a"]), &json!(null))
    );
    assert_eq!(names(&app, "?tag=x").await, json!(["c"]));
    for query in ["limit=0", "limit=1001", "limit=x", "cursor=x", "tags=x"] {
        app.get(&format!("/agents?{query}"))
            .await
            .problem(422, "invalid_request");
    }
}

#[tokio::test]
async fn a_stale_etag_stops_a_write() {
    let (app, _model, _agents) = routing("", &["a"]).await;
    let etag = app.get("/agents/a").await.header("etag").to_owned();
    let write = |method| {
        Reply::to(
            app.request(method, "/agents/a")
                .header("if-match", &etag)
                .body(r#"{"retries":1}"#),
        )
    };
    let patched = write(Method::PATCH).await;
    assert_eq!(patched.status, 200);
    assert_ne!(patched.header("etag"), etag);
    write(Method::PATCH)
        .await
        .problem(412, "precondition_failed");
    write(Method::DELETE)
        .await
        .problem(412, "precondition_failed");
}

#[tokio::test]
async fn concurrent_additions_of_examples_are_all_kept() {
    let (app, _model, _agents) = routing("", &["a"]).await;
    let add = |n: usize| {
        app.post(
            "/agents/a/examples",
            json!({"examples": [format!("example {n}"), "shared"]}),
        )
    };
    futures_util::future::join_all((0..20).map(add)).await;
    assert_eq!(
        app.get("/agents/a").await.json["examples"]
            .as_array()
            .unwrap()
            .len(),
        21
    );
    app.post("/agents/b/examples", json!({"examples": ["x"]}))
        .await
        .problem(404, "not_found");
}

#[tokio::test]
async fn an_agent_is_listed_and_routable_after_a_kill_on_default_settings() {
    let (app, _model, agents) = routing("", &["b", "gone"]).await;
    app.register(json!({"name": "a", "url": format!("{}/a", agents.url), "headers": {"x-api-key": "s3cret"}, "body": {"n": null}})).await;
    app.delete("/agents/gone").await.expect(204);
    let before = app.get("/agents").await.json;
    let app = app.restart().await;
    assert_eq!(app.get("/agents").await.json, before);
    assert_eq!(
        app.route(json!({"input": "a=0.99"})).await["output"],
        "a answers"
    );
    assert_eq!(
        (agents.last().header("x-api-key"), agents.last().json),
        (Some("s3cret"), json!({"n": null}))
    );
    assert!(app.dir().join("decision-router.db").exists());
}

#[tokio::test]
async fn headers_are_sent_on_every_call_and_shown_nowhere() {
    let model = Model::start().await;
    let app = TestApp::start_with(&model.config(), &[("RUST_LOG", "trace")]).await;
    let agent = Mock::start(async |seen: Seen| {
        (
            axum::http::StatusCode::UNAUTHORIZED,
            format!("bad key {}", seen.header("x-api-key").unwrap()),
        )
    })
    .await;
    let created = app
        .register(json!({"name": "a", "url": agent.url, "headers": {"x-api-key": "s3cret"}}))
        .await;
    assert_eq!(created["headers"], json!({"x-api-key": "<redacted>"}));
    app.send(Method::PUT, "/agents/a", created)
        .await
        .expect(200);
    app.send(
        Method::PATCH,
        "/agents/a",
        json!({"url": format!("{}/v2", agent.url)}),
    )
    .await
    .expect(200);

    let plain = app.post("/route", json!({"input": "x"})).await;
    assert!(
        plain
            .problem(502, "agents_failed")
            .ends_with("bad key <redacted>")
    );
    let streamed = app
        .stream("/route", json!({"input": "x"}))
        .await
        .rest()
        .await;
    assert_eq!(
        agent
            .seen()
            .iter()
            .filter(|seen| seen.header("x-api-key") == Some("s3cret"))
            .count(),
        2
    );
    let shown = [
        plain.text,
        format!("{streamed:?}"),
        app.get("/agents").await.text,
        app.log_with("route=\"/route\"").await,
    ];
    assert!(
        shown.iter().all(|text| !text.contains("s3cret")),
        "{shown:?}"
    );
}

#[tokio::test]
async fn headers_do_not_follow_an_agent_to_another_origin() {
    let (app, _model, old) = routing("", &[]).await;
    let new = Mock::agents().await;
    app.register(json!({"name": "a", "url": old.url, "headers": {"x-api-key": "s3cret"}}))
        .await;
    let moved = app
        .send(Method::PATCH, "/agents/a", json!({"url": new.url}))
        .await;
    assert!(
        moved
            .problem(422, "invalid_request")
            .starts_with("headers.x-api-key must be given again")
    );
    app.send(
        Method::PATCH,
        "/agents/a",
        json!({"url": new.url, "headers": {"X-Api-Key": "other"}}),
    )
    .await
    .expect(200);
    app.route(json!({"input": "x"})).await;
    assert_eq!(
        new.last()
            .headers
            .get_all("x-api-key")
            .iter()
            .collect::<Vec<_>>(),
        ["other"]
    );
}

#[tokio::test]
async fn config_file_agents_come_first_are_read_only_and_hide_their_variables() {
    let model = Model::start().await;
    let agents = Mock::agents().await;
    let fixed = format!(
        "[[agents]]\nname = 'fixed'\nurl = '{}/fixed?key=${{TOKEN}}'\nbody = {{ k = '${{TOKEN}}' }}",
        agents.url
    );
    let app =
        TestApp::start_with(&format!("{}{fixed}", model.config()), &[("TOKEN", "t0ken")]).await;
    app.register(json!({"name": "a", "url": agents.url, "description": "${TOKEN}"}))
        .await;
    let listing = app.get("/agents").await;
    assert_eq!(
        each(&listing.json["agents"], "source"),
        json!(["config", "api"])
    );
    assert!(!listing.text.contains("t0ken"), "{}", listing.text);

    app.delete("/agents/fixed").await.problem(409, "conflict");
    app.post("/agents", agents.named(&["Fixed"]))
        .await
        .problem(409, "conflict");
    app.post("/agents/fixed/examples", json!({"examples": ["x"]}))
        .await
        .problem(409, "conflict");
    app.route(json!({"input": "fixed=0.99"})).await;
    assert_eq!(
        (&*agents.last().path, agents.last().json),
        ("/fixed?key=t0ken", json!({"k": "t0ken"}))
    );
    assert_eq!(
        model.last().json["questions"]["agent"]["criteria"]["a"],
        "${TOKEN}"
    );
}

#[tokio::test]
async fn allowed_agent_hosts_restricts_what_can_be_registered() {
    let model = Model::start().await;
    let allowed = Mock::agents().await;
    let other = Mock::agents().await;
    let rule = format!(
        "[server]\nallowed_agent_hosts = ['{}']",
        allowed.url.trim_start_matches("http://")
    );
    let app = TestApp::start(&format!("{}{rule}", model.config())).await;
    app.register(allowed.named(&["a"])).await;
    for refusal in [
        app.post("/agents", other.named(&["b"])).await,
        app.send(Method::PATCH, "/agents/a", json!({"url": other.url}))
            .await,
    ] {
        assert!(
            refusal
                .problem(422, "invalid_request")
                .contains("server.allowed_agent_hosts")
        );
    }
}

#[tokio::test]
async fn null_in_a_patch_removes_a_header_in_any_case_and_must_name_a_field() {
    let (app, _model, agents) = routing("", &[]).await;
    let headers = json!({"X-Key": "secret", "X-Other": "kept"});
    app.register(json!({"name": "a", "url": agents.url, "headers": headers, "tags": ["t"]}))
        .await;
    let patch = async |patch| app.send(Method::PATCH, "/agents/a", patch).await;
    let agent = patch(json!({"headers": {"x-KEY": null}, "tags": null}))
        .await
        .expect(200);
    assert_eq!(agent["headers"], json!({"X-Other": "<redacted>"}));
    assert_eq!(agent["tags"], json!([]));
    for (bad, why) in [
        (
            json!({"activation_treshold": null}),
            "did you mean activation_threshold?",
        ),
        (json!({"output_pointer": "/a~2"}), "must be a JSON Pointer"),
        (
            json!({"url": format!("{}/a/../{{{{input}}}}", agents.url)}),
            "beside variables",
        ),
    ] {
        let reply = patch(bad).await;
        assert!(
            reply.problem(422, "invalid_request").contains(why),
            "{}",
            reply.text
        );
    }
    let all = app.get("/agents?limit=&cursor=&tag=").await.expect(200);
    assert_eq!(all["agents"][0]["name"], "a");
}

#[cfg(unix)]
#[tokio::test]
async fn a_new_sqlite_store_is_readable_only_by_its_owner() {
    use std::os::unix::fs::PermissionsExt;

    let (app, _model, _agents) = routing("", &["a"]).await;
    for name in ["decision-router.db", "decision-router.db-wal"] {
        let file = std::fs::metadata(app.dir().join(name)).unwrap();
        assert_eq!(file.permissions().mode() & 0o777, 0o600, "{name}");
    }
}
