//! The forms that a model's requests can take. A chat model with `probabilities = "auto"` has
//! several, each of which amounts to a few settings that its user could have written.

use self::Method::{Stated, TopLogprobs};
use super::RemoteSettings;
use super::format::{CallLimits, Logprobs, Probabilities, Wire};
use crate::json;

/// The most alternatives per token that Ollama and vLLM return.
const DEFAULT_LOGPROBS: Method = TopLogprobs(20);

/// A request field, with its value as TOML.
type Field = (&'static str, &'static str);

const NO_REASONING: Field = ("reasoning_effort", r#""none""#);
const NO_THINKING: Field = ("thinking", r#"{ type = "disabled" }"#);
const COMPLETION_LIMIT: Field = ("max_completion_tokens", "4");

/// How a form asks for probabilities.
#[derive(Clone, Copy)]
enum Method {
    /// With the default of `top_logprobs`.
    TopLogprobs(usize),
    Stated,
}

/// The settings that make one form of a chat request: its method, `extra_body` and `omit`.
type ChatForm = (Method, &'static [Field], &'static [&'static str]);

/// From the best to the one that asks least of a server. Some servers take their logprobs after the
/// temperature, and others refuse one, so most of these have none.
const AUTO_FORMS: [ChatForm; 10] = [
    // vLLM, SGLang, llama.cpp and Ollama.
    (DEFAULT_LOGPROBS, &[NO_REASONING], &[]),
    // OpenAI and Azure.
    (
        TopLogprobs(5),
        &[NO_REASONING, COMPLETION_LIMIT],
        &["temperature"],
    ),
    // DeepSeek.
    (DEFAULT_LOGPROBS, &[NO_THINKING], &["temperature"]),
    (TopLogprobs(5), &[], &["temperature"]),
    (Stated, &[NO_REASONING], &[]),
    // A server that ignores unknown fields needs both, as nothing shows which one it knows.
    (Stated, &[NO_REASONING, NO_THINKING], &OPTIONAL),
    (Stated, &[NO_REASONING], &OPTIONAL),
    (Stated, &[NO_THINKING], &["response_format"]),
    (Stated, &[], &[]),
    (Stated, &[], &OPTIONAL),
];
/// The options that stated probabilities can do without.
const OPTIONAL: [&str; 2] = ["temperature", "response_format"];

pub(super) struct Form {
    pub settings: RemoteSettings,
    pub wire: Wire,
    /// What this form adds to a chat model's own settings, as TOML on one line.
    pub description: String,
    /// Distinguishes this form's entries in a `Memo` from those of other forms and models.
    pub memo_key: u64,
}

impl Form {
    /// Returns a model's forms, in the order in which they are tried.
    pub(super) fn all(settings: &RemoteSettings) -> Vec<Self> {
        let forms: &[ChatForm] = match settings.probabilities {
            Some(Probabilities::Auto) => &AUTO_FORMS,
            Some(Probabilities::Logprobs) => &[(DEFAULT_LOGPROBS, &[], &[])],
            // This form changes no setting, so it also suits the formats other than chat.
            Some(Probabilities::Stated) | None => &[(Stated, &[], &[])],
        };
        forms.iter().map(|it| Self::new(settings, *it)).collect()
    }

    /// Applies a form wherever the user's own settings say nothing.
    fn new(own: &RemoteSettings, (method, extra_body, omit): ChatForm) -> Self {
        let mut settings = own.clone();
        let is_set = |name: &str| {
            own.extra_body.contains_key(name)
                || own.omit.iter().any(|it| it == name)
                || (name == COMPLETION_LIMIT.0 && own.extra_body.contains_key("max_tokens"))
        };
        let added = extra_body.iter().filter(|(name, _)| !is_set(name));
        let added = added.filter_map(|(name, value)| Some((name.to_string(), value.parse().ok()?)));
        let added = toml::Table::from_iter(added);
        for (name, value) in &added {
            settings.extra_body.insert(name.clone(), json::raw(value));
        }
        let omitted = omit.iter().filter(|name| !is_set(name));
        let omitted = Vec::from_iter(omitted.map(|name| name.to_string()));
        settings.omit.extend_from_slice(&omitted);

        let (format, mut logprobs) = (settings.format, None);
        let mut description = r#"probabilities = "stated""#.to_owned();
        if let TopLogprobs(default) = method {
            let top = own.top_logprobs.unwrap_or(default);
            logprobs = Some(Logprobs {
                top,
                is_greedy: !settings.omit.iter().any(|name| name == "temperature"),
                limit_field: limit_field(&settings),
            });
            description = format!(r#"probabilities = "logprobs", top_logprobs = {top}"#);
            settings.max_options = settings.max_options.min(CallLimits::LOGPROBS.options);
            settings.max_questions = CallLimits::LOGPROBS.questions;
        }
        if !added.is_empty() {
            description += &format!(", extra_body = {}", toml::Value::Table(added));
        }
        if !omitted.is_empty() {
            description += &format!(", omit = {omitted:?}");
        }
        Self {
            settings,
            wire: Wire { format, logprobs },
            description,
            memo_key: fastrand::u64(..),
        }
    }
}

/// OpenAI's newer models accept only `max_completion_tokens`, and Ollama only `max_tokens`.
fn limit_field(settings: &RemoteSettings) -> &'static str {
    let host = settings.url.host_str().unwrap_or_default();
    let at_openai = host.ends_with(".openai.com") || host.ends_with(".openai.azure.com");
    let extra = |name| settings.extra_body.contains_key(name);
    if extra("max_completion_tokens") || (at_openai && !extra("max_tokens")) {
        "max_completion_tokens"
    } else {
        "max_tokens"
    }
}
