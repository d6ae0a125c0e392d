//! Loads a conversation's earlier turns for a request, and saves the new turns for later requests.

mod record;

use std::sync::Arc;
use std::time::Duration;

pub(super) use record::ConversationUpdate;
use record::{StoredConversation, StoredTurn};
use serde_json::Value;

use super::{Request, RequestContext};
use crate::agent::{Role, Turn, name_key};
use crate::json::Fields;
use crate::registry::Entry;
use crate::store::{Store, StoreError};
use crate::truncate;

/// How many recent turns a model sees. More would let an old topic outweigh the current request.
const WINDOW_TURNS: usize = 6;
/// How much of each turn a model sees.
const WINDOW_TURN_BYTES: usize = 4096;
const SWEEP_INTERVAL: Duration = Duration::from_secs(60);

/// The `[conversations]` settings.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct ConversationSettings {
    /// How long a conversation is kept after its last turn.
    pub ttl: Duration,
    pub max_turns: usize,
    pub max_bytes: usize,
}

impl Default for ConversationSettings {
    fn default() -> Self {
        // A megabyte is about as much history as the largest models read.
        Self {
            ttl: Duration::from_secs(24 * 60 * 60),
            max_turns: 200,
            max_bytes: 1 << 20,
        }
    }
}

impl ConversationSettings {
    pub(crate) fn read(fields: &mut Fields) -> Self {
        let default = Self::default();
        let ttl = fields
            .within("ttl_secs", 1..=u32::MAX)
            .map(|secs| Duration::from_secs(secs.into()));
        Self {
            ttl: ttl.unwrap_or(default.ttl),
            max_turns: fields.count("max_turns").unwrap_or(default.max_turns),
            max_bytes: fields.count("max_bytes").unwrap_or(default.max_bytes),
        }
    }
}

/// The stored conversations.
#[derive(Clone)]
pub(crate) struct Conversations {
    store: Arc<Store>,
    settings: ConversationSettings,
}

/// The parts of a conversation that its owner can read.
pub(crate) struct Transcript {
    pub history: Vec<Turn>,
    /// The agents whose question has not been answered.
    pub awaiting: Vec<String>,
    /// Unix time in milliseconds.
    pub expires_at: i64,
}

impl Conversations {
    pub(crate) fn new(store: Arc<Store>, settings: ConversationSettings) -> Self {
        Self { store, settings }
    }

    /// Returns whether the conversation existed.
    pub(crate) async fn delete(&self, owner: &str, id: &str) -> Result<bool, StoreError> {
        self.store.delete_conversation(owner, id).await
    }

    pub(crate) async fn transcript(
        &self,
        owner: &str,
        id: &str,
    ) -> Result<Option<Transcript>, StoreError> {
        Ok(self
            .load(owner, id)
            .await?
            .map(|(record, expires_at)| Transcript {
                awaiting: record.awaiting().map(String::from).collect(),
                history: record.turns.into_iter().map(|stored| stored.turn).collect(),
                expires_at,
            }))
    }

    /// Periodically deletes expired conversations, until the future is dropped.
    pub(crate) async fn sweep(self) {
        loop {
            if let Err(error) = self.store.sweep_conversations().await {
                tracing::debug!(%error, "expired conversations are left for the next sweep");
            }
            tokio::time::sleep(SWEEP_INTERVAL).await;
        }
    }

    async fn load(
        &self,
        owner: &str,
        id: &str,
    ) -> Result<Option<(StoredConversation, i64)>, StoreError> {
        let row = self.store.conversation(owner, id).await?;
        row.map(|(json, expires_at)| Ok((StoredConversation::parse(&json)?, expires_at)))
            .transpose()
    }

    /// Applies an update to the latest stored version of the conversation. A failure is returned as
    /// a warning, because the agents have already acted and the caller needs their outputs.
    pub(super) async fn save(
        &self,
        context: &RequestContext,
        id: &str,
        update: ConversationUpdate,
    ) -> Option<String> {
        if update.changes_nothing() {
            return None;
        }
        let Self { store, settings } = self.clone();
        let owner = Arc::clone(&context.owner);
        let id = id.to_owned();
        // The save runs in its own task, so that a client disconnect cannot lose a completed turn.
        let task = tokio::spawn(async move {
            let apply = |stored: Option<&str>| {
                let record = stored
                    .map(StoredConversation::parse)
                    .transpose()?
                    .unwrap_or_default();
                Ok(record.apply(update, &settings).to_json())
            };
            store
                .update_conversation((&owner, &id), settings.ttl, apply)
                .await
        });
        let error = task.await.unwrap_or(Err(StoreError::Down)).err()?;
        tracing::warn!(request_id = context.request_id(), %error, "a turn could not be saved");
        Some("this turn could not be saved to the conversation: the store is unavailable".into())
    }
}

/// A conversation as it was loaded for one request.
#[derive(Default)]
pub(super) struct Conversation {
    /// The history that is sent to the agents.
    pub history: Arc<[Turn]>,
    /// The recent turns that are shown to a model.
    pub window: Vec<Turn>,
    pub warning: Option<String>,
    record: StoredConversation,
}

impl Conversation {
    pub(super) async fn load(
        conversations: Option<&Conversations>,
        request: &Request,
        context: &RequestContext,
    ) -> Self {
        let mut conversation = Self::default();
        if let (Some(conversations), Some(id)) = (conversations, &request.conversation_id) {
            match Box::pin(conversations.load(&context.owner, id)).await {
                Ok(found) => conversation.record = found.unwrap_or_default().0,
                Err(error) => {
                    tracing::warn!(request_id = context.request_id(), %error, "a conversation could not be read");
                    let warning =
                        "the conversation's earlier turns are missing: the store is unavailable";
                    conversation.warning = Some(warning.into());
                }
            }
        }
        let turns = std::mem::take(&mut conversation.record.turns);
        if let Some(given) = &request.history {
            conversation.window = window(given.iter().map(|turn| (turn, turn.content.as_str())));
            conversation.history = Arc::clone(given);
            // Chat clients send earlier answers back without the name of the agent that gave them.
            let answer = conversation
                .window
                .last_mut()
                .filter(|turn| turn.role == Role::Assistant);
            if let (Some(answer), Some(stored)) = (answer, turns.last()) {
                answer.agent = answer.agent.take().or_else(|| stored.turn.agent.clone());
            }
        } else if !turns.is_empty() {
            conversation.window = window(turns.iter().map(StoredTurn::model_input));
            conversation.history = turns.into_iter().map(|stored| stored.turn).collect();
        }
        if !request.instructions.is_empty() {
            conversation.history = request
                .instructions
                .iter()
                .chain(&*conversation.history)
                .cloned()
                .collect();
        }
        conversation
    }

    /// The agent that gave the latest answer, spelled as it is registered.
    pub(super) fn last_agent(&self, candidates: &[Arc<Entry>]) -> Option<String> {
        let name = self
            .window
            .iter()
            .rfind(|turn| turn.role == Role::Assistant)?
            .agent
            .as_ref()?;
        let key = name_key(name);
        let registered = candidates.iter().find(|entry| entry.key == key);
        Some(registered.map_or(name, |entry| &entry.spec.name).clone())
    }

    pub(super) fn awaits(&self, agent: &Entry) -> bool {
        self.record
            .agent_state(agent)
            .is_some_and(|state| state.awaiting)
    }

    pub(super) fn state(&self, agent: &Entry) -> Option<Value> {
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
