//! Tests that walk every route in the OpenAPI file.

use reqwest::Method;
use serde_json::{Value, json};

use super::{give, selected, teams};
use crate::support::Reply;
use crate::support::rpc::{message, rpc, tool_call};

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
