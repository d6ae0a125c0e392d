//! Follow-up detection: estimates which agent answered last, and whether an input continues the
//! conversation with that agent.

use decision_router_math::{argmax, sigmoid, top_k};

use super::features::Features;
use super::message::Message;
use super::scoring::{Scores, score};
use super::weights::Weights;
use super::{text, wording};
use crate::agent::{Role, Turn};
use crate::truncate;

/// Used as the competitor when there is only one agent. These are the features of an agent
/// without examples that only just matches.
const DEFAULT_COMPETITOR: Features = Features {
    vote: 0.25,
    centroid: 0.2,
    description: 0.2,
    summary: 0.2,
    nearest: 0.2,
    coverage: 0.17,
    ..Features::UNRELATED
};

patterns! {
    REPLY = "^(and|yes|yeah|yep|no|nope|ok|okay|sure) ";
    /// A few words that are not a complete request.
    FRAGMENT = "^((and|in|at|on|for|to|from|with) [^ ]*|(what|how) about) ?([^ ]+ ){0,3}$";
    /// A fragment that only changes a detail, such as "and in Tokyo?".
    DETAIL = "(?i)^(and )?(in|at|on|for|to|from|with)( [^ ]+){1,3}$";
    BACK_REFERENCE = "(^| )(it|its|that|they|them|their|this|those|these|one|other|another|else|instead) ";
}

/// The highest probability for one agent if a reply could be meant for either of two. It is under 0.9,
/// so that the next model is asked at the usual `accept_above`.
const AMBIGUOUS: f32 = 0.85;
/// The lowest probability that a `DETAIL` is a follow-up, even if another agent's example has it.
const DETAIL_PROBABILITY: f32 = 0.6;
/// Used to estimate the number of words in scripts that are written without spaces.
const MAX_BYTES_PER_WORD: usize = 12;

/// How many earlier exchanges are searched for the last agent. Each one costs an encoder pass.
const MAX_EXCHANGES: usize = 3;
/// How much is read from each end of an earlier turn.
const TURN_END_BYTES: usize = 128;
/// Once less probability than this is unassigned, earlier exchanges cannot change the estimate.
const NEGLIGIBLE_PROBABILITY: f32 = 0.1;
/// If the history matches the agents with a lower probability than this, the conversation was
/// probably with none of them.
const WEAK_MATCH_PROBABILITY: f32 = 0.2;

/// The information from earlier turns that is needed to detect a follow-up.
#[derive(Debug)]
pub(super) struct FollowUpContext {
    /// For each agent, the probability that it answered last. The sum is at most 1.
    pub last_agent: Vec<f32>,
    /// Whether the last answer contained a question that expects a reply.
    pub asked_question: bool,
    last_answer: String,
    /// The agent that has answered a side question since.
    pub side_agent: Option<usize>,
}

/// What the wording of a text says about whether it is a follow-up.
pub(super) struct Cues {
    /// Whether the text follows a question, and is not worded as a request.
    is_answer: bool,
    /// Whether it is also a whole statement, where the question called for a word or a phrase.
    is_unprompted: bool,
    /// The reciprocal of the number of words.
    brevity: f32,
    is_fragment: bool,
    refers_back: bool,
    opens_as_reply: bool,
}

impl FollowUpContext {
    /// Creates the context when the agent at `index` is known to have answered last.
    pub(super) fn known(index: usize, agent_count: usize, history: &[Turn]) -> Self {
        let mut last = vec![0.0; agent_count];
        last[index] = 1.0;
        Self::new(last, history)
    }

    /// Infers the last agent by routing the latest exchange. To the extent that it matches no
    /// agent, the exchanges before it are used too.
    pub(super) fn inferred<E>(
        history: &[Turn],
        agent_count: usize,
        clean: bool,
        mut route: impl FnMut(&str) -> Result<Scores, E>,
    ) -> Result<Self, E> {
        let mut last = vec![0.0; agent_count];
        let mut unassigned = 1.0;
        for exchange in exchanges(history, clean) {
            let scores = route(&exchange)?;
            for (last, probability) in last.iter_mut().zip(&scores.probabilities) {
                *last += unassigned * scores.match_probability * probability;
            }
            unassigned *= 1.0 - scores.match_probability;
            if unassigned < NEGLIGIBLE_PROBABILITY {
                break;
            }
        }
        let total = (1.0 - unassigned).max(WEAK_MATCH_PROBABILITY);
        last.iter_mut().for_each(|last| *last /= total);
        Ok(Self::new(last, history))
    }

    fn new(last_agent: Vec<f32>, history: &[Turn]) -> Self {
        let latest = history.iter().rfind(|turn| turn.role != Role::System);
        let answer = latest.filter(|turn| turn.role == Role::Assistant);
        let last_answer = answer.map_or("", |turn| &turn.content).to_owned();
        Self {
            last_agent,
            asked_question: wording::asks_question(&last_answer),
            last_answer,
            side_agent: None,
        }
    }

    pub(super) fn cues(&self, text: &str) -> Cues {
        let words: String = text::words(text).map(|word| word + " ").collect();
        let length = words.matches(' ').count();
        let length = length.max(text.len() / MAX_BYTES_PER_WORD);
        let is_echo = wording::echoes_question(text, &self.last_answer);
        let is_answer = self.asked_question && (is_echo || !wording::opens_topic(text));
        let is_prompted = is_echo || wording::asks_for_statement(&self.last_answer);
        Cues {
            is_answer,
            is_unprompted: is_answer && !is_prompted && wording::is_statement(text),
            // Unless it answers a question, a single word could equally well name a new topic.
            brevity: 1.0 / length.max(if is_answer { 1 } else { 2 }) as f32,
            is_fragment: FRAGMENT.is_match(&words),
            refers_back: BACK_REFERENCE.is_match(&words),
            opens_as_reply: REPLY.is_match(&words),
        }
    }

