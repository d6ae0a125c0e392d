//! Tests of keys that are limited to tags.

mod decisions;
mod registering;
mod routes;
mod sharing;

use reqwest::Method;
use serde_json::{Value, json};

use crate::support::{Mock, Model, TestApp, each};

/// Each key's secret is its name.
pub fn keys() -> String {
    let keys = [
        ("root", "role = 'admin'"),
        ("shop-admin", "role = 'admin'\ntags = ['shop']"),
        ("shop", "tags = ['shop']"),
        ("hr-admin", "role = 'admin'\ntags = ['hr']"),
        ("hr", "tags = ['hr']"),
        ("both", "role = 'admin'\ntags = ['hr', 'shop']"),
        ("bot", ""),
        ("prometheus", "role = 'metrics'"),
    ];
    let entry = |(name, rest)| format!("[[keys]]\nname = '{name}'\nkey = '{name}'\n{rest}\n");
    keys.map(entry).concat()
}

/// The shop has `orders` and `returns`, HR has `payroll` and `payslips`, both have `faq`, and
/// neither has `human`.
pub async fn teams(config: &str) -> (TestApp, Model, Mock) {
    let (model, agents) = (Model::start().await, Mock::agents().await);
    let mut app = TestApp::start(&format!("{config}\n{}{}", model.config(), keys())).await;
    let mut records = agents.named(&["orders", "returns", "payroll", "payslips", "faq", "human"]);
    for (index, tags) in [&["shop"][..], &["shop"], &["hr"], &["hr"], &["shop", "hr"]]
        .iter()
        .enumerate()
    {
        records[index]["tags"] = json!(tags);
        records[index]["examples"] = json!(["Where is my money?"]);
    }
    app.with_key("root").register(records).await;
    (app, model, agents)
}

async fn selected(app: &mut TestApp, key: &str, input: &str) -> Value {
    let mut reply = app.with_key(key).route(json!({"input": input})).await;
    json!([
        reply["decision"]["reason"],
        reply["decision"]["selected"].take()
    ])
}

async fn give(app: &mut TestApp, key: &str, feedback: Value) -> Value {
    let reply = app.with_key(key).post("/feedback", feedback).await;
    reply.expect(201)
}

#[tokio::test]
async fn each_team_has_its_own_candidates_and_cache_and_shares_the_routers_fallback() {
    let (mut app, model, _agents) = teams("[routing]\nfallback_agent = 'human'").await;
    let input = "payroll=0.9 orders=0.6";
    for _ in 0..2 {
        assert_eq!(
            selected(&mut app, "hr", input).await,
            json!(["model", ["payroll"]])
        );
        assert_eq!(
            selected(&mut app, "shop", input).await,
            json!(["model", ["orders"]])
        );
    }
    assert_eq!(model.seen().len(), 2);
    let decision = &app.route(json!({"input": input})).await["decision"];
    let candidates = decision["probabilities"].as_object().unwrap().keys();
    assert_eq!(Vec::from_iter(candidates), ["orders", "returns", "faq"]);
    assert_eq!(
        selected(&mut app, "shop", "down").await,
        json!(["fallback", ["human"]])
    );
    let named = app
        .post("/route", json!({"input": "x", "agent": "human"}))
        .await;
    assert!(
        named
            .problem(422, "invalid_request")
            .contains("no agent is named")
    );

    let retag = json!({"tags": ["shop"]});
    let retagged = app
        .with_key("root")
        .send(Method::PATCH, "/agents/payroll", retag);
    retagged.await.expect(200);
    assert_eq!(
        selected(&mut app, "shop", input).await,
        json!(["model", ["payroll"]])
    );
}

#[tokio::test]
async fn a_teams_feedback_changes_only_its_own_requests() {
    let (mut app, _model, _agents) = teams("").await;
    let input = "faq=0.9";
    let feedback = |expected: &[&str]| json!({"input": input, "expected": expected});
    let rejected = give(&mut app, "shop-admin", feedback(&[])).await;
    assert_eq!(rejected["key_tags"], json!(["shop"]));
    assert_eq!(
        selected(&mut app, "shop", input).await,
        json!(["feedback", []])
    );
    for key in ["hr", "both", "root"] {
        assert_eq!(
            selected(&mut app, key, input).await,
            json!(["model", ["faq"]])
        );
    }

    let for_all = give(&mut app, "root", feedback(&["payroll"])).await;
    assert_eq!(
        for_all["warnings"],
        json!(["the keys with the tags shop keep their own feedback on this text"])
    );
    app = app.restart().await;
    assert_eq!(
        selected(&mut app, "hr", input).await,
        json!(["feedback", ["payroll"]])
    );
    assert_eq!(
        selected(&mut app, "shop", input).await,
        json!(["feedback", []])
    );
    for (key, count) in [("root", 2), ("both", 1), ("shop-admin", 1), ("hr-admin", 0)] {
        let labels = app.with_key(key).get("/feedback").await.expect(200);
        assert_eq!(labels["labels"].as_array().unwrap().len(), count, "{key}");
    }
    let path = format!("/feedback/{}", rejected["id"].as_str().unwrap());
    app.delete(&path).await.problem(404, "not_found");
    app.with_key("shop-admin").delete(&path).await.expect(204);
    assert_eq!(
        selected(&mut app, "shop", input).await,
        json!(["model", ["faq"]])
    );
}

