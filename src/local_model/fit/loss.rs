//! What the fit minimises, for each kind of question.

use decision_router_math::{argmax, max, sigmoid};
use indexmap::IndexMap;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::minimize::minimize;
use super::samples::{Sample, SampleSet};
use crate::local_model::scoring::Scores;
use crate::local_model::weights::Weights;

/// The threshold that users try first, for `min_probability` and `activation_threshold`.
const USUAL_THRESHOLD: f32 = 0.5;
/// How steeply the smooth count of errors changes at that threshold.
const ERROR_SLOPE: f32 = 16.0;
/// A set with this many samples has half the importance of a very large one.
const SMALL_SET: f32 = 100.0;
/// Most users have at most this many agents.
const FEW_AGENTS: usize = 32;
/// Out-of-scope cases are weighted to these odds, or to half of the task's own if that is more.
const OUT_OF_SCOPE_ODDS: f32 = 0.2;
/// The importance of a single-label task for yes/no answers.
const SINGLE_LABEL_IMPORTANCE: f32 = 0.05;
/// The importance of an answer that should be yes, where one that should be no has 1.
const YES_IMPORTANCE: f32 = 1.2;
/// The cost of a wrong yes/no answer at the usual threshold, in addition to the log loss.
const RELEVANCE_ERROR_COST: f32 = 2.0;
/// The importance of a turn that changes agent. Most turns stay, and would outweigh these.
const SWITCH_IMPORTANCE: f32 = 5.0;
/// The same after a question, where leaving an agent that waits for the answer is the worse mistake.
const INTERRUPTION_IMPORTANCE: f32 = 2.0;

/// Fits the weights of a choice, and then those that build on its scores. Returns `None` if the sets
/// lack a kind of case.
pub(super) fn best_weights(sets: &[SampleSet]) -> Option<Weights> {
    let weights = fit_choice(sets)?;
    let weights = fit_relevance(sets, weights)?;
    fit_follow_up(sets, weights)
}

/// A sample of a choice, with the parameters of its loss.
struct ChoiceSample<'a> {
    sample: &'a Sample,
    /// A task with no out-of-scope case says nothing about how often one occurs.
    can_be_out_of_scope: bool,
    /// The cost of an error at the usual threshold, in addition to the log loss.
    error_cost: f32,
}

impl ChoiceSample<'_> {
    fn loss(&self, weights: &Weights) -> f32 {
        let scores = Scores::new(&self.sample.segments[0], weights);
        let matches = scores.match_probability;
        let Some(&agent) = self.sample.expected.first() else {
            let accepted = 1.0 - below_threshold(max(scores.probabilities) * matches);
            return log_loss(1.0 - matches) + self.error_cost * accepted;
        };
        let probability = scores.probabilities[agent];
        let in_scope = if self.can_be_out_of_scope {
            matches
        } else {
            1.0
        };
        log_loss(probability * in_scope) + self.error_cost * below_threshold(probability * matches)
    }

    /// The log loss of the best agent's probability, as the chance that this agent is right.
    fn confidence_loss(&self, weights: &Weights) -> f32 {
        let scores = Scores::new(&self.sample.segments[0], weights);
        let best = argmax(&scores.probabilities).unwrap_or_default();
        let right = self.sample.mixer(weights).choice(&scores, 0.0, true)[best];
        let is_right = self.sample.expected.contains(&best);
        log_loss(if is_right { right } else { 1.0 - right })
    }
}

fn fit_choice(sets: &[SampleSet]) -> Option<Weights> {
    let mut terms = Vec::new();
    for set in sets.iter().filter(|set| !set.is_multi_label) {
        let (samples, each) = select(set, |it| it.follow_up.is_none() && it.expected.len() <= 1);
        let none = samples.iter().filter(|it| it.expected.is_empty()).count();
        let odds = out_of_scope_odds(set);
        let each_none = each * odds * (samples.len() - none) as f32 / none as f32;
        for sample in samples {
            let choice = ChoiceSample {
                sample,
                can_be_out_of_scope: none > 0,
                error_cost: choice_error_cost(set, sample),
            };
            let is_none = sample.expected.is_empty();
            terms.push((if is_none { each_none } else { each }, choice));
        }
    }
    let sections = ["score", "sharpness", "none"];
    let weights = fit_sections(Weights::default(), &sections, &terms, ChoiceSample::loss)?;
    let loss = ChoiceSample::confidence_loss;
    fit_sections(weights, &["confidence"], &terms, loss)
}

/// The odds to which a set's out-of-scope cases are weighted. A group's own cases are few, so those
/// from other groups count less.
fn out_of_scope_odds(set: &SampleSet) -> f32 {
    let odds = OUT_OF_SCOPE_ODDS.max(set.out_of_scope_odds / 2.0);
    if set.is_grouped { odds / 2.0 } else { odds }
}

