//! Calls the agents that a decision has selected, in as many rounds as it takes.

use std::collections::BTreeSet;
use std::sync::Arc;

use itertools::Itertools;

use super::chat::ChatPlan;
use super::run::Run;
use super::sharing::{Share, teams_called};
use super::{Decision, RouteError, RouteEvent, Routing, estimate};
use crate::dispatch::{AgentResult, Fallback};
use crate::json::{self, Invalid};
use crate::registry::Entry;

impl<'a> Routing<'a> {
    /// Calls the selected agents and any that replace them. If a round's agents cannot honour the request,
    /// it fails before any of them is called. `request_bytes` is the memory that the input and the history take.
    pub(super) async fn call(
        &mut self,
        mut selected: Vec<&'a Entry>,
        request_bytes: usize,
        decision: &mut Decision,
        results: &mut Vec<AgentResult>,
        teams: &mut BTreeSet<String>,
    ) -> Result<(), RouteError> {
        let mut plan = self.plan(&selected)?;
        let mut charged = 0;
        loop {
            // A round takes over the memory of the one before it.
            let bytes = estimate::call_bytes(self.request, selected.len(), request_bytes);
            self.context.lease.add(bytes.saturating_sub(charged))?;
            charged = charged.max(bytes);
            self.call_round(&selected, &plan, decision, results, teams)
                .await?;
            if self.request.dry_run {
                return Ok(());
            }
            if let Some((learning, answers, limits)) = self.learning.take() {
                learning.finish(&answers, limits, results);
            }
            match self.next_round(&selected, decision, results).await? {
                Some(next) => (selected, plan) = next,
                None => return Ok(()),
            }
            decision.select(&selected);
        }
    }

    /// Splits the request, announces the decision, calls the agents, and has their answers merged.
    async fn call_round(
        &self,
        selected: &[&Entry],
        plan: &ChatPlan,
        decision: &mut Decision,
        results: &mut Vec<AgentResult>,
        teams: &mut BTreeSet<String>,
    ) -> Result<(), RouteError> {
        let parts = self.split(selected, decision).await?;
        let called = selected.iter().map(|&it| (it, parts.get(&it.key)));
        let called = Vec::from_iter(called.filter(|it| parts.is_empty() || it.1.is_some()));
        let merge_agent = self.merge_agent(called.len(), &mut decision.warnings);
        self.announce(selected, plan, decision);
        if self.request.dry_run {
            return Ok(());
        }
        // A chat shows the separate answers only once it is known that they are not merged.
        let is_streamed = merge_agent.is_none() || self.request.chat.is_none();
        if let Some(events) = &self.events {
            let shown = called.iter().filter(|_| is_streamed);
            events.compose(|it| it.select(shown.map(|(agent, _)| &agent.spec.name)));
        }
        if let Some(turn) = self.turn {
            turn.announce(&called).await;
        }
        let fallback = decision.fallback_cause.map(|cause| Fallback {
            cause,
            probabilities: decision.probabilities.clone(),
        });
        let scope = &self.context.scope;
        let agents = called.iter().map(|it| it.0).chain(merge_agent.as_deref());
        teams.extend(agents.flat_map(|agent| teams_called(agent, scope)));
        let deadline = merge_agent.as_ref().map(|it| self.deadline_before(it));
        let run = Run {
            routing: self,
            plan,
            fallback: fallback.map(Arc::new),
            deadline: deadline.unwrap_or(self.context.deadline),
            is_streamed,
        };
        run.all(selected, &parts, results).await;
        if let Some(agent) = &merge_agent
            && !results.iter().any(|it| run.aborts(it))
        {
            (decision.warnings).extend(Box::pin(self.merge(agent, results)).await);
        }
        self.log_failures(results);
        Ok(())
    }

    pub(super) fn plan(&self, selected: &[&Entry]) -> Result<ChatPlan, Invalid> {
        let Some(chat) = &self.request.chat else {
            return Ok(ChatPlan::default());
        };
        if let Some(result) = &chat.tool_result
            && let Some(digest) = &result.agent_digest
            && let [agent] = selected
            && !Share::new(agent, self).has_tool_calls_of(digest)
        {
            let name = &agent.spec.name;
            let rule =
                format!("is a tool result for an agent whose exchanges are not shared with {name}");
            return Err(Invalid::field(&result.field, rule));
        }
        chat.plan(selected, &self.request.input)
    }

    /// Adds the warnings about these agents to the decision, and sends it to a streaming caller.
    fn announce(&self, agents: &[&Entry], plan: &ChatPlan, decision: &mut Decision) {
        let unshared = agents.iter().flat_map(|it| Share::new(it, self).warning());
        // Later rounds repeat most of the first one's warnings.
        let earlier = decision.warnings.drain(..);
        let warnings = earlier.chain(plan.warnings.iter().cloned()).chain(unshared);
        decision.warnings = warnings.unique().collect();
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
