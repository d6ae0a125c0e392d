//! Removes access tokens from a reply's body as it arrives. A server that echoes its request would
//! otherwise hand the router's token to the caller, in an answer or in an agent card.

use std::sync::Arc;

use bytes::Bytes;
use memchr::{memchr_iter, memmem};
use secrecy::{ExposeSecret, SecretString};

use super::REDACTED;

/// A shorter token could be an ordinary word, and replacing it would corrupt answers.
const MIN_TOKEN_BYTES: usize = 8;

/// Travels in a response's extensions to the reader of its body.
#[derive(Clone)]
pub(super) struct EchoFilter {
    /// Longest first.
    tokens: Arc<[SecretString]>,
    /// The end of the last chunk, which may turn out to be the start of a token.
    held: Vec<u8>,
}

impl EchoFilter {
    pub(super) fn new(tokens: Arc<[SecretString]>) -> Self {
        Self {
            tokens,
            held: Vec::new(),
        }
    }

    /// Returns the bytes that are safe to pass on, which may be none.
    pub(super) fn push(&mut self, chunk: &[u8]) -> Bytes {
        let mut data = std::mem::take(&mut self.held);
        data.extend_from_slice(chunk);
        let data = self.tokens().fold(data, replace);
        let starts = self.tokens().filter_map(|it| unfinished_start(&data, it));
        let safe = starts.min().unwrap_or(data.len());
        self.held = data[safe..].to_vec();
        Bytes::from(data).slice(..safe)
    }

    /// Returns what was still held when the body ended.
    pub(super) fn finish(&mut self) -> Option<Bytes> {
        (!self.held.is_empty()).then(|| std::mem::take(&mut self.held).into())
    }

    fn tokens(&self) -> impl Iterator<Item = &[u8]> {
        let tokens = self.tokens.iter().map(|it| it.expose_secret().as_bytes());
        tokens.filter(|token| token.len() >= MIN_TOKEN_BYTES)
    }
}

fn replace(data: Vec<u8>, token: &[u8]) -> Vec<u8> {
    if data.len() < token.len() {
        return data;
    }
    let mut replaced = Vec::new();
    let mut copied = 0;
    for start in memmem::find_iter(&data, token) {
        replaced.extend_from_slice(&data[copied..start]);
        replaced.extend_from_slice(REDACTED.as_bytes());
        copied = start + token.len();
    }
    if copied == 0 {
        return data;
    }
    replaced.extend_from_slice(&data[copied..]);
    replaced
}

/// Returns the first index from which the rest of `data` is the start of the token.
fn unfinished_start(data: &[u8], token: &[u8]) -> Option<usize> {
    let earliest = data.len().saturating_sub(token.len() - 1);
    memchr_iter(token[0], &data[earliest..])
        .map(|offset| earliest + offset)
        .find(|&start| token.starts_with(&data[start..]))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const TOKEN: &str = "abab-abab-12";

    fn filter() -> EchoFilter {
        EchoFilter::new([TOKEN.into(), "short".into()].into())
    }

    #[test]
    fn only_a_possible_start_of_a_token_is_held_back() {
        let mut filter = filter();
        assert_eq!(filter.push(b"a short one\n"), "a short one\n");
        assert_eq!(filter.push(b"a crab"), "a cr");
        assert_eq!(filter.push(b"s"), "abs");
        assert_eq!(filter.finish(), None);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn the_result_does_not_depend_on_where_the_chunks_end(
            body in "(abab-abab-12|abab-|ab|a| |12){0,12}",
            size in 1..20usize,
        ) {
            let mut filter = filter();
            let mut read = Vec::new();
            for chunk in body.as_bytes().chunks(size) {
                read.extend(filter.push(chunk));
            }
            read.extend(filter.finish().unwrap_or_default());
            prop_assert_eq!(str::from_utf8(&read).unwrap(), body.replace(TOKEN, REDACTED));
        }
    }
}
