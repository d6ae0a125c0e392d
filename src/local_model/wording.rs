//! Tells from a text's wording, whatever its topic, whether it asks for something, states something,
//! or expects an answer. The patterns match the words of a [`Clause`].

use super::clauses::{self, Clause};
use super::text::MAX_TEXT_BYTES;
use crate::truncate;

/// A question further from the end of an answer than this is more likely a heading.
const QUESTION_BYTES: usize = 1024;

patterns! {
    QUESTION_MARK = r#"[?؟](</[a-z]+>|[^[:alnum:]"”'])*$|？"#;
    /// A quick test that spares most answers the others.
    MAY_ASK = "[?？؟]|(?i-u:please|tell me|(me|to) know)";
    FILLER = "^((and|but|so|oh|ok|okay|also|actually|sorry|wait|hey|hi|hmm|um|now|just|first|then|please|pls|btw|well|yes|yeah) )*";
    /// The start of a question, whose mark people often leave out, or of a command.
    REQUEST_START = "^((what|how)s?|why|whens|wheres|whos|(when|where|who|which [^ ]+) (is|are|do|does|did|can|will|should|would|to)|any (chance|idea)"
        "|(can|could|do|does|did|is|are|will|would|should|may|has|have|am) (i|you|u|we|it|there|they|someone|anyone|the|my|our|this|that)"
        "|(add|buy|cancel|create|delete|explain|find|fix|get|give|install|remind|remove|renew|replace|reset|send|show|tell|translate|unsubscribe|write) [^ ]+"
        "|(book|change|check|close|draft|help|list|make|open|order|pay|play|put|refund|report|schedule|set|track|update) (an?|the|my|our|me|us|up|some)) ";
    WISH = "(^| )((i|we|id|wed) ([a-z]+ )?(need|want|wanna|like)|(im|i am|were) looking|(can|could) (you|u|i|we|someone)|how (do|can) i) |^please [^ ]+ [^ ]+ ";
    NEW_TOPIC = "^actually |(^| )(also|btw|by the way|hang on|hold on|before that|unrelated|separately|never ?mind|forget (it|that)"
        "|(different|other|another|separate) (thing|question|topic|issue)) |^wait ";
    /// A subject with its verb, unless the subject refers back.
    STATEMENT = " (is|are|was|were|has|have|ive|been|keeps|isnt|arent|wasnt|hasnt|havent|doesnt|dont|didnt|wont|cant|theres) |^(i|im|ive|we|weve|there|theres|someone|somebody|cant) ";
    REACTION = "^((that|this|it) )?(works|sounds|suits|will (do|work)) |thats all | (would (be|suit|work)|as well|too [a-z]+) |^no thank";
    REFERS_BACK = "^(it|its|they|theyre|that|thats|he|she|because|cos|yes|yeah|no|nope) ";
    /// Words that name no topic, so that a question of nothing else is a stock one.
    GENERIC = "^((any|anything|something|else|more|other|another|thing|info|whats|further|additional|can|could|may|i|we|you|your|me|help|helps|helped|helpful|useful|assist|assistance"
        "|with|today|now|next|do|does|did|is|was|are|there|that|this|it|all|everything|need|needed|would|like|to|for (you|now|today)|what|how|questions?|answers?|answered"
        "|solve|resolve|problem|issue|clear|make|sense|set|cover|have|be|of|think|let|know|please|if|or|and|rephrase) )+$";
    /// The encoder can be multilingual.
    STOCK_PHRASE = "anything (else|more|further) |^something else |sonst noch|noch etwas|weitere fragen|autre chose|algo más|mais alguma|qualcos ?altro|nog iets";
    FUNCTION_WORD = "^(.|..|the|for|which|where|when|will|from|about|want) $";
    IMPLIED_QUESTION = "^(please (tell|give|send) (me|us)|please (provide|confirm|specify|choose|select)|(please |could you |can you )?(let me know|tell me|i need to know) (which|what|when|where|how|your)) ";
    /// The message in an answer that is a JSON object.
    MESSAGE_FIELD = r#"^(?:```json)?\s*\{(?s:.*?)"(?:answer|reply|response|output|message|text|content)"\s*:\s*"((?:[^"\\]|\\.)*)""#;
    OPEN_ENDED = "(^| )(why|reason|happen[a-z]*|wrong|problem|issue|matter|changed|tell me|describe|led|caus[a-z]+) ";
}

/// Returns a clause's words without those, such as "oh" or "also", that can come before any clause.
pub(super) fn without_filler<'a>(clause: &'a Clause) -> &'a str {
    &clause.words[FILLER.find(&clause.words).map_or(0, |found| found.end())..]
}

fn any_clause(text: &str, test: impl Fn(&Clause) -> bool) -> bool {
    let text = truncate::head(text, MAX_TEXT_BYTES);
    clauses::split(text).iter().any(test)
}

/// Whether the text has a question, a command or a wish.
pub(super) fn is_request(text: &str) -> bool {
    any_clause(text, |it| {
        is_question(it) || REQUEST_START.is_match(without_filler(it)) || WISH.is_match(&it.words)
    })
}

