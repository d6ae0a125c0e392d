//! `decision-router agents import`, which works out and applies the changes that a file makes to a
//! server's agents. The whole file is validated before the first write.

use std::collections::HashMap;
use std::path::Path;

use indexmap::IndexMap;
use serde_json::value::RawValue;

use super::upload::Uploader;
use super::{AgentJson, agent_count, client_secret, fetch_all, field};
use crate::agent::{AgentSpec, name_key};
use crate::cli::client::Client;
use crate::cli::{Failure, note, print};
use crate::eval::TextFile;
use crate::json;
use crate::limits::Limits;
use crate::outbound::REDACTED;

/// The fields that determine how an agent is called. It cannot work if one of them is redacted.
const CALL_FIELDS: [&str; 7] = [
    "url",
    "oauth2",
    "body",
    "output_pointer",
    "model",
    "app",
    "tool",
];
/// The fields that determine which requests an agent receives.
const ROUTING_FIELDS: [&str; 3] = ["description", "examples", "tags"];

enum ImportStep {
    Create(AgentJson),
    /// The agent's name has yet to be discovered, so only the server can tell whether it is new.
    Discover(AgentJson),
    Replace(AgentJson),
    Keep,
    /// A field that is needed to call the agent is redacted.
    Skip,
}

struct ImportPlanner {
    /// The server's agents, keyed by normalised name.
    existing: HashMap<String, AgentJson>,
    /// The line on which each name was seen, for reporting duplicates.
    lines: HashMap<String, usize>,
    notes: Vec<String>,
}

pub(super) async fn run(client: &Client, path: &Path) -> Result<(), Failure> {
    let file = TextFile::open(path).map_err(Failure::usage)?;
    // A failed export leaves an empty file or pipe, whereas an export of no agents is `[]`.
    if file.is_blank() {
        return Err(Failure::usage(file.error("is empty")));
    }
    let records = file.records("agents", "name").map_err(Failure::usage)?;
    let keyed = |agent: AgentJson| (name_key(&field::<String>(&agent, "name")), agent);
    let mut planner = ImportPlanner {
        existing: fetch_all(client, None)
            .await?
            .into_iter()
            .map(keyed)
            .collect(),
        lines: HashMap::new(),
        notes: Vec::new(),
    };
    let steps = records
        .iter()
        .map(|r| (r.line, planner.step(r.json, r.line)));
    let steps = file.collect_results(steps).map_err(Failure::usage)?;

    let sent = steps
        .iter()
        .filter(|it| !matches!(it, ImportStep::Keep | ImportStep::Skip));
    let mut uploader = Uploader::new(client, sent.count());
    let (mut created, mut replaced, mut kept, mut skipped) = (0, 0, 0, 0);
    for step in steps {
        let count = match step {
            ImportStep::Create(agent) => {
                uploader.create(agent);
                Ok(&mut created)
            }
            ImportStep::Discover(agent) => match uploader.discover(&agent).await {
                Ok(new) => Ok(if new { &mut created } else { &mut kept }),
                Err(failure) => Err(failure),
            },
            ImportStep::Replace(agent) => uploader.put(agent).await.map(|()| &mut replaced),
            ImportStep::Keep => Ok(&mut kept),
            ImportStep::Skip => Ok(&mut skipped),
        };
        *count.map_err(interrupted)? += 1;
    }
    uploader.flush().await.map_err(interrupted)?;
    drop(uploader);
    planner.notes.iter().for_each(|text| note(text));
    print(&format!(
        "{created} added, {replaced} replaced, {kept} unchanged.\n"
    ))?;
    match skipped {
        0 => Ok(()),
        _ => Err(Failure::new(
            Failure::PARTIAL,
            format!("{} not imported", agent_count(skipped)),
        )),
    }
}

fn interrupted(failure: Failure) -> Failure {
    let advice = "Earlier agents of the file may be stored; importing it again is safe.";
    Failure::new(failure.code, format!("{}\n{advice}", failure.message))
}

/// The server's limits may be higher than the defaults, so only the server enforces them.
fn parse_spec(record: &AgentJson) -> Result<AgentSpec, String> {
    AgentSpec::from_json(&json::raw(record), &Limits::for_stored_agents())
        .map_err(|reason| reason.to_string())
}

