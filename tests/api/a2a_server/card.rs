//! Tests of the agent card.

use serde_json::json;

use crate::support::{each, routing};
use crate::teams::teams;

const CARD: &str = "/.well-known/agent-card.json";

#[tokio::test]
async fn the_card_lists_only_the_agents_that_its_caller_reaches() {
    let (mut app, _model, _agents) = teams("[routers.refunds]\nagents = ['returns']").await;
    let own = app.with_key("shop").get(CARD).await;
    assert_eq!(own.header("cache-control"), "private, no-cache");
    assert_eq!(
        each(&own.json["skills"], "id"),
        json!(["orders", "returns", "faq"])
    );
    assert!(!own.text.contains("Where is my money?"));
    let named = app.get(&format!("{CARD}?router=refunds")).await.json;
    assert_eq!(each(&named["skills"], "id"), json!(["returns"]));
    assert_eq!(named["url"], format!("{}/a2a?router=refunds", app.url));
    app.with_key("wrong").get(CARD).await.expect(401);

    app.key = None;
    for query in ["", "?router=nothing"] {
        let public = app.get(&format!("{CARD}{query}")).await.expect(200);
        assert_eq!(
            (&public["skills"], &public["security"]),
            (&json!([]), &json!([{"key": []}]))
        );
    }
}

#[tokio::test]
async fn the_settings_fill_in_the_card() {
    let config =
        "[server]\nname = 'Desk'\ndescription = 'Helps'\npublic_url = 'https://example.com/desk/'";
    let (app, _model, _agents) = routing(config, &["a"]).await;
    let card = app.get(CARD).await.expect(200);
    assert_eq!(
        json!([card["name"], card["description"], card["security"]]),
        json!(["Desk", "Helps", null])
    );
    let url = "https://example.com/desk/a2a";
    assert_eq!(each(&card["supportedInterfaces"], "url"), json!([url, url]));
    assert_eq!(each(&card["skills"], "id"), json!(["a"]));
}
