//! Reads a request's sampling and length options.

use indexmap::IndexMap;
use serde_json::value::RawValue;

use crate::json;

/// Each option's name in chat completions, with its path in a request for a response.
const OPTIONS: [(&str, &str); 11] = [
    ("temperature", "temperature"),
    ("top_p", "top_p"),
    ("stop", "stop"),
    ("max_tokens", "max_tokens"),
    ("max_completion_tokens", "max_output_tokens"),
    ("seed", "seed"),
    ("frequency_penalty", "frequency_penalty"),
    ("presence_penalty", "presence_penalty"),
    ("logit_bias", "logit_bias"),
    ("reasoning_effort", "reasoning.effort"),
    ("verbosity", "text.verbosity"),
];

/// OpenAI refuses these, and the router does not know which server an agent has.
const NOT_STANDARD: [&str; 3] = ["top_k", "min_p", "repetition_penalty"];

/// Returns the options that are set, under their names in chat completions. It takes a request in
/// either format.
pub(super) fn read(
    request: &RawValue,
    warnings: &mut Vec<String>,
) -> IndexMap<&'static str, Box<RawValue>> {
    let fields: IndexMap<String, &RawValue> =
        serde_json::from_str(request.get()).unwrap_or_default();
    let find = |path: &str| {
        let mut names = path.split('.');
        json::lookup(fields.get(names.next()?)?, names).filter(|value| value.get() != "null")
    };
    let given = OPTIONS
        .into_iter()
        .filter_map(|(name, path)| Some((name, find(name).or_else(|| find(path))?.to_owned())));
    let mut options = IndexMap::from_iter(given);
    if options.contains_key("max_completion_tokens") {
        options.shift_remove("max_tokens");
    }
    let left_out = NOT_STANDARD.into_iter().filter(|name| find(name).is_some());
    warnings
        .extend(left_out.map(|it| format!("{it} was left out: set it in the agent's extra_body")));
    options
}
