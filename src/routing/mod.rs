//! Routes one request: finds its candidates, asks the models, selects agents and calls them.

mod builder;
mod calls;
mod candidates;
mod chat;
mod context;
mod decide;
mod error_code;
mod estimate;
mod labels;
mod learn;
mod message;
mod outcome;
pub(crate) mod planner;
mod request;
mod rounds;
mod run;
mod settings;
mod sharing;
mod stream;

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

pub use builder::{Agent, RouterBuilder};
use candidates::Candidates;
pub(crate) use chat::{ChatFeatures, JsonFormat, RequiredFeature, ToolResult};
pub(crate) use context::{RequestContext, new_request_id, scoped_conversation_id};
pub(crate) use error_code::ErrorCode;
use indexmap::IndexMap;
use learn::LearningRequest;
pub(crate) use message::{Composer, without_file_data};
pub use outcome::{Decision, Mode, Outcome, Output, Reason, RouteError, Status};
pub(crate) use request::Request;
pub use request::RouteRequest;
pub(crate) use settings::{RoutingOverrides, RoutingSettings};
pub use sharing::ShareHistory;
pub(crate) use stream::{EventReceiver, EventSender, RouteEvent};

use crate::agent::{Scope, Turn, name_key};
use crate::chain::{Chain, ChainResult};
use crate::conversation::{Conversation, ConversationAccess, ConversationUpdate, Conversations};
use crate::decision::RequestLimits;
use crate::dispatch::{AgentResult, Executor};
use crate::learning::{Learning, RouterLabels, ScopedRouter};
use crate::limits::Limits;
use crate::registry::{Entry, Registry, Snapshot};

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
    pub(crate) learning: Option<Arc<Learning>>,
}

/// How far a request has got. The caller of [`Router::run`] owns this, so it can still tell what
/// happened after it has dropped the future.
#[derive(Default)]
pub(crate) struct Progress {
    /// The earlier turns that a model is shown.
    pub history: Vec<Turn>,
    /// The candidates, if they are not the router's own.
    pub own_candidates: Option<Arc<[Arc<Entry>]>>,
    pub decision: Option<Decision>,
    /// One for each agent of each round, once its calls have begun.
    pub results: Vec<AgentResult>,
    /// The tags of the teams whose agents the request is sent to.
    pub teams: BTreeSet<String>,
}

/// Everything that the decision and the calls of one request depend on.
struct Routing<'a> {
    router: &'a Router,
    scoped_router: &'a ScopedRouter,
    /// The agents as they were when the request began.
    snapshot: &'a Snapshot,
    labels: Option<&'a RouterLabels>,
    request: &'a Request,
    context: &'a RequestContext,
    conversation: &'a Conversation,
    candidates: &'a Candidates,
    events: Option<Arc<EventSender>>,
    /// The name keys of the agents that the next round must not select.
    excluded: HashSet<String>,
    /// What the learner is told once it is known which agents decline.
    learning: Option<(Box<LearningRequest>, Arc<ChainResult>, RequestLimits)>,
}

impl Router {
    /// Returns a builder for a router.
    pub fn builder() -> RouterBuilder {
        RouterBuilder::default()
    }

    /// Decides which agents get the request, and calls them. Dropping the future cancels the
    /// calls to the model and to every agent.
    pub async fn route(&self, request: impl Into<RouteRequest>) -> Result<Outcome, RouteError> {
        let request = self.validate(request.into())?;
        self.route_valid(&request, Scope::default()).await
    }

    /// Routes a request that was made in this process and has been validated.
    pub(crate) async fn route_valid(
        &self,
        request: &Request,
        scope: Scope,
    ) -> Result<Outcome, RouteError> {
        let context = RequestContext::in_process(request.settings.timeout(), scope);
        self.run(request, &context, &mut Progress::default(), None)
            .await
    }

    fn conversation_access(
        &self,
        request: &Request,
        context: &RequestContext,
    ) -> Option<ConversationAccess> {
        Some(ConversationAccess {
            id: request.conversation_id.clone()?,
            conversations: self.conversations.clone()?,
            owner: Arc::clone(&context.owner),
            request_id: context.request_id().to_owned(),
            deadline: context.deadline,
            lease: context.lease.clone(),
        })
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
        let router = ScopedRouter::new(request.router_name(), &context.scope);
        let labels = self.learning.as_ref().and_then(|it| it.labels(&router));
        let feedback = labels.as_ref().map(|labels| &labels.feedback);
        let access = self.conversation_access(request, context);
        let (instructions, given) = (&request.instructions, request.history.as_ref());
        let conversation =
            Conversation::load(access.as_ref(), instructions, given, &snapshot).await?;
        let request_bytes = context.lease.held();
        let candidates = Candidates::of(&snapshot, request, context, feedback, wording_is_read)?;
        if request.has_own_candidates && !candidates.direct {
            progress.own_candidates = Some(Arc::clone(&candidates.agents));
        }
        progress.history.clone_from(&conversation.window);
        let mut routing = Routing {
            router: self,
            scoped_router: &router,
            snapshot: &snapshot,
            labels: labels.as_deref(),
            request,
            context,
            conversation: &conversation,
            candidates: &candidates,
            events,
            excluded: request
                .exclude_agents
                .iter()
                .map(|it| name_key(it))
                .collect(),
            learning: None,
        };
        let (decision, selected) = routing.decide().await?;
        let decision = progress.decision.insert(decision);
        let (results, teams) = (&mut progress.results, &mut progress.teams);
        let selected = routing
            .call(selected, request_bytes, decision, results, teams)
            .await?;
        if let Some(access) = access
            && !request.dry_run
        {
            let (input, decision_input) = (&request.input, request.decision_input.as_ref());
            let results = &results[results.len() - selected.len()..];
            let update =
                ConversationUpdate::new(input, decision_input, given.cloned(), &selected, results);
            let warning = Box::pin(access.save(update)).await;
            decision.warnings.extend(warning);
        }
        let decision = std::mem::replace(decision, Decision::new(&request.settings));
        Outcome::of(
            context.id.clone(),
            request,
            decision,
            std::mem::take(results),
        )
    }
}
