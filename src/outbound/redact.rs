//! Takes secrets out of text that came from elsewhere, before it is shown.

use std::sync::Arc;

use indexmap::IndexSet;
use secrecy::{ExposeSecret, SecretString};

use super::{parse_url, without_query};
use crate::json;
use crate::truncate;

/// What stands in place of a secret.
pub(crate) const REDACTED: &str = "<redacted>";
/// A shorter value, such as the "1" of a flag header, is no secret and stands in every text.
const SHORTEST_SECRET: usize = 4;
/// Servers quote the start of a wrong key; this much of it tells which key is meant.
const TELLING_PREFIX: usize = 10;
/// Enough of an upstream's own words to explain a failure.
const EXCERPT_CHARS: usize = 500;

/// A set of secrets, longest first.
#[derive(Clone, Debug, Default)]
pub(crate) struct Redactor(Arc<[SecretString]>);

impl Redactor {
    /// This set with more secrets.
    pub(crate) fn with<'a>(&self, secrets: impl IntoIterator<Item = &'a str>) -> Self {
        let forms = secrets.into_iter().flat_map(forms);
        let forms = forms.filter(|secret| secret.len() >= SHORTEST_SECRET);
        let mut all: Vec<SecretString> = forms.map(Into::into).collect();
        all.extend(self.0.iter().cloned());
        all.sort_by_key(|secret| std::cmp::Reverse(secret.expose_secret().len()));
        Self(all.into())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The text without any whole secret.
    pub(crate) fn clean(&self, text: &str) -> String {
        let secrets = self.0.iter().map(ExposeSecret::expose_secret);
        secrets.fold(text.to_owned(), |text, secret| {
            text.replace(secret, REDACTED)
        })
    }

    /// The start of an upstream's error text on one line, without even part of a secret.
    pub(crate) fn excerpt(&self, text: &str) -> String {
        let prefixes = || {
            let tokens = self.0.iter().map(ExposeSecret::expose_secret);
            tokens.filter_map(|secret| secret.get(..TELLING_PREFIX))
        };
        let telling =
            |word: &str| word.contains("****") || prefixes().any(|prefix| word.contains(prefix));
        let text = self.clean(text);
        let words = text.split(|c: char| c.is_whitespace() || c.is_control());
        let words = words.filter(|word| !word.is_empty());
        // Compact JSON is one word, of which only the telling string has to go.
        let safe = |word: &str| {
            let mark = ['"', ',', '{', '}'];
            let pieces = word.split_inclusive(mark).map(|piece| {
                let bare = piece.trim_end_matches(mark);
                [
                    if telling(bare) { REDACTED } else { bare },
                    &piece[bare.len()..],
                ]
            });
            pieces.flatten().collect::<String>()
        };
        let words: Vec<String> = words.map(safe).collect();
        truncate::preview(&words.join(" "), EXCERPT_CHARS).into_owned()
    }
}

/// The ways in which a secret may come to be written: whole, as the token of `Bearer token`,
/// inside a JSON string, and if it is a URL, as messages show one.
fn forms(secret: &str) -> IndexSet<String> {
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
    fn compact_json_loses_only_the_string_that_tells() {
        assert_eq!(
            Redactor::default().excerpt(r#"{"error":"declined","card":"****4242"}"#),
            r#"{"error":"declined","card":"<redacted>"}"#
        );
    }
}
