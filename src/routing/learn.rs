//! Compares the local model's answer with the next model's, for the learner.

use std::sync::Arc;

use tokio::time::Instant;

use super::{Routing, RoutingSettings, planner};
use crate::agent::{Threshold, name_key, stable_hash};
use crate::budget::Lease;
use crate::chain::{Chain, ChainResult, StageAnswer};
use crate::decision::{Answer, Query, RequestLimits, Verdict};
use crate::dispatch::AgentResult;
use crate::learning::{
    Comparison, Event, LabelRecord, Learning, MAX_INPUT_BYTES, Observation, RequestKind,
    RouterAgents, Wording,
};
use crate::registry::Entry;
use crate::store::Origin;

/// An audit outlives its request and that request's share of the memory budget, so an input that is
/// larger than this is not audited.
const MAX_AUDITED_BYTES: usize = 256 * 1024;
/// The threshold at which an answer becomes a label, if the request sets one and its router does not.
const NEUTRAL_THRESHOLD: f64 = 0.5;

/// A request that uses its router's own candidates and question, with a model that learns.
pub(super) struct LearningRequest {
    learning: Arc<Learning>,
    chain: Arc<Chain>,
    /// The index of the stage that learns.
    learner: usize,
    agents: Arc<RouterAgents>,
    entries: Arc<[Arc<Entry>]>,
    kind: RequestKind,
    wording: Wording,
    settings: RoutingSettings,
    /// The settings under which an answer becomes a label. One caller's thresholds must not decide
    /// what is learned for all.
    label_settings: RoutingSettings,
    query: Query,
    origin: Origin,
    /// The name keys of the agents that declined the request, which no label may name.
    declined: Vec<String>,
}

impl Routing<'_> {
    /// Returns `None` unless a model learns.
    pub(super) fn learning_request(&self, query: &Query) -> Option<Box<LearningRequest>> {
        let learning = self.router.learning.as_ref();
        let learning = learning.filter(|it| it.settings.is_some())?;
        let (router, chain) = (self.scoped_router, &self.router.chain);
        let settings = &self.request.settings;
        let selection = match settings.activation_threshold {
            Some(threshold) => stable_hash(&(threshold, settings.max_agents)),
            None => stable_hash(&settings.min_probability),
        };
        let neutral = Threshold::try_from(NEUTRAL_THRESHOLD).ok();
        let own = self.router.settings_or_default(router);
        let agents = self.candidates.router_agents(router, own, chain);
        let mut label_settings = own.clone();
        label_settings.activation_threshold =
            (settings.activation_threshold).and(own.activation_threshold.or(neutral));
        label_settings.min_probability =
            (settings.min_probability).and(own.min_probability.or(neutral));
        let wording = Wording::of(query.input.as_str());
        let has_history = !query.history.is_empty();
        let is_learned = !has_history && self.labels.is_some_and(|it| it.has_learned(&query.input));
        Some(Box::new(LearningRequest {
            learning: Arc::clone(learning),
            chain: Arc::clone(chain),
            learner: chain.learner()?,
            agents: Arc::clone(agents),
            entries: Arc::clone(&self.candidates.agents),
            kind: RequestKind {
                selection,
                has_history,
                is_repeat: is_learned || learning.is_templated(&agents.router, wording),
            },
            wording,
            declined: Vec::new(),
            settings: settings.clone(),
            label_settings,
            query: Query {
                lease: Lease::default(),
                ..query.clone()
            },
            origin: self.context.origin.clone(),
        }))
    }
}

impl LearningRequest {
    /// The confidence from which the local model may answer this request alone.
    pub(super) fn threshold(&self) -> Option<f64> {
        self.learning.threshold(&self.agents, self.kind)
    }

    /// Queues an observation of the models' answers, and sometimes an audit. It never waits.
    pub(super) fn finish(
        mut self,
        result: &ChainResult,
        limits: RequestLimits,
        calls: &[AgentResult],
    ) {
        let declined = calls.iter().filter(|it| it.is_declined());
        self.declined = declined.map(|it| name_key(&it.agent)).collect();
        let stage = &self.chain.stages()[self.learner];
        let mut answers = result.answers.iter();
        let Some(local) = answers.find(|it| Arc::ptr_eq(&it.stage, stage)) else {
            return;
        };
        let queue = Arc::clone(&self.learning.queue);
        if !local.is_confident {
            if let Some(next) = trusted_answer(result) {
                let event = Event::HandedOver(self.compare(&local.answer.verdict, next));
                queue.observe(self.observation(&local.answer, event));
            }
            return;
        }
        queue.observe(self.observation(&local.answer, Event::AnsweredAlone));
        let audit_rate = self.learning.settings.map_or(0.0, |it| it.audit_rate);
        if fastrand::f64() < audit_rate && self.query.input.as_str().len() <= MAX_AUDITED_BYTES {
            queue.audit(self.audit(local.answer.clone(), limits));
        }
    }

    async fn audit(self, local: Answer, limits: RequestLimits) -> Option<Observation> {
        let query = Query {
            deadline: Instant::now() + limits.timeout,
            ..self.query.clone()
        };
        // No caller waits for an audit, so it is not worth a retry or a call during a Retry-After.
        let limits = RequestLimits {
            has_fallback: true,
            ..limits
        };
        let result = self.chain.decide(self.learner + 1, query, limits).await;
        let comparison = self.compare(&local.verdict, trusted_answer(&result)?);
        Some(self.observation(&local, Event::Audited(comparison)))
    }

    fn observation(&self, local: &Answer, event: Event) -> Observation {
        Observation {
            agents: Arc::clone(&self.agents),
            kind: self.kind,
            wording: self.wording,
            answer: stable_hash(&self.select(&local.verdict, &self.settings)),
            confidence: local.confidence(),
            event,
        }
    }

    fn select(&self, verdict: &Verdict, settings: &RoutingSettings) -> Vec<usize> {
        let own_threshold = |index: usize| self.entries[index].spec.activation_threshold;
        planner::select(verdict, settings, own_threshold).indices
    }

    fn compare(&self, local: &Verdict, next: &StageAnswer) -> Comparison {
        let (is_cached, next) = (next.cached, &next.answer.verdict);
        let labelled = self.select(next, &self.label_settings);
        let input = &self.query.input;
        let keys = labelled.iter().map(|&index| &self.entries[index].key);
        let is_label = self.learning.settings.is_some_and(|it| it.learn)
            && !self.kind.has_history
            && input.as_str().len() <= MAX_INPUT_BYTES
            && planner::is_definite(next, &labelled)
            && keys.clone().all(|key| !self.declined.contains(key));
        // A model that gives no probabilities has the confidence 0.
        let confidence = Some(next.confidence()).filter(|&it| it > 0.0);
        let record = LabelRecord {
            doubt: confidence.map_or(0.0, |it| 1.0 - it as f32),
            is_multi_select: matches!(next, Verdict::Relevance(_)),
            origin: self.origin.clone(),
            ..LabelRecord::new(input.clone())
        };
        Comparison {
            agreed: self.select(local, &self.settings) == self.select(next, &self.settings),
            is_cached,
            label: is_label.then(|| (record, keys.cloned().collect())),
        }
    }
}

/// Returns the accepted answer if it may be learned from. It must be confident, and must not come
/// from a model that was asked only because another had failed.
fn trusted_answer(result: &ChainResult) -> Option<&StageAnswer> {
    let accepted = result.accepted().filter(|_| result.failures.is_empty());
    accepted.filter(|it| it.is_confident)
}
