//! What a conversation keeps besides its turns, and how a turn changes that. These types are part of
//! the store's format, so fields may be added, but an existing field must keep its meaning.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::dispatch::{AgentResult, CallError};
use crate::registry::{Entry, Snapshot};

/// A position is a time with this many random bits after it, so that turns that arrive together on
/// different replicas still get different ones.
pub(super) const POSITION_RANDOM_BITS: u32 = 20;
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
    /// The position of the turn that set this. An earlier turn that ends later leaves it alone.
    #[serde(default)]
    position: i64,
    /// A digest of a message that the agent was sent since, and did not answer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    unanswered: Option<String>,
}

/// The questions that some agents asked in one turn. This is stored with the task that waits for their answer.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Asked {
    /// The agents' normalised names.
    pub agents: Vec<String>,
    /// When that turn ended, as a Unix time in milliseconds.
    pub time_ms: i64,
}

/// What the calls of one turn do to the state.
#[derive(Default)]
pub(super) struct StateUpdate {
    pub position: i64,
    /// A digest of the user's message.
    pub input: String,
    /// The agents that may have seen the message.
    pub called: Vec<String>,
    /// The agents that start afresh, because they have seen messages that the history has lost.
    pub restarted: Vec<String>,
    /// The agents that turned the request down.
    pub refused: Vec<String>,
    pub answered: IndexMap<String, AgentState>,
    /// `None` unless the turn changes the holder.
    pub holder: Option<Option<String>>,
}

/// Returns a digest of the agent's address. A URL may contain a secret, so it must not be stored in
/// a conversation.
fn address_digest(agent: &Entry) -> String {
    let digest = Sha256::digest(agent.spec.identity());
    hex::encode(&digest[..12])
}

impl StateUpdate {
    pub(super) fn add_calls(&mut self, calls: &[(&Entry, &AgentResult)], before: &State) {
        let mut holder = None;
        for &(agent, result) in calls {
            if result.was_not_received() {
                self.called.retain(|key| *key != agent.key);
            } else if let Some(reply) = &result.reply {
                if agent.spec.hold && !reply.is_done {
                    holder.get_or_insert_with(|| agent.key.clone());
                }
                let state = AgentState {
                    agent: result.agent.clone(),
                    address: address_digest(agent),
                    state: reply.state.clone(),
                    awaiting: reply.input_required,
                    side_turns: 0,
                    position: self.position,
                    unanswered: None,
                };
                self.answered.insert(agent.key.clone(), state);
            } else if result.is_declined()
                || result.error.as_ref().is_some_and(CallError::is_rejection)
            {
                self.refused.push(agent.key.clone());
            }
        }
        self.holder = (holder != before.holder).then_some(holder);
    }
}

impl State {
    pub(super) fn is_empty(&self) -> bool {
        self.agents.is_empty() && self.holder.is_none()
    }

    /// Returns the agent's state, unless the agent's address has changed since it was saved.
    pub(super) fn of(&self, agent: &Entry) -> Option<&AgentState> {
        let state = self.agents.get(&agent.key)?;
        (state.address == address_digest(agent)).then_some(state)
    }

    /// If the agent has a question open, returns how many turns other agents have answered since.
    pub(super) fn side_turns(&self, agent: &Entry) -> Option<u8> {
        let state = self.of(agent)?;
        state.awaiting.then_some(state.side_turns)
    }

    /// Whether the agent's open question is one of these, and not one that it has asked since.
    pub(super) fn is_open(&self, asked: &Asked, key: &String) -> bool {
        let is_same = |it: &AgentState| it.position >> POSITION_RANDOM_BITS <= asked.time_ms;
        let state = self.agents.get(key);
        asked.agents.contains(key) && state.is_some_and(|it| it.awaiting && is_same(it))
    }

    pub(super) fn close(&mut self, asked: &Asked) {
        for key in &asked.agents {
            if self.is_open(asked, key) {
                self.agents[key].awaiting = false;
            }
        }
    }

    pub(super) fn awaiting(&self) -> impl Iterator<Item = &str> {
        let waiting = self.agents.values().filter(|state| state.awaiting);
        waiting.map(|state| state.agent.as_str())
    }

    pub(super) fn next_position(&self) -> i64 {
        let positions = self.agents.values().map(|state| state.position);
        positions.max().unwrap_or(0) + 1
    }

    /// Returns the agents that have a session and no open question, each with its unanswered message.
    pub(super) fn idle_sessions(&self) -> impl Iterator<Item = (&String, Option<&String>)> {
        let idle = self.agents.iter().filter(|(_, state)| !state.awaiting);
        idle.map(|(key, state)| (key, state.unanswered.as_ref()))
    }

    /// Returns each agent's own state, if the agent is still at the same address.
    pub(super) fn sessions<'a>(
        &self,
        agents: &'a Snapshot,
    ) -> impl Iterator<Item = (&'a Entry, &Value)> {
        let agents = self.agents.keys().filter_map(|key| agents.get(key));
        agents.filter_map(|agent| Some((&**agent, self.of(agent)?.state.as_ref()?)))
    }

    pub(super) fn apply(mut self, update: &StateUpdate) -> Self {
        self.agents.retain(|key, state| {
            if state.position >= update.position {
                return true;
            }
            // The task that was waiting for a refused answer no longer exists.
            let is_refused = state.awaiting && update.refused.contains(key);
            if !update.answered.is_empty() {
                state.side_turns = state.side_turns.saturating_add(1);
                state.awaiting &= state.side_turns <= MAX_SIDE_TURNS;
                state.unanswered = None;
            }
            if update.called.contains(key) {
                state.unanswered.get_or_insert_with(|| update.input.clone());
            }
            !(is_refused || update.restarted.contains(key) || update.answered.contains_key(key))
        });
        for (key, state) in &update.answered {
            (self.agents.entry(key.clone())).or_insert_with(|| state.clone());
        }
        (self.agents).retain(|_, state| state.awaiting || state.state.is_some());
        self.holder = update.holder.clone().unwrap_or(self.holder);
        self
    }
}
