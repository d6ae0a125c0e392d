//! Comes to a decision: by the request's word, a model's, a conversation's or the fallback's.

use std::sync::Arc;

use tokio::time::Instant;
use tracing::Instrument;
use tracing::field::Empty;

use super::conversation::Conversation;
use super::{Candidates, Decision, Reason, Request, RequestContext, RouteError, Router, planner};
use crate::decision::{Ask, Failure, Fault, Query, Questions, Relevance, StageAnswer, Verdict};
use crate::dispatch::{FallbackCause, millis};
use crate::registry::Entry;

/// Who gets the request, and why.
type Pick<'a> = (Vec<&'a Entry>, Reason);

/// A decision in the making.
struct Deciding<'a, 'r> {
    request: &'r Request,
    origin: &'r RequestContext,
    lineup: &'a Candidates,
    conversation: &'r Conversation,
    decision: Decision,
}

impl Router {
    /// The decision, and the agents that it selects.
    pub(super) async fn decide<'a>(
        &self,
        request: &Request,
        origin: &RequestContext,
        lineup: &'a Candidates,
        conversation: &Conversation,
    ) -> Result<(Decision, Vec<&'a Entry>), RouteError> {
        let started = Instant::now();
        let span = tracing::info_span!(
            "decision",
            model = Empty,
            reason = Empty,
            otel.status_code = Empty
        );
        let decision = Decision::new(&request.settings);
        let mut deciding = Deciding {
            request,
            origin,
            lineup,
            conversation,
            decision,
        };
        let picked = deciding.pick(self).instrument(span.clone()).await;
        span.record("otel.status_code", picked.is_err().then_some("ERROR"));
        let ((selected, reason), mut decision) = (picked?, deciding.decision);
        decision.reason = reason;
        decision.selected = selected
            .iter()
            .map(|entry| entry.spec.name.clone())
            .collect();
        decision.duration_ms = millis(started.elapsed());
        let reads_questions = decision
            .stage()
            .is_none_or(|stage| stage.model.reads_questions());
        decision
            .warnings
            .extend(request.settings.idle(reads_questions));
        decision
            .warnings
            .extend(lineup.warnings.iter().chain(&conversation.warning).cloned());
        span.record("model", decision.model.as_deref())
            .record("reason", reason.name());
        Ok((decision, selected))
    }
}

