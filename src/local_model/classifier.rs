//! Makes one decision: computes a probability for each agent from the input and the history.

use decision_router_math::{argmax, max, top_k};

use super::features::{self, Features};
use super::follow_up::FollowUpContext;
use super::labels::{self, Classes};
use super::message::Message;
use super::mixer::Mixer;
use super::pool::EncoderWorker;
use super::scoring::Scores;
use super::segment::Segmentation;
use super::{Shortlist, text};
use crate::agent::name_key;
use crate::decision::{Answer, Ask, ModelError, Query, Relevance};

const PARTIAL_WARNING: &str = "the input is long, so the local model read only \
    the sentences most likely to contain a request; decision_input can name the part to decide on";

const UNREADABLE_WARNING: &str = "the local model cannot read this input, which does not seem to be \
    English: add a remote model after it, or set model = \"multilingual\" on it";
const UNREADABLE_SHORTLIST_WARNING: &str = "the local encoder cannot read this input, so the shortlist \
    may lack the right agent: remove shortlist, or put a local model with model = \"multilingual\" first";
/// How much of its probabilities an unreadable input keeps. Their order stays the same, but none
/// reaches 0.5 if there are three or more options.
const UNREADABLE_SHARE: f32 = 0.2;
/// The probability that no agent should get an automatic reply, whatever it resembles.
const AUTOMATIC_REJECTION: f32 = 0.6;

/// The range of the probability that the sender's own words match an agent, over which the share of
/// the alternative text falls from its `most_share` to its `least_share`.
const WEAK_MATCH: (f32, f32) = (0.1, 0.35);
/// The same, when an agent must be chosen, so that even a weak match would get the request.
const WEAK_FORCED_MATCH: (f32, f32) = (0.0, 0.1);

/// A choice reads no more than this many words of a long text once it has found a request there.
const EXCERPT_WORDS: usize = 40;
/// A request counts as found once a segment's weight in the decision is at least this fraction of
/// the highest weight that the next segment could have.
const FOUND_SHARE: f32 = 0.5;

/// The features of each segment, and each segment's prior weight paired with its scores.
type ScoredSegments = (Vec<Vec<Features>>, Vec<(f32, Scores)>);

/// The model's output for a message, before it is rounded and adjusted for unreadable text.
struct Prediction {
    /// The probability of each agent, followed by that of "none of these" if it is offered.
    probabilities: Vec<f32>,
    /// The share of the decision that the message's alternative text had.
    alternative_share: f32,
    /// See [`Answer::doubt`].
    doubt: f32,
    /// Whether some of the request was not read.
    is_partial: bool,
}

pub(super) struct Classifier<'a> {
    worker: &'a EncoderWorker,
    query: &'a Query,
    classes: &'a Classes,
    message: Message,
    follow_up: Option<FollowUpContext>,
}

impl<'a> Classifier<'a> {
    pub(super) fn new(
        worker: &'a EncoderWorker,
        query: &'a Query,
        classes: &'a Classes,
        clean_input: bool,
    ) -> Result<Self, ModelError> {
        let agent_count = classes.agent_count;
        let history = &query.history;
        let mut follow_up = match query.last_agent {
            Some(_) => agent_index(query, &query.last_agent)
                .map(|index| FollowUpContext::known(index, agent_count, history)),
            None if history.is_empty() => None,
            None => {
                let route = |text: &str| score_text(worker, text, classes).map(|it| it.1);
                let inferred = FollowUpContext::inferred(history, agent_count, clean_input, route);
                Some(inferred?)
            }
        };
        if let Some(context) = follow_up.as_mut().filter(|_| query.expects_answer) {
            context.asked_question = true;
            context.side_agent = agent_index(query, &query.side_agent);
        }
        Ok(Self {
            worker,
            query,
            classes,
            message: Message::read(&query.input, clean_input),
            follow_up,
        })
    }

