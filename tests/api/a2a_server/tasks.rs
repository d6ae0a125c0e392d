//! Tests of a task's life: waiting, resuming, listing, cancelling and erasing.

use axum::response::IntoResponse;
use reqwest::Method;
use serde_json::{Value, json};

use super::{call, refusal, results, send, stream, summary};
use crate::support::rpc::{message, register_varied, rpc};
use crate::support::{Mock, Reply, Seen, TestApp, each, eventually, routing};
use crate::teams::teams;

fn at_once(text: &str) -> Value {
    let mut params = message(text, json!({"contextId": "c"}));
    params["configuration"] = json!({"returnImmediately": true});
    params
}

async fn begin(app: &TestApp, text: &str) -> Value {
    json!({"id": call(app, "SendMessage", at_once(text)).await["task"]["id"]})
}

#[tokio::test]
async fn a_waiting_task_is_resumed_once_even_after_a_restart() {
    let (app, _model, _agents) = routing("", &["other"]).await;
    let varied = register_varied(&app).await;
    let asked = send(&app, "asker=0.9", json!({})).await;
    assert_eq!(summary(&asked), ("INPUT_REQUIRED", "Which currency?"));
    let app = app.restart().await;
    assert_eq!(
        call(&app, "GetTask", json!({"id": asked["id"]})).await["status"]["message"],
        asked["status"]["message"]
    );

    let elsewhere = message(
        "EUR",
        json!({"taskId": asked["id"], "contextId": "another"}),
    );
    assert_eq!(refusal(&app, "SendMessage", elsewhere).await.0, -32602);
    let answer = || {
        app.post(
            "/a2a",
            rpc(
                "SendMessage",
                message("EUR", json!({"taskId": asked["id"]})),
            ),
        )
    };
    let mut replies = <[_; 2]>::from(tokio::join!(answer(), answer())).map(|it| it.json);
    replies.sort_by_key(|it| it["result"].is_null());
    let done = &replies[0]["result"]["task"];
    assert_eq!(summary(done), ("COMPLETED", "Paid in EUR"));
    assert_eq!(
        (&done["id"], &done["contextId"]),
        (&asked["id"], &asked["contextId"])
    );
    assert_eq!(replies[1]["error"]["code"], -32004);
    assert_eq!(varied.seen().len(), 2);
}

#[tokio::test]
async fn a_task_outlives_its_connection_and_can_be_subscribed_to() {
    let (app, _model, _agents) = routing("", &["other"]).await;
    let (release, released) = tokio::sync::watch::channel(false);
    let slow = Mock::start(move |_| {
        let mut released = released.clone();
        async move {
            released
                .wait_for(|it| *it)
                .await
                .map(|_| "at last")
                .unwrap()
        }
    })
    .await;
    app.register(slow.named(&["slow"])).await;
    let mut events = stream(&app, "SendStreamingMessage", message("slow=0.9", json!({}))).await;
    let id = json!({"id": events.next().await.unwrap().1["result"]["task"]["id"]});
    drop(events);
    app.log_with("the client hung up").await;

    let subscribed = stream(&app, "SubscribeToTask", id.clone()).await;
    release.send_replace(true);
    let events = results(subscribed).await;
    assert_eq!(summary(&events[0]["task"]), ("WORKING", ""));
    assert_eq!(
        events[1]["artifactUpdate"]["artifact"]["parts"],
        json!([{"text": "at last"}])
    );
    assert_eq!(summary(&events[2]["statusUpdate"]), ("COMPLETED", ""));
    assert_eq!(
        summary(&call(&app, "GetTask", id.clone()).await),
        ("COMPLETED", "at last")
    );
    assert_eq!(refusal(&app, "SubscribeToTask", id.clone()).await.0, -32004);
    assert_eq!(refusal(&app, "CancelTask", id).await.0, -32002);
}

#[tokio::test]
async fn a_task_is_listed_read_and_cancelled_while_every_slot_is_taken() {
    let (app, _model, agents) = routing("[limits]\nmax_in_flight = 1", &["hanging", "fine"]).await;
    let id = begin(&app, "hanging=0.9").await;
    agents.arrived(1).await;
    let shed = app
        .post("/a2a", rpc("SendMessage", at_once("fine=0.9")))
        .await;
    assert_eq!(
        (shed.status, shed.header("retry-after"), &shed.json["id"]),
        (503, "1", &json!(7))
    );

    assert_eq!(
        call(&app, "ListTasks", json!({"contextId": "c"})).await["totalSize"],
        1
    );
    assert_eq!(
        summary(&call(&app, "GetTask", id.clone()).await),
        ("WORKING", "")
    );
    assert_eq!(
        summary(&call(&app, "CancelTask", id.clone()).await),
        ("CANCELED", "")
    );
    agents.ended(1).await;
    assert_eq!(summary(&call(&app, "GetTask", id).await), ("CANCELED", ""));
    assert_eq!(
        summary(&send(&app, "fine=0.9", json!({})).await).0,
        "COMPLETED"
    );
}

