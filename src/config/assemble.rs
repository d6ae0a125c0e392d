//! Turns a configuration into a working router.

use std::sync::Arc;

use super::Config;
use crate::decision::local::VectorStore;
use crate::decision::{Chain, ModelError, ModelSettings};
use crate::dispatch::Executor;
use crate::learning::LabelError;
use crate::outbound::{AgentClient, describe};
use crate::registry::{Entry, Registry, RegistryError, RegistrySettings, StoredVectors};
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
    #[error("cannot set up the HTTP client: {0}")]
    Client(String),
    #[error("cannot start server.worker_threads: {0}")]
    Workers(#[from] std::io::Error),
}

impl Config {
    /// Loads the configured decision models.
    pub(crate) async fn chain(&self, store: Option<&Arc<Store>>) -> Result<Chain, StartError> {
        let local = [ModelSettings::default()];
        let models = if self.models.is_empty() {
            &local[..]
        } else {
            &self.models
        };
        let vectors =
            store.map(|store| Arc::new(StoredVectors(Arc::clone(store))) as Arc<dyn VectorStore>);
        Ok(Chain::load(
            models,
            self.cache,
            self.breaker,
            &self.secrets,
            &self.tls,
            vectors,
        )
        .await?)
    }

    /// Returns a warning for each agent in the config file whose timeout can never be reached.
    pub(crate) fn agent_warnings(&self) -> Vec<String> {
        let named = self.routers.values().map(|router| router.timeout());
        let longest = named.fold(self.routing.timeout(), Ord::max);
        let warnings = self.agents.iter().enumerate().filter_map(|(index, spec)| {
            let warning = spec
                .timeout_warning(longest)
                .filter(|_| spec.sets_timeout)?;
            Some(match spec.name.as_str() {
                "" => format!("agents[{index}]: {warning}"),
                name => format!("the agent {name}: {warning}"),
            })
        });
        warnings.collect()
    }

    pub(crate) async fn open_store(&self) -> Result<Arc<Store>, StartError> {
        let store = Store::open(&self.store).await;
        store.map(Arc::new).map_err(|error| StartError::Store {
            url: self.secrets.clean(&self.store.to_string()),
            error,
        })
    }

    /// Builds the service's router, with the agents of the config file and those in the store.
    pub(crate) async fn router(&self, store: &Arc<Store>) -> Result<Router, StartError> {
        for warning in self.agent_warnings() {
            tracing::warn!("{warning}");
        }
        let guard = self.server.guard.clone();
        let proxy = self.server.agent_proxy.as_ref();
        let client = AgentClient::new(guard, proxy, &self.tls, self.limits.max_reply_bytes);
        let client = Arc::new(client.map_err(|error| StartError::Client(describe(error)))?);
        let rules = RegistrySettings {
            limits: self.limits,
            breaker: self.breaker,
            client: Some(client),
        };
        let mut configured = Vec::new();
        for (index, spec) in self.agents.iter().enumerate() {
            let entry =
                (!spec.name.is_empty()).then(|| Entry::configured(spec.clone(), index, &rules));
            configured.push(
                entry
                    .transpose()
                    .map_err(RegistryError::from)?
                    .map(Arc::new),
            );
        }
        self.router_with_agents(configured, Some(Arc::clone(store)), rules)
            .await
    }

    /// Builds a router for the given agents, with this configuration's settings and models.
    pub(crate) async fn router_with_agents(
        &self,
        configured: Vec<Option<Arc<Entry>>>,
        store: Option<Arc<Store>>,
        rules: RegistrySettings,
    ) -> Result<Router, StartError> {
        let chain = Arc::new(self.chain(store.as_ref()).await?);
        Ok(Router {
            registry: Registry::open(configured, store, Arc::clone(&chain), rules).await?,
            chain,
            settings: self.routing.clone(),
            routers: self.routers.clone(),
            limits: self.limits,
            executor: self
                .server
                .worker_threads
                .map(Executor::pool)
                .transpose()?
                .unwrap_or_default(),
            conversations: None,
            learning: None,
        })
    }
}
