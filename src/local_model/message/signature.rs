//! Finds a mail's signature: a closing, a name, and the lines under it that are no sentences.

use super::{Asides, Priority, greetings};
use crate::decision::Ignored;
use crate::local_model::wording;

patterns! {
    /// A closing phrase, on its own or before a name.
    CLOSING = r"^(?i-u:(with )?(many |best |kind |kindest |warm |warmest |all the )?(regards|wishes|best|thanks|thank you)"
        r"( (a lot|so much|very much|again|in advance|(and|&) (best |kind )?regards))?|cheers|(yours )?(sincerely|faithfully)( yours)?"
        r"|yours( truly)?|warmly|cordially|respectfully|take care|br|rgds|thx)[.!,]* *($|[A-Z][^ ]*( [A-Z][^ ]*)?($| ?[,|(-]))"
        r"|^(--|—)$|^(--|—|–|~) ?[A-Z][a-z]+( [A-Z][^ ]*)?(,.*)?$";
    /// A name after a hyphen, unless it is one item of a list.
    HYPHEN_NAME = r"^- ?[A-Z][a-z]+( [A-Z][^ ]*)?(,.*)?$";
    RULE = "^(_{3,}|-{3,})$";
    CONTACT_DETAIL = "@|[|]|www[.]|[0-9][0-9 ()-]{7}";
    DEVICE = "(?i-u)^(sent (from|via|with|using) (my |mail |outlook|yahoo|gmail|proton)|get outlook for )[a-z ]{0,24}[.]?$";
    /// A sign that the sender is speaking, or that a line is a sentence.
    SENTENCE = r"(?i-u:^(p\.?s|also|oh|btw)[.:, ]|\b(i|my|me|we)[' ,.!])|( [^ ]+)+ [a-z0-9]+[.!]$|^[a-z]+ [a-z]|( [a-z0-9]+){5}";
}

/// Returns the text without the lines of its signature.
pub(super) fn remove(text: &str, asides: &mut Asides) -> String {
    let lines = text.split('\n');
    let lines = Vec::from_iter(lines.map(|it| if RULE.is_match(it.trim()) { "" } else { it }));
    let mut own = Vec::new();
    let (mut has_request, mut is_closed, mut announces_more) = (false, false, false);
    for paragraph in lines.chunk_by(|a, b| a.trim().is_empty() == b.trim().is_empty()) {
        let mut is_under_name = has_request && !announces_more && is_contact_block(paragraph);
        // Without a closing or contact details, a name and a title look the same as a heading.
        let has_details = paragraph.iter().any(|it| CONTACT_DETAIL.is_match(it));
        let is_list = paragraph.iter().filter(|it| it.starts_with('-')).count() > 1;
        for &line in paragraph {
            let trimmed = line.trim();
            let is_phrase = CLOSING.is_match(trimmed) || !is_list && HYPHEN_NAME.is_match(trimmed);
            let is_closing =
                has_request && (DEVICE.is_match(trimmed) || is_phrase && !is_sentence(trimmed));
            let may_be_detail = is_under_name || is_closed && is_name(trimmed);
            let is_detail = may_be_detail && !is_closing && !is_sentence(trimmed);
            let ends_in_name = trimmed.rsplit_once(' ').is_some_and(|it| is_name(it.1));
            is_under_name = is_detail || is_closing && ends_in_name;
            is_closed |= is_closing;
            if is_closing || is_detail && (is_closed || has_details) {
                asides.exclude(Ignored::Signature, line);
            } else if is_detail {
                asides.add(Ignored::Signature, Priority::Doubtful, line);
            } else {
                has_request = has_request || !greetings::is_all(line);
                own.push(line);
            }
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
