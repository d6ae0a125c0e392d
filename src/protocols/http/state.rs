//! Finds the value at an agent's `state_pointer`, which the conversation keeps for its next turn.

use super::ReplyReader;
use super::record::Record;
use crate::agent::Content;
use crate::dispatch::Reply;
use crate::json;

/// The state is read and written on every turn, and `conversations.max_bytes` limits only the turns.
const MAX_STATE_BYTES: usize = 64 * 1024;
/// Far below the depth at which the stored conversation could no longer be parsed.
const MAX_STATE_DEPTH: usize = 32;

pub(super) enum FoundState {
    Nothing,
    Value(Content),
    TooLarge,
}

impl ReplyReader<'_> {
    /// Keeps the record's state in place of any earlier record's. An empty string is ignored,
    /// because servers send it until they have chosen an id.
    pub(super) fn observe_state(&mut self, record: Record) {
        let pointer = self.endpoint.spec.state_pointer.as_deref();
        let value = pointer.and_then(|pointer| record.get(pointer));
        let Some(value) = value.filter(|value| value.get() != "\"\"") else {
            return;
        };
        let json = value.get();
        self.state = if json.len() > MAX_STATE_BYTES || json::shape(json).depth > MAX_STATE_DEPTH {
            FoundState::TooLarge
        } else {
            FoundState::Value(Content::from_json(value))
        };
    }

    /// Sets the reply's state. The previous state is kept if the reply has none, because many agents
    /// send their id only once.
    pub(super) fn attach_state(self, reply: &mut Reply) {
        let Some(pointer) = &self.endpoint.spec.state_pointer else {
            return;
        };
        reply.state.clone_from(&self.call.state);
        match self.state {
            FoundState::Value(state) => reply.state = Some(state.to_value()),
            FoundState::TooLarge => reply.warnings.push(format!(
                "left out the value at the state_pointer {pointer}, which may have \
                 {MAX_STATE_BYTES} bytes and {MAX_STATE_DEPTH} levels"
            )),
            FoundState::Nothing if reply.state.is_none() => reply.warnings.push(format!(
                "the agent's reply has nothing at the state_pointer {pointer}"
            )),
            FoundState::Nothing => {}
        }
    }
}
