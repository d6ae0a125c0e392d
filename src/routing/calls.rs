//! Calls the agents that a decision has selected, and the fallback agent if none of them could be
//! reached.

use std::collections::BTreeSet;
use std::sync::Arc;

use tokio::time::Instant;

use super::chat::ChatPlan;
use super::sharing::{Share, teams_called};
use super::{Decision, EventSender, Reason, Request, RequestContext, RouteEvent, Router};
use crate::conversation::Conversation;
use crate::dispatch::{
    AgentResult, Call, Fallback, FallbackCause, ForwardedChat, Job, Run, Target, ToolExecutionMode,
};
use crate::json::{self, Invalid};
use crate::registry::{Entry, Snapshot, Source};

/// Everything that the calls of one request depend on.
pub(super) struct Calls<'a> {
    pub request: &'a Request,
    pub context: &'a RequestContext,
    pub conversation: &'a Conversation,
    pub router: &'a Router,
    /// The agents as they were when the request began.
    pub snapshot: &'a Snapshot,
    pub events: Option<Arc<EventSender>>,
}

impl Calls<'_> {
    /// Calls the selected agents. If that is not possible, it fails before any of them is called.
    pub(super) async fn run(
        &self,
        selected: &[&Entry],
        decision: &mut Decision,
        results: &mut Vec<AgentResult>,
        teams: &mut BTreeSet<String>,
    ) -> Result<(), Invalid> {
        let plan = self.plan(selected)?;
        self.call(selected, plan, decision, results, teams).await;
        Ok(())
    }

    /// Calls the fallback agent in place of the selected ones, if none of them received the request.
    /// An agent that may have received it may also have acted on it. Returns whether it was called.
    pub(super) async fn fail_over(
        &self,
        fallback: &Entry,
        decision: &mut Decision,
        results: &mut Vec<AgentResult>,
        teams: &mut BTreeSet<String>,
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
        let causes = results.iter().filter_map(AgentResult::cause);
        decision.warnings.extend(causes.map(String::from));
        decision.unavailable = std::mem::take(results);
        decision.reason = Reason::Fallback;
        decision.fallback_cause = Some(FallbackCause::AgentUnavailable);
        decision.selected = vec![fallback.spec.name.clone()];
        self.call(&[fallback], plan, decision, results, teams).await;
        true
    }

    fn plan(&self, selected: &[&Entry]) -> Result<ChatPlan, Invalid> {
        let Some(chat) = &self.request.chat else {
            return Ok(ChatPlan::default());
        };
        if let Some(result) = &chat.tool_result
            && let Some(digest) = &result.agent_digest
            && let [agent] = selected
            && !self.share(agent).has_tool_calls_of(digest)
        {
            let rule = format!(
                "is a tool result for an agent whose exchanges are not shared with {}",
                agent.spec.name
            );
            return Err(Invalid::field(&result.field, rule));
        }
        chat.plan(selected)
    }

    fn share<'s>(&'s self, agent: &'s Entry) -> Share<'s> {
        let setting = self.request.settings.share_history;
        Share::new(agent, &self.context.scope, setting, self.snapshot)
    }

    async fn call(
        &self,
        agents: &[&Entry],
        plan: ChatPlan,
        decision: &mut Decision,
        results: &mut Vec<AgentResult>,
        teams: &mut BTreeSet<String>,
    ) {
        let history = &self.conversation.history;
        let unshared = agents
            .iter()
            .filter_map(|it| self.share(it).warning(history));
        for warning in plan.warnings.into_iter().chain(unshared) {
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
            executor: &self.router.executor,
            started: self.context.started,
            deadline: self.context.deadline,
            sink: self.events.clone().map(|events| events as _),
        };
        let fallback = decision.fallback_cause.map(|cause| {
            Arc::new(Fallback {
                cause,
                probabilities: decision.probabilities.clone(),
            })
        });
        let scope = &self.context.scope;
        teams.extend(agents.iter().flat_map(|agent| teams_called(agent, scope)));
        let jobs = Vec::from_iter(agents.iter().map(|agent| AgentJob {
            calls: self,
            agent,
            share: self.share(agent),
            chat: plan.forwarded.as_ref(),
            fallback: fallback.as_ref(),
        }));
        run.all(&jobs, results).await;
        self.log_failures(results);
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

struct AgentJob<'a> {
    calls: &'a Calls<'a>,
    agent: &'a Entry,
    share: Share<'a>,
    chat: Option<&'a Arc<ForwardedChat>>,
    fallback: Option<&'a Arc<Fallback>>,
}

impl Job for AgentJob<'_> {
    fn target(&self) -> &Target {
        &self.agent.target
    }

    fn call(&self) -> Call {
        let Calls {
            request,
            context,
            conversation,
            ..
        } = *self.calls;
        let conversation_id = request.conversation_id.as_deref();
        Call {
            history: self.share.history(&conversation.history),
            context: request.context.as_ref().map(|it| self.share.context(it)),
            chat: self.chat.map(|chat| self.share.chat(chat)),
            reports_usage: request.chat.as_ref().is_some_and(|chat| chat.reports_usage),
            conversation_id: conversation_id.map(|id| context.scoped_conversation_id(id)),
            state: conversation.state(self.agent),
            has_open_question: conversation.awaits(self.agent),
            fallback: self.fallback.cloned(),
            trace: context.trace.clone(),
            lease: context.lease.clone(),
            ..Call::new(request.input.clone(), context.deadline)
        }
    }

    fn is_enabled(&self) -> bool {
        // A request finishes under the config file that it began with.
        self.agent.source == Source::Config
            || self.calls.router.registry.is_enabled(&self.agent.key)
    }

    fn withheld(&self) -> Option<String> {
        self.share
            .withheld_fields(self.calls.request.context.as_ref()?)
    }
}
