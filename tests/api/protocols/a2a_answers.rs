//! Tests of where an A2A agent may put its answer. Each case is called plain and streamed.

use axum::response::IntoResponse;
use serde_json::json;

use super::peers::{Kind, Peer, events, result, status};
use super::scripted::*;
use super::{failure, message, serving, streamed};

#[tokio::test]
async fn an_answer_that_is_only_in_the_history_is_this_turns_messages() {
    let agent = Scripted::start(Kind::A2a).await;
    let history = [
        user_message("earlier"),
        agent_message("m1", text("An earlier answer.")),
        user_message("hi"),
        agent_message("m2", text("It is sunny. ")),
        agent_message("m3", text("Take a hat.")),
    ];
    let stored = task("COMPLETED", json!({"history": history}));
    let expected = ok("It is sunny. Take a hat.");
    assert_eq!(
        agent.result(Script::of([json!({"task": stored})])).await,
        expected
    );
    assert!(agent.peer.calls("GetTask").is_empty());
    assert_eq!(agent.result(completing([]).storing(stored)).await, expected);
}

#[tokio::test]
async fn an_artifact_that_is_only_in_the_stored_task_is_fetched() {
    let agent = Scripted::start(Kind::A2a).await;
    let stored = task(
        "COMPLETED",
        json!({"artifacts": [artifact("a", text("42"))]}),
    );
    assert_eq!(
        agent.result(completing([]).storing(stored.clone())).await,
        ok("42")
    );

    let done = Script::of([submitted(), says("COMPLETED", text("Done"))]);
    let warnings = json!(["left out the final status message: Done"]);
    assert_eq!(
        agent.result(done.storing(stored)).await,
        with(ok("42"), "warnings", warnings)
    );
}

#[tokio::test]
async fn a_task_without_an_answer_is_never_a_silent_success() {
    let agent = Scripted::start(Kind::A2a).await;
    let warnings = json!(["the agent finished without sending an answer"]);
    assert_eq!(
        agent.result(completing([])).await,
        with(ok(""), "warnings", warnings)
    );
    assert_eq!(
        agent.result(completing([replace("a", text(""))])).await,
        ok("")
    );

    let thought = json!([{"text": "hmm", "metadata": {"adk_thought": true}}]);
    let error = agent.error(completing([replace("a", thought)])).await;
    assert!(
        error.ends_with("sent its reasoning, but no answer"),
        "{error}"
    );
    let error = agent
        .error(completing([replace("a", json!([{"kind": "video"}]))]))
        .await;
    assert!(
        error.ends_with("a part of an unknown kind: video"),
        "{error}"
    );
}

#[tokio::test]
async fn a_stored_task_that_cannot_be_read_is_an_error_unless_an_answer_has_arrived() {
    let peer = Peer::with(Kind::A2a, |seen| match seen.json["method"].as_str()? {
        "GetTask" => Some(status(403, json!({}))),
        _ => {
            let words = &seen.json["params"]["message"]["parts"][0]["text"];
            let parts = if words == "silent" {
                json!([])
            } else {
                text("42")
            };
            let sent = [submitted(), says("WORKING", parts), state("COMPLETED")];
            Some(events(&sent.map(|event| result(seen, event))))
        }
    })
    .await;
    let (app, _model) = serving("", peer.record()).await;
    let error = failure(&app, json!({"input": "silent"})).await;
    assert!(
        message(&error).contains("sent no answer, and its stored task cannot be read"),
        "{error}"
    );
    let result = answer_of(&app.route(json!({"input": "hi"})).await);
    assert_eq!(result["output"], "42");
    assert!(
        result["warnings"][0]
            .as_str()
            .unwrap()
            .contains("stored task may hold more")
    );
}

#[tokio::test]
async fn an_answer_in_many_status_messages_is_joined_unchanged() {
    let agent = Scripted::start(Kind::A2a).await;
    for texts in [
        &["Your refund of 12", "5 EUR is on its way."][..],
        &["It", " is", " 5", "."],
        &["1", "10"],
        &["2", "0", "20"],
        &["end if\n", "end if\n", "end"],
    ] {
        let statuses = texts.iter().map(|words| says("WORKING", text(words)));
        assert_eq!(
            agent.result(completing(Vec::from_iter(statuses))).await,
            ok(texts.concat())
        );
    }
}

#[tokio::test]
async fn a_closing_message_of_white_space_ends_the_earlier_messages() {
    let agent = Scripted::start(Kind::A2a).await;
    let script = Script::of([
        says("WORKING", text("It ")),
        says("WORKING", text("is 5.")),
        says("COMPLETED", text("\n")),
    ]);
    assert_eq!(agent.result(script).await, ok("It is 5.\n"));
}

#[tokio::test]
async fn a_closing_message_that_repeats_the_statuses_and_is_stored_too_counts_once() {
    let agent = Scripted::start(Kind::A2a).await;
    let closing = says("COMPLETED", text("It is 5."));
    let status = closing["statusUpdate"]["status"].clone();
    let script = Script::of([
        says("WORKING", text("It ")),
        says("WORKING", text("is 5.")),
        closing,
    ]);
    let stored = task("COMPLETED", json!({"status": status}));
    assert_eq!(agent.result(script.storing(stored)).await, ok("It is 5."));
}

