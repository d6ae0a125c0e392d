//! The sentence encoder: a tokenizer and an ONNX model, run on one text at a time.

use std::sync::Arc;

use rten::{Model, ModelOptions, NodeId, RunOptions, ThreadPool, Value};
use tokenizers::{Tokenizer, TruncationParams};

use super::embedding::Embedding;
use super::encoder_profile::{EncoderProfile, Pooling};
use super::files::ModelFiles;
use super::hashed_file::HashedFile;
use super::profile::AgentProfile;
use super::{readability, text};
use crate::truncate;

/// The sequence length that the default encoder was trained on. The cost of a pass grows faster
/// than linearly with length.
const MAX_TOKENS: usize = 128;
/// The size of BERT's English vocabulary, which the default encoder and its relatives share.
const ENGLISH_VOCABULARY_SIZE: usize = 30_522;
/// Increment this whenever the same model files would produce different stored bytes for a text.
const FORMAT_VERSION: u32 = 1;

/// Gives the value of one of the model's inputs for the token with this id.
type ModelInput = fn(u32) -> i32;

pub(super) struct Encoder {
    /// Identifies the contents of the model files, and therefore which stored vectors belong to
    /// this encoder.
    pub id: String,
    pub dimensions: usize,
    pub profile: EncoderProfile,
    tokenizer: Tokenizer,
    model: Model,
    inputs: Vec<(NodeId, ModelInput)>,
    output: NodeId,
}

impl Encoder {
    /// Loads the encoder and runs it once, so that the files of another kind of model are rejected
    /// at load time.
    pub(super) fn load(files: ModelFiles, thread: &Arc<ThreadPool>) -> Result<Self, String> {
        let unusable = |error| format!("tokenizer.json is no usable tokenizer: {error}");
        let mut tokenizer = Tokenizer::from_bytes(&files.tokenizer.bytes).map_err(unusable)?;
        let truncation = TruncationParams {
            max_length: MAX_TOKENS,
            ..TruncationParams::default()
        };
        tokenizer.with_padding(None);
        (tokenizer.with_truncation(Some(truncation))).map_err(unusable)?;

        let mut id = format!(
            "{:.16}-{:.16}-{FORMAT_VERSION}",
            files.model.sha256, files.tokenizer.sha256
        );
        let (pooling, prefix) = (files.profile.pooling, &files.profile.prefix);
        if pooling != Pooling::Mean || !prefix.is_empty() {
            let settings = HashedFile::new(format!("{pooling:?} {prefix}").into());
            id = format!("{id}-{:.8}", settings.sha256);
        }
        let model = thread.run(|| {
            let mut options = ModelOptions::with_all_ops();
            options.prepack_weights(true).load(files.model.bytes)
        });
        let model = model.map_err(|error| format!("the ONNX file cannot be loaded: {error}"))?;
        let mut inputs = Vec::new();
        for &node in model.input_ids() {
            let name = model.node_info(node).and_then(|it| it.name());
            let input: ModelInput = match name.unwrap_or_default() {
                "input_ids" => |id| id as i32,
                "attention_mask" => |_| 1,
                "token_type_ids" => |_| 0,
                name => Err(format!(
                    "the model takes the input '{name}', so it is not a sentence encoder"
                ))?,
            };
            inputs.push((node, input));
        }
        let output = model.output_ids().first().copied();
        let mut encoder = Self {
            id,
            dimensions: 0,
            profile: files.profile,
            tokenizer,
            inputs,
            output: output.ok_or("the model has no output")?,
            model,
        };
        encoder.dimensions = encoder.encode("hello", thread)?.vector.len();
        Ok(encoder)
    }

    /// Whether the encoder can read the text. Only an encoder with the English vocabulary is
    /// checked, and any other is assumed to read every text.
    pub(super) fn can_read(&self, text: &str, best_agent: Option<&AgentProfile>) -> bool {
        let is_one_token = |word: &str| self.tokenizer.token_to_id(word).is_some();
        self.tokenizer.get_vocab_size(false) != ENGLISH_VOCABULARY_SIZE
            || readability::is_readable(text, is_one_token, best_agent)
    }

    /// Embeds one text. Texts are never batched, because a quantised model computes its scale per
    /// batch, so a text's embedding would depend on the other texts in its batch.
    pub(super) fn encode(&self, text: &str, thread: &Arc<ThreadPool>) -> Result<Embedding, String> {
        let text = truncate::head(text, text::MAX_TEXT_BYTES);
        let prefixed = format!("{}{text}", self.profile.prefix);
        let tokens = self.tokenizer.encode_fast(prefixed, true);
        let tokens = tokens.map_err(|error| format!("the tokenizer failed: {error}"))?;
        let count = tokens.len();
        let mut inputs = Vec::new();
        for &(node, input) in &self.inputs {
            let values: Vec<i32> = tokens.get_ids().iter().copied().map(input).collect();
            let value = Value::from_shape([1, count], values).map_err(|it| it.to_string())?;
            inputs.push((node, value.into()));
        }
        let options = RunOptions::default().with_thread_pool(Some(Arc::clone(thread)));
        let outputs = self.model.run_n(inputs, [self.output], Some(options));
        let [output] = outputs.map_err(|error| format!("the model failed: {error}"))?;
        match output.into_shape_vec::<f32, 3>() {
            Ok(([1, rows, dimensions], values)) if rows == count && !values.is_empty() => {
                let is_content = tokens.get_special_tokens_mask().iter().map(|&it| it == 0);
                let tokens: Vec<_> = values.chunks_exact(dimensions).zip(is_content).collect();
                Ok(Embedding::new(text, &tokens, self.profile.pooling))
            }
            _ => Err("the model's first output is not a vector for each token".into()),
        }
    }
}
