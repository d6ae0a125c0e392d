//! Reads the objects of a request. A2A lets later versions add fields, so unknown ones are ignored.

use serde_json::value::RawValue;

use crate::json::{Fields, Invalid};
use crate::routing::MAX_CONVERSATION_ID_BYTES;

pub(super) fn read<'a, T>(
    json: &'a RawValue,
    read: impl FnOnce(&mut Fields<'a>) -> T,
) -> Result<T, Invalid> {
    let mut fields = Fields::new(json)?;
    let value = read(&mut fields);
    std::mem::take(fields.errors()).or(value)
}

/// An empty id is an absent one, as in Protocol Buffers.
pub(super) fn read_id(fields: &mut Fields, name: &'static str) -> Option<String> {
    let id = fields.parse(name, |id: String| {
        let is_valid = id.len() <= MAX_CONVERSATION_ID_BYTES && !id.contains(char::is_control);
        let rule = || {
            format!("must be at most {MAX_CONVERSATION_ID_BYTES} bytes, with no control characters")
        };
        is_valid.then_some(id).ok_or_else(rule)
    });
    id.filter(|id| !id.is_empty())
}
