//! Tests of `state_pointer` and the variable `{{state}}`.

use serde_json::{Value, json};

use super::{JSON, NDJSON, SSE, Setup, assert_warns, framed, ok};
use crate::support::{Mock, Seen, json_reply};

#[tokio::test]
async fn each_conversation_gives_the_agent_its_own_id_back_even_after_a_restart() {
    let agent = Mock::start(async |seen: Seen| match seen.json["thread"].as_str() {
        None => json_reply(json!({"text": "new", "meta": {"id": format!("t/{}", seen.number)}})),
        Some(id) => json_reply(json!({"text": id})),
    });
    let fields = json!({
        "url": "/?t={{state.id}}", "headers": {"x-thread": "{{state.id}}"},
        "body": {"thread": "{{state.id}}"}, "output_pointer": "/text", "state_pointer": "/meta",
    });
    let mut setup = Setup::new("", agent.await, fields).await;
    for conversation in ["ann", "bob"] {
        assert_eq!(setup.say(conversation, "hi").await, ok("new"));
        assert_eq!(setup.agent.last().json, json!({"thread": null}));
    }
    assert_eq!(setup.say("ann", "hi").await, ok("t/0"));
    setup.app = setup.app.restart().await;
    assert_eq!(setup.say("bob", "hi").await, ok("t/1"));
    assert_eq!(setup.say("ann", "hi").await, ok("t/0"));
    let last = setup.agent.last();
    assert_eq!(
        (&*last.path, last.header("x-thread")),
        ("/?t=t%2F0", Some("t/0"))
    );
}

#[tokio::test]
async fn the_last_record_with_a_state_sets_it_with_or_without_an_output_pointer() {
    for pointer in [json!("/t"), Value::Null] {
        let setup = Setup::scripted(
            "",
            json!({"output_pointer": pointer, "state_pointer": "/id"}),
        )
        .await;
        for (conversation, media_type) in [("a", SSE), ("b", NDJSON), ("c", JSON)] {
            let records = [
                json!({"id": 1}),
                json!({"id": 2, "t": "a"}),
                json!({"id": ""}),
                json!({"id": null}),
            ];
            let input = json!({"type": media_type, "body": framed(media_type, &records)});
            setup.say(conversation, input.clone()).await;
            assert_eq!(setup.agent.last().json.get("state"), None);
            setup.say(conversation, input).await;
            assert_eq!(setup.agent.last().json["state"], 2, "{media_type}");
        }
    }
}

#[tokio::test]
async fn a_state_that_is_missing_or_too_large_is_named_in_a_warning() {
    let setup = Setup::scripted("", json!({"output_pointer": "/t", "state_pointer": "/id"})).await;
    let say = |id: Value| {
        let body = json!({"t": "a", "id": id}).to_string();
        setup.say("c", json!({"type": JSON, "body": body, "chunk": 8192}))
    };
    assert_warns(
        &say(Value::Null).await,
        "a",
        "nothing at the state_pointer /id",
    );
    assert_eq!(say("kept".into()).await, ok("a"));
    let deep = (0..125).fold(json!(1), |inner, _| json!([inner]));
    for id in [deep, "x".repeat(70_000).into()] {
        assert_warns(
            &say(id).await,
            "a",
            "left out the value at the state_pointer /id",
        );
    }
    assert_eq!(say(Value::Null).await, ok("a"));
    assert_eq!(setup.agent.last().json["state"], "kept");
}
