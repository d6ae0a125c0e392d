//! Makes one decision: computes a probability for each agent from the input and the history.

use std::sync::Arc;

use super::embedding::Embedding;
use super::follow_up::FollowUpContext;
use super::math::max;
use super::pool::EncoderWorker;
use super::profile::AgentProfile;
use super::scoring::Scores;
use super::segment::Segmentation;
use crate::decision::{Answer, Ask, ModelError, Query, Relevance};

const PARTIAL_WARNING: &str = "the input is long, so the local model read only its ends and \
    the sentences most likely to contain a request; decision_input can name the part to decide on";

/// The embedding of each segment, and each segment's prior weight paired with its scores.
type ScoredSegments = (Vec<Embedding>, Vec<(f32, Scores)>);

pub(super) struct Classifier<'a> {
    worker: &'a EncoderWorker,
    query: &'a Query,
    agents: &'a [Arc<AgentProfile>],
    follow_up: Option<FollowUpContext>,
}

impl<'a> Classifier<'a> {
    pub(super) fn new(
        worker: &'a EncoderWorker,
        query: &'a Query,
        agents: &'a [Arc<AgentProfile>],
    ) -> Result<Self, ModelError> {
        let history = &query.history;
        let follow_up = match query.last_agent {
            Some(_) => last_agent_index(query)
                .map(|index| FollowUpContext::known(index, agents.len(), history)),
            None if history.is_empty() => None,
            None => Some(FollowUpContext::inferred(history, agents.len(), |text| {
                worker
                    .encode(text)
                    .map(|text| Scores::compute(&text, agents))
            })?),
        };
        Ok(Self {
            worker,
            query,
            agents,
            follow_up,
        })
    }

    pub(super) fn answer(&self) -> Result<Answer, ModelError> {
        let segmentation = self.segment_input();
        // Rounding errors can push a sum of probabilities slightly above 1, and digits after the
        // sixth are noise.
        let round_probability =
            |probability: f32| (f64::from(probability.clamp(0.0, 1.0)) * 1e6).round() / 1e6;
        let mut answer = match self.query.questions.ask {
            Ask::Choice { allow_none, .. } => {
                let (probabilities, none) = self.choice(&segmentation, allow_none)?;
                let none = allow_none.then(|| round_probability(none));
                Answer::choice(probabilities.into_iter().map(round_probability), none)
            }
            Ask::Relevance(_) => {
                let probabilities = self
                    .relevance(&segmentation)?
                    .into_iter()
                    .map(round_probability);
                Answer::relevance(probabilities.map(Relevance::Probability))
            }
        };
        if segmentation.partial {
            answer.warnings.push(PARTIAL_WARNING.into());
        }
        Ok(answer)
    }

    /// Returns a score for each agent by which the agents can be ranked.
    pub(super) fn ranking_scores(&self) -> Result<Vec<f32>, ModelError> {
        let segmentation = self.segment_input();
        match self.query.questions.ask {
            Ask::Choice { .. } => Ok(self.choice(&segmentation, false)?.0),
            Ask::Relevance(_) => self.relevance(&segmentation),
        }
    }

    fn segment_input(&self) -> Segmentation {
        match self.query.questions.ask {
            Ask::Choice { .. } => Segmentation::for_choice(&self.query.input),
            Ask::Relevance(_) => Segmentation::for_relevance(&self.query.input),
        }
    }

    /// Returns the probability of each agent, and the probability of "none of these".
    fn choice(
        &self,
        segmentation: &Segmentation,
        allow_none: bool,
    ) -> Result<(Vec<f32>, f32), ModelError> {
        let (embeddings, scores) = self.score_segments(segmentation)?;
        let scores = Scores::weighted_mean(&scores);
        let input_follow_up =
            self.follow_up_probability(&segmentation.segments[0].text, &embeddings[0], &scores);
        let new_topic = 1.0 - input_follow_up * self.any_last_agent_probability();
        let match_probability = if allow_none {
            scores.match_probability
        } else {
            1.0
        };
        let conditional = scores.probabilities.iter().enumerate();
        let probabilities = conditional.map(|(agent, probability)| {
            new_topic * match_probability * probability
                + input_follow_up * self.last_agent_probability(agent)
        });
        Ok((
            probabilities.collect(),
            new_topic * (1.0 - match_probability),
        ))
    }

    /// Returns each agent's highest probability over all the segments.
    fn relevance(&self, segmentation: &Segmentation) -> Result<Vec<f32>, ModelError> {
        let (embeddings, scores) = self.score_segments(segmentation)?;
        let mean = segmentation.long.then(|| Scores::weighted_mean(&scores));
        let whole = mean.as_ref().unwrap_or(&scores[0].1);
        let input_follow_up =
            self.follow_up_probability(&segmentation.segments[0].text, &embeddings[0], whole);

        let max_weight = max(segmentation.segments.iter().map(|it| it.weight));
        let mut best = vec![0.0_f32; self.agents.len()];
        for ((segment, embedding), (_, scores)) in
            segmentation.segments.iter().zip(&embeddings).zip(&scores)
        {
            let (context, prior) = if segmentation.long {
                (scores, segment.weight / max_weight)
            } else {
                (whole, 1.0)
            };
            // A clause with a new topic counts even if the rest of the input is a follow-up.
            let segment_follow_up =
                input_follow_up.min(self.follow_up_probability(&segment.text, embedding, scores));
            let new_topic = 1.0 - segment_follow_up * self.any_last_agent_probability();
            for (agent, relevance) in scores.relevance(context, prior).enumerate() {
                let as_follow_up = input_follow_up * self.last_agent_probability(agent);
                let as_new_request = relevance
                    * (new_topic + segment_follow_up * self.last_agent_probability(agent));
                best[agent] = best[agent].max(as_new_request).max(as_follow_up);
            }
        }
        Ok(best)
    }

    fn score_segments(&self, segmentation: &Segmentation) -> Result<ScoredSegments, ModelError> {
        let scored = segmentation.segments.iter().map(|segment| {
            let embedding = self.worker.encode(&segment.text)?;
            let scores = Scores::compute(&embedding, self.agents);
            Ok((embedding, (segment.weight, scores)))
        });
        scored.collect()
    }

    fn follow_up_probability(&self, text: &str, embedding: &Embedding, scores: &Scores) -> f32 {
        let follow_up = self.follow_up.as_ref();
        follow_up.map_or(0.0, |it| {
            it.follow_up_probability(text, embedding, scores, self.agents)
        })
    }

    fn last_agent_probability(&self, agent: usize) -> f32 {
        self.follow_up
            .as_ref()
            .map_or(0.0, |it| it.last_agent[agent])
    }

    fn any_last_agent_probability(&self) -> f32 {
        self.follow_up
            .as_ref()
            .map_or(0.0, FollowUpContext::total_probability)
    }
}

/// Returns the index of the agent that answered last, if it is a candidate.
pub(super) fn last_agent_index(query: &Query) -> Option<usize> {
    let name = query.last_agent.as_ref()?.to_lowercase();
    let mut candidates = query.questions.candidates.iter();
    candidates.position(|it| {
        it.name
            .chars()
            .flat_map(char::to_lowercase)
            .eq(name.chars())
    })
}
