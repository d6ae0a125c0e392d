//! Decides which of a request's earlier exchanges and context fields an agent gets. An exchange is a
//! user's turn with the answers to it.

use std::sync::Arc;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Routing;
use crate::agent::{Content, Role, Scope, Team, Turn, name_digest, name_key};
use crate::dispatch::ForwardedChat;
use crate::json;
use crate::registry::Entry;

/// Which earlier exchanges an agent gets. A request can only narrow the router's setting.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ShareHistory {
    /// Only those that it answered itself.
    Own,
    /// Only those that its team answered, if the caller's key reaches beyond that team.
    #[default]
    Team,
    /// All of them.
    All,
}

/// The part of one request that one agent may see.
pub(super) struct Share<'a> {
    agent: &'a Entry,
    /// Those of the agent's teams that the caller's key reaches beyond.
    teams: Vec<&'a Team>,
    routing: &'a Routing<'a>,
}

impl<'a> Share<'a> {
    pub(super) fn new(agent: &'a Entry, routing: &'a Routing<'a>) -> Self {
        let key = &routing.context.scope;
        let teams = agent.teams.iter().map(Arc::as_ref);
        Self {
            agent,
            teams: teams.filter(|team| key.reaches_beyond(&team.tag)).collect(),
            routing,
        }
    }

    fn has_every_exchange(&self) -> bool {
        match self.routing.request.settings.share_history {
            ShareHistory::Own => false,
            ShareHistory::Team => self.teams.is_empty(),
            ShareHistory::All => true,
        }
    }

    fn has_answers_of(&self, author: Option<&str>) -> bool {
        let Some(author) = author.and_then(|name| self.routing.snapshot.get(name)) else {
            return false;
        };
        let is_in_team = |team: &&Team| author.spec.tags.contains(&team.tag);
        let is_by_team = self.routing.request.settings.share_history == ShareHistory::Team;
        author.key == self.agent.key || (is_by_team && self.teams.iter().all(is_in_team))
    }

    /// Whether the agent may get the tool calls, and their results, of the agent with this digest.
    pub(super) fn has_tool_calls_of(&self, digest: &str) -> bool {
        let mut agents = self.routing.snapshot.all().map(|entry| entry.key.as_str());
        self.has_every_exchange()
            || self.has_answers_of(agents.find(|it| name_digest(it) == digest))
    }

    /// Returns a warning if the agent misses answers that may well be its own.
    pub(super) fn warning(&self) -> Option<String> {
        let setting = match self.routing.request.splits() {
            true => "split_input",
            false if self.has_every_exchange() => return None,
            false => "share_history",
        };
        let (agent, history) = (&self.agent.spec.name, &self.routing.conversation.history);
        let is_unknown = |turn: &Turn| turn.role == Role::Assistant && turn.agent.is_none();
        let missed = "the earlier exchanges whose agent is not known";
        (history.iter().any(is_unknown))
            .then(|| format!("{agent} does not get {missed} ({setting})"))
    }

    /// Returns the turns that the agent is sent, and how many of them there were when it last
    /// answered.
    pub(super) fn history(&self) -> (Arc<[Turn]>, usize) {
        let shared = self.exchanges(&self.routing.conversation.history);
        let seen = shared.iter().rev().skip_while(|it| !self.is_own_answer(it));
        let seen = seen.filter(|turn| turn.has_text()).count();
        if shared.iter().all(Turn::has_text) {
            return (shared, seen);
        }
        let with_text = shared.iter().filter(|turn| turn.has_text());
        (with_text.cloned().collect(), seen)
    }

