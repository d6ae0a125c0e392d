//! `decision-router route`, which sends one request to a running router and prints the result.

mod view;

use std::io::IsTerminal;
use std::time::Duration;

use clap::Args;
use hyper::Method;
use indexmap::IndexMap;
use serde::Serialize;
use serde_json::value::RawValue;
pub(super) use view::Routed;

use super::client::{Client, Connection, Needs, REQUEST_TIMEOUT};
use super::settings::{SettingFlags, to_fields};
use super::terminal::sanitize;
use super::{Failure, print};
use crate::eval::TextFile;
use crate::json;

pub(super) const EXAMPLES: &str = "\
Examples:
  decision-router route \"I was charged twice\"
  decision-router route --activation-threshold 0.5 \"Refund me; the app crashes\"
  decision-router route --dry-run --json < ticket.txt

Exits with 3 if no agent matches, and with 4 if only some of the selected agents answered.";

#[derive(Args, Serialize)]
pub(super) struct RouteArgs {
    /// The request; if it is omitted or is -, standard input is read
    #[serde(skip)]
    text: Vec<String>,
    /// Only make the decision, without calling any agent
    #[arg(long, short = 'n')]
    dry_run: bool,
    /// Print the router's reply as JSON
    #[arg(long)]
    #[serde(skip)]
    json: bool,
    /// The request is a JSON object, not text
    #[arg(long)]
    #[serde(skip)]
    object: bool,
    /// Call this agent directly, without asking a model
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
    /// Do not route to these agents, separated by commas
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    exclude_agents: Vec<String>,
    /// Continue this conversation, or start it
    #[arg(long, value_name = "ID")]
    conversation_id: Option<String>,
    /// The text that the decision model reads instead of the request
    #[arg(long, value_name = "TEXT")]
    decision_input: Option<String>,
    /// A JSON object that is passed to the agents, but not to the decision model
    #[arg(long, value_name = "JSON")]
    #[serde(skip)]
    context: Option<String>,
    #[command(flatten)]
    #[serde(flatten)]
    settings: SettingFlags,
    /// Call every agent with at least this probability, instead of only the most probable one
    #[arg(long, value_name = "P", allow_negative_numbers = true)]
    activation_threshold: Option<String>,
    /// Choice mode: offer "none of these", and select no agent unless the chosen one has at least this probability
    #[arg(long, value_name = "P", allow_negative_numbers = true)]
    min_probability: Option<String>,
    /// The agent that receives the request when no other is selected
    #[arg(long, value_name = "NAME")]
    fallback_agent: Option<String>,
    /// How several agents are called: NONE, SEQUENTIAL, PARALLEL or PARALLEL_SUBSCRIBE
    #[arg(long, value_name = "MODE")]
    tool_execution_mode: Option<String>,
    /// SEQUENTIAL: give each agent the outputs of those before it
    #[arg(long)]
    pass_outputs: bool,
    /// What happens to the other calls when one agent fails: continue or abort
    #[arg(long, value_name = "WHAT")]
    on_error: Option<String>,
    #[command(flatten)]
    #[serde(skip)]
    connection: Connection,
}

pub(super) async fn run(args: RouteArgs) -> Result<(), Failure> {
    let mut client = Client::new(&args.connection, Needs::Route)?;
    client.timeout = REQUEST_TIMEOUT + Duration::from_millis(args.settings.timeout_ms.unwrap_or(0));
    let body = Some(args.request()?);
    let reply = client.send(Method::POST, "/route", body).await?;
    // When all the agents failed, the error response contains the decision too.
    let routed = client.parse::<Routed>(&reply);
    match &routed {
        _ if args.json && (routed.is_ok() || reply.problem.is_some()) => {
            print(&(sanitize(&reply.body) + "\n"))?;
        }
        Ok(routed) => print(&routed.view())?,
        Err(_) => {}
    }
    client.check(&reply)?;
    match routed?.status.as_str() {
        Some("no_match") => Err(Failure::new(Failure::NO_MATCH, "no agent fits the request")),
        Some("partial") => Err(Failure::new(Failure::PARTIAL, "some agents did not answer")),
        _ => Ok(()),
    }
}

impl RouteArgs {
    fn request(&self) -> Result<String, Failure> {
        let as_json = |what: &str, text: &str| {
            let parsed = RawValue::from_string(text.to_owned());
            parsed.map_err(|error| Failure::usage(format!("{what} is not valid JSON: {error}")))
        };
        let fields = to_fields(self);
        let fields = fields.iter().map(|(name, v)| (name.as_str(), json::raw(v)));
        let mut request: IndexMap<_, _> = fields.collect();
        let input = match (self.input()?, self.object) {
            (text, true) => as_json("the request", &text)?,
            (text, false) => json::raw(&text),
        };
        request.insert("input", input);
        if let Some(context) = &self.context {
            request.insert("context", as_json("--context", context)?);
        }
        Ok(json::raw(&request).to_string())
    }

    fn input(&self) -> Result<String, Failure> {
        match self.text.as_slice() {
            [] if std::io::stdin().is_terminal() => Err(Failure::usage(
                "give the request, as in: decision-router route \"I was charged twice\"",
            )),
            words if words.is_empty() || words == ["-"] => {
                let file = TextFile::decode("-".as_ref(), "").map_err(Failure::usage)?;
                let text = file.text.trim_start_matches('\u{feff}');
                Ok(text.trim_end_matches(['\r', '\n']).to_owned())
            }
            words => Ok(words.join(" ")),
        }
    }
}
