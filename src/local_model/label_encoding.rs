//! The local model's background work on labels.

use std::sync::Arc;

use super::LocalModel;
use super::embedding::Embedding;
use super::labels::{LabelGroup, LabelVector, may_belong_to_new_agent};
use super::message::Message;
use super::pool::EncoderWorker;
use super::segment::WINDOW_BYTES;
use crate::agent::{Content, TextKey};
use crate::decision::{Candidate, ModelError};
use crate::truncate;

/// How many labels one job compares with the agents, so that other background work gets its turn.
const LABELS_PER_JOB: usize = 256;

/// Returns the text to embed for a label: the sender's own request, extracted as in a decision.
fn label_text(input: &Content, clean_input: bool) -> String {
    let request = Message::read(input, clean_input).request;
    truncate::ends(request.trim(), WINDOW_BYTES, "\n")
}

impl LocalModel {
    /// Identifies the stored label vectors that this model can use.
    pub(crate) fn label_encoder(&self) -> String {
        let is_raw = !self.settings.clean_input;
        self.pool.encoder.id.clone() + if is_raw { "-raw" } else { "" }
    }

    pub(crate) async fn encode_label(&self, input: &Content) -> Result<LabelVector, ModelError> {
        let (input, clean_input) = (input.clone(), self.settings.clean_input);
        let encode = move |worker: &EncoderWorker| worker.encode(&label_text(&input, clean_input));
        Ok(LabelVector(self.pool.run_background(encode).await?.into()))
    }

    /// Restores each input's vector from its stored bytes, if those are present and valid.
    pub(crate) async fn decode_labels(
        &self,
        stored: Vec<(Content, Option<Vec<u8>>)>,
    ) -> Result<Vec<Option<LabelVector>>, ModelError> {
        let (dimensions, clean_input) = (self.pool.encoder.dimensions, self.settings.clean_input);
        let decode = move |(input, bytes): (Content, Option<Vec<u8>>)| {
            let text = label_text(&input, clean_input);
            let embedding = Embedding::from_bytes(&text, &bytes?, dimensions)?;
            Some(LabelVector(Arc::new(embedding)))
        };
        let decode_all = move |_: &_| Ok(stored.into_iter().map(decode).collect());
        self.pool.run_background(decode_all).await
    }

    /// Builds a group from at least one vector, each with its label's input and its source's doubt.
    pub(crate) async fn label_group(
        &self,
        vectors: Vec<(TextKey, LabelVector, f32)>,
    ) -> Result<LabelGroup, ModelError> {
        let build = move |_: &_| Ok(LabelGroup::new(vectors));
        self.pool.run_background(build).await
    }

    /// Returns for each label whether one of the agents at the indices `new_agents` may be the right
    /// one for its input.
    pub(crate) async fn may_belong_to_new_agents(
        &self,
        labels: &[LabelVector],
        agents: &[Arc<Candidate>],
        new_agents: &[usize],
    ) -> Result<Vec<bool>, ModelError> {
        let profiles = Arc::new(self.index.profiles(agents).await?);
        let mut found = Vec::with_capacity(labels.len());
        for batch in labels.chunks(LABELS_PER_JOB) {
            let (batch, new_agents) = (batch.to_vec(), new_agents.to_vec());
            let profiles = Arc::clone(&profiles);
            let compare = move |_: &_| {
                let test = |label| may_belong_to_new_agent(label, &profiles, &new_agents);
                Ok(Vec::from_iter(batch.iter().map(test)))
            };
            found.extend(self.pool.run_background(compare).await?);
        }
        Ok(found)
    }
}
