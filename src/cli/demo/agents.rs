//! The sample agents: plain HTTP services on loopback, which the router knows only by their URLs.

use std::convert::Infallible;
use std::io;
use std::net::Ipv4Addr;
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use axum::routing::post;
use axum::serve::ListenerExt;
use futures_util::{StreamExt, stream};
use serde::Deserialize;
use tokio::net::TcpListener;

use super::answers;
use crate::agent::{AgentSpec, Content};

/// The pause between two words. It makes streaming visible, and an answer still takes under a
/// second.
const WORD_PAUSE: Duration = Duration::from_millis(15);

#[derive(Clone, Copy)]
pub(super) struct SampleAgent {
    pub name: &'static str,
    description: &'static str,
    examples: &'static [&'static str],
    /// The delay before the first word. It differs between agents, so that a timeline shows which
    /// agent waits for which.
    delay_ms: u64,
    answer: fn(&str) -> String,
}

pub(super) const SAMPLES: [SampleAgent; 5] = [
    SampleAgent {
        name: "billing",
        description: "Invoices, charges, refunds and subscriptions",
        examples: &[
            "There is a charge on my card that I don't recognise",
            "You billed me two times this month",
            "I want my money back",
            "Send me the invoice for March",
            "Cancel my subscription",
            "How do I change my payment method?",
        ],
        delay_ms: 120,
        answer: answers::billing,
    },
    SampleAgent {
        name: "support",
        description: "Technical problems: crashes, errors, slowness and signing in",
        examples: &[
            "The app keeps crashing on my phone",
            "I can't log in to my account",
            "I get error 500 when I upload a file",
            "Everything is slow since the update",
            "How do I reset my password?",
            "The screen freezes and nothing works",
        ],
        delay_ms: 300,
        answer: answers::support,
    },
    SampleAgent {
        name: "weather",
        description: "Weather forecasts: rain, sun, wind and temperature",
        examples: &[
            "What's the weather like in Paris?",
            "Is it going to rain today?",
            "How hot will it be this weekend?",
            "Forecast for Chicago",
            "Should I bring a coat tonight?",
            "Will there be snow next week?",
        ],
        delay_ms: 60,
        answer: answers::weather,
    },
    SampleAgent {
        name: "travel",
        description: "Books flights, trains and hotels",
        examples: &[
            "Book a flight to Rome",
            "Find me a hotel for three nights",
            "When is the next train from Berlin to Prague?",
            "I need to change my plane ticket",
            "Plan a weekend trip for two",
            "What is the cheapest way to get to Madrid?",
        ],
        delay_ms: 420,
        answer: answers::travel,
    },
    SampleAgent {
        name: "math",
        description: "Arithmetic: sums, products and percentages",
        examples: &[
            "What is 12 times 7?",
            "Calculate 1250 / 8",
            "How much is 20 percent of 85?",
            "34 * 19",
            "Work out 1000 minus 364",
            "Add 17 and 25",
        ],
        delay_ms: 20,
        answer: answers::math,
    },
];

/// Returns the agents' records, and the future that serves them.
pub(super) async fn start() -> io::Result<(Vec<AgentSpec>, impl Future<Output = io::Result<()>>)> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let address = listener.local_addr()?;
    let specs = SAMPLES.map(|sample| AgentSpec {
        url: format!("http://{address}/{}", sample.name),
        description: sample.description.into(),
        examples: sample.examples.iter().map(ToString::to_string).collect(),
        tags: vec!["sample".into()],
        ..AgentSpec::named(sample.name)
    });
    let routes = SAMPLES
        .into_iter()
        .fold(axum::Router::new(), |routes, sample| {
            routes.route(
                &format!("/{}", sample.name),
                post(move |body| reply(sample, body)),
            )
        });
    // Without TCP_NODELAY, the kernel would combine several words into one packet.
    let listener = listener.tap_io(|stream| stream.set_nodelay(true).unwrap_or(()));
    Ok((specs.into(), axum::serve(listener, routes).into_future()))
}

async fn reply(sample: SampleAgent, body: Bytes) -> impl IntoResponse {
    #[derive(Deserialize)]
    struct AgentInput {
        input: Content,
    }
    let request = serde_json::from_slice::<AgentInput>(&body);
    let input = request
        .as_ref()
        .map_or("", |request| request.input.as_str());
    let answer = format!("Sample answer: {}", (sample.answer)(input));
    tokio::time::sleep(Duration::from_millis(sample.delay_ms)).await;
    let words: Vec<String> = answer.split_inclusive(' ').map(String::from).collect();
    let words = stream::iter(words).then(async |word| {
        tokio::time::sleep(WORD_PAUSE).await;
        Ok::<_, Infallible>(word)
    });
    (
        [(CONTENT_TYPE, "text/plain; charset=utf-8")],
        Body::from_stream(words),
    )
}
