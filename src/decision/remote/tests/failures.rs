//! Tests of server failures and invalid answers.

use std::future::{pending, ready};

use axum::http::StatusCode;

use super::*;
use crate::budget::Budget;
use crate::decision::Fault;

/// Returns the error for a reply with this status and body, and the number of calls made.
async fn rejected(status: u16, body: Value) -> (ModelError, usize) {
    let status = StatusCode::from_u16(status).unwrap();
    let headers = [("retry-after-ms", "1"), ("x-request-id", "r1")];
    let reply = move |_| ready((status, headers, body.to_string()).into_response());
    let config = json!({"api_key": "sk-0123456789abcdef"});
    let model = TestModel::new(Format::SystemOne, config, reply).await;
    let error = model.decide(&choice(&["a", "b"], false)).await.unwrap_err();
    (error, model.bodies().len())
}

#[tokio::test]
async fn a_rejection_is_explained_without_the_key() {
    let body = json!({"error": {"message": "Wrong key sk-0123456789abcdef"}});
    let (error, calls) = rejected(401, body).await;
    let expected = "it answered 401: Wrong key <redacted> (request id r1); check api_key";
    assert_eq!(error.to_string(), expected);
    assert_eq!((error.fault, calls), (Fault::Status(401), 1));
}

#[tokio::test]
async fn only_transient_failures_are_retried() {
    assert_eq!(rejected(529, json!({})).await.1, 3);
    let quota = json!({"error": {"message": "Pay", "code": "insufficient_quota"}});
    assert_eq!(rejected(429, quota).await.1, 1);
    let refusal = json!({"error": {"message": "The model refused to answer question 1"}});
    let (error, calls) = rejected(502, refusal).await;
    assert_eq!((error.fault, calls), (Fault::Refused, 1));
}

#[tokio::test]
async fn an_error_under_status_200_is_passed_on() {
    let body = json!({"result": null, "success": false, "errors": [{"message": "No credit"}]});
    let (error, _) = rejected(200, body).await;
    assert_eq!(error.to_string(), "it reported: No credit");
}

#[tokio::test]
async fn an_invalid_choice_is_a_failure() {
    for answer in [
        json!({"choice": "a", "probabilities": {"a": 1.0, "b": -0.1}}),
        json!({"choice": "a", "probabilities": {"a": 0, "b": 0}}),
        json!({"choice": "a", "probabilities": {"a": 0.5, "c": 0.5}}),
        json!({"choice": "a", "probabilities": {"a": "sk-0123456789abcdef"}}),
        json!({"choice": "sk-0123456789abcdef"}),
        json!({"choice": "none_of_these"}),
        json!({"type": "noul", "noul": 0.9}),
        json!({}),
        json!(null),
    ] {
        let (error, calls) = rejected(200, json!({"answers": {"agent": answer}})).await;
        assert_eq!((error.fault, calls), (Fault::BadAnswer, 1), "{answer}");
        assert!(!error.to_string().contains("sk-"), "{error}");
    }
}

#[tokio::test]
async fn a_yes_no_answer_that_is_missing_or_out_of_range_is_a_failure() {
    for b in [
        json!({"noul": 1.1}),
        json!({"type": "score", "noul": 1}),
        json!({}),
    ] {
        let reply = json!({"answers": {"a": {"noul": 0.5}, "b": b}});
        let model = TestModel::replying(Format::SystemOne, json!({}), reply).await;
        let error = model.decide(&yes_no(&["a", "b"])).await.unwrap_err();
        assert_eq!(error.fault, Fault::BadAnswer, "{b}");
    }
}

#[tokio::test]
async fn an_unresponsive_server_times_out() {
    let config = json!({"timeout_ms": 5, "retries": 0});
    let model = TestModel::new(Format::SystemOne, config, |_| pending()).await;
    let error = model.decide(&yes_no(&["a"])).await.unwrap_err();
    assert_eq!(error.fault, Fault::Timeout);
}

#[tokio::test]
async fn a_large_reply_needs_room_in_the_budget_only_while_it_is_read() {
    let reply = json!({"answers": {"a": {"noul": 0.5}}, "padding": "p".repeat(100_000)});
    let budget = Budget::new(reply.to_string().len());
    let model = TestModel::replying(Format::SystemOne, json!({}), reply).await;
    let mut query = yes_no(&["a"]);
    query.lease = budget.lease();
    model.decide(&query).await.unwrap();
    query.lease.add(50_000).unwrap();
    let error = model.decide(&query).await.unwrap_err();
    assert_eq!(error.fault, Fault::Overloaded);
}

#[tokio::test]
async fn a_huge_reply_is_not_read() {
    let reply = |_| ready(" ".repeat(5 << 20).into_response());
    let model = TestModel::new(Format::SystemOne, json!({}), reply).await;
    let error = model.decide(&yes_no(&["a"])).await.unwrap_err();
    assert!(error.to_string().contains("larger than"), "{error}");
}
