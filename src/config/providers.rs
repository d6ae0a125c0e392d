//! The providers that `[llm]` can name, each of which stands for a URL and a key.

use serde_json::{Map, Value};

use super::Env;
use crate::json::Invalid;

struct Provider {
    name: &'static str,
    url: &'static str,
    /// The environment variable that holds the key.
    variable: Option<&'static str>,
}

const fn hosted(name: &'static str, url: &'static str, variable: &'static str) -> Provider {
    Provider {
        name,
        url,
        variable: Some(variable),
    }
}

#[rustfmt::skip]
const PROVIDERS: [Provider; 11] = [
    hosted("openai", "https://api.openai.com/v1/chat/completions", "OPENAI_API_KEY"),
    hosted("anthropic", "https://api.anthropic.com/v1/chat/completions", "ANTHROPIC_API_KEY"),
    hosted("gemini", "https://generativelanguage.googleapis.com/v1beta/openai/chat/completions", "GEMINI_API_KEY"),
    hosted("openrouter", "https://openrouter.ai/api/v1/chat/completions", "OPENROUTER_API_KEY"),
    hosted("groq", "https://api.groq.com/openai/v1/chat/completions", "GROQ_API_KEY"),
    hosted("mistral", "https://api.mistral.ai/v1/chat/completions", "MISTRAL_API_KEY"),
    hosted("deepseek", "https://api.deepseek.com/chat/completions", "DEEPSEEK_API_KEY"),
    hosted("xai", "https://api.x.ai/v1/chat/completions", "XAI_API_KEY"),
    hosted("together", "https://api.together.ai/v1/chat/completions", "TOGETHER_API_KEY"),
    hosted("fireworks", "https://api.fireworks.ai/inference/v1/chat/completions", "FIREWORKS_API_KEY"),
    Provider { name: "ollama", url: "http://127.0.0.1:11434/v1/chat/completions", variable: None },
];

/// Replaces `PROVIDER/NAME` in an `[llm]` table without a `url` by the settings that it stands for.
/// A provider's key is therefore never sent to any other URL.
pub(super) fn fill_in(llm: &mut Map<String, Value>, env: Env) -> Result<(), Invalid> {
    let model = llm.get("model").and_then(Value::as_str);
    let Some(model) = model.filter(|_| !llm.contains_key("url")) else {
        return Ok(());
    };
    let found = model.trim().split_once('/').and_then(|(provider, name)| {
        let is_named = |it: &&Provider| it.name.eq_ignore_ascii_case(provider);
        Some((PROVIDERS.iter().find(is_named)?, Value::from(name)))
    });
    let (provider, name) = found.ok_or_else(|| {
        let names = PROVIDERS.map(|provider| provider.name).join(", ");
        let rule = format!(
            "must be PROVIDER/NAME, such as openai/gpt-6-luna, got {model:?}. The providers are \
             {names}; for any other server, set llm.url or ROUTER_LLM_URL"
        );
        Invalid::field("llm.model", rule)
    })?;
    llm.insert("model".into(), name);
    llm.insert("url".into(), provider.url.into());
    if let Some(variable) = provider.variable.filter(|_| !has_credentials(llm)) {
        let key = env(variable).filter(|key| !key.trim().is_empty());
        let unset = format!("needs the environment variable {variable}, which is not set");
        let key = key.ok_or_else(|| Invalid::field("llm.model", unset))?;
        llm.insert("api_key".into(), key.into());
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
