//! Writes the Markdown that the router itself adds to a chat message.

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use crate::dispatch::{FileSource, ReplyFile};

/// The characters that would end a link's destination.
const ENDS_LINK: &AsciiSet = &CONTROLS
    .add(b' ')
    .add(b'(')
    .add(b')')
    .add(b'<')
    .add(b'>')
    .add(b'\\');

/// Returns Markdown that shows the text as it is, on one line.
pub(super) fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        if matches!(c, '\\' | '[' | ']' | '<' | '>' | '`' | '*') {
            escaped.push('\\');
        }
        escaped.push(if c.is_control() { ' ' } else { c });
    }
    escaped
}

/// Returns an image, or a link to any other file.
pub(super) fn file_link(file: &ReplyFile) -> String {
    let media_type = file.media_type.as_deref().and_then(|it| it.parse().ok());
    let media_type = media_type.unwrap_or(mime::APPLICATION_OCTET_STREAM);
    let mark = if media_type.type_() == mime::IMAGE {
        "!"
    } else {
        ""
    };
    let label = escape(file.label());
    let encode = |url| utf8_percent_encode(url, ENDS_LINK);
    match &file.source {
        FileSource::Url(url) => format!("{mark}[{label}]({})", encode(url)),
        FileSource::Data(data) => {
            let media_type = media_type.essence_str();
            format!("{mark}[{label}](data:{media_type};base64,{})", encode(data))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_files_name_and_url_cannot_end_its_link() {
        let source = FileSource::Url("https://a.test/x (1).pdf".into());
        let file = ReplyFile::new(source, Some("a](b)\n<i>".into()), None);
        assert_eq!(
            file_link(&file),
            r"[a\](b) \<i\>](https://a.test/x%20%281%29.pdf)"
        );
    }

    #[test]
    fn an_image_is_shown_and_its_content_becomes_a_data_url() {
        let file = ReplyFile::new(
            FileSource::Data("AA==".into()),
            None,
            Some("image/png".into()),
        );
        assert_eq!(file_link(&file), "![image/png](data:image/png;base64,AA==)");
    }
}
