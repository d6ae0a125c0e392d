//! Turns a configuration into a working router. After a reload, that router takes over the parts of
//! the running one whose settings are the same.

use std::collections::HashSet;
use std::sync::Arc;

use super::{Config, KeyRole};
use crate::agent::{AgentSpec, NO_EXAMPLES_WARNING, name_key};
use crate::chain::{Chain, ChainSettings, LlmSettings, ModelKind, ModelSettings};
use crate::decision::{Llm, ModelError};
use crate::dispatch::Executor;
use crate::examples::ExampleWriter;
use crate::json::Invalid;
use crate::learning::LabelError;
use crate::outbound::AgentClient;
use crate::protocols::describes_itself;
use crate::registry::{Entry, Registry, RegistryError, RegistrySettings};
use crate::routing::Router;
use crate::store::{Store, StoreError};

#[derive(Debug, thiserror::Error)]
pub(crate) enum StartError {
    #[error("cannot open the store {url}: {error}")]
    Store { url: String, error: StoreError },
    #[error("cannot load the decision model: {0}")]
    Model(#[from] ModelError),
    #[error("cannot load the agents: {0}")]
    Agents(#[from] RegistryError),
    #[error("cannot load the labels: {0}")]
    Labels(#[from] LabelError),
    #[error("cannot start server.worker_threads: {0}")]
    Workers(#[from] std::io::Error),
}

/// A router that is in use, with the configuration that it was built from.
#[derive(Clone, Copy)]
pub(crate) struct Running<'a> {
    pub config: &'a Config,
    pub router: &'a Router,
}

impl Config {
    /// Loads the configured decision models.
    pub(crate) async fn chain(
        &self,
        store: Option<&Arc<Store>>,
        running: Option<&Chain>,
    ) -> Result<Chain, StartError> {
        let local = [ModelSettings::default()];
        let models = if self.models.is_empty() {
            &local[..]
        } else {
            &self.models
        };
        let settings = ChainSettings {
            models,
            cache: self.cache,
            breaker: self.breaker,
            secrets: &self.secrets,
            tls: &self.tls,
        };
        Ok(Chain::load(settings, store, running).await?)
    }

    /// Returns `[llm]` if it is to write examples, which only the local encoder reads.
    pub(crate) fn example_llm(&self) -> Option<&LlmSettings> {
        let llm = self.llm.as_ref();
        llm.filter(|llm| llm.write_examples && self.uses_encoder())
    }

    fn uses_encoder(&self) -> bool {
        self.models.is_empty() || self.models.iter().any(ModelSettings::uses_encoder)
    }

    pub(crate) fn example_writer(&self, chain: &Arc<Chain>) -> Option<ExampleWriter> {
        let settings = self.example_llm()?;
        let admins = self.keys.iter().filter(|key| key.role == KeyRole::Admin);
        Some(ExampleWriter {
            llm: Llm::new(&settings.remote, &self.secrets, &self.tls),
            chain: Arc::clone(chain),
            readers: admins.map(|key| key.scope.clone()).collect(),
        })
    }

    /// Whether the local model is left with nothing but the description of an agent without examples.
    pub(crate) fn needs_own_examples(&self) -> bool {
        let learns = |model: &ModelSettings| model.learning.is_some_and(|it| it.learn);
        self.llm.is_none() && self.uses_encoder() && !self.models.iter().any(learns)
    }

    /// Makes `[llm]` the last decision model, unless it is one already.
    pub(crate) fn add_llm_to_models(&mut self) {
        let mut entries = self.tree["models"].as_array().into_iter().flatten();
        if let Some(llm) = &self.llm
            && !entries.any(|entry| entry["kind"] == "llm")
        {
            self.models.push(ModelSettings {
                kind: ModelKind::Remote(Box::new(llm.remote.clone())),
                ..ModelSettings::default()
            });
        }
    }

    /// Returns a warning for each agent in the config file whose timeout can never be reached, and one
    /// for all that lack examples.
    pub(crate) fn agent_warnings(&self) -> Vec<String> {
        let warnings = self.agents.iter().enumerate().filter_map(|(index, spec)| {
            let warning = self.timeout_warning(spec)?;
            Some(match spec.name.as_str() {
                "" => format!("agents[{index}]: {warning}"),
                name => format!("the agent {name}: {warning}"),
            })
        });
        let mut agents = self.agents.iter();
        let lacks_examples = self.needs_own_examples()
            && agents.any(|spec| spec.examples.is_empty() && !describes_itself(spec.protocol));
        let no_examples = lacks_examples.then(|| NO_EXAMPLES_WARNING.to_owned());
        warnings.chain(no_examples).collect()
    }

    /// Returns a warning if the agent is given a timeout that is longer than any request may take.
    pub(crate) fn timeout_warning(&self, agent: &AgentSpec) -> Option<String> {
        let named = self.routers.values().map(|router| router.timeout_ms);
        let longest = named.fold(self.routing.timeout_ms, Ord::max);
        (agent.sets_timeout && agent.timeout_ms > longest).then(|| {
            format!(
                "timeout_ms is {}, but a request ends after {longest} ms; raise routing.timeout_ms \
                 to give the agent that long",
                agent.timeout_ms,
            )
        })
    }

    pub(crate) async fn open_store(&self) -> Result<Arc<Store>, StartError> {
        let store = Store::open(&self.store).await;
        store.map(Arc::new).map_err(|error| StartError::Store {
            url: self.secrets.clean(&self.store.to_string()),
            error,
        })
    }

    /// Builds the service's router, with the agents of the config file and those in the store.
    pub(crate) async fn router(
        &self,
        store: &Arc<Store>,
        running: Option<Running<'_>>,
    ) -> Result<Router, StartError> {
        for warning in self.agent_warnings() {
            tracing::warn!("{warning}");
        }
        let rules = RegistrySettings {
            limits: self.limits,
            breaker: self.breaker,
            client: Some(self.agent_client(running)),
            generates_examples: self.example_llm().is_some(),
            teams: self.teams.clone(),
            reserved_names: self.names_in_routers(),
        };
        let mut configured = Vec::new();
        for index in 0..self.agents.len() {
            let entry = self.configured_agent(index, &rules, running).await;
            configured.push(entry.map_err(RegistryError::from)?.map(Arc::new));
        }
        let Some(Running { router, .. }) = running else {
            return self
                .router_with_agents(configured, Some(Arc::clone(store)), rules)
                .await;
        };
        let chain = Arc::new(self.chain(Some(store), Some(&router.chain)).await?);
        let registry = router
            .registry
            .reopen(configured, Arc::clone(&chain), rules);
        Ok(self.router_of(registry.await?, chain, router.executor.clone()))
    }

    /// Returns the normalised names that the routers' settings refer to.
    fn names_in_routers(&self) -> HashSet<String> {
        let mut names = HashSet::new();
        for router in self.routers.values().chain([&self.routing]) {
            let listed = router.agents.as_deref().unwrap_or_default();
            names.extend(listed.iter().map(|name| name_key(name)));
            names.extend(router.fallback_agent.as_deref().map(name_key));
            names.extend(router.merge_agent.as_deref().map(name_key));
        }
        names
    }

    /// Builds a router for the given agents, with this configuration's settings and models.
    pub(crate) async fn router_with_agents(
        &self,
        configured: Vec<Option<Arc<Entry>>>,
        store: Option<Arc<Store>>,
        rules: RegistrySettings,
    ) -> Result<Router, StartError> {
        let chain = Arc::new(self.chain(store.as_ref(), None).await?);
        let registry = Registry::open(configured, store, Arc::clone(&chain), rules).await?;
        let executor = self.server.worker_threads.map(Executor::pool).transpose()?;
        Ok(self.router_of(registry, chain, executor.unwrap_or_default()))
    }

    pub(crate) fn router_of(
        &self,
        registry: Arc<Registry>,
        chain: Arc<Chain>,
        executor: Executor,
    ) -> Router {
        Router {
            registry,
            chain,
            settings: self.routing.clone(),
            routers: self.routers.clone(),
            limits: self.limits,
            executor,
            llm: (self.llm.as_ref()).map(|it| Llm::new(&it.remote, &self.secrets, &self.tls)),
            conversations: None,
            learning: None,
        }
    }

    /// Keeping the running client keeps the agents' connections, sessions and tokens.
    fn agent_client(&self, running: Option<Running>) -> Arc<AgentClient> {
        let (guard, proxy) = (&self.server.guard, &self.server.agent_proxy);
        let max_reply_bytes = self.limits.max_reply_bytes;
        if let Some(Running { config, router }) = running
            && (guard, proxy) == (&config.server.guard, &config.server.agent_proxy)
            && (&self.tls, max_reply_bytes) == (&config.tls, config.limits.max_reply_bytes)
            && let Some(client) = &router.registry.rules.client
        {
            return Arc::clone(client);
        }
        let client = AgentClient::new(guard.clone(), proxy.as_ref(), &self.tls, max_reply_bytes);
        Arc::new(client)
    }

    /// Returns the entry of the config file's agent at `index`, unless its name has yet to be discovered.
    async fn configured_agent(
        &self,
        index: usize,
        rules: &RegistrySettings,
        running: Option<Running<'_>>,
    ) -> Result<Option<Entry>, Invalid> {
        let spec = &self.agents[index];
        let mut same_name = None;
        if let Some(Running { config, router }) = running {
            let is_same = |&old: &usize| config.tree["agents"][old] == self.tree["agents"][index];
            if let Some(old) = std::iter::once(index)
                .chain(0..config.agents.len())
                .find(is_same)
                && let Some(entry) = router.registry.configured(old).await
            {
                let entry = entry.with_rules(rules, &router.registry.rules)?;
                return Ok(Some(entry.configured_at(index)));
            }
            same_name = router.registry.snapshot().get(&spec.name).cloned();
        }
        let entry = || Entry::configured(spec.clone(), index, same_name.as_deref(), rules);
        (!spec.name.is_empty()).then(entry).transpose()
    }
}
