//! Opens a turn: finds the earlier exchanges and the state, by the conversation's id or by the chat.

use std::sync::OnceLock;

use tokio::time::timeout;

use super::{Chat, OpenTurn, TurnRequest};
use crate::agent::{Turn, name_key};
use crate::budget::OverBudget;
use crate::conversation::Conversation;
use crate::conversation::digest::ChatDigest;
use crate::conversation::exchange::Exchange;
use crate::conversation::state::State;
use crate::conversation::storage::{LoadError, parse};
use crate::conversation::supplied::{HistoryEdit, reconcile};
use crate::store::{StoreError, now_millis};

/// A position is a time with this many random bits after it, so that turns that arrive together on
/// different replicas still get different ones.
const POSITION_RANDOM_BITS: u32 = 20;

impl OpenTurn {
    /// A `supplied` history takes the place of the stored one. This fails if the memory budget has no
    /// room for the conversation. If the store fails, the request continues without it.
    pub(crate) async fn open(
        request: TurnRequest,
        instructions: &[Turn],
        supplied: Option<&[Turn]>,
    ) -> Result<(Self, Conversation), OverBudget> {
        let mut turn = Self {
            request,
            generation: OnceLock::new(),
            is_blind: false,
            position: 0,
            edit: HistoryEdit::default(),
            chat: None,
            needs_undo: false.into(),
        };
        let mut exchanges = supplied.map(Exchange::all_in);
        // A store that does not answer must leave time for the models and the agents.
        let limit = turn.time_left() / 2;
        let loading = async {
            match turn.request.id.clone() {
                Some(id) => Box::pin(turn.load(&id, &mut exchanges)).await,
                None => turn.load_chat(exchanges.get_or_insert_default()).await,
            }
        };
        let loaded = timeout(limit, loading).await;
        let (state, warning) = match loaded.unwrap_or(Err(StoreError::Down.into())) {
            Ok(state) => (state, None),
            Err(LoadError::OverBudget(error)) => return Err(error),
            Err(LoadError::Store(error)) => {
                let request_id = &turn.request.request_id;
                tracing::warn!(request_id, %error, "a conversation could not be read");
                turn.is_blind = true;
                let missing = match turn.chat {
                    Some(_) => "the chat's earlier agents and their state are not known",
                    None => "the conversation's earlier turns are missing",
                };
                if turn.chat.is_none() {
                    turn.follow(Vec::new(), &mut exchanges);
                    turn.edit.replaces_all = supplied.is_some();
                }
                let warning = format!("{missing}: the store is unavailable");
                (State::default(), Some(warning))
            }
        };
        let exchanges = exchanges.unwrap_or_default();
        let conversation = Conversation {
            warning,
            ..Conversation::new(instructions, exchanges, state, &turn.request.agents)
        };
        Ok((turn, conversation))
    }

    async fn load(
        &mut self,
        id: &str,
        exchanges: &mut Option<Vec<Exchange>>,
    ) -> Result<State, LoadError> {
        let request = &self.request;
        let loading = request
            .conversations
            .load(&request.owner, id, &request.lease);
        let Some(loaded) = loading.await? else {
            self.follow(Vec::new(), exchanges);
            return Ok(State::default());
        };
        self.generation = loaded.generation.into();
        self.follow(loaded.exchanges, exchanges);
        let mut state = loaded.state;
        state.restart(&self.edit.restarted);
        // A hold that began in the exchanges that were taken back ends with them.
        let mut kept = exchanges.iter().flatten().flat_map(Exchange::agents);
        state.holder.take_if(|holder| {
            self.edit.restarted.contains(holder) && !kept.any(|it| name_key(it) == *holder)
        });
        Ok(state)
    }

    /// Places the turn after the stored exchanges, which are its history unless it has its own.
    fn follow(&mut self, mut stored: Vec<Exchange>, exchanges: &mut Option<Vec<Exchange>>) {
        let (now, last) = (now_millis(), stored.last().map_or(0, |it| it.position));
        let dead = stored.extract_if(.., |it| it.running_until.is_some_and(|until| until < now));
        let dead = Vec::from_iter(dead.map(|it| it.position));
        match exchanges {
            Some(supplied) => {
                self.edit = reconcile(supplied, &stored, &self.request.conversations.settings);
            }
            None => *exchanges = Some(stored),
        }
        self.edit.deleted.extend(dead);
        // Another replica's clock may be ahead.
        let first = (now << POSITION_RANDOM_BITS).max(last + 1);
        self.position = first + fastrand::i64(0..1 << POSITION_RANDOM_BITS);
        for exchange in &mut self.edit.added {
            exchange.position = self.position;
            self.position += 1;
        }
    }

    /// Sets the agents of the answers that the router has given, and takes the chat's state.
    async fn load_chat(&mut self, exchanges: &mut [Exchange]) -> Result<State, LoadError> {
        let conversations = &self.request.conversations;
        let mut history = ChatDigest::new(&self.request.owner, self.request.context.as_ref());
        let digests = Vec::from_iter(exchanges.iter().map(|exchange| {
            history =
                (history.clone().then(exchange.request_text())).then(exchange.last_answer_text());
            history.clone()
        }));
        let recent = digests
            .len()
            .saturating_sub(conversations.settings.max_turns);
        let (exchanges, digests) = (&mut exchanges[recent..], &digests[recent..]);
        let ids = Vec::from_iter(digests.iter().map(ChatDigest::id));
        let chat = self.chat.insert(Chat {
            answered: history.clone(),
            history,
            id: None,
        });
        let fetched = conversations
            .answers
            .fetch(&ids, &self.request.origin)
            .await;
        let mut latest = None;
        for ((exchange, digest), id) in exchanges.iter_mut().zip(digests).zip(&ids) {
            let record = conversations.answers.get(id);
            // A message that failed stays in the client's history, and has left the state as it was.
            if record.is_some() || !exchange.last_answer_text().is_empty() {
                record.iter().for_each(|record| record.attribute(exchange));
                (chat.answered, latest) = (digest.clone(), record);
            }
        }
        let Some(record) = latest else {
            return Ok(fetched.map(|()| State::default())?);
        };
        if !record.stateless
            && let Some((id, generation, stored)) =
                Box::pin(conversations.store.claim_conversation(&chat.answered.id())).await?
        {
            (chat.id, self.generation) = (Some(id), generation.into());
            self.needs_undo = true.into();
            self.request.lease.add(stored.len())?;
            return Ok(chat.answered.decrypt(&parse(&stored)?).unwrap_or_default());
        }
        Ok(State {
            holder: record.holder,
            ..State::default()
        })
    }
}
