//! Tests of keys that are limited to tags.

mod decisions;
mod registering;
mod sharing;

use reqwest::Method;
use serde_json::{Value, json};

use crate::support::rpc::{message, rpc, tool_call};
use crate::support::{Mock, Model, Reply, TestApp, each};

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

/// The bodies to try on an operation. `payrol` invites a hint, and an echo of `PAYROLL` is no leak.
fn bodies(operation: &str, url: &str, decision: &Value, task: &Value) -> Vec<Value> {
    let input = "orders=0.6";
    let models = ["router", "router/mixed", "agent/payrol", "agent/PAYROLL"];
    match operation {
        "route" => vec![
            json!({"input": "taught"}),
            json!({"input": input, "stream": true}),
            json!({"input": input, "activation_threshold": 0.001}),
            json!({"input": input, "router": "mixed"}),
            json!({"input": input, "tags": ["hr"]}),
            json!({"input": input, "agent": "payrol"}),
            json!({"input": input, "agent": "PAYROLL"}),
            json!({"input": input, "agents": ["orders", "payrol"]}),
            json!({"input": input, "agents": ["PAYROLL"]}),
            json!({"input": input, "activation_threshold": 0.001, "merge_agent": "PAYROLL"}),
            json!({"input": "down", "fallback_agent": "PAYROLL"}),
            json!({"input": "none=0.9", "min_probability": 0.5, "fallback_agent": "PAYROLL"}),
        ],
        "create_chat_completion" => Vec::from(models.map(
            |model| json!({"model": model, "messages": [{"role": "user", "content": "taught"}]}),
        )),
        "create_response" => Vec::from(models.map(|it| json!({"model": it, "input": "taught"}))),
        "mcp" => vec![
            rpc("tools/list", json!({})),
            tool_call("find_agents", json!({"request": "taught"})),
            tool_call("ask", json!({"request": "taught"})),
            tool_call("ask", json!({"request": input, "agent": "payrol"})),
            tool_call("ask", json!({"request": input, "agent": "PAYROLL"})),
            tool_call(
                "ask",
                json!({"request": input, "conversation_id": "shared"}),
            ),
        ],
        "a2a" => vec![
            rpc("SendMessage", message("taught", json!({}))),
            rpc(
                "message/stream",
                message(input, json!({"contextId": "shared"})),
            ),
            rpc("SendMessage", message(input, json!({"taskId": task}))),
            rpc(
                "ListTasks",
                json!({"contextId": "c", "includeArtifacts": true}),
            ),
            rpc("GetTask", json!({"id": task})),
            rpc("SubscribeToTask", json!({"id": task})),
            rpc("CancelTask", json!({"id": task})),
        ],
        "add_feedback" => vec![
            json!({"input": "x", "expected": ["payrol"]}),
            json!({"input": "x", "expected": ["PAYROLL"]}),
            json!({"decision_id": decision, "expected": []}),
        ],
        "create_agents" | "put_agent" => {
            vec![json!({"name": "PAYROLL", "url": url, "tags": ["shop"]})]
        }
        "import_agents" => vec![
            json!({"agents": [{"name": "PAYROLL", "url": url, "tags": ["shop"]}]}),
            json!({"agents": [{"name": "PAYROLL", "url": "<redacted>"}]}),
            json!({"agents": [{"url": url, "tags": ["shop"]}]}),
            json!({"agents": [], "prune": true, "delete_corrections": true, "dry_run": true}),
            json!({"remove": ["payrol"]}),
            json!({"remove": ["PAYROLL"]}),
        ],
        "patch_agent" => vec![json!({"tags": ["shop"]})],
        "add_examples" => vec![json!({"examples": ["mine"]})],
        "erase_user" => vec![json!({"user": "ann"})],
        other => panic!("add the bodies with which {other} might reach another team's agent"),
    }
}