impl ImportPlanner {
    fn step(&mut self, json: &RawValue, line: usize) -> Result<ImportStep, String> {
        let mut record: AgentJson =
            serde_json::from_str(json.get()).map_err(|_| "must be a JSON object")?;
        let name: String = field(&record, "name");
        let key = name_key(&name);
        if let (Some(line), false) = (self.lines.insert(key.clone(), line), name.is_empty()) {
            return Err(format!("the name {name:?} is taken by line {line}"));
        }
        let existing = self.existing.get(&key);
        if existing.is_some_and(|agent| field::<String>(agent, "source") == "config") {
            let reason = "comes from the server's config file, and is left as it is";
            self.notes.push(format!("{name} {reason}."));
            return Ok(ImportStep::Keep);
        }
        let redacted = |field: &&str| {
            record
                .get(*field)
                .is_some_and(|v| client_secret::hides_a_setting(field, v))
        };
        if let Some(field) = CALL_FIELDS.into_iter().find(redacted) {
            let reason = format!("its {field} holds {REDACTED}; put the real value in the file");
            self.notes
                .push(format!("{name} is not imported: {reason}."));
            return Ok(ImportStep::Skip);
        }
        // Examples from real traffic may contain that marker, so it only causes a warning here.
        if let Some(field) = ROUTING_FIELDS.into_iter().find(redacted) {
            let fix = "if that hides a secret, put the real text in the file, and import it again";
            self.notes
                .push(format!("{name} has {REDACTED} in its {field}: {fix}."));
        }

        let mut imported = parse_spec(&record)?;
        let existing = existing.map(parse_spec).and_then(Result::ok);
        self.notes
            .extend(client_secret::merge(&mut imported, existing.as_ref())?);
        record.insert(
            "oauth2".into(),
            json::raw(&imported.oauth2.as_ref().map(|it| it.exposed())),
        );
        let (headers, missing) = merge_headers(&imported, existing.as_ref())?;
        if !missing.is_empty() {
            let missing = missing.join(", ");
            let fix = "put the values in the file, and import it again";
            self.notes
                .push(format!("{name} lacks the headers {missing}: {fix}."));
        }
        record.insert("headers".into(), json::raw(&headers));
        Ok(match existing {
            None if name.is_empty() => ImportStep::Discover(record),
            None => ImportStep::Create(record),
            Some(existing) if !imported.has_secrets() && is_same(&imported, &existing) => {
                ImportStep::Keep
            }
            Some(_) => ImportStep::Replace(record),
        })
    }
}

/// Returns the headers to send, which include all that the server already has, and the names of
/// the redacted headers for which neither the file nor the server has a value.
fn merge_headers<'a>(
    imported: &'a AgentSpec,
    existing: Option<&'a AgentSpec>,
) -> Result<(IndexMap<&'a str, &'a str>, Vec<&'a str>), String> {
    let (redacted, real): (Vec<_>, Vec<_>) = imported
        .headers
        .exposed()
        .partition(|(_, v)| *v == REDACTED);
    let contains =
        |all: &[(&str, &str)], name: &str| all.iter().any(|(n, _)| n.eq_ignore_ascii_case(name));
    let stored = existing
        .iter()
        .flat_map(|existing| existing.headers.exposed());
    let kept: Vec<_> = stored.filter(|(name, _)| !contains(&real, name)).collect();
    if let (Some((header, _)), Some(existing)) = (kept.first(), existing)
        && !existing.same_origin(imported)
    {
        return Err(format!(
            "{} moves to another origin, which its stored header {header} may not follow; \
             give that header's value, or remove the agent first",
            imported.name
        ));
    }
    let missing = redacted.iter().map(|&(name, _)| name);
    let missing = missing.filter(|name| !contains(&kept, name)).collect();
    Ok((kept.into_iter().chain(real).collect(), missing))
}

/// Whether two agents are equal, ignoring their headers.
fn is_same(imported: &AgentSpec, existing: &AgentSpec) -> bool {
    let mut imported = AgentSpec {
        headers: existing.headers.clone(),
        ..imported.clone()
    };
    imported.fill_description();
    json::raw(&imported.redacted()).get() == json::raw(&existing.redacted()).get()
}
