//! One request's way: candidates, decide, select, dispatch.

mod builder;
mod candidates;
mod conversation;
mod decide;
mod outcome;
pub(crate) mod planner;
mod request;
mod setters;
mod settings;
mod stream;

use std::sync::Arc;

pub use builder::{Agent, RouterBuilder};
use candidates::Candidates;
use conversation::{Conversation, Exchange};
pub(crate) use conversation::{ConversationSettings, Conversations};
use indexmap::IndexMap;
pub use outcome::{Decision, Mode, Outcome, Output, Reason, RouteError, Status};
pub use request::RouteRequest;
pub(crate) use request::{Request, RequestContext};
pub(crate) use settings::RoutingSettings;
pub(crate) use stream::{Event, Events, Sink};

use crate::decision::Chain;
use crate::dispatch::{AgentResult, Call, Executor, Fallback, Job, Run, ToolExecutionMode};
use crate::json;
use crate::limits::Limits;
use crate::registry::{Entry, Registry};

/// Sends each request to the agents that a decision model selects for it.
///
/// Share it between tasks with an [`Arc`]. The crate's front page has an example.
pub struct Router {
    pub(crate) registry: Arc<Registry>,
    pub(crate) chain: Arc<Chain>,
    pub(crate) settings: RoutingSettings,
    /// The named routers' settings.
    pub(crate) routers: IndexMap<String, RoutingSettings>,
    pub(crate) limits: Limits,
    pub(crate) executor: Executor,
    pub(crate) conversations: Option<Conversations>,
}

impl Router {
    /// Starts to describe a router.
    pub fn builder() -> RouterBuilder {
        RouterBuilder::default()
    }

    /// Decides which agents get the request, and calls them. Dropping the future cancels the
    /// model's call and every agent's.
    pub async fn route(&self, request: impl Into<RouteRequest>) -> Result<Outcome, RouteError> {
        let request = request.into().checked(self)?;
        self.run(&request, &RequestContext::new(), None).await
    }

    pub(crate) async fn run(
        &self,
        request: &Request,
        origin: &RequestContext,
        sink: Option<Arc<Sink>>,
    ) -> Result<Outcome, RouteError> {
        let snapshot = self.registry.snapshot();
        let lineup = Candidates::of(&snapshot, request)?;
        let conversation = Conversation::recall(self.conversations.as_ref(), request, origin).await;
        let (mut decision, selected) = self.decide(request, origin, &lineup, &conversation).await?;
        if let Some(sink) = &sink {
            sink.send(Event::Decision(Box::new(decision.clone())));
        }
        let mut results = Vec::new();
        if !request.dry_run {
            let call = self.call(request, origin, &conversation, &decision);
            results = self
                .dispatch(request, origin, call, (&selected, &conversation), sink)
                .await;
            if let (Some(conversations), Some(id)) = (&self.conversations, &request.conversation_id)
            {
                let exchange = Exchange::new(request, &selected, &results);
                decision
                    .warnings
                    .extend(Box::pin(conversations.record(origin, id, exchange)).await);
            }
        }
        Outcome::of(origin.id.clone(), request, decision, results)
    }

    fn call(
        &self,
        request: &Request,
        origin: &RequestContext,
        conversation: &Conversation,
        decision: &Decision,
    ) -> Call {
        let fallback = decision.fallback_cause.map(|cause| {
            Arc::new(Fallback {
                cause,
                probabilities: decision.probabilities.clone(),
            })
        });
        Call {
            history: Arc::clone(&conversation.history),
            conversation_id: request
                .conversation_id
                .as_deref()
                .map(|id| origin.scoped(id)),
            context: request.context.clone(),
            fallback,
            trace: origin.trace.clone(),
            lease: origin.lease.clone(),
            ..Call::new(
                request.input.clone(),
                origin.began + request.settings.timeout,
            )
        }
    }

    async fn dispatch(
        &self,
        request: &Request,
        origin: &RequestContext,
        call: Call,
        (selected, conversation): (&[&Entry], &Conversation),
        sink: Option<Arc<Sink>>,
    ) -> Vec<AgentResult> {
        let settings = &request.settings;
        let run = Run {
            mode: settings.tool_execution_mode,
            on_error: settings.on_error,
            pass_outputs: settings.pass_outputs
                && settings.tool_execution_mode == ToolExecutionMode::Sequential,
            executor: &self.executor,
            began: origin.began,
            full_deadline: !request.shortened,
            sink: sink.map(|sink| sink as _),
        };
        let jobs = selected.iter().map(|entry| Job {
            target: &entry.target,
            state: conversation.state(entry),
        });
        let results = run.all(call, jobs.collect()).await;
        for AgentResult { agent, error, .. } in &results {
            // The message may quote the agent's reply, which no log may hold.
            if let Some(error) = error {
                let (request_id, code, status) =
                    (origin.request_id(), json::name(&error.code), error.status);
                tracing::warn!(request_id, agent, code, status, "an agent's call failed");
            }
        }
        results
    }
}
