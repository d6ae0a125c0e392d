//! Calls the agents that a decision has selected, and the fallback agent if none of them could be
//! reached.

use std::collections::BTreeSet;
use std::sync::Arc;

use tokio::time::Instant;

use super::chat::ChatPlan;
use super::run::Run;
use super::sharing::{Share, teams_called};
use super::{Decision, Reason, RouteEvent, Routing};
use crate::dispatch::{AgentResult, Fallback, FallbackCause};
use crate::json::{self, Invalid};
use crate::registry::Entry;

impl<'a> Routing<'a> {
    /// Calls the selected agents, and returns them or the fallback agent that has replaced them. If
    /// they cannot honour the request, it fails before any of them is called.
    pub(super) async fn call(
        &self,
        mut selected: Vec<&'a Entry>,
        decision: &mut Decision,
        results: &mut Vec<AgentResult>,
        teams: &mut BTreeSet<String>,
    ) -> Result<Vec<&'a Entry>, Invalid> {
        let mut plan = self.plan(&selected)?;
        loop {
            self.announce(&selected, &plan, decision);
            if self.request.dry_run {
                return Ok(selected);
            }
            let fallback = decision.fallback_cause.map(|cause| {
                Arc::new(Fallback {
                    cause,
                    probabilities: decision.probabilities.clone(),
                })
            });
            let scope = &self.context.scope;
            teams.extend(selected.iter().flat_map(|agent| teams_called(agent, scope)));
            let run = Run {
                routing: self,
                plan: &plan,
                fallback,
            };
            run.all(&selected, results).await;
            self.log_failures(results);
            match self.fail_over(decision, results) {
                Some(next) => (selected, plan) = next,
                None => return Ok(selected),
            }
        }
    }

    /// Selects the fallback agent in place of the others, if none of them received the request. An
    /// agent that may have received it may also have acted on it.
    fn fail_over(
        &self,
        decision: &mut Decision,
        results: &mut Vec<AgentResult>,
    ) -> Option<(Vec<&'a Entry>, ChatPlan)> {
        let fallback = self.candidates.fallback.as_deref()?;
        let should_call = self.request.settings.fallback_on_unavailable
            && !results.is_empty()
            && results.iter().all(AgentResult::was_not_received)
            && results.iter().all(|it| it.agent != fallback.spec.name)
            && Instant::now() < self.context.deadline;
        if !should_call {
            return None;
        }
        let plan = self.plan(&[fallback]).inspect_err(|invalid| {
            let warning = format!("the fallback_agent was not called: {invalid}");
            decision.warnings.push(warning);
        });
        let plan = plan.ok()?;
        let causes = results.iter().filter_map(AgentResult::cause);
        decision.warnings.extend(causes.map(String::from));
        decision.unavailable = std::mem::take(results);
        decision.reason = Reason::Fallback;
        decision.fallback_cause = Some(FallbackCause::AgentUnavailable);
        decision.selected = vec![fallback.spec.name.clone()];
        Some((vec![fallback], plan))
    }

    fn plan(&self, selected: &[&Entry]) -> Result<ChatPlan, Invalid> {
        let Some(chat) = &self.request.chat else {
            return Ok(ChatPlan::default());
        };
        if let Some(result) = &chat.tool_result
            && let Some(digest) = &result.agent_digest
            && let [agent] = selected
            && !Share::new(agent, self).has_tool_calls_of(digest)
        {
            let rule = format!(
                "is a tool result for an agent whose exchanges are not shared with {}",
                agent.spec.name
            );
            return Err(Invalid::field(&result.field, rule));
        }
        chat.plan(selected)
    }

    /// Adds the warnings about these agents to the decision, and sends it to a streaming caller.
    fn announce(&self, agents: &[&Entry], plan: &ChatPlan, decision: &mut Decision) {
        let history = &self.conversation.history;
        let unshared = agents
            .iter()
            .filter_map(|it| Share::new(it, self).warning(history));
        for warning in plan.warnings.iter().cloned().chain(unshared) {
            if !decision.warnings.contains(&warning) {
                decision.warnings.push(warning);
            }
        }
        if let Some(events) = &self.events {
            events.send(RouteEvent::Decision(Box::new(decision.clone())));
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
