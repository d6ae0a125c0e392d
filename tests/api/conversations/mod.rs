//! Tests of `conversation_id` and the `/conversations/{id}` routes.

mod chats;
mod holding;
mod questions;
mod running;
mod supplied;

use serde_json::{Value, json};

use crate::support::{Mock, Model, TestApp, each, eventually, routing};

/// A chat client: it keeps the messages, and sends them all with each new one.
#[derive(Clone, Default)]
struct Chat {
    messages: Vec<Value>,
    conversation_id: Option<&'static str>,
    user: Option<&'static str>,
}

impl Chat {
    /// Returns the reply. A message that fails stays in the chat, as it does in most clients.
    async fn say(&mut self, app: &TestApp, text: &str) -> Value {
        self.messages.push(json!({"role": "user", "content": text}));
        let body = json!({"model": "router", "messages": self.messages, "user": self.user});
        let request = app.request(reqwest::Method::POST, "/v1/chat/completions");
        let request = request.header("x-conversation-id", self.conversation_id.unwrap_or(""));
        let reply = crate::support::Reply::to(request.body(body.to_string())).await;
        (self.messages).extend(reply.json.pointer("/choices/0/message").cloned());
        reply.json
    }

    /// Returns the agent that a message goes to.
    async fn agent_for(&mut self, app: &TestApp, text: &str) -> Value {
        self.say(app, text).await["decision"]["selected"][0].clone()
    }

    fn last_text(&self) -> &str {
        self.messages.last().unwrap()["content"].as_str().unwrap()
    }

    fn with_and_without_id() -> [Self; 2] {
        [Some("c 1"), None].map(|conversation_id| Self {
            conversation_id,
            ..Self::default()
        })
    }
}

fn on_disk(app: &TestApp) -> String {
    let files = std::fs::read_dir(app.dir()).unwrap();
    let files = files.map(|file| std::fs::read(file.unwrap().path()).unwrap_or_default());
    String::from_utf8_lossy(&files.collect::<Vec<_>>().concat()).into_owned()
}

fn turn(input: &str) -> Value {
    json!({"input": input, "conversation_id": "c 1"})
}

async fn stored_texts(app: &TestApp) -> Value {
    each(
        &app.get("/conversations/c%201").await.expect(200)["history"],
        "content",
    )
}

#[tokio::test]
async fn the_history_and_who_answered_survive_a_restart_until_deleted() {
    let (app, model, agents) = routing("", &["alpha", "b"]).await;
    app.route(turn("alpha=0.99")).await;
    let app = app.restart().await;
    app.route(turn("b=0.99")).await;
    let history = json!([
        {"role": "user", "content": "alpha=0.99"}, {"role": "assistant", "content": "alpha answers", "agent": "alpha"},
    ]);
    assert_eq!(
        agents.last().json,
        json!({"input": "b=0.99", "history": history, "conversation_id": "c 1"})
    );
    assert!(
        model.last().json["state"]
            .to_string()
            .contains("alpha answers")
    );

    app.delete("/conversations/c%201").await.expect(204);
    app.get("/conversations/c%201")
        .await
        .problem(404, "not_found");
    app.delete("/conversations/c%201")
        .await
        .problem(404, "not_found");
}

#[tokio::test]
async fn dry_runs_and_failures_leave_no_turn_and_a_given_history_replaces_the_stored_one() {
    let (app, _model, agents) = routing("", &["a", "fail"]).await;
    app.route(turn("a=0.99")).await;
    app.route(json!({"input": "a=0.98", "conversation_id": "c 1", "dry_run": true}))
        .await;
    app.post("/route", turn("fail=0.99")).await.expect(502);
    assert_eq!(stored_texts(&app).await, json!(["a=0.99", "a answers"]));

    let given = json!([{"role": "user", "content": "mine"}]);
    app.route(json!({"input": "a=0.97", "conversation_id": "c 1", "history": given}))
        .await;
    assert_eq!(agents.last().json["history"], given);
    assert_eq!(
        stored_texts(&app).await,
        json!(["mine", "a=0.97", "a answers"])
    );
}

#[tokio::test]
async fn an_input_hidden_by_decision_input_stays_hidden_from_the_model_on_later_turns() {
    let (app, model, agents) = routing("", &["a", "b"]).await;
    app.route(
        json!({"input": "private diff", "decision_input": "a=0.99", "conversation_id": "c 1"}),
    )
    .await;
    app.route(turn("b=0.99")).await;
    assert!(!model.last().text.contains("private diff"));
    assert!(agents.last().text.contains("private diff"));
}

#[tokio::test]
async fn one_id_from_two_keys_is_two_conversations_and_a_rotated_key_keeps_its_own() {
    let model = Model::start().await;
    let agents = Mock::agents().await;
    let keys = [("ops", "old"), ("ops", "new"), ("web", "web")]
        .map(|(name, key)| format!("[[keys]]\nname = '{name}'\nkey = '{key}'\nrole = 'admin'\n"));
    let mut app = TestApp::start(&(model.config() + &keys.concat())).await;
    app.key = Some("old".into());
    app.register(agents.named(&["a"])).await;
    app.route(turn("one")).await;

    app.key = Some("web".into());
    app.get("/conversations/c%201")
        .await
        .problem(404, "not_found");
    app.route(turn("two")).await;
    assert_eq!(
        agents.last().json,
        json!({"input": "two", "conversation_id": "web:c 1"})
    );
    app.delete("/conversations/c%201").await.expect(204);

    app.key = Some("new".into());
    assert_eq!(stored_texts(&app).await, json!(["one", "a answers"]));
}

