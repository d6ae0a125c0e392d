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

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

pub(super) use self::chat::{OMITTABLE, read_object};
pub(super) use self::logprobs::Logprobs;
pub(super) use self::stated::Stated;
use super::batch::QuestionBatch;
use crate::decision::{Answer, ModelApi, ModelError};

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

    /// Returns `None` for a chat model, whose implementation depends on the form of its request.
    pub(super) fn wire(self) -> Option<Box<dyn WireFormat>> {
        match self {
            Self::SystemOne => Some(Box::new(systemone::SystemOne::TypeSafe)),
            Self::GeminiDecisions => Some(Box::new(systemone::SystemOne::Gemini)),
            Self::OpenaiDecisions => Some(Box::new(openai::OpenaiDecisions)),
            Self::Chat => None,
        }
    }

    /// Whether the state is sent as JSON. Other formats take it as text inside a string.
    pub(super) fn takes_json_state(self) -> bool {
        self == Self::SystemOne
    }

    /// Returns the vendor's endpoint, its default model, and the default limits on its host.
    pub(super) fn vendor(self) -> (&'static str, Option<&'static str>, CallLimits) {
        match self {
            Self::SystemOne => (
                "https://api.typesafe.ai/v1/systemone",
                Some("jev-latest"),
                CallLimits::SYSTEM_ONE,
            ),
            Self::GeminiDecisions => (
                "https://generativelanguage.googleapis.com/v1beta/decisions",
                Some("gemini-decision-1"),
                CallLimits::SYSTEM_ONE,
            ),
            Self::OpenaiDecisions => (
                "https://api.openai.com/v1/decisions",
                Some("gpt-6-luna"),
                CallLimits::OPENAI_DECISIONS,
            ),
            Self::Chat => (
                "https://api.openai.com/v1/chat/completions",
                None,
                CallLimits::STATED,
            ),
        }
    }
}

/// Encodes questions and decodes answers. Implementations do no I/O.
pub(super) trait WireFormat: Send + Sync {
    /// Returns the fields of a request that follow `model`. `state` is a placeholder, which must
    /// occur once in a string.
    fn encode(&self, batch: &QuestionBatch, state: &str) -> Value;

    /// Decodes a successful reply. The caller validates the numbers and redacts any error.
    fn read(&self, batch: &QuestionBatch, reply: &[u8]) -> Result<Answer, ModelError>;
}

/// The fields at the end of a request body, with their values already encoded.
pub(super) type ExtraFields = IndexMap<String, Box<RawValue>>;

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
    pub(super) const PORTABLE: Self = Self::new(26, 64, Self::PORTABLE_BYTES);
    /// 256 questions of 200 tokens each leave room for the state in TypeSafe's context of 64k.
    const SYSTEM_ONE: Self = Self::new(255, 256, Self::PORTABLE_BYTES);
    /// The bytes are within a context of 922k tokens, even at two bytes a token.
    const OPENAI_DECISIONS: Self = Self::new(255, 400, 1024 * 1024);
    /// The bytes hold 255 agents with their examples, in about half of a context of 128k tokens.
    const STATED: Self = Self::new(256, 256, 256 * 1024);
    /// One call answers one question, with one letter.
    pub(super) const LOGPROBS: Self = Self::new(logprobs::LETTERS.len(), 1, Self::PORTABLE_BYTES);
    pub(super) const UNLIMITED: Self = Self::new(usize::MAX, usize::MAX, usize::MAX);

    const fn new(options: usize, questions: usize, bytes: usize) -> Self {
        Self {
            options,
            questions,
            bytes,
        }
    }
}
