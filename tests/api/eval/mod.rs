//! Tests of `decision-router eval`, with a mock model that reads its probabilities from the input.

mod files;
mod groups;
mod tuning;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{Mock, Model, Ran, command, each};

const AGENTS: &str = r#"[{"name": "a"}, {"name": "b"}, {"name": "c", "tags": ["rare"]}]"#;

struct Fixture {
    dir: TempDir,
    model: Model,
}

impl Fixture {
    async fn start() -> Self {
        let dir = tempfile::tempdir().unwrap();
        let model = Model::start().await;
        let fixture = Self { dir, model };
        fixture.configure("");
        fixture.write("agents.json", AGENTS);
        fixture
    }

    fn write(&self, name: &str, text: &str) {
        std::fs::write(self.dir.path().join(name), text).unwrap();
    }

    fn configure(&self, more: &str) {
        self.write("router.toml", &(self.model.config() + more));
    }

    async fn eval(&self, cases: impl AsRef<[u8]>, flags: &str) -> Ran {
        let mut command = command();
        let files = "eval --config router.toml --agents agents.json --cases -";
        command.args(files.split(' ').chain(flags.split_whitespace()));
        Ran::of(command.current_dir(self.dir.path()), cases.as_ref()).await
    }

    async fn report(&self, cases: impl AsRef<[u8]>, flags: &str) -> Value {
        let ran = self.eval(cases, &format!("--json {flags}")).await.exits(0);
        assert_eq!(ran.stderr, "", "a pipe gets no progress bar");
        ran.json()
    }
}

/// Builds JSON Lines from (count, input, expected) entries. A suffix makes each input unique.
fn cases(kinds: &[(usize, &str, &str)]) -> String {
    let all = kinds.iter().flat_map(|&(times, input, expected)| {
        let case = move |n| json!({"input": format!("{input} #{n}"), "expected": expected});
        (0..times).map(move |n| format!("{}\n", case(n)))
    });
    all.collect()
}

fn counts(share: &Value) -> (u64, u64) {
    (
        share["count"].as_u64().unwrap(),
        share["of"].as_u64().unwrap(),
    )
}

#[tokio::test]
async fn choice_mode_is_measured_and_no_agent_is_called() {
    let fixture = Fixture::start().await;
    let agents = Mock::agents().await;
    fixture.write("agents.json", &agents.named(&["a", "b"]).to_string());
    let cases = cases(&[
        (3, "a=0.75 b=0.25", "a"),
        (2, "a=0.75 b=0.25", "b"),
        (1, "a=0.25 b=0.5 none=0.25", "b"),
        (1, "a=0.125 b=0.0 none=0.875", ""),
        (1, "a=0.75 b=0.25", ""),
    ]);
    let report = fixture.report(&cases, "--min-probability 0.6").await;
    assert_eq!(counts(&report["top1"]), (4, 6));
    assert_eq!(counts(&report["end_to_end"]), (4, 8));
    assert_eq!(counts(&report["turned_away"]), (1, 2));
    assert_eq!(counts(&report["wrongly_turned_away"]), (1, 6));
    let calibration = report["calibration_error"].as_f64().unwrap();
    assert!((calibration - (1.5 + 0.5 + 0.125) / 8.0).abs() < 0.01);
    let worst = &report["confusions"][0];
    assert_eq!(
        (&worst["expected"], &worst["selected"]),
        (&json!("b"), &json!("a"))
    );
    assert_eq!(each(&worst["samples"], "line"), json!([4, 5]));
    assert_eq!(
        report["usage"]["input_tokens"],
        10 * fixture.model.seen().len()
    );
    assert!(agents.seen().is_empty());

    let gate = async |min: &str| {
        fixture
            .eval(&cases, &format!("--min-probability 0.6 --min-score {min}"))
            .await
    };
    gate("50%")
        .await
        .exits(0)
        .says("Top-1 accuracy 66.7% 4 of 6");
    gate("0.51")
        .await
        .exits(1)
        .says("0.5000, below --min-score 0.51");
    gate("50").await.exits(2).says("such as 90%");
}

