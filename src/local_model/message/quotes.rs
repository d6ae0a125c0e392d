//! Finds the earlier messages that a mail quotes or forwards, in the forms that mail clients write.

use super::{Asides, Priority};
use crate::decision::Ignored;

/// The longest "On ... wrote:" line, which a client may wrap onto a second line.
const MAX_ATTRIBUTION_BYTES: usize = 300;

patterns! {
    /// "On Monday, Ann wrote:" in the languages of common clients, and the form without a verb.
    ATTRIBUTION = "(wrote|writes|schrieb|a écrit|escribió|ha scritto|schreef|escreveu|skrev|kirjoitti|napisał|写道)"
        r"[^.?!]*([^ ]*@[^ ]*)? ?[:：]$|<[^ ]+@[^ ]+> ?:$";
    SEPARATOR = r"^[-_=*#]{2,}.*(original|forwarded|ursprünglich|weitergeleitet|origine|transféré|reenviado|reply above|reply message|wrote).*[-_=*#]{2,}$"
        "|^(begin forwarded message|forwarded message|original message):?$";
    HEADER = r"^\**(?:(from|von|de|da|van|fra|från)|(subject|betreff|objet|asunto|oggetto|onderwerp|assunto)"
        r"|sent|date|to|cc|reply-to|importance|gesendet|datum|an|envoyé|à|enviado(?: el)?|fecha|para|inviato|data|a|verzonden|aan) ?\**:";
}

/// Returns the lines that the sender wrote.
pub(super) fn remove<'a>(lines: &[&'a str], asides: &mut Asides) -> Vec<&'a str> {
    let lower = Vec::from_iter(lines.iter().map(|line| line.trim().to_lowercase()));
    let mut own: Vec<&str> = Vec::new();
    let mut has_own_text = false;
    let mut index = 0;
    while index < lines.len() {
        let (line, from_here) = (lines[index], &lower[index..]);
        let mut quote = |text: &str| asides.add(Ignored::Quoted, Priority::Fallback, text);
        if let Some(quoted) = line.trim_start().strip_prefix('>') {
            quote(quoted.strip_prefix(' ').unwrap_or(quoted));
            index += 1;
        } else if let Some(length) = introduction_length(from_here) {
            index += length;
            // If the quoted lines are marked, the sender may have written between or below them.
            let next = lower[index..].iter().find(|line| !line.is_empty());
            if !next.is_some_and(|line| line.starts_with('>')) {
                quote(&lines[index..].join("\n"));
                break;
            }
        } else if let Some((length, subject)) = headers(from_here) {
            if has_own_text {
                quote(&lines[index..].join("\n"));
                break;
            }
            // These are the message's own headers, of which only the subject says what it is about.
            let subject = subject.and_then(|at| lines[index + at].split_once(':'));
            own.extend(subject.map(|(_, subject)| subject));
            has_own_text = true;
            index += length;
        } else {
            has_own_text |= super::has_words(line);
            own.push(line);
            index += 1;
        }
    }
    own
}

/// If these lines begin with the introduction of a quoted message, returns how many it takes.
fn introduction_length(lines: &[String]) -> Option<usize> {
    // Unlike "The courier wrote:", a client's attribution has a date or an address.
    let is_attribution = |text: &str| {
        text.len() <= MAX_ATTRIBUTION_BYTES
            && text.contains(|c: char| c == '@' || c.is_ascii_digit())
            && ATTRIBUTION.is_match(text)
    };
    match lines {
        [first, ..] if SEPARATOR.is_match(first) || is_attribution(first) => Some(1),
        [first, second, ..]
            if is_wrapped(first) && is_attribution(&format!("{first} {second}")) =>
        {
            Some(2)
        }
        _ => None,
    }
}

fn is_wrapped(line: &str) -> bool {
    let first_word = line.split(' ').next().unwrap_or_default();
    matches!(first_word, "on" | "am" | "le" | "el" | "il" | "op" | "em")
        && !line.ends_with(['.', '?', '!'])
}

/// If these lines begin with a mail's headers, returns how many those take, and the index of the
/// subject. A form with the fields "From" and "To", as for a journey, has neither an address nor a
/// subject.
fn headers(lines: &[String]) -> Option<(usize, Option<usize>)> {
    /// No client writes more headers than this, and the limit keeps the search linear.
    const MAX_HEADERS: usize = 8;
    let first_lines = lines.iter().take(MAX_HEADERS);
    let headers = Vec::from_iter(first_lines.map_while(|line| HEADER.captures(line)));
    let find = |group| headers.iter().position(|it| it.get(group).is_some());
    let (length, sender, subject) = (headers.len(), find(1), find(2));
    let has_address = lines[..length].iter().any(|line| line.contains('@'));
    let is_mail = length >= 2 && sender.is_some() && (subject.is_some() || has_address);
    is_mail.then_some((length, subject))
}