/// The log loss alone leaves the right agent under the usual threshold too often, most of all for the
/// few agents without examples that a new user starts with.
fn choice_error_cost(set: &SampleSet, sample: &Sample) -> f32 {
    match (has_few_agents(sample), set.has_examples) {
        (true, true) => 16.0,
        (true, false) => 80.0,
        (false, true) => 0.3,
        (false, false) => 1.5,
    }
}

fn fit_relevance(sets: &[SampleSet], weights: Weights) -> Option<Weights> {
    let mut terms = Vec::new();
    for set in sets {
        let (mut samples, mut each) = select(set, |it| it.follow_up.is_none());
        if !set.is_multi_label {
            samples.retain(|it| has_few_agents(it));
            each *= SINGLE_LABEL_IMPORTANCE;
        }
        for sample in samples {
            terms.push((each, (sample, sample.scores(&weights))));
        }
    }
    let loss = |(sample, scores): &(&Sample, Vec<(f32, Scores)>), weights: &Weights| {
        let answer_loss = |(agent, yes): (usize, f32)| {
            let (right, importance) = if sample.expected.contains(&agent) {
                (yes, YES_IMPORTANCE)
            } else {
                (1.0 - yes, 1.0)
            };
            importance * (log_loss(right) + RELEVANCE_ERROR_COST * below_threshold(right))
        };
        let answers = sample.relevance(scores, weights).into_iter();
        answers.enumerate().map(answer_loss).sum()
    };
    fit_sections(weights, &["relevance"], &terms, loss)
}

fn fit_follow_up(sets: &[SampleSet], weights: Weights) -> Option<Weights> {
    let mut terms = Vec::new();
    for set in sets {
        let (samples, each) = select(set, |it| it.follow_up.is_some() && it.expected.len() == 1);
        for sample in samples {
            let context = sample.follow_up.as_ref()?;
            let stays = context.last_agent[sample.expected[0]] > 0.0;
            let importance = match (stays, context.asked_question) {
                (true, _) => 1.0,
                (false, true) => INTERRUPTION_IMPORTANCE,
                (false, false) => SWITCH_IMPORTANCE,
            };
            let features = &sample.segments[0];
            let cues = context.cues(&sample.segmentation.whole);
            let scores = Scores::new(features, &weights);
            terms.push((each * importance, move |weights: &Weights| {
                let follow_up = context.follow_up_probability(&cues, features, &scores, weights);
                log_loss(if stays { follow_up } else { 1.0 - follow_up })
            }));
        }
    }
    let sections = ["follow_up", "answer"];
    fit_sections(weights, &sections, &terms, |loss, it| loss(it))
}

fn has_few_agents(sample: &Sample) -> bool {
    sample.segments[0].len() <= FEW_AGENTS
}

/// Returns the set's samples that pass the test, and the importance of each.
fn select(set: &SampleSet, test: fn(&Sample) -> bool) -> (Vec<&Sample>, f32) {
    let samples: Vec<_> = set.samples.iter().filter(|it| test(it)).collect();
    let each = set.importance / (samples.len() as f32 + SMALL_SET);
    (samples, each)
}

/// Returns `weights` with the named sections fitted anew, and rounded to three decimals. Each term is
/// an importance, paired with what `loss` needs. Returns `None` if there are no terms.
fn fit_sections<T>(
    weights: Weights,
    sections: &[&str],
    terms: &[(f32, T)],
    loss: impl Fn(&T, &Weights) -> f32,
) -> Option<Weights> {
    fn convert<T: DeserializeOwned>(value: impl Serialize) -> Option<T> {
        serde_json::from_value(serde_json::to_value(value).ok()?).ok()
    }
    if terms.is_empty() {
        return None;
    }
    let table: IndexMap<String, IndexMap<String, f32>> = convert(weights)?;
    let with = |parameters: &[f32]| {
        let mut table = table.clone();
        let all = table.iter_mut();
        let fitted = all.filter(|(name, _)| sections.contains(&name.as_str()));
        for (weight, value) in fitted.flat_map(|(_, it)| it.values_mut()).zip(parameters) {
            *weight = *value;
        }
        convert(table)
    };
    let total: f32 = terms.iter().map(|(importance, _)| importance).sum();
    // Parameters that are not finite cannot be converted. An infinite loss keeps the search from them.
    let mean_loss = |parameters: &[f32]| {
        with(parameters).map_or(f64::INFINITY, |weights| {
            let term = |(importance, it): &(f32, T)| importance / total * loss(it, &weights);
            terms.iter().map(term).map(f64::from).sum()
        })
    };
    let count = sections.iter().map(|&name| table[name].len()).sum();
    let found = minimize(count, mean_loss).into_iter();
    let rounded: Vec<f32> = found.map(|it| (it * 1000.0).round() / 1000.0).collect();
    with(&rounded)
}

fn log_loss(probability: f32) -> f32 {
    -(probability + 1e-6).ln()
}

/// A smooth step from 1 for a probability below the usual threshold to 0 for one above it.
fn below_threshold(probability: f32) -> f32 {
    sigmoid(ERROR_SLOPE * (USUAL_THRESHOLD - probability))
}
