//! Whether an input carries on with the agent that answered last, and which agent that was.

use std::sync::Arc;

use super::algebra::{dot, largest, sigmoid};
use super::encoding::Encoding;
use super::odds::Odds;
use super::profile::Profile;
use super::text;
use crate::agent::{Role, Turn};
use crate::truncate;

/// The log odds of a follow-up: a logistic regression, fitted as those in `odds` are.
mod weight {
    pub const BASE: f32 = 0.45;
    pub const LAST_SCORE: f32 = 0.75;
    pub const RIVAL_SCORE: f32 = -0.89;
    pub const RIVAL_SPARSENESS: f32 = -1.2;
    /// Of the cosine to the rival's summary. A new topic matches what the rival is for, while
    /// "and in Tokyo?" matches at most a detail of its examples.
    pub const RIVAL_SUMMARY: f32 = -4.3;
    /// The more agents there are, the better the best rival matches by chance.
    pub const LOG_AGENTS: f32 = 0.97;
    /// Of one over the number of words.
    pub const BREVITY: f32 = 11.9;
    pub const IS_FRAGMENT: f32 = 5.2;
    pub const REFERS_BACK: f32 = 1.4;
    pub const OPENS_AS_REPLY: f32 = 0.4;
    pub const WAS_ASKED: f32 = 1.0;
}

/// The score, summary cosine and sparseness that a lone agent is held against: those of an
/// agent without examples that only just fits.
const NO_RIVAL: (f32, f32, f32) = (8.0, 0.2, 1.0);

const REPLY_OPENERS: [&str; 9] = [
    "and", "yes", "yeah", "yep", "no", "nope", "ok", "okay", "sure",
];
/// A few words that open with one of these, or with "what about", are no request by themselves.
const FRAGMENT_OPENERS: [&str; 8] = ["and", "in", "at", "on", "for", "to", "from", "with"];
const FRAGMENT_WORDS: usize = 5;
/// A question with one of these, such as "Anything else?", closes a topic.
const CLOSING_WORDS: [&str; 4] = ["anything", "else", "further", "more"];
const BACK_REFERENCES: [&str; 14] = [
    "it", "its", "that", "they", "them", "their", "this", "those", "these", "one", "other",
    "another", "else", "instead",
];
/// An answer of so few words to a question may match another agent well and still be just an
/// answer: "US dollars". It keeps this probability of being one.
const BARE_ANSWER_WORDS: usize = 2;
const BARE_ANSWER_FLOOR: f32 = 0.3;
/// Stands in for a count of words in scripts without spaces.
const MAX_BYTES_PER_WORD: usize = 12;

/// How far back the last agent is looked for; each exchange costs an encoder pass.
const EXCHANGES: usize = 3;
/// What is read of each end of an earlier turn.
const TURN_END_BYTES: usize = 128;
/// With less doubt left than this, earlier exchanges cannot change the guess.
const SETTLED: f32 = 0.1;
/// A history that fits the agents less than this was probably with none of them.
const FAINT: f32 = 0.2;

/// What the turns before an input say about it.
#[derive(Debug)]
pub(super) struct Thread {
    /// By agent, the probability that it answered last. They add up to 1 at most.
    pub last: Vec<f32>,
    /// Whether the last answer held a question that wants an answer.
    asked: bool,
}

impl Thread {
    /// The agent at this place answered last.
    pub(super) fn known(place: usize, agents: usize, history: &[Turn]) -> Self {
        let mut last = vec![0.0; agents];
        last[place] = 1.0;
        Self::new(last, history)
    }

    /// Guesses the last agent by routing the latest exchange, and as far as that one suits
    /// nobody, those before it.
    pub(super) fn inferred<E>(
        history: &[Turn],
        agents: usize,
        mut route: impl FnMut(&str) -> Result<Odds, E>,
    ) -> Result<Self, E> {
        let (mut last, mut doubt) = (vec![0.0; agents], 1.0);
        for exchange in exchanges(history) {
            let odds = route(&exchange)?;
            for (last, share) in last.iter_mut().zip(&odds.shares) {
                *last += doubt * odds.fit * share;
            }
            doubt *= 1.0 - odds.fit;
            if doubt < SETTLED {
                break;
            }
        }
        let total = (1.0 - doubt).max(FAINT);
        last.iter_mut().for_each(|last| *last /= total);
        Ok(Self::new(last, history))
    }

    fn new(last: Vec<f32>, history: &[Turn]) -> Self {
        let latest = history.iter().rfind(|turn| turn.role != Role::System);
        let answer = latest.filter(|turn| turn.role == Role::Assistant);
        Self {
            last,
            asked: answer.is_some_and(|turn| asks(&turn.content)),
        }
    }