#[tokio::test]
async fn a_waiting_task_that_is_cancelled_takes_no_answer_and_leaves_no_question_open() {
    let (app, _model, _agents) = routing("", &["other"]).await;
    let _varied = register_varied(&app).await;
    let id = send(&app, "asker=0.9", json!({"contextId": "c"})).await["id"].take();
    let before = app.get("/conversations/c").await.json;
    assert_eq!(
        summary(&call(&app, "CancelTask", json!({"id": id})).await),
        ("CANCELED", "")
    );
    let after = app.get("/conversations/c").await.json;
    assert_eq!(
        json!([before["awaiting"], after["awaiting"]]),
        json!([["asker"], []])
    );
    assert_eq!(after["history"], before["history"]);
    assert_eq!(
        refusal(&app, "SendMessage", message("EUR", json!({"taskId": id})))
            .await
            .0,
        -32004
    );
}

#[tokio::test]
async fn a_context_lists_its_own_tasks_newest_first_in_pages() {
    let (app, _model, _agents) = routing("", &["a", "failing"]).await;
    let mut ids = Vec::new();
    for (text, context) in [
        ("a=0.9", "c"),
        ("failing=0.9", "c"),
        ("a=0.9", "other"),
        ("a=0.9", "c"),
    ] {
        ids.push(send(&app, text, json!({"contextId": context})).await["id"].take());
    }
    let list = async |mut params: Value| {
        params["contextId"] = "c".into();
        call(&app, "ListTasks", params).await
    };
    let first = list(json!({"pageSize": 2})).await;
    assert_eq!(
        (each(&first["tasks"], "id"), &first["totalSize"]),
        (json!([ids[3], ids[1]]), &json!(3))
    );
    assert!(first["tasks"][0]["artifacts"].is_null());
    let last = list(json!({"pageToken": first["nextPageToken"], "includeArtifacts": true})).await;
    assert_eq!(
        (each(&last["tasks"], "id"), &last["nextPageToken"]),
        (json!([ids[0]]), &json!(""))
    );
    assert_eq!(summary(&last["tasks"][0]), ("COMPLETED", "a answers"));
    let failed = list(json!({"status": "TASK_STATE_FAILED"})).await;
    assert_eq!(each(&failed["tasks"], "id"), json!([ids[1]]));
    let since =
        list(json!({"statusTimestampAfter": first["tasks"][0]["status"]["timestamp"]})).await;
    assert_eq!(each(&since["tasks"], "id"), json!([ids[3]]));
}

#[tokio::test]
async fn a_task_belongs_to_its_key_and_is_erased_with_its_user() {
    let (mut app, _model, agents) = teams("[server]\ncontext_headers = {x-user = 'user'}").await;
    let mut params = message("human=0.9", json!({"contextId": "c"}));
    params["metadata"] = json!({"locale": "nb"});
    let request = app
        .with_key("bot")
        .request(Method::POST, "/a2a")
        .header("x-user", "ann");
    let task = Reply::to(request.body(rpc("SendMessage", params).to_string())).await;
    assert_eq!(
        agents.last().json["context"],
        json!({"metadata": {"locale": "nb"}, "user": "ann"})
    );
    let id = json!({"id": task.json["result"]["task"]["id"]});

    assert_eq!(
        refusal(app.with_key("root"), "GetTask", id.clone()).await.0,
        -32001
    );
    assert_eq!(
        call(&app, "ListTasks", json!({"contextId": "c"})).await["tasks"],
        json!([])
    );
    assert_eq!(
        summary(&call(app.with_key("bot"), "GetTask", id.clone()).await).0,
        "COMPLETED"
    );
    let erased = app
        .with_key("root")
        .post("/erase", json!({"user": "ann"}))
        .await;
    assert_eq!(erased.expect(200)["runs"], 1);
    assert_eq!(refusal(app.with_key("bot"), "GetTask", id).await.0, -32001);
}

