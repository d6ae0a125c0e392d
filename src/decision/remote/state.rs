//! Builds the state: the part of a call that describes the request being routed.

use std::borrow::Cow;

use serde::Serialize;

use super::{RemoteSettings, trim};
use crate::agent::{Content, Role};
use crate::decision::Query;
use crate::json;

/// Enough of the previous turn to show its topic. More text would outweigh a short follow-up, and
/// would keep a conversation with the same agent after its topic has changed.
const MAX_PREVIOUS_TURN_CHARS: usize = 500;

/// The eighths of a request that can be set aside for the state. The questions are divided among
/// calls once for each of these, rather than for each size of input. The largest holds the default
/// `max_input_chars` at three bytes a character.
const STATE_EIGHTHS: [usize; 3] = [1, 3, 6];

pub(super) struct PromptState {
    /// The state as it is written in a request.
    pub encoded: String,
    /// The bytes that are left for the rest of a request.
    pub room: usize,
    pub warning: Option<String>,
}

/// The request comes first, because some servers silently truncate the end of a long state.
#[derive(Serialize)]
struct StateFields<'a> {
    request: &'a Content,
    #[serde(skip_serializing_if = "Option::is_none")]
    previous_turn: Option<PreviousTurn<'a>>,
}

#[derive(Serialize)]
struct PreviousTurn<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    request: Option<Cow<'a, str>>,
    #[serde(flatten)]
    latest: PreviousAnswer<'a>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    other_answers: Vec<PreviousAnswer<'a>>,
}

#[derive(Default, Serialize)]
struct PreviousAnswer<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    answered_by: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    answer: Option<Cow<'a, str>>,
}

impl PromptState {
    pub(super) fn new(query: &Query, settings: &RemoteSettings) -> Self {
        let max_bytes = settings.max_request_bytes;
        let shares = STATE_EIGHTHS.map(|eighths| max_bytes / 8 * eighths);
        let mut max = settings.max_input_chars;
        let mut trimmed = None;
        loop {
            trimmed = trim::content(trimmed.as_ref().unwrap_or(&query.input), max).or(trimmed);
            let request = trimmed.as_ref().unwrap_or(&query.input);
            let json = match previous_turn(query, MAX_PREVIOUS_TURN_CHARS.min(max)) {
                None if request.is_object() => json::raw(request),
                previous_turn => json::raw(&StateFields {
                    request,
                    previous_turn,
                }),
            };
            let encoded = if settings.format.takes_json_state() {
                json.get().to_owned()
            } else {
                json::escaped(json.get())
            };
            let len = encoded.len();
            let [.., largest] = shares;
            if len > largest && max > trim::MIN_CHARS {
                // Characters differ in size, so an extra tenth is cut to make the loop converge quickly.
                let chars = max.min(json.get().chars().count());
                max = (chars.saturating_mul(largest / 10 * 9) / len).max(trim::MIN_CHARS);
                continue;
            }
            let share = shares.into_iter().find(|&share| len <= share);
            let setting = if max == settings.max_input_chars {
                "max_input_chars"
            } else {
                "max_request_bytes"
            };
            return Self {
                encoded,
                room: max_bytes - share.unwrap_or(largest),
                warning: trimmed.map(|_| {
                    format!(
                        "the input was trimmed to {max} characters ({setting}) for the model, \
                         which saw its head and tail; agents get all of it"
                    )
                }),
            };
        }
    }
}

/// Returns the user's last message and the answers that followed it.
fn previous_turn(query: &Query, max_chars: usize) -> Option<PreviousTurn<'_>> {
    let turns = &query.history;
    let last_user_turn = turns.iter().rposition(|turn| turn.role == Role::User);
    let since = turns[last_user_turn.unwrap_or(0)..].iter();
    let answers = since.filter(|turn| turn.role == Role::Assistant);
    let mut answers = Vec::from_iter(answers.map(|turn| PreviousAnswer {
        answered_by: turn.agent.as_deref(),
        answer: Some(trim::text(&turn.content, max_chars)),
    }));
    let mut latest = answers.pop().unwrap_or_default();
    latest.answered_by = query.last_agent.as_deref().or(latest.answered_by);
    (!turns.is_empty() || latest.answered_by.is_some()).then(|| PreviousTurn {
        request: last_user_turn.map(|index| trim::text(&turns[index].content, max_chars)),
        latest,
        other_answers: answers,
    })
}
