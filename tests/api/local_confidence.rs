//! Tests of which part of a message the `local` model follows, and of when it may be confident.

use serde_json::{Value, json};

use crate::support::{Mock, Model, TestApp};

const LOCAL: &str = "[[models]]\nkind = \"local\"\n";
const GERMAN: &str = "Wie reiche ich meine Reisekosten ein?";

async fn help_desk(config: &str) -> (TestApp, Mock) {
    let (app, agents) = (TestApp::start(config).await, Mock::agents().await);
    let records = [
        ("billing", "Invoices, payments and refunds"),
        ("shipping", "Deliveries, tracking and lost parcels"),
        ("newsletter", "Subscribes and unsubscribes addresses to the newsletter"),
        ("network", "Wi-Fi, VPN and connection problems"),
        ("payroll", "Salaries, payslips and overtime pay"),
        ("leave", "Books annual leave, holidays and time out of the office"),
    ]
    .map(|(name, description)| {
        json!({"name": name, "description": description, "url": format!("{}/{name}", agents.url)})
    });
    app.register(json!(records)).await;
    (app, agents)
}

async fn decide(app: &TestApp, input: &str) -> Value {
    app.route(json!({"input": input})).await["decision"].take()
}

/// Returns the selected agent's probability, and checks that it is the highest.
fn confidence(decision: &Value) -> f64 {
    let all = decision["probabilities"].as_object().unwrap();
    let selected = all[decision["selected"][0].as_str().unwrap()]
        .as_f64()
        .unwrap();
    assert!(
        all.values().all(|it| it.as_f64() <= Some(selected)),
        "{decision}"
    );
    selected
}

#[tokio::test]
async fn the_request_wins_wherever_it_stands_and_a_closed_topic_does_not() {
    let (app, _agents) = help_desk("").await;
    for (input, agent) in [
        (
            "The parcel came today.\n---\nRefund the last invoice.",
            "billing",
        ),
        (
            "The parcel came today.\nThanks!\nWe need a refund",
            "billing",
        ),
        (
            "The parcel came today.\n\nPlease unsubscribe this address from the newsletter.",
            "newsletter",
        ),
        (
            "VPN is fine now. Separate thing: my overtime is missing from my pay.",
            "payroll",
        ),
    ] {
        let decision = decide(&app, input).await;
        assert_eq!(decision["selected"], json!([agent]), "{input}: {decision}");
    }
}

#[tokio::test]
async fn an_agent_is_called_without_confidence_if_little_or_nothing_fits() {
    let (app, _agents) = help_desk("").await;
    assert!(confidence(&decide(&app, "Please refund my last invoice").await) >= 0.9);
    for input in ["sso loop", "Who won the league last year?", "hmm"] {
        let decision = decide(&app, input).await;
        assert!(confidence(&decision) < 0.6, "{input}: {decision}");
    }
}

#[tokio::test]
async fn sentences_for_different_agents_leave_the_model_unsure() {
    let (app, _agents) = help_desk("").await;
    let input = "The VPN connection has stopped misbehaving. My overtime is missing.";
    let decision = decide(&app, input).await;
    assert!(confidence(&decision) < 0.8, "{decision}");
}

#[tokio::test]
async fn an_out_of_office_reply_books_no_leave_with_confidence() {
    let (app, _agents) = help_desk("").await;
    let input = "I am out of the office on annual leave until 5 May, and will reply when I return.";
    assert!(confidence(&decide(&app, input).await) < 0.6);
    for threshold in ["min_probability", "activation_threshold"] {
        let reply = app.route(json!({"input": input, threshold: 0.5})).await;
        assert_eq!(reply["status"], "no_match", "{reply}");
    }
}

#[tokio::test]
async fn typing_errors_and_product_names_are_read_as_english() {
    let (app, _agents) = help_desk("").await;
    for input in [
        "cant conect to the wfii",
        "Supabase vs Firebase vs AWS Amplify - which should we use?",
    ] {
        let decision = decide(&app, input).await;
        assert_eq!(decision["reason"], "model");
        assert!(!decision.to_string().contains("cannot read"), "{decision}");
    }
}

#[tokio::test]
async fn unreadable_text_calls_no_agent_on_a_guess() {
    let (app, agents) = help_desk("").await;
    for request in [
        json!({"input": GERMAN}),
        json!({"input": GERMAN, "min_probability": 0.01}),
        json!({"input": GERMAN, "activation_threshold": 0.0001}),
    ] {
        let reply = app.route(request).await;
        assert_eq!(reply["status"], "no_match", "{reply}");
        assert!(
            reply["decision"]["warnings"][0]
                .as_str()
                .unwrap()
                .contains("cannot read")
        );
    }
    assert!(agents.seen().is_empty());
    let reply = app
        .route(json!({"input": GERMAN, "fallback_agent": "billing"}))
        .await;
    assert_eq!(reply["decision"]["reason"], "fallback");
}

#[tokio::test]
async fn unreadable_text_goes_to_the_next_model_also_without_accept_above() {
    let remote = Model::start().await;
    let (app, _agents) = help_desk(&format!("{LOCAL}{}", remote.config())).await;
    assert_eq!(decide(&app, GERMAN).await["model"], "double-1");
    assert_eq!(decide(&app, "hmm").await["model"], "local");
}
