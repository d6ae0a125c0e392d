//! Works out what an import has to change for a server's agents to be those of a file.

use std::collections::{HashMap, HashSet};

use indexmap::{IndexMap, IndexSet};
use serde_json::value::RawValue;
use url::Url;

use super::upload::label;
use super::{AgentJson, client_secret, field, is_from_config};
use crate::agent::{AgentSpec, Scope, name_key};
use crate::cli::note;
use crate::limits::Limits;
use crate::outbound::REDACTED;
use crate::protocols::describes_itself;
use crate::{json, truncate};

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

pub(super) enum ImportStep {
    Create(AgentJson),
    /// The agent's name has yet to be discovered, so only the server can tell whether it is new.
    Discover {
        agent: AgentJson,
        /// Whether stored agents have the same address.
        is_known: bool,
    },
    Replace {
        agent: AgentJson,
        /// The fields that differ.
        changes: Vec<String>,
        /// Says which of the stored examples are lost, if any.
        dropped: Option<String>,
    },
    Keep,
    /// A field that is needed to call the agent is redacted.
    Skip,
}

pub(super) struct ImportPlanner {
    /// The server's agents, keyed by normalised name.
    existing: IndexMap<String, AgentJson>,
    /// The scope of the key with which the file is imported.
    scope: Scope,
    /// The line on which each name was seen.
    lines: HashMap<String, usize>,
    /// The normalised names of the stored agents that have the address of a record without a name.
    unnamed: HashSet<String>,
    pub notes: Vec<String>,
}

/// The server's limits may be higher than the defaults, so only the server enforces them.
fn parse_spec(record: &AgentJson) -> Result<AgentSpec, String> {
    AgentSpec::from_json(&json::raw(record), &Limits::for_stored_agents())
        .map_err(|reason| reason.to_string())
}

impl ImportPlanner {
    pub(super) fn new(existing: Vec<AgentJson>, scope: Scope) -> Self {
        let keyed = |agent: AgentJson| (name_key(&field::<String>(&agent, "name")), agent);
        Self {
            existing: existing.into_iter().map(keyed).collect(),
            scope,
            lines: HashMap::new(),
            unnamed: HashSet::new(),
            notes: Vec::new(),
        }
    }

    /// Returns the names of the stored agents that the key manages, and that the file does not define.
    pub(super) fn missing_from_file(&self) -> Vec<String> {
        let missing = self.existing.iter().filter(|&(key, agent)| {
            !self.lines.contains_key(key)
                && !self.unnamed.contains(key)
                && !is_from_config(agent)
                && self.scope.manages(&field::<Vec<String>>(agent, "tags"))
        });
        missing.map(|(_, agent)| field(agent, "name")).collect()
    }

    /// A record without a name may define any stored agent that has its address. Protects those agents
    /// from pruning, and returns whether there are any.
    fn note_unnamed(&mut self, record: &AgentJson) -> bool {
        let address = |agent| {
            let url = Url::parse(&field::<String>(agent, "url")).ok();
            (url, field::<String>(agent, "protocol"))
        };
        let tool: String = field(record, "tool");
        let matching = self.existing.values().filter(|agent| {
            address(agent) == address(record)
                && (tool.is_empty() || tool == field::<String>(agent, "tool"))
        });
        let mut is_known = false;
        for agent in matching {
            let name: String = field(agent, "name");
            self.notes.push(format!(
                "{name} has the address of a record without a name, and is left as it is; \
                 give the record that name for it to be compared and updated."
            ));
            self.unnamed.insert(name_key(&name));
            is_known = true;
        }
        is_known
    }

    pub(super) fn step(&mut self, json: &RawValue, line: usize) -> Result<ImportStep, String> {
        let mut record: AgentJson =
            serde_json::from_str(json.get()).map_err(|_| "must be a JSON object")?;
        warn_of_variables(&record);
        let name: String = field(&record, "name");
        let is_known = name.is_empty() && self.note_unnamed(&record);
        let key = name_key(&name);
        if let Some(line) = self.lines.insert(key.clone(), line)
            && !name.is_empty()
        {
            return Err(format!("the name {name:?} is taken by line {line}"));
        }
        let existing = self.existing.get(&key);
        if existing.is_some_and(is_from_config) {
            let reason = "comes from the server's config file, and is left as it is";
            self.notes.push(format!("{name} {reason}."));
            return Ok(ImportStep::Keep);
        }
        let redacted = |field: &&str| {
            record
                .get(*field)
                .is_some_and(|v| client_secret::has_redacted_setting(field, v))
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
        let changes = existing.as_ref().map(|it| changed_fields(&imported, it));
        if changes.as_ref().is_some_and(Vec::is_empty) {
            return Ok(ImportStep::Keep);
        }
        let is_managed = |spec: &AgentSpec| self.scope.manages(&spec.tags);
        if !is_managed(&imported) || !existing.iter().all(is_managed) {
            return Err(format!(
                "{} must have one or more of this key's tags ({}), and no others, for this key to write it",
                label(&record),
                self.scope
            ));
        }
        Ok(match existing.zip(changes) {
            None if name.is_empty() => ImportStep::Discover {
                agent: record,
                is_known,
            },
            None => ImportStep::Create(record),
            Some((existing, changes)) => ImportStep::Replace {
                agent: record,
                changes,
                dropped: dropped_examples(&imported, &existing),
            },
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

/// Returns the names of the fields in which two agents differ. The server does not show secrets, so
/// any that the file gives count as a change.
fn changed_fields(imported: &AgentSpec, existing: &AgentSpec) -> Vec<String> {
    let mut spec = AgentSpec {
        headers: existing.headers.clone(),
        ..imported.clone()
    };
    spec.fill_description();
    let [new, old] = [&spec, existing].map(|spec| {
        serde_json::from_str::<AgentJson>(json::raw(&spec.redacted()).get()).unwrap_or_default()
    });
    let names = IndexSet::<&String>::from_iter(new.keys().chain(old.keys()));
    let differs =
        |name: &&String| new.get(*name).map(|it| it.get()) != old.get(*name).map(|it| it.get());
    let secrets = imported
        .has_secrets()
        .then(|| "any secrets that differ".to_owned());
    names
        .into_iter()
        .filter(differs)
        .cloned()
        .chain(secrets)
        .collect()
}

/// Describes the stored examples that the imported agent lacks, such as those added in the console.
fn dropped_examples(imported: &AgentSpec, existing: &AgentSpec) -> Option<String> {
    const SHOWN: usize = 3;
    const SHOWN_CHARS: usize = 60;
    let (name, stored) = (&existing.name, existing.examples.len());
    let kept = HashSet::<&String>::from_iter(&imported.examples);
    let dropped = Vec::from_iter(existing.examples.iter().filter(|it| !kept.contains(it)));
    if dropped.is_empty() {
        return None;
    }
    if describes_itself(imported.protocol) && imported.description.is_empty() && kept.is_empty() {
        return Some(format!(
            "{name} drops any of its {stored} stored examples that the agent itself does not list."
        ));
    }
    let quoted = |text: &&String| format!("{:?}", truncate::preview(text, SHOWN_CHARS));
    let shown = Vec::from_iter(dropped.iter().take(SHOWN).map(quoted)).join(", ");
    let rest = if dropped.len() > SHOWN { ", ..." } else { "" };
    Some(format!(
        "{name} drops {} of its {stored} stored examples, which the file lacks: {shown}{rest}",
        dropped.len()
    ))
}

/// The config file expands `${VAR}`, but an import does not, so an agent that is copied from there
/// would be sent that text in place of its key. Examples are not checked, because they quote users.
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
