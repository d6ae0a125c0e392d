//! Decision models that are reached over HTTP. This file takes one query through its calls:
//! `form` words the questions, `state` the request, `format` puts both on the wire and
//! `endpoint` sends them.

mod complaint;
mod endpoint;
mod form;
mod format;
mod rounds;
mod settings;
mod state;
#[cfg(test)]
mod tests;
mod trim;

use futures_util::{StreamExt, stream};

use self::endpoint::Endpoint;
use self::form::Form;
pub(crate) use self::format::Format;
use self::format::Frame;
pub(crate) use self::settings::RemoteSettings;
use self::state::State;
use super::{Answer, Ask, DecisionModel, Fault, ModelError, Query, Questions, Verdict};
use crate::outbound::{Redactor, describe};

/// The calls that one decision makes at a time, so that a huge one leaves room for the others.
const FAN_OUT: usize = 64;

pub(crate) struct RemoteModel {
    settings: RemoteSettings,
    endpoint: Endpoint,
    /// Tells this model's entries in a memo from those of other models.
    owner: u64,
}

/// The questions of one call, ready to send.
struct Sheet {
    form: Form,
    frame: Frame,
}

/// The calls that open every decision on the same questions.
enum Opening {
    Whole(Box<Sheet>),
    /// Yes/no questions, in their order.
    Batches(Vec<Sheet>),
    /// The first round of a choice.
    Heats(Vec<Sheet>),
}

impl RemoteModel {
    /// `secrets` are those of the config file; the model adds its own key and headers.
    pub(crate) fn new(settings: RemoteSettings, secrets: &Redactor) -> Result<Self, ModelError> {
        let endpoint = Endpoint::new(&settings, secrets);
        Ok(Self {
            endpoint: endpoint.map_err(|error| ModelError::new(describe(error)))?,
            settings,
            owner: fastrand::u64(..),
        })
    }

    fn opening(&self, questions: &Questions) -> Opening {
        let all: Vec<usize> = (0..questions.candidates.len()).collect();
        match questions.ask {
            Ask::Choice { .. } if all.len() > self.seats(questions) => {
                Opening::Heats(self.heats(questions, &all))
            }
            Ask::Relevance(_) if all.len() > self.settings.max_questions => {
                let batches = even_groups(&all, self.settings.max_questions);
                let sheets = batches.map(|batch| self.sheet(questions, batch, false));
                Opening::Batches(sheets.collect())
            }
            _ => Opening::Whole(self.sheet(questions, &all, allows_none(questions)).into()),
        }
    }

    fn sheet(&self, questions: &Questions, places: &[usize], with_none: bool) -> Sheet {
        let form = Form::new(questions, places, with_none, self.settings.max_examples);
        let frame = Frame::new(&form, &self.settings);
        Sheet { form, frame }
    }

    /// One call. Its verdict is checked, and counts places within the sheet.
    async fn ask(&self, sheet: &Sheet, state: &State, query: &Query) -> Result<Answer, ModelError> {
        // Many servers refuse a choice of one, and its answer is known.
        if sheet.form.question.is_some() && sheet.form.items.len() == 1 {
            return Ok(Answer::choice([1.0], None));
        }
        let body = sheet.frame.around(&state.encoded);
        let reply = self.endpoint.post(body, query).await?;
        let answer = self.settings.wire.read(&sheet.form, &reply);
        query.lease.give_back(reply.len());
        let checked = answer.and_then(|answer| {
            let valid = answer.verdict.check(&sheet.form.questions);
            valid.map(|()| answer).map_err(bad_answer)
        });
        match checked {
            Ok(mut answer) => {
                answer.model = answer.model.map(|name| self.endpoint.model_name(name));
                Ok(answer)
            }
            Err(error) => Err(self.endpoint.misread(&error, &reply)),
        }
    }

    /// Concurrent calls, whose usage and warnings are added to `total`. The first failure
    /// cancels the rest.
    async fn ask_each(
        &self,
        sheets: &[Sheet],
        state: &State,
        query: &Query,
        total: &mut Answer,
    ) -> Result<Vec<Verdict>, ModelError> {
        let call = |at: usize| async move { (at, self.ask(&sheets[at], state, query).await) };
        let mut calls = stream::iter(0..sheets.len())
            .map(call)
            .buffer_unordered(FAN_OUT.min(self.settings.max_concurrency));
        let mut verdicts = vec![None; sheets.len()];
        while let Some((at, answer)) = calls.next().await {
            verdicts[at] = Some(add_up(total, answer?));
        }
        Ok(verdicts.into_iter().flatten().collect())
    }

    async fn ask_in_batches(
        &self,
        batches: &[Sheet],
        state: &State,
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
        let opening = questions
            .memo
            .get_or(self.owner, || self.opening(questions));
        let state = State::new(query, &self.settings);
        // The rarer ways are boxed, which keeps the future of the usual one small.
        let mut answer = match &*opening {
            Opening::Whole(sheet) => self.ask(sheet, &state, query).await,
            Opening::Batches(sheets) => Box::pin(self.ask_in_batches(sheets, &state, query)).await,
            Opening::Heats(sheets) => Box::pin(self.ask_in_rounds(sheets, &state, query)).await,
        }?;
        answer.warnings.extend(state.warning);
        Ok(answer)
    }
}

fn allows_none(questions: &Questions) -> bool {
    matches!(questions.ask, Ask::Choice { allow_none, .. } if allow_none)
}

/// The fewest groups of at most `max`, whose sizes differ by one at most.
fn even_groups(places: &[usize], max: usize) -> impl Iterator<Item = &[usize]> {
    let groups = places.len().div_ceil(max);
    let edge = move |group: usize| group * places.len() / groups;
    (0..groups).map(move |group| &places[edge(group)..edge(group + 1)])
}

/// Adds what one call cost and noted to the total, and leaves its verdict.
fn add_up(total: &mut Answer, part: Answer) -> Verdict {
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
