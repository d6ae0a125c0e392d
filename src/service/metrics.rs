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
use prometheus_client::registry::{Metric, Registry};

use super::ending::{EndedRequest, Ending, UNDECIDED};
use super::learning_report::RouterReport;
use super::{ErrorCode, LearningReport, Monitor, Service};
use crate::agent::Scope;
use crate::chain::Stage;
use crate::dispatch::FallbackCause;
use crate::json;
use crate::outbound::BreakerState;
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
        for reason in [UNDECIDED, json::name(&Reason::Fallback)] {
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

fn cause_label(ended: &EndedRequest) -> Option<&'static str> {
    let Some(decision) = ended.decision else {
        return Some(match ended.ending {
            Ending::Abandoned => "abandoned",
            Ending::Failed(ErrorCode::NoAgents) => "no_agents",
            _ => "decision_failed",
        });
    };
    let is_unmatched = decision.selected.is_empty();
    let unmatched = is_unmatched.then_some(FallbackCause::NoMatch);
    Some(json::name(&decision.fallback_cause.or(unmatched)?))
}

impl Metrics {
    pub(super) fn record(&self, ended: &EndedRequest) {
        let stage = ended.decision.and_then(|decision| decision.stage());
        let model = stage.map(|stage| stage.model.name().to_owned());
        let model = [("model", model.unwrap_or_default())];
        let seconds = ended.decision_ms / 1000.0;
        (self.decision_durations.get_or_create(&model)).observe(seconds);
        let [(_, model)] = model;
        let reason = ended.decision.map(|it| json::name(&it.reason));
        let labels = DecisionLabels {
            model,
            reason: reason.unwrap_or(UNDECIDED),
            cause: cause_label(ended),
        };
        self.decisions.get_or_create(&labels).inc();
        for result in ended.all_results() {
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
            let status = json::name(&result.status);
            let labels = ResultLabels { agent, status };
            self.results.get_or_create(&labels).inc();
        }
    }

    fn register(&self, registry: &mut Registry) {
        registry.register("requests", "HTTP requests", self.requests.clone());
        let help = "Time until a request is answered, or its stream ends";
        let durations = self.request_durations.clone();
        registry.register("request_duration_seconds", help, durations);
        registry.register("decisions", "Decisions", self.decisions.clone());
        let (help, durations) = ("Time spent deciding", self.decision_durations.clone());
        registry.register("decision_duration_seconds", help, durations);
        registry.register("agent_results", "Calls to agents", self.results.clone());
        let (help, durations) = ("Time that agents take", self.agent_durations.clone());
        registry.register("agent_duration_seconds", help, durations);
    }
}

impl Service {
    /// Starts a route's request counts for these statuses at 0, so that an alert sees the first one.
    pub(crate) fn start_request_counts(&self, route: &str, statuses: &[u16]) {
        let requests = &self.shared.metrics.requests;
        for &status in statuses {
            let route = route.into();
            drop(requests.get_or_create(&RequestLabels { route, status }));
        }
    }

    /// Counts a request of any kind that a front end has answered, or that its client abandoned.
    pub(crate) fn count_request(&self, route: Arc<str>, status: u16, elapsed: Duration) {
        let metrics = &self.shared.metrics;
        (metrics.request_durations)
            .get_or_create(&[("route", Arc::clone(&route))])
            .observe(elapsed.as_secs_f64());
        let labels = RequestLabels { route, status };
        metrics.requests.get_or_create(&labels).inc();
    }

    /// Returns every metric in the OpenMetrics text format.
    pub(crate) fn metrics(&self, _: &Monitor) -> String {
        let mut registry = Registry::with_prefix("router");
        self.shared.metrics.register(&mut registry);
        register_models(self.router.chain.stages(), &mut registry);
        register_learning(&self.learning_within(&Scope::default()), &mut registry);
        self.register_state(&mut registry);
        let mut text = String::new();
        let written = prometheus_client::encoding::text::encode(&mut text, &registry);
        debug_assert!(written.is_ok());
        text
    }

