//! Finds the thresholds that score best on recorded predictions, by grid search. It does no I/O.

use super::Prediction;
use super::metrics::{Measures, Proportion, is_correct};
use super::report::Cascade;
use crate::agent::Threshold;
use crate::routing::{Mode, RoutingSettings, planner};

/// With fewer cases than this, an agent's own threshold would be fitted to noise.
const MIN_CASES_PER_AGENT: usize = 8;
/// An agent's own threshold must fix this many more mistakes than it causes.
const MIN_GAIN_PER_AGENT: usize = 3;
/// How far a cascade may fall below its best score in order to save calls to the later models.
const CASCADE_TOLERANCE: f64 = 0.005;
/// The accuracy that a model's confident answers must reach when there is no later model to
/// compare it with.
const TARGET_ACCURACY: f64 = 0.96;

/// One case with the first model's prediction, and that of the later models if there are any.
pub(super) struct TuningSample<'a> {
    pub expected: &'a [usize],
    pub fold: u8,
    pub first: Prediction,
    pub later: Option<Prediction>,
}

impl TuningSample<'_> {
    pub(super) fn any(&self, matches: fn(&Prediction) -> bool) -> bool {
        matches(&self.first) || self.later.as_ref().is_some_and(matches)
    }
}

/// The settings that turn probabilities into a selection.
#[derive(Clone)]
pub(super) struct Thresholds {
    pub mode: Mode,
    /// The router's settings, in which the search varies the shared threshold of this mode.
    pub settings: RoutingSettings,
    /// Each agent's own threshold, by agent index.
    pub per_agent: Vec<Option<Threshold>>,
    pub accept_above: Option<f64>,
}

/// The thresholds to try. Steps finer than two decimals would only fit noise.
fn grid() -> impl Iterator<Item = f64> {
    (1..100).map(|step| f64::from(step) / 100.0)
}

/// The thresholds whose score is within `tolerance` of the best, lowest first.
fn best_thresholds(tolerance: f64, score: impl FnMut(f64) -> f64) -> Vec<f64> {
    let scores = Vec::from_iter(grid().map(score));
    let top = scores.iter().copied().fold(f64::MIN, f64::max);
    let best = grid().zip(scores).filter(|&(_, it)| it >= top - tolerance);
    best.map(|(threshold, _)| threshold).collect()
}

/// Among equally good thresholds, this takes the middle one, which is furthest from the cases on
/// either side.
fn best_threshold(score: impl FnMut(f64) -> f64) -> f64 {
    let best = best_thresholds(0.0, score);
    best[best.len() / 2]
}

/// The setting that holds the threshold for all agents in this mode.
pub(super) fn shared_setting(mode: Mode, settings: &mut RoutingSettings) -> &mut Option<Threshold> {
    match mode {
        Mode::Choice => &mut settings.min_probability,
        Mode::Threshold => &mut settings.activation_threshold,
    }
}

impl Thresholds {
    fn set_shared(&mut self, value: f64) {
        *shared_setting(self.mode, &mut self.settings) = value.try_into().ok();
    }

    /// Whether the chain would act on the first model's answer: it is confident, or the others failed.
    fn accepts_first(&self, TuningSample { first, later, .. }: &TuningSample) -> bool {
        let is_confident = (self.accept_above).is_none_or(|it| first.confidence >= it);
        first.failure.is_none() && (is_confident || later.iter().any(|it| it.failure.is_some()))
    }

