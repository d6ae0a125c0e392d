//! Tests of what happens to a conversation while one of its turns runs.

use axum::http::StatusCode;
use serde_json::{Value, json};
use sqlx::ConnectOptions;
use sqlx::sqlite::SqliteConnectOptions;
use tokio_util::sync::CancellationToken;

use super::{stored_texts, turn};
use crate::support::{Mock, Model, Seen, TestApp, each, eventually, json_reply, routing};

/// Starts an agent named `slow`, whose answer to an input that ends in `wait` waits for the token.
async fn slow_agent(app: &TestApp) -> (Mock, CancellationToken) {
    let release = CancellationToken::new();
    let released = release.clone();
    let agent = Mock::start(move |seen: Seen| {
        let released = released.clone();
        async move {
            let input = seen.json["input"].as_str().unwrap().to_owned();
            if input.ends_with("wait") {
                released.cancelled().await;
            }
            let status = if input.contains("fail") { 500 } else { 200 };
            let answer = json!({"text": "done", "session": seen.number});
            (StatusCode::from_u16(status).unwrap(), json_reply(answer))
        }
    });
    let agent = agent.await;
    let record = json!({"name": "slow", "url": agent.url, "output_pointer": "/text", "state_pointer": "/session"});
    app.register(record).await;
    (agent, release)
}

#[tokio::test]
async fn a_message_during_a_turn_is_decided_and_answered_knowing_it_and_is_stored_after_it() {
    let (app, model, _bots) = routing("[routing]\nshare_history = 'own'", &["a"]).await;
    let (agent, release) = slow_agent(&app).await;
    let second = async {
        agent.arrived(1).await;
        app.route(turn("slow=0.8 the green one")).await;
        release.cancel();
    };
    tokio::join!(app.route(turn("slow=0.9 wait")), second);
    assert_eq!(
        model.last().json["state"]["previous_turn"],
        json!({"request": "slow=0.9 wait", "answered_by": "slow"})
    );
    assert_eq!(agent.last().json["history"][0]["content"], "slow=0.9 wait");
    assert_eq!(
        stored_texts(&app).await,
        json!(["slow=0.9 wait", "done", "slow=0.8 the green one", "done"])
    );
}

#[tokio::test]
async fn a_message_during_a_slow_decision_knows_the_earlier_one() {
    let release = CancellationToken::new();
    let released = release.clone();
    let model = Mock::start(move |seen: Seen| {
        let released = released.clone();
        async move {
            if seen.number == 0 {
                released.cancelled().await;
            }
            Model::answer(&seen)
        }
    });
    let (model, agents) = (model.await, Mock::agents().await);
    let app = TestApp::start(&Model::config_for(&model)).await;
    app.register(agents.named(&["a", "b"])).await;
    let second = async {
        model.arrived(1).await;
        let peek = json!({"input": "b=0.9", "conversation_id": "c 1", "dry_run": true});
        eventually(async || {
            app.route(peek.clone()).await;
            model.last().json["state"]["previous_turn"]["request"] == "a=0.9"
        })
        .await;
        release.cancel();
    };
    tokio::join!(app.route(turn("a=0.9")), second);
}

#[tokio::test]
async fn a_turn_that_fails_or_is_abandoned_is_in_no_later_history() {
    let (app, _model, agents) = routing("", &["a"]).await;
    let (agent, _release) = slow_agent(&app).await;
    app.post("/route", turn("slow=0.9 fail")).await.expect(502);
    app.get("/conversations/c%201").await.expect(404);
    tokio::select! {
        _ = app.route(turn("slow=0.9 wait")) => panic!("it was not released"),
        () = agent.arrived(2) => {}
    }
    eventually(async || {
        app.route(turn("a=0.9")).await;
        !agents.last().text.contains("slow=")
    })
    .await;
}

#[tokio::test]
async fn the_turn_of_a_replica_that_died_is_forgotten_at_its_deadline() {
    let (app, _model, agents) = routing("", &["a"]).await;
    let (agent, _release) = slow_agent(&app).await;
    let mut request = turn("slow=0.9 wait");
    request["timeout_ms"] = 3000.into();
    let sending = app.request(reqwest::Method::POST, "/route");
    let _sending = tokio::spawn(sending.body(request.to_string()).send());
    agent.arrived(1).await;
    let app = app.restart().await;
    eventually(async || {
        app.route(turn("a=0.9")).await;
        !agents.last().text.contains("slow=")
    })
    .await;
}

