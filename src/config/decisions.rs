//! The `[decisions]` settings.

use std::time::Duration;

use crate::json::Fields;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct DecisionLogSettings {
    /// Whether decisions are kept in the store, rather than in this replica's memory.
    pub persist: bool,
    pub ttl: Duration,
    pub max_records: usize,
}

impl DecisionLogSettings {
    pub(super) fn read(fields: &mut Fields) -> Self {
        const WEEK_SECS: u32 = 7 * 24 * 60 * 60;
        let persist = fields.get("persist").unwrap_or(false);
        let ttl_secs = fields.within("ttl_secs", 1..=u32::MAX).unwrap_or(WEEK_SECS);
        Self {
            persist,
            ttl: Duration::from_secs(ttl_secs.into()),
            max_records: fields.count("max_records").unwrap_or(100_000),
        }
    }
}