#[tokio::test]
async fn several_messages_without_a_task_are_one_answer() {
    let agent = Scripted::start(Kind::A2a).await;
    let messages =
        ["It ", "is 5."].map(|words| json!({"message": agent_message(words, text(words))}));
    assert_eq!(agent.result(Script::of(messages)).await, ok("It is 5."));
    assert!(agent.peer.calls("GetTask").is_empty());
}

#[tokio::test]
async fn a_status_beside_the_answer_is_named_unless_the_answer_repeats_it() {
    let agent = Scripted::start(Kind::A2a).await;
    let repeated = completing([says("WORKING", text("42")), replace("a", text("42"))]);
    assert_eq!(agent.result(repeated).await, ok("42"));

    let warnings = json!(["left out the status messages before the answer: Looking..."]);
    let expected = with(ok("42"), "warnings", warnings);
    let note = says("WORKING", text("Looking..."));
    assert_eq!(
        agent
            .result(completing([note.clone(), replace("a", text("42"))]))
            .await,
        expected
    );
    assert_eq!(
        agent
            .result(Script::of([note, says("COMPLETED", text("42"))]))
            .await,
        expected
    );
}

#[tokio::test]
async fn the_size_limit_applies_to_statuses_only_if_they_are_the_answer() {
    let agent = Scripted::with_config(Kind::A2a, "[limits]\nmax_reply_bytes = 4096").await;
    let mut events = vec![says("WORKING", text(&"x".repeat(1000))); 5];
    let result = agent.result(completing(events.clone())).await;
    assert_eq!(result["error"]["code"], "reply_too_large");
    events.push(replace("a", text("42")));
    assert_eq!(agent.result(completing(events)).await["output"], "42");
}

#[tokio::test]
async fn a_file_reaches_the_result_in_every_spelling() {
    let agent = Scripted::start(Kind::A2a).await;
    let files = json!([{"name": "a.png", "media_type": "image/png", "data": "+/8="}]);
    for part in [
        json!({"raw": "-_8", "filename": "a.png", "mediaType": "image/png"}),
        json!({"kind": "file", "file": {"bytes": "+/8=", "name": "a.png", "mimeType": "image/png"}}),
        json!({"file": {"fileWithBytes": "+/8=", "name": "a.png", "mimeType": "image/png"}}),
    ] {
        for event in [replace("a", json!([part])), says("WORKING", json!([part]))] {
            assert_eq!(
                agent.result(completing([event])).await,
                with(ok(""), "files", files.clone())
            );
        }
    }
    let linked = replace(
        "a",
        json!([{"text": "see"}, {"url": "http://files.invalid/1"}]),
    );
    let files = json!([{"url": "http://files.invalid/1"}]);
    assert_eq!(
        agent.result(completing([linked])).await,
        with(ok("see\nhttp://files.invalid/1\n"), "files", files)
    );
}

#[tokio::test]
async fn text_beside_data_is_kept() {
    let agent = Scripted::start(Kind::A2a).await;
    let expected = with(ok(json!({"n": 1})), "text", "One found.");
    let both = json!([{"text": "One found."}, {"data": {"n": 1}}]);
    let data = replace("a", json!([{"data": {"n": 1}}]));
    for script in [
        completing([replace("a", both.clone())]),
        Script::of([json!({"message": agent_message("m", both)})]),
        Script::of([data, says("COMPLETED", text("One found."))]),
    ] {
        assert_eq!(agent.result(script).await, expected);
    }
    let several = completing([replace("a", json!([{"data": 1}, {"data": 2}]))]);
    assert_eq!(agent.result(several).await, ok(json!([1, 2])));
}

