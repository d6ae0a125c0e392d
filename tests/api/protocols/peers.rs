//! Mock agents that are as strict as the real servers. Each answers `got: TEXT` in two chunks,
//! unless the text's last word is `fail`, `cut` (the stream ends early) or `hang`.

use std::convert::Infallible;
use std::ops::Deref;

use axum::body::Body;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use crate::support::{Mock, Seen, eventually, json_reply};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Openai,
    A2a,
    A2aOlder,
    A2aRest,
    Adk,
    Mcp,
    McpOlder,
}

pub const KINDS: [Kind; 7] = {
    use Kind::*;
    [Openai, A2a, A2aOlder, A2aRest, Adk, Mcp, McpOlder]
};

pub struct Peer {
    pub kind: Kind,
    mock: Mock,
    /// Set when the router closes a reply that hangs.
    pub closed: CancellationToken,
}

impl Deref for Peer {
    type Target = Mock;

    fn deref(&self) -> &Mock {
        &self.mock
    }
}

impl Peer {
    pub async fn start(kind: Kind) -> Self {
        Self::with(kind, |_| None).await
    }

    /// Starts a mock that replies with `instead`, or as usual when `instead` returns `None`.
    pub async fn with(
        kind: Kind,
        instead: impl Fn(&Seen) -> Option<Response> + Send + Sync + 'static,
    ) -> Self {
        let closed = CancellationToken::new();
        let token = closed.clone();
        let mock = Mock::start(move |seen: Seen| {
            let usual = || match kind {
                Kind::Openai => openai(&seen, &token),
                Kind::A2a | Kind::A2aOlder | Kind::A2aRest => a2a(kind, &seen, &token),
                Kind::Adk => adk(&seen, &token),
                Kind::Mcp | Kind::McpOlder => mcp(kind, &seen, &token),
            };
            std::future::ready(instead(&seen).unwrap_or_else(usual))
        });
        Self {
            kind,
            mock: mock.await,
            closed,
        }
    }

    pub async fn all() -> Vec<Self> {
        futures_util::future::join_all(KINDS.map(Self::start)).await
    }

    pub fn name(&self) -> String {
        format!("{:?}", self.kind)
    }

    pub fn record(&self) -> Value {
        let name = self.name();
        let url = &self.url;
        match self.kind {
            Kind::Openai => {
                json!({"name": name, "protocol": "openai", "url": format!("{url}/v1"), "model": "m"})
            }
            Kind::Adk => json!({"name": name, "protocol": "adk", "url": url, "app": "app"}),
            Kind::Mcp | Kind::McpOlder => {
                json!({"name": name, "protocol": "mcp", "url": url, "tool": "echo"})
            }
            _ => json!({"name": name, "protocol": "a2a", "url": url}),
        }
    }

    /// Returns the requests so far whose JSON-RPC method, HTTP method or path is `what`.
    pub fn calls(&self, what: &str) -> Vec<Seen> {
        let is_it =
            |seen: &Seen| seen.json["method"] == what || seen.method == what || seen.path == what;
        self.seen().into_iter().filter(is_it).collect()
    }

    /// Waits for the first request that matches `what`, and returns it.
    pub async fn called(&self, what: &str) -> Seen {
        eventually(async || !self.calls(what).is_empty()).await;
        self.calls(what).remove(0)
    }
}

pub fn status(code: u16, body: Value) -> Response {
    (StatusCode::from_u16(code).unwrap(), json_reply(body)).into_response()
}

/// Builds a JSON-RPC response to a request.
pub fn result(seen: &Seen, result: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": seen.json["id"], "result": result})
}

pub fn error(seen: &Seen, code: i64, message: &str) -> Value {
    json!({"jsonrpc": "2.0", "id": seen.json["id"], "error": {"code": code, "message": message}})
}

/// Builds a stream of these events. A string is sent without its quotes.
pub fn events(events: &[Value]) -> Response {
    stream_of(events, None)
}

fn stream_of(events: &[Value], hang: Option<&CancellationToken>) -> Response {
    let data = |event: &Value| {
        event
            .as_str()
            .map_or_else(|| event.to_string(), String::from)
    };
    let frames: Vec<String> = events
        .iter()
        .map(|e| format!(": ping\r\n\r\ndata: {}\r\n\r\n", data(e)))
        .collect();
    let hanging = stream::iter(hang.map(|token| token.clone().drop_guard()));
    let hanging = hanging.then(async |_guard| std::future::pending().await);
    let body = Body::from_stream(stream::iter(frames).chain(hanging).map(Ok::<_, Infallible>));
    ([("content-type", "text/event-stream; charset=utf-8")], body).into_response()
}

