//! What feedback does with any model.

use reqwest::Method;
use serde_json::json;

use super::{RECORDING, give, label, labels, outcome, replica};
use crate::support::{each, eventually, routing};
use crate::teams::teams;

#[tokio::test]
async fn the_newest_correction_decides_the_same_text_without_a_model() {
    let (app, model, _agents) = routing(RECORDING, &["a", "b", "c"]).await;
    let id = app.route(json!({"input": "a=0.9 Hello"})).await["id"].take();
    for expected in [json!(["b"]), json!(["c"]), json!([])] {
        let saved = give(&app, json!({"decision_id": id, "expected": expected})).await;
        assert_eq!(saved["in_effect"], true);
        let again = outcome(&app, json!({"input": " A=0.9  hello\n"})).await;
        assert_eq!(again, json!(["feedback", expected]));
    }
    assert_eq!(model.seen().len(), 1);
    let decision = app
        .get(&format!("/decisions/{}", id.as_str().unwrap()))
        .await;
    assert_eq!(decision.json["feedback"]["expected"], json!([]));

    let app = app.restart().await;
    let request = json!({"input": "a=0.9 Hello"});
    assert_eq!(app.route(request.clone()).await["status"], "no_match");
    let listed = labels(&app, "").await;
    assert_eq!(each(&listed, "decision_id"), json!([id]));
    let path = format!("/feedback/{}", listed[0]["id"].as_str().unwrap());
    app.delete(&path).await.expect(204);
    app.delete(&path).await.problem(404, "not_found");
    assert_eq!(outcome(&app, request).await, json!(["model", ["a"]]));
}

#[tokio::test]
async fn a_label_applies_only_to_its_router_its_candidates_and_requests_without_history() {
    let (app, _model, _agents) = routing("[routers.shop]\n", &["a", "b", "c"]).await;
    label(&app, "a=0.9", &["c", "B"]).await;
    let history = json!([{"role": "user", "content": "Hello"}]);
    for (mut request, expected) in [
        (json!({}), json!(["feedback", ["c"]])),
        (
            json!({"activation_threshold": 0.5}),
            json!(["feedback", ["b", "c"]]),
        ),
        (
            json!({"activation_threshold": 0.5, "max_agents": 1}),
            json!(["feedback", ["c"]]),
        ),
        (json!({"agents": ["a", "b"]}), json!(["feedback", ["b"]])),
        (
            json!({"agents": ["a"], "min_probability": 0.5}),
            json!(["model", ["a"]]),
        ),
        (json!({"agent": "a"}), json!(["direct", ["a"]])),
        (json!({"router": "shop"}), json!(["model", ["a"]])),
        (json!({"history": history}), json!(["model", ["a"]])),
    ] {
        request["input"] = "a=0.9".into();
        assert_eq!(outcome(&app, request.clone()).await, expected, "{request}");
    }
}

#[tokio::test]
async fn nobody_fits_leads_to_the_fallback_agent_which_a_label_may_also_name() {
    let (app, _model, _agents) =
        routing("[routing]\nfallback_agent = 'desk'\n", &["a", "desk"]).await;
    for (expected, reason) in [(&[][..], "fallback"), (&["desk"], "feedback")] {
        assert_eq!(label(&app, "a=0.9", expected).await["in_effect"], true);
        let routed = outcome(&app, json!({"input": "a=0.9"})).await;
        assert_eq!(routed, json!([reason, ["desk"]]));
    }
}

#[tokio::test]
async fn nobody_among_narrowed_candidates_says_nothing_about_the_others() {
    let (app, _model, _agents) = routing(RECORDING, &["a", "b", "c"]).await;
    let narrowed = json!({"input": "a=0.9", "agents": ["b", "c"]});
    let id = app.route(narrowed.clone()).await["id"].take();
    let saved = give(&app, json!({"decision_id": id, "expected": []})).await;
    assert!(saved["warnings"].to_string().contains("only among those"));
    assert_eq!(outcome(&app, narrowed).await, json!(["feedback", []]));
    assert_eq!(
        outcome(&app, json!({"input": "a=0.9"})).await,
        json!(["model", ["a"]])
    );
}

