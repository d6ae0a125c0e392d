//! A conversation as it is stored, and how an exchange changes it. This is part of the store's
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
pub(super) struct Record {
    pub turns: Vec<Said>,
    /// By the key of the agent's name.
    threads: IndexMap<String, Thread>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Said {
    #[serde(flatten)]
    pub turn: Turn,
    /// What the model judged in this turn's place, and sees of it later.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    decision_input: Option<String>,
}

/// What one agent has going in the conversation.
#[derive(Serialize, Deserialize)]
pub(super) struct Thread {
    agent: String,
    /// A digest of the address that the state belongs to.
    address: String,
    pub state: Option<Value>,
    /// Whether the agent's last output was a question.
    pub awaiting: bool,
}

/// One request and its answers.
pub(in crate::routing) struct Exchange {
    /// A history that the request brought, which replaces the stored one.
    given: Option<Arc<[Turn]>>,
    /// Empty if every agent failed, since the caller will send the same input again.
    turns: Vec<Said>,
    /// `None` for an agent that refused the request.
    threads: Vec<(String, Option<Thread>)>,
}

/// A URL may hold a secret, which has no place in a conversation.
fn address(agent: &Entry) -> String {
    let digest = Sha256::digest(agent.spec.identity());
    digest[..12]
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
}

impl Said {
    fn new(turn: Turn) -> Self {
        Self {
            turn,
            decision_input: None,
        }
    }

    pub(super) fn as_judged(&self) -> (&Turn, &str) {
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

impl Exchange {
    pub(in crate::routing) fn new(
        request: &Request,
        selected: &[&Entry],
        results: &[AgentResult],
    ) -> Self {
        let (mut answers, mut threads) = (Vec::new(), Vec::new());
        for (agent, result) in selected.iter().zip(results) {
            if let Some(reply) = &result.reply {
                answers.push(Said::new(Turn::answer(
                    &result.agent,
                    reply.output.as_str(),
                )));
                let thread = Thread {
                    agent: result.agent.clone(),
                    address: address(agent),
                    state: reply.state.clone(),
                    awaiting: reply.input_required,
                };
                threads.push((agent.key.clone(), Some(thread)));
            } else if result
                .error
                .as_ref()
                .is_some_and(|e| e.code == CallErrorCode::AgentError && !e.outage)
            {
                threads.push((agent.key.clone(), None));
            }
        }
        let asked = (results.is_empty() || !answers.is_empty()).then(|| Said {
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
            threads,
        }
    }

    pub(super) fn changes_nothing(&self) -> bool {
        self.turns.is_empty() && self.threads.is_empty()
    }
}

impl Record {
    pub(super) fn parse(json: &str) -> Result<Self, StoreError> {
        serde_json::from_str(json).map_err(|error| {
            StoreError::Unreadable(format!("a conversation, at column {}", error.column()))
        })
    }

    pub(super) fn to_json(&self) -> String {
        json::raw(self).to_string()
    }

    /// The agent's thread, unless the agent has moved since.
    pub(super) fn thread(&self, agent: &Entry) -> Option<&Thread> {
        self.threads
            .get(&agent.key)
            .filter(|thread| thread.address == address(agent))
    }

    pub(super) fn awaiting(&self) -> impl Iterator<Item = &str> {
        let waiting = self.threads.values().filter(|thread| thread.awaiting);
        waiting.map(|thread| thread.agent.as_str())
    }

    pub(super) fn after(mut self, exchange: Exchange, bounds: &ConversationSettings) -> Self {
        let answered = exchange.threads.iter().any(|(_, thread)| thread.is_some());
        for (key, _) in exchange
            .threads
            .iter()
            .filter(|(_, thread)| thread.is_none())
        {
            // The task that waited is gone, or the agent would have taken the answer.
            self.threads
                .retain(|of, thread| of != key || !thread.awaiting);
        }
        if answered {
            self.threads
                .values_mut()
                .for_each(|thread| thread.awaiting = false);
        }
        self.threads.extend(
            exchange
                .threads
                .into_iter()
                .filter_map(|(key, thread)| Some((key, thread?))),
        );
        self.threads
            .retain(|_, thread| thread.awaiting || thread.state.is_some());
        if let (Some(given), false) = (exchange.given, exchange.turns.is_empty()) {
            let spoken = given.iter().filter(|turn| turn.role != Role::System);
            self.turns = spoken.cloned().map(Said::new).collect();
        }
        self.turns.extend(exchange.turns);
        self.bound(bounds);
        self
    }

    /// Drops the oldest turns. No single text may crowd out the turns around it.
    fn bound(&mut self, bounds: &ConversationSettings) {
        let (mut bytes, mut kept) = (0, 0);
        for said in self.turns.iter_mut().rev().take(bounds.max_turns) {
            bytes += TURN_OVERHEAD_BYTES;
            for text in said.texts() {
                if text.len() > bounds.max_bytes / 4 {
                    *text = truncate::ends(text, bounds.max_bytes / 4, truncate::GAP);
                }
                bytes += text.len();
            }
            if bytes > bounds.max_bytes {
                break;
            }
            kept += 1;
        }
        self.turns.drain(..self.turns.len() - kept);
    }
}
