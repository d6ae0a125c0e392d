//! Tests of `split_input` and `merge_agent`.

mod merge;
mod split;

use serde_json::{Value, json};

use crate::support::{Mock, TestApp};

const MODES: [&str; 4] = ["NONE", "SEQUENTIAL", "PARALLEL", "PARALLEL_SUBSCRIBE"];

/// Returns the body of each call to an agent of [`Mock::agents`].
fn calls(agents: &Mock, name: &str) -> Vec<Value> {
    let own = agents.seen().into_iter().filter(|it| it.path[1..] == *name);
    own.map(|it| it.json).collect()
}

fn chat(messages: &[&str]) -> Value {
    let roles = ["user", "assistant"].into_iter().cycle();
    let messages = roles
        .zip(messages)
        .map(|(role, text)| json!({"role": role, "content": text}));
    json!({"model": "router", "messages": Value::from_iter(messages)})
}

/// Returns the answer to a chat, having checked that a stream adds up to the same.
async fn answer(app: &TestApp, messages: &[&str]) -> String {
    let whole = app
        .post("/v1/chat/completions", chat(messages))
        .await
        .expect(200);
    let whole = whole["choices"][0]["message"]["content"].as_str().unwrap();
    let chunks = app
        .stream("/v1/chat/completions", chat(messages))
        .await
        .rest()
        .await;
    let pieces = chunks
        .iter()
        .filter_map(|(_, it)| it["choices"][0]["delta"]["content"].as_str());
    let without_id = |text: &str| text.split(" (request id").next().unwrap().to_owned();
    assert_eq!(without_id(&String::from_iter(pieces)), without_id(whole));
    without_id(whole)
}
