//! Loads a conversation's earlier turns for a request, and saves the new turns for later requests.

mod open_question;
mod record;
mod settings;
mod storage;
mod sweep;

use std::sync::Arc;

pub(crate) use open_question::OpenQuestion;
pub(crate) use record::{ConversationUpdate, agent_states};
use record::{StoredConversation, StoredTurn};
use serde_json::Value;
pub(crate) use settings::ConversationSettings;
pub(crate) use storage::{ConversationAccess, Conversations, LoadError, Transcript};

use crate::agent::{Role, Turn, name_key};
use crate::budget::OverBudget;
use crate::registry::{Entry, Snapshot};
use crate::truncate;

/// How many recent turns a model sees. More would let an old topic outweigh the current request.
const WINDOW_TURNS: usize = 6;
/// How much of each turn a model sees.
const WINDOW_TURN_BYTES: usize = 4096;

/// A conversation as it was loaded for one request.
#[derive(Default)]
pub(crate) struct Conversation {
    /// The history that is sent to the agents.
    pub history: Arc<[Turn]>,
    /// The recent turns that are shown to a model.
    pub window: Vec<Turn>,
    pub warning: Option<String>,
    record: StoredConversation,
}

impl Conversation {
    /// A `given` history takes the place of the stored turns. This fails if the memory budget has no
    /// room for those. If the store fails, the request continues without them.
    pub(crate) async fn load(
        access: Option<&ConversationAccess>,
        instructions: &[Turn],
        given: Option<&Arc<[Turn]>>,
        agents: &Snapshot,
    ) -> Result<Self, OverBudget> {
        let mut conversation = Self::default();
        if let Some(access) = access {
            match Box::pin(access.load()).await {
                Ok(record) => conversation.record = record,
                Err(LoadError::OverBudget(error)) => return Err(error),
                Err(LoadError::Store(error)) => {
                    tracing::warn!(request_id = access.request_id, %error, "a conversation could not be read");
                    let warning =
                        "the conversation's earlier turns are missing: the store is unavailable";
                    conversation.warning = Some(warning.into());
                }
            }
        }
        let mut turns = std::mem::take(&mut conversation.record.turns);
        turns.iter_mut().for_each(|turn| turn.check_author(agents));
        if let Some(given) = given {
            conversation.window = window(given.iter().map(|turn| (turn, turn.content.as_str())));
            conversation.history = if instructions.is_empty() {
                Arc::clone(given)
            } else {
                instructions.iter().chain(&**given).cloned().collect()
            };
            // Chat clients send earlier answers back without the name of the agent that gave them.
            let answer = conversation
                .window
                .last_mut()
                .filter(|turn| turn.role == Role::Assistant);
            if let (Some(answer), Some(stored)) = (answer, turns.last()) {
                answer.agent = answer.agent.take().or_else(|| stored.turn.agent.clone());
            }
        } else if !turns.is_empty() || !instructions.is_empty() {
            conversation.window = window(turns.iter().map(StoredTurn::model_input));
            let turns = turns.into_iter().map(|stored| stored.turn);
            conversation.history = instructions.iter().cloned().chain(turns).collect();
        }
        Ok(conversation)
    }

    /// The agent that gave the latest answer, spelled as it is registered.
    pub(crate) fn last_agent(&self, candidates: &[Arc<Entry>]) -> Option<String> {
        let name = Turn::last_agent(&self.window)?;
        let key = name_key(name);
        let registered = candidates.iter().find(|entry| entry.key == key);
        Some(registered.map_or(name, |entry| &entry.spec.name).into())
    }

    /// Whether the agent has a question open, which need not be the latest one.
    pub(crate) fn awaits(&self, agent: &Entry) -> bool {
        self.record.side_turns(agent).is_some()
    }

    pub(crate) fn state(&self, agent: &Entry) -> Option<Value> {
        self.record.agent_state(agent)?.state.clone()
    }
}

/// Returns the most recent turns, with their text truncated to what a model may see.
fn window<'a>(turns: impl DoubleEndedIterator<Item = (&'a Turn, &'a str)>) -> Vec<Turn> {
    let truncated = |text| truncate::ends(text, WINDOW_TURN_BYTES, truncate::GAP);
    let latest = turns
        .rev()
        .filter(|(turn, _)| turn.role != Role::System)
        .take(WINDOW_TURNS);
    let shown = latest.map(|(turn, text)| Turn {
        agent: turn.agent.as_deref().map(truncated),
        ..Turn::new(turn.role, truncated(text))
    });
    let mut window: Vec<Turn> = shown.collect();
    window.reverse();
    window
}
