//! The agents that a request can go to, and the questions that a model is asked about them.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, OnceLock, Weak};

use indexmap::IndexMap;

use super::{Request, RequestContext, RouteError, RoutingSettings, estimate, planner};
use crate::agent::{Scope, name_key, stable_hash};
use crate::chain::Chain;
use crate::decision::{Candidate, Questions};
use crate::json::Invalid;
use crate::learning::{Feedback, Fingerprint, RouterAgents, ScopedRouter};
use crate::registry::{Entry, Snapshot};

#[derive(Default)]
pub(super) struct Candidates {
    /// In the order of the `agents` setting if that is set, and otherwise of registration.
    pub agents: Arc<[Arc<Entry>]>,
    pub fallback: Option<Arc<Entry>>,
    /// Whether the request named one agent, which is then the only candidate.
    pub direct: bool,
    pub warnings: Vec<String>,
    /// Rendered when a model is first asked, which is after the request has been charged for them.
    questions: OnceLock<Arc<Questions>>,
    question_bytes: usize,
    /// The feedback that the questions reflect.
    feedback: Weak<Feedback>,
    router_agents: OnceLock<Arc<RouterAgents>>,
}

impl Candidates {
    /// Returns the candidates among `all` agents that the request's key reaches.
    ///
    /// Requests of one scope that use their router's questions share one value until the agents or the
    /// feedback change, so that models prepare those questions only once. The request is charged for
    /// its decision.
    pub(super) fn of(
        all: &Arc<Snapshot>,
        request: &Request,
        context: &RequestContext,
        feedback: Option<&Arc<Feedback>>,
        wording_is_read: bool,
    ) -> Result<Arc<Self>, RouteError> {
        let settings = &request.settings;
        let snapshot = &all.within(&context.scope);
        // The router's own fallback agent serves every key.
        let fallbacks = match request.has_own_fallback {
            true => snapshot,
            false => all,
        };
        if request.lists_agents
            && let Some(names) = &settings.agents
        {
            // Suggesting a name takes a pass over all agents, so only the first bad one is reported.
            for (index, name) in names.iter().enumerate() {
                enabled_agent(snapshot, name, format_args!("agents[{index}]"))?;
            }
        }
        let build = || {
            let mut candidates = Self::filtered(settings, snapshot, fallbacks);
            if wording_is_read {
                candidates.question_bytes = estimate::question_bytes(&candidates.agents, settings);
            }
            candidates.feedback = feedback.map(Arc::downgrade).unwrap_or_default();
            candidates
        };
        let candidates = if let Some(name) = &request.agent {
            let agent = enabled_agent(snapshot, name, "agent")?;
            let mut warnings = Vec::new();
            let fallback = settings.fallback_agent.as_deref();
            let fallback = (settings.fallback_on_unavailable)
                .then(|| named_agent("fallback_agent", fallback, fallbacks, &mut warnings));
            Arc::new(Self {
                agents: [Arc::clone(agent)].into(),
                fallback: fallback.flatten(),
                direct: true,
                warnings,
                ..Self::default()
            })
        } else if request.has_own_questions() {
            Arc::new(build())
        } else {
            let mut key = DefaultHasher::new();
            request.router.hash(&mut key);
            settings.activation_threshold.is_some().hash(&mut key);
            settings.min_probability.is_some().hash(&mut key);
            let is_current =
                |it: &Self| feedback.is_none_or(|now| it.feedback.as_ptr() == Arc::as_ptr(now));
            let key = key.finish();
            snapshot.memo.get_current_or(key, is_current, build)
        };
        context.lease.add(candidates.decision_bytes(request))?;
        Ok(candidates)
    }

    /// The memory that one decision among these candidates takes.
    pub(super) fn decision_bytes(&self, request: &Request) -> usize {
        estimate::decision_bytes(request, self.agents.len(), self.question_bytes)
    }

    /// Returns a router's candidates, for a caller that asks no model about them.
    pub(super) fn of_settings(
        all: &Arc<Snapshot>,
        scope: &Scope,
        settings: &RoutingSettings,
    ) -> Self {
        Self::filtered(settings, &all.within(scope), all)
    }

    /// The arguments must be those of a request for which [`Self::of`] has returned this value.
    pub(super) fn questions(&self, settings: &RoutingSettings, chain: &Chain) -> &Arc<Questions> {
        self.questions.get_or_init(|| {
            let wording_is_read = chain.reads_questions();
            let mut questions = planner::questions(self.for_models(), settings, wording_is_read);
            if let Some(feedback) = self.feedback.upgrade() {
                questions.corrections = feedback.corrections(&questions.candidates);
            }
            Arc::new(questions)
        })
    }