/// Streams the events up to the first chunk of text, and then does what the text's last word says.
fn scripted(
    text: &str,
    start: &[Value],
    rest: &[Value],
    failure: Value,
    closed: &CancellationToken,
) -> Response {
    match text.rsplit(' ').next().unwrap() {
        "fail" => events(&[start, &[failure]].concat()),
        "cut" => events(start),
        "hang" => stream_of(start, Some(closed)),
        _ => events(&[start, rest].concat()),
    }
}

fn openai(seen: &Seen, closed: &CancellationToken) -> Response {
    assert_eq!(seen.path, "/v1/chat/completions");
    let last = seen.json["messages"].as_array().unwrap().last().unwrap();
    // Repeating another agent's quoted question would count as asking it.
    let lines = last["content"].as_str().unwrap().split_inclusive('\n');
    let text = &*String::from_iter(lines.filter(|line| !line.starts_with("> ")));
    let failure = json!({"error": {"message": "it broke"}});
    if seen.json["stream"] != true {
        let message = json!({"role": "assistant", "content": format!("got: {text}")});
        return match text {
            "fail" => json_reply(failure),
            "cut" => json_reply(r#"{"choices": ["#.into()),
            "hang" => stream_of(&[], Some(closed)),
            _ => json_reply(json!({"choices": [{"message": message, "finish_reason": "stop"}]})),
        };
    }
    let chunk = |delta| json!({"choices": [{"delta": delta, "finish_reason": null}]});
    let start = [
        chunk(json!({"role": "assistant", "content": null, "reasoning": "hmm"})),
        chunk(json!({"content": "got: "})),
    ];
    let rest = [
        chunk(json!({"content": text})),
        json!({"choices": [{"delta": {}, "finish_reason": "stop"}]}),
        json!({"choices": [], "usage": {"total_tokens": 2}}),
        "[DONE]".into(),
    ];
    scripted(text, &start, &rest, failure, closed)
}

/// Returns a card that, like many real ones, advertises an address that is not its server's.
pub fn card(kind: Kind) -> Value {
    let mut card = json!({
        "name": "Billing & Co", "description": "Invoices", "capabilities": {"streaming": true},
        "skills": [{"description": "Refunds", "examples": ["I paid twice"]}],
    });
    let url = "http://agent.invalid:8000/a2a";
    if kind == Kind::A2aOlder {
        (card["url"], card["protocolVersion"]) = (url.into(), "0.3.0".into());
    } else {
        let binding = if kind == Kind::A2aRest {
            "HTTP+JSON"
        } else {
            "JSONRPC"
        };
        card["supportedInterfaces"] = json!([{"url": url, "protocolBinding": binding, "protocolVersion": "1.0", "tenant": "acme"}]);
    }
    card
}

fn a2a(kind: Kind, seen: &Seen, closed: &CancellationToken) -> Response {
    let is_older = kind == Kind::A2aOlder;
    let card_name = if is_older {
        "agent.json"
    } else {
        "agent-card.json"
    };
    if seen.method == "GET" {
        let is_card = seen.path == format!("/.well-known/{card_name}");
        return if is_card {
            json_reply(card(kind))
        } else {
            status(404, json!({}))
        };
    }
    let params = if kind == Kind::A2aRest {
        &seen.json
    } else {
        &seen.json["params"]
    };
    let message = &params["message"];
    let has_version = seen.header("a2a-version") == Some("1.0");
    let is_understood = match (kind, &*seen.path, seen.json["method"].as_str()) {
        (Kind::A2aOlder, "/a2a", Some("message/stream")) => {
            !has_version && message["role"] == "user"
        }
        (Kind::A2a, "/a2a", Some("SendStreamingMessage"))
        | (Kind::A2aRest, "/a2a/acme/message:stream", _) => {
            has_version && message["role"] == "ROLE_USER" && params["tenant"] == "acme"
        }
        _ => false,
    };
    if !is_understood {
        return json_reply(error(seen, -32601, "Method not found"));
    }
    let event = |wrapper: &str, mut event: Value| {
        event[if wrapper == "task" { "id" } else { "taskId" }] = "t1".into();
        event["contextId"] = "c1".into();
        match kind {
            Kind::A2aOlder => result(seen, event),
            Kind::A2a => result(seen, json!({wrapper: event})),
            _ => json!({wrapper: event}),
        }
    };
    let state = |wrapper, state: &str, words: &str| {
        let current = format!("TASK_STATE_{}", state.to_uppercase().replace('-', "_"));
        let state = if is_older { state } else { &current };
        event(
            wrapper,
            json!({"status": {"state": state, "message": {"parts": [{"text": words}]}}}),
        )
    };
    let piece = |text: &str, append: bool| {
        let artifact = json!({"artifactId": "a", "parts": [{"text": text}]});
        event(
            "artifactUpdate",
            json!({"artifact": artifact, "append": append.then_some(true)}),
        )
    };
    let text = message["parts"][0]["text"].as_str().unwrap();
    let first = if message["taskId"].is_string() {
        state("task", "input-required", "Which currency?")
    } else {
        state("task", "submitted", "Thinking...")
    };
    if text.ends_with("convert") {
        return events(&[
            first,
            state("statusUpdate", "input-required", "Which currency?"),
        ]);
    }
    let rest = [
        piece(text, true),
        state("statusUpdate", "completed", "Done"),
    ];
    let failure = state("statusUpdate", "failed", "it broke");
    scripted(
        text,
        &[first, piece("got: ", false)],
        &rest,
        failure,
        closed,
    )
}

fn adk(seen: &Seen, closed: &CancellationToken) -> Response {
    if seen.path != "/run_sse" {
        return json_reply(json!({}));
    }
    let text = seen.json["newMessage"]["parts"][0]["text"]
        .as_str()
        .unwrap();
    let says = |text: &str, partial: bool| {
        let parts = json!([{"text": "hmm", "thought": true}, {"text": text}]);
        json!({"author": "app", "partial": partial, "content": {"parts": parts}})
    };
    let whole = says(&format!("got: {text}"), false);
    let failure = json!({"error": "it broke"});
    if seen.json["streaming"] == true {
        scripted(
            text,
            &[says("got: ", true)],
            &[says(text, true), whole],
            failure,
            closed,
        )
    } else {
        scripted(text, &[], &[whole], failure, closed)
    }
}

pub fn tool(name: &str, property: Value) -> Value {
    json!({"name": name, "description": "Repeats", "inputSchema": {"type": "object", "properties": {"text": property}}})
}

fn mcp(kind: Kind, seen: &Seen, closed: &CancellationToken) -> Response {
    let method = seen.json["method"].as_str().unwrap_or_default();
    let params = &seen.json["params"];
    assert_eq!(
        seen.header("accept"),
        Some("application/json, text/event-stream")
    );
    if kind == Kind::Mcp {
        let version = &params["_meta"]["io.modelcontextprotocol/protocolVersion"];
        if (seen.header("mcp-method"), seen.header("mcp-name"))
            != (Some(method), params["name"].as_str())
            || seen.header("mcp-protocol-version") != Some("2026-07-28")
            || version != "2026-07-28"
        {
            return status(400, error(seen, -32020, "Header mismatch"));
        }
    } else if method != "initialize" && seen.header("mcp-session-id").is_none() {
        let refusal = json!({"jsonrpc": "2.0", "id": "server-error", "error": {"code": -32600, "message": "Missing session ID"}});
        return ([("mcp-session-id", "useless")], status(400, refusal)).into_response();
    }
    let answer = |value| json_reply(result(seen, value));
    match method {
        "server/discover" => answer(json!({
            "resultType": "complete", "supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}},
            "ttlMs": 0, "cacheScope": "private",
        })),
        "initialize" => {
            let server = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "serverInfo": {"name": "s", "version": "1"}});
            (
                [("mcp-session-id", format!("s{}", seen.number))],
                events(&[result(seen, server)]),
            )
                .into_response()
        }
        // An empty cursor is still a cursor.
        "tools/list" if params["cursor"].is_null() => {
            answer(json!({"tools": [tool("other", json!({}))], "nextCursor": ""}))
        }
        "tools/list" => answer(json!({"tools": [tool("echo", json!({"type": "string"}))]})),
        "tools/call" => {
            let text = params["arguments"]["text"].as_str().unwrap();
            let progress = json!({"jsonrpc": "2.0", "method": "notifications/progress", "params": {"progressToken": 1, "progress": 1}});
            let says = |text: &str, is_error: bool| {
                let content = json!([{"type": "text", "text": text}]);
                result(
                    seen,
                    json!({"content": content, "structuredContent": {"result": text}, "isError": is_error}),
                )
            };
            let whole = says(&format!("got: {text}"), false);
            let failure = says("it broke", true);
            scripted(text, &["".into(), progress], &[whole], failure, closed)
        }
        _ => StatusCode::ACCEPTED.into_response(),
    }
}
