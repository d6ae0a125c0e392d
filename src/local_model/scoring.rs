//! Turns the features of one text into scores and probabilities.
//!
//! An agent's score is a weighted sum of its features. A choice is the softmax of the scores, at a
//! temperature that depends on how many agents and examples there are. "None of these" and a yes/no
//! answer are logistic functions of the features. The chosen agent's confidence is then corrected,
//! in a way that changes neither the order of the agents nor any decision at 0.5.

use decision_router_math::{argmax, sigmoid, softmax};

use super::features::Features;
use super::weights::{NoneWeights, RelevanceWeights, ScoreWeights, Weights};

/// This weight is not fitted. It is large enough for a request that repeats an example to go to
/// that example's agent, however different the agent's other examples are.
const REPEAT_WEIGHT: f32 = 8.0;
/// At or above this cosine similarity, a text counts as a repeat of a reference text.
const REPEAT_COSINE: f32 = 0.96;
/// This weight is not fitted. It requires a passing remark in a long message to match better than
/// the message's main request.
const LOG_PRIOR_WEIGHT: f32 = 0.5;
/// The range of cosine similarity between the text and the nearest label that names no agent, over
/// which the weight of those labels rises from 0 to 1.
const REJECTION_COSINES: (f32, f32) = (0.3, 0.5);
/// The highest probability of a second agent, where labels have nearly always named only one.
const SECOND_REQUEST_SHARE: f32 = 0.6;

/// The scores of all the agents for one text.
#[derive(Debug, Default)]
pub(super) struct Scores {
    /// Each agent's score, on the scale of log odds.
    pub logits: Vec<f32>,
    /// Each agent's probability, given that some agent matches.
    pub probabilities: Vec<f32>,
    /// The probability that some agent matches.
    pub match_probability: f32,
    /// The probability that the text is of a kind that no agent should get, such as those that were
    /// labelled so. `match_probability` already allows for it.
    pub rejection: f32,
    /// How unsure the sources of the best agent's labels were about similar texts.
    pub doubt: f32,
    /// The factor that makes the best agent's log odds true.
    pub reliability: f32,
}

impl Scores {
    /// `features` has an entry for each agent.
    pub(super) fn new(features: &[Features], weights: &Weights) -> Self {
        let logits = Vec::from_iter(features.iter().map(|it| score(it, &weights.score)));
        let log_agents = (features.len() as f32).ln();
        let sparseness =
            features.iter().map(|it| it.sparseness).sum::<f32>() / features.len() as f32;
        let best = argmax(&logits).map_or(&Features::UNRELATED, |best| &features[best]);
        let (sharpness, confidence) = (&weights.sharpness, &weights.confidence);
        let log_sharpness = sharpness.log_agents * log_agents
            + sharpness.sparseness * sparseness
            + sharpness.log_agents_by_sparseness * log_agents * sparseness;
        let log_reliability = confidence.intercept
            + confidence.log_agents * log_agents
            + confidence.sparseness * sparseness
            + confidence.brevity * best.brevity
            + confidence.focus * best.focus
            + confidence.focus_by_sparseness * best.focus * sparseness;
        Self {
            probabilities: softmax(&logits, log_sharpness.exp()),
            match_probability: match_probability(best, log_agents, &weights.none),
            reliability: log_reliability.exp(),
            logits,
            ..Self::default()
        }
    }

    pub(super) fn reject(&mut self, probability: f32) {
        self.rejection += (1.0 - self.rejection) * probability;
        self.match_probability *= 1.0 - probability;
    }

    /// Weighs the best agent against the labels that name no agent, whose features are `nobody`.
    pub(super) fn weigh_against(
        &mut self,
        features: &[Features],
        nobody: &Features,
        weights: &Weights,
    ) {
        let Some(best) = argmax(&self.logits) else {
            return;
        };
        // Those labels have no topic in common and no description, so only the nearest ones count.
        let agent = &features[best];
        let lead = nobody.nearest - agent.nearest;
        let rival = Features {
            centroid: agent.centroid + lead,
            description: agent.description + lead,
            sparseness: agent.sparseness,
            ..*nobody
        };
        let (low, high) = REJECTION_COSINES;
        let closeness = ((nobody.nearest - low) / (high - low)).clamp(0.0, 1.0);
        self.reject(closeness * sigmoid(score(&rival, &weights.score) - self.logits[best]));
    }

    /// Returns, for each agent, the probability that it should handle this segment of `context`.
    /// `prior` is the segment's weight divided by the highest weight of any segment.
    pub(super) fn relevance(
        &self,
        features: &[Features],
        context: &Self,
        prior: f32,
        weight: &RelevanceWeights,
    ) -> impl Iterator<Item = f32> {
        let base = weight.intercept
            + weight.log_agents * (self.logits.len() as f32).ln()
            + LOG_PRIOR_WEIGHT * prior.ln();
        features.iter().enumerate().map(move |(agent, features)| {
            (1.0 - self.rejection)
                * sigmoid(
                    base + weight.score * self.logits[agent]
                        + weight.context_score * context.logits[agent]
                        + weight.choice
                            * (self.probabilities[agent] * self.match_probability).sqrt()
                        + weight.vote * features.vote
                        + weight.description * features.description
                        + weight.coverage * features.coverage
                        + weight.sparseness * features.sparseness,
                )
        })
    }

