//! Routes one request: finds its candidates, asks the models, selects agents and calls them.

mod builder;
mod candidates;
mod context;
mod conversation;
mod decide;
mod outcome;
pub(crate) mod planner;
mod request;
mod settings;
mod stream;

use std::sync::Arc;

pub use builder::{Agent, RouterBuilder};
use candidates::Candidates;
pub(crate) use context::{RequestContext, new_request_id};
use conversation::{Conversation, ConversationUpdate};
pub(crate) use conversation::{
    ConversationCounts, ConversationSettings, Conversations, LoadError, Transcript,
};
use decide::Decider;
use indexmap::IndexMap;
pub use outcome::{Decision, Mode, Outcome, Output, Reason, RouteError, Status};
pub(crate) use request::Request;
pub use request::RouteRequest;
pub(crate) use settings::{RoutingOverrides, RoutingSettings};
pub(crate) use stream::{EventReceiver, EventSender, RouteEvent};

use crate::decision::Chain;
use crate::dispatch::{AgentResult, Call, Executor, Fallback, Job, Run, ToolExecutionMode};
use crate::json;
use crate::limits::Limits;
use crate::registry::Registry;

/// Sends each request to the agents that a decision model selects for it.
///
/// Share it between tasks with an [`Arc`]. The crate's front page has an example.
pub struct Router {
    pub(crate) registry: Arc<Registry>,
    pub(crate) chain: Arc<Chain>,
    pub(crate) settings: RoutingSettings,
    /// The settings of the named routers.
    pub(crate) routers: IndexMap<String, RoutingSettings>,
    pub(crate) limits: Limits,
    pub(crate) executor: Executor,
    pub(crate) conversations: Option<Conversations>,
}

/// How far a request has got. The caller of [`Router::run`] owns this, so it can still tell what
/// happened after it has dropped the future.
#[derive(Default)]
pub(crate) struct Progress {
    pub decision: Option<Decision>,
    /// One for each selected agent, once the calls have begun.
    pub results: Vec<AgentResult>,
}

impl Router {
    /// Returns a builder for a router.
    pub fn builder() -> RouterBuilder {
        RouterBuilder::default()
    }

    /// Decides which agents get the request, and calls them. Dropping the future cancels the
    /// calls to the model and to every agent.
    pub async fn route(&self, request: impl Into<RouteRequest>) -> Result<Outcome, RouteError> {
        self.route_valid(&self.validate(request.into())?).await
    }

    /// Routes a request that was made in this process and has been validated.
    pub(crate) async fn route_valid(&self, request: &Request) -> Result<Outcome, RouteError> {
        let context = RequestContext::in_process(request.settings.timeout());
        self.run(request, &context, &mut Progress::default(), None)
            .await
    }

    /// Routes a request. With `events`, its decision and the agents' text are also sent there as
    /// they arise. If the future completes, the result takes over the contents of `progress`.
    pub(crate) async fn run(
        &self,
        request: &Request,
        context: &RequestContext,
        progress: &mut Progress,
        events: Option<Arc<EventSender>>,
    ) -> Result<Outcome, RouteError> {
        let snapshot = self.registry.snapshot();
        let wording_is_read = self.chain.reads_questions();
        let candidates = Candidates::of(&snapshot, request, wording_is_read, &context.lease)?;
        if !context.lease.take(candidates.decision_bytes(request)) {
            return Err(RouteError::out_of_memory("the decision"));
        }
        let conversation =
            Conversation::load(self.conversations.as_ref(), request, context).await?;
        let decider = Decider {
            chain: &self.chain,
            request,
            context,
            candidates: &candidates,
            conversation: &conversation,
        };
        let (decision, selected) = decider.decide().await?;
        let calls = concurrent_calls(request, selected.len());
        // A small reply then fits in place of its connection, even if the budget has filled up.
        if !context.lease.prepay(calls * self.limits.connection_bytes()) {
            return Err(RouteError::out_of_memory("the calls to the agents"));
        }
        if let Some(events) = &events {
            events.send(RouteEvent::Decision(Box::new(decision.clone())));
        }
        let decision = progress.decision.insert(decision);
        let results = &mut progress.results;

        if !request.dry_run {
            let call = agent_call(request, context, &conversation, decision);
            let jobs = selected.iter().map(|entry| Job {
                target: &entry.target,
                state: conversation.state(entry),
            });
            let run = self.run_options(request, context, events);
            run.all(call, jobs.collect(), results).await;
            log_failures(results, context);
            if let (Some(conversations), Some(id)) = (&self.conversations, &request.conversation_id)
            {
                let update = ConversationUpdate::new(request, &selected, results);
                let warning = Box::pin(conversations.save(context, id, update)).await;
                decision.warnings.extend(warning);
            }
        }
        let decision = std::mem::replace(decision, Decision::new(&request.settings));
        Outcome::of(
            context.id.clone(),
            request,
            decision,
            std::mem::take(results),
        )
    }

    fn run_options(
        &self,
        request: &Request,
        context: &RequestContext,
        events: Option<Arc<EventSender>>,
    ) -> Run<'_> {
        let settings = &request.settings;
        Run {
            mode: settings.tool_execution_mode,
            on_error: settings.on_error,
            pass_outputs: settings.pass_outputs
                && settings.tool_execution_mode == ToolExecutionMode::Sequential,
            executor: &self.executor,
            started: context.started,
            full_deadline: request.has_full_timeout,
            sink: events.map(|events| events as _),
        }
    }
}

fn concurrent_calls(request: &Request, selected: usize) -> usize {
    if request.dry_run {
        0
    } else if request.settings.tool_execution_mode == ToolExecutionMode::Sequential {
        selected.min(1)
    } else {
        selected
    }
}

/// Builds what every selected agent is sent.
fn agent_call(
    request: &Request,
    context: &RequestContext,
    conversation: &Conversation,
    decision: &Decision,
) -> Call {
    let fallback = decision.fallback_cause.map(|cause| {
        Arc::new(Fallback {
            cause,
            probabilities: decision.probabilities.clone(),
        })
    });
    let conversation_id = request.conversation_id.as_deref();
    Call {
        history: Arc::clone(&conversation.history),
        conversation_id: conversation_id.map(|id| context.scoped_conversation_id(id)),
        context: request.context.clone(),
        fallback,
        trace: context.trace.clone(),
        lease: context.lease.clone(),
        ..Call::new(request.input.clone(), context.deadline)
    }
}

fn log_failures(results: &[AgentResult], context: &RequestContext) {
    for result in results {
        // The message is not logged, because it may quote the agent's reply.
        if let Some(error) = &result.error {
            tracing::warn!(
                request_id = context.request_id(),
                agent = result.agent,
                code = json::name(&error.code),
                status = error.status,
                "an agent's call failed"
            );
        }
    }
}
