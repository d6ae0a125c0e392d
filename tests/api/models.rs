//! Tests of remote decision models, as seen by a caller of `POST /route`.

use std::future::{pending, ready};
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};
use tokio::sync::Barrier;

use crate::support::{Mock, Model, Seen, TestApp, json_reply, routing};

/// Starts a router with this config, and the agents `a` and `b`.
async fn router(config: &str) -> (TestApp, Mock) {
    let app = TestApp::start(config).await;
    let agents = Mock::agents().await;
    app.register(agents.named(&["a", "b"])).await;
    (app, agents)
}

async fn register_numbered(app: &TestApp, agents: &Mock, count: usize) {
    let names: Vec<String> = (0..count).map(|n| format!("n{n}")).collect();
    let names: Vec<&str> = names.iter().map(String::as_str).collect();
    app.register(agents.named(&names)).await;
}

fn rejection(status: u16, body: Value) -> Response {
    (StatusCode::from_u16(status).unwrap(), json_reply(body)).into_response()
}

fn warns(reply: &Value, text: &str) -> bool {
    let warnings = reply["decision"]["warnings"].as_array().unwrap();
    warnings.iter().any(|w| w.as_str().unwrap().contains(text))
}

async fn model_with_26_option_limit() -> Mock {
    Mock::start(async |seen: Seen| {
        let options = seen.json["questions"]["agent"]["criteria"].as_object();
        match options.unwrap().len() {
            2..=26 => Model::answer(&seen),
            _ => rejection(400, json!({"error": "a choice takes 2 to 26 options"})),
        }
    })
    .await
}

#[tokio::test]
async fn any_of_600_agents_can_win_with_a_model_that_takes_26_options() {
    let model = model_with_26_option_limit().await;
    let agents = Mock::agents().await;
    let app = TestApp::start(&Model::config_for(&model)).await;
    register_numbered(&app, &agents, 600).await;
    for name in ["n0", "n24", "n25", "n313", "n599"] {
        let request = json!({"input": format!("{name}=0.9"), "min_probability": 0.5});
        let reply = app.route(request).await;
        assert_eq!(reply["output"], format!("{name} answers"));
        assert_eq!(reply["decision"]["probabilities"][name], 0.9);
        // There are 24 calls for the groups and one for the final round.
        let usage = json!({"input_tokens": 250, "output_tokens": 50});
        assert_eq!(reply["decision"]["usage"], usage);
    }
    let request = json!({"input": "none=0.9", "min_probability": 0.5});
    assert_eq!(app.route(request).await["status"], "no_match");
}

#[tokio::test]
async fn a_400_from_the_model_is_explained_and_not_retried() {
    let model = model_with_26_option_limit().await;
    let agents = Mock::agents().await;
    let app = TestApp::start(&(Model::config_for(&model) + "max_options = 255")).await;
    register_numbered(&app, &agents, 27).await;
    let reply = app.post("/route", json!({"input": "n1=0.9"})).await;
    assert_eq!(
        reply.problem(502, "decision_failed"),
        "the model double failed: it answered 400: a choice takes 2 to 26 options; \
         check that max_options is within the server's limit"
    );
    assert_eq!(model.seen().len(), 1);
}

#[tokio::test]
async fn an_invalid_answer_is_a_model_failure_and_selects_no_agent() {
    let echo = |seen: Seen| ready(json_reply(json!({"answers": seen.json["state"]})));
    let model = Mock::start(echo).await;
    let (app, agents) = router(&Model::config_for(&model)).await;
    let choice = |a, b| json!({"agent": {"choice": "a", "probabilities": {"a": a, "b": b}}});
    let yes_no = |b: Value| json!({"a": {"noul": 0.9}, "b": b});
    for (answers, threshold, why) in [
        (choice(0.9, -0.1), None, "outside 0..1"),
        (choice(0.0, 0.0), None, "every option the probability 0"),
        (json!({"other": {"choice": "a"}}), None, "no answer"),
        (json!({"agent": {"choice": "c"}}), None, "not offered"),
        (yes_no(json!({"noul": -0.1})), Some(0.5), "outside 0..1"),
        (yes_no(json!({})), Some(0.5), "no answer"),
    ] {
        let request = json!({"input": answers, "activation_threshold": threshold});
        let reply = app.post("/route", request).await;
        let detail = reply.problem(502, "decision_failed");
        assert!(detail.contains(why), "{detail}");
    }
    assert!(agents.seen().is_empty());
    let bare = json!({"input": {"agent": {"choice": "b"}}});
    let reply = app.route(bare).await;
    assert_eq!(reply["output"], "b answers");
    assert_eq!(reply["decision"]["probabilities"], json!({}));
}

