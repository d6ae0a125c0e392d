//! Decision models that are called over HTTP.
//!
//! This file runs the calls for one query. `batch` builds the text of the questions, `state`
//! describes the request being routed, `format` encodes both in a wire format, and `endpoint` sends
//! the result.

mod batch;
mod endpoint;
mod error_body;
mod format;
mod rounds;
mod settings;
mod state;
#[cfg(test)]
mod tests;
mod trim;

use futures_util::{StreamExt, stream};

use self::batch::QuestionBatch;
use self::endpoint::ModelEndpoint;
use self::format::BodyTemplate;
pub(crate) use self::format::Format;
pub(crate) use self::settings::RemoteSettings;
use self::state::PromptState;
use super::{Answer, Ask, DecisionModel, Fault, ModelError, Query, Questions, Verdict};
use crate::outbound::{Redactor, describe};

/// The maximum number of concurrent calls for one decision, so that a very large decision leaves
/// capacity for the others.
const MAX_CALLS_PER_DECISION: usize = 64;

pub(crate) struct RemoteModel {
    settings: RemoteSettings,
    endpoint: ModelEndpoint,
    /// Distinguishes this model's entries in a `Memo` from those of other models.
    memo_key: u64,
}

/// The questions of one call, with the request body that asks them already encoded.
struct PreparedRequest {
    batch: QuestionBatch,
    template: BodyTemplate,
}

/// The first calls of a decision. They depend only on the questions, so the plan is cached.
enum CallPlan {
    Single(Box<PreparedRequest>),
    /// Yes/no questions that are split over several calls, in their original order.
    Batches(Vec<PreparedRequest>),
    /// The first round of a choice that has too many options for one call.
    Groups(Vec<PreparedRequest>),
}

impl RemoteModel {
    /// `secrets` holds the secrets of the config file. The model adds its own API key and headers.
    pub(crate) fn new(settings: RemoteSettings, secrets: &Redactor) -> Result<Self, ModelError> {
        let endpoint = ModelEndpoint::new(&settings, secrets);
        Ok(Self {
            endpoint: endpoint.map_err(|error| ModelError::new(describe(error)))?,
            settings,
            memo_key: fastrand::u64(..),
        })
    }

    fn plan_calls(&self, questions: &Questions) -> CallPlan {
        let all: Vec<usize> = (0..questions.candidates.len()).collect();
        match questions.ask {
            Ask::Choice { .. } if all.len() > self.max_finalists(questions) => {
                CallPlan::Groups(self.prepare_groups(questions, &all))
            }
            Ask::Relevance(_) if all.len() > self.settings.max_questions => {
                let batches = even_groups(&all, self.settings.max_questions);
                let requests = batches.map(|batch| self.prepare_request(questions, batch, false));
                CallPlan::Batches(requests.collect())
            }
            _ => CallPlan::Single(
                self.prepare_request(questions, &all, allows_none(questions))
                    .into(),
            ),
        }
    }

    fn prepare_request(
        &self,
        questions: &Questions,
        indices: &[usize],
        with_none: bool,
    ) -> PreparedRequest {
        let batch = QuestionBatch::new(questions, indices, with_none, self.settings.max_examples);
        let template = BodyTemplate::new(&*self.settings.wire, &batch, &self.settings.body());
        PreparedRequest { batch, template }
    }

    /// Makes one call and validates its verdict, whose indices are relative to the batch.
    async fn ask(
        &self,
        request: &PreparedRequest,
        state: &PromptState,
        query: &Query,
    ) -> Result<Answer, ModelError> {
        // Many servers reject a choice with a single option, and its answer is already known.
        if request.batch.question.is_some() && request.batch.items.len() == 1 {
            return Ok(Answer::choice([1.0], None));
        }
        let body = request.template.render(&state.json);
        let reply = self.endpoint.post(body, query).await?;
        let answer = self.settings.wire.read(&request.batch, &reply);
        query.lease.give_back(reply.len());
        let checked = answer.and_then(|answer| {
            let valid = answer.verdict.check(&request.batch.questions);
            valid.map(|()| answer).map_err(bad_answer)
        });
        match checked {
            Ok(mut answer) => {
                answer.model = answer.model.map(|name| self.endpoint.model_name(name));
                Ok(answer)
            }
            Err(error) => Err(self.endpoint.invalid_reply_error(&error, &reply)),
        }
    }

