//! The wire formats of remote models. Each has one file that implements [`WireFormat`], and is
//! selected through [`Format`].

mod chat;
mod logprobs;
mod openai;
mod opening;
mod reply;
mod stated;
mod systemone;

use std::fmt::Debug;
use std::sync::Arc;

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

pub(super) use self::chat::read_object;
pub(super) use self::logprobs::Logprobs;
pub(super) use self::stated::Stated;
use super::batch::QuestionBatch;
use crate::decision::{Answer, ModelApi, ModelError};
use crate::json;

/// A wire format.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Format {
    SystemOne,
    OpenaiDecisions,
    GeminiDecisions,
    Chat,
}

/// How a chat model gives its probabilities.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Probabilities {
    #[default]
    Auto,
    Logprobs,
    Stated,
}

impl Format {
    pub(super) fn api(self, host: Option<&str>) -> ModelApi {
        let provider = match self {
            Self::SystemOne => "typesafe",
            Self::GeminiDecisions => "gcp.gemini",
            _ if host.is_some_and(|host| host.ends_with(".openai.azure.com")) => "azure.ai.openai",
            _ => "openai",
        };
        let operation = match self {
            Self::Chat => "chat",
            _ => ModelApi::DECIDE,
        };
        ModelApi {
            operation,
            provider,
        }
    }

    /// Returns the implementation whose defaults and limits apply to a model of this format.
    pub(super) fn wire(self, probabilities: Option<Probabilities>) -> Arc<dyn WireFormat> {
        match (self, probabilities) {
            (Self::SystemOne, _) => Arc::new(systemone::SystemOne::TypeSafe),
            (Self::GeminiDecisions, _) => Arc::new(systemone::SystemOne::Gemini),
            (Self::OpenaiDecisions, _) => Arc::new(openai::OpenaiDecisions),
            (Self::Chat, Some(Probabilities::Logprobs)) => Arc::new(Logprobs::default()),
            (Self::Chat, _) => Arc::new(Stated),
        }
    }
}

/// Encodes questions and decodes answers. Implementations do no I/O.
pub(super) trait WireFormat: Debug + Send + Sync {
    fn profile(&self) -> FormatProfile;

    /// Encodes the part of a request that depends only on the questions.
    fn encode(&self, batch: &QuestionBatch) -> Box<dyn EncodedQuestions>;

    /// Returns additional request fields, which `extra_body` can override and `omit` can remove.
    fn options(
        &self,
        _batch: &QuestionBatch,
        _settings: &BodySettings,
    ) -> Vec<(&'static str, Value)> {
        Vec::new()
    }

    /// Decodes a successful reply. The caller validates the numbers and redacts any error.
    fn read(&self, batch: &QuestionBatch, reply: &[u8]) -> Result<Answer, ModelError>;

    /// Returns how many bytes the state takes up in a body.
    fn state_len(&self, state: &RawValue) -> usize {
        escaped_len(state)
    }
}

/// The size of the state inside a JSON string, where each quote and backslash is escaped.
fn escaped_len(state: &RawValue) -> usize {
    let state = state.get();
    let escaped = state.bytes().filter(|byte| matches!(byte, b'"' | b'\\'));
    state.len() + escaped.count()
}

/// The questions of one call in a wire format. They are encoded once and reused for every
/// request that asks them.
pub(super) trait EncodedQuestions: Send + Sync {
    /// Serialises the body of a request that asks these questions about `state`.
    fn write_body(&self, out: &mut Vec<u8>, model: &str, state: &RawValue, extra: &ExtraFields);
}

/// The fields at the end of a request body, with their values already encoded.
pub(super) type ExtraFields = IndexMap<String, Box<RawValue>>;

/// The defaults and limits of a format.
pub(super) struct FormatProfile {
    /// The vendor's endpoint.
    pub url: &'static str,
    pub model: Option<&'static str>,
    /// The default limits on the vendor's host.
    pub vendor_limits: CallLimits,
    /// The default limits on any other host.
    pub portable_limits: CallLimits,
    /// The most options and questions that the settings may specify.
    pub max_limits: CallLimits,
    /// The fields that `omit` may name.
    pub omittable: &'static [&'static str],
}

/// The maximum number of options, of questions and of bytes in one call.
#[derive(Clone, Copy)]
pub(super) struct CallLimits {
    pub options: usize,
    pub questions: usize,
    pub bytes: usize,
}

impl CallLimits {
    /// Ollama's limit on a body. It is also within TypeSafe's 32k tokens, even at two bytes a token.
    const PORTABLE_BYTES: usize = 64 * 1024;
    /// The limits of Ollama and vLLM, which are the strictest of the servers for general models.
    const PORTABLE: Self = Self {
        options: 26,
        questions: 64,
        bytes: Self::PORTABLE_BYTES,
    };
    const UNLIMITED: Self = Self {
        options: usize::MAX,
        questions: usize::MAX,
        bytes: usize::MAX,
    };
}

/// The settings of a model that affect the body of its requests.
pub(super) struct BodySettings<'a> {
    pub model: &'a str,
    /// The host of the model's URL.
    pub host: Option<&'a str>,
    pub extra_body: &'a ExtraFields,
    pub omit: &'a [String],
}

/// Everything in a request body except the state. It is built once and reused for many requests.
pub(super) struct BodyTemplate {
    model: String,
    questions: Box<dyn EncodedQuestions>,
    extra: ExtraFields,
    base_len: usize,
}

impl BodyTemplate {
    pub(super) fn new(
        wire: &dyn WireFormat,
        batch: &QuestionBatch,
        settings: &BodySettings,
    ) -> Self {
        let mut extra = ExtraFields::new();
        for (name, value) in wire.options(batch, settings) {
            let omitted = settings.omit.iter().any(|omitted| omitted == name);
            if !omitted && !settings.extra_body.contains_key(name) {
                extra.insert(name.to_owned(), json::raw(&value));
            }
        }
        extra.extend(settings.extra_body.clone());
        let questions = wire.encode(batch);
        let mut sample = Vec::new();
        questions.write_body(&mut sample, settings.model, RawValue::NULL, &extra);
        Self {
            model: settings.model.to_owned(),
            questions,
            extra,
            base_len: sample.len(),
        }
    }

    /// Returns the size of a body with a minimal state.
    pub(super) fn base_len(&self) -> usize {
        self.base_len
    }

    /// Returns the body of a request about `state`, which takes `state_len` bytes in it.
    pub(super) fn render(&self, state: &RawValue, state_len: usize) -> Vec<u8> {
        let mut body = Vec::with_capacity(self.base_len + state_len);
        self.questions
            .write_body(&mut body, &self.model, state, &self.extra);
        body
    }
}
