//! Reads and validates the settings of a remote model.

use std::time::Duration;

use secrecy::SecretString;
use url::Url;

use super::format::{CallLimits, ExtraFields, Format, OMITTABLE, Probabilities};
use super::trim::MIN_CHARS;
use crate::agent::Headers;
use crate::decision::ModelApi;
use crate::json::Fields;
use crate::outbound::{AddressGuard, ClientCredentials, parse_url, secret_header};

/// The timeout for one attempt and the number of retries match those of the vendors' own clients.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
const DEFAULT_RETRIES: u32 = 2;
/// With exponential backoff, more retries than this take longer than any caller waits.
const MAX_RETRIES: u32 = 10;
/// Even at three bytes a character, this leaves room for questions in Ollama's 64 KiB body.
const DEFAULT_INPUT_CHARS: usize = 16_000;
/// Ollama silently cuts a chat prompt at 4,096 tokens, and loads the model during the first call.
const OLLAMA_PORT: u16 = 11434;
const OLLAMA_TIMEOUT: Duration = Duration::from_secs(60);
const OLLAMA_INPUT_CHARS: usize = 3500;
const OLLAMA_BYTES: usize = 10_240;
/// A smaller body has no room for a prompt, two options and an input.
const MIN_REQUEST_BYTES: usize = 4096;
/// A quarter of the default limit on requests in flight, the same as for one agent.
const DEFAULT_MAX_CONCURRENCY: usize = 1024;
/// Every example costs tokens in every call, and the first few help the most.
const DEFAULT_MAX_EXAMPLES: usize = 3;
/// Request fields that `extra_body` must not set, because the router could then not read the reply.
const RESERVED_FIELDS: [&str; 6] = ["model", "state", "input", "questions", "messages", "stream"];

#[derive(Clone, Debug)]
pub(crate) struct RemoteSettings {
    pub(super) format: Format,
    /// `None` unless this is a chat model.
    pub(super) probabilities: Option<Probabilities>,
    pub(super) top_logprobs: Option<usize>,
    pub(super) url: Url,
    pub(super) model: String,
    pub(super) api_key: Option<SecretString>,
    pub(super) headers: Headers,
    pub(super) oauth2: Option<ClientCredentials>,
    /// The timeout for one attempt.
    pub(super) timeout: Duration,
    pub(super) retries: u32,
    pub(super) max_options: usize,
    pub(super) max_questions: usize,
    pub(super) max_request_bytes: usize,
    pub(super) max_input_chars: usize,
    pub(super) max_examples: usize,
    pub(super) max_concurrency: usize,
    pub(super) extra_body: ExtraFields,
    /// Fields that the format would normally send, but that the server does not accept.
    pub(super) omit: Vec<String>,
}

