//! A registered agent: its spec, and the values that the models and the dispatcher need for it.

use std::collections::HashSet;
use std::sync::Arc;

use serde::Serialize;
use utoipa::ToSchema;

use crate::agent::{AgentSpec, StoredAgent, Team, TextKey, UnknownFields, name_key};
use crate::decision::Candidate;
use crate::dispatch::{AgentCaller, Call, CallError, CallErrorCode, Deltas, Health, Reply, Target};
use crate::json::Invalid;
use crate::limits::Limits;
use crate::outbound::{AgentClient, BreakerSettings};
use crate::protocols;
use crate::store::AgentRow;

/// With this many examples of its own, an agent gains nothing from generated ones.
const ENOUGH_EXAMPLES: usize = 10;

/// Where the agent comes from: `api` if it was registered over REST, or `config` if it is in the
/// config file, which makes it read-only.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Source {
    Api,
    Config,
}

#[derive(Clone)]
pub(crate) struct Entry {
    /// The normalised name, which is used to compare names.
    pub key: String,
    pub spec: AgentSpec,
    pub source: Source,
    /// Increases in the order of registration. It is negative for agents from the config file.
    pub position: i64,
    /// The registry's version when the agent was last written; 0 if it is not stored.
    pub revision: i64,
    pub candidate: Arc<Candidate>,
    /// The id of its generated examples, if it is to have any.
    pub examples_id: Option<String>,
    pub target: Target,
    pub teams: Vec<Arc<Team>>,
    /// Fields of the stored record that this release does not know, which a write preserves.
    pub(super) unknown_fields: UnknownFields,
    /// Why this release cannot call or change the stored agent, if it cannot.
    pub(super) unsupported: Option<Invalid>,
}

/// The settings that apply to every agent.
#[derive(Clone, Default)]
pub(crate) struct RegistrySettings {
    pub limits: Limits,
    pub breaker: BreakerSettings,
    /// `None` for a router whose agents all run in this process.
    pub client: Option<Arc<AgentClient>>,
    /// Whether agents with few examples get generated ones.
    pub generates_examples: bool,
    pub teams: Vec<Arc<Team>>,
    /// The normalised names that the config file refers to, which a team may not take.
    pub reserved_names: HashSet<String>,
}

impl RegistrySettings {
    pub(super) fn client(&self) -> Result<&Arc<AgentClient>, Invalid> {
        let client = self.client.as_ref();
        client.ok_or_else(|| Invalid::field("url", "cannot be called by this router"))
    }
}

impl Entry {
    /// Creates the entry for the agent at `index` in the config file or the library's builder.
    pub(crate) fn fixed(
        spec: AgentSpec,
        caller: Arc<dyn AgentCaller>,
        index: usize,
        rules: &RegistrySettings,
    ) -> Self {
        Self::new(spec, caller, None, rules).configured_at(index)
    }

    /// Creates the entry for a remote agent from the config file, and reuses the parts of `previous`
    /// that are unchanged.
    pub(crate) fn configured(
        spec: AgentSpec,
        index: usize,
        previous: Option<&Self>,
        rules: &RegistrySettings,
    ) -> Result<Self, Invalid> {
        let caller = remote_caller(&spec, rules)?;
        Ok(Self::new(spec, caller, previous, rules).configured_at(index))
    }

    pub(crate) fn configured_at(self, index: usize) -> Self {
        Self {
            source: Source::Config,
            position: i64::from(i32::MIN) + index as i64,
            ..self
        }
    }

    /// Rebuilds the entry for new `rules`. `previous_rules` are those that it was built with.
    pub(crate) fn with_rules(
        &self,
        rules: &RegistrySettings,
        previous_rules: &RegistrySettings,
    ) -> Result<Self, Invalid> {
        let keeps_caller =
            self.unsupported.is_some() || Arc::ptr_eq(rules.client()?, previous_rules.client()?);
        let caller = if keeps_caller {
            Arc::clone(&self.target.caller)
        } else {
            remote_caller(&self.spec, rules)?
        };
        Ok(Self {
            source: self.source,
            position: self.position,
            revision: self.revision,
            unknown_fields: self.unknown_fields.clone(),
            unsupported: self.unsupported.clone(),
            ..Self::new(self.spec.clone(), caller, Some(self), rules)
        })
    }

