//! Tests of what a team's agent receives when one key serves several teams.

use serde_json::{Value, json};

use super::teams;
use crate::support::{Mock, TestApp, command, each};

/// Sends the next turn of a conversation, and returns the texts of the history that the last agent
/// to be called got.
async fn say(app: &TestApp, agents: &Mock, input: &str, mut settings: Value) -> Value {
    settings["input"] = input.into();
    settings["conversation_id"] = "thread".into();
    app.route(settings).await;
    history_of_last_call(agents)
}

fn history_of_last_call(agents: &Mock) -> Value {
    let call = agents.last().json;
    each(call.get("history").unwrap_or(&json!([])), "content")
}

#[tokio::test]
async fn on_a_shared_key_a_teams_agent_gets_only_the_exchanges_that_its_team_answered() {
    let (mut app, _model, agents) = teams("").await;
    let app = app.with_key("bot");
    let (sick, both) = ("payroll=0.9 sick leave", "payslips=0.9 orders=0.9");
    say(app, &agents, sick, json!({})).await;
    let unmatched = json!({"min_probability": 0.5});
    say(app, &agents, "none=0.9 a treatment", unmatched).await;
    assert_eq!(say(app, &agents, "returns=0.9", json!({})).await, json!([]));
    say(app, &agents, both, json!({"activation_threshold": 0.5})).await;
    assert_eq!(
        say(app, &agents, "orders=0.9", json!({})).await,
        json!(["returns=0.9", "returns answers", both, "orders answers"])
    );
    assert_eq!(
        say(app, &agents, "payslips=0.9", json!({})).await,
        json!([sick, "payroll answers", both, "payslips answers"])
    );
    // `faq` is in both teams, so it gets what neither may withhold from the other.
    assert_eq!(say(app, &agents, "faq=0.9", json!({})).await, json!([]));
    let of_no_team = say(app, &agents, "human=0.9", json!({})).await;
    assert_eq!(of_no_team.as_array().unwrap().len(), 14);
}

#[tokio::test]
async fn a_teams_own_key_shares_everything_with_its_agents() {
    let (mut app, _model, agents) = teams("").await;
    let history = json!([{"role": "user", "content": "a"}, {"role": "assistant", "content": "b"}]);
    let context = json!({"user": "u", "token": "t"});
    let request = json!({"input": "orders=0.9", "history": history, "context": context});
    app.with_key("shop").route(request.clone()).await;
    assert_eq!(agents.last().json, request);
    app.with_key("both").route(request).await;
    assert_eq!(
        agents.last().json,
        json!({"input": "orders=0.9", "context": {"user": "u"}})
    );
}

#[tokio::test]
async fn on_a_shared_key_a_teams_agent_gets_only_the_context_fields_granted_to_its_team() {
    let (mut app, _model, agents) = teams("[teams.hr]\ncontext = ['token']").await;
    let url = format!("{}/{{{{context.token}}}}", agents.url);
    app.register(json!({"name": "gifts", "url": url, "tags": ["shop"]}))
        .await;
    let context = json!({"user": "u", "token": "t"});
    let request = |agent| json!({"input": "x", "agent": agent, "context": context});
    for (agent, expected) in [
        ("orders", json!({"user": "u"})),
        ("payroll", json!({"token": "t"})),
        ("faq", Value::Null),
        ("human", context.clone()),
    ] {
        app.with_key("bot").route(request(agent)).await;
        assert_eq!(agents.last().json["context"], expected, "{agent}");
    }
    let failed = app.post("/route", request("gifts")).await;
    let detail = failed.problem(502, "agents_failed");
    assert!(detail.contains("[teams.shop] context"), "{detail}");
}

#[tokio::test]
async fn share_history_is_widened_by_the_router_and_only_narrowed_by_a_request() {
    let (mut app, _model, agents) = teams("[routers.open]\nshare_history = 'all'").await;
    let app = app.with_key("bot");
    let history = json!([
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "1"}, {"role": "assistant", "content": "a", "agent": "payroll"},
        {"role": "user", "content": "2"}, {"role": "assistant", "content": "b", "agent": "returns"},
        {"role": "user", "content": "3"}, {"role": "assistant", "content": "c", "agent": "ORDERS"},
    ]);
    let request = |router: Value, share: Value| json!({"input": "orders=0.9", "history": history, "router": router, "share_history": share});
    for (share, expected) in [
        (
            Value::Null,
            json!(["Be brief.", "1", "a", "2", "b", "3", "c"]),
        ),
        (json!("team"), json!(["Be brief.", "2", "b", "3", "c"])),
        (json!("own"), json!(["Be brief.", "3", "c"])),
    ] {
        app.route(request("open".into(), share)).await;
        assert_eq!(history_of_last_call(&agents), expected);
    }
    let refused = app.post("/route", request(Value::Null, "all".into())).await;
    let detail = refused.problem(422, "invalid_request");
    assert!(detail.contains("share_history must"), "{detail}");
}

