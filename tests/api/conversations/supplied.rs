//! Tests of histories that the client sends back, whole, shortened or edited.

use serde_json::{Value, json};

use super::{Chat, stored_texts};
use crate::protocols::peers::{Kind, Peer, events, status};
use crate::support::{Mock, each, routing};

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
    for (max_turns, sent_messages) in [(2, 100), (200, 2), (200, 3)] {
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

#[tokio::test]
async fn a_message_that_was_not_answered_leaves_the_session_only_if_it_is_taken_back() {
    for (next, expected) in [("Adk=0.9 5000", [0, 0, 0]), ("Adk=0.9 50", [0, 0, 1])] {
        for mut chat in Chat::with_and_without_id() {
            let (app, _model, _bots) = routing("", &["a"]).await;
            let peer = Peer::with(Kind::Adk, |seen| {
                (seen.number == 2).then(|| status(503, json!({})))
            });
            let peer = peer.await;
            app.register(peer.record()).await;
            chat.say(&app, "Adk=0.9 hello").await;
            assert!(chat.clone().say(&app, "Adk=0.9 5000").await["error"].is_object());
            chat.say(&app, next).await;
            assert_eq!(sessions(&peer), expected, "{next}");
        }
    }
}

#[tokio::test]
async fn the_session_that_an_edit_replaces_is_deleted() {
    let (app, _model, _bots) = routing("", &["a"]).await;
    let peer = Peer::start(Kind::Adk).await;
    app.register(peer.record()).await;
    let [mut chat, _] = Chat::with_and_without_id();
    chat.say(&app, "Adk=0.9 hello").await;
    chat.clone().say(&app, "Adk=0.9 transfer 5000").await;
    assert!(peer.calls("DELETE").is_empty());
    chat.say(&app, "Adk=0.9 transfer 50").await;
    let first = peer.calls("/run_sse")[0].json["sessionId"].clone();
    let deleted = peer.called("DELETE").await.path;
    assert!(deleted.ends_with(first.as_str().unwrap()), "{deleted}");
}

#[tokio::test]
async fn a_session_agent_is_told_of_an_exchange_whose_agent_is_not_known() {
    let (app, _model, _bots) = routing("", &["a"]).await;
    let peer = Peer::start(Kind::Adk).await;
    app.register(peer.record()).await;
    let [mut chat, _] = Chat::with_and_without_id();
    chat.say(&app, "Adk=0.9 hello").await;
    chat.say(&app, "a=0.9 my number is 42").await;
    chat.messages[3]["content"] = "a ans".into();
    chat.say(&app, "Adk=0.9 call me").await;
    let sent = peer.calls("/run_sse").pop().unwrap().text;
    assert!(sent.contains("is 42") && !sent.contains("hello"), "{sent}");
}

#[tokio::test]
async fn an_image_within_an_answers_text_is_not_stored_or_passed_on() {
    for mut chat in Chat::with_and_without_id() {
        let (app, _model, agents) = routing("", &["a"]).await;
        let answer = format!("![cat](data:image/png;base64,{})", "A".repeat(8000));
        let painter = Mock::start(move |_| std::future::ready(answer.clone())).await;
        app.register(painter.named(&["painter"])).await;
        chat.say(&app, "painter=0.9").await;
        chat.say(&app, "a=0.9").await;
        assert_eq!(
            agents.last().json["history"][1],
            json!({"role": "assistant", "content": "[cat]", "agent": "painter"})
        );
    }
}

#[tokio::test]
async fn identical_chats_that_name_no_user_are_told_apart_by_their_context_and_instructions() {
    let (app, _model, _bots) = routing("", &["a"]).await;
    let peer = Peer::with(Kind::Adk, |seen| {
        let answer = json!({"author": "app", "content": {"parts": [{"text": "Hi"}]}});
        (seen.path == "/run_sse").then(|| events(&[answer]))
    });
    let peer = peer.await;
    app.register(peer.record()).await;
    let ask = async |account: &str, customer: &str, texts: &[&str]| {
        let roles = ["user", "assistant"].into_iter().cycle();
        let turns = [("system", &customer)].into_iter().chain(roles.zip(texts));
        let messages = Value::from_iter(turns.map(|it| json!({"role": it.0, "content": it.1})));
        let request = json!({"model": "agent/Adk", "messages": messages, "user": "", "metadata": {"account": account}});
        app.post("/v1/chat/completions", request).await.expect(200);
    };
    ask("1", "Ann", &["Hello"]).await;
    ask("1", "Bob", &["Hello"]).await;
    for (account, customer) in [("2", "Ann"), ("1", "Bob"), ("1", "Bob")] {
        ask(account, customer, &["Hello", "Hi", "My balance?"]).await;
    }
    assert_eq!(sessions(&peer), [0, 1, 2, 1, 3]);
}

#[tokio::test]
async fn a_failed_turn_does_not_keep_the_session_of_a_chat_with_other_instructions() {
    let (app, _model, _bots) = routing("", &["fail"]).await;
    let peer = Peer::start(Kind::Adk).await;
    app.register(peer.record()).await;
    let mut chat = Chat::default();
    (chat.messages).push(json!({"role": "system", "content": "Ann"}));
    chat.say(&app, "Adk=0.9 hello").await;
    chat.messages[0]["content"] = "Bob".into();
    assert!(chat.say(&app, "fail=0.9").await["error"].is_object());
    chat.say(&app, "Adk=0.9 my balance?").await;
    assert_eq!(sessions(&peer), [0, 1]);
}
