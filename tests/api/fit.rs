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
async fn a_fit_writes_a_profile_and_reports_its_accuracy() {
    let ran = fit(&data(|_| true)).await.exits(0);
    let ran = ran.says("Task Measure Fitted Source left out office Top-1");
    let profile: toml::Table = ran.stdout.parse().unwrap();
    assert_eq!(
        profile["files"]["repository"].as_str(),
        Some("Xenova/all-MiniLM-L6-v2")
    );
    assert!(profile["weights"]["score"]["centroid"].as_float().unwrap() > 0.0);
    let mut words = ran.stderr.split_whitespace();
    let top1: f64 = words
        .find_map(|it| it.strip_suffix('%'))
        .unwrap()
        .parse()
        .unwrap();
    assert!(top1 > 80.0, "{}", ran.stderr);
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
