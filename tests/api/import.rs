//! Tests of `agents import` and `PATCH /agents`, with dry runs and pruning.

use reqwest::Method;
use serde_json::{Value, json};

use crate::protocols::peers::{Kind, Peer};
use crate::support::{Ran, TestApp, command, each, routing};
use crate::teams::teams;

async fn import(app: &TestApp, agents: &Value, flags: &[&str]) -> Ran {
    let mut command = command();
    command.args(["agents", "import", "-", "--server", &app.url]);
    command.envs(app.key.iter().map(|key| ("ROUTER_ADMIN_KEY", key)));
    Ran::of(command.args(flags), agents.to_string().as_bytes()).await
}

async fn names(app: &TestApp) -> Value {
    each(&app.get("/agents").await.json["agents"], "name")
}

#[tokio::test]
async fn a_dry_run_shows_what_the_import_then_does() {
    let config = "[[agents]]\nname = 'fixed'\nurl = 'http://127.0.0.1:9/'";
    let (app, _model, agents) = routing(config, &["same", "edited", "gone"]).await;
    let examples = json!({"examples": ["kept", "added in the console"]});
    app.post("/agents/edited/examples", examples)
        .await
        .expect(200);
    let mut file = agents.named(&["same", "edited", "new"]);
    file[1]["examples"] = json!(["kept"]);
    file[1]["retries"] = 1.into();
    let before = app.get("/agents").await.text;

    let dropped =
        r#"edited drops 1 of its 2 stored examples, which the file lacks: "added in the console""#;
    let plan = import(&app, &file, &["--dry-run", "--prune"])
        .await
        .exits(0);
    assert_eq!(
        plan.stdout,
        format!(
            "replace  edited: examples, retries\n         {dropped}\nadd      new\nremove   gone\n\
             Dry run: 1 to add, 1 to replace, 1 to remove, 1 unchanged.\n"
        )
    );
    import(&app, &file, &["--dry-run"])
        .await
        .says("0 to remove");
    assert_eq!(app.get("/agents").await.text, before);

    let done = import(&app, &file, &["--prune"]).await.exits(0);
    done.says(dropped)
        .says("Removed gone. 1 added, 1 replaced, 1 removed, 1 unchanged.");
    assert_eq!(names(&app).await, json!(["fixed", "same", "edited", "new"]));
}

#[tokio::test]
async fn nothing_is_pruned_if_an_agent_of_the_file_is_not_imported() {
    let config = "[limits]\nmax_description_bytes = 10";
    let (app, _model, agents) = routing(config, &["a", "old"]).await;
    let mut file = agents.named(&["a", "renamed"]);
    file[1]["description"] = "longer than the server allows".into();
    for flags in [&["--prune", "--dry-run"][..], &["--prune"]] {
        let ran = import(&app, &file, flags).await.exits(2);
        ran.says("renamed: description must be at most 10 bytes");
    }
    file[1]["url"] = "<redacted>".into();
    let ran = import(&app, &file, &["--prune"]).await.exits(4);
    ran.says("1 agent not imported, so none is removed");
    assert_eq!(names(&app).await, json!(["a", "old"]));
}

#[tokio::test]
async fn pruning_keeps_an_agent_whose_name_the_file_leaves_to_discovery() {
    let peer = Peer::with(Kind::A2a, |_| None).await;
    let (app, _model, _agents) = routing("", &["old"]).await;
    let file = json!([{"url": peer.url, "protocol": "a2a"}]);
    import(&app, &file, &["--prune"])
        .await
        .says("1 added, 0 replaced, 1 removed");
    import(&app, &file, &["--prune", "--dry-run"])
        .await
        .says("0 to remove, 1 unchanged");
    import(&app, &file, &["--prune"])
        .await
        .says("0 removed, 1 unchanged");
}

#[tokio::test]
async fn a_limited_key_writes_and_prunes_only_the_agents_that_it_manages() {
    let (mut app, _model, agents) = teams("").await;
    let mut file = agents.named(&["orders"]);
    let refused = import(app.with_key("shop-admin"), &file, &["--prune"]).await;
    refused
        .exits(2)
        .says("orders must have one or more of this key's tags (shop)");
    file[0]["tags"] = json!(["shop"]);
    import(&app, &file, &["--prune"])
        .await
        .exits(0)
        .says("1 removed");
    assert_eq!(
        names(app.with_key("root")).await,
        json!(["orders", "payroll", "payslips", "faq", "human"])
    );
}

