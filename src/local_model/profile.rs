//! The local model's representation of an agent: the embeddings of its reference texts, which
//! requests are compared with. The reference texts are the agent's name with its description, each
//! example, each labelled request, and each clause of the description.

use std::collections::HashSet;
use std::sync::Arc;

use decision_router_math::{dot, normalized_sum, top_k};

use super::embedding::{Embedding, ngrams};
use super::text;
use crate::decision::Candidate;

/// If a description lists more topics than this, some of them are merged into one reference text.
const MAX_TOPICS: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum ReferenceKind {
    /// The agent's name, split into words, followed by its description.
    Summary,
    /// One clause of the description. Topics are embedded separately because the summary dilutes
    /// each topic of a list.
    Topic,
    /// The agent's example at this index.
    Example(usize),
    /// A labelled request. `doubt` is its source's own estimate of the probability that the label
    /// is wrong.
    Label { doubt: f32 },
}

/// Returns an agent's reference texts without duplicates. The summary comes first.
pub(super) fn reference_texts(agent: &Candidate) -> Vec<(ReferenceKind, String)> {
    let name = text::identifier_to_words(&agent.name);
    let description = agent.description.trim();
    let summary = if text::identifier_to_words(description) == name {
        name
    } else {
        format!("{name}: {description}")
    };
    let examples = agent.all_examples().enumerate();
    let examples = examples.map(|(index, text)| (ReferenceKind::Example(index), text.clone()));
    let topics = text::clauses(description, 1, MAX_TOPICS).into_iter();
    let mut seen = HashSet::new();
    std::iter::once((ReferenceKind::Summary, summary))
        .chain(examples)
        .chain(topics.map(|text| (ReferenceKind::Topic, text)))
        .filter(|(_, text)| seen.insert(text.clone()))
        .collect()
}

#[derive(Clone, Debug)]
pub(super) struct ReferenceText {
    pub kind: ReferenceKind,
    pub embedding: Arc<Embedding>,
}

#[derive(Debug)]
pub(super) struct AgentProfile {
    /// The list is never empty. Its order is the summary, examples, labels and topics. The profile
    /// of a label group has only labels.
    pub references: Vec<ReferenceText>,
    /// The sign bits of the references' vectors, stored contiguously so that they are fast to scan.
    pub sign_bits: Box<[u64]>,
    /// The normalised mean of the references' vectors. All the topics together have the weight of
    /// one reference.
    pub centroid: Box<[f32]>,
    /// This is 1 for an agent without examples, and falls towards 0 as their number grows.
    pub sparseness: f32,
    /// The mean cosine similarity of the references to the centroid. It is 1 if they are all alike.
    pub focus: f32,
}

impl AgentProfile {
    pub(super) fn new(references: Vec<ReferenceText>) -> Self {
        let is_topic = |it: &&ReferenceText| it.kind == ReferenceKind::Topic;
        let topics = references.iter().filter(is_topic).count();
        let weighted = references.iter().map(|reference| {
            let weight = match reference.kind {
                ReferenceKind::Topic => 1.0 / topics as f32,
                _ => 1.0,
            };
            (&*reference.embedding.vector, weight)
        });
        let weighted: Vec<_> = weighted.collect();
        let sign_bits = references.iter().flat_map(|it| &it.embedding.sign_bits);
        let centroid = normalized_sum(&weighted);
        let (cosines, weights) = weighted.iter().fold((0.0, 0.0), |sums, (vector, weight)| {
            (sums.0 + weight * dot(vector, &centroid), sums.1 + weight)
        });
        Self {
            sign_bits: sign_bits.copied().collect(),
            centroid,
            focus: f32::max(cosines / weights, f32::EPSILON),
            sparseness: 1.0 / (references.len() - topics) as f32,
            references,
        }
    }

