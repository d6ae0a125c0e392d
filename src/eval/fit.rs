//! Finds the bars that suit recorded probabilities best. No I/O happens here.

use super::Trial;
use super::measures::{Pairs, Share, is_right};
use crate::routing::Mode;

/// With fewer cases than this, an agent's own threshold would be fitted to chance.
const CASES_FOR_OWN_BAR: usize = 8;
/// An own threshold has to put this many more mistakes right than it makes.
const GAIN_FOR_OWN_BAR: usize = 3;
/// What a cascade may give up against its best score, to spare the later models.
const CASCADE_TOLERANCE: f64 = 0.005;
/// How often a model must be right where it is sure, when no later one is there to compare with.
const SURE_ACCURACY: f64 = 0.96;

/// One case, as the first model answered it, and as the later ones did if there are any.
#[derive(Clone, Copy)]
pub(super) struct Sample<'a> {
    pub expected: &'a [usize],
    pub first: &'a Trial,
    pub later: Option<&'a Trial>,
}

/// The settings that turn probabilities into a selection.
#[derive(Clone)]
pub(super) struct Bars {
    pub mode: Mode,
    /// `min_probability` or `activation_threshold`.
    pub shared: f64,
    /// By place in the roster.
    pub own: Vec<Option<f64>>,
    pub max_agents: usize,
    pub accept_above: Option<f64>,
}

/// Adds up a score over cases.
#[derive(Default)]
pub(super) struct Tally {
    pairs: Pairs,
    right: usize,
    cases: usize,
}

impl Tally {
    pub(super) fn add(&mut self, bars: &Bars, sample: &Sample) {
        let selected = bars.select(bars.standing(sample));
        self.right += usize::from(is_right(bars.mode, sample.expected, selected.as_deref()));
        self.pairs
            .add(sample.expected, &selected.unwrap_or_default());
        self.cases += 1;
    }

    pub(super) fn score(&self, mode: Mode) -> f64 {
        let f1 = self
            .pairs
            .retrieval()
            .f1
            .filter(|_| mode == Mode::Threshold);
        f1.unwrap_or(self.right as f64 / self.cases.max(1) as f64)
    }
}

/// Two decimals: finer bars would only follow the noise.
fn grid() -> impl DoubleEndedIterator<Item = f64> {
    (1..100).map(|step| f64::from(step) / 100.0)
}

/// The middle one of the bars that score best, which is furthest from the cases on either side.
fn best(mut score: impl FnMut(f64) -> f64) -> (f64, f64) {
    let mut scored: Vec<_> = grid().map(|bar| (bar, score(bar))).collect();
    let top = scored.iter().map(|&(_, s)| s).fold(f64::MIN, f64::max);
    scored.retain(|&(_, score)| score >= top);
    scored[scored.len() / 2]
}

impl Bars {
    pub(super) fn accepts(&self, first: &Trial) -> bool {
        first.failure.is_none() && self.accept_above.is_none_or(|bar| first.confidence >= bar)
    }

    /// The answer that the chain would let stand.
    fn standing<'a>(&self, sample: &Sample<'a>) -> &'a Trial {
        let later = sample.later.filter(|later| later.failure.is_none());
        later
            .filter(|_| !self.accepts(sample.first))
            .unwrap_or(sample.first)
    }

    /// Whom the router would select on this answer.
    fn select(&self, trial: &Trial) -> Option<Vec<usize>> {
        let ranked = trial.ranked.iter();
        let passed: Vec<_> = match self.mode {
            _ if trial.failure.is_some() => return None,
            _ if trial.ranked.is_empty() => return Some(trial.selected.clone()),
            Mode::Choice => ranked
                .take(1)
                .filter(|(_, p)| *p >= self.shared.max(trial.none.unwrap_or(0.0)))
                .collect(),
            Mode::Threshold => ranked
                .filter(|(place, p)| *p >= self.own[*place].unwrap_or(self.shared))
                .take(self.max_agents)
                .collect(),
        };
        Some(passed.into_iter().map(|&(place, _)| place).collect())
    }

    pub(super) fn is_right(&self, sample: &Sample) -> bool {
        let selected = self.select(self.standing(sample));
        is_right(self.mode, sample.expected, selected.as_deref())
    }

    fn score(&self, samples: &[Sample]) -> f64 {
        let mut tally = Tally::default();
        samples.iter().for_each(|sample| tally.add(self, sample));
        tally.score(self.mode)
    }

    /// These bars with the best shared one.
    pub(super) fn with_shared(mut self, samples: &[Sample]) -> Self {
        (self.shared, _) = best(|bar| {
            self.shared = bar;
            self.score(samples)
        });
        self
    }

    /// These bars with an own one for each agent that plainly does better with it.
    pub(super) fn with_own(mut self, samples: &[Sample]) -> Self {
        let mut seen = vec![Vec::new(); self.own.len()];
        for sample in samples {
            for &(place, p) in &self.standing(sample).ranked {
                seen[place].push((p, sample.expected.contains(&place)));
            }
        }
        for (own, seen) in self.own.iter_mut().zip(seen) {
            if seen.iter().filter(|(_, expected)| *expected).count() < CASES_FOR_OWN_BAR {
                continue;
            }
            let right = |bar| seen.iter().filter(|(p, yes)| (*p >= bar) == *yes).count();
            let (bar, _) = best(|bar| right(bar) as f64);
            if right(bar) >= right(own.unwrap_or(self.shared)) + GAIN_FOR_OWN_BAR {
                *own = Some(bar);
            }
        }
        self
    }

    /// These bars with the lowest `accept_above` that costs next to nothing.
    pub(super) fn with_cascade(mut self, samples: &[Sample]) -> Self {
        let score = |bar| {
            self.accept_above = Some(bar);
            (bar, self.score(samples))
        };
        let scored: Vec<_> = grid().map(score).collect();
        let top = scored.iter().map(|&(_, score)| score).fold(0.0, f64::max);
        let enough = scored.iter().find(|(_, s)| *s >= top - CASCADE_TOLERANCE);
        self.accept_above = enough.map(|&(bar, _)| bar);
        self
    }

    /// These bars with the lowest `accept_above` at which a lone model can be relied on. There is
    /// none if it never can, and none is needed if it always can.
    pub(super) fn with_reliable(mut self, samples: &[Sample]) -> Self {
        let judged = samples
            .iter()
            .map(|s| (s.first.confidence, self.is_right(s)));
        let judged: Vec<_> = judged.collect();
        let reliable = |&bar: &f64| {
            let sure = judged.iter().filter(|(confidence, _)| *confidence >= bar);
            Share::of(sure.map(|&(_, right)| right)).share >= Some(SURE_ACCURACY)
        };
        self.accept_above = grid().find(reliable).filter(|_| !reliable(&0.0));
        self
    }
}
