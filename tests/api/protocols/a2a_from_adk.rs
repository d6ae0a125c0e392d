//! Tests of the marks that ADK's A2A servers put on their parts and statuses.

use serde_json::json;

use super::peers::Kind;
use super::scripted::*;

/// A stand-in written from `server/adka2a` of ADK for Go.
#[tokio::test]
async fn the_pieces_of_adk_for_go_are_streamed_and_count_once() {
    let agent = Scripted::start(Kind::A2a).await;
    let script = completing([
        go_piece(json!({"text": "hmm", "metadata": {"adk_thought": true}})),
        go_piece(json!({"text": "It is "})),
        go_piece(json!({"text": "sunny."})),
        replace("answer", text("It is sunny.")),
        last_chunk(go_piece(json!({"data": {}}))),
    ]);
    let (plain, deltas, streamed) = agent.call_both_ways(script).await;
    assert_eq!([plain, streamed], [ok("It is sunny."), ok("It is sunny.")]);
    assert_eq!(deltas, ["It is ", "sunny."]);
}

/// A stand-in written from the `a2a` module of ADK for Java, in both of its output modes.
#[tokio::test]
async fn the_pieces_of_adk_for_java_count_once_and_its_reasoning_is_not_shown() {
    let agent = Scripted::start(Kind::A2a).await;
    let thought = json!({"text": "hmm", "metadata": {"thought": true}});
    let whole = json!([thought, {"text": "It is sunny.", "metadata": {"thought": false}}]);
    for last in [append("a", whole.clone()), last_chunk(replace("a", whole))] {
        let thinking = append("a", json!([thought]));
        let script = completing([
            thinking,
            java_piece("a", "It is "),
            java_piece("a", "sunny."),
            last,
        ]);
        let (plain, deltas, streamed) = agent.call_both_ways(script).await;
        assert_eq!([plain, streamed], [ok("It is sunny."), ok("It is sunny.")]);
        assert_eq!(deltas, ["It is ", "sunny."]);
    }
}

#[tokio::test]
async fn adks_pauses_and_model_errors_are_named() {
    let agent = Scripted::start(Kind::A2a).await;
    let call = json!([{
        "data": {"name": "adk_request_confirmation", "args": {"originalFunctionCall": {"name": "refund"}}},
        "metadata": {"adk_type": "function_call", "adk_is_long_running": true},
    }]);
    let error = agent
        .error(Script::of([says("INPUT_REQUIRED", call)]))
        .await;
    assert!(
        error.contains(r#"waits for confirmation of its tool "refund""#),
        "{error}"
    );

    let stopped = |code: &str| {
        let mut failed = says("FAILED", text("Stopped"));
        failed["statusUpdate"]["status"]["message"]["metadata"] = json!({"adk_error_code": code});
        Script::of([says("WORKING", text("Once upon")), failed])
    };
    let error = agent.error(stopped("SAFETY")).await;
    assert!(
        error.ends_with("its task failed with SAFETY: Stopped"),
        "{error}"
    );
    assert_eq!(
        agent.result(stopped("MAX_TOKENS")).await,
        with(ok("Once upon"), "truncated", true)
    );
}