#[tokio::test]
async fn a_chat_clients_messages_are_shared_by_team_however_long_the_chat_is() {
    let (mut app, _model, agents) = teams("").await;
    let app = app.with_key("bot");
    let mut messages = Vec::new();
    for input in [&["orders=0.9"][..], &["payroll=0.9"; 6], &["returns=0.9"]].concat() {
        messages.push(json!({"role": "user", "content": input}));
        let request = json!({"model": "router", "messages": messages});
        let mut reply = app.post("/v1/chat/completions", request).await.expect(200);
        messages.push(reply["choices"][0]["message"].take());
    }
    assert_eq!(
        history_of_last_call(&agents),
        json!(["orders=0.9", "orders answers"])
    );
}

#[tokio::test]
async fn each_team_gets_only_its_own_part_of_a_message_that_several_answered() {
    let (mut app, _model, agents) = teams("[routing]\nactivation_threshold = 0.5").await;
    let app = app.with_key("bot");
    let mut messages = Vec::new();
    let both = "orders=0.9 payroll=0.9";
    for (input, history) in [
        (both, json!([])),
        ("payroll=0.9", json!([both, "payroll answers"])),
        ("orders=0.9", json!([both, "orders answers"])),
    ] {
        messages.push(json!({"role": "user", "content": input}));
        let request = json!({"model": "router", "messages": messages});
        let mut reply = app.post("/v1/chat/completions", request).await.expect(200);
        messages.push(reply["choices"][0]["message"].take());
        assert_eq!(history_of_last_call(&agents), history);
    }
}

#[tokio::test]
async fn exchanges_do_not_follow_an_agents_name_to_another_team() {
    let (mut app, _model, agents) = teams("").await;
    say(&app, &agents, "payroll=0.9 sick leave", json!({})).await;
    let mut messages = vec![json!({"role": "user", "content": "payroll=0.9 sick leave"})];
    let request = json!({"model": "router", "messages": messages});
    let mut reply = app.post("/v1/chat/completions", request).await.expect(200);
    messages.push(reply["choices"][0]["message"].take());

    app.delete("/agents/payroll").await.expect(204);
    let url = format!("{}/taken", agents.url);
    let taken = json!({"name": "payroll", "url": url, "tags": ["shop"]});
    app.with_key("root").register(taken).await;
    assert_eq!(say(&app, &agents, "orders=0.9", json!({})).await, json!([]));
    messages.push(json!({"role": "user", "content": "payroll=0.9"}));
    let request = json!({"model": "router", "messages": messages});
    app.post("/v1/chat/completions", request).await.expect(200);
    assert_eq!(history_of_last_call(&agents), json!([]));
}

#[tokio::test]
async fn a_warning_says_when_exchanges_are_withheld_because_their_agent_is_unknown() {
    let (mut app, _model, _agents) = teams("").await;
    for (key, author, warns) in [
        ("bot", None, true),
        ("bot", Some("payroll"), false),
        ("shop", None, false),
    ] {
        let history = json!([{"role": "user", "content": "a"}, {"role": "assistant", "content": "b", "agent": author}]);
        let request = json!({"input": "orders=0.9", "history": history});
        let warnings = app.with_key(key).route(request).await["decision"]["warnings"].take();
        assert_eq!(
            warnings.to_string().contains("not known"),
            warns,
            "{key}: {warnings}"
        );
    }
}

#[tokio::test]
async fn settings_for_a_tag_that_is_no_team_are_refused() {
    let dir = tempfile::tempdir().unwrap();
    let config = format!("{}[teams.HR]\ncontext = ['token']", super::keys());
    std::fs::write(dir.path().join("router.toml"), config).unwrap();
    let mut check = command();
    check.args(["check", "--config", "router.toml"]);
    let output = check.current_dir(&dir).output().await.unwrap();
    let message = String::from_utf8_lossy(&output.stderr);
    assert!(
        message.contains("teams.HR must be a tag to which an admin key"),
        "{message}"
    );
}