    /// Returns the probability that a text is meant for the last agent, whichever agent it resembles.
    ///
    /// The encoder cannot tell a short request that matches nobody from a real follow-up. Losing a real
    /// one is the worse mistake, so both usually count as one.
    pub(super) fn follow_up_probability(
        &self,
        cues: &Cues,
        features: &[Features],
        scores: &Scores,
        weights: &Weights,
    ) -> f32 {
        let Some(last) = argmax(&self.last_agent) else {
            return 0.0;
        };
        let competitor = top_k(&scores.logits, 2).into_iter().find(|&it| it != last);
        let competitor = competitor.map_or(&DEFAULT_COMPETITOR, |it| &features[it]);
        let competitor_score = score(competitor, &weights.score);
        let (weight, answer) = (&weights.follow_up, &weights.answer);
        sigmoid(if cues.is_answer {
            answer.intercept
                + answer.last_score * scores.logits[last]
                + answer.competitor_score * competitor_score
                + answer.brevity * cues.brevity
                + answer.is_unprompted * f32::from(cues.is_unprompted)
        } else {
            weight.intercept
                + weight.last_score * scores.logits[last]
                + weight.competitor_score * competitor_score
                + weight.competitor_sparseness * competitor.sparseness
                + weight.competitor_summary * competitor.summary
                + weight.log_agents * (features.len() as f32).ln()
                + weight.brevity * cues.brevity
                + weight.is_fragment * f32::from(cues.is_fragment)
                + weight.refers_back * f32::from(cues.refers_back)
                + weight.opens_as_reply * f32::from(cues.opens_as_reply)
                + weight.was_asked * f32::from(self.asked_question)
        })
    }

    /// After a question, a few words on another agent's topic may be the answer or a new request, and a
    /// request may be an answer. Returns the `fitted` probability of a follow-up, within such limits.
    pub(super) fn bounded(&self, text: &str, fitted: f32, scores: &Scores) -> f32 {
        let follow_up = fitted.max(f32::from(DETAIL.is_match(text)) * DETAIL_PROBABILITY);
        let matches = |agent| scores.match_probability.powi(2) * scores.probabilities[agent];
        let others = (0..self.last_agent.len()).filter(|&it| self.last_agent[it] < 0.5);
        let highest = match self.side_agent {
            Some(side_agent) => AMBIGUOUS * (1.0 - matches(side_agent)),
            None if self.asked_question => {
                1.0 - (1.0 - AMBIGUOUS) * others.map(matches).sum::<f32>()
            }
            None => return follow_up,
        };
        follow_up.max(1.0 - AMBIGUOUS).min(highest)
    }

    /// Returns the probability that any of the agents answered last.
    pub(super) fn total_probability(&self) -> f32 {
        self.last_agent.iter().sum::<f32>().min(1.0)
    }
}

/// Returns the latest exchanges, newest first. An exchange is a request and its answer, joined into
/// one text.
fn exchanges(history: &[Turn], clean: bool) -> impl Iterator<Item = String> {
    let as_text = move |turns: &[Turn]| {
        let messages = turns.iter().filter(|turn| turn.role != Role::System);
        let texts = messages.map(|turn| Message::request_in(&turn.content, clean));
        let texts = texts.map(|text| truncate::ends(text.trim(), 2 * TURN_END_BYTES, "\n"));
        texts.take(2).collect::<Vec<_>>().join(" ")
    };
    let exchanges = history.chunk_by(|_, next| next.role != Role::User).rev();
    let texts = exchanges.map(as_text);
    texts
        .filter(|text| !text.trim().is_empty())
        .take(MAX_EXCHANGES)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn history(texts: &[&str]) -> Vec<Turn> {
        let roles = [Role::User, Role::Assistant].into_iter().cycle();
        let turns = roles.zip(texts).map(|(role, text)| Turn::new(role, *text));
        std::iter::once(Turn::new(Role::System, "Be brief"))
            .chain(turns)
            .collect()
    }

    fn route(text: &str) -> Result<Scores, ()> {
        let (probabilities, match_probability) = match text {
            "rain? no" => ([1.0, 0.0], 1.0),
            "refund? yes" => ([0.0, 1.0], 1.0),
            _ => ([0.5, 0.5], 0.0),
        };
        Ok(Scores {
            logits: vec![0.0; 2],
            probabilities: probabilities.into(),
            match_probability,
            ..Scores::default()
        })
    }

    #[test]
    fn exchanges_come_newest_first_and_without_system_turns() {
        let history = history(&["a", "b", "c", "d", "e"]);
        assert_eq!(
            exchanges(&history, true).collect::<Vec<_>>(),
            ["e", "c d", "a b"]
        );
    }

    #[test]
    fn the_last_agent_is_inferred_from_the_latest_exchange_with_a_topic() {
        let history = history(&["rain?", "no", "refund?", "yes", "thanks", "welcome"]);
        let context = FollowUpContext::inferred(&history, 2, true, route).unwrap();
        assert_eq!(context.last_agent, [0.0, 1.0]);
    }

    #[test]
    fn no_last_agent_is_inferred_from_small_talk() {
        let context =
            FollowUpContext::inferred(&history(&["hi", "hello"]), 2, true, route).unwrap();
        assert_eq!(context.total_probability(), 0.0);
    }
}
