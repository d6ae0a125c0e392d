//! The weights that `fit` finds for an encoder. Each field is the weight of the feature or term with
//! the same name.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Weights {
    pub score: ScoreWeights,
    pub sharpness: SharpnessWeights,
    pub none: NoneWeights,
    pub relevance: RelevanceWeights,
    pub follow_up: FollowUpWeights,
    #[serde(default)]
    pub answer: AnswerWeights,
    #[serde(default)]
    pub confidence: ConfidenceWeights,
}

/// For an agent's score, from which all probabilities are derived.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ScoreWeights {
    pub vote: f32,
    pub centroid: f32,
    pub description: f32,
    pub coverage: f32,
    /// A request resembles an example more than it resembles even an accurate description. Without
    /// this term, agents with examples would take the traffic of agents without any.
    pub sparseness: f32,
}

/// For the logarithm of the factor by which a choice multiplies the scores. Descriptions alone give small
/// differences in score, which are reliable among a few agents and less so among many.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(deny_unknown_fields)]
pub(super) struct SharpnessWeights {
    pub log_agents: f32,
    /// The mean over the agents.
    pub sparseness: f32,
    pub log_agents_by_sparseness: f32,
}

/// For the log odds that no agent matches, applied to the features of the best agent.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(deny_unknown_fields)]
pub(super) struct NoneWeights {
    pub intercept: f32,
    /// The more agents there are, the better the best one matches by chance.
    pub log_agents: f32,
    pub vote: f32,
    pub centroid: f32,
    pub nearest: f32,
    pub description: f32,
    pub sparseness: f32,
    pub log_agents_by_sparseness: f32,
    pub coverage: f32,
    /// `centroid` divided by `focus`: the text's distance from the agent, relative to that of the
    /// agent's own texts.
    pub relative_centroid: f32,
    pub focus_by_sparseness: f32,
    /// A word or two can resemble an example closely without asking for anything.
    pub brevity: f32,
}

/// For the log odds that an agent should handle a segment.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(deny_unknown_fields)]
pub(super) struct RelevanceWeights {
    pub intercept: f32,
    pub log_agents: f32,
    pub score: f32,
    /// The agent's score for the whole input, which guards against a clause being taken out of
    /// context.
    pub context_score: f32,
    /// The square root of the agent's probability in a choice. The root lets a close second be
    /// relevant too.
    pub choice: f32,
    /// This and the following terms are also part of `score`, but there they are weighted for telling
    /// agents apart, which is not the same as judging one agent.
    pub vote: f32,
    pub description: f32,
    pub coverage: f32,
    pub sparseness: f32,
}

/// For the log odds of a follow-up. The competitor is the best-scoring agent other than the one that
/// answered last.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(deny_unknown_fields)]
pub(super) struct FollowUpWeights {
    pub intercept: f32,
    pub last_score: f32,
    pub competitor_score: f32,
    pub competitor_sparseness: f32,
    /// A new topic matches the competitor's purpose, whereas "and in Tokyo?" matches at most a detail
    /// of its examples.
    pub competitor_summary: f32,
    /// The more agents there are, the better the competitor matches by chance.
    pub log_agents: f32,
    pub brevity: f32,
    pub is_fragment: f32,
    pub refers_back: f32,
    pub opens_as_reply: f32,
    pub was_asked: f32,
}

/// For the log odds of a follow-up, if the text follows a question and is not worded as a request. An
/// answer often names another agent's topic, so the competitor counts for much less.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(deny_unknown_fields)]
pub(super) struct AnswerWeights {
    pub intercept: f32,
    pub last_score: f32,
    pub competitor_score: f32,
    pub brevity: f32,
    pub is_unprompted: f32,
}

/// For the logarithm of the factor by which the log odds of the chosen agent are multiplied. The other
/// weights are fitted to put the right agent above 0.5, and exaggerate how far above it is.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ConfidenceWeights {
    pub intercept: f32,
    pub log_agents: f32,
    /// The mean over the agents.
    pub sparseness: f32,
    pub brevity: f32,
    /// An agent with few texts, or very similar ones, has shown little of where its subject ends.
    pub focus: f32,
    pub focus_by_sparseness: f32,
}
