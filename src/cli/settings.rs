//! The flags for the `[routing]` settings that `route` and `eval` share.

use clap::Args;
use serde_json::{Map, Value};

use crate::json::FieldError;

#[derive(Args)]
#[command(next_help_heading = "Routing (\"off\" turns an optional setting off)")]
pub(super) struct SettingFlags {
    /// Use the settings [routers.NAME] of the config file
    #[arg(long, value_name = "NAME")]
    pub router: Option<String>,
    /// Choice mode: offer "none of these", and select no agent unless the chosen one has at least this probability
    #[arg(long, value_name = "P", allow_negative_numbers = true)]
    min_probability: Option<String>,
    /// Threshold mode: keep only the N most probable agents
    #[arg(long, value_name = "N")]
    max_agents: Option<u64>,
    /// Consider only these agents (the setting `agents`), separated by commas
    #[arg(long, value_name = "NAMES")]
    candidates: Option<String>,
    /// Consider only agents with one of these tags, separated by commas
    #[arg(long, value_name = "TAGS")]
    tags: Option<String>,
    /// The agent that receives the request when no other is selected
    #[arg(long, value_name = "NAME")]
    fallback_agent: Option<String>,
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

impl SettingFlags {
    /// Returns the flags that were given as request fields. They are validated later, by the code
    /// that validates requests.
    pub(super) fn to_fields(&self, activation_threshold: Option<&str>) -> Map<String, Value> {
        let optional = |flag: Option<&str>, read: fn(&str) -> Value| {
            let given = flag.filter(|text| !text.is_empty());
            given.map(|text| {
                if text == "off" {
                    Value::Null
                } else {
                    read(text)
                }
            })
        };
        let number = |text: &str| match text.parse::<f64>() {
            Ok(number) if number.is_finite() => number.into(),
            _ => text.into(),
        };
        let list = |text: &str| text.split(',').map(str::trim).collect();
        let text = |flag: &Option<String>| flag.as_deref().map(Value::from);
        let fields = [
            (
                "activation_threshold",
                optional(activation_threshold, number),
            ),
            (
                "min_probability",
                optional(self.min_probability.as_deref(), number),
            ),
            ("max_agents", self.max_agents.map(Value::from)),
            ("agents", optional(self.candidates.as_deref(), list)),
            ("tags", optional(self.tags.as_deref(), list)),
            (
                "fallback_agent",
                optional(self.fallback_agent.as_deref(), |name| name.into()),
            ),
            ("choice_question", text(&self.choice_question)),
            (
                "relevance_question_template",
                text(&self.relevance_question_template),
            ),
            ("timeout_ms", self.timeout_ms.map(Value::from)),
        ];
        let given = |(name, value): (&str, Option<Value>)| Some((name.to_owned(), value?));
        fields.into_iter().filter_map(given).collect()
    }
}

/// Formats a setting's error with the name of its flag.
pub(super) fn flag_error(error: &FieldError) -> String {
    format!("--{} {}", error.field.replace('_', "-"), error.message)
}
