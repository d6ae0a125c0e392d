//! An import, which makes the stored agents match the records of a file in one write. The file is
//! usually an edited export, and so has `<redacted>` in place of each secret.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use indexmap::IndexMap;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use url::Url;
use utoipa::ToSchema;

use super::action::{Action, Checker, Precondition, name_is_repeated};
use super::{Entry, RegistryError, Snapshot, Source};
use crate::agent::{AgentSpec, READ_ONLY, name_key};
use crate::json::{self, Invalid};
use crate::limits::Limits;
use crate::outbound::REDACTED;
use crate::protocols::describes_itself;
use crate::truncate;

/// An agent can still be called if these are redacted. Examples from real traffic may even contain
/// that marker by chance.
const ROUTING_FIELDS: [&str; 3] = ["description", "examples", "tags"];

pub(crate) struct Import {
    pub(super) records: Vec<Record>,
    /// The names of the agents to remove.
    pub remove: Vec<String>,
    pub dry_run: bool,
}

pub(super) struct Record {
    /// Empty if the name is left to discovery.
    pub name: String,
    /// `None` if a field that is needed to call the agent is redacted.
    spec: Option<AgentSpec>,
    /// The redacted field that matters most, other than a secret.
    redacted: Option<String>,
}

/// What an import does with one agent. `skip` means that a field which is needed to call the agent
/// holds `<redacted>`.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = ImportAction)]
pub(crate) enum StepAction {
    Add,
    Replace,
    #[default]
    Keep,
    Skip,
}

#[derive(Default, Serialize, Deserialize, ToSchema)]
#[schema(as = ImportedAgent)]
pub(crate) struct Step {
    pub name: String,
    pub action: StepAction,
    /// The fields that are replaced. A secret that is given always counts, so that the reply does not
    /// confirm a guess.
    pub changed: Vec<String>,
    /// Describes the stored examples that are lost, if any are.
    pub dropped_examples: Option<String>,
    pub warnings: Vec<String>,
}

impl Import {
    pub(crate) async fn read(records: &[&RawValue], dry_run: bool) -> Result<Self, Invalid> {
        let mut import = Self {
            records: Vec::new(),
            remove: Vec::new(),
            dry_run,
        };
        let mut invalid = Invalid::default();
        let mut names = HashSet::new();
        for (index, json) in records.iter().enumerate() {
            let path = Self::path(index);
            if let Some(record) = invalid.part(&path, Record::read(json)) {
                if !record.name.is_empty() && !names.insert(name_key(&record.name)) {
                    invalid.add(&path, name_is_repeated(&record.name));
                }
                import.records.push(record);
            }
            tokio::task::coop::consume_budget().await;
        }
        invalid.or(import)
    }

    pub(super) fn path(index: usize) -> String {
        format!("agents[{index}]")
    }

    /// Also removes those of the `agents` that their scope manages and that no record stands for. If
    /// a record is skipped, none is removed, because that record may be the replacement.
    pub(crate) fn prune(&mut self, agents: &Snapshot) {
        if self.records.iter().any(|it| it.is_skipped(agents)) {
            return;
        }
        let kept = self.records.iter().flat_map(|it| it.matches(agents));
        let kept = HashSet::<_>::from_iter(kept.map(|entry| entry.key.clone()));
        let missing = agents.all().filter(|entry| {
            entry.source == Source::Api
                && agents.scope.manages(&entry.spec.tags)
                && !kept.contains(&entry.key)
        });
        self.remove.extend(missing.map(|it| it.spec.name.clone()));
    }
}

impl Record {
    fn read(json: &RawValue) -> Result<Self, Invalid> {
        let fields: IndexMap<String, &RawValue> =
            serde_json::from_str(json.get()).unwrap_or_default();
        let without_secret = json::raw(&serde_json::json!({"client_secret": null}));
        let has_marker = |value: &RawValue| value.get().contains(REDACTED);
        let is_redacted = |field: &str, value: &RawValue| match field {
            _ if field == "headers" || READ_ONLY.contains(&field) => false,
            "oauth2" => has_marker(&json::merge_patch(value, &without_secret)),
            _ => has_marker(value),
        };
        let is_for_routing = |field: &String| ROUTING_FIELDS.contains(&field.as_str());
        let redacted = fields.keys().filter(|&it| is_redacted(it, fields[it]));
        let redacted = redacted.cloned().min_by_key(is_for_routing);
        // Texts are held to the limits later, and only if the agent changes.
        let read = || AgentSpec::from_json(json, &Limits::for_stored_agents());
        let spec = redacted.as_ref().is_none_or(is_for_routing).then(read);
        let name = fields.get("name").map(|it| serde_json::from_str(it.get()));
        Ok(Self {
            name: name.and_then(Result::ok).unwrap_or_default(),
            spec: spec.transpose()?,
            redacted,
        })
    }

    fn is_skipped(&self, agents: &Snapshot) -> bool {
        let current = agents.get(&self.name);
        self.spec.is_none() && current.is_none_or(|it| it.source == Source::Api)
    }

