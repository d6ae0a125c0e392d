//! Tests of what follows when agents decline, and of `exclude_agents`.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use axum::response::IntoResponse;
use serde_json::{Value, json};
use tokio::net::TcpSocket;

use crate::support::{Mock, Model, Ran, Seen, TestApp, command, each, json_reply, routing};

const AGENTS: [&str; 7] = ["decline1", "decline2", "decline3", "a", "b", "fail", "hang"];
const FALLBACK: &str = "[routing]\nfallback_agent = 'b'\n";
const THREE_DECLINE: &str = "decline1=0.4 decline2=0.3 decline3=0.2 a=0.1";

/// Returns the status, the reason, the fallback's cause and the agents that were called.
fn summary(reply: &Value) -> Value {
    let decision = &reply["decision"];
    let called = each(&reply["results"], "agent");
    json!([
        reply["status"],
        decision["reason"],
        decision["fallback_cause"],
        called
    ])
}

async fn routed(app: &TestApp, request: Value) -> Value {
    summary(&app.route(request).await)
}

#[tokio::test]
async fn the_next_most_probable_agent_answers_without_another_call_to_the_model() {
    let config = "[routing]\non_error = 'abort'\n[cache]\nttl_secs = 0";
    let (app, model, _agents) = routing(config, &["decline1", "decline2", "a", "b"]).await;
    let request = json!({"input": "decline2=0.5 decline1=0.25 b=0.1875 a=0.0625"});
    let reply = app.route(request.clone()).await;
    assert_eq!(
        summary(&reply),
        json!(["ok", "model", null, ["decline2", "decline1", "b"]])
    );
    assert_eq!(
        each(&reply["results"], "status"),
        json!(["declined", "declined", "ok"])
    );
    assert_eq!(reply["output"], "b answers");
    let fields = ["selected", "round", "probabilities", "usage"];
    assert_eq!(
        json!(fields.map(|field| &reply["decision"][field])),
        json!([["b"], 3, {"a": 0.25, "b": 0.75}, {"input_tokens": 10, "output_tokens": 2}])
    );
    assert_eq!(model.seen().len(), 1);
    let metrics = app.get("/metrics").await.text;
    assert!(
        metrics.contains(r#"router_agent_results_total{agent="decline1",status="declined"} 1"#)
    );

    let events = app.stream("/route", request).await.rest().await;
    let names = Vec::from_iter(events.iter().map(|(name, _)| name.as_str())).join(" ");
    assert_eq!(
        names,
        "decision result decision result decision delta result done"
    );
}

#[tokio::test]
async fn after_max_declines_the_fallback_agent_answers_or_nothing_matches() {
    let (app, _model, agents) = routing(FALLBACK, &AGENTS).await;
    assert_eq!(
        routed(&app, json!({"input": THREE_DECLINE})).await,
        json!([
            "ok",
            "fallback",
            "declined",
            ["decline1", "decline2", "decline3", "b"]
        ])
    );
    assert_eq!(agents.last().json["fallback"]["cause"], "declined");
    assert!(
        app.get("/metrics")
            .await
            .text
            .contains(r#"reason="fallback",cause="declined"} 1"#)
    );

    let alone = json!({"input": THREE_DECLINE, "max_declines": 0, "fallback_agent": null});
    let reply = app.route(alone).await;
    assert_eq!(
        summary(&reply),
        json!(["no_match", "model", null, ["decline1"]])
    );
    assert_eq!(
        json!([reply["output"], reply["decision"]["selected"]]),
        json!([null, []])
    );

    let raised = app
        .post("/route", json!({"input": "x", "max_declines": 3}))
        .await;
    assert!(
        raised
            .problem(422, "invalid_request")
            .contains("at most the router's own, 2")
    );
}

#[tokio::test]
async fn a_fallback_agent_that_declines_is_the_last_and_hides_no_outage() {
    let config = "[routing]\nfallback_agent = 'decline3'\nfallback_on_unavailable = true";
    let (app, _model, _agents) = routing(config, &AGENTS).await;
    let request = json!({"input": "none=0.8 a=0.1", "min_probability": 0.5});
    assert_eq!(
        routed(&app, request).await,
        json!(["no_match", "fallback", "no_match", ["decline3"]])
    );
    let failed = app.post("/route", json!({"input": "down"})).await;
    assert!(
        failed
            .problem(502, "agents_failed")
            .contains("the fallback agent declined")
    );
}

#[tokio::test]
async fn an_unreachable_agent_of_a_later_round_fails_over_too() {
    let config = format!("{FALLBACK}fallback_on_unavailable = true");
    let (app, _model, _agents) = routing(&config, &AGENTS).await;
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let url = format!("http://{}", socket.local_addr().unwrap());
    app.register(json!({"name": "gone", "url": url})).await;
    assert_eq!(
        routed(&app, json!({"input": "decline1=0.6 gone=0.3"})).await,
        json!(["ok", "fallback", "agent_unavailable", ["decline1", "b"]])
    );
}

#[tokio::test]
async fn a_named_agent_is_not_replaced_and_an_only_candidate_is_by_the_fallback_agent() {
    let config = format!("{FALLBACK}fallback_on_unavailable = true");
    let (app, model, _agents) = routing(&config, &AGENTS).await;
    assert_eq!(
        routed(&app, json!({"input": "x", "agent": "decline1"})).await,
        json!(["no_match", "direct", null, ["decline1"]])
    );
    let mut only = json!({"input": "x", "agents": ["decline1"]});
    assert_eq!(
        routed(&app, only.clone()).await,
        json!(["ok", "fallback", "declined", ["decline1", "b"]])
    );
    only["fallback_agent"] = Value::Null;
    assert_eq!(
        routed(&app, only).await,
        json!(["no_match", "only_candidate", null, ["decline1"]])
    );
    assert_eq!(model.seen().len(), 0);
}

#[tokio::test]
async fn there_is_no_further_round_once_any_agent_has_answered_or_may_have_acted() {
    let (app, _model, _agents) = routing(FALLBACK, &AGENTS).await;
    let request = |input| {
        json!({
            "input": input, "activation_threshold": 0.5,
            "on_error": "abort", "tool_execution_mode": "SEQUENTIAL",
        })
    };
    let reply = app.route(request("decline1=0.9 a=0.9")).await;
    assert_eq!(
        summary(&reply),
        json!(["ok", "model", null, ["decline1", "a"]])
    );
    assert_eq!(reply["output"], json!({"a": "a answers"}));
    let failed = app.post("/route", request("decline1=0.9 fail=0.9")).await;
    assert_eq!(
        summary(&failed.json),
        json!([502, "model", null, ["decline1", "fail"]])
    );

    let mut capped = request("decline1=0.9 decline2=0.8 a=0.7");
    capped["max_agents"] = 2.into();
    assert_eq!(
        routed(&app, capped).await,
        json!(["ok", "model", null, ["decline1", "decline2", "a"]])
    );
}

#[tokio::test]
async fn all_rounds_share_the_deadline() {
    let (app, _model, _agents) = routing(FALLBACK, &AGENTS).await;
    let request = json!({"input": "decline1=0.6 hang=0.3", "timeout_ms": 3000});
    let problem = app.post("/route", request).await.expect(504);
    assert_eq!(
        each(&problem["results"], "status"),
        json!(["declined", "timeout"])
    );
}

#[tokio::test]
async fn a_model_that_gave_the_others_nothing_is_asked_again_unless_only_one_is_left() {
    let (app, model, _agents) = routing("", &["decline1", "a"]).await;
    let request = json!({"input": "decline1=1 a=0 b=0"});
    assert_eq!(
        routed(&app, request.clone()).await,
        json!(["ok", "only_candidate", null, ["decline1", "a"]])
    );
    assert_eq!(model.seen().len(), 1);

    let unsure = Mock::start(async |seen: Seen| {
        let (id, question) = seen.json["questions"]
            .as_object()
            .unwrap()
            .iter()
            .next()
            .unwrap();
        let first = question["criteria"].as_object().unwrap().keys().next();
        json_reply(json!({"answers": {id: {"type": "choice", "choice": first}}}))
    });
    let (unsure, agents) = (unsure.await, Mock::agents().await);
    let app = TestApp::start(&Model::config_for(&unsure)).await;
    app.register(agents.named(&["decline1", "a", "b"])).await;
    assert_eq!(
        routed(&app, request).await,
        json!(["ok", "model", null, ["decline1", "a"]])
    );
    let questions = unsure.last().json["questions"].to_string();
    assert!(
        !questions.contains("decline1") && !questions.contains("none"),
        "{questions}"
    );
}

#[tokio::test]
async fn the_local_model_has_a_second_choice_however_sure_it_was_of_its_first() {
    let (app, agents) = (TestApp::start("").await, Mock::agents().await);
    let mut records = agents.named(&["decline1", "a", "b"]);
    let input = "What would a train to Rome cost me?";
    records[0]["examples"] = json!([input, "Send me the invoice", "I want my money back"]);
    records[1]["examples"] = json!(["Will it rain today?", "Is it going to snow?"]);
    records[2]["examples"] = json!(["Book a flight", "Find me a hotel"]);
    app.register(records).await;
    assert_eq!(
        routed(&app, json!({"input": input})).await,
        json!(["ok", "model", null, ["decline1", "b"]])
    );
}

#[tokio::test]
async fn the_local_model_hands_over_if_it_is_unsure_of_the_agents_that_are_left() {
    let (model, agents) = (Model::start().await, Mock::agents().await);
    let local = "[[models]]\nkind = 'local'\naccept_above = 0.8\n";
    let app = TestApp::start(&format!("{local}{}", model.config())).await;
    let mut records = agents.named(&["decline1", "a", "b"]);
    let input = "Will it rain tomorrow b=0.9";
    records[0]["examples"] = json!([input, "Will it snow today"]);
    records[1]["description"] = "Invoices".into();
    records[2]["description"] = "Invoices".into();
    app.register(records).await;
    let reply = app.route(json!({"input": input})).await;
    assert_eq!(
        summary(&reply),
        json!(["ok", "model", null, ["decline1", "b"]])
    );
    assert_eq!(model.seen().len(), 1);
    assert!(!model.last().text.contains("decline1"));
}

#[tokio::test]
async fn an_agent_that_feedback_named_or_that_asked_a_question_can_decline() {
    let (app, _model, _agents) = routing("", &["decline1", "a", "b"]).await;
    let feedback = json!({"input": "b=0.5", "expected": ["decline1"]});
    app.post("/feedback", feedback).await.expect(201);
    assert_eq!(
        routed(&app, json!({"input": "b=0.5"})).await,
        json!(["ok", "model", null, ["decline1", "b"]])
    );

    let has_asked = Arc::new(AtomicBool::new(false));
    let asker = Mock::start(move |_: Seen| {
        let status = if has_asked.swap(true, SeqCst) {
            "declined"
        } else {
            "input_required"
        };
        std::future::ready(([("x-agent-status", status)], "Which one?").into_response())
    })
    .await;
    app.register(asker.named(&["asker"])).await;
    let turn = |input| json!({"input": input, "conversation_id": "c"});
    assert_eq!(
        app.route(turn("asker=0.9")).await["status"],
        "input_required"
    );
    assert_eq!(
        routed(&app, turn("a=0.3 none=0.6")).await,
        json!(["ok", "model", null, ["asker", "a"]])
    );
    let turns = app.get("/conversations/c").await.text;
    assert_eq!(turns.matches("Which one?").count(), 1, "{turns}");
    assert!(turns.contains("a answers"), "{turns}");
}

#[tokio::test]
async fn exclude_agents_removes_candidates_and_the_fallback_agent() {
    let (app, _model, _agents) = routing(FALLBACK, &["a", "b", "c", "d"]).await;
    let without = |names: &[&str]| json!({"input": "a=0.8 c=0.1", "exclude_agents": names});
    // The answer to the same input, which is now cached, must not be used as it is.
    assert_eq!(routed(&app, without(&[])).await[3], json!(["a"]));
    let reply = app.route(without(&["A", "typo"])).await;
    assert_eq!(summary(&reply), json!(["ok", "model", null, ["c"]]));
    assert_eq!(
        reply["decision"]["warnings"],
        json!([r#"exclude_agents lists "typo", which is not a candidate"#])
    );
    assert_eq!(
        routed(&app, without(&["a", "c", "d"])).await,
        json!(["ok", "fallback", "no_agents", ["b"]])
    );
    app.post("/route", without(&["a", "b", "c", "d"]))
        .await
        .problem(409, "no_agents");

    let mut named = without(&["a"]);
    named["agent"] = "A".into();
    for (request, rule) in [
        (named, "the request's agent"),
        (without(&["a"; 101]), "at most 100"),
        (without(&[""]), "has a name that must"),
    ] {
        let refused = app.post("/route", request).await;
        assert!(
            refused.problem(422, "invalid_request").contains(rule),
            "{}",
            refused.text
        );
    }
}

#[tokio::test]
async fn the_route_command_excludes_agents_and_shows_an_answer_only_under_its_agent() {
    let (app, _model, _agents) = routing("", &AGENTS).await;
    let mut route = command();
    route.args([
        "route",
        "--exclude-agents",
        "a,fail",
        "a=0.5 decline1=0.3 b=0.1",
    ]);
    let ran = Ran::of(route.env("ROUTER_SERVER", &app.url), b"").await;
    let ran = ran.exits(0).says("decline1 (declined,").says("-> b (");
    assert_eq!(ran.stdout.matches("b answers").count(), 1, "{}", ran.stdout);
}

#[tokio::test]
async fn the_log_lists_declined_requests_and_exports_them_only_once_corrected() {
    for persist in [false, true] {
        let config = format!("[server]\nrecord_inputs = true\n[decisions]\npersist = {persist}");
        let (app, _model, _agents) = routing(&config, &AGENTS).await;
        app.route(json!({"input": "b=0.9"})).await;
        app.route(json!({"input": "a=0.9 b=0.1", "exclude_agents": ["a"]}))
            .await;
        let id = app
            .route(json!({"input": "decline2=0.6 decline1=0.2 a=0.1"}))
            .await["id"]
            .take();
        let listed = app.get("/decisions?declined=true").await.expect(200)["decisions"].take();
        assert_eq!(each(&listed, "id"), json!([id]));
        assert_eq!(
            json!(["declined", "selected", "failed", "round"].map(|field| &listed[0][field])),
            json!([["decline2", "decline1"], ["a"], [], 3])
        );
        let others = app.get("/decisions?declined=false").await.expect(200);
        assert_eq!(each(&others["decisions"], "excluded"), json!([["a"], null]));

        let exported = async || {
            each(
                &app.get("/decisions/export").await.json["cases"],
                "expected",
            )
        };
        assert_eq!(exported().await, json!([["b"]]));
        app.post("/feedback", json!({"decision_id": id, "expected": ["a"]}))
            .await
            .expect(201);
        assert_eq!(exported().await, json!([["a"], ["b"]]));
    }
}

#[tokio::test]
async fn neither_a_decline_nor_an_exclusion_becomes_a_label() {
    let (model, agents) = (Model::start().await, Mock::agents().await);
    let local = "[[models]]\nkind = 'local'\nlearn = true\n";
    let app = TestApp::start(&format!("{local}{}", model.config())).await;
    app.register(agents.named(&["decline1", "a", "b"])).await;
    app.route(json!({"input": "refund decline1=0.97"})).await;
    app.route(json!({"input": "parcel a=0.97 b=0.9", "exclude_agents": ["a"]}))
        .await;
    app.route(json!({"input": "weather b=0.97"})).await;
    // This waits until the router has learned from the requests so far.
    app.get("/learning").await.expect(200);
    let labels = app.get("/feedback?source=model").await.expect(200);
    assert_eq!(each(&labels["labels"], "input"), json!(["weather b=0.97"]));
}
