//! Remembers who gave each answer to a chat client that names no conversation. The records are
//! cached, and written in the background, so that an ordinary turn does not wait for the store.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::sync::Notify;
use tokio::time::sleep;

use super::exchange::{Exchange, StoredTurn};
use crate::agent::Turn;
use crate::dispatch::ChatMessage;
use crate::json;
use crate::mutex::lock;
use crate::registry::Snapshot;
use crate::store::{AnswerRow, Origin, Store, StoreError, now_millis};

/// This many records take a few megabytes, in the cache and again in the queue.
const MAX_IN_MEMORY: usize = 20_000;
/// Under load, the records that arrive in this time share a transaction.
const WRITE_INTERVAL: Duration = Duration::from_millis(50);

/// What is known about one answer. This is stored. If the same chat has had the same answer with two
/// different records, neither can be trusted, and the default takes their place.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct AnswerRecord {
    /// In the order of their parts of the message.
    pub authors: Vec<Author>,
    /// Outlasts the chat's state, which is handed out once, so that an edit does not end a hold.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub holder: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Author {
    agent: String,
    teams: Vec<String>,
    /// If others wrote the rest of the message, its own part, in characters that are not white space.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    part: Option<Range<usize>>,
}

impl Author {
    fn answer(&self, text: &str) -> StoredTurn {
        StoredTurn {
            teams: Some(self.teams.clone()),
            ..Turn::answer(&self.agent, text).into()
        }
    }
}

impl AnswerRecord {
    pub(super) fn new(message: &ChatMessage, holder: Option<String>, agents: &Snapshot) -> Self {
        let offset = |end: usize| visible_offsets(&message.text[..end]).count();
        let authors = message.parts.iter().map(|(agent, bytes)| Author {
            agent: agent.clone(),
            teams: agents.teams_of(agent),
            part: (bytes.len() < message.text.len())
                .then(|| offset(bytes.start)..offset(bytes.end)),
        });
        Self {
            authors: authors.collect(),
            holder,
        }
    }

    /// Makes the exchange as it would be in a stored conversation: with an answer for each agent.
    pub(super) fn attribute(&self, exchange: &mut Exchange) {
        if self.authors.is_empty() {
            return;
        }
        let message = exchange.turns.pop_if(|it| it.is_answer());
        let message = message.map(|it| it.turn.content).unwrap_or_default();
        if let [author] = &*self.authors {
            // The agent has also had the tool calls that any earlier texts came with.
            for earlier in exchange.turns.iter_mut().filter(|it| it.is_answer()) {
                *earlier = author.answer(&earlier.turn.content);
            }
        }
        let offset = |index| {
            visible_offsets(&message)
                .nth(index)
                .unwrap_or(message.len())
        };
        exchange.turns.extend(self.authors.iter().map(|author| {
            author.answer(match &author.part {
                Some(part) => message[offset(part.start)..offset(part.end)].trim_end(),
                None => &message,
            })
        }));
    }
}

fn visible_offsets(text: &str) -> impl Iterator<Item = usize> {
    let visible = text.char_indices().filter(|(_, c)| !c.is_whitespace());
    visible.map(|(offset, _)| offset)
}

pub(super) struct Answers {
    store: Arc<Store>,
    ttl: Duration,
    cache: moka::sync::Cache<String, Arc<AnswerRow>>,
    unwritten: Mutex<BTreeMap<String, Arc<AnswerRow>>>,
    has_unwritten: Notify,
}

impl Answers {
    pub(super) fn new(store: Arc<Store>, ttl: Duration) -> Self {
        let cache = moka::sync::Cache::builder()
            .eviction_policy(moka::policy::EvictionPolicy::lru())
            .max_capacity(MAX_IN_MEMORY as u64);
        Self {
            store,
            ttl,
            cache: cache.build(),
            unwritten: Mutex::default(),
            has_unwritten: Notify::new(),
        }
    }

    /// Brings the records with these digests into the cache.
    pub(super) async fn fetch(
        &self,
        digests: &[String],
        origin: &Origin,
    ) -> Result<(), StoreError> {
        let missing = Vec::from_iter(digests.iter().filter(|it| self.cached(it).is_none()));
        if !missing.is_empty() {
            for row in Box::pin(self.store.answers(&missing, origin)).await? {
                self.cache.insert(row.digest.clone(), Arc::new(row));
            }
        }
        Ok(())
    }

    /// Returns a cached record with `has_state`, and keeps it from expiring while its chat goes on.
    pub(super) fn get(&self, digest: &str) -> Option<(AnswerRecord, bool)> {
        let row = self.cached(digest)?;
        if row.expires_at < now_millis() + self.ttl.as_millis() as i64 / 2 {
            self.write_later(AnswerRow::clone(&row));
        }
        Some((serde_json::from_str(&row.record).ok()?, row.has_state))
    }

    pub(super) fn add(
        &self,
        digest: String,
        record: &AnswerRecord,
        has_state: bool,
        origin: &Origin,
    ) {
        let (mut record, earlier) = (json::raw(record).to_string(), self.cached(&digest));
        if earlier.as_ref().is_some_and(|it| it.record != record) {
            record = AnswerRow::CONFLICT.into();
        }
        self.write_later(AnswerRow {
            digest,
            expires_at: 0,
            origin: origin.clone(),
            has_state: has_state || earlier.is_some_and(|it| it.has_state),
            record,
        });
    }

    fn cached(&self, digest: &str) -> Option<Arc<AnswerRow>> {
        let row = self.cache.get(digest)?;
        (row.expires_at > now_millis() && !self.store.is_erased(&row.origin)).then_some(row)
    }

    fn write_later(&self, mut row: AnswerRow) {
        row.expires_at = now_millis() + self.ttl.as_millis() as i64;
        let row = Arc::new(row);
        self.cache.insert(row.digest.clone(), Arc::clone(&row));
        let mut unwritten = lock(&self.unwritten);
        if unwritten.len() < MAX_IN_MEMORY {
            unwritten.insert(row.digest.clone(), row);
        }
        self.has_unwritten.notify_one();
    }

    /// Writes one record now, because the chat's next turn depends on it on any replica.
    pub(super) async fn write_now(&self, digest: &str) -> Result<(), StoreError> {
        let rows = Vec::from_iter(self.cached(digest));
        self.store.save_answers(&rows).await
    }

    /// Writes the records as they come, until the future is dropped.
    pub(super) async fn run(&self) {
        loop {
            self.has_unwritten.notified().await;
            self.flush().await;
            sleep(WRITE_INTERVAL).await;
        }
    }

    /// The records stay in the queue until they are stored. The store reports its own failures.
    pub(super) async fn flush(&self) {
        let rows = Vec::from_iter(lock(&self.unwritten).values().cloned());
        if !rows.is_empty() && self.store.save_answers(&rows).await.is_err() {
            return self.has_unwritten.notify_one();
        }
        let mut written = rows.iter().peekable();
        lock(&self.unwritten).retain(|digest, row| {
            let written = written.next_if(|it| it.digest == *digest);
            !written.is_some_and(|it| Arc::ptr_eq(it, row))
        });
    }
}