/// Whether the text says what is the case, as "The printer is broken" does and "the printer" does not.
pub(super) fn is_statement(text: &str) -> bool {
    let words = Clause::new(truncate::head(text, MAX_TEXT_BYTES)).words;
    STATEMENT.is_match(&words) && !REFERS_BACK.is_match(&words)
}

/// Whether a user's message is worded as a request or a change of topic, and not as an answer.
pub(crate) fn opens_topic(input: &str) -> bool {
    is_request(input) || any_clause(input, |it| NEW_TOPIC.is_match(&it.words))
}

/// Whether a user's message comments on the latest answer, as "That works for me" does.
pub(crate) fn is_reaction(input: &str) -> bool {
    any_clause(input, |it| REACTION.is_match(without_filler(it)))
}

/// Whether an agent's answer asks the user something specific, outside of any quotation or code.
pub(crate) fn asks_question(answer: &str) -> bool {
    MAY_ASK.is_match(answer) && any_clause(&end_of(answer), is_specific_question)
}

/// Whether a message of one clause takes up a word of an agent's question, as "I want to pay by card" does
/// after "How will you pay?".
pub(super) fn echoes_question(input: &str, answer: &str) -> bool {
    let said = match &*clauses::split(truncate::head(input, MAX_TEXT_BYTES)) {
        [only] if !is_question(only) => format!(" {}", only.words),
        _ => return false,
    };
    let is_topic = |word: &&str| !GENERIC.is_match(word) && !FUNCTION_WORD.is_match(word);
    any_clause(&end_of(answer), |it| {
        let mut topics = it.words.split_inclusive(' ').filter(is_topic);
        is_specific_question(it) && topics.any(|word| said.contains(&format!(" {word}")))
    })
}

/// Whether an agent's question, such as "What happened?", is usually answered with a statement.
pub(super) fn asks_for_statement(answer: &str) -> bool {
    let is_open_ended = |it: &Clause| is_question(it) && OPEN_ENDED.is_match(&it.words);
    any_clause(&end_of(answer), is_open_ended)
}

/// Returns the end of what an answer says to the user.
fn end_of(answer: &str) -> String {
    let field = MESSAGE_FIELD.captures(answer).and_then(|it| it.get(1));
    let message = field.map_or(answer, |it| it.as_str());
    let outside_code = String::from_iter(message.split("```").step_by(2));
    truncate::tail(&outside_code, QUESTION_BYTES).replace("\\n", "\n")
}

fn is_specific_question(clause: &Clause) -> bool {
    (is_question(clause) || IMPLIED_QUESTION.is_match(&clause.words))
        && !GENERIC.is_match(&clause.words)
        && !STOCK_PHRASE.is_match(&clause.words)
}

fn is_question(clause: &Clause) -> bool {
    QUESTION_MARK.is_match(clause.text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_specific_question_counts_wherever_the_end_of_an_answer_has_it() {
        for answer in [
            "Nothing else was found. In which currency?",
            "Can you tell me more about the error?",
            "What is it for? That decides the format.",
            "**Which app?** Or is there anything else I should know?",
            "1. Which app?\n2. Since when?\n\nThen I can look into it.",
            "Please tell me your order number.",
            "How are you paying?",
            "Cash or something else?",
            "I need to know how you will pay.",
            "<p>How will you pay?</p>",
            "Which one?😊\n```\na\nb\n```",
            r#"{"id": 7, "reply": "Which app?\nI will check it."}"#,
            "要哪种货币？请告诉我。",
        ] {
            assert!(asks_question(answer), "{answer}");
        }
    }

    #[test]
    fn a_stock_closer_a_link_and_a_quotation_ask_nothing() {
        for answer in [
            "Done.",
            "Done. Can I help with anything else?",
            "Do you have any other questions?",
            "Hello! How can I help you today?",
            "Does that answer your question?",
            "Did that solve your problem?",
            "What would you like to do next?",
            "Need a hand with anything further?",
            "Is there another thing you need?",
            "Kann ich sonst noch helfen?",
            "See https://a.test/faq?topic=pay for the dates.",
            "Click \"Forgot your password?\" on that page.",
            r#"{"input": "Where is my parcel?"}"#,
            "```sql\nSELECT * FROM t WHERE id = ?\n```",
        ] {
            assert!(!asks_question(answer), "{answer}");
        }
    }

    #[test]
    fn questions_commands_and_wishes_open_a_topic_and_answers_do_not() {
        for input in [
            "And on Sundays? ",
            "and when does it open",
            "几点开门？",
            "reset password",
            "Book me a room",
            "ok, I also need an invoice",
            "by the way the lift is stuck",
        ] {
            assert!(opens_topic(input), "{input}");
        }
        for input in [
            "three",
            "Oh, nice! Make it three",
            "the one which is vegan",
            "order tracking",
            "when I log in",
            "the raft, which sank",
            "in person please",
        ] {
            assert!(!opens_topic(input), "{input}");
        }
    }
}
