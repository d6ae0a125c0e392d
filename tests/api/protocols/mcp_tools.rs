//! Tests of finding an MCP tool and the arguments to call it with, alone and in an import.

use axum::response::IntoResponse;
use serde_json::{Value, json};

use super::peers::{Kind, Peer, error, result, status, tool};
use super::{failure, message, serving};
use crate::support::{Ran, TestApp, command, each, json_reply, routing};

/// Starts a server with tools of several shapes, each of which returns its arguments.
async fn toolbox() -> Peer {
    Peer::with(Kind::Mcp, |seen| {
        let text = json!({"type": "string"});
        let state = json!({"type": "string", "enum": ["open", "closed"]});
        let schemas = json!({
            "get_me": {"type": "object"},
            "ping": {"type": "object", "properties": {}},
            "list_issues": {"properties": {"state": state}, "required": ["state"]},
            "search": {"properties": {"query": text, "state": state}},
            "add": {"properties": {"a": {"type": "number"}, "b": {"type": "number"}}, "required": ["a", "b"]},
        });
        let tools = schemas.as_object().unwrap().iter();
        let tools: Value = tools.map(|(name, schema)| json!({"name": name, "inputSchema": schema})).collect();
        let reply = match seen.json["method"].as_str()? {
            "tools/list" => json!({"tools": tools}),
            "tools/call" => json!({"structuredContent": {"got": seen.json["params"]["arguments"]}}),
            _ => return None,
        };
        Some(json_reply(result(seen, reply)))
    })
    .await
}

fn agent(peer: &Peer, tool: &str) -> Value {
    json!({"protocol": "mcp", "url": peer.url, "tool": tool})
}

async fn arguments(app: &TestApp, agent: &str, input: Value) -> Value {
    app.route(json!({"input": input, "agent": agent})).await["output"]["got"].take()
}

async fn import(app: &TestApp, agents: &[Value]) -> Ran {
    let lines: String = agents.iter().map(|agent| format!("{agent}\n")).collect();
    let mut import = command();
    import.args(["agents", "import", "-", "--server", &app.url]);
    Ran::of(&mut import, lines.as_bytes()).await
}

#[tokio::test]
async fn a_tool_without_arguments_is_called_with_none_and_an_enum_never_gets_the_text() {
    let peer = toolbox().await;
    let agents = ["get_me", "ping", "search"].map(|tool| agent(&peer, tool));
    let (app, _model) = serving("", agents).await;
    let app = app.restart().await;
    for tool in ["get_me", "ping"] {
        assert_eq!(arguments(&app, tool, "who am I?".into()).await, json!({}));
    }
    assert_eq!(
        arguments(&app, "search", "bugs".into()).await,
        json!({"query": "bugs"})
    );
}

#[tokio::test]
async fn a_tool_that_cannot_take_a_sentence_is_refused_with_a_body_that_works() {
    let peer = toolbox().await;
    let (app, _model, _) = routing("", &[]).await;
    for (tool, input, expected) in [
        (
            "list_issues",
            json!("what is open?"),
            json!({"state": "open"}),
        ),
        ("add", json!({"a": 1, "b": 2}), json!({"a": 1, "b": 2})),
    ] {
        let mut record = agent(&peer, tool);
        let refusal = app.post("/agents", record.clone()).await;
        let (_, advice) = refusal
            .problem(422, "invalid_request")
            .split_once("give a body such as ")
            .unwrap();
        record["body"] = serde_json::from_str(advice.split(';').next().unwrap()).unwrap();
        app.register(record).await;
        assert_eq!(arguments(&app, tool, input).await, expected);
    }
}

#[tokio::test]
async fn a_tool_that_is_discovered_on_its_first_call_gets_the_same_advice() {
    let peer = toolbox().await;
    let url = format!("{}/{{{{context.team}}}}", peer.url);
    let record = json!({"name": "a", "protocol": "mcp", "url": url, "tool": "list_issues"});
    let (app, _model) = serving("", record).await;
    let error = failure(&app, json!({"input": "hi", "context": {"team": "red"}})).await;
    let advice = r#"give a body such as {"state":"open"}; state is one of "open", "closed""#;
    assert!(message(&error).ends_with(advice), "{error}");
}

#[tokio::test]
async fn an_empty_cursor_that_stands_for_the_last_page_ends_the_list() {
    for (kind, rejects_it) in [
        (Kind::Mcp, false),
        (Kind::McpOlder, false),
        (Kind::McpOlder, true),
    ] {
        let peer = Peer::with(kind, move |seen| {
            if rejects_it && seen.json["params"]["cursor"] == "" {
                return Some(json_reply(error(seen, -32602, "Invalid cursor")));
            }
            let page =
                json!({"tools": [tool("echo", json!({"type": "string"}))], "nextCursor": ""});
            (seen.json["method"] == "tools/list").then(|| json_reply(result(seen, page)))
        })
        .await;
        let (app, _model) = serving("", peer.record()).await;
        assert_eq!(app.route(json!({"input": "hi"})).await["output"], "got: hi");
        assert_eq!(peer.calls("tools/list").len(), 2);
    }
}

