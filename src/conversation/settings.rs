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

impl Default for ConversationSettings {
    fn default() -> Self {
        Self {
            ttl: Duration::from_secs(24 * 60 * 60),
            max_turns: 200,
            // A megabyte is about as much history as the largest models read.
            max_bytes: 1 << 20,
            // This holds 100,000 conversations of 10 kB.
            max_bytes_per_key: 1 << 30,
            max_total_bytes: 4 << 30,
        }
    }
}

impl ConversationSettings {
    pub(crate) fn read(fields: &mut Fields) -> Self {
        let default = Self::default();
        let ttl = fields
            .within("ttl_secs", 1..=u32::MAX)
            .map(|secs| Duration::from_secs(secs.into()));
        Self {
            ttl: ttl.unwrap_or(default.ttl),
            max_turns: fields.count("max_turns").unwrap_or(default.max_turns),
            max_bytes: fields.count("max_bytes").unwrap_or(default.max_bytes),
            max_bytes_per_key: fields
                .count("max_bytes_per_key")
                .map_or(default.max_bytes_per_key, |bytes| bytes as u64),
            max_total_bytes: fields
                .count("max_total_bytes")
                .map_or(default.max_total_bytes, |bytes| bytes as u64),
        }
    }
}
