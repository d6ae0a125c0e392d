//! What a reply's headers say about its body.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hyper::header::{CONTENT_DISPOSITION, HeaderMap};
use mime::Mime;
use percent_encoding::percent_decode_str;

use crate::dispatch::{FileSource, ReplyFile};
use crate::protocols::charset::{Charset, media_type};
use crate::protocols::endpoint::AgentEndpoint;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum MediaKind {
    /// Server-sent events.
    Events,
    /// One JSON value on each line.
    JsonLines,
    /// JSON or text, which includes a reply without a media type.
    Text,
    /// An image, audio, video or a PDF.
    File,
    /// Text if it decodes as text, and otherwise a file. Many servers label everything as
    /// `application/octet-stream`.
    Unknown,
}

pub(super) struct Media {
    pub kind: MediaKind,
    pub charset: Charset,
    /// The media type in lower case, without its parameters.
    essence: String,
    file_name: Option<String>,
}

impl Media {
    pub(super) fn from_headers(headers: &HeaderMap) -> Self {
        let essence = media_type(headers).to_ascii_lowercase();
        let disposition = headers.get(CONTENT_DISPOSITION);
        Self {
            kind: kind_of(&essence),
            charset: Charset::from_headers(headers),
            essence,
            file_name: disposition.and_then(|it| file_name(str::from_utf8(it.as_bytes()).ok()?)),
        }
    }

    pub(super) fn file(&self, body: &[u8], endpoint: &AgentEndpoint) -> ReplyFile {
        let source = FileSource::Data(STANDARD.encode(body).into());
        let name = self.file_name.as_deref().map(|name| endpoint.excerpt(name));
        ReplyFile::new(source, name, Some(self.essence.clone()))
    }
}

fn kind_of(essence: &str) -> MediaKind {
    let Some((group, subtype)) = essence.split_once('/') else {
        return MediaKind::Text;
    };
    let syntax = subtype.rsplit('+').next().unwrap_or_default();
    match (group, subtype.trim_start_matches("x-")) {
        ("text", "event-stream") => MediaKind::Events,
        (_, "ndjson" | "jsonl" | "jsonlines" | "stream+json") => MediaKind::JsonLines,
        _ if group == "text" || matches!(syntax, "json" | "xml") => MediaKind::Text,
        ("image" | "audio" | "video", _) | (_, "pdf") => MediaKind::File,
        _ => MediaKind::Unknown,
    }
}

/// Returns the file name in a `Content-Disposition`, whose parameters have the same syntax as those
/// of a media type.
fn file_name(disposition: &str) -> Option<String> {
    let (_, parameters) = disposition.split_once(';')?;
    let parsed: Mime = format!("a/b;{parameters}").parse().ok()?;
    let encoded = parsed.get_param("filename*").and_then(|value| {
        let (_charset_and_language, name) = value.as_str().rsplit_once('\'')?;
        Some(percent_decode_str(name).decode_utf8().ok()?.into_owned())
    });
    encoded.or_else(|| Some(parsed.get_param("filename")?.to_string()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_type_that_is_never_text_is_a_file_whatever_its_content() {
        for (essence, kind) in [
            ("", MediaKind::Text),
            ("application/problem+json", MediaKind::Text),
            ("image/svg+xml", MediaKind::Text),
            ("application/x-ndjson", MediaKind::JsonLines),
            ("application/pdf", MediaKind::File),
            ("audio/mpeg", MediaKind::File),
            ("application/octet-stream", MediaKind::Unknown),
        ] {
            assert_eq!(kind_of(essence), kind, "{essence}");
        }
    }

    #[test]
    fn an_encoded_file_name_is_preferred() {
        for (disposition, name) in [
            ("inline", None),
            ("attachment; filename=a.pdf", Some("a.pdf")),
            (r#"attachment; filename="a; b.pdf""#, Some("a; b.pdf")),
            (
                "attachment; filename=e.pdf; filename*=UTF-8''%C3%A9.pdf",
                Some("é.pdf"),
            ),
        ] {
            assert_eq!(file_name(disposition).as_deref(), name);
        }
    }
}
