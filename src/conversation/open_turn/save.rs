//! Ends a turn: works out its exchange, and what its calls have done to the conversation's state.

use std::time::Duration;

use tokio::time::{Instant, timeout_at};

use super::{MIN_WRITE_TIME, OpenTurn};
use crate::conversation::Conversation;
use crate::conversation::answer_record::AnswerRecord;
use crate::conversation::digest::text_digest;
use crate::conversation::exchange::{Exchange, StoredTurn, answer_text};
use crate::dispatch::{AgentResult, ChatMessage};
use crate::json;
use crate::registry::Entry;
use crate::store::ConversationWrite;

/// The part of a request's time that a save leaves for sending the reply.
const REPLY_TIME: Duration = Duration::from_millis(50);
const UNSAVED: &str = "this turn could not be saved to the conversation: the store is unavailable";
const DELETED: &str = "this turn was not saved, because it or its conversation has been deleted";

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
        let (request, mut commit) = (&self.request, self.commit());
        // A merged answer only restates the others, and may hold what not every agent is to read.
        let calls = results.iter().filter(|it| !it.is_merge);
        let calls = calls.filter_map(|it| Some((&**request.agents.get(&it.agent)?, it)));
        let calls = Vec::from_iter(calls);
        commit.update.add_calls(&calls, &before.state);
        // Otherwise it has failed, and adds no exchange, since the caller will send it again.
        let is_answered =
            !commit.update.answered.is_empty() || results.iter().all(AgentResult::is_passed_over);
        if is_answered {
            commit.update.restarted = std::mem::take(&mut self.edit.restarted);
            if self.ends_hold {
                commit.update.holder.get_or_insert(None);
            }
        }
        let after = before.state.clone().apply(&commit.update);
        let mut must_write = *self.needs_undo.get_mut() || after != before.state;
        match (&self.chat, message) {
            _ if !is_answered => {}
            (Some(chat), Some(message)) => {
                let conversations = &request.conversations;
                let has_state = !after.is_empty() || (self.is_blind && conversations.store.is_up());
                let mut record = AnswerRecord::new(message, after.holder, &request.agents);
                record.is_split = results.iter().any(|it| it.input.is_some());
                let next = chat.history.clone().then(request.input.as_str());
                let next = next.then(&message.text);
                let (answers, record) = (&conversations.answers, json::raw(&record));
                answers.add(&next.id(), record.get(), has_state, &request.origin);
                commit.digests = Some((chat.answered.clone(), next));
                must_write |= has_state;
            }
            _ => {
                self.append(&mut commit.write, &calls, message);
                must_write = true;
            }
        }
        *self.needs_undo.get_mut() = false;
        let deadline = (request.deadline - REPLY_TIME).max(Instant::now() + MIN_WRITE_TIME);
        match timeout_at(deadline, must_write.then(|| commit.start(deadline))?).await {
            Ok(Ok(Ok(is_stored))) => (!is_stored).then(|| DELETED.into()),
            Ok(_) => Some(UNSAVED.into()),
            Err(_) => Some(format!("{UNSAVED} or slow, and may still save it later")),
        }
    }

    /// Adds the turn's exchange to the write, after any that its supplied history changes.
    fn append(
        &self,
        write: &mut ConversationWrite,
        calls: &[(&Entry, &AgentResult)],
        message: Option<&ChatMessage>,
    ) {
        let answers = calls.iter().filter(|(_, it)| it.reply.is_some());
        let mut exchange = self.exchange(answers.map(|(agent, result)| {
            let part = message.and_then(|it| it.part_of(&result.agent));
            let text = part.map_or_else(|| answer_text(result), String::from);
            StoredTurn::answer(agent, result.input.as_ref(), text)
        }));
        let is_formatted = |it: &&ChatMessage| it.text != exchange.last_answer_text();
        exchange.shown = message.filter(is_formatted).map(|it| text_digest(&it.text));
        let (edit, limits) = (&self.edit, self.request.conversations.settings);
        let exchanges = edit.changed.iter().chain(&edit.added).chain([&exchange]);
        write.exchanges = exchanges.map(Exchange::to_row).collect();
        write.deleted.clone_from(&edit.deleted);
        write.limits = Some((limits.max_turns, limits.max_bytes));
        if edit.replaces_all {
            write.first_position = edit.added.first().unwrap_or(&exchange).position;
        }
    }
}
