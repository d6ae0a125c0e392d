//! The entry point to the router for every front end. It authenticates callers, limits the requests
//! in flight, sets each request's deadline, records how it ends, and runs the background tasks. It
//! knows nothing about HTTP.

mod admission;
mod agents;
mod attempts;
mod auth;
mod conversations;
mod decision_log;
mod decision_record;
mod decisions;
mod ending;
mod erasure;
mod error;
mod export;
mod feedback;
mod import;
mod learning_report;
mod metrics;
mod recent_messages;
mod recording;
mod reload;
mod route;
mod runs;
mod team_view;

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tokio::sync::{Mutex, mpsc};
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout, timeout_at};

use self::admission::Capacity;
pub(crate) use self::admission::{Admission, Allowance, peak_in_flight};
pub(crate) use self::agents::Candidates;
use self::attempts::Attempts;
use self::auth::Keys;
pub(crate) use self::auth::{Admin, KeyView, Monitor, Operator, Principal};
use self::decision_log::DecisionLog;
pub(crate) use self::decisions::LoggedDecision;
pub(crate) use self::ending::SelectedAgents;
pub(crate) use self::error::ServiceError;
pub(crate) use self::export::Export;
pub(crate) use self::feedback::{LabelView, NewFeedback, SavedFeedback};
pub(crate) use self::import::{ImportReport, ImportRequest};
pub(crate) use self::learning_report::LearningReport;
use self::metrics::Metrics;
pub(crate) use self::recent_messages::OwnMessages;
use self::recent_messages::RecentMessages;
pub(crate) use self::reload::ReloadRequest;
pub(crate) use self::route::{Arrival, RouteStream};
use self::runs::Runs;
pub(crate) use self::runs::{Claim, Run, Task, TaskEvent, TaskState};
use crate::agent::{AgentSpec, Scope};
pub(crate) use crate::config::ConfigChanges;
use crate::config::{Config, Running, ServerSettings, StartError};
use crate::conversation::Conversations;
use crate::examples::Generator;
use crate::learning::Learning;
use crate::limits::Limits;
use crate::registry::{Edit, Editor};
pub(crate) use crate::routing::ErrorCode;
use crate::routing::Router;
use crate::store::Store;
pub(crate) use crate::store::{Cursor, DecisionFilter, Erased, LabelFilter};

/// How long start-up and a reload wait for the config file's agents to describe themselves. Those that
/// are up answer within this time, so the first request finds them.
const DISCOVERY_GRACE: Duration = Duration::from_secs(1);

/// The service under one configuration.
pub(crate) struct Service {
    config: Config,
    router: Router,
    learning: Arc<Learning>,
    /// `None` unless an LLM writes examples.
    generator: Option<Arc<Generator>>,
    keys: Keys,
    /// Agent discovery, syncing with the store, learning, and writing examples.
    tasks: Mutex<JoinSet<()>>,
    shared: Arc<Shared>,
    /// The service that replaces this one after a reload.
    successor: OnceLock<Arc<Self>>,
}

/// The parts that last from start-up to shutdown, whatever is reloaded.
struct Shared {
    store: Arc<Store>,
    conversations: Arc<Conversations>,
    capacity: Capacity,
    metrics: Metrics,
    decisions: Arc<DecisionLog>,
    recent_messages: RecentMessages,
    runs: Arc<Runs>,
    attempts: Attempts,
    /// Sweeping conversations and runs, following erasures, and writing and pruning the decision log.
    tasks: Mutex<JoinSet<()>>,
    draining: AtomicBool,
    reload_requests: mpsc::Sender<ReloadRequest>,
}

