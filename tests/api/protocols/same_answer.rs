//! Property tests: whatever events an A2A or ADK agent sends, a plain and a streamed call give the
//! same result, and the deltas add up to its text.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use super::peers::Kind;
use super::scripted::*;

/// Runs the check on generated cases, all against one router.
fn check<S: Strategy>(kind: Kind, cases: S, check: impl AsyncFn(&Scripted, S::Value)) {
    let runtime = Runtime::new().unwrap();
    let _context = runtime.enter();
    // Failed calls must not open the breaker for the cases that follow.
    let config = "[breaker]\nfailures = 0\n";
    let agent = runtime.block_on(Scripted::with_config(kind, config));
    let mut runner = TestRunner::new(Config {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    });
    let outcome = runner.run(&cases, |case| {
        runtime.block_on(check(&agent, case));
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
}

/// An answer of several paragraphs, each of which is made of pieces.
fn paragraphs() -> impl Strategy<Value = Vec<Vec<String>>> {
    vec(vec("[ab é\n\"😀]{1,3}", 1..4), 1..4)
}

fn joined(paragraphs: &[Vec<String>]) -> String {
    Vec::from_iter(paragraphs.iter().map(|pieces| pieces.concat())).join("\n\n")
}

/// Merges the sequences, keeping the order within each and the order in which they start.
fn interleave(mut sequences: Vec<Vec<Value>>, choices: &[Index]) -> Vec<Value> {
    let mut merged = Vec::new();
    let mut started = 0;
    for choice in choices {
        let chosen = choice.index(sequences.len().min(started + 1));
        started = started.max(chosen + 1);
        if !sequences[chosen].is_empty() {
            merged.push(sequences[chosen].remove(0));
        }
    }
    merged.extend(sequences.concat());
    merged
}

/// How an A2A agent sends one artifact.
#[derive(Clone, Copy, Debug)]
enum Style {
    Appended,
    Resent,
    Whole,
    AdkForGo,
    AdkForJava,
    AdkForJavaPerEvent,
}

fn artifact_events(style: Style, id: &str, pieces: &[String]) -> Vec<Value> {
    let whole = text(&pieces.concat());
    let each = |event: &dyn Fn(&str) -> Value| Vec::from_iter(pieces.iter().map(|it| event(it)));
    let (start, end) = match style {
        Style::Appended => (
            each(&|piece| append(id, text(piece))),
            append(id, json!([])),
        ),
        Style::Resent => {
            let so_far = (1..pieces.len()).map(|end| replace(id, text(&pieces[..end].concat())));
            (so_far.collect(), replace(id, whole))
        }
        Style::Whole => (Vec::new(), replace(id, whole)),
        Style::AdkForGo => (
            each(&|piece| go_piece(json!({"text": piece}))),
            replace(id, whole),
        ),
        Style::AdkForJava => (each(&|piece| java_piece(id, piece)), append(id, whole)),
        Style::AdkForJavaPerEvent => (each(&|piece| java_piece(id, piece)), replace(id, whole)),
    };
    [start, vec![last_chunk(end)]].concat()
}

/// Events that add nothing to an answer in artifacts.
fn a2a_noise() -> impl Strategy<Value = Value> {
    select(vec![
        state("WORKING"),
        says("WORKING", text("Working...")),
        says(
            "WORKING",
            json!([{"text": "hmm", "metadata": {"adk_thought": true}}]),
        ),
        append(
            "thoughts",
            json!([{"text": "hmm", "metadata": {"thought": true}}]),
        ),
        append(
            "tools",
            json!([{"data": {"name": "f"}, "metadata": {"adk_type": "function_call"}}]),
        ),
    ])
}

#[test]
fn an_a2a_answer_arrives_whole_however_it_is_sent_and_wherever_its_stream_ends() {
    use Style::*;
    let style = select(vec![
        Appended,
        Resent,
        Whole,
        AdkForGo,
        AdkForJava,
        AdkForJavaPerEvent,
    ]);
    let noise = vec((any::<Index>(), a2a_noise()), 0..3);
    let cut = proptest::option::weighted(0.3, any::<Index>());
    let cases = (paragraphs(), style, vec(any::<Index>(), 0..8), noise, cut);
    check(
        Kind::A2a,
        cases,
        async |agent, (paragraphs, style, order, noise, cut)| {
            let numbered = || {
                paragraphs
                    .iter()
                    .enumerate()
                    .map(|(id, pieces)| (format!("a{id}"), pieces))
            };
            let sequences = numbered().map(|(id, pieces)| artifact_events(style, &id, pieces));
            // ADK for Go has one artifact for all its pieces, so they cannot be told apart.
            let order = if matches!(style, AdkForGo) {
                &[]
            } else {
                &order[..]
            };
            let mut events = interleave(sequences.collect(), order);
            for (position, event) in noise {
                events.insert(position.index(events.len() + 1), event);
            }
            events.insert(0, submitted());
            if matches!(style, AdkForGo) {
                events.push(last_chunk(go_piece(json!({"data": {}}))));
            }
            match cut {
                Some(cut) => events.truncate(1 + cut.index(events.len())),
                None => events.push(state("COMPLETED")),
            }
            let artifacts = numbered().map(|(id, pieces)| artifact(&id, text(&pieces.concat())));
            let stored = task("COMPLETED", json!({"artifacts": Vec::from_iter(artifacts)}));
            let result = agent.result(Script::of(events).storing(stored)).await;
            assert_eq!(result["output"], joined(&paragraphs), "{result}");
        },
    );
}

#[test]
fn any_chunking_of_a_text_joins_to_that_text_wherever_an_a2a_agent_puts_the_chunks() {
    let chunks = vec("(It is|Done\\.|Yes|[10]|é|😀|[ .\n]){1,3}", 1..6);
    check(Kind::A2a, chunks, async |agent, chunks| {
        let each = |build: &dyn Fn(&str, Value) -> Value| {
            let numbered = chunks.iter().enumerate();
            Vec::from_iter(numbered.map(|(id, chunk)| build(&id.to_string(), text(chunk))))
        };
        let stored = |fields| completing([]).storing(task("COMPLETED", fields));
        for script in [
            completing(each(&|_, parts| append("a", parts))),
            completing([replace("a", each(&|_, parts| parts[0].clone()).into())]),
            completing(each(&|_, parts| says("WORKING", parts))),
            Script::of(each(
                &|id, parts| json!({"message": agent_message(id, parts)}),
            )),
            stored(json!({"artifacts": each(&|_, parts| artifact("a", parts))})),
            stored(json!({"history": each(&agent_message)})),
        ] {
            agent.set(script.clone());
            let reply = agent.app.route(json!({"input": "hi"})).await;
            assert_eq!(answer_of(&reply), ok(chunks.concat()), "{script:?}");
        }
    });
}

#[test]
fn an_adk_answer_arrives_whole_however_it_is_sent() {
    let noise = select(vec![
        json!({"author": "a0", "actions": {"stateDelta": {"n": 1}}}),
        adk_event("a0", json!([{"text": "hmm", "thought": true}])),
        adk_event("a1", json!([{"functionCall": {"name": "f"}}])),
        adk_event("user", text("hi")),
    ]);
    let order = proptest::option::of(vec(any::<Index>(), 0..8));
    let cases = (paragraphs(), order, vec((any::<Index>(), noise), 0..3));
    check(
        Kind::Adk,
        cases,
        async |agent, (paragraphs, order, noise)| {
            let sequences = paragraphs.iter().enumerate().map(|(number, pieces)| {
                let author = format!("a{number}");
                let whole = adk_event(&author, text(&pieces.concat()));
                pieces
                    .iter()
                    .map(|piece| adk_piece(&author, piece))
                    .chain([whole])
                    .collect()
            });
            let mut events = interleave(sequences.collect(), order.as_deref().unwrap_or_default());
            for (position, event) in noise {
                events.insert(position.index(events.len() + 1), event);
            }
            let script = Script {
                // Without their pieces, parallel authors would be ordered by when they finish.
                obeys_streaming: order.is_none(),
                ..Script::of(events)
            };
            assert_eq!(agent.result(script).await, ok(joined(&paragraphs)));
        },
    );
}

/// Deltas cannot be taken back, so an agent that rewrites them fails the streamed call.
async fn is_the_same_unless_rewritten(agent: &Scripted, script: Script) {
    let (plain, deltas, streamed) = agent.call_both_ways(script).await;
    let deltas = deltas.concat();
    assert!(!format!("{plain}{deltas}").contains("hmm"), "{plain}");
    if plain["status"] == "error" {
        assert_eq!(streamed["status"], "error");
    } else if streamed["status"] == "error" {
        let message = streamed["error"]["message"].as_str().unwrap();
        assert!(
            message.contains("changed text that had been streamed"),
            "{message}"
        );
        assert_ne!(deltas, text_of(&plain));
    } else {
        assert_eq!(plain, streamed);
        assert_eq!(deltas, text_of(&plain));
    }
}

fn parts(others: Vec<Value>) -> impl Strategy<Value = Value> {
    let words = "[xé ]{0,2}".prop_map(|words| json!({"text": words}));
    vec(prop_oneof![3 => words, 1 => select(others)], 0..3).prop_map(Value::from)
}

#[test]
fn any_a2a_events_give_the_same_result_plain_and_streamed() {
    let parts = || {
        parts(vec![
            json!({"text": "x", "metadata": {"adk_partial": true}}),
            json!({"text": "hmm", "metadata": {"adk_thought": true}}),
            json!({"data": {"n": 1}}),
            json!({"raw": "AA=="}),
            json!({"url": "http://files.invalid/1"}),
            json!({"kind": "video"}),
        ])
    };
    let event = prop_oneof![
        3 => ("[ab]", parts()).prop_map(|(id, parts)| append(&id, parts)),
        1 => ("[ab]", parts()).prop_map(|(id, parts)| last_chunk(append(&id, parts))),
        1 => ("[abc]", parts()).prop_map(|(id, parts)| replace(&id, parts)),
        2 => parts().prop_map(|parts| says("WORKING", parts)),
    ];
    let end = (
        select(vec!["COMPLETED", "COMPLETED", "INPUT_REQUIRED", "FAILED"]),
        parts(),
    );
    let cases = (vec(event, 0..6), end, parts());
    check(
        Kind::A2a,
        cases,
        async |agent, (mut events, (end, closing), history)| {
            events.push(says(end, closing));
            let stored = task(end, json!({"history": [agent_message("m", history)]}));
            is_the_same_unless_rewritten(agent, Script::of(events).storing(stored)).await;
        },
    );
}

#[test]
fn any_adk_events_give_the_same_result_plain_and_streamed() {
    let parts = parts(vec![
        json!({"text": "hmm", "thought": true}),
        json!({"functionResponse": {"response": {"n": 1}}}),
        json!({"inlineData": {"data": "AA=="}}),
    ]);
    let field = select(vec![
        ("id", json!("1")),
        ("partial", json!(false)),
        ("partial", json!(true)),
        ("turnComplete", json!(true)),
        ("finishReason", json!("MAX_TOKENS")),
        ("errorCode", json!("SAFETY")),
        ("output", json!({"n": 2})),
        ("output", json!("x")),
    ]);
    let event = ("[ab]", parts, field)
        .prop_map(|(author, parts, (field, value))| with(adk_event(&author, parts), field, value));
    check(Kind::Adk, vec(event, 1..6), async |agent, events| {
        is_the_same_unless_rewritten(agent, Script::of(events)).await;
    });
}
