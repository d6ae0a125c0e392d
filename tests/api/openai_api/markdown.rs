//! Tests of what a Markdown renderer makes of the messages that the router composes.

use pulldown_cmark::{Event, Parser, Tag};
use serde_json::json;

use super::{MANY, answer, chat};
use crate::support::{Mock, Seen, json_reply, routing};

/// Returns the kinds of the elements in a message, and its text.
fn rendered(markdown: &str) -> (Vec<&'static str>, String) {
    let (mut kinds, mut text) = (Vec::new(), String::new());
    for event in Parser::new(markdown) {
        match event {
            Event::Start(Tag::Heading { .. }) => kinds.push("heading"),
            Event::Start(Tag::CodeBlock(_)) => kinds.push("code"),
            Event::Start(Tag::Link { .. } | Tag::Image { .. }) => kinds.push("link"),
            Event::Start(Tag::Emphasis | Tag::Strong) => kinds.push("emphasis"),
            Event::Text(piece) => text.push_str(&piece),
            _ => {}
        }
    }
    (kinds, text)
}

#[tokio::test]
async fn an_agents_data_is_shown_as_it_is() {
    let (app, _model, _agents) = routing("", &["a"]).await;
    let data = json!({"note": "![x](https://a.test/x) 2*3*4\n```\n<b>"});
    let reply = data.clone();
    let agent = Mock::start(move |_| std::future::ready(json_reply(reply.clone()))).await;
    app.register(agent.named(&["data"])).await;
    let message = answer(&app, chat("agent/data", "x")).await;
    assert_eq!(rendered(&message), (vec!["code"], format!("{data}\n")));
}

#[tokio::test]
async fn a_files_name_and_url_stay_text() {
    let (app, _model, _agents) = routing("", &["a"]).await;
    let name = "__init__ &amp; my_file*2*.py";
    let agent = Mock::start(move |seen: Seen| {
        let parts = json!([
            {"kind": "file", "file": {"uri": "https://a.test/é\n\n# y ![z](b)"}},
            {"kind": "text", "text": "```"},
            {"kind": "file", "file": {"name": name, "bytes": "AA=="}},
        ]);
        let message = json!({"kind": "message", "role": "agent", "parts": parts});
        let url = format!("http://{}/", seen.header("host").unwrap());
        std::future::ready(json_reply(match &*seen.method {
            "GET" => json!({"name": "files", "url": url, "protocolVersion": "0.3.0"}),
            _ => json!({"jsonrpc": "2.0", "id": seen.json["id"], "result": message}),
        }))
    })
    .await;
    app.register(json!({"url": agent.url, "protocol": "a2a"}))
        .await;
    let message = answer(&app, chat("agent/files", "x")).await;
    let text = format!("https://a.test/é%0A%0A#%20y%20![z]%28b%29{name}");
    assert_eq!(rendered(&message), (vec!["code", "link"], text));
}

#[tokio::test]
async fn a_block_that_one_agent_leaves_open_does_not_hold_the_next_agents_section() {
    let (app, _model, agents) = routing(MANY, &["unused"]).await;
    let echo = Mock::start(async |seen: Seen| {
        let input = seen.json["input"].as_str().unwrap();
        input.split_once('|').unwrap().1.to_owned()
    })
    .await;
    app.register(echo.named(&["echo"])).await;
    app.register(agents.named(&["b"])).await;
    for text in [
        "```py\nx = 1",
        "a\n~~~~\n```\n",
        "- item\n  ```\n  x",
        "```\nclosed\n```",
        "<!-- note",
        "<PRE>\nx",
    ] {
        let input = format!("echo=0.9 b=0.9 |{text}");
        let message = answer(&app, chat("router/many", &input)).await;
        assert!(message.starts_with(&format!("### echo\n\n{text}")));
        let (kinds, shown) = rendered(&message);
        assert_eq!(kinds.last(), Some(&"heading"), "{message}");
        assert!(shown.ends_with("bb answers"), "{message}");
    }
}
