//! Opens a turn: finds the earlier exchanges and the state, by the conversation's id or by the chat.

use std::sync::{Arc, Mutex, OnceLock};

use tokio::time::timeout;

use super::{Chat, OpenTurn, TurnRequest};
use crate::agent::{Turn, name_key};
use crate::budget::OverBudget;
use crate::conversation::Conversation;
use crate::conversation::answer_record::AnswerRecord;
use crate::conversation::digest::{ChatDigest, text_digest};
use crate::conversation::exchange::Exchange;
use crate::conversation::state::{POSITION_RANDOM_BITS, State};
use crate::conversation::storage::{LoadError, parse};
use crate::conversation::supplied::{HistoryEdit, reconcile};
use crate::json;
use crate::store::{StoreError, now_millis};

impl OpenTurn {
    /// A `supplied` history takes the place of the stored one. This fails if the memory budget has no
    /// room for the conversation. If the store fails, the request continues without it.
    pub(crate) async fn open(
        request: TurnRequest,
        instructions: &[Turn],
        supplied: Option<&[Turn]>,
    ) -> Result<(Self, Conversation), OverBudget> {
        let mut turn = Self {
            request: Arc::new(request),
            generation: OnceLock::new(),
            is_blind: false,
            position: 0,
            edit: HistoryEdit::default(),
            chat: None,
            needs_undo: false.into(),
            is_announced: false.into(),
            called: Mutex::default(),
            ends_hold: false,
        };
        let mut exchanges = supplied.map(Exchange::all_in);
        // A store that does not answer must leave time for the models and the agents.
        let limit = turn.time_left() / 2;
        let loading = async {
            if let Some(id) = turn.request.id.clone() {
                return Box::pin(turn.load(&id, &mut exchanges)).await;
            }
            let exchanges = exchanges.get_or_insert_default();
            turn.load_chat(instructions, exchanges).await
        };
        let loaded = timeout(limit, loading).await;
        let (mut state, warning) = match loaded.unwrap_or(Err(StoreError::Down.into())) {
            Ok(state) => (state, None),
            Err(LoadError::OverBudget(error)) => return Err(error),
            Err(LoadError::Store(error)) => {
                let request_id = &turn.request.request_id;
                tracing::warn!(request_id, %error, "a conversation could not be read");
                turn.is_blind = true;
                let missing = if turn.chat.is_some() {
                    "the chat's earlier agents and their state are not known"
                } else {
                    turn.follow(Vec::new(), &mut exchanges);
                    turn.edit.replaces_all = supplied.is_some();
                    "the conversation's earlier turns are missing"
                };
                let warning = format!("{missing}: the store is unavailable");
                (State::default(), Some(warning))
            }
        };
        let exchanges = exchanges.unwrap_or_default();
        // An agent has also seen a message that it did not answer, as when the user stops it.
        let is_taken_back = |digest: &String| {
            let texts = exchanges.iter().map(Exchange::request_text);
            let mut texts = texts.chain([turn.request.input.as_str()]);
            (supplied.is_some() || turn.chat.is_some())
                && !texts.any(|text| text_digest(text) == *digest)
        };
        let sessions = state.idle_sessions();
        let stale = sessions.filter(|(_, unanswered)| unanswered.is_some_and(is_taken_back));
        let stale = Vec::from_iter(stale.map(|(key, _)| key.clone()));
        turn.edit.restarted.extend(stale);
        turn.position = turn.position.max(state.next_position());
        (state.agents).retain(|key, _| !turn.edit.restarted.contains(key));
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
        let (request, conversations) = (&self.request, &self.request.conversations);
        let loading = conversations.load(&request.owner, id, &request.lease);
        let Some(mut loaded) = loading.await? else {
            self.follow(Vec::new(), exchanges);
            return Ok(State::default());
        };
        self.generation = loaded.generation.into();
        self.follow(loaded.exchanges, exchanges);
        // A hold that began in the exchanges that were taken back ends with them.
        let mut kept = exchanges.iter().flatten().flat_map(Exchange::agents);
        let released = loaded.state.holder.take_if(|holder| {
            self.edit.restarted.contains(holder) && !kept.any(|it| name_key(it) == *holder)
        });
        self.ends_hold = released.is_some();
        Ok(loaded.state)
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
    async fn load_chat(
        &mut self,
        instructions: &[Turn],
        exchanges: &mut [Exchange],
    ) -> Result<State, LoadError> {
        let request = &self.request;
        let (conversations, user) = (&request.conversations, &request.origin.user);
        let context = request.context.as_ref().filter(|_| user.is_empty());
        let mut history = ChatDigest::new(&json::raw(&(&*request.owner, user, context)));
        let instructions = instructions.iter().filter(|_| user.is_empty());
        let instructions =
            instructions.fold(ChatDigest::default(), |all, it| all.then(&it.content));
        let digests = Vec::from_iter(exchanges.iter().map(|exchange| {
            history =
                (history.clone().then(exchange.request_text())).then(exchange.last_answer_text());
            history.clone()
        }));
        let max_turns = conversations.settings.max_turns;
        let recent = digests.len().saturating_sub(max_turns);
        let (exchanges, digests) = (&mut exchanges[recent..], &digests[recent..]);
        let ids = Vec::from_iter(digests.iter().map(ChatDigest::id));
        let chat = self.chat.insert(Chat {
            answered: history.clone(),
            history,
            id: None,
            instructions: instructions.id(),
        });
        let row_of = |id: &String| conversations.answers.get(id, &request.origin);
        let find = || Vec::from_iter(ids.iter().map(row_of));
        let (mut rows, mut fetched) = (find(), Ok(()));
        if rows.contains(&None) {
            fetched = Box::pin(conversations.answers.catch_up()).await;
            rows = find();
        }
        let mut latest = None;
        for ((exchange, digest), row) in exchanges.iter_mut().zip(digests).zip(rows) {
            let record = row.as_ref().map(|it| parse::<AnswerRecord>(&it.record));
            // A message that failed stays in the client's history, and has left the state as it was.
            if row.is_some() || !exchange.last_answer_text().is_empty() {
                let mut record = record.and_then(Result::ok).unwrap_or_default();
                chat.answered = digest.clone();
                latest = row.map(|it| (record.holder.take(), it.has_state));
                record.attribute(exchange);
            }
        }
        let Some((holder, has_state)) = latest else {
            return Ok(fetched.map(|()| State::default())?);
        };
        let (store, digest) = (&conversations.store, chat.answered.id());
        if has_state
            && let Some(claim) =
                Box::pin(store.claim_conversation(&digest, &chat.instructions)).await?
        {
            (chat.id, self.generation) = (Some(claim.id), claim.generation.into());
            self.needs_undo = true.into();
            request.lease.add(claim.record.len())?;
            let encrypted = parse(&claim.record)?;
            let state = chat.answered.decrypt(&encrypted).unwrap_or_default();
            if !claim.has_same_instructions {
                self.edit.restarted = state.idle_sessions().map(|it| it.0.clone()).collect();
            }
            return Ok(state);
        }
        Ok(State {
            holder,
            ..State::default()
        })
    }
}