impl Service {
    /// Opens the store, loads the models, registers `agents` and starts the background tasks.
    /// `max_in_flight` overrides the configured limit.
    pub(crate) async fn start(
        config: Config,
        agents: Vec<AgentSpec>,
        max_in_flight: usize,
        reload_requests: mpsc::Sender<ReloadRequest>,
    ) -> Result<Arc<Self>, StartError> {
        let store = config.open_store().await?;
        let conversations = Conversations::new(Arc::clone(&store), config.conversations);
        let decisions = Arc::new(DecisionLog::new(config.decisions, Arc::clone(&store)));
        let runs = Runs::new(&store, &config.limits);
        let mut tasks = JoinSet::new();
        tasks.spawn(Arc::clone(&runs).maintain());
        tasks.spawn(Arc::clone(&conversations).run());
        tasks.spawn(Arc::clone(&decisions).run());
        let shared = Arc::new(Shared {
            store,
            conversations,
            capacity: Capacity::new(max_in_flight, &config.limits),
            metrics: Metrics::default(),
            decisions,
            recent_messages: recent_messages::cache(),
            runs,
            attempts: attempts::cache(),
            tasks: Mutex::new(tasks),
            draining: AtomicBool::new(false),
            reload_requests,
        });
        let following = Arc::clone(&shared).follow_erasures();
        shared.tasks.lock().await.spawn(following);
        let service = Self::build(config, shared, None).await?;
        if !agents.is_empty() {
            let edit = Edit::Create {
                specs: agents,
                is_array: true,
            };
            let registry = &service.router.registry;
            registry.write(edit, Editor::default()).await?;
        }
        Ok(service)
    }

    /// Builds the service for a configuration, and reuses the unchanged parts of the `running` one.
    async fn build(
        config: Config,
        shared: Arc<Shared>,
        running: Option<&Self>,
    ) -> Result<Arc<Self>, StartError> {
        let running_router = running.map(|it| Running {
            config: &it.config,
            router: &it.router,
        });
        let mut router = config.router(&shared.store, running_router).await?;
        router.conversations = Some(Arc::clone(&shared.conversations));
        let keys = Keys::new(&config.keys, &shared.capacity, running.map(|it| &it.keys));
        let scopes = keys.scopes_within(&Scope::default());
        let learning = running.map(|it| &*it.learning);
        let opening = router.open_learning(&shared.store, scopes, learning);
        let learning = opening.await?;
        let generator = config.example_writer(&router.chain).map(|writer| {
            let (registry, store) = (Arc::clone(&router.registry), Arc::clone(&shared.store));
            Arc::new(Generator::new(writer, registry, store))
        });

        let mut tasks = JoinSet::new();
        for (index, spec) in config.agents.iter().enumerate() {
            tasks.spawn(Arc::clone(&router.registry).discover_configured(index, spec.clone()));
        }
        let all_discovered = async { while tasks.join_next().await.is_some() {} };
        timeout(DISCOVERY_GRACE, all_discovered).await.ok();
        tasks.spawn(Arc::clone(&router.registry).sync());
        tasks.spawn(Arc::clone(&learning).run());
        if let Some(generator) = &generator {
            tasks.spawn(Arc::clone(generator).run());
        }

        Ok(Arc::new(Self {
            config,
            router,
            learning,
            generator,
            keys,
            tasks: Mutex::new(tasks),
            shared,
            successor: OnceLock::new(),
        }))
    }

    /// Marks the service as shutting down. It keeps serving the requests that still arrive.
    pub(crate) fn begin_draining(&self) {
        self.shared.draining.store(true, Relaxed);
    }

    pub(crate) fn is_draining(&self) -> bool {
        self.shared.draining.load(Relaxed)
    }

    /// Stops the background tasks and closes the store. Rewriting its file may take until the `deadline`.
    pub(crate) async fn shutdown(&self, deadline: Instant) {
        self.shared.tasks.lock().await.shutdown().await;
        self.shared.conversations.finish_saves().await;
        if !self.shared.decisions.flush().await {
            tracing::warn!("the last decisions could not be stored");
        }
        self.stop_tasks().await;
        let error = match timeout_at(deadline, self.shared.store.vacuum_if_due()).await {
            Ok(result) => result.err().map(|error| error.to_string()),
            Err(_) => Some("server.shutdown_timeout_ms has passed".into()),
        };
        if let Some(error) = error {
            tracing::warn!(
                error,
                "parts of erased data may stay in the store's file until the next stop"
            );
        }
        self.shared.store.close().await;
    }

    /// Stops this service's own tasks, once it has learned from its requests so far.
    async fn stop_tasks(&self) {
        self.learning.flush().await;
        self.tasks.lock().await.shutdown().await;
    }

    pub(crate) fn settings(&self) -> &ServerSettings {
        &self.config.server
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

    pub(crate) fn runs(&self) -> &Arc<Runs> {
        &self.shared.runs
    }

    pub(crate) fn keys(&self) -> &Keys {
        &self.keys
    }
}
