//! Decides which agents get a request. The request may name one, a conversation may continue with
//! one, feedback may name some, a model may choose, or the fallback agent may take it.

use std::sync::Arc;

use itertools::Itertools;
use tokio::time::Instant;
use tracing::Instrument;
use tracing::field::Empty;

use super::{Decision, Reason, RouteError, Routing, planner};
use crate::agent::{name_digest, name_key};
use crate::chain::{Failure, StageAnswer};
use crate::conversation::OpenQuestion;
use crate::decision::{Ask, Fault, Query, Questions, Relevance, RequestLimits, Verdict};
use crate::dispatch::{FallbackCause, millis};
use crate::json::{self, Invalid};
use crate::registry::Entry;

impl<'a> Routing<'a> {
    /// Returns the decision, and the agents that it selects.
    pub(super) async fn decide(&mut self) -> Result<(Decision, Vec<&'a Entry>), RouteError> {
        let settings = &self.request.settings;
        let mut decision = Decision::new(settings);
        decision.fallback_agent = self.fallback().map(|it| it.spec.name.clone());
        let selected = self.decide_round(&mut decision).await?;
        decision.select(&selected);
        let stage = decision.stage();
        let reads_questions = stage.is_none_or(|it| it.model.reads_questions());
        let warnings = &mut decision.warnings;
        warnings.extend(settings.unused_warnings(reads_questions));
        warnings.extend(self.candidates.warnings.iter().cloned());
        warnings.extend(self.conversation.warning.clone());
        for name in &self.request.exclude_agents {
            let key = name_key(name);
            if self.candidates.all().all(|it| it.key != key) {
                let warning = format!("exclude_agents lists {name:?}, which is not a candidate");
                warnings.push(warning);
            }
        }
        Ok((decision, selected))
    }

