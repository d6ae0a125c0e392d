//! Tests of `decision-router eval`, with a mock model that reads its probabilities from the input.

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{Mock, Model, Ran, Seen, command, each, json_reply};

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
    let cases = json!([turn("a"), turn("a"), turn("b"), {"input": "b=0.9", "expected": "b"}]);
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

#[tokio::test]
async fn cases_are_read_in_every_documented_format() {
    let fixture = Fixture::start().await;
    let plain = "input,expected\n\"a=0.9 b=0.9 é, \"\"x\"\"\",\"a, b\"\nc=0.1,\n";
    let utf16 = format!("\u{feff}{plain}");
    let utf16: Vec<u8> = utf16.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let fenced = format!("```csv\n{plain}```\n");
    let forms = [
        plain,
        &fenced,
        "\u{feff}Cases, \"May;;\r\n\r\n Expected ;INPUT;id\r\nA|B;\"a=0.9 b=0.9 é, \"\"x\"\"\";1\r\n;;\r\n;c=0.1;2",
        "input\texpected\ra=0.9 b=0.9 é, \"x\"\t['a', 'b']\rinput\texpected\rc=0.1\t[]\r",
        "\u{feff}{\"input\": \"a=0.9 b=0.9 é, \\\"x\\\"\", \"expected\": [\"b\", \"a\"]}\r\n\r\n{\"input\": \"c=0.1\", \"expected\": []}",
        r#"{"cases": [{"input": "a=0.9 b=0.9 é, \"x\"", "expected": "a;b"}, {"input": "c=0.1", "expected": null}]}"#,
    ];
    for form in forms.map(str::as_bytes).into_iter().chain([&utf16[..]]) {
        let report = fixture
            .report(form, "--activation-threshold 0.5 --concurrency 1")
            .await;
        assert_eq!(counts(&report["end_to_end"]), (2, 2));
        let asked = fixture.model.seen().into_iter().rev().nth(1).unwrap();
        assert!(
            asked.text.contains(r#"a=0.9 b=0.9 é, \"x\"""#),
            "{}",
            asked.text
        );
    }
}

#[tokio::test]
async fn an_ambiguous_file_is_refused_with_its_line() {
    let fixture = Fixture::start().await;
    for (cases, message) in [
        (
            &b"input,expected\nx,a\n\ny,zed"[..],
            "line 4: expected names \"zed\"",
        ),
        (
            b"input,expected\nhello, there,a",
            "line 2: \"a\" stands in no named column",
        ),
        (
            b"expected,input\na,\"open\nb,next\n",
            "line 2: a quote is never closed",
        ),
        (
            b"input,expected\nx,a\nalone",
            "line 3: has no expected cell",
        ),
        (b"input,expected\n,a", "line 2: input must not be blank"),
        (
            b"input,expected,Expected\nx,a,b",
            "line 1: two columns are named expected",
        ),
        (b"input,expected\ncaf\xe9,a", "line 2: is not UTF-8"),
        (b"text,label\nx,a", "names the columns input and expected"),
        (b"input,expected\n", "holds no cases"),
        (
            b"```json\n// May\n[{},\n]\n```",
            "line 4: is not valid JSON at column 1: remove the comma",
        ),
        (b"[\n{\"input\": \"x\"}]", "line 2: expected is required"),
        (
            b"{\"input\": \"x\", \"expected\": []}\n{\"input\" 1}",
            "line 2: is not valid JSON",
        ),
    ] {
        fixture.eval(cases, "").await.exits(2).says(message);
    }
    fixture.write("agents.json", "[{\"name\": \"a\"},\n{\"name\": \"A\"}]");
    fixture
        .eval("", "")
        .await
        .exits(2)
        .says("agents.json: line 2: the name \"A\" is taken");
    assert!(fixture.model.seen().is_empty());
}

#[tokio::test]
async fn a_tuned_min_probability_pastes_into_the_config_and_gives_its_gain() {
    let fixture = Fixture::start().await;
    let cases = cases(&[(20, "a=0.9 b=0.1", "a"), (20, "a=0.6 b=0.4", "")]);
    let tuning = &fixture.report(&cases, "--tune").await["tuning"];
    assert_eq!(
        (&tuning["before"], &tuning["after"]),
        (&json!(0.5), &json!(1.0))
    );
    fixture.configure(tuning["toml"].as_str().unwrap());
    let again = fixture.report(&cases, "--tune").await;
    assert_eq!(again["score"], 1.0);
    assert_eq!(again["tuning"]["min_probability"], Value::Null);
}

#[tokio::test]
async fn an_overfitted_threshold_is_not_proposed() {
    let fixture = Fixture::start().await;
    let cases = cases(&[(30, "a=0.9", "a"), (1, "a=0.89", "")]);
    let tuning = &fixture.report(&cases, "--tune").await["tuning"];
    assert_eq!(tuning["after"], tuning["before"]);
    assert_eq!(tuning["min_probability"], Value::Null);
}

#[tokio::test]
async fn multi_label_cases_tune_shared_and_per_agent_thresholds() {
    let fixture = Fixture::start().await;
    let cases = cases(&[
        (30, "a=0.9 b=0.3 c=0.1", "a,b"),
        (30, "a=0.6 b=0.1 c=0.3", "c"),
    ]);
    let tuning = &fixture
        .report(&cases, "--tune --save-agents agents.json")
        .await["tuning"];
    assert_eq!(tuning["after"], 6.0 / 7.0);
    assert_eq!(tuning["after_with_agent_thresholds"], 1.0);
    assert_eq!(tuning["agent_thresholds"], json!({"a": 0.76}));
    fixture.configure(tuning["toml"].as_str().unwrap());
    assert_eq!(fixture.report(&cases, "").await["f1"], 1.0);

    let secret = AGENTS.replace(r#""tags": ["rare"]"#, r#""headers": {"x-key": "s3cret"}"#);
    fixture.write("agents.json", &secret);
    let ran = fixture
        .eval(&cases, "--tune --save-agents ./agents.json")
        .await;
    ran.exits(2).says("name another file");
}

#[tokio::test]
async fn a_tuned_accept_above_passes_only_uncertain_cases_to_the_next_model() {
    let fixture = Fixture::start().await;
    let second_model = Mock::start(async |mut seen: Seen| {
        seen.json["state"] =
            json!({"request": seen.json["state"].to_string().replace("b=0.3", "b=0.99")});
        Model::answer(&seen)
    })
    .await;
    fixture.configure(&Model::config_for(&second_model));
    let cases = cases(&[(30, "a=0.9 b=0.1", "a"), (10, "a=0.7 b=0.3", "b")]);
    let tuning = &fixture.report(&cases, "--tune").await["tuning"];
    assert_eq!(
        (&tuning["before"], &tuning["after"]),
        (&json!(0.75), &json!(1.0))
    );
    let threshold = &tuning["cascade"]["accept_above"];
    let toml = tuning["toml"].as_str().unwrap();
    fixture.configure(&format!(
        "accept_above = {threshold}\n{}{toml}",
        Model::config_for(&second_model)
    ));
    let report = fixture.report(&cases, "").await;
    assert_eq!(report["score"], 1.0);
    assert_eq!(counts(&report["models"][1]["answered"]), (10, 40));
}

/// A model that answers as [`Model`] does, after which `edit` changes its answers by question id.
async fn edited_model(edit: fn(&Seen, &mut Value)) -> Mock {
    Mock::start(move |seen: Seen| async move {
        let body = axum::body::to_bytes(Model::answer(&seen).into_body(), usize::MAX).await;
        let mut reply: Value = serde_json::from_slice(&body.unwrap()).unwrap();
        edit(&seen, &mut reply["answers"]);
        json_reply(reply)
    })
    .await
}

#[tokio::test]
async fn tuning_follows_the_models_choice_even_if_it_is_not_the_most_probable() {
    let fixture = Fixture::start().await;
    let always_b = edited_model(|_, answers| {
        for answer in answers.as_object_mut().unwrap().values_mut() {
            answer["choice"] = "b".into();
        }
    })
    .await;
    let config = Model::config_for(&always_b);
    fixture.write("router.toml", &config);
    let cases = cases(&[
        (10, "a=0.6 b=0.4", "b"),
        (10, "a=0.5 b=0.5", "b"),
        (20, "a=0.8 b=0.2", ""),
    ]);
    let routed = fixture.report(&cases, "--min-probability 0.3").await;
    assert_eq!(routed["score"], 1.0);

    let tuning = &fixture.report(&cases, "--tune").await["tuning"];
    assert_eq!(tuning["after"], 1.0);
    fixture.write("router.toml", &(config + tuning["toml"].as_str().unwrap()));
    assert_eq!(fixture.report(&cases, "").await["score"], 1.0);
}

#[tokio::test]
async fn tuning_passes_a_refused_question_to_the_next_model_as_the_router_does() {
    let fixture = Fixture::start().await;
    let refusing = edited_model(|seen, answers| {
        if seen.json["state"].to_string().contains("b=") {
            answers["b"] = json!({"type": "refusal"});
        }
    })
    .await;
    let (first, second) = (Model::config_for(&refusing), fixture.model.config());
    let cases = cases(&[(30, "a=0.99", "a"), (10, "a=0.99 b=0.99", "a,b")]);
    let flags = "--activation-threshold 0.5";
    fixture.write(
        "router.toml",
        &format!("{first}accept_above = 0.5\n{second}"),
    );
    assert_eq!(fixture.report(&cases, flags).await["score"], 1.0);

    let tuning = &fixture.report(&cases, &format!("{flags} --tune")).await["tuning"];
    assert_eq!(tuning["after"], 1.0);
    assert_eq!(counts(&tuning["cascade"]["answered"]), (30, 40));
}

#[tokio::test]
async fn tuning_applies_an_agents_threshold_that_is_lower_than_any_it_tries() {
    let fixture = Fixture::start().await;
    let agents = json!([{"name": "a"}, {"name": "b", "activation_threshold": 0.001}]);
    fixture.write("agents.json", &agents.to_string());
    let cases = cases(&[(20, "a=0.9 b=0.005", "a,b")]);
    let report = fixture
        .report(&cases, "--activation-threshold 0.5 --tune")
        .await;
    assert_eq!(report["score"], 1.0);
    assert_eq!(report["tuning"]["after"], 1.0);
}

#[tokio::test]
async fn tuning_maps_a_subset_of_candidates_back_to_their_agents() {
    let fixture = Fixture::start().await;
    let cases = cases(&[(15, "c=0.9 a=0.001", "c"), (15, "a=0.9 c=0.001", "a")]);
    for mode in ["--min-probability", "--activation-threshold"] {
        let flags = format!("--tune --candidates c,a {mode} 0.5");
        assert_eq!(fixture.report(&cases, &flags).await["tuning"]["after"], 1.0);
    }
}

#[tokio::test]
async fn utf16_is_read_in_both_byte_orders_and_needs_its_byte_order_mark() {
    let fixture = Fixture::start().await;
    for to_bytes in [u16::to_le_bytes, u16::to_be_bytes] {
        let encode = |text: &str| Vec::from_iter(text.encode_utf16().flat_map(to_bytes));
        let marked = encode("\u{feff}input,expected\nb=0.9 é,b\n");
        assert_eq!(fixture.report(marked, "").await["score"], 1.0);
        assert!(fixture.model.last().text.contains("b=0.9 é"));
        for text in ["input,expected\nb=0.9,b\n", "input,expected\nb=0.9 é,b\n"] {
            let ran = fixture.eval(encode(text), "").await.exits(2);
            ran.says("line 1: is not UTF-8, or UTF-16 with a byte order mark");
        }
    }
}

#[tokio::test]
async fn undecodable_text_is_refused_with_its_file_its_line_and_the_fix() {
    let fixture = Fixture::start().await;
    let utf16 = |ending: &[u8]| {
        let units = "\u{feff}input,expected\nx,a\ny,a".encode_utf16();
        [&Vec::from_iter(units.flat_map(u16::to_le_bytes)), ending].concat()
    };
    for cases in [
        // Half of a code unit, and half of a surrogate pair.
        utf16(b"b"),
        utf16(b"\x00\xd8"),
        // Mac OS Roman, with that system's line breaks.
        b"input,expected\rx,a\rcaf\x8e,a".to_vec(),
        // A replacement character in the file is not the error.
        b"input,expected\r\n\xef\xbf\xbd,a\r\ncaf\xe9,a".to_vec(),
    ] {
        let ran = fixture.eval(cases, "").await.exits(2);
        ran.says("standard input: line 3: is not UTF-8")
            .says("save the file as UTF-8");
    }
}
