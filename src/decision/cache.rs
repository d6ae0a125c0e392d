//! Remembers remote models' answers, and lets identical requests in flight share one call.
//!
//! It holds each model's own answers and not whole decisions, so a failure, or a decision that
//! a failure left unsure, is never in it.

use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, WeakShared};
use sha2::{Digest, Sha256};
use tracing::Instrument;

use super::{Answer, Ask, ModelError, Query, Questions, Stage, Verdict};
use crate::json::{self, Fields};

type Key = [u8; 32];
/// A call in flight is shared only by requests that were given equally long, since the time left
/// decides whether it is retried.
type FlightKey = (Key, Duration);
type Flight = WeakShared<BoxFuture<'static, Result<Answer, ModelError>>>;

/// The `[cache]` settings.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct CacheSettings {
    /// Zero turns the cache off.
    pub ttl: Duration,
    pub max_bytes: u64,
}

impl Default for CacheSettings {
    fn default() -> Self {
        // Five minutes catches retries and bursts; 16 MiB holds some 30,000 small answers.
        Self {
            ttl: Duration::from_secs(300),
            max_bytes: 16 << 20,
        }
    }
}

impl CacheSettings {
    pub(crate) fn read(fields: &mut Fields) -> Self {
        let default = Self::default();
        let ttl = fields
            .get::<u32>("ttl_secs")
            .map(|secs| Duration::from_secs(secs.into()));
        Self {
            ttl: ttl.unwrap_or(default.ttl),
            max_bytes: fields.get("max_bytes").unwrap_or(default.max_bytes),
        }
    }
}

pub(super) struct Cache {
    answers: moka::sync::Cache<Key, Answer>,
    flights: Mutex<HashMap<FlightKey, Flight>>,
}

impl Cache {
    pub(super) fn new(settings: CacheSettings) -> Option<Arc<Self>> {
        (!settings.ttl.is_zero()).then(|| {
            let answers = moka::sync::Cache::builder()
                .time_to_live(settings.ttl)
                .max_capacity(settings.max_bytes)
                .weigher(|_, answer| weight(answer));
            Arc::new(Self {
                answers: answers.build(),
                flights: Mutex::default(),
            })
        })
    }

    pub(super) fn bytes(&self) -> u64 {
        self.answers.run_pending_tasks();
        self.answers.weighted_size()
    }

    /// The stage's answer, and whether another request had paid for it.
    pub(super) async fn ask(
        self: &Arc<Self>,
        (place, stage): (usize, &Arc<Stage>),
        query: &Query,
        time_given: Duration,
    ) -> Result<(Answer, bool), ModelError> {
        let key = key(place, query);
        if let Some(answer) = self.answers.get(&key) {
            stage.counts.cache_hits.fetch_add(1, Relaxed);
            return Ok((answer, true));
        }
        // Declared first, so dropped after the flight that it tidies up behind.
        let _waiter = Waiter(self, (key, time_given));
        let (flight, joined) = {
            let mut flights = self.flights();
            match flights
                .get(&(key, time_given))
                .and_then(WeakShared::upgrade)
            {
                Some(flight) => (flight, true),
                None => {
                    let call = Arc::clone(self).call(key, Arc::clone(stage), query.clone());
                    let flight = call.in_current_span().boxed().shared();
                    flights.extend(flight.downgrade().map(|weak| ((key, time_given), weak)));
                    (flight, false)
                }
            }
        };
        if joined {
            &stage.counts.cache_hits
        } else {
            &stage.counts.cache_misses
        }
        .fetch_add(1, Relaxed);
        Ok((flight.await?, joined))
    }

    async fn call(
        self: Arc<Self>,
        key: Key,
        stage: Arc<Stage>,
        query: Query,
    ) -> Result<Answer, ModelError> {
        let answer = stage.ask(&query).await?;
        self.answers.insert(key, answer.clone());
        Ok(answer)
    }

    fn flights(&self) -> MutexGuard<'_, HashMap<FlightKey, Flight>> {
        self.flights.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Forgets a flight when it has ended, or when its last waiter has left.
struct Waiter<'a>(&'a Cache, FlightKey);

impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        let mut flights = self.0.flights();
        let flight = flights.get(&self.1).and_then(WeakShared::upgrade);
        if flight.is_none_or(|flight| flight.peek().is_some()) {
            flights.remove(&self.1);
        }
    }
}

/// Covers all that an answer depends on: the model, the questions and what the model is shown.
fn key(place: usize, query: &Query) -> Key {
    let questions = query
        .questions
        .memo
        .get_or(0, || Fingerprint::of(&query.questions));
    let is_text = query.input.as_text().is_some();
    let setting = json::raw(&(place, is_text, &query.history, &query.last_agent));
    let digest = Sha256::new()
        .chain_update(questions.0)
        .chain_update(setting.get());
    digest.chain_update(query.input.as_str()).finalize().into()
}

struct Fingerprint(Key);

impl Fingerprint {
    fn of(questions: &Questions) -> Self {
        let wording = match &questions.ask {
            Ask::Choice {
                question,
                allow_none,
            } => json::raw(&(question, allow_none)),
            Ask::Relevance(questions) => json::raw(questions),
        };
        let mut digest = Sha256::new().chain_update(wording.get());
        for candidate in &questions.candidates {
            digest.update(candidate.revision.to_le_bytes());
        }
        Self(digest.finalize().into())
    }
}

fn weight(answer: &Answer) -> u32 {
    /// The key, the answer's own fields, and the cache's bookkeeping.
    const OVERHEAD: usize = 512;
    let judged = match &answer.verdict {
        Verdict::Choice(choice) => size_of_val(choice.probabilities.as_slice()),
        Verdict::Relevance(answers) => size_of_val(answers.as_slice()),
    };
    let texts: usize = answer
        .warnings
        .iter()
        .chain(&answer.model)
        .map(String::len)
        .sum();
    (OVERHEAD + judged + texts).try_into().unwrap_or(u32::MAX)
}
