//! Decision models that are called over HTTP.
//!
//! This file runs the calls for one query. `search` chooses a `form` for the request, `plan` divides
//! the questions among calls, `batch` builds their text, `state` describes the request being routed,
//! `format` and `template` encode both, and `endpoint` sends the result.

mod batch;
mod endpoint;
mod error_body;
mod form;
mod format;
mod hint;
mod llm;
mod plan;
mod refusal;
mod rounds;
mod search;
mod settings;
mod state;
mod template;
#[cfg(test)]
mod tests;
mod trim;

use std::collections::BTreeMap;
use std::sync::OnceLock;

use futures_util::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use tokio::time::Instant;

use self::endpoint::{ModelEndpoint, Outgoing};
use self::form::Form;
pub(crate) use self::format::Format;
use self::format::Probabilities;
pub(crate) use self::llm::Llm;
use self::plan::{CallPlan, PreparedRequest};
use self::search::{FormSearch, refuses_form};
pub(crate) use self::settings::RemoteSettings;
use self::state::PromptState;
use super::{Answer, DecisionModel, Fault, ModelError, Query, Usage, Verdict};
use crate::agent::stable_hash;
use crate::outbound::{Redactor, Tls};

/// The maximum number of concurrent calls for one decision, so that a very large decision leaves
/// capacity for the others.
const MAX_CALLS_PER_DECISION: usize = 64;

/// Logprobs take a call for each yes/no question, which is worth it only for this many.
const MAX_LOGPROBS_QUESTIONS: usize = 8;

pub(crate) struct RemoteModel {
    endpoint: ModelEndpoint,
    /// The forms that suit a decision of any size.
    forms: FormSearch,
    /// With `probabilities = "auto"`, the forms for a small decision, which begin with logprobs.
    small_forms: Option<FormSearch>,
}

impl RemoteModel {
    /// `secrets` holds the secrets of the config file. The model adds its own credentials.
    pub(crate) fn new(settings: RemoteSettings, secrets: &Redactor, tls: &Tls) -> Self {
        let is_auto = settings.probabilities == Some(Probabilities::Auto);
        let mut forms = Form::all(&settings);
        forms.retain(|form| !is_auto || form.wire.logprobs.is_none());
        Self {
            forms: FormSearch::new(forms),
            small_forms: is_auto.then(|| FormSearch::new(Form::all(&settings))),
            endpoint: ModelEndpoint::new(settings, secrets, tls),
        }
    }

    /// A hash of what, besides its name, says which model answers. A new key or limit leaves it as it is.
    pub(crate) fn fingerprint(&self) -> u64 {
        let settings = &self.endpoint.settings;
        stable_hash(&(settings.url.as_str(), &settings.extra_body))
    }

    /// Returns the settings that `probabilities = "auto"` has found, as TOML on one line.
    pub(crate) fn found_settings(&self) -> Option<&str> {
        let form = self.small_forms.as_ref()?.found().or(self.forms.found())?;
        Some(&form.description)
    }

    async fn ask(&self, query: &Query, state: &PromptState) -> Result<Answer, ModelError> {
        let call = |form| ModelCall {
            endpoint: &self.endpoint,
            form,
            query,
            state,
            failing_since: OnceLock::new(),
        };
        let ask = |form| call(form).run();
        let small_forms = self.small_forms.as_ref();
        if let Some(forms) = small_forms.filter(|forms| call(forms.first()).suits_logprobs()) {
            let uses_logprobs = || forms.found().is_some_and(|it| it.wire.logprobs.is_some());
            match Box::pin(forms.ask(ask)).await {
                // The model wrote no label for this input, which says nothing about other inputs.
                Err(error) if error.fault == Fault::BadAnswer && uses_logprobs() => {}
                outcome => return outcome,
            }
        }
        self.forms.ask(ask).await
    }

    /// Suggests `probabilities = "auto"` for an error that a chat model's own settings may cause.
    fn suggest_auto(&self, error: ModelError) -> ModelError {
        let is_fixed = self.endpoint.settings.probabilities.is_some() && self.small_forms.is_none();
        if !is_fixed || !(refuses_form(error.fault) || error.fault == Fault::BadAnswer) {
            return error;
        }
        let advice = r#"probabilities = "auto" looks for a request that the server accepts"#;
        ModelError::of(error.fault, format!("{error}; {advice}"))
    }
}

#[async_trait::async_trait]
impl DecisionModel for RemoteModel {
    fn name(&self) -> &str {
        &self.endpoint.settings.model
    }

