//! Tests of `/mcp`. The official clients are in `tests/interop/`.

use reqwest::Method;
use serde_json::{Value, json};

use crate::support::rpc::{counted, register_varied, rpc, tool_call};
use crate::support::{Events, Mock, Model, Reply, TestApp, each, eventually, routing};
use crate::teams::teams;

async fn call(app: &TestApp, tool: &str, arguments: Value) -> Value {
    let reply = app.post("/mcp", tool_call(tool, arguments)).await;
    reply.expect(200)["result"].take()
}

#[track_caller]
fn failure(result: &Value) -> &str {
    assert_eq!(result["isError"], true, "{result}");
    result["content"][0]["text"].as_str().unwrap()
}

async fn description(app: &TestApp, path: &str) -> String {
    let listed = app
        .post(path, rpc("tools/list", json!({})))
        .await
        .expect(200);
    let tools = &listed["result"]["tools"];
    assert_eq!(each(tools, "name"), json!(["ask", "find_agents"]));
    tools[0]["description"].as_str().unwrap().to_owned()
}

fn with_progress(request: &str) -> String {
    let mut call = tool_call("ask", json!({"request": request}));
    call["params"]["_meta"] = json!({"progressToken": "p"});
    call.to_string()
}

#[tokio::test]
async fn ask_makes_a_conversation_that_outlasts_the_process() {
    let (app, _model, _agents) = routing("", &["other"]).await;
    let _varied = register_varied(&app).await;
    let first = call(
        &app,
        "ask",
        json!({"request": "asker=0.9", "conversation_id": ""}),
    )
    .await;
    let id = first["structuredContent"]["conversation_id"].clone();
    let summary = json!({"status": "input_required", "agents": ["asker"], "conversation_id": id});
    assert_eq!(
        each(&first["content"], "text"),
        json!(["Which currency?", summary.to_string()])
    );
    assert_eq!(
        first["_meta"]["decision-router/decision"]["probabilities"]["asker"],
        0.9
    );

    let app = app.restart().await;
    let second = call(
        &app,
        "ask",
        json!({"request": "EUR", "conversation_id": id}),
    )
    .await;
    assert_eq!(
        second["structuredContent"],
        json!({"status": "ok", "agents": ["asker"], "conversation_id": id, "answer": "Paid in EUR"})
    );
}

#[tokio::test]
async fn ask_returns_files_and_data_and_says_when_nobody_fits() {
    let (app, _model, _agents) = routing("[routing]\nmin_probability = 0.5", &["other"]).await;
    let _varied = register_varied(&app).await;
    let first = async |arguments| call(&app, "ask", arguments).await["content"][0].take();
    assert_eq!(
        first(json!({"request": "Draw", "agent": "painter"})).await,
        json!({"type": "image", "data": "UE5H", "mimeType": "image/png"})
    );
    assert_eq!(
        first(json!({"request": "counter=0.9"})).await["text"],
        r#"{"count":3}"#
    );
    let nobody = call(&app, "ask", json!({"request": "none=0.9"})).await;
    assert_eq!(nobody["structuredContent"]["status"], "no_match");
    assert!(
        nobody["content"][0]["text"]
            .as_str()
            .unwrap()
            .starts_with("Sorry")
    );
}

#[tokio::test]
async fn find_agents_only_decides() {
    let (app, _model, agents) = routing("", &["a", "b", "c"]).await;
    let found = call(&app, "find_agents", json!({"request": "b=0.7 c=0.2 a=0.1"})).await;
    let found = &found["structuredContent"];
    assert_eq!(
        found["selected"],
        json!([{"name": "b", "description": "b", "probability": 0.7}])
    );
    assert_eq!(each(&found["others"], "name"), json!(["c", "a"]));
    assert!(agents.seen().is_empty());
}

#[tokio::test]
async fn a_failure_is_a_tool_error_that_names_its_cause_and_is_counted() {
    let (app, _model, agents) = routing("", &["failing", "fine"]).await;
    for (arguments, cause) in [
        (
            json!({"request": "hi", "conversation_id": "made-up"}),
            "conversation_id names no conversation",
        ),
        (json!({"request": " "}), "request must not be blank"),
        (json!({"query": "hi"}), "request is required"),
        (
            json!({"request": "hi", "agent": "fin"}),
            "agent must name an agent",
        ),
        (json!({"request": "down"}), "the model is down"),
    ] {
        let result = call(&app, "ask", arguments).await;
        assert!(failure(&result).contains(cause), "{result}");
    }
    assert!(agents.seen().is_empty());
    let broken = call(&app, "ask", json!({"request": "failing=0.9"})).await;
    assert!(failure(&broken).contains("it broke"));
    for (request, code) in [
        (tool_call("nothing", json!({})), -32602),
        (rpc("prompts/list", json!({})), -32601),
    ] {
        assert_eq!(
            app.post("/mcp", request).await.expect(200)["error"]["code"],
            code
        );
    }
    eventually(async || {
        counted(&app, "/mcp", 422).await == 6 && counted(&app, "/mcp", 502).await == 2
    })
    .await;
    assert_eq!(counted(&app, "/mcp", 200).await, 0);
    app.log_with("agents_failed").await;
}