    /// Returns an agent's probability for this segment of `context` if a request goes to only one
    /// agent, given its `relevance` otherwise. An agent that only resembles the best one is then not
    /// selected. One that wins a segment of its own still is, but never with high confidence.
    pub(super) fn exclusive_relevance(&self, agent: usize, relevance: f32, context: &Self) -> f32 {
        let as_choice = context.probabilities[agent] * context.match_probability;
        as_choice.max(SECOND_REQUEST_SHARE * (relevance * self.probabilities[agent]).powi(2))
    }

    /// Gives another text this share of the decision, to the extent that it matches an agent.
    pub(super) fn blend(&mut self, other: &Self, share: f32) {
        let taken = share * other.match_probability;
        let kept = (1.0 - taken) * self.match_probability;
        self.match_probability = kept + taken;
        let fraction = taken / self.match_probability.max(f32::MIN_POSITIVE);
        for (own, other) in self.probabilities.iter_mut().zip(&other.probabilities) {
            *own += fraction * (other - *own);
        }
    }

    /// Returns the weight of a segment with these scores and this prior weight. A segment that matches
    /// no agent is treated as background, and gets very little weight.
    pub(super) fn weight_in_mean(&self, prior: f32) -> f32 {
        prior * self.match_probability.powi(2) + f32::MIN_POSITIVE
    }

    /// Combines the scores of an input's segments, each paired with its prior weight.
    pub(super) fn weighted_mean(segments: &[(f32, Self)]) -> Self {
        let weight_of = |(prior, scores): &(f32, Self)| scores.weight_in_mean(*prior);
        let total: f32 = segments.iter().map(weight_of).sum();
        let mean = |value: &dyn Fn(&Self) -> f32| -> f32 {
            let term = |it| weight_of(it) / total * value(&it.1);
            segments.iter().map(term).sum()
        };
        let agents = 0..segments.first().map_or(0, |it| it.1.logits.len());
        Self {
            logits: agents.clone().map(|a| mean(&|it| it.logits[a])).collect(),
            probabilities: agents.map(|a| mean(&|it| it.probabilities[a])).collect(),
            match_probability: mean(&|it| it.match_probability),
            rejection: mean(&|it| it.rejection),
            doubt: mean(&|it| it.doubt),
            reliability: mean(&|it| it.reliability),
        }
    }
}

pub(super) fn score(features: &Features, weight: &ScoreWeights) -> f32 {
    let repeat = (features.nearest - REPEAT_COSINE) / (1.0 - REPEAT_COSINE);
    weight.vote * features.vote
        + weight.centroid * features.centroid
        + weight.description * features.description
        + weight.coverage * features.coverage
        + weight.sparseness * features.sparseness
        + REPEAT_WEIGHT * repeat.max(0.0)
}

fn match_probability(best: &Features, log_agents: f32, weight: &NoneWeights) -> f32 {
    let none = weight.intercept
        + weight.log_agents * log_agents
        + weight.vote * best.vote
        + weight.centroid * best.centroid
        + weight.nearest * best.nearest
        + weight.description * best.description
        + weight.sparseness * best.sparseness
        + weight.log_agents_by_sparseness * log_agents * best.sparseness
        + weight.coverage * best.coverage
        + weight.relative_centroid * best.centroid / best.focus
        + weight.focus_by_sparseness * best.focus * best.sparseness
        + weight.brevity * best.brevity;
    sigmoid(-none)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn scores(logits: [f32; 2], match_probability: f32) -> Scores {
        Scores {
            logits: logits.into(),
            probabilities: softmax(&logits, 1.0),
            match_probability,
            ..Scores::default()
        }
    }

    #[test]
    fn one_matching_segment_outweighs_many_that_match_no_agent() {
        let mut segments: Vec<_> = (0..7).map(|_| (1.0, scores([6.0, 2.0], 0.05))).collect();
        segments.push((1.0, scores([2.0, 12.0], 0.95)));
        let mean = Scores::weighted_mean(&segments);
        assert!(
            mean.probabilities[1] > 0.95 && mean.match_probability > 0.9,
            "{mean:?}"
        );
    }

    #[test]
    fn segments_that_match_no_agent_still_give_a_distribution() {
        let mean = Scores::weighted_mean(&[(1.0, scores([0.0, 0.0], 0.0))]);
        assert_eq!(
            (mean.probabilities, mean.match_probability),
            (vec![0.5, 0.5], 0.0)
        );
    }
}
