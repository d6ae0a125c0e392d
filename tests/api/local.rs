//! Tests of the `local` model, with the real encoder.

use serde_json::{Value, json};

use crate::support::{Mock, Model, TestApp, each};

const LOCAL: &str = "[[models]]\nkind = \"local\"\n";
/// Makes the router log how many texts it encodes.
const ENCODING_LOG: (&str, &str) = ("RUST_LOG", "info,decision_router::local_model=debug");

/// Starts a router with four agents, each with a one-line description and no examples.
async fn four_agents(config: &str) -> (TestApp, Mock) {
    let app = TestApp::start_with(config, &[ENCODING_LOG]).await;
    let agents = Mock::agents().await;
    let record = |(name, description): (&str, &str)| {
        let url = format!("{}/{name}", agents.url);
        json!({"name": name, "description": description, "url": url})
    };
    let described = [
        ("weather", "Weather forecasts"),
        ("flights", "Books flights"),
        ("time", "Tells the time in any city"),
        ("billing", "Handles invoices, payments and refunds"),
    ];
    app.register(described.into_iter().map(record).collect())
        .await;
    (app, agents)
}

async fn selected(app: &TestApp, request: Value) -> Value {
    app.route(request).await["decision"]["selected"].take()
}

async fn say(app: &TestApp, input: &str) -> Value {
    selected(app, json!({"input": input, "conversation_id": "c"})).await
}

#[tokio::test]
async fn with_no_model_configured_descriptions_route_and_unrelated_requests_match_no_agent() {
    let (app, _agents) = four_agents("").await;
    let reply = app.route(json!({"input": "I was charged twice"})).await;
    assert_eq!(reply["output"], "billing answers");
    assert_eq!(reply["decision"]["model"], "local");

    let ticket = json!({"id": 7, "body": "Will it snow this weekend?"});
    let request = json!({"input": ticket, "min_probability": 0.5});
    assert_eq!(selected(&app, request).await, json!(["weather"]));
    let request = json!({"input": "Explain photosynthesis", "min_probability": 0.5});
    assert_eq!(app.route(request).await["status"], "no_match");
}

#[tokio::test]
async fn a_two_part_request_gets_both_agents_each_with_its_own_probability() {
    let (app, _agents) = four_agents("").await;
    let input = "Weather in Oslo, and book me a flight there";
    let request = json!({"input": input, "activation_threshold": 0.5});
    let reply = app.route(request).await;
    assert_eq!(
        reply["output"],
        json!({"weather": "weather answers", "flights": "flights answers"})
    );
    let probabilities = &reply["decision"]["probabilities"];
    assert_ne!(probabilities["weather"], probabilities["flights"]);
}

#[tokio::test]
async fn a_follow_up_stays_with_its_agent_and_a_new_topic_switches() {
    let (app, _agents) = four_agents("").await;
    for (input, agent) in [
        ("What time is it in Lisbon?", "time"),
        ("and in Tokyo?", "time"),
        ("What's the weather like in Oslo?", "weather"),
        ("and in Tokyo?", "weather"),
        ("I want a refund", "billing"),
    ] {
        assert_eq!(say(&app, input).await, json!([agent]), "{input}");
    }
}

#[tokio::test]
async fn a_history_without_agent_names_still_keeps_a_follow_up_with_its_agent() {
    let (app, _agents) = four_agents("").await;
    for (asked, answered, agent) in [
        ("What time is it in Lisbon?", "14:05", "time"),
        ("Will it rain in Lisbon?", "No.", "weather"),
    ] {
        let history = json!([
            {"role": "user", "content": asked}, {"role": "assistant", "content": answered},
        ]);
        let request = json!({"input": "and in Tokyo?", "history": history});
        assert_eq!(selected(&app, request).await, json!([agent]));
    }
}

#[tokio::test]
async fn a_request_goes_to_the_same_agent_at_turn_eight_with_the_whole_history() {
    let (app, agents) = four_agents("").await;
    let request = "Please refund my last invoice";
    assert_eq!(say(&app, request).await, json!(["billing"]));
    for day in 1..=6 {
        let input = format!("What is the weather forecast for May {day}?");
        assert_eq!(say(&app, &input).await, json!(["weather"]));
    }
    assert_eq!(say(&app, request).await, json!(["billing"]));
    assert_eq!(agents.last().json["history"].as_array().unwrap().len(), 14);
}

