//! Removes secrets from text that came from another system, before the text is shown.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use indexmap::IndexSet;
use secrecy::{ExposeSecret, SecretString};
use url::form_urlencoded;

use super::credential_fields::{credentials_in, looks_like_key};
use super::{parse_url, without_query};
use crate::json;
use crate::mutex::lock;
use crate::truncate;

/// The placeholder that replaces a secret.
pub(crate) const REDACTED: &str = "<redacted>";
/// A shorter value is not a secret, and would match almost any text.
const MIN_SECRET_LEN: usize = 4;
/// A shorter word or number, such as the key `ollama`, also appears in answers for other reasons.
const MIN_PLAIN_LEN: usize = 8;
/// Servers quote the start of a wrong key, and a prefix of this length is enough to identify it.
const IDENTIFYING_PREFIX_LEN: usize = 10;
/// Enough of an upstream's error text to explain a failure.
const MAX_EXCERPT_CHARS: usize = 500;
/// The placeholder that replaces binary data in a message.
pub(super) const NOT_TEXT: &str = "(binary data, or text that is not UTF-8)";
/// A token that has been replaced may still be valid, and calls that carry it may still be running.
const RECENT_TOKENS: usize = 4;

/// One spelling of a secret.
#[derive(Clone, Debug)]
struct Secret {
    text: SecretString,
    /// False for a value that is only kept out of messages, such as a URL's query.
    is_credential: bool,
}

impl Secret {
    fn is_removed_from_answers(&self) -> bool {
        let text = self.text.expose_secret();
        let is_mixed = text.contains(char::is_alphabetic) && text.contains(char::is_numeric);
        self.is_credential && (is_mixed || text.len() >= MIN_PLAIN_LEN)
    }
}

/// The spellings of each of the latest access tokens, newest first.
type RecentTokens = VecDeque<Arc<[Secret]>>;

/// A set of secrets.
#[derive(Clone, Debug, Default)]
pub(crate) struct Redactor {
    fixed: Arc<[Secret]>,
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

    /// Adds a token to this set and to its copies.
    pub(super) fn add_token(&self, token: &str) {
        if let Some(tokens) = &self.tokens {
            let mut recent = lock(tokens);
            let token = Self::default().with_credentials([token]);
            recent.push_front(token.for_answers().fixed);
            recent.truncate(RECENT_TOKENS);
        }
    }

    /// Returns a copy of this set with the secrets of `other` added, including its later tokens.
    pub(crate) fn and(&self, other: &Self) -> Self {
        Self {
            fixed: [&*self.fixed, &other.fixed].concat().into(),
            tokens: other.tokens.clone().or_else(|| self.tokens.clone()),
        }
    }

