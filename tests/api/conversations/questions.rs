//! Tests of questions that agents ask in an ordinary answer, without `input_required`.

use serde_json::{Value, json};

use crate::support::{Mock, Model, TestApp, routing};

/// Starts a router with the real encoder, whose van-hire agent always gives this answer.
async fn van_hire(config: &str, answer: &'static str) -> (TestApp, [Mock; 2]) {
    let (app, others) = (TestApp::start(config).await, Mock::agents().await);
    let vans = Mock::start(move |_| async move { answer }).await;
    let url = |name| format!("{}/{name}", others.url);
    app.register(json!([
        {"name": "vans", "description": "Hires out vans", "url": vans.url},
        {"name": "billing", "description": "Invoices, refunds and credit card payments", "url": url("billing")},
        {"name": "weather", "description": "Weather forecasts", "url": url("weather")},
    ]))
    .await;
    (app, [vans, others])
}

/// Asks for a van, sends the inputs in the same conversation, and returns the last decision.
async fn after_asking_for_a_van(app: &TestApp, inputs: &[&str]) -> Value {
    let (id, mut decision) = (fastrand::u64(..).to_string(), Value::Null);
    for input in ["I would like to hire a van"].iter().chain(inputs) {
        let request = json!({"input": input, "conversation_id": id});
        decision = app.route(request).await["decision"].take();
    }
    decision
}

#[tokio::test]
async fn an_answer_returns_to_the_agent_that_asked_and_a_new_request_leaves() {
    let (app, _agents) = van_hire("", "How will you pay?").await;
    let rain = "Will it rain tomorrow?";
    for (inputs, agent) in [
        (&["By credit card"][..], "vans"),
        (&["I want to pay by credit card"], "vans"),
        (&[rain, "By credit card"], "vans"),
        (&[rain, "the weather forecast for Sunday"], "weather"),
        (&[rain, "Will it snow on Sunday?", "By credit card"], "vans"),
        (&[rain, rain, rain, "Invoice and refund"], "billing"),
        (&[rain], "weather"),
        (&[rain, "That works for me"], "weather"),
        (&["Send me my last invoice"], "billing"),
        (
            &["My last invoice is wrong and the refund has not arrived"],
            "billing",
        ),
    ] {
        let decision = after_asking_for_a_van(&app, inputs).await;
        assert_eq!(
            decision["selected"],
            json!([agent]),
            "{inputs:?}: {decision}"
        );
        assert_eq!(
            decision["reason"] == "continuation",
            agent == "vans",
            "{inputs:?}"
        );
    }
}

#[tokio::test]
async fn a_question_in_a_json_answer_is_open_too() {
    let (app, _agents) = van_hire("", r#"{"reply": "How will you pay?"}"#).await;
    let decision = after_asking_for_a_van(&app, &["By credit card"]).await;
    assert_eq!(decision["selected"], json!(["vans"]), "{decision}");
}

#[tokio::test]
async fn a_stock_closer_leaves_no_question_open() {
    let (app, _agents) = van_hire("", "It is booked. Do you have any other questions?").await;
    let decision = after_asking_for_a_van(&app, &["a refund on my credit card"]).await;
    assert_eq!(decision["selected"], json!(["billing"]), "{decision}");
}

#[tokio::test]
async fn the_next_model_decides_a_reply_that_could_be_for_either_of_two_agents() {
    let remote = Model::start().await;
    let config = format!(
        "[[models]]\nkind = 'local'\naccept_above = 0.9\n{}",
        remote.config()
    );
    let (app, _agents) = van_hire(&config, "").await;
    let turns = [
        ("a van", "For which day?", "vans"),
        ("Is it dry?", "Until Monday.", "weather"),
    ];
    for (count, input, model) in [
        (1, "Friday", "local"),
        (2, "Friday", "double-1"),
        (1, "refund invoice", "double-1"),
        (1, "I need an invoice", "double-1"),
    ] {
        let request = json!({"input": input, "history": history(&turns[..count])});
        assert_eq!(
            app.route(request).await["decision"]["model"],
            model,
            "{input}"
        );
    }
}

fn history(exchanges: &[(&str, &str, &str)]) -> Value {
    Value::from_iter(exchanges.iter().flat_map(|(request, answer, agent)| {
        [
            json!({"role": "user", "content": request}),
            json!({"role": "assistant", "content": answer, "agent": agent}),
        ]
    }))
}

#[tokio::test]
async fn a_remote_model_must_be_sure_to_take_an_answer_from_the_agent_that_asked() {
    let (app, _model, _agents) = routing("", &["a", "b"]).await;
    let (asked, answered) = (("x", "Which app?", "a"), ("y", "Fixed.", "a"));
    for (exchanges, input, agent) in [
        (&[asked][..], "b=0.7", "a"),
        (&[asked], "b=0.8", "b"),
        (&[asked], "can you do b=0.7", "b"),
        (&[asked, ("y", "At noon.", "b")], "b=0.7", "a"),
        (&[asked, ("y", "Which day?", "b")], "a=0.7", "b"),
        (&[asked, answered], "b=0.7", "b"),
    ] {
        let reply = app
            .route(json!({"input": input, "history": history(exchanges)}))
            .await;
        assert_eq!(
            reply["decision"]["selected"],
            json!([agent]),
            "{exchanges:?} {input}"
        );
    }
}

#[tokio::test]
async fn a_chat_client_without_a_conversation_id_has_its_answer_returned_too() {
    let (app, _agents) = van_hire("", "How will you pay?").await;
    let mut messages = Vec::new();
    for input in ["I would like to hire a van", "By credit card"] {
        messages.push(json!({"role": "user", "content": input}));
        let request = json!({"model": "router", "messages": messages});
        let reply = app.post("/v1/chat/completions", request).await.expect(200);
        assert_eq!(
            reply["choices"][0]["message"]["content"],
            "How will you pay?"
        );
        messages.push(reply["choices"][0]["message"].clone());
    }
}
