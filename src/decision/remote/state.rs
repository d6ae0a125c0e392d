//! What a remote model is told about the request itself.

use std::borrow::Cow;

use serde::Serialize;

use super::{RemoteSettings, trim};
use crate::agent::{Content, Role};
use crate::decision::Query;
use crate::json;

/// Enough of the previous turn to show its topic. More would outweigh a short follow-up, and
/// keep a conversation with an agent that it has moved on from.
const PREVIOUS_CHARS: usize = 500;
/// Room for the member's name and a few escapes, so that the buffer seldom grows.
const SLACK_BYTES: usize = 32;

pub(super) struct State {
    /// As the wire format embeds it.
    pub encoded: Vec<u8>,
    pub warning: Option<String>,
}

/// The request stands first, because some servers silently cut the end of a long state.
#[derive(Serialize)]
struct Shown<'a> {
    request: &'a Content,
    #[serde(skip_serializing_if = "Option::is_none")]
    previous_turn: Option<PreviousTurn<'a>>,
}

#[derive(Serialize)]
struct PreviousTurn<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    request: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    answered_by: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    answer: Option<Cow<'a, str>>,
}

impl State {
    pub(super) fn new(query: &Query, settings: &RemoteSettings) -> Self {
        let max = settings.max_input_chars;
        let trimmed = trim::content(&query.input, max);
        let request = trimmed.as_ref().unwrap_or(&query.input);
        let mut state = Vec::with_capacity(request.as_str().len() + SLACK_BYTES);
        match previous_turn(query, PREVIOUS_CHARS.min(max)) {
            None if request.is_object() => json::write(&mut state, request),
            previous_turn => json::write(
                &mut state,
                &Shown {
                    request,
                    previous_turn,
                },
            ),
        }
        Self {
            encoded: settings.wire.embed(state),
            warning: trimmed.map(|_| {
                format!(
                    "the input was trimmed to {max} characters (max_input_chars) for the model, \
                     which saw its head and tail; agents get all of it"
                )
            }),
        }
    }
}

/// The user's last message, and the last answer since.
fn previous_turn(query: &Query, max_chars: usize) -> Option<PreviousTurn<'_>> {
    let turns = &query.history;
    let asked = turns.iter().rposition(|turn| turn.role == Role::User);
    let since = &turns[asked.unwrap_or(0)..];
    let answer = since.iter().rfind(|turn| turn.role == Role::Assistant);
    let author = answer.and_then(|turn| turn.agent.as_deref());
    let answered_by = query.last_agent.as_deref().or(author);
    (asked.is_some() || answer.is_some() || answered_by.is_some()).then(|| PreviousTurn {
        request: asked.map(|at| trim::text(&turns[at].content, max_chars)),
        answered_by,
        answer: answer.map(|turn| trim::text(&turn.content, max_chars)),
    })
}
