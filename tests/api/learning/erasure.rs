//! `POST /erase`, and what deleting a conversation erases.

use std::sync::Arc;

use serde_json::{Value, json};
use tokio::sync::Semaphore;

use super::{RECORDING, give, label, labels, outcome, replica};
use crate::support::{Mock, Model, Seen, TestApp, each, eventually, routing};

const PERSISTING: &str = "[server]\nrecord_inputs = true\n[decisions]\npersist = true\n";
const LEARN: &str = "[[models]]\nkind = 'local'\nlearn = true\n";
const KEYS: &str = "\
    [[keys]]\nname = 'ops'\nkey = 'ops'\nrole = 'admin'\n\
    [[keys]]\nname = 'team'\nkey = 'team'\nrole = 'admin'\ntags = ['t']\n\
    [[keys]]\nname = 'web'\nkey = 'web'\nrole = 'route'\n";

fn from(user: impl Into<Value>, text: &str) -> Value {
    json!({"input": format!("a=0.99 {text}"), "context": {"user": user.into()}})
}

fn within(conversation: &str, mut request: Value) -> Value {
    request["conversation_id"] = conversation.into();
    request
}

async fn erase(app: &TestApp, user: impl Into<Value>) -> Value {
    let body = json!({"user": user.into()});
    app.post("/erase", body).await.expect(200)
}

fn counts(conversations: u64, runs: u64, decisions: u64, labels: u64) -> Value {
    json!({"conversations": conversations, "runs": runs, "decisions": decisions, "labels": labels})
}

async fn logged(app: &TestApp) -> Value {
    let page = app.get("/decisions").await.expect(200);
    each(&page["decisions"], "input")
}

async fn labelled(app: &TestApp) -> Value {
    each(&labels(app, "").await, "input")
}

/// Returns the contents of the SQLite file and of its log.
fn stored_bytes(app: &TestApp) -> Vec<u8> {
    let files = ["decision-router.db", "decision-router.db-wal"];
    let read = |name| std::fs::read(app.dir().join(name)).unwrap_or_default();
    files.map(read).concat()
}

fn occurrences(bytes: &[u8], text: &str) -> usize {
    memchr::memmem::find_iter(bytes, text).count()
}

/// A model that holds back its answer about an input with the word "slow" until it gets a permit.
async fn gated_model() -> (Mock, Arc<Semaphore>) {
    let gate = Arc::new(Semaphore::new(0));
    let shared = Arc::clone(&gate);
    let model = Mock::start(move |seen: Seen| {
        let gate = Arc::clone(&shared);
        async move {
            if seen.json["state"].to_string().contains("slow") {
                gate.acquire().await.unwrap().forget();
            }
            Model::answer(&seen)
        }
    });
    (model.await, gate)
}

async fn learning_router(model: &Mock, agents: &Mock, rest: &str) -> (TestApp, String) {
    let config = format!("{LEARN}{}{rest}", Model::config_for(model));
    let app = TestApp::start(&config).await;
    app.register(agents.named(&["a", "b"])).await;
    (app, config)
}

/// Asks `/v1/responses`, and returns the id of the answer's item.
async fn answer_item(app: &TestApp, user: &str, conversation: &str) -> Value {
    let body = json!({"model": "router", "input": "a=0.99", "user": user});
    let request = app.request(reqwest::Method::POST, "/v1/responses");
    let request = request.header("x-conversation-id", conversation);
    let reply = crate::support::Reply::to(request.body(body.to_string())).await;
    reply.expect(200)["output"][0]["id"].take()
}

async fn has_item(app: &TestApp, id: &Value) -> bool {
    let input =
        json!([{"type": "item_reference", "id": id}, {"role": "user", "content": "a=0.99"}]);
    let body = json!({"model": "router", "input": input});
    let reply = app.post("/v1/responses", body).await;
    assert!(reply.status == 200 || reply.text.contains("does not have"));
    reply.status == 200
}

#[tokio::test]
async fn erasing_a_user_deletes_their_decisions_and_feedback_and_nobody_elses() {
    for config in [RECORDING, PERSISTING] {
        let (app, model, _agents) = routing(config, &["a", "b"]).await;
        let mut ids = Vec::new();
        for request in [from("ann", "my rash"), from("bob", "my bill")] {
            let id = app.route(request).await["id"].take();
            give(&app, json!({"decision_id": id, "expected": ["b"]})).await;
            ids.push(id);
        }
        app.route(json!({"input": "a=0.99 nobody"})).await;
        assert!(model.last().text.contains("my rash"));

        assert_eq!(erase(&app, "ann").await, counts(0, 0, 1, 1));
        let rest = json!(["a=0.99 nobody", "a=0.99 my bill"]);
        assert_eq!(logged(&app).await, rest);
        assert_eq!(labelled(&app).await, json!(["a=0.99 my bill"]));
        let path = format!("/decisions/{}", ids[0].as_str().unwrap());
        app.get(&path).await.problem(404, "not_found");
        app.route(json!({"input": "a=0.99 next"})).await;
        let prompt = model.last().text;
        assert!(prompt.contains("my bill") && !prompt.contains("my rash"));
        assert_eq!(occurrences(&stored_bytes(&app), "my rash"), 0);
        assert_eq!(erase(&app, "ann").await, counts(0, 0, 0, 0));

        // The user can come back, and the correction no longer applies.
        let again = outcome(&app, from("ann", "my rash")).await;
        assert_eq!(again[1], json!(["a"]));
        assert_eq!(logged(&app).await[0], "a=0.99 my rash");
    }
}

