//! Estimates the memory that routing a request takes, beyond its body and its stored history. The
//! estimate is charged before the work that it covers, so a request that does not fit calls nobody.

use std::sync::Arc;

use super::{Request, RoutingSettings};
use crate::dispatch::{Reply, ToolExecutionMode};
use crate::outbound::SMALL_REPLY_BYTES;
use crate::registry::Entry;

/// A candidate's probability and threshold, its name beside each, and the copies in a stream.
const BYTES_PER_CANDIDATE: usize = 256;
/// The text of a request's own questions is held by them, twice by a model's plan, and by its body.
const OWN_QUESTION_COPIES: usize = 4;
/// About as many of an agent's examples as a remote model is shown.
const EXAMPLES_PER_QUESTION: usize = 3;

/// A reply that becomes parts is copied into a tree, and written twice: as content and as structured
/// content, or for the client and for the store.
const PARTS_REPLY_COPIES: usize = 3;

/// The length of the questions about these agents, for a model that reads them.
pub(super) fn question_bytes(agents: &[Arc<Entry>], settings: &RoutingSettings) -> usize {
    let template = &settings.relevance_question_template;
    let bytes = agents.iter().map(|entry| {
        let agent = &entry.candidate;
        let examples = agent.examples.iter().take(EXAMPLES_PER_QUESTION);
        let question = match settings.activation_threshold {
            Some(_) => template
                .pieces(&agent.name, &agent.description)
                .map(str::len)
                .sum(),
            None => agent.description.len(),
        };
        question + examples.map(String::len).sum::<usize>()
    });
    bytes.sum()
}

pub(super) fn decision_bytes(request: &Request, candidates: usize, question_bytes: usize) -> usize {
    let copies = if request.has_own_questions() {
        OWN_QUESTION_COPIES
    } else {
        1
    };
    candidates * BYTES_PER_CANDIDATE + copies * question_bytes
}

/// Each call under way has a connection and a copy of the input and the history, and so takes about
/// as much as the `request_bytes` that these took on their way in.
pub(super) fn call_bytes(request: &Request, selected: usize, request_bytes: usize) -> usize {
    let concurrent = match request.settings.tool_execution_mode {
        _ if request.dry_run => return 0,
        ToolExecutionMode::Sequential => selected.min(1),
        _ => selected,
    };
    concurrent * request_bytes + selected * SMALL_REPLY_BYTES
}

/// What a reply takes on its way to this request's client, beyond the one copy that its call has paid for.
pub(super) fn reply_bytes(request: &Request, reply: &Reply) -> usize {
    match request.chat.as_ref().and_then(|chat| chat.parts.as_ref()) {
        Some(_) => PARTS_REPLY_COPIES * reply.bytes().saturating_sub(SMALL_REPLY_BYTES),
        None => 0,
    }
}
