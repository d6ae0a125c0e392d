//! Says who wrote which part of an answer to a chat client, without any of its text.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::exchange::{Exchange, StoredTurn};
use crate::agent::{Role, Turn};
use crate::dispatch::ChatMessage;
use crate::registry::Snapshot;

/// What is known about one answer. This is stored.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct AnswerRecord {
    /// In the order of their parts of the message.
    pub authors: Vec<Author>,
    /// Outlasts the chat's state, which is handed out once, so that an edit does not end a hold.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub holder: Option<String>,
    /// Whether each agent got only a part of the request. The parts are text, and so are not stored.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_split: bool,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Author {
    agent: String,
    teams: Vec<String>,
    /// If others wrote the rest of the message, its own part, in characters that are not white space.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    part: Option<Range<usize>>,
}

impl AnswerRecord {
    pub(super) fn new(message: &ChatMessage, holder: Option<String>, agents: &Snapshot) -> Self {
        let offset = |end: usize| visible_offsets(&message.text[..end]).count();
        let authors = message.parts.iter().map(|(agent, bytes)| Author {
            agent: agent.clone(),
            teams: agents.teams_of(agent),
            part: (bytes.len() < message.text.len())
                .then(|| offset(bytes.start)..offset(bytes.end)),
        });
        Self {
            authors: authors.collect(),
            holder,
            is_split: false,
        }
    }

    /// Makes the exchange as it would be in a stored conversation: with an answer for each agent.
    pub(super) fn attribute(mut self, exchange: &mut Exchange) {
        let is_whole = self.authors.len() == 1 && self.authors[0].part.is_none();
        if !exchange.turns.last().is_some_and(StoredTurn::is_answer) && !self.authors.is_empty() {
            exchange.turns.push(Turn::new(Role::Assistant, "").into());
        }
        if let Some(author) = self.authors.pop_if(|_| is_whole) {
            // The agent has also had the tool calls that any earlier texts came with.
            for answer in exchange.turns.iter_mut().filter(|it| it.is_answer()) {
                answer.turn.agent = Some(author.agent.clone());
                answer.teams = Some(author.teams.clone());
            }
        } else if let Some(message) = exchange.turns.pop_if(|_| !self.authors.is_empty()) {
            let text = message.turn.content;
            let offset = |index| visible_offsets(&text).nth(index).unwrap_or(text.len());
            for author in self.authors {
                let part = author.part.unwrap_or(0..usize::MAX);
                let part = text[offset(part.start)..offset(part.end)].trim_end();
                exchange.turns.push(StoredTurn {
                    teams: Some(author.teams),
                    ..Turn::answer(&author.agent, part).into()
                });
            }
        }
        for answer in exchange.turns.iter_mut().filter(|it| it.is_answer()) {
            answer.turn.input = self.is_split.then(String::new);
        }
    }
}

fn visible_offsets(text: &str) -> impl Iterator<Item = usize> {
    let visible = text.char_indices().filter(|(_, c)| !c.is_whitespace());
    visible.map(|(offset, _)| offset)
}
