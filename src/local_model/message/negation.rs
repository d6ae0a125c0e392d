//! Finds the clauses in which the sender says what they do not want, or no longer need. The encoder
//! sees only their topic, and would take "Don't cancel my order" for a request to cancel it.

use super::{Asides, Priority};
use crate::decision::Ignored;
use crate::local_model::clauses::{self, Clause};
use crate::local_model::wording::{is_request, without_filler};

/// How many clauses a dismissed topic may take up before the sender names the real one.
const MAX_DISMISSED_CLAUSES: usize = 4;

patterns! {
    /// The start of a clause that dismisses a topic.
    DISMISSAL = "^(you can )?(never ?mind |nvm |(scratch|scrap) (that|what) |enough (about|of) |forget (about|what|that|it|the|my (last|earlier|previous)) "
        "|(ignore|disregard) ([a-z]+ ){0,2}(what|that|earlier|previous|last|above|before|first) "
        "|((im|i am|were|we are) )?not (asking|(calling|writing|here) (about|for|to)|contacting you|talking about|complaining|worried about|interested in) "
        "|(((this|it|that|my question|the (problem|issue)) (is not|isnt)|its not|thats not|not) (about|regarding|a question about)) "
        "|((this|it) has )?nothing to do with |i (dont|do not) (care about|mean) |i didnt (ask|mean) )";
    /// The end of a clause that says a matter is settled, or put off. "It went through twice" does not.
    CLOSED = "(^| )((sorted|fixed|solved|resolved|settled|dealt with|taken care of|figured (it |that )?out|cleared up|(all|thats) (good|done|set|fine|paid|clear)"
        "|(is|are|its|s) (done|fine|ok|okay)|(fine|works|working|back up|ok|good|paid|arrived|done) (now|again|already)|works fine|(came|went|come|gone) through|turned up|found it|gone away|worked"
        "|no longer (an issue|a problem|needed|matters)|doesnt matter|(ignore|forget|disregard) (that|it)|can wait|(leave|park|skip|drop) .*for now|worry about .*later)"
        "( (now|again|already|today|yesterday|btw|tbh|though|thanks|myself|it|that|there|out))* ($|so )|that answers |nothing (more|else) to do |close (that|the ticket) )";
    NOT_CLOSED = "(^| )(not|[a-z]*(is|was|has|have|does|did|are|wo|ca|do)nt|never|still|until|if|when|whether|no|none|nobody|needs?|want|love|hoping|get|should|supposed|said|says|hope|thought|only|except|unless) ";
    /// A clause such as "all good" or "I found it", whose topic is in the clause before it.
    ANAPHORIC = "^(nothing |([a-z]+ ){0,2}(all|it|its|that|thats) |[a-z]+ ([a-z]+ )?$)";
    /// The start of a clause that declines something, whatever follows it.
    REFUSAL = "^(dont|do not|no need (to|for)|(theres|there is) no need|instead of|rather than|not (a|an|the|my)) ";
    /// Words after which "don't" is a statement with its subject left out, or a reminder.
    NOT_A_REFUSAL = "^(dont|do not) (forget|let me forget|know|understand|think|remember|have|see|recogni[sz]e|get|like|you|i|we|they|seem) ";
    /// "I don't want this card any more" is a request, unless the sender goes on to ask for another thing.
    DISLIKE = "^((i|we) )?(dont|do not|no longer) (want|need) |^(im|i am) not (looking|trying) ";
    CONTRAST = "^((but|i|we|id|im|please) )*(just|only|simply|instead|rather|all i) |^(but )?(i|we) (want|need|would like) |^id like | instead $";
    /// The start of a clause that names the real request.
    FOCUS = "^(what i (really |actually |do )?(need|want|mean|meant|would like)|my (real |actual |new )?(question|request|problem|issue) is|the real) ";
    /// A contrast within a clause, where the sender left out the comma.
    UNPUNCTUATED_CONTRAST = "(?i-u) (but|and my|i just|i only|just (tell|show|send|give|let|check)) ";
}

/// Returns the text without its negated clauses, which may be nothing.
pub(super) fn remove(text: &str, asides: &mut Asides) -> String {
    let all = clauses::split(text);
    let mut own = String::new();
    let (mut index, mut last_kept) = (0, 0);
    while let Some(clause) = all.get(index) {
        index += 1;
        let later = &all[index..];
        let words = without_filler(clause);
        let contrast = UNPUNCTUATED_CONTRAST.find(clause.text);
        let contrast = contrast.filter(|_| !clause.text.contains(['"', '“']));
        let end = contrast.map_or(clause.text.len(), |found| found.start());
        let (negated, rest) = clause.text.split_at(end);
        let is_contrast = |next: &Clause| CONTRAST.is_match(&next.words);
        let has_contrast = contrast.is_some() || later.first().is_some_and(is_contrast);
        let is_refused = DISLIKE.is_match(words) && has_contrast
            || REFUSAL.is_match(words) && !NOT_A_REFUSAL.is_match(words);
        let priority = if DISMISSAL.is_match(words) {
            Priority::Excluded
        } else if is_refused {
            Priority::Doubtful
        } else if is_closed(negated) {
            if ANAPHORIC.is_match(words) && !is_request(&own[last_kept..]) {
                let topic = own.split_off(last_kept);
                asides.add(Ignored::Negated, Priority::Doubtful, &topic);
            }
            Priority::Doubtful
        } else {
            last_kept = own.len();
            own.push_str(clause.text);
            continue;
        };
        last_kept = own.len();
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

fn is_closed(clause: &str) -> bool {
    let words = Clause::new(clause).words;
    CLOSED.is_match(&words)
        && !NOT_CLOSED.is_match(&CLOSED.replace(&words, " "))
        && !is_request(clause)
}