    pub(super) fn answer(&self) -> Result<Answer, ModelError> {
        // Rounding errors can push a sum of probabilities slightly above 1, and digits after the
        // sixth are noise, unless they are all that tells apart the agents that are not excluded.
        let round = |probability: f32| match f64::from(probability.clamp(0.0, 1.0)) {
            exact if self.query.excluded.is_empty() => (exact * 1e6).round() / 1e6,
            exact => exact,
        };
        let ask = &self.query.questions.ask;
        let allow_none = ask.allows_none();
        let mut prediction = self.predict(allow_none)?;
        let is_readable = self.is_readable(&prediction);
        if !is_readable {
            // The rest is spread over the options of a choice, whose probabilities add up to 1.
            let options = prediction.probabilities.len() as f32;
            let even = f32::from(ask.is_choice()) * (1.0 - UNREADABLE_SHARE) / options;
            for probability in &mut prediction.probabilities {
                *probability = UNREADABLE_SHARE * *probability + even;
            }
        }
        let none = prediction.probabilities.pop_if(|_| allow_none).map(round);
        let probabilities = prediction.probabilities.into_iter().map(round);
        let mut answer = match ask {
            Ask::Choice { .. } => Answer::choice(probabilities, none),
            Ask::Relevance(_) => Answer::relevance(probabilities.map(Relevance::Probability)),
        };
        answer.doubt = prediction.doubt.into();
        if !is_readable {
            answer.is_guess = true;
            answer.warnings.push(UNREADABLE_WARNING.into());
        }
        if prediction.is_partial {
            answer.warnings.push(PARTIAL_WARNING.into());
        }
        answer.ignored.clone_from(&self.message.ignored);
        if let Some(alternative) = &self.message.alternative
            && prediction.alternative_share > 0.5
        {
            answer.ignored.retain(|&kind| kind != alternative.kind);
        }
        Ok(answer)
    }

    pub(super) fn shortlist(&self, count: usize) -> Result<Shortlist, ModelError> {
        let mut prediction = self.predict(false)?;
        let warning = (!self.is_readable(&prediction)).then_some(UNREADABLE_SHORTLIST_WARNING);
        if let Some(last) = agent_index(self.query, &self.query.last_agent) {
            prediction.probabilities[last] = f32::INFINITY;
        }
        let mut indices = top_k(&prediction.probabilities, count);
        indices.sort_unstable();
        Ok(Shortlist { indices, warning })
    }

    fn is_readable(&self, prediction: &Prediction) -> bool {
        let agents = self.classes.agents();
        let best = argmax(&prediction.probabilities[..agents.len()]).map(|it| &*agents[it]);
        self.worker.encoder().can_read(&self.message.request, best)
    }

    fn predict(&self, allow_none: bool) -> Result<Prediction, ModelError> {
        match self.query.questions.ask {
            Ask::Choice { .. } => self.choice(allow_none),
            Ask::Relevance(_) => self.relevance(),
        }
    }

    /// Returns the text that was set aside, and its share of the decision, unless that share is 0.
    fn alternative(&self, match_probability: f32, allow_none: bool) -> Option<(&str, f32)> {
        let aside = self.message.alternative.as_ref()?;
        let (low, high) = if allow_none {
            WEAK_MATCH
        } else {
            WEAK_FORCED_MATCH
        };
        let need = ((high - match_probability) / (high - low)).clamp(0.0, 1.0);
        let share = aside.least_share + need * (aside.most_share - aside.least_share);
        (share > 0.0).then_some((&aside.text, share))
    }

    fn choice(&self, allow_none: bool) -> Result<Prediction, ModelError> {
        let segmentation = Segmentation::for_choice(&self.message.request);
        let (features, scores) = self.score_segments(&segmentation)?;
        let is_partial = segmentation.partial || scores.len() < segmentation.segments.len();
        let mut scores = Scores::weighted_mean(&scores);
        let mixer = self.mixer();
        let follow_up = mixer.follow_up_probability(&segmentation.whole, &features[0], &scores);
        let new_topic = mixer.new_topic(follow_up);
        let mut alternative_share = 0.0;
        if let Some((alternative, share)) = self.alternative(scores.match_probability, allow_none) {
            let (_, other) = self.score_segments(&Segmentation::for_choice(alternative))?;
            let other = Scores::weighted_mean(&other);
            scores.blend(&other, share);
            alternative_share = new_topic * share * other.match_probability;
        }
        Ok(Prediction {
            probabilities: mixer.choice(&scores, follow_up, allow_none),
            alternative_share,
            doubt: scores.doubt,
            is_partial,
        })
    }