    /// System messages are the caller's instructions to every agent, so they always stay.
    fn exchanges(&self, history: &Arc<[Turn]>) -> Arc<[Turn]> {
        if self.has_every_exchange() && !exchanges_of(history).any(|it| self.is_split(it)) {
            return Arc::clone(history);
        }
        let mut shared = Vec::new();
        for exchange in exchanges_of(history) {
            let is_split = self.is_split(exchange);
            let has_all = self.has_every_exchange() && !is_split;
            let mut question = None;
            for turn in exchange {
                match turn.role {
                    Role::User if !has_all => question = Some(turn.clone()),
                    Role::Assistant if is_split => {
                        let part = turn.input.as_ref().filter(|it| !it.is_empty());
                        if let Some(part) = part.filter(|_| self.is_own_answer(turn)) {
                            let answer = Turn::answer(&self.agent.spec.name, &turn.content);
                            shared.extend([Turn::new(Role::User, part), answer]);
                        }
                    }
                    Role::Assistant if !has_all && !self.has_answers_of(turn.agent.as_deref()) => {}
                    Role::Assistant => {
                        shared.extend(question.take().into_iter().chain([turn.clone()]))
                    }
                    _ => shared.push(turn.clone()),
                }
            }
        }
        shared.into()
    }

    fn is_own_answer(&self, turn: &Turn) -> bool {
        turn.agent.as_deref().map(name_key).as_ref() == Some(&self.agent.key)
    }

    /// Whether the exchange's request may hold parts that were meant for different agents. A client's
    /// own history does not say, so under `split_input` that is any request that is not known to be one agent's.
    fn is_split(&self, exchange: &[Turn]) -> bool {
        let mut answers = exchange.iter().filter(|turn| turn.role == Role::Assistant);
        answers.clone().any(|turn| turn.input.is_some())
            || self.routing.request.splits()
                && (answers.next()).is_none_or(|first| {
                    first.agent.is_none() || answers.any(|it| it.agent != first.agent)
                })
    }

    /// The chat's earlier exchanges are those that the history ends with, which knows who answered them.
    pub(super) fn chat(&self, chat: &Arc<ForwardedChat>) -> Arc<ForwardedChat> {
        if chat.earlier.is_empty() {
            return Arc::clone(chat);
        }
        let mut shared = ForwardedChat::clone(chat);
        let mut known = exchanges_of(&self.routing.conversation.history).rev();
        shared.earlier.reverse();
        shared.earlier.retain_mut(|exchange| {
            let turns = known.next().unwrap_or_default();
            let mut agents = Vec::from_iter(turns.iter().filter_map(|turn| turn.agent.as_deref()));
            agents.dedup();
            // A message that several agents wrote must not be shared as if one had written it all.
            exchange.agent = (!agents.is_empty()).then(|| agents.join(", "));
            !self.is_split(turns)
                && (self.has_every_exchange() || self.has_answers_of(exchange.agent.as_deref()))
        });
        shared.earlier.reverse();
        Arc::new(shared)
    }

    pub(super) fn context(&self, context: &Content) -> Content {
        if self.teams.is_empty() {
            return context.clone();
        }
        let mut fields = fields(context);
        fields.retain(|name, _| self.team_without(name).is_none());
        Content::from_json(&json::raw(&fields))
    }

    /// Says which setting keeps fields of the context from the agent, if any does.
    pub(super) fn withheld_fields(&self, context: &Content) -> Option<String> {
        let mut names = fields(context).into_keys();
        let tag = &names.find_map(|name| self.team_without(&name))?.tag;
        Some(format!(
            "it gets only the fields that [teams.{tag}] context lists"
        ))
    }

    fn team_without(&self, field: &str) -> Option<&Team> {
        let lacks = |team: &&Team| !team.context_fields.iter().any(|it| it == field);
        self.teams.iter().copied().find(lacks)
    }
}

/// Returns the tags of the teams whose admins may see a call to this agent in the decision log. If
/// one team's key calls an agent that it shares with another team, the request stays the first one's.
pub(super) fn teams_called(agent: &Entry, key: &Scope) -> impl Iterator<Item = String> {
    let is_own = |team: &Team| key.tags().any(|tag| *tag == team.tag);
    let has_own = agent.teams.iter().any(|team| is_own(team));
    let teams = agent.teams.iter();
    let teams = teams.filter(move |team| !has_own || is_own(team));
    teams.map(|team| team.tag.clone())
}

fn exchanges_of(history: &[Turn]) -> impl DoubleEndedIterator<Item = &[Turn]> {
    history.chunk_by(|_, next| next.role != Role::User)
}

fn fields(context: &Content) -> IndexMap<String, Content> {
    serde_json::from_str(context.as_str()).unwrap_or_default()
}
