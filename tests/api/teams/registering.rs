//! Tests of what an admin key that is limited to tags may register.

use reqwest::Method;
use serde_json::{Value, json};

use super::teams;
use crate::support::{Reply, TestApp, each};

const LOOPBACK: &str = "[server]\nallowed_agent_hosts = ['127.0.0.1']\n";

fn shop_agent(name: &str, url: &str) -> Value {
    json!({"name": name, "url": url, "tags": ["shop"]})
}

async fn patch(app: &TestApp, name: &str, patch: Value) -> Reply {
    let path = format!("/agents/{name}");
    app.send(Method::PATCH, &path, patch).await
}

#[tokio::test]
async fn a_limited_admin_manages_only_agents_whose_tags_are_all_its_own() {
    let (mut app, _model, agents) = teams(LOOPBACK).await;
    app.with_key("shop-admin");
    let agent = |name: &str, tags: Value| json!({"name": name, "url": agents.url, "tags": tags});
    app.register(agent("gifts", json!(["shop"]))).await;
    for tags in [json!([]), json!(["hr"]), json!(["shop", "hr"])] {
        let refused = app.post("/agents", agent("new", tags.clone())).await;
        assert!(
            refused
                .problem(403, "forbidden")
                .contains("this key's tags (shop)")
        );
        let moved = app.send(Method::PATCH, "/agents/gifts", json!({"tags": tags}));
        moved.await.problem(403, "forbidden");
    }
    app.get("/agents/faq").await.expect(200);
    app.delete("/agents/faq").await.problem(403, "forbidden");
    let taken = agent("payroll", json!(["shop"]));
    app.post("/agents", taken.clone())
        .await
        .problem(409, "conflict");
    let replaced = app.send(Method::PUT, "/agents/payroll", taken).await;
    replaced.problem(409, "conflict");
    app.delete("/agents/payroll")
        .await
        .problem(404, "not_found");
    app.delete("/agents/gifts").await.expect(204);
    app.with_key("both").delete("/agents/faq").await.expect(204);
}

#[tokio::test]
async fn a_limited_admin_registers_no_host_unless_the_config_file_lists_hosts() {
    let (mut app, _model, agents) = teams("").await;
    app.with_key("shop-admin");
    let url = format!("{}/gifts", agents.url);
    let mut with_card = shop_agent("gifts", &url);
    with_card["protocol"] = "a2a".into();
    let oauth2 = json!({"token_url": url, "client_id": "a", "client_secret": "b"});
    for refused in [
        app.post("/agents", shop_agent("gifts", &url)).await,
        app.post("/agents", with_card).await,
        patch(&app, "orders", json!({"url": url})).await,
        patch(&app, "orders", json!({"oauth2": oauth2})).await,
    ] {
        let detail = refused.problem(403, "forbidden");
        assert!(detail.contains("server.allowed_agent_hosts"), "{detail}");
    }
    assert_eq!(agents.seen().len(), 0);
    let described = patch(&app, "orders", json!({"description": "Orders"}));
    described.await.expect(200);
}

#[tokio::test]
async fn a_limited_admin_cannot_take_a_name_that_the_config_file_refers_to() {
    let config = "[routing]\nfallback_agent = 'Desk'\n\
        [routers.staff]\nagents = ['leave', 'orders']\nfallback_agent = 'people'";
    let (mut app, _model, agents) = teams(&format!("{LOOPBACK}{config}")).await;
    app.with_key("shop-admin");
    let url = format!("{}/mine", agents.url);
    for name in ["desk", "LEAVE", "people"] {
        let path = format!("/agents/{name}");
        for refused in [
            app.post("/agents", shop_agent(name, &url)).await,
            app.send(Method::PUT, &path, shop_agent(name, &url)).await,
        ] {
            assert!(refused.problem(409, "conflict").contains("config file"));
        }
    }
    let described = patch(&app, "orders", json!({"description": "Orders"}));
    described.await.expect(200);
    app.with_key("root")
        .register(shop_agent("desk", &url))
        .await;
}

#[tokio::test]
async fn a_limited_admin_cannot_take_another_teams_url_in_any_spelling() {
    let (mut app, _model, agents) = teams(LOOPBACK).await;
    let url = |path: &str| format!("{}{path}", agents.url);
    let llm = json!({"name": "llm", "protocol": "openai", "model": "m", "url": url("/hr/v1")});
    app.register(llm).await;
    app.with_key("shop-admin");
    for path in [
        "/payroll",
        "//PayRoll/?a=1",
        "/x/../pay%72oll",
        "/pay{{input}}",
        "/{{input}}",
        "/human",
        "/hr/v1/chat/completions",
    ] {
        for refused in [
            app.post("/agents", shop_agent("gifts", &url(path))).await,
            patch(&app, "orders", json!({"url": url(path)})).await,
        ] {
            let detail = refused.problem(409, "conflict");
            assert!(detail.contains("another team"), "{path}: {detail}");
        }
    }
    for (name, path) in [("a", "/orders"), ("b", "/payroll2"), ("c", "/c/{{input}}")] {
        app.register(shop_agent(name, &url(path))).await;
    }
}