    /// Makes the calls concurrently, and adds their usage and warnings to `total`. The first
    /// failure cancels the remaining calls.
    async fn ask_each(
        &self,
        requests: &[PreparedRequest],
        state: &PromptState,
        query: &Query,
        total: &mut Answer,
    ) -> Result<Vec<Verdict>, ModelError> {
        let call =
            |index: usize| async move { (index, self.ask(&requests[index], state, query).await) };
        let mut calls = stream::iter(0..requests.len())
            .map(call)
            .buffer_unordered(MAX_CALLS_PER_DECISION.min(self.settings.max_concurrency));
        let mut verdicts = vec![None; requests.len()];
        while let Some((index, answer)) = calls.next().await {
            verdicts[index] = Some(accumulate(total, answer?));
        }
        Ok(verdicts.into_iter().flatten().collect())
    }

    async fn ask_in_batches(
        &self,
        batches: &[PreparedRequest],
        state: &PromptState,
        query: &Query,
    ) -> Result<Answer, ModelError> {
        let mut total = Answer::relevance([]);
        let mut all = Vec::with_capacity(query.questions.candidates.len());
        for verdict in self.ask_each(batches, state, query, &mut total).await? {
            if let Verdict::Relevance(answers) = verdict {
                all.extend(answers);
            }
        }
        total.verdict = Verdict::Relevance(all);
        Ok(total)
    }
}

#[async_trait::async_trait]
impl DecisionModel for RemoteModel {
    fn name(&self) -> &str {
        &self.settings.model
    }

    async fn decide(&self, query: &Query) -> Result<Answer, ModelError> {
        let questions = &query.questions;
        let plan = questions
            .memo
            .get_or(self.memo_key, || self.plan_calls(questions));
        let state = PromptState::new(query, &self.settings);
        // The less common paths are boxed to keep the future of the common path small.
        let mut answer = match &*plan {
            CallPlan::Single(request) => self.ask(request, &state, query).await,
            CallPlan::Batches(requests) => {
                Box::pin(self.ask_in_batches(requests, &state, query)).await
            }
            CallPlan::Groups(requests) => {
                Box::pin(self.ask_in_rounds(requests, &state, query)).await
            }
        }?;
        answer.warnings.extend(state.warning);
        Ok(answer)
    }
}

fn allows_none(questions: &Questions) -> bool {
    matches!(questions.ask, Ask::Choice { allow_none, .. } if allow_none)
}

/// Splits `indices` into as few groups of at most `max` as possible. The sizes of the groups differ
/// by at most one.
fn even_groups(indices: &[usize], max: usize) -> impl Iterator<Item = &[usize]> {
    let groups = indices.len().div_ceil(max);
    let boundary = move |group: usize| group * indices.len() / groups;
    (0..groups).map(move |group| &indices[boundary(group)..boundary(group + 1)])
}

/// Adds the usage, model name and warnings of one call to `total`, and returns its verdict.
fn accumulate(total: &mut Answer, part: Answer) -> Verdict {
    if let Some(usage) = part.usage {
        *total.usage.get_or_insert_default() += usage;
    }
    total.model = part.model.or(total.model.take());
    for warning in part.warnings {
        if !total.warnings.contains(&warning) {
            total.warnings.push(warning);
        }
    }
    part.verdict
}

fn bad_answer(message: impl Into<String>) -> ModelError {
    ModelError::of(Fault::BadAnswer, message)
}
