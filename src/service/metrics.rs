//! Prometheus metrics. Every label comes from a fixed list, the config or the registry, never
//! from a request.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use prometheus_client::encoding::EncodeLabelSet;
use prometheus_client::metrics::counter::{ConstCounter, Counter};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;

use super::ending::{EndedRequest, Ending, UNDECIDED};
use super::{ErrorCode, LearningReport};
use crate::chain::{Chain, Stage};
use crate::conversation::ConversationCounts;
use crate::dispatch::{AgentResult, FallbackCause};
use crate::outbound::BreakerState;
use crate::registry::Snapshot;
use crate::routing::Reason;

/// In seconds. The range covers everything from a cached decision to a slow agent.
const BUCKETS: [f64; 14] = [
    0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 30.0, 120.0,
];
/// Agents come and go, so only this many get series of their own; later ones share `(other)`.
const LABELLED_AGENTS: u64 = 500;

type Labels<const N: usize> = [(&'static str, String); N];
type Durations<L> = Family<L, Histogram, fn() -> Histogram>;

#[derive(Clone, Debug, Hash, PartialEq, Eq, EncodeLabelSet)]
struct RequestLabels {
    route: Arc<str>,
    status: u16,
}

#[derive(Clone, Debug, Hash, PartialEq, Eq, EncodeLabelSet)]
struct DecisionLabels {
    model: String,
    reason: &'static str,
    /// Why no candidate was selected. `None` is written as an empty value, and is faster to look up:
    /// an empty string points to no memory, which is slow to compare with AVX-512.
    cause: Option<&'static str>,
}

#[derive(Clone, Debug, Hash, PartialEq, Eq, EncodeLabelSet)]
struct ResultLabels {
    agent: String,
    status: &'static str,
}

pub(super) struct Metrics {
    requests: Family<RequestLabels, Counter>,
    request_durations: Durations<[(&'static str, Arc<str>); 1]>,
    decisions: Family<DecisionLabels, Counter>,
    decision_durations: Durations<Labels<1>>,
    results: Family<ResultLabels, Counter>,
    agent_durations: Durations<Labels<1>>,
    /// How many times a result came from an agent that had no series yet.
    new_agents: AtomicU64,
}

impl Default for Metrics {
    fn default() -> Self {
        let histogram: fn() -> Histogram = || Histogram::new(BUCKETS);
        let decisions = Family::<DecisionLabels, Counter>::default();
        // Prometheus cannot see the increase that creates a series, so those that alerts depend on
        // start at 0.
        for reason in [UNDECIDED, Reason::Fallback.name()] {
            drop(decisions.get_or_create(&DecisionLabels {
                model: String::new(),
                reason,
                cause: Some("decision_failed"),
            }));
        }
        Self {
            requests: Family::default(),
            request_durations: Family::new_with_constructor(histogram),
            decisions,
            decision_durations: Family::new_with_constructor(histogram),
            results: Family::default(),
            agent_durations: Family::new_with_constructor(histogram),
            new_agents: AtomicU64::new(0),
        }
    }
}

/// The state that is read when the metrics are scraped, rather than counted as requests end.
pub(super) struct Gauges<'a> {
    pub agents: &'a Snapshot,
    pub chain: &'a Chain,
    pub in_flight: usize,
    pub buffered_bytes: usize,
    pub store_up: bool,
    pub conversations: &'a ConversationCounts,
    pub dropped_decisions: u64,
    pub dropped_observations: u64,
    pub learning: &'a LearningReport,
}

/// `prometheus_client` does not escape label values. A model may be named after a Windows folder, and
/// a tag may hold anything.
fn label_value(text: &str) -> String {
    text.replace(['\\', '"', '\n'], "_")
}

fn cause_label(ended: &EndedRequest) -> Option<&'static str> {
    let Some(decision) = ended.decision else {
        return Some(match ended.ending {
            Ending::Abandoned => "abandoned",
            Ending::Failed(ErrorCode::NoAgents) => "no_agents",
            _ => "decision_failed",
        });
    };
    Some(match decision.fallback_cause {
        Some(FallbackCause::NoAgents) => "no_agents",
        Some(FallbackCause::DecisionFailed) => "decision_failed",
        Some(FallbackCause::AgentUnavailable) => "agent_unavailable",
        None if !decision.selected.is_empty() => return None,
        _ => "no_match",
    })
}

impl Metrics {
    pub(super) fn start_series(&self, route: Arc<str>, status: u16) {
        drop(
            self.requests
                .get_or_create(&RequestLabels { route, status }),
        );
    }

    pub(super) fn count_request(&self, route: Arc<str>, status: u16, elapsed: Duration) {
        self.request_durations
            .get_or_create(&[("route", Arc::clone(&route))])
            .observe(elapsed.as_secs_f64());
        self.requests
            .get_or_create(&RequestLabels { route, status })
            .inc();
    }

    pub(super) fn record(&self, ended: &EndedRequest) {
        let stage = ended.decision.and_then(|decision| decision.stage());
        let model = [(
            "model",
            stage
                .map(|stage| label_value(stage.model.name()))
                .unwrap_or_default(),
        )];
        self.decision_durations
            .get_or_create(&model)
            .observe(ended.decision_ms / 1000.0);
        let [(_, model)] = model;
        self.decisions
            .get_or_create(&DecisionLabels {
                model,
                reason: ended
                    .decision
                    .map_or(UNDECIDED, |decision| decision.reason.name()),
                cause: cause_label(ended),
            })
            .inc();
        self.count_results(ended.all_results());
    }

    /// Returns every metric in the OpenMetrics text format.
    pub(super) fn encode(&self, gauges: &Gauges) -> String {
        let mut registry = Registry::with_prefix("router");
        self.register(&mut registry);
        register_models(gauges.chain.stages(), &mut registry);
        register_gauges(gauges, &mut registry);
        register_conversations(gauges.conversations, &mut registry);
        register_learning(gauges, &mut registry);
        registry.register(
            "decision_log_dropped",
            "Decisions that were not stored because the queue was full",
            ConstCounter::new(gauges.dropped_decisions),
        );
        let mut text = String::new();
        let written = prometheus_client::encoding::text::encode(&mut text, &registry);
        debug_assert!(written.is_ok());
        text
    }

    fn count_results<'a>(&self, results: impl Iterator<Item = &'a AgentResult>) {
        for result in results {
            let mut agent = [("agent", result.agent.clone())];
            let durations = self.agent_durations.get(&agent).unwrap_or_else(|| {
                if self.new_agents.fetch_add(1, Relaxed) >= LABELLED_AGENTS {
                    agent[0].1 = "(other)".into();
                }
                self.agent_durations.get_or_create(&agent)
            });
            durations.observe(result.duration_ms / 1000.0);
            drop(durations);
            let [(_, agent)] = agent;
            self.results
                .get_or_create(&ResultLabels {
                    agent,
                    status: result.status.name(),
                })
                .inc();
        }
    }

    fn register(&self, registry: &mut Registry) {
        registry.register("requests", "HTTP requests", self.requests.clone());
        registry.register(
            "request_duration_seconds",
            "Time until a request is answered, or its stream ends",
            self.request_durations.clone(),
        );
        registry.register("decisions", "Decisions", self.decisions.clone());
        registry.register(
            "decision_duration_seconds",
            "Time spent deciding",
            self.decision_durations.clone(),
        );
        registry.register("agent_results", "Calls to agents", self.results.clone());
        registry.register(
            "agent_duration_seconds",
            "Time that agents take",
            self.agent_durations.clone(),
        );
    }
}

/// Registers the counters that each model keeps for itself.
fn register_models(stages: &[Arc<Stage>], registry: &mut Registry) {
    let [calls, tokens, lookups] = [(); 3].map(|()| Family::<Labels<2>, Counter>::default());
    let breakers = Family::<Labels<1>, Gauge>::default();
    for stage in stages {
        let model = ("model", label_value(stage.model.name()));
        let counts = &stage.counts;
        let add = |family: &Family<_, Counter>, label, value: &str, count: &AtomicU64| {
            family
                .get_or_create(&[model.clone(), (label, value.to_owned())])
                .inc_by(count.load(Relaxed));
        };
        add(&calls, "outcome", "answered", &counts.answers);
        add(&calls, "outcome", "failed", &counts.failures);
        if let Some(breaker) = &stage.breaker {
            add(&tokens, "kind", "input", &counts.input_tokens);
            add(&tokens, "kind", "output", &counts.output_tokens);
            add(&lookups, "outcome", "hit", &counts.cache_hits);
            add(&lookups, "outcome", "miss", &counts.cache_misses);
            breakers
                .get_or_create(&[model])
                .inc_by((breaker.state() != BreakerState::Closed).into());
        }
    }
    registry.register("model_calls", "Times that a model was asked", calls);
    registry.register("model_tokens", "Tokens that models report", tokens);
    registry.register("cache_lookups", "Lookups in the decision cache", lookups);
    registry.register(
        "model_breaker_open",
        "1 while a model's breaker is not closed",
        breakers,
    );
}

fn register_conversations(counts: &ConversationCounts, registry: &mut Registry) {
    let evicted = Family::<[(&str, &str); 1], Counter>::default();
    for (limit, count) in [
        ("key", &counts.evicted_by_key_limit),
        ("total", &counts.evicted_by_total_limit),
    ] {
        evicted
            .get_or_create(&[("limit", limit)])
            .inc_by(count.load(Relaxed));
    }
    registry.register(
        "conversations_evicted",
        "Conversations that were deleted before they expired",
        evicted,
    );
    registry.register(
        "conversation_bytes",
        "Size of the stored conversations at the last sweep",
        ConstGauge::new(counts.stored_bytes.load(Relaxed)),
    );
    registry.register(
        "unsaved_turns",
        "Turns that could not be saved to their conversation",
        ConstCounter::new(counts.unsaved_turns.load(Relaxed)),
    );
}

fn register_learning(gauges: &Gauges, registry: &mut Registry) {
    let labels = Family::<Vec<_>, Gauge>::default();
    let figures = [(); 4].map(|()| Family::<Vec<_>, Gauge<f64, AtomicU64>>::default());
    for report in &gauges.learning.routers {
        let mut router = vec![("router", report.router.clone().unwrap_or_default())];
        if !report.key_tags.is_unlimited() {
            router.push(("key_tags", label_value(&report.key_tags.to_string())));
        }
        let counts = &report.labels;
        for (source, count) in [("feedback", counts.feedback), ("model", counts.model)] {
            let series = [&router[..], &[("source", source.to_owned())]].concat();
            labels.get_or_create(&series).set(count as i64);
        }
        let sample_size = report.agreement.map(|_| report.sample_size as f64);
        let values = [
            report.local_share,
            report.agreement,
            sample_size,
            report.threshold,
        ];
        for (family, value) in figures.iter().zip(values) {
            if let Some(value) = value {
                family.get_or_create(&router).set(value);
            }
        }
    }
    registry.register("labels", "Labels that are held", labels);
    let descriptions = [
        (
            "learning_local_share",
            "Share of recent decisions that the local model made alone",
        ),
        (
            "learning_agreement",
            "Measured agreement of the local model with the next one",
        ),
        (
            "learning_sample_size",
            "Comparisons behind the measured agreement",
        ),
        (
            "learning_threshold",
            "Confidence from which the local model answers alone",
        ),
    ];
    for ((name, help), family) in descriptions.into_iter().zip(figures) {
        registry.register(name, help, family);
    }
    registry.register(
        "learning_dropped",
        "Decisions and audits that could not be learned from",
        ConstCounter::new(gauges.dropped_observations),
    );
}

fn register_gauges(gauges: &Gauges, registry: &mut Registry) {
    let breakers = Family::<Labels<1>, Gauge>::default();
    for entry in gauges
        .agents
        .all()
        .filter(|entry| entry.target.health.breaker.state() != BreakerState::Closed)
    {
        breakers
            .get_or_create(&[("agent", entry.spec.name.clone())])
            .set(1);
    }
    registry.register(
        "agent_breaker_open",
        "1 for each agent whose breaker is not closed",
        breakers,
    );
    let mut gauge = |name, help, value: u64| registry.register(name, help, ConstGauge::new(value));
    gauge(
        "agents",
        "Registered agents",
        gauges.agents.all().len() as u64,
    );
    gauge("in_flight", "Requests in flight", gauges.in_flight as u64);
    gauge(
        "buffered_bytes",
        "Memory that counts towards limits.max_buffered_bytes",
        gauges.buffered_bytes as u64,
    );
    gauge(
        "cache_bytes",
        "Size of the decision cache",
        gauges.chain.cache_bytes(),
    );
    gauge(
        "store_up",
        "1 while the store answers and accepts writes",
        gauges.store_up.into(),
    );
}
