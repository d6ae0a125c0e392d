//! Proposes settings. Cross-validation chooses among the ways to tune them, and the figures that are
//! reported are those of the proposed settings on all cases.

use std::iter::zip;
use std::sync::Arc;

use indexmap::IndexMap;
use sha2::{Digest, Sha256};

use super::fit::{Thresholds, TuningSample, shared_setting};
use super::metrics::Measures;
use super::report::{Comparison, Report, Tuning};
use super::{EvalError, Evaluation, Prediction};
use crate::agent::Threshold;
use crate::routing::{Mode, RoutingSettings};

/// Each fold is scored with thresholds that were fitted to the other four.
const FOLDS: u8 = 5;
/// Four cases per fold. With fewer, a measured gain would be meaningless.
pub(super) const MIN_CASES: usize = 20;
/// The threshold with which the models are asked. Its value does not affect the question.
const INITIAL_THRESHOLD: f64 = 0.5;

/// Fits some of the thresholds that select agents.
type Fit = fn(Thresholds, &[&TuningSample]) -> Thresholds;

impl Evaluation {
    pub(super) async fn tune(
        &self,
        current: &[Prediction],
        report: &Report,
    ) -> Result<Tuning, EvalError> {
        let mut settings = self.router.settings.clone();
        let mut samples = self.samples(&settings, current).await;
        let (mut best_held_out, mut best) = self.advise(&settings, &samples, |it, _| it, report);
        let mut modes = vec![self.mode()];
        if self.mode() == Mode::Choice && self.cases.iter().any(|case| case.expected.len() > 1) {
            modes.push(Mode::Threshold);
        }
        let fits: [Fit; 2] = [Thresholds::fit_shared, Thresholds::fit_per_agent];
        let mut has_probabilities = false;
        for mode in modes {
            // The models are asked another question once a mode has a threshold.
            if shared_setting(mode, &mut settings).is_none() {
                settings = self.router.settings.clone();
                *shared_setting(mode, &mut settings) = INITIAL_THRESHOLD.try_into().ok();
                samples = self.samples(&settings, current).await;
            }
            has_probabilities |= samples.iter().any(|it| it.any(|it| !it.ranked.is_empty()));
            for fit in fits {
                let (held_out, tuning) = self.advise(&settings, &samples, fit, report);
                if held_out.score(mode) > best_held_out.score(mode) {
                    (best_held_out, best) = (held_out, tuning);
                }
            }
        }
        best.toml = self.toml(&best);
        (has_probabilities.then_some(best)).ok_or(EvalError::NoProbabilities)
    }

    /// Returns what one way of tuning these settings scores on held-out cases, and what it proposes.
    fn advise(
        &self,
        settings: &RoutingSettings,
        samples: &[TuningSample],
        fit: Fit,
        report: &Report,
    ) -> (Measures, Tuning) {
        let (mode, stages) = (Mode::of(settings), self.router.chain.stages());
        let per_agent = self.agents.specs().map(|spec| spec.activation_threshold);
        let accept_above = stages[0].accept_above.filter(|_| self.is_cascade());
        let start = Thresholds {
            mode,
            settings: settings.clone(),
            per_agent: per_agent.collect(),
            accept_above: accept_above.map(Threshold::get),
        };
        let fit = |samples: &[&TuningSample]| match fit(start.clone(), samples) {
            thresholds if self.is_cascade() => fit(thresholds.fit_cascade(samples), samples),
            thresholds if stages.len() == 1 => thresholds.fit_single_model(samples),
            thresholds => thresholds,
        };
        let held_out = (0..FOLDS).fold(Measures::default(), |measures, fold| {
            let (test, training): (Vec<_>, Vec<_>) = samples.iter().partition(|it| it.fold == fold);
            fit(&training).measure(&test, measures)
        });

        let samples = Vec::from_iter(samples);
        let mut tuned = fit(&samples);
        let measures = tuned.measure(&samples, Measures::default());
        let shared = shared_setting(mode, &mut tuned.settings).map(Threshold::get);
        let shared = shared.filter(|_| tuned.settings != self.router.settings);
        let changed = tuned.per_agent.iter().enumerate();
        let changed = changed.filter(|&(index, threshold)| *threshold != start.per_agent[index]);
        let agent_thresholds = IndexMap::from_iter(changed.filter_map(|(index, threshold)| {
            Some((self.agents.name(index).to_owned(), (*threshold)?.get()))
        }));
        let cascade = tuned.cascade(&samples);
        let only_shared = Thresholds {
            per_agent: start.per_agent,
            ..tuned
        };
        let failed = (samples.iter()).filter(|it| it.any(|it| it.failure.is_some()));
        let tuning = Tuning {
            mode,
            before: report.measures.score(mode),
            after: only_shared.score(&samples),
            after_with_agent_thresholds: (!agent_thresholds.is_empty())
                .then(|| measures.score(mode)),
            held_out: held_out.score(mode),
            changes_mode: mode != report.mode,
            measures: Comparison::new(report.measures, measures),
            min_probability: shared.filter(|_| mode == Mode::Choice),
            activation_threshold: shared.filter(|_| mode == Mode::Threshold),
            agent_thresholds,
            cascade,
            failures: failed.count(),
            toml: String::new(),
        };
        (held_out, tuning)
    }

    /// Whether `accept_above` decides between the first model and later ones. It does not for a model
    /// whose agreement is measured, which hands every case over.
    fn is_cascade(&self) -> bool {
        matches!(self.router.chain.stages(), [first, _, ..] if first.learning.is_none())
    }

    /// Returns each case with the models' predictions under these settings.
    async fn samples(
        &self,
        settings: &RoutingSettings,
        current: &[Prediction],
    ) -> Vec<TuningSample<'_>> {
        let stages = self.router.chain.stages().len();
        let predict_with = async |models| {
            let chain = Arc::new(self.router.chain.part(models));
            let registry = Arc::clone(&self.router.registry);
            let mut router = (self.options.config).router_of(registry, chain, Default::default());
            router.settings = settings.clone();
            self.predict(&Arc::new(router)).await
        };
        let (first, later) = if self.is_cascade() {
            (predict_with(0..1).await, predict_with(1..stages).await)
        } else if *settings == self.router.settings {
            (current.to_vec(), Vec::new())
        } else {
            (predict_with(0..stages).await, Vec::new())
        };
        let mut later = later.into_iter();
        let samples = zip(&self.cases, first).map(|(case, first)| TuningSample {
            expected: &case.expected,
            fold: fold(case.request.model_input().as_str()),
            first,
            later: later.next(),
        });
        samples.collect()
    }
}

/// Assigns a fold by the hash of the input, so that the order of the cases does not matter and
/// duplicates always fall in the same fold.
fn fold(input: &str) -> u8 {
    Sha256::digest(input)[0] % FOLDS
}
