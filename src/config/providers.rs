//! The providers that `[llm]` can name, each of which stands for a URL and a key.

use serde_json::{Map, Value};

use super::Env;

/// Each name with its URL. A hosted provider's key is in the variable `NAME_API_KEY`.
#[rustfmt::skip]
const PROVIDERS: [(&str, &str); 11] = [
    ("openai", "https://api.openai.com/v1/chat/completions"),
    ("anthropic", "https://api.anthropic.com/v1/chat/completions"),
    ("gemini", "https://generativelanguage.googleapis.com/v1beta/openai/chat/completions"),
    ("openrouter", "https://openrouter.ai/api/v1/chat/completions"),
    ("groq", "https://api.groq.com/openai/v1/chat/completions"),
    ("mistral", "https://api.mistral.ai/v1/chat/completions"),
    ("deepseek", "https://api.deepseek.com/chat/completions"),
    ("xai", "https://api.x.ai/v1/chat/completions"),
    ("together", "https://api.together.ai/v1/chat/completions"),
    ("fireworks", "https://api.fireworks.ai/inference/v1/chat/completions"),
    ("ollama", "http://127.0.0.1:11434/v1/chat/completions"),
];

/// Replaces `PROVIDER/NAME` in an `[llm]` table without a `url` by the settings that it stands for.
/// A provider's key is therefore never sent to any other URL. An error is about the field `model`.
pub(super) fn fill_in(llm: &mut Map<String, Value>, env: Env) -> Result<(), String> {
    let model = llm.get("model").and_then(Value::as_str);
    let Some(model) = model.filter(|_| !llm.contains_key("url")) else {
        return Ok(());
    };
    let found = model.trim().split_once('/').and_then(|(provider, name)| {
        let is_named = |(known, _): &(&str, _)| known.eq_ignore_ascii_case(provider);
        Some((PROVIDERS.into_iter().find(is_named)?, Value::from(name)))
    });
    let ((provider, url), name) = found.ok_or_else(|| {
        let names = PROVIDERS.map(|(name, _)| name).join(", ");
        format!(
            "must be PROVIDER/NAME, such as openai/gpt-6-luna, got {model:?}. The providers are \
             {names}; for any other server, set llm.url or ROUTER_LLM_URL"
        )
    })?;
    llm.insert("model".into(), name);
    llm.insert("url".into(), url.into());
    if url.starts_with("https:") && !has_credentials(llm) {
        let variable = format!("{}_API_KEY", provider.to_uppercase());
        let key = env(&variable).filter(|key| !key.trim().is_empty());
        let unset = format!("needs the environment variable {variable}, which is not set");
        llm.insert("api_key".into(), key.ok_or(unset)?.into());
    }
    Ok(())
}

fn has_credentials(llm: &Map<String, Value>) -> bool {
    let headers = llm.get("headers").and_then(Value::as_object);
    let mut headers = headers.into_iter().flat_map(Map::keys);
    llm.contains_key("api_key")
        || llm.contains_key("oauth2")
        || headers.any(|name| name.eq_ignore_ascii_case("authorization"))
}
