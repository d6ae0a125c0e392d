//! `decision-router agents`: the registry of a running router.

mod add;
mod import;
mod upload;

use std::path::PathBuf;

use clap::{Args, Subcommand};
use indexmap::IndexMap;
use percent_encoding::utf8_percent_encode;
use reqwest::Method;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use super::client::{Client, Connection, Needs};
use super::terminal::{Paint, fitted, harmless, one_line, table};
use super::{Failure, note, print, print_json};
use crate::agent::template::RESERVED;
use crate::agent::{READ_ONLY, check_name};
use crate::outbound::REDACTED;

pub(super) const EXAMPLES: &str = "\
Examples:
  decision-router agents list
  decision-router agents add billing --url http://127.0.0.1:9001/ -d Refunds
  decision-router agents export > agents.json
  decision-router agents import agents.json --server https://router.example.com";

const LIST_EXAMPLES: &str = "\
Examples:
  decision-router agents list
  decision-router agents list --tag finance --json";

const REMOVE_EXAMPLES: &str = "\
Example:
  decision-router agents remove billing \"Travel Desk\"";

const IMPORT_EXAMPLES: &str = "\
Example:
  decision-router agents import agents.json

Agents that the file does not name are left alone, and so are the headers of those that it does,
unless it gives new values. Importing a file again changes nothing.";

const EXPORT_EXAMPLES: &str = "\
Example:
  decision-router agents export > agents.json";

/// The most that the server gives at once.
const PAGE: usize = 1000;
const URL_COLUMNS: usize = 44;
const DESCRIPTION_COLUMNS: usize = 48;

#[derive(Args)]
pub(super) struct AgentsArgs {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Subcommand)]
enum Action {
    /// List the agents
    #[command(after_help = LIST_EXAMPLES)]
    List {
        /// Only those with this tag
        #[arg(long)]
        tag: Option<String>,
        /// Print their whole records as JSON
        #[arg(long)]
        json: bool,
    },
    /// Register an agent
    #[command(after_help = add::EXAMPLES)]
    Add(Box<add::AddArgs>),
    /// Delete agents
    #[command(after_help = REMOVE_EXAMPLES)]
    Remove {
        /// Their names
        #[arg(required = true, value_name = "NAME")]
        names: Vec<String>,
    },
    /// Create or replace the agents of a file
    #[command(after_help = IMPORT_EXAMPLES)]
    Import {
        /// JSON or JSON Lines; - is standard input
        file: PathBuf,
    },
    /// Print the agents as JSON, without their secrets
    #[command(after_help = EXPORT_EXAMPLES)]
    Export {
        /// Only those with this tag
        #[arg(long)]
        tag: Option<String>,
    },
}

/// An agent's members as they were written, so that none is lost or changed on its way.
type Record = IndexMap<String, Box<RawValue>>;

fn member<T: DeserializeOwned + Default>(record: &Record, name: &str) -> T {
    let parsed = record
        .get(name)
        .map(|json| serde_json::from_str(json.get()));
    parsed.and_then(Result::ok).unwrap_or_default()
}

fn path(name: &str) -> String {
    format!("/agents/{}", utf8_percent_encode(name, RESERVED))
}

/// Such as "1 agent".
fn agents(count: usize) -> String {
    format!("{count} agent{}", if count == 1 { "" } else { "s" })
}

pub(super) async fn run(args: AgentsArgs) -> Result<(), Failure> {
    let client = Client::new(&args.connection, Needs::Admin)?;
    match args.action {
        Action::List { tag, json: true } => print_json(&all(&client, tag).await?),
        Action::List { tag, json: false } => list(tag.is_some(), &all(&client, tag).await?),
        Action::Add(agent) => add::run(&client, &agent).await,
        Action::Remove { names } => remove(&client, &names).await,
        Action::Import { file } => import::run(&client, &file).await,
        Action::Export { tag } => export(all(&client, tag).await?),
    }
}

async fn all(client: &Client, tag: Option<String>) -> Result<Vec<Record>, Failure> {
    #[derive(Deserialize)]
    struct Page {
        agents: Vec<Record>,
        next_cursor: Option<String>,
    }
    let encoded = |text: &str| utf8_percent_encode(text, RESERVED).to_string();
    let tag = encoded(&tag.unwrap_or_default());
    let (mut agents, mut next) = (Vec::new(), Some(String::new()));
    while let Some(cursor) = next {
        let path = format!("/agents?limit={PAGE}&tag={tag}&cursor={}", encoded(&cursor));
        let page: Page = client.ask(Method::GET, &path, None).await?;
        agents.extend(page.agents);
        next = page.next_cursor;
    }
    Ok(agents)
}

fn list(by_tag: bool, agents: &[Record]) -> Result<(), Failure> {
    if agents.is_empty() {
        note(match by_tag {
            true => "No agent has that tag.",
            false => "No agents. Register one with `decision-router agents add`.",
        });
        return Ok(());
    }
    let row = |agent: &Record| {
        let text = |name, width| one_line(&member::<String>(agent, name), width);
        let mut state = match text("breaker", usize::MAX).as_str() {
            _ if !member::<bool>(agent, "enabled") => "disabled".to_owned(),
            "closed" => "enabled".to_owned(),
            breaker => format!("breaker {breaker}"),
        };
        if text("source", usize::MAX) == "config" {
            state += ", config";
        }
        vec![
            text("name", usize::MAX),
            text("protocol", usize::MAX),
            state,
            member::<Vec<String>>(agent, "examples").len().to_string(),
            text("url", URL_COLUMNS),
            text("description", DESCRIPTION_COLUMNS),
        ]
    };
    let header = [
        "NAME",
        "PROTOCOL",
        "STATE",
        "EXAMPLES",
        "URL",
        "DESCRIPTION",
    ];
    let header = header.map(|name| Paint::for_stdout().bold(name)).to_vec();
    let rows = std::iter::once(header).chain(agents.iter().map(row));
    print(&fitted(&table("", "lllrll", &Vec::from_iter(rows))))
}

async fn remove(client: &Client, names: &[String]) -> Result<(), Failure> {
    for name in names {
        check_name(name).map_err(|rule| Failure::usage(format!("the name {name:?} {rule}")))?;
    }
    for name in names {
        client.check(&client.send(Method::DELETE, &path(name), None).await?)?;
        print(&harmless(&format!("Removed {name}.\n")))?;
    }
    Ok(())
}

fn export(mut records: Vec<Record>) -> Result<(), Failure> {
    for record in &mut records {
        record.retain(|name, _| !READ_ONLY.contains(&name.as_str()));
    }
    print_json(&records)?;
    let has_secrets = |record: &&Record| record.values().any(|json| json.get().contains(REDACTED));
    let total = agents(records.len());
    note(&match records.iter().filter(has_secrets).count() {
        0 => format!("Exported {total}. Secrets are always left out; these had none."),
        count => format!(
            "Exported {total}. Secrets were left out of {count}, and stand as {REDACTED:?}: \
             an import keeps those that its server has, and names the rest."
        ),
    });
    Ok(())
}
