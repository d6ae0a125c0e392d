//! Reads and writes stored conversations, within a request's deadline and memory budget.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout, timeout_at};

use super::record::{ConversationUpdate, StoredConversation};
use super::settings::ConversationSettings;
use super::sweep::{ConversationCounts, Sweeper};
use crate::agent::Turn;
use crate::budget::{Lease, OverBudget};
use crate::store::{CONCURRENT_SAVES, Store, StoreError};

/// A record up to this size is read at once. A larger one is charged to the memory budget first.
const SMALL_RECORD_BYTES: usize = 64 * 1024;
/// The part of a request's time that a save leaves for sending the reply.
const REPLY_TIME: Duration = Duration::from_millis(50);
/// The time that a save gets even if the agents have used up the request's.
const MIN_SAVE_TIME: Duration = Duration::from_millis(250);
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(3);
const UNSAVED: &str = "this turn could not be saved to the conversation: the store is unavailable";

/// The stored conversations.
#[derive(Clone)]
pub(crate) struct Conversations {
    store: Arc<Store>,
    settings: ConversationSettings,
    /// One permit for each save that may be running.
    saves: Arc<Semaphore>,
    sweeper: Arc<Sweeper>,
}

/// One request's access to its conversation.
pub(crate) struct ConversationAccess {
    pub conversations: Conversations,
    pub owner: Arc<str>,
    pub id: String,
    pub request_id: String,
    pub deadline: Instant,
    pub lease: Lease,
}

/// The parts of a conversation that its owner can read.
pub(crate) struct Transcript {
    pub history: Vec<Turn>,
    /// The agents whose question has not been answered.
    pub awaiting: Vec<String>,
    /// Unix time in milliseconds.
    pub expires_at: i64,
}

struct Loaded {
    record: StoredConversation,
    expires_at: i64,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum LoadError {
    #[error(transparent)]
    OverBudget(#[from] OverBudget),
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl Conversations {
    pub(crate) fn new(store: Arc<Store>, settings: ConversationSettings) -> Self {
        Self {
            sweeper: Arc::new(Sweeper::new(Arc::clone(&store), settings)),
            saves: Arc::new(Semaphore::new(CONCURRENT_SAVES as usize)),
            store,
            settings,
        }
    }

    pub(crate) fn counts(&self) -> &ConversationCounts {
        &self.sweeper.counts
    }

    /// Deletes expired and excess conversations, until the future is dropped.
    pub(crate) async fn sweep(self) {
        self.sweeper.run().await;
    }

    /// Waits briefly for the saves that have outlived their requests.
    pub(crate) async fn finish_saves(&self) {
        let all_permits = self.saves.acquire_many(CONCURRENT_SAVES);
        timeout(SHUTDOWN_TIMEOUT, all_permits).await.ok();
    }

    pub(crate) async fn transcript(
        &self,
        owner: &str,
        id: &str,
        lease: &Lease,
    ) -> Result<Option<Transcript>, LoadError> {
        let Some(loaded) = self.load(owner, id, lease).await? else {
            return Ok(None);
        };
        let record = loaded.record;
        Ok(Some(Transcript {
            awaiting: record.awaiting().map(String::from).collect(),
            history: record.turns.into_iter().map(|stored| stored.turn).collect(),
            expires_at: loaded.expires_at,
        }))
    }

    /// Reads a conversation, and charges its size to the lease.
    async fn load(
        &self,
        owner: &str,
        id: &str,
        lease: &Lease,
    ) -> Result<Option<Loaded>, LoadError> {
        let held_before = lease.held();
        let mut max_bytes = SMALL_RECORD_BYTES;
        while let Some(row) = self.store.conversation(owner, id, max_bytes).await? {
            lease.grow_to(held_before + row.bytes)?;
            if let Some(json) = row.record {
                return Ok(Some(Loaded {
                    record: StoredConversation::parse(&json)?,
                    expires_at: row.expires_at,
                }));
            }
            // Another turn may enlarge the record before it is read again.
            max_bytes = usize::MAX;
        }
        Ok(None)
    }
}

impl ConversationAccess {
    pub(super) async fn load(&self) -> Result<StoredConversation, LoadError> {
        // A store that does not answer must leave time for the models and the agents.
        let limit = self.deadline.saturating_duration_since(Instant::now()) / 2;
        let loading = self.conversations.load(&self.owner, &self.id, &self.lease);
        let loaded = timeout(limit, loading)
            .await
            .map_err(|_| StoreError::Down)??;
        Ok(loaded.map(|loaded| loaded.record).unwrap_or_default())
    }

    /// Applies an update to the latest stored version of the conversation. A failure is returned as
    /// a warning, because the agents have already acted and the caller needs their outputs.
    ///
    /// A save that is still queued at the request's deadline is dropped, and one that has begun
    /// continues. So at most [`CONCURRENT_SAVES`] outlast their deadlines.
    pub(crate) async fn save(self, update: ConversationUpdate) -> Option<String> {
        if update.changes_nothing() {
            return None;
        }
        let deadline = (self.deadline - REPLY_TIME).max(Instant::now() + MIN_SAVE_TIME);
        // The save runs in its own task, so that a client disconnect cannot lose a completed turn.
        let task = tokio::spawn(async move {
            let written = self.write(update, deadline).await;
            let Self {
                conversations,
                request_id,
                ..
            } = self;
            match &written {
                Ok(growth) => conversations.sweeper.record_growth(*growth),
                Err(error) => {
                    tracing::warn!(request_id, %error, "a turn could not be saved");
                    conversations.counts().unsaved_turns.fetch_add(1, Relaxed);
                }
            }
            written
        });
        match timeout_at(deadline, task).await {
            Ok(Ok(Ok(_))) => None,
            Ok(_) => Some(UNSAVED.into()),
            Err(_) => Some(format!("{UNSAVED} or slow, and may still save it later")),
        }
    }

    async fn write(
        &self,
        update: ConversationUpdate,
        start_by: Instant,
    ) -> Result<u64, StoreError> {
        let Conversations {
            store,
            settings,
            saves,
            ..
        } = &self.conversations;
        let permit = timeout_at(start_by, saves.acquire()).await;
        let _permit = permit.map_err(|_| StoreError::Down)?;
        let apply = |stored: Option<&str>| {
            let record = stored
                .map(StoredConversation::parse)
                .transpose()?
                .unwrap_or_default();
            Ok(record.apply(update, settings).to_json())
        };
        store
            .update_conversation(&self.owner, &self.id, settings.ttl, apply)
            .await
    }
}
