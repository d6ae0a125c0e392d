//! The local model's representation of an agent: the embeddings of its reference texts, which
//! requests are compared with. The reference texts are the agent's name with its description, each
//! example, and each clause of the description.

use std::collections::HashSet;
use std::sync::Arc;

use decision_router_math::{dot, normalized_sum};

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
    let examples = agent.examples.iter().enumerate();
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
    /// The list is never empty, and the summary comes first.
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
        let topics = references
            .iter()
            .filter(|it| it.kind == ReferenceKind::Topic);
        let topics = topics.count();
        let weighted = references.iter().map(|reference| {
            let weight = match reference.kind {
                ReferenceKind::Topic => 1.0 / topics as f32,
                ReferenceKind::Summary | ReferenceKind::Example(_) => 1.0,
            };
            (&*reference.embedding.vector, weight)
        });
        let weighted: Vec<_> = weighted.collect();
        let sign_bits = references
            .iter()
            .flat_map(|reference| &reference.embedding.sign_bits);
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

    /// Whether any of the reference texts has this word, with or without a final s.
    pub(super) fn uses_word(&self, word: &str) -> bool {
        let stem = word.strip_suffix('s').unwrap_or(word);
        let forms = [ngrams(stem), ngrams(&format!("{stem}s"))];
        let mut forms = forms.iter().filter(|form| !form.is_empty());
        forms.any(|form| {
            self.references
                .iter()
                .any(|it| it.embedding.has_ngrams(form))
        })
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
    fn duplicate_reference_texts_are_removed() {
        assert_eq!(
            texts("lost_card", "lost_card", &["help", "help", "lost card"]),
            ["lost card", "help"]
        );
    }
}
