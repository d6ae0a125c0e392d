//! What is kept of an encoded text: its meaning, that of each token, and its spelling.

use std::slice::ChunksExact;

use super::algebra::{direction, signs};
use super::text;
use crate::truncate;

/// Runs of this many letters match across inflections and typing errors.
const GRAM_LENGTHS: std::ops::RangeInclusive<usize> = 3..=5;
/// About what the encoder reads of a text; it bounds the cost of comparing spellings.
const SPELLED_WORDS: usize = 96;

#[derive(Debug, PartialEq)]
pub(super) struct Encoding {
    /// The mean of the tokens' vectors, at unit length.
    pub vector: Box<[f32]>,
    /// The signs of `vector`.
    pub signs: Box<[u64]>,
    /// The signs of each token's vector, one token after another.
    tokens: Box<[u64]>,
    /// The hashes of the words' character n-grams, each once.
    grams: Box<[u16]>,
}

impl Encoding {
    /// From the encoder's output: each token's vector, and whether the token is part of the
    /// text rather than a marker around it.
    pub(super) fn new(text: &str, tokens: &[(&[f32], bool)]) -> Self {
        let vector = direction(tokens.iter().map(|&(vector, _)| (vector, 1.0)));
        let own = tokens.iter().filter(|(_, own)| *own);
        Self::assemble(text, vector, own.flat_map(|(v, _)| signs(v)).collect())
    }

    fn assemble(text: &str, vector: Box<[f32]>, tokens: Box<[u64]>) -> Self {
        Self {
            signs: signs(&vector).collect(),
            vector,
            tokens,
            grams: grams(text),
        }
    }

    pub(super) fn tokens(&self) -> ChunksExact<'_, u64> {
        self.tokens.chunks_exact(self.signs.len())
    }

    /// The stored form. It leaves out what is quickly derived from the text again.
    pub(super) fn to_bytes(&self) -> Vec<u8> {
        let vector = self.vector.iter().flat_map(|x| x.to_le_bytes());
        let tokens = self.tokens.iter().flat_map(|bits| bits.to_le_bytes());
        vector.chain(tokens).collect()
    }

    /// `None` unless the bytes are an encoding with this many dimensions.
    pub(super) fn from_bytes(text: &str, bytes: &[u8], dimensions: usize) -> Option<Self> {
        let (vector, tokens) = bytes.split_at_checked(dimensions * size_of::<f32>())?;
        let token_bytes = dimensions.div_ceil(u64::BITS as usize) * size_of::<u64>();
        let vector = vector.as_chunks().0.iter().map(|&x| f32::from_le_bytes(x));
        let vector: Box<[f32]> = vector.collect();
        let sound = tokens.len() % token_bytes == 0 && vector.iter().all(|x| x.abs() <= 1.0);
        let tokens = tokens.as_chunks().0.iter().map(|&x| u64::from_le_bytes(x));
        sound.then(|| Self::assemble(text, vector, tokens.collect()))
    }
}

fn grams(text: &str) -> Box<[u16]> {
    let mut grams = Vec::new();
    for word in text::words(truncate::head(text, text::MAX_TEXT_BYTES)).take(SPELLED_WORDS) {
        let letters: Vec<char> = format!(" {word} ").chars().collect();
        grams.extend(GRAM_LENGTHS.flat_map(|n| letters.windows(n)).map(hash));
    }
    grams.sort_unstable();
    grams.dedup();
    grams.into()
}

/// Fibonacci hashing: unlike the standard hasher, it is the same in every release.
fn hash(letters: &[char]) -> u16 {
    let mix = |hash: u64, &letter| (hash ^ u64::from(letter)).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    (letters.iter().fold(0, mix) >> (u64::BITS - u16::BITS)) as u16
}

/// Compares the spelling of one text with that of many others.
pub(super) struct Spelling<'a> {
    grams: &'a [u16],
    /// By hash: 1 for those in `grams`.
    present: Vec<u8>,
}

impl<'a> Spelling<'a> {
    pub(super) fn of(text: &'a Encoding) -> Self {
        let mut spelling = Self {
            grams: &[],
            present: vec![0; 1 << u16::BITS],
        };
        spelling.switch_to(text);
        spelling
    }

    pub(super) fn switch_to(&mut self, text: &'a Encoding) {
        for (grams, mark) in [(self.grams, 0), (&text.grams, 1)] {
            for &gram in grams {
                self.present[usize::from(gram)] = mark;
            }
        }
        self.grams = &text.grams;
    }

    /// The cosine of the two sets of n-grams.
    pub(super) fn likeness(&self, other: &Encoding) -> f32 {
        let present = &self.present[..1 << u16::BITS];
        let mut shared = 0;
        for &gram in &other.grams {
            shared += present[gram as usize] as u32;
        }
        shared as f32 / ((self.grams.len() * other.grams.len()).max(1) as f32).sqrt()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn encoding(text: &str) -> Encoding {
        Encoding::new(text, &[(&[3.0, 0.0], false), (&[0.0, -4.0], true)])
    }

    #[test]
    fn markers_count_for_the_vector_but_are_no_tokens() {
        let encoding = encoding("hi");
        assert_eq!(*encoding.vector, [0.6, -0.8]);
        assert_eq!(encoding.tokens().len(), 1);
    }

    #[test]
    fn an_encoding_comes_back_from_its_bytes() {
        let bytes = encoding("hi").to_bytes();
        assert_eq!(Encoding::from_bytes("hi", &bytes, 2), Some(encoding("hi")));
    }

    #[test]
    fn damaged_bytes_are_no_encoding() {
        let bytes = encoding("hi").to_bytes();
        for damaged in [&bytes[..5], &bytes[..bytes.len() - 1], &[0xFF; 16]] {
            assert_eq!(Encoding::from_bytes("hi", damaged, 2), None);
        }
    }

    #[test]
    fn spelling_ignores_case_and_survives_inflection() {
        let (refund, weather) = (encoding("Refund!"), encoding("weather"));
        let mut spelling = Spelling::of(&refund);
        assert_eq!(spelling.likeness(&encoding("refund")), 1.0);
        assert!(spelling.likeness(&encoding("refunded")) > 0.6);
        assert_eq!(spelling.likeness(&encoding("?")), 0.0);
        spelling.switch_to(&weather);
        assert_eq!(spelling.likeness(&refund), 0.0);
    }
}
