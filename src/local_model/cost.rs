//! Estimates the work of a decision from sizes alone, so that refusing one costs almost nothing.
//! Only the proportions matter, because `backlog` measures the time per token.

use super::segment::{LONG_TEXT_WORDS, MAX_SEGMENTS, WINDOW_BYTES};
use crate::decision::Query;

/// These three are typical of English prose.
const BYTES_PER_TOKEN: usize = 4;
const BYTES_PER_WORD: usize = 5;
const BYTES_PER_SEGMENT: usize = 80;
/// A pass has a fixed cost of about this many tokens.
const TOKENS_PER_PASS: usize = 4;
/// Scoring a text against this many agents takes about as long as encoding one token.
const AGENTS_PER_TOKEN: usize = 250;
/// The typical size of the earlier exchanges that are read to infer the last agent.
const HISTORY_BYTES: usize = 256;

/// Returns the estimated cost of deciding the query, in tokens.
pub(super) fn estimate(query: &Query) -> usize {
    let input = query.input.as_str().len();
    let (mut bytes, mut passes) = if input > WINDOW_BYTES {
        (0, 0)
    } else {
        (input, 1)
    };
    if !query.questions.ask.is_choice() || input > LONG_TEXT_WORDS * BYTES_PER_WORD {
        let segmented = input.min(MAX_SEGMENTS * BYTES_PER_SEGMENT);
        bytes += segmented;
        passes += segmented.div_ceil(BYTES_PER_SEGMENT);
    }
    if query.last_agent.is_none() && !query.history.is_empty() {
        bytes += HISTORY_BYTES;
        passes += 1;
    }
    let scoring = query.questions.candidates.len() / AGENTS_PER_TOKEN;
    bytes / BYTES_PER_TOKEN + passes * (TOKENS_PER_PASS + scoring)
}
