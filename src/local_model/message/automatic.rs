//! Recognises automatic replies, which mention topics such as leave and ask for nothing.

use crate::local_model::{text, wording};
use crate::truncate;

patterns! {
    /// What a mail system says of itself.
    DECLARATION = r"(?i)^[^a-z]*(subject: )?(auto(matic|mated)?[ -]?(reply|response)|out of (the )?office( auto-?reply)?|undeliverable) ?[:\n]"
        "|this is an auto(matic|mated|-generated)(ally generated)? (reply|response|message)|^delivery (status notification|has failed to these)|^your message .* was read on";
    ABSENCE = "(?is)(i am|i['’]m|we are|i will be) (currently |now )?(out of (the )?office|away|on ([a-z]+ )?(leave|holiday|vacation))"
        ".*(until|back on|return|access to|absence|urgent|immediate)";
    /// The only request that a notice of absence makes.
    REDIRECTION = "(?i)(contact|call|e-?mail|reach out to|write to) |urgent";
    /// A sign that the sender has a matter of their own.
    OWN_MATTER = r"(?i-u)\b(me|my)\b";
    USUAL_OWN = "(?i)my (return|absence|e-?mails?|inbox|colleague|manager|mobile|desk|reply|response)|(reach|contact) me";
}

pub(super) fn is_automatic(request: &str) -> bool {
    let request = truncate::head(request, text::MAX_TEXT_BYTES);
    let asks = |it: &String| wording::is_request(it) && !REDIRECTION.is_match(it);
    DECLARATION.is_match(request)
        || ABSENCE.is_match(request)
            && !OWN_MATTER.is_match(&USUAL_OWN.replace_all(request, ""))
            && !text::sentences(request).iter().any(asks)
}
