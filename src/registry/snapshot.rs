//! An immutable view of the registered agents at one point in time.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use indexmap::IndexMap;
use itertools::Itertools;

use super::Entry;
use crate::agent::{Scope, name_key};
use crate::decision::Memo;
use crate::json::nearest;

#[derive(Default)]
pub(crate) struct Snapshot {
    agents: IndexMap<String, Arc<Entry>>,
    /// The scope that has selected these agents.
    pub scope: Scope,
    /// Caches values that routing derives from these agents, such as the questions about them.
    pub memo: Memo,
}

impl Snapshot {
    /// If two entries have the same name, the first hides the second.
    pub(super) fn new<'a>(entries: impl Iterator<Item = &'a Arc<Entry>>) -> Self {
        let visible = entries.unique_by(|entry| &entry.key);
        Self {
            agents: visible.map(|it| (it.key.clone(), Arc::clone(it))).collect(),
            ..Self::default()
        }
    }

    /// Returns the agents that a scope reaches. Callers with the same scope share the result, and
    /// therefore also the values in its `memo`.
    pub(crate) fn within(self: &Arc<Self>, scope: &Scope) -> Arc<Self> {
        if scope.is_unlimited() {
            return Arc::clone(self);
        }
        let mut key = DefaultHasher::new();
        scope.hash(&mut key);
        let has_scope = |cached: &Self| cached.scope == *scope;
        self.memo.get_current_or(key.finish(), has_scope, || Self {
            scope: scope.clone(),
            ..Self::new(self.all().filter(|entry| scope.reaches(&entry.spec.tags)))
        })
    }

    /// Returns every agent, in the order of registration.
    pub(crate) fn all(&self) -> impl ExactSizeIterator<Item = &Arc<Entry>> {
        self.agents.values()
    }

    /// Looks up an agent by name, ignoring case.
    pub(crate) fn get(&self, name: &str) -> Option<&Arc<Entry>> {
        self.agents.get(&name_key(name))
    }

    /// Returns the tags of the teams that the agent with this name is in. An answer is credited to a
    /// name only while these stay the same, because the name may pass to another team.
    pub(crate) fn teams_of(&self, name: &str) -> Vec<String> {
        self.get(name).map_or_else(Vec::new, |it| it.team_tags())
    }

    /// Returns the names of the agents with these keys, or the key itself where there is no agent.
    pub(crate) fn names(&self, keys: &[String]) -> Vec<String> {
        let name = |key| self.agents.get(key).map_or(key, |entry| &entry.spec.name);
        keys.iter().map(name).cloned().collect()
    }

    /// Returns the error message for an unknown name, which suggests a similar name if there is
    /// one.
    pub(crate) fn not_found_message(&self, name: &str) -> String {
        let shown: String = name.chars().take(100).collect();
        match nearest(name, self.all().map(|entry| entry.spec.name.as_str())) {
            Some(near) => format!("no agent is named {shown:?}; did you mean {near:?}?"),
            None => format!("no agent is named {shown:?}; list the agents to see their names"),
        }
    }
}
