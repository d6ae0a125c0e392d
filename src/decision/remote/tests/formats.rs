//! Tests of what each format sends and how it reads a reply.

use super::*;
use crate::agent::{Role, Turn};
use crate::decision::remote::batch::QuestionBatch;
use crate::decision::remote::form::Form;
use crate::decision::remote::template::BodyTemplate;
use crate::decision::{Fault, Relevance, Usage, Verdict};

const AGENTS: [&str; 2] = ["post", "pay"];

fn choice_reply(answer: &Value) -> Value {
    json!({"answers": {"agent": answer}})
}

#[tokio::test]
async fn a_system_one_choice_is_just_model_state_and_question() {
    let reply = json!({
        "model": "m-1", "usage": {"input_tokens": 7},
        "answers": {"agent": {"type": "choice", "choice": "pay", "probabilities": {"pay": 0.5, "post": 0.5}}},
    });
    let model = TestModel::replying(Format::SystemOne, json!({"api_key": "key\n"}), reply).await;
    let answer = model.decide(&choice(&AGENTS, false)).await.unwrap();
    let sent = json!({"model": "m", "state": {"request": "a \"parcel\""}, "questions": {"agent": {
        "type": "choice", "instructions": "Who?", "criteria": {"post": "About post", "pay": "About pay"},
    }}});
    assert_eq!(model.bodies()[0].to_string(), sent.to_string());
    assert_eq!(
        model.calls.lock().unwrap()[0].0["authorization"],
        "Bearer key"
    );
    assert!(matches!(&answer.verdict, Verdict::Choice(c) if c.chosen == Some(1)));
    assert_eq!(answer.model.as_deref(), Some("m-1"));
    assert_eq!(answer.usage, Some(Usage::new(7, 0)));
}

#[tokio::test]
async fn cloudflares_wrapper_and_an_answer_without_probabilities_are_read() {
    let inner = choice_reply(&json!({"type": "choice", "choice": "pay", "probabilities": {}}));
    let reply = json!({"result": inner, "success": true, "errors": []});
    let model = TestModel::replying(Format::SystemOne, json!({}), reply).await;
    let answer = model.decide(&choice(&AGENTS, false)).await.unwrap();
    assert_eq!(answer, Answer::chosen(Some(1)));
}

#[tokio::test]
async fn none_of_these_never_takes_an_agents_name_and_an_alias_keeps_its_meaning() {
    let reply = choice_reply(&json!({"choice": "none_of_these_2"}));
    let model = TestModel::replying(Format::SystemOne, json!({}), reply).await;
    let query = choice(&["none_of_these", "請求"], true);
    assert_eq!(model.decide(&query).await.unwrap(), Answer::chosen(None));
    let criteria = &model.bodies()[0]["questions"]["agent"]["criteria"];
    assert_eq!(criteria["none_of_these"], "About none_of_these");
    assert_eq!(criteria["agent"], "請求: About 請求");
}

#[tokio::test]
async fn the_state_is_an_object_itself_or_holds_it_beside_the_previous_turn() {
    let reply = choice_reply(&json!({"choice": "pay"}));
    let model = TestModel::replying(Format::SystemOne, json!({}), reply).await;
    let mut query = choice(&AGENTS, false);
    query.input = json!({"city": "Tokyo"}).into();
    model.decide(&query).await.unwrap();
    query.history = vec![
        Turn::new(Role::User, "older"),
        Turn::answer("pay", "older"),
        Turn::new(Role::User, "Time in Lisbon?"),
        Turn::answer("clock", "Noon"),
        Turn::new(Role::System, "hidden"),
    ];
    model.decide(&query).await.unwrap();
    assert_eq!(model.bodies()[0]["state"], json!({"city": "Tokyo"}));
    let previous = json!({"request": "Time in Lisbon?", "answered_by": "clock", "answer": "Noon"});
    let state = json!({"request": {"city": "Tokyo"}, "previous_turn": previous});
    assert_eq!(model.bodies()[1]["state"], state);
}

