//! Tests of what the events of an ADK run add up to. Each case is called plain and streamed.

use serde_json::{Value, json};

use super::peers::Kind;
use super::scripted::{Script, Scripted, adk_event, adk_piece, ok, text, with};

fn says(words: &str) -> Value {
    adk_event("a", text(words))
}

fn tool_result(response: Value) -> Value {
    adk_event(
        "a",
        json!([{"functionResponse": {"id": "1", "response": response}}]),
    )
}

fn tool_call(name: &str, args: Value) -> Value {
    let call = json!([{"functionCall": {"id": "2", "name": name, "args": args}}]);
    with(adk_event("a", call), "longRunningToolIds", json!(["2"]))
}

#[tokio::test]
async fn interleaved_authors_keep_separate_paragraphs() {
    let agent = Scripted::start(Kind::Adk).await;
    let script = Script::of([
        adk_piece("a", "o"),
        adk_piece("b", "t"),
        adk_piece("a", "ne"),
        adk_event("b", text("two")),
        says("one"),
        says("three"),
    ]);
    assert_eq!(agent.result(script).await, ok("one\n\ntwo\n\nthree"));
}

#[tokio::test]
async fn a_tools_result_is_the_output_only_of_a_run_without_text() {
    let agent = Scripted::start(Kind::Adk).await;
    let tool = tool_result(json!({"n": 1}));
    assert_eq!(
        agent.result(Script::of([tool.clone()])).await,
        ok(json!({"n": 1}))
    );
    assert_eq!(
        agent.result(Script::of([tool.clone(), says("one")])).await,
        ok("one")
    );
    assert_eq!(
        agent
            .result(Script::of([says("one"), tool_result(json!({}))]))
            .await,
        ok("one")
    );
    let warnings = json!([r#"left out the result of the last tool: {"n":1}"#]);
    assert_eq!(
        agent.result(Script::of([says("one"), tool])).await,
        with(ok("one"), "warnings", warnings)
    );
}

#[tokio::test]
async fn a_workflows_output_has_the_text_beside_it() {
    let agent = Scripted::start(Kind::Adk).await;
    let script = Script::of([
        says("One found."),
        json!({"author": "flow", "output": {"n": 1}}),
    ]);
    assert_eq!(
        agent.result(script).await,
        with(ok(json!({"n": 1})), "text", "One found.")
    );
    let repeated = Script::of([with(says("One found."), "output", "One found.")]);
    assert_eq!(agent.result(repeated).await, ok("One found."));
}

#[tokio::test]
async fn files_are_returned_once_and_anything_else_is_named() {
    let agent = Scripted::start(Kind::Adk).await;
    let image = adk_event(
        "a",
        json!([{"inlineData": {"mimeType": "image/png", "data": "-_8="}}]),
    );
    let link = adk_event(
        "a",
        json!([{"fileData": {"fileUri": "gs://b/1", "displayName": "one"}}]),
    );
    let files =
        json!([{"media_type": "image/png", "data": "+/8="}, {"name": "one", "url": "gs://b/1"}]);
    let script = Script::of([with(image.clone(), "partial", true), image, link]);
    assert_eq!(agent.result(script).await, with(ok(""), "files", files));

    let saved = with(
        says("Saved."),
        "actions",
        json!({"artifactDelta": {"plan.pdf": 0}}),
    );
    let unknown = adk_event("a", json!([{"hologram": {}}]));
    let warnings = json!([
        r#"left out files that the app saved as artifacts on its server: {"plan.pdf":0}"#,
        "left out a part of an unknown kind: hologram",
    ]);
    assert_eq!(
        agent.result(Script::of([saved, unknown])).await,
        with(ok("Saved."), "warnings", warnings)
    );
}

#[tokio::test]
async fn a_run_without_an_answer_is_never_a_silent_success() {
    let agent = Scripted::start(Kind::Adk).await;
    let warnings = json!(["the agent finished without sending an answer"]);
    assert_eq!(
        agent.result(Script::of([json!({"author": "a"})])).await,
        with(ok(""), "warnings", warnings)
    );
    let thought = adk_event("a", json!([{"text": "hmm", "thought": true}]));
    let error = agent.error(Script::of([thought])).await;
    assert!(
        error.ends_with("sent its reasoning, but no answer"),
        "{error}"
    );
}

#[tokio::test]
async fn a_model_error_fails_the_call_even_with_text_unless_more_text_follows() {
    let agent = Scripted::start(Kind::Adk).await;
    let blocked = json!({"author": "a", "errorCode": "SAFETY"});
    for events in [
        vec![with(says("Mix the"), "errorCode", "SAFETY")],
        vec![with(says("Mix the"), "finishReason", "SAFETY")],
        vec![says("Mix the"), blocked.clone(), json!({})],
        vec![
            adk_piece("a", "Mix"),
            with(adk_piece("a", " the"), "errorCode", "SAFETY"),
            says("Mix the"),
        ],
    ] {
        let error = agent.error(Script::of(events)).await;
        assert!(error.ends_with("reported the error SAFETY"), "{error}");
    }
    let warnings = json!(["the agent reported the error SAFETY, and carried on"]);
    assert_eq!(
        agent.result(Script::of([blocked, says("No.")])).await,
        with(ok("No."), "warnings", warnings)
    );
}

#[tokio::test]
async fn an_answer_that_reached_the_token_limit_is_marked() {
    let agent = Scripted::start(Kind::Adk).await;
    for field in ["errorCode", "finishReason"] {
        let script = Script::of([with(says("Once upon"), field, "MAX_TOKENS")]);
        assert_eq!(
            agent.result(script).await,
            with(ok("Once upon"), "truncated", true)
        );
    }
    let error = agent
        .error(Script::of([json!({"errorCode": "MAX_TOKENS"})]))
        .await;
    assert!(error.contains("token limit"), "{error}");
}

#[tokio::test]
async fn a_run_that_waits_for_its_client_names_what_it_waits_for() {
    let agent = Scripted::start(Kind::Adk).await;
    let original = json!({"originalFunctionCall": {"name": "refund"}});
    for (name, args, cause) in [
        (
            "adk_request_confirmation",
            original,
            r#"confirmation of its tool "refund""#,
        ),
        ("adk_request_credential", json!({}), "a credential"),
        (
            "adk_request_input",
            json!({"message": "Which?"}),
            r#"a structured reply to "Which?""#,
        ),
    ] {
        let events = [
            says("One moment."),
            tool_call(name, args),
            tool_result(json!({"error": "wait"})),
        ];
        let error = agent.error(Script::of(events)).await;
        assert!(error.contains(&format!("waits for {cause}")), "{error}");
    }

    let call = tool_call("approve", json!({}));
    let cause = r#"waits for the result of its long-running tool "approve""#;
    assert!(
        agent
            .error(Script::of([call.clone()]))
            .await
            .contains(cause)
    );
    let result = agent
        .result(Script::of([call, says("I have asked.")]))
        .await;
    assert_eq!(result["output"], "I have asked.");
    assert!(result["warnings"][0].as_str().unwrap().contains(cause));
}
