//! What a conversation keeps besides its turns, and how a turn changes that. These types are part of
//! the store's format, so fields may be added, but an existing field must keep its meaning.

use std::sync::Arc;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::dispatch::{AgentResult, CallError, ResultStatus};
use crate::registry::{Entry, Snapshot};

/// A question stays open for this many turns with other agents. After more, the user has moved on.
const MAX_SIDE_TURNS: u8 = 2;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct State {
    /// Keyed by the agent's normalised name.
    #[serde(rename = "threads")]
    pub agents: IndexMap<String, AgentState>,
    /// The normalised name of the agent that holds the conversation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub holder: Option<String>,
    /// In a chat, the whole state in encrypted form.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub encrypted: Option<String>,
}

/// One agent's state in the conversation.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct AgentState {
    agent: String,
    /// A digest of the address that the state belongs to.
    address: String,
    pub state: Option<Value>,
    /// Whether the agent's last output was a question that is still open.
    awaiting: bool,
    /// How many turns other agents have answered since that question.
    #[serde(default)]
    side_turns: u8,
}

/// What the calls of one turn do to the state.
#[derive(Clone, Default)]
pub(super) struct StateUpdate {
    /// The agents that start afresh, because they have seen messages that the history has lost.
    pub restarted: Vec<String>,
    /// The agents that turned the request down.
    refused: Vec<String>,
    answered: Vec<(String, AgentState)>,
    holder: Option<String>,
}

/// Returns a digest of the agent's address. A URL may contain a secret, so it must not be stored in
/// a conversation.
fn address_digest(agent: &Entry) -> String {
    let digest = Sha256::digest(agent.spec.identity());
    hex::encode(&digest[..12])
}

/// Returns the states in a stored record, each with its agent if that is still at the same address.
pub(crate) fn agent_states(record: &str, agents: &Snapshot) -> Vec<(Arc<Entry>, Value)> {
    let stored: State = serde_json::from_str(record).unwrap_or_default();
    let agents = stored.agents.keys().filter_map(|key| agents.get(key));
    let states = agents.filter_map(|it| Some((Arc::clone(it), stored.of(it)?.state.clone()?)));
    states.collect()
}

impl StateUpdate {
    pub(super) fn new(calls: &[(&Entry, &AgentResult)]) -> Self {
        let mut update = Self::default();
        for &(agent, result) in calls {
            if let Some(reply) = &result.reply {
                if agent.spec.hold && !reply.is_done {
                    update.holder.get_or_insert_with(|| agent.key.clone());
                }
                let state = AgentState {
                    agent: result.agent.clone(),
                    address: address_digest(agent),
                    state: reply.state.clone(),
                    awaiting: reply.input_required,
                    side_turns: 0,
                };
                update.answered.push((agent.key.clone(), state));
            } else if result.status == ResultStatus::Declined
                || result.error.as_ref().is_some_and(CallError::is_rejection)
            {
                update.refused.push(agent.key.clone());
            }
        }
        update
    }
}

impl State {
    pub(super) fn is_empty(&self) -> bool {
        self.agents.is_empty() && self.holder.is_none()
    }

    /// Returns the agent's state, unless the agent's address has changed since it was saved.
    pub(super) fn of(&self, agent: &Entry) -> Option<&AgentState> {
        self.agents
            .get(&agent.key)
            .filter(|state| state.address == address_digest(agent))
    }

    /// If the agent has a question open, returns how many turns other agents have answered since.
    pub(super) fn side_turns(&self, agent: &Entry) -> Option<u8> {
        let state = self.of(agent)?;
        state.awaiting.then_some(state.side_turns)
    }

    pub(super) fn awaiting(&self) -> impl Iterator<Item = &str> {
        let waiting = self.agents.values().filter(|state| state.awaiting);
        waiting.map(|state| state.agent.as_str())
    }

    pub(super) fn restart(&mut self, agents: &[String]) {
        self.agents.retain(|key, _| !agents.contains(key));
    }

    pub(super) fn apply(mut self, update: StateUpdate) -> Self {
        self.restart(&update.restarted);
        // The task that was waiting for the refused answer no longer exists.
        (self.agents).retain(|key, state| !(state.awaiting && update.refused.contains(key)));
        if !update.answered.is_empty() {
            for state in self.agents.values_mut().filter(|it| it.awaiting) {
                state.side_turns = state.side_turns.saturating_add(1);
                state.awaiting = state.side_turns <= MAX_SIDE_TURNS;
            }
        }
        self.agents.extend(update.answered);
        (self.agents).retain(|_, state| state.awaiting || state.state.is_some());
        self.holder = update.holder;
        self
    }

    /// Applies the update of a turn that could not read this state, and so must replace none of it.
    pub(super) fn supplement(self, update: StateUpdate) -> Self {
        let mut state = Self::default().apply(update);
        state.agents.extend(self.agents);
        state.holder = self.holder.or(state.holder);
        state
    }
}
