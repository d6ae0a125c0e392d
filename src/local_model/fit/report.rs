//! Decides the samples with fitted weights, so that the result can be measured.

use decision_router_math::argmax;

use super::loss::USUAL_THRESHOLD;
use super::samples::{Sample, SampleSet, Variant};
use crate::local_model::weights::Weights;

pub(crate) struct TaskResult {
    pub task: String,
    pub is_multi_label: bool,
    pub fitted: Vec<CaseResult>,
    /// With weights that were fitted without the task's source. Empty if the other sources allow no fit.
    pub left_out: Vec<CaseResult>,
}

/// The indices of the agents.
pub(crate) struct CaseResult {
    pub expected: Vec<usize>,
    /// The agent that is chosen if one must be.
    pub best: Option<usize>,
    /// Those that are selected at the usual threshold.
    pub selected: Vec<usize>,
}

/// Returns the results of the tasks of one source.
pub(super) fn results(
    sets: &[SampleSet],
    fitted: &Weights,
    left_out: Option<&Weights>,
) -> Vec<TaskResult> {
    let unchanged = sets.iter().filter(|it| it.variant == Variant::Unchanged);
    Vec::from_iter(unchanged.map(|set| {
        let decide_all =
            |weights| Vec::from_iter(set.samples.iter().map(|it| decide(it, set, weights)));
        TaskResult {
            task: set.task.clone(),
            is_multi_label: set.is_multi_label,
            fitted: decide_all(fitted),
            left_out: left_out.map(decide_all).unwrap_or_default(),
        }
    }))
}

fn decide(sample: &Sample, set: &SampleSet, weights: &Weights) -> CaseResult {
    let scores = sample.scores(weights);
    let whole = &scores[0].1;
    let follow_up = sample.follow_up_probability(whole, weights);
    let choice = |matches| sample.mixer(weights).choice(whole, matches, follow_up);
    let answers = if set.is_multi_label {
        sample.relevance(&scores, weights)
    } else {
        choice(whole.match_probability)
    };
    CaseResult {
        expected: sample.expected.clone(),
        best: argmax(&choice(1.0)),
        selected: Vec::from_iter((0..answers.len()).filter(|&it| answers[it] >= USUAL_THRESHOLD)),
    }
}
