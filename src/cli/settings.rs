//! The flags for the `[routing]` settings that `route` and `eval` share.

use clap::Args;
use serde::Serialize;
use serde_json::{Map, Number, Value};

/// The settings that `off` turns off.
const OPTIONAL: [&str; 5] = [
    "activation_threshold",
    "min_probability",
    "agents",
    "tags",
    "fallback_agent",
];

#[derive(Args, Serialize)]
#[command(next_help_heading = "Routing (\"off\" turns an optional setting off)")]
pub(super) struct SettingFlags {
    /// Use the settings [routers.NAME] of the config file
    #[arg(long, value_name = "NAME")]
    pub router: Option<String>,
    /// Threshold mode: keep only the N most probable agents
    #[arg(long, value_name = "N")]
    max_agents: Option<u64>,
    /// Consider only these agents (the setting `agents`), separated by commas
    #[arg(long, value_name = "NAMES")]
    #[serde(rename = "agents")]
    candidates: Option<String>,
    /// Consider only agents with one of these tags, separated by commas
    #[arg(long, value_name = "TAGS")]
    tags: Option<String>,
    /// The question that a remote model is asked in choice mode
    #[arg(long, value_name = "TEXT")]
    choice_question: Option<String>,
    /// The question about each agent in threshold mode, with {{name}} or {{description}}
    #[arg(long, value_name = "TEXT")]
    relevance_question_template: Option<String>,
    /// How long one request may take
    #[arg(long, value_name = "MS")]
    pub timeout_ms: Option<u64>,
}

/// Returns the flags that were given as request fields. They are validated later, by the code that
/// validates requests.
pub(super) fn to_fields(flags: &impl Serialize) -> Map<String, Value> {
    let flags = serde_json::to_value(flags).and_then(serde_json::from_value::<Map<_, _>>);
    let field = |(name, value): (String, Value)| {
        let text = value.as_str().unwrap_or_default();
        let value = match name.as_str() {
            _ if value.is_null() || value == false => return None,
            name if !OPTIONAL.contains(&name) => value,
            _ if text.is_empty() => return None,
            _ if text == "off" => Value::Null,
            "agents" | "tags" => text.split(',').map(str::trim).collect(),
            "fallback_agent" => value,
            _ => (text.parse().ok().and_then(Number::from_f64)).map_or(value, Value::Number),
        };
        Some((name, value))
    };
    flags.into_iter().flatten().filter_map(field).collect()
}
