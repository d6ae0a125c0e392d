//! Follow-up detection: estimates which agent answered last, and whether an input continues the
//! conversation with that agent.

use decision_router_math::{argmax, sigmoid, top_k};

use super::features::Features;
use super::message::Message;
use super::scoring::{Scores, score};
use super::text;
use super::weights::Weights;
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

const REPLY_OPENERS: [&str; 9] = [
    "and", "yes", "yeah", "yep", "no", "nope", "ok", "okay", "sure",
];
/// A short text that starts with one of these words, or with "what about", is not a complete
/// request.
const FRAGMENT_OPENERS: [&str; 8] = ["and", "in", "at", "on", "for", "to", "from", "with"];
const FRAGMENT_WORDS: usize = 5;
/// A question that contains one of these words, such as "Anything else?", closes a topic.
const CLOSING_WORDS: [&str; 4] = ["anything", "else", "further", "more"];
const BACK_REFERENCES: [&str; 14] = [
    "it", "its", "that", "they", "them", "their", "this", "those", "these", "one", "other",
    "another", "else", "instead",
];
/// A reply to a question with at most this many words, such as "US dollars", may match another
/// agent well and still be just a reply. Its follow-up probability is therefore at least
/// `SHORT_ANSWER_MIN_PROBABILITY`.
const SHORT_ANSWER_WORDS: usize = 2;
const SHORT_ANSWER_MIN_PROBABILITY: f32 = 0.3;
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
    asked_question: bool,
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
        Self {
            last_agent,
            asked_question: answer.is_some_and(|turn| asks_question(&turn.content)),
        }
    }

    /// Returns the probability that the text is meant for the last agent, whichever agent it
    /// resembles.
    pub(super) fn follow_up_probability(
        &self,
        text: &str,
        features: &[Features],
        scores: &Scores,
        weights: &Weights,
    ) -> f32 {
        let Some(last) = argmax(&self.last_agent) else {
            return 0.0;
        };
        let competitor = top_k(&scores.logits, 2).into_iter().find(|&it| it != last);
        let competitor = competitor.map_or(&DEFAULT_COMPETITOR, |it| &features[it]);
        let words: Vec<String> = text::words(text).collect();
        let length = words.len().max(text.len() / MAX_BYTES_PER_WORD).max(1);
        // Unless it answers a question, a single word could equally well name a new topic.
        let brevity = 1.0 / length.max(if self.asked_question { 1 } else { 2 }) as f32;
        let refers_back = words.iter().any(|it| BACK_REFERENCES.contains(&&**it));
        let opens_as_reply = words
            .first()
            .is_some_and(|it| REPLY_OPENERS.contains(&&**it));
        let competitor_score = score(competitor, &weights.score);
        let weight = &weights.follow_up;
        let probability = sigmoid(
            weight.intercept
                + weight.last_score * scores.logits[last]
                + weight.competitor_score * competitor_score
                + weight.competitor_sparseness * competitor.sparseness
                + weight.competitor_summary * competitor.summary
                + weight.log_agents * (features.len() as f32).ln()
                + weight.brevity * brevity
                + weight.is_fragment * f32::from(is_fragment(&words))
                + weight.refers_back * f32::from(refers_back)
                + weight.opens_as_reply * f32::from(opens_as_reply)
                + weight.was_asked * f32::from(self.asked_question),
        );
        if self.asked_question && length <= SHORT_ANSWER_WORDS {
            probability.max(SHORT_ANSWER_MIN_PROBABILITY)
        } else {
            probability
        }
    }

    /// Returns the probability that any of the agents answered last.
    pub(super) fn total_probability(&self) -> f32 {
        self.last_agent.iter().sum::<f32>().min(1.0)
    }
}

/// Returns whether the answer has a question, and its last question is about the current topic.
pub(crate) fn asks_question(answer: &str) -> bool {
    let end = truncate::tail(answer, text::MAX_TEXT_BYTES);
    end.rsplit_once(['?', '？']).is_some_and(|(before, _)| {
        let question = before.rsplit(['.', '!', '?']).next().unwrap_or_default();
        !text::words(question).any(|word| CLOSING_WORDS.contains(&word.as_str()))
    })
}

fn is_fragment(words: &[String]) -> bool {
    let is_opener = |word: &String| FRAGMENT_OPENERS.contains(&word.as_str());
    words.len() <= FRAGMENT_WORDS
        && match words {
            [first, second, ..] if second == "about" => matches!(first.as_str(), "what" | "how"),
            _ => words.first().is_some_and(is_opener),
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
            rejection: 0.0,
            doubt: 0.0,
            logits: vec![0.0; 2],
            probabilities: probabilities.into(),
            match_probability,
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
    fn an_offer_of_more_help_is_not_a_question() {
        assert!(asks_question("Nothing else was found. In which currency?"));
        assert!(!asks_question("Done. Can I help with anything else?") && !asks_question("Done."));
    }

    #[test]
    fn no_last_agent_is_inferred_from_small_talk() {
        let context =
            FollowUpContext::inferred(&history(&["hi", "hello"]), 2, true, route).unwrap();
        assert_eq!(context.total_probability(), 0.0);
    }
}
