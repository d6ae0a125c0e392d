//! Generated examples on the command line, and the warning for agents that have none.

use std::path::Path;

use super::*;
use crate::support::{Ran, command, each};

const WARNING: &str = "without examples, the local model";

async fn agents_command(app: &TestApp, args: &[&str], stdin: &str) -> Ran {
    let mut command = command();
    command
        .arg("agents")
        .args(args)
        .args(["--server", &app.url]);
    Ran::of(&mut command, stdin.as_bytes()).await.exits(0)
}

/// The models' cache is linked into `dir`, which then holds the only cache of examples.
#[cfg(target_os = "linux")]
async fn eval(dir: &Path, server: &Mock) -> Ran {
    let models = dirs::cache_dir().unwrap().join("decision-router/models");
    std::fs::create_dir_all(&models).unwrap();
    std::fs::create_dir_all(dir.join("decision-router")).unwrap();
    std::os::unix::fs::symlink(models, dir.join("decision-router/models")).ok();
    std::fs::write(dir.join("agents.json"), agents().to_string()).unwrap();
    let cases =
        json!([{"input": FROZEN, "expected": "zeta"}, {"input": RAIN, "expected": "weather"}]);
    let mut command = command();
    command.args("eval --json --agents agents.json --cases - --llm m --llm-url".split(' '));
    command
        .arg(&server.url)
        .current_dir(dir)
        .env("XDG_CACHE_HOME", dir);
    Ran::of(&mut command, cases.to_string().as_bytes()).await
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn eval_scores_the_local_model_with_examples_that_it_pays_for_once() {
    let (dir, server) = (tempfile::tempdir().unwrap(), llm().await);
    for _ in 0..2 {
        let ran = eval(dir.path(), &server).await.exits(0);
        let report = ran.says("agents with examples that m wrote: 2").json();
        assert_eq!(report["score"], 1.0);
        assert_eq!(
            (server.seen().len(), example_requests(&server).len()),
            (2, 2)
        );
    }
    let broken = Mock::start(async |_| says("No")).await;
    eval(dir.path(), &broken)
        .await
        .exits(1)
        .says("no examples were written: the model m failed");
}

#[tokio::test]
async fn an_export_has_the_generated_examples_only_on_request() {
    let server = llm().await;
    let app = TestApp::start(&config(&server)).await;
    let mut agents = agents();
    agents[0]["examples"] = json!(["Any snow?"]);
    app.register(agents).await;
    all_written(&app).await;
    let plain = agents_command(&app, &["export"], "").await;
    assert!(!plain.stdout.contains("generat") && !plain.stdout.contains("umbrella"));
    let imported = agents_command(&app, &["import", "-"], &plain.stdout).await;
    imported.says("2 unchanged");

    let full = agents_command(&app, &["export", "--with-generated"], "").await;
    let weather = json!([
        "Any snow?",
        "Is it sunny?",
        "Do I need an umbrella?",
        "forecast for Oslo"
    ]);
    assert_eq!(
        each(&full.json(), "examples"),
        json!([weather, recorded_examples("zeta")])
    );
    let without_llm = TestApp::start("").await;
    agents_command(&without_llm, &["import", "-"], &full.stdout).await;
    assert_eq!(
        decide(&without_llm, FROZEN).await["selected"],
        json!(["zeta"])
    );
}

#[tokio::test]
async fn without_an_llm_agents_that_have_no_examples_cause_one_warning() {
    let app = TestApp::start("limits.max_body_bytes = 200").await;
    let agent = |n| json!({"name": format!("n{n}"), "url": URL});
    let registered = app.register((0..3).map(agent).collect()).await;
    assert_eq!(registered.to_string().matches(WARNING).count(), 1);
    let many = Value::from_iter((3..20).map(agent)).to_string();
    let ran = agents_command(&app, &["import", "-"], &many)
        .await
        .says("--llm");
    assert_eq!(ran.stderr.matches(WARNING).count(), 1, "{}", ran.stderr);
    assert_eq!(app.log_with(WARNING).await.matches(WARNING).count(), 1);
    let taught = app
        .register(json!({"name": "a", "url": URL, "examples": ["Hello"]}))
        .await;
    assert_eq!(taught.get("warnings"), None);

    let server = llm().await;
    let with_llm = TestApp::start(&config(&server)).await;
    assert_eq!(with_llm.register(agent(0)).await.get("warnings"), None);
}