    fn relevance(&self) -> Result<Prediction, ModelError> {
        let segmentation = Segmentation::for_relevance(&self.message.request);
        let (mut probabilities, whole) = self.relevance_of(&segmentation)?;
        let mut alternative_share = 0.0;
        let own_match = max(probabilities.iter().copied()).max(whole.match_probability);
        if let Some((alternative, share)) = self.alternative(own_match, true) {
            let (others, _) = self.relevance_of(&Segmentation::for_relevance(alternative))?;
            for (own, other) in probabilities.iter_mut().zip(others) {
                *own = own.max(share * other);
                alternative_share = f32::max(alternative_share, share * other);
            }
        }
        // If a request's probability is split among similar agents, each may get a confident no even
        // though one of them fits.
        let mut doubt = whole.doubt;
        if max(probabilities.iter().copied()) < 0.5 {
            doubt = doubt.max(self.classes.exclusivity * whole.match_probability);
        }
        Ok(Prediction {
            probabilities,
            alternative_share,
            doubt,
            is_partial: segmentation.partial,
        })
    }

    /// Returns each agent's highest probability over all the segments, and the scores of the whole text.
    fn relevance_of(&self, segmentation: &Segmentation) -> Result<(Vec<f32>, Scores), ModelError> {
        let (features, mut scores) = self.score_segments(segmentation)?;
        let mean = segmentation.long.then(|| Scores::weighted_mean(&scores));
        let whole = mean.as_ref().unwrap_or(&scores[0].1);
        let mixer = self.mixer();
        let best = mixer.relevance(segmentation, &features, &scores, whole);
        Ok((best, mean.unwrap_or_else(|| scores.swap_remove(0).1)))
    }

    fn score_segments(&self, segmentation: &Segmentation) -> Result<ScoredSegments, ModelError> {
        let may_stop = self.query.questions.ask.is_choice() && segmentation.is_excerpt;
        let (mut words, mut found) = (0, 0.0);
        let mut scored = ScoredSegments::default();
        for segment in &segmentation.segments {
            words += text::word_count(&segment.text);
            if may_stop && words > EXCERPT_WORDS && found >= FOUND_SHARE * segment.weight {
                break;
            }
            let (features, mut scores) = score_text(self.worker, &segment.text, self.classes)?;
            scores.reject(f32::from(self.message.is_automatic) * AUTOMATIC_REJECTION);
            found = scores.weight_in_mean(segment.weight).max(found);
            scored.extend([(features, (segment.weight, scores))]);
        }
        Ok(scored)
    }

    fn mixer(&self) -> Mixer<'_> {
        Mixer {
            weights: &self.worker.encoder().profile.weights,
            follow_up: self.follow_up.as_ref(),
            exclusivity: self.classes.exclusivity,
        }
    }
}

/// Returns the agents' features and scores for one text.
fn score_text(
    worker: &EncoderWorker,
    text: &str,
    classes: &Classes,
) -> Result<(Vec<Features>, Scores), ModelError> {
    let weights = &worker.encoder().profile.weights;
    let embedding = worker.encode(text)?;
    let mut features = features::extract(&embedding, &classes.profiles);
    let nobody = features.drain(classes.agent_count..).next();
    let mut scores = Scores::new(&features, weights);
    if let Some(nobody) = nobody {
        scores.weigh_against(&features, &nobody, weights);
    }
    if classes.has_labels()
        && let Some(best) = argmax(&scores.logits)
    {
        scores.doubt = labels::doubt(&embedding, &classes.profiles[best]);
    }
    Ok((features, scores))
}

/// Returns the index of the agent with this name, if it is a candidate.
pub(super) fn agent_index(query: &Query, name: &Option<String>) -> Option<usize> {
    let key = name_key(name.as_ref()?);
    let mut candidates = query.questions.candidates.iter();
    candidates.position(|it| name_key(&it.name) == key)
}
