//! Caches the answers of remote models, and lets identical concurrent requests share one call.
//!
//! The cache holds each model's own answers rather than whole decisions. It therefore never
//! contains a failure, or a low-confidence decision that was used only because a model failed.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use sha2::{Digest, Sha256};
use tracing::Instrument;

use super::Stage;
use crate::decision::{Answer, Ask, ModelError, Query, Questions, Verdict};
use crate::json::{self, Fields};
use crate::outbound::SingleFlight;

type CacheKey = [u8; 32];
/// A call in flight is shared only by requests that have the same time limit and agree on whether
/// they can hand over, because those determine whether the call is retried.
type InFlightKey = (CacheKey, Duration, bool);

/// The `[cache]` settings.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct CacheSettings {
    /// Zero turns the cache off.
    pub ttl: Duration,
    pub max_bytes: u64,
}

impl CacheSettings {
    pub(crate) fn read(fields: &mut Fields) -> Self {
        // Five minutes covers retries and bursts, and 16 MiB holds about 30,000 small answers.
        let ttl_secs: u32 = fields.get("ttl_secs").unwrap_or(300);
        Self {
            ttl: Duration::from_secs(ttl_secs.into()),
            max_bytes: fields.get("max_bytes").unwrap_or(16 << 20),
        }
    }
}

pub(super) struct AnswerCache {
    pub settings: CacheSettings,
    answers: moka::sync::Cache<CacheKey, Answer>,
    in_flight: SingleFlight<InFlightKey, Result<Answer, ModelError>>,
}

impl AnswerCache {
    pub(super) fn new(settings: CacheSettings) -> Option<Arc<Self>> {
        (!settings.ttl.is_zero()).then(|| {
            let answers = moka::sync::Cache::builder()
                .time_to_live(settings.ttl)
                .max_capacity(settings.max_bytes)
                .weigher(|_, answer| size_in_bytes(answer));
            Arc::new(Self {
                settings,
                answers: answers.build(),
                in_flight: SingleFlight::new(),
            })
        })
    }

    pub(super) fn bytes(&self) -> u64 {
        self.answers.run_pending_tasks();
        self.answers.weighted_size()
    }

    /// Returns the stage's answer, and whether it came from the cache or from another request's
    /// call.
    pub(super) async fn ask(
        self: &Arc<Self>,
        stage: &Arc<Stage>,
        query: &Query,
    ) -> Result<(Answer, bool), ModelError> {
        let key = key(stage.id, query);
        if let Some(answer) = self.answers.get(&key) {
            stage.counts.cache_hits.fetch_add(1, Relaxed);
            return Ok((answer, true));
        }
        let in_flight_key = (key, query.context.timeout, query.context.can_hand_over);
        let (shared_call, joined) = self.in_flight.join(in_flight_key, || {
            let (cache, stage, query) = (Arc::clone(self), Arc::clone(stage), query.clone());
            let call = async move {
                let answer = stage.ask(&query).await?;
                cache.answers.insert(key, answer.clone());
                Ok(answer)
            };
            call.in_current_span()
        });
        let counter = if joined {
            &stage.counts.cache_hits
        } else {
            &stage.counts.cache_misses
        };
        counter.fetch_add(1, Relaxed);
        Ok((shared_call.await?, joined))
    }
}

/// Hashes everything that an answer depends on: the model, the questions and the input that the
/// model is shown.
fn key(stage_id: u64, query: &Query) -> CacheKey {
    let (questions, input) = (&query.questions, &query.input);
    let questions = questions.memo.get_or(0, || fingerprint(questions));
    let conversation = (&query.history, &query.last_agent, &query.excluded);
    let context = json::raw(&(stage_id, input.as_text().is_some(), conversation));
    let digest = Sha256::new_with_prefix(*questions).chain_update(context.get());
    digest.chain_update(input.as_str()).finalize().into()
}

/// Hashes the questions' wording, the candidates' revisions and the corrections.
fn fingerprint(questions: &Questions) -> CacheKey {
    let wording = match &questions.ask {
        Ask::Choice { question, .. } => json::raw(&(question, questions.ask.allows_none())),
        Ask::Relevance(questions) => json::raw(questions),
    };
    let mut digest = Sha256::new_with_prefix(wording.get());
    for candidate in &questions.candidates {
        digest.update(candidate.revision.to_le_bytes());
    }
    digest.update(json::raw(&questions.corrections).get());
    digest.finalize().into()
}

fn size_in_bytes(answer: &Answer) -> u32 {
    /// The bytes taken by the key, the answer's own fields, and the cache's bookkeeping.
    const OVERHEAD: usize = 512;
    let verdict_bytes = match &answer.verdict {
        Verdict::Choice(choice) => size_of_val(choice.probabilities.as_slice()),
        Verdict::Relevance(answers) => size_of_val(answers.as_slice()),
    };
    let texts = answer.warnings.iter().chain(&answer.model);
    let text_bytes: usize = texts.map(String::len).sum();
    u32::try_from(OVERHEAD + verdict_bytes + text_bytes).unwrap_or(u32::MAX)
}
