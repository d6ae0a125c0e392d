//! A turn's last write, which applies its update to the latest stored state. It runs in a task of its
//! own, so that a client that disconnects cannot cancel it.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout, timeout_at};

use super::{MIN_WRITE_TIME, OpenTurn, TurnRequest};
use crate::conversation::digest::{ChatDigest, text_digest};
use crate::conversation::scoped_conversation_id;
use crate::conversation::sessions::{self, Session};
use crate::conversation::state::{State, StateUpdate};
use crate::conversation::storage::parse;
use crate::json;
use crate::mutex::lock;
use crate::store::{ConversationWrite, StoreError};

/// How long the undoing of a turn may wait for other saves.
const UNDO_TIME: Duration = Duration::from_secs(3);

/// Says whether the turn was stored, or its conversation had been deleted.
type Committed = oneshot::Receiver<Result<bool, StoreError>>;

pub(super) struct Commit {
    request: Arc<TurnRequest>,
    pub write: ConversationWrite,
    pub update: StateUpdate,
    /// The digests by which a chat found its state, and will find it from now on.
    pub digests: Option<(ChatDigest, ChatDigest)>,
    is_blind: bool,
}

impl OpenTurn {
    /// Returns the commit of a turn that has no answer.
    pub(super) fn commit(&self) -> Commit {
        let answered = self.chat.as_ref().map(|chat| chat.answered.clone());
        Commit {
            request: Arc::clone(&self.request),
            write: self.write(),
            update: StateUpdate {
                // A turn that could not read the state must replace none of it.
                position: if self.is_blind { 0 } else { self.position },
                input: text_digest(self.request.input.as_str()),
                called: lock(&self.called).clone(),
                // A chat's state gets this turn's instructions, so another chat's sessions must not stay in it.
                restarted: (answered.iter().flat_map(|_| self.edit.restarted.clone())).collect(),
                ..StateUpdate::default()
            },
            digests: answered.clone().zip(answered),
            is_blind: self.is_blind,
        }
    }

    /// Takes the running exchange away, or gives the chat's state back.
    pub(crate) async fn undo(&self) {
        if let Some(done) = self.start_undoing() {
            let limit = self.time_left().max(MIN_WRITE_TIME);
            timeout(limit, done).await.ok();
        }
    }

    fn start_undoing(&self) -> Option<Committed> {
        let is_needed = self.needs_undo.swap(false, Relaxed) && Handle::try_current().is_ok();
        is_needed.then(|| self.commit().start(Instant::now() + UNDO_TIME))
    }
}

impl Drop for OpenTurn {
    fn drop(&mut self) {
        self.start_undoing();
    }
}

impl Commit {
    pub(super) fn start(mut self, start_by: Instant) -> Committed {
        let (sender, receiver) = oneshot::channel();
        tokio::spawn(async move {
            let stored = self.store(start_by).await;
            let (request, update) = (&self.request, &self.update);
            let (before, after) = match stored {
                Ok(states) => {
                    sender.send(Ok(states.is_some())).ok();
                    states.unwrap_or_default()
                }
                Err(error) => {
                    tracing::warn!(request_id = request.request_id, %error, "a turn could not be saved");
                    (request.conversations.counts.unsaved_turns).fetch_add(1, Relaxed);
                    return drop(sender.send(Err(error)));
                }
            };
            // A session that is replaced or not stored could never be erased.
            let own = State {
                agents: update.answered.clone(),
                ..State::default()
            };
            let all = before.sessions(&request.agents);
            let all = all.chain(own.sessions(&request.agents));
            let lost = all.filter(|&(agent, state)| {
                after.of(agent).and_then(|it| it.state.as_ref()) != Some(state)
            });
            let id = request.id.as_ref();
            let lost = lost.map(|(agent, state)| Session {
                agent,
                state: state.clone(),
                conversation_id: id.map(|id| scoped_conversation_id(&request.owner, id)),
            });
            sessions::delete(&request.registry, lost.collect()).await;
        });
        receiver
    }

    /// Returns the state before and after, unless the conversation has been deleted.
    async fn store(&mut self, start_by: Instant) -> Result<Option<(State, State)>, StoreError> {
        let (conversations, write) = (&self.request.conversations, &mut self.write);
        if let Some((found_by, next)) = &self.digests {
            write.chat = Some(next.id());
            if write.id.is_empty() {
                write.id = uuid::Uuid::now_v7().to_string();
            }
            // The chat's next turn may go to any replica, and looks for its state only if it finds the row.
            let flushed = timeout_at(start_by, conversations.answers.flush()).await;
            flushed.unwrap_or(Err(StoreError::Down))?;
            if self.is_blind
                && let Some(claim) = (conversations.store)
                    .claim_conversation(&found_by.id(), &write.instructions)
                    .await?
            {
                (write.id, write.generation) = (claim.id, Some(claim.generation));
            }
        }
        let mut states = None;
        let update = |record: String| {
            let mut before: State = parse(&record)?;
            if let Some((found_by, _)) = &self.digests {
                before = found_by.decrypt(&before).unwrap_or_default();
            }
            let after = before.clone().apply(&self.update);
            let record = match &self.digests {
                Some((_, next)) => json::raw(&next.encrypt(after.clone(), &self.request.agents)),
                None => json::raw(&after),
            };
            states = Some((before, after));
            Ok(record.to_string())
        };
        conversations.write(write, start_by, update).await?;
        Ok(states)
    }
}