    /// Creates the entry for a stored agent, and reuses the parts of `previous` that are unchanged.
    pub(super) fn stored(
        agent: StoredAgent,
        row: &AgentRow,
        previous: Option<&Self>,
        rules: &RegistrySettings,
    ) -> Result<Self, Invalid> {
        let mut spec = agent.spec;
        let caller = if agent.unsupported.is_some() {
            // The name itself may be the field that could not be read.
            if spec.name.is_empty() {
                spec.name.clone_from(&row.key);
            }
            // It stays a candidate, or its requests would silently go to another agent.
            let reason = "its stored settings need a newer release of the router";
            Arc::new(Uncallable(reason))
        } else {
            remote_caller(&spec, rules)?
        };
        Ok(Self {
            position: row.position,
            revision: row.revision,
            unknown_fields: agent.unknown_fields,
            unsupported: agent.unsupported,
            ..Self::new(spec, caller, previous, rules)
        })
    }

    fn new(
        mut spec: AgentSpec,
        caller: Arc<dyn AgentCaller>,
        previous: Option<&Self>,
        rules: &RegistrySettings,
    ) -> Self {
        let awaits_description = spec.description.is_empty()
            && spec.discovered.is_none()
            && protocols::describes_itself(spec.protocol);
        let needs_examples = rules.generates_examples && spec.examples.len() < ENOUGH_EXAMPLES;
        spec.fill_description();
        let candidate = Candidate::new(&spec.name, &spec.description, spec.examples.clone());
        let candidate = match previous.filter(|e| e.candidate.revision == candidate.revision) {
            Some(previous) => Arc::clone(&previous.candidate),
            None => Arc::new(candidate),
        };
        let max_in_flight = rules.limits.max_in_flight_per_agent;
        let health = previous
            .filter(|previous| previous.spec.identity() == spec.identity())
            .map(|previous| Arc::clone(&previous.target.health))
            .filter(|health| health.settings == (rules.breaker, max_in_flight))
            .unwrap_or_else(|| Arc::new(Health::new(&spec.name, rules.breaker, max_in_flight)));
        let target = Target {
            name: spec.name.clone(),
            caller,
            timeout: spec.timeout(),
            retries: spec.retries,
            health,
        };
        let key = name_key(&spec.name);
        let teams = rules.teams.iter().filter(|it| spec.tags.contains(&it.tag));
        Self {
            teams: teams.cloned().collect(),
            examples_id: (needs_examples && !awaits_description)
                .then(|| TextKey::of_text(&spec.description).id_for(&key)),
            key,
            spec,
            source: Source::Api,
            position: 0,
            revision: 0,
            candidate,
            target,
            unknown_fields: UnknownFields::default(),
            unsupported: None,
        }
    }

    /// The id of the generated examples that this agent is still waiting for.
    pub(crate) fn missing_examples(&self) -> Option<&str> {
        let id = self.examples_id.as_deref();
        id.filter(|_| self.candidate.generated.is_none())
    }

    pub(crate) fn team_tags(&self) -> Vec<String> {
        self.teams.iter().map(|team| team.tag.clone()).collect()
    }

    pub(crate) fn etag(&self) -> String {
        format!("\"{}\"", self.revision)
    }
}

fn remote_caller(
    spec: &AgentSpec,
    rules: &RegistrySettings,
) -> Result<Arc<dyn AgentCaller>, Invalid> {
    protocols::caller(spec, rules.client()?).map_err(|problem| Invalid::field("", problem))
}

/// Fails every call, for this reason.
pub(crate) struct Uncallable(pub &'static str);

#[async_trait::async_trait]
impl AgentCaller for Uncallable {
    async fn call(&self, _: Call, _: Deltas) -> Result<Reply, CallError> {
        // Not `AgentError`, which would make a conversation drop the task that awaits an answer.
        Err(CallError::unsent(CallErrorCode::AgentUnreachable, self.0))
    }
}
