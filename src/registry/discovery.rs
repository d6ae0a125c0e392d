//! Lets agents that can describe themselves fill in what their registration left out.

use std::sync::Arc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};

use super::{Entry, Registry, RegistryError, Rules};
use crate::agent::{AgentSpec, name_like};
use crate::dispatch::protocol::{self, Discovery};
use crate::json::Invalid;
use crate::limits::Limits;
use crate::truncate;

/// A card or a tool list is a small, static thing.
const DISCOVERY_TIMEOUT: Duration = Duration::from_secs(15);
/// For an agent of the config file: quick while it may be starting alongside us, then patient.
const RETRIES: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(250))
    .with_max_delay(Duration::from_secs(10))
    .without_max_times();

pub(super) fn needs_discovery(spec: &AgentSpec) -> bool {
    protocol::describes_itself(spec.protocol) && spec.discovered.is_none()
}

pub(super) async fn discover(spec: &AgentSpec, rules: &Rules) -> Result<Discovery, Invalid> {
    let limit = DISCOVERY_TIMEOUT.min(spec.timeout());
    let answer = tokio::time::timeout(limit, protocol::discover(spec, rules.client()?)).await;
    let late = |_| {
        Err(format!(
            "its card or tool list did not come within {} s",
            limit.as_secs_f64()
        ))
    };
    let failed = |tried| {
        Invalid::field(
            "url",
            format!("must lead to an agent that can be used as registered: {tried}"),
        )
    };
    answer.unwrap_or_else(late).map_err(failed)
}

/// Given fields win. What an agent says of itself is cut to the limits, as the user cannot mend it.
pub(super) fn complete(
    spec: &mut AgentSpec,
    found: Discovery,
    limits: &Limits,
) -> Result<(), Invalid> {
    let cut = |text: &str, max: usize| truncate::head(text, max).trim().to_owned();
    if spec.name.is_empty() {
        let name = found.name.as_deref().and_then(name_like);
        spec.name = name.ok_or_else(|| Invalid::field("name", "is required"))?;
    }
    if let (true, Some(description)) = (spec.description.is_empty(), &found.description) {
        spec.description = cut(description, limits.max_description_bytes);
    }
    if spec.examples.is_empty() {
        let examples = found
            .examples
            .iter()
            .map(|example| cut(example, limits.max_example_bytes));
        spec.examples = examples.filter(|example| !example.is_empty()).collect();
    }
    spec.discovered = found.metadata.or(spec.discovered.take());
    spec.check_profile(&Limits::lifted())
}

impl Registry {
    /// Asks the agent at `place` in the config file about itself, until it answers.
    pub(crate) async fn discover_configured(self: Arc<Self>, place: usize, spec: AgentSpec) {
        if !needs_discovery(&spec) {
            return;
        }
        for (attempt, pause) in RETRIES.build().enumerate() {
            match self.try_configured(place, spec.clone()).await {
                Ok(()) => return,
                Err(error) if attempt == 0 => {
                    tracing::warn!(
                        "agents[{place}] of the config file is not ready, and will be asked again: {error}"
                    );
                }
                Err(_) => {}
            }
            tokio::time::sleep(pause).await;
        }
    }

    async fn try_configured(&self, place: usize, mut spec: AgentSpec) -> Result<(), RegistryError> {
        let found = discover(&spec, &self.rules).await?;
        let unnamed = spec.name.is_empty();
        complete(&mut spec, found, &self.rules.limits)?;
        let mut contents = self.contents.lock().await;
        if unnamed && self.snapshot().get(&spec.name).is_some() {
            let message = format!("its name {:?} is taken; give it another", spec.name);
            return Err(RegistryError::Conflict(message));
        }
        let mut next = contents.clone();
        next.fixed[place] = Some(Arc::new(Entry::configured(spec, place, &self.rules)?));
        Ok(self.adopt(&mut contents, next).await?)
    }
}