    /// Returns the `count` references whose sign bits are nearest to the text's, nearest first.
    pub(super) fn nearest(
        &self,
        text: &Embedding,
        count: usize,
    ) -> impl Iterator<Item = &ReferenceText> + use<'_> {
        let mut estimates = Vec::new();
        text.push_estimates(&mut estimates, &self.sign_bits);
        let nearest = top_k(&estimates, count).into_iter();
        nearest.map(|index| &self.references[index])
    }

    /// Returns the profile without the examples at these indices, which are in ascending order.
    pub(super) fn without_examples(self: &Arc<Self>, indices: &[usize]) -> Arc<Self> {
        if indices.is_empty() {
            return Arc::clone(self);
        }
        let is_kept = |it: &&ReferenceText| match it.kind {
            ReferenceKind::Example(index) => indices.binary_search(&index).is_err(),
            _ => true,
        };
        let kept = self.references.iter().filter(is_kept);
        Arc::new(Self::new(kept.cloned().collect()))
    }

    /// Returns the profile that [`Self::new`] would build with the references of `labels` among the
    /// examples. It reads no reference's vector, so it is fast enough to run within a decision.
    pub(super) fn with_labels(&self, labels: &Self) -> Self {
        let texts = (self.references).partition_point(|it| it.kind != ReferenceKind::Topic);
        let (before, topics) = self.references.split_at(texts);
        let (bits_before, topic_bits) =
            (self.sign_bits).split_at(texts * self.summary().sign_bits.len());
        let own_weight = (texts + topics.len().min(1)) as f32;
        let label_weight = labels.references.len() as f32;
        // The length of a profile's weighted sum of vectors is its focus times its weight.
        let sums = [
            (&*self.centroid, self.focus * own_weight),
            (&*labels.centroid, labels.focus * label_weight),
        ];
        let centroid = normalized_sum(&sums);
        let along_centroid = sums.map(|(vector, length)| length * dot(vector, &centroid));
        Self {
            references: [before, &labels.references, topics].concat(),
            sign_bits: [bits_before, &labels.sign_bits, topic_bits].concat().into(),
            centroid,
            sparseness: 1.0 / (texts as f32 + label_weight),
            focus: along_centroid.iter().sum::<f32>() / (own_weight + label_weight),
        }
    }

    /// Whether any of the reference texts has this word, with or without a final s.
    pub(super) fn uses_word(&self, word: &str) -> bool {
        let stem = word.strip_suffix('s').unwrap_or(word);
        let forms = [ngrams(stem), ngrams(&format!("{stem}s"))];
        let is_used = |form: &[u16]| {
            self.references
                .iter()
                .any(|it| it.embedding.has_ngrams(form))
        };
        forms.iter().any(|form| !form.is_empty() && is_used(form))
    }

    pub(super) fn summary(&self) -> &Embedding {
        &self.references[0].embedding
    }

    /// Returns the embeddings of the topics and the summary, which are stored after and before the
    /// examples respectively.
    pub(super) fn description(&self) -> impl Iterator<Item = &Embedding> {
        let topics = self.references.iter().rev();
        let topics = topics.take_while(|it| it.kind == ReferenceKind::Topic);
        topics.map(|it| &*it.embedding).chain([self.summary()])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn texts(name: &str, description: &str, examples: &[&str]) -> Vec<String> {
        let examples = examples.iter().map(ToString::to_string).collect();
        let texts = reference_texts(&Candidate::new(name, description, examples));
        texts.into_iter().map(|(_, text)| text).collect()
    }

    #[test]
    fn each_topic_of_a_description_is_a_reference_text() {
        assert_eq!(
            texts("BillingDesk", "Invoices and refunds", &["Pay me"]),
            [
                "billing desk: Invoices and refunds",
                "Pay me",
                "Invoices",
                "refunds"
            ]
        );
    }

    #[test]
    fn the_description_is_every_reference_text_except_the_examples() {
        let examples = vec!["Pay me".into(), "Refund me".into()];
        let texts = reference_texts(&Candidate::new("billing", "Invoices and refunds", examples));
        let embedding = |text: &str| Embedding::new(text, &[(&[1.0], true)], Default::default());
        let references = texts.iter().map(|(kind, text)| ReferenceText {
            kind: *kind,
            embedding: embedding(text).into(),
        });
        let profile = AgentProfile::new(references.collect());
        let expected = ["refunds", "Invoices", "billing: Invoices and refunds"].map(embedding);
        assert!(profile.description().eq(&expected));
    }

    #[test]
    fn labels_are_merged_as_if_they_were_examples() {
        use ReferenceKind::{Example, Summary, Topic};
        let label = ReferenceKind::Label { doubt: 0.0 };
        let kinds = [Summary, Example(0), label, label, Topic, Topic];
        let all = kinds.into_iter().zip(0u8..).map(|(kind, n)| {
            let vector = [f32::from(n).cos(), f32::from(n).sin(), 1.0];
            let embedding = Embedding::new("text", &[(&vector, true)], Default::default());
            ReferenceText {
                kind,
                embedding: embedding.into(),
            }
        });
        let whole = AgentProfile::new(all.clone().collect());
        let (labels, own) = all.partition(|it| it.kind == label);
        let merged = AgentProfile::new(own).with_labels(&AgentProfile::new(labels));
        assert!(merged.references.iter().map(|it| it.kind).eq(kinds));
        assert_eq!(merged.sign_bits, whole.sign_bits);
        assert_eq!(merged.sparseness, whole.sparseness);
        assert!((merged.focus - whole.focus).abs() < 1e-5);
        assert!(dot(&merged.centroid, &whole.centroid) > 0.99999);
    }

    #[test]
    fn duplicate_reference_texts_are_removed() {
        assert_eq!(
            texts("lost_card", "lost_card", &["help", "help", "lost card"]),
            ["lost card", "help"]
        );
    }
}
