//! Tests of `merge_agent`.

use axum::response::IntoResponse;
use serde_json::{Value, json};

use super::{MODES, answer, calls, chat};
use crate::support::rpc::{message, register_varied, rpc, tool_call};
use crate::support::{Mock, Model, Seen, TestApp, each, json_reply, routing};

const BOTH: &str = "it=0.9 hr=0.9";
const SEPARATE: &str = "### it\n\nit answers\n\n### hr\n\nhr answers";

async fn merging(name: &str) -> (TestApp, Model, Mock) {
    let config = format!("[routing]\nactivation_threshold = 0.5\nmerge_agent = '{name}'");
    routing(
        &config,
        &["it", "hr", "editor", "failing", "hanging", "decliner"],
    )
    .await
}

#[track_caller]
fn assert_warns(reply: &Value, cause: &str) {
    let warning = reply["decision"]["warnings"][0].as_str().unwrap();
    assert!(warning.contains(cause), "{reply}");
}

#[tokio::test]
async fn several_answers_are_merged_in_every_mode_by_an_agent_that_is_no_candidate() {
    let (app, _model, agents) = merging("editor").await;
    let input = "it=0.9 hr=0.9 editor=0.9";
    let outputs = json!({"it": "it answers", "hr": "hr answers"});
    for mode in MODES {
        let reply = app
            .route(json!({"input": input, "tool_execution_mode": mode}))
            .await;
        assert_eq!(
            json!([reply["status"], reply["output"], reply["merged"]]),
            json!(["ok", outputs, "editor answers"])
        );
        assert_eq!(each(&reply["results"], "merge"), json!([null, null, true]));
        assert!(reply["decision"]["probabilities"]["editor"].is_null());
    }
    assert_eq!(
        calls(&agents, "editor"),
        vec![json!({"input": input, "previous": outputs}); 4]
    );
    let events = app
        .stream("/route", json!({"input": input}))
        .await
        .rest()
        .await;
    let merge_delta = json!({"agent": "editor", "text": "editor answers"});
    assert_eq!(events[events.len() - 3], ("delta".into(), merge_delta));
}

#[tokio::test]
async fn one_answer_is_not_merged() {
    let (app, _model, agents) = merging("editor").await;
    assert!(app.route(json!({"input": "it=0.9"})).await["merged"].is_null());
    assert_eq!(answer(&app, &["it=0.9"]).await, "it answers");
    let partial = answer(&app, &["it=0.9 failing=0.9"]).await;
    assert_eq!(
        partial,
        "### it\n\nit answers\n\n### failing\n\nThis agent could not answer"
    );
    assert!(calls(&agents, "editor").is_empty());
}

#[tokio::test]
async fn every_chat_like_front_end_shows_only_the_merged_answer_with_the_others_files() {
    let (app, _model, _agents) = merging("editor").await;
    let _varied = register_varied(&app).await;
    assert_eq!(answer(&app, &[BOTH]).await, "editor answers");
    let input = "counter=0.9 painter=0.9";
    assert_eq!(
        answer(&app, &[input]).await,
        "editor answers\n\n![image/png](data:image/png;base64,UE5H)"
    );
    let tool = app
        .post("/mcp", tool_call("ask", json!({"request": input})))
        .await
        .json;
    assert_eq!(
        tool["result"]["structuredContent"]["answer"],
        "editor answers"
    );
    let task = app
        .post("/a2a", rpc("SendMessage", message(input, json!({}))))
        .await
        .json;
    assert_eq!(
        task["result"]["task"]["artifacts"][0]["parts"],
        json!([{"text": "editor answers"}, {"raw": "UE5H", "mediaType": "image/png"}])
    );
}

#[tokio::test]
async fn the_merged_answer_is_streamed_as_it_arrives() {
    let (app, _model, _agents) = merging("typist").await;
    let _varied = register_varied(&app).await;
    let mut chunks = app.stream("/v1/chat/completions", chat(&[BOTH])).await;
    chunks.next().await;
    assert_eq!(
        chunks.next().await.unwrap().1["choices"][0]["delta"]["content"],
        "Once"
    );
}

