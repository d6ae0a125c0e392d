//! What follows a round of calls in which no agent took the request on: another decision, the
//! fallback agent, or nothing. An agent that may have acted on the request ends the rounds.

use tokio::time::Instant;

use super::chat::ChatPlan;
use super::{Decision, Reason, RouteError, Routing};
use crate::agent::name_key;
use crate::dispatch::{AgentResult, FallbackCause};
use crate::registry::Entry;

impl<'a> Routing<'a> {
    /// Whether the request excludes the agent, or the agent has declined in an earlier round.
    pub(super) fn is_excluded(&self, agent: &Entry) -> bool {
        self.excluded.contains(&agent.key)
    }

    /// The fallback agent, unless it is excluded.
    pub(super) fn fallback(&self) -> Option<&'a Entry> {
        let fallback = self.candidates.fallback.as_deref();
        fallback.filter(|agent| !self.is_excluded(agent))
    }

    /// Selects the agents to call in place of `selected`, or returns `None` if that round was the last.
    /// `results` has the earlier rounds' too, which are all declines.
    pub(super) async fn next_round(
        &mut self,
        selected: &[&Entry],
        decision: &mut Decision,
        results: &mut Vec<AgentResult>,
    ) -> Result<Option<(Vec<&'a Entry>, ChatPlan)>, RouteError> {
        use FallbackCause::{AgentUnavailable, DecisionFailed};
        let is_untouched = |it: &AgentResult| it.is_declined() || it.was_not_received();
        // After an outage, `no_match` would not be true, so the request fails instead.
        let had_outage = matches!(
            decision.fallback_cause,
            Some(AgentUnavailable | DecisionFailed)
        );
        if selected.is_empty() || had_outage || !results.iter().all(is_untouched) {
            return Ok(None);
        }
        let tried = results.iter().filter(|it| !it.has_no_part);
        self.excluded.extend(tried.map(|it| name_key(&it.agent)));
        if !results.iter().all(AgentResult::is_passed_over) {
            return Ok(self.fail_over(decision, results));
        }
        (decision.round, decision.has_lost_part) = (decision.round + 1, false);
        // Only the agent that called a tool can take its result.
        let tool_result = self.request.tool_result();
        let is_last = self.candidates.direct
            || tool_result.is_some_and(|it| it.agent_digest.is_some())
            || decision.reason == Reason::Fallback;
        let next = if is_last {
            Vec::new()
        } else if decision.round > self.request.settings.max_declines + 1 {
            self.fall_back(FallbackCause::Declined, decision)
        } else {
            let bytes = self.candidates.decision_bytes(self.request);
            self.context.lease.add(bytes)?;
            Box::pin(self.decide_round(decision)).await?
        };
        let plan = self.plan(&next)?;
        Ok(Some((next, plan)))
    }

    /// Selects the fallback agent in place of those that did not receive the request.
    fn fail_over(
        &self,
        decision: &mut Decision,
        results: &mut Vec<AgentResult>,
    ) -> Option<(Vec<&'a Entry>, ChatPlan)> {
        let fallback = self.fallback().filter(|_| {
            self.request.settings.fallback_on_unavailable && Instant::now() < self.context.deadline
        })?;
        let plan = self.plan(&[fallback]).inspect_err(|invalid| {
            let warning = format!("the fallback_agent was not called: {invalid}");
            decision.warnings.push(warning);
        });
        let plan = plan.ok()?;
        let causes = results.iter().filter_map(AgentResult::cause);
        decision.warnings.extend(causes.map(String::from));
        decision.unavailable = results.extract_if(.., |it| !it.is_passed_over()).collect();
        decision.round += 1;
        let selected = self.fall_back(FallbackCause::AgentUnavailable, decision);
        Some((selected, plan))
    }
}
