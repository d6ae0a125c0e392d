//! Turns the evidence on one text into probabilities.
//!
//! The weights are those of logistic regressions, fitted together on public routing tasks with
//! 3 to 199 agents and 0 to 30 examples each, then adjusted. docs/models.md has the method.

use std::sync::Arc;

use super::algebra::{largest, sigmoid, softmax};
use super::encoding::Encoding;
use super::evidence::{self, Evidence};
use super::profile::Profile;

/// An agent's score, whose softmax is the choice.
mod score {
    pub const VOTE: f32 = 4.6;
    pub const CENTROID: f32 = 7.3;
    pub const DESCRIPTION: f32 = 4.0;
    pub const COVERAGE: f32 = 8.2;
    /// A request resembles an example more than a description, however apt. Without this,
    /// agents with examples would take the traffic of those without.
    pub const SPARSENESS: f32 = 3.2;
    /// Not fitted: enough for a taught example to win, however unlike its agent's others it is.
    pub const REPEAT: f32 = 8.0;
    /// From this cosine on, a text is an anchor said again.
    pub const REPEAT_COSINE: f32 = 0.96;
}

/// The log odds that nobody fits, from the evidence for the best agent.
mod none {
    pub const BASE: f32 = 6.3;
    /// The more agents there are, the better the best one matches by chance.
    pub const LOG_AGENTS: f32 = 0.47;
    pub const VOTE: f32 = -2.6;
    pub const CENTROID: f32 = -11.3;
    pub const NEAREST: f32 = -9.0;
    pub const SPARSENESS: f32 = -2.9;
}

/// The log odds that an agent should handle a passage.
mod yes {
    pub const BASE: f32 = -5.4;
    pub const LOG_AGENTS: f32 = -0.16;
    pub const SCORE: f32 = 0.15;
    /// Of its score for the whole input, which guards against a clause torn from its context.
    pub const CONTEXT_SCORE: f32 = 0.17;
    /// Of the root of its probability in a choice, which leaves room for a close second.
    pub const CHOICE: f32 = 4.6;
    /// Not fitted: a passing remark in a long message has to match better than its request.
    pub const LOG_PRIOR: f32 = 0.5;
}

/// How the agents stand for one text.
#[derive(Debug)]
pub(super) struct Odds {
    /// By agent, on the scale of log odds.
    pub scores: Vec<f32>,
    /// By agent, its probability given that some agent fits.
    pub shares: Vec<f32>,
    /// The probability that some agent fits.
    pub fit: f32,
}

impl Odds {
    pub(super) fn of(text: &Encoding, agents: &[Arc<Profile>]) -> Self {
        let evidence = evidence::gather(text, agents);
        let scores: Vec<f32> = evidence.iter().map(score).collect();
        let best = largest(&scores, 1).pop();
        Self {
            shares: softmax(&scores),
            fit: best.map_or(0.0, |best| fit(&evidence[best], agents.len())),
            scores,
        }
    }

    /// For each agent, the probability that it should handle this part of the `context`.
    /// `prior` is the part's weight as a share of the weightiest part's.
    pub(super) fn relevance(&self, context: &Self, prior: f32) -> impl Iterator<Item = f32> {
        let base = yes::BASE
            + yes::LOG_AGENTS * (self.scores.len() as f32).ln()
            + yes::LOG_PRIOR * prior.ln();
        (0..self.scores.len()).map(move |agent| {
            sigmoid(
                base + yes::SCORE * self.scores[agent]
                    + yes::CONTEXT_SCORE * context.scores[agent]
                    + yes::CHOICE * (self.shares[agent] * self.fit).sqrt(),
            )
        })
    }

    /// The odds for an input from those for its passages, each with its prior weight. A passage
    /// that suits no agent is taken for background, and hardly counts.
    pub(super) fn blend(passages: &[(f32, Self)]) -> Self {
        let weigh = |(prior, odds): &(f32, Self)| prior * odds.fit.powi(2) + f32::MIN_POSITIVE;
        let total: f32 = passages.iter().map(weigh).sum();
        let mean = |value: &dyn Fn(&Self) -> f32| -> f32 {
            let each = passages.iter().map(|it| weigh(it) / total * value(&it.1));
            each.sum()
        };
        let agents = 0..passages.first().map_or(0, |(_, odds)| odds.scores.len());
        Self {
            scores: agents.clone().map(|a| mean(&|it| it.scores[a])).collect(),
            shares: agents.map(|a| mean(&|it| it.shares[a])).collect(),
            fit: mean(&|it| it.fit),
        }
    }
}

fn score(evidence: &Evidence) -> f32 {
    let repeat = (evidence.nearest - score::REPEAT_COSINE) / (1.0 - score::REPEAT_COSINE);
    score::VOTE * evidence.vote
        + score::CENTROID * evidence.centroid
        + score::DESCRIPTION * evidence.description
        + score::COVERAGE * evidence.coverage
        + score::SPARSENESS * evidence.sparseness
        + score::REPEAT * repeat.max(0.0)
}

fn fit(best: &Evidence, agents: usize) -> f32 {
    let none = none::BASE
        + none::LOG_AGENTS * (agents as f32).ln()
        + none::VOTE * best.vote
        + none::CENTROID * best.centroid
        + none::NEAREST * best.nearest
        + none::SPARSENESS * best.sparseness;
    sigmoid(-none)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn odds(scores: [f32; 2], fit: f32) -> Odds {
        Odds {
            scores: scores.into(),
            shares: softmax(&scores),
            fit,
        }
    }

    #[test]
    fn one_passage_that_fits_outweighs_many_that_do_not() {
        let mut passages: Vec<_> = (0..7).map(|_| (1.0, odds([6.0, 2.0], 0.05))).collect();
        passages.push((1.0, odds([2.0, 12.0], 0.95)));
        let blend = Odds::blend(&passages);
        assert!(blend.shares[1] > 0.95 && blend.fit > 0.9, "{blend:?}");
    }

    #[test]
    fn passages_that_fit_nobody_still_give_a_distribution() {
        let blend = Odds::blend(&[(1.0, odds([0.0, 0.0], 0.0))]);
        assert_eq!((blend.shares, blend.fit), (vec![0.5, 0.5], 0.0));
    }
}
