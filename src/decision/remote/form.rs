//! The forms that a model's requests can take. A chat model with `probabilities = "auto"` has
//! several, each of which amounts to a few settings that its user could have written.

use super::RemoteSettings;
use super::format::{CallLimits, Logprobs, Probabilities, Stated, WireFormat};
use crate::json;

/// The most alternatives per token that Ollama and vLLM return.
const DEFAULT_TOP_LOGPROBS: usize = 20;

/// A request field, with its value as TOML.
type Field = (&'static str, &'static str);

const NO_REASONING: Field = ("reasoning_effort", r#""none""#);
const NO_THINKING: Field = ("thinking", r#"{ type = "disabled" }"#);
const COMPLETION_LIMIT: Field = ("max_completion_tokens", "4");

/// The settings that make one form of a chat request.
#[derive(Clone, Copy)]
struct ChatForm {
    /// `None` for stated probabilities.
    top_logprobs: Option<usize>,
    extra_body: &'static [Field],
    omit: &'static [&'static str],
}

/// From the best to the one that asks least of a server. Some servers take their logprobs after the
/// temperature, and others refuse one, so most of these have none.
const AUTO_FORMS: [ChatForm; 10] = [
    // vLLM, SGLang, llama.cpp and Ollama.
    logprobs(DEFAULT_TOP_LOGPROBS, &[NO_REASONING], &[]),
    // OpenAI and Azure.
    logprobs(5, &[NO_REASONING, COMPLETION_LIMIT], &["temperature"]),
    // DeepSeek.
    logprobs(DEFAULT_TOP_LOGPROBS, &[NO_THINKING], &["temperature"]),
    logprobs(5, &[], &["temperature"]),
    stated(&[NO_REASONING], &[]),
    // A server that ignores unknown fields needs both, as nothing shows which one it knows.
    stated(&[NO_REASONING, NO_THINKING], &OPTIONAL),
    stated(&[NO_REASONING], &OPTIONAL),
    stated(&[NO_THINKING], &["response_format"]),
    stated(&[], &[]),
    stated(&[], &OPTIONAL),
];
/// The options that stated probabilities can do without.
const OPTIONAL: [&str; 2] = ["temperature", "response_format"];

const fn logprobs(top: usize, extra: &'static [Field], omit: &'static [&str]) -> ChatForm {
    ChatForm {
        top_logprobs: Some(top),
        ..stated(extra, omit)
    }
}

const fn stated(extra_body: &'static [Field], omit: &'static [&str]) -> ChatForm {
    ChatForm {
        top_logprobs: None,
        extra_body,
        omit,
    }
}

pub(super) struct Form {
    pub settings: RemoteSettings,
    pub wire: Box<dyn WireFormat>,
    pub uses_logprobs: bool,
    /// What this form adds to the user's own settings, as TOML on one line.
    pub description: String,
    /// Distinguishes this form's entries in a `Memo` from those of other forms and models.
    pub memo_key: u64,
}

impl Form {
    /// Returns a model's forms, in the order in which they are tried.
    pub(super) fn all(settings: &RemoteSettings) -> Vec<Self> {
        if let Some(wire) = settings.format.wire() {
            return vec![Self::new(settings.clone(), wire)];
        }
        let forms: &[ChatForm] = match settings.probabilities.unwrap_or_default() {
            Probabilities::Auto => &AUTO_FORMS,
            Probabilities::Logprobs => &[logprobs(DEFAULT_TOP_LOGPROBS, &[], &[])],
            Probabilities::Stated => &[stated(&[], &[])],
        };
        forms.iter().map(|form| form.under(settings)).collect()
    }

    fn new(settings: RemoteSettings, wire: Box<dyn WireFormat>) -> Self {
        Self {
            settings,
            wire,
            uses_logprobs: false,
            description: String::new(),
            memo_key: fastrand::u64(..),
        }
    }
}

impl ChatForm {
    /// Applies this form wherever the user's own settings say nothing.
    fn under(&self, own: &RemoteSettings) -> Form {
        let mut settings = own.clone();
        let is_set = |name: &str| {
            let is_other_limit =
                name == COMPLETION_LIMIT.0 && own.extra_body.contains_key("max_tokens");
            own.extra_body.contains_key(name)
                || own.omit.iter().any(|it| it == name)
                || is_other_limit
        };
        let added = self.extra_body.iter().filter(|(name, _)| !is_set(name));
        let added = added.filter_map(|(name, value)| Some((name.to_string(), value.parse().ok()?)));
        let added = toml::Table::from_iter(added);
        let omitted = Vec::from_iter(self.omit.iter().copied().filter(|name| !is_set(name)));
        for (name, value) in &added {
            settings.extra_body.insert(name.clone(), json::raw(value));
        }
        settings
            .omit
            .extend(omitted.iter().map(|it| it.to_string()));

        let top = (self.top_logprobs).map(|default| own.top_logprobs.unwrap_or(default));
        let mut wire: Box<dyn WireFormat> = Box::new(Stated);
        let mut description = r#"probabilities = "stated""#.to_owned();
        if let Some(top) = top {
            wire = Box::new(Logprobs {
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
        Form {
            uses_logprobs: top.is_some(),
            description,
            ..Form::new(settings, wire)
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
