//! Tests of an agent that holds a conversation, such as a desk of people.

use axum::http::StatusCode;
use reqwest::Method;
use serde_json::{Value, json};

use super::{Chat, turn};
use crate::support::{Mock, Model, Seen, TestApp, routing};

/// The desk answers with the status that the input's last word names, and with no text to `silent`.
async fn with_desk(config: &str) -> (TestApp, Model, [Mock; 2]) {
    let (app, model, bots) = routing(config, &["bot", "other"]).await;
    let desk = Mock::start(async |seen: Seen| {
        let word = seen.json["input"].as_str().unwrap().rsplit(' ').next();
        let (code, status, text) = match word.unwrap() {
            "fail" => (500, None, "it broke"),
            "silent" => (204, None, ""),
            "done" => (200, Some("done"), "Goodbye"),
            "declined" => (200, Some("declined"), "Not mine"),
            _ => (200, None, "A person here"),
        };
        let header = axum::response::AppendHeaders(status.map(|it| ("x-agent-status", it)));
        (StatusCode::from_u16(code).unwrap(), header, text)
    });
    let desk = desk.await;
    app.register(json!({"name": "desk", "url": desk.url, "hold": true}))
        .await;
    (app, model, [bots, desk])
}

async fn agent_for(app: &TestApp, request: Value) -> Value {
    app.route(request).await["decision"]["selected"][0].take()
}

#[tokio::test]
async fn each_turn_goes_to_the_holder_with_no_model_over_a_restart_until_it_lets_go() {
    for (last, answered_by) in [
        ("done", json!("desk")),
        ("declined", json!("bot")),
        ("fail", Value::Null),
    ] {
        for mut chat in Chat::with_and_without_id() {
            let (app, model, _agents) = with_desk("").await;
            chat.say(&app, "desk=0.9").await;
            let app = app.restart().await;
            for text in ["bot=0.99", "bot=0.99 silent", "bot=0.99 again"] {
                assert_eq!(chat.agent_for(&app, text).await, "desk", "{text}");
            }
            assert_eq!(model.seen().len(), 1);
            assert_eq!(
                chat.agent_for(&app, &format!("bot=0.99 {last}")).await,
                answered_by
            );
            assert_eq!(
                chat.agent_for(&app, "bot=0.99").await,
                "bot",
                "after {last}"
            );
        }
    }
}

#[tokio::test]
async fn an_edit_ends_a_hold_only_if_it_takes_back_the_turn_that_began_it() {
    for mut chat in Chat::with_and_without_id() {
        let (app, _model, _agents) = with_desk("").await;
        chat.say(&app, "bot=0.9").await;
        let mut before = chat.clone();
        chat.say(&app, "desk=0.9").await;
        chat.clone().say(&app, "bot=0.99 first try").await;
        assert_eq!(chat.agent_for(&app, "bot=0.99 edited").await, "desk");
        assert_eq!(before.agent_for(&app, "bot=0.99").await, "bot");
    }
}

#[tokio::test]
async fn a_request_that_names_another_agent_or_leaves_the_holder_out_ends_the_hold() {
    let (app, _model, _agents) = with_desk("").await;
    let cases = [
        ("agent", json!("desk"), "desk"),
        ("agents", json!(["bot", "desk"]), "desk"),
        ("agent", json!("bot"), "bot"),
        ("agents", json!(["bot", "other"]), "bot"),
        ("exclude_agents", json!(["desk"]), "bot"),
    ];
    for (field, value, expected) in cases {
        app.route(turn("desk=0.9")).await;
        let mut request = turn("bot=0.99");
        request[field] = value;
        assert_eq!(agent_for(&app, request).await, expected, "{field}");
        assert_eq!(
            agent_for(&app, turn("bot=0.99")).await,
            expected,
            "after {field}"
        );
    }
}

#[tokio::test]
async fn an_agent_that_only_requests_name_holds_too() {
    let (app, _model, _agents) = with_desk("[routing]\nagents = ['bot', 'other']").await;
    app.route(json!({"input": "help", "agent": "desk", "conversation_id": "c 1"}))
        .await;
    assert_eq!(agent_for(&app, turn("bot=0.99")).await, "desk");
}

#[tokio::test]
async fn a_hold_ends_when_its_agent_is_disabled_or_deleted() {
    let (app, _model, _agents) = with_desk("").await;
    app.route(turn("desk=0.9")).await;
    for enabled in [false, true] {
        let patch = json!({"enabled": enabled});
        app.send(Method::PATCH, "/agents/desk", patch)
            .await
            .expect(200);
        assert_eq!(agent_for(&app, turn("bot=0.99")).await, "bot");
    }
    app.route(turn("desk=0.9")).await;
    app.delete("/agents/desk").await.expect(204);
    assert_eq!(agent_for(&app, turn("bot=0.99")).await, "bot");
}

#[tokio::test]
async fn erasing_a_user_makes_the_router_forget_their_chat_and_its_hold() {
    for restarts in [false, true] {
        let (mut app, _model, [bots, _desk]) = with_desk("").await;
        let mut chats = ["ann", "bob"].map(|user| Chat {
            user: Some(user),
            ..Chat::default()
        });
        for chat in &mut chats {
            chat.say(&app, "desk=0.9").await;
        }
        let erased = app.post("/erase", json!({"user": "ann"})).await;
        assert_eq!(erased.expect(200)["conversations"], 1);
        if restarts {
            app = app.restart().await;
        }
        assert_eq!(chats[0].agent_for(&app, "bot=0.99").await, "bot");
        assert_eq!(bots.last().json["history"][1]["agent"], Value::Null);
        assert_eq!(chats[1].agent_for(&app, "bot=0.99").await, "desk");
    }
}