#[tokio::test]
async fn a_message_with_an_idempotency_key_starts_one_task() {
    let (app, _model, agents) = routing("", &["a", "b"]).await;
    let body = rpc("SendMessage", at_once("a=0.9")).to_string();
    let send = || {
        Reply::to(
            app.request(Method::POST, "/a2a")
                .header("idempotency-key", "k")
                .body(body.clone()),
        )
    };
    let first = send().await.expect(200);
    let id = json!({"id": first["result"]["task"]["id"]});
    eventually(async || summary(&call(&app, "GetTask", id.clone()).await).0 == "COMPLETED").await;
    assert_eq!(send().await.expect(200), first);
    assert_eq!(agents.seen().len(), 1);
    assert!(agents.last().header("idempotency-key").is_some());
}

#[tokio::test]
async fn an_answer_that_is_too_large_to_keep_is_sent_and_later_said_to_be_gone() {
    let (app, _model, _agents) = routing("[limits]\nmax_run_bytes = 65536", &["other"]).await;
    let long = Mock::start(async |_| "x".repeat(5000)).await;
    app.register(long.named(&["long"])).await;
    let task = send(&app, "long=0.9", json!({})).await;
    assert_eq!(summary(&task).1.len(), 5000);
    let stored = call(&app, "GetTask", json!({"id": task["id"]})).await;
    assert!(matches!(summary(&stored), ("COMPLETED", text) if text.contains("was not kept")));
}

/// Registers agents that ask whether to go ahead, and do so on "yes".
async fn register_careful(app: &TestApp) -> Mock {
    let agents = Mock::start(async |seen: Seen| match seen.json["input"].as_str() {
        Some("yes") => format!("{} done", &seen.path[1..]).into_response(),
        _ => ([("x-agent-status", "input_required")], "Confirm").into_response(),
    })
    .await;
    let record = |name| json!({"name": name, "url": format!("{}/{name}", agents.url), "body": {"input": "{{input}}"}});
    app.register(json!([record("wipe"), record("resign")]))
        .await;
    agents
}

#[tokio::test]
async fn an_answer_goes_to_the_question_of_its_own_task_or_to_nobody() {
    let (app, _model, _agents) = routing("", &["other"]).await;
    let careful = register_careful(&app).await;
    let ask =
        async |text| json!({"taskId": send(&app, text, json!({"contextId": "c"})).await["id"]});
    let (wipe, resign) = (ask("wipe=0.9").await, ask("resign=0.9").await);
    assert_eq!(
        summary(&send(&app, "yes", wipe).await),
        ("COMPLETED", "wipe done")
    );

    // The agent's question is now a later one.
    ask("resign=0.9 instead").await;
    let (code, cause) = refusal(&app, "SendMessage", message("yes", resign)).await;
    assert!(
        code == -32602 && cause.contains("answered or dropped since"),
        "{cause}"
    );
    assert_eq!(careful.seen().len(), 4);
}

#[tokio::test]
async fn an_answer_that_reaches_no_agent_leaves_its_task_waiting() {
    let (app, _model, _agents) = routing("", &["other"]).await;
    let _careful = register_careful(&app).await;
    let id = send(&app, "wipe=0.9", json!({})).await["id"].take();
    let with_file = json!({"taskId": id, "parts": [{"text": "yes"}, {"raw": "SGk="}]});
    assert!(
        refusal(&app, "SendStreamingMessage", message("", with_file))
            .await
            .1
            .contains("cannot take")
    );
    assert_eq!(
        summary(&call(&app, "GetTask", json!({"id": id})).await),
        ("INPUT_REQUIRED", "Confirm")
    );
    assert_eq!(
        summary(&send(&app, "yes", json!({"taskId": id})).await),
        ("COMPLETED", "wipe done")
    );
}

#[tokio::test]
async fn a_question_beside_a_failure_keeps_the_task_waiting() {
    let (app, _model, _agents) =
        routing("[routing]\nactivation_threshold = 0.5", &["failing"]).await;
    let _careful = register_careful(&app).await;
    let task = send(&app, "failing=0.9 wipe=0.9", json!({})).await;
    assert_eq!(
        (summary(&task).0, &task["metadata"]["status"]),
        ("INPUT_REQUIRED", &json!("partial"))
    );
}

#[tokio::test]
async fn a_sender_that_reads_nothing_does_not_hold_its_task_up() {
    let (app, _model, _agents) = routing("", &["other"]).await;
    let long = Mock::start(async |_| "x".repeat(12_000_000)).await;
    app.register(long.named(&["long"])).await;
    let _unread = stream(
        &app,
        "SendStreamingMessage",
        message("long=0.9", json!({"contextId": "c"})),
    )
    .await;
    let listed =
        async || call(&app, "ListTasks", json!({"contextId": "c"})).await["tasks"][0].take();
    eventually(async || summary(&listed().await).0 != "WORKING").await;
    assert_eq!(summary(&listed().await).0, "COMPLETED");
}
