//! Suggests the setting that is most likely to fix a call that the server rejected.

use super::format::{BodyTemplate, ExtraFields, USE_STATED_HINT};

const LOWER_LIMITS: &str = "lower max_request_bytes or max_input_chars";

/// The request options that some servers reject, each with the setting that changes it. A limit of
/// 16 is the lowest that gateways to OpenAI's Responses API accept.
const OPTIONS: [(&str, &str); 6] = [
    ("top_logprobs", "lower top_logprobs"),
    ("logprobs", USE_STATED_HINT),
    (
        "max_tokens",
        r#"set extra_body = { max_completion_tokens = 16 }, or omit = ["max_tokens"]"#,
    ),
    (
        "max_completion_tokens",
        r#"set extra_body = { max_tokens = 16 }, or omit = ["max_completion_tokens"]"#,
    ),
    ("temperature", r#"set omit = ["temperature"]"#),
    ("response_format", r#"set omit = ["response_format"]"#),
];

/// `detail` is the server's message, and `sent` the request that it is about.
pub(super) fn hint(
    status: u16,
    detail: &str,
    sent: &BodyTemplate,
    extra_body: &ExtraFields,
) -> Option<String> {
    // OpenRouter begins every error with these words, which are not about its option `provider`.
    let detail = detail.to_lowercase().replace("provider returned error", "");
    let mentions = |phrases: &[&str]| phrases.iter().any(|phrase| detail.contains(phrase));
    let names = |field: &str| {
        let mut words = detail.split(|c: char| !c.is_alphanumeric() && c != '_');
        sent.has_field(field) && words.any(|word| word == field)
    };
    let hint = match status {
        300..=399 => "redirects are not followed, so set url to the final one",
        401 | 403 => "check api_key",
        404 | 405 => "check model, and that url is the full endpoint with its path",
        413 => LOWER_LIMITS,
        // A rate limit's message may name the options that count towards it.
        429 => return None,
        // A gateway may pass on a rejection under any other status, even 200.
        _ if mentions(&["max_tokens_exceeded", "context length"]) => LOWER_LIMITS,
        _ if mentions(&["output limit was reached"]) => {
            r#"for a thinking model, set extra_body = { reasoning_effort = "none" }"#
        }
        _ => {
            if let Some(field) = extra_body.keys().find(|field| names(field)) {
                return Some(format!("change or remove {field} in extra_body"));
            }
            match (OPTIONS.iter().find(|(field, _)| names(field)), status) {
                (Some((_, hint)), _) => hint,
                (None, 400 | 422) if mentions(&["options", "choices", "criteria"]) => {
                    "check that max_options is within the server's limit"
                }
                (None, 400 | 422) if mentions(&["questions"]) => {
                    "check that max_questions is within the server's limit"
                }
                _ => return None,
            }
        }
    };
    Some(hint.into())
}
