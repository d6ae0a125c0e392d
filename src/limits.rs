//! The `[limits]` settings: every limit on size, count and time that an operator can change.

use std::time::Duration;

use crate::json::Fields;

const KIB: usize = 1024;
const MIB: usize = 1024 * KIB;
const GIB: usize = 1024 * MIB;
/// The deepest nesting that the JSON parser can handle without risking a stack overflow.
const MAX_JSON_DEPTH: usize = 128;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Limits {
    pub max_body_bytes: usize,
    pub max_import_bytes: usize,
    pub max_reply_bytes: usize,
    pub max_buffered_bytes: usize,
    pub max_in_flight: usize,
    pub max_in_flight_per_agent: usize,
    pub max_agents: usize,
    pub max_examples: usize,
    pub max_feedback: usize,
    pub max_example_bytes: usize,
    pub max_question_bytes: usize,
    pub max_description_bytes: usize,
    pub max_run_bytes: usize,
    pub max_run_bytes_per_key: usize,
    pub max_json_depth: usize,
    /// How long a client may take to send a request, or stall in reading the reply.
    pub client_timeout: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            // This is about a million tokens of text, which is more than any agent's model reads.
            max_body_bytes: 4 * MIB,
            // An export of `max_agents` agents with `max_examples` examples takes about half of this.
            max_import_bytes: 32 * MIB,
            max_reply_bytes: 16 * MIB,
            max_buffered_bytes: 512 * MIB,
            max_in_flight: 4096,
            // This is a quarter of `max_in_flight`, so that one stuck agent leaves capacity for
            // the others.
            max_in_flight_per_agent: 1024,
            max_agents: 10_000,
            max_examples: 100_000,
            max_feedback: 50_000,
            // This is roughly the 512 tokens that a sentence encoder reads.
            max_example_bytes: 2 * KIB,
            max_question_bytes: 2 * KIB,
            max_description_bytes: 8 * KIB,
            max_run_bytes: GIB.saturating_mul(4),
            // This holds 100,000 replies of 10 kB.
            max_run_bytes_per_key: GIB,
            max_json_depth: MAX_JSON_DEPTH,
            client_timeout: Duration::from_secs(30),
        }
    }
}

impl Limits {
    /// The bytes charged to the memory budget for the connection and task of a request or agent call.
    /// A very small budget is charged less, so that it still admits some requests.
    pub(crate) fn connection_bytes(&self) -> usize {
        (self.max_buffered_bytes / 256).clamp(1, 32 * KIB)
    }

    /// Connections without a request are not charged, so their number is limited instead. The limit
    /// exceeds the number of requests that the budget and all its reserves can admit.
    pub(crate) fn max_connections(&self) -> usize {
        (self.max_buffered_bytes / self.connection_bytes()).max(256) * 2
    }

    pub(crate) fn read(fields: &mut Fields) -> Self {
        let mut limits = Self::default();
        for (name, limit) in [
            ("max_body_bytes", &mut limits.max_body_bytes),
            ("max_import_bytes", &mut limits.max_import_bytes),
            ("max_reply_bytes", &mut limits.max_reply_bytes),
            ("max_buffered_bytes", &mut limits.max_buffered_bytes),
            ("max_in_flight", &mut limits.max_in_flight),
            (
                "max_in_flight_per_agent",
                &mut limits.max_in_flight_per_agent,
            ),
            ("max_agents", &mut limits.max_agents),
            ("max_examples", &mut limits.max_examples),
            ("max_feedback", &mut limits.max_feedback),
            ("max_example_bytes", &mut limits.max_example_bytes),
            ("max_question_bytes", &mut limits.max_question_bytes),
            ("max_description_bytes", &mut limits.max_description_bytes),
            ("max_run_bytes", &mut limits.max_run_bytes),
            ("max_run_bytes_per_key", &mut limits.max_run_bytes_per_key),
        ] {
            *limit = fields.count(name).unwrap_or(*limit);
        }
        let depth = fields.within("max_json_depth", 1..=MAX_JSON_DEPTH);
        let client_timeout = fields.millis("client_timeout_ms");
        Self {
            max_json_depth: depth.unwrap_or(limits.max_json_depth),
            client_timeout: client_timeout.unwrap_or(limits.client_timeout),
            ..limits
        }
    }

    /// Checks the length of a request's list of agents, before they are read.
    pub(crate) fn check_agent_count(&self, count: usize) -> Result<(), String> {
        match self.max_agents {
            max if count > max => Err(format!(
                "must be at most {max} (limits.max_agents), got {count}"
            )),
            _ => Ok(()),
        }
    }

    /// Returns the limits for reading agents that were accepted earlier. Texts may have any
    /// length, so that lowering a limit does not make stored agents unreadable.
    pub(crate) fn for_stored_agents() -> Self {
        Self {
            max_example_bytes: usize::MAX,
            max_description_bytes: usize::MAX,
            ..Self::default()
        }
    }
}

/// Checks that a text has at most `max` bytes. The error names the setting `limits.{setting}`.
pub(crate) fn check_length(text: &str, max: usize, setting: &str) -> Result<(), String> {
    let len = text.len();
    if len > max {
        return Err(format!(
            "must be at most {max} bytes (limits.{setting}), got {len}"
        ));
    }
    Ok(())
}

/// Like [`check_length`], for a text that must not be blank either.
pub(crate) fn check_text(text: &str, max: usize, setting: &str) -> Result<(), String> {
    if text.trim().is_empty() {
        return Err("must not be blank".to_owned());
    }
    check_length(text, max, setting)
}
