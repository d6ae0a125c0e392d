//! Compares a history that the client supplies with the stored one. Either may lack the other's
//! oldest exchanges, so they are first aligned by the user's messages.

use std::cmp::Reverse;

use super::digest::text_digest;
use super::exchange::{Exchange, StoredTurn};
use super::settings::ConversationSettings;
use crate::agent::name_key;

/// What turns the stored history into the supplied one.
#[derive(Default)]
pub(super) struct HistoryEdit {
    pub deleted: Vec<i64>,
    /// Set if the stored history could not be read, and so cannot be compared.
    pub replaces_all: bool,
    pub changed: Vec<Exchange>,
    /// These have no position yet.
    pub added: Vec<Exchange>,
    /// The normalised names of the agents that answered messages which the user has taken back.
    pub restarted: Vec<String>,
}

/// Completes the supplied exchanges with what is stored about them, such as who answered.
pub(super) fn reconcile(
    supplied: &mut [Exchange],
    stored: &[Exchange],
    limits: &ConversationSettings,
) -> HistoryEdit {
    let truncated = Vec::from_iter(supplied.iter().map(|it| it.truncated(limits)));
    let (stored_start, start, count) = align(stored, &truncated);
    let (earlier, rest) = stored.split_at(stored_start);
    let (common, taken_back) = rest.split_at(count);
    let restarted = taken_back.iter().flat_map(Exchange::agents);
    let added = truncated[start + count..].iter().rev();
    let added = added.filter(|it| !it.turns.is_empty());
    let mut edit = HistoryEdit {
        deleted: Vec::from_iter(earlier.iter().chain(taken_back).map(|it| it.position)),
        added: added.take(limits.max_turns).cloned().collect(),
        restarted: restarted.map(name_key).collect(),
        ..HistoryEdit::default()
    };
    edit.added.reverse();
    for (index, stored) in (start..).zip(common) {
        complete(&mut supplied[index], &truncated[index], stored);
        let completed = supplied[index].truncated(limits);
        if completed != *stored && stored.running_until.is_none() {
            edit.changed.push(completed);
        }
    }
    edit
}

/// Returns where the best run of the same user messages starts in each history, and its length. It
/// starts at the beginning of at least one of them, or after an answer that has no user message.
fn align(stored: &[Exchange], supplied: &[Exchange]) -> (usize, usize, usize) {
    let digests = |exchange: &Exchange| {
        let shown = exchange.shown.clone();
        let answer = shown.unwrap_or_else(|| text_digest(exchange.last_answer_text()));
        (text_digest(exchange.request_text()), answer)
    };
    let beginnings = |all: &[Exchange]| match all {
        [first, _, ..] if first.request_text().is_empty() => 0..2,
        _ => 0..1,
    };
    let starts =
        beginnings(supplied).flat_map(|start| (0..stored.len()).map(move |it| (it, start)));
    let others =
        beginnings(stored).flat_map(|start| (1..supplied.len()).map(move |it| (start, it)));
    let starts = starts.chain(others);
    let stored = Vec::from_iter(stored.iter().map(digests));
    let supplied = Vec::from_iter(supplied.iter().map(digests));
    let runs = starts.map(|(stored_start, start)| {
        let pairs = stored[stored_start..].iter().zip(&supplied[start..]);
        let run = pairs.take_while(|(a, b)| a.0 == b.0);
        let same_answers = run.clone().filter(|(a, b)| a.1 == b.1).count();
        ((stored_start, start, run.count()), same_answers)
    });
    let best = runs.min_by_key(|&((.., count), same_answers)| Reverse(count + same_answers));
    best.map_or((0, 0, 0), |(run, _)| run)
}

/// An answer gets its stored agent only if it has the stored text, since the agent decides who else
/// may read it.
fn complete(supplied: &mut Exchange, truncated: &Exchange, stored: &Exchange) {
    supplied.position = stored.position;
    supplied.turns[0].decision_input = stored.turns[0].decision_input.clone();
    let answer = supplied.last_answer_text();
    let is_shown = stored.shown.as_ref() == Some(&text_digest(answer));
    // A client has no message for an answer that is empty, or that is still to come.
    if is_shown || (answer.is_empty() && stored.answers().all(|it| it.turn.content.is_empty())) {
        supplied.turns.retain(|it| !it.is_answer());
        supplied.turns.extend(stored.answers().cloned());
        supplied.shown = stored.shown.clone();
        return;
    }
    let digest = |answer: &StoredTurn| text_digest(&answer.turn.content);
    let mut known = Vec::from_iter(stored.answers().map(|it| (digest(it), it)));
    let answers = supplied.turns.iter_mut().filter(|it| it.is_answer());
    for (answer, truncated) in answers.zip(truncated.answers()) {
        let (text, agent) = (digest(truncated), answer.turn.agent.as_ref());
        let is_same = |(digest, known): &(String, &StoredTurn)| {
            *digest == text && (agent.is_none() || agent == known.turn.agent.as_ref())
        };
        if stored.answers().any(|it| it.turn.input.is_some()) {
            answer.turn.input.get_or_insert_default();
        }
        if let Some(index) = known.iter().position(is_same) {
            let (_, known) = known.remove(index);
            (answer.turn.agent, answer.teams) = (known.turn.agent.clone(), known.teams.clone());
            answer.turn.input.clone_from(&known.turn.input);
        }
    }
}
