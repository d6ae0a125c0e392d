//! Finds the value at an agent's `state_pointer`, which the conversation keeps for its next turn.

use serde_json::Value;

use super::record::Record;
use crate::agent::Content;
use crate::dispatch::Reply;
use crate::json;

/// The state is read and written on every turn, and `conversations.max_bytes` limits only the turns.
const MAX_STATE_BYTES: usize = 64 * 1024;
/// Far below the depth at which the stored conversation could no longer be parsed.
const MAX_STATE_DEPTH: usize = 32;

enum Found {
    Nothing,
    Value(Content),
    TooLarge,
}

pub(super) struct StateCapture<'a> {
    pointer: Option<&'a str>,
    found: Found,
}

impl<'a> StateCapture<'a> {
    pub(super) fn new(pointer: Option<&'a str>) -> Self {
        Self {
            pointer,
            found: Found::Nothing,
        }
    }

    pub(super) fn is_wanted(&self) -> bool {
        self.pointer.is_some()
    }

    /// Keeps the record's state in place of any earlier record's. An empty string is ignored,
    /// because servers send it until they have chosen an id.
    pub(super) fn observe(&mut self, record: Record) {
        let value = self.pointer.and_then(|pointer| record.get(pointer));
        let Some(value) = value.filter(|value| value.get() != "\"\"") else {
            return;
        };
        let json = value.get();
        self.found = if json.len() > MAX_STATE_BYTES || json::shape(json).depth > MAX_STATE_DEPTH {
            Found::TooLarge
        } else {
            Found::Value(Content::from_json(value))
        };
    }

    /// Sets the reply's state. The previous state is kept if the reply has none, because many agents
    /// send their id only once.
    pub(super) fn attach(self, reply: &mut Reply, previous: &Option<Value>) {
        let Some(pointer) = self.pointer else {
            return;
        };
        reply.state.clone_from(previous);
        match self.found {
            Found::Value(state) => reply.state = Some(state.to_value()),
            Found::TooLarge => reply.warnings.push(format!(
                "left out the value at the state_pointer {pointer}, which may have \
                 {MAX_STATE_BYTES} bytes and {MAX_STATE_DEPTH} levels"
            )),
            Found::Nothing if reply.state.is_none() => reply.warnings.push(format!(
                "the agent's reply has nothing at the state_pointer {pointer}"
            )),
            Found::Nothing => {}
        }
    }
}
