//! Describes a write to the registry, and computes the records that result from it. This module
//! does no I/O.

use std::collections::HashSet;
use std::sync::Arc;

use serde_json::value::RawValue;

use super::team_rules::TeamRules;
use super::{Entry, RegistryError, RegistrySettings, Snapshot, Source};
use crate::agent::{AgentSpec, Scope, check_name, name_key};
use crate::json::Invalid;
use crate::limits::Limits;

/// The key that makes an edit.
#[derive(Default)]
pub(crate) struct Editor {
    /// Empty on a server without keys.
    pub name: Arc<str>,
    pub scope: Scope,
}

pub(crate) enum Edit {
    /// `is_array` is true if the body was an array, even of one agent. Error paths then start with an
    /// index.
    Create {
        specs: Vec<AgentSpec>,
        is_array: bool,
    },
    One {
        name: String,
        precondition: Precondition,
        action: Action,
    },
}

pub(crate) enum Action {
    Put(Box<AgentSpec>),
    Patch(Box<RawValue>),
    AddExamples(Vec<String>),
    Delete,
}

/// The headers that make a write conditional.
#[derive(Default)]
pub(crate) struct Precondition {
    pub if_match: Option<String>,
    pub if_none_match: Option<String>,
}

/// The records to write, and the key of the agent to remove.
pub(super) struct Change {
    pub specs: Vec<AgentSpec>,
    pub remove: Option<String>,
}

impl Change {
    fn write(specs: Vec<AgentSpec>) -> Self {
        Self {
            specs,
            remove: None,
        }
    }
}

impl Edit {
    /// Returns the path that errors use for the record at `index` in the change.
    pub(super) fn path(&self, index: usize) -> String {
        match self {
            Self::Create { is_array: true, .. } => format!("[{index}]"),
            _ => String::new(),
        }
    }

    /// Computes the change that a key with this scope makes to `all` agents. Names and descriptions
    /// may still be empty, because discovery runs afterwards.
    pub(super) fn apply(
        &self,
        all: &Arc<Snapshot>,
        scope: &Scope,
        rules: &RegistrySettings,
    ) -> Result<Change, RegistryError> {
        let team_rules = TeamRules::new(scope, all, rules);
        let (name, precondition, action) = match self {
            Self::One {
                name,
                precondition,
                action,
            } => (name, precondition, action),
            Self::Create { specs, .. } => {
                let mut specs = specs.clone();
                let mut invalid = Invalid::default();
                for (index, spec) in specs.iter_mut().enumerate() {
                    team_rules.check(spec, None)?;
                    invalid.part(&self.path(index), inherit(spec, None, scope, rules));
                }
                return Ok(invalid.or(Change::write(specs))?);
            }
        };
        let agents = all.within(scope);
        let current = agents.get(name).map(|entry| &**entry);
        if current.is_none() && all.get(name).is_some() && matches!(action, Action::Put(_)) {
            return Err(name_is_taken(name));
        }
        if current.is_some_and(|entry| !scope.manages(&entry.spec.tags)) {
            return Err(RegistryError::Forbidden(format!(
                "{name} has a tag that is not one of this key's ({scope}), so this key cannot change it"
            )));
        }
        if current.is_some_and(|entry| entry.source == Source::Config) {
            let message = format!("{name} comes from the config file; change it there");
            return Err(RegistryError::Conflict(message));
        }
        let existing =
            || current.ok_or_else(|| RegistryError::NotFound(agents.not_found_message(name)));
        if !matches!(action, Action::Put(_)) {
            existing()?;
        }
        precondition.check(current)?;
        if !matches!(action, Action::Delete)
            && let Some(why) = current.and_then(|entry| entry.unsupported.as_ref())
        {
            return Err(needs_newer_release(name, &why.to_string()));
        }
        let mut spec = match action {
            Action::Delete => {
                return Ok(Change {
                    specs: Vec::new(),
                    remove: Some(existing()?.key.clone()),
                });
            }
            Action::Put(spec) => (**spec).clone(),
            Action::Patch(patch) => existing()?.spec.patched(patch, &rules.limits)?,
            Action::AddExamples(examples) => {
                let mut spec = existing()?.spec.clone();
                spec.examples.extend_from_slice(examples);
                spec.check_profile(&Limits::for_stored_agents())?;
                return Ok(Change::write(vec![spec]));
            }
        };
        if spec.name.is_empty() {
            check_name(name).map_err(|rule| Invalid::field("name", rule))?;
            spec.name = current.map_or(name, |entry| &entry.spec.name).clone();
        } else if name_key(&spec.name) != name_key(name) {
            let rule = "must be the name in the path; to rename an agent, create the new one and delete the old";
            return Err(Invalid::field("name", rule).into());
        }
        let previous = current.map(|entry| &entry.spec);
        team_rules.check(&spec, previous)?;
        // An unknown field may be a credential for this host, or valid only for this protocol.
        if let Some(current) = current
            && let Some(fields) = current.unknown_fields.names()
            && (current.spec.protocol != spec.protocol || !current.spec.same_origin(&spec))
        {
            let why = format!("a new origin or protocol may not suit its fields {fields}");
            return Err(needs_newer_release(name, &why));
        }
        inherit(&mut spec, previous, scope, rules)?;
        Ok(Change::write(vec![spec]))
    }

