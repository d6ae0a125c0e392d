//! `merge_agent`, which combines several answers into one.

use std::sync::Arc;

use indexmap::IndexMap;
use tokio::time::Instant;

use super::Routing;
use super::candidates::named_agent;
use super::chat::ChatPlan;
use super::run::Run;
use crate::dispatch::AgentResult;
use crate::protocols::is_sent;
use crate::registry::Entry;

/// The merge gets this fraction of the time that is left, unless its own timeout is shorter.
const TIME_DIVISOR: u32 = 4;

impl Routing<'_> {
    /// Returns the agent that is to merge the answers of this many calls.
    pub(super) fn merge_agent(
        &self,
        calls: usize,
        warnings: &mut Vec<String>,
    ) -> Option<Arc<Entry>> {
        let name = self.request.settings.merge_agent.as_deref();
        let name = name.filter(|_| calls > 1)?;
        // The router's own merge agent serves every key.
        let agents = match self.request.has_own_merge_agent {
            true => &self.snapshot.within(&self.context.scope),
            false => self.snapshot,
        };
        let agent = named_agent("merge_agent", Some(name), agents, warnings)?;
        if !is_sent(&agent.spec, "previous") {
            let warning =
                format!("the merge_agent {name:?} needs a body that uses {{{{previous}}}}");
            warnings.push(warning);
            return None;
        }
        (!self.is_excluded(&agent)).then_some(agent)
    }

    /// Returns the deadline of the calls whose answers this agent is to merge.
    pub(super) fn deadline_before(&self, merge_agent: &Entry) -> Instant {
        let deadline = self.context.deadline;
        let share = deadline.saturating_duration_since(Instant::now()) / TIME_DIVISOR;
        deadline - share.min(merge_agent.target.timeout)
    }

    /// Calls the agent if there are several answers, and returns a warning if that gives none.
    pub(super) async fn merge(
        &self,
        agent: &Entry,
        results: &mut Vec<AgentResult>,
    ) -> Option<String> {
        let answers = results.iter();
        let answers = answers.filter_map(|it| Some((it.agent.clone(), it.output()?.clone())));
        let answers = IndexMap::from_iter(answers);
        if answers.len() < 2 {
            return None;
        }
        if let Some(events) = &self.events {
            events.compose(|it| it.select([&agent.spec.name].into_iter()));
        }
        let run = Run {
            routing: self,
            plan: &ChatPlan::default(),
            fallback: None,
            deadline: self.context.deadline,
            is_streamed: true,
        };
        let result = results.push_mut(AgentResult {
            is_merge: true,
            ..AgentResult::pending(&agent.spec.name)
        });
        run.call(agent, answers, result).await;
        let cause = result.cause().unwrap_or("the merge_agent declined");
        (result.reply.is_none()).then(|| format!("the answers were not merged: {cause}"))
    }
}
