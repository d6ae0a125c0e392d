//! The agents that a request can go to, and the questions that a model is asked about them.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use indexmap::IndexMap;

use super::{Request, RouteError, RoutingSettings, planner};
use crate::decision::Questions;
use crate::json::Invalid;
use crate::outbound::Lease;
use crate::registry::{Entry, Snapshot};

/// What a list of candidates takes for each of them: pointers, and a question without its text.
const BYTES_PER_CANDIDATE: usize = 64;
/// What a decision takes for each number that it gives a candidate, apart from the name.
const BYTES_PER_NUMBER: usize = 96;

pub(super) struct Candidates {
    /// In the order of the `agents` setting if that is set, and otherwise of registration.
    pub agents: Vec<Arc<Entry>>,
    pub questions: Arc<Questions>,
    pub fallback: Option<Arc<Entry>>,
    /// Whether the request named one agent, which is then the only candidate.
    pub direct: bool,
    pub warnings: Vec<String>,
    name_bytes: usize,
}

/// The candidates, before the questions about them are rendered.
struct Filtered {
    agents: Vec<Arc<Entry>>,
    fallback: Option<Arc<Entry>>,
    direct: bool,
    warnings: Vec<String>,
}

impl Candidates {
    /// Requests that use their router's questions share one value for each snapshot, so that
    /// models prepare those questions only once. Any other request is charged for its own.
    pub(super) fn of(
        snapshot: &Snapshot,
        request: &Request,
        wording_is_read: bool,
        lease: &Lease,
    ) -> Result<Arc<Self>, RouteError> {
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
        let own = |filtered: Filtered| {
            if !lease.take(filtered.questions_bytes(settings, wording_is_read)) {
                return Err(RouteError::out_of_memory("the request's own questions"));
            }
            Ok(Arc::new(filtered.with_questions(settings, wording_is_read)))
        };
        if let Some(name) = &request.agent {
            let agent = enabled_agent(snapshot, name)
                .map_err(|message| Invalid::field("agent", message))?;
            let mut warnings = Vec::new();
            let fallback = (settings.fallback_on_unavailable)
                .then(|| fallback_agent(settings, snapshot, &mut warnings));
            return own(Filtered {
                agents: vec![Arc::clone(agent)],
                fallback: fallback.flatten(),
                direct: true,
                warnings,
            });
        }
        if request.has_own_questions {
            return own(Filtered::by(settings, snapshot));
        }
        let mut key = DefaultHasher::new();
        request.router.hash(&mut key);
        settings.activation_threshold.is_some().hash(&mut key);
        settings.min_probability.is_some().hash(&mut key);
        Ok(snapshot.memo.get_or(key.finish(), || {
            Filtered::by(settings, snapshot).with_questions(settings, wording_is_read)
        }))
    }

    /// The memory that a decision among these candidates takes. It has a probability for each, and
    /// in threshold mode a threshold too. A stream's first event is a copy of it.
    pub(super) fn decision_bytes(&self, request: &Request) -> usize {
        let numbers = 1 + usize::from(request.settings.activation_threshold.is_some());
        let copies = 1 + usize::from(request.stream);
        (self.name_bytes + self.agents.len() * BYTES_PER_NUMBER) * numbers * copies
    }
}

impl Filtered {
    /// Applies the settings `agents`, `tags` and `fallback_agent` to the registered agents.
    fn by(settings: &RoutingSettings, snapshot: &Snapshot) -> Self {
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
        let fallback = fallback_agent(settings, snapshot, &mut warnings);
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
        Self {
            agents: agents.cloned().collect(),
            fallback,
            direct: false,
            warnings,
        }
    }

    fn questions_bytes(&self, settings: &RoutingSettings, wording_is_read: bool) -> usize {
        let mut bytes = self.agents.len() * BYTES_PER_CANDIDATE;
        if wording_is_read && settings.activation_threshold.is_some() {
            let template = &settings.relevance_question_template;
            let agents = self.agents.iter().map(|entry| &entry.candidate);
            let pieces = agents.flat_map(|agent| template.pieces(&agent.name, &agent.description));
            bytes += pieces.map(str::len).sum::<usize>();
        }
        bytes
    }

    fn with_questions(self, settings: &RoutingSettings, wording_is_read: bool) -> Candidates {
        let candidates = self.agents.iter().map(|entry| Arc::clone(&entry.candidate));
        let questions = planner::questions(candidates.collect(), settings, wording_is_read);
        Candidates {
            questions: Arc::new(questions),
            name_bytes: self.agents.iter().map(|entry| entry.spec.name.len()).sum(),
            agents: self.agents,
            fallback: self.fallback,
            direct: self.direct,
            warnings: self.warnings,
        }
    }
}

fn fallback_agent(
    settings: &RoutingSettings,
    snapshot: &Snapshot,
    warnings: &mut Vec<String>,
) -> Option<Arc<Entry>> {
    let name = settings.fallback_agent.as_ref()?;
    match snapshot.get(name) {
        Some(entry) if entry.spec.enabled => return Some(Arc::clone(entry)),
        Some(_) => warnings.push(format!("the fallback_agent {name:?} is disabled")),
        None => warnings.push(format!("the fallback_agent {name:?} does not exist")),
    }
    None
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