    /// Checks the completed records for name conflicts, and against the limits on the total number
    /// of agents and examples.
    pub(super) fn check_conflicts_and_limits(
        &self,
        change: &Change,
        agents: &Snapshot,
        scope: &Scope,
        rules: &RegistrySettings,
    ) -> Result<(), RegistryError> {
        let limits = &rules.limits;
        let mut seen = HashSet::new();
        let (mut added_agents, mut added_examples) = (0, 0isize);
        for spec in &change.specs {
            let name = &spec.name;
            let previous = agents.get(name);
            if !seen.insert(name_key(name)) {
                return Err(RegistryError::Conflict(format!(
                    "the name {name:?} is given twice; names ignore letter case"
                )));
            }
            if let (Self::Create { .. }, Some(taken)) = (self, previous) {
                if taken.source == Source::Config || !scope.manages(&taken.spec.tags) {
                    return Err(name_is_taken(name));
                }
                let taken = &taken.spec.name;
                return Err(RegistryError::Conflict(format!(
                    "the name {taken:?} is taken; PUT /agents/{taken} replaces that agent"
                )));
            }
            if previous.is_none()
                && !scope.is_unlimited()
                && rules.reserved_names.contains(&name_key(name))
            {
                return Err(RegistryError::Conflict(format!(
                    "the config file refers to the name {name:?}; choose another, or ask an admin without tags to register it"
                )));
            }
            added_agents += usize::from(previous.is_none());
            added_examples += spec.examples.len() as isize;
            added_examples -= previous.map_or(0, |entry| entry.spec.examples.len() as isize);
        }
        let examples: usize = agents.all().map(|entry| entry.spec.examples.len()).sum();
        for (what, count, added, max) in [
            (
                "agents",
                agents.all().len(),
                added_agents,
                limits.max_agents,
            ),
            (
                "examples",
                examples,
                added_examples.max(0) as usize,
                limits.max_examples,
            ),
        ] {
            if added > 0 && count + added > max {
                let rule = format!(
                    "would number {}, and limits.max_{what} allows {max}",
                    count + added
                );
                return Err(Invalid::field(what, rule).into());
            }
        }
        Ok(())
    }
}

fn name_is_taken(name: &str) -> RegistryError {
    RegistryError::Conflict(format!("the name {name:?} is taken; choose another"))
}

fn needs_newer_release(name: &str, why: &str) -> RegistryError {
    RegistryError::Conflict(format!(
        "{name} was stored by a newer release ({why}); change it through that release, or delete it and create it again"
    ))
}

/// Copies redacted secrets and discovered metadata from the `previous` version of the agent,
/// where they still apply. If an origin is new, this also checks that its address is allowed.
fn inherit(
    spec: &mut AgentSpec,
    previous: Option<&AgentSpec>,
    scope: &Scope,
    rules: &RegistrySettings,
) -> Result<(), Invalid> {
    if !previous.is_some_and(|previous| previous.same_origin(spec)) {
        spec.check_address(&rules.client()?.guard)?;
    }
    let stored_oauth2 = previous.and_then(|previous| previous.oauth2.as_ref());
    if let Some(oauth2) = &spec.oauth2
        && !stored_oauth2.is_some_and(|stored| stored.same_origin(oauth2))
    {
        oauth2.check_address(&rules.client()?.guard)?;
    }
    spec.restore_secrets(previous, scope)?;
    // Omitting the description is how a user asks for discovery to run again.
    let unchanged = previous.filter(|previous| {
        previous.identity() == spec.identity()
            && previous.body.is_some() == spec.body.is_some()
            && !spec.description.is_empty()
    });
    spec.discovered = unchanged.and_then(|previous| previous.discovered.clone());
    Ok(())
}

impl Precondition {
    fn check(&self, current: Option<&Entry>) -> Result<(), RegistryError> {
        let etag = current.map(Entry::etag);
        // Proxies that compress a reply make its ETag weak, and users often omit the quotes.
        let normalize = |tag: &str| {
            tag.trim()
                .trim_start_matches("W/")
                .trim_matches('"')
                .to_owned()
        };
        let matches = |tags: &String| {
            let Some(etag) = &etag else { return false };
            tags.split(',')
                .any(|tag| tag.trim() == "*" || normalize(tag) == normalize(etag))
        };
        if self.if_match.as_ref().is_none_or(matches)
            && !self.if_none_match.as_ref().is_some_and(matches)
        {
            return Ok(());
        }
        Err(RegistryError::Precondition(match &etag {
            Some(etag) => format!("the agent's ETag is {etag}; read it again, and redo the change"),
            None => "If-Match was sent, but there is no such agent".into(),
        }))
    }
}
