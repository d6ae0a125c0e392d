//! The ordered list of decision models. When a model fails or is not confident enough, the next one
//! is asked.

use std::ops::Range;
use std::sync::Arc;

use tokio::time::timeout_at;

use super::Stage;
use super::cache::AnswerCache;
use crate::agent::Turn;
use crate::decision::{
    Answer, CallContext, Candidate, DecisionModel, Fault, ModelError, Query, Questions,
    RequestLimits, Usage,
};
use crate::local_model::LocalModel;
use crate::outbound::{BreakerSettings, Tls};

#[derive(Default)]
pub(crate) struct Chain {
    pub(super) stages: Vec<Arc<Stage>>,
    pub(super) cache: Option<Arc<AnswerCache>>,
    /// The local encoders, which are loaded only if a model is `local` or has a shortlist.
    pub(super) encoders: Vec<Arc<LocalModel>>,
    /// The settings that all remote models share. A reload rebuilds their stages if these change.
    pub(super) outbound: (BreakerSettings, Tls),
}

/// The answers and failures that one query produced.
#[derive(Debug)]
pub(crate) struct ChainResult {
    /// The answers refer to these candidates by index.
    pub questions: Arc<Questions>,
    /// One entry for each model that answered, in the order in which they were asked.
    pub answers: Vec<StageAnswer>,
    pub failures: Vec<Failure>,
}

/// One model's answer.
#[derive(Clone, Debug)]
pub(crate) struct StageAnswer {
    pub stage: Arc<Stage>,
    pub answer: Answer,
    /// Whether the answer came from the cache, or from an identical request's call.
    pub cached: bool,
    /// Whether the answer was confident enough to be accepted without asking the next model.
    pub is_confident: bool,
}

impl ChainResult {
    /// The answer to act on: the first confident one, or else the last.
    pub(crate) fn accepted(&self) -> Option<&StageAnswer> {
        self.answers.last()
    }

    /// Answers a query that differs from this result's only by excluding more candidates, without asking
    /// a model. Returns `None` if the answer says too little about those that are left.
    pub(crate) fn reuse(&self, query: &Query) -> Option<Self> {
        let mut earlier = self.accepted()?.clone();
        let answer = &mut earlier.answer;
        answer.verdict.exclude(&query.excluded);
        answer.usage = None;
        let is_enough = Arc::ptr_eq(&self.questions, &query.questions)
            && answer.confidence() > 0.0
            && earlier.stage.accepts(answer, None);
        is_enough.then(|| Self {
            questions: Arc::clone(&self.questions),
            answers: vec![earlier],
            failures: Vec::new(),
        })
    }

    /// The tokens that this query used, summed over the models that report them. Cached answers are
    /// not counted.
    pub(crate) fn usage(&self) -> Option<Usage> {
        let uncached = self.answers.iter().filter(|answer| !answer.cached);
        Usage::total(uncached.map(|it| &it.answer))
    }
}

/// A model that gave no answer, with the reason.
#[derive(Debug, thiserror::Error)]
#[error("the model {model} failed: {error}")]
pub(crate) struct Failure {
    pub model: String,
    pub error: ModelError,
}

impl Chain {
    /// Creates a chain from existing stages, such as a library user's own models. It has no cache.
    pub(crate) fn of(stages: Vec<Stage>) -> Self {
        Self {
            stages: stages.into_iter().map(Arc::new).collect(),
            ..Self::default()
        }
    }

    /// Returns a chain of only some of the stages, which shares this one's cache.
    pub(crate) fn part(&self, stages: Range<usize>) -> Self {
        Self {
            stages: self.stages[stages].to_vec(),
            cache: self.cache.clone(),
            ..Self::default()
        }
    }

    pub(crate) fn stages(&self) -> &[Arc<Stage>] {
        &self.stages
    }

    /// Whether the wording of a question matters to any of the models.
    pub(crate) fn reads_questions(&self) -> bool {
        self.stages.iter().any(|it| it.model.reads_questions())
    }

    pub(crate) fn encoder(&self) -> Option<&LocalModel> {
        self.encoders.first().map(|encoder| &**encoder)
    }

    pub(crate) fn encoders(&self) -> &[Arc<LocalModel>] {
        &self.encoders
    }

    /// The index of the stage that learns from the later ones.
    pub(crate) fn learner(&self) -> Option<usize> {
        self.stages.iter().position(|it| it.learning.is_some())
    }

    /// Makes decisions wait for a busy encoder instead of being refused. This is for a caller that
    /// limits its own concurrency and needs every answer.
    pub(crate) fn disable_load_shedding(&self) {
        for encoder in &self.encoders {
            encoder.disable_load_shedding();
        }
    }

    pub(crate) fn cache_bytes(&self) -> u64 {
        self.cache.as_ref().map_or(0, |cache| cache.bytes())
    }

    pub(crate) async fn prepare(&self, agents: &[Arc<Candidate>]) -> Result<(), ModelError> {
        for stage in &self.stages {
            stage.model.prepare(agents).await?;
            if let Some((encoder, _)) = &stage.shortlist {
                encoder.prepare(agents).await?;
            }
        }
        Ok(())
    }

    /// Asks the models in order until one is confident, or the query's deadline passes.
    /// `first` is the index of the first model to ask.
    pub(crate) async fn decide(
        &self,
        first: usize,
        mut query: Query,
        limits: RequestLimits,
    ) -> ChainResult {
        query.history.retain(Turn::has_text);
        let mut answers = Vec::with_capacity(1);
        let mut failures = Vec::new();
        for (index, stage) in self.stages.iter().enumerate().skip(first) {
            let failure = |error| Failure {
                model: stage.model.name().to_owned(),
                error,
            };
            let mut later = self.stages[index + 1..].iter();
            let has_alternative = limits.has_fallback
                || !answers.is_empty()
                || later.any(|stage| !stage.breaker_is_open());
            query.context = CallContext {
                can_hand_over: has_alternative && !limits.waits_for_models,
                timeout: limits.timeout,
                is_failing: Arc::default(),
            };
            match timeout_at(query.deadline, self.ask(stage, &query)).await {
                Ok(Ok((mut answer, cached))) => {
                    answer.verdict.exclude(&query.excluded);
                    let is_confident = stage.accepts(&answer, limits.learned_threshold);
                    answers.push(StageAnswer {
                        stage: Arc::clone(stage),
                        answer,
                        cached,
                        is_confident,
                    });
                    if is_confident {
                        break;
                    }
                }
                Ok(Err(error)) => failures.push(failure(error)),
                Err(_) => {
                    let message = "it had not answered when the request's timeout_ms ran out";
                    failures.push(failure(ModelError::of(Fault::Timeout, message)));
                    break;
                }
            }
        }
        ChainResult {
            questions: query.questions,
            answers,
            failures,
        }
    }

    async fn ask(&self, stage: &Arc<Stage>, query: &Query) -> Result<(Answer, bool), ModelError> {
        match self.cache.as_ref().filter(|_| stage.breaker.is_some()) {
            Some(cache) => cache.ask(stage, query).await,
            None => Ok((stage.ask(query).await?, false)),
        }
    }
}
