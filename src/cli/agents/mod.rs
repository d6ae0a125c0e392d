//! `decision-router agents`, which manages the agents of a running router.

mod add;
mod import;

use clap::{Args, Subcommand};
use console::style;
use indexmap::IndexMap;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use super::client::{Client, Connection, Needs, encoded};
use super::terminal::{align, counted, fit_to_terminal, one_line};
use super::{Failure, note, print, print_json, warn};
use crate::agent::READ_ONLY;
use crate::json;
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

const EXPORT_EXAMPLES: &str = "\
Examples:
  decision-router agents export > agents.json
  decision-router agents export --with-generated > agents.json";

/// The largest page that the server returns.
const PAGE_SIZE: usize = 1000;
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
        /// Only agents with this tag
        #[arg(long)]
        tag: Option<String>,
        /// Print the full records as JSON
        #[arg(long)]
        json: bool,
    },
    /// Register an agent
    #[command(after_help = add::EXAMPLES)]
    Add(Box<add::AddArgs>),
    /// Delete agents
    #[command(after_help = REMOVE_EXAMPLES)]
    Remove {
        /// The names of the agents
        #[arg(required = true, value_name = "NAME")]
        names: Vec<String>,
        /// Also delete the corrections that name them. Without this, such agents are not removed
        #[arg(long)]
        delete_corrections: bool,
    },
    /// Create or replace agents from a file
    #[command(after_help = import::EXAMPLES)]
    Import(import::ImportArgs),
    /// Print the agents as JSON, without their secrets
    #[command(after_help = EXPORT_EXAMPLES)]
    Export {
        /// Only agents with this tag
        #[arg(long)]
        tag: Option<String>,
        /// Add the examples that the LLM has written to each agent's own
        #[arg(long)]
        with_generated: bool,
    },
}

/// An agent's fields as raw JSON, so that none is lost or changed in transit.
type AgentJson = IndexMap<String, Box<RawValue>>;

/// Parses one field, or returns the default if the field is missing or has another type.
fn field<T: DeserializeOwned + Default>(record: &AgentJson, name: &str) -> T {
    let json = record.get(name).map_or("", |json| json.get());
    serde_json::from_str(json).unwrap_or_default()
}

/// Returns an agent's own examples, and those that the LLM has written.
fn examples(agent: &AgentJson) -> [Vec<String>; 2] {
    ["examples", "generated_examples"].map(|name| field(agent, name))
}

pub(super) async fn run(args: AgentsArgs) -> Result<(), Failure> {
    let client = Client::new(&args.connection, Needs::Admin)?;
    match args.action {
        Action::List { tag, json: true } => print_json(&fetch_all(&client, tag).await?),
        Action::List { tag, json: false } => list(tag.is_some(), &fetch_all(&client, tag).await?),
        Action::Add(agent) => add::run(&client, &agent).await,
        Action::Remove {
            names,
            delete_corrections,
        } => import::remove(&client, names, delete_corrections).await,
        Action::Import(import) => import::run(&client, &import).await,
        Action::Export {
            tag,
            with_generated,
        } => export(fetch_all(&client, tag).await?, with_generated),
    }
}

async fn fetch_all(client: &Client, tag: Option<String>) -> Result<Vec<AgentJson>, Failure> {
    #[derive(Deserialize)]
    struct Page {
        agents: Vec<AgentJson>,
        next_cursor: Option<String>,
    }
    let tag = encoded(&tag.unwrap_or_default());
    let mut agents = Vec::new();
    let mut next = Some(String::new());
    while let Some(cursor) = next.as_deref().map(encoded) {
        let path = format!("/agents?limit={PAGE_SIZE}&tag={tag}&cursor={cursor}");
        let page: Page = client.get(&path).await?;
        agents.extend(page.agents);
        next = page.next_cursor;
    }
    Ok(agents)
}

fn list(by_tag: bool, agents: &[AgentJson]) -> Result<(), Failure> {
    if agents.is_empty() {
        note(if by_tag {
            "No agent has that tag."
        } else {
            "No agents. Register one with `decision-router agents add`."
        });
        return Ok(());
    }
    let header = "NAME PROTOCOL STATE EXAMPLES URL DESCRIPTION".split(' ');
    let mut lines = Vec::from_iter(header.map(|it| style(it).bold().to_string())).join("\t");
    for agent in agents {
        let text = |name, width| one_line(&field::<String>(agent, name), width);
        let mut state = match text("breaker", usize::MAX).as_str() {
            _ if !field::<bool>(agent, "enabled") => "disabled".to_owned(),
            "closed" => "enabled".to_owned(),
            breaker => format!("breaker {breaker}"),
        };
        if field::<String>(agent, "source") == "config" {
            state += ", config";
        }
        let examples = match examples(agent).map(|list| list.len()) {
            [own, 0] => own.to_string(),
            [own, generated] => format!("{own} + {generated}"),
        };
        let (name, protocol) = (text("name", usize::MAX), text("protocol", usize::MAX));
        let url = text("url", URL_COLUMNS);
        let description = text("description", DESCRIPTION_COLUMNS);
        lines += &format!("\n{name}\t{protocol}\t{state}\t{examples}\t{url}\t{description}");
    }
    print(&fit_to_terminal(&align("", "lllrll", &lines)))
}

fn export(mut records: Vec<AgentJson>, with_generated: bool) -> Result<(), Failure> {
    let is_waiting = |record: &&AgentJson| record.contains_key("generation");
    let waiting = records.iter().filter(is_waiting).count();
    if with_generated && waiting > 0 {
        let agents = counted(waiting, "agent");
        warn(format!("the examples of {agents} are not written yet"));
    }
    for record in &mut records {
        if with_generated {
            record.insert("examples".into(), json::raw(&examples(record).concat()));
        }
        record.retain(|name, _| !READ_ONLY.contains(&name.as_str()));
    }
    print_json(&records)?;
    let has_secrets =
        |record: &&AgentJson| record.values().any(|json| json.get().contains(REDACTED));
    let total = counted(records.len(), "agent");
    note(&match records.iter().filter(has_secrets).count() {
        0 => format!("Exported {total}. Secrets are always left out; these had none."),
        count => format!(
            "Exported {total}. Secrets were left out of {count}, and replaced with {REDACTED:?}: \
             an import keeps the secrets that its server has, and lists the missing ones."
        ),
    });
    Ok(())
}
