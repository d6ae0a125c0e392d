//! Works out which agents wait for the user's answer, and whether an input is likely to be that
//! answer. A question stays open while the user asks other agents something on the side.

use super::Conversation;
use crate::agent::{Role, Turn, name_key};
use crate::local_model::{asks_question, is_reaction, opens_topic};
use crate::registry::Entry;

/// The latest of a conversation's open questions. In threshold mode, several agents may have asked
/// one in the same turn.
#[derive(Default)]
pub(crate) struct OpenQuestion<'a> {
    pub agents: Vec<&'a Entry>,
    /// Whether other agents have answered since.
    pub is_interrupted: bool,
    /// False if the input is more likely a request, or a part of the side conversation.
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
        let asked = self.questions_in_answers();
        let side_turns = |agent: &Entry| {
            let in_answer = || asked.iter().find(|(key, _)| *key == agent.key)?.1;
            self.state.side_turns(agent).or_else(in_answer)
        };
        let waiting = Vec::from_iter(agents.filter_map(|it| Some((it, side_turns(it)?))));
        let Some(latest) = waiting.iter().map(|&(_, side_turns)| side_turns).min() else {
            return OpenQuestion::default();
        };
        let askers = waiting.into_iter().filter(|&(_, turns)| turns == latest);
        let agents = Vec::from_iter(askers.map(|(agent, _)| agent));
        let task_just_asked = latest == 0 && agents.iter().any(|it| self.awaits(it));
        OpenQuestion {
            agents,
            is_interrupted: latest > 0,
            expects_answer: task_just_asked
                || !(opens_topic(input) || latest > 0 && is_reaction(input)),
        }
    }

    /// Returns the agent of each recent answer, latest first. If the answer asks a question, it comes
    /// with the number of turns since. These need no state, so a supplied history has them too.
    fn questions_in_answers(&self) -> Vec<(String, Option<u8>)> {
        let exchanges = self.window.rsplit(|turn| turn.role == Role::User);
        let exchanges = exchanges.filter(|answers| !answers.is_empty()).zip(0..);
        let answers = exchanges.flat_map(|(all, since)| all.iter().map(move |it| (it, since)));
        Vec::from_iter(answers.filter_map(|(turn, since): (&Turn, u8)| {
            let key = name_key(turn.agent.as_ref()?);
            Some((key, asks_question(&turn.content).then_some(since)))
        }))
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
