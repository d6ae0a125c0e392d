//! A property test of stored conversations: no sequence of turns makes a later one fail.

use std::cell::Cell;

use axum::http::StatusCode;
use axum::response::IntoResponse;
use proptest::prelude::*;
use proptest::sample::subsequence;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::json;

use super::strict;
use crate::support::{Mock, Seen, TestApp, routing};

const AGENTS: [&str; 7] = [
    "llm",
    "other_llm",
    "plain",
    "fail",
    "empty",
    "blank",
    "long",
];

async fn start(limits: &str) -> (TestApp, Mock, impl Sized + use<>) {
    let config = format!(
        "[conversations]\n{limits}\n[routing]\nactivation_threshold = 0.5\n[store]\nurl = 'memory'"
    );
    let (app, model, agents) = routing(&config, &["plain", "fail"]).await;
    let odd = Mock::start(async |seen: Seen| match &*seen.path {
        "/empty" => StatusCode::NO_CONTENT.into_response(),
        "/blank" => " \n".into_response(),
        _ => "word ".repeat(200).into_response(),
    })
    .await;
    app.register(odd.named(&["empty", "blank", "long"])).await;
    let provider = strict::register(&app, &["llm", "other_llm"]).await;
    (app, provider, (model, agents, odd))
}

#[test]
fn a_strict_provider_accepts_the_messages_after_any_fan_outs_failures_empty_answers_and_trimming() {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let limits = ["max_turns = 3", "max_turns = 8\nmax_bytes = 600"];
    let routers = limits.map(|limits| runtime.block_on(start(limits)));
    let selection = subsequence(&AGENTS, 0..=3).prop_shuffle();
    let sharing = prop_oneof![3 => Just("team"), 1 => Just("own")];
    let cases = (
        0..routers.len(),
        sharing,
        prop::collection::vec(selection, 1..8),
    );
    let mut runner = TestRunner::new(Config {
        cases: 48,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    });
    let conversations = Cell::new(0);
    let outcome = runner.run(&cases, |(router, sharing, selections)| {
        let (app, provider, _) = &routers[router];
        let id = conversations.replace(conversations.get() + 1).to_string();
        let earlier_calls = provider.seen().len();
        for selection in selections.iter().chain([&vec!["llm"]]) {
            let ranks = selection.iter().zip([0.9, 0.8, 0.7]);
            let input: String = ranks.map(|(name, p)| format!(" {name}={p}")).collect();
            let request = json!({"input": format!("to{input}"), "conversation_id": id, "share_history": sharing});
            let reply = runtime.block_on(app.post("/route", request));
            prop_assert!(reply.status == 200 || *selection == ["fail"], "{}", reply.text);
        }
        for call in &provider.seen()[earlier_calls..] {
            prop_assert_eq!(strict::check(&call.json["messages"]), Ok(()));
            let own = format!("{} answers", call.json["model"].as_str().unwrap());
            let messages = call.json["messages"].as_array().unwrap().iter();
            for answer in messages.filter(|message| message["role"] == "assistant") {
                prop_assert_eq!(&answer["content"], &own);
            }
        }
        Ok(())
    });
    outcome.unwrap();
}
