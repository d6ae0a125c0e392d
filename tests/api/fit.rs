//! Tests of `decision-router fit`, with the real encoder.

use std::path::Path;

use tempfile::TempDir;

use crate::support::{Ran, command};

/// Returns a data folder with one of the project's own tasks, and those of its cases that pass the test.
fn data(keep: fn(&&str) -> bool) -> TempDir {
    let own = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/eval/data/written-workplace");
    let folder = tempfile::tempdir().unwrap();
    let task = folder.path().join("office");
    std::fs::create_dir(&task).unwrap();
    std::fs::copy(own.join("agents.json"), task.join("agents.json")).unwrap();
    let cases = std::fs::read_to_string(own.join("dev.jsonl")).unwrap();
    let kept: Vec<&str> = cases.lines().filter(keep).collect();
    std::fs::write(task.join("dev.jsonl"), kept.join("\n")).unwrap();
    folder
}

async fn fit(folder: &TempDir) -> Ran {
    Ran::of(command().arg("fit").arg(folder.path()), b"").await
}

#[tokio::test]
async fn a_fit_writes_a_profile_in_which_a_nearer_agent_scores_higher() {
    let ran = fit(&data(|_| true)).await.exits(0);
    let profile: toml::Table = ran.stdout.parse().unwrap();
    assert_eq!(
        profile["files"]["repository"].as_str(),
        Some("Xenova/all-MiniLM-L6-v2")
    );
    let weight = |section: &str, name: &str| profile["weights"][section][name].as_float().unwrap();
    assert!(weight("score", "centroid") > 0.0);
    assert!(weight("answer", "last_score") > 0.0 && weight("answer", "is_unprompted") < 0.0);
    assert_ne!(weight("confidence", "intercept"), 0.0);
}

#[tokio::test]
async fn a_fit_says_what_its_data_lacks() {
    let empty = tempfile::tempdir().unwrap();
    fit(&empty)
        .await
        .exits(2)
        .says("no folder with agents.json and dev.jsonl");
    let ran = fit(&data(|case| !case.contains("history"))).await;
    ran.exits(1)
        .says("with a history that names the last agent");
}

#[tokio::test]
async fn a_fit_checks_the_tasks_that_its_flags_name() {
    let folder = data(|_| true);
    for (flag, code, message) in [
        ("--importance=office", 2, "expected NAME=FACTOR"),
        ("--importance=office=-1", 2, "a factor from 0 to 1000"),
        ("--importance=shop=2", 2, "no task or source \"shop\""),
        ("--needs-examples=shop", 2, "no task or source \"shop\""),
        ("--importance=office=0", 1, "the tasks need"),
    ] {
        let ran = Ran::of(command().args(["fit", flag]).arg(folder.path()), b"").await;
        ran.exits(code).says(message);
    }
}