#[tokio::test]
async fn an_added_example_takes_effect_at_once_and_no_text_is_encoded_twice() {
    let (app, _agents) = four_agents("").await;
    let input = "My flight was cancelled";
    let request = json!({"input": input});
    assert_eq!(selected(&app, request.clone()).await, json!(["flights"]));
    let teach = json!({"examples": [input]});
    app.post("/agents/billing/examples", teach)
        .await
        .expect(200);
    assert_eq!(selected(&app, request.clone()).await, json!(["billing"]));
    app.log_with("encoded 1 new texts").await;

    let app = app.restart().await;
    assert_eq!(selected(&app, request).await, json!(["billing"]));
    let teach = json!({"examples": ["Is it windy?", "Is it foggy?"]});
    app.post("/agents/weather/examples", teach)
        .await
        .expect(200);
    let log = app.log_with("encoded 2 new texts").await;
    assert_eq!(log.matches("new texts").count(), 1, "{log}");
}

#[tokio::test]
async fn overlaps_name_the_pair_and_the_example_that_shows_it() {
    let (app, agents) = four_agents("").await;
    assert_eq!(
        app.get("/overlaps").await.expect(200)["overlaps"],
        json!([])
    );
    let example = "Please refund my payment";
    app.register(json!({"name": "desk", "url": agents.url, "examples": [example]}))
        .await;
    let overlaps = &app.get("/overlaps").await.expect(200)["overlaps"];
    assert_eq!(each(overlaps, "agents"), json!([["billing", "desk"]]));
    let shown = json!({"text": example, "agent": "desk", "goes_to": "billing"});
    assert_eq!(overlaps[0]["examples"][0], shown);
}

#[tokio::test]
async fn the_remote_model_is_asked_only_when_the_local_one_is_not_confident() {
    let remote = Model::start().await;
    let (app, _agents) =
        four_agents(&format!("{LOCAL}accept_above = 0.9\n{}", remote.config())).await;
    let reply = app.route(json!({"input": "Refund my invoice"})).await;
    assert_eq!(reply["decision"]["model"], "local");
    assert!(remote.seen().is_empty());
    let reply = app.route(json!({"input": "Hmm, let me think"})).await;
    assert_eq!(reply["decision"]["model"], "double-1");
}

#[tokio::test]
async fn a_shortlist_shows_the_remote_model_only_the_most_probable_agents() {
    let remote = Model::start().await;
    let (app, _agents) = four_agents(&format!("{}shortlist = 2\n", remote.config())).await;
    let input = "Book a flight to Rome and refund my last invoice";
    app.route(json!({"input": input, "activation_threshold": 0.5}))
        .await;
    let asked = remote.last().json["questions"].take();
    let asked: Vec<&String> = asked.as_object().unwrap().keys().collect();
    assert_eq!(asked, ["flights", "billing"]);
}

#[tokio::test]
async fn text_in_another_language_is_handed_to_the_next_model_in_either_mode() {
    let remote = Model::start().await;
    let (app, _agents) =
        four_agents(&format!("{LOCAL}accept_above = 0.9\n{}", remote.config())).await;
    for threshold in ["min_probability", "activation_threshold"] {
        let reply = app
            .route(json!({"input": "Wo bleibt mein Paket?", threshold: 0.5}))
            .await;
        assert_eq!(reply["decision"]["model"], "double-1", "{reply}");
    }
}

#[tokio::test]
async fn a_shortlist_warns_if_its_encoder_cannot_read_the_input() {
    let remote = Model::start().await;
    let (app, _agents) = four_agents(&format!("{}shortlist = 2", remote.config())).await;
    let reply = app.route(json!({"input": "Wo bleibt mein Paket?"})).await;
    assert!(
        reply["decision"]["warnings"]
            .to_string()
            .contains("the shortlist may lack"),
        "{reply}"
    );
}

#[tokio::test]
async fn the_decision_lists_what_was_set_aside_and_the_agent_gets_the_whole_input() {
    let input =
        "Hello! Will it rain?\n\nRegards,\nAnn Lee\nInvoices and refunds\n\n> Book my flight";
    let (app, agents) = four_agents("").await;
    let decision = &app.route(json!({"input": input})).await["decision"];
    assert_eq!(
        json!([decision["selected"], decision["ignored"]]),
        json!([["weather"], ["quoted", "signature", "greeting"]])
    );
    assert_eq!(agents.last().json["input"], input);

    let (app, _agents) = four_agents(&format!("{LOCAL}clean_input = false")).await;
    assert_eq!(
        app.route(json!({"input": input})).await["decision"].get("ignored"),
        None
    );
}

#[tokio::test]
async fn two_local_models_have_different_names_in_decisions_and_metrics() {
    let (app, _agents) = four_agents(&format!("{LOCAL}accept_above = 0.9\n{LOCAL}")).await;
    for (input, model) in [
        ("Refund my invoice", "local"),
        ("Hmm, let me think", "local-2"),
    ] {
        let reply = app.route(json!({"input": input})).await;
        assert_eq!(reply["decision"]["model"], model);
    }
    let metrics = app.get("/metrics").await.text;
    for model in ["local", "local-2"] {
        let series = format!("router_model_calls_total{{model=\"{model}\"");
        assert!(metrics.contains(&series), "{metrics}");
    }
}
