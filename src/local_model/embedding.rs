//! The embedding of a text: a sentence vector, the sign bits of each token's vector, and character
//! n-grams for lexical matching.

use std::slice::ChunksExact;

use decision_router_math::{dot, normalized_sum, push_sign_cosines, shared_counts, sign_bits};

use super::encoder_profile::Pooling;
use super::text;
use crate::truncate;

/// Character n-grams of these lengths still match across inflections and typing errors.
const NGRAM_LENGTHS: std::ops::RangeInclusive<usize> = 3..=5;
/// This is about as much of a text as the encoder reads. It limits the cost of comparing n-grams.
const MAX_NGRAM_WORDS: usize = 96;

#[derive(Debug, PartialEq)]
pub(super) struct Embedding {
    /// The pooled token vectors, normalised to unit length.
    pub vector: Box<[f32]>,
    /// The sign bits of `vector`.
    pub sign_bits: Box<[u64]>,
    /// The sign bits of each token's vector, one token after another.
    pub token_bits: Box<[u64]>,
    /// The hashes of the words' character n-grams, without duplicates.
    ngrams: Box<[u16]>,
}

impl Embedding {
    /// Creates an embedding from the encoder's output. Each entry of `tokens` is a token's vector,
    /// and whether the token is part of the text rather than a special token around it.
    pub(super) fn new(text: &str, tokens: &[(&[f32], bool)], pooling: Pooling) -> Self {
        let pooled = tokens.iter().take(match pooling {
            Pooling::Mean => tokens.len(),
            Pooling::Cls => 1,
        });
        let vector = normalized_sum(&Vec::from_iter(pooled.map(|&(vector, _)| (vector, 1.0))));
        let content = tokens.iter().filter(|(_, is_content)| *is_content);
        let token_bits = content.flat_map(|(vector, _)| sign_bits(vector));
        Self::from_parts(text, vector, token_bits.collect())
    }

    fn from_parts(text: &str, vector: Box<[f32]>, token_bits: Box<[u64]>) -> Self {
        Self {
            sign_bits: sign_bits(&vector).into(),
            vector,
            token_bits,
            ngrams: ngrams(text),
        }
    }

    pub(super) fn cosine(&self, other: &Self) -> f32 {
        dot(&self.vector, &other.vector)
    }

    /// Appends an estimate of the cosine similarity to each of the vectors with these sign bits.
    pub(super) fn push_estimates(&self, estimates: &mut Vec<f32>, sign_bits: &[u64]) {
        push_sign_cosines(estimates, &self.sign_bits, sign_bits, self.vector.len());
    }

    pub(super) fn tokens(&self) -> ChunksExact<'_, u64> {
        self.token_bits.chunks_exact(self.sign_bits.len())
    }

    /// Whether the text has all of these n-grams, which [`ngrams`] made.
    pub(super) fn has_ngrams(&self, ngrams: &[u16]) -> bool {
        let has = |ngram| self.ngrams.binary_search(ngram).is_ok();
        ngrams.iter().all(has)
    }

    /// Serialises the embedding for the store. Parts that are cheap to derive again are left out.
    pub(super) fn to_bytes(&self) -> Vec<u8> {
        let vector = self.vector.iter().flat_map(|x| x.to_le_bytes());
        let tokens = self.token_bits.iter().flat_map(|bits| bits.to_le_bytes());
        vector.chain(tokens).collect()
    }

    /// Returns `None` unless the bytes are a valid embedding with this many dimensions.
    pub(super) fn from_bytes(text: &str, bytes: &[u8], dimensions: usize) -> Option<Self> {
        let (vector, tokens) = bytes.split_at_checked(dimensions * size_of::<f32>())?;
        let token_bytes = dimensions.div_ceil(u64::BITS as usize) * size_of::<u64>();
        let vector = vector.as_chunks().0.iter().map(|&x| f32::from_le_bytes(x));
        let vector: Box<[f32]> = vector.collect();
        let is_valid = tokens.len() % token_bytes == 0 && vector.iter().all(|x| x.abs() <= 1.0);
        let tokens = tokens.as_chunks().0.iter().map(|&x| u64::from_le_bytes(x));
        is_valid.then(|| Self::from_parts(text, vector, tokens.collect()))
    }
}

pub(super) fn ngrams(text: &str) -> Box<[u16]> {
    let mut ngrams = Vec::new();
    for word in text::words(truncate::head(text, text::MAX_TEXT_BYTES)).take(MAX_NGRAM_WORDS) {
        let letters: Vec<char> = format!(" {word} ").chars().collect();
        ngrams.extend(NGRAM_LENGTHS.flat_map(|n| letters.windows(n)).map(hash));
    }
    ngrams.sort_unstable();
    ngrams.dedup();
    ngrams.into()
}

/// Uses Fibonacci hashing which, unlike the standard hasher, gives the same result in every
/// release.
fn hash(letters: &[char]) -> u16 {
    let mix = |hash: u64, &letter| (hash ^ u64::from(letter)).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    (letters.iter().fold(0, mix) >> (u64::BITS - u16::BITS)) as u16
}

/// Returns a function for the cosine similarity of two texts' sets of n-grams. It takes the index of
/// a text, and that of an earlier one.
pub(super) fn ngram_similarities(texts: &[&Embedding]) -> impl Fn(usize, usize) -> f32 {
    let sets: Vec<&[u16]> = texts.iter().map(|it| &*it.ngrams).collect();
    let shared = shared_counts(&sets);
    move |later, earlier| {
        let pairs = (sets[later].len() * sets[earlier].len()).max(1);
        f32::from(shared[later * sets.len() + earlier]) / (pairs as f32).sqrt()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn embedding(text: &str) -> Embedding {
        Embedding::new(
            text,
            &[(&[3.0, 0.0], false), (&[0.0, -4.0], true)],
            Pooling::Mean,
        )
    }

    #[test]
    fn special_tokens_count_towards_the_vector_but_are_not_kept() {
        let embedding = embedding("hi");
        assert_eq!(*embedding.vector, [0.6, -0.8]);
        assert_eq!(embedding.tokens().len(), 1);
    }

    #[test]
    fn cls_pooling_takes_the_first_token() {
        let tokens: [(&[f32], _); 2] = [(&[3.0, 0.0], false), (&[0.0, -4.0], true)];
        assert_eq!(
            *Embedding::new("hi", &tokens, Pooling::Cls).vector,
            [1.0, 0.0]
        );
    }

    #[test]
    fn an_embedding_round_trips_through_bytes() {
        let bytes = embedding("hi").to_bytes();
        assert_eq!(
            Embedding::from_bytes("hi", &bytes, 2),
            Some(embedding("hi"))
        );
    }

    #[test]
    fn corrupt_bytes_are_rejected() {
        let bytes = embedding("hi").to_bytes();
        for corrupt in [&bytes[..5], &bytes[..bytes.len() - 1], &[0xFF; 16]] {
            assert_eq!(Embedding::from_bytes("hi", corrupt, 2), None);
        }
    }

    #[test]
    fn ngram_similarity_ignores_case_and_tolerates_inflection() {
        let texts = ["Refund!", "refund", "refunded", "?", "weather"].map(embedding);
        let texts = texts.each_ref();
        let similarity = ngram_similarities(&texts);
        assert_eq!(similarity(1, 0), 1.0);
        assert!(similarity(2, 0) > 0.6);
        assert_eq!((similarity(3, 0), similarity(4, 0)), (0.0, 0.0));
    }
}
