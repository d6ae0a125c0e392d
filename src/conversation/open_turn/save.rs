//! Ends a turn: stores its exchange, and what its calls have done to the conversation's state.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::time::{Instant, timeout_at};

use super::{MIN_WRITE_TIME, OpenTurn};
use crate::conversation::Conversation;
use crate::conversation::answers::AnswerRecord;
use crate::conversation::digest::{ChatDigest, text_digest};
use crate::conversation::exchange::{Exchange, StoredTurn, answer_text};
use crate::conversation::state::{State, StateUpdate};
use crate::conversation::storage::parse;
use crate::dispatch::{AgentResult, ChatMessage, ResultStatus};
use crate::json;
use crate::registry::Entry;
use crate::store::{ConversationWrite, StoreError};

/// The part of a request's time that a save leaves for sending the reply.
const REPLY_TIME: Duration = Duration::from_millis(50);
const UNSAVED: &str = "this turn could not be saved to the conversation: the store is unavailable";
const DELETED: &str = "this turn was not saved, because its conversation has been deleted";

impl OpenTurn {
    /// Saves the turn, which had these results. `message` is what a chat client gets for them. A
    /// failure is returned as a warning, because the agents have acted and the caller needs their
    /// outputs.
    pub(crate) async fn save(
        mut self,
        before: &Conversation,
        results: &[AgentResult],
        message: Option<&ChatMessage>,
    ) -> Option<String> {
        let mut replies = results.iter().filter_map(|it| it.reply.as_ref());
        if replies.any(|reply| !reply.tool_calls.is_empty()) {
            // The client will come back with the tool's result, and the turn ends then.
            self.undo().await;
            return None;
        }
        let agents = Arc::clone(&self.request.agents);
        let calls = results.iter();
        let calls = Vec::from_iter(calls.filter_map(|it| Some((&**agents.get(&it.agent)?, it))));
        let answers = Vec::from_iter(calls.iter().copied().filter(|(_, it)| it.reply.is_some()));
        // Otherwise it has failed, and adds no exchange, since the caller will send it again.
        let is_answered =
            !answers.is_empty() || results.iter().all(|it| it.status == ResultStatus::Declined);
        let mut update = StateUpdate::new(&calls);
        if is_answered {
            update.restarted = std::mem::take(&mut self.edit.restarted);
        }
        let after = before.state.clone().apply(update.clone());
        let mut digest = self.chat.as_ref().map(|chat| chat.answered.clone());
        let mut must_write = *self.needs_undo.get_mut() || after != before.state;
        if is_answered && let (Some(chat), Some(message)) = (&self.chat, message) {
            let (request, conversations) = (&self.request, &self.request.conversations);
            let may_have_state = self.is_blind && conversations.store.is_up();
            let record = AnswerRecord {
                stateless: after.is_empty() && !may_have_state,
                holder: after.holder,
                ..AnswerRecord::new(message, &agents)
            };
            let next = chat.history.clone().then(request.input.as_str());
            let id = digest.insert(next.then(&message.text)).id();
            conversations.answers.add(id, &record, &request.origin);
            must_write |= !record.stateless;
        }
        let write = match is_answered && self.chat.is_none() {
            true => self.appending_write(&answers, message),
            false if must_write => self.undoing_write(),
            false => return None,
        };
        *self.needs_undo.get_mut() = false;
        let deadline = (self.request.deadline - REPLY_TIME).max(Instant::now() + MIN_WRITE_TIME);
        // The save runs in its own task, so that a client disconnect cannot lose a completed turn.
        let task = tokio::spawn(async move {
            let written = self.apply(write, update, digest, deadline).await;
            if let Err(error) = &written {
                let request = &self.request;
                tracing::warn!(request_id = request.request_id, %error, "a turn could not be saved");
                (request.conversations.counts().unsaved_turns).fetch_add(1, Relaxed);
            }
            written
        });
        match timeout_at(deadline, task).await {
            Ok(Ok(Ok(generation))) => generation.is_none().then(|| DELETED.into()),
            Ok(_) => Some(UNSAVED.into()),
            Err(_) => Some(format!("{UNSAVED} or slow, and may still save it later")),
        }
    }

    fn appending_write(
        &mut self,
        answers: &[(&Entry, &AgentResult)],
        message: Option<&ChatMessage>,
    ) -> ConversationWrite {
        let answers = answers.iter();
        let mut exchange =
            self.exchange(answers.map(|(agent, it)| StoredTurn::answer(agent, answer_text(it))));
        let is_formatted = |it: &&ChatMessage| it.text != exchange.last_answer_text();
        exchange.shown = message.filter(is_formatted).map(|it| text_digest(&it.text));
        let (edit, limits) = (
            std::mem::take(&mut self.edit),
            self.request.conversations.settings,
        );
        let exchanges = edit.changed.iter().chain(&edit.added).chain([&exchange]);
        let first = edit.added.first().unwrap_or(&exchange).position;
        ConversationWrite {
            exchanges: exchanges.map(Exchange::to_row).collect(),
            deleted: edit.deleted,
            first_position: if edit.replaces_all { first } else { 0 },
            limits: Some((limits.max_turns, limits.max_bytes)),
            ..self.write()
        }
    }

    /// Applies the update to the latest stored state. A chat finds that by `digest` from then on.
    async fn apply(
        &self,
        mut write: ConversationWrite,
        update: StateUpdate,
        digest: Option<ChatDigest>,
        start_by: Instant,
    ) -> Result<Option<i64>, StoreError> {
        let conversations = &self.request.conversations;
        let chat = self.chat.as_ref().zip(digest);
        if let Some((chat, digest)) = &chat {
            let id = write.chat.insert(digest.id());
            conversations.answers.write_now(id).await?;
            if self.is_blind
                && let Some((id, generation, _)) = conversations
                    .store
                    .claim_conversation(&chat.answered.id())
                    .await?
            {
                (write.id, write.generation) = (id, Some(generation));
            }
        }
        let update = |record: String| {
            let mut state: State = parse(&record)?;
            if let Some((chat, _)) = &chat {
                state = chat.answered.decrypt(&state).unwrap_or_default();
            }
            state = match self.is_blind {
                true => state.supplement(update),
                false => state.apply(update),
            };
            if let Some((_, digest)) = &chat {
                state = digest.encrypt(state, &self.request.agents);
            }
            Ok(json::raw(&state).to_string())
        };
        conversations.write(&write, start_by, update).await
    }
}
