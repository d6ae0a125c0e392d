//! The ids under which a client sees an agent's tool calls. Each says which agent made the call, so
//! that any replica can send the result back to it.

use crate::agent::{NAME_DIGEST_LENGTH, name_digest};

/// With the digest, this makes one of OpenAI's ids 40 characters long, the most that OpenAI accepts.
const SEPARATOR: &str = "--";

pub(super) fn for_client(own_id: &str, agent: &str) -> String {
    [own_id, SEPARATOR, &name_digest(agent)].concat()
}

/// Returns the agent's own id and the digest of its name, if the router made this id.
pub(super) fn split(id: &str) -> Option<(&str, &str)> {
    let (rest, digest) = id.split_at_checked(id.len().checked_sub(NAME_DIGEST_LENGTH)?)?;
    Some((rest.strip_suffix(SEPARATOR)?, digest))
}
