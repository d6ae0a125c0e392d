//! A conversation as it is stored, and how an update changes it. This is part of the store's
//! format: members may be added, and none may change its meaning.

use std::sync::Arc;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::ConversationSettings;
use crate::agent::{Content, Role, Turn};
use crate::dispatch::{AgentResult, CallErrorCode};
use crate::json;
use crate::registry::Entry;
use crate::routing::Request;
use crate::store::StoreError;
use crate::truncate;

/// What a turn weighs beside its texts, so that empty turns are bounded too.
const TURN_OVERHEAD_BYTES: usize = 48;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct StoredConversation {
    pub turns: Vec<StoredTurn>,
    /// By the key of the agent's name.
    #[serde(rename = "threads")]
    agent_states: IndexMap<String, AgentState>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct StoredTurn {
    #[serde(flatten)]
    pub turn: Turn,
    /// What the model judged in this turn's place, and sees of it later.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    decision_input: Option<String>,
}

/// What one agent has going in the conversation.
#[derive(Serialize, Deserialize)]
pub(super) struct AgentState {
    agent: String,
    /// A digest of the address that the state belongs to.
    address: String,
    pub state: Option<Value>,
    /// Whether the agent's last output was a question.
    pub awaiting: bool,
}

/// One request and its answers.
pub(in crate::routing) struct ConversationUpdate {
    /// A history that the request brought, which replaces the stored one.
    given: Option<Arc<[Turn]>>,
    /// Empty if every agent failed, since the caller will send the same input again.
    turns: Vec<StoredTurn>,
    /// `None` for an agent that refused the request.
    agent_states: Vec<(String, Option<AgentState>)>,
}

/// A URL may hold a secret, which has no place in a conversation.
fn address(agent: &Entry) -> String {
    let digest = Sha256::digest(agent.spec.identity());
    digest[..12]
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
}

impl StoredTurn {
    fn new(turn: Turn) -> Self {
        Self {
            turn,
            decision_input: None,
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
    pub(in crate::routing) fn new(
        request: &Request,
        selected: &[&Entry],
        results: &[AgentResult],
    ) -> Self {
        let (mut answers, mut agent_states) = (Vec::new(), Vec::new());
        for (agent, result) in selected.iter().zip(results) {
            if let Some(reply) = &result.reply {
                answers.push(StoredTurn::new(Turn::answer(
                    &result.agent,
                    reply.output.as_str(),
                )));
                let agent_state = AgentState {
                    agent: result.agent.clone(),
                    address: address(agent),
                    state: reply.state.clone(),
                    awaiting: reply.input_required,
                };
                agent_states.push((agent.key.clone(), Some(agent_state)));
            } else if result
                .error
                .as_ref()
                .is_some_and(|e| e.code == CallErrorCode::AgentError && !e.outage)
            {
                agent_states.push((agent.key.clone(), None));
            }
        }
        let asked = (results.is_empty() || !answers.is_empty()).then(|| StoredTurn {
            turn: Turn::new(Role::User, request.input.as_str()),
            decision_input: request
                .decision_input
                .as_ref()
                .map(Content::as_str)
                .map(String::from),
        });
        Self {
            given: request.history.clone(),
            turns: asked.into_iter().chain(answers).collect(),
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

    /// The agent's agent_state, unless the agent has moved since.
    pub(super) fn agent_state(&self, agent: &Entry) -> Option<&AgentState> {
        self.agent_states
            .get(&agent.key)
            .filter(|agent_state| agent_state.address == address(agent))
    }

    pub(super) fn awaiting(&self) -> impl Iterator<Item = &str> {
        let waiting = self
            .agent_states
            .values()
            .filter(|agent_state| agent_state.awaiting);
        waiting.map(|agent_state| agent_state.agent.as_str())
    }

    pub(super) fn apply(
        mut self,
        update: ConversationUpdate,
        limits: &ConversationSettings,
    ) -> Self {
        let answered = update
            .agent_states
            .iter()
            .any(|(_, agent_state)| agent_state.is_some());
        for (key, _) in update
            .agent_states
            .iter()
            .filter(|(_, agent_state)| agent_state.is_none())
        {
            // The task that waited is gone, or the agent would have taken the answer.
            self.agent_states
                .retain(|of, agent_state| of != key || !agent_state.awaiting);
        }
        if answered {
            self.agent_states
                .values_mut()
                .for_each(|agent_state| agent_state.awaiting = false);
        }
        self.agent_states.extend(
            update
                .agent_states
                .into_iter()
                .filter_map(|(key, agent_state)| Some((key, agent_state?))),
        );
        self.agent_states
            .retain(|_, agent_state| agent_state.awaiting || agent_state.state.is_some());
        if let (Some(given), false) = (update.given, update.turns.is_empty()) {
            let spoken = given.iter().filter(|turn| turn.role != Role::System);
            self.turns = spoken.cloned().map(StoredTurn::new).collect();
        }
        self.turns.extend(update.turns);
        self.truncate(limits);
        self
    }

    /// Drops the oldest turns. No single text may crowd out the turns around it.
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
