//! The keys of a remote model's `[[models]]` entry.

use std::sync::Arc;
use std::time::Duration;

use indexmap::IndexMap;
use secrecy::SecretString;
use serde_json::value::RawValue;
use url::Url;

use super::format::{Format, Wire};
use super::trim::FEWEST_CHARS;
use crate::agent::Headers;
use crate::json::Fields;
use crate::outbound::parse_url;

/// What the vendors' own clients allow an attempt, and how often they repeat it.
const TIMEOUT: Duration = Duration::from_secs(10);
const RETRIES: u32 = 2;
/// With growing pauses, more retries than this outlast any caller.
const MOST_RETRIES: u32 = 10;
/// Even at three bytes a character, this leaves room for questions in Ollama's 64 KiB body.
const MAX_INPUT_CHARS: usize = 16_000;
/// A quarter of the requests in flight by default, as for one agent.
const MAX_CONCURRENCY: usize = 1024;
/// Every example is paid for in every call, and the first few teach the most.
const MAX_EXAMPLES: usize = 3;
/// Members of a request without which the router could not read the reply.
const OWN_MEMBERS: [&str; 6] = ["model", "state", "input", "questions", "messages", "stream"];

#[derive(Clone, Debug)]
pub(crate) struct RemoteSettings {
    pub(super) wire: Arc<dyn Wire>,
    /// `None` only beside an error, which stops start-up.
    pub(super) url: Option<Url>,
    pub(super) model: String,
    pub(super) api_key: Option<SecretString>,
    pub(super) headers: Headers,
    /// For one attempt.
    pub(super) timeout: Duration,
    pub(super) retries: u32,
    pub(super) max_options: usize,
    pub(super) max_questions: usize,
    pub(super) max_input_chars: usize,
    pub(super) max_examples: usize,
    pub(super) max_concurrency: usize,
    pub(super) extra_body: IndexMap<String, Box<RawValue>>,
    /// Members that the format would send, and the server does not take.
    pub(super) omit: Vec<String>,
}

impl RemoteSettings {
    /// Reads every key of a `[[models]]` entry but `kind`, `accept_above` and `shortlist`.
    pub(crate) fn read(format: Format, fields: &mut Fields) -> Self {
        let wire = format.wire(fields);
        let profile = wire.profile();
        let vendor = Url::parse(profile.url).ok();
        let url = fields.parse("url", |url: String| parse_url(&url));
        let url = url.or_else(|| vendor.clone());
        let sizes = match url.as_ref().map(Url::host) == vendor.as_ref().map(Url::host) {
            true => profile.at_vendor,
            false => profile.portable,
        };
        if profile.model.is_none() && !fields.has("model") {
            fields.reject("model", "is required: the name that the server knows it by");
        }
        let model = fields.parse("model", not_blank);
        Self {
            url,
            model: model.unwrap_or_else(|| profile.model.unwrap_or_default().into()),
            api_key: fields.parse("api_key", api_key),
            headers: fields.get("headers").unwrap_or_default(),
            timeout: fields.millis("timeout_ms").unwrap_or(TIMEOUT),
            retries: fields
                .within("retries", 0..=MOST_RETRIES)
                .unwrap_or(RETRIES),
            max_options: fields
                .within("max_options", 2..=profile.most.options)
                .unwrap_or(sizes.options),
            max_questions: fields
                .within("max_questions", 1..=profile.most.questions)
                .unwrap_or(sizes.questions),
            max_input_chars: fields
                .within("max_input_chars", FEWEST_CHARS..=usize::MAX)
                .unwrap_or(MAX_INPUT_CHARS),
            max_examples: fields.get("max_examples").unwrap_or(MAX_EXAMPLES),
            max_concurrency: fields.count("max_concurrency").unwrap_or(MAX_CONCURRENCY),
            extra_body: fields.parse("extra_body", extra_body).unwrap_or_default(),
            omit: fields
                .parse("omit", |names| omit(names, profile.optional))
                .unwrap_or_default(),
            wire,
        }
    }
}

fn not_blank(text: String) -> Result<String, &'static str> {
    match text.trim() {
        "" => Err("must not be blank"),
        text => Ok(text.to_owned()),
    }
}

/// A key read from a file often ends in a line break, which is no part of it.
fn api_key(key: String) -> Result<SecretString, &'static str> {
    match key.trim() {
        "" => Err("must not be blank; leave it out if the server needs no key"),
        key if Headers::value(key).is_none() => Err("must not hold control characters"),
        key => Ok(key.into()),
    }
}

fn extra_body(
    members: IndexMap<String, Box<RawValue>>,
) -> Result<IndexMap<String, Box<RawValue>>, String> {
    match OWN_MEMBERS.iter().find(|&&own| members.contains_key(own)) {
        Some(own) => Err(format!("must not set {own}, which is the router's to set")),
        None => Ok(members),
    }
}

fn omit(names: Vec<String>, optional: &[&str]) -> Result<Vec<String>, String> {
    match names.iter().find(|name| !optional.contains(&name.as_str())) {
        None => Ok(names),
        Some(_) if optional.is_empty() => Err("must be empty: this kind sends no options".into()),
        Some(name) => Err(format!(
            "must name only {}, got {name}",
            optional.join(", ")
        )),
    }
}