#[tokio::test]
async fn openai_predicates_are_matched_by_name_or_index_and_may_be_refused() {
    let reply = json!({"answers": [
        {"type": "predicate", "name": null, "probability": 0.9},
        {"type": "refusal", "name": "pay"},
    ]});
    let model = TestModel::replying(Format::OpenaiDecisions, json!({}), reply).await;
    let expected = Answer::relevance([Relevance::Probability(0.9), Relevance::Refused]);
    assert_eq!(model.decide(&yes_no(&AGENTS)).await.unwrap(), expected);
    let sent = json!({"model": "m", "input": r#"{"request":"a \"parcel\""}"#, "questions": [
        {"type": "predicate", "name": "post", "instructions": "post?"},
        {"type": "predicate", "name": "pay", "instructions": "pay?"},
    ]});
    assert_eq!(model.bodies(), [sent]);
}

#[tokio::test]
async fn a_refused_choice_is_a_failure_of_its_own_kind() {
    let reply = json!({"answers": [{"type": "refusal", "name": "agent"}]});
    let model = TestModel::replying(Format::OpenaiDecisions, json!({}), reply).await;
    let error = model.decide(&choice(&AGENTS, false)).await.unwrap_err();
    assert_eq!(error.fault, Fault::Refused);
    let reply = json!({"choices": [{"message": {"content": null, "refusal": "No."}}]});
    let model = TestModel::replying(Format::Chat, json!({}), reply).await;
    let answer = model.decide(&yes_no(&["pay"])).await.unwrap();
    assert_eq!(answer, Answer::relevance([Relevance::Refused]));
}

#[test]
fn each_format_has_its_vendors_url_by_default() {
    for (format, host) in [
        (Format::SystemOne, "api.typesafe.ai"),
        (Format::GeminiDecisions, "generativelanguage.googleapis.com"),
        (Format::OpenaiDecisions, "api.openai.com"),
        (Format::Chat, "api.openai.com"),
    ] {
        let settings = settings(format, &json!({"model": "m"})).unwrap();
        assert_eq!(settings.url.host_str(), Some(host));
    }
}

#[test]
fn options_of_a_chat_request_can_be_replaced_and_omitted() {
    let options = |config: Value| {
        let forms = Form::all(&settings(Format::Chat, &config).unwrap());
        let batch = QuestionBatch::new(&choice(&AGENTS, false).questions, &[0, 1], false, 0);
        let body = BodyTemplate::new(&forms[0], &batch).render("null");
        body.rsplit_once("],").unwrap().1.to_owned()
    };
    assert_eq!(
        options(json!({"model": "m", "probabilities": "logprobs"})),
        r#""logprobs":true,"top_logprobs":20,"temperature":0,"max_completion_tokens":4}"#
    );
    let config = json!({
        "model": "m", "url": "http://localhost/", "omit": ["temperature"], "probabilities": "logprobs",
        "extra_body": {"max_tokens": 1, "seed": 7},
    });
    assert_eq!(
        options(config),
        r#""logprobs":true,"top_logprobs":20,"max_tokens":1,"seed":7}"#
    );
}

#[tokio::test]
async fn gemini_gets_the_state_as_its_input_and_the_key_in_its_own_header() {
    let reply = json!({
        "answers": {"agent": {"type": "choice", "choice": "pay", "probabilities": {"pay": 0.8, "post": 0.2}}},
        "usage": {"total_input_tokens": 31},
    });
    let model = TestModel::replying(Format::GeminiDecisions, json!({"api_key": "k"}), reply).await;
    let answer = model.decide(&choice(&AGENTS, false)).await.unwrap();
    assert_eq!(answer.verdict, Answer::choice([0.2, 0.8], None).verdict);
    assert_eq!(answer.usage, Some(Usage::new(31, 0)));
    let sent = json!({"model": "m", "input": r#"{"request":"a \"parcel\""}"#, "questions": {"agent": {
        "type": "choice", "instructions": "Who?", "criteria": {"post": "About post", "pay": "About pay"},
    }}});
    assert_eq!(model.bodies(), [sent]);
    let headers = &model.calls.lock().unwrap()[0].0;
    assert_eq!(headers["x-goog-api-key"], "k");
    assert!(!headers.contains_key("authorization"));
}

#[tokio::test]
async fn an_input_that_gemini_blocks_is_a_refusal() {
    let reply = json!({"prompt_feedback": {"block_reason": "safety"}});
    let model = TestModel::replying(Format::GeminiDecisions, json!({}), reply).await;
    let error = model.decide(&yes_no(&AGENTS)).await.unwrap_err();
    assert_eq!(error.fault, Fault::Refused);
    assert!(error.to_string().contains("(safety)"), "{error}");
}
