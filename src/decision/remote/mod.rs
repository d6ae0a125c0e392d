//! Decision models that are called over HTTP.
//!
//! This file runs the calls for one query. `plan` divides the questions among calls, `batch` builds
//! their text, `state` describes the request being routed, `format` encodes both in a wire format,
//! and `endpoint` sends the result.

mod batch;
mod endpoint;
mod error_body;
mod format;
mod hint;
mod plan;
mod rounds;
mod settings;
mod state;
#[cfg(test)]
mod tests;
mod trim;

use std::sync::{Arc, OnceLock};

use futures_util::{StreamExt, stream};
use tokio::time::Instant;

use self::endpoint::{ModelEndpoint, Outgoing};
pub(crate) use self::format::Format;
use self::plan::{CallPlan, CallPlanner, PreparedRequest, out_of_memory};
pub(crate) use self::settings::RemoteSettings;
use self::state::PromptState;
use super::{Answer, DecisionModel, Fault, ModelError, Query, Verdict};
use crate::outbound::{Charge, Lease, Redactor, Tls};

/// The maximum number of concurrent calls for one decision, so that a very large decision leaves
/// capacity for the others.
const MAX_CALLS_PER_DECISION: usize = 64;
/// About what a call takes in memory while it waits, beside its body.
const PENDING_CALL_BYTES: usize = 2048;

pub(crate) struct RemoteModel {
    settings: RemoteSettings,
    endpoint: ModelEndpoint,
    /// Distinguishes this model's entries in a `Memo` from those of other models.
    memo_key: u64,
}

impl RemoteModel {
    /// `secrets` holds the secrets of the config file. The model adds its own credentials.
    pub(crate) fn new(
        settings: RemoteSettings,
        secrets: &Redactor,
        tls: &Tls,
    ) -> Result<Self, ModelError> {
        let endpoint = ModelEndpoint::new(&settings, secrets, tls);
        Ok(Self {
            endpoint: endpoint.map_err(|error| ModelError::new(error.to_string()))?,
            settings,
            memo_key: fastrand::u64(..),
        })
    }
}

#[async_trait::async_trait]
impl DecisionModel for RemoteModel {
    fn name(&self) -> &str {
        &self.settings.model
    }

    async fn decide(&self, query: &Query) -> Result<Answer, ModelError> {
        let call = ModelCall {
            model: self,
            query,
            state: PromptState::new(query, &self.settings),
            failing_since: OnceLock::new(),
        };
        let plan = call.plan();
        // The less common paths are boxed to keep the future of the common path small.
        let mut answer = match plan.as_ref().as_ref().map_err(Clone::clone)? {
            CallPlan::Single(request) => call.ask(request).await,
            CallPlan::Batches(requests) => Box::pin(call.ask_in_batches(requests)).await,
            CallPlan::Groups(requests) => Box::pin(call.ask_in_rounds(requests)).await,
        }?;
        answer.warnings.extend(call.state.warning);
        Ok(answer)
    }
}

/// One decision, which may take several HTTP calls.
struct ModelCall<'a> {
    model: &'a RemoteModel,
    query: &'a Query,
    state: PromptState,
    failing_since: OnceLock<Instant>,
}

impl ModelCall<'_> {
    /// The plan for a router's questions is cached, and belongs to no request. The plan for a
    /// request's own questions is charged to that request.
    fn plan(&self) -> Arc<Result<CallPlan, ModelError>> {
        if self.query.has_own_questions {
            return Arc::new(self.planner(&self.query.lease).plan());
        }
        let key = self.model.memo_key.wrapping_add(self.state.room as u64);
        let memo = &self.query.questions.memo;
        memo.get_or(key, || self.planner(&Lease::default()).plan())
    }

    fn planner<'a>(&'a self, lease: &'a Lease) -> CallPlanner<'a> {
        CallPlanner {
            settings: &self.model.settings,
            questions: &self.query.questions,
            room: self.state.room,
            lease,
        }
    }

    /// Makes one call and validates its verdict, whose indices are relative to the batch.
    async fn ask(&self, request: &PreparedRequest) -> Result<Answer, ModelError> {
        // Many servers reject a choice with a single option, and its answer is already known.
        if request.batch.question.is_some() && request.batch.items.len() == 1 {
            return Ok(Answer::choice([1.0], None));
        }
        let endpoint = &self.model.endpoint;
        let outgoing = Outgoing {
            template: &request.template,
            state: &self.state,
            query: self.query,
            failing_since: &self.failing_since,
        };
        let reply = endpoint.post(&outgoing).await?;
        let answer = self.model.settings.wire.read(&request.batch, &reply);
        self.query.lease.give_back(reply.len());
        let checked = answer.and_then(|answer| {
            let valid = answer.verdict.check(&request.batch.questions);
            valid.map(|()| answer).map_err(bad_answer)
        });
        let mut answer = checked
            .map_err(|error| endpoint.invalid_reply_error(&error, &reply, &request.template))?;
        answer.model = answer.model.map(|name| endpoint.model_name(name));
        if request.truncated {
            let warning = "long descriptions or questions were shortened for the model, to fit \
                           max_request_bytes";
            answer.warnings.push(warning.into());
        }
        Ok(answer)
    }

    /// Makes the calls concurrently, and adds their usage and warnings to `total`. The first
    /// failure cancels the remaining calls.
    async fn ask_each(
        &self,
        requests: &[PreparedRequest],
        total: &mut Answer,
    ) -> Result<Vec<Verdict>, ModelError> {
        let concurrency = MAX_CALLS_PER_DECISION.min(self.model.settings.max_concurrency);
        let pending_bytes = concurrency.min(requests.len()) * PENDING_CALL_BYTES;
        let _memory = Charge::new(&self.query.lease, pending_bytes).map_err(|_| out_of_memory())?;
        let call = |index: usize| async move { (index, self.ask(&requests[index]).await) };
        let mut calls = stream::iter(0..requests.len())
            .map(call)
            .buffer_unordered(concurrency);
        let mut verdicts = vec![None; requests.len()];
        while let Some((index, answer)) = calls.next().await {
            verdicts[index] = Some(accumulate(total, answer?));
        }
        Ok(verdicts.into_iter().flatten().collect())
    }

    async fn ask_in_batches(&self, batches: &[PreparedRequest]) -> Result<Answer, ModelError> {
        let mut total = Answer::relevance([]);
        let mut all = Vec::with_capacity(self.query.questions.candidates.len());
        for verdict in self.ask_each(batches, &mut total).await? {
            if let Verdict::Relevance(answers) = verdict {
                all.extend(answers);
            }
        }
        total.verdict = Verdict::Relevance(all);
        Ok(total)
    }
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
