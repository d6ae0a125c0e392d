//! Tests of which decisions a team's admin sees.

use serde_json::{Value, json};

use super::teams;
use crate::support::{TestApp, each, eventually};

async fn listed(app: &mut TestApp, key: &str, query: &str) -> Value {
    let path = format!("/decisions{query}");
    app.with_key(key).get(&path).await.expect(200)["decisions"].take()
}

#[tokio::test]
async fn a_teams_admin_sees_the_decisions_that_called_its_agents_and_nothing_of_other_teams() {
    for persist in [false, true] {
        let config = format!("[server]\nrecord_inputs = true\n[decisions]\npersist = {persist}");
        let (mut app, _model, _agents) = teams(&config).await;
        app.with_key("hr").route(json!({"input": "faq=0.9"})).await;
        let bot = app.with_key("bot");
        let to_hr = json!({"input": "payroll=0.9 sick", "conversation_id": "c"});
        let to_hr = bot.route(to_hr).await["id"].take();
        bot.route(json!({"input": "orders=0.9", "dry_run": true}))
            .await;
        let to_both = json!({
            "input": "hello", "conversation_id": "c",
            "agents": ["payslips", "orders"], "activation_threshold": 0.001,
        });
        let to_both = bot.route(to_both).await["id"].take();

        let seen = listed(&mut app, "shop-admin", "").await;
        assert_eq!(each(&seen, "id"), json!([to_both]), "{persist}");
        let fields = ["key", "input", "selected", "probabilities", "agents"];
        assert_eq!(
            json!(fields.map(|field| &seen[0][field])),
            json!(["bot", "hello", ["orders"], {"orders": 0.01}, ["orders"]])
        );
        for hidden in ["pay", "sick", "\"hr\""] {
            assert!(!seen.to_string().contains(hidden), "{seen}");
        }
        let path = |id: &Value| format!("/decisions/{}", id.as_str().unwrap());
        assert_eq!(app.get(&path(&to_both)).await.expect(200), seen[0]);
        app.get(&path(&to_hr)).await.problem(404, "not_found");
        for query in ["?agent=payslips", "?agent_contains=pay"] {
            assert_eq!(listed(&mut app, "shop-admin", query).await, json!([]));
        }
        assert_eq!(listed(&mut app, "shop-admin", "?agent=orders").await, seen);
    }
}

#[tokio::test]
async fn a_teams_admin_cannot_correct_a_shared_keys_decision_for_others_or_read_it_through_a_label()
{
    let (mut app, _model, _agents) = teams("[server]\nrecord_inputs = true").await;
    let history = json!([{"role": "user", "content": "sick"}]);
    let request = json!({"input": "orders=0.9", "history": history});
    let id = app.with_key("bot").route(request).await["id"].take();
    let feedback = json!({"decision_id": id, "input": "orders=0.9", "expected": ["returns"]});
    let saved = app.with_key("shop-admin").post("/feedback", feedback).await;
    assert_eq!(saved.expect(201)["key_tags"], json!(["shop"]));
    assert!(!app.get("/feedback").await.text.contains("sick"));
    let again = json!({"input": "orders=0.9"});
    let reply = app.with_key("bot").route(again).await;
    assert_eq!(reply["decision"]["selected"], json!(["orders"]));
}

#[tokio::test]
async fn a_busy_key_or_team_pushes_only_its_own_decisions_out_of_the_log() {
    for persist in [false, true] {
        let config = format!("[decisions]\nmax_records = 6\npersist = {persist}");
        let (mut app, _model, _agents) = teams(&config).await;
        for (key, agent, count) in [
            ("hr", "payroll", 1),
            ("bot", "payslips", 1),
            ("bot", "orders", 9),
            ("shop", "returns", 9),
        ] {
            for _ in 0..count {
                let request = json!({"input": "x", "agent": agent});
                app.with_key(key).route(request).await;
            }
        }
        eventually(async || listed(&mut app, "root", "").await.get(6).is_none()).await;
        assert_eq!(
            each(&listed(&mut app, "root", "").await, "selected"),
            json!([
                ["returns"],
                ["returns"],
                ["orders"],
                ["orders"],
                ["payslips"],
                ["payroll"]
            ])
        );
    }
}

#[tokio::test]
async fn a_teams_admin_does_not_see_a_decision_input_that_its_agent_never_got() {
    let (mut app, _model, _agents) = teams("[server]\nrecord_inputs = true").await;
    let request = json!({"input": "x", "decision_input": "orders=0.9 after sick leave"});
    app.with_key("bot").route(request).await;
    let seen = listed(&mut app, "shop-admin", "").await;
    assert_eq!(each(&seen, "input"), json!([null]));
    assert!(
        listed(&mut app, "root", "")
            .await
            .to_string()
            .contains("sick")
    );
}

#[tokio::test]
async fn a_teams_export_makes_no_case_of_a_decision_whose_agent_is_gone() {
    let (mut app, _model, _agents) = teams("[server]\nrecord_inputs = true").await;
    for input in ["orders=0.9", "returns=0.9"] {
        app.with_key("bot").route(json!({"input": input})).await;
    }
    app.with_key("shop-admin")
        .delete("/agents/orders")
        .await
        .expect(204);
    let export = app.get("/decisions/export").await.expect(200);
    assert_eq!(each(&export["cases"], "expected"), json!([["returns"]]));
}

#[tokio::test]
async fn a_teams_admin_sees_no_other_teams_agent_that_declined_or_was_excluded() {
    let (mut app, _model, agents) = teams("").await;
    let mut records = agents.named(&["decline-pay", "decline-shop"]);
    records[0]["tags"] = json!(["hr"]);
    records[1]["tags"] = json!(["shop"]);
    app.register(records).await;
    let input = "decline-pay=0.5 decline-shop=0.3 orders=0.1";
    let request = json!({"input": input, "exclude_agents": ["payroll"]});
    app.with_key("bot").route(request).await;
    let seen = listed(&mut app, "shop-admin", "?declined=true").await;
    assert_eq!(
        json!([seen[0]["declined"], seen[0]["selected"]]),
        json!([["decline-shop"], ["orders"]])
    );
    assert!(!seen.to_string().contains("pay"), "{seen}");
}
