//! One request's turn in a conversation, from reading the earlier turns until it is saved or undone.

mod commit;
mod load;
mod save;

use std::pin::Pin;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use tokio::time::{Instant, timeout};

use super::digest::ChatDigest;
use super::exchange::{Exchange, StoredTurn};
use super::storage::Conversations;
use super::supplied::HistoryEdit;
use crate::agent::{Content, Role, Turn};
use crate::budget::Lease;
use crate::mutex::lock;
use crate::registry::{Entry, Registry, Snapshot};
use crate::store::{ConversationWrite, Origin, now_millis};

/// A quicker decision is not worth a write of its own.
const SLOW_DECISION: Duration = Duration::from_millis(20);
/// The time that a write gets if the request has none to spare.
const MIN_WRITE_TIME: Duration = Duration::from_millis(250);
/// How long after its deadline a turn still counts as running, since its last write may be late.
const LATE_WRITE_TIME: Duration = Duration::from_secs(1);

/// A request that belongs to a conversation.
pub(crate) struct TurnRequest {
    pub conversations: Arc<Conversations>,
    pub registry: Arc<Registry>,
    pub agents: Arc<Snapshot>,
    pub owner: Arc<str>,
    /// `None` for a chat client that names no conversation. Only its state is stored, and is found by
    /// a digest of the chat.
    pub id: Option<String>,
    pub input: Content,
    pub decision_input: Option<Content>,
    pub context: Option<Content>,
    pub origin: Origin,
    pub request_id: String,
    pub deadline: Instant,
    pub lease: Lease,
}

/// If this is dropped unsaved, the conversation is left as it was.
pub(crate) struct OpenTurn {
    request: Arc<TurnRequest>,
    /// Set once the conversation is known to exist, so that it is not made again if it is deleted.
    generation: OnceLock<i64>,
    /// Whether the store failed, so that the turn knows nothing of what it holds.
    is_blind: bool,
    /// The position of the turn's exchange, which orders the turns by their arrival.
    position: i64,
    edit: HistoryEdit,
    /// Whether that edit takes back the turn that began a hold.
    ends_hold: bool,
    chat: Option<Chat>,
    /// Whether the store has the running exchange, or has handed the chat's state to this turn.
    needs_undo: AtomicBool,
    /// Whether the store is known to have the running exchange.
    is_announced: AtomicBool,
    /// The normalised names of the agents that have been called.
    called: Mutex<Vec<String>>,
}

struct Chat {
    /// The digest of the whole history.
    history: ChatDigest,
    /// The digest up to the latest answer, by which the state is found.
    answered: ChatDigest,
    /// The id of the conversation that holds the state, if one was found.
    id: Option<String>,
    /// A digest of the system messages, if the request names no user. They may then be all that tells
    /// two users apart.
    instructions: String,
}

impl OpenTurn {
    /// Waits for the turn's decision, and announces the turn meanwhile if that takes a while.
    pub(crate) async fn during<T>(&self, mut deciding: Pin<&mut impl Future<Output = T>>) -> T {
        if self.chat.is_some() {
            return deciding.await;
        }
        match timeout(SLOW_DECISION, &mut deciding).await {
            Ok(decided) => decided,
            Err(_) => tokio::join!(deciding, Box::pin(self.announce(&[]))).0,
        }
    }

    /// Shows the turn to the messages that arrive while it runs, with the agents that work on it and
    /// their parts of it. The turn goes on if that fails.
    pub(crate) async fn announce(&self, agents: &[(&Entry, Option<&Content>)]) {
        lock(&self.called).extend(agents.iter().map(|(it, _)| it.key.clone()));
        let conversations = &self.request.conversations;
        if self.chat.is_some() || self.is_blind || !conversations.store.is_writable() {
            return;
        }
        let until = now_millis() + (self.time_left() + LATE_WRITE_TIME).as_millis() as i64;
        let answers = agents.iter();
        let answers = answers.map(|&(agent, part)| StoredTurn::answer(agent, part, String::new()));
        let exchange = Exchange {
            running_until: Some(until),
            ..self.exchange(answers)
        };
        let mut write = self.write();
        write.exchanges.push(exchange.to_row());
        write.expires_at = write.expires_at.max(until);
        write.is_provisional = true;
        self.needs_undo.store(true, Relaxed);
        let writing = conversations.write(&write, self.request.deadline, Ok);
        if let Ok(Ok(Some(generation))) = timeout(MIN_WRITE_TIME, Box::pin(writing)).await {
            self.generation.get_or_init(|| generation);
            self.is_announced.store(true, Relaxed);
        }
    }

    /// Whether the store is known to lack the conversation.
    pub(crate) fn is_first(&self) -> bool {
        self.generation.get().is_none() && !self.is_blind
    }

    fn time_left(&self) -> Duration {
        (self.request.deadline).saturating_duration_since(Instant::now())
    }

    fn exchange(&self, answers: impl Iterator<Item = StoredTurn>) -> Exchange {
        let request = &self.request;
        let mut question = StoredTurn::from(Turn::new(Role::User, request.input.as_str()));
        question.decision_input = request.decision_input.as_ref().map(|it| it.as_str().into());
        let exchange = Exchange {
            position: self.position,
            turns: [question].into_iter().chain(answers).collect(),
            ..Exchange::default()
        };
        exchange.truncated(&request.conversations.settings)
    }

    /// Returns a write that takes the running exchange away. Its id is empty if a chat has no state yet.
    fn write(&self) -> ConversationWrite {
        let request = &self.request;
        let id = (request.id.clone()).or_else(|| self.chat.as_ref()?.id.clone());
        ConversationWrite {
            owner: request.owner.to_string(),
            id: id.unwrap_or_default(),
            generation: self.generation.get().copied(),
            expires_at: now_millis() + request.conversations.settings.ttl.as_millis() as i64,
            instructions: (self.chat.iter().map(|it| &*it.instructions)).collect(),
            origin: request.origin.clone(),
            running: self.position,
            is_announced: self.is_announced.load(Relaxed),
            ..ConversationWrite::default()
        }
    }
}
