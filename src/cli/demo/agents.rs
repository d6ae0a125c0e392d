//! The sample agents: plain HTTP services on loopback, which the router knows only by their URLs.

use std::convert::Infallible;
use std::io;
use std::net::Ipv4Addr;
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::http::header::CONTENT_TYPE;
use axum::response::{AppendHeaders, IntoResponse};
use axum::routing::post;
use axum::serve::ListenerExt;
use futures_util::{StreamExt, stream};
use serde::Deserialize;
use tokio::net::TcpListener;

use super::answers;
use crate::agent::{AgentSpec, Content, Turn};

/// The pause between two words. It makes streaming visible, and an answer still takes under a
/// second.
const WORD_PAUSE: Duration = Duration::from_millis(15);

#[derive(Clone, Copy)]
pub(super) struct SampleAgent {
    pub name: &'static str,
    description: &'static str,
    examples: &'static [&'static str],
    /// It declines a request that has none of these, and some of another agent's.
    keywords: &'static str,
    /// The delay before the first word. It differs between agents, so that a timeline shows which
    /// agent waits for which.
    delay_ms: u64,
    answer: fn(&str) -> String,
}

/// One of billing's examples that is really travel's, so that there is a wrong route to recover from.
pub(super) const MISROUTED_INPUT: &str = "What would a train to Rome cost me?";
const PERSON: &str = "person";

/// The console offers the first example of the first three: a decline, a question and a hold.
pub(super) const SAMPLES: [SampleAgent; 6] = [
    SampleAgent {
        name: "billing",
        description: "Invoices, charges, refunds and subscriptions",
        examples: &[
            MISROUTED_INPUT,
            "There is a charge on my card that I don't recognise",
            "You billed me two times this month",
            "I want my money back",
            "Send me the invoice for March",
            "Cancel my subscription",
            "How do I change my payment method?",
        ],
        keywords: "bill charg invoice refund money pay subscription",
        delay_ms: 120,
        answer: answers::billing,
    },
    SampleAgent {
        name: "travel",
        description: "Books flights, trains and hotels",
        examples: &[
            "I need to book a flight",
            "Book a flight to Rome",
            "Find me a hotel for three nights",
            "When is the next train from Berlin to Prague?",
            "I need to change my plane ticket",
            "Plan a weekend trip for two",
            "What is the cheapest way to get to Madrid?",
        ],
        keywords: "flight hotel train trip ticket",
        delay_ms: 420,
        answer: answers::travel,
    },
    SampleAgent {
        name: PERSON,
        description: "Talking to a person, a human agent or a manager",
        examples: &["Let me talk to a person", "Get me a human"],
        keywords: "person human manager",
        delay_ms: 200,
        answer: answers::person,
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
        keywords: "crash error slow log password freez",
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
        keywords: "weather rain forecast snow umbrella",
        delay_ms: 60,
        answer: answers::weather,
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
        keywords: "calculate percent times plus minus",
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
        hold: sample.name == PERSON,
        ..AgentSpec::named(sample.name)
    });
    let mut routes = axum::Router::new();
    for sample in SAMPLES {
        let path = format!("/{}", sample.name);
        routes = routes.route(&path, post(move |body| reply(sample, body)));
    }
    // Without TCP_NODELAY, the kernel would combine several words into one packet.
    let listener = listener.tap_io(|stream| stream.set_nodelay(true).unwrap_or(()));
    Ok((specs.into(), axum::serve(listener, routes).into_future()))
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct AgentInput {
    input: Option<Content>,
    history: Vec<Turn>,
}

impl SampleAgent {
    /// Returns the answer, and its `X-Agent-Status` if it has one.
    fn respond(&self, input: &str, history: &[Turn]) -> (String, Option<&'static str>) {
        let knows = |agent: &Self| answers::has_keyword(input, agent.keywords);
        let has_asked = (history.last()).is_some_and(|it| it.content.ends_with(answers::WHERE_TO));
        if self.name != PERSON && !has_asked && !knows(self) && SAMPLES.iter().any(knows) {
            return ("That is not my area.".into(), Some("declined"));
        }
        let mut answer = (self.answer)(input);
        // The reply to "Where to?" completes the request that led to it.
        let mut pairs = history.array_windows();
        if answer == answers::WHERE_TO
            && let Some([request, _]) = pairs.rfind(|[_, it]| it.content.ends_with(&answer))
        {
            answer = (self.answer)(&format!("{} to {input}", request.content));
        }
        let status = match &*answer {
            answers::WHERE_TO => Some("input_required"),
            answers::GOODBYE => Some("done"),
            _ => None,
        };
        (answer, status)
    }
}

async fn reply(sample: SampleAgent, body: Bytes) -> impl IntoResponse {
    let request: AgentInput = serde_json::from_slice(&body).unwrap_or_default();
    let input = request.input.as_ref().map_or("", Content::as_str);
    let (answer, status) = sample.respond(input, &request.history);
    let answer = format!("Sample answer: {answer}");
    tokio::time::sleep(Duration::from_millis(sample.delay_ms)).await;
    let words: Vec<String> = answer.split_inclusive(' ').map(String::from).collect();
    let words = stream::iter(words).then(async |word| {
        tokio::time::sleep(WORD_PAUSE).await;
        Ok::<_, Infallible>(word)
    });
    (
        [(CONTENT_TYPE, "text/plain; charset=utf-8")],
        AppendHeaders(status.map(|status| ("x-agent-status", status))),
        Body::from_stream(words),
    )
}
