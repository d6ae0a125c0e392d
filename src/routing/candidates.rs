//! The agents that a request can go to, and the questions that a model is asked about them.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use indexmap::IndexMap;

use super::{Request, RoutingSettings, planner};
use crate::decision::Questions;
use crate::json::Invalid;
use crate::registry::{Entry, Snapshot};

pub(super) struct Candidates {
    /// In the order of the `agents` setting if that is set, and otherwise of registration.
    pub agents: Vec<Arc<Entry>>,
    pub questions: Arc<Questions>,
    pub fallback: Option<Arc<Entry>>,
    /// Whether the request named one agent, which is then the only candidate.
    pub direct: bool,
    pub warnings: Vec<String>,
}

impl Candidates {
    /// Requests that use their router's questions share one value for each snapshot, so that
    /// models prepare those questions only once.
    pub(super) fn of(snapshot: &Snapshot, request: &Request) -> Result<Arc<Self>, Invalid> {
        let settings = &request.settings;
        if request.lists_agents
            && let Some(names) = &settings.agents
        {
            // Suggesting a name takes a pass over all agents, so only the first bad one is reported.
            for (index, name) in names.iter().enumerate() {
                enabled_agent(snapshot, name)
                    .map_err(|message| Invalid::field(&format!("agents[{index}]"), message))?;
            }
        }
        if let Some(name) = &request.agent {
            let agent = enabled_agent(snapshot, name)
                .map_err(|message| Invalid::field("agent", message))?;
            return Ok(Arc::new(Self {
                direct: true,
                ..Self::new(vec![Arc::clone(agent)], settings)
            }));
        }
        if request.has_own_questions {
            return Ok(Arc::new(Self::filter(snapshot, settings)));
        }
        let mut key = DefaultHasher::new();
        request.router.hash(&mut key);
        settings.activation_threshold.is_some().hash(&mut key);
        settings.min_probability.is_some().hash(&mut key);
        Ok(snapshot
            .memo
            .get_or(key.finish(), || Self::filter(snapshot, settings)))
    }

    /// Applies the settings `agents`, `tags` and `fallback_agent` to the registered agents.
    fn filter(snapshot: &Snapshot, settings: &RoutingSettings) -> Self {
        let mut warnings = Vec::new();
        let mut listed: IndexMap<&str, &Arc<Entry>> = IndexMap::new();
        match &settings.agents {
            None => listed.extend(snapshot.all().map(|entry| (entry.key.as_str(), entry))),
            Some(names) => {
                for name in names.iter() {
                    if let Some(entry) = snapshot.get(name) {
                        listed.insert(&entry.key, entry);
                    } else {
                        warnings.push(format!("agents lists {name:?}, which does not exist"));
                    }
                }
            }
        }
        let mut fallback = None;
        if let Some(name) = &settings.fallback_agent {
            match snapshot.get(name) {
                Some(entry) if entry.spec.enabled => fallback = Some(Arc::clone(entry)),
                Some(_) => warnings.push(format!("the fallback_agent {name:?} is disabled")),
                None => warnings.push(format!("the fallback_agent {name:?} does not exist")),
            }
        }
        let tags: Option<HashSet<&String>> =
            settings.tags.as_ref().map(|tags| tags.iter().collect());
        let agents = listed.into_values().filter(|entry| {
            let tagged = |tags: &HashSet<_>| entry.spec.tags.iter().any(|tag| tags.contains(tag));
            entry.spec.enabled
                && tags.as_ref().is_none_or(tagged)
                && fallback
                    .as_ref()
                    .is_none_or(|fallback| fallback.key != entry.key)
        });
        let candidates = Self::new(agents.cloned().collect(), settings);
        Self {
            fallback,
            warnings,
            ..candidates
        }
    }

    fn new(agents: Vec<Arc<Entry>>, settings: &RoutingSettings) -> Self {
        let candidates = agents.iter().map(|entry| Arc::clone(&entry.candidate));
        let questions = Arc::new(planner::questions(candidates.collect(), settings));
        Self {
            agents,
            questions,
            fallback: None,
            direct: false,
            warnings: Vec::new(),
        }
    }
}

/// Looks up an agent that a request names. The error continues the name of the request's field.
fn enabled_agent<'a>(snapshot: &'a Snapshot, name: &str) -> Result<&'a Arc<Entry>, String> {
    match snapshot.get(name) {
        Some(entry) if entry.spec.enabled => Ok(entry),
        Some(_) => Err(format!(
            "must name an enabled agent, but {name:?} is disabled"
        )),
        None => Err(format!(
            "must name an agent, but {}",
            snapshot.not_found_message(name)
        )),
    }
}