    /// Returns the agent with the record's name or, if discovery is to name it, all with its address.
    fn matches(&self, agents: &Snapshot) -> Vec<Arc<Entry>> {
        match &self.spec {
            Some(spec) if self.name.is_empty() && describes_itself(spec.protocol) => {
                let index = agents.memo.get_or(0, || by_address(agents));
                index.get(&address(spec)).cloned().unwrap_or_default()
            }
            _ => Vec::from_iter(agents.get(&self.name).cloned()),
        }
    }

    /// Returns the agent to write, unless the record changes nothing.
    pub(super) fn apply(
        &self,
        checker: &Checker,
        step: &mut Step,
    ) -> Result<Option<AgentSpec>, RegistryError> {
        let matches = self.matches(&checker.agents);
        let current = matches.first();
        step.name = current.map_or(&self.name, |it| &it.spec.name).clone();
        let name = Some(&*step.name).filter(|name| !name.is_empty());
        let name = name.unwrap_or("an agent without a name");
        let mut warn = |text: &str| step.warnings.push(format!("{name} {text}."));
        if current.is_some_and(|entry| entry.source == Source::Config) {
            warn("comes from the server's config file, and is left as it is");
            return Ok(None);
        }
        if current.is_some() && self.name.is_empty() {
            warn(
                "has the address of a record without a name, and is left as it is; \
                give the record that name for it to be compared and updated",
            );
            return Ok(None);
        }
        let field = self.redacted.as_deref().unwrap_or_default();
        let Some(mut spec) = self.spec.clone() else {
            warn(&format!(
                "is not imported: its {field} holds {REDACTED}; put the real value in the file"
            ));
            step.action = StepAction::Skip;
            return Ok(None);
        };
        if !field.is_empty() {
            warn(&format!(
                "has {REDACTED} in its {field}: if that hides a secret, put the real text in the file, and import it again"
            ));
        }

        // The key may reach an agent that it cannot write, so it gets to compare only what it can read.
        let exported = current.map(|it| it.spec.without_secrets()).transpose()?;
        for missing in spec.keep_secrets_of(exported.as_ref())? {
            warn(&format!(
                "lacks {missing}: put the secret in the file, and import it again"
            ));
        }
        if !describes_itself(spec.protocol) {
            spec.fill_description();
        }
        if exported.is_some_and(|it| spec.changed_fields(Some(&it)).is_empty()) {
            return Ok(None);
        }
        spec.check_profile(&checker.rules.limits)?;
        if self.name.is_empty() {
            return checker.create(spec).map(Some);
        }
        let action = Action::Put(Box::new(spec));
        checker.apply(&self.name, &Precondition::default(), &action)
    }

    /// Describes the write of `spec`, which discovery has completed. Returns false if it is not needed.
    pub(super) fn describe(&self, spec: &AgentSpec, agents: &Snapshot, step: &mut Step) -> bool {
        step.name.clone_from(&spec.name);
        let Some(previous) = agents.get(&spec.name).map(|entry| &entry.spec) else {
            step.action = StepAction::Add;
            return true;
        };
        let secrets = self.spec.iter().flat_map(AgentSpec::secret_fields);
        let edited = spec.changed_fields(Some(previous));
        step.changed = secrets.map(String::from).chain(edited).unique().collect();
        if !step.changed.is_empty() {
            step.action = StepAction::Replace;
            step.dropped_examples = dropped_examples(spec, previous);
        }
        step.action == StepAction::Replace || spec.discovered != previous.discovered
    }
}

type Address = (Option<Url>, Option<String>);

/// Only `mcp` agents have a tool, so this also tells the two protocols with discovery apart.
fn address(spec: &AgentSpec) -> Address {
    (Url::parse(&spec.url).ok(), spec.tool.clone())
}

fn by_address(agents: &Snapshot) -> HashMap<Address, Vec<Arc<Entry>>> {
    let entries = agents.all().filter(|it| describes_itself(it.spec.protocol));
    entries.cloned().into_group_map_by(|it| address(&it.spec))
}

/// Describes the stored examples that the imported agent lacks, such as those added in the console.
fn dropped_examples(imported: &AgentSpec, stored: &AgentSpec) -> Option<String> {
    const SHOWN: usize = 3;
    const SHOWN_CHARS: usize = 60;
    let kept = HashSet::<&String>::from_iter(&imported.examples);
    let dropped = Vec::from_iter(stored.examples.iter().filter(|it| !kept.contains(it)));
    let quoted = |text: &&String| format!("{:?}", truncate::preview(text, SHOWN_CHARS));
    let shown = dropped.iter().take(SHOWN).map(quoted).join(", ");
    let (name, lost, total) = (&stored.name, dropped.len(), stored.examples.len());
    let rest = if lost > SHOWN { ", ..." } else { "" };
    (lost > 0).then(|| {
        format!("{name} drops {lost} of its {total} stored examples, which the file lacks: {shown}{rest}")
    })
}