    /// Adds values that are kept out of messages, but are not known to be credentials.
    pub(crate) fn with<'a>(&self, secrets: impl IntoIterator<Item = &'a str>) -> Self {
        self.with_secrets(secrets, false)
    }

    pub(crate) fn with_credentials<'a>(&self, secrets: impl IntoIterator<Item = &'a str>) -> Self {
        self.with_secrets(secrets, true)
    }

    /// Adds the credentials among these names and values, such as a request's headers. Any other value
    /// that may be one is kept out of messages.
    pub(crate) fn with_fields<'a>(
        &self,
        fields: impl IntoIterator<Item = (&'a str, &'a str)>,
    ) -> Self {
        let (mut possible_keys, mut credentials) = (Vec::new(), Vec::new());
        for (name, value) in fields {
            possible_keys.extend(looks_like_key(value).then_some(value));
            credentials.extend(credentials_in(name, value));
        }
        self.with(possible_keys).with_credentials(credentials)
    }

    /// Adds a URL's query. Servers echo it in their errors, and a key in it can have any name.
    pub(crate) fn with_query(&self, query: Option<&str>) -> Self {
        let query = query.unwrap_or_default();
        let decoded: Vec<_> = form_urlencoded::parse(query.as_bytes()).collect();
        self.with(query.split('&'))
            .with_fields(query.split('&').filter_map(|pair| pair.split_once('=')))
            .with_fields(decoded.iter().map(|(name, value)| (&**name, &**value)))
    }

    fn with_secrets<'a>(
        &self,
        secrets: impl IntoIterator<Item = &'a str>,
        is_credential: bool,
    ) -> Self {
        let added = secrets.into_iter().flat_map(spellings).map(|text| Secret {
            text: text.into(),
            is_credential,
        });
        Self {
            fixed: self.fixed.iter().cloned().chain(added).collect(),
            tokens: self.tokens.clone(),
        }
    }

    /// Returns the part of this set that is removed from answers too, and not only from messages.
    pub(crate) fn for_answers(&self) -> Self {
        let kept = self.fixed.iter().filter(|it| it.is_removed_from_answers());
        Self {
            fixed: kept.cloned().collect(),
            tokens: self.tokens.clone(),
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.fixed.is_empty() && self.tokens.is_none()
    }

    fn for_each_secret(&self, visit: impl FnMut(&Secret)) {
        let tokens = self.tokens.as_ref().map(|tokens| lock(tokens).clone());
        let tokens = tokens.iter().flatten().flat_map(|token| token.iter());
        self.fixed.iter().chain(tokens).for_each(visit);
    }

    /// Returns where the text has secrets, in order and with overlapping ones merged. A credential
    /// also counts if only its first `min_prefix` bytes or more are there.
    fn find(&self, text: &str, min_prefix: usize) -> Vec<Range<usize>> {
        let mut found = Vec::new();
        self.for_each_secret(|secret| {
            let whole = secret.text.expose_secret();
            let needle = if secret.is_credential {
                truncate::head(whole, min_prefix)
            } else {
                whole
            };
            found.extend(text.match_indices(needle).map(|(start, _)| {
                let pairs = text[start..].chars().zip(whole.chars());
                let same = pairs.take_while(|(a, b)| a == b).map(|(a, _)| a.len_utf8());
                start..start + same.sum::<usize>()
            }));
        });
        found.sort_by_key(|range| range.start);
        found.dedup_by(|next, kept| {
            let overlaps = next.start < kept.end;
            if overlaps {
                kept.end = kept.end.max(next.end);
            }
            overlaps
        });
        found
    }

    pub(crate) fn is_in(&self, text: &str) -> bool {
        !self.find(text, usize::MAX).is_empty()
    }

    /// Replaces every complete occurrence of a secret in the text.
    pub(crate) fn clean(&self, text: &str) -> String {
        replace(text, self.find(text, usize::MAX))
    }

    /// Like [`Self::clean`], and also replaces a credential that was cut short.
    pub(crate) fn clean_error(&self, text: &str) -> String {
        replace(text, self.find(text, IDENTIFYING_PREFIX_LEN))
    }

    /// Like [`Self::clean`], for the unsent part of a stream. An end that may turn out to be the start
    /// of a secret stays in `held`, so the results add up to a prefix of the whole cleaned text.
    pub(crate) fn take_safe_start(&self, held: &mut String) -> String {
        let mut safe = held.len();
        self.for_each_secret(|secret| {
            let secret = secret.text.expose_secret();
            let tail = truncate::tail(held, secret.len() - 1);
            let mut ends = tail.char_indices().map(|(start, _)| &tail[start..]);
            if let Some(end) = ends.find(|end| secret.starts_with(end)) {
                safe = safe.min(held.len() - end.len());
            }
        });
        let mut found = self.find(held, usize::MAX);
        while let Some(unfinished) = found.pop_if(|range| range.end > safe) {
            safe = safe.min(unfinished.start);
        }
        replace(held.drain(..safe).as_str(), found)
    }

    /// Returns the start of an upstream's error text on one line, without secrets. Binary data is
    /// described instead of quoted.
    pub(crate) fn excerpt(&self, text: &str) -> String {
        if is_binary(text) {
            return NOT_TEXT.into();
        }
        let text = self.clean_error(text);
        let text = text.replace(char::REPLACEMENT_CHARACTER, "?");
        let words = text.split(|c: char| c.is_whitespace() || c.is_control());
        let words: Vec<&str> = words.filter(|word| !word.is_empty()).collect();
        truncate::preview(&words.join(" "), MAX_EXCERPT_CHARS).into_owned()
    }
}