impl<'a> Deciding<'a, '_> {
    async fn pick(&mut self, router: &Router) -> Result<Pick<'a>, RouteError> {
        let Self {
            lineup,
            request,
            conversation,
            ..
        } = *self;
        let everyone = lineup
            .candidates
            .iter()
            .chain(&lineup.fallback)
            .map(|entry| &**entry);
        let waiting: Vec<&Entry> = everyone
            .filter(|entry| conversation.awaits(entry))
            .collect();
        let gated = request.settings.activation_threshold.is_some()
            || request.settings.min_probability.is_some();
        match lineup.candidates.as_slice() {
            [named] if lineup.direct => return Ok((vec![named], Reason::Direct)),
            all if !waiting.is_empty() && all.iter().all(|entry| conversation.awaits(entry)) => {
                return Ok((waiting, Reason::Continuation));
            }
            [] => {
                return self
                    .fall_back(FallbackCause::NoAgents)
                    .ok_or(RouteError::NoAgents);
            }
            [only] if !gated && waiting.is_empty() => {
                return Ok((vec![only], Reason::OnlyCandidate));
            }
            _ => {}
        }
        let query = self.query(!waiting.is_empty());
        let result = router
            .chain
            .decide(&query, request.settings.timeout, !request.shortened)
            .await;
        let failures = &result.failures;
        self.note(failures);
        // An unsure answer is of no use if the later models left no time to call anyone.
        let in_time = Instant::now() < query.deadline;
        let usable = in_time || request.dry_run || failures.is_empty();
        let Some(accepted) = result.accepted().filter(|_| usable) else {
            let way_out = match waiting.is_empty() {
                true => self.fall_back(FallbackCause::DecisionFailed),
                false => Some((waiting, Reason::Continuation)),
            };
            return way_out
                .filter(|_| in_time)
                .ok_or_else(|| undecided(failures, in_time));
        };
        let places = self.select(accepted);
        let waits = |place: usize| conversation.awaits(&lineup.candidates[place]);
        let continues = !waiting.is_empty()
            && !planner::changes_topic(&accepted.answer.verdict, &places, waits);
        self.decision.usage = result.usage();
        self.decision.answers = Some(Arc::new(result));
        if continues {
            return Ok((waiting, Reason::Continuation));
        }
        let selected: Vec<&Entry> = places
            .iter()
            .map(|&place| &*lineup.candidates[place])
            .collect();
        let fallback = selected
            .is_empty()
            .then(|| self.fall_back(FallbackCause::NoMatch));
        Ok(fallback.flatten().unwrap_or((selected, Reason::Model)))
    }

    fn query(&self, answer_awaited: bool) -> Query {
        let questions = &self.lineup.questions;
        let questions = match &questions.ask {
            // Without a way to say "none", a bare answer such as "EUR" would be forced on someone.
            Ask::Choice {
                question,
                allow_none: false,
            } if answer_awaited => Arc::new(Questions::new(
                questions.candidates.clone(),
                Ask::choice(question, true),
            )),
            _ => Arc::clone(questions),
        };
        let deadline = self.origin.began + self.request.settings.timeout;
        Query {
            history: self.conversation.window.clone(),
            last_agent: self.conversation.last_agent(&self.lineup.candidates),
            lease: self.origin.lease.clone(),
            ..Query::new(self.request.judged().clone(), questions, deadline)
        }
    }

    fn note(&mut self, failures: &[Failure]) {
        for failure in failures {
            // The message may quote the input, which no log may hold.
            let (code, status) = failure.error.fault.logged();
            tracing::warn!(
                request_id = self.origin.request_id(),
                model = failure.model,
                code,
                status,
                "a decision model failed"
            );
            self.decision.warnings.push(failure.to_string());
        }
    }

    /// Writes the answer into the decision, and gives the places that it selects.
    fn select(&mut self, accepted: &StageAnswer) -> Vec<usize> {
        let (answer, decision) = (&accepted.answer, &mut self.decision);
        let (candidates, settings) = (&self.lineup.candidates, &self.request.settings);
        let name = |place: usize| candidates[place].spec.name.clone();
        let own = |place: usize| candidates[place].spec.activation_threshold;
        let bar = |place: usize| planner::threshold(own(place), settings);
        let selection = planner::select(&answer.verdict, settings, own);
        decision.probabilities.reserve(candidates.len());
        decision
            .probabilities
            .extend(planner::probabilities(&answer.verdict).map(|(place, p)| (name(place), p)));
        match &answer.verdict {
            Verdict::Choice(choice) => decision.none_probability = choice.none,
            Verdict::Relevance(answers) => {
                decision.thresholds = Some(
                    (0..answers.len())
                        .map(|place| (name(place), bar(place)))
                        .collect(),
                );
                let refused =
                    (0..answers.len()).filter(|&place| answers[place] == Relevance::Refused);
                decision.warnings.extend(refused.map(|place| {
                    format!(
                        "the model refused the question about {}, which is left out",
                        name(place)
                    )
                }));
            }
        }
        let model = accepted.stage.model.name();
        decision.warnings.extend(answer.warnings.iter().cloned());
        if !accepted.is_confident() {
            decision.warnings.push(format!(
                "the answer of {model} is below its accept_above, and stands because no later model answered"
            ));
        }
        decision.warnings.extend(selection.warnings);
        decision.model = Some(answer.model.as_deref().unwrap_or(model).to_owned());
        decision.cached = accepted.cached;
        selection.indices
    }

    fn fall_back(&mut self, cause: FallbackCause) -> Option<Pick<'a>> {
        let fallback = self.lineup.fallback.as_deref()?;
        self.decision.fallback_cause = Some(cause);
        Some((vec![fallback], Reason::Fallback))
    }
}

fn undecided(failures: &[Failure], in_time: bool) -> RouteError {
    let all = |fault| failures.iter().all(|failure| failure.error.fault == fault);
    let detail: Vec<String> = failures.iter().map(Failure::to_string).collect();
    let detail = detail.join("; ");
    if !in_time || all(Fault::Timeout) {
        RouteError::DecisionTimeout(detail)
    } else if all(Fault::Overloaded) {
        RouteError::Overloaded(detail)
    } else {
        RouteError::DecisionFailed(detail)
    }
}