#[tokio::test]
async fn the_reply_says_when_a_label_does_less_than_it_asks() {
    let config = "[routing]\nagents = ['a', 'b', 'off']\n";
    let (app, _model, _agents) = routing(config, &["a", "b", "off", "other"]).await;
    app.send(Method::PATCH, "/agents/off", json!({"enabled": false}))
        .await;
    for (expected, warning) in [
        (&["off"][..], "off is disabled"),
        (&["other"], "not among this router's agents"),
        (&["a", "b"], "calls only 1 of these"),
    ] {
        let saved = label(&app, "a=0.9", expected).await;
        assert_eq!(saved["in_effect"], false);
        assert!(saved["warnings"].to_string().contains(warning), "{saved}");
    }
    let case = json!({"input": "a=0.9", "expected": ["b"], "teach": false});
    assert_eq!(give(&app, case).await["in_effect"], false);
    assert_eq!(
        outcome(&app, json!({"input": "a=0.9"})).await,
        json!(["model", ["a"]])
    );
}

#[tokio::test]
async fn a_correction_in_one_chat_is_not_shown_for_another_and_says_what_it_replaces() {
    let (app, _model, _agents) = routing(RECORDING, &["a", "b"]).await;
    let mut warnings = Vec::new();
    for agent in ["a", "b"] {
        let messages = [("user", agent), ("assistant", "Shall I?"), ("user", "Yes")];
        let messages = messages.map(|(role, text)| json!({"role": role, "content": text}));
        let chat = json!({"model": "router", "messages": messages});
        let id = app.post("/v1/chat/completions", chat).await.expect(200)["id"].take();
        let saved = give(&app, json!({"decision_id": id, "expected": [agent]})).await;
        warnings.push(saved["warnings"].to_string().contains("replaces earlier"));
    }
    assert_eq!(warnings, [false, true]);
    let shown = each(&app.get("/decisions").await.json["decisions"], "feedback");
    assert_eq!(each(&shown, "expected"), json!([["b"], null]));
}