#[tokio::test]
async fn a_conversation_that_is_deleted_during_a_turn_stays_deleted() {
    for (is_first_turn, is_begun_again) in [(true, false), (false, false), (false, true)] {
        let (app, _model, _bots) = routing("", &["a"]).await;
        let (agent, release) = slow_agent(&app).await;
        let mut request = turn("slow=0.9 wait");
        if !is_first_turn {
            app.route(turn("a=0.9")).await;
            request["history"] = app.get("/conversations/c%201").await.json["history"].take();
        }
        let delete = async {
            agent.arrived(1).await;
            app.delete("/conversations/c%201").await.expect(204);
            if is_begun_again {
                app.route(turn("a=0.8")).await;
            }
            release.cancel();
        };
        let (reply, ()) = tokio::join!(app.route(request), delete);
        assert!(
            reply["decision"]["warnings"]
                .to_string()
                .contains("deleted")
        );
        let left = app.get("/conversations/c%201").await;
        match is_begun_again {
            true => assert_eq!(
                each(&left.json["history"], "content"),
                json!(["a=0.8", "a answers"])
            ),
            false => assert_eq!(left.status, 404),
        }
    }
}

#[tokio::test]
async fn a_turn_that_could_not_read_the_store_does_not_replace_an_agents_session() {
    let (app, _model, _bots) = routing("", &["a"]).await;
    let (agent, release) = slow_agent(&app).await;
    let patch = json!({"body": {"input": "{{input}}", "session": "{{state}}"}});
    app.send(reqwest::Method::PATCH, "/agents/slow", patch)
        .await
        .expect(200);
    app.route(turn("slow=0.9")).await;
    let options = SqliteConnectOptions::new().filename(app.dir().join("decision-router.db"));
    let mut store = options.connect().await.unwrap();
    let away = sqlx::raw_sql("ALTER TABLE router_conversations RENAME TO away");
    away.execute(&mut store).await.unwrap();
    let come_back = async {
        agent.arrived(2).await;
        let back = sqlx::raw_sql("ALTER TABLE away RENAME TO router_conversations");
        back.execute(&mut store).await.unwrap();
        release.cancel();
    };
    tokio::join!(app.route(turn("slow=0.9 wait")), come_back);
    app.route(turn("slow=0.8")).await;
    let sessions = agent
        .seen()
        .into_iter()
        .map(|mut it| it.json["session"].take());
    assert_eq!(Value::from_iter(sessions), json!([null, null, 0]));
    assert_eq!(stored_texts(&app).await.as_array().unwrap().len(), 6);
}

#[tokio::test]
async fn a_slow_turn_does_not_undo_what_a_later_one_did() {
    let (app, _model, desks) = routing("", &["desk"]).await;
    let (agent, release) = slow_agent(&app).await;
    let patch = json!({"body": {"input": "{{input}}", "session": "{{state}}"}});
    for (path, patch) in [
        ("/agents/slow", patch),
        ("/agents/desk", json!({"hold": true})),
    ] {
        app.send(reqwest::Method::PATCH, path, patch)
            .await
            .expect(200);
    }
    let later = async {
        agent.arrived(1).await;
        app.route(turn("slow=0.9 the green one")).await;
        app.route(turn("desk=0.9")).await;
        release.cancel();
    };
    tokio::join!(app.route(turn("slow=0.9 wait")), later);
    app.route(turn("slow=0.99")).await;
    assert_eq!(desks.seen().len(), 2);
    app.route(json!({"input": "x", "agent": "slow", "conversation_id": "c 1"}))
        .await;
    assert_eq!(agent.last().json["session"], 1);
}

#[tokio::test]
async fn a_message_that_is_edited_while_its_turn_runs_stays_out_of_the_history() {
    let (app, _model, _bots) = routing("", &["a"]).await;
    let (agent, release) = slow_agent(&app).await;
    app.route(turn("a=0.9")).await;
    let mut edited = turn("slow=0.9 50");
    edited["history"] = app.get("/conversations/c%201").await.json["history"].take();
    let edit = async {
        agent.arrived(1).await;
        app.route(edited).await;
        release.cancel();
    };
    tokio::join!(app.route(turn("slow=0.9 5000 wait")), edit);
    assert_eq!(
        stored_texts(&app).await,
        json!(["a=0.9", "a answers", "slow=0.9 50", "done"])
    );
}
