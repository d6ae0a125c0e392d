//! Turns the features of one text into scores and probabilities.
//!
//! The weights come from logistic regressions that were fitted jointly on public routing tasks with
//! 3 to 199 agents and 0 to 30 examples each, and then adjusted. docs/models.md describes the
//! method.

use std::sync::Arc;

use super::embedding::Embedding;
use super::features::{self, Features};
use super::math::{sigmoid, softmax, top_k};
use super::profile::AgentProfile;

/// The weights of an agent's score. The softmax of the scores gives the probabilities of a choice.
mod score_weight {
    pub const VOTE: f32 = 4.6;
    pub const CENTROID: f32 = 7.3;
    pub const DESCRIPTION: f32 = 4.0;
    pub const COVERAGE: f32 = 8.2;
    /// A request resembles an example more than it resembles even an accurate description. Without
    /// this term, agents with examples would take the traffic of agents without any.
    pub const SPARSENESS: f32 = 3.2;
    /// This weight is not fitted. It is large enough for a request that repeats an example to go to
    /// that example's agent, however different the agent's other examples are.
    pub const REPEAT: f32 = 8.0;
    /// At or above this cosine similarity, a text counts as a repeat of a reference text.
    pub const REPEAT_COSINE: f32 = 0.96;
}

/// The weights for the log odds that no agent matches, applied to the features of the best agent.
mod none_weight {
    pub const INTERCEPT: f32 = 6.3;
    /// The more agents there are, the better the best one matches by chance.
    pub const LOG_AGENTS: f32 = 0.47;
    pub const VOTE: f32 = -2.6;
    pub const CENTROID: f32 = -11.3;
    pub const NEAREST: f32 = -9.0;
    pub const SPARSENESS: f32 = -2.9;
}

/// The weights for the log odds that an agent should handle a segment.
mod relevance_weight {
    pub const INTERCEPT: f32 = -5.4;
    pub const LOG_AGENTS: f32 = -0.16;
    pub const SCORE: f32 = 0.15;
    /// The weight of the agent's score for the whole input, which guards against a clause being
    /// taken out of context.
    pub const CONTEXT_SCORE: f32 = 0.17;
    /// The weight of the square root of the agent's probability in a choice. The root lets a close
    /// second be relevant too.
    pub const CHOICE: f32 = 4.6;
    /// This weight is not fitted. It requires a passing remark in a long message to match better
    /// than the message's main request.
    pub const LOG_PRIOR: f32 = 0.5;
}

/// The scores of all the agents for one text.
#[derive(Debug)]
pub(super) struct Scores {
    /// Each agent's score, on the scale of log odds.
    pub logits: Vec<f32>,
    /// Each agent's probability, given that some agent matches.
    pub probabilities: Vec<f32>,
    /// The probability that some agent matches.
    pub match_probability: f32,
}

impl Scores {
    pub(super) fn compute(text: &Embedding, agents: &[Arc<AgentProfile>]) -> Self {
        let features = features::extract(text, agents);
        let logits: Vec<f32> = features.iter().map(score).collect();
        let best = top_k(&logits, 1).pop();
        Self {
            probabilities: softmax(&logits),
            match_probability: best
                .map_or(0.0, |best| match_probability(&features[best], agents.len())),
            logits,
        }
    }

    /// Returns, for each agent, the probability that it should handle this segment of `context`.
    /// `prior` is the segment's weight divided by the highest weight of any segment.
    pub(super) fn relevance(&self, context: &Self, prior: f32) -> impl Iterator<Item = f32> {
        let base = relevance_weight::INTERCEPT
            + relevance_weight::LOG_AGENTS * (self.logits.len() as f32).ln()
            + relevance_weight::LOG_PRIOR * prior.ln();
        (0..self.logits.len()).map(move |agent| {
            sigmoid(
                base + relevance_weight::SCORE * self.logits[agent]
                    + relevance_weight::CONTEXT_SCORE * context.logits[agent]
                    + relevance_weight::CHOICE
                        * (self.probabilities[agent] * self.match_probability).sqrt(),
            )
        })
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

    /// Combines the scores of an input's segments, each paired with its prior weight. A segment
    /// that matches no agent is treated as background, and gets very little weight.
    pub(super) fn weighted_mean(segments: &[(f32, Self)]) -> Self {
        let weight_of = |(prior, scores): &(f32, Self)| {
            prior * scores.match_probability.powi(2) + f32::MIN_POSITIVE
        };
        let total: f32 = segments.iter().map(weight_of).sum();
        let mean = |value: &dyn Fn(&Self) -> f32| -> f32 {
            let terms = segments
                .iter()
                .map(|it| weight_of(it) / total * value(&it.1));
            terms.sum()
        };
        let agents = 0..segments
            .first()
            .map_or(0, |(_, scores)| scores.logits.len());
        Self {
            logits: agents.clone().map(|a| mean(&|it| it.logits[a])).collect(),
            probabilities: agents.map(|a| mean(&|it| it.probabilities[a])).collect(),
            match_probability: mean(&|it| it.match_probability),
        }
    }
}

fn score(features: &Features) -> f32 {
    let repeat =
        (features.nearest - score_weight::REPEAT_COSINE) / (1.0 - score_weight::REPEAT_COSINE);
    score_weight::VOTE * features.vote
        + score_weight::CENTROID * features.centroid
        + score_weight::DESCRIPTION * features.description
        + score_weight::COVERAGE * features.coverage
        + score_weight::SPARSENESS * features.sparseness
        + score_weight::REPEAT * repeat.max(0.0)
}

fn match_probability(best: &Features, agent_count: usize) -> f32 {
    let none = none_weight::INTERCEPT
        + none_weight::LOG_AGENTS * (agent_count as f32).ln()
        + none_weight::VOTE * best.vote
        + none_weight::CENTROID * best.centroid
        + none_weight::NEAREST * best.nearest
        + none_weight::SPARSENESS * best.sparseness;
    sigmoid(-none)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn scores(logits: [f32; 2], match_probability: f32) -> Scores {
        Scores {
            logits: logits.into(),
            probabilities: softmax(&logits),
            match_probability,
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
