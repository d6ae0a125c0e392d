//! Mixes the scores of a text's segments, and the chance that it is a follow-up, into each agent's
//! probability. Decisions and the fit of the weights both use it.

use decision_router_math::{argmax, max, sigmoid};

use super::features::Features;
use super::follow_up::FollowUpContext;
use super::scoring::Scores;
use super::segment::Segmentation;
use super::weights::Weights;

/// If no agent fits and one must be chosen, they share that probability in proportion to this power of
/// their own. The shares are nearly equal, but keep the order in which agents are tried after a decline.
const FORCED_CHOICE_POWER: f32 = 0.01;
/// Added to probabilities that may have underflowed.
const TINY: f32 = 1e-30;

pub(super) struct Mixer<'a> {
    pub weights: &'a Weights,
    pub follow_up: Option<&'a FollowUpContext>,
    /// How far the labels show that a request goes to only one agent, from 0 to 1.
    pub exclusivity: f32,
}

impl Mixer<'_> {
    pub(super) fn follow_up_probability(
        &self,
        text: &str,
        features: &[Features],
        scores: &Scores,
    ) -> f32 {
        self.follow_up.map_or(0.0, |it| {
            let fitted = it.follow_up_probability(&it.cues(text), features, scores, self.weights);
            it.bounded(text, fitted, scores)
        })
    }

    /// Returns the probability that a text does not go to a candidate as its follow-up.
    pub(super) fn new_topic(&self, follow_up: f32) -> f32 {
        let any_agent = self.follow_up.map(FollowUpContext::total_probability);
        1.0 - follow_up * any_agent.unwrap_or(0.0)
    }

    fn last_agent_probability(&self, agent: usize) -> f32 {
        let probability = self.follow_up.and_then(|it| it.last_agent.get(agent));
        probability.copied().unwrap_or(0.0)
    }

    /// Returns each agent's probability in a choice, followed by that of "none of these" if it is offered.
    pub(super) fn choice(&self, scores: &Scores, follow_up: f32, allow_none: bool) -> Vec<f32> {
        let matches = scores.match_probability;
        let mut options = Vec::from_iter(scores.probabilities.iter().map(|p| matches * p + TINY));
        let best = argmax(&options).unwrap_or_default();
        options.push(1.0 - matches + TINY);
        scale_log_odds(&mut options, best, scores.reliability);

        let new_topic = self.new_topic(follow_up);
        let none = new_topic * options.pop_if(|_| !allow_none).unwrap_or(0.0);
        let total: f32 = options.iter().sum();
        for (agent, option) in options.iter_mut().enumerate() {
            *option = new_topic * *option / total + follow_up * self.last_agent_probability(agent);
        }
        let shares = Vec::from_iter(options.iter().map(|it| it.powf(FORCED_CHOICE_POWER)));
        let total: f32 = shares.iter().sum();
        for (option, share) in options.iter_mut().zip(shares) {
            *option += none * (share / total - *option);
        }
        options
    }

    /// Returns each agent's highest probability over all the segments. `whole` has the scores of the
    /// whole text.
    pub(super) fn relevance(
        &self,
        segmentation: &Segmentation,
        features: &[Vec<Features>],
        scores: &[(f32, Scores)],
        whole: &Scores,
    ) -> Vec<f32> {
        let input_follow_up = self.follow_up_probability(&segmentation.whole, &features[0], whole);

        let max_weight = max(segmentation.segments.iter().map(|it| it.weight));
        let mut best = vec![0.0_f32; whole.logits.len()];
        for (index, segment) in segmentation.segments.iter().enumerate() {
            let (features, scores) = (&features[index], &scores[index].1);
            let (context, prior) = if segmentation.long {
                (scores, segment.weight / max_weight)
            } else {
                (whole, 1.0)
            };
            // A clause with a new topic counts even if the rest of the input is a follow-up.
            let segment_follow_up =
                input_follow_up.min(self.follow_up_probability(&segment.text, features, scores));
            let new_topic = self.new_topic(segment_follow_up);
            let relevances = scores.relevance(features, context, prior, &self.weights.relevance);
            for (agent, relevance) in relevances.enumerate() {
                let exclusive = scores.exclusive_relevance(agent, relevance, whole);
                let relevance = relevance + self.exclusivity * (exclusive - relevance);
                let was_last = self.last_agent_probability(agent);
                let as_follow_up = input_follow_up * was_last;
                let as_new_request = relevance * (new_topic + segment_follow_up * was_last);
                best[agent] = best[agent].max(as_new_request).max(as_follow_up);
            }
        }
        best
    }
}

/// If the `best` option is above 0.5, multiplies its log odds by `factor`. It stays above 0.5, and the
/// others keep their proportions, so no decision at that threshold changes.
fn scale_log_odds(options: &mut [f32], best: usize, factor: f32) {
    let rest: f32 = options[..best].iter().chain(&options[best + 1..]).sum();
    if options[best] > rest {
        let log_odds = factor * (options[best] / rest).ln();
        let growth = sigmoid(-log_odds) / rest;
        options.iter_mut().for_each(|it| *it *= growth);
        options[best] = sigmoid(log_odds);
    }
}
