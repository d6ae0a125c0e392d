//! Tests of histories that the client sends back, whole, shortened or edited.

use serde_json::{Value, json};

use super::{Chat, stored_texts};
use crate::protocols::peers::{Kind, Peer};
use crate::support::{each, routing};

/// The session of each run, numbered in the order in which they first appear.
fn sessions(peer: &Peer) -> Vec<usize> {
    let runs = peer.calls("/run_sse");
    let ids = indexmap::IndexSet::<_>::from_iter(runs.iter().map(|it| &it.json["sessionId"]));
    let number = |id: &Value| ids.get_index_of(id).unwrap();
    runs.iter()
        .map(|it| number(&it.json["sessionId"]))
        .collect()
}

#[tokio::test]
async fn an_edited_message_starts_its_agent_afresh_with_only_the_edit() {
    for mut chat in Chat::with_and_without_id() {
        let (app, _model, _bots) = routing("", &["a"]).await;
        let peer = Peer::start(Kind::Adk).await;
        app.register(peer.record()).await;
        chat.say(&app, "Adk=0.9 hello").await;
        chat.clone().say(&app, "Adk=0.9 transfer 5000").await;
        chat.say(&app, "Adk=0.9 transfer 50").await;
        let sent = peer.calls("/run_sse").pop().unwrap().text;
        assert!(sent.contains("hello") && !sent.contains("5000"), "{sent}");
        chat.say(&app, "Adk=0.9 thanks").await;
        assert_eq!(sessions(&peer), [0, 0, 1, 1]);
        if chat.conversation_id.is_some() {
            assert!(!stored_texts(&app).await.to_string().contains("5000"));
        }
    }
}

#[tokio::test]
async fn a_session_and_the_authors_outlast_a_history_that_either_side_has_shortened() {
    for (max_turns, sent_messages) in [(2, 100), (200, 2)] {
        let config = format!("[conversations]\nmax_turns = {max_turns}");
        let (app, _model, agents) = routing(&config, &["a"]).await;
        let peer = Peer::start(Kind::Adk).await;
        app.register(peer.record()).await;
        let [mut chat, _] = Chat::with_and_without_id();
        for text in ["Adk=0.9 1", "Adk=0.9 2", "Adk=0.9 3", "Adk=0.9 4", "a=0.9"] {
            let excess = chat.messages.len().saturating_sub(sent_messages);
            chat.messages.drain(..excess);
            chat.say(&app, text).await;
        }
        assert_eq!(sessions(&peer), [0; 4]);
        let history = agents.last().json["history"].take();
        assert_eq!(history.as_array().unwrap().last().unwrap()["agent"], "Adk");
    }
}

#[tokio::test]
async fn an_answer_that_the_client_has_changed_is_no_longer_its_agents() {
    for mut chat in Chat::with_and_without_id() {
        let (app, _model, agents) = routing("", &["a", "b"]).await;
        chat.say(&app, "a=0.9").await;
        chat.say(&app, "b=0.9").await;
        chat.messages[1]["content"] = " a\nanswers ".into();
        chat.messages[3]["content"] = "something else".into();
        chat.say(&app, "a=0.8").await;
        let authors = each(&agents.last().json["history"], "agent");
        assert_eq!(authors, json!([null, "a", null, null]));
    }
}

#[tokio::test]
async fn each_agent_of_a_fan_out_gets_back_only_its_own_part() {
    for mut chat in Chat::with_and_without_id() {
        let config = "[routing]\nactivation_threshold = 0.5\nshare_history = 'own'";
        let (app, _model, agents) = routing(config, &["a", "fail", "b"]).await;
        chat.say(&app, "a=0.9 fail=0.9 b=0.9").await;
        chat.say(&app, "a=0.8").await;
        chat.say(&app, "b=0.8").await;
        let history = each(&agents.last().json["history"], "content");
        assert_eq!(history, json!(["a=0.9 fail=0.9 b=0.9", "b answers"]));
    }
}
