//! The wire formats. Each is one file that implements [`Wire`], and one arm of [`Format`].

mod chat;
mod logprobs;
mod openai;
mod reply;
mod stated;
mod systemone;

use std::fmt::Debug;
use std::sync::Arc;

use bytes::Bytes;
use serde_json::Value;

pub(super) use self::logprobs::USE_STATED;
use super::RemoteSettings;
use super::form::Form;
use crate::decision::{Answer, ModelError};
use crate::json::{self, Fields};

/// A wire format.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Format {
    SystemOne,
    OpenaiDecisions,
    Chat,
}

impl Format {
    /// Reads the keys that only this format has.
    pub(super) fn wire(self, fields: &mut Fields) -> Arc<dyn Wire> {
        match self {
            Self::SystemOne => Arc::new(systemone::SystemOne),
            Self::OpenaiDecisions => Arc::new(openai::OpenaiDecisions),
            Self::Chat => chat::wire(fields),
        }
    }
}

/// How questions are written and answers read. It does no I/O.
pub(super) trait Wire: Debug + Send + Sync {
    fn profile(&self) -> Profile;

    /// The members of a request but `model`, as the JSON text before and after the state.
    fn write(&self, form: &Form) -> (String, String);

    /// Further members, which `extra_body` can replace and `omit` can drop.
    fn options(&self, _form: &Form, _settings: &RemoteSettings) -> Vec<(&'static str, Value)> {
        Vec::new()
    }

    /// The state's JSON as it stands in a request: by default, as part of a string.
    fn embed(&self, state: Vec<u8>) -> Vec<u8> {
        escaped(&String::from_utf8_lossy(&state)).into_bytes()
    }

    /// Reads a successful reply. The caller checks the numbers, and takes secrets out of errors.
    fn read(&self, form: &Form, reply: &[u8]) -> Result<Answer, ModelError>;
}

/// A format's defaults and bounds.
pub(super) struct Profile {
    /// The vendor's endpoint.
    pub url: &'static str,
    pub model: Option<&'static str>,
    /// The defaults on the vendor's host.
    pub at_vendor: Sizes,
    /// The defaults on any other.
    pub portable: Sizes,
    pub most: Sizes,
    /// The members that `omit` may name.
    pub optional: &'static [&'static str],
}

/// How much one call may ask.
#[derive(Clone, Copy)]
pub(super) struct Sizes {
    pub options: usize,
    pub questions: usize,
}

impl Sizes {
    /// What Ollama and vLLM take, the strictest of the servers for general models.
    const PORTABLE: Self = Self {
        options: 26,
        questions: 64,
    };
    const ANY: Self = Self {
        options: usize::MAX,
        questions: usize::MAX,
    };
}

/// A request's body with a gap for the state. It is encoded once for many requests.
pub(super) struct Frame {
    before: String,
    after: String,
}

impl Frame {
    pub(super) fn new(form: &Form, settings: &RemoteSettings) -> Self {
        let (before, mut after) = settings.wire.write(form);
        for (name, value) in settings.wire.options(form, settings) {
            let omitted = settings.omit.iter().any(|omitted| omitted == name);
            if !omitted && !settings.extra_body.contains_key(name) {
                after += &format!(r#","{name}":{value}"#);
            }
        }
        for (name, value) in &settings.extra_body {
            after += &format!(",{}:{value}", json::raw(name));
        }
        Self {
            before: format!(r#"{{"model":{},{before}"#, json::raw(&settings.model)),
            after: after + "}",
        }
    }

    pub(super) fn around(&self, state: &[u8]) -> Bytes {
        let parts = [self.before.as_bytes(), state, self.after.as_bytes()];
        parts.concat().into()
    }
}

/// The text as it stands between the quotes of a JSON string.
fn escaped(text: &str) -> String {
    let literal = json::raw(&text);
    let literal = literal.get();
    literal[1..literal.len() - 1].to_owned()
}
