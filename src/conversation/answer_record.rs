//! Says who wrote which part of an answer to a chat client, without any of its text.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::exchange::{Exchange, StoredTurn};
use crate::agent::Turn;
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
}

#[derive(Serialize, Deserialize)]
pub(super) struct Author {
    agent: String,
    teams: Vec<String>,
    /// If others wrote the rest of the message, its own part, in characters that are not white space.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    part: Option<Range<usize>>,
}

impl Author {
    fn answer(&self, text: &str) -> StoredTurn {
        StoredTurn {
            teams: Some(self.teams.clone()),
            ..Turn::answer(&self.agent, text).into()
        }
    }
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
        }
    }

    /// Makes the exchange as it would be in a stored conversation: with an answer for each agent.
    pub(super) fn attribute(&self, exchange: &mut Exchange) {
        if self.authors.is_empty() {
            return;
        }
        let message = exchange.turns.pop_if(|it| it.is_answer());
        let message = message.map(|it| it.turn.content).unwrap_or_default();
        if let [author] = &*self.authors {
            // The agent has also had the tool calls that any earlier texts came with.
            for earlier in exchange.turns.iter_mut().filter(|it| it.is_answer()) {
                *earlier = author.answer(&earlier.turn.content);
            }
        }
        let offset = |index| {
            visible_offsets(&message)
                .nth(index)
                .unwrap_or(message.len())
        };
        exchange.turns.extend(self.authors.iter().map(|author| {
            author.answer(match &author.part {
                Some(part) => message[offset(part.start)..offset(part.end)].trim_end(),
                None => &message,
            })
        }));
    }
}

fn visible_offsets(text: &str) -> impl Iterator<Item = usize> {
    let visible = text.char_indices().filter(|(_, c)| !c.is_whitespace());
    visible.map(|(offset, _)| offset)
}
