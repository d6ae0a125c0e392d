//! The rules for writing or deleting one agent. This module does no I/O.

use std::sync::{Arc, OnceLock};

use serde_json::value::RawValue;

use super::{Entry, RegistryError, RegistrySettings, Snapshot, Source};
use crate::agent::{AgentSpec, Scope, UrlClaim, check_name, name_key};
use crate::json::Invalid;
use crate::limits::Limits;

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

/// Checks the actions of one key against one version of the registry. In the records that it returns,
/// the name and the description may still be empty, because discovery runs afterwards.
pub(super) struct Checker<'a> {
    pub all: Arc<Snapshot>,
    /// The agents that the key reaches.
    pub agents: Arc<Snapshot>,
    pub scope: &'a Scope,
    pub rules: &'a RegistrySettings,
    /// The URLs of the agents that the key cannot change.
    pub taken_urls: OnceLock<Vec<UrlClaim>>,
}

impl<'a> Checker<'a> {
    pub(super) fn new(all: Arc<Snapshot>, scope: &'a Scope, rules: &'a RegistrySettings) -> Self {
        Self {
            agents: all.within(scope),
            all,
            scope,
            rules,
            taken_urls: OnceLock::new(),
        }
    }

    /// Returns the record of a new agent.
    pub(super) fn create(&self, mut spec: AgentSpec) -> Result<AgentSpec, RegistryError> {
        self.check_team_rules(&spec, None)?;
        self.inherit(&mut spec, None)?;
        Ok(spec)
    }

    /// Returns the agent's record after the action, or `None` if the action deletes it.
    pub(super) fn apply(
        &self,
        name: &str,
        precondition: &Precondition,
        action: &Action,
    ) -> Result<Option<AgentSpec>, RegistryError> {
        let Self { agents, scope, .. } = self;
        let current = agents.get(name).map(|entry| &**entry);
        if current.is_none() && self.all.get(name).is_some() && matches!(action, Action::Put(_)) {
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
            Action::Delete => return Ok(None),
            Action::Put(spec) => (**spec).clone(),
            Action::Patch(patch) => existing()?.spec.patched(patch, &self.rules.limits)?,
            Action::AddExamples(examples) => {
                let mut spec = existing()?.spec.clone();
                spec.sets_timeout = false;
                spec.examples.extend_from_slice(examples);
                spec.check_profile(&Limits::for_stored_agents())?;
                return Ok(Some(spec));
            }
        };
        if spec.name.is_empty() {
            check_name(name).map_err(|rule| Invalid::field("name", rule))?;
            spec.name = current.map_or(name, |entry| &entry.spec.name).to_owned();
        } else if name_key(&spec.name) != name_key(name) {
            let rule = "must be the name in the path; to rename an agent, create the new one and delete the old";
            return Err(Invalid::field("name", rule).into());
        }
        let previous = current.map(|entry| &entry.spec);
        self.check_team_rules(&spec, previous)?;
        // An unknown field may be a credential for this host, or valid only for this protocol.
        if let Some(current) = current
            && let Some(fields) = current.unknown_fields.names()
            && (current.spec.protocol != spec.protocol || !current.spec.same_origin(&spec))
        {
            let why = format!("a new origin or protocol may not suit its fields {fields}");
            return Err(needs_newer_release(name, &why));
        }
        self.inherit(&mut spec, previous)?;
        Ok(Some(spec))
    }

    /// Copies redacted secrets and discovered metadata from the `previous` version of the agent,
    /// where they still apply. If an origin is new, this also checks that its address is allowed.
    fn inherit(&self, spec: &mut AgentSpec, previous: Option<&AgentSpec>) -> Result<(), Invalid> {
        let guard = &self.rules.client()?.guard;
        if !previous.is_some_and(|previous| previous.same_origin(spec)) {
            spec.check_address(guard)?;
        }
        let stored_oauth2 = previous.and_then(|previous| previous.oauth2.as_ref());
        if let Some(oauth2) = &spec.oauth2
            && !stored_oauth2.is_some_and(|stored| stored.same_origin(oauth2))
        {
            oauth2.check_address(guard)?;
        }
        spec.restore_secrets(previous, self.scope)?;
        // Omitting the description is how a user asks for discovery to run again.
        let unchanged = previous.filter(|previous| {
            previous.identity() == spec.identity()
                && previous.body.is_some() == spec.body.is_some()
                && !spec.description.is_empty()
        });
        spec.discovered = unchanged.and_then(|previous| previous.discovered.clone());
        Ok(())
    }
}

pub(super) fn name_is_taken(name: &str) -> RegistryError {
    RegistryError::Conflict(format!("the name {name:?} is taken; choose another"))
}

pub(super) fn name_is_repeated(name: &str) -> RegistryError {
    let message = format!("the name {name:?} is given twice; names ignore letter case");
    RegistryError::Conflict(message)
}

fn needs_newer_release(name: &str, why: &str) -> RegistryError {
    RegistryError::Conflict(format!(
        "{name} was stored by a newer release ({why}); change it through that release, or delete it and create it again"
    ))
}

impl Precondition {
    fn check(&self, current: Option<&Entry>) -> Result<(), RegistryError> {
        // Proxies that compress a reply make its ETag weak, and users often omit the quotes.
        let is_current = |tag: &str| {
            let revision = tag.trim_start_matches("W/").trim_matches('"');
            current.is_some_and(|entry| tag == "*" || revision == entry.revision.to_string())
        };
        let matches = |tags: &String| tags.split(',').map(str::trim).any(is_current);
        if self.if_match.as_ref().is_none_or(matches)
            && !self.if_none_match.as_ref().is_some_and(matches)
        {
            return Ok(());
        }
        let message = match current.map(Entry::etag) {
            Some(etag) => format!("the agent's ETag is {etag}; read it again, and redo the change"),
            None => "If-Match was sent, but there is no such agent".into(),
        };
        Err(RegistryError::Precondition(message))
    }
}
