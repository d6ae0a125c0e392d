//! Conversations: what a request knows of earlier turns, and what it leaves for later ones.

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

/// The turns that a model may see. More would let an old topic outweigh the request at hand.
const WINDOW_TURNS: usize = 6;
/// And of each, this much.
const WINDOW_TURN_BYTES: usize = 4096;
const SWEEP_INTERVAL: Duration = Duration::from_secs(60);

/// The `[conversations]` settings.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct ConversationSettings {
    /// Counted from the last turn.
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

/// A conversation as its owner may read it.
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

    /// Deletes expired conversations, for as long as it is polled.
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

    /// Adds an update to whatever the conversation holds by now. A failure is only a warning,
    /// since the agents have acted and the caller needs their outputs.
    pub(super) async fn save(
        &self,
        context: &RequestContext,
        id: &str,
        update: ConversationUpdate,
    ) -> Option<String> {
        if update.changes_nothing() {
            return None;
        }
        let (Self { store, settings }, owner, id) =
            (self.clone(), Arc::clone(&context.owner), id.to_owned());
        // On a task of its own, so that a hang-up now cannot lose a turn that took place.
        let saving = tokio::spawn(async move {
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
        let error = saving.await.unwrap_or(Err(StoreError::Down)).err()?;
        tracing::warn!(request_id = context.request_id(), %error, "a turn could not be saved");
        Some("this turn could not be saved to the conversation: the store is unavailable".into())
    }
}

/// What one request knows of its conversation.
#[derive(Default)]
pub(super) struct Conversation {
    /// What the agents get.
    pub history: Arc<[Turn]>,
    /// What a model gets.
    pub window: Vec<Turn>,
    pub warning: Option<String>,
    record: StoredConversation,
}

impl Conversation {
    pub(super) async fn load(
        stored: Option<&Conversations>,
        request: &Request,
        context: &RequestContext,
    ) -> Self {
        let mut conversation = Self::default();
        if let (Some(stored), Some(id)) = (stored, &request.conversation_id) {
            match Box::pin(stored.load(&context.owner, id)).await {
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
            // Chat clients send answers back without saying whose they were.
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
            .is_some_and(|agent_state| agent_state.awaiting)
    }

    pub(super) fn state(&self, agent: &Entry) -> Option<Value> {
        self.record.agent_state(agent)?.state.clone()
    }
}

/// The last turns, each with the text that a model may see of it.
fn window<'a>(turns: impl DoubleEndedIterator<Item = (&'a Turn, &'a str)>) -> Vec<Turn> {
    let clipped = |text| truncate::ends(text, WINDOW_TURN_BYTES, truncate::GAP);
    let latest = turns
        .rev()
        .filter(|(turn, _)| turn.role != Role::System)
        .take(WINDOW_TURNS);
    let shown = latest.map(|(turn, text)| Turn {
        agent: turn.agent.as_deref().map(clipped),
        ..Turn::new(turn.role, clipped(text))
    });
    let mut window: Vec<Turn> = shown.collect();
    window.reverse();
    window
}
