//! Works out which agents wait for the user's answer, and whether an input is likely to be that
//! answer. A question stays open while the user asks other agents something on the side.

use super::Conversation;
use crate::agent::{Role, Turn};
use crate::local_model::asks_question;
use crate::registry::Entry;

const QUESTION_MARKS: [char; 3] = ['?', '？', '؟'];
/// People often leave out the question mark.
const QUESTION_WORDS: [&str; 7] = ["what", "when", "where", "which", "who", "why", "how"];

/// The latest of a conversation's open questions. In threshold mode, several agents may have asked
/// one in the same turn.
#[derive(Default)]
pub(crate) struct OpenQuestion<'a> {
    pub agents: Vec<&'a Entry>,
    /// Whether other agents have answered since.
    pub is_interrupted: bool,
    /// False if the input is more likely to continue the side conversation.
    pub expects_answer: bool,
}

impl OpenQuestion<'_> {
    pub(crate) fn is_from(&self, agent: &Entry) -> bool {
        self.agents.iter().any(|asker| asker.key == agent.key)
    }
}

impl Conversation {
    pub(crate) fn open_question<'a>(
        &self,
        agents: impl Iterator<Item = &'a Entry>,
        input: &str,
    ) -> OpenQuestion<'a> {
        let waiting: Vec<(&Entry, u8)> = agents
            .filter_map(|agent| Some((agent, self.state.side_turns(agent)?)))
            .collect();
        let Some(latest) = waiting.iter().map(|&(_, side_turns)| side_turns).min() else {
            return OpenQuestion::default();
        };
        let askers = waiting.into_iter().filter(|&(_, turns)| turns == latest);
        let was_asked_since = || {
            let last = self.window.last();
            last.is_some_and(|turn| turn.role == Role::Assistant && asks_question(&turn.content))
        };
        OpenQuestion {
            agents: askers.map(|(agent, _)| agent).collect(),
            is_interrupted: latest > 0,
            expects_answer: latest == 0 || !(is_question(input) || was_asked_since()),
        }
    }

    /// Returns the turns that a model sees, with the agents' questions repeated at their end.
    /// Otherwise a bare answer such as "three" would look like a follow-up to the side conversation.
    pub(crate) fn window_ending_in_questions(&self, agents: &[&Entry]) -> Vec<Turn> {
        let questions = agents.iter().filter_map(|agent| {
            let is_from_agent = |turn: &&Turn| turn.agent.as_deref() == Some(&agent.spec.name);
            self.history.iter().rfind(is_from_agent)
        });
        let (repeated, _) = super::window(questions.map(|turn| (turn, &*turn.content)));
        self.window.iter().cloned().chain(repeated).collect()
    }
}

fn is_question(input: &str) -> bool {
    let words = input.split(|c: char| !c.is_alphanumeric());
    let mut first_words = words.filter(|word| !word.is_empty()).take(2);
    input.trim_end().ends_with(QUESTION_MARKS)
        || first_words.any(|word| {
            QUESTION_WORDS
                .iter()
                .any(|it| it.eq_ignore_ascii_case(word))
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_question_has_a_question_mark_or_opens_with_a_question_word() {
        for input in ["And on Sundays? ", "and when does it open", "几点开门？"] {
            assert!(is_question(input), "{input}");
        }
        for input in ["three", "Oh, nice! Make it three", "the one which is vegan"] {
            assert!(!is_question(input), "{input}");
        }
    }
}
