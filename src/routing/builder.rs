//! Builds a router from the library user's own models and agents.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use indexmap::IndexMap;
use serde::Serialize;
use serde_json::value::RawValue;

use super::setters::{number, routing_setters};
use super::{Router, RoutingSettings};
use crate::agent::AgentSpec;
use crate::decision::{Chain, DecisionModel, Stage};
use crate::dispatch::{AgentCaller, Executor};
use crate::json::{self, Fields, Invalid};
use crate::registry::{Entry, Registry, Rules};

/// Values by their names in the config file, so that one validator serves both.
type Members = IndexMap<&'static str, Box<RawValue>>;

/// An agent that runs in this process.
#[must_use]
pub struct Agent {
    members: Members,
    caller: Arc<dyn AgentCaller>,
}

impl Agent {
    /// An agent that `caller` answers for.
    pub fn new(name: &str, caller: impl AgentCaller + 'static) -> Self {
        Self {
            members: Members::new(),
            caller: Arc::new(caller),
        }
        .with("name", name)
    }

    /// Says what the agent does, for the model to read. By default that is its name.
    pub fn description(self, description: &str) -> Self {
        self.with("description", description)
    }

    /// Gives requests that this agent should get.
    pub fn examples(self, examples: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.with(
            "examples",
            examples
                .into_iter()
                .map(Into::into)
                .collect::<Vec<String>>(),
        )
    }

    /// Gives labels by which requests can narrow their candidates.
    pub fn tags(self, tags: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.with(
            "tags",
            tags.into_iter().map(Into::into).collect::<Vec<String>>(),
        )
    }

    /// Sets this agent's own bar in threshold mode.
    pub fn activation_threshold(self, threshold: f64) -> Self {
        self.with("activation_threshold", number(threshold))
    }

    /// Bounds each call. By default, to a minute.
    pub fn timeout(self, timeout: Duration) -> Self {
        self.with("timeout_ms", timeout.as_millis())
    }

    fn with(mut self, name: &'static str, value: impl Serialize) -> Self {
        self.members.insert(name, json::raw(&value));
        self
    }
}

/// Describes a [`Router`]. Its methods mirror the service's `[routing]` settings.
#[derive(Default)]
#[must_use]
pub struct RouterBuilder {
    members: Members,
    models: Vec<(Arc<dyn DecisionModel>, Option<f64>)>,
    agents: Vec<Agent>,
    executor: Executor,
}

impl RouterBuilder {
    /// Adds a decision model; there must be at least one. A model that fails hands over to the next.
    pub fn model(mut self, model: impl DecisionModel + 'static) -> Self {
        self.models.push((Arc::new(model), None));
        self
    }

    /// Adds a model that also hands over whenever it is less sure than `accept_above`.
    pub fn model_if_sure(mut self, model: impl DecisionModel + 'static, accept_above: f64) -> Self {
        self.models.push((Arc::new(model), Some(accept_above)));
        self
    }

    /// Adds an agent.
    pub fn agent(mut self, agent: Agent) -> Self {
        self.agents.push(agent);
        self
    }

    /// Gives the executor on which `PARALLEL_SUBSCRIBE` starts its calls, in place of the runtime's
    /// blocking pool. It must run each task once, on a thread that may block.
    pub fn executor(
        mut self,
        execute: impl Fn(Box<dyn FnOnce() + Send>) + Send + Sync + 'static,
    ) -> Self {
        self.executor = Executor::new(execute);
        self
    }

    routing_setters!();

    fn with(mut self, name: &'static str, value: impl Serialize) -> Self {
        self.members.insert(name, json::raw(&value));
        self
    }

    /// Checks everything, and lets the models prepare for the agents.
    pub async fn build(self) -> Result<Router, Invalid> {
        let rules = Rules::default();
        let limits = rules.limits;
        let (settings, stages, agents) = Fields::read(&json::raw(&self.members), |fields| {
            let settings = RoutingSettings::default().overlaid(fields, &limits);
            (
                settings,
                stages(self.models, fields),
                entries(self.agents, &rules, fields),
            )
        })?;
        let chain = Arc::new(Chain::of(stages));
        let registry = Registry::open(agents, None, Arc::clone(&chain), rules).await;
        Ok(Router {
            registry: registry.map_err(|error| Invalid::field("", error))?,
            chain,
            settings,
            routers: IndexMap::new(),
            limits,
            executor: self.executor,
            conversations: None,
        })
    }
}

fn stages(models: Vec<(Arc<dyn DecisionModel>, Option<f64>)>, errors: &mut Fields) -> Vec<Stage> {
    if models.is_empty() {
        errors.reject("model", "is required: give the builder a decision model");
    }
    let stages = models.into_iter().map(|(model, bar)| Stage {
        accept_above: bar.and_then(|bar| errors.check("accept_above", bar.try_into())),
        ..Stage::new(model)
    });
    stages.collect()
}

fn entries(agents: Vec<Agent>, rules: &Rules, errors: &mut Fields) -> Vec<Option<Arc<Entry>>> {
    let mut keys = HashSet::new();
    let entries = agents.into_iter().enumerate().map(|(place, agent)| {
        let path = format!("agents[{place}]");
        let read = |fields: &mut Fields| AgentSpec::read_uncalled(fields, &rules.limits);
        let spec = errors.part(&path, Fields::read(&json::raw(&agent.members), read))?;
        let entry = Entry::fixed(spec, agent.caller, place, rules);
        if !keys.insert(entry.key.clone()) {
            errors.reject(&format!("{path}.name"), "is taken by an earlier agent");
        }
        Some(Arc::new(entry))
    });
    entries.collect()
}
