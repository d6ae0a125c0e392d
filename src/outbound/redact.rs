//! Removes secrets from text that came from another system, before the text is shown.

use std::sync::Arc;

use indexmap::IndexSet;
use secrecy::{ExposeSecret, SecretString};

use super::{parse_url, without_query};
use crate::json;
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

/// A set of secrets, longest first.
#[derive(Clone, Debug, Default)]
pub(crate) struct Redactor(Arc<[SecretString]>);

impl Redactor {
    /// Returns a copy of this set with more secrets added.
    pub(crate) fn with<'a>(&self, secrets: impl IntoIterator<Item = &'a str>) -> Self {
        let variants = secrets.into_iter().flat_map(variants);
        let variants = variants.filter(|secret| secret.len() >= MIN_SECRET_LEN);
        let mut all: Vec<SecretString> = variants.map(Into::into).collect();
        all.extend(self.0.iter().cloned());
        all.sort_by_key(|secret| std::cmp::Reverse(secret.expose_secret().len()));
        Self(all.into())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Replaces every complete occurrence of a secret in the text.
    pub(crate) fn clean(&self, text: &str) -> String {
        let secrets = self.0.iter().map(ExposeSecret::expose_secret);
        secrets.fold(text.to_owned(), |text, secret| {
            text.replace(secret, REDACTED)
        })
    }

    /// Returns the start of an upstream's error text on one line, with partial secrets removed as
    /// well as complete ones.
    pub(crate) fn excerpt(&self, text: &str) -> String {
        let prefixes = || {
            let tokens = self.0.iter().map(ExposeSecret::expose_secret);
            tokens.filter_map(|secret| secret.get(..IDENTIFYING_PREFIX_LEN))
        };
        let reveals_secret =
            |word: &str| word.contains("****") || prefixes().any(|prefix| word.contains(prefix));
        let text = self.clean(text);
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

/// Returns the variants in which a secret may appear: unchanged, as the token of `Bearer token`,
/// escaped inside a JSON string and, if it is a URL, as messages format it.
fn variants(secret: &str) -> IndexSet<String> {
    let secret = secret.trim();
    let token = secret.split_whitespace().last().unwrap_or_default();
    let literal = json::raw(&secret);
    let escaped = &literal.get()[1..literal.get().len() - 1];
    let url = parse_url(secret).map(|url| without_query(&url));
    let url = url.as_deref().unwrap_or_default().trim_end_matches('/');
    [secret, token, escaped, url].map(String::from).into()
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
    fn compact_json_loses_only_the_string_that_reveals_a_secret() {
        assert_eq!(
            Redactor::default().excerpt(r#"{"error":"declined","card":"****4242"}"#),
            r#"{"error":"declined","card":"<redacted>"}"#
        );
    }
}
