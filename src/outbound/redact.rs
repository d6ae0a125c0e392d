//! Removes secrets from text that came from another system, before the text is shown.

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard};

use indexmap::IndexSet;
use secrecy::{ExposeSecret, SecretString};
use url::form_urlencoded::byte_serialize;

use super::{parse_url, without_query};
use crate::json;
use crate::mutex::lock;
use crate::truncate;

/// The placeholder that replaces a secret.
pub(crate) const REDACTED: &str = "<redacted>";
/// A shorter value, such as the "1" of a flag header, is not a secret and would match almost any
/// text.
const MIN_SECRET_LEN: usize = 4;
/// Servers quote the start of a wrong key, and a prefix of this length is enough to identify it.
const IDENTIFYING_PREFIX_LEN: usize = 10;
/// Enough of an upstream's error text to explain a failure.
const MAX_EXCERPT_CHARS: usize = 500;
/// The placeholder that replaces binary data in a message.
pub(super) const NOT_TEXT: &str = "(binary data, or text that is not UTF-8)";
/// A token that has been replaced may still be valid, and calls that carry it may still be running.
const RECENT_TOKENS: usize = 4;

/// The spellings of each of the latest access tokens, newest first.
type RecentTokens = VecDeque<Vec<SecretString>>;

/// A set of secrets.
#[derive(Clone, Debug, Default)]
pub(crate) struct Redactor {
    /// Longest first.
    fixed: Arc<[SecretString]>,
    /// Shared by all copies, so that each of them knows a token as soon as it is issued.
    tokens: Option<Arc<Mutex<RecentTokens>>>,
}

impl Redactor {
    /// Returns an empty set that can take access tokens.
    pub(super) fn for_tokens() -> Self {
        Self {
            fixed: Arc::default(),
            tokens: Some(Arc::default()),
        }
    }

    /// Adds a token to this set and to its copies. Returns the spellings of all the recent tokens,
    /// longest first.
    pub(super) fn add_token(&self, token: &str) -> Arc<[SecretString]> {
        if let Some(mut recent) = self.lock_tokens() {
            recent.push_front(token_spellings(token));
            recent.truncate(RECENT_TOKENS);
        }
        longest_first(self.recent_tokens())
    }

    /// Returns a copy of this set with the secrets of `other` added, including its later tokens.
    pub(crate) fn and(&self, other: &Self) -> Self {
        Self {
            fixed: longest_first([&*self.fixed, &other.fixed].concat()),
            tokens: other.tokens.clone().or_else(|| self.tokens.clone()),
        }
    }

    /// Returns a copy of this set with more secrets added.
    pub(crate) fn with<'a>(&self, secrets: impl IntoIterator<Item = &'a str>) -> Self {
        let variants = secrets.into_iter().flat_map(variants);
        let variants = variants.filter(|secret| secret.len() >= MIN_SECRET_LEN);
        let mut all: Vec<SecretString> = variants.map(Into::into).collect();
        all.extend(self.fixed.iter().cloned());
        Self {
            fixed: longest_first(all),
            tokens: self.tokens.clone(),
        }
    }

    fn lock_tokens(&self) -> Option<MutexGuard<'_, RecentTokens>> {
        let tokens = self.tokens.as_ref()?;
        Some(lock(tokens))
    }

    fn recent_tokens(&self) -> Vec<SecretString> {
        let recent = self.lock_tokens();
        recent.map_or_else(Vec::new, |it| it.iter().flatten().cloned().collect())
    }

    /// Returns all the secrets as of now, longest first.
    fn secrets(&self) -> Arc<[SecretString]> {
        if self.tokens.is_none() {
            return Arc::clone(&self.fixed);
        }
        longest_first([&*self.fixed, &self.recent_tokens()].concat())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.fixed.is_empty() && self.tokens.is_none()
    }

    /// Replaces every complete occurrence of a secret in the text.
    pub(crate) fn clean(&self, text: &str) -> String {
        self.secrets().iter().fold(text.to_owned(), |text, secret| {
            text.replace(secret.expose_secret(), REDACTED)
        })
    }

    /// Returns the start of an upstream's error text on one line, with partial secrets removed as
    /// well as complete ones. Binary data is described instead of quoted.
    pub(crate) fn excerpt(&self, text: &str) -> String {
        if is_binary(text) {
            return NOT_TEXT.into();
        }
        let secrets = self.secrets();
        let prefixes = || {
            let tokens = secrets.iter().map(ExposeSecret::expose_secret);
            tokens.filter_map(|secret| secret.get(..IDENTIFYING_PREFIX_LEN))
        };
        let reveals_secret =
            |word: &str| word.contains("****") || prefixes().any(|prefix| word.contains(prefix));
        let text = self.clean(text).replace(char::REPLACEMENT_CHARACTER, "?");
        let words = text.split(|c: char| c.is_whitespace() || c.is_control());
        let words = words.filter(|word| !word.is_empty());
        // Compact JSON has no spaces, so words are split further in order to redact only the string
        // that reveals a secret.
        let redact_word = |word: &str| {
            let delimiters = ['"', ',', '{', '}'];
            let pieces = word.split_inclusive(delimiters).map(|piece| {
                let content = piece.trim_end_matches(delimiters);
                [
                    if reveals_secret(content) {
                        REDACTED
                    } else {
                        content
                    },
                    &piece[content.len()..],
                ]
            });
            pieces.flatten().collect::<String>()
        };
        let words: Vec<String> = words.map(redact_word).collect();
        truncate::preview(&words.join(" "), MAX_EXCERPT_CHARS).into_owned()
    }
}

