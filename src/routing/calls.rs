//! Calls the agents that a decision has selected, and the fallback agent if none of them could be
//! reached.

use std::sync::Arc;

use tokio::time::Instant;

use super::chat::ChatPlan;
use super::conversation::Conversation;
use super::{Decision, EventSender, Reason, Request, RequestContext, RouteError, RouteEvent};
use crate::dispatch::{
    AgentResult, Call, Executor, Fallback, FallbackCause, Job, Run, ToolExecutionMode,
};
use crate::json::{self, Invalid};
use crate::registry::Entry;

/// Everything that the calls of one request depend on.
pub(super) struct Calls<'a> {
    pub request: &'a Request,
    pub context: &'a RequestContext,
    pub conversation: &'a Conversation,
    pub executor: &'a Executor,
    pub connection_bytes: usize,
    pub events: Option<Arc<EventSender>>,
}

impl Calls<'_> {
    /// Calls the selected agents. If that is not possible, it fails before any of them is called.
    pub(super) async fn run(
        &self,
        selected: &[&Entry],
        decision: &mut Decision,
        results: &mut Vec<AgentResult>,
    ) -> Result<(), RouteError> {
        let plan = self.plan(selected)?;
        // A small reply can then reuse its connection's memory, even if the budget has filled up.
        let bytes = self.concurrent_calls(selected.len()) * self.connection_bytes;
        if !self.context.lease.prepay(bytes) {
            return Err(RouteError::out_of_memory("the calls to the agents"));
        }
        self.call(selected, plan, decision, results).await;
        Ok(())
    }

    /// Calls the fallback agent in place of the selected ones, if none of them received the request.
    /// An agent that may have received it may also have acted on it. Returns whether it was called.
    pub(super) async fn fail_over(
        &self,
        fallback: &Entry,
        decision: &mut Decision,
        results: &mut Vec<AgentResult>,
    ) -> bool {
        let should_call = !results.is_empty()
            && results.iter().all(AgentResult::was_not_received)
            && results.iter().all(|it| it.agent != fallback.spec.name)
            && Instant::now() < self.context.deadline;
        if !should_call {
            return false;
        }
        let plan = match self.plan(&[fallback]) {
            Ok(plan) => plan,
            Err(invalid) => {
                let warning = format!("the fallback_agent was not called: {invalid}");
                decision.warnings.push(warning);
                return false;
            }
        };
        let errors = results.iter().filter_map(|result| result.error.as_ref());
        decision
            .warnings
            .extend(errors.map(|error| error.message.clone()));
        decision.unavailable = std::mem::take(results);
        decision.reason = Reason::Fallback;
        decision.fallback_cause = Some(FallbackCause::AgentUnavailable);
        decision.selected = vec![fallback.spec.name.clone()];
        self.call(&[fallback], plan, decision, results).await;
        true
    }

    fn plan(&self, selected: &[&Entry]) -> Result<ChatPlan, Invalid> {
        let chat = self.request.chat.as_ref();
        chat.map_or_else(|| Ok(ChatPlan::default()), |chat| chat.plan(selected))
    }

    fn concurrent_calls(&self, selected: usize) -> usize {
        if self.request.dry_run {
            0
        } else if self.request.settings.tool_execution_mode == ToolExecutionMode::Sequential {
            selected.min(1)
        } else {
            selected
        }
    }

    async fn call(
        &self,
        agents: &[&Entry],
        plan: ChatPlan,
        decision: &mut Decision,
        results: &mut Vec<AgentResult>,
    ) {
        for warning in plan.warnings {
            if !decision.warnings.contains(&warning) {
                decision.warnings.push(warning);
            }
        }
        if let Some(events) = &self.events {
            events.send(RouteEvent::Decision(Box::new(decision.clone())));
        }
        if self.request.dry_run {
            return;
        }
        let settings = &self.request.settings;
        let run = Run {
            mode: settings.tool_execution_mode,
            on_error: settings.on_error,
            pass_outputs: settings.pass_outputs
                && settings.tool_execution_mode == ToolExecutionMode::Sequential,
            requires_json: plan.checks_json,
            executor: self.executor,
            started: self.context.started,
            sink: self.events.clone().map(|events| events as _),
        };
        let jobs = agents.iter().map(|entry| Job {
            target: &entry.target,
            state: self.conversation.state(entry),
            has_open_question: self.conversation.awaits(entry),
        });
        let mut call = Call {
            chat: plan.forwarded,
            ..self.shared_call(decision)
        };
        run.all(&mut call, jobs.collect(), results).await;
        self.log_failures(results);
    }

    /// Builds what every selected agent is sent.
    fn shared_call(&self, decision: &Decision) -> Call {
        let Self {
            request, context, ..
        } = *self;
        let fallback = decision.fallback_cause.map(|cause| {
            Arc::new(Fallback {
                cause,
                probabilities: decision.probabilities.clone(),
            })
        });
        let conversation_id = request.conversation_id.as_deref();
        Call {
            history: Arc::clone(&self.conversation.history),
            conversation_id: conversation_id.map(|id| context.scoped_conversation_id(id)),
            context: request.context.clone(),
            fallback,
            trace: context.trace.clone(),
            lease: context.lease.clone(),
            ..Call::new(request.input.clone(), context.deadline)
        }
    }

    fn log_failures(&self, results: &[AgentResult]) {
        for result in results {
            // The message is not logged, because it may quote the agent's reply.
            if let Some(error) = &result.error {
                tracing::warn!(
                    request_id = self.context.request_id(),
                    agent = result.agent,
                    code = json::name(&error.code),
                    status = error.status,
                    "an agent's call failed"
                );
            }
        }
    }
}
