//! Tests of `split_input`.

use axum::response::IntoResponse;
use serde_json::{Value, json};

use super::{MODES, answer, calls};
use crate::support::{Mock, Model, Seen, TestApp, each, json_reply, routing};
use crate::teams::keys;

const BOTH: &str = "it=0.9 hr=0.9 | it:laptop | hr:salary";

fn asked(seen: &Seen) -> Value {
    serde_json::from_str(seen.json["messages"][1]["content"].as_str().unwrap()).unwrap()
}

/// Its LLM gives each `| AGENT:PART` of a request to that agent, and fails on `| broken` and `| hang`.
async fn splitting(config: &str) -> (TestApp, Model, Mock, Mock) {
    let llm = Mock::start(async |seen: Seen| {
        let request = asked(&seen)["request"].as_str().unwrap().to_owned();
        if request.ends_with("| broken") {
            return axum::http::StatusCode::BAD_REQUEST.into_response();
        } else if request.ends_with("| hang") {
            std::future::pending::<()>().await;
        }
        let parts = Value::from_iter(request.split(" | ").filter_map(|it| it.split_once(':')));
        json_reply(
            json!({"choices": [{"message": {"content": json!({"requests": parts}).to_string()}}]}),
        )
    })
    .await;
    let (model, agents) = (Model::start().await, Mock::agents().await);
    let settings = "[routing]\nactivation_threshold = 0.5\nsplit_input = true";
    let config = format!(
        "{}[llm]\nmodel = 'm'\nurl = '{}'\n{settings}\n{config}",
        model.config(),
        llm.url
    );
    let mut app = TestApp::start(&config).await;
    app.with_key("root")
        .register(agents.named(&["it", "hr", "legal", "decliner"]))
        .await;
    (app, model, agents, llm)
}

fn last_history(agents: &Mock, name: &str) -> Value {
    match calls(agents, name).pop().unwrap()["history"].take() {
        Value::Null => json!([]),
        history => each(&history, "content"),
    }
}

#[tokio::test]
async fn each_agent_gets_only_its_part_in_every_mode() {
    let (app, _model, agents, llm) = splitting("").await;
    let input = "it=0.9 hr=0.9 legal=0.9 | IT:laptop | hr:salary | decliner:secret";
    for mode in MODES {
        let reply = app
            .route(json!({"input": input, "tool_execution_mode": mode}))
            .await;
        assert_eq!(
            reply["status"], "partial",
            "the stray part may have been for legal"
        );
        assert_eq!(
            each(&reply["results"], "input"),
            json!(["laptop", "salary", null])
        );
        assert_eq!(
            each(&reply["results"], "status"),
            json!(["ok", "ok", "skipped"])
        );
        assert!(
            reply["decision"]["warnings"][0]
                .as_str()
                .unwrap()
                .contains("was not sent")
        );
    }
    assert_eq!(calls(&agents, "it"), vec![json!({"input": "laptop"}); 4]);
    assert_eq!((agents.seen().len(), llm.seen().len()), (8, 4));
    let question = asked(&llm.last());
    assert_eq!(
        (&question["request"], each(&question["agents"], "name")),
        (&json!(input), json!(["it", "hr", "legal"]))
    );
    assert_eq!(
        app.get("/decisions").await.json["decisions"][0]["failed"],
        json!([])
    );
    assert_eq!(
        answer(&app, &["it=0.9 hr=0.9 | hr:salary"]).await,
        "hr answers"
    );
}

#[tokio::test]
async fn one_agent_an_object_and_a_dry_run_are_not_split() {
    let (app, _model, agents, llm) = splitting("").await;
    app.route(json!({"input": "it=0.9 | it:laptop"})).await;
    assert_eq!(agents.last().json["input"], "it=0.9 | it:laptop");
    let whole = app.route(json!({"input": {"q": BOTH}})).await;
    assert_eq!(each(&whole["results"], "status"), json!(["ok", "ok"]));
    app.route(json!({"input": BOTH, "dry_run": true})).await;
    assert!(llm.seen().is_empty());
}

#[tokio::test]
async fn a_split_that_fails_calls_nobody() {
    let (app, _model, agents, _llm) = splitting("").await;
    for (ending, status, code, cause) in [
        ("broken", 502, "decision_failed", "400"),
        (
            "legal:contract",
            502,
            "decision_failed",
            "no request for any selected agent",
        ),
        ("hang", 504, "decision_timeout", "in time"),
    ] {
        let timeout = if ending == "hang" { 3000 } else { 60_000 };
        let request = json!({"input": format!("it=0.9 hr=0.9 | {ending}"), "timeout_ms": timeout, "stream": true});
        let reply = app.post("/route", request).await;
        let detail = reply.problem(status, code);
        assert!(
            detail.starts_with("split_input failed") && detail.contains(cause),
            "{detail}"
        );
    }
    assert!(agents.seen().is_empty());
}

