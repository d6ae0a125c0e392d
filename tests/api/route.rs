//! Tests of `POST /route`: which agents are selected, and how the reply reports the decision.

use reqwest::Method;
use serde_json::json;

use crate::support::{Mock, Model, TestApp, each, routing};

#[tokio::test]
async fn choice_mode_calls_only_the_most_probable_agent() {
    let (app, model, agents) = routing("", &["a", "b"]).await;
    let reply = app.route(json!({"input": "a=0.2 b=0.8"})).await;
    insta::assert_json_snapshot!(reply, {".id" => "[id]", ".**.duration_ms" => 0, ".**.started_ms" => 0}, @r#"
    {
      "id": "[id]",
      "status": "ok",
      "output": "b answers",
      "decision": {
        "mode": "choice",
        "reason": "model",
        "model": "double-1",
        "cached": false,
        "duration_ms": 0,
        "selected": [
          "b"
        ],
        "probabilities": {
          "a": 0.2,
          "b": 0.8
        },
        "usage": {
          "input_tokens": 10,
          "output_tokens": 2
        }
      },
      "tool_execution_mode": "PARALLEL",
      "results": [
        {
          "agent": "b",
          "status": "ok",
          "started_ms": 0,
          "duration_ms": 0
        }
      ]
    }
    "#);
    assert_eq!(agents.seen().len(), 1);
    assert_eq!(agents.last().json, json!({"input": "a=0.2 b=0.8"}));
    let question = &model.last().json["questions"]["agent"];
    assert_eq!(
        question["instructions"],
        "Which agent is best suited to handle this request?"
    );
    assert_eq!(question["criteria"], json!({"a": "a", "b": "b"}));
}

#[tokio::test]
async fn threshold_mode_calls_every_agent_at_or_above_the_threshold_after_one_model_call() {
    let (app, model, _agents) =
        routing("[routing]\nactivation_threshold = 0.5", &["a", "b", "c"]).await;
    let reply = app.route(json!({"input": "a=0.5 b=0.49 c=0.9"})).await;
    assert_eq!(
        reply["output"].to_string(),
        r#"{"a":"a answers","c":"c answers"}"#
    );
    assert_eq!(model.seen().len(), 1);
    let question = &model.last().json["questions"]["b"]["instructions"];
    assert_eq!(question, "Should the agent 'b' (b) handle this request?");

    let one = app.route(json!({"input": "b=0.6"})).await;
    assert_eq!(one["output"], json!({"b": "b answers"}));
    let choice = app
        .route(json!({"input": "b=0.6", "activation_threshold": null}))
        .await;
    assert_eq!(choice["output"], "b answers");
}

#[tokio::test]
async fn an_agents_own_threshold_overrides_the_default_and_both_are_in_the_reply() {
    let (app, _model, _agents) =
        routing("[routing]\nactivation_threshold = 0.5", &["a", "b"]).await;
    app.send(
        Method::PATCH,
        "/agents/a",
        json!({"activation_threshold": 0.6}),
    )
    .await
    .expect(200);
    let reply = app.route(json!({"input": "a=0.55 b=0.55"})).await;
    assert_eq!(reply["decision"]["selected"], json!(["b"]));

    let unmatched = app.route(json!({"input": "a=0.55 b=0.1"})).await;
    assert_eq!(
        (&unmatched["status"], &unmatched["output"]),
        (&json!("no_match"), &json!({}))
    );
    assert_eq!(
        unmatched["decision"]["probabilities"],
        json!({"a": 0.55, "b": 0.1})
    );
    assert_eq!(
        unmatched["decision"]["thresholds"],
        json!({"a": 0.6, "b": 0.5})
    );
}

#[tokio::test]
async fn a_winner_below_min_probability_is_not_called() {
    let (app, _model, agents) =
        routing("[routing]\nmin_probability = 0.6", &["a", "b", "desk"]).await;
    for input in ["a=0.3 b=0.25 desk=0.25 none=0.2", "a=0.2 none=0.78"] {
        let reply = app.route(json!({"input": input})).await;
        assert_eq!(
            (&reply["status"], &reply["output"]),
            (&json!("no_match"), &json!(null))
        );
    }
    assert!(agents.seen().is_empty());

    let reply = app
        .route(json!({"input": "a=0.4 b=0.3 none=0.3", "fallback_agent": "desk"}))
        .await;
    assert_eq!(reply["output"], "desk answers");
    assert_eq!(reply["decision"]["reason"], "fallback");
    assert_eq!(reply["decision"]["fallback_cause"], "no_match");
    let expected = json!({"cause": "no_match", "probabilities": {"a": 0.4, "b": 0.3}});
    assert_eq!(agents.last().json["fallback"], expected);
}

#[tokio::test]
async fn a_single_candidate_is_called_without_a_model_unless_a_threshold_is_set() {
    let (app, model, _agents) = routing("", &["a"]).await;
    let reply = app.route(json!({"input": "anything"})).await;
    assert_eq!(reply["decision"]["reason"], "only_candidate");
    assert!(model.seen().is_empty());
    for setting in ["activation_threshold", "min_probability"] {
        let reply = app
            .route(json!({"input": "a=0.1 none=0.9", setting: 0.5}))
            .await;
        assert_eq!(reply["status"], "no_match");
    }
}

#[tokio::test]
async fn when_the_model_is_down_the_reply_and_a_metric_report_the_fallback_and_its_cause() {
    let (app, _model, _agents) = routing("", &["a", "b", "desk"]).await;
    let failed = app.post("/route", json!({"input": "down"})).await;
    assert!(
        failed
            .problem(502, "decision_failed")
            .contains("the model is down")
    );

    let reply = app
        .route(json!({"input": "down", "fallback_agent": "desk"}))
        .await;
    assert_eq!(reply["decision"]["selected"], json!(["desk"]));
    assert_eq!(reply["decision"]["fallback_cause"], "decision_failed");
    assert!(
        reply["decision"]["warnings"][0]
            .as_str()
            .unwrap()
            .contains("the model is down")
    );
    let metric = r#"router_decisions_total{model="",reason="fallback",cause="decision_failed"} 1"#;
    assert!(app.get("/metrics").await.text.contains(metric));
}

#[tokio::test]
async fn the_fallback_is_called_for_missing_candidates_but_not_for_a_failing_agent() {
    let (app, model, agents) =
        routing("[routing]\nfallback_agent = 'desk'", &["fail", "b", "desk"]).await;
    let reply = app.route(json!({"input": "x", "tags": ["nobody"]})).await;
    assert_eq!(reply["decision"]["fallback_cause"], "no_agents");

    app.post("/route", json!({"input": "fail=0.99"}))
        .await
        .problem(502, "agents_failed");
    assert_eq!(
        model.last().json["questions"]["agent"]["criteria"],
        json!({"fail": "fail", "b": "b"})
    );
    assert_eq!(agents.last().path, "/fail");

    let none = json!({"input": "x", "tags": ["nobody"], "fallback_agent": null});
    app.post("/route", none).await.problem(409, "no_agents");
}

#[tokio::test]
async fn a_named_agent_is_called_without_a_model_and_an_unknown_one_is_named() {
    let (app, model, _agents) = routing("", &["billing", "b"]).await;
    let reply = app
        .route(json!({"input": "b=0.99", "agent": "Billing"}))
        .await;
    assert_eq!(reply["output"], "billing answers");
    assert_eq!(reply["decision"]["reason"], "direct");

    app.send(Method::PATCH, "/agents/b", json!({"enabled": false}))
        .await
        .expect(200);
    for (request, expected) in [
        (
            json!({"input": "x", "agent": "biling"}),
            r#""biling"; did you mean "billing"?"#,
        ),
        (
            json!({"input": "x", "agents": ["billing", "zzz"]}),
            "agents[1] must name an agent",
        ),
        (json!({"input": "x", "agents": ["b"]}), "is disabled"),
        (
            json!({"input": "x", "agent": "billing", "agents": ["zzz"]}),
            "agents[0] must name an agent",
        ),
    ] {
        let refusal = app.post("/route", request).await;
        assert!(
            refusal.problem(422, "invalid_request").contains(expected),
            "{}",
            refusal.text
        );
    }
    assert!(model.seen().is_empty());
}

#[tokio::test]
async fn the_agents_setting_gives_the_order_and_tags_restrict_the_candidates() {
    let (app, _model, _agents) =
        routing("[routing]\nactivation_threshold = 0.5", &["a", "b", "c"]).await;
    let all = "a=0.7 b=0.8 c=0.9";
    let reply = app
        .route(json!({"input": all, "agents": ["c", "a", "C"]}))
        .await;
    assert_eq!(each(&reply["results"], "agent"), json!(["c", "a"]));
    assert_eq!(
        reply["decision"]["probabilities"].to_string(),
        r#"{"c":0.9,"a":0.7}"#
    );

    app.send(Method::PATCH, "/agents/b", json!({"tags": ["x", "y"]}))
        .await
        .expect(200);
    let reply = app.route(json!({"input": all, "tags": ["y", "z"]})).await;
    assert_eq!(reply["decision"]["selected"], json!(["b"]));
    let reply = app.route(json!({"input": all, "max_agents": 2})).await;
    assert_eq!(reply["decision"]["selected"], json!(["b", "c"]));
}

#[tokio::test]
async fn a_named_router_overrides_the_defaults_and_the_request_overrides_both() {
    let config = "[routing]\ntool_execution_mode = 'sequential'\n\
                  [routers.few]\nagents = ['b', 'c', 'gone']\nactivation_threshold = 0.5\n\
                  relevance_question_template = 'Is it for {{name}}?'";
    let (app, model, _agents) = routing(config, &["a", "b", "c"]).await;
    let input = "a=0.9 b=0.6 c=0.8";
    assert_eq!(
        app.route(json!({"input": input})).await["output"],
        "a answers"
    );
    let reply = app.route(json!({"input": input, "router": "few"})).await;
    assert_eq!(reply["decision"]["selected"], json!(["b", "c"]));
    assert_eq!(reply["tool_execution_mode"], "SEQUENTIAL");
    assert_eq!(
        model.last().json["questions"]["b"]["instructions"],
        "Is it for b?"
    );
    let reply = app
        .route(json!({"input": input, "router": "few", "activation_threshold": 0.7}))
        .await;
    assert_eq!(reply["decision"]["selected"], json!(["c"]));
}

#[tokio::test]
async fn the_model_sees_decision_input_and_never_the_context() {
    let (app, model, agents) = routing("", &["a", "b"]).await;
    let request = json!({"input": {"diff": "a=0.99"}, "decision_input": "b=0.99", "context": {"token": "t-9"}});
    assert_eq!(app.route(request).await["output"], "b answers");
    assert_eq!(model.last().json["state"], json!({"request": "b=0.99"}));
    assert!(!model.last().text.contains("t-9"));
    assert_eq!(
        agents.last().json,
        json!({"input": {"diff": "a=0.99"}, "context": {"token": "t-9"}})
    );
}

#[tokio::test]
async fn a_dry_run_decides_and_calls_no_agent() {
    let (app, _model, agents) = routing("", &["a", "b"]).await;
    let reply = app
        .route(json!({"input": "b=0.9", "dry_run": true, "activation_threshold": 0.5}))
        .await;
    assert_eq!(reply["decision"]["selected"], json!(["b"]));
    assert_eq!(
        [&reply["status"], &reply["output"], &reply["results"]],
        [&json!("ok"), &json!(null), &json!([])]
    );
    assert!(agents.seen().is_empty());
}

#[tokio::test]
async fn settings_without_effect_produce_warnings() {
    let (app, _model, _agents) = routing("", &["a", "b"]).await;
    let reply = app
        .route(json!({"input": "a=0.99", "pass_outputs": true, "fallback_agent": "gone"}))
        .await;
    let warnings = json!([
        "pass_outputs has no effect unless tool_execution_mode is SEQUENTIAL",
        "the fallback_agent \"gone\" does not exist",
    ]);
    assert_eq!(reply["decision"]["warnings"], warnings);
}

#[tokio::test]
async fn the_environment_sets_the_minimum_probability_and_the_fallback_agent() {
    let (model, agents) = (Model::start().await, Mock::agents().await);
    let variables = [
        ("ROUTER_MIN_PROBABILITY", "0.8"),
        ("ROUTER_FALLBACK_AGENT", "desk"),
    ];
    let app = TestApp::start_with(&model.config(), &variables).await;
    for name in ["a", "b", "desk"] {
        app.register(json!({"name": name, "url": agents.url})).await;
    }
    for (input, agent) in [("a=0.9 b=0.1", "a"), ("a=0.6 b=0.4", "desk")] {
        let reply = app
            .post("/route", json!({"input": input}))
            .await
            .expect(200);
        assert_eq!(reply["results"][0]["agent"], agent);
    }
}
