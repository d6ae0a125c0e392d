//! `decision-router agents import`: what a file changes on a server. The whole file is checked
//! before the first write.

use std::collections::HashMap;
use std::path::Path;

use indexmap::IndexMap;
use serde_json::value::RawValue;

use super::upload::Uploader;
use super::{Record, agents, all, member};
use crate::agent::{AgentSpec, name_key};
use crate::cli::client::Client;
use crate::cli::{Failure, note, print};
use crate::eval::TextFile;
use crate::json;
use crate::limits::Limits;
use crate::outbound::REDACTED;

/// Without these, an agent cannot be called as it was.
const ADDRESSING: [&str; 6] = ["url", "body", "output_pointer", "model", "app", "tool"];
/// Without these, it does not get the requests that it got.
const PROFILE: [&str; 3] = ["description", "examples", "tags"];

enum Step {
    Create(Record),
    /// It has yet to say its name, so only the server can tell whether it is new.
    Discover(Record),
    Replace(Record),
    Keep,
    /// Its record lacks a secret.
    Skip,
}

struct Planner {
    /// The server's agents, by their name's key.
    present: HashMap<String, Record>,
    /// The line of each name so far.
    lines: HashMap<String, usize>,
    notes: Vec<String>,
}

pub(super) async fn run(client: &Client, path: &Path) -> Result<(), Failure> {
    let file = TextFile::open(path).map_err(Failure::usage)?;
    // An export that failed leaves an empty file or pipe; one of no agents is `[]`.
    if file.is_blank() {
        return Err(Failure::usage(file.error("is empty")));
    }
    let records = file.records("agents", "name").map_err(Failure::usage)?;
    let keyed = |agent: Record| (name_key(&member::<String>(&agent, "name")), agent);
    let mut planner = Planner {
        present: all(client, None).await?.into_iter().map(keyed).collect(),
        lines: HashMap::new(),
        notes: Vec::new(),
    };
    let steps = records
        .iter()
        .map(|r| (r.line, planner.step(r.json, r.line)));
    let steps = file.gather(steps).map_err(Failure::usage)?;

    let sent = steps
        .iter()
        .filter(|it| !matches!(it, Step::Keep | Step::Skip));
    let mut uploader = Uploader::new(client, sent.count());
    let (mut created, mut replaced, mut kept, mut skipped) = (0, 0, 0, 0);
    for step in steps {
        let count = match step {
            Step::Create(agent) => {
                uploader.create(agent);
                Ok(&mut created)
            }
            Step::Discover(agent) => match uploader.discover(&agent).await {
                Ok(new) => Ok(if new { &mut created } else { &mut kept }),
                Err(failure) => Err(failure),
            },
            Step::Replace(agent) => uploader.put(agent).await.map(|()| &mut replaced),
            Step::Keep => Ok(&mut kept),
            Step::Skip => Ok(&mut skipped),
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
            format!("{} not imported", agents(skipped)),
        )),
    }
}

fn interrupted(failure: Failure) -> Failure {
    let advice = "Earlier agents of the file may be stored; importing it again is safe.";
    Failure::new(failure.code, format!("{}\n{advice}", failure.message))
}

/// The server's limits may be higher than the defaults, so they are left to it.
fn spec(record: &Record) -> Result<AgentSpec, String> {
    AgentSpec::from_json(&json::raw(record), &Limits::lifted()).map_err(|why| why.to_string())
}

impl Planner {
    fn step(&mut self, json: &RawValue, line: usize) -> Result<Step, String> {
        let mut record: Record =
            serde_json::from_str(json.get()).map_err(|_| "must be a JSON object")?;
        let name: String = member(&record, "name");
        let key = name_key(&name);
        if let (Some(line), false) = (self.lines.insert(key.clone(), line), name.is_empty()) {
            return Err(format!("the name {name:?} is taken by line {line}"));
        }
        let present = self.present.get(&key);
        if present.is_some_and(|agent| member::<String>(agent, "source") == "config") {
            let why = "comes from the server's config file, and is left as it is";
            self.notes.push(format!("{name} {why}."));
            return Ok(Step::Keep);
        }
        let hidden = |field: &&str| {
            record
                .get(*field)
                .is_some_and(|v| v.get().contains(REDACTED))
        };
        if let Some(field) = ADDRESSING.into_iter().find(hidden) {
            let why = format!("its {field} holds {REDACTED}; put the real value in the file");
            self.notes.push(format!("{name} is not imported: {why}."));
            return Ok(Step::Skip);
        }
        // Examples from real traffic may well hold that word, so it stops nothing here.
        if let Some(field) = PROFILE.into_iter().find(hidden) {
            let fix = "if that hides a secret, put the real text in the file, and import it again";
            self.notes
                .push(format!("{name} has {REDACTED} in its {field}: {fix}."));
        }

        let given = spec(&record)?;
        let present = present.map(spec).and_then(Result::ok);
        let (headers, lacking) = headers(&given, present.as_ref())?;
        if !lacking.is_empty() {
            let (lacking, fix) = (
                lacking.join(", "),
                "put the values in the file, and import it again",
            );
            self.notes
                .push(format!("{name} lacks the headers {lacking}: {fix}."));
        }
        record.insert("headers".into(), json::raw(&headers));
        let brings_secrets = headers.values().any(|value| *value != REDACTED);
        Ok(match present {
            None if name.is_empty() => Step::Discover(record),
            None => Step::Create(record),
            Some(present) if !brings_secrets && is_same(&given, &present) => Step::Keep,
            Some(_) => Step::Replace(record),
        })
    }
}

/// The headers to send, which keep all that the server has, and those whose value nobody has.
fn headers<'a>(
    given: &'a AgentSpec,
    present: Option<&'a AgentSpec>,
) -> Result<(IndexMap<&'a str, &'a str>, Vec<&'a str>), String> {
    let (hidden, real): (Vec<_>, Vec<_>) =
        given.headers.exposed().partition(|(_, v)| *v == REDACTED);
    let among =
        |all: &[(&str, &str)], name: &str| all.iter().any(|(n, _)| n.eq_ignore_ascii_case(name));
    let stored = present.iter().flat_map(|present| present.headers.exposed());
    let kept: Vec<_> = stored.filter(|(name, _)| !among(&real, name)).collect();
    if let (Some((header, _)), Some(present)) = (kept.first(), present)
        && !present.same_origin(given)
    {
        return Err(format!(
            "{} moves to another origin, which its stored header {header} may not follow; \
             give that header's value, or remove the agent first",
            given.name
        ));
    }
    let lacking = hidden.iter().map(|&(name, _)| name);
    let lacking = lacking.filter(|name| !among(&kept, name)).collect();
    Ok((kept.into_iter().chain(real).collect(), lacking))
}

/// Headers aside.
fn is_same(given: &AgentSpec, present: &AgentSpec) -> bool {
    let mut given = AgentSpec {
        headers: present.headers.clone(),
        ..given.clone()
    };
    given.fill_description();
    json::raw(&given.redacted()).get() == json::raw(&present.redacted()).get()
}