#[tokio::test]
async fn a_limited_admin_must_give_the_secrets_again_to_send_them_anywhere_new() {
    let (mut app, _model, agents) = teams(LOOPBACK).await;
    let url = |path: &str| format!("{}/{path}", agents.url);
    let oauth2 = json!({"token_url": url("token"), "client_id": "a", "client_secret": "hidden"});
    let secrets = json!({"headers": {"x-api-key": "hidden"}, "oauth2": oauth2});
    patch(&app, "orders", secrets.clone()).await.expect(200);
    patch(&app, "orders", json!({"url": url("orders-2")}))
        .await
        .expect(200);

    app.with_key("shop-admin");
    let both = &["headers.x-api-key", "oauth2.client_secret"][..];
    for (change, fields) in [
        (json!({"url": url("echo")}), both),
        (json!({"method": "GET"}), both),
        (json!({"oauth2": {"token_url": url("echo")}}), &both[1..]),
    ] {
        let refused = patch(&app, "orders", change).await;
        let errors = each(&refused.json["errors"], "field");
        assert!(refused.problem(422, "invalid_request").contains("again"));
        assert_eq!(errors, json!(fields));
    }
    let same_place = json!({"method": "POST", "description": "Orders"});
    patch(&app, "orders", same_place).await.expect(200);
    let mut moved = secrets;
    moved["url"] = url("orders-3").into();
    patch(&app, "orders", moved).await.expect(200);
}

#[tokio::test]
async fn a_limited_admin_cannot_reach_another_site_through_a_host_header() {
    let (mut app, _model, agents) = teams(LOOPBACK).await;
    let host = |name| json!({"headers": {"HOST": name}});
    patch(&app, "orders", host("shop.test")).await.expect(200);
    app.with_key("shop-admin");
    let mut new = shop_agent("gifts", &format!("{}/gifts", agents.url));
    new["headers"] = json!({"Host": "hr.test"});
    for refused in [
        app.post("/agents", new).await,
        patch(&app, "orders", host("hr.test")).await,
    ] {
        assert!(refused.problem(403, "forbidden").contains("Host"));
    }
    let described = patch(&app, "orders", json!({"description": "Orders"}));
    described.await.expect(200);
}

#[tokio::test]
async fn a_change_is_logged_with_its_key_its_agent_and_its_fields_but_no_value() {
    let (mut app, _model, _agents) = teams("[server]\nlog_format = 'json'").await;
    app.with_key("shop-admin");
    for change in [
        json!({"headers": {"x-api-key": "hidden-1"}}),
        json!({"headers": {"x-api-key": "hidden-2"}, "description": "hidden-3"}),
    ] {
        patch(&app, "orders", change).await.expect(200);
    }
    app.delete("/agents/ORDERS").await.expect(204);
    let log = app.log_with("an agent was deleted").await;
    assert!(!log.contains("hidden"), "{log}");
    let lines = log.lines().filter(|line| line.contains("an agent was"));
    let lines = lines.map(|line| serde_json::from_str::<Value>(line).unwrap());
    let of_orders = lines.filter(|line| line["agent"] == "orders");
    let logged = of_orders.map(|it| json!([it["message"], it["key"], it["changed"]]));
    assert_eq!(
        Value::from_iter(logged),
        json!([
            [
                "an agent was registered",
                "root",
                "name, url, examples, tags"
            ],
            ["an agent was changed", "shop-admin", "headers"],
            ["an agent was changed", "shop-admin", "description, headers"],
            ["an agent was deleted", "shop-admin", null],
        ])
    );
}

#[tokio::test]
async fn a_limited_admin_cannot_set_hold_but_may_edit_an_agent_that_has_it() {
    let (mut app, _model, agents) = teams(LOOPBACK).await;
    let granting = app.key.clone().unwrap();
    app.with_key("shop-admin");
    let mut desk = shop_agent("desk", &format!("{}/desk", agents.url));
    desk["hold"] = true.into();
    for refused in [
        app.post("/agents", desk).await,
        patch(&app, "orders", json!({"hold": true})).await,
    ] {
        assert!(
            refused
                .problem(403, "forbidden")
                .contains("cannot set hold")
        );
    }
    let granted = patch(app.with_key(&granting), "orders", json!({"hold": true}));
    granted.await.expect(200);
    let edited = patch(app.with_key("shop-admin"), "orders", json!({"retries": 1}));
    assert_eq!(edited.await.expect(200)["hold"], true);
}