#[tokio::test]
async fn the_pages_of_a_tool_list_together_are_held_to_the_reply_limit() {
    let peer = Peer::with(Kind::Mcp, |seen| {
        let tool = tool("echo", json!({"description": "d".repeat(30_000)}));
        let page = json!({"tools": [tool], "nextCursor": seen.number.to_string()});
        (seen.json["method"] == "tools/list").then(|| json_reply(result(seen, page)))
    })
    .await;
    let (app, _model, _) = routing("[limits]\nmax_reply_bytes = 100000", &[]).await;
    let refusal = app.post("/agents", peer.record()).await;
    assert!(
        refusal
            .problem(422, "invalid_request")
            .contains("max_reply_bytes")
    );
}

#[tokio::test]
async fn a_tool_list_that_never_ends_is_refused() {
    let peer = Peer::with(Kind::Mcp, |seen| {
        let page = json!({"tools": [], "nextCursor": seen.number.to_string()});
        (seen.json["method"] == "tools/list").then(|| json_reply(result(seen, page)))
    })
    .await;
    let (app, _model, _) = routing("", &[]).await;
    let refusal = app.post("/agents", peer.record()).await;
    assert!(
        refusal
            .problem(422, "invalid_request")
            .contains("more than 100 pages")
    );
}

#[tokio::test]
async fn an_older_server_that_forbids_the_probe_registers() {
    let peer = Peer::with(Kind::McpOlder, |seen| {
        (seen.json["method"] == "server/discover").then(|| status(403, json!("Forbidden")))
    })
    .await;
    let (app, _model) = serving("", peer.record()).await;
    assert_eq!(app.route(json!({"input": "hi"})).await["output"], "got: hi");

    let closed = Peer::with(Kind::Mcp, |_| Some(status(403, json!("Bad key")))).await;
    let refusal = app.post("/agents", closed.record()).await;
    assert!(
        refusal
            .problem(422, "invalid_request")
            .contains("403 Forbidden: \"Bad key\"")
    );
}

#[tokio::test]
async fn the_error_for_a_redirect_names_its_target() {
    let peer = Peer::with(Kind::Mcp, |seen| {
        let moved = ([("location", "/mcp/?key=hush")], status(307, json!({})));
        (seen.path == "/mcp").then(|| moved.into_response())
    })
    .await;
    let (app, _model, _) = routing("", &[]).await;
    let mut record = peer.record();
    record["url"] = format!("{}/mcp", peer.url).into();
    let refusal = app.post("/agents", record.clone()).await;
    let detail = refusal.problem(422, "invalid_request");
    let (_, target) = detail.split_once("it redirects to ").unwrap();
    assert_eq!(target, format!("{}/mcp/", peer.url));
    record["url"] = target.into();
    app.register(record).await;
}

#[tokio::test]
async fn a_list_of_agents_is_refused_with_every_one_that_cannot_be_used() {
    let peer = toolbox().await;
    let (app, _model, _) = routing("", &[]).await;
    let agents = ["add", "search", "list_issues"].map(|tool| agent(&peer, tool));
    let problem = app.post("/agents", agents.into()).await.expect(422);
    assert_eq!(
        each(&problem["errors"], "field"),
        json!(["[0].url", "[2].url"])
    );
}

#[tokio::test]
async fn an_import_reports_every_refused_tool_with_its_own_advice() {
    let peer = toolbox().await;
    for is_named in [false, true] {
        let (app, _model, _) = routing("", &[]).await;
        let agents = ["add", "search", "list_issues", "absent", "get_me"].map(|tool| {
            let mut agent = agent(&peer, tool);
            agent["name"] = is_named.then_some(tool).into();
            agent
        });
        let ran = import(&app, &agents)
            .await
            .exits(2)
            .says("errors in 3 agents");
        let lines: Vec<&str> = ran.stderr.lines().collect();
        for (line, (start, advice)) in lines.iter().zip([
            ("line 1: add: ", r#"{"a":"{{input.a}}","b":"{{input.b}}"}"#),
            ("line 3: list_issues: ", r#"{"state":"open"}"#),
            ("line 4: absent: ", "its tools are [get_me, "),
        ]) {
            assert!(line.contains(start) && line.contains(advice), "{line}");
        }
        assert_eq!(lines.len(), 4, "{lines:?}");
        assert_eq!(app.get("/agents").await.json["agents"], json!([]));
    }
}
