//! Turns an HTML message into lines of text, without the parts that its markup says are quoted
//! or code.

use html5gum::{DefaultEmitter, StartTag, Token, Tokenizer};

use super::{Asides, Priority};
use crate::decision::Ignored;

patterns! {
    /// Elements that begin a new line.
    BLOCK = "^(html|body|div|p|br|hr|li|ul|ol|table|tbody|thead|tr|h[1-6]|blockquote|pre|section|article|header|footer|main|center|address)$";
    INLINE = "^(a|b|i|u|s|em|strong|span|font|img|td|th|code|small|sub|sup|meta|link|[a-z]:.*)$";
    INVISIBLE = "^(head|title|style|script|xml)$";
    FIRST_TAG = r"^\s*<(![Dd-]|[A-Za-z][A-Za-z0-9]*)";
    LINE_BREAK = "<(br ?/?|/p|blockquote[^<>]*)>";
    /// The classes and ids that mail clients give to a quoted message.
    QUOTE_CLASS = "gmail_quote|yahoo_quoted|moz-cite-prefix|moz-forward-container|protonmail_quote|zmail_extra";
}

pub(super) fn is_element(name: &str) -> bool {
    BLOCK.is_match(name) || INLINE.is_match(name) || INVISIBLE.is_match(name)
}

/// A text that only mentions a tag is not HTML.
pub(super) fn is_html(text: &str) -> bool {
    let first = FIRST_TAG.captures(text);
    let opens = |name: &str| name.starts_with('!') || is_element(&name.to_ascii_lowercase());
    first.is_some_and(|found| opens(&found[1])) || LINE_BREAK.is_match(text)
}

/// An element whose text is not the sender's own.
struct OpenElement {
    name: String,
    /// How many elements with this name are open.
    depth: usize,
    /// `None` if a reader would not see the text at all.
    kind: Option<Ignored>,
    text: String,
}

impl OpenElement {
    fn of(name: &str, tag: &StartTag<()>) -> Option<Self> {
        let labels = labels(tag);
        let kind = if INVISIBLE.is_match(name) {
            None
        } else if name == "blockquote" || (name == "div" && QUOTE_CLASS.is_match(&labels)) {
            Some(Ignored::Quoted)
        } else if name == "pre" && labels.is_empty() {
            Some(Ignored::Code)
        } else {
            return None;
        };
        Some(Self {
            name: name.to_owned(),
            depth: 1,
            kind,
            text: String::new(),
        })
    }

    fn close(self, asides: &mut Asides) {
        if let Some(kind) = self.kind {
            asides.add(kind, Priority::Fallback, &self.text);
        }
    }
}

fn labels(tag: &StartTag<()>) -> String {
    let values = [&b"class"[..], b"id"].map(|it| tag.attributes.get(it));
    let lower = |value| String::from_utf8_lossy(value).to_lowercase();
    values.into_iter().flatten().map(|it| lower(it)).collect()
}

pub(super) fn to_text(html: &str, asides: &mut Asides) -> String {
    let mut emitter = DefaultEmitter::default();
    emitter.naively_switch_states(true);
    let mut own = String::new();
    let mut open: Option<OpenElement> = None;
    for Ok(token) in Tokenizer::new_with_emitter(html, emitter) {
        let out = open.as_mut().map_or(&mut own, |element| &mut element.text);
        let (name, start) = match &token {
            Token::StartTag(tag) => (String::from_utf8_lossy(&tag.name), Some(tag)),
            Token::EndTag(tag) => (String::from_utf8_lossy(&tag.name), None),
            Token::String(text) => {
                add_text(out, &String::from_utf8_lossy(text));
                continue;
            }
            _ => continue,
        };
        add_break(out, &name, start.is_some());
        match (&mut open, start) {
            // People also type into a signature, so it is marked and judged as in plain text.
            (None, Some(tag)) if name == "footer" || labels(tag).contains("signature") => {
                own.push_str("\n--\n");
            }
            (None, Some(tag)) => open = OpenElement::of(&name, tag),
            (Some(element), Some(_)) if element.name == name => element.depth += 1,
            (Some(element), None) if element.name == name => element.depth -= 1,
            _ => {}
        }
        if let Some(element) = open.take_if(|element| element.depth == 0) {
            element.close(asides);
        }
    }
    if let Some(element) = open {
        element.close(asides);
    }
    own
}

/// Any run of white space in HTML is one space, and none at the start of a line.
fn add_text(out: &mut String, text: &str) {
    for c in text.chars() {
        if !c.is_whitespace() {
            out.push(c);
        } else if !out.is_empty() && !out.ends_with([' ', '\n']) {
            out.push(' ');
        }
    }
}

fn add_break(out: &mut String, element: &str, is_start: bool) {
    match element {
        "br" => out.push('\n'),
        "p" | "hr" | "table" if !is_start || element == "hr" => out.push_str("\n\n"),
        "td" | "th" => add_text(out, " "),
        _ if BLOCK.is_match(element) && !out.is_empty() && !out.ends_with('\n') => out.push('\n'),
        _ => {}
    }
}
