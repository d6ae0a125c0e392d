//! The wire formats of remote models. Each has one file that implements [`WireFormat`], and is
//! selected through [`Format`].

mod chat;
mod logprobs;
mod openai;
mod reply;
mod stated;
mod systemone;

use std::fmt::Debug;
use std::sync::Arc;

use bytes::Bytes;
use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

pub(super) use self::logprobs::USE_STATED_HINT;
use super::batch::QuestionBatch;
use crate::decision::{Answer, ModelError};
use crate::json::{self, Fields};

/// A wire format.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Format {
    SystemOne,
    OpenaiDecisions,
    Chat,
}

/// The `probabilities` setting of a chat model.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum ProbabilitySource {
    Logprobs,
    Stated,
}

impl Format {
    /// Reads the settings that are specific to this format, and returns its implementation.
    pub(super) fn wire(self, fields: &mut Fields) -> Arc<dyn WireFormat> {
        match self {
            Self::SystemOne => Arc::new(systemone::SystemOne),
            Self::OpenaiDecisions => Arc::new(openai::OpenaiDecisions),
            Self::Chat => match fields.get("probabilities") {
                Some(ProbabilitySource::Stated) => Arc::new(stated::Stated),
                Some(ProbabilitySource::Logprobs) | None => {
                    Arc::new(logprobs::Logprobs::read(fields))
                }
            },
        }
    }
}

/// Encodes questions and decodes answers. Implementations do no I/O.
pub(super) trait WireFormat: Debug + Send + Sync {
    fn profile(&self) -> FormatProfile;

    /// Returns the fields of a request except `model`, as the JSON text before and after the state.
    fn write(&self, batch: &QuestionBatch) -> (String, String);

    /// Returns additional request fields, which `extra_body` can override and `omit` can remove.
    fn options(
        &self,
        _batch: &QuestionBatch,
        _settings: &BodySettings,
    ) -> Vec<(&'static str, Value)> {
        Vec::new()
    }

    /// Encodes the state's JSON as it appears in a request. By default it is part of a string.
    fn embed(&self, state: Vec<u8>) -> Vec<u8> {
        escaped(&String::from_utf8_lossy(&state)).into_bytes()
    }

    /// Decodes a successful reply. The caller validates the numbers and redacts any error.
    fn read(&self, batch: &QuestionBatch, reply: &[u8]) -> Result<Answer, ModelError>;
}

/// The defaults and limits of a format.
pub(super) struct FormatProfile {
    /// The vendor's endpoint.
    pub url: &'static str,
    pub model: Option<&'static str>,
    /// The default limits on the vendor's host.
    pub vendor_limits: CallLimits,
    /// The default limits on any other host.
    pub portable_limits: CallLimits,
    /// The highest limits that the settings may specify.
    pub max_limits: CallLimits,
    /// The fields that `omit` may name.
    pub omittable: &'static [&'static str],
}

/// The maximum number of options and of questions in one call.
#[derive(Clone, Copy)]
pub(super) struct CallLimits {
    pub options: usize,
    pub questions: usize,
}

impl CallLimits {
    /// The limits of Ollama and vLLM, which are the strictest of the servers for general models.
    const PORTABLE: Self = Self {
        options: 26,
        questions: 64,
    };
    const UNLIMITED: Self = Self {
        options: usize::MAX,
        questions: usize::MAX,
    };
}

/// The settings of a model that affect the body of its requests.
pub(super) struct BodySettings<'a> {
    pub model: &'a str,
    /// The host of the model's URL.
    pub host: Option<&'a str>,
    pub extra_body: &'a IndexMap<String, Box<RawValue>>,
    pub omit: &'a [String],
}

/// A request body with a gap for the state. It is encoded once and reused for many requests.
pub(super) struct BodyTemplate {
    before: String,
    after: String,
}

impl BodyTemplate {
    pub(super) fn new(
        wire: &dyn WireFormat,
        batch: &QuestionBatch,
        settings: &BodySettings,
    ) -> Self {
        let (before, mut after) = wire.write(batch);
        for (name, value) in wire.options(batch, settings) {
            let omitted = settings.omit.iter().any(|omitted| omitted == name);
            if !omitted && !settings.extra_body.contains_key(name) {
                after += &format!(r#","{name}":{value}"#);
            }
        }
        for (name, value) in settings.extra_body {
            after += &format!(",{}:{value}", json::raw(name));
        }
        Self {
            before: format!(r#"{{"model":{},{before}"#, json::raw(&settings.model)),
            after: after + "}",
        }
    }

    pub(super) fn render(&self, state: &[u8]) -> Bytes {
        let parts = [self.before.as_bytes(), state, self.after.as_bytes()];
        parts.concat().into()
    }
}

/// Escapes the text for use between the quotes of a JSON string.
fn escaped(text: &str) -> String {
    let literal = json::raw(&text);
    let literal = literal.get();
    literal[1..literal.len() - 1].to_owned()
}
