//! Requests to `/mcp` and `/a2a`, and agents that give their clients more than text.

use axum::body::Body;
use axum::response::IntoResponse;
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};

use super::{Mock, Seen, TestApp, json_reply};

pub fn rpc(method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": 7, "method": method, "params": params})
}

pub fn tool_call(name: &str, arguments: Value) -> Value {
    rpc("tools/call", json!({"name": name, "arguments": arguments}))
}

/// Returns the parameters of an A2A message with this text. `fields` are added to the message.
pub fn message(text: &str, fields: Value) -> Value {
    let mut message = json!({"messageId": "m", "role": "ROLE_USER", "parts": [{"text": text}]});
    let own = message.as_object_mut().unwrap();
    own.extend(fields.as_object().unwrap().clone());
    json!({"message": message})
}

/// Registers `asker`, which asks a question and then takes the answer; `painter`, which returns an image;
/// `counter`, which returns data; and `typist`, which streams a word and never ends.
pub async fn register_varied(app: &TestApp) -> Mock {
    let agents = Mock::start(async |seen: Seen| match &seen.path[1..] {
        "asker" if seen.json["history"].is_null() => {
            ([("x-agent-status", "input_required")], "Which currency?").into_response()
        }
        "asker" => format!("Paid in {}", seen.json["input"].as_str().unwrap()).into_response(),
        "painter" => ([("content-type", "image/png")], "PNG").into_response(),
        "counter" => json_reply(json!({"count": 3})),
        _ => {
            let first = stream::iter([Ok::<_, String>("Once")]);
            let body = Body::from_stream(first.chain(stream::pending()));
            ([("content-type", "text/plain")], body).into_response()
        }
    })
    .await;
    app.register(agents.named(&["asker", "painter", "counter", "typist"]))
        .await;
    agents
}

/// Returns how many requests to this route have ended with this status.
pub async fn counted(app: &TestApp, route: &str, status: u16) -> u32 {
    let series = format!("router_requests_total{{route=\"{route}\",status=\"{status}\"}} ");
    let metrics = app.get("/metrics").await.text;
    let count = metrics.lines().find_map(|line| line.strip_prefix(&series));
    count.map_or(0, |count| count.parse().unwrap())
}
