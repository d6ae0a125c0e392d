//! An exchange: a user's message with the answers to it, which is stored as one row. These types are
//! part of the store's format, so fields may be added, but an existing field must keep its meaning.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::settings::ConversationSettings;
use crate::agent::{Content, Role, Turn};
use crate::dispatch::AgentResult;
use crate::registry::{Entry, Snapshot};
use crate::store::ExchangeRow;
use crate::{json, truncate};

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Exchange {
    /// Orders the exchanges of a conversation by their arrival.
    #[serde(skip)]
    pub position: i64,
    pub turns: Vec<StoredTurn>,
    /// A digest of the message that a chat client got for the answers, if that differs from them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub shown: Option<String>,
    /// Set while the agents are at work, whose answers are empty until then. If this Unix time in
    /// milliseconds has passed, their replica has died.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub running_until: Option<i64>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct StoredTurn {
    #[serde(flatten)]
    pub turn: Turn,
    /// The decision input that the model saw instead of this turn's content. Later decisions see it
    /// too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub decision_input: Option<String>,
    /// The teams that the agent was in when it gave this answer, if the router called it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub teams: Option<Vec<String>>,
}

impl From<Turn> for StoredTurn {
    fn from(turn: Turn) -> Self {
        Self {
            turn,
            decision_input: None,
            teams: None,
        }
    }
}

impl StoredTurn {
    /// `part` is what the agent got of a request that was split.
    pub(super) fn answer(agent: &Entry, part: Option<&Content>, text: String) -> Self {
        let mut turn = Turn::answer(&agent.spec.name, text);
        turn.input = part.map(|it| it.as_str().to_owned());
        Self {
            teams: Some(agent.team_tags()),
            ..turn.into()
        }
    }

    pub(super) fn is_answer(&self) -> bool {
        self.turn.role == Role::Assistant
    }

    /// Makes the answer's agent unknown if its name has passed to other teams since.
    pub(super) fn check_author(&mut self, agents: &Snapshot) {
        let has_moved = |name: &mut String| {
            (self.teams.as_ref()).is_some_and(|it| *it != agents.teams_of(name))
        };
        self.turn.agent.take_if(has_moved);
    }

    pub(super) fn model_input(&self) -> (&Turn, &str) {
        let text = self.decision_input.as_ref().unwrap_or(&self.turn.content);
        (&self.turn, text)
    }
}

/// Returns the text that the history keeps for an answer. A file is represented only by its label.
pub(super) fn answer_text(result: &AgentResult) -> String {
    let reply = result.reply.iter();
    let contents = reply.flat_map(|reply| reply.text.iter().chain([&reply.output]));
    let texts = contents.map(|content| Cow::from(content.as_str()));
    let mentions = (result.files.iter()).map(|file| format!("[{}]", file.label()).into());
    let pieces: Vec<Cow<str>> = texts.filter(|it| !it.is_empty()).chain(mentions).collect();
    pieces.join("\n\n")
}

impl Exchange {
    /// Divides a history. Whatever comes before the user's first message is an exchange too.
    pub(super) fn all_in(history: &[Turn]) -> Vec<Self> {
        let exchanges = history.chunk_by(|_, next| next.role != Role::User);
        let exchanges = exchanges.map(|turns| Self {
            turns: turns.iter().cloned().map(Into::into).collect(),
            ..Self::default()
        });
        exchanges.collect()
    }

    pub(super) fn request_text(&self) -> &str {
        let request = self.turns.first().filter(|it| it.turn.role == Role::User);
        request.map_or("", |it| &it.turn.content)
    }

    pub(super) fn answers(&self) -> impl DoubleEndedIterator<Item = &StoredTurn> {
        self.turns.iter().filter(|it| it.is_answer())
    }

    /// Any earlier texts of a chat's exchange came with tool calls.
    pub(super) fn last_answer_text(&self) -> &str {
        self.answers().next_back().map_or("", |it| &it.turn.content)
    }

    pub(super) fn agents(&self) -> impl Iterator<Item = &str> {
        self.answers().filter_map(|it| it.turn.agent.as_deref())
    }

    /// Returns the exchange as it is stored. Its texts are truncated, so that one long text cannot
    /// displace all the other exchanges.
    pub(super) fn truncated(&self, limits: &ConversationSettings) -> Self {
        let answer_bytes = limits.max_bytes / 2 / self.answers().count().max(2);
        let turns = self.turns.iter().filter(|it| it.turn.role != Role::System);
        let turns = turns.map(|stored| {
            let bytes = match stored.turn.role {
                Role::Assistant => answer_bytes,
                _ => limits.max_bytes / 4,
            };
            let cut = |text: &String| truncate::ends(text, bytes, truncate::GAP);
            StoredTurn {
                turn: Turn {
                    agent: stored.turn.agent.as_ref().map(cut),
                    input: stored.turn.input.as_ref().map(cut),
                    ..Turn::new(stored.turn.role, cut(&stored.turn.content))
                },
                decision_input: stored.decision_input.as_ref().map(cut),
                teams: stored.teams.clone(),
            }
        });
        Self {
            turns: turns.collect(),
            shown: self.shown.clone(),
            ..*self
        }
    }

    pub(super) fn to_row(&self) -> ExchangeRow {
        ExchangeRow {
            position: self.position,
            turns: self.turns.len() as i64,
            record: json::raw(self).to_string(),
        }
    }
}
