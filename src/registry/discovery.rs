//! Discovery fills in the fields that a registration left out, for agents whose protocol lets them
//! describe themselves.

use std::sync::Arc;
use std::time::Duration;

use super::{Entry, Registry, RegistryError, RegistrySettings};
use crate::agent::{AgentSpec, name_from_title};
use crate::json::Invalid;
use crate::limits::Limits;
use crate::outbound::{Retry, with_retries};
use crate::protocols::{self, Discovery};
use crate::truncate;

/// An agent card or a tool list is small and static, so it should arrive quickly.
const DISCOVERY_TIMEOUT: Duration = Duration::from_secs(15);

pub(super) fn needs_discovery(spec: &AgentSpec) -> bool {
    protocols::describes_itself(spec.protocol) && spec.discovered.is_none()
}

pub(super) async fn discover(
    spec: &AgentSpec,
    rules: &RegistrySettings,
) -> Result<Discovery, Invalid> {
    let limit = DISCOVERY_TIMEOUT.min(spec.timeout());
    let answer = tokio::time::timeout(limit, protocols::discover(spec, rules.client()?)).await;
    let seconds = limit.as_secs_f64();
    let timed_out = format!("its card or tool list did not come within {seconds} s");
    answer.unwrap_or(Err(timed_out)).map_err(|cause| {
        let rule = format!("must lead to an agent that can be used as registered: {cause}");
        Invalid::field("url", rule)
    })
}

/// Fills the empty fields of `spec` with discovered values. Text that is too long is truncated
/// instead of rejected, because the user cannot fix it.
pub(super) fn fill_in(
    spec: &mut AgentSpec,
    found: Discovery,
    limits: &Limits,
) -> Result<(), Invalid> {
    let truncated = |text: &str, max: usize| truncate::head(text, max).trim().to_owned();
    if spec.name.is_empty() {
        let name = found.name.as_deref().and_then(name_from_title);
        spec.name = name.ok_or_else(|| Invalid::field("name", "is required"))?;
    }
    if spec.description.is_empty()
        && let Some(description) = &found.description
    {
        spec.description = truncated(description, limits.max_description_bytes);
    }
    if spec.examples.is_empty() {
        let examples = found.examples.iter();
        let examples = examples.map(|example| truncated(example, limits.max_example_bytes));
        spec.examples = examples.filter(|example| !example.is_empty()).collect();
    }
    spec.discovered = found.metadata.or(spec.discovered.take());
    spec.check_profile(&Limits::for_stored_agents())
}

impl Registry {
    /// Runs discovery for the agent at `index` in the config file, and retries until it succeeds.
    pub(crate) async fn discover_configured(self: Arc<Self>, index: usize, spec: AgentSpec) {
        let known = self.configured(index).await;
        if !needs_discovery(known.as_ref().map_or(&spec, |entry| &entry.spec)) {
            return;
        }
        let (registry, spec) = (&self, &spec);
        let attempt = |previous: Option<RegistryError>| async move {
            let outcome = registry.try_discovery(index, spec.clone()).await;
            if let (Err(error), None) = (&outcome, previous) {
                tracing::warn!(
                    "agents[{index}] of the config file is not ready, and will be asked again: {error}"
                );
            }
            outcome
        };
        let _ = with_retries(u32::MAX, None, |_| Retry::Soon, attempt).await;
    }

    async fn try_discovery(&self, index: usize, mut spec: AgentSpec) -> Result<(), RegistryError> {
        let found = discover(&spec, &self.rules).await?;
        let unnamed = spec.name.is_empty();
        fill_in(&mut spec, found, &self.rules.limits)?;
        let previous = self.configured(index).await;
        let entry = Entry::configured(spec, index, previous.as_deref(), &self.rules)?;
        // Encoding can be slow, so it is done before the lock is taken.
        self.chain.prepare(&[Arc::clone(&entry.candidate)]).await?;
        let mut contents = self.contents.lock().await;
        let name = &entry.spec.name;
        if unnamed && previous.is_none() && self.snapshot().get(name).is_some() {
            let message = format!("its name {name:?} is taken; give it another");
            return Err(RegistryError::Conflict(message));
        }
        let mut next = contents.clone();
        next.fixed[index] = Some(Arc::new(entry));
        Ok(self.publish(&mut contents, next).await?)
    }
}