    /// The probability that the text is meant for the last agent, whatever it resembles.
    pub(super) fn continued_by(
        &self,
        text: &str,
        encoding: &Encoding,
        odds: &Odds,
        agents: &[Arc<Profile>],
    ) -> f32 {
        let Some(last) = largest(&self.last, 1).pop() else {
            return 0.0;
        };
        let rival = largest(&odds.scores, 2).into_iter().find(|&it| it != last);
        let (rival_score, summary, sparseness) = match rival {
            Some(rival) => (
                odds.scores[rival],
                dot(&encoding.vector, &agents[rival].summary().vector),
                agents[rival].sparseness,
            ),
            None => NO_RIVAL,
        };
        let words: Vec<String> = text::words(text).collect();
        let length = words.len().max(text.len() / MAX_BYTES_PER_WORD).max(1);
        // Unless it answers a question, one word may as well name a new topic.
        let brevity = 1.0 / length.max(if self.asked { 1 } else { 2 }) as f32;
        let refers_back = words.iter().any(|it| BACK_REFERENCES.contains(&&**it));
        let opens = words
            .first()
            .is_some_and(|it| REPLY_OPENERS.contains(&&**it));
        let probability = sigmoid(
            weight::BASE
                + weight::LAST_SCORE * odds.scores[last]
                + weight::RIVAL_SCORE * rival_score
                + weight::RIVAL_SPARSENESS * sparseness
                + weight::RIVAL_SUMMARY * summary
                + weight::LOG_AGENTS * (agents.len() as f32).ln()
                + weight::BREVITY * brevity
                + weight::IS_FRAGMENT * f32::from(is_fragment(&words))
                + weight::REFERS_BACK * f32::from(refers_back)
                + weight::OPENS_AS_REPLY * f32::from(opens)
                + weight::WAS_ASKED * f32::from(self.asked),
        );
        match self.asked && length <= BARE_ANSWER_WORDS {
            true => probability.max(BARE_ANSWER_FLOOR),
            false => probability,
        }
    }

    /// The probability that one of the agents answered last.
    pub(super) fn certainty(&self) -> f32 {
        self.last.iter().sum::<f32>().min(1.0)
    }
}

/// Whether the text's last question is about the topic at hand.
fn asks(answer: &str) -> bool {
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

/// The latest exchanges, newest first: each a request with its answer, as one text.
fn exchanges(history: &[Turn]) -> impl Iterator<Item = String> {
    let as_text = |turns: &[Turn]| {
        let spoken = turns.iter().filter(|turn| turn.role != Role::System);
        let texts =
            spoken.map(|turn| truncate::ends(turn.content.trim(), 2 * TURN_END_BYTES, "\n"));
        texts.take(2).collect::<Vec<_>>().join(" ")
    };
    let exchanges = history.chunk_by(|_, next| next.role != Role::User).rev();
    let texts = exchanges.map(as_text);
    texts.filter(|text| !text.trim().is_empty()).take(EXCHANGES)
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

    fn route(text: &str) -> Result<Odds, ()> {
        let (shares, fit) = match text {
            "rain? no" => ([1.0, 0.0], 1.0),
            "refund? yes" => ([0.0, 1.0], 1.0),
            _ => ([0.5, 0.5], 0.0),
        };
        let (scores, shares) = (vec![0.0; 2], shares.into());
        Ok(Odds {
            scores,
            shares,
            fit,
        })
    }

    #[test]
    fn exchanges_come_newest_first_and_without_instructions() {
        let history = history(&["a", "b", "c", "d", "e"]);
        assert_eq!(exchanges(&history).collect::<Vec<_>>(), ["e", "c d", "a b"]);
    }

    #[test]
    fn the_latest_exchange_with_a_topic_names_the_last_agent() {
        let history = history(&["rain?", "no", "refund?", "yes", "thanks", "welcome"]);
        let thread = Thread::inferred(&history, 2, route).unwrap();
        assert_eq!(thread.last, [0.0, 1.0]);
    }

    #[test]
    fn an_offer_of_more_help_is_no_question() {
        assert!(asks("Nothing else was found. In which currency?"));
        assert!(!asks("Done. Can I help with anything else?") && !asks("Done."));
    }

    #[test]
    fn small_talk_names_no_last_agent() {
        let thread = Thread::inferred(&history(&["hi", "hello"]), 2, route).unwrap();
        assert_eq!(thread.certainty(), 0.0);
    }
}
