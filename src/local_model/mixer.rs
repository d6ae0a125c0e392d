//! Mixes the scores of a text's segments, and the chance that it is a follow-up, into each agent's
//! probability. Decisions and the fit of the weights both use it.

use decision_router_math::max;

use super::features::Features;
use super::follow_up::FollowUpContext;
use super::scoring::Scores;
use super::segment::Segmentation;
use super::weights::Weights;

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
            it.follow_up_probability(text, features, scores, self.weights)
        })
    }

    /// Returns the probability that a text does not go to a candidate as its follow-up.
    pub(super) fn new_topic(&self, follow_up: f32) -> f32 {
        1.0 - follow_up
            * self
                .follow_up
                .map_or(0.0, FollowUpContext::total_probability)
    }

    fn last_agent_probability(&self, agent: usize) -> f32 {
        self.follow_up.map_or(0.0, |it| it.last_agent[agent])
    }

    /// Returns each agent's probability in a choice. A new topic matches some agent with the
    /// probability `matches`.
    pub(super) fn choice(&self, scores: &Scores, matches: f32, follow_up: f32) -> Vec<f32> {
        let matches = self.new_topic(follow_up) * matches;
        let mix = |(agent, p)| matches * p + follow_up * self.last_agent_probability(agent);
        scores.probabilities.iter().enumerate().map(mix).collect()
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
        for ((segment, features), (_, scores)) in
            segmentation.segments.iter().zip(features).zip(scores)
        {
            let (context, prior) = if segmentation.long {
                (scores, segment.weight / max_weight)
            } else {
                (whole, 1.0)
            };
            // A clause with a new topic counts even if the rest of the input is a follow-up.
            let segment_follow_up =
                input_follow_up.min(self.follow_up_probability(&segment.text, features, scores));
            let new_topic = self.new_topic(segment_follow_up);
            for (agent, relevance) in scores
                .relevance(features, context, prior, &self.weights.relevance)
                .enumerate()
            {
                let exclusive = scores.exclusive_relevance(agent, relevance, whole);
                let relevance = relevance + self.exclusivity * (exclusive - relevance);
                let as_follow_up = input_follow_up * self.last_agent_probability(agent);
                let as_new_request = relevance
                    * (new_topic + segment_follow_up * self.last_agent_probability(agent));
                best[agent] = best[agent].max(as_new_request).max(as_follow_up);
            }
        }
        best
    }
}
