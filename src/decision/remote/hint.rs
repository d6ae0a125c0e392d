//! Suggests the setting that is most likely to fix a call that the server rejected.

use super::RemoteSettings;

const LOWER_LIMITS: &str = "lower max_request_bytes or max_input_chars";

/// `detail` is the server's message.
pub(super) fn hint(status: u16, detail: &str, settings: &RemoteSettings) -> Option<String> {
    // OpenRouter begins every error with these words, which are not about its option `provider`.
    let detail = detail.to_lowercase().replace("provider returned error", "");
    let words = || detail.split(|c: char| !c.is_alphanumeric() && c != '_');
    let mentions = |wanted: &[&str]| words().any(|word| wanted.contains(&word));
    let is_chat = settings.probabilities.is_some();
    let hint = match status {
        300..=399 => "redirects are not followed, so set url to the final one",
        401 | 403 if settings.oauth2.is_some() => {
            "check the scope, audience and resource of oauth2"
        }
        401 | 403 => "check api_key",
        404 | 405 => "check model, and that url is the full endpoint with its path",
        413 => LOWER_LIMITS,
        // A rate limit's message may name the options that count towards it.
        429 => return None,
        // A gateway may pass on a rejection under any other status, even 200.
        _ => match settings.extra_body.keys().find(|field| mentions(&[field])) {
            Some(field) => return Some(format!("change or remove {field} in extra_body")),
            None if mentions(&["max_tokens_exceeded", "tokens", "context"]) => LOWER_LIMITS,
            None if is_chat || !matches!(status, 400 | 422) => return None,
            None if mentions(&["options", "choices", "criteria"]) => {
                "check that max_options is within the server's limit"
            }
            None if mentions(&["questions"]) => {
                "check that max_questions is within the server's limit"
            }
            None => return None,
        },
    };
    Some(hint.into())
}
