//! Tests of the local model that run the real encoder.

mod conversations;
mod deciding;
mod languages;
mod messages;
mod overload;
mod preparing;

use std::time::Duration;

use tokio::sync::OnceCell;
use tokio::time::Instant;

use super::*;
use crate::agent::Content;
use crate::decision::{Ask, Questions, Relevance, Verdict};
use crate::truncate;

type Agents = Vec<Arc<Candidate>>;

/// Returns a model with its own profile index. Loading is slow, so the encoder is shared. It sheds
/// no load, because the load would come from other tests.
async fn model() -> LocalModel {
    static POOL: OnceCell<Arc<EncoderPool>> = OnceCell::const_new();
    let pool = POOL.get_or_init(async || unshared_model(None).await.pool);
    let model = with_pool(pool.await, None);
    model.disable_load_shedding();
    model
}

fn with_pool(pool: &Arc<EncoderPool>, store: Option<Arc<Store>>) -> LocalModel {
    LocalModel {
        position: 0,
        name: "local".into(),
        settings: LocalSettings::default(),
        pool: Arc::clone(pool),
        index: Arc::new(ProfileIndex::new(Arc::clone(pool), store)),
    }
}

/// Returns a model with its own encoder, so that a test can count the encoder passes.
async fn unshared_model(store: Option<Arc<Store>>) -> LocalModel {
    let settings = LocalSettings::default();
    LocalModel::load(&settings, 0, store.as_ref(), &[])
        .await
        .unwrap()
}

/// Returns the number of encoder passes since the previous call.
fn take_passes(model: &LocalModel) -> u64 {
    model.pool.passes.swap(0, Ordering::Relaxed)
}

fn agent(name: &str, description: &str, examples: &[&str]) -> Arc<Candidate> {
    let examples = examples.iter().map(ToString::to_string).collect();
    Arc::new(Candidate::new(name, description, examples))
}

fn help_desk() -> Agents {
    vec![
        agent("billing", "Handles invoices, payments and refunds", &[]),
        agent("support", "Fixes technical problems, bugs and crashes", &[]),
        agent(
            "sales",
            "Answers questions about plans, pricing and upgrades",
            &[],
        ),
    ]
}

fn travel_desk() -> Agents {
    let weather = ["What's the weather in Tokyo?", "Will it rain tomorrow?"];
    let currency = ["Convert 100 USD to EUR", "How much is a pound in euros?"];
    vec![
        agent("weather", "Weather forecasts", &weather),
        agent("flights", "Books flights", &[]),
        agent("time", "Tells the time in any city", &[]),
        agent("currency", "Converts between currencies", &currency),
        agent("billing", "Handles invoices, payments and refunds", &[]),
    ]
}

fn query(agents: &Agents, ask: Ask, input: impl Into<Content>) -> Query {
    let questions = Arc::new(Questions::new(agents.clone(), ask));
    Query::new(input, questions, Instant::now() + Duration::from_secs(60))
}

/// Returns a choice query that offers "none of these".
fn choice(agents: &Agents, input: impl Into<Content>) -> Query {
    query(agents, Ask::choice("Who?", true), input)
}

fn relevance(agents: &Agents, input: impl Into<Content>) -> Query {
    let questions = vec![String::new(); agents.len()];
    query(agents, Ask::Relevance(questions), input)
}

async fn probabilities(model: &LocalModel, query: &Query) -> Vec<f64> {
    let verdict = model.decide(query).await.unwrap().verdict;
    verdict.check(&query.questions).unwrap();
    match verdict {
        Verdict::Choice(choice) => {
            let values: Vec<f64> = choice.probabilities.into_iter().flatten().collect();
            let total = values.iter().sum::<f64>() + choice.none.unwrap_or(0.0);
            assert!((total - 1.0).abs() < 1e-4, "{total}");
            values
        }
        Verdict::Relevance(answers) => answers
            .into_iter()
            .map(|answer| match answer {
                Relevance::Probability(probability) => probability,
                _ => f64::NAN,
            })
            .collect(),
    }
}

/// Asserts that exactly the expected agents have a probability of at least 0.5.
async fn assert_selects(model: &LocalModel, query: &Query, expected: &[&str]) {
    let probabilities = probabilities(model, query).await;
    let agents = query.questions.candidates.iter().zip(&probabilities);
    let selected = agents.filter(|(_, p)| **p >= 0.5);
    let selected: Vec<&str> = selected.map(|(agent, _)| agent.name.as_str()).collect();
    let input = truncate::tail(query.input.as_str(), 200);
    assert_eq!(selected, expected, "{input:?}: {probabilities:.2?}");
}
