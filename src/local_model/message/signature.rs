//! Finds a mail's signature and its legal footer, which follow the sender's text.

use super::{Asides, Priority, greetings, has_words};
use crate::decision::Ignored;

/// A name or a job title has no more words than this.
const MAX_NAME_WORDS: usize = 5;

pattern! {
    /// A closing phrase, on its own or before a name.
    CLOSING = r"^(?i-u:(with )?(many |best |kind |kindest |warm |warmest |all the )?(regards|wishes|best|thanks|thank you)",
    r"( (a lot|so much|very much|again|in advance|(and|&) (best |kind )?regards))?|cheers|(yours )?(sincerely|faithfully)( yours)?",
    r"|yours( truly)?|warmly|cordially|respectfully|take care|br|rgds|thx)[.!,]* *($|[A-Z][^ ]*( [A-Z][^ ]*)?($| ?[,|(-]))",
    r"|^(--|—|_{3,}|-{3,})$|^(--?|—|–|~) ?[A-Z][a-z]+( [A-Z][^ ]*)?(,.*)?$",
}
pattern!(
    DEVICE =
        "^(sent (from|via|with|using) (my |mail |outlook|yahoo|gmail|proton)|get outlook for )"
);
pattern! {
    FOOTER = "confidential|intended (only |solely )?(for|recipient)|addressee|privileged|unsubscribe|disclaimer|",
    "registered (in|office|number|company)|company (no|number|registration)|before printing|rights reserved|©|",
    "do not reply|privacy (policy|notice)|regulated by|for viruses|you are receiving this|received this (e-?mail|message) in error|",
    "views (or opinions )?expressed|originated from outside",
}
pattern! {
    /// A sign that the sender is speaking, which a signature or a footer lacks.
    PERSONAL = r"\?|^p\.?s[.: ]|(?-u:\b)(i|my|me)['’ ,.!]",
}

/// Returns the lines that are not part of a signature or a footer.
pub(super) fn remove<'a>(lines: &[&'a str], asides: &mut Asides) -> Vec<&'a str> {
    let mut own: Vec<&str> = Vec::new();
    let (mut has_request, mut is_signed, mut announces_more) = (false, false, false);
    for paragraph in lines.chunk_by(|a, b| a.trim().is_empty() == b.trim().is_empty()) {
        let lower = paragraph.join("\n").to_lowercase();
        let is_personal = PERSONAL.is_match(&lower);
        if has_request
            && !is_personal
            && !announces_more
            && FOOTER.is_match(&lower)
            && !CLOSING.is_match(paragraph[0].trim())
        {
            asides.add(Ignored::Footer, Priority::Excluded, &lower);
            continue;
        }
        is_signed |= has_request && !is_personal && !announces_more && is_contact_block(paragraph);
        for line in paragraph {
            let (trimmed, lower) = (line.trim(), line.trim().to_lowercase());
            let is_closing = has_request && (CLOSING.is_match(trimmed) || DEVICE.is_match(&lower));
            is_signed = is_closing || (is_signed && !PERSONAL.is_match(&lower));
            if is_signed && has_words(line) {
                asides.add(Ignored::Signature, Priority::Excluded, line);
            } else if !is_signed {
                has_request = has_request || !greetings::is_all(line);
                own.push(line);
            }
            if !trimmed.is_empty() {
                announces_more = trimmed.ends_with(':');
            }
        }
    }
    own
}

/// Whether the paragraph is a name with a title or contact details, and no sentence.
fn is_contact_block(paragraph: &[&str]) -> bool {
    let (name, details) = paragraph[0]
        .split_once([',', '|'])
        .unwrap_or((paragraph[0], ""));
    let words: Vec<&str> = name.split_whitespace().collect();
    let is_name = (1..=MAX_NAME_WORDS).contains(&words.len())
        && words
            .iter()
            .all(|word| word.starts_with(char::is_uppercase))
        && !name.contains(|c: char| c == ':' || c.is_ascii_digit());
    let starts_upper = |text: &&str| {
        !text.trim_start().starts_with(char::is_lowercase)
            || text.contains(['@', '/'])
            || text.contains("www.")
    };
    let rest = || {
        paragraph[1..]
            .iter()
            .copied()
            .chain((!details.is_empty()).then_some(details))
    };
    let is_sentence = |text: &str| {
        text.trim_end().ends_with(['.', '!']) && text.split_whitespace().count() > MAX_NAME_WORDS
    };
    is_name
        && rest().next().is_some()
        && rest().all(|text| starts_upper(&text) && !is_sentence(text))
}
