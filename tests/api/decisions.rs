//! `GET /decisions`: what is recorded for each decision, and how the list is filtered.

use serde_json::{Value, json};

use crate::support::{TestApp, each, routing};

const RECORDING: &str = "[server]\nrecord_inputs = true\n";

async fn list_decisions(app: &TestApp, query: &str) -> Value {
    app.get(&format!("/decisions?{query}")).await.expect(200)["decisions"].take()
}

#[tokio::test]
async fn a_decision_is_kept_without_its_input_by_default() {
    let (app, _model, _agents) = routing("", &["a", "failing"]).await;
    let request = json!({"input": "a=0.6 failing=0.9", "activation_threshold": 0.5});
    let reply = app.route(request).await;
    let list = app.get("/decisions").await.expect(200);
    assert_eq!(list["decisions"][0]["id"], reply["id"]);
    insta::assert_json_snapshot!(list, {".**.id" => "[id]", ".**.time_ms" => 0, ".**.duration_ms" => 0}, @r#"
    {
      "decisions": [
        {
          "id": "[id]",
          "time_ms": 0,
          "input_truncated": false,
          "dry_run": false,
          "mode": "threshold",
          "reason": "model",
          "model": "double-1",
          "duration_ms": 0,
          "selected": [
            "a",
            "failing"
          ],
          "failed": [
            "failing"
          ],
          "probabilities": {
            "failing": 0.9,
            "a": 0.6
          },
          "probability": 0.6
        }
      ],
      "records_inputs": false
    }
    "#);
}

#[tokio::test]
async fn the_decision_input_is_recorded_but_the_context_is_not() {
    let (app, _model, _agents) = routing(RECORDING, &["a"]).await;
    let long = "€".repeat(1000);
    for request in [
        json!({"input": "the whole diff", "decision_input": "a title", "context": {"token": "t0ps3cret"}}),
        json!({"input": {"subject": "hello"}}),
        json!({"input": long}),
    ] {
        app.route(request).await;
    }
    let list = list_decisions(&app, "").await;
    let start = "€".repeat(682);
    assert_eq!(
        each(&list, "input"),
        json!([start, {"subject": "hello"}, "a title"])
    );
    assert_eq!(each(&list, "input_truncated"), json!([true, false, false]));
    assert!(!list.to_string().contains("t0ps3cret"));
}

#[tokio::test]
async fn filters_narrow_the_list_and_combine() {
    let (app, _model, _agents) = routing(RECORDING, &["a", "b", "desk"]).await;
    for (input, fallback) in [
        ("a=0.9", None),
        ("b=0.55", None),
        ("a=0.1", None),
        ("a=0.2", Some("desk")),
        ("down", Some("desk")),
    ] {
        app.route(json!({"input": input, "activation_threshold": 0.5, "fallback_agent": fallback}))
            .await;
    }
    for (query, inputs) in [
        ("limit=2", json!(["down", "a=0.2"])),
        ("agent=B", json!(["b=0.55"])),
        ("agent=nobody", json!([])),
        ("fallback=true", json!(["down", "a=0.2"])),
        ("no_match=true", json!(["a=0.2", "a=0.1"])),
        ("below=0.6", json!(["a=0.2", "a=0.1", "b=0.55"])),
        ("below=0.6&no_match=false", json!(["b=0.55"])),
        ("fallback=false&limit=1", json!(["a=0.1"])),
    ] {
        assert_eq!(
            each(&list_decisions(&app, query).await, "input"),
            inputs,
            "{query}"
        );
    }
}

#[tokio::test]
async fn an_invalid_filter_is_rejected_with_its_name() {
    let (app, _model, _agents) = routing("", &["a"]).await;
    for (name, value) in [
        ("below", "60"),
        ("below", "NaN"),
        ("limit", "0"),
        ("agnet", "a"),
    ] {
        let reply = app.get(&format!("/decisions?{name}={value}")).await;
        assert!(reply.problem(422, "invalid_request").contains(name));
    }
}

#[tokio::test]
async fn only_the_ten_highest_probabilities_are_kept() {
    let names: Vec<String> = (10..25).map(|number| format!("n{number}")).collect();
    let (app, _model, _agents) =
        routing("", &names.iter().map(String::as_str).collect::<Vec<_>>()).await;
    let probabilities: Vec<String> = (10..25).map(|n| format!("n{n}=0.{n}")).collect();
    app.route(json!({"input": probabilities.join(" "), "activation_threshold": 0.5}))
        .await;
    let list = list_decisions(&app, "").await;
    let kept = list[0]["probabilities"].as_object().unwrap();
    assert!(kept.keys().eq(names.iter().rev().take(10)), "{kept:?}");
}

#[tokio::test]
async fn the_oldest_decision_is_evicted_when_the_log_is_full() {
    let (app, _model, _agents) = routing("", &["old", "new"]).await;
    let to = |agent| json!({"input": "hello", "agent": agent, "dry_run": true});
    app.route(to("old")).await;
    for _ in 1..1000 {
        app.route(to("new")).await;
    }
    assert_eq!(
        list_decisions(&app, "agent=old").await[0]["reason"],
        "direct"
    );
    app.route(to("new")).await;
    assert_eq!(list_decisions(&app, "agent=old").await, json!([]));
}
