//! Proposes settings, and measures what they gain on cases that had no part in choosing them.

use std::ops::Range;
use std::sync::Arc;

use indexmap::IndexMap;
use serde::Serialize;
use sha2::{Digest, Sha256};

use super::fit::{Bars, Sample, Tally};
use super::measures::{Pairs, Share};
use super::{EvalError, Evaluation, Report, Trial};
use crate::agent::Threshold;
use crate::decision::{Chain, Stage};
use crate::routing::{Mode, Router, RoutingSettings};

/// Each fold is scored by bars that were fitted to the four others.
const FOLDS: u8 = 5;
/// Four cases a fold; with fewer, a gain says nothing.
pub(super) const MIN_CASES: usize = 20;
/// Where the search starts. Any bar makes the model answer the same question.
const START: f64 = 0.5;

#[derive(Serialize)]
pub(crate) struct Tuning {
    /// The mode that the settings are for, which says what the scores measure.
    pub mode: Mode,
    /// The score of the present settings.
    pub before: f64,
    /// The held-out score with the tuned shared bar and `accept_above`.
    pub after: f64,
    /// The held-out score with the agents' own thresholds too, if they add to it.
    pub after_with_agent_thresholds: Option<f64>,
    /// Null where the present setting is as good.
    pub min_probability: Option<f64>,
    pub activation_threshold: Option<f64>,
    pub agent_thresholds: IndexMap<String, f64>,
    pub cascade: Option<Cascade>,
    /// Cases that a model failed on while tuning; they count as wrong.
    pub failures: usize,
    pub toml: String,
}

/// The first model's `accept_above`, and how that model does with it on held-out cases.
#[derive(Serialize)]
pub(crate) struct Cascade {
    pub accept_above: f64,
    pub answered: Share,
    pub right: Share,
}

impl Evaluation {
    pub(super) async fn tune(&self, now: &[Trial], report: &Report) -> Result<Tuning, EvalError> {
        let several = self.cases.iter().any(|case| case.expected.len() > 1);
        let mode = if several {
            Mode::Threshold
        } else {
            self.mode()
        };
        let (first, later) = self.answers(mode, now).await;
        if first
            .iter()
            .chain(later.iter().flatten())
            .all(|t| t.ranked.is_empty())
        {
            return Err(EvalError::NoProbabilities);
        }
        let samples = self.cases.iter().enumerate().map(|(index, case)| Sample {
            expected: &case.expected,
            first: &first[index],
            later: later.as_ref().map(|later| &later[index]),
        });
        let samples: Vec<Sample> = samples.collect();
        let (start, cascaded) = (self.bars(mode), later.is_some());
        let shared = |samples: &[Sample]| match start.clone().with_shared(samples) {
            bars if cascaded => bars.with_cascade(samples).with_shared(samples),
            bars => bars.with_reliable(samples),
        };

        let (mut plain, mut with_own, mut accepted) = (Tally::default(), Tally::default(), vec![]);
        let folds: Vec<u8> = self
            .cases
            .iter()
            .map(|c| fold(c.request.model_input().as_str()))
            .collect();
        for held_out in 0..FOLDS {
            let part = |held: bool| {
                let part = samples.iter().zip(&folds);
                let part = part.filter(|&(_, &fold)| (fold == held_out) == held);
                part.map(|(sample, _)| *sample).collect::<Vec<_>>()
            };
            let bars = shared(&part(false));
            let own = bars.clone().with_own(&part(false));
            for sample in &part(true) {
                plain.add(&bars, sample);
                with_own.add(&own, sample);
                let sure = bars.accepts(sample.first);
                accepted.push(sure.then(|| bars.is_right(sample)));
            }
        }

        let before = match mode == report.mode {
            true => report.score,
            false => self.f1(now),
        };
        let (bars, after) = (shared(&samples), plain.score(mode));
        let own_helps = with_own.score(mode) > after.max(before);
        let bar = Some(bars.shared).filter(|_| after > before || own_helps);
        let own = bars.clone().with_own(&samples).own.into_iter().enumerate();
        let own = own.filter(|&(place, bar)| own_helps && bar != start.own[place]);
        let own = own.filter_map(|(place, bar)| Some((self.roster.name(place).to_owned(), bar?)));
        let failed =
            |s: &&Sample| s.first.failure.is_some() || s.later.is_some_and(|l| l.failure.is_some());
        let mut tuning = Tuning {
            mode,
            before,
            after,
            after_with_agent_thresholds: own_helps.then(|| with_own.score(mode)),
            // A cascade's score was measured with this bar, so the two go together.
            min_probability: bar
                .or(cascaded.then_some(bars.shared))
                .filter(|_| mode == Mode::Choice),
            activation_threshold: bar
                .or(cascaded.then_some(bars.shared))
                .filter(|_| mode == Mode::Threshold),
            agent_thresholds: own.collect(),
            cascade: bars.accept_above.map(|accept_above| Cascade {
                accept_above,
                answered: Share::of(accepted.iter().map(Option::is_some)),
                right: Share::of(accepted.iter().flatten().copied()),
            }),
            failures: samples.iter().filter(failed).count(),
            toml: String::new(),
        };
        tuning.toml = self.toml(&tuning);
        Ok(tuning)
    }

    fn f1(&self, trials: &[Trial]) -> f64 {
        let mut pairs = Pairs::default();
        for (case, trial) in self.cases.iter().zip(trials) {
            pairs.add(&case.expected, &trial.selected);
        }
        pairs.retrieval().f1.unwrap_or(0.0)
    }

    fn bars(&self, mode: Mode) -> Bars {
        let own = self.roster.specs().map(|spec| spec.activation_threshold);
        let first = self.router.chain.stages().first();
        Bars {
            mode,
            shared: START,
            own: own.map(|bar| bar.map(Threshold::get)).collect(),
            max_agents: self.router.settings.max_agents,
            accept_above: first.and_then(|stage| stage.accept_above.map(Threshold::get)),
        }
    }

    /// What the first model answers to every case, and what the later ones do, when they are
    /// asked as they would be with a bar in this mode.
    async fn answers(&self, mode: Mode, now: &[Trial]) -> (Vec<Trial>, Option<Vec<Trial>>) {
        let mut settings = self.router.settings.clone();
        let bar = match mode {
            Mode::Choice => &mut settings.min_probability,
            Mode::Threshold => &mut settings.activation_threshold,
        };
        *bar = bar.or(START.try_into().ok());
        match self.router.chain.stages().len() {
            1 if settings == self.router.settings => (now.to_vec(), None),
            1 => (self.trials(&self.part(0..1, &settings)).await, None),
            all => (
                self.trials(&self.part(0..1, &settings)).await,
                Some(self.trials(&self.part(1..all, &settings)).await),
            ),
        }
    }

    /// The router with only some of its models.
    fn part(&self, models: Range<usize>, settings: &RoutingSettings) -> Arc<Router> {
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
        })
    }
}

/// By the input, so that the order of a file changes nothing and repeats never straddle folds.
fn fold(input: &str) -> u8 {
    Sha256::digest(input)[0] % FOLDS
}
