//! Tests of replies that are server-sent events or NDJSON.

use axum::body::Body;
use futures_util::{StreamExt, stream};
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use serde_json::json;

use super::{JSON, NDJSON, SSE, Setup, assert_fails, assert_warns, chunked, framed, ok};
use crate::support::{Mock, Seen};

async fn with_pointer(pointer: &str) -> Setup {
    Setup::scripted("", json!({"output_pointer": pointer})).await
}

#[tokio::test]
async fn the_text_of_any_sequence_of_records_is_joined_whether_streamed_or_not() {
    let setup = with_pointer("/t").await;
    let piece = prop::option::of("[a é😀\"\n]{0,3}");
    let replies = (
        prop::sample::select(vec![SSE, NDJSON, JSON, "text/plain"]),
        prop::collection::vec(piece, 1..6),
        prop::sample::select(vec!["\n", "\r\n"]),
        any::<bool>(),
        1..40,
    );
    let mut runner = TestRunner::deterministic();
    for _ in 0..100 {
        let (media_type, mut pieces, line_end, is_trimmed, chunk) =
            replies.new_tree(&mut runner).unwrap().current();
        pieces.push(Some(".".into()));
        let records = Vec::from_iter(pieces.iter().map(|piece| json!({"t": piece})));
        let body = framed(media_type, &records).replace('\n', line_end);
        let body = if is_trimmed { body.trim_end() } else { &body };
        let input = json!({"type": media_type, "body": body, "chunk": chunk});
        let text: String = pieces.into_iter().flatten().collect();
        assert_eq!(setup.result(input.clone()).await, ok(text), "{input}");
    }
}

#[tokio::test]
async fn each_piece_is_sent_on_before_the_stream_ends() {
    let agent = Mock::start(async |seen: Seen| {
        let media_type = seen.json["input"].as_str().unwrap().to_owned();
        let start = framed(
            &media_type,
            &[json!({"type": "begin"}), json!({"t": "Hel"})],
        );
        let body = stream::iter([Ok::<_, std::io::Error>(start)]).chain(stream::pending());
        ([("content-type", media_type)], Body::from_stream(body))
    });
    let setup = Setup::new("", agent.await, json!({"output_pointer": "/t"})).await;
    for media_type in [SSE, NDJSON, JSON] {
        let mut events = setup
            .app
            .stream("/route", json!({"input": media_type}))
            .await;
        assert_eq!(events.next().await.unwrap().0, "decision");
        assert_eq!(events.next().await.unwrap().1["text"], "Hel");
    }
}

#[tokio::test]
async fn comments_blank_lines_and_the_end_marker_are_skipped() {
    let setup = with_pointer("/t").await;
    for (media_type, body) in [
        (
            SSE,
            ": hi\n\nevent: ping\n\ndata:\n\ndata: {\"t\":\ndata: \"ab\"}\n\ndata: [DONE]",
        ),
        (
            NDJSON,
            "\u{feff}{\"t\":\"a\"}\n\n \n{\"t\":\"b\"}\n[DONE]\n\n",
        ),
        (JSON, "\n{\"t\":\"a\"}\n\n{\"t\":\"b\"}\n\n"),
    ] {
        assert_eq!(setup.reply(media_type, body).await, ok("ab"), "{body}");
    }
}

#[tokio::test]
async fn a_document_on_several_lines_is_not_mistaken_for_records() {
    let setup = with_pointer("/0/t").await;
    for media_type in [JSON, NDJSON] {
        let result = setup
            .reply(media_type, "[\n{\"t\": \"a\"}\n,\n{\"t\": \"b\"}\n]\n")
            .await;
        assert_eq!(result, ok("a"));
    }
}

#[tokio::test]
async fn an_empty_pointer_takes_each_record_whole() {
    let setup = with_pointer("").await;
    let tokens = [
        "It", " is", " ", "42", " true", "[1]", "{}", "null", r#""\n""#, "[DONE]",
    ];
    let body: String = tokens.map(|token| format!("data: {token}\n\n")).concat();
    assert_eq!(
        setup.reply(SSE, &body).await,
        ok("It is 42 true[1]{}null\n")
    );
    let objects = [json!({"a": 1}), json!({"a": 2})];
    assert_eq!(
        setup.reply(NDJSON, &framed(NDJSON, &objects)).await,
        ok(objects.to_vec())
    );
    assert_eq!(
        setup.reply("text/plain", "42\n\nis it\n").await,
        ok("42\n\nis it\n")
    );
}

#[tokio::test]
async fn values_that_are_not_text_become_the_output_with_the_text_beside_them() {
    let setup = with_pointer("/t").await;
    let body = framed(SSE, &[json!({"t": "Found"}), json!({"t": {"id": 7}})]);
    assert_eq!(
        setup.reply(SSE, &body).await,
        json!({"status": "ok", "output": {"id": 7}, "text": "Found"})
    );
}