#[tokio::test]
async fn feedback_on_a_decision_is_for_the_keys_with_that_decisions_tags() {
    let (mut app, _model, _agents) = teams("[server]\nrecord_inputs = true").await;
    let input = "faq=0.9";
    let id = app.with_key("shop").route(json!({"input": input})).await["id"].take();
    let feedback = |agent: &str| json!({"decision_id": id, "expected": [agent]});
    let refused = app
        .with_key("root")
        .post("/feedback", feedback("payroll"))
        .await;
    assert!(
        refused
            .problem(422, "invalid_request")
            .contains("with its tags (shop)")
    );
    assert_eq!(
        give(&mut app, "root", feedback("orders")).await["in_effect"],
        true
    );
    assert_eq!(
        selected(&mut app, "shop", input).await,
        json!(["feedback", ["orders"]])
    );
    assert_eq!(
        selected(&mut app, "both", input).await,
        json!(["model", ["faq"]])
    );

    let decisions = app
        .with_key("shop-admin")
        .get("/decisions")
        .await
        .expect(200);
    assert_eq!(
        each(&decisions["decisions"], "key"),
        json!(["both", "shop", "shop"])
    );
    assert_eq!(
        decisions["decisions"][2]["feedback"]["expected"],
        json!(["orders"])
    );
}

#[tokio::test]
async fn the_local_model_learns_separately_for_each_team() {
    let (mut app, _model, _agents) = teams("[[models]]\nkind = 'local'\nlearn = true").await;
    for key in ["shop", "hr"] {
        selected(&mut app, key, "payroll=0.9 orders=0.6").await;
    }
    for (key, tag, agent) in [
        ("shop-admin", "shop", "orders"),
        ("hr-admin", "hr", "payroll"),
    ] {
        let labels = app.with_key(key).get("/feedback").await.expect(200);
        assert_eq!(each(&labels["labels"], "expected"), json!([[agent]]));
        let routers = &app.get("/learning").await.expect(200)["routers"];
        assert_eq!(each(routers, "key_tags"), json!([[tag]]));
        assert_eq!(routers[0]["sample_size"], 1);
    }
    let metrics = app.with_key("root").get("/metrics").await.text;
    for series in [
        r#"router_labels{router="",source="model"} 0"#,
        r#"router_labels{router="",key_tags="shop",source="model"} 1"#,
    ] {
        assert!(metrics.contains(series), "{metrics}");
    }
}

#[tokio::test]
async fn a_tag_keeps_its_quotes_and_backslashes_in_the_metrics() {
    let key = r#"[[keys]]
        name = 'odd'
        key = 'odd'
        tags = ['a"b\c']"#;
    let (mut app, _model, _agents) = teams(key).await;
    let metrics = app.with_key("root").get("/metrics").await.text;
    let series = r#"router_labels{router="",key_tags="a\"b\\c",source="model"} 0"#;
    assert!(metrics.contains(series), "{metrics}");
}

#[tokio::test]
async fn a_test_case_for_all_keys_is_not_learned_by_a_team() {
    let (mut app, _model, _agents) = teams("[[models]]\nkind = 'local'\nlearn = true").await;
    let input = "orders=0.9";
    selected(&mut app, "shop", input).await;
    let learned =
        async |app: &TestApp| app.get("/feedback?source=model").await.json["labels"].take();
    assert_ne!(learned(app.with_key("root")).await, json!([]));
    give(
        &mut app,
        "root",
        json!({"input": input, "expected": [], "teach": false}),
    )
    .await;
    selected(&mut app, "shop", input).await;
    assert_eq!(learned(app.with_key("root")).await, json!([]));
}

#[tokio::test]
async fn a_team_that_gains_a_tag_still_lists_its_past_and_is_told_what_has_no_effect() {
    let (mut app, model, _agents) = teams("[server]\nrecord_inputs = true").await;
    let id = app.with_key("shop").route(json!({"input": "x"})).await["id"].take();
    let feedback = json!({"decision_id": id, "expected": ["orders"]});
    // The route key gains the tag first, and then the admin key.
    let route_key = "key = 'shop'\ntags = ['shop'";
    for (tags, warning) in [
        (
            route_key,
            "only the requests made with these keys: shop-admin.",
        ),
        ("['shop'", "no key has only"),
    ] {
        let keys = keys().replace(tags, &format!("{tags}, 'gifts'"));
        std::fs::write(app.dir().join("router.toml"), model.config() + &keys).unwrap();
        app.with_key("root")
            .post("/config/reload", Value::Null)
            .await
            .expect(200);
        let saved = give(&mut app, "shop-admin", feedback.clone()).await;
        assert_eq!(saved["in_effect"], false);
        assert!(saved["warnings"].to_string().contains(warning), "{saved}");
        for (path, list) in [("/feedback", "labels"), ("/decisions", "decisions")] {
            assert_eq!(
                each(&app.get(path).await.json[list], "key_tags"),
                json!([["shop"]])
            );
        }
    }
}