fn replace(text: &str, ranges: Vec<Range<usize>>) -> String {
    let mut replaced = String::new();
    let mut copied = 0;
    for range in ranges {
        replaced.extend([&text[copied..range.start], REDACTED]);
        copied = range.end;
    }
    replaced + &text[copied..]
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

/// Returns a secret as it is, as a URL holds it, as JSON encoders escape it (those of PHP, .NET and
/// Java also escape characters of base64) and, if it is a URL, as messages format it.
fn spellings(secret: &str) -> IndexSet<String> {
    let secret = secret.trim();
    if secret.len() < MIN_SECRET_LEN {
        return IndexSet::new();
    }
    let escaped = json::escaped(secret);
    let mut spellings = IndexSet::from([
        secret.to_owned(),
        form_urlencoded::byte_serialize(secret.as_bytes()).collect(),
        escaped.clone(),
        escaped.replace('/', r"\/"),
        escaped.replace('+', r"\u002B"),
        escaped.replace('=', r"\u003d"),
    ]);
    let url = parse_url(secret).map(|url| without_query(&url));
    spellings.extend(url.map(|url| url.trim_end_matches('/').to_owned()));
    spellings
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_key_is_removed_from_an_error_whole_or_cut_short() {
        let headers = [("Authorization", "Key sk-live-abcdefgh1234"), ("key", "1")];
        let redactor = Redactor::default().with_fields(headers);
        let text = "401: sk-live-abcdefgh1234,\n or sk-live-abcd... is wrong";
        assert_eq!(
            redactor.excerpt(text),
            "401: <redacted>, or <redacted>... is wrong"
        );
    }

    #[test]
    fn a_query_is_kept_out_of_errors_and_only_its_credentials_out_of_answers() {
        let redactor = Redactor::default().with_query(Some("api-version=2024-10&key=hush-hush"));
        let text = "api-version in /?api-version=2024-10 with hush-hush";
        assert_eq!(
            redactor.excerpt(text),
            "api-version in /?<redacted> with <redacted>"
        );
        assert_eq!(
            redactor.for_answers().clean(text),
            "api-version in /?api-version=2024-10 with <redacted>"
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
        tokens.add_token("a/b+c1=");
        assert_eq!(
            copy.clean(r"fixed a/b+c1= a\/b+c1= a%2Fb%2Bc1%3D a/b\u002Bc1= a/b+c1\u003d"),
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
    fn a_stream_is_held_back_only_at_a_possible_start_of_a_secret() {
        let redactor = Redactor::default().with(["abab-abab-12"]);
        let mut held = String::new();
        for (piece, sent) in [("a one\n", "a one\n"), ("a crab", "a cr"), ("s", "abs")] {
            held += piece;
            assert_eq!(redactor.take_safe_start(&mut held), sent);
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_cleaned_stream_does_not_depend_on_where_its_pieces_end(
            text in "(abab-abab-12|abab-|ab|a|é|12){0,12}",
            size in 1..20usize,
        ) {
            let secrets = ["abab-abab-12", "12éab", "abab"];
            let redactor = Redactor::default().with(secrets);
            let (mut held, mut sent) = (String::new(), String::new());
            for piece in Vec::from_iter(text.chars()).chunks(size) {
                held.extend(piece);
                sent += &redactor.take_safe_start(&mut held);
            }
            sent += &redactor.clean(&held);
            prop_assert!(secrets.iter().all(|secret| !sent.contains(secret)));
            prop_assert_eq!(sent, redactor.clean(&text));
        }
    }
}