impl RemoteSettings {
    /// Reads every key of a `[[models]]` entry except `kind`, `accept_above` and `shortlist`.
    pub(crate) fn read(format: Format, fields: &mut Fields) -> Self {
        let is_chat = format == Format::Chat;
        let probabilities = is_chat.then(|| fields.get("probabilities").unwrap_or_default());
        let top_logprobs = match probabilities {
            None | Some(Probabilities::Stated) => None,
            Some(_) => fields.within("top_logprobs", 2..=usize::MAX),
        };
        let (vendor_url, vendor_model, vendor_limits) = format.vendor();
        #[expect(clippy::expect_used, reason = "a test parses each vendor's URL")]
        let vendor_url = Url::parse(vendor_url).expect("a valid URL");
        let url = fields.parse("url", |url: String| parse_url(&url));
        let url = url.unwrap_or_else(|| vendor_url.clone());
        let (default_limits, max_limits) = match probabilities {
            Some(Probabilities::Logprobs) => (CallLimits::LOGPROBS, CallLimits::LOGPROBS),
            None if url.host() != vendor_url.host() => {
                (CallLimits::PORTABLE, CallLimits::UNLIMITED)
            }
            _ => (vendor_limits, CallLimits::UNLIMITED),
        };
        if vendor_model.is_none() && !fields.has("model") {
            fields.reject("model", "is required: the name that the server knows it by");
        }
        let model = fields.parse("model", not_blank);
        let (default_timeout, default_chars, mut default_bytes) = match url.port() {
            Some(OLLAMA_PORT) if is_chat => (OLLAMA_TIMEOUT, OLLAMA_INPUT_CHARS, OLLAMA_BYTES),
            _ => (DEFAULT_TIMEOUT, DEFAULT_INPUT_CHARS, default_limits.bytes),
        };
        let max_input_chars = fields.within("max_input_chars", MIN_CHARS..=usize::MAX);
        let max_input_chars = max_input_chars.unwrap_or(default_chars);
        // A raised `max_input_chars` implies that the server accepts a request of that size.
        if max_input_chars > default_chars {
            default_bytes = default_bytes.max(max_input_chars.saturating_mul(4));
        }
        let api_key = fields.parse("api_key", api_key);
        let headers: Headers = fields.get("headers").unwrap_or_default();
        let oauth2 = ClientCredentials::read(fields);
        if let Some(oauth2) = &oauth2 {
            fields.part("", oauth2.check_address(&AddressGuard::default()));
            fields.check("oauth2", headers.check_no_authorization());
            if api_key.is_some() {
                fields.reject("oauth2", "sets the Authorization header, so remove api_key");
            }
        }
        let timeout = fields.millis("timeout_ms");
        let retries = fields.within("retries", 0..=MAX_RETRIES);
        let max_options = fields.within("max_options", 2..=max_limits.options);
        let max_questions = fields.within("max_questions", 1..=max_limits.questions);
        let max_bytes = fields.within("max_request_bytes", MIN_REQUEST_BYTES..=usize::MAX);
        let max_examples = fields.get("max_examples");
        let max_concurrency = fields.count("max_concurrency");
        Self {
            url,
            model: model.unwrap_or_else(|| vendor_model.unwrap_or_default().into()),
            api_key,
            headers,
            oauth2,
            timeout: timeout.unwrap_or(default_timeout),
            retries: retries.unwrap_or(DEFAULT_RETRIES),
            max_options: max_options.unwrap_or(default_limits.options),
            max_questions: max_questions.unwrap_or(default_limits.questions),
            max_request_bytes: max_bytes.unwrap_or(default_bytes),
            max_input_chars,
            max_examples: max_examples.unwrap_or(DEFAULT_MAX_EXAMPLES),
            max_concurrency: max_concurrency.unwrap_or(DEFAULT_MAX_CONCURRENCY),
            extra_body: fields.parse("extra_body", extra_body).unwrap_or_default(),
            omit: fields
                .parse("omit", |names| omit(names, is_chat))
                .unwrap_or_default(),
            format,
            probabilities,
            top_logprobs,
        }
    }

    pub(crate) fn api(&self) -> ModelApi {
        let host = self.url.host_str().unwrap_or_default();
        let provider = match self.format {
            Format::SystemOne => "typesafe",
            Format::GeminiDecisions => "gcp.gemini",
            _ if host.ends_with(".openai.azure.com") => "azure.ai.openai",
            _ => "openai",
        };
        let is_chat = self.format == Format::Chat;
        ModelApi {
            operation: if is_chat { "chat" } else { ModelApi::DECIDE },
            provider,
        }
    }
}

fn not_blank(text: String) -> Result<String, &'static str> {
    match text.trim() {
        "" => Err("must not be blank"),
        text => Ok(text.to_owned()),
    }
}

/// A key read from a file often ends in a line break, which is not part of the key.
fn api_key(key: String) -> Result<SecretString, &'static str> {
    match key.trim() {
        "" => Err("must not be blank; leave it out if the server needs no key"),
        key if secret_header(key).is_none() => Err("must not hold control characters"),
        key => Ok(key.into()),
    }
}

fn extra_body(fields: ExtraFields) -> Result<ExtraFields, String> {
    let reserved = RESERVED_FIELDS.iter().find(|&&it| fields.contains_key(it));
    match reserved {
        Some(name) => Err(format!("must not set {name}, which is the router's to set")),
        None => Ok(fields),
    }
}

fn omit(names: Vec<String>, is_chat: bool) -> Result<Vec<String>, String> {
    if !is_chat && !names.is_empty() {
        return Err("must be empty: this kind sends no options".into());
    }
    let known = OMITTABLE.join(", ");
    match names.iter().find(|it| !OMITTABLE.contains(&it.as_str())) {
        Some(name) => Err(format!("must name only {known}, got {name}")),
        None => Ok(names),
    }
}
