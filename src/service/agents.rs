//! The service's operations on the registered agents.

use std::sync::{Arc, Once};

use super::{Admin, Principal, Service, ServiceError};
use crate::agent::{NO_EXAMPLES_WARNING, Scope};
use crate::examples::Generation;
use crate::json::Invalid;
use crate::local_model::Overlap;
use crate::registry::{Edit, Editor, Entry, Snapshot, WriteResult};

/// The agents that a caller's requests can go to, of which it may read the names and the descriptions.
#[derive(Default)]
pub(crate) struct Candidates(Arc<[Arc<Entry>]>);

impl Candidates {
    pub(crate) fn iter(&self) -> impl ExactSizeIterator<Item = (&str, String)> {
        self.0
            .iter()
            .map(|it| (it.spec.name.as_str(), description(it)))
    }

    pub(crate) fn described(&self, name: &str) -> Option<String> {
        self.0
            .iter()
            .find(|it| it.spec.name == name)
            .map(|it| description(it))
    }
}

fn description(entry: &Entry) -> String {
    entry.spec.secrets.clean(&entry.spec.description)
}

impl Service {
    pub(crate) fn candidates(
        &self,
        principal: &Principal,
        router: Option<&str>,
    ) -> Result<Candidates, Invalid> {
        self.router
            .candidates(router, principal.scope())
            .map(Candidates)
    }

    /// Returns the agents that a caller with this scope may see.
    pub(super) fn agents_within(&self, scope: &Scope) -> Arc<Snapshot> {
        self.router.registry.snapshot().within(scope)
    }

    /// Returns the names of the agents that the caller can route to.
    pub(crate) fn enabled_agent_names(&self, principal: &Principal) -> Vec<String> {
        let snapshot = self.agents_within(principal.scope());
        let enabled = snapshot.all().filter(|entry| entry.spec.enabled);
        enabled.map(|entry| entry.spec.name.clone()).collect()
    }

    /// Whether the caller can route to an agent of this name, in any letter case.
    pub(crate) fn has_enabled_agent(&self, principal: &Principal, name: &str) -> bool {
        let snapshot = self.agents_within(principal.scope());
        snapshot.get(name).is_some_and(|entry| entry.spec.enabled)
    }

    /// Returns up to `limit` agents that match the filter, in the order of registration.
    pub(crate) fn agents(
        &self,
        admin: &Admin,
        filter: impl Fn(&Entry) -> bool,
        limit: usize,
    ) -> Vec<Arc<Entry>> {
        let snapshot = self.agents_within(admin.scope());
        let matching = snapshot.all().filter(|entry| filter(entry));
        matching.take(limit).cloned().collect()
    }

    pub(crate) fn agent(&self, admin: &Admin, name: &str) -> Result<Arc<Entry>, ServiceError> {
        let snapshot = self.agents_within(admin.scope());
        let not_found = || ServiceError::NotFound(snapshot.not_found_message(name));
        snapshot.get(name).cloned().ok_or_else(not_found)
    }

    /// Applies an edit. On success it is stored, and the next request is routed with it.
    pub(crate) async fn edit_agents(
        &self,
        admin: &Admin,
        edit: Edit,
    ) -> Result<WriteResult, ServiceError> {
        let editor = Editor {
            name: Arc::clone(admin.name()),
            scope: admin.scope().clone(),
        };
        let written = self.router.registry.write(edit, editor).await?;
        if !written.removed.is_empty() {
            // Deleting an agent also deletes its labels from the store. If reading that change
            // fails, the next poll reads it.
            self.learning.catch_up().await.ok();
        }
        self.update_successors().await;
        Ok(written)
    }

    /// Returns and logs the warnings about each agent of a write. Only one is warned of having no examples.
    pub(crate) fn warnings(&self, _: &Admin, written: &WriteResult) -> Vec<Vec<String>> {
        static LOGGED: Once = Once::new();
        let mut needs_examples = written.created && self.config.needs_own_examples();
        let mut all = Vec::new();
        for Entry { spec, .. } in written.entries.iter().map(Arc::as_ref) {
            let mut warnings = Vec::from_iter(self.config.timeout_warning(spec));
            for warning in &warnings {
                tracing::warn!("the agent {}: {warning}", spec.name);
            }
            if spec.examples.is_empty() && std::mem::take(&mut needs_examples) {
                LOGGED.call_once(|| tracing::warn!("{NO_EXAMPLES_WARNING}"));
                warnings.push(NO_EXAMPLES_WARNING.into());
            }
            all.push(warnings);
        }
        all
    }

    /// Returns how far the agent's generated examples have got, unless it is not waiting for any.
    pub(crate) fn generation(&self, _: &Admin, entry: &Entry) -> Option<Generation> {
        self.generator.as_ref()?.generation(entry)
    }

    /// Returns the pairs of enabled agents that the local encoder is most likely to confuse.
    pub(crate) async fn overlaps(
        &self,
        admin: &Admin,
        limit: usize,
    ) -> Result<Vec<Overlap>, ServiceError> {
        let encoder = self.router.chain.encoder().ok_or_else(|| {
            let message =
                "overlaps are found by the local encoder; add a model of kind local, or a shortlist";
            ServiceError::Conflict(message.into())
        })?;
        let snapshot = self.agents_within(admin.scope());
        let enabled = snapshot.all().filter(|entry| entry.spec.enabled);
        let enabled = Vec::from_iter(enabled);
        let candidates = self.router.registry.with_all_generated(&enabled).await;
        let overlaps = encoder.overlaps(candidates, limit).await;
        let mut overlaps = overlaps.map_err(|error| ServiceError::Model(error.to_string()))?;
        for example in overlaps.iter_mut().flat_map(|it| &mut it.examples) {
            if let Some(entry) = snapshot.get(&example.agent) {
                example.text = entry.spec.secrets.clean(&example.text);
            }
        }
        Ok(overlaps)
    }
}
