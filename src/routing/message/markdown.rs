//! Writes the Markdown that the router itself adds to a chat message.

use std::borrow::Cow;
use std::sync::LazyLock;

use pulldown_cmark::Parser;
use regex::{Captures, Regex};
use serde_json::value::RawValue;

use crate::dispatch::ReplyFile;

/// The start and the end of each kind of HTML block that a blank line does not end.
const HTML_BLOCKS: [(&str, &str); 8] = [
    ("<pre", "</pre>"),
    ("<script", "</script>"),
    ("<style", "</style>"),
    ("<textarea", "</textarea>"),
    ("<!--", "-->"),
    ("<![cdata[", "]]>"),
    ("<!", ">"),
    ("<?", "?>"),
];

/// Returns Markdown that shows the text as it is, on one line.
pub(super) fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        // An underscore inside a word starts no emphasis.
        let starts_emphasis = c == '_' && !escaped.ends_with(char::is_alphanumeric);
        if starts_emphasis || matches!(c, '\\' | '[' | ']' | '<' | '>' | '`' | '*' | '~' | '&') {
            escaped.push('\\');
        }
        escaped.push(if c.is_control() { ' ' } else { c });
    }
    escaped
}

/// No line of JSON starts with a backtick, so the data cannot end its block.
pub(super) fn json_block(data: &RawValue) -> String {
    format!("```json\n{data}\n```")
}

/// Returns the line that ends a block which the text leaves open, and which would otherwise hold
/// everything that follows. It is empty if there is no such block.
pub(super) fn close_open_block(text: &str) -> String {
    let continued = format!("{text}\n\nmore");
    let last = Parser::new(&continued).into_offset_iter().last();
    let block = last.and_then(|(_, range)| text.get(range.start..));
    let block = block.unwrap_or_default().trim_start().to_lowercase();
    let html = HTML_BLOCKS.iter().find(|it| block.starts_with(it.0));
    let end = match (block.chars().next(), html) {
        (Some(mark @ ('`' | '~')), _) => {
            &block[..block.len() - block.trim_start_matches(mark).len()]
        }
        (_, Some((_, end))) => end,
        _ => return String::new(),
    };
    format!("\n{end}")
}

/// Returns an image, or a link to any other file.
pub(super) fn file_link(file: &ReplyFile) -> String {
    let mark = if file.is_image() { "!" } else { "" };
    format!("{mark}[{}]({})", escape(file.label()), file.to_url())
}

/// Replaces each image or link that holds a file's content with `[label]`, which is how a stored
/// history mentions the file.
pub(crate) fn without_file_data(text: &str) -> Cow<'_, str> {
    const LINK: &str = r"!?\[(?:\\.|[^\\\[\]])*\]\(data:[^,()\s]*;base64,[A-Za-z0-9+/=]*\)";
    static PATTERNS: LazyLock<Option<(Regex, Regex)>> =
        LazyLock::new(|| Regex::new(LINK).ok().zip(Regex::new(r"\\(.)").ok()));
    let Some((link, escaped)) = &*PATTERNS else {
        return text.into();
    };
    link.replace_all(text, |link: &Captures| {
        // A capture group would make the search through the data many times slower.
        let (label, _) = link[0].rsplit_once('(').unwrap_or_default();
        let label = label.trim_start_matches('!');
        escaped.replace_all(label, "$1").into_owned()
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::dispatch::FileSource;

    #[test]
    fn a_link_with_a_files_content_becomes_its_label_and_other_text_stays() {
        for media_type in ["image/svg+xml", "text/csv"] {
            let (source, name) = (FileSource::Data("+/A=".into()), r"_a](b)\ [é].x");
            let link = file_link(&ReplyFile::new(
                source,
                Some(name.into()),
                Some(media_type.into()),
            ));
            let text = format!("[1] {link}, {link}!");
            assert_eq!(without_file_data(&text), format!("[1] [{name}], [{name}]!"));
        }
        for kept in [
            "![a](https://a.test/a.png)",
            "url(data:image/png;base64,AA==)",
            "![a](data:image/png;base64,<your data>)",
        ] {
            assert_eq!(without_file_data(kept), kept);
        }
    }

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