#[tokio::test]
async fn a_remote_model_sees_feedback_among_its_examples_in_place_of_a_wrong_one() {
    let (app, model, _agents) = routing("", &["a", "b"]).await;
    let examples = json!({"examples": ["Where is it?", "Refund me"]});
    app.post("/agents/a/examples", examples).await.expect(200);
    let request = json!({"input": "a=0.9", "min_probability": 0.5});
    app.route(request.clone()).await;
    label(&app, "where is it?", &["b"]).await;
    label(&app, "Sing a song", &[]).await;
    give(
        &app,
        json!({"input": "A test", "expected": ["b"], "teach": false}),
    )
    .await;

    assert_eq!(app.route(request).await["decision"]["cached"], false);
    let shown = model.last().json["questions"]["agent"]["criteria"].take();
    let examples = |id: &str| shown[id].as_str().unwrap().split_once(": ").unwrap().1;
    assert_eq!(examples("a"), r#""Refund me""#);
    assert_eq!(examples("b"), r#""where is it?""#);
    assert_eq!(examples("none_of_these"), r#""Sing a song""#);
    let agent = app.get("/agents/a").await.json;
    assert_eq!(agent["examples"], json!(["Where is it?", "Refund me"]));
}

#[tokio::test]
async fn labels_reach_another_replica_and_go_with_their_agent() {
    let (app, model, agents) = routing("", &["a", "b", "c"]).await;
    let other = replica(&app, &model.config()).await;
    label(&app, "a=0.8", &["b"]).await;
    label(&app, "a=0.9", &["b", "c"]).await;
    let routed = async |input| outcome(&other, json!({"input": input})).await;
    eventually(async || routed("a=0.9").await == json!(["feedback", ["b"]])).await;

    app.delete("/agents/b").await.expect(204);
    assert_eq!(each(&labels(&app, "").await, "expected"), json!([["c"]]));
    app.register(agents.named(&["b"])).await;
    eventually(async || other.get("/agents/b").await.status == 200).await;
    eventually(async || routed("a=0.9").await == json!(["feedback", ["c"]])).await;
    eventually(async || routed("a=0.8").await == json!(["model", ["a"]])).await;
}

#[tokio::test]
async fn feedback_is_bounded_and_listed_in_pages() {
    let (app, _model, _agents) =
        routing("[limits]\nmax_feedback = 3\n[routers.shop]\n", &["a"]).await;
    label(&app, "1", &["a"]).await;
    label(&app, "2", &["a"]).await;
    give(
        &app,
        json!({"input": {"n": 3}, "expected": [], "router": "shop"}),
    )
    .await;
    let refused = app
        .post("/feedback", json!({"input": "4", "expected": []}))
        .await;
    assert!(
        refused
            .problem(409, "conflict")
            .contains("limits.max_feedback")
    );
    label(&app, "1", &[]).await;

    let first = app.get("/feedback?limit=2").await.expect(200);
    let rest = labels(
        &app,
        &format!("cursor={}", first["next_cursor"].as_str().unwrap()),
    )
    .await;
    assert_eq!(each(&rest, "input"), json!(["2"]));
    assert_eq!(
        each(&labels(&app, "router=shop").await, "input"),
        json!([{"n": 3}])
    );
    assert_eq!(
        each(&labels(&app, "default_router=true").await, "input"),
        json!(["1", "2"])
    );
    assert_eq!(labels(&app, "source=model").await, json!([]));
}

#[tokio::test]
async fn bad_feedback_is_refused_with_its_cause() {
    let (app, model, _agents) = routing("", &["billing"]).await;
    let unrecorded = app.route(json!({"input": "Hello"})).await["id"].take();
    for (feedback, cause) in [
        (json!({"input": "Hi"}), "give []"),
        (json!({"expected": []}), "input is required"),
        (json!({"input": " ", "expected": []}), "must not be blank"),
        (
            json!({"input": "x".repeat(20_000), "expected": []}),
            "at most 16384 bytes",
        ),
        (
            json!({"input": "Hi", "expected": ["biling"]}),
            "did you mean \"billing\"",
        ),
        (
            json!({"input": "Hi", "expected": [], "router": "shop"}),
            "[routers.NAME]",
        ),
        (
            json!({"key_tags": ["a"], "decision_id": unrecorded, "expected": []}),
            "together",
        ),
        (
            json!({"input": "Hi", "key_tags": [], "expected": []}),
            "at least one tag",
        ),
        (
            json!({"decision_id": unrecorded, "expected": []}),
            "server.record_inputs",
        ),
    ] {
        let reply = app.post("/feedback", feedback).await;
        assert!(
            reply.problem(422, "invalid_request").contains(cause),
            "{}",
            reply.text
        );
    }
    let other = replica(&app, &format!("{}{RECORDING}", model.config())).await;
    let unknown = json!({"decision_id": unrecorded, "expected": []});
    let reply = other.post("/feedback", unknown).await;
    assert!(
        reply
            .problem(404, "not_found")
            .contains("decisions.persist")
    );
    let long = other.route(json!({"input": "x".repeat(3000)})).await["id"].take();
    let reply = other
        .post("/feedback", json!({"decision_id": long, "expected": []}))
        .await;
    assert!(reply.problem(422, "invalid_request").contains("too long"));
    for path in ["/feedback", "/feedback?source=feedback"] {
        app.delete(path).await.problem(422, "invalid_request");
    }
    assert_eq!(labels(&app, "").await, json!([]));
}

#[tokio::test]
async fn a_decision_whose_text_was_not_kept_is_corrected_by_giving_the_text() {
    let (mut app, _model, _agents) = teams("[routers.web]").await;
    let request = json!({"input": "faq=0.9", "router": "web"});
    let id = app.with_key("shop").route(request.clone()).await["id"].take();
    let feedback = json!({"decision_id": id, "input": "faq=0.9", "expected": []});
    give(app.with_key("root"), feedback).await;
    let shop = outcome(app.with_key("shop"), request.clone()).await;
    assert_eq!(shop, json!(["feedback", []]));
    let hr = outcome(app.with_key("hr"), request).await;
    assert_eq!(hr, json!(["model", ["faq"]]));
}

#[tokio::test]
async fn a_decision_that_has_left_the_log_is_corrected_for_its_own_team_only() {
    let (mut app, _model, _agents) = teams(RECORDING).await;
    let request = json!({"input": "faq=0.9"});
    let id = app.with_key("shop").route(request.clone()).await["id"].take();
    app = app.restart().await;
    let by_id = json!({"decision_id": id, "input": "faq=0.9", "expected": []});
    let gone = app.with_key("root").post("/feedback", by_id).await;
    assert!(gone.problem(404, "not_found").contains("key_tags"));

    let feedback = json!({"input": "faq=0.9", "key_tags": ["shop"], "expected": []});
    let refused = app.with_key("hr-admin").post("/feedback", feedback.clone());
    let refused = refused.await;
    let cause = refused.problem(422, "invalid_request");
    assert!(cause.contains("among this key's own tags (hr)"));
    give(app.with_key("root"), feedback).await;
    assert_eq!(each(&labels(&app, "").await, "key_tags"), json!([["shop"]]));
    let shop = outcome(app.with_key("shop"), request.clone()).await;
    assert_eq!(shop, json!(["feedback", []]));
    let hr = outcome(app.with_key("hr"), request).await;
    assert_eq!(hr, json!(["model", ["faq"]]));
}

#[tokio::test]
async fn the_reply_names_exactly_the_keys_whose_requests_follow_the_feedback() {
    let (mut app, _model, _agents) = teams("").await;
    for (input, giver, agent, keys) in [
        ("one", "shop-admin", "orders", json!(["shop-admin", "shop"])),
        (
            "two",
            "root",
            "payroll",
            json!(["root", "hr-admin", "hr", "both", "bot"]),
        ),
    ] {
        let saved = label(app.with_key(giver), input, &[agent]).await;
        assert_eq!(
            (&saved["in_effect"], &saved["in_effect_for"]),
            (&json!(true), &keys)
        );
        for key in [
            "root",
            "shop-admin",
            "shop",
            "hr-admin",
            "hr",
            "both",
            "bot",
        ] {
            let routed = outcome(app.with_key(key), json!({"input": input})).await;
            let is_named = keys.as_array().unwrap().contains(&json!(key));
            assert_eq!(routed == json!(["feedback", [agent]]), is_named, "{key}");
        }
    }
}

#[tokio::test]
async fn a_team_corrects_a_shared_keys_decision_only_for_itself_and_is_told_so() {
    let (mut app, _model, _agents) = teams(RECORDING).await;
    for key in ["bot", "both"] {
        let request = json!({"input": format!("orders=0.9 from {key}")});
        let id = app.with_key(key).route(request.clone()).await["id"].take();
        let feedback = json!({"decision_id": id, "expected": ["returns"]});
        let saved = give(app.with_key("shop-admin"), feedback).await;
        assert_eq!(saved["key_tags"], json!(["shop"]));
        assert_eq!(saved["in_effect"], false);
        assert_eq!(saved["in_effect_for"], json!(["shop-admin", "shop"]));
        assert!(saved["warnings"].to_string().contains("routes as before"));
        let shared = outcome(app.with_key(key), request).await;
        assert_eq!(shared, json!(["model", ["orders"]]));
    }
}

#[tokio::test]
async fn a_follow_up_whose_history_is_hidden_does_not_become_a_request_by_itself() {
    let (mut app, _model, _agents) = teams(RECORDING).await;
    let history = json!([{"role": "assistant", "content": "Sick leave?", "agent": "payroll"}]);
    let request = json!({"input": "orders=0.9 yes", "history": history});
    let id = app.route(request).await["id"].take();
    let mut feedback = json!({"decision_id": id, "expected": ["returns"]});
    app.with_key("shop-admin");
    let refused = app.post("/feedback", feedback.clone()).await;
    assert!(refused.problem(422, "invalid_request").contains("history"));
    let export = app.get("/decisions/export").await.expect(200);
    assert_eq!(export["cases"], json!([]));
    feedback["input"] = "Take my order back".into();
    assert_eq!(give(&app, feedback).await.get("history"), None);
}
