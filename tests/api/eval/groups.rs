//! Tests of `eval --group-by` and `--save-results`.

use super::*;

const CSV: &str =
    "input,expected,Channel\na=0.9,a,mail\na=0.9,b,chat\nb=0.9,b,mail\nb=0.9,b,chat\nc=0.9,c,\n";

#[tokio::test]
async fn the_cases_are_scored_by_any_column_and_those_without_a_value_form_a_group() {
    let fixture = Fixture::start().await;
    let report = fixture.report(CSV, "--group-by Channel").await;
    let groups = report["groups"].as_array().unwrap().iter();
    let groups =
        groups.map(|group| json!([group["value"], group["cases"], group["top1"]["share"]]));
    assert_eq!(
        Value::from_iter(groups),
        json!([["mail", 2, 1.0], ["chat", 2, 0.5], [null, 1, 1.0]])
    );
    assert_eq!(report["notes"], json!([]));

    let ran = fixture.eval(CSV, "--group-by channel").await.exits(0);
    ran.says("chat 2 50.0% 50.0% 0.0% 50.0% mail 2 100.0%")
        .says("(no value) 1");
    let by_agent = fixture.report(CSV, "--group-by expected").await;
    assert_eq!(each(&by_agent["groups"], "cases"), json!([1, 3, 1]));
}

#[tokio::test]
async fn saved_results_keep_each_case_and_can_be_evaluated_again() {
    let fixture = Fixture::start().await;
    let history = json!([{"role": "assistant", "content": "Hi", "agent": "a"}]);
    let cases = json!([
        {"input": "a=0.75 b=0.25", "expected": "b", "id": 9007199254740993u64, "history": history},
        {"input": "down", "expected": []},
    ]);
    let first = fixture
        .report(cases.to_string(), "--save-results out.jsonl")
        .await;
    let read = || std::fs::read_to_string(fixture.dir.path().join("out.jsonl")).unwrap();
    let saved = read();
    let lines: Vec<Value> = saved
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    for field in ["input", "id", "history"] {
        assert_eq!(lines[0][field], cases[0][field]);
    }
    let result = &lines[0]["result"];
    assert_eq!(
        json!([
            result["correct"],
            result["selected"],
            result["top"],
            result["model"]
        ]),
        json!([false, ["a"], "a", "double"])
    );
    assert!(result["probabilities"]["a"].as_f64() > result["probabilities"]["b"].as_f64());
    assert!(
        lines[1]["result"]["failure"]
            .as_str()
            .unwrap()
            .contains("the model is down")
    );

    let again = fixture.report(&saved, "--save-results out.jsonl").await;
    assert_eq!(
        (&again["end_to_end"], &again["switches"]),
        (&first["end_to_end"], &first["switches"])
    );
    assert_eq!(read().matches("\"result\"").count(), 2);
}

#[tokio::test]
async fn a_saved_case_takes_one_line_however_its_file_was_indented() {
    let fixture = Fixture::start().await;
    let cases = json!([{"input": "a=0.9", "expected": "a", "source": {"channel": "mail"}}]);
    fixture
        .report(format!("{cases:#}"), "--save-results out.jsonl")
        .await;
    let saved = std::fs::read_to_string(fixture.dir.path().join("out.jsonl")).unwrap();
    assert_eq!(saved.lines().count(), 1, "{saved}");
}

#[tokio::test]
async fn a_saved_case_keeps_its_candidates() {
    let fixture = Fixture::start().await;
    let cases = json!([
        {"input": "a=0.6 b=0.3", "expected": "b", "agents": ["c", "b"]},
        {"input": "a=0.6 b=0.3", "expected": "a"},
    ]);
    fixture
        .report(cases.to_string(), "--save-results out.jsonl")
        .await;
    let saved = std::fs::read_to_string(fixture.dir.path().join("out.jsonl")).unwrap();
    let lines = saved.lines().map(|line| line.parse::<Value>().unwrap());
    assert_eq!(each(&lines.collect(), "agents"), json!([["c", "b"], null]));
    assert_eq!(fixture.report(&saved, "").await["top1"]["share"], 1.0);
}

#[tokio::test]
async fn a_mistake_in_these_flags_is_reported_before_any_model_is_asked() {
    let fixture = Fixture::start().await;
    // With a local model, `--llm` is asked for examples.
    fixture.configure("\n[[models]]\nkind = 'local'");
    for (flags, code, message) in [
        ("--group-by chanel", 2, "use one of: channel, expected"),
        ("--save-results ./agents.json", 2, "would overwrite"),
        ("--save-results router.toml", 2, "would overwrite"),
        ("--save-results out.CSV", 2, "JSON Lines"),
        (
            "--save-results missing/out.jsonl",
            1,
            "cannot write missing/out.jsonl",
        ),
    ] {
        fixture.eval(CSV, flags).await.exits(code).says(message);
        let with_llm = format!("{flags} --llm m --llm-url {}", fixture.model.url);
        fixture.eval(CSV, &with_llm).await.exits(code).says(message);
    }
    assert!(fixture.model.seen().is_empty());
}
