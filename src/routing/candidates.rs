//! The agents that a request can go to, and the questions about them.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use indexmap::IndexMap;

use super::{Request, RoutingSettings, planner};
use crate::decision::Questions;
use crate::json::Invalid;
use crate::registry::{Entry, Snapshot};

pub(super) struct Candidates {
    /// In the order of `agents` if that is set, else of registration.
    pub candidates: Vec<Arc<Entry>>,
    pub questions: Arc<Questions>,
    pub fallback: Option<Arc<Entry>>,
    /// The agent that the request itself named, which is then the only candidate.
    pub direct: bool,
    pub warnings: Vec<String>,
}

impl Candidates {
    /// Requests that keep their router's framing share one lineup for each snapshot, so models
    /// prepare its questions only once.
    pub(super) fn of(snapshot: &Snapshot, request: &Request) -> Result<Arc<Self>, Invalid> {
        let settings = &request.settings;
        if let (true, Some(names)) = (request.names_agents, &settings.framing.agents) {
            // Suggesting a name takes a pass over all agents, so the first bad one has to do.
            for (index, name) in names.iter().enumerate() {
                named(snapshot, name)
                    .map_err(|why| Invalid::field(&format!("agents[{index}]"), why))?;
            }
        }
        if let Some(name) = &request.agent {
            let agent = named(snapshot, name).map_err(|why| Invalid::field("agent", why))?;
            let lineup = Self::among(vec![Arc::clone(agent)], settings);
            return Ok(Arc::new(Self {
                direct: true,
                ..lineup
            }));
        }
        if request.reframed {
            return Ok(Arc::new(Self::new(snapshot, settings)));
        }
        let mut kind = DefaultHasher::new();
        let modes = (
            settings.activation_threshold.is_some(),
            settings.min_probability.is_some(),
        );
        (&request.router, modes).hash(&mut kind);
        Ok(snapshot
            .memo
            .get_or(kind.finish(), || Self::new(snapshot, settings)))
    }

    fn new(snapshot: &Snapshot, settings: &RoutingSettings) -> Self {
        let (framing, mut warnings) = (&settings.framing, Vec::new());
        let mut pool: IndexMap<&str, &Arc<Entry>> = IndexMap::new();
        match &framing.agents {
            None => pool.extend(snapshot.all().map(|entry| (entry.key.as_str(), entry))),
            Some(names) => {
                for name in names.iter() {
                    match snapshot.get(name) {
                        Some(entry) => drop(pool.insert(&entry.key, entry)),
                        None => {
                            warnings.push(format!("agents lists {name:?}, which does not exist"))
                        }
                    }
                }
            }
        }
        let mut fallback = None;
        if let Some(name) = &framing.fallback_agent {
            match snapshot.get(name) {
                Some(entry) if entry.spec.enabled => fallback = Some(Arc::clone(entry)),
                Some(_) => warnings.push(format!("the fallback_agent {name:?} is disabled")),
                None => warnings.push(format!("the fallback_agent {name:?} does not exist")),
            }
        }
        let tags: Option<HashSet<&String>> =
            framing.tags.as_ref().map(|tags| tags.iter().collect());
        let candidates = pool.into_values().filter(|entry| {
            let tagged = |tags: &HashSet<_>| entry.spec.tags.iter().any(|tag| tags.contains(tag));
            entry.spec.enabled
                && tags.as_ref().is_none_or(tagged)
                && fallback
                    .as_ref()
                    .is_none_or(|fallback| fallback.key != entry.key)
        });
        let lineup = Self::among(candidates.cloned().collect(), settings);
        Self {
            fallback,
            warnings,
            ..lineup
        }
    }

    fn among(candidates: Vec<Arc<Entry>>, settings: &RoutingSettings) -> Self {
        let judged = candidates.iter().map(|entry| Arc::clone(&entry.candidate));
        let questions = Arc::new(planner::questions(judged.collect(), settings));
        Self {
            candidates,
            questions,
            fallback: None,
            direct: false,
            warnings: Vec::new(),
        }
    }
}

/// An agent that a request names. The error continues the field's name.
fn named<'a>(snapshot: &'a Snapshot, name: &str) -> Result<&'a Arc<Entry>, String> {
    match snapshot.get(name) {
        Some(entry) if entry.spec.enabled => Ok(entry),
        Some(_) => Err(format!(
            "must name an enabled agent, but {name:?} is disabled"
        )),
        None => Err(format!(
            "must name an agent, but {}",
            snapshot.unknown(name)
        )),
    }
}
