//! How far one router has got in learning. Replicas share this record through the store.

use std::cmp::Reverse;
use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::agreement::{Agreement, Estimate, MIN_SAMPLE_SIZE};
use super::history::{History, Point};
use super::observation::{Event, Fingerprint, Observation, RequestKind, RouterAgents};
use super::templates::{Templates, Wording};
use crate::agent::{name_key, stable_hash};

/// Requests may set their own thresholds, so the number of their kinds needs a bound.
const MAX_MEASUREMENTS: usize = 12;
/// A description does not show all that a new agent will get, so the next model makes this many
/// decisions for each candidate, up to a limit, before the local one may answer alone again.
const WARMUP_DECISIONS_PER_AGENT: usize = 5;
const MAX_WARMUP_DECISIONS: usize = 400;
/// An agent that comes back after more than this many others have left counts as new.
const MAX_FORMER_AGENTS: usize = 200;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct LearningProgress {
    /// What was measured.
    #[serde(flatten)]
    fingerprint: Fingerprint,
    /// By name key.
    agents: HashMap<String, KnownAgent>,
    measurements: Vec<Measurement>,
    /// How many more decisions the next model must make since an agent was added.
    #[serde(rename = "trial_decisions")]
    warmup_decisions: usize,
    history: History,
    #[serde(default)]
    templates: Templates,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct KnownAgent {
    /// A hash of the description.
    description: u64,
    /// When the agent was first a candidate with this description.
    since_ms: i64,
    /// When it stopped being a candidate, if it is not one now.
    left_ms: Option<i64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Measurement {
    kind: RequestKind,
    agreement: Agreement,
}

impl Measurement {
    /// The agreement of the answers that are given alone, or of all answers while there are none.
    fn estimate(&self) -> Option<Estimate> {
        let agreement = &self.agreement;
        agreement.estimate(agreement.threshold.unwrap_or(0.0))
    }
}

pub(super) struct NewAgents {
    /// Their indices among the candidates.
    pub indices: Vec<usize>,
    /// Labels from before this time were given while all of these agents were candidates. It is 0
    /// unless every one of them is returning, for example after it was disabled.
    pub absent_since_ms: i64,
}

/// A summary of a router's progress.
#[derive(Default)]
pub(crate) struct Status {
    pub local_share: Option<f64>,
    pub estimate: Option<Estimate>,
    pub threshold: Option<f64>,
    pub history: Vec<Point>,
}

impl LearningProgress {
    /// A record that cannot be read is replaced by an empty one, as it holds only measurements.
    pub(super) fn parse(record: &str, target: f64) -> Self {
        let mut progress: Self = serde_json::from_str(record).unwrap_or_default();
        progress.set_target(target);
        progress
    }

    /// Sets the thresholds for a target, which may have been raised since they were measured.
    pub(super) fn set_target(&mut self, target: f64) {
        for measurement in &mut self.measurements {
            measurement.agreement.update_threshold(target);
        }
    }

    fn is_about(&self, agents: &RouterAgents) -> bool {
        let (own, now) = (self.fingerprint, agents.fingerprint);
        own.agents == now.agents && (own.servers.is_none() || own.servers == now.servers)
    }

    fn measurements_for(&self, agents: &RouterAgents) -> &[Measurement] {
        if self.is_about(agents) {
            &self.measurements
        } else {
            &[]
        }
    }

    pub(super) fn is_templated(&self, wording: Wording) -> bool {
        self.templates.contains(wording)
    }

    pub(super) fn threshold(&self, agents: &RouterAgents, kind: RequestKind) -> Option<f64> {
        let find = |kind| {
            let mut measurements = self.measurements_for(agents).iter();
            Some(&measurements.find(|it| it.kind == kind)?.agreement)
        };
        // A repeated input is no harder than a new one, so the threshold for new inputs is used until
        // repeated ones have their own.
        let own =
            find(kind).filter(|it| it.compared() >= MIN_SAMPLE_SIZE || it.threshold.is_some());
        let as_new = RequestKind {
            is_repeat: false,
            ..kind
        };
        let threshold = own.or_else(|| find(as_new))?.threshold;
        threshold.filter(|_| self.warmup_decisions == 0)
    }

    /// Returns the measurement to report, which is the one with the most comparisons among requests
    /// without history. New inputs are preferred to repeated ones, unless there are hardly any.
    fn main_measurement(measurements: &[Measurement]) -> Option<&Measurement> {
        let first_turns = measurements.iter().filter(|it| !it.kind.has_history);
        first_turns.max_by_key(|it| {
            let compared = it.agreement.compared();
            let is_sample_of_new = !it.kind.is_repeat && compared >= MIN_SAMPLE_SIZE / 2.0;
            (is_sample_of_new, compared as u64, !it.kind.is_repeat)
        })
    }

    pub(super) fn status(&self, agents: &RouterAgents) -> Status {
        let main = Self::main_measurement(self.measurements_for(agents));
        Status {
            local_share: self.history.local_share(),
            estimate: main.and_then(Measurement::estimate),
            threshold: main.and_then(|it| self.threshold(agents, it.kind)),
            history: self.history.0.clone(),
        }
    }

    /// Returns the candidates that were not there when the last labels were learned, if there are any.
    pub(super) fn new_agents(&self, agents: &RouterAgents) -> Option<NewAgents> {
        if self.is_about(agents) || self.agents.is_empty() {
            return None;
        }
        let candidates = agents.candidates.iter().enumerate();
        let absent = candidates.filter_map(|(index, agent)| {
            let known = self.agents.get(&name_key(&agent.name));
            Some((index, known.map_or(Some(0), |it| it.left_ms)?))
        });
        let (indices, times): (_, Vec<i64>) = absent.unzip();
        Some(NewAgents {
            indices,
            absent_since_ms: times.into_iter().min()?,
        })
    }

    /// Labels from before this time were given without knowing the agent as it is now.
    pub(super) fn known_since(&self, key: &str) -> i64 {
        self.agents.get(key).map_or(0, |agent| agent.since_ms)
    }

    fn reset_for(&mut self, agents: &RouterAgents, now_ms: i64) {
        if self.new_agents(agents).is_some() {
            let decisions = WARMUP_DECISIONS_PER_AGENT * agents.candidates.len();
            self.warmup_decisions = decisions.min(MAX_WARMUP_DECISIONS);
        }
        let mut former = std::mem::take(&mut self.agents);
        for agent in &agents.candidates {
            let (key, description) = (name_key(&agent.name), stable_hash(&agent.description));
            let earlier = former.remove(&key);
            let unchanged = earlier.filter(|it| it.description == description);
            let known = KnownAgent {
                description,
                since_ms: unchanged.map_or(now_ms, |it| it.since_ms),
                left_ms: None,
            };
            self.agents.insert(key, known);
        }
        let mut former = Vec::from_iter(former);
        for (_, agent) in &mut former {
            agent.left_ms.get_or_insert(now_ms);
        }
        former.sort_by_key(|(_, agent)| Reverse(agent.left_ms));
        former.truncate(MAX_FORMER_AGENTS);
        self.agents.extend(former);
        self.measurements.clear();
    }

    fn measurement_mut(&mut self, kind: RequestKind) -> &mut Measurement {
        let all = &mut self.measurements;
        let index = all.iter().position(|it| it.kind == kind);
        let index = index.unwrap_or_else(|| {
            all.sort_by(|a, b| b.agreement.compared().total_cmp(&a.agreement.compared()));
            all.truncate(MAX_MEASUREMENTS - 1);
            let agreement = Agreement::default();
            all.push(Measurement { kind, agreement });
            all.len() - 1
        });
        &mut all[index]
    }

    pub(super) fn observe(&mut self, observation: &Observation, target: f64, now_ms: i64) {
        if !self.is_about(&observation.agents) {
            self.reset_for(&observation.agents, now_ms);
        }
        self.fingerprint = observation.agents.fingerprint;
        let (event, confidence) = (&observation.event, observation.confidence);
        let is_decision = !matches!(event, Event::Audited(_));
        let (mut kind, comparison) = (observation.kind, event.comparison());
        // The template may have been recognised only after the request arrived.
        kind.is_repeat |=
            self.is_templated(observation.wording) || comparison.is_some_and(|it| it.is_cached);
        let answer = (comparison.is_none_or(|it| it.agreed)).then_some(observation.answer);
        self.templates.add(observation.wording, answer);
        let measurement = self.measurement_mut(kind);
        if is_decision {
            measurement.agreement.add_decision(confidence);
        }
        if let Some(comparison) = comparison {
            (measurement.agreement).add_comparison(confidence, comparison.agreed);
        }
        measurement.agreement.update_threshold(target);
        if is_decision {
            self.warmup_decisions = self.warmup_decisions.saturating_sub(1);
            let main = Self::main_measurement(&self.measurements);
            let agreement = main.and_then(Measurement::estimate).map(|it| it.agreement);
            let is_local = matches!(event, Event::AnsweredAlone);
            self.history.add(now_ms, is_local, agreement);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::super::observation::Comparison;
    use super::*;

    fn agents() -> Arc<RouterAgents> {
        Arc::new(RouterAgents {
            router: Default::default(),
            candidates: Vec::new(),
            fingerprint: Fingerprint {
                agents: u64::MAX,
                servers: Some(2),
            },
        })
    }

    /// Returns the share of 2,000 varied requests that got another answer than the next model's, and
    /// the share of the templated ones that was answered alone. The confidence is calibrated for the
    /// first, and spread over `confidences` for the second, on which the models always agree.
    fn run(templated_per_varied: usize, confidences: (f64, f64)) -> (f64, f64) {
        let agents = agents();
        let mut progress = LearningProgress::default();
        // The varied requests draw the same numbers, however many templated ones there are.
        let mut randoms = [1, 2].map(fastrand::Rng::with_seed);
        let (mut wrong, mut templated_alone) = (0.0, 0.0);
        for number in 0..2000 * (templated_per_varied + 1) {
            let is_varied = number % (templated_per_varied + 1) == 0;
            let random = &mut randoms[usize::from(is_varied)];
            let (is_audited, answer) = (random.f64() < 0.05, random.u64(..10));
            let (wording, confidence, agreed) = if is_varied {
                let words =
                    [(); 8].map(|()| String::from_iter([(); 5].map(|()| random.lowercase())));
                let confidence = 1.0 - random.f64().powi(2) / 2.0;
                (
                    Wording::of(&words.join(" ")),
                    confidence,
                    random.f64() < confidence,
                )
            } else {
                let confidence = confidences.0 + random.f64() * (confidences.1 - confidences.0);
                (
                    Wording::of(&format!("Track order {number}")),
                    confidence,
                    true,
                )
            };
            let kind = RequestKind {
                selection: 0,
                has_history: false,
                is_repeat: progress.is_templated(wording),
            };
            let is_alone = (progress.threshold(&agents, kind)).is_some_and(|it| confidence >= it);
            let comparison = || Comparison {
                agreed,
                is_cached: false,
                label: None,
            };
            let events = match is_alone {
                true if is_audited => {
                    vec![Event::AnsweredAlone, Event::Audited(comparison())]
                }
                true => vec![Event::AnsweredAlone],
                false => vec![Event::HandedOver(comparison())],
            };
            for event in events {
                let observation = Observation {
                    agents: Arc::clone(&agents),
                    kind,
                    wording,
                    answer: if is_varied { answer } else { 0 },
                    confidence,
                    event,
                };
                progress.observe(&observation, 0.95, 0);
            }
            wrong += f64::from(is_alone && !agreed);
            templated_alone += f64::from(is_alone && !is_varied);
        }
        (
            wrong / 2000.0,
            templated_alone / (2000 * templated_per_varied) as f64,
        )
    }

    #[test]
    fn templated_traffic_of_any_confidence_does_not_make_the_rest_less_accurate() {
        let (wrong_without, _) = run(0, (0.0, 0.0));
        for confidences in [(0.999, 1.0), (0.6, 0.75)] {
            let (wrong, templated_alone) = run(9, confidences);
            assert!(wrong <= wrong_without + 0.01, "{wrong} {wrong_without}");
            assert!(templated_alone > 0.95, "{templated_alone}");
        }
    }

    #[test]
    fn a_record_of_an_earlier_release_stays_in_use() {
        let record = r#"{"fingerprint": 18446744073709551615, "measurements": [], "trial_decisions": 0,
            "agents": {"billing": {"description": 2, "since_ms": 3, "left_ms": null}},
            "history": [{"time_ms": 4, "decisions": 2, "local": 1, "agreement": null}]}"#;
        let progress = LearningProgress::parse(record, 0.95);
        assert!(progress.is_about(&agents()));
        assert_eq!(progress.known_since("billing"), 3);
        assert_eq!(progress.history.local_share(), Some(0.5));
    }
}