#[tokio::test]
async fn a_record_without_a_name_is_said_not_to_update_an_agent_and_never_prunes_it() {
    let (peer, moved) = tokio::join!(
        Peer::with(Kind::A2a, |_| None),
        Peer::with(Kind::A2a, |_| None)
    );
    let (app, _model, _agents) = routing("", &[]).await;
    import(&app, &json!([{"url": peer.url, "protocol": "a2a"}]), &[])
        .await
        .exits(0);
    let edited = json!([{"url": format!("{}/", peer.url), "protocol": "a2a", "enabled": false}]);
    import(&app, &edited, &["--prune"])
        .await
        .says("give the record that name")
        .says("0 removed");
    let elsewhere = json!([{"url": moved.url, "protocol": "a2a"}]);
    import(&app, &elsewhere, &["--prune"])
        .await
        .says("is taken")
        .says("nothing was imported");
    assert_eq!(
        each(&app.get("/agents").await.json["agents"], "enabled"),
        json!([true])
    );
}

#[tokio::test]
async fn a_dry_run_refuses_what_the_import_refuses_and_neither_writes_anything() {
    let (mut app, _model, agents) = teams("[server]\nallowed_agent_hosts = ['127.0.0.1']").await;
    let record = |name| json!({"name": name, "url": agents.url, "tags": ["shop"]});
    let before = app.get("/agents").await.text;
    let mut file = json!(["a", "payroll", "b", "c"].map(record));
    file[2]["url"] = "http://agent.invalid/".into();
    file[3]["tags"] = json!(["hr"]);
    let real = import(app.with_key("shop-admin"), &file, &["--prune"]).await;
    let dry = import(&app, &file, &["--prune", "--dry-run"])
        .await
        .exits(2);
    assert_eq!((&dry.stdout, &dry.stderr), (&real.stdout, &real.stderr));
    real.exits(2)
        .says("line 1: payroll: the name")
        .says("line 1: b: url")
        .says("line 1: c: c must have")
        .says("errors in 3 agents");
    assert_eq!(app.with_key("root").get("/agents").await.text, before);
}

async fn patch(app: &TestApp, body: Value) -> crate::support::Reply {
    app.send(Method::PATCH, "/agents", body).await
}

#[tokio::test]
async fn an_import_whose_meaning_is_in_doubt_changes_nothing() {
    let (app, _model, agents) = routing("", &["a"]).await;
    let both = json!({"agents": agents.named(&["a"]), "remove": ["A"]});
    let refusal = patch(&app, both).await;
    assert!(refusal.problem(422, "invalid_request").contains("remove"));

    let removal = json!({"remove": ["a"]});
    let refusal = app
        .send(Method::PATCH, "/agents?dry_run=true", removal)
        .await;
    assert!(
        refusal
            .problem(422, "invalid_request")
            .contains("in the body")
    );
    assert_eq!(names(&app).await, json!(["a"]));
}

#[tokio::test]
async fn an_import_is_one_commit_and_none_if_nothing_changes() {
    let (app, _model, agents) = routing("", &["a", "b", "old"]).await;
    let revisions = async || each(&app.get("/agents").await.json["agents"], "revision");
    let mut file = agents.named(&["a", "b", "new"]);
    for revision in [2, 3] {
        for agent in file.as_array_mut().unwrap() {
            agent["retries"] = revision.into();
        }
        let request = json!({"agents": file, "prune": true});
        patch(&app, request.clone()).await.expect(200);
        let again = patch(&app, request).await.expect(200);
        assert_eq!(each(&again["agents"], "action"), json!(vec!["keep"; 3]));
        assert_eq!(revisions().await, json!(vec![revision; 3]));
    }
    assert_eq!(names(&app.restart().await).await, json!(["a", "b", "new"]));
}

#[tokio::test]
async fn the_limit_on_agents_counts_those_that_are_left_after_pruning() {
    let (app, _model, agents) = routing("[limits]\nmax_agents = 2", &["a", "b"]).await;
    let file = agents.named(&["c", "d"]);
    let refused = import(&app, &file, &["--dry-run"]).await.exits(2);
    refused.says("would number 4, and limits.max_agents allows 2");
    import(&app, &file, &["--prune"]).await.exits(0);
    assert_eq!(names(&app).await, json!(["c", "d"]));
}

#[tokio::test]
async fn an_import_has_its_own_size_limit_whose_error_names_it() {
    let limits = "[limits]\nmax_body_bytes = 1000\nmax_import_bytes = 5000";
    let (app, _model, agents) = routing(limits, &[]).await;
    let file = |bytes| json!([{"name": "a", "url": agents.url, "description": "x".repeat(bytes)}]);
    import(&app, &file(4000), &[]).await.exits(0);
    let refused = import(&app, &file(6000), &[]).await.exits(2);
    refused.says("larger than 5000 bytes (limits.max_import_bytes)");
}

