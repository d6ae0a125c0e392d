//! Finds a mail's signature: a closing, a name, and the lines under it that are no sentences.

use super::{Asides, Priority, greetings, has_words};
use crate::decision::Ignored;
use crate::local_model::wording;

patterns! {
    /// A closing phrase, on its own or before a name.
    CLOSING = r"^(?i-u:(with )?(many |best |kind |kindest |warm |warmest |all the )?(regards|wishes|best|thanks|thank you)"
        r"( (a lot|so much|very much|again|in advance|(and|&) (best |kind )?regards))?|cheers|(yours )?(sincerely|faithfully)( yours)?"
        r"|yours( truly)?|warmly|cordially|respectfully|take care|br|rgds|thx)[.!,]* *($|[A-Z][^ ]*( [A-Z][^ ]*)?($| ?[,|(-]))"
        r"|^(--|—|_{3,}|-{3,})$|^(--?|—|–|~) ?[A-Z][a-z]+( [A-Z][^ ]*)?(,.*)?$";
    DEVICE = "(?i-u)^(sent (from|via|with|using) (my |mail |outlook|yahoo|gmail|proton)|get outlook for )[a-z ]{0,24}[.]?$";
    /// A sign that the sender is speaking, or that a line is a sentence.
    SENTENCE = r"(?i-u:^p\.?s[.: ]|\b(i|my|me|we)[' ,.!])|( [^ ]+)+ [a-z0-9]+[.!]$|^[a-z]+ [a-z]";
}

/// Returns the text without the lines of its signature.
pub(super) fn remove(text: &str, asides: &mut Asides) -> String {
    let lines = Vec::from_iter(text.split('\n'));
    let mut own = Vec::new();
    let (mut has_request, mut is_closed, mut announces_more) = (false, false, false);
    for paragraph in lines.chunk_by(|a, b| a.trim().is_empty() == b.trim().is_empty()) {
        is_closed |= has_request && !announces_more && is_contact_block(paragraph);
        let mut is_under_name = false;
        for &line in paragraph {
            let trimmed = line.trim();
            let is_closing = has_request
                && (DEVICE.is_match(trimmed) || CLOSING.is_match(trimmed) && !is_sentence(trimmed));
            let is_detail = is_closed
                && !is_closing
                && (is_under_name || is_name(trimmed))
                && !is_sentence(trimmed);
            let ends_in_name = trimmed.rsplit_once(' ').is_some_and(|it| is_name(it.1));
            is_under_name = is_detail || is_closing && ends_in_name;
            if !is_closing && !is_detail {
                has_request = has_request || !greetings::is_all(line);
                own.push(line);
            } else if has_words(line) {
                asides.add(Ignored::Signature, Priority::Excluded, line);
            }
            is_closed |= is_closing;
            if !trimmed.is_empty() {
                announces_more = trimmed.ends_with(':');
            }
        }
    }
    own.join("\n")
}

fn is_sentence(line: &str) -> bool {
    SENTENCE.is_match(line) || wording::is_request(line) || wording::is_statement(line)
}

/// Whether the line begins with a name or a title, before any details.
fn is_name(line: &str) -> bool {
    greetings::is_name(line.split([',', '|']).next().unwrap_or_default())
}

/// Whether the paragraph is a name with a title or contact details, and no sentence.
fn is_contact_block(paragraph: &[&str]) -> bool {
    is_name(paragraph[0])
        && (paragraph.len() > 1 || paragraph[0].contains([',', '|']))
        && !paragraph.iter().any(|line| is_sentence(line.trim()))
}
