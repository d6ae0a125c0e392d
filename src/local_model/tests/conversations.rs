//! Tests of requests that have a conversation history.

use super::*;
use crate::agent::{Role, Turn};

const LISBON: [&str; 2] = ["What time is it in Lisbon?", "It is 14:05."];
const RAIN: [&str; 2] = ["Will it rain in Oslo?", "Yes, all day. Anything else?"];
const WHICH_CURRENCY: [&str; 2] = ["Refund my last invoice", "In which currency?"];

fn with_history(turns: &[&str], last_agent: Option<&str>, mut query: Query) -> Query {
    let roles = [Role::User, Role::Assistant].into_iter().cycle();
    let turns = roles.zip(turns).map(|(role, text)| Turn::new(role, *text));
    query.history = turns.collect();
    query.last_agent = last_agent.map(Into::into);
    query
}

/// Asserts that the input goes to `expected` for both kinds of question, whether or not the query
/// names the last agent.
async fn assert_next(turns: &[&str], last_agent: &str, input: &str, expected: &str) {
    let model = model().await;
    let agents = travel_desk();
    for last_agent in [Some(last_agent), None] {
        for ask in [choice, relevance] {
            let query = with_history(turns, last_agent, ask(&agents, input));
            assert_selects(&model, &query, &[expected]).await;
        }
    }
}

#[tokio::test]
async fn a_follow_up_stays_with_its_agent() {
    assert_next(&LISBON, "time", "and in Tokyo?", "time").await;
    assert_next(&RAIN, "weather", "What about Saturday?", "weather").await;
}

#[tokio::test]
async fn a_detail_stays_with_its_agent_although_another_agents_example_has_it() {
    let agents = vec![
        agent("weather", "weather", &["Will it rain tomorrow?"]),
        agent("travel", "travel", &["Book a flight to Tokyo"]),
    ];
    let query = with_history(&RAIN, Some("weather"), choice(&agents, "and in Tokyo?"));
    assert_selects(&model().await, &query, &["weather"]).await;
}

#[test]
fn the_last_agent_is_matched_as_the_registry_matches_names() {
    let agents = ["time", "ΟΔΟΣ", "Café"].map(|name| agent(name, "Helps", &[]));
    for (name, index) in [("TIME", 0), ("ΟΔΟΣ", 1), ("οδος", 1), ("cafe\u{301}", 2)] {
        let query = with_history(&LISBON, Some(name), choice(&agents.to_vec(), "and now?"));
        assert_eq!(
            classifier::agent_index(&query, &query.last_agent),
            Some(index),
            "{name}"
        );
    }
}

#[tokio::test]
async fn a_follow_up_of_a_follow_up_stays_too() {
    let turns = [LISBON, ["and in Paris?", "15:05."]].concat();
    assert_next(&turns, "time", "and in Tokyo?", "time").await;
}

#[tokio::test]
async fn a_new_topic_leaves_the_last_agent() {
    assert_next(&RAIN, "weather", "I want a refund", "billing").await;
    assert_next(&LISBON, "time", "Book me a flight there", "flights").await;
}

#[tokio::test]
async fn a_new_topic_in_a_few_words_leaves_the_last_agent_too() {
    let invoice = ["Send me the invoice for May", "Done."];
    assert_next(&invoice, "billing", "Will it rain in Oslo?", "weather").await;
    assert_next(&invoice, "billing", "Book a flight", "flights").await;
    let turns = [LISBON, ["and in Tokyo?", "22:05."]].concat();
    assert_next(&turns, "time", "Will it rain in Oslo?", "weather").await;

    // This input matches its agent's description only weakly. That is enough to win a choice, but
    // not to reach a threshold.
    let forced_choice = query(
        &travel_desk(),
        Ask::choice("Who?", false),
        "I was charged twice",
    );
    assert_selects(
        &model().await,
        &with_history(&RAIN, Some("weather"), forced_choice),
        &["billing"],
    )
    .await;
}

#[tokio::test]
async fn a_short_reply_is_not_mistaken_for_a_change_of_topic() {
    let model = model().await;
    let agents = travel_desk();
    let ask = |input| with_history(&WHICH_CURRENCY, Some("billing"), choice(&agents, input));
    for answer in ["EUR", "euros", "US dollars", "in euros please", "Tokyo"] {
        let actual = probabilities(&model, &ask(answer)).await;
        assert!(
            actual[..4].iter().all(|&p| p < 0.75),
            "{answer}: {actual:.2?}"
        );
    }
    assert_selects(&model, &ask("EUR"), &["billing"]).await;
    for (topic, index) in [
        ("What's the weather in Oslo?", 0),
        ("Book me a flight to Rome", 1),
    ] {
        let actual = probabilities(&model, &ask(topic)).await;
        assert!(actual[index] >= 0.75, "{topic}: {actual:.2?}");
    }
}

#[tokio::test]
async fn a_last_agent_that_is_not_a_candidate_changes_nothing() {
    let model = model().await;
    let agents = travel_desk();
    let alone = choice(&agents, "and in Tokyo?");
    let following = with_history(&LISBON, Some("retired"), alone.clone());
    assert_eq!(
        probabilities(&model, &following).await,
        probabilities(&model, &alone).await
    );
}

#[tokio::test]
async fn a_single_agent_keeps_its_follow_ups() {
    let model = model().await;
    let agents = travel_desk()[4..].to_vec();
    let ask = |input| with_history(&WHICH_CURRENCY, Some("billing"), choice(&agents, input));
    assert_selects(&model, &ask("EUR"), &["billing"]).await;
    assert_selects(&model, &ask("and on Friday?"), &["billing"]).await;
}
