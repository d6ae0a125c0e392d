//! `decision-router agents import`, which works out and applies the changes that a file makes to a
//! server's agents. The whole file is validated before the first write.

use std::collections::HashMap;
use std::path::Path;

use indexmap::{IndexMap, IndexSet};
use serde_json::value::RawValue;

use super::upload::{Tally, Upload, Uploader, label};
use super::{AgentJson, agent_count, client_secret, fetch_all, field};
use crate::agent::{AgentSpec, name_key};
use crate::cli::client::Client;
use crate::cli::{Failure, note, print};
use crate::eval::TextFile;
use crate::json;
use crate::limits::Limits;
use crate::outbound::REDACTED;

/// The fields that determine how an agent is called. It cannot work if one of them is redacted.
const CALL_FIELDS: [&str; 10] = [
    "url",
    "oauth2",
    "body",
    "output_pointer",
    "state_pointer",
    "system_prompt",
    "extra_body",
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
    let mut steps = Vec::new();
    let mut invalid = Vec::new();
    for record in &records {
        match planner.step(record.json, record.line) {
            Ok(step) => steps.push((record.line, step)),
            Err(reason) => invalid.push((record.line, reason)),
        }
    }
    if !invalid.is_empty() {
        report(&file, &invalid);
        let message = format!(
            "the file has errors in {}, so nothing was imported",
            agent_count(invalid.len())
        );
        return Err(Failure::usage(message));
    }

    let count = |is_counted: fn(&ImportStep) -> bool| {
        steps.iter().filter(|(_, step)| is_counted(step)).count()
    };
    let kept = count(|step| matches!(step, ImportStep::Keep));
    let skipped = count(|step| matches!(step, ImportStep::Skip));
    let mut uploader = Uploader::new(client, steps.len() - kept - skipped);
    let uploaded = upload_all(&mut uploader, steps).await;
    let Tally {
        added,
        replaced,
        unchanged,
        mut refused,
    } = uploader.finish();
    refused.sort();
    report(&file, &refused);
    uploaded.map_err(interrupted)?;
    planner.notes.iter().for_each(|text| note(text));
    let unchanged = unchanged + kept;
    print(&format!(
        "{added} added, {replaced} replaced, {unchanged} unchanged.\n"
    ))?;
    let code = match (skipped, refused.len()) {
        (0, 0) => return Ok(()),
        (0, all) if all == records.len() => Failure::USAGE,
        _ => Failure::PARTIAL,
    };
    let left_out = agent_count(skipped + refused.len());
    Err(Failure::new(code, format!("{left_out} not imported")))
}

async fn upload_all(
    uploader: &mut Uploader<'_>,
    steps: Vec<(usize, ImportStep)>,
) -> Result<(), Failure> {
    for (line, step) in steps {
        match step {
            ImportStep::Create(agent) => uploader.create(Upload { line, agent }),
            ImportStep::Discover(agent) => uploader.discover(&Upload { line, agent }).await?,
            ImportStep::Replace(agent) => uploader.replace(&Upload { line, agent }).await?,
            ImportStep::Keep | ImportStep::Skip => {}
        }
    }
    uploader.flush().await
}

/// Prints each problem with its line in the file.
fn report(file: &TextFile, problems: &[(usize, String)]) {
    for (line, message) in problems {
        note(
            &file
                .error(format_args!("line {line}: {message}"))
                .to_string(),
        );
    }
}

/// The config file expands `${VAR}`, so an agent that is copied from there would be sent that text
/// in place of its key. Examples are left out, because they quote users.
fn warn_of_variables(agent: &AgentJson) {
    for (field, value) in agent.iter().filter(|(field, _)| *field != "examples") {
        let names = variable_names(value.get());
        if !names.is_empty() {
            let variables = Vec::from_iter(names.iter().map(|name| format!("${{{name}}}")));
            note(&format!(
                "warning: {} has {} in its {field}, which an import does not expand; write the \
                 value instead, or define the agent in the config file.",
                label(agent),
                variables.join(", "),
            ));
        }
    }
}

/// Returns the name in each `${NAME}` and `${NAME:-default}`.
fn variable_names(text: &str) -> IndexSet<&str> {
    let names = text.split("${").skip(1).filter_map(|after| {
        let end = after.find(|c: char| !c.is_ascii_alphanumeric() && c != '_')?;
        let (name, rest) = after.split_at(end);
        (!name.is_empty() && (rest.starts_with('}') || rest.starts_with(":-"))).then_some(name)
    });
    names.collect()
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
        warn_of_variables(&record);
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