#[tokio::test]
async fn data_keeps_every_digit() {
    const DATA: &str = r#"{"n":12345678901234567890123}"#;
    let peer = Peer::with(Kind::A2a, |seen| {
        let body = format!(r#"{{"result":{{"message":{{"parts":[{{"data":{DATA}}}]}}}}}}"#);
        (seen.method == "POST").then(|| body.into_response())
    })
    .await;
    let (app, _model) = serving("", peer.record()).await;
    assert!(
        app.post("/route", json!({"input": "hi"}))
            .await
            .text
            .contains(DATA)
    );
}

#[tokio::test]
async fn a_question_follows_the_work_so_far_and_is_not_replaced_by_data() {
    let agent = Scripted::start(Kind::A2a).await;
    for state in ["INPUT_REQUIRED", "AUTH_REQUIRED"] {
        let script = Script::of([replace("a", text("Draft")), says(state, text("OK?"))]);
        assert_eq!(
            agent.result(script).await,
            json!({"status": "input_required", "output": "Draft\n\nOK?"})
        );
    }
    let data = replace("a", json!([{"data": {"n": 1}}]));
    assert_eq!(
        agent
            .result(Script::of([data, says("INPUT_REQUIRED", text("OK?"))]))
            .await,
        json!({"status": "input_required", "output": "OK?",
            "warnings": [r#"left out the data of an unfinished task: {"n":1}"#]})
    );
}

#[tokio::test]
async fn the_work_that_came_with_a_question_does_not_hide_the_final_answer() {
    let agent = Scripted::start(Kind::A2a).await;
    let question = says("INPUT_REQUIRED", text("OK?"));
    let waiting = json!({
        "status": question["statusUpdate"]["status"],
        "artifacts": [artifact("a", text("Draft"))],
    });
    let snapshot = json!({"task": task("INPUT_REQUIRED", waiting)});
    for (id, rest, expected) in [
        ("c", vec![says("COMPLETED", text("Sent."))], "Sent."),
        (
            "d",
            vec![replace("a", text("Final")), state("COMPLETED")],
            "Final",
        ),
        (
            "e",
            vec![append("a", text(", signed")), state("COMPLETED")],
            "Draft, signed",
        ),
        ("f", vec![state("COMPLETED")], "Draft"),
    ] {
        let request = json!({"input": "yes", "conversation_id": id});
        agent.set(Script::of([replace("a", text("Draft")), question.clone()]));
        agent.app.route(request.clone()).await;
        agent.set(Script::of([vec![snapshot.clone()], rest].concat()));
        let (deltas, _, done) = streamed(&agent.app, request).await;
        assert_eq!(answer_of(&done), ok(expected));
        assert_eq!(deltas.concat(), expected);
    }
}

#[tokio::test]
async fn a_task_is_polled_when_its_stream_ends_early() {
    let agent = Scripted::start(Kind::A2a).await;
    let stored = task(
        "COMPLETED",
        json!({"artifacts": [artifact("a", text("one two"))]}),
    );
    let script = Script::of([submitted(), replace("a", text("one"))]).storing(stored);
    let (plain, deltas, streamed) = agent.call_both_ways(script).await;
    assert_eq!([plain, streamed], [ok("one two"), ok("one two")]);
    assert_eq!(deltas, ["one", " two"]);
    assert_eq!(agent.peer.calls("SendStreamingMessage").len(), 2);
    assert!(agent.peer.calls("CancelTask").is_empty());
}

#[tokio::test]
async fn a_cut_artifact_that_the_stored_task_lacks_gets_a_warning() {
    let agent = Scripted::start(Kind::A2a).await;
    let script = |chunk| Script::of([chunk]).storing(task("COMPLETED", json!({})));
    let chunk = append("a", text("one"));
    let result = agent.result(script(chunk.clone())).await;
    assert_eq!(result["output"], "one");
    assert!(
        result["warnings"][0]
            .as_str()
            .unwrap()
            .ends_with("may be incomplete")
    );
    assert_eq!(agent.result(script(last_chunk(chunk))).await, ok("one"));
}

#[tokio::test]
async fn a_question_that_stays_in_the_status_is_not_the_answer() {
    let agent = Scripted::start(Kind::A2a).await;
    let request = json!({"input": "yes", "conversation_id": "c"});
    agent.set(Script::of([says("INPUT_REQUIRED", text("OK?"))]));
    agent.app.route(request.clone()).await;
    agent.set(Script::of([says("COMPLETED", text("OK?"))]));
    let warnings = json!(["the agent finished without sending an answer"]);
    assert_eq!(
        answer_of(&agent.app.route(request).await),
        with(ok(""), "warnings", warnings)
    );
}

#[tokio::test]
async fn an_answer_made_of_statuses_that_may_have_been_missed_says_so() {
    let agent = Scripted::start(Kind::A2a).await;
    let cut = Script::of([submitted(), says("WORKING", text("one "))]);
    let result = agent
        .result(cut.clone().storing(task("COMPLETED", json!({}))))
        .await;
    assert!(
        result["warnings"][0]
            .as_str()
            .unwrap()
            .ends_with("may have gaps")
    );

    let history = ["one ", "two"].map(|words| agent_message(words, text(words)));
    let stored = task("COMPLETED", json!({"history": history}));
    assert_eq!(agent.result(cut.storing(stored)).await, ok("one two"));
}

#[tokio::test]
async fn text_that_is_rewritten_after_it_was_streamed_fails_only_the_streamed_call() {
    let agent = Scripted::start(Kind::A2a).await;
    let script = completing([replace("a", text("Draft")), replace("a", text("Final"))]);
    let (plain, _, streamed) = agent.call_both_ways(script).await;
    assert_eq!(plain, ok("Final"));
    assert_eq!(streamed["error"]["code"], "bad_reply");
}

#[tokio::test]
async fn streamed_text_may_move_from_an_artifact_to_the_final_message() {
    let agent = Scripted::start(Kind::A2a).await;
    let events = [
        append("a", text("42")),
        replace("a", json!([])),
        says("COMPLETED", text("42")),
    ];
    assert_eq!(agent.result(Script::of(events)).await, ok("42"));
}