    /// The prediction that the chain would accept.
    fn accepted<'a>(&self, sample: &'a TuningSample) -> &'a Prediction {
        let later = (sample.later.as_ref()).filter(|_| !self.accepts_first(sample));
        later.unwrap_or(&sample.first)
    }

    /// The agents that the router would select, or `None` if the models failed.
    fn select(&self, prediction: &Prediction) -> Option<Vec<usize>> {
        let selected = prediction.selection()?;
        Some(match &prediction.verdict {
            Some(verdict) => verdict.select(&self.settings, &self.per_agent),
            // No model was asked, so the thresholds make no difference.
            None => selected.to_vec(),
        })
    }

    fn is_correct(&self, sample: &TuningSample) -> bool {
        let selected = self.select(self.accepted(sample));
        is_correct(self.mode, sample.expected, selected.as_deref())
    }

    /// Adds the selections that these thresholds give to `measures`.
    pub(super) fn measure(&self, samples: &[&TuningSample], mut measures: Measures) -> Measures {
        for sample in samples {
            let prediction = self.accepted(sample);
            let (best, selected) = (prediction.best(), self.select(prediction));
            measures.add(self.mode, sample.expected, best, selected.as_deref());
        }
        measures
    }

    pub(super) fn score(&self, samples: &[&TuningSample]) -> f64 {
        self.measure(samples, Measures::default()).score(self.mode)
    }

    /// How the first model performs with `accept_above`, if that is set.
    pub(super) fn cascade(&self, samples: &[&TuningSample]) -> Option<Cascade> {
        let is_answered = |it: &&&TuningSample| it.first.stage.is_some() && self.accepts_first(it);
        let answered = samples.iter().filter(is_answered);
        Some(Cascade {
            accept_above: self.accept_above?,
            answered: Proportion::of(samples.iter().map(|it| is_answered(&it))),
            right: Proportion::of(answered.map(|it| self.is_correct(it))),
        })
    }

    /// Sets the shared threshold to the one that scores best.
    pub(super) fn fit_shared(mut self, samples: &[&TuningSample]) -> Self {
        let shared = best_threshold(|threshold| {
            self.set_shared(threshold);
            self.score(samples)
        });
        self.set_shared(shared);
        self
    }

    /// Fits the shared threshold, and gives each agent one of its own if that is clearly better.
    pub(super) fn fit_per_agent(mut self, samples: &[&TuningSample]) -> Self {
        self = self.fit_shared(samples);
        // The planner ignores the agents' own thresholds in choice mode.
        if self.mode == Mode::Choice {
            return self;
        }
        let mut observed = vec![Vec::new(); self.per_agent.len()];
        for sample in samples {
            for &(index, p) in &self.accepted(sample).ranked {
                observed[index].push((p, sample.expected.contains(&index)));
            }
        }
        for (own, observed) in self.per_agent.iter_mut().zip(observed) {
            if observed.iter().filter(|(_, expected)| *expected).count() < MIN_CASES_PER_AGENT {
                continue;
            }
            let correct = |threshold| {
                let is_correct = |&&(p, expected): &&(f64, bool)| (p >= threshold) == expected;
                observed.iter().filter(is_correct).count()
            };
            let current = planner::threshold(*own, &self.settings);
            let threshold = best_threshold(|threshold| correct(threshold) as f64);
            if correct(threshold) >= correct(current) + MIN_GAIN_PER_AGENT {
                *own = threshold.try_into().ok();
            }
        }
        self
    }

    /// Sets `accept_above` to the lowest value whose score is within the tolerance of the best.
    pub(super) fn fit_cascade(mut self, samples: &[&TuningSample]) -> Self {
        let best = best_thresholds(CASCADE_TOLERANCE, |threshold| {
            self.accept_above = Some(threshold);
            self.score(samples)
        });
        self.accept_above = best.first().copied();
        self
    }

    /// Sets `accept_above` to the lowest value at which a single model reaches the target accuracy.
    /// It is unset if the model never reaches the target, or reaches it without a threshold.
    pub(super) fn fit_single_model(mut self, samples: &[&TuningSample]) -> Self {
        let outcome = |it: &&TuningSample| (it.first.confidence, self.is_correct(it));
        let outcomes = Vec::from_iter(samples.iter().map(outcome));
        let reliable = |&threshold: &f64| {
            let confident = outcomes.iter().filter(|it| it.0 >= threshold);
            Proportion::of(confident.map(|&(_, correct)| correct)).share >= Some(TARGET_ACCURACY)
        };
        self.accept_above = grid().find(reliable).filter(|_| !reliable(&0.0));
        self
    }
}