#[tokio::test]
async fn the_default_size_limit_fits_the_most_agents_and_examples_that_the_defaults_allow() {
    let (app, _model, agents) = routing("", &[]).await;
    let agent = |n| {
        let examples = Vec::from_iter((0..10).map(|it| format!("{it:0>120}")));
        json!({"name": format!("a{n}"), "url": agents.url, "description": "x".repeat(500), "examples": examples})
    };
    let ran = import(&app, &(0..10_000).map(agent).collect(), &["--dry-run"]).await;
    ran.exits(0).says("10000 to add");
}

#[tokio::test]
async fn a_dry_run_does_not_confirm_a_guess_of_a_secret() {
    let (app, _model, agents) = routing("", &[]).await;
    let agent = |key| json!({"name": "a", "url": agents.url, "headers": {"x-key": key}});
    app.register(agent("right")).await;
    let guess = async |key| patch(&app, json!({"agents": [agent(key)], "dry_run": true})).await;
    assert_eq!(
        guess("right").await.expect(200),
        guess("wrong").await.expect(200)
    );
}

#[tokio::test]
async fn a_limited_key_imports_its_own_export_and_learns_nothing_of_other_teams() {
    let (mut app, _model, _agents) = teams("").await;
    let export = app.with_key("shop-admin").get("/agents").await.json;
    let report = patch(&app, json!({"agents": export["agents"], "prune": true})).await;
    assert!(!report.text.contains("pay"), "{}", report.text);
    assert_eq!(report.expect(200)["removed"], json!([]));
    let emptied = patch(&app, json!({"agents": [], "prune": true, "dry_run": true})).await;
    assert_eq!(
        each(&emptied.expect(200)["removed"], "name"),
        json!(["orders", "returns"])
    );
    patch(&app, json!({"prune": true}))
        .await
        .problem(422, "invalid_request");
    for (name, status) in [("payroll", 404), ("faq", 403)] {
        patch(&app, json!({"remove": ["orders", name]}))
            .await
            .expect(status);
    }
    app.get("/agents/orders").await.expect(200);
}

#[tokio::test]
async fn a_named_record_that_leaves_its_description_to_discovery_is_unchanged_the_second_time() {
    let peer = Peer::with(Kind::A2a, |_| None).await;
    let (app, _model, _agents) = routing("", &[]).await;
    let file = json!([{"name": "a", "url": peer.url, "protocol": "a2a"}]);
    import(&app, &file, &[]).await.says("1 added");
    import(&app, &file, &[]).await.says("1 unchanged");
}

#[tokio::test]
async fn pruning_names_the_corrections_that_it_deletes_and_needs_a_flag_for_them() {
    let (app, _model, agents) = routing("", &["old", "kept"]).await;
    for number in 0..100 {
        let feedback = json!({"input": format!("text {number}"), "expected": ["old"]});
        app.post("/feedback", feedback).await.expect(201);
    }
    let feedback = json!({"input": "another agent's", "expected": ["kept"]});
    app.post("/feedback", feedback).await.expect(201);
    let file = agents.named(&["renamed", "kept"]);
    let named = r#"old, and 100 corrections that name it: "text 9"#;
    for flags in [&["--prune", "--dry-run"][..], &["--prune"]] {
        let refused = import(&app, &file, flags).await.exits(2);
        refused.says(named).says("--delete-corrections");
    }
    let flags = ["--prune", "--delete-corrections", "--dry-run"];
    import(&app, &file, &flags).await.exits(0).says(named);
    assert_eq!(names(&app).await, json!(["old", "kept"]));

    let done = import(&app, &file, &flags[..2]).await.exits(0);
    done.says(&format!("Removed {named}")).says("and 97 more");
    let left = each(&app.get("/feedback").await.json["labels"], "input");
    assert_eq!(left, json!(["another agent's"]));
}

#[tokio::test]
async fn removing_a_teams_agent_counts_the_corrections_that_its_key_cannot_read() {
    let (mut app, _model, _agents) = teams("").await;
    let feedback = json!({"input": "for all keys", "expected": ["orders"]});
    app.post("/feedback", feedback).await.expect(201);
    let remove = async |flags: &[&str]| {
        let mut command = command();
        command.args([
            "agents", "remove", "returns", "orders", "--server", &app.url,
        ]);
        Ran::of(
            command.env("ROUTER_ADMIN_KEY", "shop-admin").args(flags),
            b"",
        )
        .await
    };
    remove(&[]).await.exits(2).says("orders, and 1 correction");
    assert_eq!(
        remove(&["--delete-corrections"]).await.exits(0).stdout,
        "Removed returns.\nRemoved orders, and 1 correction that names it.\n"
    );
    let others = app.with_key("shop-admin").get("/feedback?agent=payroll");
    others.await.problem(404, "not_found");
}
