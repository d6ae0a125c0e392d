//! Tests of keys, roles, and which origins and hosts may call a server.

use reqwest::Method;
use serde_json::json;

use crate::support::{Mock, Model, Reply, TestApp, command, routing};

#[tokio::test]
async fn once_a_key_is_set_every_data_route_needs_one_with_the_right_role() {
    let model = Model::start().await;
    let agents = Mock::agents().await;
    let keys = [
        ("ROUTER_ADMIN_KEY", "admin-key\n"),
        ("ROUTER_API_KEY", "route-key"),
    ];
    let mut app = TestApp::start_with(&model.config(), &keys).await;
    let admin_only = [
        "/agents",
        "/agents/a",
        "/metrics",
        "/decisions",
        "/overlaps",
    ];
    for key in [None, Some("wrong"), Some("admin-ke")] {
        app.key = key.map(String::from);
        for path in admin_only.iter().chain(&["/conversations/c"]) {
            app.get(path).await.problem(401, "unauthorized");
        }
        assert_eq!(app.get("/v1/models").await.status, 401);
        let refusal = app.post("/route", json!({"input": "x"})).await;
        assert_eq!(
            (refusal.status, refusal.header("www-authenticate")),
            (401, "Bearer")
        );
        for open in ["/healthz", "/readyz", "/openapi.yaml"] {
            assert_eq!(app.get(open).await.status, 200);
        }
    }
    app.key = Some("admin-key".into());
    app.register(agents.named(&["a", "b"])).await;

    app.key = Some("route-key".into());
    for path in admin_only {
        app.get(path).await.problem(403, "forbidden");
    }
    for (method, path) in [
        (Method::POST, "/agents"),
        (Method::PUT, "/agents/a"),
        (Method::PATCH, "/agents/a"),
        (Method::DELETE, "/agents/a"),
        (Method::POST, "/agents/a/examples"),
    ] {
        app.send(method, path, json!({}))
            .await
            .problem(403, "forbidden");
    }
    app.route(json!({"input": "a=0.99"})).await;
    assert_eq!(
        (
            agents.last().header("authorization"),
            model.last().header("authorization")
        ),
        (None, None)
    );
}

#[tokio::test]
async fn without_keys_a_web_page_cannot_control_the_server() {
    let config = "[server]\ncors_origins = ['https://app.test']\nallowed_hosts = ['router.test']";
    let (app, _model, _agents) = routing(config, &["a"]).await;
    let get = |path, name: &'static str, value: &str| {
        Reply::to(app.request(Method::GET, path).header(name, value))
    };
    for (name, value) in [
        ("origin", "https://evil.test"),
        ("origin", "null"),
        ("origin", "http://127.0.0.1:1"),
        ("host", "evil.test"),
        ("host", "10.1.2.3:8080"),
        ("host", "127.0.0.1.evil.test:8080"),
    ] {
        get("/agents", name, value).await.problem(403, "forbidden");
        assert_eq!(get("/healthz", name, value).await.status, 200);
    }
    for (name, value) in [
        ("origin", &*app.url),
        ("host", "localhost:1"),
        ("host", "[::1]:1"),
        ("host", "Router.test:80"),
    ] {
        assert_eq!(get("/agents", name, value).await.status, 200, "{value}");
    }
    let preflight = app
        .request(Method::OPTIONS, "/route")
        .header("origin", "https://app.test");
    let preflight = Reply::to(preflight.header("access-control-request-method", "POST")).await;
    assert_eq!(
        (
            preflight.status,
            preflight.header("access-control-allow-origin")
        ),
        (200, "https://app.test")
    );
}

#[tokio::test]
async fn with_keys_allowed_hosts_restricts_names_but_not_ip_addresses() {
    let model = Model::start().await;
    let env = [
        ("ROUTER_ADMIN_KEY", "admin-key"),
        ("ROUTER_ALLOWED_HOSTS", "router.test"),
    ];
    let app = TestApp::start_with(&model.config(), &env).await;
    for (host, key, status) in [
        ("10.1.2.3:8080", "admin-key", 200),
        ("[fd00::1]:8080", "admin-key", 200),
        ("router.test", "admin-key", 200),
        ("10.1.2.3:8080", "wrong", 401),
        ("other.test", "admin-key", 403),
        ("10.1.2.3.other.test", "admin-key", 403),
    ] {
        let scrape = app.request(Method::GET, "/metrics").header("host", host);
        assert_eq!(
            Reply::to(scrape.bearer_auth(key)).await.status,
            status,
            "{host}"
        );
    }
}

#[tokio::test]
async fn allow_anonymous_must_be_explicitly_true_to_open_a_server_without_keys() {
    for (word, expected) in [
        ("", "there is no key"),
        ("no", "there is no key"),
        ("flase", "true or false"),
    ] {
        let mut check = command();
        check
            .args(["check", "--listen", "0.0.0.0:0"])
            .env("ROUTER_ALLOW_ANONYMOUS", word);
        let refusal = check.output().await.unwrap();
        assert_eq!(refusal.status.code(), Some(2));
        assert!(
            String::from_utf8_lossy(&refusal.stderr).contains(expected),
            "{refusal:?}"
        );
    }
}
