//! The one way into the router for every front end. It authenticates callers, limits the requests
//! in flight, sets each request's deadline, records how it ends, and runs the background tasks. It
//! knows nothing about HTTP.

mod admission;
mod agents;
mod auth;
mod conversations;
mod decision_log;
mod decision_record;
mod decisions;
mod ending;
mod error;
mod feedback;
mod learning_report;
mod metrics;
mod recorder;
mod route;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::task::JoinSet;

use self::admission::Capacity;
pub(crate) use self::admission::{Admission, Allowance, Upload, peak_in_flight};
use self::auth::Keys;
pub(crate) use self::auth::{Admin, KeyView, Operator, Principal};
use self::decision_log::DecisionLog;
pub(crate) use self::decisions::LoggedDecision;
pub(crate) use self::ending::SelectedAgents;
pub(crate) use self::error::{ErrorCode, ServiceError};
pub(crate) use self::feedback::{LabelView, NewFeedback, SavedFeedback};
pub(crate) use self::learning_report::LearningReport;
use self::metrics::Gauges;
use self::recorder::Recorder;
pub(crate) use self::route::{Arrival, RouteStream};
use crate::agent::{AgentSpec, Scope};
use crate::config::{Config, ServerSettings, StartError};
use crate::learning::Learning;
use crate::limits::Limits;
use crate::registry::Edit;
use crate::routing::{Conversations, Router};
use crate::store::Store;
pub(crate) use crate::store::{Cursor, DecisionFilter, LabelFilter};

/// How long start-up waits for the config file's agents to describe themselves. Those that are up
/// answer within this time, so the first request finds them.
const DISCOVERY_GRACE: Duration = Duration::from_secs(1);

pub(crate) struct Service {
    router: Router,
    store: Arc<Store>,
    conversations: Conversations,
    learning: Arc<Learning>,
    settings: ServerSettings,
    keys: Keys,
    capacity: Capacity,
    recorder: Recorder,
    /// Agent discovery, syncing with the store, learning, and writing and pruning records.
    background: Mutex<JoinSet<()>>,
    draining: AtomicBool,
}

impl Service {
    /// Opens the store, loads the models, registers `agents` and starts the background tasks.
    pub(crate) async fn start(
        config: &Config,
        agents: Vec<AgentSpec>,
    ) -> Result<Arc<Self>, StartError> {
        let store = config.open_store().await?;
        let mut router = config.router(&store).await?;
        if !agents.is_empty() {
            let edit = Edit::Create {
                specs: agents,
                is_array: true,
            };
            router.registry.write(edit, Scope::default()).await?;
        }
        let conversations = Conversations::new(Arc::clone(&store), config.conversations);
        router.conversations = Some(conversations.clone());
        let capacity = Capacity::new(&config.limits);
        let keys = Keys::new(&config.keys, &capacity);
        let scopes = keys.scopes_within(&Scope::default());
        let learning = router.open_learning(&store, scopes).await?;
        let decisions = Arc::new(DecisionLog::new(config.decisions, Arc::clone(&store)));

        let mut background = JoinSet::new();
        for (index, spec) in config.agents.iter().enumerate() {
            background.spawn(Arc::clone(&router.registry).discover_configured(index, spec.clone()));
        }
        let all_discovered = async { while background.join_next().await.is_some() {} };
        tokio::time::timeout(DISCOVERY_GRACE, all_discovered)
            .await
            .ok();
        background.spawn(Arc::clone(&router.registry).sync());
        background.spawn(conversations.clone().sweep());
        background.spawn(Arc::clone(&learning).run());
        background.spawn(Arc::clone(&decisions).run());

        Ok(Arc::new(Self {
            router,
            store,
            conversations,
            learning,
            settings: config.server.clone(),
            keys,
            capacity,
            recorder: Recorder::new(decisions, config.server.record_inputs),
            background: Mutex::new(background),
            draining: AtomicBool::new(false),
        }))
    }

    /// Marks the service as shutting down. It keeps serving the requests that still arrive.
    pub(crate) fn begin_draining(&self) {
        self.draining.store(true, Relaxed);
    }

    pub(crate) fn is_draining(&self) -> bool {
        self.draining.load(Relaxed)
    }

    /// Stops the background tasks and closes the store.
    pub(crate) async fn shutdown(&self) {
        self.background.lock().await.shutdown().await;
        self.conversations.finish_saves().await;
        if !self.recorder.decisions.flush().await {
            tracing::warn!("the last decisions could not be stored");
        }
        self.learning.flush().await;
        self.store.close().await;
    }

    pub(crate) fn settings(&self) -> &ServerSettings {
        &self.settings
    }

    pub(crate) fn limits(&self) -> &Limits {
        &self.router.limits
    }

    pub(crate) fn agent_count(&self) -> usize {
        self.router.registry.snapshot().all().len()
    }

    /// The decision models, in the order in which they are asked.
    pub(crate) fn model_names(&self) -> impl Iterator<Item = &str> {
        let stages = self.router.chain.stages().iter();
        stages.map(|stage| stage.model.name())
    }

    /// The names of the config file's `[routers.NAME]` sections.
    pub(crate) fn router_names(&self) -> impl Iterator<Item = &str> {
        self.router.routers.keys().map(String::as_str)
    }

    /// Whether the server has keys. Without any, every caller is an anonymous admin.
    pub(crate) fn has_keys(&self) -> bool {
        !self.keys.is_empty()
    }

    /// Identifies a caller that may route, and counts the request against its key's rate limit.
    pub(crate) fn authenticate(&self, key: Option<&str>) -> Result<Principal, ServiceError> {
        self.keys.authenticate(key)
    }

    /// Like [`Self::authenticate`], for an operation that needs the role `admin`.
    pub(crate) fn authenticate_admin(&self, key: Option<&str>) -> Result<Admin, ServiceError> {
        self.keys.authenticate_admin(key)
    }

    /// Starts a route's request counts for these statuses at 0, so that an alert sees the first one.
    pub(crate) fn start_request_counts(&self, route: &str, statuses: &[u16]) {
        for &status in statuses {
            self.recorder.metrics.start_series(route.into(), status);
        }
    }

    /// Counts a request of any kind that a front end has answered, or that its client abandoned.
    pub(crate) fn count_request(&self, route: Arc<str>, status: u16, elapsed: Duration) {
        self.recorder.metrics.count_request(route, status, elapsed);
    }

    pub(crate) async fn learning_report(&self, admin: &Admin) -> LearningReport {
        self.learning.flush().await;
        self.learning_within(admin.scope())
    }

    fn learning_within(&self, scope: &Scope) -> LearningReport {
        LearningReport::new(
            &self.router,
            &self.learning,
            &self.keys.scopes_within(scope),
        )
    }

    /// Returns every metric in the OpenMetrics text format.
    pub(crate) fn metrics(&self, _: &Operator) -> String {
        self.recorder.metrics.encode(&Gauges {
            agents: &self.router.registry.snapshot(),
            chain: &self.router.chain,
            in_flight: self.capacity.in_flight(),
            buffered_bytes: self.capacity.buffered_bytes(),
            store_up: self.store.is_up(),
            conversations: self.conversations.counts(),
            dropped_decisions: self.recorder.decisions.dropped.load(Relaxed),
            dropped_lessons: self.learning.queue.dropped.load(Relaxed),
            learning: &self.learning_within(&Scope::default()),
        })
    }
}