#[tokio::test]
async fn concurrent_requests_lose_no_turn() {
    let (app, _model, _agents) = routing("", &["a"]).await;
    futures_util::future::join_all((0..20).map(|n| app.route(turn(&n.to_string())))).await;
    let texts = stored_texts(&app).await;
    let exchanges = texts
        .as_array()
        .unwrap()
        .chunks(2)
        .filter(|pair| pair[1] == "a answers");
    let mut inputs: Vec<u32> = exchanges
        .map(|pair| pair[0].as_str().unwrap().parse().unwrap())
        .collect();
    inputs.sort_unstable();
    assert_eq!(inputs, Vec::from_iter(0..20));
}

#[tokio::test]
async fn the_history_is_limited_in_turns_and_bytes() {
    let (app, _model, _agents) =
        routing("[conversations]\nmax_turns = 4\nmax_bytes = 400", &["a"]).await;
    for input in ["one", "two", &format!("start{}end", "é".repeat(1000))] {
        app.route(turn(input)).await;
    }
    let clipped = format!("start{} [...] {}end", "é".repeat(22), "é".repeat(23));
    assert_eq!(
        stored_texts(&app).await,
        json!(["two", "a answers", clipped, "a answers"])
    );
}

#[tokio::test]
async fn an_expired_conversation_starts_afresh() {
    let (app, _model, agents) = routing("[conversations]\nttl_secs = 1", &["a"]).await;
    app.route(turn("old")).await;
    eventually(async || app.get("/conversations/c%201").await.status == 404).await;
    app.route(turn("new")).await;
    assert!(agents.last().json.get("history").is_none());
}

#[tokio::test]
async fn nothing_of_a_request_reaches_the_disk_without_an_id_and_its_context_never_does() {
    let (app, _model, _agents) = routing("", &["a"]).await;
    app.route(json!({"input": "unnamed-input"})).await;
    app.route(
        json!({"input": "named-input", "conversation_id": "c", "context": {"t": "the-context"}}),
    )
    .await;
    let disk = on_disk(&app);
    assert!(disk.contains("named-input"));
    assert!(!disk.contains("unnamed-input") && !disk.contains("the-context"));
}

#[tokio::test]
async fn the_history_is_cut_only_between_exchanges() {
    let (app, _model, agents) = routing("[conversations]\nmax_turns = 4", &["a", "b"]).await;
    for input in ["a=0.9 b=0.9", "a=0.9", "b=0.9", "a=0.9 b=0.9", "a=0.8"] {
        let mut request = turn(input);
        request["activation_threshold"] = 0.5.into();
        app.route(request).await;
        let history = &agents.last().json["history"];
        assert!(
            history.is_null() || history[0]["role"] == "user",
            "{history}"
        );
    }
    assert_eq!(stored_texts(&app).await, json!(["a=0.8", "a answers"]));
}

#[tokio::test]
async fn a_late_turn_writes_at_most_twice_what_an_early_one_does() {
    let (app, _model, _agents) = routing("", &["a"]).await;
    let log = app.dir().join("decision-router.db-wal");
    let mut written = Vec::new();
    for round in 0..12 {
        // Deleting a conversation empties the log, whose size then shows what the turns write.
        app.route(json!({"input": "x", "conversation_id": "other"}))
            .await;
        app.delete("/conversations/other").await.expect(204);
        for number in 0..10 {
            app.route(turn(&format!("{round} {number} {}", "word ".repeat(200))))
                .await;
        }
        written.push(std::fs::metadata(&log).unwrap().len());
    }
    assert!(written[11] <= 2 * written[0], "{written:?}");
}

#[tokio::test]
async fn after_a_fan_out_the_model_sees_every_answer_and_the_question_comes_last() {
    for mut chat in Chat::with_and_without_id() {
        let (app, model, _bots) = routing("[routing]\nactivation_threshold = 0.5", &["idle"]).await;
        let agents = Mock::start(async |seen: crate::support::Seen| match &*seen.path {
            "/a" => "Shall I refund it?",
            _ => "The app is fixed.",
        });
        let agents = agents.await;
        app.register(agents.named(&["a", "b"])).await;
        chat.say(&app, "a=0.9 b=0.9").await;
        chat.say(&app, "Yes, please do").await;
        let other = json!({"answered_by": "b", "answer": "The app is fixed."});
        assert_eq!(
            model.last().json["state"]["previous_turn"],
            json!({"request": "a=0.9 b=0.9", "answered_by": "a", "answer": "Shall I refund it?", "other_answers": [other]})
        );
    }
}

#[tokio::test]
async fn an_answer_to_one_of_two_open_questions_leaves_the_other_open() {
    let (app, _model, _bots) = routing("[routing]\nactivation_threshold = 0.5", &["idle"]).await;
    let agents = Mock::start(async |seen: crate::support::Seen| match seen.number {
        0 | 1 => ([("x-agent-status", "input_required")], "Which one?"),
        _ => ([("x-agent-status", "done")], "Ordered."),
    });
    let agents = agents.await;
    app.register(agents.named(&["a", "b"])).await;
    app.route(turn("a=0.9 b=0.9")).await;
    assert_eq!(
        app.route(turn("b=0.9")).await["decision"]["selected"],
        json!(["b"])
    );
    assert_eq!(
        app.get("/conversations/c%201").await.json["awaiting"],
        json!(["a"])
    );
    assert_eq!(
        app.route(turn("the red one")).await["decision"]["selected"],
        json!(["a"])
    );
}
