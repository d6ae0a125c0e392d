//! Routes one request: finds its candidates, asks the models, selects agents and calls them.

mod builder;
mod calls;
mod candidates;
mod chat;
mod context;
mod decide;
mod effects;
mod error_code;
mod estimate;
mod labels;
mod learn;
mod merge;
mod message;
mod outcome;
pub(crate) mod planner;
mod request;
mod rounds;
mod run;
mod settings;
mod sharing;
mod split;
mod stream;

use std::collections::{BTreeSet, HashSet};
use std::pin::pin;
use std::sync::Arc;

pub use builder::{Agent, RouterBuilder};
use candidates::Candidates;
pub(crate) use chat::{ChatFeatures, JsonFormat, RequiredFeature, ToolResult};
pub(crate) use context::{RequestContext, new_request_id};
pub(crate) use effects::{Effect, Effects};
pub(crate) use error_code::ErrorCode;
use indexmap::IndexMap;
use learn::LearningRequest;
use message::Composer;
pub(crate) use message::without_file_data;
pub use outcome::{Decision, Mode, Outcome, Output, Reason, RouteError, Status};
pub use request::RouteRequest;
pub(crate) use request::{MAX_CONVERSATION_ID_BYTES, Request};
pub(crate) use settings::{RoutingOverrides, RoutingSettings};
pub use sharing::ShareHistory;
pub(crate) use stream::{EventReceiver, EventSender, RouteEvent};

use crate::agent::{Scope, Turn, name_key};
use crate::chain::{Chain, ChainResult};
use crate::conversation::{Conversation, Conversations, OpenTurn, TurnRequest};
use crate::decision::{Llm, RequestLimits};
use crate::dispatch::{AgentResult, Executor};
use crate::json::Invalid;
use crate::learning::{Learning, RouterLabels, ScopedRouter};
use crate::limits::Limits;
use crate::mutex::lock;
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
    /// The model that splits requests.
    pub(crate) llm: Option<Llm>,
    pub(crate) conversations: Option<Arc<Conversations>>,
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
    snapshot: &'a Arc<Snapshot>,
    labels: Option<&'a RouterLabels>,
    request: &'a Request,
    context: &'a RequestContext,
    conversation: &'a Conversation,
    /// `None` if nothing of the request is stored.
    turn: Option<&'a OpenTurn>,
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

    /// Returns a router's candidates for the keys of one scope.
    pub(crate) fn candidates(
        &self,
        router: Option<&str>,
        scope: &Scope,
    ) -> Result<Arc<[Arc<Entry>]>, Invalid> {
        let settings = self.settings_of(router)?;
        Ok(Candidates::of_settings(&self.registry.snapshot(), scope, settings).agents)
    }

    /// Loads the request's conversation. A chat has one even if it names none.
    async fn open_turn(
        &self,
        request: &Request,
        context: &RequestContext,
        agents: &Arc<Snapshot>,
    ) -> Result<(Option<OpenTurn>, Conversation), RouteError> {
        let (instructions, supplied) = (&request.instructions, request.history.as_ref());
        let is_stored = request.conversation_id.is_some() || request.chat.is_some();
        let Some(conversations) = self.conversations.as_ref().filter(|_| is_stored) else {
            return Ok((None, Conversation::supplied(instructions, supplied)));
        };
        let turn = TurnRequest {
            conversations: Arc::clone(conversations),
            registry: Arc::clone(&self.registry),
            agents: Arc::clone(agents),
            owner: Arc::clone(&context.owner),
            id: request.conversation_id.clone(),
            input: request.input.clone(),
            decision_input: request.decision_input.clone(),
            context: request.context.clone(),
            origin: context.origin.clone(),
            request_id: context.request_id().to_owned(),
            deadline: context.deadline,
            lease: context.lease.clone(),
        };
        let opening = OpenTurn::open(turn, instructions, supplied.map(AsRef::as_ref));
        let (turn, conversation) = Box::pin(opening).await?;
        if request.continues && turn.is_first() {
            let rule = "names no conversation of this key, or one that has expired; leave it out to begin a new one";
            return Err(Invalid::field("conversation_id", rule).into());
        }
        let is_loaded = conversation.warning.is_none();
        if is_loaded && (request.answers.as_ref()).is_some_and(|it| !conversation.has_open(it)) {
            let rule = "asked a question that has been answered or dropped since; leave out its id to begin another";
            return Err(Invalid::field("the task", rule).into());
        }
        Ok(((!request.dry_run).then_some(turn), conversation))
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
        let (turn, conversation) = self.open_turn(request, context, &snapshot).await?;
        // Each call copies the history once more if it has empty turns to leave out.
        let copies = 2 - usize::from(conversation.history.iter().all(Turn::has_text));
        let request_bytes = copies * context.lease.held();
        let mut composer = (request.chat.as_ref()).map(|it| Composer::new(it, context));
        if let Some(events) = &events {
            *lock(&events.composer) = composer.take();
        }
        let routed = async {
            let candidates =
                Candidates::of(&snapshot, request, context, feedback, wording_is_read)?;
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
                turn: turn.as_ref(),
                candidates: &candidates,
                events: events.clone(),
                excluded: HashSet::from_iter(request.exclude_agents.iter().map(|it| name_key(it))),
                learning: None,
            };
            let (decision, selected) = match (&turn, pin!(routing.decide())) {
                (Some(turn), deciding) => turn.during(deciding).await?,
                (None, deciding) => deciding.await?,
            };
            let decision = progress.decision.insert(decision);
            let (results, teams) = (&mut progress.results, &mut progress.teams);
            (routing.call(selected, request_bytes, decision, results, teams)).await?;
            Ok::<_, RouteError>((decision, results))
        };
        let routed = routed.await;
        if let (Err(_), Some(turn)) = (&routed, &turn) {
            turn.undo().await;
        }
        let (decision, results) = routed?;
        let finish = |composer: &mut Composer| composer.finish(&decision.selected, results);
        if let Some(events) = events {
            events.compose(finish);
            composer = lock(&events.composer).take();
        } else if let Some(composer) = &mut composer {
            finish(composer);
        }
        if let Some(turn) = turn {
            let returned = composer.as_ref().filter(|it| !it.has_parts);
            let returned = returned.map(Composer::returned);
            let saving = turn.save(&conversation, results, returned.as_ref());
            decision.warnings.extend(Box::pin(saving).await);
        }
        let message = composer.map(|it| it.text);
        let decision = std::mem::replace(decision, Decision::new(&request.settings));
        let results = std::mem::take(results);
        let outcome = Outcome::of(context.id.clone(), request, decision, results)?;
        Ok(Outcome { message, ..outcome })
    }
}
