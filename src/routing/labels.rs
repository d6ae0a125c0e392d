//! The router's operations on labels, other than using them in a decision.

use std::sync::Arc;

use super::{Candidates, Router, RoutingSettings, planner};
use crate::agent::{Scope, name_key};
use crate::learning::{LabelError, LabelSettings, Learning, ScopedRouter, Status, StoredLabel};
use crate::store::Store;

const AFTER_HISTORY: &str = "the decision had history, so this changes only requests with the same text and no history; \
    if the text is a request by itself, send it as input to move similar texts too";
const AMONG_CANDIDATES: &str =
    "the request narrowed its candidates, so this holds only among those agents";
const BEYOND_CANDIDATES: &str =
    "the request narrowed its candidates, but this holds for requests that do not, too";

/// What feedback does to requests with the same input and no history.
pub(crate) struct FeedbackEffect {
    /// Whether they go to exactly the expected agents.
    pub in_effect: bool,
    /// Whether it decides those requests at all, even if it selects only some of the expected agents.
    pub applies: bool,
    pub warnings: Vec<String>,
}

impl Router {
    /// Loads the stored labels, and routes with them from then on. `scopes` are those of the keys.
    pub(crate) async fn open_learning(
        &mut self,
        store: &Arc<Store>,
        scopes: Vec<Scope>,
        running: Option<&Learning>,
    ) -> Result<Arc<Learning>, LabelError> {
        let fallbacks = self.all_settings().filter_map(|(router, settings)| {
            let fallback = name_key(settings.fallback_agent.as_ref()?);
            Some((router.to_owned(), fallback))
        });
        let (registry, chain) = (Arc::clone(&self.registry), Arc::clone(&self.chain));
        let (default, routers) = (self.settings.clone(), self.routers.clone());
        let current_fingerprint = move |router: &ScopedRouter| {
            let settings = routers.get(&router.name).unwrap_or(&default);
            let candidates = Candidates::of_settings(&registry.snapshot(), &router.scope, settings);
            (candidates.router_agents(router, settings, &chain)).fingerprint
        };
        let fallbacks = fallbacks.collect();
        let learning = Learning::open(
            Arc::clone(store),
            Arc::clone(&self.chain),
            Box::new(current_fingerprint),
            LabelSettings { fallbacks, scopes },
            self.limits.max_feedback,
            running,
        );
        Ok(Arc::clone(self.learning.insert(learning.await?)))
    }

    /// Returns each router's learning status for the keys of one scope, starting with the default
    /// router.
    pub(crate) fn learning_status(
        &self,
        scope: &Scope,
    ) -> impl Iterator<Item = (ScopedRouter, Status)> {
        let snapshot = self.registry.snapshot();
        let learning = self.learning.as_ref().filter(|it| it.settings.is_some());
        self.all_settings().map(move |(name, settings)| {
            let router = ScopedRouter::new(name, scope);
            let status = learning.map(|learning| {
                let candidates = Candidates::of_settings(&snapshot, scope, settings);
                learning.status(candidates.router_agents(&router, settings, &self.chain))
            });
            (router, status.unwrap_or_default())
        })
    }

    /// Whether the keys of a scope can be routed to the agent with this name key, if it exists.
    pub(crate) fn can_reach(&self, router: &ScopedRouter, key: &str) -> bool {
        let fallback = self.settings_or_default(router).fallback_agent.as_deref();
        let snapshot = self.registry.snapshot();
        let entry = snapshot.get(key);
        entry.is_none_or(|entry| router.scope.reaches(&entry.spec.tags))
            || fallback.is_some_and(|name| name_key(name) == key)
    }

    pub(crate) fn settings_or_default(&self, router: &ScopedRouter) -> &RoutingSettings {
        self.routers.get(&router.name).unwrap_or(&self.settings)
    }

    /// Returns the effect of a saved feedback label on the keys of one scope, under its router's own
    /// settings.
    pub(crate) fn feedback_effect(&self, label: &StoredLabel, scope: &Scope) -> FeedbackEffect {
        let snapshot = self.registry.snapshot();
        let router = ScopedRouter::new(&label.router.name, scope);
        let settings = self.settings_or_default(&router);
        let candidates = Candidates::of_settings(&snapshot, scope, settings);
        let (agents, fallback) = (&candidates.agents, candidates.fallback.as_deref());
        let labels = (self.learning.as_ref()).and_then(|it| it.labels(&router));
        let saved = (labels.as_ref()).and_then(|it| it.feedback.get(&label.record.input));
        let saved = saved.filter(|it| it.router == label.router);
        let selected = saved.and_then(|it| planner::labelled(it, agents, fallback, settings));

        let mut warnings = Vec::new();
        let mut reachable = 0;
        for entry in label.agents.iter().filter_map(|key| snapshot.get(key)) {
            let problem = if !entry.spec.enabled {
                "is disabled, so it gets nothing until it is enabled"
            } else if candidates.all().any(|it| it.key == entry.key) {
                reachable += 1;
                continue;
            } else {
                "is not among this router's agents, so it gets nothing"
            };
            warnings.push(format!("{} {problem}", entry.spec.name));
        }
        let count = selected.as_ref().map(Vec::len);
        if let Some(count) = count.filter(|&count| count < reachable) {
            warnings.push(format!(
                "this router calls only {count} of these agents, because of its mode, its max_agents or its fallback_agent"
            ));
        }
        let is_narrow = label.rejects_only_some();
        let caveat = match &label.record {
            record if !record.teach => None,
            record if !record.history.is_empty() => Some(AFTER_HISTORY),
            _ if is_narrow => Some(AMONG_CANDIDATES),
            record => record.candidates.as_ref().map(|_| BEYOND_CANDIDATES),
        };
        warnings.extend(caveat.map(String::from));
        FeedbackEffect {
            in_effect: count == Some(label.agents.len())
                || (is_narrow && saved.is_some_and(|it| it.teach)),
            applies: selected.is_some(),
            warnings,
        }
    }
}
