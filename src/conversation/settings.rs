//! How long conversations are kept, and how large they may be.

use std::time::Duration;

use crate::json::Fields;

/// The `[conversations]` settings.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct ConversationSettings {
    /// How long a conversation is kept after its last turn.
    pub ttl: Duration,
    pub max_turns: usize,
    pub max_bytes: usize,
    /// The size of all the conversations of one key.
    pub max_bytes_per_key: u64,
    pub max_total_bytes: u64,
}

impl ConversationSettings {
    pub(crate) fn read(fields: &mut Fields) -> Self {
        let ttl_secs = fields.within("ttl_secs", 1..=u32::MAX);
        let mut count = |name, default| fields.count(name).map_or(default, |it| it as u64);
        Self {
            ttl: Duration::from_secs(ttl_secs.map_or(24 * 60 * 60, u64::from)),
            max_turns: count("max_turns", 200) as usize,
            // A megabyte is about as much history as the largest models read.
            max_bytes: count("max_bytes", 1 << 20) as usize,
            // This holds 100,000 conversations of 10 kB.
            max_bytes_per_key: count("max_bytes_per_key", 1 << 30),
            max_total_bytes: count("max_total_bytes", 4 << 30),
        }
    }
}
