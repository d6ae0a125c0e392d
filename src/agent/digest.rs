//! Hashes that are the same in every process and every release.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde::Serialize;
use sha2::{Digest, Sha256};
use unicode_normalization::UnicodeNormalization;
use uuid::Uuid;

use super::{Content, name_key};
use crate::json;

/// Identifies an input, regardless of letter case, spacing, the Unicode encoding of accents, and the
/// order of an object's fields.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct TextKey([u8; 16]);

impl TextKey {
    pub(crate) fn of(input: &Content) -> Self {
        if let Some(text) = input.as_text() {
            return Self::of_text(text);
        }
        let mut object = input.to_value();
        object.sort_all_objects();
        Self::of_text(json::raw(&object).get())
    }

    pub(crate) fn of_text(text: &str) -> Self {
        let words: Vec<&str> = text.split_whitespace().collect();
        let normalized: String = words.join(" ").to_lowercase().nfc().collect();
        Self(short_digest(&[normalized.as_bytes()]))
    }

    /// Returns an id for this text as something of `owner`'s.
    pub(crate) fn id_for(self, owner: &str) -> String {
        Uuid::from_bytes(short_digest(&[&self.0, owner.as_bytes()])).to_string()
    }
}

pub(crate) fn stable_hash(value: &impl Serialize) -> u64 {
    u64::from_le_bytes(short_digest(&[json::raw(value).get().as_bytes()]))
}

pub(crate) const NAME_DIGEST_LENGTH: usize = 9;

/// Identifies an agent in a few characters that any id may hold. A name may be longer, and hold others.
pub(crate) fn name_digest(name: &str) -> String {
    let digest: [u8; 7] = short_digest(&[name_key(name).as_bytes()]);
    BASE64_URL_SAFE_NO_PAD.encode(digest)[..NAME_DIGEST_LENGTH].to_owned()
}

fn short_digest<const N: usize>(parts: &[&[u8]]) -> [u8; N] {
    let digest = parts.iter().fold(Sha256::new(), Digest::chain_update);
    let digest = digest.finalize();
    std::array::from_fn(|index| digest[index])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_same_text_may_differ_in_case_spacing_and_accent_encoding() {
        let key = |body: &str| TextKey::of(&Content::from_body(body));
        assert_eq!(key("Un caf\u{e9}, svp"), key(" un  CAFE\u{301},\r\nsvp\n"));
        assert_eq!(key(r#"{"a": "\u00e9", "b": 1}"#), key(r#"{"b":1,"a":"é"}"#));
        assert_ne!(key("a bc"), key("ab c"));
    }
}
