//! Finds the clauses in which the sender says what they do not want. The encoder sees only their
//! topic, and would take "Don't cancel my order" for a request to cancel it.

use super::clauses::{self, Clause};
use super::{Asides, Priority};
use crate::decision::Ignored;

/// How many clauses a dismissed topic may take up before the sender names the real one.
const MAX_DISMISSED_CLAUSES: usize = 4;

pattern!(FILLER = "^((please|and|but|so|oh|ok|okay|actually|sorry|just|also|you can|wait) )*");
pattern! {
    /// The start of a clause that dismisses a topic.
    DISMISSAL = "^(never ?mind |scratch that |forget (about|what|that|it|the|my (last|earlier|previous)) ",
    "|(ignore|disregard) ([a-z]+ ){0,2}(what|that|earlier|previous|last|above|before|first) ",
    "|(im|i am|were|we are) not (asking|calling|writing|contacting you|here|talking|complaining|worried about|interested in) ",
    "|(((this|it|that|my question|the (problem|issue)) (is not|isnt)|its not|thats not|not) (about|regarding|a question about)) ",
    "|((this|it) has )?nothing to do with |i (dont|do not) (care about|mean) |i didnt (ask|mean) )",
}
pattern! {
    /// The start of a clause that declines something, whatever follows it.
    REFUSAL = "^(dont|do not|no need (to|for)|(theres|there is) no need|instead of|rather than|not (a|an|the|my)) ",
}
pattern! {
    /// Words after which "don't" is a statement with its subject left out, or a reminder.
    NOT_A_REFUSAL = "^(dont|do not) (forget|let me forget|know|understand|think|remember|have|see|recogni[sz]e|get|like|you|i|we|they|seem) ",
}
pattern! {
    /// "I don't want this card any more" is a request, unless the sender goes on to ask for another thing.
    DISLIKE = "^((i|we) )?(dont|do not|no longer) (want|need) |^(im|i am) not (looking|trying) ",
}
pattern! {
    CONTRAST = "^((but|i|we|id|im|please) )*(just|only|simply|instead|rather|all i) |^(but )?(i|we) (want|need|would like) |^id like | instead $",
}
pattern! {
    /// The start of a clause that names the real request.
    FOCUS = "^(what i (really |actually |do )?(need|want|mean|meant|would like)|my (real |actual |new )?(question|request|problem|issue) is|the real) ",
}
pattern! {
    /// A contrast within a clause, where the sender left out the comma.
    UNPUNCTUATED_CONTRAST = "(?i-u) (but|i just|i only|just (tell|show|send|give|let|check)) ",
}

/// Returns the text without its negated clauses, which may be nothing.
pub(super) fn remove(text: &str, asides: &mut Asides) -> String {
    let all = clauses::split(text);
    let mut own = String::new();
    let mut index = 0;
    while let Some(clause) = all.get(index) {
        index += 1;
        let later = &all[index..];
        let words = without_filler(clause);
        let contrast = UNPUNCTUATED_CONTRAST
            .find(clause.text)
            .filter(|_| !clause.text.contains(['"', '“']));
        let has_contrast = contrast.is_some()
            || later
                .first()
                .is_some_and(|next| CONTRAST.is_match(&next.words));
        let priority = if DISMISSAL.is_match(words) {
            Priority::Excluded
        } else if DISLIKE.is_match(words) {
            if !has_contrast {
                own.push_str(clause.text);
                continue;
            }
            Priority::Doubtful
        } else if REFUSAL.is_match(words) && !NOT_A_REFUSAL.is_match(words) {
            Priority::Doubtful
        } else {
            own.push_str(clause.text);
            continue;
        };
        let (negated, rest) = clause
            .text
            .split_at(contrast.map_or(clause.text.len(), |found| found.start()));
        asides.add(Ignored::Negated, priority, negated);
        own.push_str(rest);
        let mut following = later.iter().take(MAX_DISMISSED_CLAUSES);
        if priority == Priority::Excluded
            && let Some(count) = following.position(|it| FOCUS.is_match(without_filler(it)))
        {
            asides.add(Ignored::Negated, priority, &clauses::join(&later[..count]));
            index += count;
        }
    }
    own
}

fn without_filler<'a>(clause: &'a Clause) -> &'a str {
    &clause.words[FILLER.find(&clause.words).map_or(0, |found| found.end())..]
}
