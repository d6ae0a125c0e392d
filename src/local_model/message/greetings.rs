//! Finds the greetings before a request, and the thanks after it.

use super::{Asides, Priority};
use crate::decision::Ignored;
use crate::local_model::clauses::{self, Clause};

/// Small talk that ends in "anyway" is taken to be no longer than this many clauses.
const MAX_SMALL_TALK_CLAUSES: usize = 6;

patterns! {
    /// One or more greetings, matched against a clause's words.
    GREETINGS = "^((and |so |oh )?((hi|hello|hey|hiya|heya|howdy|yo|greetings|dear|(good )?(morning|afternoon|evening)|good day|happy (new year|holidays|[a-z]+day))"
        " ((there|again|all|everyone|team|folks|guys|friend|support|bot|assistant|sir|madam|or madam|to you) )*"
        "|how (are|r) (you|u|things|ya) (all |guys )?(doing )?(today |this [a-z]+ )?|hows (it going|everything|life|things|your [a-z]+( going| been)?) (today )?"
        "|how (is|was|has) (it going|everything|your (day|week|weekend|morning|evening))( going| been)? |how have you been |how do you do |whats up |sup "
        "|(i )?(hope|hoping|trust) ([a-z]+ ){1,6}(well|good|great|nice|fine|lovely|ok|okay) ((day|week|weekend|morning|one|today|too|with you) )*"
        "|(nice|good|great|pleased) to (meet|see|talk to|chat with|hear from) you (again )?|long time no [a-z]+ |to whom it may concern "
        "|(sorry|apologies) (to|for) (bother|trouble|disturb|bug)[a-z]* (you )?(again )?|excuse me |(just )?(a )?quick (question|one) (for you )?))+";
    THANKS = "^((and |ok |okay |great |perfect )?((many )?(thanks|thank you|thx|ty|cheers) "
        "((a lot|so much|very much|a million|again|in advance|kindly|for (your|the|all your|any) (help|time|assistance|support|reply|response|patience)) )*"
        "|(i )?(really |much )?appreciated? ((it|your help|the help) )?|(have|enjoy) (a|your) ([a-z]+ ){0,3}(day|week|weekend|evening|one) "
        "|((best|kind|warm) )?regards |best wishes |all the best |take care |talk soon |bye |goodbye |(i )?look(ing)? forward to (hearing|your) ([a-z]+ ){1,3}))+$";
    SALUTATION = "^(hi|hello|hey|dear|good (morning|afternoon|evening)) ";
}

/// Whether the text holds nothing but greetings and thanks.
pub(super) fn is_all(text: &str) -> bool {
    clauses::split(text).iter().all(is_pleasantry)
}

/// Returns what is between the greetings and the thanks, which may be nothing.
pub(super) fn remove(text: &str, asides: &mut Asides) -> String {
    let all = clauses::split(text);
    let greeted = all.iter().take_while(|it| is_pleasantry(it)).count();
    let mut start = greeted;
    let mut opening = all.iter().take(MAX_SMALL_TALK_CLAUSES);
    if start > 0
        && let Some(anyway) =
            opening.position(|it| matches!(&*it.words, "anyway " | "anyways " | "anyhow "))
    {
        start = start.max(anyway + 1);
        let small_talk = clauses::join(&all[greeted..start]);
        asides.add(Ignored::Greeting, Priority::Fallback, &small_talk);
    }
    let closing = (start..all.len()).rfind(|&index| is_closing_before_name(&all[index..]));
    let signed_at = closing.unwrap_or(all.len());
    let is_ending = |clause: &&Clause| clause.words.is_empty() || THANKS.is_match(&clause.words);
    let thanks = all[start..signed_at].iter().rev().take_while(is_ending);
    let end = signed_at - thanks.count();
    let request = clauses::join(&all[start..end]);
    let first = all[start..end].first();
    let words = first.map_or(0, unpunctuated_greeting_words);
    let rest = request.splitn(words + 1, ' ').last().unwrap_or_default();
    asides.exclude(Ignored::Signature, &clauses::join(&all[signed_at..]));
    asides.exclude(Ignored::Greeting, &clauses::join(&all[..greeted]));
    asides.exclude(Ignored::Greeting, &request[..request.len() - rest.len()]);
    asides.exclude(Ignored::Greeting, &clauses::join(&all[end..signed_at]));
    rest.to_owned()
}

fn is_pleasantry(clause: &Clause) -> bool {
    let words = &clause.words;
    let is_whole = GREETINGS.find(words).map(|it| it.end()) == Some(words.len());
    words.is_empty() || is_whole || THANKS.is_match(words) || is_salutation(clause)
}

/// Whether the clause greets someone by name, as in "Dear Billing Team,".
fn is_salutation(clause: &Clause) -> bool {
    const MAX_NAME_WORDS: usize = 3;
    SALUTATION.find(&clause.words).is_some_and(|greeting| {
        let greeting_words = greeting.as_str().split_whitespace().count();
        let name = Vec::from_iter(clause.text.split_whitespace().skip(greeting_words));
        let is_addressee =
            clause.words.ends_with(" team ") || name.iter().all(|word| is_capitalised(word));
        name.len() <= MAX_NAME_WORDS && is_addressee
    })
}

/// Whether the clauses are a signature within a line, as in "Thanks, Ann Lee, Accounts Payable".
fn is_closing_before_name(clauses: &[Clause]) -> bool {
    const MAX_CLAUSES: usize = 5;
    (2..=MAX_CLAUSES).contains(&clauses.len())
        && THANKS.is_match(&clauses[0].words)
        && clauses[1..].iter().all(|it| is_name(it.text))
}

/// Whether the text could be the name of a person, a job or a company.
pub(super) fn is_name(text: &str) -> bool {
    let is_link = |word: &&str| matches!(*word, "of" | "and" | "at" | "from" | "&" | "|" | "-");
    let mut words = text.split_whitespace().filter(|word| !is_link(word));
    !text.contains(':') && words.next().is_some_and(is_capitalised) && words.all(is_capitalised)
}

/// A word in capitals alone is more likely shouted than a name.
fn is_capitalised(word: &str) -> bool {
    word.starts_with(char::is_uppercase) && (word.len() <= 3 || word.contains(char::is_lowercase))
}

/// Returns how many words of greeting a clause begins with. One alone has little effect, and may be
/// the topic, as in "hello in French".
fn unpunctuated_greeting_words(clause: &Clause) -> usize {
    const MIN_WORDS: usize = 3;
    let greeting = GREETINGS.find(&clause.words);
    let words = greeting.map(|found| found.as_str().split_whitespace().count());
    let words = words.filter(|&words| words >= MIN_WORDS && SALUTATION.is_match(&clause.words));
    words.unwrap_or(0)
}
