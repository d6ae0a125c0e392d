//! Reply parsing that all formats share.

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::decision::remote::bad_answer;
use crate::decision::{Answer, ModelError, Usage};
use crate::json::without_bom;

/// A longer value is not a real model name, and would bloat every reply and log line.
const MAX_MODEL_NAME_BYTES: usize = 200;

/// Parses a reply in the format that `kind` names.
pub(super) fn parse<'a, T: Deserialize<'a>>(reply: &'a [u8], kind: &str) -> Result<T, ModelError> {
    serde_json::from_slice(without_bom(reply)).map_err(|error| {
        bad_answer(format!(
            "its reply is not in the {kind} format, so check kind and url: {error}"
        ))
    })
}

#[derive(Deserialize)]
struct ReportedUsage {
    #[serde(alias = "total_input_tokens")]
    input_tokens: Option<u64>,
    #[serde(alias = "total_output_tokens")]
    output_tokens: Option<u64>,
    prompt_tokens: Option<u64>,
    completion_tokens: Option<u64>,
    /// Set by Laya when the state did not fit in the model's context window.
    truncated: Option<bool>,
}

/// Adds the model name and token usage to an answer. Usage in an unexpected shape is ignored, so
/// that it does not invalidate a good answer.
pub(super) fn with_metadata(
    mut answer: Answer,
    model: Option<String>,
    usage: Option<Box<RawValue>>,
) -> Answer {
    answer.model = model.filter(|name| (1..=MAX_MODEL_NAME_BYTES).contains(&name.len()));
    let Some(Ok(counts)) = usage.map(|usage| serde_json::from_str::<ReportedUsage>(usage.get()))
    else {
        return answer;
    };
    let input = counts.input_tokens.or(counts.prompt_tokens);
    let output = counts.output_tokens.or(counts.completion_tokens);
    if input.or(output).is_some() {
        answer.usage = Some(Usage::new(input.unwrap_or(0), output.unwrap_or(0)));
    }
    if counts.truncated == Some(true) {
        let warning = "the model's server cut the input short; lower max_input_chars";
        answer.warnings.push(warning.into());
    }
    answer
}
