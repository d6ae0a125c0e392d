//! Removes agents, and with them the corrections that name them if the user has allowed that.

use percent_encoding::utf8_percent_encode;
use reqwest::Method;
use serde::Deserialize;

use super::{AgentJson, agent_path};
use crate::agent::check_name;
use crate::agent::template::RESERVED;
use crate::cli::client::Client;
use crate::cli::terminal::{one_line, sanitize};
use crate::cli::{Failure, print};

/// How many of an agent's corrections are quoted, and how much of each.
const QUOTED: usize = 3;
const QUOTE_COLUMNS: usize = 40;

pub(super) struct Removal {
    name: String,
    corrections: usize,
    /// The agent's name, and the corrections that go with it.
    pub description: String,
}

/// Asks the server which corrections name these agents.
pub(super) async fn plan(client: &Client, names: Vec<String>) -> Result<Vec<Removal>, Failure> {
    #[derive(Deserialize)]
    struct Page {
        labels: Vec<AgentJson>,
        corrections: usize,
    }
    let mut removals = Vec::new();
    for name in names {
        check_name(&name).map_err(|rule| Failure::usage(format!("the name {name:?} {rule}")))?;
        let agent = utf8_percent_encode(&name, RESERVED);
        let path = format!("/feedback?source=feedback&limit={QUOTED}&agent={agent}");
        let page: Page = client.ask(Method::GET, &path, None).await?;
        let mut description = match page.corrections {
            0 => name.clone(),
            1 => format!("{name}, and 1 correction that names it"),
            count => format!("{name}, and {count} corrections that name it"),
        };
        let inputs = page.labels.iter().filter_map(|label| label.get("input"));
        let mut quotes = Vec::from_iter(inputs.map(|it| one_line(it.get(), QUOTE_COLUMNS)));
        if !quotes.is_empty() {
            let rest = page.corrections.saturating_sub(quotes.len());
            quotes.extend((rest > 0).then(|| format!("and {rest} more")));
            description += &format!(": {}", quotes.join(", "));
        }
        removals.push(Removal {
            name,
            corrections: page.corrections,
            description,
        });
    }
    Ok(removals)
}

/// Fails if corrections would be deleted without `--delete-corrections`.
pub(super) fn check(removals: &[Removal], delete_corrections: bool) -> Result<(), Failure> {
    let corrected = removals.iter().filter(|it| it.corrections > 0);
    let lines = String::from_iter(corrected.map(|it| format!("\n  {}", it.description)));
    if delete_corrections || lines.is_empty() {
        return Ok(());
    }
    Err(Failure::usage(format!(
        "nothing was changed, because this would delete corrections:{lines}\n\
         Pass --delete-corrections to allow that. `decision-router feedback export` saves a copy."
    )))
}

pub(super) async fn apply(client: &Client, removals: &[Removal]) -> Result<(), Failure> {
    for removal in removals {
        let path = agent_path(&removal.name);
        client.check(&client.send(Method::DELETE, &path, None).await?)?;
        print(&sanitize(&format!("Removed {}.\n", removal.description)))?;
    }
    Ok(())
}
