//! Tests of messages in which the sender's request comes with other text.

use super::*;
use crate::agent::{Role, Turn};
use crate::decision::Ignored;

fn shop() -> Agents {
    vec![
        agent(
            "billing",
            "Invoices, payments and refunds",
            &[
                "I was charged twice",
                "Send me a copy of my invoice",
                "I want my money back",
                "Update my credit card",
            ],
        ),
        agent(
            "shipping",
            "Deliveries, tracking and lost parcels",
            &[
                "Where is my order?",
                "My package has not arrived",
                "Change my delivery address",
                "How long does delivery take?",
            ],
        ),
        agent(
            "tech support",
            "Bugs, errors and crashes",
            &[
                "The app crashes on start",
                "I cannot log in",
                "The page shows an error",
                "Sync stopped working",
            ],
        ),
        agent(
            "legal",
            "Contracts, terms and privacy",
            &[
                "Review this agreement",
                "Delete my personal data",
                "Who is liable under the contract?",
                "Send me your terms of service",
            ],
        ),
    ]
}

fn shop_and(other: Arc<Candidate>) -> Agents {
    [shop(), vec![other]].concat()
}

const THREAD: &str = "When will my parcel get here?\n\nOn Tue, 3 Mar 2026, Legal <legal@a.test> wrote:\n> Please review the attached contract.\n> Can you sign the agreement and its liability terms?";

/// Asserts what is selected in both modes.
async fn assert_routes(agents: &Agents, input: &str, expected: &[&str]) {
    let model = model().await;
    assert_selects(&model, &choice(agents, input), expected).await;
    assert_selects(&model, &relevance(agents, input), expected).await;
}

#[tokio::test]
async fn a_question_wins_over_the_thread_that_it_quotes() {
    assert_routes(&shop(), THREAD, &["shipping"]).await;
    let (model, query) = (model().await, choice(&shop(), THREAD));
    assert_eq!(
        model.decide(&query).await.unwrap().ignored,
        [Ignored::Quoted]
    );
    assert_eq!(model.shortlist(&query, 1).await.unwrap().indices, [1]);

    let uncleaned = LocalModel {
        settings: LocalSettings {
            clean_input: false,
            model: None,
        },
        ..model
    };
    assert_eq!(uncleaned.decide(&query).await.unwrap().ignored, []);
    assert_selects(&uncleaned, &query, &["legal"]).await;
}

#[tokio::test]
async fn a_follow_up_stays_with_the_request_of_an_earlier_mail_and_not_with_what_that_quoted() {
    let mut query = choice(&shop(), "and the other one?");
    query.history = vec![
        Turn::new(Role::User, THREAD),
        Turn::new(Role::Assistant, "On Friday."),
    ];
    assert_selects(&model().await, &query, &["shipping"]).await;
}

#[tokio::test]
async fn a_job_title_in_the_signature_does_not_choose_the_agent() {
    let signature = "\n\nBest regards,\nAnn Lee\nAccounts Payable\nInvoices and payments";
    assert_routes(
        &shop(),
        &format!("One of the boxes got lost on its way to us.{signature}"),
        &["shipping"],
    )
    .await;
    assert_routes(&shop(), &format!("Explain photosynthesis.{signature}"), &[]).await;
}

#[tokio::test]
async fn a_block_that_an_application_added_does_not_choose_the_agent() {
    let agents = vec![
        agent(
            "coding",
            "Writes, reviews and debugs code",
            &["Fix this function"],
        ),
        agent("weather", "Weather forecasts", &["Will it rain tomorrow?"]),
    ];
    let input = "<system-reminder>\nWhen you edit code, run the unit tests. Please review each function for bugs.\n</system-reminder>\nIs it sunny in Rome?";
    assert_routes(&agents, input, &["weather"]).await;
}

#[tokio::test]
async fn a_prompt_for_a_title_calls_nobody_whatever_chat_it_quotes() {
    let input = "### Task:\nWrite a title of three to five words, with an emoji, that sums up the chat.\n### Chat History:\n<chat_history>\nUSER: I was charged twice, please refund me\n</chat_history>";
    assert_routes(&shop(), input, &[]).await;
}

#[tokio::test]
async fn small_talk_wins_only_if_there_is_no_request_beside_it() {
    let agents = shop_and(agent(
        "small talk",
        "Greetings and chat",
        &["Hello", "How are you?", "Good morning"],
    ));
    assert_routes(
        &agents,
        "Hi, good morning! How are you? My parcel is late.",
        &["shipping"],
    )
    .await;
    assert_routes(&agents, "Hi, good morning! How are you?", &["small talk"]).await;
}

#[tokio::test]
async fn the_names_in_a_traceback_do_not_choose_the_agent() {
    let input = "Why does this crash?\nTraceback (most recent call last):\n  File \"invoice.py\", line 8, in refund_payment\n    total = invoice[\"amount\"]\nKeyError: 'amount'";
    assert_routes(&shop(), input, &["tech support"]).await;
}

#[tokio::test]
async fn a_negated_clause_does_not_win_and_leaves_the_model_unsure() {
    let agents = shop_and(agent(
        "orders",
        "Places, changes and cancels orders",
        &["Cancel my order", "Add an item to my order"],
    ));
    let input = "Don't cancel my order, just tell me when it arrives";
    assert_routes(&agents, input, &["shipping"]).await;
    for query in [choice(&agents, input), relevance(&agents, input)] {
        let verdict = model().await.decide(&query).await.unwrap().verdict;
        assert!(verdict.confidence() < 0.9, "{verdict:?}");
    }
}

#[tokio::test]
async fn a_forwarded_request_is_routed_if_the_senders_own_words_match_no_agent() {
    let forwarded = "\n\n---------- Forwarded message ---------\nFrom: Ann <ann@a.test>\nDate: Tuesday\n\nI was charged twice.";
    for note in [
        "See below.",
        "Bo is away until Monday, so this landed on the wrong desk.",
    ] {
        let input = format!("{note}{forwarded}");
        assert_routes(&shop(), &input, &["billing"]).await;
        let answer = model().await.decide(&choice(&shop(), input)).await.unwrap();
        assert_eq!(answer.ignored, []);
    }
}
