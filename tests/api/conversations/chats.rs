//! Tests of the state of a chat whose client names no conversation.

use serde_json::{Value, json};
use sqlx::ConnectOptions;
use sqlx::sqlite::SqliteConnectOptions;

use super::{Chat, on_disk};
use crate::protocols::peers::{Kind, Peer, events, result, status};
use crate::support::{Mock, Seen, TestApp, each, eventually, json_reply, routing};

/// Starts an A2A agent that asks one question in each task, and then says which task got the answer.
async fn asking_agent() -> Peer {
    Peer::with(Kind::A2a, |seen: &Seen| {
        let message = seen.json["params"].get("message")?;
        if message["parts"][0]["text"] == "crash" {
            return Some(status(500, json!({})));
        }
        let (id, state, text) = match message["taskId"].as_str() {
            None => (
                format!("t{}", seen.number),
                "INPUT_REQUIRED",
                "How many?".into(),
            ),
            Some(id) => (id.to_owned(), "COMPLETED", format!("finished {id}")),
        };
        let message = json!({"messageId": "m", "role": "ROLE_AGENT", "parts": [{"text": text}]});
        let status = json!({"state": format!("TASK_STATE_{state}"), "message": message});
        let task = json!({"id": id, "contextId": id, "status": status});
        Some(json_reply(result(seen, json!({"task": task}))))
    })
    .await
}

#[tokio::test]
async fn a_task_is_finished_after_a_restart_a_side_question_and_a_failure() {
    let ((app, _model, _agents), peer) = (routing("", &["a"]).await, asking_agent().await);
    app.register(peer.record()).await;
    let mut chat = Chat::default();
    chat.say(&app, "A2a=0.9 private dumplings").await;
    let app = app.restart().await;
    assert_eq!(chat.agent_for(&app, "a=0.9 private").await, "a");
    assert!(chat.say(&app, "crash").await["error"].is_object());
    let app = app.restart().await;
    chat.say(&app, "three").await;
    assert!(
        chat.last_text().starts_with("finished"),
        "{}",
        chat.last_text()
    );
    let disk = on_disk(&app);
    assert!(!disk.contains("private") && !disk.contains("How many"));
}

#[tokio::test]
async fn a_streamed_question_is_answered_too() {
    let ((app, _model, _agents), peer) = (routing("", &["a"]).await, asking_agent().await);
    app.register(peer.record()).await;
    let mut messages = vec![json!({"role": "user", "content": "A2a=0.9"})];
    let request = json!({"model": "router", "input": messages});
    let mut events = app.stream("/v1/responses", request).await.rest().await;
    messages.push(events.pop().unwrap().1["response"]["output"][0].take());
    messages.push(json!({"role": "user", "content": "three"}));
    let request = json!({"model": "router", "input": messages});
    assert!(
        app.post("/v1/responses", request)
            .await
            .text
            .contains("finished")
    );
}

#[tokio::test]
async fn identical_chats_never_share_a_task() {
    let ((app, _model, _agents), peer) = (routing("", &["a"]).await, asking_agent().await);
    app.register(peer.record()).await;
    let mut chats = vec![Chat::default(); 2];
    for chat in &mut chats {
        chat.say(&app, "A2a=0.9").await;
    }
    chats.push(chats[0].clone());
    let answers = chats.iter_mut().map(|chat| chat.say(&app, "A2a=0.6 three"));
    futures_util::future::join_all(answers).await;
    let mut texts = Vec::from_iter(chats.iter().map(Chat::last_text));
    texts.sort_unstable();
    texts.dedup();
    assert!(
        matches!(texts[..], ["How many?", a, b] if a.starts_with("fin") && b.starts_with("fin")),
        "{texts:?}"
    );
}

#[tokio::test]
async fn a_task_is_given_back_if_the_decision_fails_or_the_client_leaves() {
    let (app, _model, agents) = routing("", &["hang"]).await;
    let peer = asking_agent().await;
    app.register(peer.record()).await;
    let mut chat = Chat::default();
    chat.say(&app, "A2a=0.9").await;
    let mut stopped = chat.clone();
    tokio::select! {
        _ = stopped.say(&app, "hang=0.9") => panic!("it answered"),
        () = agents.arrived(1) => {}
    }
    agents.ended(1).await;
    let options = SqliteConnectOptions::new().filename(app.dir().join("decision-router.db"));
    let mut store = options.connect().await.unwrap();
    let is_back = "SELECT 1 FROM router_conversations WHERE chat IS NOT NULL";
    eventually(async || sqlx::query(is_back).fetch_one(&mut store).await.is_ok()).await;

    let mut refused = json!({"model": "router", "messages": chat.messages});
    let image = json!({"type": "image_url", "image_url": {"url": "data:,"}});
    let messages = refused["messages"].as_array_mut().unwrap();
    messages.push(json!({"role": "user", "content": [image]}));
    app.post("/v1/chat/completions", refused).await.expect(400);
    chat.say(&app, "three").await;
    assert!(chat.last_text().starts_with("finished"));
}

