//! Proposes settings, and measures their gain on held-out cases by cross-validation.

use std::ops::Range;
use std::sync::Arc;

use indexmap::IndexMap;
use sha2::{Digest, Sha256};

use super::fit::{Thresholds, TuningSample, shared_setting};
use super::metrics::{MeasureCounter, Proportion};
use super::report::{Cascade, Comparison, Report, Tuning};
use super::{EvalError, Evaluation, Prediction};
use crate::agent::Threshold;
use crate::decision::{Chain, Stage};
use crate::routing::{Mode, Router, RoutingSettings};

/// Each fold is scored with thresholds that were fitted to the other four.
const FOLDS: u8 = 5;
/// Four cases per fold. With fewer, a measured gain would be meaningless.
pub(super) const MIN_CASES: usize = 20;
/// The threshold with which the models are asked. Its value does not affect the question.
const INITIAL_THRESHOLD: f64 = 0.5;

impl Evaluation {
    pub(super) async fn tune(
        &self,
        current: &[Prediction],
        report: &Report,
    ) -> Result<Tuning, EvalError> {
        let multi_label = self.cases.iter().any(|case| case.expected.len() > 1);
        let mode = if multi_label {
            Mode::Threshold
        } else {
            self.mode()
        };
        let (first, later) = self.predict_by_stage(mode, current).await;
        if first
            .iter()
            .chain(later.iter().flatten())
            .all(|prediction| prediction.ranked.is_empty())
        {
            return Err(EvalError::NoProbabilities);
        }
        let samples = self
            .cases
            .iter()
            .enumerate()
            .map(|(index, case)| TuningSample {
                expected: &case.expected,
                first: &first[index],
                later: later.as_ref().map(|later| &later[index]),
            });
        let samples: Vec<TuningSample> = samples.collect();
        let start = self.initial_thresholds(mode);
        let cascaded = later.is_some();
        let fit = |samples: &[TuningSample]| match start.clone().fit_shared(samples) {
            thresholds if cascaded => thresholds.fit_cascade(samples).fit_shared(samples),
            thresholds => thresholds.fit_single_model(samples),
        };

        let mut shared_counter = MeasureCounter::default();
        let mut per_agent_counter = MeasureCounter::default();
        // For each held-out case: `None` if the first model's answer is not accepted, or else whether
        // that answer is correct.
        let mut accepted = Vec::new();
        let folds: Vec<u8> = self
            .cases
            .iter()
            .map(|c| fold(c.request.model_input().as_str()))
            .collect();
        for held_out in 0..FOLDS {
            let split = |is_held_out: bool| {
                let all = samples.iter().zip(&folds);
                let part = all.filter(|&(_, &fold)| (fold == held_out) == is_held_out);
                part.map(|(sample, _)| *sample).collect::<Vec<_>>()
            };
            let (training, test) = (split(false), split(true));
            let thresholds = fit(&training);
            let per_agent = thresholds.clone().fit_per_agent(&training);
            for sample in &test {
                thresholds.count(sample, &mut shared_counter);
                per_agent.count(sample, &mut per_agent_counter);
                let confident = thresholds.accepts(sample.first);
                accepted.push(confident.then(|| thresholds.is_correct(sample)));
            }
        }

        let (with_shared, with_per_agent) =
            (shared_counter.measures(), per_agent_counter.measures());
        let before = report.measures.score(mode);
        let thresholds = fit(&samples);
        let after = with_shared.score(mode);
        let per_agent_helps = with_per_agent.score(mode) > after.max(before);
        let tuned = if per_agent_helps {
            with_per_agent
        } else {
            with_shared
        };
        // A cascade's score was measured with this threshold, so both are proposed together.
        let shared = thresholds
            .shared()
            .filter(|_| after > before || per_agent_helps || cascaded);
        let per_agent = thresholds
            .clone()
            .fit_per_agent(&samples)
            .per_agent
            .into_iter()
            .enumerate();
        let changed = per_agent
            .filter(|&(index, threshold)| per_agent_helps && threshold != start.per_agent[index]);
        let changed = changed.filter_map(|(index, threshold)| {
            Some((self.agents.name(index).to_owned(), threshold?.get()))
        });
        let failed = |s: &&TuningSample| {
            s.first.failure.is_some() || s.later.is_some_and(|l| l.failure.is_some())
        };
        let mut tuning = Tuning {
            mode,
            before,
            after,
            after_with_agent_thresholds: per_agent_helps.then(|| with_per_agent.score(mode)),
            changes_mode: mode != report.mode && shared.is_some(),
            measures: Comparison::new(report.measures, tuned),
            min_probability: shared.filter(|_| mode == Mode::Choice),
            activation_threshold: shared.filter(|_| mode == Mode::Threshold),
            agent_thresholds: changed.collect(),
            cascade: thresholds.accept_above.map(|accept_above| Cascade {
                accept_above,
                answered: Proportion::of(accepted.iter().map(Option::is_some)),
                right: Proportion::of(accepted.iter().flatten().copied()),
            }),
            failures: samples.iter().filter(failed).count(),
            toml: String::new(),
        };
        tuning.toml = self.toml(&tuning);
        Ok(tuning)
    }

    fn initial_thresholds(&self, mode: Mode) -> Thresholds {
        let per_agent = self.agents.specs().map(|spec| spec.activation_threshold);
        let first = self.router.chain.stages().first();
        Thresholds {
            mode,
            settings: self.router.settings.clone(),
            per_agent: per_agent.collect(),
            accept_above: first.and_then(|stage| stage.accept_above.map(Threshold::get)),
        }
    }

    /// Returns the first model's predictions for every case and, if there are more models, those
    /// of the rest of the chain. The models are asked the question that they get when this mode has a
    /// threshold.
    async fn predict_by_stage(
        &self,
        mode: Mode,
        current: &[Prediction],
    ) -> (Vec<Prediction>, Option<Vec<Prediction>>) {
        let mut settings = self.router.settings.clone();
        let threshold = shared_setting(mode, &mut settings);
        *threshold = threshold.or(INITIAL_THRESHOLD.try_into().ok());
        let stages = self.router.chain.stages().len();
        if stages == 1 && settings == self.router.settings {
            return (current.to_vec(), None);
        }
        let first_model = self.router_with_models(0..1, &settings);
        let first = self.predict(&first_model).await;
        if stages == 1 {
            return (first, None);
        }
        let later_models = self.router_with_models(1..stages, &settings);
        (first, Some(self.predict(&later_models).await))
    }

    /// Returns a copy of the router that has only some of its models.
    fn router_with_models(&self, models: Range<usize>, settings: &RoutingSettings) -> Arc<Router> {
        let stages = self.router.chain.stages()[models]
            .iter()
            .map(|stage| Stage {
                accept_above: stage.accept_above,
                shortlist: stage.shortlist.clone(),
                ..Stage::new(Arc::clone(&stage.model))
            });
        Arc::new(Router {
            registry: Arc::clone(&self.router.registry),
            chain: Arc::new(Chain::of(stages.collect())),
            settings: settings.clone(),
            routers: IndexMap::new(),
            limits: self.router.limits,
            executor: Default::default(),
            conversations: None,
            learning: None,
        })
    }
}

/// Assigns a fold by the hash of the input, so that the order of the cases does not matter and
/// duplicates always fall in the same fold.
fn fold(input: &str) -> u8 {
    Sha256::digest(input)[0] % FOLDS
}
