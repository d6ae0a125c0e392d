//! `decision-router feedback export`.

use serde_json::{Value, json};

use super::{RECORDING, give, label, replica};
use crate::support::{Ran, TestApp, command, routing};

async fn run(app: &TestApp, args: &str) -> Ran {
    let mut command = command();
    command
        .current_dir(app.dir())
        .env("ROUTER_SERVER", &app.url);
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
    let ran = ran.says("Left out 1 of another router; use --router \"shop\"");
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