#[tokio::test]
async fn a_declined_part_makes_the_answer_partial_and_all_declined_are_routed_again() {
    let (app, _model, _agents, _llm) = splitting("").await;
    let input = "it=0.9 decliner=0.9 | it:laptop | decliner:salary";
    assert_eq!(
        app.route(json!({"input": input})).await["status"],
        "partial"
    );
    assert!(
        answer(&app, &[input])
            .await
            .ends_with("### decliner\n\nThis agent could not answer")
    );
    let request = json!({"input": "it=0.9 decliner=0.9 | decliner:salary"});
    let reply = app.route(request).await;
    assert_eq!(
        each(&reply["results"], "status"),
        json!(["skipped", "declined", "ok"])
    );
    assert_eq!(
        json!([reply["status"], reply["output"]]),
        json!(["ok", {"it": "it answers"}])
    );
}

#[tokio::test]
async fn later_an_agent_remembers_only_its_own_part() {
    let (app, _model, agents, _llm) = splitting("").await;
    app.route(json!({"input": BOTH, "conversation_id": "c"}))
        .await;
    // The stored parts hold whatever the setting is by then, and whatever the client sends back.
    let history =
        json!([{"role": "user", "content": BOTH}, {"role": "assistant", "content": "it answers"}]);
    app.route(json!({"input": "legal=0.9", "conversation_id": "c", "split_input": false}))
        .await;
    assert_eq!(last_history(&agents, "legal"), json!([]));
    app.route(json!({"input": "it=0.9", "conversation_id": "c"}))
        .await;
    assert_eq!(
        last_history(&agents, "it"),
        json!(["laptop", "it answers", "legal=0.9", "legal answers"])
    );
    app.route(json!({"input": "it=0.9", "conversation_id": "c", "history": history}))
        .await;
    assert_eq!(last_history(&agents, "it"), json!(["laptop", "it answers"]));
}

#[tokio::test]
async fn an_exchange_whose_parts_were_not_stored_is_left_out() {
    let (app, _model, agents, _llm) = splitting("").await;
    for first in [BOTH, "it=0.9 hr=0.9 | it:laptop | secret"] {
        let shown = answer(&app, &[first]).await;
        answer(&app, &[first, &shown, "it=0.9"]).await;
        assert_eq!(last_history(&agents, "it"), json!([]));
    }
    answer(
        &app,
        &[BOTH, "An answer that the client has edited", "it=0.9"],
    )
    .await;
    assert_eq!(last_history(&agents, "it"), json!([]));
    let mut history = json!([
        {"role": "user", "content": BOTH},
        {"role": "assistant", "content": "Restart it", "agent": "it"},
        {"role": "assistant", "content": "Raised", "agent": "hr"},
    ]);
    app.route(json!({"input": "it=0.9", "history": history}))
        .await;
    assert_eq!(last_history(&agents, "it"), json!([]));
    history[1]["input"] = "laptop".into();
    app.route(json!({"input": "it=0.9", "history": history}))
        .await;
    assert_eq!(last_history(&agents, "it"), json!(["laptop", "Restart it"]));
}

#[tokio::test]
async fn a_teams_admin_does_not_see_the_whole_of_a_split_request() {
    let (mut app, _model, agents, _llm) =
        splitting(&format!("[server]\nrecord_inputs = true\n{}", keys())).await;
    let record =
        |name, tag| json!({"name": name, "url": format!("{}/{name}", agents.url), "tags": [tag]});
    app.register(json!([record("orders", "shop"), record("payroll", "hr")]))
        .await;
    for input in [
        "orders=0.9 payroll=0.9 | orders:parcel | payroll:salary",
        "orders=0.9 payroll=0.9 | payroll:bonus",
    ] {
        app.with_key("bot").route(json!({"input": input})).await;
    }
    let seen = app.with_key("shop-admin").get("/decisions").await;
    assert_eq!(
        each(&seen.json["decisions"], "selected"),
        json!([["orders"]])
    );
    assert!(!seen.text.contains("salary"), "{}", seen.text);
}

#[tokio::test]
async fn split_input_needs_an_llm() {
    let (app, _model, _agents) = routing("", &["a"]).await;
    let reply = app
        .post("/route", json!({"input": "hi", "split_input": true}))
        .await;
    assert!(
        reply
            .problem(422, "invalid_request")
            .contains("needs an [llm]")
    );
    std::fs::write(
        app.dir().join("router.toml"),
        "[routers.r]\nsplit_input = true",
    )
    .unwrap();
    let reply = app.post("/config/reload", json!({})).await;
    assert!(
        reply
            .text
            .contains("llm is required, because split_input is set"),
        "{}",
        reply.text
    );
}
