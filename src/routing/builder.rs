//! Builds a router from a library user's own models and agents.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use indexmap::IndexMap;

use super::settings::setters::{routing_setters, whole_millis};
use super::{Router, RoutingOverrides, RoutingSettings};
use crate::agent::{AgentSpec, Threshold, check_name};
use crate::chain::{Chain, Stage};
use crate::decision::DecisionModel;
use crate::dispatch::{AgentCaller, Executor};
use crate::json::{self, Invalid};
use crate::limits::Limits;
use crate::registry::{Entry, Registry, RegistrySettings};

/// An agent that runs in this process.
#[must_use]
pub struct Agent {
    /// Not checked until the router is built.
    spec: AgentSpec,
    activation_threshold: Option<f64>,
    caller: Arc<dyn AgentCaller>,
}

impl Agent {
    /// Creates an agent whose requests `caller` answers.
    pub fn new(name: &str, caller: impl AgentCaller + 'static) -> Self {
        Self {
            spec: AgentSpec::named(name),
            activation_threshold: None,
            caller: Arc::new(caller),
        }
    }

    /// Tells the model what the agent does. The default is the agent's name.
    pub fn description(mut self, description: &str) -> Self {
        self.spec.description = description.to_owned();
        self
    }

    /// Sets examples of requests that this agent should get.
    pub fn examples(mut self, examples: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.spec.examples = examples.into_iter().map(Into::into).collect();
        self
    }

    /// Sets the tags by which requests can limit their candidates.
    pub fn tags(mut self, tags: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.spec.tags = tags.into_iter().map(Into::into).collect();
        self
    }

    /// Sets this agent's own threshold, which overrides the router's in threshold mode.
    pub fn activation_threshold(mut self, threshold: f64) -> Self {
        self.activation_threshold = Some(threshold);
        self
    }

    /// Sets the time limit for each call. The default is one minute.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.spec.timeout_ms = whole_millis(timeout);
        self
    }

    fn validate(&mut self, limits: &Limits) -> Result<(), Invalid> {
        let mut errors = Invalid::default();
        errors.check("name", check_name(&self.spec.name));
        self.spec.activation_threshold = self
            .activation_threshold
            .and_then(|value| errors.check("activation_threshold", Threshold::try_from(value)));
        errors.check("timeout_ms", json::check_millis(self.spec.timeout_ms));
        errors.part("", self.spec.check_profile(limits));
        errors.or(())
    }
}

/// Builds a [`Router`]. Its methods mirror the service's `[routing]` settings.
#[derive(Default)]
#[must_use]
pub struct RouterBuilder {
    overrides: RoutingOverrides,
    /// Each model with its `accept_above`.
    models: Vec<(Arc<dyn DecisionModel>, Option<f64>)>,
    agents: Vec<Agent>,
    executor: Executor,
}

impl RouterBuilder {
    /// Adds a decision model. There must be at least one. If a model fails, the next one is asked.
    pub fn model(mut self, model: impl DecisionModel + 'static) -> Self {
        self.models.push((Arc::new(model), None));
        self
    }

    /// Adds a model whose answer is accepted only if its confidence reaches `accept_above`.
    /// Otherwise the next model is asked.
    pub fn model_if_sure(mut self, model: impl DecisionModel + 'static, accept_above: f64) -> Self {
        self.models.push((Arc::new(model), Some(accept_above)));
        self
    }

    /// Adds an agent.
    pub fn agent(mut self, agent: Agent) -> Self {
        self.agents.push(agent);
        self
    }

    /// Sets the executor on which `PARALLEL_SUBSCRIBE` starts its calls, instead of the runtime's
    /// blocking pool. It must run each task once, on a thread that may block.
    pub fn executor(
        mut self,
        execute: impl Fn(Box<dyn FnOnce() + Send>) + Send + Sync + 'static,
    ) -> Self {
        self.executor = Executor::new(execute);
        self
    }

    routing_setters!();

    /// Validates the settings and the agents, and lets the models prepare for the agents.
    pub async fn build(self) -> Result<Router, Invalid> {
        let rules = RegistrySettings::default();
        let limits = rules.limits;
        let mut errors = Invalid::default();
        let settings = RoutingSettings::default().apply(self.overrides, &limits, &mut errors);
        let stages = stages(self.models, &mut errors);
        let agents = entries(self.agents, &rules, &mut errors);
        errors.or(())?;
        let chain = Arc::new(Chain::of(stages));
        let registry = Registry::open(agents, None, Arc::clone(&chain), rules).await;
        Ok(Router {
            registry: registry.map_err(|error| Invalid::field("", error))?,
            chain,
            settings,
            routers: IndexMap::new(),
            limits,
            executor: self.executor,
            llm: None,
            conversations: None,
            learning: None,
        })
    }
}

fn stages(models: Vec<(Arc<dyn DecisionModel>, Option<f64>)>, errors: &mut Invalid) -> Vec<Stage> {
    if models.is_empty() {
        errors.add("model", "is required: give the builder a decision model");
    }
    let stages = models.into_iter().map(|(model, accept_above)| Stage {
        accept_above: accept_above.and_then(|value| errors.check("accept_above", value.try_into())),
        ..Stage::new(model)
    });
    stages.collect()
}

fn entries(
    agents: Vec<Agent>,
    rules: &RegistrySettings,
    errors: &mut Invalid,
) -> Vec<Option<Arc<Entry>>> {
    let mut keys = HashSet::new();
    let entries = agents.into_iter().enumerate().map(|(index, mut agent)| {
        let path = format!("agents[{index}]");
        errors.part(&path, agent.validate(&rules.limits))?;
        let entry = Entry::fixed(agent.spec, agent.caller, index, rules);
        if !keys.insert(entry.key.clone()) {
            errors.add(&format!("{path}.name"), "is taken by an earlier agent");
        }
        Some(Arc::new(entry))
    });
    entries.collect()
}