#[tokio::test]
async fn a_stream_in_which_nothing_matches_is_an_error() {
    let setup = with_pointer("/t").await;
    for media_type in [SSE, NDJSON, JSON] {
        for records in [&[json!({"text": "a"}), json!({"t": null})][..], &[]] {
            let result = setup.reply(media_type, &framed(media_type, records)).await;
            assert_fails(&result, "bad_reply", "output_pointer");
        }
        let empty = framed(media_type, &[json!({"t": ""}), json!({})]);
        assert_eq!(setup.reply(media_type, &empty).await, ok(""));
    }
}

#[tokio::test]
async fn an_error_in_a_record_fails_the_call_even_after_some_text() {
    let setup = with_pointer("/t").await;
    for media_type in [SSE, NDJSON, JSON] {
        for error in [
            json!({"error": "no quota"}),
            json!({"error": {"message": "no quota"}, "t": "x"}),
            json!({"type": "error", "content": "no quota"}),
            json!({"event": "error", "message": "no quota"}),
        ] {
            let body = framed(media_type, &[json!({"t": "a", "error": null}), error]);
            let result = setup.reply(media_type, &body).await;
            assert_fails(&result, "agent_error", "reported an error: no quota");
        }
    }
    let named = "data: {\"t\": \"a\"}\n\nevent: error\ndata: no quota\n\n";
    assert_fails(&setup.reply(SSE, named).await, "agent_error", "no quota");
}

#[tokio::test]
async fn an_error_field_in_a_document_counts_only_if_there_is_no_answer() {
    let setup = with_pointer("/t").await;
    let result = setup
        .reply(JSON, r#"{"t": null, "error": "no quota"}"#)
        .await;
    assert_fails(&result, "agent_error", "no quota");
    let result = setup
        .reply(JSON, r#"{"t": "disk full", "type": "error"}"#)
        .await;
    assert_eq!(result, ok("disk full"));
}

#[tokio::test]
async fn a_record_that_is_cut_short_or_garbled_is_never_dropped_silently() {
    let setup = with_pointer("/t").await;
    for media_type in [SSE, NDJSON, JSON] {
        let whole = framed(media_type, &[json!({"t": "a"}), json!({"t": "bcd"})]);
        let cut = &whole[..whole.find("cd").unwrap()];
        assert_fails(
            &setup.reply(media_type, cut).await,
            "bad_reply",
            "ended before",
        );
        let garbled = setup.reply(media_type, &format!("{cut}\n\n")).await;
        assert_warns(&garbled, "a", "left out a record that is not JSON");
    }
}

#[tokio::test]
async fn without_a_pointer_a_stream_stays_raw_with_a_warning_that_names_the_field() {
    let setup = Setup::scripted("", json!({})).await;
    for media_type in [SSE, NDJSON, JSON] {
        let body = framed(media_type, &[json!({"t": "a"}), json!({"t": "b"})]);
        assert_warns(
            &setup.reply(media_type, &body).await,
            body,
            "set output_pointer",
        );
    }
    assert_eq!(setup.reply("text/plain", "a\nb\n").await, ok("a\nb\n"));
    assert_eq!(setup.reply("text/plain", "").await, ok(""));
}

#[tokio::test]
async fn records_are_decoded_by_the_declared_charset() {
    let agent = Mock::start(async |seen: Seen| {
        let media_type = seen.json["input"].as_str().unwrap();
        let body: &[u8] = if media_type.starts_with(SSE) {
            b"data: {\"t\":\"\x805\"}\n\n"
        } else {
            b"{\"t\":\"\x80\"}\n{\"t\":\"5\"}\n"
        };
        chunked(media_type, body, 1)
    });
    let setup = Setup::new("", agent.await, json!({"output_pointer": "/t"})).await;
    for media_type in [SSE, NDJSON, JSON] {
        let declared = format!("{media_type}; charset=windows-1252");
        assert_eq!(setup.result(declared.into()).await, ok("€5"));
        assert_fails(
            &setup.result(media_type.into()).await,
            "bad_reply",
            "not valid UTF-8",
        );
    }
}

#[tokio::test]
async fn the_limits_apply_to_the_answer_and_to_each_record_but_not_to_their_sum() {
    for (limit, code) in [
        ("max_reply_bytes", "reply_too_large"),
        ("max_buffered_bytes", "overloaded"),
    ] {
        let config = format!("[limits]\n{limit} = 1000000\n");
        let setup = Setup::scripted(&config, json!({"output_pointer": "/t"})).await;
        let repeated = |media_type, body: String| json!({"type": media_type, "body": body, "times": 400, "chunk": 8192});
        for media_type in [SSE, NDJSON, JSON] {
            let padded = framed(
                media_type,
                &[json!({"t": "a", "padding": "p".repeat(5000)})],
            );
            let result = setup.result(repeated(media_type, padded)).await;
            assert_eq!(result, ok("a".repeat(400)));
            let long = framed(media_type, &[json!({"t": "a".repeat(5000)})]);
            let unbroken = "a".repeat(5000);
            for input in [long, unbroken].map(|body| repeated(media_type, body)) {
                assert_fails(
                    &setup.streamed(json!({"input": input})).await.1,
                    code,
                    limit,
                );
                assert_fails(&setup.say("c", input).await, code, limit);
            }
        }
    }
}