#[tokio::test]
async fn a_user_may_be_a_number_or_an_object_and_is_neither_stored_nor_shown() {
    let (app, _model, _agents) = routing(PERSISTING, &["a"]).await;
    let object = json!({"org": "acme", "mail": "ann@example.com"});
    for user in [json!(42), json!("42"), json!(43), object] {
        app.route(from(user, "hi")).await;
    }
    let shown = app.get("/decisions").await.text;
    assert!(!shown.contains("user") && !shown.contains("origin"));
    assert_eq!(occurrences(&stored_bytes(&app), "ann@example.com"), 0);
    assert_eq!(erase(&app, 42).await["decisions"], 2);
    let reordered = json!({"mail": "ann@example.com", "org": "acme"});
    assert_eq!(erase(&app, reordered).await["decisions"], 1);
}

#[tokio::test]
async fn erasing_needs_a_user_and_an_admin_without_tags() {
    let mut app = TestApp::start(&format!("{}{KEYS}", Model::start().await.config())).await;
    let ann = json!({"user": "ann"});
    let refusal = app.post("/erase", ann.clone()).await;
    refusal.problem(401, "unauthorized");
    for key in ["web", "team"] {
        let refusal = app.with_key(key).post("/erase", ann.clone()).await;
        refusal.problem(403, "forbidden");
    }
    app.with_key("ops");
    for body in [
        json!({}),
        json!({"user": null}),
        json!({"user": ""}),
        json!({"user": "ann", "dry_run": true}),
    ] {
        let refusal = app.post("/erase", body).await;
        refusal.problem(422, "invalid_request");
    }
    assert_eq!(erase(&app, "ann").await, counts(0, 0, 0, 0));
}

#[tokio::test]
async fn deleting_a_conversation_erases_its_text_and_spares_the_same_id_of_another_key() {
    for config in [RECORDING, PERSISTING] {
        let (model, agents) = (Model::start().await, Mock::agents().await);
        let mut app = TestApp::start(&format!("{}{config}{KEYS}", model.config())).await;
        let records = agents.named(&["a", "b"]);
        app.with_key("ops").register(records).await;
        app.route(within("c", from("ann", "other key"))).await;
        app.with_key("web");
        app.route(within("d", from("ann", "other chat"))).await;
        app.route(within("c", from("ann", "my rash"))).await;
        let id = app.route(within("c", from("ann", "yes"))).await["id"].take();
        let feedback = json!({"decision_id": id, "expected": ["b"]});
        give(app.with_key("ops"), feedback).await;

        let deleted = app.with_key("web").delete("/conversations/c").await;
        deleted.expect(204);
        let rest = json!(["a=0.99 other chat", "a=0.99 other key"]);
        assert_eq!(logged(app.with_key("ops")).await, rest);
        assert_eq!(labelled(&app).await, json!([]));
        assert_eq!(occurrences(&stored_bytes(&app), "my rash"), 0);
        app.get("/conversations/c").await.expect(200);
    }
}

#[tokio::test]
async fn a_conversation_that_has_expired_can_still_be_erased() {
    let config = format!("{PERSISTING}[conversations]\nttl_secs = 1\n");
    let (app, _model, _agents) = routing(&config, &["a"]).await;
    app.route(within("c", from("ann", "my rash"))).await;
    eventually(async || app.get("/conversations/c").await.status == 404).await;
    app.delete("/conversations/c").await.expect(204);
    assert_eq!(logged(&app).await, json!([]));
    app.delete("/conversations/c").await.expect(404);
}