fn longest_first(mut secrets: Vec<SecretString>) -> Arc<[SecretString]> {
    secrets.sort_by_key(|secret| Reverse(secret.expose_secret().len()));
    secrets.into()
}

/// Whether the start of a text, which was decoded with replacement characters, is mostly not text.
/// Half of compressed data does not decode, whereas a page in Latin-1 loses only its accents.
pub(super) fn is_binary(text: &str) -> bool {
    const ESCAPE: char = '\x1b';
    let is_odd = |c: char| {
        c == char::REPLACEMENT_CHARACTER || (c.is_control() && !c.is_whitespace() && c != ESCAPE)
    };
    let start = || text.chars().take(MAX_EXCERPT_CHARS);
    start().filter(|&c| is_odd(c)).count() * 10 > start().count()
}

/// Returns a token as it is, as a URL holds it, and as the JSON encoders of PHP, .NET and Java
/// escape the characters of base64.
fn token_spellings(token: &str) -> Vec<SecretString> {
    let escaped = json_escaped(token);
    let spellings = IndexSet::from([
        token.to_owned(),
        byte_serialize(token.as_bytes()).collect(),
        escaped.clone(),
        escaped.replace('/', r"\/"),
        escaped.replace('+', r"\u002B"),
        escaped.replace('=', r"\u003d"),
    ]);
    let spellings = spellings
        .into_iter()
        .filter(|it| it.len() >= MIN_SECRET_LEN);
    spellings.map(Into::into).collect()
}

/// Returns the variants in which a secret may appear: unchanged, as the token of `Bearer token`,
/// escaped inside a JSON string and, if it is a URL, as messages format it.
fn variants(secret: &str) -> IndexSet<String> {
    let secret = secret.trim();
    let token = secret.split_whitespace().last().unwrap_or_default();
    let escaped = json_escaped(secret);
    let url = parse_url(secret).map(|url| without_query(&url));
    let url = url.as_deref().unwrap_or_default().trim_end_matches('/');
    [secret, token, &escaped, url].map(String::from).into()
}

/// Returns the text as it appears between the quotes of a JSON string.
fn json_escaped(text: &str) -> String {
    let literal = json::raw(&text);
    literal.get()[1..literal.get().len() - 1].to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_removed_whole_masked_or_cut_short() {
        let redactor = Redactor::default().with(["Bearer sk-live-abcdefgh1234", "1"]);
        let text = "401: sk-live-abcdefgh1234,\n sk-li****1234 or sk-live-abcd... is wrong";
        assert_eq!(
            redactor.excerpt(text),
            "401: <redacted>, <redacted> or <redacted> is wrong"
        );
    }

    #[test]
    fn a_secret_is_found_as_a_url_without_its_query_and_inside_json() {
        let redactor = Redactor::default().with(["HTTP://Host:80/s/k3y/?a=b", r#"pa"ss"#]);
        assert_eq!(
            redactor.clean(r#"tried http://host/s/k3y/card with {"p":"pa\"ss"}"#),
            r#"tried <redacted>/card with {"p":"<redacted>"}"#
        );
    }

    #[test]
    fn a_copy_knows_the_tokens_that_are_issued_later_in_each_spelling() {
        let tokens = Redactor::for_tokens();
        let copy = Redactor::default().with(["fixed"]).and(&tokens);
        tokens.add_token("a/b+c=");
        assert_eq!(
            copy.clean(r"fixed a/b+c= a\/b+c= a%2Fb%2Bc%3D a/b\u002Bc= a/b+c\u003d"),
            [REDACTED; 6].join(" ")
        );
    }

    #[test]
    fn binary_data_is_described_and_damaged_text_is_quoted() {
        let excerpt = |bytes: &[u8]| Redactor::default().excerpt(&String::from_utf8_lossy(bytes));
        assert_eq!(excerpt(b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"), NOT_TEXT);
        assert_eq!(excerpt(b"n\0o\0"), NOT_TEXT);
        assert_eq!(excerpt(b"Le caf\xe9 est\r\nvide"), "Le caf? est vide");
    }

    #[test]
    fn compact_json_loses_only_the_string_that_reveals_a_secret() {
        assert_eq!(
            Redactor::default().excerpt(r#"{"error":"declined","card":"****4242"}"#),
            r#"{"error":"declined","card":"<redacted>"}"#
        );
    }
}
