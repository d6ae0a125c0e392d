//! Tests of A2A agents that send the same content more than once, or in more than one place.

use serde_json::{Value, json};

use super::peers::Kind;
use super::scripted::*;

fn working(texts: &[&str]) -> Vec<Value> {
    Vec::from_iter(texts.iter().map(|words| says("WORKING", text(words))))
}

fn warned(output: impl Into<Value>, warning: &str) -> Value {
    with(ok(output), "warnings", json!([warning]))
}

fn snapshot(fields: Value) -> Script {
    Script::of([json!({"task": task("COMPLETED", fields)})])
}

#[tokio::test]
async fn a_closing_message_is_the_answer_and_the_statuses_before_it_are_named() {
    let agent = Scripted::start(Kind::A2a).await;
    for (texts, state, closing) in [
        (
            &["Looking it up. ", "It ", "is ", "42. "][..],
            "COMPLETED",
            "It is 42.",
        ),
        (
            &["Looking it up. ", "It ", "is ", "42 "],
            "COMPLETED",
            "It is 42",
        ),
        (&["Checking stock... "], "INPUT_REQUIRED", "How many?"),
    ] {
        let events = [working(texts), vec![says(state, text(closing))]].concat();
        let result = agent.result(Script::of(events)).await;
        assert_eq!(result["output"], closing);
        assert!(result["warnings"].to_string().contains(texts[0].trim()));
    }
}

#[tokio::test]
async fn a_final_message_is_named_unless_it_is_the_same_as_the_answer() {
    let agent = Scripted::start(Kind::A2a).await;
    let script = |words| Script::of([replace("a", text(words)), says("COMPLETED", text("3"))]);
    assert_eq!(agent.result(script("3")).await, ok("3"));
    assert_eq!(
        agent.result(script("Order 1234")).await,
        warned("Order 1234", "left out the final status message: 3")
    );
}

#[tokio::test]
async fn a_store_that_lags_behind_the_stream_does_not_reopen_the_task() {
    let agent = Scripted::start(Kind::A2a).await;
    let question = json!({"status": {"message": agent_message("q", text("How many?"))}});
    let script = Script::of([submitted(), says("COMPLETED", text("Ordered 3."))]);
    assert_eq!(
        agent
            .result(script.storing(task("INPUT_REQUIRED", question)))
            .await,
        ok("Ordered 3.")
    );
}

#[tokio::test]
async fn an_artifact_that_is_listed_twice_is_read_as_its_chunks() {
    let agent = Scripted::start(Kind::A2a).await;
    let data = |n: u8| json!([{"data": {"n": n}}]);
    for (parts, expected) in [
        ([text("Hello wor"), text("ld.")], ok("Hello world.")),
        (
            [text("It runs on Open"), text("BSD 7.")],
            ok("It runs on OpenBSD 7."),
        ),
        ([data(1), data(2)], ok(json!([{"n": 1}, {"n": 2}]))),
    ] {
        let artifacts = parts.map(|parts| artifact("a", parts));
        assert_eq!(
            agent
                .result(snapshot(json!({"artifacts": artifacts})))
                .await,
            expected
        );
    }
}

#[tokio::test]
async fn a_history_that_comes_with_the_artifacts_is_not_lost() {
    let agent = Scripted::start(Kind::A2a).await;
    let file = json!([{"raw": "AA=="}]);
    let script = |in_artifact, in_history| {
        let history = [user_message("hi"), agent_message("m", in_history)];
        snapshot(json!({"artifacts": [artifact("a", in_artifact)], "history": history}))
    };
    let files = json!([{"data": "AA=="}]);
    assert_eq!(
        agent
            .result(script(text("See the chart."), file.clone()))
            .await,
        with(ok("See the chart."), "files", files.clone())
    );
    let warning = "left out the status messages before the answer: Sales fell.";
    assert_eq!(
        agent.result(script(file, text("Sales fell."))).await,
        with(warned("", warning), "files", files)
    );
    assert_eq!(agent.result(script(text("42"), text("42"))).await, ok("42"));
}

#[tokio::test]
async fn tool_results_that_the_output_replaces_are_named() {
    let agent = Scripted::start(Kind::A2a).await;
    let result = |n: u8| json!({"data": {"response": {"n": n}}, "metadata": {"adk_type": "function_response"}});
    assert_eq!(
        agent
            .result(completing([replace("a", json!([result(1), result(2)]))]))
            .await,
        warned(json!({"n": 2}), "left out the results of earlier tools")
    );
}