#[tokio::test]
async fn threshold_mode_counts_pairs_of_a_case_and_an_agent() {
    let cases = cases(&[
        (1, "a=0.9 b=0.9", "a,b"),
        (1, "a=0.9 c=0.6", "a,b"),
        (1, "c=0.6", ""),
    ]);
    let report = Fixture::start()
        .await
        .report(cases, "--activation-threshold 0.5")
        .await;
    let scores = ["precision", "recall", "f1", "score"].map(|name| report[name].as_f64().unwrap());
    assert_eq!(scores, [0.6, 0.75, 6.0 / 9.0, 6.0 / 9.0]);
    assert_eq!(each(&report["agents"], "recall"), json!([1.0, 0.5, null]));
    assert_eq!(each(&report["agents"], "precision"), json!([1.0, 1.0, 0.0]));
}

#[tokio::test]
async fn a_rate_limited_model_is_waited_for_even_with_a_fallback() {
    use axum::response::IntoResponse;

    let fixture = Fixture::start().await;
    let limited = Mock::start(async |seen: crate::support::Seen| {
        let status = axum::http::StatusCode::TOO_MANY_REQUESTS;
        match seen.number {
            0 => (status, [("retry-after", "1")]).into_response(),
            _ => Model::answer(&seen),
        }
    })
    .await;
    fixture.write("router.toml", &Model::config_for(&limited));
    let cases = cases(&[(20, "a=0.9", "a")]);
    let report = fixture.report(cases, "--fallback-agent c").await;
    assert_eq!(counts(&report["top1"]), (20, 20));
}

#[tokio::test]
async fn a_case_without_a_decision_is_wrong_even_with_a_fallback() {
    let fixture = Fixture::start().await;
    let cases = "input,expected\na=0.9,a\nnone=0.9,c\ndown,\n";
    for flags in [
        "--min-probability 0.5",
        "--min-probability 0.5 --fallback-agent c",
    ] {
        let report = fixture.report(cases, flags).await;
        assert_eq!(counts(&report["undecided"]), (1, 3));
        assert_eq!(
            report["end_to_end"]["count"],
            1 + usize::from(flags.ends_with('c'))
        );
        assert_eq!(report["models"][0]["failures"], 1);
        fixture
            .eval(cases, flags)
            .await
            .says("first at line 4")
            .says("the model is down");
    }
    fixture
        .eval("input,expected\ndown,a", "")
        .await
        .exits(1)
        .says("no case was decided");
}

#[tokio::test]
async fn turns_that_switch_agent_are_counted_separately() {
    let history = json!([{"role": "assistant", "content": "Hello", "agent": "A"}]);
    let turn = |expected| json!({"input": "a=0.9", "expected": [expected], "history": history});
    let ends_unattributed = json!([history[0], {"role": "assistant", "content": "Bye"}]);
    let cases = json!([
        turn("a"),
        turn("a"),
        turn("b"),
        {"input": "b=0.9", "expected": "b"},
        {"input": "b=0.9", "expected": "b", "history": ends_unattributed},
    ]);
    let report = Fixture::start()
        .await
        .report(format!("{cases:#}"), "")
        .await;
    assert_eq!(counts(&report["stays"]["top1"]), (2, 2));
    assert_eq!(counts(&report["switches"]["top1"]), (0, 1));
}

#[tokio::test]
async fn flags_override_a_named_router_which_overrides_routing() {
    let fixture = Fixture::start().await;
    let cases = "input,expected\na=0.9 c=0.4,c";
    fixture.configure("[routing]\nactivation_threshold = 0.3\n[routers.rare]\ntags = [\"rare\"]\nactivation_threshold = 0.5");
    for (flags, selected) in [
        ("", [1, 0, 1]),
        ("--router rare", [0, 0, 0]),
        ("--router rare --activation-threshold 0.4", [0, 0, 1]),
        (
            "--router rare --tags off --activation-threshold off",
            [1, 0, 0],
        ),
        ("--candidates b,c", [0, 0, 1]),
        ("--max-agents 1", [1, 0, 0]),
    ] {
        let report = fixture.report(cases, flags).await;
        assert_eq!(
            each(&report["agents"], "selected"),
            json!(selected),
            "{flags}"
        );
    }
    fixture
        .eval(cases, "--router raer")
        .await
        .exits(2)
        .says("did you mean rare?");
    let ran = fixture.eval(cases, "--min-probability 1.5").await;
    ran.exits(2)
        .says("--min-probability must be strictly between 0 and 1");
}