#[tokio::test]
async fn a_form_is_finished_after_restarts_with_none_of_its_text_on_disk() {
    let peer = Peer::with(Kind::Mcp, |seen: &Seen| {
        let params = &seen.json["params"];
        let fields = json!({"city": {"type": "string"}, "street": {"type": "string"}});
        let schema = json!({"type": "object", "properties": fields, "required": ["city", "street"]});
        let form = json!({"method": "elicitation/create", "params": {"message": "Where to?", "requestedSchema": schema}});
        let question = json!({"resultType": "input_required", "inputRequests": {"k": form}, "requestState": "opaque"});
        (seen.json["method"] == "tools/call" && params["inputResponses"].is_null())
            .then(|| json_reply(result(seen, question)))
    })
    .await;
    let (mut app, _model, _agents) = routing("", &["a"]).await;
    app.register(peer.record()).await;
    let mut chat = Chat::default();
    for text in ["Mcp=0.9 a parcel", "Reykjavik", "Laugavegur"] {
        app = app.restart().await;
        chat.say(&app, text).await;
        let disk = on_disk(&app);
        assert!(
            ["parcel", "Reykjavik", "Laugavegur"]
                .iter()
                .all(|it| !disk.contains(it))
        );
    }
    let sent = peer.calls("tools/call").pop().unwrap().json["params"].take();
    assert_eq!(sent["arguments"]["text"], "Mcp=0.9 a parcel");
    assert_eq!(
        sent["inputResponses"]["k"]["content"],
        json!({"city": "Reykjavik", "street": "Laugavegur"})
    );
}

async fn authors(app: &TestApp, agents: &Mock, chat: &mut Chat) -> Value {
    chat.say(app, "a=0.9").await;
    each(&agents.last().json["history"], "agent")
}

#[tokio::test]
async fn a_turn_with_no_session_waits_for_no_write_and_its_author_is_stored_later() {
    let (mut app, _model, agents) = routing("", &["a", "b"]).await;
    let options = SqliteConnectOptions::new().filename(app.dir().join("decision-router.db"));
    let mut other_program = options.connect().await.unwrap();
    let lock = sqlx::raw_sql("BEGIN EXCLUSIVE");
    lock.execute(&mut other_program).await.unwrap();
    let mut chat = Chat::default();
    let reply = chat.say(&app, "b=0.9").await;
    assert_eq!(reply["decision"]["warnings"], Value::Null);
    assert_eq!(authors(&app, &agents, &mut chat).await, json!([null, "b"]));
    let unlock = sqlx::raw_sql("ROLLBACK");
    unlock.execute(&mut other_program).await.unwrap();
    app.terminate().await;
    app.exited().await;
    let app = app.restart().await;
    assert_eq!(
        authors(&app, &agents, &mut chat).await,
        json!([null, "b", null, "a"])
    );
}

#[tokio::test]
async fn a_streamed_message_is_recognised_although_one_of_its_agents_failed_half_way() {
    let (app, _model, agents) = routing("[routing]\nactivation_threshold = 0.5", &["a"]).await;
    let peer = Peer::with(Kind::Adk, |seen| {
        let half =
            json!({"author": "app", "partial": true, "content": {"parts": [{"text": "Half"}]}});
        (seen.path == "/run_sse").then(|| events(&[half, json!({"error": "it broke"})]))
    });
    let peer = peer.await;
    app.register(peer.record()).await;
    let mut messages = vec![json!({"role": "user", "content": "a=0.9 Adk=0.9"})];
    let request = json!({"model": "router", "input": messages});
    let mut sent = app.stream("/v1/responses", request).await.rest().await;
    messages.push(sent.pop().unwrap().1["response"]["output"][0].take());
    assert!(messages[1].to_string().contains("Half"));
    messages.push(json!({"role": "user", "content": "a=0.9"}));
    let request = json!({"model": "router", "input": messages});
    app.post("/v1/responses", request).await.expect(200);
    assert_eq!(
        agents.last().json["history"][1],
        json!({"role": "assistant", "content": "a answers", "agent": "a"})
    );
}

#[tokio::test]
async fn an_answer_that_is_regenerated_unchanged_keeps_its_author() {
    let (app, _model, agents) = routing("", &["a"]).await;
    let peer = Peer::start(Kind::Adk).await;
    app.register(peer.record()).await;
    let mut chat = Chat::default();
    chat.say(&app, "Adk=0.9").await;
    chat.clone().say(&app, "a=0.9").await;
    chat.say(&app, "a=0.9").await;
    assert_eq!(
        authors(&app, &agents, &mut chat).await,
        json!([null, "Adk", null, "a"])
    );
}