#[tokio::test]
async fn no_route_shows_or_calls_another_teams_agent() {
    let config = "[server]\nrecord_inputs = true\nallowed_agent_hosts = ['127.0.0.1']\n\
        [decisions]\npersist = true\n\
        [routers.mixed]\nagents = ['payroll', 'orders', 'returns', 'payday']\n\
        [[models]]\nkind = 'local'\nlearn = true\n";
    let (mut app, _model, agents) = teams(config).await;
    let taught = json!({"input": "taught", "expected": ["payroll"]});
    give(&mut app, "root", taught.clone()).await;
    let label = give(&mut app, "hr-admin", taught).await;
    app.route(json!({"input": "payslips=0.9"})).await;
    let request = json!({"input": "taught", "conversation_id": "c"});
    let decision = app.route(request).await["id"].take();
    let sent = rpc(
        "SendMessage",
        message("payroll=0.9", json!({"contextId": "c"})),
    );
    let task = app.post("/a2a", sent).await.json["result"]["task"].take();
    assert!(task.to_string().contains("payroll answers"), "{task}");
    let task = task["id"].clone();
    selected(&mut app, "root", "payroll=0.9").await;
    // A thread on a shared key goes to HR, then to both teams, and then to the shop.
    for agents in [&["payroll"][..], &["payslips", "orders"], &["orders"]] {
        let input = if agents == ["payroll"] {
            "payday"
        } else {
            "hi"
        };
        app.route(json!({
            "input": input, "agents": agents, "activation_threshold": 0.001,
            "conversation_id": "shared", "context": {"user": "u", "token": "payday"},
        }))
        .await;
    }
    assert!(app.get("/overlaps").await.text.contains("payslips"));
    let (calls, before) = (agents.seen().len(), app.get("/agents").await.text);

    let leaks = |text: &str| {
        let others = ["payroll", "payslips", "payday", "human"];
        others.iter().any(|word| text.contains(word))
    };
    let ids = [&decision, &label["id"]].map(|id| id.as_str().unwrap());
    let parameters = ["PAYROLL", "payrol", "agent/PAYROLL", "c", ids[0], ids[1]];
    let api = app.get("/openapi.json").await.expect(200);
    // The route key goes first, so that the admin key also lists its decisions.
    for key in ["shop", "shop-admin", "shop-admin"] {
        app.with_key(key);
        for (path, item) in api["paths"].as_object().unwrap() {
            for (method, operation) in item.as_object().unwrap() {
                let method: Method = method.to_uppercase().parse().unwrap();
                let id = operation["operationId"].as_str().unwrap();
                let bodies = match operation.get("requestBody") {
                    Some(_) => bodies(id, &agents.url, &decision, &task),
                    None => vec![Value::Null],
                };
                let paths = parameters.map(|value| with_parameter(path, value));
                for path in &paths[..if path.contains('{') { paths.len() } else { 1 }] {
                    for body in &bodies {
                        let reply = app.send(method.clone(), path, body.clone()).await;
                        assert!(
                            !leaks(&reply.text),
                            "{key}: {method} {path} {body} gave {}",
                            reply.text
                        );
                    }
                }
            }
        }
    }
    for call in agents
        .seen()
        .iter()
        .filter(|it| !it.path.starts_with("/pay"))
    {
        assert!(!leaks(&call.text), "{} got {}", call.path, call.text);
    }
    let called = agents.seen().split_off(calls);
    assert!(called.iter().any(|call| call.path == "/orders"));
    assert!(called.iter().all(|call| !call.path.starts_with("/pay")));
    assert_eq!(app.with_key("root").get("/agents").await.text, before);
    assert!(app.get("/feedback").await.text.contains(ids[1]));
}

fn with_parameter(path: &str, value: &str) -> String {
    let Some((start, rest)) = path.split_once('{') else {
        return path.into();
    };
    format!("{start}{value}{}", rest.split_once('}').unwrap().1)
}

#[tokio::test]
async fn the_api_reference_says_which_key_each_route_needs() {
    let (mut app, _model, _agents) = teams("").await;
    let api = app.get("/openapi.json").await.expect(200);
    for (path, item) in api["paths"].as_object().unwrap() {
        for (method, operation) in item.as_object().unwrap() {
            let method: Method = method.to_uppercase().parse().unwrap();
            let mut needed = None;
            for (key, text) in [
                ("", "Needs no key."),
                (
                    "prometheus",
                    "Needs a metrics key, or an admin key without tags.",
                ),
                ("shop", "Needs a route key or an admin key."),
                ("shop-admin", "Needs an admin key."),
                ("root", "Needs an admin key without tags."),
            ] {
                let request = app
                    .with_key(key)
                    .request(method.clone(), &with_parameter(path, "x"));
                if !matches!(Reply::to(request).await.status, 401 | 403) {
                    needed = needed.or(Some(text));
                }
            }
            let description = operation["description"].as_str().unwrap();
            assert!(description.ends_with(needed.unwrap()), "{method} {path}");
        }
    }
    let key = app.with_key("shop").get("/key").await.expect(200);
    assert_eq!(
        key,
        json!({"name": "shop", "role": "route", "tags": ["shop"]})
    );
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
