//! Measures fitted weights on the samples.

use decision_router_math::{argmax, max};

use super::loss::USUAL_THRESHOLD;
use super::samples::{Sample, SampleSet, Variant};
use crate::local_model::weights::Weights;

/// One measure of one task, as shares from 0 to 1.
pub(crate) struct Row {
    pub task: String,
    pub measure: &'static str,
    pub fitted: f32,
    /// With weights that were fitted without the task's source, if the other sources allow a fit.
    pub left_out: Option<f32>,
}

type Measure = (&'static str, fn(&[Sample], &Weights) -> f32);

/// Returns the rows for the tasks of one source.
pub(super) fn rows(sets: &[SampleSet], fitted: &Weights, left_out: Option<&Weights>) -> Vec<Row> {
    let mut rows = Vec::new();
    for set in sets.iter().filter(|it| it.variant == Variant::Unchanged) {
        let measures: &[Measure] = if set.is_multi_label {
            &[("Micro-F1 at 0.5", micro_f1)]
        } else {
            &[("Top-1", top1), ("End to end at 0.5", end_to_end)]
        };
        rows.extend(measures.iter().map(|&(measure, of)| Row {
            task: set.task.clone(),
            measure,
            fitted: of(&set.samples, fitted),
            left_out: left_out.map(|weights| of(&set.samples, weights)),
        }));
    }
    rows
}

fn top1(samples: &[Sample], weights: &Weights) -> f32 {
    let in_scope = samples.iter().filter(|it| !it.expected.is_empty());
    share(in_scope.map(|it| it.expected.contains(&choose(it, weights, false).0)))
}

fn end_to_end(samples: &[Sample], weights: &Weights) -> f32 {
    share(
        samples
            .iter()
            .map(|sample| match choose(sample, weights, true) {
                (best, USUAL_THRESHOLD..) => sample.expected.contains(&best),
                _ => sample.expected.is_empty(),
            }),
    )
}

fn micro_f1(samples: &[Sample], weights: &Weights) -> f32 {
    // F1 is the share of matches among the selected and the expected agents, taken together.
    let mut matches = Vec::new();
    for sample in samples {
        let answers = sample.relevance(&sample.scores(weights), weights);
        let is_selected = |agent: &usize| answers[*agent] >= USUAL_THRESHOLD;
        let selected = (0..answers.len()).filter(is_selected);
        matches.extend(selected.map(|agent| sample.expected.contains(&agent)));
        matches.extend(sample.expected.iter().map(is_selected));
    }
    share(matches.into_iter())
}

/// Returns the most probable agent, and its probability.
fn choose(sample: &Sample, weights: &Weights, allow_none: bool) -> (usize, f32) {
    let scores = &sample.scores(weights)[0];
    let (last, follow_up) = sample.follow_up(scores, weights);
    let matches = if allow_none {
        scores.match_probability
    } else {
        1.0
    };
    let as_new_topic = |probability| probability * matches * (1.0 - follow_up);
    let mut probabilities: Vec<f32> = scores.probabilities.iter().map(as_new_topic).collect();
    probabilities[last] += follow_up;
    (
        argmax(&probabilities).unwrap_or_default(),
        max(probabilities),
    )
}

fn share(outcomes: impl Iterator<Item = bool>) -> f32 {
    let (right, all) = outcomes.fold((0.0, 0.0), |(right, all), it| {
        (right + f32::from(it), all + 1.0)
    });
    right / f32::max(all, 1.0)
}