#[tokio::test]
async fn spellings_are_added_up_and_missing_logprobs_name_the_setting() {
    let model = Mock::start(async |seen: Seen| {
        let top = [("Yes", 0.4f64), ("No", 0.3), (" no", 0.2), ("NO", 0.1)];
        let top = top.map(|(token, p)| json!({"token": token, "logprob": p.ln()}));
        let logprobs = json!({"content": [{"token": "Yes", "top_logprobs": top}]});
        let logprobs = (seen.number == 0).then_some(logprobs);
        json_reply(json!({"choices": [{"message": {"content": "Yes"}, "logprobs": logprobs}]}))
    })
    .await;
    let config = Model::config_for(&model).replace("systemone", "chat");
    let (app, _agents) = router(&(config + "probabilities = 'logprobs'")).await;
    let request = |input| json!({"input": input, "agents": ["a"], "activation_threshold": 0.5});
    let reply = app.route(request("one")).await;
    assert_eq!(reply["status"], "no_match");
    let yes = reply["decision"]["probabilities"]["a"].as_f64().unwrap();
    assert!((yes - 0.4).abs() < 1e-9, "{yes}");
    let reply = app.post("/route", request("two")).await;
    let detail = reply.problem(502, "decision_failed");
    assert!(detail.contains(r#"probabilities = "auto""#), "{detail}");
}

#[tokio::test]
async fn a_refused_question_leaves_its_agent_out_with_a_warning() {
    let answers = json!({"answers": [
        {"type": "refusal", "name": "a"},
        {"type": "predicate", "name": "b", "probability": 0.9},
    ]});
    let model = Mock::start(move |_| ready(json_reply(answers.clone()))).await;
    let config = Model::config_for(&model).replace("systemone", "openai-decisions");
    let (app, _agents) = router(&config).await;
    let request = json!({"input": "x", "activation_threshold": 0.5});
    let reply = app.route(request).await;
    assert_eq!(reply["output"], json!({"b": "b answers"}));
    assert!(warns(&reply, "refused the question about a"), "{reply}");
}

#[tokio::test]
async fn a_busy_model_is_retried_no_sooner_than_its_retry_after() {
    let model = Mock::start(async |seen: Seen| match seen.number {
        0 => rejection(529, json!({})),
        1 => ([("retry-after", "1")], rejection(429, json!({}))).into_response(),
        _ => Model::answer(&seen),
    })
    .await;
    let (app, _agents) = router(&Model::config_for(&model)).await;
    let started = Instant::now();
    let reply = app.route(json!({"input": "b=0.9"})).await;
    assert!(started.elapsed() >= Duration::from_secs(1));
    assert_eq!(reply["output"], "b answers");
    assert_eq!(model.seen().len(), 3);
}

#[tokio::test]
async fn the_next_model_is_asked_when_retries_are_exhausted_or_the_wait_would_pass_the_deadline() {
    let broken = Mock::start(async |_| rejection(503, json!({"detail": "restarting"}))).await;
    let limited = Mock::start(async |_| {
        let reply = rejection(429, json!({"error": "slow down"}));
        ([("retry-after", "3600")], reply)
    })
    .await;
    let last = Model::start().await;
    let first_two = [&broken, &limited].map(Model::config_for).concat();
    let (app, _agents) = router(&(first_two + &last.config())).await;
    let reply = app.route(json!({"input": "b=0.9"})).await;
    assert_eq!(reply["output"], "b answers");
    assert_eq!((broken.seen().len(), limited.seen().len()), (3, 1));
    assert!(warns(&reply, "503: restarting") && warns(&reply, "429: slow down"));
}

#[tokio::test]
async fn a_call_to_an_unresponsive_model_is_cancelled_at_its_own_timeout_or_the_requests() {
    let model = Mock::start(|_| pending::<()>()).await;
    for (keys, timeout_ms) in [("timeout_ms = 50\nretries = 0", 60_000), ("", 50)] {
        let (app, _agents) = router(&(Model::config_for(&model) + keys)).await;
        let request = json!({"input": "x", "timeout_ms": timeout_ms});
        let reply = app.post("/route", request).await;
        assert!(
            reply
                .problem(504, "decision_timeout")
                .contains("timeout_ms")
        );
        model.ended(model.seen().len()).await;
    }
}

#[tokio::test]
async fn keys_reach_the_model_and_no_reply_log_or_agent() {
    let model = Mock::start(async |seen: Seen| {
        let sent = ["authorization", "api-key"].map(|name| seen.header(name).unwrap());
        let echo = format!("{} {} {}", sent[0], sent[1], seen.path);
        match seen.number {
            0 => rejection(401, json!({"error": {"message": echo}})),
            1 => json_reply(json!({"answers": {"agent": {"choice": echo}}})),
            _ => json_reply(json!({"model": echo, "answers": {"agent": {"choice": "a"}}})),
        }
    })
    .await;
    let entry = Model::config_for(&model).replace(&model.url, &format!("{}?k=hush-1", model.url));
    let keys = "api_key = \"hush-2\"\nheaders = { api-key = \"hush-3\" }";
    let (app, agents) = router(&(entry + keys)).await;
    for status in [502, 502, 200] {
        let reply = app.post("/route", json!({"input": "x"})).await;
        assert_eq!(reply.status, status);
        let hidden = reply.text.contains("<redacted>") && !reply.text.contains("hush");
        assert!(hidden, "{}", reply.text);
    }
    let seen = model.last();
    assert_eq!(seen.path, "/?k=hush-1");
    assert_eq!(seen.header("authorization"), Some("Bearer hush-2"));
    assert_eq!(seen.header("api-key"), Some("hush-3"));
    assert!(!format!("{:?}", agents.last()).contains("hush"));
    let log = app.log_with("a decision model failed").await;
    assert!(!log.contains("hush"), "{log}");
}

#[tokio::test]
async fn the_model_sees_the_head_and_tail_of_a_long_input_and_the_agent_all_of_it() {
    let (app, model, agents) = routing("max_input_chars = 100", &["a", "b"]).await;
    let long = format!("first {} b=0.9", "é".repeat(5000));
    for input in [json!(long), json!({"request": long, "title": "Short"})] {
        let reply = app.route(json!({"input": input})).await;
        assert_eq!(reply["output"], "b answers");
        assert!(warns(&reply, "max_input_chars"), "{reply}");
        assert_eq!(agents.last().json["input"], input);
        let state = &model.last().json["state"];
        let shown = state["request"].as_str().unwrap();
        assert!(shown.starts_with("first é") && shown.chars().count() <= 100);
        assert_eq!(state["title"], input["title"]);
    }
}

#[tokio::test]
async fn questions_beyond_max_questions_go_in_concurrent_batches() {
    let barrier = Arc::new(Barrier::new(3));
    let model = Mock::start(move |seen| {
        let barrier = Arc::clone(&barrier);
        async move {
            barrier.wait().await;
            Model::answer(&seen)
        }
    })
    .await;
    let (app, agents) = router(&(Model::config_for(&model) + "max_questions = 4")).await;
    register_numbered(&app, &agents, 8).await;
    let request = json!({"input": "n7=0.8 a=0.9", "activation_threshold": 0.5});
    let decision = &app.route(request).await["decision"];
    assert_eq!(decision["selected"], json!(["a", "n7"]));
    assert_eq!(decision["probabilities"].as_object().unwrap().len(), 10);
    assert_eq!(decision["usage"]["input_tokens"], 30);
}

#[tokio::test]
async fn the_model_sees_aliases_examples_and_the_previous_turn_and_the_caller_real_names() {
    let (app, model, agents) = routing("", &["a"]).await;
    let desk = json!({"name": "Travel Desk", "url": agents.url, "examples": ["Fly me to Oslo"]});
    app.register(desk).await;
    let history = json!([
        {"role": "user", "content": "To Rome"},
        {"role": "assistant", "content": "Booked", "agent": "Travel Desk"},
    ]);
    let input = "Travel_Desk=0.9";
    let request = json!({"input": input, "history": history, "activation_threshold": 0.5});
    let reply = app.route(request).await;
    assert_eq!(reply["decision"]["selected"], json!(["Travel Desk"]));
    let sent = model.last().json;
    assert_eq!(
        sent["questions"]["Travel_Desk"]["instructions"],
        "Should the agent 'Travel Desk' (Travel Desk) handle this request?\n\
         Examples of its requests: \"Fly me to Oslo\""
    );
    assert_eq!(
        sent["state"]["previous_turn"],
        json!({"request": "To Rome", "answered_by": "Travel Desk", "answer": "Booked"})
    );
}
