//! Tests of how `probabilities = "auto"` finds a form, and when it gives one up.

use std::future::ready;

use axum::http::StatusCode;
use futures_util::future::join_all;

use super::*;
use crate::decision::Fault;

/// Chooses the first option, in whichever way the request asks for.
fn answer(body: &Value) -> Response {
    let top = json!([{"token": "A", "logprob": -0.1}, {"token": "B", "logprob": -2.4}]);
    let choice = match body.get("logprobs") {
        Some(_) => json!({"logprobs": {"content": [{"token": "A", "top_logprobs": top}]}}),
        None => json!({"message": {"content": r#"{"a": 0.9}"#}}),
    };
    ok(&json!({"choices": [choice]}))
}

fn error(status: u16, error: Value) -> Response {
    let status = StatusCode::from_u16(status).unwrap();
    (status, ok(&json!({"error": error}))).into_response()
}

fn is_odd(body: &Value) -> bool {
    body["messages"].to_string().contains("odd input")
}

async fn model(reply: fn(&Value) -> Response) -> TestModel {
    TestModel::new(Format::Chat, json!({"retries": 0}), move |body| {
        ready(reply(&body))
    })
    .await
}

/// Returns the outcome of one decision, and the bodies that it sent.
async fn decide(model: &TestModel, input: &str) -> (Result<Answer, ModelError>, Vec<Value>) {
    let mut query = choice(&["a", "b"], false);
    query.input = input.into();
    let earlier = model.bodies().len();
    (
        model.decide(&query).await,
        model.bodies().split_off(earlier),
    )
}

async fn assert_still_uses_logprobs(model: &TestModel) {
    let (outcome, bodies) = decide(model, "plain").await;
    outcome.unwrap();
    assert_eq!((bodies.len(), &bodies[0]["top_logprobs"]), (1, &json!(20)));
}

#[tokio::test]
async fn concurrent_first_requests_share_one_search() {
    let refusing = |body: &Value| match body.get("logprobs") {
        Some(_) => error(400, json!("Bad request")),
        None => answer(body),
    };
    let (alone, shared) = (model(refusing).await, model(refusing).await);
    let search = decide(&alone, "plain").await.1.len();
    let query = choice(&["a", "b"], false);
    let answers = join_all((0..20).map(|_| shared.decide(&query))).await;
    assert!(answers.iter().all(Result::is_ok));
    assert_eq!(shared.bodies().len(), search + 19);
}

#[tokio::test]
async fn an_outage_a_wrong_key_a_rate_limit_or_a_content_filter_is_no_verdict_on_the_form() {
    for (status, code) in [
        (401, json!("invalid_api_key")),
        (429, json!("rate_limit")),
        (500, json!("server_error")),
        (400, json!("content_filter")),
        (200, json!("content_filter")),
        (200, json!(429)),
        (200, json!("503")),
        (200, json!("rate_limit_exceeded")),
    ] {
        let reply = move |body: Value| {
            ready(match is_odd(&body) {
                true => error(status, json!({"message": "No", "code": code})),
                false => answer(&body),
            })
        };
        let model = TestModel::new(Format::Chat, json!({"retries": 0}), reply).await;
        let (outcome, bodies) = decide(&model, "odd input").await;
        assert_eq!((outcome.is_err(), bodies.len()), (true, 1), "{status}");
        assert_still_uses_logprobs(&model).await;
    }
}

#[tokio::test]
async fn an_error_that_echoes_the_request_is_not_read_as_a_content_filter() {
    let model = model(|body| match body.get("logprobs") {
        Some(_) => {
            let detail = json!({"detail": [{"msg": "logprobs is not permitted", "input": body}]});
            (StatusCode::UNPROCESSABLE_ENTITY, ok(&detail)).into_response()
        }
        None => answer(body),
    })
    .await;
    let input = "What is your content policy?";
    decide(&model, input).await.0.unwrap();
}

#[tokio::test]
async fn an_input_that_every_form_fails_on_downgrades_nobody() {
    let model = model(|body| match is_odd(body) {
        true => error(400, json!("The prompt has too many tokens")),
        false => answer(body),
    })
    .await;
    for _ in 0..2 {
        let error = decide(&model, "odd input").await.0.unwrap_err();
        assert_eq!(error.fault, Fault::Status(400));
        assert!(error.to_string().contains("max_request_bytes"), "{error}");
        assert_still_uses_logprobs(&model).await;
    }
}

/// Writes this token in place of a label for the odd input.
fn without_label(body: &Value, token: &str) -> Response {
    if !is_odd(body) || body.get("logprobs").is_none() {
        return answer(body);
    }
    let top = json!([{"token": token, "logprob": -0.01}]);
    let content = json!([{"token": token, "top_logprobs": top}]);
    ok(&json!({"choices": [{"logprobs": {"content": content}}]}))
}

#[tokio::test]
async fn an_input_that_gets_no_label_is_asked_with_stated_probabilities_and_downgrades_nobody() {
    let model = model(|body| without_label(body, "Sorry")).await;
    decide(&model, "odd input").await.0.unwrap();
    assert_still_uses_logprobs(&model).await;
    let (outcome, bodies) = decide(&model, "odd input").await;
    assert_eq!((outcome.is_ok(), bodies.len()), (true, 2));
    assert_still_uses_logprobs(&model).await;
}

#[tokio::test]
async fn a_model_that_always_thinks_or_never_writes_a_label_is_not_searched_for_ever() {
    let thinking = model(|body| without_label(body, "<think>")).await;
    let wordy = model(|body| without_label(body, "Well")).await;
    for (model, searches) in [(thinking, 1), (wordy, 2)] {
        for _ in 0..searches {
            decide(&model, "odd input").await.0.unwrap();
        }
        assert_eq!(decide(&model, "odd input").await.1.len(), 1);
    }
}

#[tokio::test]
async fn a_server_that_refuses_every_form_is_searched_in_full_only_once() {
    let model = model(|_| error(404, json!("No such model"))).await;
    decide(&model, "plain").await.0.unwrap_err();
    let (outcome, bodies) = decide(&model, "plain").await;
    assert!(outcome.unwrap_err().to_string().contains("check model"));
    assert_eq!(bodies.len(), 2);
}

#[tokio::test]
async fn a_form_that_stops_working_is_replaced_by_one_that_answers_the_same_request() {
    let model = model(|body| match body.get("logprobs") {
        Some(_) if is_odd(body) => ok(&json!({"choices": [{"message": {"content": "A"}}]})),
        _ => answer(body),
    })
    .await;
    assert_still_uses_logprobs(&model).await;
    decide(&model, "odd input").await.0.unwrap();
    let (_, bodies) = decide(&model, "plain").await;
    assert_eq!((bodies.len(), bodies[0].get("logprobs")), (1, None));
}

#[tokio::test]
async fn explicit_settings_hold_in_every_form() {
    let config = json!({
        "top_logprobs": 3, "omit": ["thinking"],
        "extra_body": {"reasoning_effort": "low", "max_tokens": 900, "temperature": 0.5},
    });
    let model = TestModel::new(Format::Chat, config, |_| ready(error(400, json!("No")))).await;
    let (_, bodies) = decide(&model, "plain").await;
    assert!(bodies.len() > 1);
    for body in bodies {
        let own = ["reasoning_effort", "max_tokens", "temperature"].map(|name| &body[name]);
        assert_eq!(json!(own), json!(["low", 900, 0.5]));
        assert_eq!(
            body.get("thinking").or(body.get("max_completion_tokens")),
            None
        );
        assert!(body.get("top_logprobs").is_none_or(|top| top == 3));
    }
}

#[tokio::test]
async fn logprobs_are_used_only_for_one_call_or_up_to_eight_questions() {
    let model = model(|body| match body["messages"].to_string() {
        text if text.contains("Yes or No") => {
            let top = json!([{"token": "No", "logprob": -0.1}]);
            let content = json!([{"token": "No", "top_logprobs": top}]);
            ok(&json!({"choices": [{"logprobs": {"content": content}}]}))
        }
        _ => answer(body),
    })
    .await;
    let names = |count| Vec::from_iter((0..count).map(|n| "a".repeat(n + 1)));
    for (query, calls, uses_logprobs) in [
        (choice(&names(26), false), 1, true),
        (choice(&names(26), true), 1, false),
        (yes_no(&names(8)), 8, true),
        (yes_no(&names(9)), 1, false),
    ] {
        assert_eq!(model.decide(&query).await.unwrap().calls, calls);
        let last = model.bodies().pop().unwrap();
        assert_eq!(last.get("logprobs").is_some(), uses_logprobs);
    }
}
