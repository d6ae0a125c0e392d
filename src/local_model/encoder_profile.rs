//! An encoder's profile: where its files are, how to run it, and the weights that were fitted for it.

use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

use super::weights::Weights;

pub(super) static DEFAULT: LazyLock<EncoderProfile> =
    LazyLock::new(|| built_in(include_str!("encoders/default.toml")));
pub(super) static MULTILINGUAL: LazyLock<EncoderProfile> =
    LazyLock::new(|| built_in(include_str!("encoders/multilingual.toml")));

#[expect(clippy::expect_used, reason = "a test parses both profiles")]
fn built_in(text: &str) -> EncoderProfile {
    toml::from_str(text).expect("the built-in profile is valid")
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(deny_unknown_fields)]
pub(super) struct EncoderProfile {
    #[serde(default)]
    pub pooling: Pooling,
    /// Put before every text, for an encoder that was trained with one.
    #[serde(default)]
    pub prefix: String,
    /// Only the built-in encoders are pinned.
    pub files: Option<PinnedFiles>,
    #[serde(default = "default_weights")]
    pub weights: Weights,
}

fn default_weights() -> Weights {
    DEFAULT.weights
}

/// How a text's vector is made from those of its tokens.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Pooling {
    #[default]
    Mean,
    /// The vector of the first token.
    Cls,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(deny_unknown_fields)]
pub(super) struct PinnedFiles {
    pub repository: String,
    pub revision: String,
    pub model: PinnedFile,
    pub tokenizer: PinnedFile,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(deny_unknown_fields)]
pub(super) struct PinnedFile {
    pub path: String,
    pub bytes: u64,
    pub sha256: String,
}

impl EncoderProfile {
    /// Returns the profile of the model file with this SHA-256, so that a copy of a built-in encoder
    /// behaves as the original does. Any other model gets the default encoder's weights.
    pub(super) fn of_model(sha256: &str) -> Self {
        let is_pinned = |files: &PinnedFiles| files.model.sha256 == sha256;
        let mut built_in = [&*DEFAULT, &*MULTILINGUAL].into_iter();
        let found = built_in.find(|profile| profile.files.as_ref().is_some_and(is_pinned));
        found.cloned().unwrap_or_else(|| Self {
            files: None,
            ..DEFAULT.clone()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_profile_without_weights_for_answers_and_confidence_keeps_its_other_weights() {
        let text = include_str!("encoders/multilingual.toml");
        let weights = built_in(text.split("[weights.answer]").next().unwrap()).weights;
        assert_eq!(weights.score, MULTILINGUAL.weights.score);
    }

    #[test]
    fn a_copy_of_a_built_in_encoder_gets_its_weights_and_any_other_gets_the_default_ones() {
        let sha256 = &MULTILINGUAL.files.as_ref().unwrap().model.sha256;
        assert_eq!(EncoderProfile::of_model(sha256), *MULTILINGUAL);
        assert_ne!(MULTILINGUAL.weights, DEFAULT.weights);
        let other = EncoderProfile::of_model("0");
        assert_eq!((other.weights, other.files), (DEFAULT.weights, None));
    }
}
