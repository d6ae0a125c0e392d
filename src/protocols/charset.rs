//! Decodes the body of a reply by its byte order mark or its declared charset. The default is
//! UTF-8.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8, WINDOWS_1252};
use hyper::header::{CONTENT_TYPE, HeaderMap};
use mime::Mime;

use crate::dispatch::{CallError, CallErrorCode};
use crate::truncate;

/// How much of an unknown label an error quotes.
const MAX_LABEL_BYTES: usize = 40;

/// The `charset` parameter of a reply's `Content-Type`.
pub(super) enum Charset {
    Undeclared,
    Known(&'static Encoding),
    /// Read as UTF-8, which is what labels such as `utf8mb4` and `binary` mean in practice.
    Unknown(String),
}

impl Charset {
    pub(super) fn from_headers(headers: &HeaderMap) -> Self {
        let parsed = parameterised_media_type(headers);
        let Some(label) = parsed.as_ref().and_then(|it| it.get_param(mime::CHARSET)) else {
            return Self::Undeclared;
        };
        match Encoding::for_label_no_replacement(label.as_str().as_bytes()) {
            Some(encoding) => Self::Known(encoding),
            None => Self::Unknown(truncate::head(label.as_str(), MAX_LABEL_BYTES).to_owned()),
        }
    }

    /// Decodes a whole body. UTF-8 is borrowed and not copied.
    pub(super) fn decode<'a>(&self, body: &'a [u8]) -> Result<Cow<'a, str>, CallError> {
        let (mut encoding, content) = self.split_bom(body);
        // ISO-8859-1 and US-ASCII are both labels of this encoding. Many servers declare one of
        // them by default while sending UTF-8, which would be garbled without any error.
        if encoding == WINDOWS_1252 && str::from_utf8(content).is_ok() {
            encoding = UTF_8;
        }
        let text = encoding.decode_without_bom_handling_and_without_replacement(content);
        text.ok_or_else(|| {
            let declared = match self {
                Self::Unknown(label) => format!("declares the unknown charset {label:?} and "),
                _ => String::new(),
            };
            let message = format!(
                "its reply {declared}is not valid {}; text must be in UTF-8, or in the charset \
                 that its Content-Type declares",
                encoding.name()
            );
            CallError::of(CallErrorCode::BadReply, message)
        })
    }

    /// Returns the text in a partly received body that [`Self::decode`] will leave unchanged,
    /// without the first `skip` bytes of that text. It ends before a character that is incomplete
    /// or malformed, and is empty if any byte needs conversion, so it is safe to stream.
    pub(super) fn verbatim_text<'a>(&self, received: &'a [u8], skip: usize) -> &'a str {
        let (encoding, content) = self.split_bom(received);
        let rest = &content[skip..];
        let length = if encoding == UTF_8 {
            Encoding::utf8_valid_up_to(rest)
        } else if encoding.is_ascii_compatible() && rest.is_ascii() {
            rest.len()
        } else {
            0
        };
        str::from_utf8(&rest[..length]).unwrap_or_default()
    }

    /// Returns the encoding and the bytes after any byte order mark, which overrides the header.
    fn split_bom<'a>(&self, body: &'a [u8]) -> (&'static Encoding, &'a [u8]) {
        match (Encoding::for_bom(body), self) {
            (Some((encoding, bom_length)), _) => (encoding, &body[bom_length..]),
            (None, Self::Known(encoding)) => (encoding, body),
            (None, _) => (UTF_8, body),
        }
    }
}

/// Returns the `Content-Type` header without its parameters. It is empty if there is none.
pub(super) fn media_type(headers: &HeaderMap) -> &str {
    let value = headers.get(CONTENT_TYPE).map(|value| value.as_bytes());
    let value = str::from_utf8(value.unwrap_or_default()).unwrap_or_default();
    value.split(';').next().unwrap_or_default().trim()
}

/// Parses the `Content-Type` header if it has parameters. Most replies have none.
fn parameterised_media_type(headers: &HeaderMap) -> Option<Mime> {
    let value = headers.get(CONTENT_TYPE)?.to_str().ok()?;
    if !value.contains(';') {
        return None;
    }
    // HTTP allows whitespace around a semicolon and empty parameters, but `mime` rejects them.
    let mut parts = Vec::from_iter(value.split(';').map(str::trim));
    parts.retain(|part| !part.is_empty());
    parts.join(";").parse().ok()
}

#[cfg(test)]
mod tests {
    use encoding_rs::{ISO_2022_JP, SHIFT_JIS, UTF_16LE};
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_character_split_between_chunks_is_held_back() {
        let charset = Charset::Undeclared;
        assert_eq!(charset.verbatim_text(&"a😀".as_bytes()[..4], 0), "a");
        assert_eq!(charset.verbatim_text("a😀".as_bytes(), 0), "a😀");
        assert_eq!(charset.verbatim_text(b"a\xFF", 0), "a");
    }

    #[test]
    fn utf_8_is_not_copied() {
        for body in ["café", "\u{feff}café"] {
            let text = Charset::Undeclared.decode(body.as_bytes());
            assert!(matches!(text, Ok(Cow::Borrowed("café"))));
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn streamed_text_is_a_prefix_of_the_decoded_text(
            encoding in prop::sample::select(vec![UTF_8, WINDOWS_1252, SHIFT_JIS, ISO_2022_JP, UTF_16LE]),
            body in prop::string::bytes_regex(r"(\u{feff}|(?-u:\xFF\xFE))?([a\\é😀]|(?-u:[\x80-\xFF])){0,5}").unwrap(),
        ) {
            let charset = Charset::Known(encoding);
            let mut streamed = String::new();
            for end in 0..=body.len() {
                streamed += charset.verbatim_text(&body[..end], streamed.len());
            }
            if let Ok(text) = charset.decode(&body) {
                prop_assert!(text.starts_with(&streamed));
            }
        }
    }
}
