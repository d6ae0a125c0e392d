//! Computes the evaluation's metrics: proportions, precision and recall, calibration and latency.

use serde::Serialize;

use crate::routing::Mode;

/// The number of bins that published calibration errors use.
const CALIBRATION_BINS: usize = 10;

/// How many cases in a set meet a condition.
#[derive(Clone, Copy, Default, Serialize)]
pub(crate) struct Proportion {
    /// Null if the set is empty.
    pub share: Option<f64>,
    pub count: usize,
    pub of: usize,
}

impl Proportion {
    pub(super) fn of(matches: impl IntoIterator<Item = bool>) -> Self {
        let mut proportion = Self::default();
        matches.into_iter().for_each(|it| proportion.add(it));
        proportion
    }

    fn add(&mut self, matches: bool) {
        self.count += usize::from(matches);
        self.of += 1;
        self.share = ratio(self.count, self.of);
    }
}

fn ratio(count: usize, of: usize) -> Option<f64> {
    (of > 0).then(|| count as f64 / of as f64)
}

/// Precision and recall, and the counts of (case, agent) pairs from which they are computed.
#[derive(Clone, Copy, Default, Serialize)]
pub(crate) struct PrecisionRecall {
    pub precision: Option<f64>,
    pub recall: Option<f64>,
    pub f1: Option<f64>,
    #[serde(skip)]
    pub(super) expected: usize,
    #[serde(skip)]
    pub(super) selected: usize,
    #[serde(skip)]
    both: usize,
}

impl PrecisionRecall {
    pub(super) fn add(&mut self, expected: usize, selected: usize, both: usize) {
        self.expected += expected;
        self.selected += selected;
        self.both += both;
        self.precision = ratio(self.both, self.selected);
        self.recall = ratio(self.both, self.expected);
        self.f1 = ratio(2 * self.both, self.expected + self.selected);
    }
}

/// The main measures of a set of cases.
#[derive(Clone, Copy, Default, Serialize)]
pub(crate) struct Measures {
    pub top1: Proportion,
    pub end_to_end: Proportion,
    pub turned_away: Proportion,
    pub wrongly_turned_away: Proportion,
    #[serde(flatten)]
    pub retrieval: PrecisionRecall,
}

/// One of the [`Measures`], under the current settings and under the proposed ones.
pub(crate) struct Change {
    /// Its field in the JSON report.
    pub field: &'static str,
    pub title: &'static str,
    pub before: Option<f64>,
    pub after: Option<f64>,
}

impl Change {
    pub(crate) fn is_worse(&self) -> bool {
        match self.before.zip(self.after) {
            Some((before, after)) if self.field == "wrongly_turned_away" => after > before,
            values => values.is_some_and(|(before, after)| after < before),
        }
    }
}

impl Measures {
    /// `best` is the most probable agent. `selected` is `None` if the case got no decision.
    pub(super) fn add(
        &mut self,
        mode: Mode,
        expected: &[usize],
        best: Option<usize>,
        selected: Option<&[usize]>,
    ) {
        let is_rejected = selected.is_some_and(<[usize]>::is_empty);
        if expected.is_empty() {
            self.turned_away.add(is_rejected);
        } else {
            self.wrongly_turned_away.add(is_rejected);
            self.top1.add(best.is_some_and(|it| expected.contains(&it)));
        }
        self.end_to_end.add(is_correct(mode, expected, selected));
        let selected = selected.unwrap_or_default();
        let both = selected.iter().filter(|it| expected.contains(it)).count();
        self.retrieval.add(expected.len(), selected.len(), both);
    }

    /// End-to-end accuracy in choice mode, F1 in threshold mode.
    pub(crate) fn score(&self, mode: Mode) -> f64 {
        let f1 = self.retrieval.f1.filter(|_| mode == Mode::Threshold);
        f1.or(self.end_to_end.share).unwrap_or(0.0)
    }

    pub(crate) fn changes_to(&self, after: &Self) -> [Change; 7] {
        let change = |field, title, value: fn(&Self) -> Option<f64>| Change {
            field,
            title,
            before: value(self),
            after: value(after),
        };
        [
            change("top1", "Top-1 accuracy", |it| it.top1.share),
            change("end_to_end", "End-to-end accuracy", |it| {
                it.end_to_end.share
            }),
            change("turned_away", "Out of scope, rejected", |it| {
                it.turned_away.share
            }),
            change("wrongly_turned_away", "In scope, rejected", |it| {
                it.wrongly_turned_away.share
            }),
            change("precision", "Precision", |it| it.retrieval.precision),
            change("recall", "Recall", |it| it.retrieval.recall),
            change("f1", "F1", |it| it.retrieval.f1),
        ]
    }
}

/// Whether a selection is correct. `None` means that the case got no decision. Choice mode
/// selects only one agent, so any of the expected agents counts as correct.
pub(super) fn is_correct(mode: Mode, expected: &[usize], selected: Option<&[usize]>) -> bool {
    selected.is_some_and(|selected| {
        let complete = match mode {
            Mode::Choice => selected.is_empty() == expected.is_empty(),
            Mode::Threshold => selected.len() == expected.len(),
        };
        complete && selected.iter().all(|index| expected.contains(index))
    })
}

/// The expected calibration error. Each point is a probability and whether the prediction was
/// correct.
pub(super) fn calibration_error(points: impl Iterator<Item = (f64, bool)>) -> Option<f64> {
    let mut gaps = [0.0; CALIBRATION_BINS];
    let mut count = 0;
    for (p, correct) in points {
        let bin = (p * CALIBRATION_BINS as f64) as usize;
        gaps[bin.min(CALIBRATION_BINS - 1)] += p - f64::from(correct);
        count += 1;
    }
    (count > 0).then(|| gaps.into_iter().map(f64::abs).sum::<f64>() / f64::from(count))
}

#[derive(Serialize)]
pub(crate) struct Latency {
    pub p50: f64,
    pub p95: f64,
    pub p99: f64,
}

impl Latency {
    pub(super) fn of(mut durations: Vec<f64>) -> Option<Self> {
        durations.sort_by(f64::total_cmp);
        let at = |percent: usize| {
            let rank = (durations.len() * percent).div_ceil(100);
            durations.get(rank.checked_sub(1)?).copied()
        };
        Some(Self {
            p50: at(50)?,
            p95: at(95)?,
            p99: at(99)?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn errors_cancel_within_a_bin_but_not_across_bins() {
        let error = |all: &[(f64, bool)]| calibration_error(all.iter().copied());
        assert_eq!(error(&[(0.5, true), (0.5, false)]), Some(0.0));
        assert_eq!(error(&[(0.25, true), (1.0, false)]), Some(0.875));
        assert_eq!(error(&[]), None);
    }

    #[test]
    fn a_percentile_is_a_duration_that_was_measured() {
        let latency = Latency::of((1..=20).rev().map(f64::from).collect()).unwrap();
        assert_eq!((latency.p50, latency.p95, latency.p99), (10.0, 19.0, 20.0));
        assert!(Latency::of(Vec::new()).is_none());
    }
}