#[tokio::test]
async fn the_description_lists_the_keys_agents_within_a_fixed_size() {
    let (mut app, _model, agents) = teams("[routers.refunds]\nagents = ['returns']").await;
    let own = description(app.with_key("shop"), "/mcp").await;
    assert!(
        own.ends_with("The agents:\n- orders\n- returns\n- faq"),
        "{own}"
    );
    assert!(
        description(&app, "/mcp?router=refunds")
            .await
            .ends_with(":\n- returns")
    );
    let unknown = app
        .post("/mcp?router=nothing", rpc("tools/list", json!({})))
        .await;
    assert!(
        unknown.expect(422)["error"]["message"]
            .as_str()
            .unwrap()
            .starts_with("router must")
    );

    let agent = |n| json!({"name": format!("n{n}"), "url": agents.url, "description": "Long\nwords ".repeat(90)});
    app.with_key("root")
        .register((0..10).map(agent).collect())
        .await;
    let few = description(&app, "/mcp").await;
    assert!(
        few.len() <= 2048 && few.contains("\n- n9: Long words Long"),
        "{few}"
    );
    app.register((10..400).map(agent).collect()).await;
    let many = description(&app, "/mcp").await;
    assert!(
        many.len() <= 2048 && many.contains(" more, which find_agents"),
        "{many}"
    );
}

#[tokio::test]
async fn progress_is_reported_and_a_closed_stream_cancels_the_call() {
    let (app, _model, agents) = routing("", &["hanging", "fine"]).await;
    let stream =
        async |text| Events::to(app.request(Method::POST, "/mcp").body(with_progress(text))).await;
    let events = stream("fine=0.9").await.rest().await;
    assert_eq!(events[0].1["params"]["message"], "Asking fine");
    assert_eq!(events[1].1["result"]["content"][0]["text"], "fine answers");

    let mut events = stream("hanging=0.9").await;
    for step in [1.0, 2.0] {
        assert_eq!(events.next().await.unwrap().1["params"]["progress"], step);
    }
    drop(events);
    agents.ended(2).await;
    eventually(async || counted(&app, "/mcp", 499).await == 1).await;
    assert_eq!(counted(&app, "/mcp", 200).await, 1);
}

#[tokio::test]
async fn progress_is_reported_while_a_slow_model_decides() {
    let (model, agents) = (
        Mock::start(async |_| std::future::pending::<()>().await).await,
        Mock::agents().await,
    );
    let app = TestApp::start(&format!("{}timeout_ms = 60000", Model::config_for(&model))).await;
    app.register(agents.named(&["a", "b"])).await;
    let mut events = Events::to(app.request(Method::POST, "/mcp").body(with_progress("hi"))).await;
    assert_eq!(
        events.next().await.unwrap().1["params"]["message"],
        "Choosing the agents"
    );
}

#[tokio::test]
async fn an_answer_is_charged_for_its_copies() {
    let (app, _model, _agents) =
        routing("[limits]\nmax_buffered_bytes = 8000000", &["other"]).await;
    let long = Mock::start(async |_| "\u{1}".repeat(500_000)).await;
    app.register(long.named(&["long"])).await;
    app.route(json!({"input": "long=0.9"})).await;
    let refused = call(&app, "ask", json!({"request": "long=0.9"})).await;
    assert!(failure(&refused).contains("memory"), "{refused}");
}

#[tokio::test]
async fn only_a_call_needs_a_routing_slot() {
    let (app, _model, agents) = routing("[limits]\nmax_in_flight = 1", &["hanging", "fine"]).await;
    let _held = Events::to(
        app.request(Method::POST, "/mcp")
            .body(with_progress("hanging=0.9")),
    )
    .await;
    agents.arrived(1).await;
    assert!(description(&app, "/mcp").await.ends_with("- fine"));
    let refused = call(&app, "ask", json!({"request": "fine=0.9"})).await;
    assert!(failure(&refused).contains("limits.max_in_flight"));
}

#[tokio::test]
async fn a_missing_key_a_foreign_origin_and_an_unknown_revision_are_refused_in_json_rpc() {
    let (mut app, _model, _agents) = teams("").await;
    let list = rpc("tools/list", json!({})).to_string();
    for (key, header, value, status) in [
        ("wrong", "accept", "*/*", 401),
        ("bot", "origin", "https://elsewhere.example", 403),
        ("bot", "mcp-protocol-version", "1999-01-01", 400),
    ] {
        let request = app.with_key(key).request(Method::POST, "/mcp");
        let reply = Reply::to(request.header(header, value).body(list.clone())).await;
        assert_eq!(reply.expect(status)["error"]["code"], -32600);
    }
    assert_eq!(app.get("/mcp").await.header("allow"), "POST");
}

#[tokio::test]
async fn a_call_with_an_idempotency_key_acts_once() {
    let (app, _model, agents) = routing("", &["only"]).await;
    let body = tool_call("ask", json!({"request": "Pay"})).to_string();
    let send = || {
        Reply::to(
            app.request(Method::POST, "/mcp")
                .header("idempotency-key", "k")
                .body(body.clone()),
        )
    };
    assert_eq!(send().await.expect(200), send().await.expect(200));
    assert_eq!(agents.seen().len(), 1);
}
