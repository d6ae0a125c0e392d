//! Tests of questions that have to be split over several calls.

use std::future::ready;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use tokio::sync::Barrier;

use super::*;
use crate::decision::{Choice, Fault, Relevance, Usage, Verdict};

fn names(count: usize) -> Vec<String> {
    (0..count).map(|n| n.to_string()).collect()
}

fn options(body: &Value) -> Vec<&str> {
    let criteria = body["questions"]["agent"]["criteria"].as_object().unwrap();
    criteria.keys().map(String::as_str).collect()
}

/// A model that picks the option which the request names, or else the last one.
async fn picking_model(max_options: usize) -> TestModel {
    let reply = |body: Value| {
        let options = options(&body);
        let wanted = options.iter().find(|&&id| body["state"]["request"] == id);
        let answers = json!({"agent": {"choice": wanted.or(options.last())}});
        ready(ok(
            &json!({"answers": answers, "usage": {"input_tokens": 1}}),
        ))
    };
    TestModel::new(
        Format::SystemOne,
        json!({"max_options": max_options}),
        reply,
    )
    .await
}

/// Replies that the agent named N is relevant with probability N/10.
fn reply_in_tenths(body: &Value) -> Response {
    let ids = body["questions"].as_object().unwrap().keys().rev();
    let answers = ids.map(|id| (id, json!({"noul": id.parse::<f64>().unwrap() / 10.0})));
    let usage = json!({"input_tokens": 10, "output_tokens": 1});
    ok(&json!({"answers": Value::from_iter(answers), "usage": usage}))
}

#[tokio::test]
async fn every_agent_can_win_and_every_call_has_two_to_max_options() {
    for (count, max, none) in [
        (2, 2, true),
        (7, 2, false),
        (7, 2, true),
        (3, 3, true),
        (10, 3, true),
    ] {
        let model = picking_model(max).await;
        let mut query = choice(&names(count), none);
        let mut calls = 0;
        for wanted in (0..count).map(Some).chain(none.then_some(None)) {
            query.input = wanted.map_or("nobody".into(), |n| n.to_string()).into();
            let answer = model.decide(&query).await.unwrap();
            assert_eq!(answer.verdict, Answer::chosen(wanted).verdict);
            calls += answer.usage.unwrap().input_tokens;
        }
        let bodies = model.bodies();
        assert_eq!(bodies.len() as u64, calls);
        assert!(bodies.iter().all(|b| (2..=max).contains(&options(b).len())));
    }
}

#[tokio::test]
async fn a_choice_with_one_option_is_never_sent() {
    let model = picking_model(26).await;
    let answer = model.decide(&choice(&["a"], false)).await.unwrap();
    assert_eq!(
        (answer.verdict, answer.calls, model.bodies()),
        (Answer::choice([1.0], None).verdict, 0, vec![])
    );
}

#[tokio::test]
async fn a_close_runner_up_joins_the_final_round_whose_probabilities_are_returned() {
    let reply = |body: Value| {
        let probabilities = match options(&body)[..] {
            ["0", "1", "2"] => json!({"0": 0.5, "1": 0.05, "2": 0.45}),
            ["3", "4", "5"] => json!({"3": 0.0, "4": 1.0, "5": 0.0}),
            _ => json!({"0": 0.4, "2": 0.5, "4": 0.1}),
        };
        let answer = json!({"probabilities": probabilities});
        ready(ok(&json!({"answers": {"agent": answer}})))
    };
    let model = TestModel::new(Format::SystemOne, json!({"max_options": 5}), reply).await;
    let answer = model.decide(&choice(&names(6), false)).await.unwrap();
    let expected = Choice {
        chosen: Some(2),
        probabilities: vec![Some(0.4), None, Some(0.5), None, Some(0.1), None],
        none: None,
    };
    assert_eq!(answer.verdict, Verdict::Choice(expected));
}

#[tokio::test]
async fn an_invalid_answer_for_one_group_fails_the_choice() {
    let reply = |body: Value| {
        let first = options(&body)[0];
        let p = if options(&body).contains(&"3") {
            -0.1
        } else {
            1.0
        };
        let answer = json!({"choice": first, "probabilities": {first: p}});
        ready(ok(&json!({"answers": {"agent": answer}})))
    };
    let model = TestModel::new(Format::SystemOne, json!({"max_options": 2}), reply).await;
    let error = model.decide(&choice(&names(4), false)).await.unwrap_err();
    assert_eq!(error.fault, Fault::BadAnswer);
}

#[tokio::test]
async fn batches_run_concurrently_and_their_answers_and_usage_are_merged() {
    let barrier = Arc::new(Barrier::new(3));
    let reply = move |body| {
        let barrier = Arc::clone(&barrier);
        async move {
            barrier.wait().await;
            reply_in_tenths(&body)
        }
    };
    let model = TestModel::new(Format::SystemOne, json!({"max_questions": 3}), reply).await;
    let answer = model.decide(&yes_no(&names(8))).await.unwrap();
    let expected = (0..8).map(|n| Relevance::Probability(f64::from(n) / 10.0));
    assert_eq!(answer.verdict, Answer::relevance(expected).verdict);
    assert_eq!(answer.usage, Some(Usage::new(30, 3)));
}

#[tokio::test]
async fn calls_of_all_requests_together_stay_within_max_concurrency() {
    let running = Arc::new(AtomicUsize::new(0));
    let reply = move |body| {
        let running = Arc::clone(&running);
        async move {
            let others = running.fetch_add(1, SeqCst);
            for _ in 0..200 {
                tokio::task::yield_now().await;
            }
            running.fetch_sub(1, SeqCst);
            match others {
                0 => reply_in_tenths(&body),
                _ => ok(&json!({"error": "overlap"})),
            }
        }
    };
    let config = json!({"max_questions": 1, "max_concurrency": 1});
    let model = TestModel::new(Format::SystemOne, config, reply).await;
    let query = yes_no(&names(3));
    let (first, second) = tokio::join!(model.decide(&query), model.decide(&query));
    assert_eq!(first.unwrap(), second.unwrap());
}
