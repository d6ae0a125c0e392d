//! `decision-router agents add`, which registers one agent from flags.

use clap::Args;
use hyper::{Method, StatusCode};
use indexmap::IndexMap;
use serde::Serialize;
use serde_json::value::RawValue;

use super::{AgentJson, field};
use crate::agent::check_name;
use crate::cli::client::{Client, encoded};
use crate::cli::terminal::sanitize;
use crate::cli::{Failure, print, warn};
use crate::json;

pub(super) const EXAMPLES: &str = "\
Examples:
  decision-router agents add billing --url http://127.0.0.1:9001/ \\
      --description \"Invoices and refunds\" --example \"I was charged twice\"
  decision-router agents add --protocol a2a --url http://127.0.0.1:9002/
  decision-router agents add helper --protocol openai \\
      --url http://127.0.0.1:11434/v1 --model llama3.2";

/// Serialises as the agent's record, except for the headers, which need parsing first.
#[derive(Args, Serialize)]
pub(super) struct AddArgs {
    /// The agent's name; optional for an a2a or mcp agent, whose name can be discovered
    name: Option<String>,
    /// The URL at which the agent is called
    #[arg(long)]
    url: String,
    /// What the agent does; the decision model reads this
    #[arg(long, short, value_name = "TEXT")]
    description: Option<String>,
    /// An example of a request that the agent should receive; repeat it to give several
    #[arg(long = "example", short, value_name = "TEXT")]
    examples: Vec<String>,
    /// http, openai, a2a, adk or mcp [default: http]
    #[arg(long)]
    protocol: Option<String>,
    /// A header to send with every call; may be repeated
    #[arg(long = "header", short = 'H', value_name = "NAME: VALUE")]
    #[serde(skip)]
    headers: Vec<String>,
    /// A tag; may be repeated
    #[arg(long = "tag", value_name = "TAG")]
    tags: Vec<String>,
    /// Register the agent, but do not route to it yet
    #[arg(long = "disabled", action = clap::ArgAction::SetFalse)]
    enabled: bool,
    /// The agent's own threshold in threshold mode
    #[arg(long, value_name = "P", value_parser = parse_finite)]
    activation_threshold: Option<f64>,
    /// How long one call may take [default: 60000]
    #[arg(long, value_name = "MS")]
    timeout_ms: Option<u64>,
    /// How many times a failed call is retried [default: 0]
    #[arg(long, value_name = "N")]
    retries: Option<u32>,
    /// Send each later turn of a conversation to this agent once it has answered, until it is done
    #[arg(long)]
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    hold: bool,
    /// An answer that starts with these words is a decline, and the request is routed again
    #[arg(long, value_name = "TEXT")]
    decline_phrase: Option<String>,
    /// http: the HTTP method [default: POST]
    #[arg(long, value_name = "VERB")]
    method: Option<String>,
    /// http and mcp: a JSON template for the request, such as {"q": "{{input}}"}
    #[arg(long, value_name = "JSON", value_parser = |text: &str| RawValue::from_string(text.to_owned()))]
    body: Option<Box<RawValue>>,
    /// http and mcp: a JSON Pointer to the output in the reply
    #[arg(long, value_name = "POINTER")]
    output_pointer: Option<String>,
    /// http: a JSON Pointer to a value in the reply, which is {{state}} on the agent's next turn
    #[arg(long, value_name = "POINTER")]
    state_pointer: Option<String>,
    /// openai: the model to ask for
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
    /// adk: the app
    #[arg(long, value_name = "NAME")]
    app: Option<String>,
    /// mcp: the tool
    #[arg(long, value_name = "NAME")]
    tool: Option<String>,
    /// Replace the agent of this name, if there is one
    #[arg(long, requires = "name")]
    #[serde(skip)]
    replace: bool,
}

/// The agent's record, as it is sent to the server.
#[derive(Serialize)]
struct AddBody<'a> {
    #[serde(flatten)]
    args: &'a AddArgs,
    headers: IndexMap<&'a str, &'a str>,
}

/// Rejects NaN and infinity, which would serialise as null and so mean "no threshold".
fn parse_finite(text: &str) -> Result<f64, &'static str> {
    let number = text.parse().ok().filter(|p: &f64| p.is_finite());
    number.ok_or("must be a number between 0 and 1")
}

pub(super) async fn run(client: &Client, args: &AddArgs) -> Result<(), Failure> {
    // Parsed here, because clap's error would quote the value, which may be a secret.
    let pairs = args.headers.iter().map(|header| header.split_once(':'));
    let pairs = pairs.map(|pair| pair.map(|(name, value)| (name.trim(), value.trim())));
    let headers: Option<IndexMap<_, _>> = pairs.collect();
    let headers = headers.ok_or_else(|| Failure::usage("--header must be \"NAME: VALUE\""))?;
    let (method, path) = match args.name.as_deref().filter(|_| args.replace) {
        Some(name) => {
            check_name(name).map_err(|rule| Failure::usage(format!("name {rule}")))?;
            (Method::PUT, format!("/agents/{}", encoded(name)))
        }
        None => (Method::POST, "/agents".into()),
    };
    let body = json::raw(&AddBody { args, headers }).to_string();
    let reply = client.send(method, &path, Some(body)).await?;
    let agent: AgentJson = client.read(&reply).map_err(|mut failure| {
        if reply.status == StatusCode::CONFLICT && !args.replace {
            failure.message +=
                "\nTo replace an agent that this key manages, give its name and --replace.";
        }
        failure
    })?;
    let name: String = field(&agent, "name");
    for warning in field::<Vec<String>>(&agent, "warnings") {
        warn(format!("the agent {name}: {warning}"));
    }
    print(&sanitize(&format!("Registered {name}.\n")))
}
