//! What feedback does to similar texts, with the real encoder.

use serde_json::{Value, json};

use super::{RECORDING, decide, give, label, outcome, replica};
use crate::support::{Mock, TestApp};

async fn shop() -> (TestApp, Mock) {
    let (app, agents) = (TestApp::start(RECORDING).await, Mock::agents().await);
    let mut records = agents.named(&["billing", "shipping", "accounts"]);
    records[0]["description"] = "Invoices, payments and refunds".into();
    records[0]["examples"] = json!(["I was charged twice", "I want to redeem my gift voucher"]);
    records[1]["description"] = "Parcels, deliveries and tracking".into();
    records[1]["examples"] = json!(["Where is my order?"]);
    records[2]["description"] = "Logins, passwords and profiles".into();
    app.register(records).await;
    (app, agents)
}

async fn selected(app: &TestApp, input: &str, mut settings: Value) -> Value {
    settings["input"] = input.into();
    decide(app, settings).await["selected"].take()
}

#[tokio::test]
async fn similar_texts_follow_a_correction_even_of_another_agents_example() {
    const SIMILAR: &str = "How can I redeem a gift voucher?";
    let (app, _agents) = shop().await;
    assert_eq!(selected(&app, SIMILAR, json!({})).await, json!(["billing"]));
    for agent in ["accounts", "shipping"] {
        label(&app, "I want to redeem my gift voucher", &[agent]).await;
        for settings in [json!({}), json!({"activation_threshold": 0.5})] {
            assert_eq!(selected(&app, SIMILAR, settings).await, json!([agent]));
        }
    }
    let unrelated = selected(&app, "Why was my card charged again?", json!({})).await;
    assert_eq!(unrelated, json!(["billing"]));
}

#[tokio::test]
async fn nobody_fits_is_evidence_against_similar_texts_only() {
    const SIMILAR: &str = "Do you have any jobs for parcel delivery drivers?";
    let (app, _agents) = shop().await;
    let modes = [
        json!({"min_probability": 0.5}),
        json!({"activation_threshold": 0.5}),
    ];
    for settings in modes.clone() {
        assert_eq!(selected(&app, SIMILAR, settings).await, json!(["shipping"]));
    }
    label(&app, "I would like a job as a parcel delivery driver", &[]).await;
    for settings in modes {
        assert_eq!(selected(&app, SIMILAR, settings.clone()).await, json!([]));
        let own = selected(&app, "When will my parcel be delivered?", settings).await;
        assert_eq!(own, json!(["shipping"]));
    }
    let forced = decide(&app, json!({"input": SIMILAR})).await;
    assert!(
        forced["probabilities"]["shipping"].as_f64().unwrap() < 0.7,
        "{forced}"
    );
}

#[tokio::test]
async fn a_corrected_follow_up_does_not_take_over_other_conversations() {
    let (app, _agents) = shop().await;
    let after = |agent: &str, request: &str| {
        let answer =
            json!({"role": "assistant", "content": "Shall I look into it?", "agent": agent});
        json!({"input": "Yes, please do", "history": [{"role": "user", "content": request}, answer]})
    };
    let id = app.route(after("shipping", "Where is my order?")).await["id"].take();
    let saved = give(&app, json!({"decision_id": id, "expected": ["billing"]})).await;
    assert!(saved["warnings"].to_string().contains("had history"));
    let other = outcome(&app, after("accounts", "I cannot log in")).await;
    assert_eq!(other, json!(["continuation", ["accounts"]]));
}

#[tokio::test]
async fn a_team_follows_its_own_and_wider_feedback_as_a_new_replica_would() {
    const VOUCHER: &str = "How can I redeem a gift voucher?";
    const WARRANTY: &str = "Is my kettle still under warranty?";
    let keys = crate::teams::keys();
    let (mut app, agents) = (TestApp::start(&keys).await, Mock::agents().await);
    let mut records = agents.named(&["billing", "accounts"]);
    records[0]["description"] = "Invoices, gift vouchers and warranties".into();
    records[1]["description"] = "Logins, passwords and profiles".into();
    for index in 0..2 {
        records[index]["tags"] = json!(["shop", "hr"]);
    }
    app.with_key("root").register(records).await;
    for (key, input, agent) in [
        ("root", "I want to redeem my gift voucher", "billing"),
        ("shop-admin", "Is the kettle under warranty", "accounts"),
        ("root", "I want to redeem my gift voucher", "accounts"),
        ("root", "Tell me a joke", "billing"),
    ] {
        label(app.with_key(key), input, &[agent]).await;
        decide(app.with_key("shop"), json!({"input": VOUCHER})).await;
    }
    let joke = label(app.with_key("root"), "Tell me a joke", &[]).await;
    let path = format!("/feedback/{}", joke["id"].as_str().unwrap());
    assert_eq!(app.delete(&path).await.status, 204);

    let mut other = replica(&app, &keys).await;
    for (key, input, agent) in [
        ("shop", VOUCHER, "accounts"),
        ("shop", WARRANTY, "accounts"),
        ("hr", VOUCHER, "accounts"),
        ("hr", WARRANTY, "billing"),
    ] {
        let here = decide(app.with_key(key), json!({"input": input})).await;
        let there = decide(other.with_key(key), json!({"input": input})).await;
        assert_eq!(here["selected"], json!([agent]), "{key}: {input}");
        assert_eq!(here["probabilities"], there["probabilities"]);
    }
}
