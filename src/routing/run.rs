//! Runs a request's calls under its execution mode.

use std::future::ready;
use std::sync::Arc;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use indexmap::IndexMap;
use tokio::time::Instant;
use tracing::Instrument;

use super::chat::ChatPlan;
use super::sharing::Share;
use super::split::Parts;
use super::{RouteEvent, Routing, estimate};
use crate::agent::Content;
use crate::conversation::scoped_conversation_id;
use crate::dispatch::{
    AgentResult, AgentSpan, Call, CallError, CallErrorCode, Deltas, Fallback, OnError,
    ToolExecutionMode,
};
use crate::outbound::ReadError;
use crate::registry::{Entry, Source};

/// What the calls to one selection of agents share.
pub(super) struct Run<'a> {
    pub routing: &'a Routing<'a>,
    pub plan: &'a ChatPlan,
    pub fallback: Option<Arc<Fallback>>,
    pub deadline: Instant,
    /// Whether a caller that streams is to get these agents' text as it arrives.
    pub is_streamed: bool,
}

impl Run<'_> {
    /// Appends one result for each agent to `results`, in the same order. If the future is dropped,
    /// they show which calls had finished, and which were running or had not started.
    pub(super) async fn all(
        &self,
        agents: &[&Entry],
        parts: &Parts,
        results: &mut Vec<AgentResult>,
    ) {
        let earlier = results.len();
        results.extend(agents.iter().map(|it| AgentResult {
            input: parts.get(&it.key).cloned(),
            has_no_part: !parts.is_empty() && !parts.contains_key(&it.key),
            ..AgentResult::pending(&it.spec.name)
        }));
        let results = &mut results[earlier..];
        if self.mode() == ToolExecutionMode::Sequential || agents.len() == 1 {
            self.sequentially(agents, results).await;
        } else {
            self.concurrently(agents, results).await;
        }
        for result in results {
            if result.stop(self.routing.context.started.elapsed()) {
                self.report(result);
            }
        }
    }

    async fn sequentially(&self, agents: &[&Entry], results: &mut [AgentResult]) {
        let mut previous = IndexMap::new();
        for (agent, result) in agents.iter().zip(results) {
            self.call(agent, previous.clone(), result).await;
            if self.aborts(result) || Instant::now() >= self.deadline {
                break;
            }
            if self.routing.request.settings.pass_outputs
                && let Some(reply) = &result.reply
            {
                previous.insert(result.agent.clone(), reply.output.clone());
            }
        }
    }

    async fn concurrently(&self, agents: &[&Entry], results: &mut [AgentResult]) {
        let running = FuturesUnordered::new();
        for (agent, result) in agents.iter().zip(results) {
            running.push(async move {
                self.call(agent, IndexMap::new(), result).await;
                self.aborts(result)
            });
        }
        running.any(ready).await;
    }

    pub(super) async fn call(
        &self,
        agent: &Entry,
        previous: IndexMap<String, Content>,
        result: &mut AgentResult,
    ) {
        let (router, started) = (self.routing.router, self.routing.context.started);
        let (target, name) = (&agent.target, &agent.spec.name);
        // A request finishes under the config file that it began with.
        let is_enabled =
            || agent.source == Source::Config || router.registry.is_enabled(&agent.key);
        if result.has_no_part {
            return;
        } else if !is_enabled() {
            let warning = format!("{name} was deleted or disabled before it could be called");
            return result.warnings.push(warning);
        }
        let share = Share::new(agent, self.routing);
        let call = self.build_call(agent, &share, previous, result);
        result.start(started.elapsed());
        // No text is streamed before it is known to be the JSON that the request demands.
        let is_streamed = self.is_streamed && self.routing.request.stream && !self.plan.checks_json;
        let sink = self.routing.events.clone().filter(|_| is_streamed);
        let deltas = sink.map_or_else(Deltas::default, |sink| Deltas::new(sink, name, &call));
        let on_worker = self.mode() == ToolExecutionMode::ParallelSubscribe;
        let worker = on_worker.then_some(&router.executor);
        let span = AgentSpan::start(result, &agent.spec);
        let effects = &self.routing.context.effects;
        effects.begin_call(target);
        let calling = target.call(&call, deltas, worker, is_enabled);
        let mut outcome = calling.instrument(span.span.clone()).await;
        if self.plan.checks_json {
            outcome = outcome.and_then(|reply| reply.require_json(name));
        }
        if let Ok(reply) = &outcome {
            let bytes = estimate::reply_bytes(self.routing.request, reply);
            if self.routing.context.lease.add(bytes).is_err() {
                outcome =
                    Err(CallError::from(ReadError::Overloaded)
                        .reworded(|it| format!("{name}: {it}")));
            }
        }
        if span.result.is_merge {
            outcome = outcome.and_then(|reply| reply.require_whole_answer(name));
        }
        if let Err(error) = &mut outcome
            && error.code == CallErrorCode::TemplateFailed
            && let Some(context) = &self.routing.request.context
            && let Some(withheld) = share.withheld_fields(context)
        {
            error.message.extend(["; ", &withheld]);
        }
        span.result.finish(outcome, started.elapsed());
        effects.end_call(target, span.result);
        self.report(span.result);
    }

    /// Builds what the agent is sent. This happens as late as possible, because it takes memory.
    fn build_call(
        &self,
        agent: &Entry,
        share: &Share,
        previous: IndexMap<String, Content>,
        result: &AgentResult,
    ) -> Call {
        let (request, context) = (self.routing.request, self.routing.context);
        let conversation = self.routing.conversation;
        let conversation_id = request.conversation_id.as_deref();
        let (history, seen_turns) = share.history();
        let input = result.input.as_ref().unwrap_or(&request.input);
        Call {
            parts: Arc::clone(&self.plan.parts),
            history,
            seen_turns,
            context: request.context.as_ref().map(|it| share.context(it)),
            chat: self.plan.forwarded.as_ref().map(|chat| share.chat(chat)),
            reports_usage: request.chat.as_ref().is_some_and(|chat| chat.reports_usage),
            conversation_id: conversation_id.map(|id| scoped_conversation_id(&context.owner, id)),
            state: conversation.state(agent).filter(|_| !result.is_merge),
            keeps_state: self.routing.turn.is_some() && !result.is_merge,
            has_open_question: conversation.awaits(agent),
            previous,
            fallback: self.fallback.clone(),
            idempotency_key: (context.idempotency_key)
                .and_then(|it| it.for_agent(&agent.spec.name)),
            trace: context.trace.clone(),
            lease: context.lease.clone(),
            ..Call::new(input.clone(), self.deadline)
        }
    }

    fn mode(&self) -> ToolExecutionMode {
        self.routing.request.settings.tool_execution_mode
    }

    pub(super) fn aborts(&self, result: &AgentResult) -> bool {
        self.routing.request.settings.on_error == OnError::Abort && result.error.is_some()
    }

    fn report(&self, result: &AgentResult) {
        if let Some(events) = &self.routing.events {
            events.send(RouteEvent::Result(Box::new(result.clone())));
        }
    }
}
