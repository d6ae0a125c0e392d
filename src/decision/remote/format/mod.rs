//! The wire formats of remote models, which encode questions and decode answers without any I/O.

mod chat;
mod logprobs;
mod openai;
mod opening;
mod reply;
mod stated;
mod systemone;

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

pub(super) use self::chat::{OMITTABLE, read_object};
pub(super) use self::logprobs::Logprobs;
use super::batch::QuestionBatch;
use crate::decision::{Answer, ModelError};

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

/// A format, with the way in which a chat model is asked for its probabilities.
pub(super) struct Wire {
    pub format: Format,
    /// `None` unless this is a chat model that is asked for logprobs.
    pub logprobs: Option<Logprobs>,
}

impl Wire {
    /// Returns the fields of a request that follow `model`. `state` is a placeholder, which must
    /// occur once in a string.
    pub(super) fn encode(&self, batch: &QuestionBatch, state: &str) -> Value {
        let (state_field, questions) = match (self.format, &self.logprobs) {
            (Format::Chat, Some(logprobs)) => return logprobs.encode(batch, state),
            (Format::Chat, None) => return stated::encode(batch, state),
            (Format::SystemOne, _) => ("state", systemone::questions(batch)),
            (Format::GeminiDecisions, _) => ("input", systemone::questions(batch)),
            (Format::OpenaiDecisions, _) => ("input", openai::questions(batch)),
        };
        json!({state_field: state, "questions": questions})
    }

    /// Decodes a successful reply. The caller validates the numbers and redacts any error.
    pub(super) fn read(&self, batch: &QuestionBatch, reply: &[u8]) -> Result<Answer, ModelError> {
        match self.format {
            Format::SystemOne => systemone::read(batch, reply, "systemone"),
            Format::GeminiDecisions => systemone::read(batch, reply, "gemini-decisions"),
            Format::OpenaiDecisions => openai::read(batch, reply),
            Format::Chat => chat::read(batch, reply, |completion| match &self.logprobs {
                Some(logprobs) => logprobs.read(batch, completion),
                None => stated::read(batch, completion),
            }),
        }
    }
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
