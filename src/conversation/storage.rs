//! Reads and writes stored conversations, within a memory budget and a limit on concurrent saves.

use std::sync::atomic::AtomicU64;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use serde::de::DeserializeOwned;
use tokio::sync::{Notify, Semaphore};
use tokio::time::{Instant, timeout, timeout_at};

use super::answers::Answers;
use super::exchange::Exchange;
use super::settings::ConversationSettings;
use super::state::{Asked, State};
use crate::agent::Turn;
use crate::budget::{Lease, OverBudget};
use crate::json;
use crate::store::{CONCURRENT_SAVES, ConversationWrite, Store, StoreError, now_millis};

/// A conversation up to this size is read at once. A larger one is charged to the memory budget first.
const SMALL_CONVERSATION_BYTES: usize = 64 * 1024;
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(3);

/// The stored conversations.
pub(crate) struct Conversations {
    pub(super) store: Arc<Store>,
    pub(super) settings: ConversationSettings,
    pub(super) answers: Answers,
    /// One permit for each save that may be running.
    saves: Semaphore,
    pub counts: ConversationCounts,
    /// The bytes that this replica has added since the last measurement began.
    pub(super) growth: AtomicU64,
    /// Unix time in milliseconds.
    pub(super) started_at: i64,
    /// Whether the first measurement exceeded a limit. The limit is then new or lower, and must not
    /// cost the conversations that were saved without it.
    pub(super) started_over_limit: OnceLock<bool>,
    pub(super) sweep_due: Notify,
}

#[derive(Default)]
pub(crate) struct ConversationCounts {
    pub unsaved_turns: AtomicU64,
    pub stored_bytes: AtomicU64,
    pub evicted_by_key_limit: AtomicU64,
    pub evicted_by_total_limit: AtomicU64,
}

/// The parts of a conversation that its owner can read.
pub(crate) struct Transcript {
    pub history: Vec<Turn>,
    /// The agents whose question has not been answered.
    pub awaiting: Vec<String>,
    /// Unix time in milliseconds.
    pub expires_at: i64,
}

pub(super) struct Loaded {
    pub generation: i64,
    pub state: State,
    pub exchanges: Vec<Exchange>,
    expires_at: i64,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum LoadError {
    #[error(transparent)]
    OverBudget(#[from] OverBudget),
    #[error(transparent)]
    Store(#[from] StoreError),
}

pub(super) fn parse<T: DeserializeOwned>(record: &str) -> Result<T, StoreError> {
    serde_json::from_str(record).map_err(|error| {
        StoreError::Unreadable(format!("a conversation, at column {}", error.column()))
    })
}

impl Conversations {
    pub(crate) fn new(store: Arc<Store>, settings: ConversationSettings) -> Arc<Self> {
        Arc::new(Self {
            answers: Answers::new(Arc::clone(&store), settings.ttl),
            saves: Semaphore::new(CONCURRENT_SAVES as usize),
            store,
            settings,
            counts: ConversationCounts::default(),
            growth: AtomicU64::new(0),
            started_at: now_millis(),
            started_over_limit: OnceLock::new(),
            sweep_due: Notify::new(),
        })
    }

    /// Does the background work, until the future is dropped.
    pub(crate) async fn run(self: Arc<Self>) {
        tokio::join!(self.keep_sweeping(), self.answers.run());
    }

    /// Waits briefly for the saves that have outlived their requests.
    pub(crate) async fn finish_saves(&self) {
        let all_permits = self.saves.acquire_many(CONCURRENT_SAVES);
        let finished = async { tokio::join!(all_permits, self.answers.flush()) };
        timeout(SHUTDOWN_TIMEOUT, finished).await.ok();
    }

    /// A conversation appears once its first turn has been answered.
    pub(crate) async fn transcript(
        &self,
        owner: &str,
        id: &str,
        lease: &Lease,
    ) -> Result<Option<Transcript>, LoadError> {
        let loaded = self.load(owner, id, lease).await?.map(|loaded| {
            let finished = loaded.exchanges.into_iter();
            let finished = finished.filter(|it| it.running_until.is_none());
            Transcript {
                awaiting: loaded.state.awaiting().map(String::from).collect(),
                history: (finished.flat_map(|it| it.turns).map(|it| it.turn)).collect(),
                expires_at: loaded.expires_at,
            }
        });
        Ok(loaded.filter(|it| !it.history.is_empty()))
    }

    /// Keeps the next message from being taken for the answer to these questions.
    pub(crate) async fn close_questions(
        &self,
        owner: &str,
        id: &str,
        asked: &Asked,
    ) -> Result<(), StoreError> {
        let Some(found) = self.store.conversation(owner, id, 0).await? else {
            return Ok(());
        };
        let write = ConversationWrite {
            owner: owner.to_owned(),
            id: id.to_owned(),
            generation: Some(found.generation),
            expires_at: found.expires_at,
            ..ConversationWrite::default()
        };
        let close = |record: String| {
            let mut state: State = parse(&record)?;
            state.close(asked);
            Ok(json::raw(&state).to_string())
        };
        self.store.write_conversation(&write, close).await.map(drop)
    }

    /// Reads a conversation, and charges its size to the lease.
    pub(super) async fn load(
        &self,
        owner: &str,
        id: &str,
        lease: &Lease,
    ) -> Result<Option<Loaded>, LoadError> {
        let held_before = lease.held();
        let mut max_bytes = SMALL_CONVERSATION_BYTES;
        while let Some(rows) = self.store.conversation(owner, id, max_bytes).await? {
            lease.grow_to(held_before + rows.bytes)?;
            if rows.bytes <= max_bytes {
                let mut exchanges = Vec::with_capacity(rows.exchanges.len());
                for (position, record) in rows.exchanges {
                    let mut exchange: Exchange = parse(&record)?;
                    exchange.position = position;
                    exchanges.push(exchange);
                }
                return Ok(Some(Loaded {
                    generation: rows.generation,
                    state: parse(&rows.record)?,
                    exchanges,
                    expires_at: rows.expires_at,
                }));
            }
            // Another turn may enlarge the conversation before it is read again.
            max_bytes = usize::MAX;
        }
        Ok(None)
    }

    /// Returns the conversation's generation, or `None` if it has been deleted. A write that is still
    /// queued at `start_by` is dropped, so at most [`CONCURRENT_SAVES`] outlast their requests.
    pub(super) async fn write(
        &self,
        write: &ConversationWrite,
        start_by: Instant,
        update: impl FnOnce(String) -> Result<String, StoreError>,
    ) -> Result<Option<i64>, StoreError> {
        let permit = timeout_at(start_by, self.saves.acquire()).await;
        let _permit = permit.map_err(|_| StoreError::Down)?;
        let written = self.store.write_conversation(write, update).await?;
        self.record_growth(written.map_or(0, |(_, growth)| growth));
        Ok(written.map(|(generation, _)| generation))
    }
}
