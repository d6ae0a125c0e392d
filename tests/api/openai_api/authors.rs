//! Tests of how a chat's tool results and earlier answers are traced to their agents.

use reqwest::Method;
use serde_json::{Value, json};

use super::llm::{Setup, setup, tool_calls, tools};
use super::{CHAT, chat};
use crate::support::{Mock, TestApp, each, routing};
use crate::teams::teams;

fn user(text: &str) -> Value {
    json!({"role": "user", "content": text})
}

/// Returns the chat, followed by the agent's tool calls and a result for each.
async fn with_tool_round(app: &TestApp, agent: &str, mut messages: Vec<Value>) -> Vec<Value> {
    let request =
        json!({"model": format!("agent/{agent}"), "messages": messages, "tools": tools()});
    let message = app.post(CHAT, request).await.expect(200)["choices"][0]["message"].take();
    messages.push(message.clone());
    for call in message["tool_calls"].as_array().unwrap() {
        messages.push(json!({"role": "tool", "tool_call_id": call["id"], "content": agent}));
    }
    messages
}

/// Returns the chat, followed by the router's answer.
async fn with_answer(app: &TestApp, mut messages: Vec<Value>) -> Vec<Value> {
    let request = json!({"model": "router", "messages": messages});
    messages.push(app.post(CHAT, request).await.expect(200)["choices"][0]["message"].take());
    messages
}

#[tokio::test]
async fn a_tool_result_goes_to_the_agent_that_made_the_call_even_after_a_restart() {
    let Setup {
        app, llm, model, ..
    } = setup().await;
    let mut chats = Vec::new();
    for agent in ["llm", "other_llm"] {
        chats.push((agent, with_tool_round(&app, agent, vec![user("yes")]).await));
    }
    let app = app.restart().await;
    for (agent, messages) in chats {
        with_answer(&app, messages).await;
        let sent = llm.last().json;
        assert_eq!(sent["model"], agent);
        assert_eq!(sent["messages"][1]["tool_calls"], tool_calls());
        assert_eq!(
            each(&sent["messages"], "tool_call_id"),
            json!([null, null, "call_0", "call_1"])
        );
    }
    assert_eq!(model.seen().len(), 0);
}

#[tokio::test]
async fn a_tool_result_for_an_agent_that_is_gone_reaches_no_other() {
    let Setup { app, llm, .. } = &setup().await;
    let messages = with_tool_round(app, "llm", vec![user("other_llm=0.9")]).await;
    app.delete("/agents/llm").await.expect(204);
    let request = json!({"model": "router", "messages": messages});
    let refused = app.post(CHAT, request).await.expect(400);
    assert_eq!(refused["error"]["param"], "messages[3]");
    assert_eq!(llm.seen().len(), 1);
}

#[tokio::test]
async fn an_agent_that_may_not_see_an_exchange_does_not_get_its_tool_calls_either() {
    let (app, _model, _agents) = routing("[routing]\nshare_history = 'own'", &["plain"]).await;
    let llm = super::llm::register(&app).await;
    let mut messages = Vec::new();
    for agent in ["llm", "other_llm", "llm"] {
        messages.push(user(&format!("to {agent}")));
        messages = with_answer(&app, with_tool_round(&app, agent, messages).await).await;
    }
    let round = json!(["to llm", null, "llm", "llm"]);
    let round = round.as_array().unwrap();
    assert_eq!(
        each(&llm.last().json["messages"], "content"),
        json!([round, &[json!("got: llm")][..], round].concat())
    );
}

#[tokio::test]
async fn the_same_words_in_another_users_chat_do_not_change_who_answered() {
    let (app, _model, _agents) = routing("", &["unused"]).await;
    let agents = Mock::start(async |_| "Done.").await;
    app.register(agents.named(&["a", "b", "reader"])).await;
    let yes = |who: Value, earlier: &[Value]| {
        let mut request = chat("", "");
        request["user"] = who;
        request["messages"] = json!([earlier, &[user("yes")]].concat());
        request
    };
    let cases = [
        (yes("ann".into(), &[]), "a", json!("a")),
        (yes("bo".into(), &[]), "b", json!("b")),
        (yes(Value::Null, &[user("a refund?")]), "a", json!("a")),
        (yes(Value::Null, &[user("a holiday?")]), "b", json!("b")),
        // Nothing tells these two chats apart.
        (yes(Value::Null, &[]), "a", Value::Null),
        (yes(Value::Null, &[]), "b", Value::Null),
    ];
    for (mut request, agent, _) in cases.clone() {
        request["model"] = format!("agent/{agent}").into();
        app.post(CHAT, request).await.expect(200);
    }
    for (mut request, _, author) in cases {
        request["model"] = "agent/reader".into();
        let messages = request["messages"].as_array_mut().unwrap();
        messages.extend([
            json!({"role": "assistant", "content": "Done."}),
            user("and?"),
        ]);
        app.post(CHAT, request.clone()).await.expect(200);
        let history = agents.last().json["history"].take();
        let answer = history.as_array().unwrap().last().unwrap();
        assert_eq!(answer["agent"], author, "{request}");
    }
}

#[tokio::test]
async fn a_tool_result_reaches_another_agent_only_if_it_may_see_the_callers_exchanges() {
    let config = "[routing]\nfallback_agent = 'other_llm'\nfallback_on_unavailable = true";
    let (mut app, _model, _agents) = teams(config).await;
    let llm = super::llm::register(&app).await;
    let patch = async |app: &mut TestApp, agent: &str, patch: Value| {
        let path = format!("/agents/{agent}");
        app.send(Method::PATCH, &path, patch).await.expect(200);
    };
    patch(&mut app, "llm", json!({"tags": ["hr"]})).await;
    patch(&mut app, "other_llm", json!({"tags": ["shop"]})).await;
    let messages = with_tool_round(&app, "llm", vec![user("yes")]).await;
    let handoff = json!({"model": "agent/other_llm", "messages": messages});
    let refused = app.post(CHAT, handoff.clone()).await.expect(400);
    assert_eq!(refused["error"]["param"], "messages[3]");

    patch(&mut app, "llm", json!({"url": "http://127.0.0.1:1/"})).await;
    let routed = json!({"model": "router", "messages": messages});
    app.post(CHAT, routed).await.expect(502);
    assert_eq!(llm.seen().len(), 1);

    patch(&mut app, "other_llm", json!({"tags": ["hr"]})).await;
    app.post(CHAT, handoff).await.expect(200);
}
