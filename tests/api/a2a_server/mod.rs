//! Tests of `/a2a` and its card. The official clients and replicas are in `tests/interop/`.

mod card;
mod nesting;
mod parts;
mod tasks;

use std::sync::Arc;

use axum::body::Body;
use reqwest::Method;
use serde_json::{Value, json};
use tokio::sync::Notify;

use crate::support::rpc::{counted, message, register_varied, rpc};
use crate::support::{Events, Mock, TestApp, eventually, routing};

async fn call(app: &TestApp, method: &str, params: Value) -> Value {
    let mut reply = app.post("/a2a", rpc(method, params)).await.expect(200);
    assert!(reply["error"].is_null(), "{reply}");
    reply["result"].take()
}

/// Returns the code and the message of a JSON-RPC error.
async fn refusal(app: &TestApp, method: &str, params: Value) -> (i64, String) {
    let reply = app.post("/a2a", rpc(method, params)).await.expect(200);
    assert_eq!(reply["id"], 7);
    let code = reply["error"]["code"]
        .as_i64()
        .unwrap_or_else(|| panic!("{reply}"));
    (code, reply["error"]["message"].as_str().unwrap().to_owned())
}

async fn send(app: &TestApp, text: &str, fields: Value) -> Value {
    call(app, "SendMessage", message(text, fields)).await["task"].take()
}

async fn stream(app: &TestApp, method: &str, params: Value) -> Events {
    Events::to(
        app.request(Method::POST, "/a2a")
            .body(rpc(method, params).to_string()),
    )
    .await
}

async fn results(events: Events) -> Vec<Value> {
    let events = events.rest().await.into_iter();
    events.map(|(_, mut data)| data["result"].take()).collect()
}

/// Returns a task's state, with the text of its status or else of its answer.
fn summary(task: &Value) -> (&str, &str) {
    let state = task["status"]["state"]
        .as_str()
        .unwrap_or_else(|| panic!("{task}"));
    let lists = [&task["status"]["message"], &task["artifacts"][0]];
    let text = lists.iter().find_map(|it| it["parts"][0]["text"].as_str());
    (
        state.trim_start_matches("TASK_STATE_"),
        text.unwrap_or_default(),
    )
}

#[tokio::test]
async fn each_version_is_answered_in_its_own_form() {
    let (app, _model, _agents) = routing("", &["a", "b"]).await;
    let task = send(&app, "b=0.9", json!({"contextId": "c"})).await;
    assert_eq!(task["status"]["state"], "TASK_STATE_COMPLETED");
    assert_eq!(
        task["artifacts"][0]["parts"],
        json!([{"text": "b answers"}])
    );
    assert_eq!(
        (&task["contextId"], &task["metadata"]["agents"]),
        (&json!("c"), &json!(["b"]))
    );
    assert_eq!(
        app.get("/conversations/c").await.json["history"][1]["content"],
        "b answers"
    );

    let old = call(&app, "tasks/get", json!({"id": task["id"]})).await;
    assert_eq!(
        (&old["kind"], &old["status"]["state"]),
        (&json!("task"), &json!("completed"))
    );
    assert_eq!(
        old["artifacts"][0]["parts"],
        json!([{"text": "b answers", "kind": "text"}])
    );
    let events = results(stream(&app, "message/stream", message("a=0.9", json!({}))).await).await;
    let [first, whole, last] = &events[..] else {
        panic!("{events:?}")
    };
    assert_eq!(
        json!([first["kind"], last["kind"], last["final"]]),
        json!(["task", "status-update", true])
    );
    assert_eq!(
        json!([whole["kind"], whole["append"], whole["lastChunk"]]),
        json!(["artifact-update", false, true])
    );
    assert_eq!(whole["artifact"]["parts"][0]["text"], "a answers");
}

#[tokio::test]
async fn text_is_streamed_as_it_arrives_and_a_question_only_in_the_status() {
    let (app, _model, _agents) = routing("", &["other"]).await;
    let _varied = register_varied(&app).await;
    let mut events = stream(
        &app,
        "SendStreamingMessage",
        message("typist=0.9", json!({})),
    )
    .await;
    assert_eq!(
        summary(&events.next().await.unwrap().1["result"]["task"]),
        ("WORKING", "")
    );
    let chunk = events.next().await.unwrap().1["result"]["artifactUpdate"].take();
    assert_eq!(
        (&chunk["artifact"]["parts"], &chunk["append"]),
        (&json!([{"text": "Once"}]), &json!(false))
    );

    let asked = results(
        stream(
            &app,
            "SendStreamingMessage",
            message("asker=0.9", json!({})),
        )
        .await,
    )
    .await;
    assert_eq!(asked.len(), 2);
    assert_eq!(
        summary(&asked[1]["statusUpdate"]),
        ("INPUT_REQUIRED", "Which currency?")
    );
}

