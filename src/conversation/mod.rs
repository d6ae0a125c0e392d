//! Gives a request its conversation's earlier turns and state, and saves its own for later requests.

mod answer_record;
mod answers;
mod digest;
mod exchange;
mod open_question;
mod open_turn;
mod sessions;
mod settings;
mod state;
mod storage;
mod supplied;
mod sweep;
mod window;

use std::sync::Arc;

use exchange::{Exchange, StoredTurn};
pub(crate) use open_question::OpenQuestion;
pub(crate) use open_turn::{OpenTurn, TurnRequest};
use serde_json::Value;
pub(crate) use sessions::{delete_erased_sessions, scoped_conversation_id};
pub(crate) use settings::ConversationSettings;
pub(crate) use state::Asked;
use state::State;
pub(crate) use storage::{Conversations, LoadError, Transcript};
use window::window;

use crate::agent::{Turn, name_key};
use crate::registry::{Entry, Snapshot};

/// A conversation as it was loaded for one request.
#[derive(Default)]
pub(crate) struct Conversation {
    /// The history that is sent to the agents. An answer in it is empty if it had no text, or is still
    /// to come.
    pub history: Arc<[Turn]>,
    /// The recent turns that are shown to a model.
    pub window: Vec<Turn>,
    pub warning: Option<String>,
    last_agent: Option<String>,
    state: State,
}

impl Conversation {
    /// The conversation of a request for which nothing is stored.
    pub(crate) fn supplied(instructions: &[Turn], history: Option<&Arc<[Turn]>>) -> Self {
        let history = history.cloned().unwrap_or_default();
        let (window, last_agent) = window(history.iter().map(|turn| (turn, &*turn.content)));
        Self {
            window,
            last_agent,
            history: match instructions {
                [] => history,
                _ => instructions.iter().chain(&*history).cloned().collect(),
            },
            ..Self::default()
        }
    }

    fn new(
        instructions: &[Turn],
        exchanges: Vec<Exchange>,
        state: State,
        agents: &Snapshot,
    ) -> Self {
        let mut turns = Vec::with_capacity(2 * exchanges.len());
        turns.extend(exchanges.into_iter().flat_map(|it| it.turns));
        turns.iter_mut().for_each(|turn| turn.check_author(agents));
        let (window, last_agent) = window(turns.iter().map(StoredTurn::model_input));
        let turns = turns.into_iter().map(|stored| stored.turn);
        Self {
            history: instructions.iter().cloned().chain(turns).collect(),
            window,
            warning: None,
            last_agent,
            state,
        }
    }

    /// The agent that gave the latest answer, spelled as it is registered.
    pub(crate) fn last_agent(&self, candidates: &[Arc<Entry>]) -> Option<String> {
        let name = self.last_agent.as_ref()?;
        let key = name_key(name);
        let registered = candidates.iter().find(|entry| entry.key == key);
        Some(registered.map_or(name, |entry| &entry.spec.name).into())
    }

    /// The agent that holds the conversation, unless it has been deleted or disabled, or holds no more.
    pub(crate) fn holder<'a>(&self, agents: &'a Snapshot) -> Option<&'a Entry> {
        let agent = agents.get(self.state.holder.as_ref()?)?;
        (agent.spec.enabled && agent.spec.hold).then_some(agent)
    }

    /// Whether the agent has a question open, which need not be the latest one.
    pub(crate) fn awaits(&self, agent: &Entry) -> bool {
        self.state.side_turns(agent).is_some()
    }

    /// Whether any of these questions still waits for its answer.
    pub(crate) fn has_open(&self, asked: &Asked) -> bool {
        let is_open = |key| self.state.is_open(asked, key);
        asked.agents.iter().any(is_open)
    }

    pub(crate) fn state(&self, agent: &Entry) -> Option<Value> {
        self.state.of(agent)?.state.clone()
    }
}
