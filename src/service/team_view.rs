//! What a team's admin sees of a decision that another key made, and that called the team's agents.

use serde_json::{Map, Value};

use crate::agent::Scope;
use crate::registry::Snapshot;

/// The fields that say nothing about other teams. Any that a later release adds stay hidden.
const NEUTRAL_FIELDS: [&str; 21] = [
    "id",
    "time_ms",
    "key",
    "request_id",
    "conversation_id",
    "input",
    "input_truncated",
    "has_history",
    "agents_omitted",
    "own_question",
    "router",
    "dry_run",
    "mode",
    "round",
    "reason",
    "fallback_cause",
    "model",
    "duration_ms",
    "probability",
    "error",
    "abandoned",
];

/// Returns the record without any text that the team did not get, and with only the names of `agents`,
/// which are those within `scope`. It is `None` if the decision called no agent of the scope's teams.
pub(super) fn for_team(record: &str, scope: &Scope, agents: &Snapshot) -> Option<String> {
    let mut fields: Map<String, Value> = serde_json::from_str(record).ok()?;
    let teams = fields.get_mut("teams")?.as_array_mut()?;
    teams.retain(|team| scope.tags().any(|tag| team == tag));
    if teams.is_empty() {
        return None;
    }
    if fields.contains_key("has_decision_input") || fields.contains_key("split") {
        fields.shift_remove("input");
    }
    let is_own = |name: &str| agents.get(name).is_some();
    fields.retain(|field, value| {
        match (field.as_str(), value) {
            ("teams", _) => {}
            ("agents" | "selected" | "declined" | "excluded" | "failed", Value::Array(names)) => {
                names.retain(|name| name.as_str().is_some_and(is_own));
            }
            ("probabilities", Value::Object(by_name)) => by_name.retain(|name, _| is_own(name)),
            (field, _) => return NEUTRAL_FIELDS.contains(&field),
        }
        true
    });
    Some(Value::Object(fields).to_string())
}