    /// Selects among the agents that are not excluded, and updates the decision with the reasons.
    pub(super) async fn decide_round(
        &mut self,
        decision: &mut Decision,
    ) -> Result<Vec<&'a Entry>, RouteError> {
        let started = Instant::now();
        let span = tracing::info_span!(
            "decision",
            model = Empty,
            reason = Empty,
            otel.status_code = Empty,
            "error.type" = Empty,
        );
        let selected = self.select(decision).instrument(span.clone()).await;
        if let Err(error) = &selected {
            span.record("otel.status_code", "ERROR")
                .record("error.type", json::name(&error.code()));
        }
        let selected = selected?;
        decision.duration_ms += millis(started.elapsed());
        span.record("model", decision.model.as_deref())
            .record("reason", json::name(&decision.reason));
        Ok(selected)
    }

    /// Selects the agents, and asks the models only if there is a choice to make.
    async fn select(&mut self, decision: &mut Decision) -> Result<Vec<&'a Entry>, RouteError> {
        let (candidates, request) = (self.candidates, self.request);
        if let Some(agent) = self.tool_caller(decision)?.or_else(|| self.holder()) {
            decision.reason = Reason::Continuation;
            return Ok(vec![agent]);
        }
        let askers = candidates.all().filter(|it| !self.is_excluded(it));
        let asked = request.answers.as_ref();
        let askers = askers.filter(|it| asked.is_none_or(|asked| asked.agents.contains(&it.key)));
        let input = request.model_input().as_str();
        let question = self.conversation.open_question(askers, input);
        let is_waiting = !question.agents.is_empty();
        let has_threshold = request.settings.activation_threshold.is_some()
            || request.settings.min_probability.is_some();
        if !is_waiting && let Some(selected) = self.select_by_feedback(decision) {
            return Ok(selected);
        }
        let remaining = || candidates.agents.iter().filter(|it| !self.is_excluded(it));
        let mut first_two = remaining();
        match (first_two.next(), first_two.next()) {
            (Some(named), None) if candidates.direct => {
                decision.reason = Reason::Direct;
                Ok(vec![named])
            }
            _ if is_waiting && remaining().all(|entry| question.is_from(entry)) => {
                decision.reason = Reason::Continuation;
                Ok(question.agents)
            }
            (None, _) if self.fallback().is_none() && decision.round == 1 => {
                Err(RouteError::NoAgents)
            }
            (None, _) => Ok(self.fall_back(FallbackCause::NoAgents, decision)),
            (Some(only), None) if !has_threshold && !is_waiting => {
                decision.reason = Reason::OnlyCandidate;
                Ok(vec![only])
            }
            _ => self.ask_models(question, decision).await,
        }
    }

    /// Returns the agent that holds the conversation, unless the request says where else it may go.
    fn holder(&self) -> Option<&'a Entry> {
        let holder = self.conversation.holder(self.snapshot)?;
        // The router's own list may lack an agent that only requests name.
        let is_offered = self.candidates.all().any(|it| it.key == holder.key)
            || (!self.request.has_own_candidates && self.context.scope.reaches(&holder.spec.tags));
        (is_offered && !self.candidates.direct && !self.is_excluded(holder)).then_some(holder)
    }

    /// Selects the agents that feedback gave for the same input, if it has no history.
    fn select_by_feedback(&self, decision: &mut Decision) -> Option<Vec<&'a Entry>> {
        let candidates = self.candidates;
        if candidates.direct || candidates.agents.is_empty() || !self.conversation.window.is_empty()
        {
            return None;
        }
        let label = self.labels?.feedback.get(self.request.model_input())?;
        let fallback = candidates.fallback.as_deref();
        let indices =
            planner::labelled(label, &candidates.agents, fallback, &self.request.settings)?;
        if indices.is_empty() {
            decision.reason = Reason::Feedback;
            return Some(self.fall_back(FallbackCause::NoMatch, decision));
        }
        let agents = indices.iter().filter_map(|&it| candidates.all().nth(it));
        let selected = Vec::from_iter(agents.filter(|it| !self.is_excluded(it)));
        (!selected.is_empty()).then(|| {
            decision.reason = Reason::Feedback;
            selected
        })
    }

    /// If the request ends in a tool result, returns the agent that made the call. If that agent is
    /// not known, the request is routed as the one that led to the call was.
    fn tool_caller(&self, decision: &mut Decision) -> Result<Option<&'a Entry>, Invalid> {
        let Some(result) = self.request.tool_result() else {
            return Ok(None);
        };
        let digest = result.agent_digest.as_ref();
        let mut agents = self.candidates.all();
        let caller = digest.and_then(|digest| agents.find(|it| name_digest(&it.key) == *digest));
        if caller.is_some() || self.candidates.direct {
            return Ok(caller);
        }
        if digest.is_some() {
            let rule = "is a tool result for an agent that is not a candidate any more";
            return Err(Invalid::field(&result.field, rule));
        }
        let warning = "the id of the tool call does not say which agent made it, so the last user message was routed again";
        decision.warnings.push(warning.into());
        Ok(None)
    }

    async fn ask_models(
        &mut self,
        question: OpenQuestion<'a>,
        decision: &mut Decision,
    ) -> Result<Vec<&'a Entry>, RouteError> {
        let request = self.request;
        let agents = &self.candidates.agents;
        let is_waiting = !question.agents.is_empty();
        let chain = &self.router.chain;
        let questions = self.candidates.questions(&request.settings, chain);
        let query = self.query(questions, &question);
        let has_router_questions = !request.has_own_questions()
            && Arc::ptr_eq(&query.questions, questions)
            && query.excluded.is_empty();
        let learning = has_router_questions.then(|| self.learning_request(&query));
        let learning = learning.flatten();
        let limits = RequestLimits {
            timeout: request.settings.timeout(),
            has_fallback: self.fallback().is_some() || is_waiting,
            waits_for_models: request.waits_for_models,
            learned_threshold: learning.as_ref().and_then(|it| it.threshold()),
        };
        let reused = decision.answers.as_ref().and_then(|it| it.reuse(&query));
        let result = Arc::new(match reused {
            Some(result) => result,
            None => chain.decide(0, query, limits).await,
        });
        self.learning = learning.map(|it| (it, Arc::clone(&result), limits));
        self.report_failures(&result.failures, decision);

        // A low-confidence answer is useless if the later models left no time to call an agent.
        let in_time = Instant::now() < self.context.deadline;
        let usable = in_time || request.dry_run || result.failures.is_empty();
        let Some(accepted) = result.accepted().filter(|_| usable) else {
            let selected = if is_waiting {
                decision.reason = Reason::Continuation;
                question.agents
            } else {
                self.fall_back(FallbackCause::DecisionFailed, decision)
            };
            if selected.is_empty() || !in_time {
                return Err(decision_error(&result.failures, in_time));
            }
            return Ok(selected);
        };

        let indices = self.apply_answer(accepted, decision);
        let has_asked = |index: usize| question.is_from(&agents[index]);
        let verdict = &accepted.answer.verdict;
        let margin = accepted.stage.model.reads_questions();
        let continues = if question.expects_answer {
            !planner::changes_topic(verdict, &indices, margin, has_asked)
        } else {
            !indices.is_empty() && indices.iter().copied().all(has_asked)
        };
        // An answer that is clearly for some of the agents leaves the others' questions open.
        let is_for_some = planner::changes_topic(verdict, &indices, true, |it| !has_asked(it));
        if let Some(usage) = result.usage() {
            *decision.usage.get_or_insert_default() += usage;
        }
        decision.answers = Some(result);
        if continues {
            decision.reason = Reason::Continuation;
            let is_selected =
                |agent: &&Entry| indices.iter().any(|&it| agents[it].key == agent.key);
            let mut askers = question.agents;
            askers.retain(|it| !is_for_some || is_selected(it));
            Ok(askers)
        } else if indices.is_empty() {
            Ok(self.fall_back(FallbackCause::NoMatch, decision))
        } else {
            Ok(indices.iter().map(|&index| &*agents[index]).collect())
        }
    }

    fn query(&self, questions: &Arc<Questions>, open: &OpenQuestion) -> Query {
        let questions = match &questions.ask {
            // Without the option "none", a bare answer such as "EUR" would be forced on some agent.
            Ask::Choice {
                question,
                allow_none: false,
            } if open.expects_answer => Arc::new(Questions {
                corrections: questions.corrections.clone(),
                ..Questions::new(questions.candidates.clone(), Ask::choice(question, true))
            }),
            _ => Arc::clone(questions),
        };
        let input = self.request.model_input().clone();
        let agents = &self.candidates.agents;
        let latest = self.conversation.last_agent(agents);
        let is_resumed = open.is_interrupted && open.expects_answer;
        let (history, last_agent, side_agent) = match open.agents.last().filter(|_| is_resumed) {
            Some(asker) => {
                let history = self.conversation.window_ending_in_questions(&open.agents);
                (history, Some(asker.spec.name.clone()), latest)
            }
            None => (self.conversation.window.clone(), latest, None),
        };
        Query {
            excluded: Vec::from_iter((0..agents.len()).filter(|&it| self.is_excluded(&agents[it]))),
            trace: self.context.trace.clone(),
            history,
            last_agent,
            expects_answer: open.expects_answer,
            side_agent,
            labels: self.labels.map(|it| Arc::clone(&it.groups)),
            lease: self.context.lease.clone(),
            ..Query::new(input, questions, self.context.deadline)
        }
    }

    fn report_failures(&self, failures: &[Failure], decision: &mut Decision) {
        for failure in failures {
            // The message is not logged, because it may quote the input.
            let (code, status) = failure.error.fault.logged();
            tracing::warn!(
                request_id = self.context.request_id(),
                model = failure.model,
                code,
                status,
                "a decision model failed"
            );
            decision.warnings.push(failure.to_string());
        }
    }

    /// Copies a model's answer into the decision, and returns the indices that it selects.
    fn apply_answer(&self, accepted: &StageAnswer, decision: &mut Decision) -> Vec<usize> {
        let answer = &accepted.answer;
        let agents = &self.candidates.agents;
        let settings = &self.request.settings;
        let name = |index: usize| agents[index].spec.name.clone();
        let own_threshold = |index: usize| agents[index].spec.activation_threshold;
        let mut selection = planner::select(&answer.verdict, settings, own_threshold);
        selection.indices.retain(|_| !answer.is_guess);

        decision.reason = Reason::Model;
        decision.probabilities.clear();
        decision.probabilities.reserve(agents.len());
        let named = planner::probabilities(&answer.verdict).map(|(index, p)| (name(index), p));
        decision.probabilities.extend(named);
        match &answer.verdict {
            Verdict::Choice(choice) => decision.none_probability = choice.none,
            Verdict::Relevance(answers) => {
                let threshold = |index| planner::threshold(own_threshold(index), settings);
                let thresholds = (0..answers.len()).map(|index| (name(index), threshold(index)));
                decision.thresholds = Some(thresholds.collect());
                let own = (0..answers.len()).filter(|&index| own_threshold(index).is_some());
                decision.own_thresholds = own.map(name).collect();
                let refused = answers.iter().positions(|it| *it == Relevance::Refused);
                decision.warnings.extend(refused.map(name).map(|name| {
                    format!("the model refused the question about {name}, which is left out")
                }));
            }
        }
        let model = accepted.stage.model.name();
        decision.warnings.extend(answer.warnings.iter().cloned());
        if !accepted.is_confident && !answer.is_guess {
            let threshold = match accepted.stage.learning {
                Some(_) => "the confidence at which it may answer alone",
                None => "its accept_above",
            };
            decision.warnings.push(format!(
                "the answer of {model} is below {threshold}, and is used because no later model answered"
            ));
        }
        decision.warnings.extend(selection.warning);
        decision.model = Some(answer.model.as_deref().unwrap_or(model).to_owned());
        decision.cached = accepted.cached;
        decision.ignored.clone_from(&answer.ignored);
        selection.indices
    }

    /// Selects the fallback agent, if there is one.
    pub(super) fn fall_back(&self, why: FallbackCause, decision: &mut Decision) -> Vec<&'a Entry> {
        use FallbackCause::{Declined, NoAgents, NoMatch};
        let fallback = self.fallback();
        if fallback.is_some() {
            let is_declined = matches!(why, NoMatch | NoAgents) && decision.round > 1;
            decision.reason = Reason::Fallback;
            decision.fallback_cause = Some(if is_declined { Declined } else { why });
        }
        Vec::from_iter(fallback)
    }
}

fn decision_error(failures: &[Failure], in_time: bool) -> RouteError {
    let faults = || failures.iter().map(|failure| failure.error.fault);
    let not_skipped = faults().filter(|it| !matches!(it, Fault::Paused | Fault::CircuitOpen));
    let detail = failures.iter().join("; ");
    if !in_time || faults().all(|fault| fault == Fault::Timeout) {
        RouteError::DecisionTimeout(detail)
    } else if not_skipped.dedup().eq([Fault::Overloaded]) {
        RouteError::Overloaded(detail)
    } else {
        RouteError::DecisionFailed(detail)
    }
}
