//! Finds the legal notices that follow a mail. A request may use any single word of theirs, so it
//! takes a whole stock phrase.

use super::{Asides, Priority};
use crate::decision::Ignored;
use crate::local_model::{text, wording};

patterns! {
    NOTICE = "(?i)(this (e-?mail|message|communication|transmission)|attachments?|information (contained )?(in this|herein))[a-z ,()]* (is|are|may|contains?) [a-z ,]*(confidential|privileged|intended (only |solely )?for)"
        "|^(confidentiality|privacy|legal) notice:|^disclaimer:|(not|only for|solely for|use of) the intended (recipient|addressee)|named recipient|(the|its) addressee|notify the sender|if you (have )?received (this|it).*(in error|by mistake)"
        "|(use|review|disclosure|copying|distribution)[a-z ,-]* is (strictly )?prohibited|accepts? no (liability|responsibility)|(scanned|checked) for viruses|views (or opinions )?expressed"
        "|^to unsubscribe|click [a-z ]* to unsubscribe|^unsubscribe *($|[|:])|you are receiving this|do not reply (directly )?to this|before printing|originated from outside"
        "|registered in [a-z ,&]* (no|number)|registered in england|registered office:|company (no|number)[.:]? ?[0-9]|(and|is) regulated by|rights reserved|©|(see|read|view) our privacy (policy|notice)";
    /// A sign that the sender is speaking.
    PERSONAL = r"(?i-u)\?$|\b(i|my|me|we need)\b";
}

/// Returns the text without the notices after its first line.
pub(super) fn remove(lines: &[&str], asides: &mut Asides) -> String {
    let mut own = Vec::new();
    // A line that begins in lower case is likely to be the rest of a wrapped one.
    for wrapped in lines.chunk_by(|_, next| next.starts_with(char::is_lowercase)) {
        let line = wrapped.join(" ");
        if own.is_empty() || !NOTICE.is_match(&line) {
            own.push(wrapped.join("\n"));
            continue;
        }
        let sentences = text::sentences(&line);
        let is_notice = |it: &String| NOTICE.is_match(it) && !PERSONAL.is_match(it);
        let notices = sentences.iter().filter(|it| is_notice(it)).count();
        for sentence in sentences {
            let is_own =
                notices == 0 || PERSONAL.is_match(&sentence) || wording::is_request(&sentence);
            if is_own && !is_notice(&sentence) {
                own.push(sentence);
            } else if notices > 1 || is_notice(&sentence) {
                asides.exclude(Ignored::Footer, &sentence);
            } else {
                asides.add(Ignored::Footer, Priority::Doubtful, &sentence);
            }
        }
    }
    own.join("\n")
}
