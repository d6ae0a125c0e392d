//! Tests of chats whose earlier answers hold files, which the client sends back.

use reqwest::Method;
use serde_json::{Value, json};

use super::{CHAT, assistant, strict, user};
use crate::support::{Mock, Reply, TestApp, each, json_reply, routing};

const RESPONSES: &str = "/v1/responses";
/// 1.5 MB in base64.
const IMAGE_BYTES: usize = 2_000_000;

fn link(bytes: usize) -> String {
    format!("![cat](data:image/png;base64,{})", "A+/9".repeat(bytes / 4))
}

async fn register_painter(app: &TestApp, bytes: usize) -> Mock {
    let url = format!("data:image/png;base64,{}", "A+/9".repeat(bytes / 4));
    let message = json!({"content": "Here.", "images": [{"image_url": {"url": url}}]});
    let reply = json!({"choices": [{"message": message}]});
    let painter = Mock::start(move |_| std::future::ready(json_reply(reply.clone()))).await;
    app.register(
        json!({"name": "painter", "protocol": "openai", "url": painter.url, "model": "m"}),
    )
    .await;
    painter
}

async fn send(app: &TestApp, path: &str, model: &str, messages: &[Value]) -> Reply {
    let field = if path == CHAT { "messages" } else { "input" };
    app.post(path, json!({"model": model, field: messages}))
        .await
}

#[tokio::test]
async fn an_image_that_is_sent_back_reaches_agents_and_the_model_as_its_name_with_its_author() {
    let (app, model, agents) = routing("", &["plain"]).await;
    let _painter = register_painter(&app, IMAGE_BYTES).await;
    let provider = strict::register(&app, &["llm"]).await;
    let mut messages = vec![user("painter=0.9")];
    let mut reply = send(&app, CHAT, "router", &messages).await.expect(200);
    messages.extend([reply["choices"][0]["message"].take(), user("plain=0.9")]);
    assert!(messages[1].to_string().len() > IMAGE_BYTES);

    for path in [CHAT, RESPONSES] {
        send(&app, path, "router", &messages).await.expect(200);
        assert!(agents.last().text.len() < 1000);
        assert_eq!(
            agents.last().json["history"][1],
            json!({"role": "assistant", "content": "Here.\n\n[image/png]", "agent": "painter"})
        );
    }
    assert_eq!(
        model.last().json["state"]["previous_turn"]["answer"],
        "Here.\n\n[image/png]"
    );

    messages[2] = user(json!([{"type": "image_url", "image_url": {"url": "https://a.test/x"}}]));
    send(&app, CHAT, "agent/llm", &messages).await.expect(200);
    let forwarded = provider.last().text;
    assert!(forwarded.len() < 1000 && forwarded.contains("[image/png]"));
}

#[tokio::test]
async fn a_chat_goes_on_after_more_images_than_the_memory_budget_could_hold() {
    let (app, _model, agents) = routing("[limits]\nmax_buffered_bytes = 19_000_000", &["a"]).await;
    // The role comes last, as it does from clients that sort their keys.
    let image = json!({"content": link(IMAGE_BYTES), "role": "assistant"});
    let mut messages = vec![[user("a \"}\\"), image]; 10].concat();
    messages.push(user("more"));
    for path in [CHAT, RESPONSES] {
        send(&app, path, "router", &messages).await.expect(200);
        let expected = ["a \"}\\", "[cat]"].repeat(10);
        assert_eq!(
            each(&agents.last().json["history"], "content"),
            json!(expected)
        );
    }
}

#[tokio::test]
async fn only_the_files_of_answers_are_exempt_from_the_size_limit() {
    let limits = "[limits]\nmax_body_bytes = 10_000\nmax_reply_bytes = 50_000";
    let (app, _model, _agents) = routing(limits, &["a"]).await;
    let long = "x".repeat(11_000);
    for (earlier, status) in [
        (vec![assistant(link(66_000)); 3], 200),
        (vec![assistant(link(200_000))], 413),
        (vec![user(link(11_000))], 413),
        (vec![assistant(long.clone())], 413),
        (vec![assistant(link(40) + &long)], 413),
        (vec![assistant(link(40)); 400], 413),
    ] {
        for path in [CHAT, RESPONSES] {
            let messages = [earlier.clone(), vec![user("x")]].concat();
            send(&app, path, "router", &messages).await.expect(status);
        }
    }
    let history = json!({"input": "x", "history": [assistant(link(11_000))]});
    app.post("/route", history).await.expect(413);

    let part = json!({"type": "output_text", "text": link(11_000)});
    let body = json!({"model": "router", "input": [assistant(json!([part])), user("x")]});
    // PHP escapes slashes, and .NET escapes plus signs.
    let body = body.to_string().replace('/', r"\/").replace('+', r"\u002B");
    Reply::to(app.request(Method::POST, RESPONSES).body(body))
        .await
        .expect(200);
}

#[tokio::test]
async fn a_users_own_data_url_is_unchanged() {
    let (app, _model, agents) = routing("[limits]\nmax_body_bytes = 10_000", &["a"]).await;
    let messages = [user(link(40)), assistant(link(20_000)), user(link(80))];
    send(&app, CHAT, "router", &messages).await.expect(200);
    let call = agents.last().json;
    assert_eq!(call["input"], link(80));
    assert_eq!(
        each(&call["history"], "content"),
        json!([link(40), "[cat]"])
    );
}

#[tokio::test]
async fn references_to_answers_with_images_take_no_memory_for_them() {
    let (app, _model, agents) = routing("[limits]\nmax_buffered_bytes = 4_000_000", &["a"]).await;
    let _painter = register_painter(&app, 200_000).await;
    let reply = send(&app, RESPONSES, "agent/painter", &[user("x")]).await;
    let reference = json!({"type": "item_reference", "id": reply.expect(200)["output"][0]["id"]});
    let mut input = vec![[user("x"), reference]; 20].concat();
    input.push(user("x"));
    send(&app, RESPONSES, "agent/a", &input).await.expect(200);
    let answer = &agents.last().json["history"][39];
    assert_eq!(answer["content"], "Here.\n\n[image/png]");
}
