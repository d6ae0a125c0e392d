//! `decision-router demo`, which starts the router with sample agents and shows a few example
//! requests.

mod agents;
mod answers;

use clap::Args;
use console::style;
use hyper::Method;
use serde_json::json;
use tokio_util::task::AbortOnDropHandle;

use super::client::{Client, Connection, Needs};
use super::health::reachable;
use super::route::Routed;
use super::serve::serve;
use super::telemetry::Telemetry;
use super::{Failure, block_on, print};
use crate::config::{AccessFlags, Config, LlmFlags, Overrides};

pub(super) const EXAMPLES: &str = "\
Examples:
  decision-router demo
  decision-router demo --llm openai/gpt-6-luna
  decision-router demo --listen 127.0.0.1:9000

It reads no config file and stores nothing. The first run downloads the local model.";

const CONFIG: &str = "server.record_inputs = true\nstore.url = \"memory\"";
const CHOICE_INPUT: &str = "Will I need an umbrella in Lisbon tomorrow?";
const THRESHOLD_INPUT: &str = "I was charged twice and the app crashes";
const THRESHOLD: f64 = 0.5;
const CONVERSATION: [&str; 5] = [
    "I need to book a flight",
    "Oslo",
    "Let me talk to a person",
    "Will it rain there?",
    "Bye",
];

#[derive(Args)]
pub(super) struct DemoArgs {
    #[command(flatten)]
    llm: LlmFlags,
    #[command(flatten)]
    access: AccessFlags,
}

pub(super) fn run(DemoArgs { llm, access }: DemoArgs) -> Result<(), Failure> {
    let mut overrides = Overrides {
        access,
        ..Overrides::default()
    };
    overrides.routing.llm = llm;
    let config = Config::from_text(CONFIG, &overrides).map_err(Failure::usage)?;
    let _telemetry = Telemetry::start(false, "warn")?;
    block_on(async {
        let samples = agents::start().await;
        let (specs, serving) = samples
            .map_err(|error| Failure::failed(format!("cannot start the sample agents: {error}")))?;
        let _samples = AbortOnDropHandle::new(tokio::spawn(serving));
        // SIGHUP is not caught, so closing the terminal ends the demo.
        let reloads = Box::pin(futures_util::stream::empty());
        let run_tour = async |address| {
            let url = format!("http://{}", reachable(address));
            tour(&url, overrides.access.admin_key).await
        };
        serve(config, specs, reloads, run_tour).await
    })
}

async fn tour(url: &str, admin_key: Option<String>) -> Result<(), Failure> {
    let key = match admin_key {
        Some(_) => " -H \"Authorization: Bearer $ROUTER_ADMIN_KEY\"",
        None => "",
    };
    let connection = Connection {
        server: Some(url.to_owned()),
        admin_key,
        api_key: None,
    };
    let client = Client::new(&connection, Needs::Admin)?;
    let names = agents::SAMPLES.map(|sample| sample.name).join(", ");
    print(&format!("A router with sample agents: {names}.\n"))?;
    let one = json!({"input": CHOICE_INPUT});
    let several = json!({"input": THRESHOLD_INPUT, "activation_threshold": THRESHOLD});
    let misrouted = json!({"input": agents::MISROUTED_INPUT});
    for (title, request) in [
        ("The likeliest agent".to_owned(), &one),
        (format!("Every agent that reaches {THRESHOLD}"), &several),
        ("The wrong agent declines".to_owned(), &misrouted),
    ] {
        let body = Some(request.to_string());
        let routed: Routed = client.read(&client.send(Method::POST, "/route", body).await?)?;
        let title = style(format!("{title}: {}", request["input"])).bold();
        print(&format!("\n{title}\n{}", routed.view()))?;
    }
    let curl = |flags, path, body| format!("  curl{flags} {url}{path}{key} -d '{body}'\n");
    let trip = "Weather in Oslo, and book me a flight there";
    let streamed = json!({"input": trip, "activation_threshold": THRESHOLD, "stream": true});
    let lesson = json!({"examples": ["The printer is on fire"]});
    let commands = [
        curl("", "/route", json!({"input": "What is 15% of 240?"})),
        curl(" -N", "/route", streamed),
        curl("", "/agents/support/examples", lesson),
    ];
    let turns = CONVERSATION.map(|input| json!({"input": input, "conversation_id": "c1"}));
    print(&format!(
        "\n{}\n{}\n{}\n{}\nOpen the console at {}\nCtrl-C stops the demo.\n",
        style("Route a request, stream two agents, teach one:").bold(),
        commands.concat(),
        style("Answer an agent's question, then stay with a person until the end:").bold(),
        turns.map(|turn| curl("", "/route", turn)).concat(),
        style(format!("{url}/")).bold(),
    ))
}
