//! The wire formats of remote models. Each has one file that implements [`WireFormat`], and is
//! selected through [`Format`].

mod chat;
mod logprobs;
mod openai;
mod opening;
mod reply;
mod stated;
mod systemone;
mod typed;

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

    /// Returns the fields of a request that follow `model`. `state` is a placeholder, which must
    /// occur once in a string.
    fn encode(&self, batch: &QuestionBatch, state: &str) -> Value;

    /// Decodes a successful reply. The caller validates the numbers and redacts any error.
    fn read(&self, batch: &QuestionBatch, reply: &[u8]) -> Result<Answer, ModelError>;

    /// Whether the state is sent as JSON in place of the placeholder's string, and not as text in it.
    fn takes_json_state(&self) -> bool {
        false
    }

    /// Returns the state as it is written in a body.
    fn encode_state(&self, state: &RawValue) -> String {
        if self.takes_json_state() {
            return state.get().to_owned();
        }
        let quoted = json::raw(&state.get());
        quoted.get()[1..quoted.get().len() - 1].to_owned()
    }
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