#[tokio::test]
async fn every_piece_after_the_first_is_appended_in_both_versions() {
    const PIECES: [&str; 4] = ["Once", " upon", " \"a\"", " time"];
    for (method, pointer) in [
        ("SendStreamingMessage", "/result/artifactUpdate"),
        ("message/stream", "/result"),
    ] {
        let (app, _model, _agents) = routing("", &["other"]).await;
        let read = Arc::new(Notify::new());
        let shared = Arc::clone(&read);
        let typist = Mock::start(move |_| {
            let state = (PIECES.into_iter(), Arc::clone(&shared));
            let pieces = futures_util::stream::unfold(state, async |(mut rest, read)| {
                read.notified().await;
                Some((Ok::<_, String>(rest.next()?), (rest, read)))
            });
            std::future::ready(([("content-type", "text/plain")], Body::from_stream(pieces)))
        })
        .await;
        app.register(typist.named(&["typist"])).await;
        let mut events = stream(&app, method, message("typist=0.9", json!({}))).await;
        events.next().await.unwrap();
        for (index, piece) in PIECES.into_iter().enumerate() {
            read.notify_one();
            let (_, event) = events.next().await.unwrap();
            let update = event.pointer(pointer).unwrap();
            assert_eq!(update["artifact"]["parts"][0]["text"], piece);
            assert_eq!(update["append"], index > 0);
        }
    }
}

#[tokio::test]
async fn the_last_chunk_replaces_the_streamed_pieces() {
    let (app, _model, _agents) = routing("", &["other"]).await;
    let typist = Mock::start(async |_| {
        let pieces = futures_util::stream::iter(["Once", " upon"].map(Ok::<_, String>));
        ([("content-type", "text/plain")], Body::from_stream(pieces))
    })
    .await;
    app.register(typist.named(&["typist"])).await;
    let events = results(
        stream(
            &app,
            "SendStreamingMessage",
            message("typist=0.9", json!({})),
        )
        .await,
    )
    .await;
    let last = &events[events.len() - 2]["artifactUpdate"];
    assert_eq!(events[1]["artifactUpdate"]["lastChunk"], false);
    assert_eq!(
        json!([last["append"], last["lastChunk"], last["artifact"]["parts"]]),
        json!([false, true, [{"text": "Once upon"}]])
    );
}

#[tokio::test]
async fn a_task_that_nobody_takes_is_rejected_and_one_that_fails_is_counted() {
    let (app, _model, _agents) =
        routing("[routing]\nmin_probability = 0.5", &["failing", "b"]).await;
    let nobody = send(&app, "none=0.9", json!({})).await;
    assert_eq!(
        summary(&nobody),
        (
            "REJECTED",
            "Sorry, none of the agents here can help with that."
        )
    );
    assert!(nobody["artifacts"].is_null());
    let failed = send(&app, "failing=0.9", json!({})).await;
    assert!(matches!(summary(&failed), ("FAILED", cause) if cause.contains("it broke")));
    let streamed =
        results(stream(&app, "SendStreamingMessage", message("down", json!({}))).await).await;
    assert_eq!(
        streamed[1]["statusUpdate"]["metadata"]["code"],
        "decision_failed"
    );
    eventually(async || counted(&app, "/a2a", 502).await == 2).await;
    assert_eq!(counted(&app, "/a2a", 200).await, 1);
}

#[tokio::test]
async fn a_bad_request_gets_its_json_rpc_code_and_counts_as_a_failure() {
    let (app, _model, agents) = routing("", &["a"]).await;
    let mut pushed = message("hi", json!({}));
    pushed["configuration"] = json!({"taskPushNotificationConfig": {"url": agents.url}});
    let cases = [
        ("Nothing", json!({}), -32601, "no such method"),
        ("SendMessage", json!({}), -32602, "message is required"),
        (
            "SendMessage",
            message(" ", json!({})),
            -32602,
            "message.parts must hold a text",
        ),
        (
            "SendMessage",
            message("", json!({"parts": [{"video": 1}]})),
            -32602,
            "message.parts must each",
        ),
        (
            "SendMessage",
            message("hi", json!({"taskId": "t"})),
            -32001,
            "no such task",
        ),
        ("SendMessage", pushed, -32003, "push notifications"),
        (
            "tasks/pushNotificationConfig/set",
            json!({}),
            -32003,
            "push notifications",
        ),
        ("GetExtendedAgentCard", json!({}), -32004, "extended card"),
        (
            "SendMessage",
            message("", json!({"parts": [{"raw": "!!!"}]})),
            -32602,
            "base64",
        ),
        ("GetTask", json!([]), -32602, "params must be an object"),
        ("GetTask", json!({}), -32602, "id is required"),
        ("GetTask", json!({"id": "\0"}), -32602, "control characters"),
        ("CancelTask", json!({"id": "t"}), -32001, "no such task"),
        ("ListTasks", json!({}), -32602, "contextId is required"),
    ];
    for (method, params, code, cause) in cases {
        let refused = refusal(&app, method, params).await;
        assert!(
            refused.0 == code && refused.1.contains(cause),
            "{method}: {refused:?}"
        );
    }
    let raw = async |version: &str, body: String| {
        let request = app
            .request(Method::POST, "/a2a")
            .header("a2a-version", version);
        crate::support::Reply::to(request.body(body)).await.json["error"]["code"].take()
    };
    assert_eq!(
        raw("2.0", rpc("GetTask", json!({"id": "t"})).to_string()).await,
        -32009
    );
    assert_eq!(raw("1.0", "[]".into()).await, -32600);
    assert_eq!(raw("1.0", "{".into()).await, -32700);
    let old = stream(&app, "tasks/resubscribe", json!({"id": "t"})).await;
    assert_eq!(old.rest().await[0].1["error"]["code"], -32001);
    assert!(agents.seen().is_empty());
    eventually(async || counted(&app, "/a2a", 400).await == 1).await;
    assert_eq!(counted(&app, "/a2a", 200).await, 0);
}