    async fn decide(&self, query: &Query) -> Result<Answer, ModelError> {
        let state = PromptState::new(query, &self.endpoint.settings);
        let answer = self.ask(query, &state).await;
        let mut answer = answer.map_err(|error| self.suggest_auto(error))?;
        answer.warnings.extend(state.warning);
        Ok(answer)
    }
}

/// One decision in one form, which may take several HTTP calls.
struct ModelCall<'a> {
    endpoint: &'a ModelEndpoint,
    form: &'a Form,
    query: &'a Query,
    state: &'a PromptState,
    failing_since: OnceLock<Instant>,
}

impl ModelCall<'_> {
    async fn run_once(&self) -> Result<Answer, ModelError> {
        // The less common paths are boxed to keep the future of the common path small.
        match &*self.plan() {
            CallPlan::Single(request) => self.ask(request).await,
            CallPlan::Split(requests) if self.query.questions.ask.is_choice() => {
                Box::pin(self.ask_in_rounds(requests)).await
            }
            CallPlan::Split(requests) => Box::pin(self.ask_in_batches(requests)).await,
        }
    }

    /// Whether this form, which uses logprobs, decides in few enough calls.
    fn suits_logprobs(&self) -> bool {
        let questions = &self.query.questions;
        let count = questions.candidates.len();
        if questions.ask.is_choice() {
            count <= self.form.settings.max_options && matches!(*self.plan(), CallPlan::Single(_))
        } else {
            count <= MAX_LOGPROBS_QUESTIONS
        }
    }

    /// Makes one call and validates its verdict, whose indices are relative to the batch.
    async fn ask(&self, request: &PreparedRequest) -> Result<Answer, ModelError> {
        // Many servers reject a choice with a single option, and its answer is already known.
        if request.batch.question.is_some() && request.batch.items.len() == 1 {
            return Ok(Answer {
                calls: 0,
                ..Answer::choice([1.0], None)
            });
        }
        let (endpoint, query) = (self.endpoint, self.query);
        let outgoing = Outgoing {
            body: &|| request.template.render(&self.state.encoded),
            context: &query.context,
            deadline: query.deadline,
            lease: &query.lease,
            trace: &query.trace,
            failing_since: &self.failing_since,
        };
        let reply = endpoint.post(&outgoing).await?;
        let answer = self.form.wire.read(&request.batch, &reply);
        let checked = answer.and_then(|answer| answer.checked(&request.batch.questions));
        let mut answer = checked.map_err(|error| endpoint.invalid_reply_error(&error, &reply))?;
        answer.model = answer.model.map(|name| endpoint.model_name(name));
        if request.truncated {
            let warning = "long descriptions or questions were shortened for the model, to fit \
                           max_request_bytes";
            answer.warnings.push(warning.into());
        }
        Ok(answer)
    }

    /// Makes the calls concurrently, and returns their answers in the same order. The first failure
    /// cancels the remaining calls.
    async fn ask_each(&self, requests: &[PreparedRequest]) -> Result<Vec<Answer>, ModelError> {
        let concurrency = MAX_CALLS_PER_DECISION.min(self.form.settings.max_concurrency);
        let call = |nth: usize| async move { self.ask(&requests[nth]).await.map(|it| (nth, it)) };
        let calls = stream::iter(0..requests.len()).map(call);
        let answers: BTreeMap<_, _> = calls.buffer_unordered(concurrency).try_collect().await?;
        Ok(answers.into_values().collect())
    }

    async fn ask_in_batches(&self, batches: &[PreparedRequest]) -> Result<Answer, ModelError> {
        let answers = self.ask_each(batches).await?;
        let all = answers.iter().flat_map(|answer| match &answer.verdict {
            Verdict::Relevance(batch) => batch.as_slice(),
            Verdict::Choice(_) => &[],
        });
        let verdict = Verdict::Relevance(all.copied().collect());
        Ok(combined(verdict, &answers))
    }
}

/// Returns an answer with this verdict, and with the usage and warnings of the calls that led to it.
fn combined(verdict: Verdict, calls: &[Answer]) -> Answer {
    let warnings = calls.iter().flat_map(|it| &it.warnings);
    Answer {
        model: calls.iter().rev().find_map(|it| it.model.clone()),
        usage: Usage::total(calls),
        warnings: warnings.unique().cloned().collect(),
        calls: calls.iter().map(|it| it.calls).sum(),
        ..Answer::new(verdict)
    }
}

fn bad_answer(message: impl Into<String>) -> ModelError {
    ModelError::of(Fault::BadAnswer, message)
}

fn unsupported(message: impl Into<String>) -> ModelError {
    ModelError::of(Fault::Unsupported, message)
}
