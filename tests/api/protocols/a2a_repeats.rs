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
async fn statuses_that_a_later_one_restates_count_once() {
    const WHOLE: &str = "The answer is 42.";
    let agent = Scripted::start(Kind::A2a).await;
    for (texts, expected) in [
        (&["The", "The answer", WHOLE, WHOLE][..], WHOLE),
        (&["The", "The answer", "The answer", WHOLE], WHOLE),
        (&["The", " answer", " is 42.\n", WHOLE], WHOLE),
        (
            &["Thinking...", "Th", "The", "The answer", WHOLE],
            "Thinking...\n\nThe answer is 42.",
        ),
        (
            &["I ", "looked.", "I looked.", "The ", "answer is 42.", WHOLE],
            "I looked.\n\nThe answer is 42.",
        ),
        (
            &["Checking.", "Found 3 orders", "Done", "All are paid."],
            "Checking.\n\nFound 3 orders\n\nDone\n\nAll are paid.",
        ),
        (&["end if\n", "end if\n", "end"], "end if\nend if\nend"),
    ] {
        assert_eq!(agent.result(completing(working(texts))).await, ok(expected));
    }
}

#[tokio::test]
async fn short_statuses_that_are_taken_for_repeats_are_named() {
    let agent = Scripted::start(Kind::A2a).await;
    for (texts, output, left_out) in [
        (&["1", "10"][..], "10", "1"),
        (&["2", "0", "20"], "20", "20"),
    ] {
        let warning =
            format!("left out the messages that the last one seems to repeat: {left_out}");
        assert_eq!(
            agent.result(completing(working(texts))).await,
            warned(output, &warning)
        );
    }
}

#[tokio::test]
async fn a_closing_message_that_stands_alone_is_not_joined_to_the_statuses() {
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
async fn a_final_message_is_not_repeated_by_part_of_a_word() {
    let agent = Scripted::start(Kind::A2a).await;
    let script = |words| Script::of([replace("a", text(words)), says("COMPLETED", text("3"))]);
    assert_eq!(agent.result(script("3 orders")).await, ok("3 orders"));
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
async fn an_artifact_that_is_listed_twice_is_either_chunks_or_versions() {
    let agent = Scripted::start(Kind::A2a).await;
    let replaced = |output, earlier| {
        warned(
            output,
            &format!("left out an earlier version of an artifact: {earlier}"),
        )
    };
    let data = |n: u8| json!([{"data": {"n": n}}]);
    for (parts, expected) in [
        ([text("Hello wor"), text("ld.")], ok("Hello world.")),
        ([text("Hello."), text("Hello.")], ok("Hello.")),
        ([data(1), data(1)], ok(json!({"n": 1}))),
        (
            [text("Draft: 41"), text("Final: 42")],
            replaced(json!("Final: 42"), "Draft: 41"),
        ),
        ([data(1), data(2)], replaced(json!({"n": 2}), r#"{"n":1}"#)),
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
