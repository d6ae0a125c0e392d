//! Exporting labels and decisions as cases, by the API and by `decision-router feedback export`.

use serde_json::{Value, json};

use super::{RECORDING, give, label, replica};
use crate::support::{Ran, TestApp, command, each, routing};
use crate::teams::teams;

async fn run(app: &TestApp, args: &str) -> Ran {
    let mut command = command();
    command
        .current_dir(app.dir())
        .env("ROUTER_SERVER", &app.url);
    command.envs(app.key.iter().map(|key| ("ROUTER_ADMIN_KEY", key)));
    Ran::of(command.args(args.split(' ')), b"").await.exits(0)
}

#[tokio::test]
async fn eval_replays_each_exported_case_as_it_was_routed() {
    const GONE: &str = "[[agents]]\nname = 'gone'\nurl = 'http://127.0.0.1:9/'\n";
    let config = format!("{RECORDING}[routers.shop]\n");
    let (app, model, _agents) = routing(&config, &["a", "b", "c", "d"]).await;
    let history = json!([{"role": "assistant", "content": "Which one?", "agent": "b"}]);
    for request in [
        json!({"input": "a=0.9 b=0.5", "agents": ["b", "c", "d"]}),
        json!({"input": "b=0.9 \u{202e}", "history": history}),
    ] {
        let id = app.route(request).await["id"].take();
        give(&app, json!({"decision_id": id, "expected": ["b"]})).await;
    }
    give(
        &app,
        json!({"input": "c=0.9", "expected": ["c"], "router": "shop"}),
    )
    .await;
    let earlier = replica(&app, &format!("{}{GONE}", model.config())).await;
    label(&earlier, "Hello", &["gone"]).await;
    app.delete("/agents/d").await.expect(204);

    let ran = run(&app, "feedback export").await.says("Exported 2 cases");
    let ran = ran.says("Left out 1 whose agents no longer exist");
    let ran = ran.says("Left out 1 of the router \"shop\"");
    let cases = ran
        .stdout
        .lines()
        .map(|it| serde_json::from_str::<Value>(it).unwrap());
    assert_eq!(
        Value::from_iter(cases),
        json!([
            {"input": "b=0.9 \u{202e}", "expected": ["b"], "history": history, "source": "feedback"},
            {"input": "a=0.9 b=0.5", "expected": ["b"], "agents": ["b", "c"], "source": "feedback"},
        ])
    );
    std::fs::write(app.dir().join("cases.jsonl"), ran.stdout).unwrap();
    let agents = run(&app, "agents export").await.stdout;
    std::fs::write(app.dir().join("agents.json"), agents).unwrap();
    let eval = "eval --json --config router.toml --agents agents.json --cases cases.jsonl";
    assert_eq!(run(&app, eval).await.json()["top1"]["share"], 1.0);

    run(&app, "feedback export --router shop")
        .await
        .says("Exported 1 case.");
    run(&app, "feedback export --source model")
        .await
        .says("Exported 0 cases");
}

/// Returns the exported cases, ordered by their key tags.
async fn cases(app: &TestApp, path: &str) -> Value {
    let mut cases = app.get(path).await.expect(200)["cases"].take();
    let list = cases.as_array_mut().unwrap();
    list.sort_by_key(|case| case["key_tags"].to_string());
    cases
}

#[tokio::test]
async fn each_team_keeps_its_own_case_and_eval_decides_it_among_that_teams_agents() {
    let (mut app, _model, _agents) = teams(RECORDING).await;
    let input = "payroll=0.9 orders=0.6";
    for (key, agent) in [("hr-admin", "payroll"), ("shop-admin", "orders")] {
        app.with_key(key).route(json!({"input": input})).await;
        app.route(json!({"input": input.to_uppercase()})).await;
        label(&app, input, &[agent]).await;
    }
    app.with_key("root");
    for path in ["/feedback/export", "/decisions/export"] {
        let cases = cases(&app, path).await;
        assert_eq!(each(&cases, "key_tags"), json!([["hr"], ["shop"]]));
        assert_eq!(each(&cases, "expected"), json!([["payroll"], ["orders"]]));
    }
    let left_out = app.get("/decisions/export").await.json["left_out"].take();
    assert_eq!(left_out, json!({"repeated": 2}));

    for (file, command) in [("cases", "feedback export"), ("agents", "agents export")] {
        std::fs::write(app.dir().join(file), run(&app, command).await.stdout).unwrap();
    }
    let eval = "eval --json --config router.toml --agents agents --cases cases";
    assert_eq!(run(&app, eval).await.json()["top1"]["share"], 1.0);
}

#[tokio::test]
async fn no_case_contradicts_the_correction_that_is_in_force_for_its_keys() {
    let (mut app, _model, _agents) = teams(RECORDING).await;
    let input = "faq=0.9";
    for key in ["hr", "shop"] {
        app.with_key(key).route(json!({"input": input})).await;
    }
    let test_case = json!({"input": input, "expected": ["returns"], "teach": false});
    give(app.with_key("shop-admin"), test_case).await;
    label(app.with_key("root"), input, &["orders"]).await;

    // HR's keys do not reach `orders`, so the correction is not in force for them.
    let decided = cases(&app, "/decisions/export").await;
    assert_eq!(each(&decided, "expected"), json!([["faq"], ["orders"]]));
    assert_eq!(each(&decided, "source"), json!(["model", "feedback"]));
    let labelled = cases(&app, "/feedback/export").await;
    assert_eq!(each(&labelled, "expected"), json!([["orders"], ["orders"]]));
    for path in ["/feedback/export", "/decisions/export"] {
        let own = cases(app.with_key("shop-admin"), path).await;
        assert_eq!(each(&own, "expected"), json!([["orders"]]));
    }
}

#[tokio::test]
async fn a_teams_export_names_no_agent_that_its_key_cannot_see() {
    let routing = "[routing]\nfallback_agent = 'human'\nagents = ['orders', 'returns', 'payroll']";
    let (mut app, _model, _agents) = teams(&format!("{RECORDING}{routing}")).await;
    for (input, expected) in [("one", &["human"][..]), ("two", &["payroll", "returns"])] {
        app.with_key("shop").route(json!({"input": input})).await;
        label(app.with_key("root"), input, expected).await;
    }
    let export = app.with_key("shop-admin").get("/decisions/export").await;
    let expected = each(&export.json["cases"], "expected");
    assert_eq!(expected, json!([["returns"], []]));
    assert!(!export.text.contains("human") && !export.text.contains("payroll"));
}

#[tokio::test]
async fn an_export_has_every_page_of_decisions() {
    let config = format!("{RECORDING}[decisions]\npersist = true\n");
    let (app, _model, _agents) = routing(&config, &["a", "b"]).await;
    for number in 0..1001 {
        let request = json!({"input": format!("a=0.9 {number}"), "dry_run": true});
        app.route(request).await;
    }
    let cases = cases(&app, "/decisions/export").await;
    assert_eq!(cases.as_array().unwrap().len(), 1001);
}
