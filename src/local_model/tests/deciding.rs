//! Tests of single requests without a history.

use serde_json::json;

use super::*;

const SMALL_TALK: &str = "I hope you had a good weekend. We spent ours at my sister's house by \
    the lake. The children built a raft, which sank within a minute. Afterwards we all cooked \
    dinner together. My brother told his usual stories until midnight. On Sunday we walked through \
    the woods. Nobody wanted to drive home. The dog slept the whole way back. ";

#[tokio::test]
async fn one_line_descriptions_are_enough_in_both_modes() {
    let model = model().await;
    let agents = help_desk();
    for (input, expected) in [
        ("I was charged twice", &["billing"][..]),
        ("I want my money back", &["billing"]),
        ("The app crashes on start", &["support"]),
        ("How much is the enterprise plan?", &["sales"]),
        ("Who won the 1998 World Cup?", &[]),
        ("How do I bake sourdough bread?", &[]),
    ] {
        assert_selects(&model, &choice(&agents, input), expected).await;
        assert_selects(&model, &relevance(&agents, input), expected).await;
    }
}

#[tokio::test]
async fn a_complaint_reaches_the_expert_whose_field_it_does_not_name() {
    let model = model().await;
    let expert = |field| agent(field, &format!("A {field} expert"), &[]);
    let agents = ["medical", "legal", "technical"].map(expert).into();
    for ask in [choice, relevance] {
        for input in ["I broke my leg", "I broke my leg, what should I do?"] {
            assert_selects(&model, &ask(&agents, input), &["medical"]).await;
        }
    }
}

#[tokio::test]
async fn each_part_of_a_request_gets_its_agent() {
    let model = model().await;
    let query = relevance(&help_desk(), "I was charged twice and the app crashes");
    assert_selects(&model, &query, &["billing", "support"]).await;
    let input = "Weather in Oslo, and book me a flight there";
    assert_selects(
        &model,
        &relevance(&travel_desk(), input),
        &["weather", "flights"],
    )
    .await;
}

#[tokio::test]
async fn agents_with_examples_do_not_take_the_traffic_of_those_without() {
    let model = model().await;
    let agents = travel_desk();
    for (input, expected) in [
        ("What time is it in Lisbon?", "time"),
        ("I need a plane ticket to Berlin on Friday", "flights"),
        ("Refund the 100 USD that I paid", "billing"),
    ] {
        assert_selects(&model, &choice(&agents, input), &[expected]).await;
    }
}

#[tokio::test]
async fn a_single_candidate_gets_only_matching_requests() {
    let model = model().await;
    let agents = help_desk()[..1].to_vec();
    for ask in [choice, relevance] {
        assert_selects(&model, &ask(&agents, "I need a refund"), &["billing"]).await;
        assert_selects(&model, &ask(&agents, "Will it rain in Oslo?"), &[]).await;
    }
}

#[tokio::test]
async fn two_agents_for_the_same_job_are_both_relevant() {
    let mut agents = help_desk();
    agents.push(agent("refunds", "Refunds payments", &[]));
    let query = relevance(&agents, "Please refund my last payment");
    assert_selects(&model().await, &query, &["billing", "refunds"]).await;
}

#[tokio::test]
async fn a_request_is_found_anywhere_in_a_long_message() {
    let model = model().await;
    let agents = help_desk();
    let story = SMALL_TALK.repeat(3);
    let (chat, _) = SMALL_TALK.split_once("My brother").unwrap();
    for input in [
        format!("{chat}Anyway, the app crashes when I open it."),
        format!("{story}Anyway, the app crashes when I open it.\nThanks,\nAnn"),
        format!("The app crashes when I open it. {story}"),
        format!("{story}Why does the app crash when I open it? {story}"),
    ] {
        assert_selects(&model, &choice(&agents, &*input), &["support"]).await;
        assert_selects(&model, &relevance(&agents, input), &["support"]).await;
    }
    assert_selects(&model, &choice(&agents, story), &[]).await;
}

#[tokio::test]
async fn an_object_is_routed_on_its_content() {
    let model = model().await;
    let ticket = json!({
        "support_ticket_id": "7f3a-11", "error_code": null, "from": "ann@example.com",
        "message": {"text": "I was charged twice for my subscription"},
    });
    assert_selects(&model, &choice(&help_desk(), ticket), &["billing"]).await;
    let without_prose = json!({"forecast_days": 3, "city": "Oslo"});
    assert_selects(&model, &choice(&travel_desk(), without_prose), &["weather"]).await;
}

#[tokio::test]
async fn an_input_without_words_gets_a_valid_answer() {
    let model = model().await;
    let agents = help_desk();
    for input in [json!("\u{200b}"), json!("?!"), json!("🙂"), json!({"": 1})] {
        for ask in [choice, relevance] {
            assert_eq!(
                probabilities(&model, &ask(&agents, input.clone()))
                    .await
                    .len(),
                3
            );
        }
    }
}

#[tokio::test]
async fn four_megabytes_take_seven_passes_and_a_warning() {
    let model = unshared_model(None).await;
    let agents = help_desk();
    model.prepare(&agents).await.unwrap();
    take_passes(&model);
    let input = SMALL_TALK.repeat((4 << 20) / SMALL_TALK.len()) + "Please refund my payment.";
    let query = relevance(&agents, input);
    assert_selects(&model, &query, &["billing"]).await;
    assert_eq!(take_passes(&model), 7);
    assert_eq!(model.decide(&query).await.unwrap().warnings.len(), 1);
}

#[tokio::test]
async fn a_choice_stops_reading_a_long_text_once_it_has_found_a_request() {
    let model = unshared_model(None).await;
    let agents = help_desk();
    model.prepare(&agents).await.unwrap();
    let story =
        "We spent the whole of the long weekend at my sister's house by the lake, as we do \
        every summer. "
            .repeat(12);
    take_passes(&model);
    let query = choice(&agents, format!("{story}Please refund my payment."));
    assert_selects(&model, &query, &["billing"]).await;
    assert_eq!(take_passes(&model), 2);
    assert_selects(&model, &choice(&agents, story), &[]).await;
    assert_eq!(take_passes(&model), 7);
}

#[tokio::test]
async fn a_shortlist_contains_the_most_probable_agents_and_the_last_agent() {
    let model = model().await;
    let agents = travel_desk();
    let query = relevance(&agents, "Refund my invoice and book a flight to Rome");
    assert_eq!(model.shortlist(&query, 2).await.unwrap().indices, [1, 4]);
    assert_eq!(
        model.shortlist(&query, 9).await.unwrap().indices,
        [0, 1, 2, 3, 4]
    );
    let mut query = choice(&agents, "Please refund the invoice from March");
    query.last_agent = Some("Time".into());
    assert_eq!(model.shortlist(&query, 2).await.unwrap().indices, [2, 4]);
}
