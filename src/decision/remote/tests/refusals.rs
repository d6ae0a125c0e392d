//! Tests of a model that refuses a request for what is in its history.

use std::future::ready;

use axum::http::StatusCode;

use super::*;
use crate::agent::{Role, Turn};
use crate::decision::{Fault, Relevance, Verdict};

/// A chat model that gives this reply to any request with the word "banned".
async fn filtering(config: Value, status: u16, refusal: Value) -> TestModel {
    TestModel::new(Format::Chat, config, move |body| {
        let status = StatusCode::from_u16(status).unwrap();
        let text = body["messages"].to_string();
        let (first, second) = if text.contains("Who?") {
            ("A", "B")
        } else {
            ("Yes", "No")
        };
        let top = json!([{"token": first, "logprob": -0.1}, {"token": second, "logprob": -2.4}]);
        let choice = json!({"logprobs": {"content": [{"token": first, "top_logprobs": top}]}});
        ready(if text.contains("banned") {
            (status, ok(&refusal)).into_response()
        } else {
            ok(&json!({"choices": [choice]}))
        })
    })
    .await
}

fn after(request: &str, answer: &str, mut query: Query) -> Query {
    query.history = vec![Turn::new(Role::User, request), Turn::answer("b", answer)];
    query.last_agent = Some("b".into());
    query
}

#[tokio::test]
async fn a_refused_answer_is_left_out_however_the_provider_words_it_and_the_form_stays() {
    for (status, refusal) in [
        (400, json!({"error": {"code": "content_filter"}})),
        (400, json!({"error": {"message": "Content Exists Risk"}})),
        (403, json!({"error": {"message": "Your input was flagged"}})),
        (451, json!({})),
        (200, json!({"error": {"message": "Blocked"}})),
        (200, json!({"choices": [{"message": {"refusal": "No."}}]})),
        (200, json!({"choices": []})),
    ] {
        let model = filtering(json!({}), status, refusal.clone()).await;
        let query = after("my order", "banned", choice(&["a", "b"], false));
        // The first request searches for a form, and the second uses the one that was found.
        for requests in 1..=2 {
            let answer = model.decide(&query).await.unwrap();
            assert!(answer.warnings[0].contains("without the previous answer"));
            let bodies = model.bodies();
            assert_eq!(bodies.len(), 2 * requests, "{refusal}");
            let last = bodies.last().unwrap();
            assert!(last["messages"].to_string().contains("my order"));
            assert_eq!(last["top_logprobs"], 20);
        }
    }
}

#[tokio::test]
async fn a_refused_earlier_request_is_left_out_too_and_the_model_still_learns_who_answered() {
    let model = filtering(json!({}), 400, json!({})).await;
    let query = after("banned", "I cannot", choice(&["a", "b"], false));
    let answer = model.decide(&query).await.unwrap();
    assert!(answer.warnings[0].contains("without the previous turn"));
    let bodies = model.bodies();
    assert_eq!(bodies.len(), 3);
    assert!(bodies[2]["messages"].to_string().contains("answered_by"));
}

#[tokio::test]
async fn a_model_that_refuses_every_yes_no_question_is_asked_again() {
    let refusal = json!({"choices": [{"message": {"refusal": "No."}}]});
    let model = filtering(json!({}), 200, refusal).await;
    let query = after("my order", "banned", yes_no(&["a", "b"]));
    let verdict = model.decide(&query).await.unwrap().verdict;
    assert!(matches!(verdict, Verdict::Relevance(all) if !all.contains(&Relevance::Refused)));
}

#[tokio::test]
async fn a_refused_input_still_fails_and_an_outage_or_a_wrong_key_is_not_asked_again() {
    for (status, code, fault, calls) in [
        (400, "content_filter", Fault::Refused, 3),
        (401, "", Fault::Status(401), 1),
        (429, "", Fault::Status(429), 1),
        (500, "", Fault::Status(500), 1),
    ] {
        let refusal = json!({"error": {"code": code}});
        let model = filtering(json!({"retries": 0}), status, refusal).await;
        let mut query = after("my order", "Sent.", choice(&["a", "b"], false));
        query.input = "banned".into();
        assert_eq!(model.decide(&query).await.unwrap_err().fault, fault);
        assert_eq!(model.bodies().len(), calls);
        query.history.clear();
        model.decide(&query).await.unwrap_err();
        assert_eq!(model.bodies().len(), calls + 1);
    }
}