#[tokio::test]
async fn a_merge_that_fails_loses_no_answer() {
    for (name, cause) in [
        ("failing", "it broke"),
        ("decliner", "declined"),
        ("absent", "does not exist"),
    ] {
        let (app, _model, _agents) = merging(name).await;
        let reply = app.route(json!({"input": BOTH})).await;
        assert_eq!(
            json!([reply["status"], reply["output"]["hr"], reply["merged"]]),
            json!(["ok", "hr answers", null])
        );
        assert_warns(&reply, cause);
        assert_eq!(answer(&app, &[BOTH]).await, SEPARATE);
    }
}

#[tokio::test]
async fn the_merge_has_time_after_an_agent_that_hangs_and_costs_no_answer_if_it_hangs_itself() {
    let (app, _model, _agents) = merging("editor").await;
    let slow_agent = app.route(json!({"input": "it=0.9 hr=0.9 hanging=0.9", "timeout_ms": 8000}));
    let slow_merge =
        app.route(json!({"input": BOTH, "merge_agent": "hanging", "timeout_ms": 8000}));
    let (slow_agent, slow_merge) = tokio::join!(slow_agent, slow_merge);
    assert_eq!(
        json!([slow_agent["status"], slow_agent["merged"]]),
        json!(["partial", "editor answers"])
    );
    assert_eq!(
        each(&slow_merge["results"], "status"),
        json!(["ok", "ok", "timeout"])
    );
    assert_eq!(slow_merge["status"], "ok");
}

#[tokio::test]
async fn a_conversation_keeps_the_separate_answers() {
    let (app, _model, _agents) = merging("editor").await;
    app.route(json!({"input": BOTH, "conversation_id": "c"}))
        .await;
    let history = &app.get("/conversations/c").await.json["history"];
    assert_eq!(each(history, "agent"), json!([null, "it", "hr"]));
}

#[tokio::test]
async fn a_merge_that_gives_no_whole_answer_or_never_sees_the_answers_has_failed() {
    let (app, _model, agents) = merging("blank").await;
    let odd = Mock::start(async |seen: Seen| match &*seen.path {
        "/blank" => "".into_response(),
        "/asking" => ([("x-agent-status", "input_required")], "Which tone?").into_response(),
        _ => json_reply(json!({"choices": [{"message": {"content": "Restart the"}, "finish_reason": "length"}]})),
    })
    .await;
    app.register(odd.named(&["blank", "asking"])).await;
    app.register(json!([
        {"name": "cut", "url": odd.url, "protocol": "openai", "model": "m"},
        {"name": "blind", "url": format!("{}/blind", agents.url), "body": {"q": "{{input}}"}},
    ]))
    .await;
    assert_eq!(answer(&app, &[BOTH]).await, SEPARATE);
    for (name, cause) in [
        ("blank", "no answer"),
        ("asking", "a question"),
        ("cut", "token limit"),
        ("blind", "{{previous}}"),
    ] {
        let reply = app.route(json!({"input": BOTH, "merge_agent": name})).await;
        assert_eq!(
            json!([reply["status"], reply["merged"]]),
            json!(["ok", null])
        );
        assert_warns(&reply, cause);
    }
    assert!(calls(&agents, "blind").is_empty());
    let tool = app
        .post("/mcp", tool_call("ask", json!({"request": "cut=0.9"})))
        .await
        .json;
    assert_eq!(
        tool["result"]["structuredContent"]["warnings"],
        json!(["cut: stopped at its token limit"])
    );
}

#[tokio::test]
async fn a_merged_answer_says_who_could_not_answer() {
    let (app, _model, _agents) = merging("editor").await;
    assert_eq!(
        answer(&app, &["it=0.9 hr=0.9 failing=0.9"]).await,
        "editor answers\n\nfailing could not answer"
    );
}