    /// Registers what is read when the metrics are scraped, rather than counted as requests end.
    fn register_state(&self, registry: &mut Registry) {
        let (shared, agents) = (&self.shared, self.router.registry.snapshot());
        let help = "1 for each agent whose breaker is not closed";
        let breakers = family::<_, Gauge>(registry, "agent_breaker_open", help);
        for entry in agents.all() {
            if entry.target.health.breaker.state() != BreakerState::Closed {
                let agent = [("agent", entry.spec.name.clone())];
                breakers.get_or_create(&agent).set(1);
            }
        }
        let conversations = &shared.conversations.counts;
        let help = "Conversations that were deleted before they expired";
        let evicted = family::<_, Counter>(registry, "conversations_evicted", help);
        let add = |limit, count: &AtomicU64| {
            let labels = [("limit", limit)];
            evicted.get_or_create(&labels).inc_by(count.load(Relaxed));
        };
        add("key", &conversations.evicted_by_key_limit);
        add("total", &conversations.evicted_by_total_limit);

        let mut counter = |name, help, count: &AtomicU64| {
            registry.register(name, help, ConstCounter::new(count.load(Relaxed)));
        };
        let help = "Turns that could not be saved to their conversation";
        counter("unsaved_turns", help, &conversations.unsaved_turns);
        let help = "Decisions that were not stored because the queue was full";
        counter("decision_log_dropped", help, &shared.decisions.dropped);
        let help = "Decisions and audits that could not be learned from";
        counter("learning_dropped", help, &self.learning.queue.dropped);

        let mut gauge =
            |name, help, value: u64| registry.register(name, help, ConstGauge::new(value));
        gauge("agents", "Registered agents", agents.all().len() as u64);
        let (help, capacity) = ("Requests in flight", &shared.capacity);
        gauge("in_flight", help, capacity.in_flight() as u64);
        let help = "Memory that counts towards limits.max_buffered_bytes";
        gauge("buffered_bytes", help, capacity.buffered_bytes() as u64);
        let help = "Size of the decision cache";
        gauge("cache_bytes", help, self.router.chain.cache_bytes());
        let help = "Size of the stored conversations at the last sweep";
        let stored_bytes = conversations.stored_bytes.load(Relaxed);
        gauge("conversation_bytes", help, stored_bytes);
        let help = "1 while the store answers and accepts writes";
        gauge("store_up", help, shared.store.is_up().into());
    }
}

/// Registers an empty family, and returns it to be filled.
fn family<L, M: Default>(registry: &mut Registry, name: &str, help: &str) -> Family<L, M>
where
    Family<L, M>: Metric + Default + Clone,
{
    let family = Family::default();
    registry.register(name, help, family.clone());
    family
}

/// Registers the counters that each model keeps for itself.
fn register_models(stages: &[Arc<Stage>], registry: &mut Registry) {
    let calls = family(registry, "model_calls", "Times that a model was asked");
    let tokens = family(registry, "model_tokens", "Tokens that models report");
    let lookups = family(registry, "cache_lookups", "Lookups in the decision cache");
    let help = "1 while a model's breaker is not closed";
    let breakers = family::<_, Gauge>(registry, "model_breaker_open", help);
    for stage in stages {
        let model = ("model", stage.model.name().to_owned());
        let counts = &stage.counts;
        let add = |family: &Family<Labels<2>, Counter>, label, value: &str, count: &AtomicU64| {
            let labels = [model.clone(), (label, value.to_owned())];
            family.get_or_create(&labels).inc_by(count.load(Relaxed));
        };
        add(&calls, "outcome", "answered", &counts.answers);
        add(&calls, "outcome", "failed", &counts.failures);
        if let Some(breaker) = &stage.breaker {
            add(&tokens, "kind", "input", &counts.input_tokens);
            add(&tokens, "kind", "output", &counts.output_tokens);
            add(&lookups, "outcome", "hit", &counts.cache_hits);
            add(&lookups, "outcome", "miss", &counts.cache_misses);
            let is_open = breaker.state() != BreakerState::Closed;
            breakers.get_or_create(&[model]).inc_by(is_open.into());
        }
    }
}

fn register_learning(learning: &LearningReport, registry: &mut Registry) {
    let labels = family::<_, Gauge>(registry, "labels", "Labels that are held");
    let mut series = Vec::new();
    for report in &learning.routers {
        let mut router = vec![("router", report.router.clone().unwrap_or_default())];
        if !report.key_tags.is_unlimited() {
            router.push(("key_tags", report.key_tags.to_string()));
        }
        let counts = &report.labels;
        for (source, count) in [("feedback", counts.feedback), ("model", counts.model)] {
            let series = [&router[..], &[("source", source.to_owned())]].concat();
            labels.get_or_create(&series).set(count as i64);
        }
        series.push((router, report));
    }
    let mut figure = |name, help, value: fn(&RouterReport) -> Option<f64>| {
        let figures = family::<_, Gauge<f64, AtomicU64>>(registry, name, help);
        for (router, report) in &series {
            if let Some(value) = value(report) {
                figures.get_or_create(router).set(value);
            }
        }
    };
    let help = "Share of recent decisions that the local model made alone";
    figure("learning_local_share", help, |it| it.local_share);
    let help = "Measured agreement of the local model with the next one";
    figure("learning_agreement", help, |it| it.agreement);
    let help = "Comparisons behind the measured agreement";
    figure("learning_sample_size", help, |it| {
        it.agreement.map(|_| it.sample_size as f64)
    });
    let help = "Confidence from which the local model answers alone";
    figure("learning_threshold", help, |it| it.threshold);
}
