//! `decision-router agents add`.

use clap::Args;
use indexmap::IndexMap;
use reqwest::Method;
use serde::Serialize;
use serde_json::value::RawValue;

use super::{Record, member, path};
use crate::agent::check_name;
use crate::cli::client::Client;
use crate::cli::terminal::harmless;
use crate::cli::{Failure, print};
use crate::json;

pub(super) const EXAMPLES: &str = "\
Examples:
  decision-router agents add billing --url http://127.0.0.1:9001/ \\
      --description \"Invoices and refunds\" --example \"I was charged twice\"
  decision-router agents add --protocol a2a --url http://127.0.0.1:9002/
  decision-router agents add helper --protocol openai \\
      --url http://127.0.0.1:11434/v1 --model llama3.2";

/// Serialises as the agent's record, but for its headers.
#[derive(Args, Serialize)]
pub(super) struct AddArgs {
    /// Its name; an a2a or mcp agent can tell its own
    name: Option<String>,
    /// Where it is called
    #[arg(long)]
    url: String,
    /// What it does, which the decision model reads
    #[arg(long, short, value_name = "TEXT")]
    description: Option<String>,
    /// A request that it should get; give several
    #[arg(long = "example", short, value_name = "TEXT")]
    examples: Vec<String>,
    /// http, openai, a2a, adk or mcp [default: http]
    #[arg(long)]
    protocol: Option<String>,
    /// A header for every call; may be repeated
    #[arg(long = "header", short = 'H', value_name = "NAME: VALUE")]
    #[serde(skip)]
    headers: Vec<String>,
    /// A tag; may be repeated
    #[arg(long = "tag", value_name = "TAG")]
    tags: Vec<String>,
    /// Register it, but make it no candidate yet
    #[arg(long = "disabled", action = clap::ArgAction::SetFalse)]
    enabled: bool,
    /// Its own bar in threshold mode
    #[arg(long, value_name = "P", value_parser = finite)]
    activation_threshold: Option<f64>,
    /// How long one call may take [default: 60000]
    #[arg(long, value_name = "MS")]
    timeout_ms: Option<u64>,
    /// How often a failed call is sent again [default: 0]
    #[arg(long, value_name = "N")]
    retries: Option<u32>,
    /// http: the verb [default: POST]
    #[arg(long, value_name = "VERB")]
    method: Option<String>,
    /// http and mcp: a JSON template for the request, such as {"q": "{{input}}"}
    #[arg(long, value_name = "JSON", value_parser = |text: &str| RawValue::from_string(text.to_owned()))]
    body: Option<Box<RawValue>>,
    /// http and mcp: a JSON Pointer to the output in the reply
    #[arg(long, value_name = "POINTER")]
    output_pointer: Option<String>,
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

/// JSON would turn the others into null, which means "none".
fn finite(text: &str) -> Result<f64, &'static str> {
    let number = text.parse().ok().filter(|p: &f64| p.is_finite());
    number.ok_or("must be a number between 0 and 1")
}

pub(super) async fn run(client: &Client, args: &AddArgs) -> Result<(), Failure> {
    // Parsed here, because clap's message would quote the value.
    let pairs = args.headers.iter().map(|header| header.split_once(':'));
    let pairs = pairs.map(|pair| pair.map(|(name, value)| (name.trim(), value.trim())));
    let headers: Option<IndexMap<_, _>> = pairs.collect();
    let headers = headers.ok_or_else(|| Failure::usage("--header must be \"NAME: VALUE\""))?;
    let mut record: Record = serde_json::from_str(json::raw(args).get()).unwrap_or_default();
    record.insert("headers".into(), json::raw(&headers));
    let (method, path) = match args.name.as_deref().filter(|_| args.replace) {
        Some(name) => {
            check_name(name).map_err(|rule| Failure::usage(format!("name {rule}")))?;
            (Method::PUT, path(name))
        }
        None => (Method::POST, "/agents".into()),
    };
    let body = json::raw(&record).to_string();
    let reply = client.send(method, &path, Some(body)).await?;
    if let (409, Some(name), false) = (reply.status.as_u16(), &args.name, args.replace) {
        let why = format!("the name {name:?} is taken; --replace replaces that agent");
        return Err(Failure::failed(why));
    }
    client.check(&reply)?;
    let name: String = member(&client.parse(&reply)?, "name");
    print(&harmless(&format!("Registered {name}.\n")))
}
