//! The part of a history that a decision model sees.

use crate::agent::{Role, Turn};
use crate::local_model::asks_question;
use crate::truncate;

/// More would let an old topic outweigh the current request.
const MAX_EXCHANGES: usize = 3;
/// Enough for a wide fan-out. The user's message is shown whatever the number of answers.
const MAX_ANSWERS: usize = 8;
const TURN_BYTES: usize = 4096;

/// Given each turn with the text that a model may see of it, returns the latest exchanges and the
/// agent that a follow-up is for. Among several answers, those that ask something come last, since
/// the user most likely replies to them.
pub(super) fn window<'a>(
    turns: impl DoubleEndedIterator<Item = (&'a Turn, &'a str)>,
) -> (Vec<Turn>, Option<String>) {
    let truncated = |text| truncate::ends(text, TURN_BYTES, truncate::GAP);
    let mut turns = turns.rev().filter(|(turn, _)| turn.role != Role::System);
    let mut window = Vec::with_capacity(2 * MAX_EXCHANGES);
    for _ in 0..MAX_EXCHANGES {
        let mut request = None;
        let answers = turns.by_ref().map_while(|turn| {
            request = Some(turn).filter(|(turn, _)| turn.role == Role::User);
            request.is_none().then_some(turn)
        });
        let mut answers = Vec::from_iter(answers);
        answers.sort_by_cached_key(|(_, text)| !asks_question(text));
        let latest_first = answers.into_iter().take(MAX_ANSWERS).chain(request);
        window.extend(latest_first.map(|(turn, text)| Turn {
            agent: turn.agent.as_deref().map(truncated),
            ..Turn::new(turn.role, truncated(text))
        }));
    }
    window.reverse();
    let last_agent = Turn::last_agent(&window).map(String::from);
    window.retain(|turn| !turn.content.trim().is_empty());
    (window, last_agent)
}
