//! The stored form of a conversation, and how an update changes it. These types are part of the
//! store's format, so fields may be added, but an existing field must keep its meaning.

use std::borrow::Cow;
use std::sync::Arc;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::settings::ConversationSettings;
use crate::agent::{Content, Role, Turn};
use crate::dispatch::{AgentResult, CallError, Reply, ReplyFile};
use crate::json;
use crate::registry::{Entry, Snapshot};
use crate::store::StoreError;
use crate::truncate;

/// The size that is counted for each turn in addition to its text, so that `max_bytes` also limits
/// empty turns.
const TURN_OVERHEAD_BYTES: usize = 48;
/// A question stays open for this many turns with other agents. After more, the user has moved on.
const MAX_SIDE_TURNS: u8 = 2;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct StoredConversation {
    pub turns: Vec<StoredTurn>,
    /// Keyed by the agent's normalised name.
    #[serde(rename = "threads")]
    agent_states: IndexMap<String, AgentState>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct StoredTurn {
    #[serde(flatten)]
    pub turn: Turn,
    /// The decision input that the model saw instead of this turn's content. Later decisions see it
    /// too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    decision_input: Option<String>,
    /// The teams that the agent was in when it gave this answer, if the router called it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    teams: Option<Vec<String>>,
}

/// One agent's state in the conversation.
#[derive(Serialize, Deserialize)]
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

/// The changes that one request and its answers make to a conversation.
pub(crate) struct ConversationUpdate {
    /// The history that was sent with the request, which replaces the stored one.
    history: Option<Arc<[Turn]>>,
    /// Empty if every agent failed, since the caller will send the same input again.
    turns: Vec<StoredTurn>,
    /// `None` for an agent that refused the request.
    agent_states: Vec<(String, Option<AgentState>)>,
}

/// Returns a digest of the agent's address. A URL may contain a secret, so it must not be stored in
/// a conversation.
fn address_digest(agent: &Entry) -> String {
    let digest = Sha256::digest(agent.spec.identity());
    hex::encode(&digest[..12])
}

/// Returns the states in a stored record, each with its agent if that is still at the same address.
pub(crate) fn agent_states(json: &str, agents: &Snapshot) -> Vec<(Arc<Entry>, Value)> {
    let record = StoredConversation::parse(json).unwrap_or_default();
    let agents = record.agent_states.keys().filter_map(|key| agents.get(key));
    let states =
        agents.filter_map(|it| Some((Arc::clone(it), record.agent_state(it)?.state.clone()?)));
    states.collect()
}

/// Returns the text that the history keeps for an answer. A file is represented only by its label.
fn answer_text(reply: &Reply, files: &[ReplyFile]) -> String {
    let contents = reply.text.iter().chain([&reply.output]);
    let texts = contents.map(|content| Cow::from(content.as_str()));
    let mentions = files
        .iter()
        .map(|file| format!("[{}]", file.label()).into());
    let pieces: Vec<Cow<str>> = texts.filter(|it| !it.is_empty()).chain(mentions).collect();
    pieces.join("\n\n")
}

impl StoredTurn {
    fn new(turn: Turn) -> Self {
        Self {
            turn,
            decision_input: None,
            teams: None,
        }
    }

    /// Makes the answer's agent unknown if its name has passed to other teams since.
    pub(super) fn check_author(&mut self, agents: &Snapshot) {
        if let Some(teams) = &self.teams {
            self.turn
                .agent
                .take_if(|name| agents.teams_of(name) != *teams);
        }
    }

    pub(super) fn model_input(&self) -> (&Turn, &str) {
        (
            &self.turn,
            self.decision_input.as_ref().unwrap_or(&self.turn.content),
        )
    }

    fn texts(&mut self) -> impl Iterator<Item = &mut String> {
        let optional = self.decision_input.iter_mut().chain(&mut self.turn.agent);
        optional.chain([&mut self.turn.content])
    }
}

impl ConversationUpdate {
    pub(crate) fn new(
        input: &Content,
        decision_input: Option<&Content>,
        history: Option<Arc<[Turn]>>,
        selected: &[&Entry],
        results: &[AgentResult],
    ) -> Self {
        let mut answers = Vec::new();
        let mut agent_states = Vec::new();
        for (agent, result) in selected.iter().zip(results) {
            if let Some(reply) = &result.reply {
                // The client will come back with the tool's result, and the turn ends then.
                if !reply.tool_calls.is_empty() {
                    continue;
                }
                let answer = Turn::answer(&result.agent, answer_text(reply, &result.files));
                answers.push(StoredTurn {
                    teams: Some(agent.team_tags()),
                    ..StoredTurn::new(answer)
                });
                let state = AgentState {
                    agent: result.agent.clone(),
                    address: address_digest(agent),
                    state: reply.state.clone(),
                    awaiting: reply.input_required,
                    side_turns: 0,
                };
                agent_states.push((agent.key.clone(), Some(state)));
            } else if result.error.as_ref().is_some_and(CallError::is_rejection) {
                agent_states.push((agent.key.clone(), None));
            }
        }
        let user_turn = (results.is_empty() || !answers.is_empty()).then(|| StoredTurn {
            turn: Turn::new(Role::User, input.as_str()),
            decision_input: decision_input.map(Content::as_str).map(String::from),
            teams: None,
        });
        Self {
            history,
            turns: user_turn.into_iter().chain(answers).collect(),
            agent_states,
        }
    }

    pub(super) fn changes_nothing(&self) -> bool {
        self.turns.is_empty() && self.agent_states.is_empty()
    }
}

impl StoredConversation {
    pub(super) fn parse(json: &str) -> Result<Self, StoreError> {
        serde_json::from_str(json).map_err(|error| {
            StoreError::Unreadable(format!("a conversation, at column {}", error.column()))
        })
    }

    pub(super) fn to_json(&self) -> String {
        json::raw(self).to_string()
    }

    /// Returns the agent's state, unless the agent's address has changed since it was saved.
    pub(super) fn agent_state(&self, agent: &Entry) -> Option<&AgentState> {
        self.agent_states
            .get(&agent.key)
            .filter(|state| state.address == address_digest(agent))
    }

    /// If the agent has a question open, returns how many turns other agents have answered since.
    pub(super) fn side_turns(&self, agent: &Entry) -> Option<u8> {
        let state = self.agent_state(agent)?;
        state.awaiting.then_some(state.side_turns)
    }

    pub(super) fn awaiting(&self) -> impl Iterator<Item = &str> {
        let waiting = self.agent_states.values().filter(|state| state.awaiting);
        waiting.map(|state| state.agent.as_str())
    }

    pub(super) fn apply(
        mut self,
        update: ConversationUpdate,
        limits: &ConversationSettings,
    ) -> Self {
        let answered = update.agent_states.iter().any(|(_, state)| state.is_some());
        for (key, _) in update
            .agent_states
            .iter()
            .filter(|(_, state)| state.is_none())
        {
            // The agent refused the answer, so the task that was waiting for it no longer exists.
            self.agent_states
                .retain(|agent_key, state| agent_key != key || !state.awaiting);
        }
        if answered {
            for state in self.agent_states.values_mut().filter(|it| it.awaiting) {
                state.side_turns = state.side_turns.saturating_add(1);
                state.awaiting = state.side_turns <= MAX_SIDE_TURNS;
            }
        }
        self.agent_states.extend(
            update
                .agent_states
                .into_iter()
                .filter_map(|(key, state)| Some((key, state?))),
        );
        self.agent_states
            .retain(|_, state| state.awaiting || state.state.is_some());
        if let Some(history) = update.history
            && !update.turns.is_empty()
        {
            let non_system = history.iter().filter(|turn| turn.role != Role::System);
            self.turns = non_system.cloned().map(StoredTurn::new).collect();
        }
        self.turns.extend(update.turns);
        self.truncate(limits);
        self
    }

    /// Drops the oldest turns that exceed the limits. Each text is truncated to a quarter of
    /// `max_bytes`, so that one long text cannot displace all the other turns.
    fn truncate(&mut self, limits: &ConversationSettings) {
        let (mut bytes, mut kept) = (0, 0);
        for stored in self.turns.iter_mut().rev().take(limits.max_turns) {
            bytes += TURN_OVERHEAD_BYTES;
            for text in stored.texts() {
                if text.len() > limits.max_bytes / 4 {
                    *text = truncate::ends(text, limits.max_bytes / 4, truncate::GAP);
                }
                bytes += text.len();
            }
            if bytes > limits.max_bytes {
                break;
            }
            kept += 1;
        }
        self.turns.drain(..self.turns.len() - kept);
    }
}