    fn for_models(&self) -> Vec<Arc<Candidate>> {
        Vec::from_iter(self.agents.iter().map(|entry| Arc::clone(&entry.candidate)))
    }

    /// The candidates and the fallback agent.
    pub(super) fn all(&self) -> impl Iterator<Item = &Entry> {
        self.agents.iter().chain(&self.fallback).map(Arc::as_ref)
    }

    /// Describes a router's own candidates to the learner.
    pub(super) fn router_agents(
        &self,
        router: &ScopedRouter,
        settings: &RoutingSettings,
        chain: &Chain,
    ) -> &Arc<RouterAgents> {
        self.router_agents.get_or_init(|| {
            let agents = self.agents.iter().map(|entry| &entry.spec);
            let agents = agents.map(|it| (&it.name, &it.description, it.activation_threshold));
            let template = settings.relevance_question_template.pieces("", "");
            let wording = template.chain([settings.choice_question.as_str()]);
            let models = chain.stages().iter().map(|stage| stage.model.name());
            let remotes = chain.stages().iter().flat_map(|stage| &stage.remote);
            let servers = Vec::from_iter(remotes.map(|it| it.fingerprint()));
            let encoders = chain.encoders().iter().map(|it| it.label_encoder());
            // Generated examples change the local model so much that it must be measured again.
            let generated = self
                .agents
                .iter()
                .filter(|it| it.candidate.generated.is_some());
            let generated = generated.map(|entry| entry.key.as_str());
            Arc::new(RouterAgents {
                router: router.clone(),
                candidates: self.for_models(),
                fingerprint: Fingerprint {
                    agents: stable_hash(&(
                        Vec::from_iter(agents),
                        Vec::from_iter(wording.chain(models).chain(generated)),
                        Vec::from_iter(encoders),
                    )),
                    servers: Some(stable_hash(&servers)),
                },
            })
        })
    }

    /// Applies the settings `agents` and `tags` to `snapshot`, and looks up `fallback_agent` in
    /// `fallbacks`.
    fn filtered(settings: &RoutingSettings, snapshot: &Snapshot, fallbacks: &Snapshot) -> Self {
        let mut warnings = Vec::new();
        let mut listed: IndexMap<&str, &Arc<Entry>> = IndexMap::new();
        match &settings.agents {
            None => listed.extend(snapshot.all().map(|entry| (entry.key.as_str(), entry))),
            Some(names) => {
                for name in names.iter() {
                    if let Some(entry) = snapshot.get(name) {
                        listed.insert(&entry.key, entry);
                    } else if snapshot.scope.is_unlimited() {
                        // A limited key is not told, because the name may be another team's.
                        warnings.push(format!("agents lists {name:?}, which does not exist"));
                    }
                }
            }
        }
        let fallback = settings.fallback_agent.as_deref();
        let fallback = named_agent("fallback_agent", fallback, fallbacks, &mut warnings);
        let tags = settings.tags.as_deref().map(HashSet::<&String>::from_iter);
        let merge_key = settings.merge_agent.as_deref().map(name_key);
        let agents = listed.into_values().filter(|entry| {
            let tagged = |tags: &HashSet<_>| entry.spec.tags.iter().any(|tag| tags.contains(tag));
            entry.spec.enabled
                && tags.as_ref().is_none_or(tagged)
                && merge_key.as_ref() != Some(&entry.key)
                && fallback.as_ref().is_none_or(|it| it.key != entry.key)
        });
        Self {
            agents: agents.cloned().collect(),
            fallback,
            warnings,
            ..Self::default()
        }
    }
}

/// Looks up the agent that a setting names, and warns if it cannot be called.
pub(super) fn named_agent(
    setting: &str,
    name: Option<&str>,
    snapshot: &Snapshot,
    warnings: &mut Vec<String>,
) -> Option<Arc<Entry>> {
    let name = name?;
    match snapshot.get(name) {
        Some(entry) if entry.spec.enabled => return Some(Arc::clone(entry)),
        Some(_) => warnings.push(format!("the {setting} {name:?} is disabled")),
        None => warnings.push(format!("the {setting} {name:?} does not exist")),
    }
    None
}

/// Looks up an agent that a request names in this field.
fn enabled_agent<'a>(
    snapshot: &'a Snapshot,
    name: &str,
    field: impl ToString,
) -> Result<&'a Arc<Entry>, Invalid> {
    let rule = match snapshot.get(name) {
        Some(entry) if entry.spec.enabled => return Ok(entry),
        Some(_) => format!("an enabled agent, but {name:?} is disabled"),
        None => format!("an agent, but {}", snapshot.not_found_message(name)),
    };
    let rule = format!("must name {rule}");
    Err(Invalid::field(&field.to_string(), rule))
}