#[tokio::test]
async fn a_learned_label_is_erased_with_any_of_the_users_who_sent_its_input() {
    let (model, agents) = (Model::start().await, Mock::agents().await);
    let (app, _) = learning_router(&model, &agents, "").await;
    label(&app, "a=0.99 written by an admin", &["a"]).await;
    for request in [
        from("ann", "shared"),
        from("bob", "shared"),
        from("bob", "my bill"),
        from("ann", "written by an admin"),
        within("c", from("eve", "my parcel")),
    ] {
        app.route(request).await;
        labelled(&app).await;
    }
    assert_eq!(erase(&app, "ann").await["labels"], 1);
    app.delete("/conversations/c").await.expect(204);
    let rest = json!(["a=0.99 my bill", "a=0.99 written by an admin"]);
    assert_eq!(labelled(&app).await, rest);
    let learning = app.get("/learning").await.expect(200);
    let in_memory = &learning["routers"][0]["labels"];
    assert_eq!(*in_memory, json!({"feedback": 1, "model": 1}));
}

#[tokio::test]
async fn a_request_that_is_running_on_another_replica_leaves_nothing_behind() {
    for config in [RECORDING, PERSISTING] {
        let ((model, gate), agents) = (gated_model().await, Mock::agents().await);
        let (app, config) = learning_router(&model, &agents, config).await;
        let other = replica(&app, &config).await;
        let of_user = json!({"model": "router", "input": "a=0.99 slow rash", "user": "ann"});
        let (mut response, _, ()) = tokio::join!(
            async { other.post("/v1/responses", of_user).await.expect(200) },
            other.route(within("c", from("bob", "slow bill"))),
            async {
                model.arrived(2).await;
                erase(&app, "ann").await;
                app.delete("/conversations/c").await;
                gate.add_permits(2);
            }
        );
        other.route(from("eve", "kept")).await;
        assert_eq!(labelled(&other).await, json!(["a=0.99 kept"]));
        if config.contains("persist") {
            assert_eq!(logged(&other).await, json!(["a=0.99 kept"]));
        }
        eventually(async || logged(&other).await == json!(["a=0.99 kept"])).await;
        assert!(!has_item(&other, &response["output"][0]["id"].take()).await);
    }
}

#[tokio::test]
async fn another_replica_forgets_the_decisions_feedback_and_answers_in_its_memory() {
    let (app, model, _agents) = routing(RECORDING, &["a", "b"]).await;
    let other = replica(&app, &format!("{}{RECORDING}", model.config())).await;
    let id = other.route(from("ann", "my rash")).await["id"].take();
    give(&other, json!({"decision_id": id, "expected": ["b"]})).await;
    let of_ann = answer_item(&other, "ann", "").await;
    let of_deleted = answer_item(&other, "bob", "c").await;
    let kept = answer_item(&other, "bob", "d").await;

    erase(&app, "ann").await;
    app.delete("/conversations/c").await.expect(204);
    eventually(async || logged(&other).await == json!(["a=0.99"])).await;
    assert!(!has_item(&other, &of_ann).await && !has_item(&other, &of_deleted).await);
    assert!(has_item(&other, &kept).await);
    let same_text = json!({"input": "a=0.99 my rash"});
    eventually(async || outcome(&other, same_text.clone()).await[1] == json!(["a"])).await;
}

/// SQLite leaves copies of rows behind when it moves them between pages, which takes many rows of
/// mixed sizes that grow.
#[cfg(unix)]
#[tokio::test]
async fn after_a_clean_stop_no_erased_text_is_in_the_file_even_if_the_router_crashed_in_between() {
    const CONVERSATIONS: usize = 400;
    let (app, _model, _agents) = routing(PERSISTING, &["a"]).await;
    let mut random = fastrand::Rng::with_seed(1);
    let is_erased = |n: usize| !n.is_multiple_of(4);
    for n in (0..2 * CONVERSATIONS).map(|n| n * 7 % CONVERSATIONS) {
        let word = if is_erased(n) { "SECRET " } else { "public " };
        let scale = random.u32(2..10);
        let text = word.repeat(random.usize(1..1 << scale));
        app.route(within(&n.to_string(), from(n, &text))).await;
    }
    for n in (0..CONVERSATIONS).filter(|&n| is_erased(n)) {
        app.delete(&format!("/conversations/{n}")).await.expect(204);
    }
    let mut app = app.restart().await;
    app.terminate().await;
    assert!(app.exited().await.success());
    let bytes = stored_bytes(&app);
    assert_eq!(occurrences(&bytes, "SECRET"), 0);
    assert!(occurrences(&bytes, "public") > 0);
}

#[cfg(unix)]
#[tokio::test]
async fn a_stop_rewrites_the_file_only_if_something_was_erased_since_the_last_time() {
    let (mut app, _model, _agents) = routing("", &["a"]).await;
    erase(&app, "ann").await;
    for is_rewritten in [true, false] {
        app.terminate().await;
        assert!(app.exited().await.success());
        let log = app.log_with("").await;
        assert_eq!(log.contains("rewriting"), is_rewritten, "{log}");
        app = app.restart().await;
    }
}
