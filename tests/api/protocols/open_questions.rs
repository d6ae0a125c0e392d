//! Tests of an agent's question that stays open while the user asks something on the side.

use serde_json::{Value, json};

use super::peers::{Kind, Peer, status};
use super::serving;
use crate::support::{Mock, Seen, TestApp, json_reply};

async fn say(app: &TestApp, input: &str) -> Value {
    let mut reply = app
        .route(json!({"input": input, "conversation_id": "c"}))
        .await;
    json!([
        reply["decision"]["selected"][0].take(),
        reply["decision"]["reason"].take()
    ])
}

#[tokio::test]
async fn an_answer_returns_to_its_task_after_one_or_two_side_turns_and_a_restart() {
    for side_turns in 1..=2 {
        let (peer, other) = (
            Peer::start(Kind::A2a).await,
            Peer::start(Kind::Openai).await,
        );
        let (app, _model) = serving("", [other.record(), peer.record()]).await;
        say(&app, "A2a=0.9 convert").await;
        for _ in 0..side_turns {
            assert_eq!(
                say(&app, "Openai=0.9 news").await,
                json!(["Openai", "model"])
            );
        }
        let app = app.restart().await;
        assert_eq!(
            app.get("/conversations/c").await.expect(200)["awaiting"],
            json!(["A2a"])
        );
        assert_eq!(
            say(&app, "Openai=0.6 EUR").await,
            json!(["A2a", "continuation"])
        );
        let sent = peer.calls("SendStreamingMessage").pop().unwrap().json;
        let sent = &sent["params"]["message"];
        assert_eq!(
            json!([sent["taskId"], sent["parts"][0]["text"]]),
            json!(["t1", "Openai=0.6 EUR"])
        );
        assert!(peer.calls("CancelTask").is_empty());
    }
}

#[tokio::test]
async fn a_question_stays_open_if_its_agent_answers_500() {
    let crash = |seen: &Seen| seen.text.contains("crash").then(|| status(500, json!({})));
    let peer = Peer::with(Kind::A2a, crash).await;
    let (app, _model) = serving("", peer.record()).await;
    say(&app, "convert").await;
    let turn = json!({"input": "crash", "conversation_id": "c"});
    app.post("/route", turn).await.expect(502);
    let conversation = app.get("/conversations/c").await.expect(200);
    assert_eq!(conversation["awaiting"], json!(["A2a"]));
}

#[tokio::test]
async fn a_follow_up_question_stays_with_the_side_conversation() {
    let (peer, other) = (
        Peer::start(Kind::A2a).await,
        Peer::start(Kind::Openai).await,
    );
    let (app, _model) = serving("", [other.record(), peer.record()]).await;
    say(&app, "A2a=0.9 convert").await;
    say(&app, "Openai=0.9 news").await;
    assert_eq!(
        say(&app, "Openai=0.6 and sports? ").await,
        json!(["Openai", "model"])
    );
}

#[tokio::test]
async fn with_the_local_model_a_bare_answer_after_a_side_question_finishes_the_order() {
    let kitchen = Peer::with(Kind::A2a, |seen: &Seen| {
        let message = seen.json["params"].get("message")?;
        let (state, text) = match message.get("taskId") {
            None => ("TASK_STATE_INPUT_REQUIRED", "How many?".to_owned()),
            Some(task) => (
                "TASK_STATE_COMPLETED",
                format!("{task}: {}", message["parts"][0]["text"]),
            ),
        };
        let message = json!({"messageId": "m", "role": "ROLE_AGENT", "parts": [{"text": text}]});
        let task =
            json!({"id": "t1", "contextId": "c1", "status": {"state": state, "message": message}});
        Some(json_reply(super::peers::result(
            seen,
            json!({"task": task}),
        )))
    })
    .await;
    let info = Mock::start(async |_| "We are at 12 Harbour Street, and open until 10.").await;
    let app = TestApp::start("").await;
    app.register(json!([
        {"name": "orders", "description": "Takes orders for dumplings and other food", "protocol": "a2a", "url": kitchen.url},
        {"name": "info", "description": "Where the shop is, and its opening hours", "url": info.url},
    ]))
    .await;
    for (conversation, side_questions) in [("one", 1), ("two", 2)] {
        let turn = async |input| {
            app.route(json!({"input": input, "conversation_id": conversation}))
                .await
        };
        assert_eq!(turn("Some dumplings, please").await["output"], "How many?");
        for question in &["Wait, where is the shop?", "And when does it close?"][..side_questions] {
            assert_eq!(
                turn(question).await["decision"]["selected"],
                json!(["info"]),
                "{question}"
            );
        }
        assert_eq!(turn("three").await["output"], r#""t1": "three""#);
    }
}
